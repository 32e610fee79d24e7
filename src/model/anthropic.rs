//! Anthropic's Messages API.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    Stop, Think,
    call::Call,
    catalogue::plain_name,
    dialect::Extra,
    draft::{Draft, Reader, unreadable},
    failure::Failure,
    history::{Part, Turn, pairs},
    usage::Cost,
    vision,
};
use crate::types::{Block, Thinking, ToolCall};

const MIN_BUDGET: u32 = 1024;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    max_tokens: u32,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Effort>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Marked<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Mode {
    Disabled,
    /// Newer models send none of their thinking unless a summary is asked for.
    Adaptive {
        display: &'static str,
    },
    Enabled {
        budget_tokens: u32,
    },
}

#[derive(Serialize)]
struct Effort {
    effort: &'static str,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a RawValue,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    User,
    Assistant,
}

#[derive(Serialize)]
struct Message<'a> {
    role: Role,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Marker>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
struct Marker {}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text { text: &'a str },
    Thinking { thinking: &'a str, signature: &'a str },
    RedactedThinking { data: &'a str },
    ToolUse { id: &'a str, name: &'a str, input: &'a RawValue },
    ToolResult { tool_use_id: &'a str, content: &'a str, is_error: bool },
    Image { source: Source },
    Document { source: Source },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source {
    media_type: &'static str,
    data: &'static str,
}

pub(super) fn body(call: &Call, turns: &[Turn]) -> serde_json::Result<Vec<u8>> {
    let request = call.request;
    let mut messages = messages(turns)?;
    // One marker writes the cache for the next request. Another stands where the last request ended, since a marker
    // looks back only 20 blocks. The third keeps tools and system prompt across conversations.
    let marker = call.dialect.takes(Extra::CacheHints).then_some(Marker {});
    let from_user = messages.iter_mut().rev().filter(|message| message.role == Role::User);
    for last in from_user.take(2).filter_map(|message| message.content.last_mut()) {
        last.cache_control = marker;
    }
    let system = (!request.system.trim().is_empty())
        .then_some(Marked { content: Content::Text { text: request.system }, cache_control: marker });
    let mut tools = Vec::new();
    for tool in request.tools {
        let input_schema = serde_json::from_str(&tool.parameters)?;
        tools.push(Tool { name: &tool.name, description: &tool.description, input_schema });
    }
    let (thinking, output_config) = thinking(call, turns);
    serde_json::to_vec(&Body {
        model: &call.model.name,
        max_tokens: call.output_limit,
        stream: true,
        thinking,
        output_config,
        tools,
        system: system.into_iter().collect(),
        messages,
    })
}

fn messages<'a>(turns: &'a [Turn<'a>]) -> serde_json::Result<Vec<Message<'a>>> {
    let mut messages: Vec<Message> = Vec::new();
    let mut add = |role, content| {
        let block = Marked { content, cache_control: None };
        match messages.last_mut() {
            Some(last) if last.role == role => last.content.push(block),
            _ => messages.push(Message { role, content: vec![block] }),
        }
    };
    for turn in turns {
        let parts = match turn {
            Turn::User(text) => {
                add(Role::User, Content::Text { text });
                continue;
            }
            Turn::Remark(text) => {
                add(Role::User, Content::Text { text });
                continue;
            }
            Turn::File(file) => {
                let source = Source { media_type: file.format.mime(), data: &vision::MARK };
                add(
                    Role::User,
                    if file.format.is_picture() { Content::Image { source } } else { Content::Document { source } },
                );
                continue;
            }
            Turn::Assistant(parts) => parts,
        };
        for part in parts {
            let content = match part {
                Part::Text(text) => Content::Text { text },
                Part::Thinking(Thinking::Signed { text, signature }) => Content::Thinking { thinking: text, signature },
                Part::Thinking(Thinking::Redacted { data }) => Content::RedactedThinking { data },
                Part::Thinking(_) => continue,
                Part::Call(pair) => {
                    Content::ToolUse { id: &pair.id, name: &pair.name, input: serde_json::from_str(&pair.arguments)? }
                }
            };
            add(Role::Assistant, content);
        }
        for pair in pairs(parts) {
            add(Role::User, Content::ToolResult { tool_use_id: &pair.id, content: pair.result, is_error: pair.failed });
        }
    }
    Ok(messages)
}

fn thinking(call: &Call, turns: &[Turn]) -> (Option<Mode>, Option<Effort>) {
    let version = claude_version(&plain_name(call.model));
    let (effort, budget) = match call.think() {
        Think::Default => return (None, None),
        Think::Off => return (Some(Mode::Disabled), None),
        Think::Minimal => (Some("low"), MIN_BUDGET),
        Think::Low => (Some("low"), 2_048),
        Think::Medium => (Some("medium"), 8_192),
        Think::High => (Some("high"), 16_384),
        Think::XHigh => (Some(if version >= Some((4, 7)) { "xhigh" } else { "max" }), 32_768),
        Think::Adaptive => (None, 4_096),
    };
    // Earlier ones, and other makers' models behind this API, take a budget.
    if version >= Some((4, 6)) {
        return (Some(Mode::Adaptive { display: "summarized" }), effort.map(|effort| Effort { effort }));
    }
    // With a budget, a round of tools must have begun with thinking. Another model's did not, nor did a voided one.
    let round = turns.iter().rev().map_while(|turn| match turn {
        Turn::Assistant(parts) => Some(parts),
        _ => None,
    });
    let may_think = round.last().is_none_or(|first| matches!(first.first(), Some(Part::Thinking(_))));
    let budget_tokens = budget.min(call.output_limit / 4 * 3);
    ((may_think && budget_tokens >= MIN_BUDGET).then_some(Mode::Enabled { budget_tokens }), None)
}

/// A name with no number is taken for the newest.
fn claude_version(name: &str) -> Option<(u32, u32)> {
    let mut numbers = name.split_once("claude-")?.1.split('-').filter_map(|word| word.parse().ok());
    Some((numbers.next().unwrap_or(u32::MAX), numbers.next().unwrap_or(0)))
}

#[derive(Deserialize)]
struct Tagged<'a> {
    #[serde(rename = "type", default)]
    kind: &'a str,
}

/// The fields of every kind of event, and of a whole message.
#[derive(Deserialize)]
struct Event {
    index: Option<u64>,
    message: Option<Box<Event>>,
    content: Option<Vec<Piece>>,
    content_block: Option<Piece>,
    delta: Option<Piece>,
    stop_reason: Option<String>,
    usage: Option<Counts>,
}

/// The fields of every kind of block and delta.
#[derive(Deserialize)]
struct Piece {
    #[serde(rename = "type")]
    kind: Option<String>,
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    data: Option<String>,
    id: Option<String>,
    name: Option<String>,
    input: Option<Box<RawValue>>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    /// From a gateway.
    cost: Option<Cost>,
}

#[derive(Default)]
pub(super) struct Events {
    blocks: Vec<Open>,
}

struct Open {
    index: Option<u64>,
    /// In the draft.
    position: usize,
    /// From the block's start. It stands if no pieces follow.
    input: Option<Box<RawValue>>,
}

impl Reader for Events {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure> {
        let unreadable = |error| unreadable(data, &error);
        let kind = serde_json::from_str::<Tagged>(data).map_err(unreadable)?.kind;
        if !kind.starts_with("message") && !kind.starts_with("content_block") {
            return Ok(());
        }
        let event: Event = serde_json::from_str(data).map_err(unreadable)?;
        // Counts are running totals, and a later event may leave some out.
        if let Some(counts) = event.usage.or(event.message.and_then(|message| message.usage)) {
            draft.cost = counts.cost.and_then(Cost::dollars).or(draft.cost);
            let usage = &mut draft.usage;
            usage.input = counts.input_tokens.filter(|count| *count > 0).unwrap_or(usage.input);
            usage.output = counts.output_tokens.unwrap_or(usage.output);
            usage.cache_read = counts.cache_read_input_tokens.unwrap_or(usage.cache_read);
            usage.cache_write = counts.cache_creation_input_tokens.unwrap_or(usage.cache_write);
        }
        for block in event.content_block.into_iter().chain(event.content.into_iter().flatten()) {
            self.start(event.index, block, draft)?;
        }
        let mut reason = event.stop_reason;
        if let Some(mut delta) = event.delta {
            reason = delta.stop_reason.take();
            self.add(event.index, delta, draft)?;
        }
        if let Some(reason) = reason {
            draft.paused = reason == "pause_turn";
            draft.stop = Some(match reason.as_str() {
                "max_tokens" | "model_context_window_exceeded" => Stop::Length,
                "refusal" => Stop::Refusal,
                _ => Stop::Done,
            });
        }
        if kind == "message_stop" {
            draft.stop.get_or_insert(Stop::Done);
            draft.closed = true;
        }
        Ok(())
    }

    fn finish(&mut self, draft: &mut Draft) {
        for open in self.blocks.drain(..) {
            if let (Some(Block::Call(call)), Some(input)) = (draft.blocks.get_mut(open.position), open.input)
                && call.arguments.trim().is_empty()
            {
                call.arguments = input.get().to_owned();
            }
        }
    }
}

impl Events {
    fn start(&mut self, index: Option<u64>, mut piece: Piece, draft: &mut Draft) -> Result<(), Failure> {
        let input = piece.input.take();
        let [data, id, name] =
            [&mut piece.data, &mut piece.id, &mut piece.name].map(|text| text.take().unwrap_or_default());
        draft.grow(data.len() + id.len() + name.len() + input.as_ref().map_or(0, |input| input.get().len()))?;
        let block = match piece.kind.as_deref().unwrap_or_default() {
            "text" => Block::Text(String::new()),
            "thinking" => Block::Thinking(Thinking::Signed { text: String::new(), signature: String::new() }),
            "redacted_thinking" => Block::Thinking(Thinking::Redacted { data }),
            "tool_use" => Block::Call(ToolCall { id, name, arguments: String::new(), signature: None }),
            _ => return Ok(()),
        };
        self.blocks.push(Open { index, position: draft.open(block)?, input });
        self.add(index, piece, draft)
    }

    fn add(&mut self, index: Option<u64>, piece: Piece, draft: &mut Draft) -> Result<(), Failure> {
        let Some(open) = self.blocks.iter().rfind(|open| open.index == index) else { return Ok(()) };
        if let Some(more) = piece.signature {
            draft.grow(more.len())?;
            if let Some(Block::Thinking(Thinking::Signed { signature, .. })) = draft.blocks.get_mut(open.position) {
                signature.push_str(&more);
            }
        }
        draft.append(open.position, &piece.text.or(piece.thinking).or(piece.partial_json).unwrap_or_default())
    }
}
