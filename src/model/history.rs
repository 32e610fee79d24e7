//! A stored conversation, mended into one that every server accepts.
//!
//! A call holds its result here, so no request can have one without the other. What a message becomes depends only
//! on those before it and on its own results, so a longer conversation still begins with the shorter one.

use std::{borrow::Cow, collections::BTreeSet};

use serde_json::Value;

use super::{
    call::Call,
    dialect::{Server, Wire},
    fingerprint,
};
use crate::types::{Assistant, AttachedFile, Block, Message, Thinking, ToolCall, ToolResult};

const INTERRUPTED: &str = "Interrupted, outcome unknown.";

pub(super) enum Turn<'a> {
    User(&'a str),
    /// More of the user's message.
    Remark(String),
    File(&'a crate::types::OpenFile),
    /// With at least one text or call.
    Assistant(Vec<Part<'a>>),
}

pub(super) enum Part<'a> {
    Text(&'a str),
    Thinking(&'a Thinking),
    Call(Pair<'a>),
}

pub(super) struct Pair<'a> {
    pub id: String,
    pub name: Cow<'a, str>,
    /// A JSON object.
    pub arguments: Cow<'a, str>,
    pub signature: Option<&'a str>,
    pub result: &'a str,
    pub failed: bool,
}

pub(super) fn pairs<'a>(parts: &'a [Part<'a>]) -> impl Iterator<Item = &'a Pair<'a>> {
    parts.iter().filter_map(|part| match part {
        Part::Call(pair) => Some(pair),
        _ => None,
    })
}

/// The result starts with the user, and ends with the user or with tool results.
pub(super) fn mend<'a>(call: &Call<'a>) -> Vec<Turn<'a>> {
    let messages = call.request.messages;
    let refused = |message| signatures(message).any(|found| call.dialect.refused_signatures.contains(&found));
    let any_refused = !call.dialect.refused_signatures.is_empty();
    let trusted_from = any_refused.then(|| messages.iter().rposition(refused)).flatten().map_or(0, |last| last + 1);
    let mut mender = Mender { call, trusted_from, ids: BTreeSet::new() };
    let mut turns = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        match message {
            Message::User(text) => {
                if call.dialect.alternate && !turns.is_empty() && !ends_with_answer(&turns) {
                    turns.push(Turn::Assistant(vec![Part::Text("(no answer)")]));
                }
                turns.push(Turn::User(or(text, "(empty message)")));
            }
            Message::Assistant(assistant) => {
                let parts = mender.parts(assistant, index);
                if parts.iter().any(|part| !matches!(part, Part::Thinking(_))) {
                    give_the_word(&mut turns);
                    turns.push(Turn::Assistant(parts));
                }
            }
            Message::Attached(files) => {
                give_the_word(&mut turns);
                turns.extend(files.iter().map(|file| mender.attached(file)));
            }
            // Taken with its call, if it has one.
            Message::ToolResult(_) => {}
        }
    }
    give_the_word(&mut turns);
    turns
}

fn ends_with_answer(turns: &[Turn]) -> bool {
    matches!(turns.last(), Some(Turn::Assistant(parts)) if pairs(parts).next().is_none())
}

/// Makes it the assistant's turn to speak.
fn give_the_word(turns: &mut Vec<Turn>) {
    if turns.is_empty() || ends_with_answer(turns) {
        turns.push(Turn::User("(continue)"));
    }
}

fn or<'a>(text: &'a str, otherwise: &'a str) -> &'a str {
    if text.trim().is_empty() { otherwise } else { text }
}

struct Mender<'a, 'c> {
    call: &'c Call<'a>,
    /// The server has refused a signature in the message before this one.
    trusted_from: usize,
    ids: BTreeSet<String>,
}

