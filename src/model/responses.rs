//! OpenAI's Responses API, with nothing stored on the server.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    Stop, Think,
    call::Call,
    dialect::{Extra, Server},
    draft::{Draft, Reader, unreadable},
    failure::{Class, Failure},
    history::{Part, Turn, pairs},
    schema,
    usage::Counts,
    vision,
};
use crate::types::{Block, Thinking, ToolCall, arguments};

/// OpenAI refuses a lower cap.
const LEAST_OUTPUT: u32 = 16;
/// A ChatGPT plan takes functions only inside a namespace.
const NAMESPACE: &str = "peaclaw";

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Effort>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Input<'a>>,
}

#[derive(Serialize)]
struct Effort {
    effort: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Tool<'a> {
    Function {
        name: &'a str,
        description: &'a str,
        parameters: Box<RawValue>,
        /// Unless this is denied, the model must fill in every optional parameter.
        strict: bool,
    },
    Namespace {
        name: &'a str,
        description: &'a str,
        tools: Vec<Tool<'a>>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Input<'a> {
    #[serde(rename = "message")]
    User {
        role: &'static str,
        content: Vec<Content<'a>>,
    },
    #[serde(rename = "message")]
    Assistant {
        role: &'static str,
        content: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'static str>,
    },
    Reasoning {
        id: &'a str,
        summary: Vec<Summary<'a>>,
        encrypted_content: &'a str,
    },
    FunctionCall {
        call_id: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<&'static str>,
        name: &'a str,
        arguments: &'a str,
        status: &'static str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Content<'a> {
    #[serde(rename = "input_text")]
    Text { text: &'a str },
    #[serde(rename = "input_image")]
    Image { image_url: String, detail: &'static str },
    #[serde(rename = "input_file")]
    File { filename: &'a str, file_data: String },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "summary_text")]
struct Summary<'a> {
    text: &'a str,
}

pub(super) fn body(call: &Call, turns: &[Turn]) -> serde_json::Result<Vec<u8>> {
    let dialect = call.dialect;
    let mut input = Vec::new();
    for turn in turns {
        let part = match turn {
            Turn::Assistant(parts) => {
                assistant(call, parts, &mut input);
                continue;
            }
            Turn::User(text) => {
                input.push(Input::User { role: "user", content: Vec::new() });
                Content::Text { text }
            }
            Turn::Remark(text) => Content::Text { text },
            Turn::File(file) if file.format.is_picture() => {
                Content::Image { image_url: vision::data_url(file), detail: "auto" }
            }
            Turn::File(file) => Content::File { filename: &file.name, file_data: vision::data_url(file) },
        };
        match input.last_mut() {
            Some(Input::User { content, .. }) => content.push(part),
            _ => input.push(Input::User { role: "user", content: vec![part] }),
        }
    }
    let mut tools = Vec::new();
    for tool in call.request.tools {
        let parameters = schema::for_server(&tool.parameters, dialect)?;
        tools.push(Tool::Function { name: &tool.name, description: &tool.description, parameters, strict: false });
    }
    if call.provider.is_plan && !tools.is_empty() {
        tools = vec![Tool::Namespace { name: NAMESPACE, description: "Your tools.", tools }];
    }
    let is_capped = dialect.takes(Extra::OutputCap) && !call.provider.is_plan;
    let summary = (call.think() != Think::Off && dialect.takes(Extra::Summary)).then_some("auto");
    serde_json::to_vec(&Body {
        model: &call.model.name,
        stream: true,
        store: false,
        include: dialect.takes(Extra::EncryptedReasoning).then_some(["reasoning.encrypted_content"]),
        max_output_tokens: is_capped.then_some(call.output_limit.max(LEAST_OUTPUT)),
        prompt_cache_key: call.cache_key(),
        reasoning: call.think().effort().map(|effort| Effort { effort, summary }),
        tools,
        instructions: call.request.system,
        input,
    })
}

fn assistant<'a>(call: &Call, parts: &'a [Part<'a>], input: &mut Vec<Input<'a>>) {
    let with_phase = call.dialect.server == Server::OpenAi && call.dialect.takes(Extra::Phase);
    // Reasoning with nothing after it is refused.
    let end = parts.iter().rposition(|part| !matches!(part, Part::Thinking(_))).map_or(0, |last| last + 1);
    let has_calls = pairs(parts).next().is_some();
    for (index, part) in parts[..end].iter().enumerate() {
        input.push(match part {
            Part::Text(text) => {
                let phase = if has_calls || index + 1 < end { "commentary" } else { "final_answer" };
                Input::Assistant { role: "assistant", content: text, phase: with_phase.then_some(phase) }
            }
            Part::Thinking(Thinking::Encrypted { id, summary, content }) => {
                let summary = (!summary.is_empty()).then_some(Summary { text: summary }).into_iter().collect();
                Input::Reasoning { id, summary, encrypted_content: content }
            }
            Part::Thinking(_) => continue,
            Part::Call(pair) => Input::FunctionCall {
                call_id: &pair.id,
                namespace: call.provider.is_plan.then_some(NAMESPACE),
                name: &pair.name,
                arguments: &pair.arguments,
                status: "completed",
            },
        });
    }
    input.extend(pairs(parts).map(|pair| Input::FunctionCallOutput { call_id: &pair.id, output: pair.result }));
}

/// The fields of every kind of event. A server that does not stream sends the response alone.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", default)]
    kind: String,
    output_index: Option<u64>,
    item_id: Option<String>,
    item: Option<Item>,
    /// Text, in the events that are read here.
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    #[serde(borrow)]
    response: Option<&'a RawValue>,
    output: Option<serde::de::IgnoredAny>,
    choices: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Response {
    status: Option<String>,
    error: Option<Box<RawValue>>,
    incomplete_details: Option<Incomplete>,
    output: Option<Vec<Item>>,
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(rename = "type")]
    kind: Kind,
    id: Option<String>,
    call_id: Option<String>,
    name: Option<String>,
    /// JSON text, or from some servers the object itself.
    arguments: Option<serde_json::Value>,
    encrypted_content: Option<String>,
    summary: Option<Vec<Words>>,
    content: Option<Vec<Words>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Message,
    Reasoning,
    FunctionCall,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Words {
    text: Option<String>,
    refusal: Option<String>,
}

#[derive(Default)]
pub(super) struct Events {
    items: Vec<Begun>,
    refused: bool,
}

/// What tells one item from another. llama.cpp gives no index, and some gateways give an item a new id in each event.
struct Label {
    kind: Kind,
    index: Option<u64>,
    id: Option<String>,
    call_id: Option<String>,
}

struct Begun {
    label: Label,
    /// In the draft.
    position: usize,
    done: bool,
}

impl Reader for Events {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure> {
        if data == "[DONE]" {
            draft.closed = true;
            return Ok(());
        }
        let event: Event = serde_json::from_str(data).map_err(|error| unreadable(data, &error))?;
        let (index, name) = (event.output_index, event.kind.trim_start_matches("response."));
        let kind = match name {
            "output_text.delta" | "refusal.delta" => Kind::Message,
            "reasoning_summary_text.delta" | "reasoning_text.delta" => Kind::Reasoning,
            "function_call_arguments.delta" => Kind::FunctionCall,
            "output_item.added" | "output_item.done" => {
                let Some(item) = event.item.filter(|item| item.kind != Kind::Other) else { return Ok(()) };
                let done = name == "output_item.done";
                let label = Label { kind: item.kind, index, id: item.id.clone(), call_id: item.call_id.clone() };
                let number = self.find(label, done, draft)?;
                return self.fill(number, item, done, draft);
            }
            "completed" | "incomplete" | "failed" | "done" => {
                return self.end(event.response.map_or("{}", RawValue::get), name, draft);
            }
            "" if event.output.is_some() => return self.end(data, "completed", draft),
            "" if event.choices.is_some() => {
                return Err(Failure::new(Class::NotFound, "it answers in the form of Chat Completions"));
            }
            _ => return Ok(()),
        };
        self.refused |= name == "refusal.delta";
        let more: String = serde_json::from_str(event.delta.map_or("\"\"", RawValue::get))
            .map_err(|error| unreadable(data, &error))?;
        let number = self.find(Label { kind, index, id: event.item_id, call_id: None }, true, draft)?;
        draft.append(self.items[number].position, &more)
    }

    fn finish(&mut self, draft: &mut Draft) {
        for block in &mut draft.blocks {
            // A server that stores nothing cannot take back reasoning that it did not encrypt.
            if let Block::Thinking(Thinking::Encrypted { summary, content, .. }) = block
                && content.is_empty()
            {
                *block = Block::Thinking(Thinking::Reasoning(std::mem::take(summary)));
            }
        }
    }
}

impl Events {
    /// The number of the item with this label, which begins here if it is new. `continues` says that it should not be.
    fn find(&mut self, label: Label, continues: bool, draft: &mut Draft) -> Result<usize, Failure> {
        fn same<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> Option<bool> {
            Some(one.as_ref()? == other.as_ref()?)
        }
        let may_be = |known: &Label| known.kind == label.kind && same(&known.call_id, &label.call_id) != Some(false);
        let is = |known: &Label| {
            let by_name = || same(&known.call_id, &label.call_id).or(same(&known.id, &label.id));
            may_be(known) && same(&known.index, &label.index).or_else(by_name) == Some(true)
        };
        let unfinished = || self.items.iter().rposition(|item| continues && !item.done && may_be(&item.label));
        match self.items.iter().rposition(|item| is(&item.label)).or_else(unfinished) {
            Some(number) => Ok(number),
            None => self.begin(label, draft),
        }
    }

    fn begin(&mut self, label: Label, draft: &mut Draft) -> Result<usize, Failure> {
        draft.grow([&label.id, &label.call_id].into_iter().flatten().map(String::len).sum())?;
        let (id, summary, content) = Default::default();
        let position = draft.open(match label.kind {
            Kind::Reasoning => Block::Thinking(Thinking::Encrypted { id, summary, content }),
            Kind::FunctionCall => Block::Call(ToolCall::default()),
            Kind::Message | Kind::Other => Block::Text(String::new()),
        })?;
        self.items.push(Begun { label, position, done: false });
        Ok(self.items.len() - 1)
    }

    /// A finished item has the last word over the pieces that led up to it.
    fn fill(&mut self, number: usize, item: Item, done: bool, draft: &mut Draft) -> Result<(), Failure> {
        let begun = &mut self.items[number];
        begun.done |= done;
        let parts = item.summary.filter(|summary| !summary.is_empty()).or(item.content).unwrap_or_default();
        self.refused |= parts.iter().any(|part| part.refusal.as_ref().is_some_and(|refusal| !refusal.is_empty()));
        let words: Vec<String> = parts.into_iter().filter_map(|part| part.text.or(part.refusal)).collect();
        let mut growth = 0;
        let mut set = |field: &mut String, value: Option<String>| {
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                growth += value.len().saturating_sub(field.len());
                *field = value;
            }
        };
        match &mut draft.blocks[begun.position] {
            Block::Call(call) => {
                set(&mut call.id, item.call_id);
                set(&mut call.name, item.name);
                set(&mut call.arguments, item.arguments.map(arguments::as_text));
            }
            Block::Text(text) if done => set(text, Some(words.concat())),
            Block::Thinking(Thinking::Encrypted { id, summary, content }) if done => {
                set(summary, Some(words.join("\n\n")));
                if content.is_empty() {
                    set(id, item.id);
                    set(content, item.encrypted_content);
                }
            }
            _ => {}
        }
        draft.grow(growth)
    }

    /// The last event lists the items again, and on Azure only this list may hold the encrypted reasoning.
    fn end(&mut self, response: &str, event: &str, draft: &mut Draft) -> Result<(), Failure> {
        let Response { status, error, incomplete_details, output, usage } =
            serde_json::from_str(response).map_err(|error| unreadable(response, &error))?;
        let says = |word| event == word || status.as_deref() == Some(word);
        if says("failed") || says("cancelled") {
            return Err(Failure::from_body(None, error.as_deref().map_or("it failed in mid-answer", RawValue::get)));
        }
        let mut matched = Vec::new();
        for item in output.into_iter().flatten().filter(|item| item.kind != Kind::Other) {
            let is_next = |number: &usize| self.items[*number].label.kind == item.kind && !matched.contains(number);
            let is_call = |number: &usize| item.call_id.is_some() && self.items[*number].label.call_id == item.call_id;
            let candidates = || (0..self.items.len()).filter(is_next);
            let number = match candidates().find(is_call).or_else(|| candidates().next()) {
                Some(number) => number,
                None => self.begin(Label { kind: item.kind, index: None, id: None, call_id: None }, draft)?,
            };
            matched.push(number);
            self.fill(number, item, true, draft)?;
        }
        usage.into_iter().for_each(|counts| counts.enter(draft));
        draft.closed = true;
        draft.stop = Some(match incomplete_details.and_then(|details| details.reason).as_deref() {
            Some("content_filter") => Stop::Refusal,
            _ if says("incomplete") => Stop::Length,
            _ if self.refused => Stop::Refusal,
            _ => Stop::Done,
        });
        Ok(())
    }
}
