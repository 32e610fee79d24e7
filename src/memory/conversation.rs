//! One session's past as a shelf: what the user and the assistant said, in pages.
//!
//! Tools' results are left out. A fetched page is no memory, and a search must not find its own hits.

use std::fmt::Write;
use std::io::{self, Cursor};
use std::ops::Range;

use super::disk::hash_numbers;
use super::shelf::{Shelf, Text};
use crate::store::transcript::{self, Entry};
use crate::store::{Order, Store};
use crate::types::{Message, SessionKey, SessionKind, text};

const PAGE_ENTRIES: u64 = 32;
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
        let (mut entries, mut edition) = (0..0, 0);
        read(store, session, 0, Order::OldestFirst, &mut |number, entry| {
            entries = number..number;
            edition = hash_numbers(&[number, entry.at.0 as u64]);
            false
        })?;
        let mut in_turn = false;
        read(store, session, 0, Order::NewestFirst, &mut |number, entry| {
            match entry.message {
                Message::Assistant(answer) if !in_turn && answer.calls().next().is_none() => entries.end = number + 1,
                Message::User(_) => entries.end = number,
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

impl Shelf for Conversation {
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
        read(&self.store, &self.session, entries.start, Order::OldestFirst, &mut |number, entry| {
            // The heading keeps a question and its answer in one passage.
            let (speaker, said) = match entry.message {
                Message::User(said) => ("# User\n", without_files(&said).to_owned()),
                Message::Assistant(answer) => ("Assistant: ", answer.text()),
                Message::ToolResult(_) | Message::Enclosed(_) => ("", String::new()),
            };
            if entries.contains(&number) && !said.trim().is_empty() {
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

/// A message without the changed files that the agent put before it. A note that is deleted must not live on here.
fn without_files(mut message: &str) -> &str {
    while let Some((first_line, rest)) = message.strip_prefix('[').and_then(|message| message.split_once('\n')) {
        let end = first_line.strip_suffix(" now reads:]").map(|name| format!("\n[End of {name}]\n\n"));
        let Some((_, after)) = end.and_then(|end| rest.split_once(&end)) else { break };
        message = after;
    }
    message
}

fn read(
    store: &Store,
    session: &SessionKey,
    from: u64,
    order: Order,
    each: &mut dyn FnMut(u64, Entry) -> bool,
) -> io::Result<()> {
    transcript::read(store, session, from, order, each).map_err(|error| io::Error::other(error.to_string()))
}
