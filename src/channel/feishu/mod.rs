//! Feishu, which is Lark outside China: events by its long connection, and everything else by its open API.

mod api;
mod event;
mod frame;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/channel/feishu.rs"]
pub mod fuzz;
mod post;
mod send;
mod socket;

use std::io::Read;
use std::sync::Arc;

use super::push::PushReceiver;
use crate::channel::{Batch, Buttons, Channel, Fault, Post, Segment, Traits};
use crate::config::channels::feishu::Connection;
use crate::net::{Cancel, Client};
use crate::types::Address;
use api::Api;

pub struct Feishu {
    api: Arc<Api>,
    events: PushReceiver,
}

impl Feishu {
    pub fn new(settings: &Connection, client: Client) -> Self {
        let api = Arc::new(Api::new(settings, client));
        Self { events: PushReceiver::new(socket::Listener::new(api.clone())), api }
    }
}

impl Channel for Feishu {
    /// A recalled message leaves a notice, so there is no preview.
    fn traits(&self) -> Traits {
        Traits { buttons: Buttons::Native, edits: false, slash: true, stored_cursor: false }
    }

    fn check(&self) -> Result<String, Fault> {
        Ok(format!("The secret is that of {}.", self.api.me()?.app_name))
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        self.events.receive(cursor)
    }

    fn close(&self) {
        self.api.closed.cancel();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        post::MARKUP.parts(message)
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        send::send(&self.api, to, post).map_err(|error| error.in_sending(&|| self.api.me().is_ok()))
    }

    fn download(&self, handle: &str, cancel: &Cancel) -> Result<Box<dyn Read>, Fault> {
        let file = self.api.download(&format!("im/v1/messages/{handle}"), cancel);
        Ok(Box::new(file.map_err(|error| error.in_sending(&|| self.api.me().is_ok()))?))
    }

    /// There is no such sign, and since no send is ever in doubt, the way needs no test.
    fn typing(&self, _: &Address) -> Result<(), Fault> {
        Ok(())
    }
}
