//! The daemon's stream of server-sent events. It writes each event's JSON in one line.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::envelope;
use super::rpc::{self, Daemon};
use crate::channel::app::{Heard, Source, Trouble, at};
use crate::channel::{locked, rest};
use crate::net::{Method, Request, Response};
use crate::types::text;

/// The daemon writes a comment every 15 seconds.
const SILENCE: Duration = Duration::from_secs(60);
const LONGEST_LINE: u64 = 1 << 20;
const UNTRUSTED: &str =
    "signal-cli withholds the messages of someone whose safety number has changed. Accept it with `signal-cli trust`.";

pub struct Listener {
    daemon: Arc<Daemon>,
    stream: Option<BufReader<Response>>,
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
    fn step(&self, stream: &mut BufReader<Response>) -> Result<Heard, Trouble> {
        let mut id = None;
        loop {
            let mut line = Vec::new();
            if stream.take(LONGEST_LINE).read_until(b'\n', &mut line).map_err(|error| rpc::absent(&error))? == 0 {
                return Err(rpc::absent(&"it ended the stream of messages").into());
            }
            if !line.ends_with(b"\n") {
                // Or its rest would be read as a line of its own.
                stream.skip_until(b'\n').map_err(|error| rpc::absent(&error))?;
                return Ok(self.note("I left out a message that was cut off or over 1 MiB.".to_owned()));
            } else if line.starts_with(b":") {
                return Ok(Heard::Nothing);
            } else if let Some(value) = line.strip_prefix(b"id:") {
                id = Some(text::head(&value.trim_ascii().escape_ascii().to_string(), 100).to_owned());
            } else if let Some(data) = line.strip_prefix(b"data:") {
                return Ok(self.read(id, &serde_json::from_slice(data).unwrap_or_default()));
            }
        }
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
        // Older daemons do not number their events.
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
            None => (Heard::Alive(None), self.connect(cursor)?),
        };
        self.stream = Some(stream);
        Ok(heard)
    }

    /// The daemon takes no acknowledgement.
    fn confirm(&mut self, _: &str) {}
}
