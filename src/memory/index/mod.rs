//! One collection's index: a folder of sorted tables, and a manifest that names them.
//!
//! A change adds a small table, and tables of like size are merged. It is not in redb because there one new sentence
//! would rewrite a page for each of its words, and a damaged page can end the process. Here damage costs a rebuild.
//! The index holds no text: passages are read from their source.

mod live;
mod postings;
mod table;
#[cfg(test)]
mod tests;
mod update;

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use super::dates::Day;
use super::disk::{append_checksum, decode, encode, hash, make_folder, verify_checksum};
use crate::host::disk;
use live::Live;
use postings::Packer;
pub use postings::{Posting, Postings};
use table::{Key, Root, Scan, Table, Writer};

/// Raise this when the format, the terms or the cuts change.
const VERSION: u64 = 2;
const MANIFEST: &str = "manifest";
/// A table is merged with all later ones once they are this many times its size.
const MERGE_RATIO: u64 = 3;
const BATCH_BYTES: usize = 768 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    live: Live,
    /// Terms in all live chunks.
    length: u64,
    /// Chunks removed since all tables were last merged.
    removed: u32,
    /// The sum of the documents' marks: equal to the collection's if nothing has changed.
    digest: u64,
    /// The model that made the vectors.
    model: String,
    /// Chunks before this one have a vector.
    embedded: u32,
    tables_made: u64,
    /// The first chunk of each run of chunks of one day.
    days: Vec<(u32, Day)>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Document {
    /// First, so that it can be read alone.
    stamp: u64,
    pub name: String,
    pub passages: Vec<Passage>,
}

/// A chunk's place in its document.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Passage {
    pub chunk: u32,
    pub offset: u64,
    pub bytes: usize,
    pub line: u32,
    pub checksum: u64,
    heading: u64,
    terms: u32,
}

/// What is not yet in a table.
#[derive(Default)]
struct Batch {
    records: Vec<(Key, Vec<u8>)>,
    postings: Vec<(u64, Posting)>,
    record_bytes: usize,
    /// What was read to make it.
    read_bytes: usize,
}

pub struct Index {
    folder: PathBuf,
    state: State,
    /// Oldest first. All of a chunk's postings are in one table.
    tables: Vec<Table>,
    batch: Batch,
    /// Tables with a lower number may be named by the manifest on disk.
    committed: u64,
    cleared: bool,
}

