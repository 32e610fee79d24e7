//! Calling a service's HTTP API, and what a status means for a message.

use std::io::Read;
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::channel::{CallError, Fault, json};
use crate::net::{Body, Cancel, Client, Method, NetError, Request, Response};
use crate::types::{redact, text};

pub const PUT: Method = Method::Named("PUT");
pub const DELETE: Method = Method::Named("DELETE");

/// Generous, since giving up on a send can show a message twice.
const SILENCE: Duration = Duration::from_secs(30);
/// A service works on a large file for a while before it answers.
pub const FILE_SILENCE: Duration = Duration::from_secs(120);
const LONGEST_ANSWER: usize = 2 << 20;
const LONGEST_WAIT: f64 = 3600.0;

pub struct Call<'a> {
    pub method: Method,
    pub url: &'a str,
    /// The `Authorization` header, or empty for none.
    pub authorization: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    /// With its content type.
    pub body: Option<(Body, String)>,
    pub silence: Duration,
}

impl<'a> Call<'a> {
    pub fn new(method: Method, url: &'a str, authorization: &'a str) -> Self {
        Self { method, url, authorization, headers: &[], body: None, silence: SILENCE }
    }

    /// Null is no body, and a field that is null is left out.
    pub fn json(self, body: &Value) -> Self {
        let bytes = body.is_object().then(|| json::object(&[body]).to_string().into_bytes());
        Self { body: bytes.map(|bytes| (bytes.into(), "application/json; charset=utf-8".to_owned())), ..self }
    }

    pub fn upload(self, body: (Body, String)) -> Self {
        Self { body: Some(body), silence: FILE_SILENCE, ..self }
    }

    /// Any status is `Ok`.
    pub fn send(self, client: &Client, cancel: &Cancel) -> Result<Response, NetError> {
        let (body, kind) = self.body.unwrap_or_default();
        let mut headers = vec![("Authorization", self.authorization), ("Content-Type", kind.as_str())];
        headers.retain(|(_, value)| !value.is_empty());
        headers.extend(self.headers);
        let request =
            Request { method: self.method, url: self.url, headers: &headers, body: &[], silence: self.silence };
        // What killed this connection, such as a restarted router, has killed the idle ones too.
        client.send_body(&request, &body, cancel).inspect_err(|_| client.forget_connections())
    }
}

/// The content of a download. `refusal` is what to say if there is none.
pub fn file(response: Response, refusal: &str) -> Result<Box<dyn Read>, Fault> {
    match response.status {
        200 => Ok(Box::new(response)),
        status => Err(Answer::read(response)?.fault(&format!("{refusal} (HTTP {status})"))),
    }
}

pub struct Answer {
    pub status: u16,
    /// Null if it is no JSON.
    pub json: Value,
    retry_after: Option<Duration>,
}

impl Answer {
    pub fn of_status(status: u16) -> Self {
        Self { status, json: Value::Null, retry_after: None }
    }

    pub fn read(response: Response) -> Result<Self, NetError> {
        let (status, retry_after) = (response.status, response.header("retry-after").and_then(|it| it.parse().ok()));
        let json = match response.bytes(LONGEST_ANSWER) {
            Ok(bytes) => json::value(&bytes).unwrap_or_default(),
            // A server that refuses a request before it has read it often hangs up in the middle of its page.
            Err(_) if status >= 300 => Value::Null,
            Err(error) => return Err(error),
        };
        Ok(Self { status, json, retry_after: retry_after.map(seconds) })
    }

    /// What a status that is no success usually means. `why` may quote the service.
    pub fn fault(&self, why: &str) -> Fault {
        let why = text::line(&redact::scrub(why), 300);
        match (self.status, self.retry_after) {
            (429, Some(wait)) => Fault::Wait(wait),
            // A front server answered, or stopped waiting for one that may have gone on.
            (200..300 | 504, _) => Fault::Doubtful(why),
            // After 401 the message can go out once the owner has replaced the key.
            (401 | 408 | 425 | 429 | 500.., _) => Fault::Unavailable(why),
            _ => Fault::Refused(why),
        }
    }

    /// For an answer that is not in the service's own form. `setting` holds the service's address.
    pub fn foreign(&self, service: &str, setting: &str) -> CallError {
        let status = self.status;
        let advice = format!(
            "the answer (HTTP {status}) did not come from {service}; if this lasts, check {setting} and any proxy"
        );
        match status {
            408 | 425 | 429 => self.fault(&advice).into(),
            300..=499 | 501 | 505 | 507 => CallError::Blocked { status, advice },
            _ => self.fault(&advice).into(),
        }
    }
}

/// After a long poll that brought nothing. A proxy that answers every poll at once must not make us spin.
pub fn pace_idle_poll(start: Instant) {
    std::thread::sleep(Duration::from_secs(1).saturating_sub(start.elapsed()));
}

/// A wait that a service named.
pub fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.min(LONGEST_WAIT)).unwrap_or_default()
}

/// An id as one step of a path, or a value in a query.
pub fn escaped(id: &str) -> String {
    const SPECIAL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
    utf8_percent_encode(id, SPECIAL).to_string()
}
