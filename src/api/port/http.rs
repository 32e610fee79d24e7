//! Reading requests and making responses.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::StatusCode;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::header::{HeaderMap, HeaderValue};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::gateway::Declined;
use crate::types::redact;

const BODY_TIME: Duration = Duration::from_secs(60);
/// On every response, so that none can run as a page but the page, and that only with its own script.
const ALWAYS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub type Response = hyper::Response<Content>;

pub enum Content {
    Whole(Option<Bytes>),
    Pieces(mpsc::Receiver<String>),
}

pub struct Refusal {
    pub status: StatusCode,
    pub why: String,
}

impl Refusal {
    pub fn new(status: StatusCode, why: &str) -> Self {
        Self { status, why: redact::scrub_known(why) }
    }

    pub fn invalid(why: &str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, why)
    }

    /// In a shape that OpenAI's clients and OpenClaw's both read.
    pub fn to_json(&self) -> Value {
        let kind = match self.status.as_u16() {
            401 => "unauthorized",
            403 => "forbidden",
            404 => "not_found",
            429 => "rate_limited",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        json!({ "ok": false, "error": { "type": kind, "message": self.why } })
    }

    pub fn into_response(self) -> Response {
        let mut response = json(self.status, &self.to_json());
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => ("www-authenticate", "Bearer"),
            StatusCode::TOO_MANY_REQUESTS => ("retry-after", "300"),
            // OpenAI's clients would repeat a turn that failed, and with it whatever its tools had done.
            _ => ("x-should-retry", "false"),
        };
        set(&mut response, name, value);
        response
    }
}

impl From<Declined> for Refusal {
    fn from(declined: Declined) -> Self {
        let status = match declined {
            Declined::Busy => StatusCode::TOO_MANY_REQUESTS,
            Declined::Unsaved(_) | Declined::FileUnsaved { .. } => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, &declined.to_string())
    }
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    // One that is not text must not pass for one that is absent.
    Some(std::str::from_utf8(headers.get(name)?.as_bytes()).unwrap_or("\u{fffd}").trim())
}

pub fn set(response: &mut Response, name: &'static str, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        response.headers_mut().insert(name, value);
    }
}

pub fn response(status: StatusCode, kind: &str, content: Content) -> Response {
    let mut response = Response::new(content);
    *response.status_mut() = status;
    for (name, value) in ALWAYS.into_iter().chain([("content-type", kind)]) {
        set(&mut response, name, value);
    }
    response
}

pub fn json(status: StatusCode, value: &Value) -> Response {
    response(status, "application/json", Content::Whole(Some(value.to_string().into())))
}

pub async fn read(body: Incoming, limit: usize) -> Result<Bytes, Refusal> {
    let too_large = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, &format!("The body is over {} KB.", limit >> 10));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIME, Limited::new(body, limit).collect()).await {
        Ok(body) => Ok(body.map_err(|_| too_large())?.to_bytes()),
        Err(_) => Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "The body took over a minute.")),
    }
}

pub fn object(bytes: &[u8]) -> Result<Value, Refusal> {
    let value = serde_json::from_slice(bytes).ok().filter(Value::is_object);
    value.ok_or_else(|| Refusal::invalid("The body must be a JSON object."))
}

/// A field's text, unless it is blank.
pub fn word<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object[name].as_str().map(str::trim).filter(|text| !text.is_empty())
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Body for Content {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let piece = match &mut *self {
            Self::Whole(bytes) => bytes.take(),
            Self::Pieces(pieces) => std::task::ready!(pieces.poll_recv(context)).map(Bytes::from),
        };
        Poll::Ready(piece.map(|piece| Ok(Frame::data(piece))))
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            Self::Pieces(_) => SizeHint::default(),
        }
    }
}
