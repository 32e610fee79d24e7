//! Socket Mode. Slack sends an envelope again until it is acknowledged, so that waits until its message is stored.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::api::Api;
use super::event::{self, Payload};
use crate::channel::push::{EventSource, Pushed};
use crate::channel::{CallError, json};
use crate::net::Socket;

const HELLO_TIME: Duration = Duration::from_secs(20);
/// How long a connection that has been replaced must be quiet before it is left.
const DRAIN: Duration = Duration::from_millis(500);

#[derive(Default, Deserialize)]
struct Envelope {
    #[serde(rename = "type")]
    kind: String,
    reason: String,
    envelope_id: String,
    payload: Payload,
}

pub struct Listener {
    api: Arc<Api>,
    /// The bot's user id.
    me: String,
    socket: Option<Socket>,
    /// Opened when Slack announces the end of `socket`, so that there is never none.
    successor: Option<Socket>,
}

impl Listener {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, me: String::new(), socket: None, successor: None }
    }

    fn connect(&self) -> Result<Socket, CallError> {
        let mut socket = self.api.client.socket(&self.api.socket_url()?, &self.api.closed)?;
        let first: Envelope = json::parse(&socket.receive(HELLO_TIME)?.unwrap_or_default());
        if first.kind != "hello" {
            return Err(lasting_end(&first).unwrap_or_else(|| CallError::unavailable("Slack opened no session")));
        }
        Ok(socket)
    }
}

impl EventSource for Listener {
    fn next(&mut self, _: Option<&str>, wait: Duration) -> Result<Pushed, CallError> {
        let Some(mut socket) = self.socket.take().or_else(|| self.successor.take()) else {
            self.me = self.api.me()?.user_id;
            self.socket = Some(self.connect()?);
            return Ok(Pushed::Alive(None));
        };
        let is_replaced = self.successor.is_some();
        let envelope = match socket.receive(if is_replaced { DRAIN } else { wait }) {
            Ok(None) | Err(_) if is_replaced => return Ok(Pushed::Noise),
            received => received?.map(|envelope| json::parse::<Envelope>(&envelope)),
        };
        if let Some(envelope) = envelope.as_ref().filter(|envelope| envelope.kind == "disconnect" && !is_replaced) {
            self.successor = Some(lasting_end(envelope).map_or_else(|| self.connect(), Err)?);
        }
        self.socket = Some(socket);
        let Some(envelope) = envelope else { return Ok(Pushed::Nothing) };
        let id = &envelope.envelope_id;
        match event::read(&self.api, &self.me, &envelope.payload) {
            Some(message) => return Ok(Pushed::Message(id.to_owned(), Box::new(message))),
            None if id.is_empty() => {}
            None => self.confirm(id),
        }
        Ok(Pushed::Noise)
    }

    fn confirm(&mut self, mark: &str) {
        self.socket.take_if(|socket| socket.send(&json!({"envelope_id": mark}).to_string()).is_err());
    }
}

/// A `disconnect` that a new connection would not mend.
fn lasting_end(envelope: &Envelope) -> Option<CallError> {
    let why = match envelope.reason.as_str() {
        "link_disabled" => "Socket Mode is off. Turn it on in the Slack app's settings",
        "too_many_websockets" => "The Slack app has too many connections. Stop the other programs that use its tokens",
        _ => return None,
    };
    Some(CallError::Login(why.to_owned()))
}
