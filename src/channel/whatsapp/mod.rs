//! WhatsApp's Agent Platform: a long poll, and one chat, which is with whoever made the agent.
//!
//! Their id is in no setting and can change, so it stays in here. The gateway knows them by `CREATOR`.

mod api;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/channel/whatsapp.rs"]
pub mod fuzz;
mod limits;
mod markup;
mod poll;
mod send;
mod update;

use std::io::Read;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::cache::Cache;
use crate::channel::{Batch, Buttons, CallError, Channel, Fault, Post, Segment, Traits, locked};
use crate::config::channels::whatsapp::Connection;
use crate::net::{Cancel, Client};
use crate::types::{Address, text};
use api::Api;

/// The sign lasts for 25 s, or until our next message.
const TYPING_EVERY: Duration = Duration::from_secs(18);
const QUOTED_BYTES: usize = 500;

pub struct WhatsApp {
    api: Api,
    position: Mutex<poll::Position>,
    chat: Mutex<Chat>,
    /// How the latest messages begin, since a reply names only the id of what it quotes.
    quotable: Cache,
    /// By a post's key, so that a message that must wait does not upload its file again.
    uploads: Cache,
}

/// What receiving learns and sending needs.
#[derive(Default)]
struct Chat {
    creator: Creator,
    /// Of their messages, the latest that is stored. WhatsApp may drop one that is marked as read.
    stored_message: String,
    typing_since: Option<Instant>,
}

#[derive(Clone, Default)]
enum Creator {
    #[default]
    NotLookedFor,
    HasNotWritten,
    Known(String),
}

impl WhatsApp {
    pub fn new(settings: &Connection, client: Client) -> Self {
        let (position, chat, quotable, uploads) = Default::default();
        Self { api: Api::new(settings, client), position, chat, quotable, uploads }
    }

    fn fault(&self, error: CallError) -> Fault {
        error.in_sending(&|| self.api.probe().is_ok())
    }

    fn keep_for_quoting(&self, message: &str, words: &str) {
        self.quotable.set(message, text::head(words, QUOTED_BYTES));
    }
}

impl Channel for WhatsApp {
    fn traits(&self) -> Traits {
        Traits { buttons: Buttons::Numbered, edits: false, slash: true, stored_cursor: true }
    }

    /// With no poll, which would end that of a running gateway.
    fn check(&self) -> Result<String, Fault> {
        self.api.probe()?;
        Ok("WhatsApp takes the key. Whoever made the agent is my owner.".to_owned())
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        self.next_batch(&mut locked(&self.position), cursor).map_err(CallError::in_receiving)
    }

    fn close(&self) {
        self.api.closed.cancel();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        markup::MARKUP.parts(message)
    }

    fn send(&self, _: &Address, post: &Post) -> Result<Option<String>, Fault> {
        locked(&self.chat).typing_since = None;
        self.post(post).map(Some).map_err(|error| self.fault(error))
    }

    fn download(&self, handle: &str, cancel: &Cancel) -> Result<Box<dyn Read>, Fault> {
        self.api.download(handle, cancel).map_err(|error| self.fault(error))
    }

    /// The sign rides on a read receipt.
    fn typing(&self, _: &Address) -> Result<(), Fault> {
        let message = match &*locked(&self.chat) {
            chat if chat.typing_since.is_some_and(|since| since.elapsed() < TYPING_EVERY) => return Ok(()),
            chat => chat.stored_message.clone(),
        };
        match if message.is_empty() { self.api.probe() } else { self.api.show_typing(&message) } {
            // A message that is too old to be marked still shows that the way is open.
            Err(error) if !error.is_refusal() => return Err(self.fault(error)),
            _ => locked(&self.chat).typing_since = Some(Instant::now()),
        }
        Ok(())
    }
}
