//! One call to the model, read the same way for every API.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use serde_json::Value;

use super::Exchange;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    /// Chat Completions.
    OpenAi,
    Responses,
    Anthropic,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    User(String),
    Assistant { text: String, calls: Vec<String> },
    Result { call: String, text: String },
}

#[derive(Clone, Debug)]
pub struct Request {
    pub api: Api,
    pub at: Instant,
    pub headers: BTreeMap<String, String>,
    pub key: String,
    /// The body, byte for byte.
    pub raw: String,
    pub body: Value,
    pub model: String,
    pub system: String,
    /// The names of the tools on offer, also through `more_tools`.
    pub tools: Vec<String>,
    /// Of those whose schemas were sent.
    pub schemas: Vec<String>,
    pub steps: Vec<Step>,
    /// What the user said since the last final answer.
    pub said: String,
    /// The passages from memory that came with it, which are not in `said`.
    pub recalled: String,
    /// The tool results since the last final answer.
    pub results: Vec<String>,
    pub(super) abandoned: Arc<AtomicBool>,
}

impl Request {
    pub(super) fn read(api: Api, exchange: &Exchange) -> Self {
        let raw = String::from_utf8(exchange.body.clone()).unwrap();
        let body: Value = serde_json::from_str(&raw).unwrap();
        let key = match api {
            Api::OpenAi | Api::Responses => {
                exchange.headers.get("authorization").and_then(|value| value.strip_prefix("Bearer "))
            }
            Api::Anthropic => exchange.headers.get("x-api-key").map(String::as_str),
        };
        let mut system = flat(&body["system"]) + &flat(&body["instructions"]);
        let mut steps = Vec::new();
        for message in list(&body["messages"]).iter().chain(list(&body["input"])) {
            match message["role"].as_str().or(message["type"].as_str()) {
                Some("system" | "developer") => system += &flat(&message["content"]),
                Some("reasoning") => {}
                Some("function_call") => match steps.last_mut() {
                    Some(Step::Assistant { calls, .. }) => calls.push(flat(&message["call_id"])),
                    _ => steps.push(Step::Assistant { text: String::new(), calls: vec![flat(&message["call_id"])] }),
                },
                Some("function_call_output") => {
                    steps.push(Step::Result { call: flat(&message["call_id"]), text: flat(&message["output"]) });
                }
                _ => steps.extend(steps_of(message)),
            }
        }
        let is_final = |step: &Step| matches!(step, Step::Assistant { calls, .. } if calls.is_empty());
        let (mut said, mut results) = (Vec::new(), Vec::new());
        for step in steps.rsplit(is_final).next().unwrap_or_default() {
            match step {
                Step::User(text) => said.push(text.clone()),
                Step::Result { text, .. } => results.push(text.clone()),
                Step::Assistant { .. } => {}
            }
        }
        let said = said.join("\n");
        let parts = said.split("[End of memory]").map(|it| it.split_once("\n[From your memory").unwrap_or((it, "")));
        let (said, recalled): (String, String) = parts.unzip();
        Self {
            recalled: recalled.split_once('\n').unwrap_or_default().1.to_owned(),
            api,
            at: Instant::now(),
            headers: exchange.headers.clone(),
            key: key.unwrap_or_default().to_owned(),
            model: flat(&body["model"]),
            tools: list(&body["tools"]).iter().flat_map(offered_by).collect(),
            schemas: list(&body["tools"]).iter().map(|tool| part(tool, "name")).collect(),
            said,
            abandoned: Arc::default(),
            raw,
            body,
            system,
            steps,
            results,
        }
    }

    /// Whether the client closed the socket while the reply was held at a gate.
    pub fn abandoned(&self) -> bool {
        self.abandoned.load(SeqCst)
    }

    /// At four bytes each.
    pub fn tokens(&self) -> usize {
        self.raw.len() / 4
    }

    /// Why the real service would answer 400, if it would.
    pub(super) fn flaw(&self) -> Option<String> {
        let of_api = match self.api {
            Api::OpenAi => None,
            Api::Responses => self.responses_flaw(),
            Api::Anthropic => self.anthropic_flaw(),
        };
        self.pairing_flaw().or(of_api.map(str::to_owned))
    }

