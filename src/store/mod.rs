//! Everything that must outlive a power cut: versioned postcard records in one redb file.
//!
//! Calls block. The gateway makes them on its own thread, so that no message can come between a commit and the
//! change in memory that goes with it.

mod batch;
mod file;
mod loss;
mod pages;
mod record;
mod salvage;
mod seal;
pub mod snapshot;
#[cfg(test)]
mod tests;
pub mod transcript;
mod unreadable;

use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use redb::ReadableTable;

pub use batch::Batch;
use file::StoreFile;
pub use file::times_damaged;
pub use loss::Loss;
pub use record::{Key, Kind, Record, decode_body};
use unreadable::PassedOver;
pub use unreadable::Unreadable;

use crate::types::locked;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StoreError {
    #[error(
        "{0} was written by a newer peaclaw and has been left untouched. Install that version again, or move the file \
         away to start with an empty store."
    )]
    Newer(PathBuf),
    #[error("the store cannot be used: {0}")]
    Unavailable(String),
}

impl From<StoreError> for std::io::Error {
    fn from(error: StoreError) -> Self {
        Self::other(error)
    }
}

impl From<StoreError> for String {
    fn from(error: StoreError) -> Self {
        error.to_string()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

/// A handle that any thread may hold.
#[derive(Clone)]
pub struct Store {
    file: Arc<Mutex<StoreFile>>,
    /// Writes that ride on the next commit. Reads see them already.
    deferred: Arc<Mutex<Batch>>,
    passed_over: Arc<Mutex<PassedOver>>,
}

impl Store {
    /// Fails only for a newer format. A store that cannot be opened yet, on a full disk say, is tried again at each
    /// use. `suspect` asks for every page to be checked, however large the file.
    pub fn open(dir: &Path, suspect: bool) -> Result<Self, StoreError> {
        Ok(Self {
            file: Arc::new(Mutex::new(StoreFile::open(dir, suspect)?)),
            deferred: Arc::default(),
            passed_over: Arc::default(),
        })
    }

    pub fn exists(dir: &Path) -> bool {
        file::path(dir).exists()
    }

    /// Applies all of `batch` and of what was deferred, or nothing, and returns once it is on the disk.
    pub fn commit(&self, batch: &Batch) -> Result<(), StoreError> {
        let mut deferred = locked(&self.deferred);
        let mut all = deferred.clone();
        all.merge(batch.clone());
        if !all.is_empty() {
            self.file().commit(&all)?;
        }
        *deferred = Batch::default();
        Ok(())
    }

    pub fn defer(&self, batch: Batch) {
        locked(&self.deferred).merge(batch);
    }

    pub fn get<R: Record>(&self, key: &Key) -> Result<Option<R>, StoreError> {
        if let Some(deferred) = locked(&self.deferred).get(key) {
            return Ok(deferred);
        }
        let mut found = None;
        let name = key.stored(R::KIND);
        self.visit(R::KIND, Bound::Included(&name), Bound::Included(&name), Order::OldestFirst, &mut |_, bytes| {
            found = self.decode(key, bytes);
            false
        })?;
        Ok(found)
    }

    /// Every record of a kind whose number is bounded.
    pub fn all<R: Record>(&self) -> Result<Vec<(Key, R)>, StoreError> {
        let mut records = Vec::new();
        self.scan(&Key::default(), &Key::default(), Order::OldestFirst, &mut |key, record| {
            records.push((key, record));
            true
        })?;
        Ok(records)
    }

    /// Visits the records under `prefix` whose keys are `from` or later, until `each` returns false. `each` must not
    /// use the store.
    pub fn scan<R: Record>(
        &self,
        prefix: &Key,
        from: &Key,
        order: Order,
        each: &mut dyn FnMut(Key, R) -> bool,
    ) -> Result<(), StoreError> {
        let (start, end) = (prefix.max(from).stored(R::KIND), prefix.end(R::KIND));
        let mut show = |key: &[u8], bytes: Option<&[u8]>| {
            let key = Key::from_stored(key);
            bytes.and_then(|bytes| self.decode(&key, bytes)).is_none_or(|record| each(key, record))
        };
        // The deferred writes are merged in, from the end of this list.
        let (mut deferred, mut goes_on) = (locked(&self.deferred).between(&start, &end), true);
        if order == Order::OldestFirst {
            deferred.reverse();
        }
        self.visit(R::KIND, Bound::Included(&start), Bound::Excluded(&end), order, &mut |key, bytes| {
            let is_due = |other: &[u8]| if order == Order::OldestFirst { other <= key } else { other >= key };
            let mut replaced = false;
            while goes_on && let Some((other, value)) = deferred.pop_if(|(other, _)| is_due(other)) {
                (goes_on, replaced) = (show(&other, value.as_deref()), other == key);
            }
            goes_on = goes_on && (replaced || show(key, Some(bytes)));
            goes_on
        })?;
        while goes_on && let Some((key, value)) = deferred.pop() {
            goes_on = show(&key, value.as_deref());
        }
        Ok(())
    }

    /// The highest key under `prefix`, whether or not its record can be read.
    pub fn last_key<R: Record>(&self, prefix: &Key) -> Result<Option<Key>, StoreError> {
        let (start, end, mut last) = (prefix.stored(R::KIND), prefix.end(R::KIND), None);
        self.visit(R::KIND, Bound::Included(&start), Bound::Excluded(&end), Order::NewestFirst, &mut |key, _| {
            last = Some(Key::from_stored(key));
            false
        })?;
        let deferred = locked(&self.deferred).between(&start, &end).into_iter().rfind(|(_, value)| value.is_some());
        Ok(last.max(deferred.map(|(key, _)| Key::from_stored(&key))))
    }

    /// What the transcripts and sessions take, before the file's own overhead.
    pub fn conversation_bytes(&self) -> Result<u64, StoreError> {
        Ok(self.get(&Key::default())?.map_or(0, |batch::Size(bytes)| bytes))
    }

    /// Gives free pages back to the disk, if they are most of the file. Fewer are left for new records to fill.
    pub fn shrink(&self) {
        if let Ok(bytes) = self.conversation_bytes() {
            self.file().shrink_if_over(3 * bytes + (2 << 20));
        }
    }

    /// Leaves no trace in the file of what has been changed or deleted.
    pub fn rewrite(&self) -> std::io::Result<()> {
        self.file().rewrite()
    }

    /// Why the last write failed, until one succeeds.
    pub fn problem(&self) -> Option<String> {
        self.file().problem()
    }

    /// The rows that reads have passed over since the last call. Each is handed over once in a run.
    pub fn take_unreadable(&self) -> Option<Unreadable> {
        locked(&self.passed_over).take()
    }

    /// All the rows that reads have passed over in this run.
    pub fn unreadable(&self) -> Option<Unreadable> {
        locked(&self.passed_over).all()
    }

    /// Spares the next start a repair.
    pub fn close(&self) {
        self.file().close();
    }

    fn file(&self) -> MutexGuard<'_, StoreFile> {
        locked(&self.file)
    }

    /// A row that cannot be read is left where it is and passed over, so that it blocks nothing else.
    fn decode<R: Record>(&self, key: &Key, bytes: &[u8]) -> Option<R> {
        let record = record::decode(bytes);
        if record.is_none() {
            locked(&self.passed_over).note(R::KIND, key, bytes.first().copied());
        }
        record
    }

    fn visit(
        &self,
        kind: Kind,
        start: Bound<&[u8]>,
        end: Bound<&[u8]>,
        order: Order,
        each: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        // A second attempt goes on after the last row that `each` was shown.
        let mut shown: Option<Vec<u8>> = None;
        self.file().read(kind.table_name(), &mut |table| {
            let resumed = shown.clone();
            let bounds = match (resumed.as_deref(), order) {
                (None, _) => (start, end),
                (Some(last), Order::OldestFirst) => (Bound::Excluded(last), end),
                (Some(last), Order::NewestFirst) => (start, Bound::Excluded(last)),
            };
            let mut range = table.range(bounds)?;
            while let Some(row) = if order == Order::OldestFirst { range.next() } else { range.next_back() } {
                let (key, value) = row?;
                if !each(key.value(), seal::open(key.value(), value.value())?) {
                    break;
                }
                key.value().clone_into(shown.get_or_insert_default());
            }
            Ok(())
        })
    }
}
