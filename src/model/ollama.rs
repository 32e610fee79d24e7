//! Ollama's own API. Only here can a request set the window, and forbid Ollama to cut a prompt that does not fit.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    Stop, Think,
    call::{Call, Endpoint, JSON},
    chat,
    draft::{Draft, Reader, unreadable},
    failure::Failure,
    history::{Part, Turn, pairs},
    vision,
};
use crate::{
    config::Provider,
    host::task,
    net::{self, Body, Cancel, Method},
    types::{Block, Thinking, ToolCall},
};

/// Ollama's own choice on a machine with no large graphics card.
pub(super) const SMALLEST_WINDOW: u32 = 4_096;
/// Holds the small prompt, a conversation and a model's thinking.
pub(super) const LEAST_WINDOW: u32 = 8_192;
const LONGEST_LIST: usize = 1 << 20;

#[derive(Serialize)]
struct Chat<'a> {
    model: &'a str,
    stream: bool,
    /// Whether to drop messages from a prompt that is too long.
    truncate: bool,
    /// Whether to drop the start of the prompt when the answer fills the window.
    shift: bool,
    options: Options,
    #[serde(skip_serializing_if = "Option::is_none")]
    think: Option<Level>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<chat::Tool<'a>>,
    messages: Vec<Message>,
}

