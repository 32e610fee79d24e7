//! WebSocket frames, for either end, after the handshake. No extensions.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const LAST: u8 = 0x80;
const MASKED: u8 = 0x80;
const TEXT: u8 = 1;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub struct WebSocket {
    /// Of a message that is received.
    pub longest: usize,
    stream: Box<dyn Stream>,
    is_client: bool,
    unsent: Vec<u8>,
    unread: Vec<u8>,
    /// The fragments so far.
    message: Vec<u8>,
}

impl WebSocket {
    #[cfg(feature = "browser")]
    pub fn client(stream: Box<dyn Stream>, longest: usize) -> Self {
        Self { is_client: true, ..Self::server(stream, longest) }
    }

    pub fn server(stream: Box<dyn Stream>, longest: usize) -> Self {
        Self { longest, stream, is_client: false, unsent: Vec::new(), unread: Vec::new(), message: Vec::new() }
    }

    /// It is written during `flush` or `receive`.
    pub fn send(&mut self, message: &str) {
        self.queue(TEXT, message.as_bytes());
    }

    /// Cancel-safe.
    pub async fn flush(&mut self) -> io::Result<()> {
        while !self.unsent.is_empty() {
            let written = self.stream.write(&self.unsent).await?;
            self.unsent.drain(..written);
        }
        self.stream.flush().await
    }

    #[cfg(feature = "port")]
    pub async fn close(mut self, code: u16) -> io::Result<()> {
        self.queue(CLOSE, &code.to_be_bytes());
        self.flush().await?;
        self.stream.shutdown().await
    }

    /// Cancel-safe.
    pub async fn receive(&mut self) -> io::Result<Vec<u8>> {
        loop {
            self.flush().await?;
            if self.unread.len() + self.message.len() > self.longest {
                return Err(io::Error::other(format!("it sent a message of more than {} MiB", self.longest >> 20)));
            }
            let Some((first, payload, rest)) = frame(&self.unread) else {
                self.unread.reserve(1024);
                if self.stream.read_buf(&mut self.unread).await? == 0 {
                    return Err(io::Error::other("it closed the connection"));
                }
                continue;
            };
            self.unread = rest.to_vec();
            match first & 0x0f {
                CLOSE => return Err(io::Error::other("it closed the connection")),
                PING => self.queue(PONG, &payload),
                PONG => {}
                _ if first & LAST == 0 => self.message.extend(payload),
                _ if self.message.is_empty() => return Ok(payload),
                _ => return Ok([std::mem::take(&mut self.message), payload].concat()),
            }
        }
    }

    fn queue(&mut self, opcode: u8, payload: &[u8]) {
        let masked = if self.is_client { MASKED } else { 0 };
        self.unsent.push(LAST | opcode);
        match u16::try_from(payload.len()) {
            Ok(length @ ..126) => self.unsent.push(masked | length as u8),
            Ok(length) => self.unsent.extend([masked | 126].into_iter().chain(length.to_be_bytes())),
            Err(_) => self.unsent.extend([masked | 127].into_iter().chain((payload.len() as u64).to_be_bytes())),
        }
        if self.is_client {
            let mask = getrandom::u32().unwrap_or_default().to_be_bytes();
            self.unsent.extend(mask.into_iter().chain(with_mask(payload, mask)));
        } else {
            self.unsent.extend(payload);
        }
    }
}

fn with_mask(payload: &[u8], mask: [u8; 4]) -> Vec<u8> {
    payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}

/// A whole frame's first byte and payload, and what follows it.
fn frame(bytes: &[u8]) -> Option<(u8, Vec<u8>, &[u8])> {
    let ([first, second], rest) = bytes.split_first_chunk()?;
    let (length, rest) = match second & !MASKED {
        126 => rest.split_first_chunk().map(|(length, rest)| (u16::from_be_bytes(*length).into(), rest))?,
        127 => rest.split_first_chunk().map(|(length, rest)| (u64::from_be_bytes(*length), rest))?,
        length => (u64::from(length), rest),
    };
    let (mask, rest) = if second & MASKED == 0 { (&[0; 4], rest) } else { rest.split_first_chunk()? };
    let (payload, rest) = rest.split_at_checked(length.try_into().ok()?)?;
    Some((*first, with_mask(payload, *mask), rest))
}
