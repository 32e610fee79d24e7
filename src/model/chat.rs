//! OpenAI's Chat Completions, and the many servers that imitate it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{
    Stop, Think,
    call::Call,
    dialect::{Dialect, Extra, Server},
    draft::{Draft, Reader, unreadable},
    failure::{Class, Failure},
    history::{Part, Turn, pairs},
    schema,
    usage::Counts,
    vision,
};
use crate::types::{Block, OpenFile, Thinking, ToolCall, arguments};

/// Gemini takes this for a call that it did not sign.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(flatten)]
    cap: Cap,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Typed>,
    #[serde(flatten)]
    level: Option<Level>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Cap {
    MaxTokens(u32),
    MaxCompletionTokens(u32),
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Typed {
    Ephemeral,
    Enabled,
    Disabled,
}

/// Each server's way to say how hard to think.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    ReasoningEffort(&'static str),
    Reasoning { effort: &'static str },
    Thinking(Typed),
    ChatTemplateKwargs { enable_thinking: bool },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(super) struct Tool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Box<RawValue>,
}

#[derive(Default, Serialize)]
struct Message<'a> {
    role: &'static str,
    /// Null only beside calls.
    content: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<MadeCall<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    /// Only with a file in it, since a server for text alone may refuse this form.
    Parts(Vec<ContentPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentPart<'a> {
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: Picture },
    File { file: Document<'a> },
}

#[derive(Serialize)]
struct Picture {
    url: String,
}

#[derive(Serialize)]
struct Document<'a> {
    filename: &'a str,
    file_data: String,
}

impl<'a> Message<'a> {
    fn add_text(&mut self, text: &'a str) {
        match &mut self.content {
            None => self.content = Some(Content::Text(text.into())),
            Some(Content::Text(earlier)) => earlier.to_mut().extend(["\n\n", text]),
            Some(Content::Parts(parts)) => parts.push(ContentPart::Text { text: text.into() }),
        }
    }

    fn add_file(&mut self, file: &'a OpenFile) {
        let mut parts = match self.content.take() {
            None => Vec::new(),
            Some(Content::Text(text)) => vec![ContentPart::Text { text }],
            Some(Content::Parts(parts)) => parts,
        };
        let url = vision::data_url(file);
        parts.push(match file.format.is_picture() {
            true => ContentPart::ImageUrl { image_url: Picture { url } },
            false => ContentPart::File { file: Document { filename: &file.name, file_data: url } },
        });
        self.content = Some(Content::Parts(parts));
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct MadeCall<'a> {
    id: &'a str,
    function: Invocation<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<ExtraContent>,
}

#[derive(Serialize, Deserialize)]
struct ExtraContent {
    google: Option<Signed>,
}

#[derive(Serialize, Deserialize)]
struct Signed {
    thought_signature: Option<String>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(super) fn body(call: &Call, turns: &[Turn]) -> serde_json::Result<Vec<u8>> {
    let said = |role, text| Message { role, content: Some(Content::Text(Cow::Borrowed(text))), ..Message::default() };
    let mut messages = Vec::new();
    messages.extend((!call.request.system.is_empty()).then(|| said("system", call.request.system)));
    for turn in turns {
        match turn {
            Turn::User(text) => messages.push(said("user", text)),
            Turn::Remark(text) => messages.last_mut().into_iter().for_each(|last| last.add_text(text)),
            Turn::File(file) => messages.last_mut().into_iter().for_each(|last| last.add_file(file)),
            Turn::Assistant(parts) => {
                messages.push(assistant(parts, call.dialect));
                let results =
                    pairs(parts).map(|pair| Message { tool_call_id: Some(&pair.id), ..said("tool", pair.result) });
                messages.extend(results);
            }
        }
    }
    let (dialect, limit) = (call.dialect, call.output_limit);
    // Claude caches nothing unless asked.
    let is_claude = dialect.server == Server::OpenRouter && call.model.name.starts_with("anthropic/");
    serde_json::to_vec(&Body {
        model: &call.model.name,
        stream: true,
        cap: if dialect.new_cap_field { Cap::MaxCompletionTokens(limit) } else { Cap::MaxTokens(limit) },
        stream_options: dialect.takes(Extra::StreamOptions).then_some(StreamOptions { include_usage: true }),
        prompt_cache_key: call.cache_key(),
        cache_control: (is_claude && dialect.takes(Extra::CacheHints)).then_some(Typed::Ephemeral),
        level: level(dialect.server, call.think()),
        tools: tools(call)?,
        messages,
    })
}

pub(super) fn tools<'a>(call: &Call<'a>) -> serde_json::Result<Vec<Tool<'a>>> {
    let mut tools = Vec::new();
    for tool in call.request.tools {
        let parameters = schema::for_server(&tool.parameters, call.dialect)?;
        tools.push(Tool { function: Function { name: &tool.name, description: &tool.description, parameters } });
    }
    Ok(tools)
}

