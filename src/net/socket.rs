//! A WebSocket that we open, for a thread that may block.

use std::time::{Duration, Instant};

use tungstenite::Message;

use super::dial::STEP;
use super::frames::{Frames, Handshake};
use super::{Cancel, Cause, Client, NetError, Origin, Stream};

const LONGEST_MESSAGE: usize = 4 << 20;
/// After this much quiet the other end is pinged, and after twice as much it is given up.
const QUIET: Duration = Duration::from_secs(45);

pub struct Socket {
    stream: Stream,
    frames: Frames,
    heard: Instant,
    pinged: bool,
}

impl Client {
    /// `url` begins with `ws://` or `wss://`. `cancel` closes it too.
    pub fn socket(&self, url: &str, cancel: &Cancel) -> Result<Socket, NetError> {
        let (url, Origin { tls, target }) = Origin::of_url(url, ["ws", "wss"])?;
        let stream = self.stream(&target.host, target.port, tls, cancel)?;
        let mut handshake = Handshake::start(url.as_str());
        loop {
            match handshake.map_err(|cause| NetError::sent(&stream.host, cause))? {
                Handshake::Done(frames) => return Ok(Socket { stream, frames, heard: Instant::now(), pinged: false }),
                Handshake::Waiting(mut waiting) => {
                    stream.write(&std::mem::take(&mut waiting.buffers().unsent))?;
                    let is_heard = stream.read(&mut waiting.buffers().unread, STEP)?;
                    handshake = if is_heard { waiting.resume() } else { Err(Cause::Silent(STEP)) };
                }
            }
        }
    }
}

impl Socket {
    pub fn send(&mut self, text: &str) -> Result<(), NetError> {
        self.frames.queue(Message::text(text));
        self.flush()
    }

    pub fn send_binary(&mut self, bytes: &[u8]) -> Result<(), NetError> {
        self.frames.queue(Message::binary(bytes.to_vec()));
        self.flush()
    }

    /// The next message, if one comes within `wait`. A connection that has died in silence is an error.
    pub fn receive(&mut self, wait: Duration) -> Result<Option<Vec<u8>>, NetError> {
        let start = Instant::now();
        loop {
            match self.frames.next(LONGEST_MESSAGE).map_err(|cause| self.error(cause))? {
                Some(message) => return Ok(Some(message)),
                None => self.flush()?,
            }
            let (left, quiet) = (wait.saturating_sub(start.elapsed()), QUIET.saturating_sub(self.heard.elapsed()));
            if self.stream.read(&mut self.frames.buffers().unread, left.min(quiet))? {
                (self.heard, self.pinged) = (Instant::now(), false);
            } else if left < quiet {
                return Ok(None);
            } else if std::mem::replace(&mut self.pinged, true) {
                return Err(self.error(Cause::Silent(QUIET * 2)));
            } else {
                self.heard = Instant::now();
                self.frames.queue(Message::Ping(Default::default()));
            }
        }
    }

    fn flush(&mut self) -> Result<(), NetError> {
        self.stream.write(&std::mem::take(&mut self.frames.buffers().unsent))
    }

    fn error(&self, cause: Cause) -> NetError {
        NetError::sent(&self.stream.host, cause)
    }
}
