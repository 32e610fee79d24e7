//! A collection with its index, as far as one reader may see it, and the passages that are read from it.

use std::fmt;
use std::io::{self, Read, SeekFrom};
use std::path::Path;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::Past;
use super::collection::Collection;
use super::conversation::PAGE_ENTRIES;
use super::dates::Day;
use super::disk::hash;
use super::index::Index;
use super::words;
use crate::types::{UnixMs, redact, text};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hit {
    pub path: String,
    pub start_line: u32,
    pub end_line: u32,
    /// The best hit has 1.
    pub score: f64,
    pub snippet: String,
    /// For a conversation: when, and in which chat.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub said: Option<String>,
    /// For a conversation, when its exchange began.
    #[serde(skip)]
    pub(super) at: Option<UnixMs>,
    #[serde(skip)]
    pub(super) day: Day,
}

impl fmt::Display for Hit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, start_line, end_line, score, snippet, said, .. } = self;
        let percent = (score * 100.0).round() as u32;
        write!(f, "{path}, lines {start_line}-{end_line}, score {}.{:02}", percent / 100, percent % 100)?;
        said.iter().try_for_each(|said| write!(f, ", {said}"))?;
        write!(f, "\n{snippet}")
    }
}

pub fn index_name(label: &str) -> String {
    format!("{:016x}", hash(label.as_bytes()))
}

pub struct Source {
    pub collection: Box<dyn Collection>,
    pub index: Index,
    /// Put before a document's name to make the reader's path.
    pub prefix: String,
    /// Absent for notes.
    pub past: Option<Past>,
    /// The last day that the reader may see.
    pub until: Day,
    /// The first chunk that is left out.
    pub end: u32,
}

impl Source {
    pub fn open(
        indexes: &Path,
        collection: Box<dyn Collection>,
        prefix: String,
        past: Option<Past>,
    ) -> io::Result<Self> {
        let index = Index::open(&indexes.join(index_name(collection.label())))?;
        Ok(Self { collection, index, prefix, past, until: Day::LAST, end: u32::MAX })
    }

    pub fn shows(&self, chunk: u32, day: Day) -> bool {
        chunk < self.end && day <= self.until
    }

    /// The last day on which that person wrote here.
    pub fn last_heard(&self, id: &str) -> io::Result<Option<Day>> {
        for table in (0..self.index.table_count()).rev() {
            let (mut postings, mut last) = (self.index.postings(table, words::speaker(id)), None);
            while let Some(posting) = postings.next()? {
                last = Some(posting.chunk);
            }
            if let Some(chunk) = last {
                return Ok(Some(self.index.day_of(chunk)));
            }
        }
        Ok(None)
    }

    /// Leaves out a conversation's entries from number `first` on. Its chunks are numbered in their order.
    pub fn hide_from(&mut self, first: u64) -> io::Result<()> {
        self.end = 0;
        for name in (0..=first / PAGE_ENTRIES).rev().map(|page| page.to_string()) {
            let Ok(page) = self.collection.open(&name) else { continue };
            let earlier = page.parts.iter().flat_map(|part| &part.entries).rfind(|(number, _)| *number < first);
            let end = earlier.map_or(0, |(_, end)| *end);
            if let Some(last) = self.index.passages_of(&name)?.iter().rfind(|passage| passage.offset < end) {
                self.end = last.chunk + 1;
                break;
            }
        }
        Ok(())
    }

    /// Reads a chunk from its document. `None` if that no longer says the same.
    pub fn passage(&self, chunk: u32, zone: &TimeZone) -> io::Result<Option<Hit>> {
        let document = self.index.document_of(chunk)?;
        let Some(passage) = document.passages.iter().find(|passage| passage.chunk == chunk) else { return Ok(None) };
        let Ok(mut opened) = self.collection.open(&document.name) else { return Ok(None) };
        let mut bytes = vec![0; passage.bytes];
        let read = opened.text.seek(SeekFrom::Start(passage.offset)).and_then(|_| opened.text.read_exact(&mut bytes));
        if read.is_err() || hash(&bytes) != passage.checksum {
            return Ok(None);
        }
        let part = opened.parts.iter().find(|part| self.past.is_some() && part.bytes.contains(&passage.offset));
        let at = part.map(|part| part.at);
        Ok(Some(Hit {
            path: format!("{}{}", self.prefix, document.name),
            start_line: passage.line,
            end_line: passage.line.saturating_add(bytes.iter().filter(|byte| **byte == b'\n').count() as u32),
            score: 0.0,
            snippet: redact::scrub(&text::decode(&bytes)),
            said: at.zip(self.past.as_ref()).map(|(at, past)| format!("{}, {}", at.display(zone), past.name)),
            at,
            day: self.index.day_of(chunk),
        }))
    }
}
