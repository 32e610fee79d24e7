//! tungstenite's WebSocket, run on bytes in memory, so that one copy of it serves both threads and the runtime.

use std::io::{self, Read, Write};

use tungstenite::handshake::MidHandshake;
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tungstenite::{ClientHandshake, Error, HandshakeError, Message, WebSocket};

use super::Cause;

#[derive(Default)]
pub(super) struct Buffers {
    pub unread: Vec<u8>,
    pub unsent: Vec<u8>,
}

/// With whether it has sent a ping, and so wants to hear of pongs.
pub(super) struct Frames(WebSocket<Buffers>, bool);

/// A client's handshake. While it is `Waiting`, exchange its buffers with the server and `resume` it.
pub(super) enum Handshake {
    Waiting(Waiting),
    Done(Frames),
}

pub(super) struct Waiting(MidHandshake<ClientHandshake<Buffers>>);

fn config() -> Option<WebSocketConfig> {
    Some(WebSocketConfig::default().read_buffer_size(4096).write_buffer_size(0))
}

impl Handshake {
    pub fn start(url: &str) -> Result<Self, Cause> {
        Self::of(tungstenite::client::client_with_config(url, Buffers::default(), config()))
    }

    fn of<T>(step: Result<(WebSocket<Buffers>, T), HandshakeError<ClientHandshake<Buffers>>>) -> Result<Self, Cause> {
        match step {
            Ok((socket, _)) => Ok(Self::Done(Frames(socket, false))),
            Err(HandshakeError::Interrupted(rest)) => Ok(Self::Waiting(Waiting(rest))),
            Err(HandshakeError::Failure(Error::Http(answer))) => Err(Cause::NoUpgrade(answer.status().as_u16())),
            Err(HandshakeError::Failure(Error::Url(_) | Error::HttpFormat(_))) => Err(Cause::Url),
            Err(HandshakeError::Failure(_)) => Err(Cause::NotWebSocket),
        }
    }
}

impl Waiting {
    pub fn buffers(&mut self) -> &mut Buffers {
        self.0.get_mut().get_mut()
    }

    pub fn resume(self) -> Result<Handshake, Cause> {
        Handshake::of(self.0.handshake())
    }
}

impl Frames {
    /// For a connection that needs no handshake, or has had it.
    pub fn new(role: Role) -> Self {
        Self(WebSocket::from_raw_socket(Buffers::default(), role, config()), false)
    }

    pub fn buffers(&mut self) -> &mut Buffers {
        self.0.get_mut()
    }

    pub fn queue(&mut self, message: Message) {
        self.1 |= message.is_ping();
        // It fails only once the connection is closed, which `next` reports.
        let _ = self.0.send(message);
    }

    pub fn close(&mut self, frame: CloseFrame) {
        let _ = self.0.close(Some(frame));
    }

    /// Takes the next message from what has been read, and queues the answers to pings. `None` if more must be read.
    pub fn next(&mut self, longest: usize) -> Result<Option<Vec<u8>>, Cause> {
        self.0.set_config(|config| (config.max_message_size, config.max_frame_size) = (Some(longest), Some(longest)));
        loop {
            return match self.0.read() {
                Ok(Message::Pong(echo)) if self.1 && !echo.is_empty() => Ok(Some(echo.into())),
                Ok(Message::Ping(_) | Message::Pong(_)) => continue,
                Ok(Message::Close(frame)) => Err(Cause::Ended(frame.map(|frame| frame.code.into()))),
                Ok(message) => Ok(Some(message.into_data().into())),
                Err(Error::Io(_)) => Ok(None),
                Err(Error::Capacity(_)) => Err(Cause::TooLong(longest)),
                Err(Error::ConnectionClosed | Error::AlreadyClosed) => Err(Cause::Ended(None)),
                Err(_) => Err(Cause::NotWebSocket),
            };
        }
    }
}

impl Read for Buffers {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = self.unread.as_slice().read(into)?;
        self.unread.drain(..length);
        if length == 0 { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(length) }
    }
}

impl Write for Buffers {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unsent.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_that_is_too_long_is_refused_before_it_arrives() {
        let next = |bytes: &[u8], longest| {
            let mut frames = Frames::new(Role::Client);
            frames.buffers().unread.extend(bytes);
            frames.next(longest)
        };
        assert!(matches!(next(b"\x81\x0b", 11), Ok(None)) && matches!(next(b"\x81\x0b", 10), Err(Cause::TooLong(10))));
        assert!(matches!(next(b"\x01\x02ab\x00\x02cd", 3), Err(Cause::TooLong(3))), "fragments add up");
    }

    #[test]
    fn a_server_that_only_says_101_is_no_websocket() {
        let Ok(Handshake::Waiting(mut waiting)) = Handshake::start("ws://a.example/b?c") else { panic!() };
        assert!(waiting.buffers().unsent.starts_with(b"GET /b?c HTTP/1.1\r\nHost: a.example\r\n"));
        waiting.buffers().unread.extend(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
        assert!(matches!(waiting.resume(), Err(Cause::NotWebSocket)));
    }
}
