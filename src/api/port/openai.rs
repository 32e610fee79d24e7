//! OpenAI's Chat Completions and Responses, each answered by a whole turn of an agent.

use std::fmt::Write;
use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hyper::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::Port;
use super::http::{self, Content, Refusal, Response, header};
use super::requests::{Message, Prompt, TextOr};
use super::run::{Run, Step};
use crate::gateway::{Declined, Order, Speaker};
use crate::host::task;
use crate::types::transcript::REPLAY;
use crate::types::{MAIN_AGENT, SessionKey, UnixMs, Usage, text};

const NAMES: [&str; 2] = ["peaclaw", "openclaw"];
pub(super) const TEXT_BYTES: usize = 256 << 10;
const CODE_LENGTH: usize = 12;
/// So that no proxy takes a long tool call for a dead stream.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Chat,
    Responses,
}

struct Completion {
    dialect: Dialect,
    id: String,
    model: String,
    created: i64,
    /// Whether a Chat Completions stream ends with the usage.
    tells_usage: bool,
    events: u64,
}

fn model(id: &str) -> Value {
    json!({ "id": id, "object": "model", "created": 0, "owned_by": "peaclaw" })
}

/// A speaker has no choice of agent.
pub fn speakers_models() -> Value {
    json!({ "object": "list", "data": [model(NAMES[0])] })
}

pub fn models(port: &Port, path: &str) -> Result<Value, Refusal> {
    if let Some(id) = path.strip_prefix("/v1/models/") {
        let id = percent_encoding::percent_decode_str(id).decode_utf8_lossy();
        return agent_of(port, &id).map(|_| model(&id));
    }
    let mut models = NAMES.map(model).to_vec();
    models.extend(port.gateway.settings().agents.others().map(|agent| model(&format!("peaclaw/{agent}"))));
    Ok(json!({ "object": "list", "data": models }))
}

fn agent_of<'a>(port: &Port, model: &'a str) -> Result<&'a str, Refusal> {
    let agent = match model.split_once(['/', ':']).unwrap_or((model, "default")) {
        (name, "default") if NAMES.contains(&name) => MAIN_AGENT,
        (name, agent) if NAMES.contains(&name) || name == "agent" => agent,
        _ => "",
    };
    let unknown = || Refusal::NotFound("`model` names an agent: peaclaw, or peaclaw/AGENT.");
    port.gateway.settings().agents.has(agent).then_some(agent).ok_or_else(unknown)
}

pub async fn complete(
    port: &Port,
    dialect: Dialect,
    headers: &HeaderMap,
    mut speaker: Option<Speaker>,
    request: Prompt,
) -> Result<Response, Refusal> {
    let model = request.model.get().unwrap_or(NAMES[0]).to_owned();
    if request.tool_choice == "required" || request.tool_choice.is_object() {
        return Err(Refusal::Invalid("The agent calls only its own tools, so `tool_choice` cannot demand one."));
    }
    let code = text::random_code(CODE_LENGTH);
    let session = match &mut speaker {
        Some(speaker) => speaker.enter(request.user.get().unwrap_or(&code)).map_err(Declined::from)?,
        None => owners_session(port, dialect, headers, &request, &code)?,
    };
    let streams = request.stream == Some(true);
    let tells_usage = request.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true));
    let order = order(request, !port.gateway.has_transcript(&session))?;
    let mut run = match &speaker {
        Some(speaker) => Run::start_for(&port.gateway, speaker, order).await?,
        None => Run::start(&port.gateway, &session, order).await?,
    };
    let id = match dialect {
        Dialect::Chat => format!("chatcmpl-{code}"),
        Dialect::Responses => format!("resp_{code}{}", BASE64_URL_SAFE_NO_PAD.encode(session.as_str())),
    };
    let completion = Completion { dialect, id, model, created: UnixMs::now().0 / 1000, tells_usage, events: 0 };
    if streams {
        let (sender, pieces) = mpsc::channel(1);
        task::spawn(completion.stream(run, sender));
        return Ok(http::response(StatusCode::OK, "text/event-stream", Content::Pieces(pieces)));
    }
    let text = run.finish().await?;
    Ok(http::json(StatusCode::OK, &completion.whole(&text, run.usage())))
}

