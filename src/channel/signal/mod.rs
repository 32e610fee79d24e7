//! Signal, through the HTTP interface of a signal-cli daemon: events come as a stream, and calls are JSON-RPC.

mod envelope;
mod events;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/channel/signal.rs"]
pub mod fuzz;
mod rpc;
mod styles;

use std::io::Read;
use std::sync::Arc;

use serde_json::{Value, json};

use super::push::PushReceiver;
use crate::channel::{Batch, Buttons, CallError, Channel, Fault, Post, Segment, Traits, json};
use crate::config::channels::signal::{Connection, is_group};
use crate::net::{Cancel, Client};
use crate::types::{Act, Address};
use rpc::Daemon;

pub struct Signal {
    daemon: Arc<Daemon>,
    events: PushReceiver,
}

impl Signal {
    pub fn new(connection: &Connection, client: Client) -> Self {
        let (closed, notes) = Default::default();
        let daemon = Arc::new(Daemon { connection: connection.clone(), client, closed, notes });
        Self { events: PushReceiver::new(events::Listener::new(daemon.clone())), daemon }
    }

    fn probe(&self) -> Result<(), CallError> {
        self.daemon.call("listGroups", &Value::Null, None).map(drop)
    }

    fn fault(&self, error: CallError) -> Fault {
        error.in_sending(&|| self.probe().is_ok())
    }
}

impl Channel for Signal {
    fn traits(&self) -> Traits {
        Traits { buttons: Buttons::Numbered, edits: false, slash: true, stored_cursor: true }
    }

    fn check(&self) -> Result<String, Fault> {
        self.probe()?;
        Ok(format!("signal-cli answers for {}.", self.daemon.connection.account))
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        self.events.receive(cursor)
    }

    fn notes(&self) -> Vec<String> {
        self.daemon.notes.take()
    }

    fn close(&self) {
        self.daemon.closed.cancel();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        styles::MARKUP.parts(message)
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        let (account, (text, styles)) = (&self.daemon.connection.account, styles::parse(&post.text));
        let own = |id| match envelope::parse_message_id(id)? {
            (timestamp, author) if author == account => Ok(timestamp),
            _ => Err(Fault::Refused("On Signal I can change only my own messages.".to_owned())),
        };
        let (method, params) = match &post.act {
            Act::Say { reply_to, .. } => {
                let (timestamp, author) = reply_to.as_ref().and_then(|id| envelope::parse_message_id(id).ok()).unzip();
                (
                    "send",
                    json!({"message": text, "textStyle": styles, "quoteTimestamp": timestamp, "quoteAuthor": author}),
                )
            }
            Act::File { .. } => ("send", Value::Null),
            Act::Edit(id) => ("send", json!({"message": text, "textStyle": styles, "editTimestamp": own(id)?})),
            Act::Delete(id) => ("remoteDelete", json!({"targetTimestamp": own(id)?})),
            Act::React { message, emoji } => {
                let (timestamp, author) = envelope::parse_message_id(message)?;
                // Taking a reaction away needs an emoji too.
                let (remove, emoji) = if emoji.is_empty() { (true, "👍") } else { (false, emoji.as_str()) };
                let params =
                    json!({"targetTimestamp": timestamp, "targetAuthor": author, "emoji": emoji, "remove": remove});
                ("sendReaction", params)
            }
            Act::Poll { .. } => return Err(Fault::Refused("I cannot make polls on Signal.".to_owned())),
        };
        let sent = self.daemon.call(method, &json::object(&[&recipient(to), &params]), post.file.as_ref());
        let timestamp = sent.map_err(|error| self.fault(error))?.filter(|_| method == "send");
        Ok(timestamp.map(|timestamp| envelope::message_id(timestamp, account)))
    }

    fn download(&self, handle: &str, cancel: &Cancel) -> Result<Box<dyn Read>, Fault> {
        self.daemon.attachment(handle, cancel).map_err(|error| self.fault(error))
    }

    fn typing(&self, to: &Address) -> Result<(), Fault> {
        self.daemon.call("sendTyping", &recipient(to), None).map(drop).map_err(|error| self.fault(error))
    }
}

fn recipient(to: &Address) -> Value {
    if is_group(&to.chat) { json!({ "groupId": to.chat }) } else { json!({ "recipient": [to.chat] }) }
}
