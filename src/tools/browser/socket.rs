//! As much of WebSocket as a Chromium's debugging port needs: no TLS and no extensions.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::devtools::LONGEST_MESSAGE;
use crate::net::{self, Client, Method, Request, Target};
use crate::tools::{Failure, web};
use crate::types::text;

const PATIENCE: Duration = Duration::from_secs(20);
const LONGEST_HEAD: usize = 8 * 1024;
const LAST: u8 = 0x80;
const MASKED: u8 = 0x80;
const TEXT: u8 = 1;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;

pub struct Socket {
    stream: TcpStream,
    unsent: Vec<u8>,
    unread: Vec<u8>,
    /// The fragments so far.
    message: Vec<u8>,
}

impl Socket {
    pub async fn open(client: &Client, authority: &str) -> Result<Self, Failure> {
        let failed = |error: io::Error| format!("Cannot reach the browser at {authority}: {error}.");
        let target = Target::parse(authority, Some(80)).ok_or("[browser] url has no usable host.")?;
        // Chromium answers only those who call it by its address.
        let stream =
            TcpStream::connect(net::resolve(&target).await.map_err(failed)?.as_slice()).await.map_err(failed)?;
        let address = stream.peer_addr().map_err(failed)?;
        let path = find_path(client.clone(), address).await?;
        let mut socket = Self { stream, unsent: Vec::new(), unread: Vec::new(), message: Vec::new() };
        socket.upgrade(address, &path).await.map_err(failed)?;
        Ok(socket)
    }

    async fn upgrade(&mut self, address: SocketAddr, path: &str) -> io::Result<()> {
        let key = BASE64_STANDARD.encode(text::random_code(16));
        let request = format!(
            "GET /{path} HTTP/1.1\r\nHost: {address}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key}\r\n\r\n"
        );
        self.stream.set_nodelay(true)?;
        self.stream.write_all(request.as_bytes()).await?;
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST_HEAD {
            head.push(self.stream.read_u8().await?);
        }
        if head.starts_with(b"HTTP/1.1 101") { Ok(()) } else { Err(io::Error::other("it refused a WebSocket")) }
    }

    /// It is written during `receive`.
    pub fn send(&mut self, message: &str) {
        self.queue(TEXT, message.as_bytes());
    }

    /// Cancel-safe.
    pub async fn receive(&mut self) -> io::Result<Vec<u8>> {
        loop {
            while !self.unsent.is_empty() {
                let written = self.stream.write(&self.unsent).await?;
                self.unsent.drain(..written);
            }
            if self.unread.len() + self.message.len() > LONGEST_MESSAGE {
                return Err(io::Error::other(format!("it sent a message of more than {} MiB", LONGEST_MESSAGE >> 20)));
            }
            let Some((first, payload, rest)) = frame(&self.unread) else {
                if self.stream.read_buf(&mut self.unread).await? == 0 {
                    return Err(io::Error::other("it closed the connection"));
                }
                continue;
            };
            let payload = payload.to_vec();
            self.unread = rest.to_vec();
            match first & 0x0f {
                CLOSE => return Err(io::Error::other("it closed the connection")),
                PING => self.queue(PONG, &payload),
                PONG => {}
                _ if first & LAST == 0 => self.message.extend(payload),
                _ => return Ok([std::mem::take(&mut self.message), payload].concat()),
            }
        }
    }

    fn queue(&mut self, opcode: u8, payload: &[u8]) {
        self.unsent.push(LAST | opcode);
        match u16::try_from(payload.len()) {
            Ok(length @ ..126) => self.unsent.push(MASKED | length as u8),
            Ok(length) => self.unsent.extend([MASKED | 126].into_iter().chain(length.to_be_bytes())),
            Err(_) => self.unsent.extend([MASKED | 127].into_iter().chain((payload.len() as u64).to_be_bytes())),
        }
        let mask = getrandom::u32().unwrap_or_default().to_be_bytes();
        self.unsent.extend(mask);
        self.unsent.extend(payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask));
    }
}

/// A whole frame's first byte and payload, and what follows it.
fn frame(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let ([first, length], rest) = bytes.split_first_chunk()?;
    let (length, rest) = match length {
        126 => rest.split_first_chunk().map(|(length, rest)| (u16::from_be_bytes(*length).into(), rest))?,
        127 => rest.split_first_chunk().map(|(length, rest)| (u64::from_be_bytes(*length), rest))?,
        _ => (u64::from(*length), rest),
    };
    let (payload, rest) = rest.split_at_checked(length.try_into().ok()?)?;
    Some((*first, payload, rest))
}

async fn find_path(client: Client, address: SocketAddr) -> Result<String, Failure> {
    web::within(PATIENCE, move |cancel| {
        let url = format!("http://{address}/json/version");
        let request = Request { method: Method::Get, url: &url, headers: &[], body: &[], silence: PATIENCE };
        let about = client.send(&request, cancel).and_then(|response| response.bytes(LONGEST_HEAD));
        let about = about.map_err(|error| format!("Cannot reach the browser: {error}."))?;
        let about: Value = serde_json::from_slice(&about).unwrap_or_default();
        let path = about["webSocketDebuggerUrl"].as_str().and_then(|url| url.splitn(4, '/').nth(3));
        let path = path.filter(|path| path.bytes().all(|byte| byte.is_ascii_graphic()));
        Ok(path.ok_or("[browser] url does not lead to a Chromium's debugging port.")?.to_owned())
    })
    .await
}
