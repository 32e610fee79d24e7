//! A WebSocket on the runtime, for either end, after the handshake.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::frames::{self, Frames, Received};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub struct WebSocket {
    /// Of a message that is received.
    pub longest: usize,
    stream: Box<dyn Stream>,
    frames: Frames,
}

impl WebSocket {
    pub fn client(stream: Box<dyn Stream>, longest: usize) -> Self {
        let mut socket = Self::server(stream, longest);
        socket.frames.is_client = true;
        socket
    }

    pub fn server(stream: Box<dyn Stream>, longest: usize) -> Self {
        Self { longest, stream, frames: Frames::default() }
    }

    /// It is written during `flush` or `receive`.
    pub fn send(&mut self, message: &str) {
        self.frames.queue(frames::TEXT, message.as_bytes());
    }

    /// Cancel-safe.
    pub async fn flush(&mut self) -> io::Result<()> {
        while !self.frames.unsent.is_empty() {
            let written = self.stream.write(&self.frames.unsent).await?;
            self.frames.unsent.drain(..written);
        }
        self.stream.flush().await
    }

    pub async fn close(mut self, code: u16) -> io::Result<()> {
        self.frames.queue(frames::CLOSE, &code.to_be_bytes());
        self.flush().await?;
        self.stream.shutdown().await
    }

    /// Cancel-safe.
    pub async fn receive(&mut self) -> io::Result<Vec<u8>> {
        self.flush().await?;
        loop {
            match self.frames.next(self.longest) {
                Received::Message(message) => return Ok(message),
                Received::Nothing => self.flush().await?,
                Received::Closed(_) => break,
                Received::TooLong => {
                    return Err(io::Error::other(format!("it sent a message of more than {} MiB", self.longest >> 20)));
                }
            }
            self.frames.unread.reserve(1024);
            if self.stream.read_buf(&mut self.frames.unread).await? == 0 {
                break;
            }
        }
        Err(io::Error::other("it closed the connection"))
    }
}
