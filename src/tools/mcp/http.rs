//! Streamable HTTP: each message is a POST, answered with JSON or with a stream of events.

use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use serde_json::Value;

use super::session::{Fault, Heard, LONGEST_MESSAGE};
use crate::host::task;
use crate::net::{Cancel, Client, Method, Request, Response};

const LONGEST_ERROR: usize = 16 * 1024;

#[derive(Clone)]
pub struct Endpoint {
    client: Client,
    url: String,
    headers: Vec<(String, String)>,
    silence: Duration,
    session: Option<String>,
    pub version: Option<String>,
}

impl Endpoint {
    pub fn new(client: Client, url: &str, headers: Vec<(String, String)>, silence: Duration) -> Self {
        Self { client, url: url.to_owned(), headers, silence, session: None, version: None }
    }

    /// The answer, which for a notification is null.
    pub async fn post(&mut self, message: Value) -> Result<Value, Fault> {
        let (mut copy, cancel) = (self.clone(), Cancel::default());
        let _guard = cancel.on_drop();
        let work = task::blocking(move || (copy.converse(&message, &cancel), copy.session));
        let (answer, session) = work.await.map_err(broken)?;
        self.session = session;
        answer
    }

    pub async fn close(&mut self) {
        let (copy, cancel) = (self.clone(), Cancel::default());
        let _guard = cancel.on_drop();
        if self.session.is_some() {
            task::blocking(move || drop(copy.send(Method::Named("DELETE"), &Value::Null, &cancel))).await.ok();
        }
    }

    fn send(&self, method: Method, message: &Value, cancel: &Cancel) -> Result<Response, Fault> {
        let ours = [
            ("content-type", Some("application/json")),
            ("accept", Some("application/json, text/event-stream")),
            ("mcp-session-id", self.session.as_deref()),
            ("mcp-protocol-version", self.version.as_deref()),
            ("mcp-method", message["method"].as_str()),
            ("mcp-name", message["params"]["name"].as_str().filter(|name| name.is_ascii())),
        ];
        let mut headers: Vec<_> = ours.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        headers.extend(self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let body = if message.is_null() { String::new() } else { message.to_string() };
        let request =
            Request { method, url: &self.url, headers: &headers, body: body.as_bytes(), silence: self.silence };
        self.client.send(&request, cancel).map_err(broken)
    }

    fn converse(&mut self, message: &Value, cancel: &Cancel) -> Result<Value, Fault> {
        let response = self.send(Method::Post, message, cancel)?;
        let (status, id) = (response.status, &message["id"]);
        let is_stream = response.header("content-type").is_some_and(|kind| kind.contains("text/event-stream"));
        let longest = match status {
            200..300 => LONGEST_MESSAGE,
            // The protocol says 404, and many servers say 400.
            400 | 404 if self.session.is_some() => return rejection(response, id).ok_or(Fault::Forgotten),
            401 | 403 => return Err(broken(format!("it answered HTTP {status}. Check its `token` or `headers`"))),
            _ => LONGEST_ERROR,
        };
        self.session = self.session.take().or(response.header("mcp-session-id").map(str::to_owned));
        if id.is_null() {
            return Ok(Value::Null);
        } else if is_stream {
            return self.follow(response, id, cancel);
        }
        match response.bytes(longest).map(|body| Heard::sort(&body, id)) {
            Ok(Heard::Answer(answer)) => Ok(answer),
            Err(error) if status < 300 => Err(broken(error)),
            _ => Err(broken(format!("it answered HTTP {status}, and not in MCP's streamable HTTP. Check its `url`"))),
        }
    }

    fn follow(&self, response: Response, id: &Value, cancel: &Cancel) -> Result<Value, Fault> {
        let mut events = BufReader::new(response);
        loop {
            let data = event(&mut events)?.ok_or_else(|| broken("it closed the stream before it had answered"))?;
            match Heard::sort(&data, id) {
                Heard::Answer(answer) => return Ok(answer),
                Heard::Question { reply } => drop(self.send(Method::Post, &reply, cancel)?),
                Heard::Other => {}
            }
        }
    }
}

/// The next event's data, or `None` at the end of the stream.
pub(super) fn event(stream: &mut dyn BufRead) -> Result<Option<Vec<u8>>, Fault> {
    let mut data = Vec::new();
    loop {
        let (mut line, room) = (Vec::new(), LONGEST_MESSAGE.saturating_sub(data.len()));
        let length = stream.take(room as u64).read_until(b'\n', &mut line).map_err(broken)?;
        if length == room {
            return Err(broken(format!("it sent a message of more than {} MiB", LONGEST_MESSAGE >> 20)));
        } else if line.trim_ascii().is_empty() {
            return Ok((length > 0 || !data.is_empty()).then_some(data));
        }
        data.extend(line.strip_prefix(b"data:").unwrap_or_default());
    }
}

/// An error that answers this very request. Sending it again could do its work twice.
fn rejection(response: Response, id: &Value) -> Option<Value> {
    let answer: Value = serde_json::from_slice(&response.bytes(LONGEST_ERROR).ok()?).ok()?;
    let why = answer.get("error")?["message"].as_str().unwrap_or_default().to_lowercase();
    let is_about_session = why.contains("session") || why.contains("not initialized");
    (!id.is_null() && answer["id"] == *id && !is_about_session).then_some(answer)
}

fn broken(why: impl ToString) -> Fault {
    Fault::Broken(why.to_string())
}