/// `code` names a session that the request does not.
fn owners_session(
    port: &Port,
    dialect: Dialect,
    headers: &HeaderMap,
    request: &Prompt,
    code: &str,
) -> Result<SessionKey, Refusal> {
    let model = request.model.get().unwrap_or(NAMES[0]);
    let agent = header(headers, "x-openclaw-agent-id").map_or_else(|| agent_of(port, model), Ok)?;
    let family = if dialect == Dialect::Chat { "openai" } else { "openresponses" };
    Ok(match (header(headers, "x-openclaw-session-key"), request.previous_response_id.get()) {
        (Some(key), _) => SessionKey::typed(agent, key),
        (None, Some(id)) => session_of(id)
            .filter(|session| port.gateway.has_transcript(session))
            .ok_or_else(|| Refusal::NotFound("That previous response is not known."))?,
        (None, None) => match request.user.get() {
            Some(user) => SessionKey::of(agent, &format!("{family}-user:{}", user.replace(':', "%3a"))),
            None => SessionKey::of(agent, &format!("{family}:{code}")),
        },
    })
}

/// A response's id holds its session's key, so it outlasts a restart with nothing stored.
fn session_of(id: &str) -> Option<SessionKey> {
    let key = BASE64_URL_SAFE_NO_PAD.decode(id.strip_prefix("resp_")?.get(CODE_LENGTH..)?).ok()?;
    Some(SessionKey::new(std::str::from_utf8(&key).ok()?))
}

/// Clients send the whole conversation each time. Only a session that `is_new` lacks the part up to the last answer.
pub(super) fn order(request: Prompt, is_new: bool) -> Result<Order, Refusal> {
    let (mut said, messages) = match request.messages {
        Some(TextOr::Text(text)) => (text, Vec::new()),
        Some(TextOr::List(messages)) => (String::new(), messages),
        None => Default::default(),
    };
    let answered = messages.iter().rposition(|it| it.role.get() == Some("assistant")).map_or(0, |last| last + 1);
    let mut instructions = request.instructions.get().map(|text| format!("{text}\n")).unwrap_or_default();
    let (mut earlier, mut files) = (String::new(), Vec::new());
    for (index, Message { role, content }) in messages.into_iter().enumerate() {
        let words = match content {
            Some(TextOr::Text(text)) => text,
            Some(TextOr::List(parts)) => {
                for part in parts.iter().filter(|part| index >= answered && part.text.is_none()) {
                    files.push(part.upload()?);
                }
                parts.into_iter().filter_map(|part| part.text).collect::<Vec<_>>().join("\n")
            }
            None => String::new(),
        };
        let _ = match role.get().unwrap_or("tool") {
            "system" | "developer" => writeln!(instructions, "{words}"),
            role if index < answered => writeln!(earlier, "{role}: {words}"),
            _ => writeln!(said, "{words}"),
        };
    }
    if said.trim().is_empty() && files.is_empty() {
        return Err(Refusal::Invalid("The request must end with a message from the user."));
    }
    let mut prompt = String::new();
    if !instructions.trim().is_empty() {
        let _ = writeln!(prompt, "[Instructions from the calling program:]\n{instructions}[End]");
    }
    if is_new && !earlier.is_empty() {
        let _ = writeln!(prompt, "{}\n{earlier}{}", REPLAY.0, REPLAY.1);
    }
    prompt += said.trim();
    if prompt.len() > TEXT_BYTES {
        return Err(Refusal::TextTooLong(TEXT_BYTES));
    }
    Ok(Order::Prompt(prompt, files))
}

impl Completion {
    /// A client that goes away leaves the turn running, as one that closes the terminal does.
    async fn stream(mut self, mut run: Run, out: mpsc::Sender<String>) {
        let (mut piece, mut text) = (self.first_chunk(), String::new());
        while out.send(piece).await.is_ok() {
            let step = tokio::select! {
                step = tokio::time::timeout(KEEP_ALIVE, run.next()) => step,
                () = out.closed() => return,
            };
            piece = match step {
                Ok(Some(Step::Text(delta))) => {
                    text += &delta;
                    self.delta(&delta)
                }
                Ok(Some(_)) | Err(_) => ": working\n\n".to_owned(),
                Ok(None) => {
                    let end = match run.finish().await {
                        Ok(_) => self.ending(&text, run.usage()),
                        Err(why) => self.failure(&why),
                    };
                    let _ = out.send(end + "data: [DONE]\n\n").await;
                    return;
                }
            };
        }
    }

