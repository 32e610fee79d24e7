//! What can be searched.

use std::io::{self, Read, Seek};

/// Only this much of a document is searched.
pub const DOCUMENT_BYTES: u64 = 16 << 20;

pub trait Text: Read + Seek {}
impl<T: Read + Seek> Text for T {}

/// Documents that have one audience. Each collection has an index of its own, so a search touches nothing, not
/// even a word count, that its caller may not see.
pub trait Collection: Send {
    /// What the collection is, to a person. Its index is filed under this.
    fn label(&self) -> &str;

    /// Visits each document's name, with a stamp that changes when the document does.
    fn list(&self, visit: &mut dyn FnMut(&str, u64) -> io::Result<()>) -> io::Result<()>;

    /// Whether a document of this name would belong here.
    fn holds(&self, name: &str) -> bool;

    /// The document as UTF-8.
    fn open(&self, name: &str) -> io::Result<Box<dyn Text>>;

    /// The part of a name that says what the document is about.
    fn title<'a>(&self, name: &'a str) -> &'a str;
}
