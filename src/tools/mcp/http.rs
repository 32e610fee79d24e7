//! Streamable HTTP: each message is a POST, answered with JSON or with a stream of events.

use std::cell::{Cell, RefCell};
use std::io::BufReader;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::error::McpError;
use super::headers::header_value;
use super::questions::Questions;
use super::wire::{Answer, Incoming, LONGEST_MESSAGE, Request, STATELESS};
use crate::config::Secret;
use crate::host::task;
use crate::net::sse::{Decoder, Item};
use crate::net::{self, Cancel, Client, Method, Response};
use crate::signin::{Challenge, Service};

const LONGEST_ERROR: usize = 16 * 1024;
/// Before a broken stream is taken up again, unless the server names a time.
const USUAL_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// Some servers hold back a stream's head until its first event.
const SIDE_STREAM_PATIENCE: Duration = Duration::from_secs(3);

type Headers = Vec<(String, String)>;

pub struct Endpoint {
    client: Client,
    url: String,
    headers: Headers,
    sign_in: Option<Service>,
    silence: Duration,
    session: RefCell<Option<String>>,
    pub version: Option<String>,
    lacks_side_stream: Cell<bool>,
}

/// One request of ours, from its POST to its answer.
struct Exchange<'a> {
    id: u64,
    questions: &'a Questions<'a>,
    cancel: Cancel,
}

impl Endpoint {
    pub fn new(client: Client, url: &str, headers: Headers, sign_in: Option<Service>, silence: Duration) -> Self {
        let (session, version, lacks_side_stream) = Default::default();
        Self { client, url: url.to_owned(), headers, sign_in, silence, session, version, lacks_side_stream }
    }

    pub async fn request(
        &self,
        request: &Request<'_>,
        id: u64,
        mut headers: Headers,
        questions: &Questions<'_>,
    ) -> Result<Answer, McpError> {
        let exchange = Exchange { id, questions, cancel: Cancel::default() };
        let _guard = exchange.cancel.on_drop();
        headers.push(("mcp-method".into(), request.method().into()));
        let mut side_stream = None;
        if let Request::CallTool { name, .. } = request {
            headers.push(("mcp-name".into(), header_value(name)));
            side_stream = self.open_side_stream(&exchange.cancel).await;
        }
        let body = request.to_json(Some(id), self.version.as_deref() == Some(STATELESS));
        let answered_aside = async { self.follow(side_stream?, &exchange).await.ok()?.ok() };
        tokio::select! {
            answer = self.post(body, &headers, &exchange) => answer,
            Some(answer) = answered_aside => Ok(answer),
        }
    }

    /// For a notification or a reply, which has no answer.
    pub async fn tell(&self, body: String, method: Option<&str>) -> Result<(), McpError> {
        let headers = Vec::from_iter(method.map(|method| ("mcp-method".into(), method.into())));
        let cancel = Cancel::default();
        let _guard = cancel.on_drop();
        self.send(Method::Post, &headers, &body, &cancel).await.map(drop)
    }

    pub async fn close(&self) {
        let cancel = Cancel::default();
        let _guard = cancel.on_drop();
        if self.session.borrow().is_some() {
            self.send(Method::Named("DELETE"), &[], "", &cancel).await.ok();
        }
    }

    /// A server with sessions may ask its questions on a stream apart from the call's. It is open only during a call.
    async fn open_side_stream(&self, cancel: &Cancel) -> Option<Response> {
        if self.session.borrow().is_none() || self.lacks_side_stream.get() {
            return None;
        }
        let response = timeout(SIDE_STREAM_PATIENCE, self.send(Method::Get, &[], "", cancel)).await;
        match response.ok().and_then(Result::ok) {
            Some(response) if is_stream(&response) => Some(response),
            // It has not yet seen the end of the last call's.
            Some(Response { status: 409, .. }) => None,
            _ => {
                self.lacks_side_stream.set(true);
                None
            }
        }
    }

    async fn post(&self, body: String, headers: &Headers, exchange: &Exchange<'_>) -> Result<Answer, McpError> {
        let mut response = self.send(Method::Post, headers, &body, &exchange.cancel).await?;
        let (status, had_session) = (response.status, self.session.borrow().is_some());
        if status < 300 && !had_session && self.version.as_deref() != Some(STATELESS) {
            self.session.replace(response.header("mcp-session-id").map(str::to_owned));
        }
        while is_stream(&response) {
            let ended = match self.follow(response, exchange).await? {
                Ok(answer) => return Ok(answer),
                Err(ended) => ended,
            };
            let last_id = [("last-event-id".into(), ended.last_id.ok_or(McpError::StreamClosed)?)];
            sleep(ended.retry.unwrap_or(USUAL_PAUSE).max(SHORTEST_PAUSE)).await;
            // The call may be done by now, so no failure here may pass for one that did nothing.
            let resumed = self.send(Method::Get, &last_id, "", &exchange.cancel).await;
            response = resumed.ok().filter(is_stream).ok_or(McpError::StreamClosed)?;
        }
        let longest = if status < 300 { LONGEST_MESSAGE } else { LONGEST_ERROR };
        let body = task::blocking(move || response.bytes(longest)).await?;
        let body = if status < 300 { body? } else { body.unwrap_or_default() };
        // The protocol says 404, and many servers say 400.
        if had_session && matches!(status, 400 | 404) {
            return rejection(&body, exchange.id).ok_or(McpError::SessionLost);
        }
        match Incoming::parse(&body, Some(exchange.id)) {
            Incoming::Answer(answer) => Ok(answer),
            Incoming::Unread(error) => Ok(Err(error)),
            _ => Err(McpError::NotMcp(status)),
        }
    }

