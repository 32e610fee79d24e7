//! Signal, through the HTTP interface of a signal-cli daemon: events come as a stream, and calls are JSON-RPC.

mod envelope;
mod events;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod rpc;
mod styles;

use std::io::Read;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::app::Feed;
use super::locked;
use crate::channel::{Batch, Channel, Fault, Post, Segment, Traits};
use crate::config::channels::signal::{Connection, is_group};
use crate::net::{Cancel, Client};
use crate::types::{Act, Address};
use rpc::Daemon;

pub struct Signal {
    daemon: Arc<Daemon>,
    feed: Mutex<Feed>,
}

impl Signal {
    pub fn new(connection: &Connection, client: Client) -> Self {
        let (closed, note) = Default::default();
        let daemon = Arc::new(Daemon { connection: connection.clone(), client, closed, note });
        Self { feed: Mutex::new(Feed::new(Box::new(events::Listener::new(daemon.clone())))), daemon }
    }
}

impl Channel for Signal {
    fn traits(&self) -> Traits {
        Traits { slash: true, stored_cursor: true, ..Traits::default() }
    }

    fn check(&self) -> Result<String, String> {
        self.daemon.call("listGroups", json!({}), None).map_err(|fault| fault.to_string())?;
        Ok(format!("signal-cli answers for {}.", self.daemon.connection.account))
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        locked(&self.feed).receive(cursor)
    }

    fn notes(&self) -> Vec<String> {
        Vec::from_iter(locked(&self.daemon.note).take())
    }

    fn close(&self) {
        self.daemon.closed.cancel();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        styles::MARKUP.parts(message)
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        let (mut params, account) = (recipient(to), &self.daemon.connection.account);
        let own = |id| match envelope::named(id)? {
            (timestamp, author) if author == account => Ok(timestamp),
            _ => Err(Fault::Refused("On Signal I can change only my own messages.".to_owned())),
        };
        let mut method = "send";
        match &post.act {
            Act::Say { reply_to, .. } => {
                styles::put(&post.text, &mut params);
                if let Some((timestamp, author)) = reply_to.as_ref().and_then(|id| envelope::named(id).ok()) {
                    (params["quoteTimestamp"], params["quoteAuthor"]) = (timestamp.into(), author.into());
                }
            }
            Act::File { .. } => {}
            Act::Edit(id) => {
                styles::put(&post.text, &mut params);
                params["editTimestamp"] = own(id)?.into();
            }
            Act::Delete(id) => (method, params["targetTimestamp"]) = ("remoteDelete", own(id)?.into()),
            Act::React { message, emoji } => {
                let (timestamp, author) = envelope::named(message)?;
                (params["targetTimestamp"], params["targetAuthor"]) = (timestamp.into(), author.into());
                // Taking a reaction away needs an emoji too.
                params["emoji"] = if emoji.is_empty() { "👍" } else { emoji }.into();
                (method, params["remove"]) = ("sendReaction", emoji.is_empty().into());
            }
            Act::Poll { .. } => return Err(Fault::Refused("I cannot make polls on Signal.".to_owned())),
        }
        let sent = self.daemon.call(method, params, post.file.as_ref())?;
        Ok(sent["timestamp"].as_u64().filter(|_| method == "send").map(|timestamp| envelope::name(timestamp, account)))
    }

    fn download(&self, handle: &str, cancel: &Cancel) -> Result<Box<dyn Read>, Fault> {
        self.daemon.attachment(handle, cancel)
    }

    fn typing(&self, to: &Address) -> Result<(), Fault> {
        self.daemon.call("sendTyping", recipient(to), None).map(drop)
    }

    fn acknowledge(&self, _: &str) {}
}

fn recipient(to: &Address) -> Value {
    if is_group(&to.chat) { json!({ "groupId": to.chat }) } else { json!({ "recipient": [to.chat] }) }
}
