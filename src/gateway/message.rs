//! What peaclaw itself says: a message with buttons for a chat, or a report for the terminal.

use serde::Serialize;
use serde_json::{Value, json};

use crate::channel::{Button, Segment};
use crate::types::{redact, text};

const DETAILS_BYTES: usize = 12_000;
/// For a tool's result that peaclaw has put in the chat too.
pub const ALREADY_SEEN: &str = "They have already seen this, as a message of its own. Do not repeat or confirm it: add \
                                only what is new, and with nothing to add, answer NO_REPLY.";

#[derive(Clone, Debug, Default)]
pub struct ChatMessage {
    pub segments: Vec<Segment>,
    pub buttons: Vec<Button>,
    /// What its Details button shows.
    pub details: Vec<Segment>,
}

impl From<Vec<Segment>> for ChatMessage {
    fn from(segments: Vec<Segment>) -> Self {
        Self { segments, ..Self::default() }
    }
}

impl From<String> for ChatMessage {
    fn from(text: String) -> Self {
        Self::default().plain(text)
    }
}

impl From<&str> for ChatMessage {
    fn from(text: &str) -> Self {
        Self::default().plain(text)
    }
}

impl ChatMessage {
    pub fn plain(mut self, text: impl Into<String>) -> Self {
        self.segments.push(Segment::Plain(text.into()));
        self
    }

    /// For text that someone else chose, and on which the reader bases a decision.
    pub fn code(mut self, text: &str) -> Self {
        self.segments.push(Segment::Code(visible(text)));
        self
    }

    /// Goes on with another message.
    pub fn and(mut self, other: Self) -> Self {
        self.segments.extend(other.segments);
        self.buttons.extend(other.buttons);
        self.details.extend(other.details);
        self
    }

    /// A press runs `command`.
    pub fn button(mut self, label: impl Into<String>, command: impl Into<String>) -> Self {
        self.buttons.push(Button { label: label.into(), data: command.into() });
        self
    }

    /// Puts the exact thing, such as an error's text, a key or JSON, behind a Details button. Only the chat that gets the
    /// message can see it, and no model does. A long text loses its middle, and says so.
    pub fn details(mut self, exact: &str) -> Self {
        if !exact.trim().is_empty() {
            self.details
                .push(Segment::Code(text::clip(&visible(&redact::scrub_known(exact.trim_end())), DETAILS_BYTES)));
        }
        self
    }

    pub fn text(&self) -> String {
        plain_text(&self.segments)
    }

    /// With a line for each button, where none can be shown.
    pub fn spelled_out(&self) -> String {
        self.buttons.iter().fold(self.text(), |text, button| format!("{text}\n{}: {}", button.label, button.data))
    }

    /// For the model, which can name a button but not press it.
    pub fn with_labels(&self) -> String {
        self.buttons.iter().fold(self.text() + "\n", |text, button| format!("{text} [{}]", button.label))
    }

    /// For a terminal, which has no buttons.
    pub fn text_with_details(&self) -> String {
        plain_text(&[&self.segments[..], &self.details].concat())
    }
}

/// Code is marked line by line, so that it cannot pass for the text around it.
pub fn plain_text(message: &[Segment]) -> String {
    let lines = message.iter().map(|segment| match segment {
        Segment::Markdown(text) | Segment::Plain(text) => text.clone(),
        Segment::Code(code) => format!("  | {}", code.replace('\n', "\n  | ")),
    });
    redact::scrub_known(&lines.collect::<Vec<_>>().join("\n"))
}

/// Spells out every character that could hide or reorder what the owner is shown.
pub fn visible(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        let filler = matches!(c, '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}' | '\u{2800}');
        let is_mark = text::is_mark_on(&shown, c);
        if is_mark || matches!(c, '\n' | '\\' | '\'' | '"') || (c.escape_debug().len() == 1 && !filler) {
            shown.push(c);
        } else {
            shown.extend(c.escape_unicode());
        }
    }
    shown
}

/// The same facts for a person and for a program.
pub struct Report {
    pub text: String,
    pub json: Value,
}

impl Report {
    pub fn new(text: String, facts: impl Serialize) -> Self {
        Self { text, json: json!(facts) }
    }

    pub fn done(text: String) -> Self {
        Self { json: json!({ "done": text }), text }
    }

    pub fn list(lines: String, if_empty: &str, facts: impl Serialize) -> Self {
        Self::new(if lines.is_empty() { if_empty } else { lines.trim_end() }.to_owned(), facts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelled_out_and_ordinary_ones_are_not() {
        assert_eq!(visible("echo \"é 日本\" \\\n'x'"), "echo \"é 日本\" \\\n'x'");
        assert_eq!(visible("a\u{202e}b\r\u{1b}\u{200b}"), "a\\u{202e}b\\u{d}\\u{1b}\\u{200b}");
    }
}
