//! What a node and its gateway say to each other: JSON in WebSocket frames.

use std::io;

use serde::{Deserialize, Serialize};

use crate::net::websocket::WebSocket;

/// Of a frame that is sent.
pub const FRAME_BYTES: usize = 1 << 20;
/// Of what is received and not yet read, which can be one frame and the start of others.
pub const BUFFER_BYTES: usize = 3 * FRAME_BYTES;
/// Of a result.
pub const RESULT_BYTES: usize = 30 << 10;

#[derive(Serialize, Deserialize)]
pub enum Frame {
    /// A node's first: its name, its secret and a line about itself.
    Hello(String, String, String),
    /// An owner has been asked.
    Waiting,
    Welcome,
    /// Dialling again would not help.
    Refused(String),
    /// A call's number, the tool, its arguments and the room for its result.
    Call(u64, String, String, u64),
    Stop(u64),
    /// A call's number, whether it failed, and its result.
    Done(u64, bool, String),
}

impl Frame {
    pub fn encode(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Cancel-safe.
    pub async fn receive(socket: &mut WebSocket) -> io::Result<Self> {
        match socket.receive().await {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|_| unexpected()),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(io::Error::other("it has gone")),
            Err(error) => Err(error),
        }
    }
}

pub fn unexpected() -> io::Error {
    io::Error::other("it sent something that this version does not understand")
}

/// What both sides show when they pair, from the fingerprint of the node's secret.
pub fn code(fingerprint: &str) -> &str {
    crate::types::text::head(fingerprint, 8)
}
