//! Matrix, as a client of a homeserver, in rooms without encryption.

mod api;
mod event;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod rooms;
mod send;
mod sync;

use std::sync::Mutex;

use serde_json::json;

use super::locked;
use crate::channel::{Batch, Channel, Fault, Post, Segment, Traits};
use crate::config::channels::matrix::{Connection, Login};
use crate::net::{Cancel, Client, Method};
use crate::types::Address;
use api::{Api, LOGIN_FAILED, PUT};

const MOST_NOTES: usize = 10;

pub struct Matrix {
    api: Api,
    owners: Vec<String>,
    position: Mutex<sync::Position>,
    /// What rooms were last found to be, the latest first.
    rooms: Mutex<Vec<(String, rooms::Kind)>>,
    /// Held while a person's room is looked for, so that only one is made.
    searching: Mutex<()>,
    notes: Mutex<Vec<String>>,
}

impl Matrix {
    pub fn new(settings: &Connection, owners: &[String], client: Client) -> Self {
        let (position, rooms, searching, notes) = Default::default();
        Self { api: Api::new(settings, client, "PEACLAW"), owners: owners.to_vec(), position, rooms, searching, notes }
    }

    fn report(&self, note: String) {
        let mut notes = locked(&self.notes);
        if notes.len() < MOST_NOTES {
            notes.push(note);
        }
    }
}

impl Channel for Matrix {
    fn traits(&self) -> Traits {
        // A deleted message leaves a trace, so there are no previews.
        Traits { stored_cursor: true, ..Traits::default() }
    }

    fn check(&self) -> Result<String, String> {
        // Logging in as the gateway's device would end its login.
        let api = Api::new(&self.api.settings, self.api.client.clone(), "PEACLAW_CHECK");
        let user = api.user().map_err(|fault| fault.to_string())?;
        if matches!(api.settings.login, Login::Password { .. }) {
            api.call(Method::Post, &["logout"], &json!({})).map_err(|fault| fault.to_string())?;
        }
        match self.owners.contains(&user) {
            true => Err(format!("{user} is your own account. Register another for the bot.")),
            false => Ok(format!("I am {user} there.")),
        }
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        self.next_batch(&mut locked(&self.position), cursor).map_err(|fault| match fault {
            Fault::Unavailable(why) if why.starts_with(LOGIN_FAILED) => Fault::Refused(why),
            fault => fault,
        })
    }

    fn notes(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.notes))
    }

    fn close(&self) {
        self.api.closed.cancel();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        send::MARKUP.parts(message)
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        let is_private = to.chat.starts_with('@');
        let room = if is_private { self.private_room(&to.chat)? } else { to.chat.clone() };
        match send::send(&self.api, &room, to.thread.as_deref(), post) {
            // The thread may be in an earlier room of that person.
            Err(Fault::Refused(_)) if is_private && to.thread.is_some() => send::send(&self.api, &room, None, post),
            sent => sent,
        }
    }

    fn download(&self, handle: &str, cancel: &Cancel) -> Result<Box<dyn std::io::Read>, Fault> {
        send::download(&self.api, handle, cancel)
    }

    fn typing(&self, to: &Address) -> Result<(), Fault> {
        let room = if to.chat.starts_with('@') { self.latest_room(&to.chat) } else { Some(to.chat.clone()) };
        let Some(room) = room else { return self.api.get(&["account", "whoami"], "").map(drop) };
        let sign = json!({"typing": true, "timeout": 5000});
        self.api.call(PUT, &["rooms", &room, "typing", &self.api.user()?], &sign).map(drop)
    }

    fn acknowledge(&self, _: &str) {}
}
