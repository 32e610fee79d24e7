//! For each term, the chunks that have it.

use std::io;

use super::Live;
use super::table::{Key, Scan, Table, Writer};
use crate::memory::disk::{decode, encode};

const RUN_BYTES: usize = 2048;
/// A chunk's length is kept in a byte, in steps of this many terms.
const LENGTH_STEP: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Posting {
    pub chunk: u32,
    /// How often the chunk has the term.
    pub count: u8,
    steps: u8,
}

impl Posting {
    pub fn new(chunk: u32, count: usize, length: u32) -> Self {
        let steps = u8::try_from(length.div_ceil(LENGTH_STEP)).unwrap_or(u8::MAX);
        Self { chunk, count: u8::try_from(count).unwrap_or(u8::MAX), steps }
    }

    /// The chunk's length in terms.
    pub fn length(self) -> u32 {
        u32::from(self.steps) * LENGTH_STEP
    }

    /// Takes one from the front of a run. `previous` is the chunk before it, or the one in the run's key.
    pub(super) fn take(run: &[u8], previous: u32) -> io::Result<(Self, &[u8])> {
        let ((gap, count, steps), rest): ((u32, u8, u8), _) = decode(run)?;
        Ok((Self { chunk: previous.wrapping_add(gap), count, steps }, rest))
    }
}

/// Packs postings, given in order of term and chunk, into records.
#[derive(Default)]
pub(super) struct Packer {
    term: u64,
    first: u32,
    previous: u32,
    run: Vec<u8>,
}

impl Packer {
    pub fn push(&mut self, term: u64, posting: Posting, table: &mut Writer) -> io::Result<()> {
        if self.run.is_empty() || term != self.term || self.run.len() >= RUN_BYTES {
            self.flush(table)?;
            (self.term, self.first, self.previous) = (term, posting.chunk, posting.chunk);
        }
        encode(&(posting.chunk.wrapping_sub(self.previous), posting.count, posting.steps), &mut self.run)?;
        self.previous = posting.chunk;
        Ok(())
    }

    pub fn flush(&mut self, table: &mut Writer) -> io::Result<()> {
        if !self.run.is_empty() {
            table.put(Key::Term(self.term, self.first), &self.run)?;
            self.run.clear();
        }
        Ok(())
    }
}

/// One term's live postings in one table, in order of chunk.
pub struct Postings<'a> {
    scan: Scan<'a>,
    live: &'a Live,
    run: Vec<u8>,
    at: usize,
    previous: u32,
}

impl<'a> Postings<'a> {
    pub(super) fn new(table: &'a Table, live: &'a Live, term: u64) -> Self {
        let scan = Scan::new(std::slice::from_ref(table), Key::Term(term, 0)..=Key::Term(term, u32::MAX));
        Self { scan, live, run: Vec::new(), at: 0, previous: 0 }
    }

    pub fn next(&mut self) -> io::Result<Option<Posting>> {
        loop {
            if let Some(rest @ [_, ..]) = self.run.get(self.at..) {
                let (posting, rest) = Posting::take(rest, self.previous)?;
                (self.at, self.previous) = (self.run.len() - rest.len(), posting.chunk);
                if self.live.contains(posting.chunk) {
                    return Ok(Some(posting));
                }
            } else if let Some((Key::Term(_, first), run)) = self.scan.next()? {
                run.clone_into(&mut self.run);
                (self.at, self.previous) = (0, first);
            } else {
                return Ok(None);
            }
        }
    }
}
