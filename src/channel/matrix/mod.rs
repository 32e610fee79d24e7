//! Matrix, as a client of a homeserver.

mod api;
mod encryption;
mod event;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/channel/matrix.rs"]
pub mod fuzz;
mod rooms;
mod send;
mod sync;
mod waiting;

use std::sync::{Arc, Mutex};

use serde_json::json;

use super::cache::Cache;
use super::http::PUT;
use super::locked;
use super::notes::Notes;
use crate::channel::{Batch, CallError, Channel, Fault, Post, Segment, Traits};
use crate::config::channels::matrix::Connection;
use crate::net::{Cancel, Client, Method};
use crate::store::Store;
use crate::types::Address;
use api::Api;
use encryption::Encryption;

pub struct Matrix {
    api: Arc<Api>,
    encryption: Encryption,
    owners: Vec<String>,
    position: Mutex<sync::Position>,
    /// What rooms were last found to be.
    rooms: Cache<rooms::Kind>,
    /// Those found to be encrypted, which cannot be undone.
    encrypted: Cache<()>,
    /// Held while a person's room is looked for, so that only one is made.
    searching: Mutex<()>,
    notes: Notes,
}

impl Matrix {
    pub fn new(settings: &Connection, owners: &[String], client: Client, store: Option<Store>) -> Self {
        let (position, rooms, encrypted, searching, notes) = Default::default();
        let api = Arc::new(Api::new(settings, client, encryption::stored_device(store.clone())));
        let encryption = Encryption::new(&api, store, owners);
        Self { api, encryption, owners: owners.to_vec(), position, rooms, encrypted, searching, notes }
    }

    fn post(&self, to: &Address, post: &Post) -> Result<Option<String>, CallError> {
        let is_private = to.chat.starts_with('@');
        let room = if is_private { self.private_room(&to.chat)? } else { to.chat.clone() };
        match self.send_to(&room, to.thread.as_deref(), post) {
            // The thread may be in an earlier room of that person.
            Err(error) if error.is_refusal() && is_private && to.thread.is_some() => self.send_to(&room, None, post),
            sent => sent,
        }
    }

    fn fault(&self, error: CallError) -> Fault {
        error.in_sending(&|| self.api.whoami().is_ok())
    }
}

impl Channel for Matrix {
    fn traits(&self) -> Traits {
        // A deleted message leaves a trace, so there are no previews.
        Traits { stored_cursor: true, ..Traits::default() }
    }

    fn check(&self) -> Result<String, Fault> {
        // Logging in as the gateway's device would end its login.
        let api = Api::new(&self.api.settings, self.api.client.clone(), "PEACLAW_CHECK".to_owned());
        let user = api.user()?;
        if api.has_password() {
            api.call(Method::Post, &["logout"], &json!({}))?;
        }
        match self.owners.contains(&user) {
            true => Err(Fault::Refused(format!("{user} is your own account. Register another for the bot."))),
            false => Ok(format!("I am {user} there.")),
        }
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        self.next_batch(&mut locked(&self.position), cursor).map_err(CallError::in_receiving)
    }

    fn notes(&self) -> Vec<String> {
        self.notes.take()
    }

    fn close(&self) {
        self.api.closed.cancel();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        send::MARKUP.parts(message)
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        self.post(to, post).map_err(|error| self.fault(error))
    }

    fn download(&self, handle: &str, cancel: &Cancel) -> Result<Box<dyn std::io::Read>, Fault> {
        send::download(&self.api, handle, cancel).map_err(|error| self.fault(error))
    }

    fn typing(&self, to: &Address) -> Result<(), Fault> {
        let room = if to.chat.starts_with('@') { self.latest_room(&to.chat) } else { Some(to.chat.clone()) };
        let Some(room) = room else { return Ok(self.api.whoami().map(drop)?) };
        let sign = json!({"typing": true, "timeout": 5000});
        let shown = self.api.call(PUT, &["rooms", &room, "typing", &self.api.user()?], &sign);
        shown.map(drop).map_err(|error| self.fault(error))
    }
}
