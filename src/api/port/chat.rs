//! `chat.send` and `agent`: a turn over a WebSocket, its events, and those that a client has missed.

use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::time::{Instant, timeout, timeout_at};

use super::http::Refusal;
use super::requests::{self, Attachment, Params};
use super::run::{Run, Step};
use super::socket::{Client, Receipt};
use crate::gateway::{Accepted, Order, Sending};
use crate::types::{LocalFuture, SessionKey, UnixMs, text};

/// Each delta holds all the text so far, so they are spaced.
const PACE: Duration = Duration::from_millis(150);
const RUNS_REMEMBERED: usize = 64;
/// A link that has died in silence looks alive for a minute. An ending that is not confirmed sooner is stored.
const RECEIPT_TIME: Duration = Duration::from_secs(5);

/// One run's events.
struct Events<'a> {
    client: &'a Client,
    id: String,
    session: SessionKey,
    count: u64,
}

/// However it is dropped, an ending that the client has not confirmed is kept for its return.
struct Relay<'a> {
    events: Events<'a>,
    run: Run,
    /// Not if it was taken over midway, since a delta must hold the text from its start.
    streams: bool,
    receipt: Option<Receipt>,
}

/// `agent` is answered a second time, with the result.
pub async fn send(client: &Client, request: &str, is_agent: bool, params: Map<String, Value>) {
    let params: Params = match requests::read(params) {
        Ok(params) => params,
        Err(why) => return client.answer(request, Err(why)).await,
    };
    let id = params.idempotency_key.get().map_or_else(|| text::random_code(12), |key| text::line(key, 200));
    let (gateway, session) = (&client.port.gateway, params.session());
    if client.port.runs.borrow().contains(&id) {
        let status = if gateway.is_busy(&session) { "in_flight" } else { "ok" };
        return client.answer(request, Ok(json!({ "runId": id, "status": status }))).await;
    }
    let sending = Sending { client: client.id.as_deref(), run: &id, scopes: client.scopes };
    let started = async { Ok(gateway.submit_from(Some(sending), &session, order(params)?).await?) };
    let mut relay = match started.await {
        Ok(accepted) => Relay::new(client, id.clone(), session, accepted),
        Err(why) => return client.answer(request, Err(why)).await,
    };
    let status = if is_agent { "accepted" } else { "started" };
    client.answer(request, Ok(json!({ "runId": id, "status": status }))).await;
    let outcome = relay.follow().await;
    if is_agent {
        let result = |text| json!({ "runId": id, "status": "ok", "result": { "payloads": [{ "text": text }] } });
        client.answer(request, outcome.map(result)).await;
    }
    relay.await_receipt().await;
}

/// The work for a client that may have been here before: its runs that go on, and the endings that wait for it.
pub fn catch_up(client: &Rc<Client>) -> Vec<LocalFuture<'static, ()>> {
    let Some(id) = &client.id else { return Vec::new() };
    let mut work: Vec<LocalFuture<()>> = vec![Box::pin(tell_missed(client.clone(), id.clone()))];
    for (run, session, accepted) in client.port.gateway.resume(id) {
        let client = client.clone();
        work.push(Box::pin(async move {
            let mut relay = Relay::new(&client, run, session, accepted);
            relay.streams = false;
            relay.follow().await.ok();
            relay.await_receipt().await;
        }));
    }
    work
}

async fn tell_missed(client: Rc<Client>, id: String) {
    let (gateway, mut news) = (&client.port.gateway, client.port.gateway.news());
    loop {
        let all = gateway.missed_by(&id);
        for missed in &all {
            remember(&client, &missed.run);
            let mut events =
                Events { client: &client, id: missed.run.clone(), session: missed.session.clone(), count: 0 };
            events.end(json!({ "state": "final", "message": message(&missed.text) })).await;
        }
        if !all.is_empty() {
            client.gives(client.ask_for_receipt().await).await;
            all.iter().for_each(|missed| gateway.mark_received(missed));
        }
        if news.changed().await.is_err() {
            return;
        }
    }
}

fn remember(client: &Client, run: &str) {
    let mut runs = client.port.runs.borrow_mut();
    runs.truncate(RUNS_REMEMBERED - 1);
    runs.push_front(run.to_owned());
}

