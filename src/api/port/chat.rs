//! `chat.send` and `agent`: a turn over a WebSocket, and its events.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::http::Refusal;
use super::requests::{Attachment, Params};
use super::run::{Run, Step};
use super::socket::Client;
use crate::gateway::Order;
use crate::types::{SessionKey, UnixMs, text};

/// Each delta holds all the text so far, so they are spaced.
const PACE: Duration = Duration::from_millis(150);
const RUNS_REMEMBERED: usize = 64;

struct Relay<'a> {
    client: &'a Client,
    id: String,
    session: SessionKey,
    events: u64,
}

/// `agent` is answered a second time, with the result.
pub async fn send(client: &Client, request: &str, is_agent: bool, params: Params) {
    let id = params.idempotency_key.get().map_or_else(|| text::random_code(12), |key| text::line(key, 200));
    let (port, mut relay) = (&client.port, Relay { client, id, session: params.session(), events: 0 });
    if port.runs.borrow().contains(&relay.id) {
        let status = if port.gateway.is_busy(&relay.session) { "in_flight" } else { "ok" };
        return client.answer(request, Ok(json!({ "runId": relay.id, "status": status }))).await;
    }
    let started = async { Ok(Run::start(&port.gateway, &relay.session, order(params)?).await?) };
    let mut run = match started.await {
        Ok(run) => run,
        Err(why) => return client.answer(request, Err(why)).await,
    };
    port.runs.borrow_mut().truncate(RUNS_REMEMBERED - 1);
    port.runs.borrow_mut().push_front(relay.id.clone());
    let status = if is_agent { "accepted" } else { "started" };
    client.answer(request, Ok(json!({ "runId": relay.id, "status": status }))).await;
    let outcome = relay.follow(&mut run).await;
    if is_agent {
        let result = |text| json!({ "runId": relay.id, "status": "ok", "result": { "payloads": [{ "text": text }] } });
        client.answer(request, outcome.map(result)).await;
    }
}

fn order(params: Params) -> Result<Order, Refusal> {
    let files = params.attachments.iter().flatten().map(Attachment::upload).collect::<Result<Vec<_>, _>>()?;
    let text =
        if files.is_empty() { params.message.required("message")? } else { params.message.get().unwrap_or_default() };
    Ok(Order::Typed(text.to_owned(), files))
}

impl Relay<'_> {
    async fn follow(&mut self, run: &mut Run) -> Result<String, Refusal> {
        self.agent("lifecycle", json!({ "phase": "start" })).await;
        let (mut text, mut shown, mut due) = (String::new(), 0, Instant::now());
        loop {
            match if shown < text.len() { timeout_at(due, run.next()).await } else { Ok(run.next().await) } {
                Ok(None) => break,
                Ok(Some(Step::Text(piece))) => text += &piece,
                Ok(Some(Step::Asked(question))) => text.extend(["\n\n", &question, "\n\n"]),
                Ok(Some(Step::Tool(line))) if self.client.wants_tools => {
                    let (name, summary) = line.split_once(' ').unwrap_or((&line, ""));
                    let (id, args) = (format!("{}-{}", self.id, self.events), json!({ "summary": summary }));
                    self.agent("tool", json!({ "phase": "start", "toolCallId": id, "name": name, "args": args })).await;
                }
                Ok(Some(_)) => {}
                Err(_) => {
                    self.emit(
                        "chat",
                        json!({ "state": "delta", "message": message(&text), "deltaText": &text[shown..] }),
                    )
                    .await;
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
        self.emit("chat", end).await;
        self.agent("lifecycle", json!({ "phase": "end" })).await;
        outcome
    }

    async fn agent(&mut self, stream: &str, data: Value) {
        self.emit("agent", json!({ "stream": stream, "ts": UnixMs::now(), "data": data })).await;
    }

    async fn emit(&mut self, name: &str, mut payload: Value) {
        self.events += 1;
        (payload["runId"], payload["seq"]) = (self.id.as_str().into(), self.events.into());
        payload["sessionKey"] = self.session.as_str().into();
        self.client.emit(name, payload).await;
    }
}

fn message(text: &str) -> Value {
    json!({ "role": "assistant", "content": [{ "type": "text", "text": text }], "timestamp": UnixMs::now() })
}
