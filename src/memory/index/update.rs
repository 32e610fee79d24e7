//! Bringing an index up to date with its collection.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, SeekFrom};
use std::time::Instant;

use super::table::{Key, Scan};
use super::{Document, Index, Passage, Posting};
use crate::memory::chunks::{Chunk, Chunker};
use crate::memory::collection::{Collection, Opened, Part, mark};
use crate::memory::disk::{damaged, decode, encode, hash};
use crate::memory::words;

/// Only this many passages of a document are searched.
const DOCUMENT_PASSAGES: usize = 10_000;

/// What an update left undone.
#[derive(Default)]
pub struct Backlog {
    /// Changed documents that there was no time for.
    pub waiting: u32,
    /// The first document that could not be read, and why.
    pub unreadable: Option<(String, io::Error)>,
}

impl Index {
    /// Reads the documents that changed. After `deadline` it starts no further one. `commit` or `hold` must follow.
    pub fn update(&mut self, collection: &dyn Collection, deadline: Instant) -> io::Result<Backlog> {
        let mut backlog = Backlog::default();
        if collection.has_digest(self.state.digest)? {
            return Ok(backlog);
        }

        // A document's stamp is taken out when the collection lists it, so those that remain are gone.
        let mut stamps = self.stamps()?;
        let mut started = false;
        collection.list(&mut |name, stamp| {
            let known = stamps.insert(hash(name.as_bytes()), None);
            if known == Some(Some(stamp)) || known == Some(None) {
                return Ok(());
            }
            if started && Instant::now() >= deadline {
                backlog.waiting += 1;
            } else if let Some(error) = self.read_document(collection, name, stamp)? {
                backlog.unreadable.get_or_insert((name.to_owned(), error));
            } else {
                started = true;
            }
            Ok(())
        })?;
        for (name, _) in stamps.into_iter().filter(|(_, stamp)| stamp.is_some()) {
            let old = self.document(name)?;
            self.remove_passages(&old.passages);
            self.state.digest = self.state.digest.wrapping_sub(mark(name, old.stamp));
            self.put(Key::Document(name), Vec::new())?;
        }
        Ok(backlog)
    }

    fn stamps(&self) -> io::Result<BTreeMap<u64, Option<u64>>> {
        let mut stamps = BTreeMap::new();
        let mut scan = Scan::new(&self.tables, Key::Document(0)..=Key::Document(u64::MAX));
        while let Some((Key::Document(name), value)) = scan.next()? {
            if !value.is_empty() {
                stamps.insert(name, Some(decode(value)?.0));
            }
        }
        Ok(stamps)
    }

    /// Indexes the passages that are new, and keeps the numbers of the others. The inner error is the document's own.
    fn read_document(&mut self, collection: &dyn Collection, name: &str, stamp: u64) -> io::Result<Option<io::Error>> {
        let Opened { mut text, parts } = match collection.open(name) {
            Ok(opened) => opened,
            Err(error) => return Ok(Some(error)),
        };
        let key = hash(name.as_bytes());
        let Document { stamp: old_stamp, name: old_name, passages: mut unused } = self.document(key)?;
        // Reversed, so that an unchanged passage is found at the end at once.
        unused.reverse();
        let mut document = Document { stamp, name: name.to_owned(), passages: Vec::new() };
        let mut failure = None;
        for part in &parts {
            failure = failure.or(text.seek(SeekFrom::Start(part.bytes.start)).err());
            let mut chunker = Chunker::new(BufReader::new((&mut text).take(part.bytes.end - part.bytes.start)));
            while failure.is_none() && document.passages.len() < DOCUMENT_PASSAGES {
                let chunk = match chunker.next() {
                    Ok(Some(chunk)) => chunk,
                    end => {
                        failure = end.err();
                        break;
                    }
                };
                let (checksum, heading) = (hash(&chunk.bytes), hash(&chunk.heading));
                let same = unused.iter().rposition(|old| old.checksum == checksum && old.heading == heading);
                let (number, terms) = match same.map(|at| unused.remove(at)) {
                    Some(old) => (old.chunk, old.terms),
                    None => self.add_chunk(key, collection.title(name), part, &chunk)?,
                };
                let (offset, bytes) = (part.bytes.start + chunk.offset, chunk.bytes.len());
                let line = chunk.line.saturating_add(part.lines_before);
                self.batch.read_bytes += bytes;
                document.passages.push(Passage { chunk: number, offset, bytes, line, checksum, heading, terms });
            }
        }
        if failure.is_some() {
            // With a wrong stamp it is read again next time.
            document.stamp = !stamp;
        }
        self.remove_passages(&unused);
        if !old_name.is_empty() {
            self.state.digest = self.state.digest.wrapping_sub(mark(key, old_stamp));
        }
        self.state.digest = self.state.digest.wrapping_add(mark(key, document.stamp));
        let mut value = Vec::new();
        encode(&document, &mut value)?;
        self.put(Key::Document(key), value)?;
        Ok(failure)
    }

    /// Returns the chunk's number, and its length in terms.
    fn add_chunk(&mut self, document: u64, title: &str, part: &Part, chunk: &Chunk) -> io::Result<(u32, u32)> {
        let number = self.state.live.add().ok_or_else(damaged)?;
        if self.state.days.last().is_none_or(|(_, day)| *day != part.day) {
            self.state.days.push((number, part.day));
        }
        let mut terms = part.speakers.clone();
        for text in [title.as_bytes(), &chunk.heading, &chunk.bytes] {
            words::terms(&String::from_utf8_lossy(text), &mut |term| terms.push(term));
        }
        terms.sort_unstable();
        let length = terms.len() as u32;
        for same in terms.chunk_by(|one, other| one == other) {
            self.batch.postings.push((same[0], Posting::new(number, same.len(), length)));
        }
        self.state.length += u64::from(length);
        let mut value = Vec::new();
        encode(&document, &mut value)?;
        self.put(Key::Chunk(number), value)?;
        Ok((number, length))
    }

    fn remove_passages(&mut self, passages: &[Passage]) {
        for passage in passages {
            self.state.live.remove(passage.chunk);
            self.state.length = self.state.length.saturating_sub(passage.terms.into());
            self.state.removed = self.state.removed.saturating_add(1);
        }
    }
}
