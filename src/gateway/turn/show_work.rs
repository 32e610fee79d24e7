//! What `/verbose` and `/reasoning` show.

use crate::gateway::sessions::{ChatOptions, Verbosity};
use crate::gateway::watcher::Event;
use crate::types::{Block, Message, Thinking, redact, text};

const CALL_BYTES: usize = 200;
const RESULT_BYTES: usize = 500;
/// Each note stays within one message.
const NOTE_BYTES: usize = 3800;

/// What to show of a turn's work, before its answer.
pub fn notes(options: ChatOptions, turn: &[Message]) -> Vec<Event> {
    let (mut thoughts, mut work) = (String::new(), String::new());
    for message in turn {
        let blocks = match message {
            Message::Assistant(reply) => reply.blocks.as_slice(),
            Message::ToolResult(result) if options.verbosity == Verbosity::Results => {
                work += &format!("→ {}\n", text::clip(redact::scrub(&result.text).trim(), RESULT_BYTES));
                continue;
            }
            _ => continue,
        };
        for block in blocks {
            match block {
                Block::Call(call) if options.verbosity != Verbosity::Off => {
                    let call = redact::scrub(&format!("{} {}", call.name, call.arguments));
                    work += &format!("⚙ {}\n", text::line(&call, CALL_BYTES));
                }
                Block::Thinking(
                    Thinking::Signed { text, .. }
                    | Thinking::Encrypted { summary: text, .. }
                    | Thinking::Reasoning(text)
                    | Thinking::ReasoningContent(text),
                ) if options.shows_reasoning && !text.trim().is_empty() => thoughts.extend([text.trim(), "\n\n"]),
                _ => {}
            }
        }
    }
    let notes = [("Reasoning:\n", redact::scrub_known(&thoughts)), ("", work)].into_iter();
    let note = |(title, text): (&str, String)| Event::Note(format!("{title}{}", text::clip(text.trim(), NOTE_BYTES)));
    notes.filter(|(_, text)| !text.is_empty()).map(note).collect()
}
