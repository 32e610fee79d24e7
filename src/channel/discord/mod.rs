//! Discord: events from its gateway, and everything else by REST.

mod api;
mod event;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/channel/discord.rs"]
pub mod fuzz;
mod limits;
mod markdown;
mod send;
mod session;

use std::io::Read;
use std::sync::Arc;

use serde_json::{Value, json};

use super::http::{self, Call};
use super::push::PushReceiver;
use crate::channel::{Batch, Buttons, CallError, Channel, Fault, Post, Segment, Traits};
use crate::config::channels::discord::Connection;
use crate::net::{Cancel, Client, Method};
use crate::types::Address;
use api::Api;

/// The answer to a press that changes nothing in its message.
const DEFERRED_UPDATE: u8 = 6;

pub struct Discord {
    api: Arc<Api>,
    events: PushReceiver,
}

impl Discord {
    pub fn new(settings: &Connection, client: Client) -> Self {
        let api = Arc::new(Api::new(settings, client));
        Self { events: PushReceiver::new(session::Listener::new(api.clone())), api }
    }

    fn fault(&self, error: CallError) -> Fault {
        error.in_sending(&|| self.api.me().is_ok())
    }
}

impl Channel for Discord {
    fn traits(&self) -> Traits {
        Traits { buttons: Buttons::Native, edits: true, slash: false, stored_cursor: true }
    }

    fn check(&self) -> Result<String, Fault> {
        Ok(format!("The token is that of {}.", self.api.me()?.username))
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        self.events.receive(cursor)
    }

    fn notes(&self) -> Vec<String> {
        self.api.notes.take()
    }

    /// With no close frame, which would end the session that the next start resumes.
    fn close(&self) {
        self.api.closed.cancel();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        markdown::MARKUP.parts(message)
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        send::send(&self.api, to, post).map_err(|error| self.fault(error))
    }

    /// The address is signed, and gets no token.
    fn download(&self, handle: &str, cancel: &Cancel) -> Result<Box<dyn Read>, Fault> {
        http::file(Call::new(Method::Get, handle, "").send(&self.api.client, cancel)?, "Discord does not give it out")
    }

    fn typing(&self, to: &Address) -> Result<(), Fault> {
        let show = |room| self.api.call(Method::Post, &format!("channels/{room}/typing"), &Value::Null);
        self.api.room(to).and_then(show).map(drop).map_err(|error| self.fault(error))
    }

    fn acknowledge(&self, press: &str) {
        if let Err(fault) = self.api.answer_press(press, &json!({"type": DEFERRED_UPDATE})) {
            tracing::debug!("cannot acknowledge a press: {fault}");
        }
    }
}
