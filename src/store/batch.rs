//! Changes that are committed together.

use std::collections::BTreeMap;

use redb::{AccessGuard, Database, ReadableDatabase, ReadableTable, TableError};
use serde::{Deserialize, Serialize};

use super::record::{self, Key, Kind, Record};
use super::seal;
use crate::types::UnixMs;

/// The bytes of all transcripts and sessions. Each commit keeps it true, since adding them up would read the file.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Size(pub u64);

impl Record for Size {
    const KIND: Kind = Kind::Size;
}

/// Applying a batch twice does no more than applying it once, so a commit whose outcome is unknown can be repeated.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// `None` deletes.
    changes: BTreeMap<Vec<u8>, (Kind, Option<Vec<u8>>)>,
}

impl Batch {
    pub fn put<R: Record>(&mut self, key: &Key, record: &R) {
        self.set(R::KIND, key, Some(record::encode(record)));
    }

    pub fn delete<R: Record>(&mut self, key: &Key) {
        self.set(R::KIND, key, None);
    }

    /// What the batch would leave of a record, if it changes it.
    pub fn get<R: Record>(&self, key: &Key) -> Option<Option<R>> {
        self.changes.get(&key.stored(R::KIND)).map(|(_, value)| value.as_deref().and_then(record::decode))
    }

    /// Where both change a record, `later` wins.
    pub fn merge(&mut self, later: Self) {
        self.changes.extend(later.changes);
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The changes to stored keys from `start` and before `end`, in order.
    pub(super) fn between(&self, start: &[u8], end: &[u8]) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
        let within = self.changes.iter().filter(|(key, _)| (start..end).contains(&key.as_slice()));
        within.map(|(key, (_, value))| (key.clone(), value.clone())).collect()
    }

    fn set(&mut self, kind: Kind, key: &Key, value: Option<Vec<u8>>) {
        self.changes.insert(key.stored(kind), (kind, value));
    }

    /// Whether writing it would change nothing.
    pub(super) fn is_stored(&self, db: &Database) -> Result<bool, redb::Error> {
        let transaction = db.begin_read()?;
        for (key, (kind, value)) in &self.changes {
            let stored = match transaction.open_table(kind.table()) {
                Err(TableError::TableDoesNotExist(_)) => None,
                table => opened(key, table?.get(key.as_slice())?)?,
            };
            if stored != *value {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The first attempt that gets as far as its commit leaves in `undo` what would take it back.
    pub(super) fn write(&self, db: &Database, undo: &mut Option<Self>) -> Result<(), redb::Error> {
        let (transaction, now) = (db.begin_write()?, UnixMs::now());
        let (mut before, mut added, mut removed) = (Self::default(), 0, 0);
        for (key, (kind, value)) in &self.changes {
            let mut table = transaction.open_table(kind.table())?;
            let old = match value {
                Some(value) => table.insert(key.as_slice(), seal::seal(key, value, now).as_slice())?,
                None => table.remove(key.as_slice())?,
            };
            let old = opened(key, old)?;
            if kind.is_conversation() {
                added += value.as_ref().map_or(0, |value| (key.len() + value.len()) as u64);
                removed += old.as_ref().map_or(0, |old| (key.len() + old.len()) as u64);
            }
            before.changes.insert(key.clone(), (*kind, old));
        }
        if added != removed {
            let (mut table, key) = (transaction.open_table(Kind::Size.table())?, Key::default().stored(Kind::Size));
            let Size(old) =
                opened(&key, table.get(key.as_slice())?)?.and_then(|size| record::decode(&size)).unwrap_or_default();
            let size = record::encode(&Size((old + added).saturating_sub(removed)));
            table.insert(key.as_slice(), seal::seal(&key, &size, now).as_slice())?;
        }
        undo.get_or_insert(before);
        Ok(transaction.commit()?)
    }
}

fn opened(key: &[u8], value: Option<AccessGuard<&'static [u8]>>) -> Result<Option<Vec<u8>>, redb::Error> {
    value.map(|value| seal::open(key, value.value()).map(<[u8]>::to_vec)).transpose()
}
