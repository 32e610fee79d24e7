//! Reading stored conversations back.

use std::fmt::Write;

use serde_json::json;

use super::Gateway;
use super::control::Report;
use crate::store::Order;
use crate::store::transcript::{self, Entry};
use crate::types::{Message, SessionKey};

/// A report is built in memory, so it has a bound.
const SHOW_BYTES: usize = 1 << 20;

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
        let (mut entries, mut bytes) = (Vec::new(), 0);
        transcript::read(&self.store, key, 0, Order::NewestFirst, &mut |_, Entry { at, message }| {
            let (role, words) = readable(message);
            bytes += words.len();
            entries.push((at, role, words));
            entries.len() < last && bytes < SHOW_BYTES
        })?;
        if entries.is_empty() {
            return Err(format!("There is no conversation {key}. `peaclaw sessions list` shows those there are."));
        }
        let (mut text, mut messages) = (String::new(), Vec::new());
        for (at, role, words) in entries.into_iter().rev() {
            let _ = writeln!(text, "{role}: {words}\n");
            messages.push(json!({ "at_ms": at, "role": role, "text": words }));
        }
        Ok(Report::list(text, "", messages.into()))
    }
}

/// A message's role and words. Thinking is left out.
fn readable(message: Message) -> (&'static str, String) {
    match message {
        Message::User(text) => ("user", text),
        Message::ToolResult(result) => ("tool", result.text),
        Message::Assistant(reply) => {
            let calls = reply.calls().map(|call| format!("\n[{} {}]", call.name, call.arguments));
            ("assistant", (reply.text() + &calls.collect::<String>()).trim().to_owned())
        }
    }
}
