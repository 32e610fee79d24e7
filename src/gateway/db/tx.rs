//! The one way that stored state changes: commit first, then act.

use std::mem::take;
use std::rc::Rc;

use super::{Db, RowId};
use crate::host::task;
use crate::store::{Batch, Key, Record, StoreError, transcript};
use crate::types::SessionKey;
use crate::types::transcript::{ChatEvent, Entry, Item};

/// Writes, and what follows from them in memory and outside. Dropping it leaves no trace.
#[must_use]
pub struct Tx {
    db: Rc<Db>,
    batch: Batch,
    effects: Vec<Box<dyn FnOnce()>>,
    /// A failed read, without which the writes are not whole.
    spoilt: Option<StoreError>,
}

impl Tx {
    pub(super) fn new(db: Rc<Db>) -> Self {
        Self { db, batch: Batch::default(), effects: Vec::new(), spoilt: None }
    }

    /// A record as it will be after the commit.
    pub fn get<R: Record>(&self, key: &Key) -> Result<Option<R>, StoreError> {
        self.batch.get(key).map_or_else(|| self.db.get(key), Ok)
    }

    pub fn put<R: Record>(&mut self, key: &Key, record: &R) {
        self.batch.put(key, record);
    }

    pub fn delete<R: Record>(&mut self, key: &Key) {
        self.batch.delete::<R>(key);
    }

    /// Takes the writes of a lower module, such as a conversation's.
    pub fn write(&mut self, batch: Batch) {
        self.batch.merge(batch);
    }

    /// Adds to a session's transcript, even during its turn. While the store fails, it would only pile up in memory.
    pub fn record(&mut self, session: &SessionKey, event: ChatEvent) {
        let works = self.db.is_loaded() && self.db.problem().is_none();
        let Some(Ok(numbers)) = works.then(|| self.db.numbers(session)) else { return };
        let number = numbers.take();
        self.put(&transcript::key(session, number), &Entry::now(Item::Event(event.fit_to_keep())));
        if let Some(old) = number.checked_sub(transcript::EVENTS_LAST_FOR).map(|old| transcript::key(session, old))
            && matches!(self.get::<Entry>(&old), Ok(Some(entry)) if entry.is_event())
        {
            self.delete::<Entry>(&old);
        }
        // The count must go on from here until this is stored.
        self.effects.push(Box::new(move || drop(numbers)));
    }

    pub fn new_id(&mut self) -> RowId {
        RowId(self.db.next_id.replace(self.db.next_id.get() + 1))
    }

    /// Runs `effect` on its owner once the writes are committed or deferred, in the order of these calls.
    pub fn then<T: 'static>(&mut self, owner: &Rc<T>, effect: impl FnOnce(&Rc<T>) + 'static) {
        let owner = owner.clone();
        self.effects.push(Box::new(move || effect(&owner)));
    }

    /// Starts `work` as an effect. Work that a command started sooner would be done again if its message could not be
    /// stored as handled.
    pub fn spawn(&mut self, work: impl Future<Output = ()> + 'static) {
        self.effects.push(Box::new(move || drop(task::spawn(work))));
    }

    /// Makes the commit fail.
    pub fn spoil(&mut self, error: StoreError) {
        self.spoilt = Some(error);
    }

    pub fn is_whole(&self) -> bool {
        self.spoilt.is_none()
    }

    /// Keeps what `part` adds only if it succeeds.
    pub fn attempt<T, E>(&mut self, part: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let (batch, effects) = (self.batch.clone(), self.effects.len());
        part(self).inspect_err(|_| {
            self.batch = batch;
            self.effects.truncate(effects);
        })
    }

    pub fn is_empty(&self) -> bool {
        self.batch.is_empty() && self.effects.is_empty()
    }

    /// Stores all of it with all that was deferred, or nothing. After a failure it can still be deferred.
    pub fn commit(&mut self) -> Result<(), StoreError> {
        let stored = match self.spoilt.clone() {
            Some(error) => Err(error),
            None if !self.db.is_loaded() => Err(StoreError::Unavailable(self.db.problem().unwrap_or_default())),
            None => self.db.store.commit(&self.batch),
        };
        stored.inspect_err(|_| self.db.failures.notify_one())?;
        self.batch = Batch::default();
        self.act();
        Ok(())
    }

    /// Acts now, and leaves the writes to ride on the next commit.
    pub fn defer(mut self) {
        if self.db.is_loaded() {
            self.db.store.defer(take(&mut self.batch));
        }
        self.act();
    }

    pub fn commit_or_defer(mut self) {
        if !self.is_empty() && self.commit().is_err() {
            self.defer();
        }
    }

    fn act(&mut self) {
        take(&mut self.effects).into_iter().for_each(|effect| effect());
        self.db.publish_news();
    }
}
