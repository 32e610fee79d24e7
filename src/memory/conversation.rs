//! One session's past as a collection: what was said and done, in pages that are named by their numbers.
//!
//! Tools' results are left out. A fetched page is no memory, and a search must not find its own hits.

use std::fmt::Write;
use std::io::{self, Cursor};
use std::ops::Range;

use jiff::tz::TimeZone;
use serde_json::Value;

use super::collection::{Collection, Opened, Part};
use super::dates::Day;
use super::disk::hash_numbers;
use super::words;
use crate::store::{Order, Store, transcript};
use crate::types::transcript::{ChatEvent, Entry, Item, MEANWHILE, Origin};
use crate::types::{SessionKey, SessionKind, ToolCall, text};

pub const PAGE_ENTRIES: u64 = 32;
/// Goes up when a page is worded differently, since the index holds places in it.
const WORDING: u64 = 3;
const MESSAGE_BYTES: usize = 24 << 10;
const DEED_BYTES: usize = 300;

pub struct Conversation {
    label: String,
    store: Store,
    session: SessionKey,
    zone: TimeZone,
    /// The numbers of the entries.
    entries: Range<u64>,
    /// Differs if the numbers have come to mean other entries.
    edition: u64,
}

impl Conversation {
    pub fn label_of(session: &SessionKey) -> String {
        format!("the conversation {session}")
    }

    /// It ends before the turn in progress, if there is one: the best match for a question would be the question.
    pub fn new(store: &Store, session: &SessionKey, zone: TimeZone) -> io::Result<Self> {
        let first = |wanted: &dyn Fn(&Entry) -> bool| transcript::find(store, session, 0, Order::OldestFirst, wanted);
        let start = first(&|_| true)?.map_or(0, |(number, _)| number);
        let lasting = first(&|entry| !entry.is_event())?.map_or((0, 0), |(number, entry)| (number, entry.at.0));
        let (mut end, mut in_turn) = (None, false);
        transcript::read(store, session, 0, Order::NewestFirst, &mut |number, entry| {
            let is_over = match &entry.item {
                Item::Reply(answer) => answer.calls().next().is_none(),
                Item::Event(event) => matches!(event, ChatEvent::Stopped | ChatEvent::Failed(_)),
                _ => false,
            };
            if !in_turn && (is_over || entry.is_event()) {
                end.get_or_insert(number + 1);
                return !is_over;
            }
            (end, in_turn) = (Some(number), true);
            !entry.begins_exchange()
        })?;
        let (entries, edition) = (start..end.unwrap_or(start), hash_numbers(&[WORDING, lasting.0, lasting.1 as u64]));
        Ok(Self {
            label: Self::label_of(session),
            store: store.clone(),
            session: session.clone(),
            zone,
            entries,
            edition,
        })
    }

    fn page(&self, page: u64) -> Range<u64> {
        let start = page.saturating_mul(PAGE_ENTRIES);
        start.max(self.entries.start)..start.saturating_add(PAGE_ENTRIES).min(self.entries.end)
    }

    fn entries_of(&self, name: &str) -> Option<Range<u64>> {
        Some(self.page(name.parse().ok()?)).filter(|entries| !entries.is_empty())
    }
}

impl Collection for Conversation {
    fn label(&self) -> &str {
        &self.label
    }

    fn list(&self, visit: &mut dyn FnMut(&str, u64) -> io::Result<()>) -> io::Result<()> {
        for page in self.entries.start / PAGE_ENTRIES..self.entries.end.div_ceil(PAGE_ENTRIES) {
            let entries = self.page(page);
            // A turn stores its entries after any event that came meanwhile, so a page that was full can still change.
            let settled = self.entries.end.min(entries.end + PAGE_ENTRIES / 4);
            // It changes again while its events make way for later ones.
            let first = page * PAGE_ENTRIES;
            let aged = self.entries.end.saturating_sub(transcript::EVENTS_LAST_FOR).clamp(first, first + PAGE_ENTRIES);
            if !entries.is_empty() {
                visit(&page.to_string(), hash_numbers(&[self.edition, settled, aged]))?;
            }
        }
        Ok(())
    }

    fn holds(&self, name: &str) -> bool {
        self.entries_of(name).is_some()
    }

