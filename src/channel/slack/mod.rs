//! Slack: events by Socket Mode, and everything else by the Web API.

mod api;
mod blocks;
mod event;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/channel/slack.rs"]
pub mod fuzz;
mod send;
mod socket;

use std::io::Read;
use std::sync::Arc;

use super::push::PushReceiver;
use crate::channel::{Batch, Buttons, Channel, Fault, Post, Segment, Traits};
use crate::config::channels::slack::Connection;
use crate::net::{Cancel, Client};
use crate::types::Address;
use api::Api;

pub struct Slack {
    api: Arc<Api>,
    events: PushReceiver,
}

impl Slack {
    pub fn new(settings: &Connection, client: Client) -> Self {
        let api = Arc::new(Api::new(settings, client));
        Self { events: PushReceiver::new(socket::Listener::new(api.clone())), api }
    }
}

impl Channel for Slack {
    fn traits(&self) -> Traits {
        Traits { buttons: Buttons::Native, edits: true, slash: false, stored_cursor: false }
    }

    /// An address that is never opened takes no events from a gateway that is running.
    fn check(&self) -> Result<String, Fault> {
        let me = self.api.me()?;
        self.api.socket_url()?;
        Ok(format!("The tokens work: the bot is {} in {}.", me.user, me.team))
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        self.events.receive(cursor)
    }

    fn close(&self) {
        self.api.closed.cancel();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        blocks::MARKUP.parts(message)
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        send::send(&self.api, to, post).map_err(|error| error.in_sending(&|| self.api.me().is_ok()))
    }

    fn download(&self, handle: &str, cancel: &Cancel) -> Result<Box<dyn Read>, Fault> {
        self.api.download(handle, cancel)
    }

    /// Slack gives bots no such sign.
    fn typing(&self, _: &Address) -> Result<(), Fault> {
        self.api.me()?;
        Ok(())
    }
}
