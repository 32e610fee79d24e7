//! Calling the control socket. It speaks HTTP/1.0, whose answer is not chunked and can be read line by line.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use super::{Call, ROUTE, with_short_path};
use crate::gateway::Event;

pub struct Connection(UnixStream);

impl Connection {
    pub fn open(socket: &Path) -> io::Result<Self> {
        with_short_path(socket, |path| UnixStream::connect(path)).map(Self)
    }

    /// Fails with `UnexpectedEof` if the gateway stopped before the end.
    pub fn call(mut self, call: &Call, on_event: &mut dyn FnMut(Event)) -> io::Result<()> {
        let body = serde_json::to_string(call)?;
        let request = format!("POST {ROUTE} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        // A refusal may come before all of it is written, and says more than the failed write does.
        let written = self.0.write_all(request.as_bytes());
        let mut lines = BufReader::new(self.0).lines();
        while lines.next().transpose()?.is_some_and(|header| !header.is_empty()) {}
        for line in lines {
            match serde_json::from_str(&line?)? {
                Some(event) => on_event(event),
                None => return Ok(()),
            }
        }
        written.and(Err(ErrorKind::UnexpectedEof.into()))
    }
}
