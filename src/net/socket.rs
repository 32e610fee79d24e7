//! A WebSocket that we open, for a thread that may block.

use std::time::{Duration, Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use ureq::http::Uri;

use super::dial::STEP;
use super::frames::{self, Frames, Received};
use super::{Cancel, Cause, Client, NetError, Origin, Stream};
use crate::types::text;

const BINARY: u8 = 2;
const LONGEST_HEAD: usize = 16 * 1024;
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
        let url = format!("http{}", url.strip_prefix("ws").unwrap_or_default());
        let parsed = Origin::parse(&url).zip(url.parse::<Uri>().ok());
        let (origin, uri) = parsed.ok_or_else(|| NetError::unsent("the server", Cause::Url))?;
        let stream = self.stream(&origin.host, origin.port, origin.tls, cancel)?;
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let request = format!(
            "GET {}{query} HTTP/1.1\r\nHost: {origin}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {}\r\n\r\n",
            uri.path(),
            BASE64_STANDARD.encode(text::random_code(16))
        );
        stream.write(request.as_bytes())?;
        let mut socket = Socket { stream, frames: Frames::default(), heard: Instant::now(), pinged: false };
        socket.frames.is_client = true;
        socket.read_head()?;
        Ok(socket)
    }
}

impl Socket {
    pub fn send(&mut self, text: &str) -> Result<(), NetError> {
        self.frames.queue(frames::TEXT, text.as_bytes());
        self.flush()
    }

    pub fn send_binary(&mut self, bytes: &[u8]) -> Result<(), NetError> {
        self.frames.queue(BINARY, bytes);
        self.flush()
    }

    /// The next message, if one comes within `wait`. A connection that has died in silence is an error.
    pub fn receive(&mut self, wait: Duration) -> Result<Option<Vec<u8>>, NetError> {
        let start = Instant::now();
        loop {
            match self.frames.next(LONGEST_MESSAGE) {
                Received::Message(message) => return Ok(Some(message)),
                Received::Nothing => self.flush()?,
                Received::Closed(code) => return Err(self.error(Cause::Ended(code))),
                Received::TooLong => return Err(self.error(Cause::TooLong(LONGEST_MESSAGE))),
            }
            let (left, quiet) = (wait.saturating_sub(start.elapsed()), QUIET.saturating_sub(self.heard.elapsed()));
            if self.stream.read(&mut self.frames.unread, left.min(quiet))? {
                (self.heard, self.pinged) = (Instant::now(), false);
            } else if left < quiet {
                return Ok(None);
            } else if std::mem::replace(&mut self.pinged, true) {
                return Err(self.error(Cause::Silent(QUIET * 2)));
            } else {
                self.heard = Instant::now();
                self.frames.queue(frames::PING, &[]);
            }
        }
    }

    fn read_head(&mut self) -> Result<(), NetError> {
        loop {
            let mut headers = [httparse::EMPTY_HEADER; 64];
            let mut head = httparse::Response::new(&mut headers);
            match (head.parse(&self.frames.unread), head.code) {
                (Ok(httparse::Status::Complete(length)), Some(101)) => {
                    self.frames.unread.drain(..length);
                    return Ok(());
                }
                (Ok(httparse::Status::Complete(_)), code) => {
                    return Err(self.error(Cause::NoUpgrade(code.unwrap_or(0))));
                }
                (Ok(httparse::Status::Partial), _) if self.frames.unread.len() < LONGEST_HEAD => {}
                _ => return Err(self.error(Cause::NotHttp)),
            }
            if !self.stream.read(&mut self.frames.unread, STEP)? {
                return Err(self.error(Cause::Silent(STEP)));
            }
        }
    }

    fn flush(&mut self) -> Result<(), NetError> {
        self.stream.write(&std::mem::take(&mut self.frames.unsent))
    }

    fn error(&self, cause: Cause) -> NetError {
        NetError::sent(&self.stream.host, cause)
    }
}
