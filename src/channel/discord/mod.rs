//! Discord: events from its gateway, and everything else by REST.

mod api;
mod event;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod limits;
mod markdown;
mod send;
mod session;

use std::io::Read;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::app::{Feed, at};
use super::locked;
use super::rest::{Answer, Call};
use crate::channel::{Batch, Channel, Fault, Post, Segment, Traits};
use crate::config::channels::discord::Connection;
use crate::net::{Cancel, Client, Method};
use crate::types::Address;
use api::Api;

/// The answer to a press that changes nothing in its message.
const DEFERRED_UPDATE: u8 = 6;

pub struct Discord {
    api: Arc<Api>,
    feed: Mutex<Feed>,
}

impl Discord {
    pub fn new(settings: &Connection, client: Client) -> Self {
        let api = Arc::new(Api::new(settings, client));
        Self { feed: Mutex::new(Feed::new(Box::new(session::Listener::new(api.clone())))), api }
    }
}

impl Channel for Discord {
    fn traits(&self) -> Traits {
        Traits { buttons: true, edits: true, slash: false, stored_cursor: true }
    }

    fn check(&self) -> Result<String, String> {
        Ok(format!("The token is that of {}.", at(&self.api.get("users/@me")?, "/username")))
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        locked(&self.feed).receive(cursor)
    }

    fn notes(&self) -> Vec<String> {
        Vec::from_iter(locked(&self.api.note).take())
    }

    /// With no close frame, which would end the session that the next start resumes.
    fn close(&self) {
        self.api.closed.cancel();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        markdown::MARKUP.parts(message)
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        Ok(send::send(&self.api, to, post)?)
    }

    /// The address is signed, and gets no token.
    fn download(&self, handle: &str, cancel: &Cancel) -> Result<Box<dyn Read>, Fault> {
        let response = Call::new(Method::Get, handle, "").send(&self.api.client, cancel)?;
        match response.status {
            200 => Ok(Box::new(response)),
            status => Err(Answer::read(response)?.fault(&format!("Discord does not give it out (HTTP {status})"))),
        }
    }

    fn typing(&self, to: &Address) -> Result<(), Fault> {
        self.api.call(Method::Post, &format!("channels/{}/typing", self.api.room(to)?), &Value::Null)?;
        Ok(())
    }

    fn acknowledge(&self, press: &str) {
        if let Err(fault) = self.api.answer_press(press, &json!({"type": DEFERRED_UPDATE})) {
            tracing::debug!("cannot acknowledge a press: {fault}");
        }
    }
}
