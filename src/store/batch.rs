//! Changes that are committed together.

use std::collections::BTreeMap;

use redb::Database;

use super::record::{self, Key, Kind, Record};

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

    /// Where both change a record, `later` wins.
    pub fn merge(&mut self, later: Self) {
        self.changes.extend(later.changes);
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    fn set(&mut self, kind: Kind, key: &Key, value: Option<Vec<u8>>) {
        self.changes.insert(key.stored(kind), (kind, value));
    }

    pub(super) fn write(&self, db: &Database) -> Result<(), redb::Error> {
        let transaction = db.begin_write()?;
        for (key, (kind, value)) in &self.changes {
            let mut table = transaction.open_table(kind.table())?;
            match value {
                Some(value) => table.insert(key.as_slice(), value.as_slice())?,
                None => table.remove(key.as_slice())?,
            };
        }
        Ok(transaction.commit()?)
    }
}
