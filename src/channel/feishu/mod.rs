//! Feishu, which is Lark outside China: events by its long connection, and everything else by its open API.

mod api;
mod event;
mod frame;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod post;
mod send;
mod socket;

use std::io::Read;
use std::sync::{Arc, Mutex};

use super::app::{Feed, at};
use super::locked;
use crate::channel::{Batch, Channel, Fault, Post, Segment, Traits};
use crate::config::channels::feishu::Connection;
use crate::net::{Cancel, Client};
use crate::types::Address;
use api::Api;

pub struct Feishu {
    api: Arc<Api>,
    feed: Mutex<Feed>,
}

impl Feishu {
    pub fn new(settings: &Connection, client: Client) -> Self {
        let api = Arc::new(Api::new(settings, client));
        Self { feed: Mutex::new(Feed::new(Box::new(socket::Listener::new(api.clone())))), api }
    }
}

impl Channel for Feishu {
    /// A recalled message leaves a notice, so there is no preview.
    fn traits(&self) -> Traits {
        Traits { buttons: true, edits: false, slash: true, stored_cursor: false }
    }

    fn check(&self) -> Result<String, String> {
        Ok(format!("The secret is that of {}.", at(&self.api.get("bot/v3/info")?, "/bot/app_name")))
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        locked(&self.feed).receive(cursor)
    }

    fn close(&self) {
        self.api.closed.cancel();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        post::MARKUP.parts(message)
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        Ok(send::send(&self.api, to, post)?)
    }

    fn download(&self, handle: &str, cancel: &Cancel) -> Result<Box<dyn Read>, Fault> {
        Ok(Box::new(self.api.download(&format!("im/v1/messages/{handle}"), cancel)?))
    }

    /// There is no such sign, and since no send is ever in doubt, the way needs no test.
    fn typing(&self, _: &Address) -> Result<(), Fault> {
        Ok(())
    }

    /// Acknowledging its frame does that.
    fn acknowledge(&self, _: &str) {}
}
