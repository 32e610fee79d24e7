//! Reading stored conversations back, and deleting them.

use std::fmt::Write;
use std::rc::Rc;

use serde_json::{Value, json};

use super::Gateway;
use super::control::Report;
use crate::store::Order;
use crate::store::transcript::{self, Entry};
use crate::types::{Enclosure, Message, SessionKey, ToolCall};

/// A report is built in memory, so it has a bound.
const SHOW_BYTES: usize = 1 << 20;
const PAGE_BYTES: usize = 256 << 10;

impl Gateway {
    pub(super) fn list_sessions(&self) -> Result<Report, String> {
        let (mut text, mut sessions) = (String::new(), Vec::new());
        for key in transcript::sessions(&self.store)? {
            let Some((number, last)) = transcript::last(&self.store, &key)? else { continue };
            let _ = writeln!(text, "{}  {:>5} messages  {key}", last.at.display(&self.settings().timezone), number + 1);
            sessions.push(json!({ "key": key, "messages": number + 1, "updated_ms": last.at }));
        }
        Ok(Report::list(text, "There are no conversations yet.", sessions.into()))
    }

    pub(super) fn show_session(&self, key: &SessionKey, last: usize) -> Result<Report, String> {
        self.newest_messages(key, last, SHOW_BYTES, true)
    }

    pub(super) fn newest_messages(
        &self,
        key: &SessionKey,
        last: usize,
        room: usize,
        with_tools: bool,
    ) -> Result<Report, String> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        transcript::read(&self.store, key, 0, Order::NewestFirst, &mut |_, Entry { at, message }| {
            if !with_tools && matches!(message, Message::ToolResult(_)) {
                return true;
            }
            let (role, words) = readable(message);
            bytes += words.len();
            entries.push((at, role, words));
            entries.len() < last && bytes < room
        })?;
        if entries.is_empty() {
            return Err(unknown(key));
        }
        let (mut text, mut messages) = (String::new(), Vec::new());
        for (at, role, words) in entries.into_iter().rev() {
            let _ = writeln!(text, "{role}: {words}\n");
            messages.push(json!({ "at_ms": at, "role": role, "text": words }));
        }
        Ok(Report::list(text, "", messages.into()))
    }

    /// The number of the next page's first entry, or an empty line at the end, and then a line of JSON for each entry.
    pub(super) fn export_page(&self, key: &SessionKey, from: u64) -> Result<Report, String> {
        let (mut lines, mut next) = (String::new(), String::new());
        transcript::read(&self.store, key, from, Order::OldestFirst, &mut |number, entry| {
            if lines.len() >= PAGE_BYTES {
                next = number.to_string();
                return false;
            }
            let _ = writeln!(lines, "{}", exported(number, entry));
            true
        })?;
        if from == 0 && lines.is_empty() {
            return Err(unknown(key));
        }
        Ok(Report { text: format!("{next}\n{lines}"), json: Value::Null })
    }

    pub(super) fn delete_session(self: &Rc<Self>, key: &SessionKey) -> Result<String, String> {
        if self.is_busy(key) {
            return Err(format!("{key} is at work. Wait for its answer, or send /stop there first."));
        }
        transcript::last(&self.store, key)?.ok_or_else(|| unknown(key))?;
        for child in transcript::sessions(&self.store)?.iter().filter(|other| other.descends_from(key)) {
            self.erase(child)?;
        }
        self.erase(key)?;
        self.store.shrink();
        tracing::info!(audit = "deletion", session = %key, "deleted a conversation");
        Ok(format!("Deleted {key}."))
    }
}

fn unknown(key: &SessionKey) -> String {
    format!("There is no conversation {key}. `peaclaw sessions list` shows those there are.")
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