fn assistant<'a>(parts: &'a [Part<'a>], dialect: &Dialect) -> Message<'a> {
    let mut message = Message { role: "assistant", ..Message::default() };
    for part in parts {
        match part {
            Part::Text(text) => message.add_text(text),
            Part::Thinking(_) if !dialect.echo_reasoning => {}
            Part::Thinking(Thinking::ReasoningContent(text)) => message.reasoning_content = Some(text),
            Part::Thinking(Thinking::Reasoning(text)) => message.reasoning = Some(text),
            Part::Thinking(Thinking::Details(json)) => message.reasoning_details = serde_json::from_str(json).ok(),
            Part::Thinking(Thinking::Signed { .. } | Thinking::Redacted { .. } | Thinking::Encrypted { .. }) => {}
            Part::Call(pair) => {
                // Of parallel calls only the first is signed.
                let stand_in = (dialect.needs_signature && message.tool_calls.is_empty()).then_some(NO_SIGNATURE);
                let signature = pair.signature.or(stand_in);
                message.tool_calls.push(MadeCall {
                    id: &pair.id,
                    function: Invocation { name: &pair.name, arguments: &pair.arguments },
                    extra_content: signature
                        .map(|text| ExtraContent { google: Some(Signed { thought_signature: Some(text.to_owned()) }) }),
                });
            }
        }
    }
    if dialect.needs_reasoning {
        message.reasoning_content.get_or_insert(" ");
    }
    message
}

fn level(server: Server, think: Think) -> Option<Level> {
    let on = think != Think::Off;
    Some(match server {
        _ if think == Think::Default => return None,
        Server::DeepSeek | Server::Moonshot => Level::Thinking(if on { Typed::Enabled } else { Typed::Disabled }),
        Server::LlamaCpp => Level::ChatTemplateKwargs { enable_thinking: on },
        Server::OpenRouter => Level::Reasoning { effort: think.effort()? },
        _ => Level::ReasoningEffort(think.effort()?),
    })
}

// Any field of a chunk may be absent or null.

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Counts>,
    x_groq: Option<Groq>,
}

#[derive(Deserialize)]
struct Groq {
    usage: Option<Counts>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    /// From a server that does not stream.
    message: Option<Delta>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Delta {
    /// Text, or for Mistral's thinking models a list of parts.
    content: Option<Value>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallDelta>>,
    function_call: Option<FunctionDelta>,
}

#[derive(Default, Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    extra_content: Option<ExtraContent>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    /// A piece of JSON text, or from some servers the object itself.
    arguments: Option<Value>,
}

#[derive(Default)]
pub(super) struct Chunks {
    /// Positions in the draft.
    text: Option<usize>,
    reasoning: Option<usize>,
    /// The server's index for each call, and its position.
    calls: Vec<(Option<u64>, usize)>,
    details: Vec<Value>,
    refused: bool,
}

impl Reader for Chunks {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure> {
        if data == "[DONE]" {
            draft.stop.get_or_insert(Stop::Done);
            draft.closed = true;
            return Ok(());
        }
        let chunk: Chunk = serde_json::from_str(data).map_err(|error| unreadable(data, &error))?;
        let (groq_counts, groq_error) = chunk.x_groq.map_or((None, None), |groq| (groq.usage, groq.error));
        if let Some(error) = groq_error {
            return Err(Failure::from_body(None, &error));
        }
        if let Some(counts) = chunk.usage.or(groq_counts) {
            counts.enter(draft);
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        if let Some(error) = choice.error {
            return Err(Failure::from_body(None, &error.to_string()));
        }
        let whole = choice.delta.is_none() && choice.message.is_some();
        if let Some(delta) = choice.delta.or(choice.message) {
            self.delta(delta, draft)?;
        }
        // The calls that are present count, whatever the reason says.
        draft.stop = match choice.finish_reason.as_deref().unwrap_or_default() {
            "" if !whole => draft.stop,
            "error" | "network_error" => return Err(Failure::new(Class::Outage, "it failed in mid-answer")),
            "insufficient_system_resource" => return Err(Failure::new(Class::Busy, "it ran out of capacity")),
            "length" | "model_length" => Some(Stop::Length),
            reason if reason.contains("MALFORMED") => {
                return Err(Failure::new(Class::NoAnswer, "its tool call was malformed"));
            }
            reason if reason.starts_with("content_filter") => Some(Stop::Refusal),
            _ => Some(Stop::Done),
        };
        Ok(())
    }