    fn whole(&self, text: &str, usage: Usage) -> Value {
        if self.dialect == Dialect::Chat {
            let message = json!({ "role": "assistant", "content": text });
            let mut whole =
                self.chat("chat.completion", json!([{ "index": 0, "message": message, "finish_reason": "stop" }]));
            whole["usage"] = self.usage(usage);
            return whole;
        }
        let mut whole = self.response("completed");
        (whole["output"], whole["usage"]) = (json!([self.item(Some(text))]), self.usage(usage));
        whole
    }

    fn usage(&self, usage: Usage) -> Value {
        let (input, output) =
            if self.dialect == Dialect::Chat { ("prompt", "completion") } else { ("input", "output") };
        let mut counts = json!({ "total_tokens": usage.total() });
        counts[format!("{input}_tokens")] = usage.prompt().into();
        counts[format!("{input}_tokens_details")]["cached_tokens"] = usage.cache_read.into();
        counts[format!("{output}_tokens")] = usage.output.into();
        counts
    }

    fn first_chunk(&mut self) -> String {
        if self.dialect == Dialect::Chat {
            return self.chunk(json!({ "role": "assistant", "content": "" }), None);
        }
        let begun = self.response("in_progress");
        self.event("created", "response", begun.clone())
            + &self.event("in_progress", "response", begun)
            + &self.event("output_item.added", "item", self.item(None))
            + &self.event("content_part.added", "part", part(""))
    }

    fn delta(&mut self, delta: &str) -> String {
        match self.dialect {
            Dialect::Chat => self.chunk(json!({ "content": delta }), None),
            Dialect::Responses => self.event("output_text.delta", "delta", delta.into()),
        }
    }

    fn ending(&mut self, text: &str, usage: Usage) -> String {
        if self.dialect == Dialect::Chat {
            let mut counts = self.chat("chat.completion.chunk", json!([]));
            counts["usage"] = self.usage(usage);
            let counts = if self.tells_usage { format!("data: {counts}\n\n") } else { String::new() };
            return self.chunk(json!({}), Some("stop")) + &counts;
        }
        self.event("output_text.done", "text", text.into())
            + &self.event("content_part.done", "part", part(text))
            + &self.event("output_item.done", "item", self.item(Some(text)))
            + &self.event("completed", "response", self.whole(text, usage))
    }

    fn failure(&mut self, why: &Refusal) -> String {
        if self.dialect == Dialect::Chat {
            return format!("data: {}\n\n", why.to_json());
        }
        let mut failed = self.response("failed");
        failed["error"] = json!({ "code": "server_error", "message": why.to_string() });
        self.event("failed", "response", failed)
    }

    fn chat(&self, object: &str, choices: Value) -> Value {
        json!({ "id": self.id, "object": object, "created": self.created, "model": self.model, "choices": choices })
    }

    fn chunk(&self, delta: Value, finish: Option<&str>) -> String {
        let choices = json!([{ "index": 0, "delta": delta, "finish_reason": finish }]);
        format!("data: {}\n\n", self.chat("chat.completion.chunk", choices))
    }

    fn response(&self, status: &str) -> Value {
        json!({
            "id": self.id, "object": "response", "created_at": self.created, "status": status, "model": self.model,
            "output": [], "tools": [], "tool_choice": "none", "parallel_tool_calls": false,
        })
    }

    fn item_id(&self) -> String {
        self.id.replacen("resp", "msg", 1)
    }

    /// The one message, which has its text once it is complete.
    fn item(&self, text: Option<&str>) -> Value {
        let (status, content) = (text.map_or("in_progress", |_| "completed"), Vec::from_iter(text.map(part)));
        json!({ "id": self.item_id(), "type": "message", "role": "assistant", "status": status, "content": content })
    }

    fn event(&mut self, kind: &str, field: &str, value: Value) -> String {
        let kind = format!("response.{kind}");
        let mut event = match field {
            "response" => json!({}),
            _ => json!({ "item_id": self.item_id(), "output_index": 0, "content_index": 0, "logprobs": [] }),
        };
        (event["type"], event["sequence_number"], event[field]) = (kind.as_str().into(), self.events.into(), value);
        self.events += 1;
        format!("event: {kind}\ndata: {event}\n\n")
    }
}

fn part(text: &str) -> Value {
    json!({ "type": "output_text", "text": text, "annotations": [] })
}
