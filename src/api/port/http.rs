//! Reading requests and making responses.

use std::error::Error;
use std::io::{self, Read};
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
use crate::store::StoreError;
use crate::types::redact;

pub const BODY_TIME: Duration = Duration::from_secs(60);
/// On every response, so that none can run as a page but the page, and that only with its own script.
const ALWAYS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; media-src 'self'; \
         connect-src 'self'; manifest-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-dns-prefetch-control", "off"),
    ("cache-control", "no-store"),
];

pub type Response = hyper::Response<Content>;

pub enum Content {
    Whole(Option<Bytes>),
    Pieces(mpsc::Receiver<String>),
    /// With the bytes that are left of it.
    File(Box<dyn Read + Send>, u64),
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("`{0}` is missing.")]
    Missing(&'static str),
    #[error("That is not the JSON object that I expect: {0}.")]
    Malformed(#[from] serde_json::Error),
    #[error("The text is over {} KB. Send it as a file.", .0 >> 10)]
    TextTooLong(usize),
    #[error("{0}")]
    Unauthorized(&'static str),
    #[error("{0}")]
    Forbidden(&'static str),
    #[error("{0}")]
    NotPaired(&'static str),
    #[error("{0}")]
    NotFound(&'static str),
    #[error("unknown method: {0}")]
    UnknownMethod(String),
    #[error("The body is over {} KB.", .0 >> 10)]
    TooLarge(usize),
    #[error("The body took over a minute.")]
    TooSlow,
    #[error("Too many wrong tries. Wait five minutes.")]
    LockedOut,
    #[error(transparent)]
    Declined(#[from] Declined),
    /// A turn or a command that was taken and has failed, with the gateway's sentence.
    #[error("{why}")]
    Failed { status: StatusCode, why: String },
}

/// What the page asked for was not done. Unless the store is at fault, asking again will not help.
impl From<Box<dyn Error>> for Refusal {
    fn from(why: Box<dyn Error>) -> Self {
        let status = if why.is::<StoreError>() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::BAD_REQUEST };
        Self::Failed { status, why: why.to_string() }
    }
}

impl Refusal {
    pub fn failed(why: impl ToString) -> Self {
        Self::Failed { status: StatusCode::BAD_GATEWAY, why: why.to_string() }
    }

    fn status(&self) -> StatusCode {
        match self {
            Self::Unauthorized(_) => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::LockedOut | Self::Declined(Declined::Busy) => StatusCode::TOO_MANY_REQUESTS,
            Self::Declined(Declined::Unsaved(_) | Declined::FileUnsaved { .. }) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Failed { status, .. } => *status,
            _ => StatusCode::BAD_REQUEST,
        }
    }

    /// In a shape that OpenAI's clients and OpenClaw's both read.
    pub fn to_json(&self) -> Value {
        let kind = match self.status().as_u16() {
            401 => "unauthorized",
            403 => "forbidden",
            404 => "not_found",
            429 => "rate_limited",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        json!({ "ok": false, "error": { "type": kind, "message": redact::scrub_known(&self.to_string()) } })
    }

    pub fn into_response(self) -> Response {
        let mut response = json(self.status(), &self.to_json());
        let (name, value) = match self.status() {
            StatusCode::UNAUTHORIZED => ("www-authenticate", "Bearer"),
            StatusCode::TOO_MANY_REQUESTS => ("retry-after", "300"),
            // OpenAI's clients would repeat a turn that failed, and with it whatever its tools had done.
            _ => ("x-should-retry", "false"),
        };
        set(&mut response, name, value);
        response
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
    if body.size_hint().lower() > limit as u64 {
        return Err(Refusal::TooLarge(limit));
    }
    match tokio::time::timeout(BODY_TIME, Limited::new(body, limit).collect()).await {
        Ok(body) => Ok(body.map_err(|_| Refusal::TooLarge(limit))?.to_bytes()),
        Err(_) => Err(Refusal::TooSlow),
    }
}

impl Body for Content {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let piece = match &mut *self {
            Self::Whole(bytes) => bytes.take(),
            Self::Pieces(pieces) => std::task::ready!(pieces.poll_recv(context)).map(Bytes::from),
            Self::File(_, 0) => None,
            Self::File(file, left) => {
                let mut piece = vec![0; (*left).min(32 << 10) as usize];
                file.read_exact(&mut piece)?;
                *left -= piece.len() as u64;
                Some(piece.into())
            }
        };
        Poll::Ready(piece.map(|piece| Ok(Frame::data(piece))))
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            Self::File(_, left) => SizeHint::with_exact(*left),
            Self::Pieces(_) => SizeHint::default(),
        }
    }
}