impl Index {
    /// An index that is missing, damaged or of another version opens empty.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let (state, tables, batch) = Default::default();
        let mut index = Self { folder: folder.to_owned(), state, tables, batch, committed: 0, cleared: false };
        index.load();
        if index.tables.is_empty() {
            // New tables must not be taken for those that an unusable manifest names.
            index.sweep()?;
        }
        Ok(index)
    }

    /// Returns to what was last committed, and frees the disk of the rest.
    pub fn roll_back(&mut self) {
        self.load();
        self.sweep().ok();
    }

    fn load(&mut self) {
        let read = || -> io::Result<(State, Vec<Table>)> {
            let (state, roots): (State, Vec<Root>) =
                decode(verify_checksum(&fs::read(self.folder.join(MANIFEST))?, VERSION)?)?.0;
            Ok((state, roots.into_iter().map(|root| Table::open(&self.folder, root)).collect::<Result<_, _>>()?))
        };
        (self.state, self.tables) = read().unwrap_or_default();
        (self.batch, self.committed) = (Batch::default(), self.state.tables_made);
    }

    pub fn is_damaged(&self) -> bool {
        self.tables.iter().any(|table| table.damaged.get())
    }

    pub fn clear(&mut self) -> io::Result<()> {
        (self.state, self.tables, self.batch) = Default::default();
        (self.committed, self.cleared) = (0, true);
        self.sweep()
    }

    pub fn was_cleared(&self) -> bool {
        self.cleared
    }

    pub fn chunks(&self) -> u32 {
        self.state.live.count_from(0)
    }

    /// Terms in all chunks.
    pub fn length(&self) -> u64 {
        self.state.length
    }

    pub fn bytes(&self) -> u64 {
        self.tables.iter().map(|table| table.root.bytes).sum()
    }

    pub fn table_count(&self) -> usize {
        self.tables.len()
    }

    pub fn postings(&self, table: usize, term: u64) -> Postings<'_> {
        Postings::new(&self.tables[table], &self.state.live, term)
    }

    pub fn day_of(&self, chunk: u32) -> Day {
        let days = &self.state.days;
        days[..days.partition_point(|(first, _)| *first <= chunk)].last().map(|(_, day)| *day).unwrap_or_default()
    }

    /// The chunks of each day, some of which may be gone.
    pub fn days(&self) -> impl Iterator<Item = (Range<u32>, Day)> {
        let days = &self.state.days;
        let end = |at: usize| days.get(at + 1).map_or(self.state.live.end(), |(next, _)| *next);
        days.iter().enumerate().map(move |(at, (first, day))| (*first..end(at), *day))
    }

    pub fn has(&self, chunk: u32) -> bool {
        self.state.live.contains(chunk)
    }

    pub fn passages_of(&self, name: &str) -> io::Result<Vec<Passage>> {
        Ok(self.document(hash(name.as_bytes()))?.passages)
    }

    /// The document that a chunk is part of.
    pub fn document_of(&self, chunk: u32) -> io::Result<Document> {
        match Scan::new(&self.tables, Key::Chunk(chunk)..=Key::Chunk(chunk)).next()? {
            Some((_, name)) => self.document(decode(name)?.0),
            None => Ok(Document::default()),
        }
    }

    /// An empty one if it is not known.
    fn document(&self, name: u64) -> io::Result<Document> {
        match Scan::new(&self.tables, Key::Document(name)..=Key::Document(name)).next()? {
            Some((_, value @ [_, ..])) => Ok(decode(value)?.0),
            _ => Ok(Document::default()),
        }
    }

    /// Vectors of different models cannot be compared, so a new model starts from none.
    pub fn use_model(&mut self, model: &str) {
        if self.state.model != model {
            (self.state.model, self.state.embedded) = (model.to_owned(), 0);
        }
    }

    pub fn has_vector(&self, chunk: u32) -> bool {
        chunk < self.state.embedded
    }

    pub fn count_without_vector(&self) -> u32 {
        self.state.live.count_from(self.state.embedded)
    }

    pub fn without_vector(&self) -> impl Iterator<Item = u32> {
        let live = &self.state.live;
        std::iter::successors(live.first_from(self.state.embedded), |chunk| live.first_from(chunk + 1))
    }

    /// Chunks must come in the order of `without_vector`.
    pub fn add_vector(&mut self, chunk: u32, vector: Vec<u8>) -> io::Result<()> {
        self.state.embedded = chunk + 1;
        self.put(Key::Vector(chunk), vector)
    }

    pub fn each_vector(&self, visit: &mut dyn FnMut(u32, &[u8])) -> io::Result<()> {
        let mut scan = Scan::new(&self.tables, Key::Vector(0)..=Key::Vector(u32::MAX));
        while let Some((Key::Vector(chunk), vector)) = scan.next()? {
            if self.has_vector(chunk) && self.state.live.contains(chunk) {
                visit(chunk, vector);
            }
        }
        Ok(())
    }

    fn put(&mut self, key: Key, value: Vec<u8>) -> io::Result<()> {
        self.batch.record_bytes += value.capacity() + 2 * size_of::<(Key, Vec<u8>)>();
        self.batch.records.push((key, value));
        if self.batch.record_bytes + size_of_val(self.batch.postings.as_slice()) >= BATCH_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// What it would cost to work out the changes so far again, in terms.
    pub fn unwritten(&self) -> usize {
        let is_large = self.state.tables_made != self.committed;
        if is_large { usize::MAX } else { self.batch.postings.len() + self.batch.read_bytes / 128 }
    }

    /// Makes the changes so far searchable without touching the disk. They must not be committed afterwards.
    pub fn hold(&mut self) -> io::Result<()> {
        if self.batch.records.is_empty() {
            return Ok(());
        }
        self.add_table(Writer::new(memfd_create("index", MFdFlags::MFD_CLOEXEC)?.into(), self.state.tables_made))
    }

    /// Makes the changes so far last. With none, it writes nothing.
    pub fn commit(&mut self) -> io::Result<()> {
        self.flush()?;
        self.batch = Batch::default();
        if self.state.tables_made == self.committed {
            return Ok(());
        }
        if self.state.removed > self.chunks() / 2 {
            self.merge(0)?;
        }
        for table in self.tables.iter().filter(|table| table.root.number >= self.committed) {
            table.file.sync_data()?;
        }
        let roots: Vec<&Root> = self.tables.iter().map(|table| &table.root).collect();
        let mut manifest = Vec::new();
        encode(&(&self.state, roots), &mut manifest)?;
        append_checksum(&mut manifest, VERSION);
        disk::write(&self.folder.join(MANIFEST), disk::PRIVATE, &manifest)?;
        self.committed = self.state.tables_made;
        self.sweep()
    }

    /// Deletes the files that are not in use. Without tables, that includes the manifest.
    fn sweep(&self) -> io::Result<()> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name();
            if !self.tables.iter().any(|table| name == MANIFEST || name == *table.root.number.to_string()) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    fn new_table(&mut self) -> io::Result<Writer> {
        make_folder(&self.folder)?;
        let number = self.state.tables_made;
        self.state.tables_made += 1;
        let path = self.folder.join(number.to_string());
        Ok(Writer::new(File::options().read(true).write(true).create(true).truncate(true).open(path)?, number))
    }

    /// Empties the batch into `table`.
    fn add_table(&mut self, mut table: Writer) -> io::Result<()> {
        let mut packer = Packer::default();
        self.batch.records.sort_unstable_by_key(|(key, _)| *key);
        for (key, value) in self.batch.records.drain(..) {
            table.put(key, &value)?;
        }
        self.batch.postings.sort_unstable();
        for (term, posting) in self.batch.postings.drain(..) {
            packer.push(term, posting, &mut table)?;
        }
        packer.flush(&mut table)?;
        self.batch.record_bytes = 0;
        self.tables.push(table.finish()?);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.batch.records.is_empty() {
            return Ok(());
        }
        let table = self.new_table()?;
        self.add_table(table)?;
        let mut later = self.bytes();
        let outgrown = self.tables.iter().position(|table| {
            later -= table.root.bytes;
            later >= MERGE_RATIO * table.root.bytes
        });
        outgrown.map_or(Ok(()), |first| self.merge(first))
    }

    /// Replaces the tables from `first` on by one, without what is gone.
    fn merge(&mut self, first: usize) -> io::Result<()> {
        let (mut table, mut packer) = (self.new_table()?, Packer::default());
        let live = &self.state.live;
        let mut scan = Scan::new(&self.tables[first..], Key::Document(0)..=Key::Term(u64::MAX, u32::MAX));
        while let Some((key, mut value)) = scan.next()? {
            match key {
                // An empty record must stay as long as an older table may have the document.
                Key::Document(_) if value.is_empty() && first == 0 => {}
                Key::Chunk(chunk) | Key::Vector(chunk) if !live.contains(chunk) => {}
                Key::Term(term, mut previous) => {
                    while !value.is_empty() {
                        let (posting, rest) = Posting::take(value, previous)?;
                        (value, previous) = (rest, posting.chunk);
                        if live.contains(posting.chunk) {
                            packer.push(term, posting, &mut table)?;
                        }
                    }
                }
                _ => table.put(key, value)?,
            }
        }
        packer.flush(&mut table)?;
        for old in self.tables.drain(first..).filter(|old| old.root.number >= self.committed) {
            fs::remove_file(self.folder.join(old.root.number.to_string()))?;
        }
        self.tables.push(table.finish()?);
        if first == 0 {
            self.state.removed = 0;
            let is_used =
                |chunks: &Range<u32>| self.state.live.first_from(chunks.start).is_some_and(|it| it < chunks.end);
            let days =
                self.days().filter(|(chunks, _)| is_used(chunks)).map(|(chunks, day)| (chunks.start, day)).collect();
            self.state.days = days;
        }
        Ok(())
    }
}
