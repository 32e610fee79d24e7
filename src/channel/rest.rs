//! Calling a service's HTTP API, and what a failure means for a message.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::channel::Fault;
use crate::net::{Body, Cancel, Client, Method, NetError, Request, Response};
use crate::types::{redact, text};

/// Generous, since giving up on a send can show a message twice.
const SILENCE: Duration = Duration::from_secs(30);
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

    pub fn json(self, body: &Value) -> Self {
        let body = (body.to_string().into_bytes().into(), "application/json; charset=utf-8".to_owned());
        Self { body: Some(body), ..self }
    }

    /// Any status is `Ok`.
    pub fn send(self, client: &Client, cancel: &Cancel) -> Result<Response, Fault> {
        let (body, kind) = self.body.unwrap_or_default();
        let mut headers = vec![("Authorization", self.authorization), ("Content-Type", kind.as_str())];
        headers.retain(|(_, value)| !value.is_empty());
        headers.extend(self.headers);
        let request =
            Request { method: self.method, url: self.url, headers: &headers, body: &[], silence: self.silence };
        // What killed this connection, such as a restarted router, has killed the idle ones too.
        Ok(client.send_body(&request, &body, cancel).inspect_err(|_| client.forget_connections())?)
    }
}

pub struct Answer {
    pub status: u16,
    /// Null if it is no JSON.
    pub json: Value,
    retry_after: Option<Duration>,
}

impl Answer {
    pub fn read(response: Response) -> Result<Self, Fault> {
        let (status, retry_after) = (response.status, response.header("retry-after").and_then(|it| it.parse().ok()));
        let json = serde_json::from_slice(&response.bytes(LONGEST_ANSWER)?).unwrap_or_default();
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
            (401 | 408 | 429 | 500.., _) => Fault::Unavailable(why),
            _ => Fault::Refused(why),
        }
    }
}

impl From<NetError> for Fault {
    fn from(error: NetError) -> Self {
        if error.maybe_sent() { Self::Doubtful(error.to_string()) } else { Self::Unavailable(error.to_string()) }
    }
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
