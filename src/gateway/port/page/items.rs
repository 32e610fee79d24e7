//! A transcript's entries as the page shows them.

use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::channel::{Button, Segment, outline};
use crate::gateway::db::Db;
use crate::gateway::inbox::{Input, Row};
use crate::gateway::message::plain_text;
use crate::gateway::outbox::MarkedAnswer;
use crate::schedule::checklist;
use crate::store::{Order, StoreError};
use crate::types::transcript::{ChatEvent, Entry, Form, Heard, Item as Stored, Origin, Role, Said, Shown};
use crate::types::{SessionKey, UnixMs, redact, text};

const STEP_BYTES: usize = 600;
/// An entry and what the page was sent of it are made together, so they are no further apart than this.
const TWIN_ENTRIES: u64 = 16;
const TWIN_TIME: Duration = Duration::from_secs(60);
const AT_ONCE: Duration = Duration::from_secs(5);

#[derive(Serialize)]
pub struct Item {
    /// Zero if it is not in the transcript.
    pub number: u64,
    pub at: UnixMs,
    pub kind: Role,
    /// The browser's id for a message of its own, or the number of an outbox row.
    id: Option<String>,
    /// In a group.
    by: Option<String>,
    #[serde(serialize_with = "as_outline")]
    pub body: Vec<Segment>,
    buttons: Vec<Button>,
    files: Vec<String>,
    calls: Vec<String>,
}

fn as_outline<S: Serializer>(body: &[Segment], to: S) -> Result<S::Ok, S::Error> {
    outline(body).serialize(to)
}

fn segment(kind: fn(String) -> Segment, words: &str) -> Vec<Segment> {
    if words.is_empty() { Vec::new() } else { vec![kind(redact::scrub_known(words))] }
}

impl Item {
    fn new(at: UnixMs, kind: Role, body: Vec<Segment>) -> Self {
        let (id, by, buttons, files, calls) = Default::default();
        Self { number: 0, at, kind, id, by, body, buttons, files, calls }
    }

    pub fn shown(at: UnixMs, Shown { row, message, buttons, file }: Shown) -> Self {
        Self { id: Some(row.to_string()), buttons, files: Vec::from_iter(file), ..Self::new(at, Role::Shown, message) }
    }

    /// A person's message that the transcript does not have yet.
    pub fn waiting(row: &Row) -> Option<Self> {
        let Input::Said { text, extras, .. } = &row.input else { return None };
        let files = extras.files.iter().map(|file| file.name.clone()).collect();
        let item = Self::new(row.at, Role::User, segment(Segment::Plain, text));
        (row.sent.form != Form::Composed).then(|| Self { id: extras.message.clone(), files, ..item })
    }

    /// `None` for what is only the model's to read.
    pub fn of(number: u64, entry: Entry) -> Option<Self> {
        let (at, kind, words) = (entry.sent(), entry.role(), entry.text());
        let new = |body| Self::new(at, kind, body);
        let item = match entry.item {
            _ if matches!(kind, Role::System | Role::Context | Role::Pictures) => return None,
            Stored::Event(ChatEvent::Shown(shown)) => Self::shown(at, shown),
            Stored::Heard(Heard { origin: Origin::File { path, .. }, .. }) => {
                Self { files: vec![path], ..new(Vec::new()) }
            }
            Stored::Heard(Heard { origin: Origin::Person(Said { by, in_group, id, .. }), .. }) => {
                Self { id, by: in_group.then_some(by.name), ..new(segment(Segment::Plain, &words)) }
            }
            Stored::ToolResult(_) => new(segment(Segment::Code, &text::clip(&redact::scrub(&words), STEP_BYTES))),
            Stored::Reply(reply) if reply.calls().next().is_some() => {
                let calls = reply.calls().map(|call| redact::scrub(&format!("{} {}", call.name, call.arguments)));
                let calls = calls.map(|call| text::clip(&call, STEP_BYTES)).collect();
                Self { kind: Role::Tool, calls, ..new(segment(Segment::Markdown, &words)) }
            }
            _ if matches!(kind, Role::Assistant | Role::Reminder) => {
                let answer = MarkedAnswer::parse(&checklist::alert(&words).filter(|it| it.trim() != "NO_REPLY")?);
                Self { files: answer.files, ..new(segment(Segment::Markdown, &answer.text)) }
            }
            _ => new(segment(Segment::Plain, &words)),
        };
        Some(Self { number, ..item })
    }

    /// Its words, or else its files.
    pub fn words(&self) -> String {
        if self.body.is_empty() { self.files.join("\n") } else { plain_text(&self.body) }
    }

    /// A chat is told of a failure at once, in plainer words than the transcript has.
    fn rewords(&self, failure: &Self) -> bool {
        failure.kind == Role::Failure
            && self.number > failure.number
            && self.at.apart(failure.at) < AT_ONCE
            && matches!(self.body.first(), Some(Segment::Plain(_)))
    }

    /// Whether peaclaw or the model said it, on whichever channel.
    fn is_said(&self) -> bool {
        matches!(self.kind, Role::Assistant | Role::Notice | Role::Reminder | Role::Stop | Role::Failure)
    }
}

/// A message from family has its sender on a line of its own, and its entry does not.
fn in_one_line(words: &str) -> String {
    words.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The entries numbered from `from` and below `to`. What was said on the page is there twice, and the copy that has
/// the buttons and the whole text stands for both.
pub fn read(db: &Db, session: &SessionKey, from: u64, to: u64) -> Result<Vec<Item>, StoreError> {
    let mut items = Vec::new();
    db.entries(session, from.saturating_sub(TWIN_ENTRIES), Order::OldestFirst, &mut |number, entry| {
        items.extend(Item::of(number, entry));
        number < to.saturating_add(TWIN_ENTRIES)
    })?;
    let mut twins = Vec::new();
    for (place, said) in items.iter().enumerate().filter(|(_, item)| item.is_said()) {
        let words = said.words();
        let start = in_one_line(text::head(words.lines().next().unwrap_or_default(), 80));
        let is_twin = |(other, shown): &(usize, &Item)| {
            shown.kind == Role::Shown
                && shown.number.abs_diff(said.number) <= TWIN_ENTRIES
                && shown.at.apart(said.at) < TWIN_TIME
                && twins.iter().all(|(_, taken)| taken != other)
                && (in_one_line(&shown.words()).contains(&start) || shown.rewords(said))
        };
        let nearest = items.iter().enumerate().filter(is_twin).min_by_key(|(other, _)| other.abs_diff(place));
        twins.extend(nearest.map(|(other, _)| (place, other)));
    }
    for (said, shown) in twins {
        items[shown].kind = std::mem::replace(&mut items[said].kind, Role::Context);
    }
    items.retain(|item| item.kind != Role::Context && (from..to).contains(&item.number));
    Ok(items)
}