    fn finish(&mut self, draft: &mut Draft) {
        if !self.details.is_empty() {
            let details = Value::Array(std::mem::take(&mut self.details));
            draft.blocks.insert(0, Block::Thinking(Thinking::Details(details.to_string())));
        }
        if self.refused {
            draft.stop = draft.stop.and(Some(Stop::Refusal));
        }
    }
}

impl Chunks {
    fn delta(&mut self, delta: Delta, draft: &mut Draft) -> Result<(), Failure> {
        let some = |text: Option<String>| text.filter(|text| !text.is_empty());
        if let Some(text) = some(delta.reasoning_content) {
            draft.add(&mut self.reasoning, Block::Thinking(Thinking::ReasoningContent(String::new())), &text)?;
        } else if let Some(text) = some(delta.reasoning) {
            draft.add(&mut self.reasoning, Block::Thinking(Thinking::Reasoning(String::new())), &text)?;
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.detail(detail, draft)?;
        }
        let refusal = some(delta.refusal);
        self.refused |= refusal.is_some();
        let text = match delta.content {
            Some(Value::String(text)) => text,
            Some(Value::Array(parts)) => {
                draft.grow(parts.len())?;
                parts.iter().filter_map(|part| part["text"].as_str()).collect()
            }
            _ => String::new(),
        } + &refusal.unwrap_or_default();
        draft.add(&mut self.text, Block::Text(String::new()), &text)?;
        let legacy = delta.function_call.map(|function| CallDelta { function: Some(function), ..CallDelta::default() });
        delta.tool_calls.into_iter().flatten().chain(legacy).try_for_each(|call| self.call(call, draft))
    }

    fn call(&mut self, delta: CallDelta, draft: &mut Draft) -> Result<(), Failure> {
        let (id, function) = (delta.id.unwrap_or_default(), delta.function.unwrap_or_default());
        let name = function.name.unwrap_or_default();
        let arguments = function.arguments.map(arguments::as_text).unwrap_or_default();
        let position = match self.continued(delta.index, &id, &name, &arguments, draft) {
            Some(position) => position,
            None => {
                let position = draft.open(Block::Call(ToolCall::default()))?;
                self.calls.push((delta.index, position));
                position
            }
        };
        let signature = delta.extra_content.and_then(|extra| extra.google?.thought_signature);
        draft.grow(id.len() + name.len() + signature.as_ref().map_or(0, String::len))?;
        if let Some(Block::Call(call)) = draft.blocks.get_mut(position) {
            for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
                if field.is_empty() {
                    *field = value;
                }
            }
            call.signature = signature.or(call.signature.take());
            if call.arguments == arguments && is_whole(call) {
                return Ok(());
            }
        }
        draft.append(position, &arguments)
    }

    /// The position of the call that a delta adds to. Index, id and name can each be missing or repeated.
    fn continued(&self, index: Option<u64>, id: &str, name: &str, arguments: &str, draft: &Draft) -> Option<usize> {
        let same_index = self.calls.iter().rev().filter(|call| index.is_none() || call.0.is_none() || call.0 == index);
        let mut calls = same_index.filter_map(|(_, position)| match draft.blocks.get(*position) {
            Some(Block::Call(call)) => Some((*position, call)),
            _ => None,
        });
        let by_id = calls.clone().find(|(_, call)| !id.is_empty() && call.id == id);
        let (position, call) = by_id.or_else(|| calls.next())?;
        if name.is_empty() || call.name.is_empty() {
            // Some servers give every piece of one call a new id, so only a finished call is ended by one.
            return (by_id.is_some() || id.is_empty() || !is_whole(call)).then_some(position);
        }
        let same_id = by_id.is_some() || id.is_empty() || call.id.is_empty();
        let is_repeat = index.is_some() && call.arguments == arguments;
        let starts_anew = !is_repeat && is_whole(call) && (by_id.is_none() || !arguments.trim().is_empty());
        (same_id && name == call.name && !starts_anew).then_some(position)
    }

    /// OpenRouter streams one detail's text in pieces, and wants it back whole.
    fn detail(&mut self, detail: Value, draft: &mut Draft) -> Result<(), Failure> {
        let Value::Object(fields) = &detail else { return Ok(()) };
        let is_same = |last: &&mut Value| ["type", "index"].iter().all(|key| last[key] == detail[key]);
        let Some(Value::Object(last)) = self.details.last_mut().filter(is_same).filter(|_| detail["data"].is_null())
        else {
            // Counted with what it costs in memory.
            draft.grow(detail.to_string().len() + 1024)?;
            self.details.push(detail);
            return Ok(());
        };
        for (key, value) in fields {
            match (last.get_mut(key), value) {
                (Some(Value::String(text)), Value::String(more)) if key == "text" || key == "summary" => {
                    draft.grow(more.len())?;
                    text.push_str(more);
                }
                (old, new) if new.is_null() || new == "" || old.as_deref() == Some(new) => {}
                (_, new) => {
                    draft.grow(key.len() + new.to_string().len())?;
                    last.insert(key.clone(), new.clone());
                }
            }
        }
        Ok(())
    }
}

fn is_whole(call: &ToolCall) -> bool {
    // This is asked at every piece, so the cheap test comes first.
    call.arguments.trim_end().ends_with(['}', ']'])
        && serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok()
}
