//! What can be searched.

use std::io::{self, Read, Seek};
use std::ops::Range;

use super::dates::Day;
use super::disk::{hash, hash_numbers};
use crate::types::UnixMs;

/// Only this much of a document is searched.
pub const DOCUMENT_BYTES: u64 = 16 << 20;

pub trait Text: Read + Seek {}
impl<T: Read + Seek> Text for T {}

pub struct Opened {
    /// As UTF-8.
    pub text: Box<dyn Text>,
    /// What is searched of it.
    pub parts: Vec<Part>,
}

impl Opened {
    pub fn whole(text: Box<dyn Text>, day: Day) -> Self {
        Self { text, parts: vec![Part { bytes: 0..DOCUMENT_BYTES, day, ..Part::default() }] }
    }
}

/// Text of one date, out of which no passage reaches: a note, or one exchange of a conversation.
#[derive(Default)]
pub struct Part {
    pub bytes: Range<u64>,
    pub lines_before: u32,
    pub day: Day,
    pub at: UnixMs,
    /// The number of each of its entries in the transcript, and the byte at which that entry ends.
    pub entries: Vec<(u64, u64)>,
    /// In a group, the terms of those who spoke.
    pub speakers: Vec<u64>,
}

/// Documents that have one audience. Each collection has an index of its own, so a search touches nothing, not
/// even a word count, that its caller may not see.
pub trait Collection: Send {
    /// What the collection is, to a person. Its index is filed under this.
    fn label(&self) -> &str;

    /// Visits each document's name, with a stamp that changes when the document does.
    fn list(&self, visit: &mut dyn FnMut(&str, u64) -> io::Result<()>) -> io::Result<()>;

    /// Whether the marks of its documents add up to this.
    fn has_digest(&self, digest: u64) -> io::Result<bool> {
        Ok(self.digest()?.0 == digest)
    }

    /// Whether a listing costs more than writing the index, after which `has_digest` needs none.
    fn is_watched(&self) -> bool {
        false
    }

    /// With the number of documents.
    fn digest(&self) -> io::Result<(u64, usize)> {
        let (mut digest, mut count) = (0_u64, 0);
        self.list(&mut |name, stamp| {
            (digest, count) = (digest.wrapping_add(mark(hash(name.as_bytes()), stamp)), count + 1);
            Ok(())
        })?;
        Ok((digest, count))
    }

    /// Whether a document of this name would belong here.
    fn holds(&self, name: &str) -> bool;

    fn open(&self, name: &str) -> io::Result<Opened>;

    /// The part of a name that says what the document is about.
    fn title<'a>(&self, name: &'a str) -> &'a str;
}

/// Of a document, by the hash of its name.
pub fn mark(name: u64, stamp: u64) -> u64 {
    hash_numbers(&[name, stamp])
}