impl<'a> Mender<'a, '_> {
    fn attached(&self, attached: &'a AttachedFile) -> Turn<'a> {
        if let Some(file) = self.call.dialect.vision.file(attached) {
            return Turn::File(file);
        }
        Turn::Remark(attached.words())
    }

    fn parts(&mut self, assistant: &'a Assistant, index: usize) -> Vec<Part<'a>> {
        let (model, request) = (self.call.model, self.call.request);
        let same_provider = assistant.model.provider == model.provider;
        let trusted = same_provider && index >= self.trusted_from;
        let fresh = trusted && index >= request.fresh_from;
        let mut results = results_of(&request.messages[index + 1..]);
        let mut parts = Vec::new();
        for block in &assistant.blocks {
            parts.extend(match block {
                Block::Text(text) => (!text.trim().is_empty()).then_some(Part::Text(text)),
                Block::Thinking(thinking) => match thinking {
                    Thinking::Signed { .. } | Thinking::Redacted { .. } => {
                        fresh && self.call.dialect.wire == Wire::Anthropic
                    }
                    // A router's models have different makers. Of their signatures only Anthropic's cover the prefix.
                    Thinking::Details(json) => {
                        assistant.model == *model && if json.contains("\"anthropic-claude") { fresh } else { trusted }
                    }
                    Thinking::Encrypted { .. } => fresh && assistant.model == *model,
                    Thinking::Reasoning(_) | Thinking::ReasoningContent(_) => same_provider,
                }
                .then_some(Part::Thinking(thinking)),
                Block::Call(call) => {
                    let result =
                        results.iter().position(|result| result.call_id == call.id).map(|at| results.remove(at));
                    Some(Part::Call(Pair {
                        id: self.id(call, assistant.model == *model),
                        name: name(&call.name),
                        arguments: object(&call.arguments),
                        signature: call.signature.as_deref().filter(|_| trusted),
                        result: result.map_or(INTERRUPTED, |result| or(&result.text, "(no output)")),
                        failed: result.is_none_or(|result| result.failed),
                    }))
                }
            });
        }
        parts
    }

    /// Unique in the request, and in a form that this server takes.
    fn id(&mut self, call: &ToolCall, own: bool) -> String {
        let id = &call.id;
        let acceptable = match self.call.dialect.wire {
            // Some models go astray unless they see their own form, such as `functions.exec:0`.
            Wire::Chat | Wire::Ollama if own => !id.is_empty(),
            Wire::Responses if own => (1..=64).contains(&id.len()),
            _ if self.call.dialect.server == Server::Mistral => id.len() == 9 && id.chars().all(char::is_alphanumeric),
            _ => (1..=40).contains(&id.len()) && id.chars().all(is_plain),
        };
        let mut id = if acceptable { id.clone() } else { universal_id(fingerprint(id)) };
        while !self.ids.insert(id.clone()) {
            id = universal_id(fingerprint(&format!("{id}{}", self.ids.len())));
        }
        id
    }
}

/// Those before the assistant next speaks. A user's message among them ends up after them.
fn results_of(later: &[Message]) -> Vec<&ToolResult> {
    let round = later.iter().take_while(|message| !matches!(message, Message::Assistant(_)));
    round.filter_map(|message| if let Message::ToolResult(result) = message { Some(result) } else { None }).collect()
}

/// Nine letters and digits, which is the one form that every known server takes.
pub(super) fn universal_id(seed: u64) -> String {
    format!("c{:08x}", seed as u32)
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// A model can invent a tool name that its own API then refuses in the history.
fn name(written: &str) -> Cow<'_, str> {
    if (1..=64).contains(&written.len()) && written.chars().all(is_plain) {
        return written.into();
    }
    or(written, "unnamed").chars().take(64).map(|c| if is_plain(c) { c } else { '_' }).collect()
}

/// Servers parse old arguments, and would refuse the conversation for good over one bad call.
fn object(arguments: &str) -> Cow<'_, str> {
    match serde_json::from_str(arguments) {
        Ok(Value::Object(_)) => arguments.into(),
        _ if arguments.trim().is_empty() => "{}".into(),
        _ => format!("{{\"unreadable\":{}}}", Value::from(arguments)).into(),
    }
}

fn signatures(message: &Message) -> impl Iterator<Item = u64> {
    let blocks = if let Message::Assistant(assistant) = message { assistant.blocks.as_slice() } else { &[] };
    blocks.iter().filter_map(|block| match block {
        Block::Thinking(
            Thinking::Signed { signature, .. }
            | Thinking::Redacted { data: signature }
            | Thinking::Details(signature)
            | Thinking::Encrypted { content: signature, .. },
        )
        | Block::Call(ToolCall { signature: Some(signature), .. }) => Some(fingerprint(signature)),
        _ => None,
    })
}

/// The fingerprint of the newest sealed reasoning, if this call sends any.
pub(super) fn last_sealed(call: &Call) -> Option<u64> {
    let is_sealed = |part: &Part| match part {
        Part::Thinking(thinking) => !matches!(thinking, Thinking::Reasoning(_) | Thinking::ReasoningContent(_)),
        Part::Call(pair) => pair.signature.is_some(),
        Part::Text(_) => false,
    };
    let sends = mend(call).iter().any(|turn| matches!(turn, Turn::Assistant(parts) if parts.iter().any(is_sealed)));
    call.request.messages.iter().rev().flat_map(signatures).next().filter(|_| sends)
}
