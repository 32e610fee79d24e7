//! What a chore's model is shown of a transcript. What it is not shown cannot steer it.

use std::fmt::Write;

use crate::agent::is_worth_noting;
use crate::gateway::state::State;
use crate::gateway::turn::{is_forward, is_person, own_words};
use crate::store::{Order, StoreError};
use crate::types::transcript::{ChatEvent, Entry, Form, Heard, Item, Origin};
use crate::types::{SessionKey, text};

const MESSAGE_BYTES: usize = 4000;
/// A message this short may make sense only beside the question that it answers.
const SHORT_BYTES: usize = 80;
const QUESTION_BYTES: usize = 800;
const ARGUMENT_BYTES: usize = 1000;
const RESULT_BYTES: usize = 600;
/// Of a longer record, the newest is kept.
const RECORD_BYTES: usize = 256 << 10;

/// Picks people's own words out of entries that it is shown in order.
#[derive(Default)]
struct Listener {
    /// Who sent the message that any files belong to, unless some of it may be another's.
    speaker: Option<String>,
    has_doubt: bool,
}

impl Listener {
    /// Who said what: typed or spoken to the assistant, and not forwarded, quoted or attached.
    fn hear(&mut self, entry: &Entry) -> Option<(String, String)> {
        let Item::Heard(part @ Heard { origin, text, joins }) = &entry.item else { return None };
        if !joins {
            *self = Self::default();
        }
        let words = match origin {
            Origin::Person(said) => {
                let is_own = said.form == Form::Addressed && is_person(&said.by) && !is_forward(text);
                self.has_doubt |= !is_own;
                let name = if said.by.id == "local" { "The owner" } else { &said.by.name };
                self.speaker = is_own.then(|| text::line(name, 64));
                own_words(part)?
            }
            Origin::File { is_speech: true, .. } if !self.has_doubt => text.clone(),
            _ => return None,
        };
        let words = text::line(&text::clip(&words, MESSAGE_BYTES), usize::MAX);
        self.speaker.clone().zip(Some(words).filter(|words| !words.is_empty()))
    }
}

fn keep_bound(record: &mut String) {
    if record.len() > 2 * RECORD_BYTES {
        *record = text::tail(record, RECORD_BYTES).to_owned();
    }
}

/// People's own words from entry `from` on, or nothing if none are worth noting. With the number after the last turn's.
/// If no stranger has had the model's ear, it `is_unmixed`, and a short answer comes with the model's question.
pub fn said(state: &State, session: &SessionKey, from: u64, mut is_unmixed: bool) -> Result<(String, u64), StoreError> {
    let (zone, mut listener) = (&state.settings().timezone, Listener::default());
    let (mut record, mut end, mut is_worth_it) = (String::new(), from, false);
    let mut asked = String::new();
    state.db.entries(session, from, Order::OldestFirst, &mut |number, entry| {
        is_unmixed &= !matches!(entry.item, Item::Event(ChatEvent::Relayed(_)));
        if let Item::Reply(reply) = &entry.item {
            asked = reply.text();
        }
        if let Some((name, words)) = listener.hear(&entry) {
            let asked = std::mem::take(&mut asked);
            if is_unmixed && words.len() <= SHORT_BYTES && asked.contains(['?', '？', '؟']) {
                let asked = text::line(&text::clip(&asked, QUESTION_BYTES), usize::MAX);
                let _ = writeln!(record, "The assistant asked: {asked}");
            }
            is_worth_it |= is_worth_noting(&words);
            let _ = writeln!(record, "[{}] {name}: {words}", entry.sent().display(zone));
            keep_bound(&mut record);
        }
        end = if entry.is_event() { end } else { number + 1 };
        true
    })?;
    Ok((if is_worth_it { record } else { String::new() }, end))
}

/// What was asked and done. After a stranger's text, only the owner's words, the calls and whether they worked.
pub fn work(state: &State, session: &SessionKey, from: u64, has_strangers_text: bool) -> Result<String, StoreError> {
    let (mut record, mut listener) = (String::new(), Listener::default());
    state.db.entries(session, from, Order::OldestFirst, &mut |_, entry| {
        let shown =
            |words: &str| if has_strangers_text { "(not shown)".to_owned() } else { text::clip(words, RESULT_BYTES) };
        let _ = match (listener.hear(&entry), &entry.item) {
            (Some((_, words)), _) => writeln!(record, "Owner: {words}"),
            (_, Item::ToolResult(result)) => {
                writeln!(record, "{}: {}", if result.failed { "Failed" } else { "Result" }, shown(&result.text))
            }
            (_, Item::Reply(reply)) if reply.calls().next().is_none() => {
                writeln!(record, "Assistant: {}", shown(&reply.text()))
            }
            (_, Item::Reply(reply)) => reply.calls().try_for_each(|call| {
                writeln!(record, "Call: {} {}", call.name, text::clip(&call.arguments, ARGUMENT_BYTES))
            }),
            _ => Ok(()),
        };
        record.len() < RECORD_BYTES
    })?;
    Ok(record)
}
