//! Signal, through the HTTP interface of a signal-cli daemon: events come as a stream, and calls are JSON-RPC.

mod envelope;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod rpc;
mod styles;

use std::io::{BufRead, BufReader, Read};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::backlog::Backlog;
use super::{locked, rest};
use crate::config::channels::signal::{Connection, is_group};
use crate::gateway::channel::{Batch, Channel, Fault, Post, Segment, Traits};
use crate::net::{Cancel, Client, Method, Request, Response};
use crate::types::{Act, Address, text};

/// The daemon writes a comment every 15 seconds.
const SILENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_secs(40);
const LONGEST_LINE: u64 = 1 << 20;

pub struct Signal {
    connection: Connection,
    client: Client,
    closing: Cancel,
    inbox: Mutex<(Option<BufReader<Response>>, Backlog)>,
}

impl Signal {
    pub fn new(connection: &Connection, client: Client) -> Self {
        Self { connection: connection.clone(), client, closing: Cancel::default(), inbox: Mutex::default() }
    }

    fn listen(&self, cursor: Option<&str>) -> Result<BufReader<Response>, Fault> {
        let Connection { url, account, .. } = &self.connection;
        let url = format!("{url}/api/v1/events?account={}", rest::escaped(account));
        let headers = Vec::from_iter(cursor.map(|id| ("Last-Event-ID", id)));
        let request = Request { method: Method::Get, url: &url, headers: &headers, body: &[], silence: SILENCE };
        let response = self.client.send(&request, &self.closing).map_err(|error| rpc::absent(&error))?;
        match response.status {
            200 => Ok(BufReader::new(response)),
            400 => Err(Fault::Unavailable(format!("signal-cli has no account {account}; check [signal] account"))),
            status => Err(rpc::strange(status)),
        }
    }

    /// Until a message has come, or it is time to say that all is well. The daemon writes each event's JSON in one line.
    fn read(&self, events: &mut BufReader<Response>, backlog: &mut Backlog) -> Result<(), Fault> {
        let (start, mut id) = (Instant::now(), None);
        while backlog.is_empty() && (id.is_some() || start.elapsed() < POLL) {
            let mut line = Vec::new();
            if events.take(LONGEST_LINE).read_until(b'\n', &mut line).map_err(|error| rpc::absent(&error))? == 0 {
                return Err(rpc::absent(&"it ended the stream of messages"));
            }
            if let Some(value) = line.strip_prefix(b"id:") {
                id = Some(text::head(&value.trim_ascii().escape_ascii().to_string(), 100).to_owned());
            } else if let Some(data) = line.strip_prefix(b"data:") {
                let (event, id) = (serde_json::from_slice(data).unwrap_or_default(), id.take());
                if let Some(message) = envelope::inbound(&event, &self.connection) {
                    // Older daemons do not number their events.
                    backlog.push(id.unwrap_or_else(|| text::random_code(8)), message);
                }
            }
        }
        Ok(())
    }
}

impl Channel for Signal {
    fn traits(&self) -> Traits {
        Traits { slash: true, stored_cursor: true, ..Traits::default() }
    }

    fn check(&self) -> Result<String, String> {
        self.call("listGroups", json!({}), None).map_err(|fault| fault.to_string())?;
        Ok(format!("signal-cli answers for {}.", self.connection.account))
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        let (stream, backlog) = &mut *locked(&self.inbox);
        backlog.confirm(cursor);
        *stream = Some(match stream.take() {
            Some(mut events) => self.read(&mut events, backlog).map(|()| events)?,
            None => self.listen(cursor)?,
        });
        Ok(backlog.batch())
    }

    fn close(&self) {
        self.closing.cancel();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        styles::MARKUP.parts(message)
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        let (mut params, account) = (recipient(to), &self.connection.account);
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
        let sent = self.call(method, params, post.file.as_ref())?;
        Ok(sent["timestamp"].as_u64().filter(|_| method == "send").map(|timestamp| envelope::name(timestamp, account)))
    }

    fn download(&self, handle: &str, cancel: &Cancel) -> Result<Box<dyn Read>, Fault> {
        self.attachment(handle, cancel)
    }

    fn typing(&self, to: &Address) -> Result<(), Fault> {
        self.call("sendTyping", recipient(to), None).map(drop)
    }

    fn acknowledge(&self, _: &str) {}
}

fn recipient(to: &Address) -> Value {
    if is_group(&to.chat) { json!({ "groupId": to.chat }) } else { json!({ "recipient": [to.chat] }) }
}
