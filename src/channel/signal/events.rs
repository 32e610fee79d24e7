//! The daemon's stream of server-sent events.

use std::io::BufReader;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::envelope;
use super::rpc::{self, Daemon};
use crate::channel::app::{Heard, Source, Trouble, at};
use crate::channel::{locked, rest};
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

    fn connect(&self, cursor: Option<&str>) -> Result<BufReader<Response>, Trouble> {
        let Daemon { connection, client, closed, .. } = &*self.daemon;
        let url = format!("{}/api/v1/events?account={}", connection.url, rest::escaped(&connection.account));
        let headers = Vec::from_iter(cursor.map(|id| ("Last-Event-ID", id)));
        let request = Request { method: Method::Get, url: &url, headers: &headers, body: &[], silence: SILENCE };
        let response = client.send(&request, closed).map_err(|error| rpc::absent(&error))?;
        match response.status {
            200 => Ok(BufReader::new(response)),
            400 => {
                Err(Trouble::Login(format!("signal-cli has no account {}; check [signal] account", connection.account)))
            }
            status => Err(rpc::strange(status).into()),
        }
    }

    /// Up to the next event or comment.
    fn step(&self, (stream, events): &mut (BufReader<Response>, Decoder)) -> Result<Heard, Trouble> {
        Ok(match events.read(stream).map_err(|error| rpc::absent(&error))? {
            None => return Err(rpc::absent(&"it ended the stream of messages").into()),
            Some(Item::Comment) => Heard::Nothing,
            Some(Item::TooLong) => self.note("I left out a message that was over 1 MiB.".to_owned()),
            Some(Item::Event(event)) => {
                let id = events.last_id.take().map(|id| text::head(&id.escape_default().to_string(), 100).to_owned());
                self.read(id, &serde_json::from_str(&event.data).unwrap_or_default())
            }
        })
    }

    fn read(&self, id: Option<String>, event: &Value) -> Heard {
        let connection = &self.daemon.connection;
        // A daemon with one account serves that, whichever is asked for.
        if let Some(other) = event["account"].as_str().filter(|to| *to != connection.account) {
            return self.note(format!("I ignore messages to {}, since signal.account differs.", text::line(other, 40)));
        }
        if at(event, "/exception/type") == "UntrustedIdentityException" {
            return self.note(UNTRUSTED.to_owned());
        }
        let Some(message) = envelope::inbound(event, connection) else { return Heard::Noise };
        // An event need not have an id.
        Heard::Message(id.unwrap_or_else(|| text::random_code(8)), Box::new(message))
    }

    fn note(&self, note: String) -> Heard {
        *locked(&self.daemon.note) = Some(note);
        Heard::Alive(None)
    }
}

impl Source for Listener {
    /// The daemon's next comment ends the wait.
    fn hear(&mut self, cursor: Option<&str>, _: Duration) -> Result<Heard, Trouble> {
        let (heard, stream) = match self.stream.take() {
            Some(mut stream) => (self.step(&mut stream)?, stream),
            None => (Heard::Alive(None), (self.connect(cursor)?, Decoder::new(LONGEST_EVENT))),
        };
        self.stream = Some(stream);
        Ok(heard)
    }

    /// The daemon takes no acknowledgement.
    fn confirm(&mut self, _: &str) {}
}