    /// The answer, or where the stream was when it ended.
    async fn follow(&self, response: Response, exchange: &Exchange<'_>) -> Result<Result<Answer, Decoder>, McpError> {
        let (mut source, mut decoder) = (BufReader::new(response), Decoder::new(LONGEST_MESSAGE));
        loop {
            let item;
            (item, source, decoder) = task::blocking(move || (decoder.read(&mut source), source, decoder)).await?;
            match item {
                Ok(Some(Item::Event(event))) => match Incoming::parse(event.data.as_bytes(), Some(exchange.id)) {
                    Incoming::Answer(answer) => return Ok(Ok(answer)),
                    Incoming::Unread(error) => return Ok(Ok(Err(error))),
                    Incoming::Question { id, question } => {
                        let reply = exchange.questions.reply(&question).await.to_json(&id);
                        self.tell(reply, None).await.map_err(|_| McpError::StreamClosed)?;
                    }
                    Incoming::Other => {}
                },
                Ok(Some(Item::Comment)) => {}
                Ok(Some(Item::TooLong)) => return Err(McpError::TooLong),
                Err(error) if decoder.last_id.is_none() => return Err(error.into()),
                Ok(None) | Err(_) => return Ok(Err(decoder)),
            }
        }
    }

    /// A token that is refused is renewed, once. Such a request did nothing, so it can be sent again.
    async fn send(
        &self,
        method: Method,
        headers: &[(String, String)],
        body: &str,
        cancel: &Cancel,
    ) -> Result<Response, McpError> {
        let send = |token| self.send_with(token, method, headers, body, cancel);
        let response = match &self.sign_in {
            None => send(None).await?,
            Some(sign_in) => {
                let token = sign_in.token(None).await?;
                let mut response = send(token.clone()).await?;
                if response.status == 401
                    && token.is_some()
                    && let Some(renewed) = sign_in.token(token).await?
                {
                    response = send(Some(renewed)).await?;
                }
                match Challenge::of(&response) {
                    Some(challenge) if sign_in.note(challenge.clone()).await? => {
                        return Err(McpError::SignInWanted { command: format!("/signin {}", sign_in.name) });
                    }
                    Some(_) => return Err(McpError::Forbidden),
                    None => response,
                }
            }
        };
        if matches!(response.status, 401 | 403) { Err(McpError::Unauthorized(response.status)) } else { Ok(response) }
    }

    async fn send_with(
        &self,
        token: Option<Secret>,
        method: Method,
        headers: &[(String, String)],
        body: &str,
        cancel: &Cancel,
    ) -> Result<Response, McpError> {
        let ours = [
            ("content-type", Some("application/json".to_owned())),
            ("accept", Some("application/json, text/event-stream".to_owned())),
            ("mcp-session-id", self.session.borrow().clone()),
            ("mcp-protocol-version", self.version.clone()),
            ("authorization", token.map(|token| format!("Bearer {}", token.expose()))),
        ];
        let ours = ours.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let headers: Headers = ours.chain(headers.iter().chain(&self.headers).cloned()).collect();
        let (client, url, body) = (self.client.clone(), self.url.clone(), body.to_owned());
        let (silence, cancel) = (self.silence, cancel.clone());
        let work = move || {
            let headers: Vec<_> = headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
            client.send(&net::Request { method, url: &url, headers: &headers, body: body.as_bytes(), silence }, &cancel)
        };
        Ok(task::blocking(work).await??)
    }
}

fn is_stream(response: &Response) -> bool {
    response.status < 300 && response.header("content-type").is_some_and(|kind| kind.contains("text/event-stream"))
}

/// An error that answers this very request. Sending it again could do its work twice.
fn rejection(body: &[u8], id: u64) -> Option<Answer> {
    let Incoming::Answer(Err(error)) = Incoming::parse(body, Some(id)) else { return None };
    let why = error.message.to_lowercase();
    (!why.contains("session") && !why.contains("not initialized")).then_some(Err(error))
}
