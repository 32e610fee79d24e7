//! A WebSocket on the runtime, for either end.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tungstenite::Message;
pub use tungstenite::handshake::derive_accept_key as accept_key;
use tungstenite::protocol::{CloseFrame, Role};

use super::frames::{Buffers, Frames, Handshake};
use super::{Cause, NetError};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub struct WebSocket {
    /// Of a message that is received.
    pub longest: usize,
    stream: Box<dyn Stream>,
    frames: Frames,
}

impl WebSocket {
    /// Makes the handshake for `url` on a stream that leads there.
    pub async fn open(mut stream: Box<dyn Stream>, url: &str, longest: usize) -> io::Result<Self> {
        let mut handshake = Handshake::start(url);
        loop {
            match handshake.map_err(failed)? {
                Handshake::Done(frames) => return Ok(Self { longest, stream, frames }),
                Handshake::Waiting(mut waiting) => {
                    exchange(&mut stream, waiting.buffers()).await?;
                    handshake = waiting.resume();
                }
            }
        }
    }

    /// With no handshake.
    pub fn client(stream: Box<dyn Stream>, longest: usize) -> Self {
        Self { longest, stream, frames: Frames::new(Role::Client) }
    }

    /// After any handshake.
    pub fn server(stream: Box<dyn Stream>, longest: usize) -> Self {
        Self { longest, stream, frames: Frames::new(Role::Server) }
    }

    /// It is written during `flush` or `receive`.
    pub fn send(&mut self, message: &str) {
        self.frames.queue(Message::text(message));
    }

    /// `receive` gives `echo` back once the other end has read all that was sent before.
    pub fn ping(&mut self, echo: &str) {
        self.frames.queue(Message::Ping(echo.to_owned().into()));
    }

    /// Cancel-safe.
    pub async fn flush(&mut self) -> io::Result<()> {
        write(&mut self.stream, &mut self.frames.buffers().unsent).await
    }

    pub async fn close(mut self, code: u16) -> io::Result<()> {
        // If the other end closed first, its own code is echoed.
        self.frames.close(CloseFrame { code: code.into(), reason: "".into() });
        self.flush().await?;
        self.stream.shutdown().await
    }

    /// Cancel-safe.
    pub async fn receive(&mut self) -> io::Result<Vec<u8>> {
        self.flush().await?;
        loop {
            match self.frames.next(self.longest).map_err(failed)? {
                Some(message) => return Ok(message),
                None => exchange(&mut self.stream, self.frames.buffers()).await?,
            }
        }
    }
}

async fn write(stream: &mut Box<dyn Stream>, unsent: &mut Vec<u8>) -> io::Result<()> {
    while !unsent.is_empty() {
        let written = stream.write(unsent).await?;
        unsent.drain(..written);
    }
    *unsent = Vec::new();
    stream.flush().await
}

/// Writes what waits, and then reads a little.
async fn exchange(stream: &mut Box<dyn Stream>, buffers: &mut Buffers) -> io::Result<()> {
    write(stream, &mut buffers.unsent).await?;
    buffers.unread.reserve(4096);
    if stream.read_buf(&mut buffers.unread).await? == 0 { Err(failed(Cause::Ended(None))) } else { Ok(()) }
}

fn failed(cause: Cause) -> io::Error {
    match cause {
        Cause::TooLong(longest) => io::Error::other(format!("it sent a message of more than {} MiB", longest >> 20)),
        cause => io::Error::other(NetError::sent("it", cause)),
    }
}
