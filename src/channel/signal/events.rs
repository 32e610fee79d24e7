//! The daemon's stream of server-sent events.

use std::io::BufReader;
use std::sync::Arc;
use std::time::Duration;

use super::envelope::{self, Event};
use super::rpc::{self, Daemon};
use crate::channel::push::{EventSource, Pushed};
use crate::channel::{CallError, http, json};
use crate::net::sse::{Decoder, Item};
use crate::net::{Method, Request, Response};
use crate::types::text;

/// The daemon writes a comment every 15 seconds.
const SILENCE: Duration = Duration::from_secs(60);
const LONGEST_EVENT: usize = 1 << 20;
const UNTRUSTED: &str =
    "signal-cli withholds the messages of someone whose safety number has changed. Accept it with `signal-cli trust`.";

pub struct Listener {
    daemon: Arc<Daemon>,
    stream: Option<(BufReader<Response>, Decoder)>,
}

impl Listener {
    pub fn new(daemon: Arc<Daemon>) -> Self {
        Self { daemon, stream: None }
    }

    fn connect(&self, cursor: Option<&str>) -> Result<BufReader<Response>, CallError> {
        let Daemon { connection, client, closed, .. } = &*self.daemon;
        let url = format!("{}/api/v1/events?account={}", connection.url, http::escaped(&connection.account));
        let headers = Vec::from_iter(cursor.map(|id| ("Last-Event-ID", id)));
        let request = Request { method: Method::Get, url: &url, headers: &headers, body: &[], silence: SILENCE };
        let response = client.send(&request, closed).map_err(|error| rpc::absent(&error))?;
        match response.status {
            200 => Ok(BufReader::new(response)),
            400 => Err(CallError::Login(format!(
                "signal-cli has no account {}; check [signal] account",
                connection.account
            ))),
            _ => Err(rpc::foreign(response.status)),
        }
    }

    /// Up to the next event or comment.
    fn step(&self, (stream, events): &mut (BufReader<Response>, Decoder)) -> Result<Pushed, CallError> {
        Ok(match events.read(stream).map_err(|error| rpc::absent(&error))? {
            None => return Err(rpc::absent(&"it ended the stream of messages").into()),
            Some(Item::Comment) => Pushed::Nothing,
            Some(Item::TooLong) => self.note("I left out a message that was over 1 MiB.".to_owned()),
            Some(Item::Event(event)) => {
                let id = events.last_id.take().map(|id| text::head(&id.escape_default().to_string(), 100).to_owned());
                self.read(id, &json::parse(event.data.as_bytes()))
            }
        })
    }

    fn read(&self, id: Option<String>, event: &Event) -> Pushed {
        let connection = &self.daemon.connection;
        // A daemon with one account serves that, whichever is asked for.
        if let Some(other) = event.account.as_ref().filter(|to| **to != connection.account) {
            return self.note(format!("I ignore messages to {}, since signal.account differs.", text::line(other, 40)));
        }
        if event.exception.kind == "UntrustedIdentityException" {
            return self.note(UNTRUSTED.to_owned());
        }
        let Some(message) = envelope::inbound(event, connection) else { return Pushed::Noise };
        // An event need not have an id.
        Pushed::Message(id.unwrap_or_else(|| text::random_code(8)), Box::new(message))
    }

    fn note(&self, note: String) -> Pushed {
        self.daemon.notes.add(note);
        Pushed::Alive(None)
    }
}

impl EventSource for Listener {
    /// The daemon's next comment ends the wait.
    fn next(&mut self, cursor: Option<&str>, _: Duration) -> Result<Pushed, CallError> {
        let (heard, stream) = match self.stream.take() {
            Some(mut stream) => (self.step(&mut stream)?, stream),
            None => (Pushed::Alive(None), (self.connect(cursor)?, Decoder::new(LONGEST_EVENT))),
        };
        self.stream = Some(stream);
        Ok(heard)
    }
}
