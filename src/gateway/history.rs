//! Reading stored conversations back, and deleting them.

use std::fmt::Write;

use serde::Serialize;
use serde_json::{Value, json};

use super::message::Report;
use super::state::State;
use crate::store::{Order, StoreError};
use crate::types::transcript::{Entry, Item, Role};
use crate::types::{Sender, SessionKey, SessionKind, ToolCall, UnixMs, text};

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
    shows: &dyn Fn(Role) -> bool,
) -> Result<Report, HistoryError> {
    let (mut lines, mut bytes) = (Vec::new(), 0);
    state.db.entries(key, 0, Order::NewestFirst, &mut |number, entry| {
        let mut line = Line::of(number, &entry);
        if shows(line.role) {
            let calls =
                line.calls.take().into_iter().flatten().map(|call| format!("\n[{} {}]", call.name, call.arguments));
            line.text = (line.text + &calls.collect::<String>()).trim().to_owned();
            bytes += line.text.len();
            lines.push(line);
        }
        lines.len() < last && bytes < room
    })?;
    if lines.is_empty() {
        return Err(HistoryError::Unknown(key.clone()));
    }
    lines.reverse();
    let shown = |line: &Line| {
        let name = line.sender.as_ref().filter(|_| key.kind() == SessionKind::Group);
        let name = name.map(|sender| format!(" {}", text::line(&sender.name, 64))).unwrap_or_default();
        format!("{}{name}: {}\n\n", line.role, line.text)
    };
    Ok(Report::list(lines.iter().map(shown).collect(), "", lines))
}

/// The number of the next page's first entry, or an empty line at the end, and then a line of JSON for each entry.
pub fn export_page(state: &State, key: &SessionKey, from: u64) -> Result<Report, HistoryError> {
    let (mut lines, mut next) = (String::new(), String::new());
    state.db.entries(key, from, Order::OldestFirst, &mut |number, entry| {
        if lines.len() >= PAGE_BYTES {
            next = number.to_string();
            return false;
        }
        let _ = writeln!(lines, "{}", json!(Line::of(number, &entry)));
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

/// An entry for programs. Thinking is left out.
#[derive(Serialize)]
struct Line {
    number: u64,
    at_ms: UnixMs,
    sent_ms: UnixMs,
    role: Role,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender: Option<Sender>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<Vec<Call>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failed: Option<bool>,
}

#[derive(Serialize)]
struct Call {
    id: String,
    name: String,
    arguments: String,
}

impl Line {
    fn of(number: u64, entry: &Entry) -> Self {
        let reply = if let Item::Reply(reply) = &entry.item { Some(reply) } else { None };
        let result = if let Item::ToolResult(result) = &entry.item { Some(result) } else { None };
        let call = |ToolCall { id, name, arguments, .. }| Call { id, name, arguments };
        Self {
            number,
            at_ms: entry.at,
            sent_ms: entry.sent(),
            role: entry.role(),
            text: entry.text(),
            sender: entry.sender().cloned(),
            model: reply.map(|reply| reply.model.to_string()),
            calls: reply.map(|reply| reply.calls().cloned().map(call).collect()),
            call_id: result.map(|result| result.call_id.clone()),
            failed: result.map(|result| result.failed),
        }
    }
}