    /// An exchange is one part, so that a question and its answer are found together.
    fn open(&self, name: &str) -> io::Result<Opened> {
        let entries = self.entries_of(name).ok_or(io::ErrorKind::NotFound)?;
        let (mut page, mut parts, mut lines_before, mut begins) = (String::new(), Vec::<Part>::new(), 0, true);
        transcript::read(&self.store, &self.session, entries.start, Order::OldestFirst, &mut |number, entry| {
            let said = text::clip(remembered(&entry).trim(), MESSAGE_BYTES);
            begins |= entry.begins_exchange() || entry.is_event();
            if said.is_empty() || !entries.contains(&number) {
                return number + 1 < entries.end;
            }
            if std::mem::take(&mut begins) {
                let at = entry.sent();
                let _ = writeln!(page, "[{}]", at.display(&self.zone));
                lines_before += 1;
                let (bytes, day) = (page.len() as u64..0, Day::of(at, &self.zone));
                parts.push(Part { bytes, lines_before, day, at, ..Part::default() });
            }
            page.extend([&said, "\n"]);
            lines_before += 1 + said.matches('\n').count() as u32;
            if let Some(part) = parts.last_mut() {
                part.bytes.end = page.len() as u64;
                part.entries.push((number, part.bytes.end));
                if self.session.kind() == SessionKind::Group {
                    part.speakers.extend(speakers(&entry).map(words::speaker));
                }
            }
            number + 1 < entries.end
        })?;
        Ok(Opened { text: Box::new(Cursor::new(page)), parts })
    }

    fn title<'a>(&self, _: &'a str) -> &'a str {
        ""
    }
}

/// Empty for what is no memory.
fn remembered(entry: &Entry) -> String {
    let by = |speaker: &str, said: &str| match said.trim() {
        "" => String::new(),
        said => format!("{speaker}: {said}\n"),
    };
    match &entry.item {
        Item::Heard(heard) => match &heard.origin {
            Origin::Person(said) => {
                let name = if said.in_group { text::line(&said.by.name, 64) } else { "User".to_owned() };
                let quoted = said.quoted.as_ref().map(|it| format!(" (in reply to: {})", text::line(it, 1000)));
                by(&name, &(heard.text.clone() + &quoted.unwrap_or_default()))
            }
            Origin::Verbatim => by("User", &entry.text()),
            Origin::System(_) => by("System", &heard.text),
            Origin::File { .. } => by("File", &entry.text()),
            Origin::Context => overheard(&heard.text).to_owned(),
            Origin::Recalled => String::new(),
        },
        Item::Reply(answer) => by("Assistant", &answer.text()) + &answer.calls().filter_map(deed).collect::<String>(),
        Item::ToolResult(result) if result.failed => "A call failed.".to_owned(),
        Item::Event(ChatEvent::Reminder(said)) => by("Scheduled", said),
        Item::Event(ChatEvent::Posted(said)) => by("Assistant", said),
        Item::Event(ChatEvent::Relayed(said)) => by("Family", said),
        Item::ToolResult(_) | Item::Pictures(_) | Item::Event(_) => String::new(),
    }
}

/// What people wrote in a group between two turns.
fn overheard(context: &str) -> &str {
    context.strip_prefix(MEANWHILE.0).map_or("", |lines| lines.trim_end().trim_end_matches(MEANWHILE.1))
}

/// Of a file, only its path is kept: a note that is deleted must not live on here.
fn deed(call: &ToolCall) -> Option<String> {
    fn values(value: &Value, all: &mut String) {
        match value {
            Value::Object(fields) => match fields.get("path").or(fields.get("file_path")) {
                Some(path) => values(path, all),
                None => fields.values().for_each(|field| values(field, all)),
            },
            Value::Array(items) => items.iter().for_each(|item| values(item, all)),
            Value::String(text) if text.starts_with("*** Begin Patch") => {
                all.extend(text.lines().filter_map(|line| line.strip_prefix("***")?.split_once("File:")).map(|it| it.1))
            }
            Value::String(text) => all.extend([" ", text]),
            Value::Number(number) => drop(write!(all, " {number}")),
            Value::Null | Value::Bool(_) => {}
        }
    }
    let (arguments, mut all) = (serde_json::from_str::<Value>(&call.arguments).ok()?, String::new());
    // A tool whose schema was not sent is named in the arguments.
    let names = [call.name.as_str(), arguments["name"].as_str().unwrap_or_default()];
    if names.iter().any(|name| name.starts_with("memory_") || *name == "forget") {
        return None;
    }
    values(&arguments, &mut all);
    Some(format!("Called {}: {}\n", call.name, text::line(&all, DEED_BYTES)))
}

/// Their ids. Where only wording was stored, they stand in it as `Name (id):`, or as OpenClaw wrote them.
fn speakers(entry: &Entry) -> impl Iterator<Item = &str> {
    let worded = match &entry.item {
        Item::Heard(heard) if heard.origin == Origin::Verbatim => &heard.text,
        Item::Heard(heard) if heard.origin == Origin::Context => overheard(&heard.text),
        _ => "",
    };
    let ids = worded.lines().filter_map(|line| match line.trim().strip_prefix("\"sender_id\": \"") {
        Some(rest) => Some(rest.split_once('"')?.0),
        None => Some(line.split_once("):")?.0.rsplit_once(" (")?.1),
    });
    ids.chain(entry.sender().map(|sender| sender.id.as_str()))
}
