//! Opening the WebSocket of a Chromium's debugging port.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::devtools::LONGEST_MESSAGE;
use crate::net::websocket::WebSocket;
use crate::net::{self, Client, Method, Request, Target};
use crate::tools::{Failure, web};
use crate::types::text;

const PATIENCE: Duration = Duration::from_secs(20);
const LONGEST_HEAD: usize = 8 * 1024;

pub async fn open(client: &Client, authority: &str) -> Result<WebSocket, Failure> {
    let failed = |error: io::Error| format!("Cannot reach the browser at {authority}: {error}.");
    let target = Target::parse(authority, Some(80)).ok_or("[browser] url has no usable host.")?;
    // Chromium answers only those who call it by its address.
    let mut stream =
        TcpStream::connect(net::resolve(&target).await.map_err(failed)?.as_slice()).await.map_err(failed)?;
    let address = stream.peer_addr().map_err(failed)?;
    let path = find_path(client.clone(), address).await?;
    upgrade(&mut stream, address, &path).await.map_err(failed)?;
    Ok(WebSocket::client(Box::new(stream), LONGEST_MESSAGE))
}

async fn upgrade(stream: &mut TcpStream, address: SocketAddr, path: &str) -> io::Result<()> {
    let key = BASE64_STANDARD.encode(text::random_code(16));
    let request = format!(
        "GET /{path} HTTP/1.1\r\nHost: {address}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key}\r\n\r\n"
    );
    stream.set_nodelay(true)?;
    stream.write_all(request.as_bytes()).await?;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST_HEAD {
        head.push(stream.read_u8().await?);
    }
    if head.starts_with(b"HTTP/1.1 101") { Ok(()) } else { Err(io::Error::other("it refused a WebSocket")) }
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