    fn responses_flaw(&self) -> Option<&'static str> {
        let (items, tools) = (list(&self.body["input"]), list(&self.body["tools"]));
        let is_reasoning = |item: &Value| item["type"] == "reasoning";
        let is_bare = |item: &Value| is_reasoning(item) && !item["encrypted_content"].is_string();
        let is_output =
            |item: &Value| item["role"] == "assistant" || item["type"] == "function_call" || is_reasoning(item);
        let of_chat = ["messages", "max_tokens", "max_completion_tokens", "reasoning_effort", "stream_options"];
        let rules = [
            (of_chat.iter().all(|name| self.body.get(name).is_none()), "Unsupported parameter"),
            (tools.iter().all(|tool| tool["name"].is_string()), "Missing required parameter: 'tools[0].name'"),
            (!items.iter().any(is_bare), "Item not found. Items are not persisted when `store` is set to false"),
            (
                items.windows(2).all(|pair| !is_reasoning(&pair[0]) || is_output(&pair[1])),
                "Item of type 'reasoning' was provided without its required following item",
            ),
        ];
        rules.into_iter().find(|(kept, _)| !kept).map(|(_, flaw)| flaw)
    }

    fn pairing_flaw(&self) -> Option<String> {
        let mut waiting = Vec::new();
        for step in &self.steps {
            match step {
                Step::Result { call, .. } if waiting.contains(call) => waiting.retain(|id| id != call),
                Step::Result { call, .. } => return Some(format!("tool result {call} answers no call before it")),
                _ if !waiting.is_empty() => break,
                Step::Assistant { calls, .. } => waiting.clone_from(calls),
                Step::User(_) => {}
            }
        }
        (!waiting.is_empty()).then(|| format!("tool calls without a result right after them: {waiting:?}"))
    }

    fn anthropic_flaw(&self) -> Option<&'static str> {
        let messages = list(&self.body["messages"]);
        let empty = |message: &Value| match &message["content"] {
            Value::Array(parts) => {
                parts.is_empty() || parts.iter().any(|part| part["type"] == "text" && flat(part).trim().is_empty())
            }
            content => flat(content).trim().is_empty(),
        };
        let rules = [
            (self.headers.contains_key("anthropic-version"), "anthropic-version: header is required"),
            (self.body["max_tokens"].is_u64(), "max_tokens: Field required"),
            (self.raw.matches("\"cache_control\":").count() <= 4, "A maximum of 4 blocks with cache_control"),
            (!messages.iter().any(empty), "messages: text content blocks must be non-empty"),
            (self.body["messages"][0]["role"] == "user", "messages: the first message must use the user role"),
            (messages.windows(2).all(|pair| pair[0]["role"] != pair[1]["role"]), "messages: roles must alternate"),
            (messages.last().is_some_and(|last| last["role"] == "user"), "messages: must end with a user message"),
        ];
        rules.into_iter().find(|(kept, _)| !kept).map(|(_, flaw)| flaw)
    }
}

fn steps_of(message: &Value) -> Vec<Step> {
    let content = &message["content"];
    let step = |part: &Value| match part["tool_use_id"].as_str() {
        Some(call) => Step::Result { call: call.to_owned(), text: flat(part) },
        None => Step::User(flat(part)),
    };
    match message["role"].as_str() {
        Some("tool") => vec![Step::Result { call: flat(&message["tool_call_id"]), text: flat(content) }],
        Some("assistant") => {
            let uses = list(content).iter().filter(|part| part["type"] == "tool_use");
            let calls = list(&message["tool_calls"]).iter().chain(uses).map(|call| flat(&call["id"])).collect();
            vec![Step::Assistant { text: flat(content), calls }]
        }
        _ if content.is_array() => list(content).iter().map(step).collect(),
        _ => vec![step(content)],
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text in a string, a block or a list of blocks.
fn flat(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(flat).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n"),
        Value::Object(part) => part.get("text").or(part.get("content")).map(flat).unwrap_or_default(),
        _ => String::new(),
    }
}

fn part(tool: &Value, key: &str) -> String {
    flat(&tool.get("function").unwrap_or(tool)[key])
}

fn offered_by(tool: &Value) -> Vec<String> {
    match part(tool, "description").split_once("Names: ").filter(|_| part(tool, "name") == "more_tools") {
        Some((_, names)) => {
            let bare = names.split(" (").map(|piece| piece.rsplit(')').next().unwrap()).collect::<String>();
            bare.split(", ").map(str::to_owned).collect()
        }
        None => vec![part(tool, "name")],
    }
}
