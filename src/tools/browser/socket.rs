//! Opening the WebSocket of a Chromium's debugging port.

use std::net::SocketAddr;
use std::time::Duration;

use serde::Deserialize;

use super::devtools::LONGEST_MESSAGE;
use crate::net::websocket::WebSocket;
use crate::net::{self, Client, Method, PrivateAccess, Request, Target};
use crate::tools::{Failure, blocking};

const PATIENCE: Duration = Duration::from_secs(20);
const LONGEST_VERSION: usize = 8 * 1024;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    web_socket_debugger_url: url::Url,
}

pub async fn open(client: &Client, authority: &str) -> Result<WebSocket, Failure> {
    let target = Target::parse(authority, Some(80)).ok_or("[browser] url has no usable host.")?;
    let stream = net::connect(&target, PrivateAccess::Any).await.map_err(unreachable)?;
    // Chromium answers only those who call it by its address.
    let address = stream.peer_addr().map_err(unreachable)?;
    let url = format!("ws://{address}{}", version(client.clone(), address).await?.web_socket_debugger_url.path());
    WebSocket::open(Box::new(stream), &url, LONGEST_MESSAGE).await.map_err(unreachable)
}

async fn version(client: Client, address: SocketAddr) -> Result<Version, Failure> {
    blocking::on_network(PATIENCE, move |cancel| {
        let url = format!("http://{address}/json/version");
        let request = Request { method: Method::Get, url: &url, headers: &[], body: &[], silence: PATIENCE };
        let answer = client.send(&request, cancel).and_then(|response| response.bytes(LONGEST_VERSION));
        serde_json::from_slice(&answer.map_err(unreachable)?)
            .map_err(|_| "[browser] url does not lead to a Chromium's debugging port.".into())
    })
    .await
}

fn unreachable(error: impl std::error::Error) -> Failure {
    format!("Cannot reach the browser: {error}.").into()
}
