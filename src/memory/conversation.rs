//! One session's past as a collection: what the user and the assistant said, in pages.
//!
//! Tools' results are left out. A fetched page is no memory, and a search must not find its own hits.

use std::fmt::Write;
use std::io::{self, Cursor};
use std::ops::Range;

use super::collection::{Collection, Text};
use super::disk::hash_numbers;
use crate::store::{Order, Store, transcript};
use crate::types::transcript::{Entry, Item, Origin, without_news};
use crate::types::{SessionKey, SessionKind, text};

const PAGE_ENTRIES: u64 = 32;
/// Goes up when a page is worded differently, since the index holds places in it.
const WORDING: u64 = 2;
const MESSAGE_BYTES: usize = 24 << 10;

pub struct Conversation {
    label: String,
    store: Store,
    session: SessionKey,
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
    pub fn new(store: &Store, session: &SessionKey) -> io::Result<Self> {
        let first = transcript::find(store, session, 0, Order::OldestFirst, &|entry| !entry.is_event())?;
        let (start, at) = first.map_or((0, 0), |(number, entry)| (number, entry.at.0));
        let (mut entries, edition) = (start..start, hash_numbers(&[WORDING, start, at as u64]));
        let mut in_turn = false;
        transcript::read(store, session, 0, Order::NewestFirst, &mut |number, entry| {
            match &entry.item {
                Item::Reply(answer) if !in_turn && answer.calls().next().is_none() => entries.end = number + 1,
                Item::Event(_) => return true,
                _ if entry.begins_exchange() => entries.end = number,
                _ => {
                    in_turn = true;
                    return true;
                }
            }
            false
        })?;
        Ok(Self { label: Self::label_of(session), store: store.clone(), session: session.clone(), entries, edition })
    }

    /// A topic or a job is searched together with its private chat, so their pages need different names.
    fn prefix(&self) -> &'static str {
        match self.session.kind() {
            SessionKind::PrivateTopic => "topic/",
            SessionKind::Job | SessionKind::SharedByJobs => "job/",
            _ => "conversation/",
        }
    }

    fn page(&self, page: u64) -> Range<u64> {
        let start = page.saturating_mul(PAGE_ENTRIES);
        start.max(self.entries.start)..start.saturating_add(PAGE_ENTRIES).min(self.entries.end)
    }

    fn entries_of(&self, name: &str) -> Option<Range<u64>> {
        Some(self.page(name.strip_prefix(self.prefix())?.parse().ok()?)).filter(|entries| !entries.is_empty())
    }
}

impl Collection for Conversation {
    fn label(&self) -> &str {
        &self.label
    }

    fn list(&self, visit: &mut dyn FnMut(&str, u64) -> io::Result<()>) -> io::Result<()> {
        for page in self.entries.start / PAGE_ENTRIES..self.entries.end.div_ceil(PAGE_ENTRIES) {
            let entries = self.page(page);
            if !entries.is_empty() {
                visit(&format!("{}{page}", self.prefix()), hash_numbers(&[self.edition, entries.end]))?;
            }
        }
        Ok(())
    }

    fn holds(&self, name: &str) -> bool {
        self.entries_of(name).is_some()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn Text>> {
        let entries = self.entries_of(name).ok_or(io::ErrorKind::NotFound)?;
        let mut page = String::new();
        transcript::read(&self.store, &self.session, entries.start, Order::OldestFirst, &mut |number, entry| {
            if let Some((speaker, said)) = remembered(&entry).filter(|_| entries.contains(&number))
                && !said.trim().is_empty()
            {
                writeln!(page, "{speaker}{}\n", text::clip(said.trim(), MESSAGE_BYTES)).ok();
            }
            number + 1 < entries.end
        })?;
        Ok(Box::new(Cursor::new(page)))
    }

    fn title<'a>(&self, _: &'a str) -> &'a str {
        ""
    }
}

/// A heading keeps a question and its answer in one passage.
fn remembered(entry: &Entry) -> Option<(&'static str, String)> {
    match &entry.item {
        Item::Heard(heard) => match heard.origin {
            Origin::Person(_) | Origin::System(_) => Some(("# User\n", heard.wording().into_owned())),
            Origin::Verbatim => Some(("# User\n", without_news(&heard.text).to_owned())),
            Origin::File { .. } => Some(("File: ", entry.text())),
            Origin::Context => None,
        },
        Item::Reply(answer) => Some(("Assistant: ", answer.text())),
        Item::ToolResult(_) | Item::Pictures(_) | Item::Event(_) => None,
    }
}
