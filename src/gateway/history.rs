//! Reading stored conversations back, and deleting them.

use std::fmt::Write;

use serde_json::{Value, json};

use super::message::Report;
use super::state::State;
use crate::store::transcript::Entry;
use crate::store::{Order, StoreError};
use crate::types::{Enclosure, Message, SessionKey, ToolCall};

const PAGE_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("There is no conversation {0}. `peaclaw sessions list` shows those there are.")]
    Unknown(SessionKey),
    #[error("{0} is at work. Wait for its answer, or send /stop there first.")]
    AtWork(SessionKey),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub fn list(state: &State) -> Result<Report, HistoryError> {
    let (mut text, mut sessions) = (String::new(), Vec::new());
    for key in state.db.sessions()? {
        let Some((number, last)) = state.db.last_entry(&key)? else { continue };
        let _ = writeln!(text, "{}  {:>5} messages  {key}", last.display(&state.settings().timezone), number + 1);
        sessions.push(json!({ "key": key, "messages": number + 1, "updated_ms": last }));
    }
    Ok(Report::list(text, "There are no conversations yet.", sessions))
}

pub fn newest_messages(
    state: &State,
    key: &SessionKey,
    last: usize,
    room: usize,
    with_tools: bool,
) -> Result<Report, HistoryError> {
    let (mut entries, mut bytes) = (Vec::new(), 0);
    state.db.entries(key, 0, Order::NewestFirst, &mut |_, Entry { at, message }| {
        if !with_tools && matches!(message, Message::ToolResult(_)) {
            return true;
        }
        let (role, words) = readable(message);
        bytes += words.len();
        entries.push((at, role, words));
        entries.len() < last && bytes < room
    })?;
    if entries.is_empty() {
        return Err(HistoryError::Unknown(key.clone()));
    }
    let (mut text, mut messages) = (String::new(), Vec::new());
    for (at, role, words) in entries.into_iter().rev() {
        let _ = writeln!(text, "{role}: {words}\n");
        messages.push(json!({ "at_ms": at, "role": role, "text": words }));
    }
    Ok(Report::list(text, "", messages))
}

/// The number of the next page's first entry, or an empty line at the end, and then a line of JSON for each entry.
pub fn export_page(state: &State, key: &SessionKey, from: u64) -> Result<Report, HistoryError> {
    let (mut lines, mut next) = (String::new(), String::new());
    state.db.entries(key, from, Order::OldestFirst, &mut |number, entry| {
        if lines.len() >= PAGE_BYTES {
            next = number.to_string();
            return false;
        }
        let _ = writeln!(lines, "{}", exported(number, entry));
        true
    })?;
    if from == 0 && lines.is_empty() {
        return Err(HistoryError::Unknown(key.clone()));
    }
    Ok(Report { text: format!("{next}\n{lines}"), json: Value::Null })
}

pub fn delete(state: &State, key: &SessionKey) -> Result<String, HistoryError> {
    if state.subagents.is_at_work(key) {
        return Err(HistoryError::AtWork(key.clone()));
    }
    state.db.last_entry(key)?.ok_or_else(|| HistoryError::Unknown(key.clone()))?;
    for child in state.db.sessions()?.iter().filter(|other| other.descends_from(key)) {
        state.retention.erase(child)?;
    }
    state.retention.erase(key)?;
    state.db.shrink();
    tracing::info!(audit = "deletion", session = %key, "deleted a conversation");
    Ok(format!("Deleted {key}."))
}

fn exported(number: u64, Entry { at, message }: Entry) -> Value {
    let mut line = match message {
        Message::User(text) => json!({ "role": "user", "text": text }),
        Message::Enclosed(files) => json!({ "role": "files", "text": paths(&files) }),
        Message::ToolResult(result) => {
            json!({ "role": "tool", "text": result.text, "call_id": result.call_id, "failed": result.failed })
        }
        Message::Assistant(reply) => {
            let call = |call: &ToolCall| json!({ "id": call.id, "name": call.name, "arguments": call.arguments });
            let calls: Value = reply.calls().map(call).collect();
            json!({ "role": "assistant", "text": reply.text(), "model": reply.model.to_string(), "calls": calls })
        }
    };
    (line["number"], line["at_ms"]) = (number.into(), at.0.into());
    line
}

fn paths(files: &[Enclosure]) -> String {
    files.iter().map(|file| file.path.as_str()).collect::<Vec<_>>().join("\n")
}

/// A message's role and words. Thinking is left out.
fn readable(message: Message) -> (&'static str, String) {
    match message {
        Message::User(text) => ("user", text),
        Message::Enclosed(files) => ("files", paths(&files)),
        Message::ToolResult(result) => ("tool", result.text),
        Message::Assistant(reply) => {
            let calls = reply.calls().map(|call| format!("\n[{} {}]", call.name, call.arguments));
            ("assistant", (reply.text() + &calls.collect::<String>()).trim().to_owned())
        }
    }
}
