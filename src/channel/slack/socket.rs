//! Socket Mode. Slack sends an envelope again until it is acknowledged, so that waits until its message is stored.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::api::Api;
use super::event;
use crate::channel::app::{Heard, Source, Trouble, at};
use crate::net::Socket;

const HELLO_TIME: Duration = Duration::from_secs(20);
/// How long a connection that has been replaced must be quiet before it is left.
const DRAIN: Duration = Duration::from_millis(500);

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

    fn connect(&self) -> Result<Socket, Trouble> {
        let mut socket = self.api.client.socket(&self.api.socket_url()?, &self.api.closed)?;
        let first = parsed(&socket.receive(HELLO_TIME)?.unwrap_or_default());
        if first["type"] != "hello" {
            return Err(lasting_end(&first).unwrap_or_else(|| Trouble::passing("Slack opened no session")));
        }
        Ok(socket)
    }
}

impl Source for Listener {
    fn hear(&mut self, _: Option<&str>, wait: Duration) -> Result<Heard, Trouble> {
        let Some(mut socket) = self.socket.take().or_else(|| self.successor.take()) else {
            self.me = at(&self.api.ask("auth.test", &[])?, "/user_id").to_owned();
            self.socket = Some(self.connect()?);
            return Ok(Heard::Alive(None));
        };
        let is_replaced = self.successor.is_some();
        let envelope = match socket.receive(if is_replaced { DRAIN } else { wait }) {
            Ok(None) | Err(_) if is_replaced => return Ok(Heard::Noise),
            received => received?.map(|envelope| parsed(&envelope)),
        };
        if let Some(envelope) = envelope.as_ref().filter(|envelope| envelope["type"] == "disconnect" && !is_replaced) {
            self.successor = Some(lasting_end(envelope).map_or_else(|| self.connect(), Err)?);
        }
        self.socket = Some(socket);
        let Some(envelope) = envelope else { return Ok(Heard::Nothing) };
        let id = at(&envelope, "/envelope_id");
        match event::read(&self.api, &self.me, &envelope["payload"]) {
            Some(message) => return Ok(Heard::Message(id.to_owned(), Box::new(message))),
            None if id.is_empty() => {}
            None => self.confirm(id),
        }
        Ok(Heard::Noise)
    }

    fn confirm(&mut self, mark: &str) {
        self.socket.take_if(|socket| socket.send(&json!({"envelope_id": mark}).to_string()).is_err());
    }
}

fn parsed(envelope: &[u8]) -> Value {
    serde_json::from_slice(envelope).unwrap_or_default()
}

/// A `disconnect` that a new connection would not mend.
fn lasting_end(envelope: &Value) -> Option<Trouble> {
    let why = match at(envelope, "/reason") {
        "link_disabled" => "Socket Mode is off. Turn it on in the Slack app's settings",
        "too_many_websockets" => "The Slack app has too many connections. Stop the other programs that use its tokens",
        _ => return None,
    };
    Some(Trouble::Login(why.to_owned()))
}