#[derive(Serialize)]
struct Options {
    num_ctx: u32,
    num_predict: u32,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Level {
    Switch(bool),
    Named(&'static str),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Message {
    #[serde(skip_deserializing)]
    role: &'static str,
    content: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    thinking: String,
    #[serde(skip_serializing_if = "Vec::is_empty", skip_deserializing)]
    images: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_calls: Option<Vec<MadeCall>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    tool_name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    tool_call_id: String,
}

#[derive(Serialize, Deserialize)]
struct MadeCall {
    #[serde(default)]
    id: String,
    function: Invocation,
}

#[derive(Serialize, Deserialize)]
struct Invocation {
    name: String,
    arguments: Option<Box<RawValue>>,
}

impl Message {
    fn new(role: &'static str, text: &str) -> Self {
        Self { role, content: text.to_owned(), ..Self::default() }
    }

    fn add_text(&mut self, text: &str) {
        self.content.extend([if self.content.is_empty() { "" } else { "\n\n" }, text]);
    }
}

pub(super) fn body(call: &Call, turns: &[Turn]) -> serde_json::Result<Vec<u8>> {
    let mut messages = Vec::new();
    messages.extend((!call.request.system.is_empty()).then(|| Message::new("system", call.request.system)));
    for turn in turns {
        match turn {
            Turn::User(text) => messages.push(Message::new("user", text)),
            Turn::Remark(text) => messages.last_mut().into_iter().for_each(|last| last.add_text(text)),
            Turn::File(_) => messages.last_mut().into_iter().for_each(|last| last.images.push(&vision::MARK)),
            Turn::Assistant(parts) => {
                messages.push(assistant(parts)?);
                messages.extend(pairs(parts).map(|pair| Message {
                    tool_name: pair.name.to_string(),
                    tool_call_id: pair.id.clone(),
                    ..Message::new("tool", pair.result)
                }));
            }
        }
    }
    let think = match call.think() {
        Think::Default => None,
        Think::Off => Some(Level::Switch(false)),
        Think::Adaptive => Some(Level::Switch(true)),
        Think::Minimal | Think::Low => Some(Level::Named("low")),
        Think::Medium => Some(Level::Named("medium")),
        Think::High | Think::XHigh => Some(Level::Named("high")),
    };
    let (model, tools) = (&call.model.name, chat::tools(call)?);
    let options = Options { num_ctx: call.window, num_predict: call.output_limit };
    serde_json::to_vec(&Chat { model, stream: true, truncate: false, shift: false, options, think, tools, messages })
}

fn assistant(parts: &[Part]) -> serde_json::Result<Message> {
    let mut message = Message::new("assistant", "");
    for part in parts {
        match part {
            Part::Text(text) => message.add_text(text),
            Part::Thinking(Thinking::Reasoning(text)) => message.thinking.push_str(text),
            Part::Thinking(_) => {}
            Part::Call(pair) => {
                let function =
                    Invocation { name: pair.name.to_string(), arguments: serde_json::from_str(&pair.arguments)? };
                message.tool_calls.get_or_insert_default().push(MadeCall { id: pair.id.clone(), function });
            }
        }
    }
    Ok(message)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    message: Message,
    done: bool,
    done_reason: String,
    prompt_eval_count: u64,
    eval_count: u64,
}

/// With the positions in the draft of the text and of the thinking.
#[derive(Default)]
pub(super) struct Lines {
    text: Option<usize>,
    thinking: Option<usize>,
}

impl Reader for Lines {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure> {
        let line: Line = serde_json::from_str(data).map_err(|error| unreadable(data, &error))?;
        draft.add(&mut self.thinking, Block::Thinking(Thinking::Reasoning(String::new())), &line.message.thinking)?;
        draft.add(&mut self.text, Block::Text(String::new()), &line.message.content)?;
        for MadeCall { id, function } in line.message.tool_calls.into_iter().flatten() {
            draft.grow(id.len() + function.name.len())?;
            let position = draft.open(Block::Call(ToolCall { id, name: function.name, ..ToolCall::default() }))?;
            draft.append(position, function.arguments.as_deref().map_or("", RawValue::get))?;
        }
        if line.done {
            (draft.usage.input, draft.usage.output) = (line.prompt_eval_count, line.eval_count);
            draft.stop = Some(if line.done_reason == "length" { Stop::Length } else { Stop::Done });
            draft.closed = true;
        }
        Ok(())
    }
}

/// The window to ask for: the one that Ollama gives the model by itself, unless that is too small to work in.
/// Only a loaded model shows its window, so this loads it.
pub(super) async fn window(client: &net::Client, provider: &Provider, model: &str) -> Result<u32, Failure> {
    #[derive(Serialize)]
    struct Load<'a> {
        model: &'a str,
        stream: bool,
        shift: bool,
    }
    #[derive(Deserialize)]
    struct Running {
        models: Vec<Loaded>,
    }
    #[derive(Deserialize)]
    struct Loaded {
        name: String,
        context_length: Option<u32>,
    }
    let key = provider.api_keys.first().map(|key| key.expose());
    let [list, load] = ["/api/ps", "/api/generate"].map(|path| Endpoint::new(provider, key, "", JSON).beside_v1(path));
    let body = Body::from(serde_json::to_vec(&Load { model, stream: false, shift: false }).unwrap_or_default());
    let names = [model.to_owned(), format!("{model}:latest")];
    let (client, cancel, patience) = (client.clone(), Cancel::default(), super::call::patience(provider));
    let _guard = cancel.on_drop();
    let ask = move || {
        let loaded = || {
            let answer = list.send(&client, Method::Get, &Body::default(), patience, &cancel)?.bytes(LONGEST_LIST)?;
            let models = serde_json::from_slice(&answer).map_or(Vec::new(), |running: Running| running.models);
            let is_ours = |loaded: &Loaded| names.iter().any(|name| name.eq_ignore_ascii_case(&loaded.name));
            Ok::<_, Failure>(models.into_iter().find(is_ours).and_then(|loaded| loaded.context_length))
        };
        let mut window = loaded()?;
        // If the model cannot be loaded, the call that follows says why.
        if window.is_none() && load.send(&client, Method::Post, &body, patience, &cancel).is_ok() {
            window = loaded()?;
        }
        Ok(window.unwrap_or(0).max(LEAST_WINDOW))
    };
    task::blocking(ask).await.unwrap_or(Ok(LEAST_WINDOW))
}