fn order(params: Params) -> Result<Order, Refusal> {
    let files = params.attachments.iter().flatten().map(Attachment::upload).collect::<Result<Vec<_>, _>>()?;
    let text =
        if files.is_empty() { params.message.required("message")? } else { params.message.get().unwrap_or_default() };
    Ok(Order::Typed(text.to_owned(), files))
}

impl<'a> Relay<'a> {
    fn new(client: &'a Client, id: String, session: SessionKey, accepted: Accepted) -> Self {
        remember(client, &id);
        let run = Run::of(&client.port.gateway, accepted);
        Self { events: Events { client, id, session, count: 0 }, run, streams: true, receipt: None }
    }

    async fn follow(&mut self) -> Result<String, Refusal> {
        let Self { events, run, .. } = self;
        events.agent("lifecycle", json!({ "phase": "start" })).await;
        let (mut text, mut shown, mut due) = (String::new(), 0, Instant::now());
        loop {
            match if shown < text.len() { timeout_at(due, run.next()).await } else { Ok(run.next().await) } {
                Ok(None) => break,
                Ok(Some(Step::Text(piece))) if self.streams => text += &piece,
                Ok(Some(Step::Asked(question))) => text.extend(["\n\n", &question, "\n\n"]),
                Ok(Some(Step::Tool(line))) if events.client.wants_tools => {
                    let (name, summary) = line.split_once(' ').unwrap_or((&line, ""));
                    let (id, args) = (format!("{}-{}", events.id, events.count), json!({ "summary": summary }));
                    events
                        .agent("tool", json!({ "phase": "start", "toolCallId": id, "name": name, "args": args }))
                        .await;
                }
                Ok(Some(_)) => {}
                Err(_) => {
                    let delta = json!({ "state": "delta", "message": message(&text), "deltaText": &text[shown..] });
                    events.emit("chat", delta).await;
                    (shown, due) = (text.len(), Instant::now() + PACE);
                }
            }
        }
        let outcome = run.finish().await;
        let end = match &outcome {
            Ok(text) if text.is_empty() => json!({ "state": "final" }),
            Ok(text) => json!({ "state": "final", "message": message(text) }),
            Err(_) if run.was_stopped => json!({ "state": "aborted" }),
            Err(why) => json!({ "state": "error", "errorMessage": why.to_string() }),
        };
        events.end(end).await;
        if events.client.id.is_some() {
            self.receipt = Some(events.client.ask_for_receipt().await);
        }
        outcome
    }

    async fn await_receipt(self) {
        if let Some(receipt) = self.receipt {
            timeout(RECEIPT_TIME, self.events.client.gives(receipt)).await.ok();
        }
    }
}

impl Drop for Relay<'_> {
    fn drop(&mut self) {
        let Events { client, id: run, session, .. } = &self.events;
        let is_confirmed = self.receipt.is_some_and(|receipt| client.has_given(receipt));
        let Some(id) = client.id.as_ref().filter(|_| !is_confirmed) else { return };
        // A turn that has not ended finds that nobody watches, and puts its answer in the outbox itself.
        let finish = pin!(tokio::task::unconstrained(self.run.finish()));
        if let Poll::Ready(outcome) = finish.poll(&mut Context::from_waker(Waker::noop())) {
            let text = outcome.unwrap_or_else(|why| why.to_string());
            if !text.is_empty() {
                client.port.gateway.keep_for(id, session, run, &text);
            }
        }
    }
}

impl Events<'_> {
    async fn end(&mut self, how: Value) {
        self.emit("chat", how).await;
        self.agent("lifecycle", json!({ "phase": "end" })).await;
    }

    async fn agent(&mut self, stream: &str, data: Value) {
        self.emit("agent", json!({ "stream": stream, "ts": UnixMs::now(), "data": data })).await;
    }

    async fn emit(&mut self, name: &str, mut payload: Value) {
        self.count += 1;
        (payload["runId"], payload["seq"]) = (self.id.as_str().into(), self.count.into());
        payload["sessionKey"] = self.session.as_str().into();
        self.client.emit(name, payload).await;
    }
}

fn message(text: &str) -> Value {
    json!({ "role": "assistant", "content": [{ "type": "text", "text": text }], "timestamp": UnixMs::now() })
}
