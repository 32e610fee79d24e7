//! The keys in the store: how they are named, how many are kept, and when they are written.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Encryption;
use crate::channel::{CallError, json, locked};
use crate::store::{Batch, Key, Kind, Order, Record, Store, StoreError};
use crate::types::UnixMs;

/// Of each sort, for one person and for all. The least recently used go first, and an owner's never for another's.
const MOST_EACH: usize = 64;
const MOST: usize = 1000;
/// Anyone can send us keys. Beyond this many commits for others than owners, keys wait for a commit or for one another.
const COMMITS_AN_HOUR: u32 = 120;
const MOST_UNSAVED: u32 = 500;

/// Held from reading the account or an Olm session until it is put back. It is shared with an earlier instance of the
/// channel, whose last call may still be running.
pub static RATCHETS: Mutex<()> = Mutex::new(());

#[derive(Clone, Copy)]
pub enum Sort {
    Identity,
    /// Those with one device.
    OlmSessions,
    RoomKey,
}

#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub sort: Sort,
    pub person: &'a str,
    pub id: &'a str,
}

/// JSON, since that is the form which vodozemac keeps readable from version to version.
#[derive(Serialize, Deserialize)]
struct Row {
    person: String,
    used: UnixMs,
    json: String,
}

impl Record for Row {
    const KIND: Kind = Kind::MatrixKeys;
}

pub struct Vault {
    store: Option<Store>,
    owners: Vec<String>,
}

impl Sort {
    fn key(self) -> Key {
        Key::name(match self {
            Self::Identity => "identity",
            Self::OlmSessions => "olm",
            Self::RoomKey => "megolm",
        })
    }
}

impl Name<'_> {
    fn key(self) -> Key {
        self.sort.key().and_name(self.person).and_name(self.id)
    }
}

impl From<StoreError> for CallError {
    fn from(error: StoreError) -> Self {
        Self::unavailable(&error.to_string())
    }
}

impl Vault {
    pub fn new(store: Option<Store>, owners: &[String]) -> Self {
        Self { store, owners: owners.to_vec() }
    }

    pub fn store(&self) -> Result<&Store, StoreError> {
        self.store.as_ref().ok_or_else(|| StoreError::Unavailable("no gateway is running".to_owned()))
    }

    /// Null if there is none.
    pub fn get(&self, name: Name) -> Result<Value, StoreError> {
        let row: Option<Row> = self.store()?.get(&name.key())?;
        Ok(row.and_then(|row| json::value(row.json.as_bytes()).ok()).unwrap_or_default())
    }

    pub fn put(&self, batch: &mut Batch, name: Name, value: &Value) -> Result<(), StoreError> {
        if self.store()?.get::<Row>(&name.key())?.is_none() {
            self.make_room(batch, name)?;
        }
        batch.put(&name.key(), &Row { person: name.person.to_owned(), used: UnixMs::now(), json: value.to_string() });
        Ok(())
    }

    pub fn clear(&self, batch: &mut Batch, sort: Sort) -> Result<(), StoreError> {
        self.rows(sort)?.iter().for_each(|(_, key, _)| batch.delete::<Row>(key));
        Ok(())
    }

    fn make_room(&self, batch: &mut Batch, new: Name) -> Result<(), StoreError> {
        let (mut theirs, mut others) = (1, 1);
        for (_, key, person) in self.rows(new.sort)? {
            let (is_theirs, is_owners) = (person == new.person, self.owners.contains(&person));
            if is_theirs && theirs == MOST_EACH || !is_owners && others == MOST {
                batch.delete::<Row>(&key);
            } else {
                (theirs, others) = (theirs + usize::from(is_theirs), others + usize::from(!is_owners));
            }
        }
        Ok(())
    }

    /// The most recently used first, each with whose it is.
    fn rows(&self, sort: Sort) -> Result<Vec<(i64, Key, String)>, StoreError> {
        let mut rows: Vec<(i64, Key, String)> = Vec::new();
        self.store()?.scan(&sort.key(), &Key::default(), Order::OldestFirst, &mut |key, row: Row| {
            rows.insert(rows.partition_point(|(later, ..)| *later > row.used.0), (row.used.0, key, row.person));
            true
        })?;
        Ok(rows)
    }
}

/// Keys that were received and deferred, which the homeserver deletes once it is given our next position.
#[derive(Default)]
pub struct Unsaved {
    count: u32,
    is_urgent: bool,
    /// When the hour began, and the commits in it.
    hour: Option<(Instant, u32)>,
}

impl Unsaved {
    fn is_due(&mut self, now: Instant) -> bool {
        self.hour.take_if(|(began, _)| now - *began > Duration::from_secs(3600));
        let (_, commits) = self.hour.get_or_insert((now, 0));
        let is_due = self.is_urgent || self.count >= MOST_UNSAVED || self.count > 0 && *commits < COMMITS_AN_HOUR;
        *commits += u32::from(is_due);
        is_due
    }
}

impl Encryption {
    pub(super) fn defer_received(&self, batch: Batch, sender: &str) -> Result<(), StoreError> {
        self.vault.store()?.defer(batch);
        let mut unsaved = locked(&self.unsaved);
        unsaved.count += 1;
        unsaved.is_urgent |= self.vault.owners.iter().any(|owner| owner == sender);
        Ok(())
    }

    /// Commits the keys that came, and with them the cursor, which the gateway has deferred. Otherwise writes nothing.
    pub fn save_received(&self) -> Result<(), StoreError> {
        let mut unsaved = locked(&self.unsaved);
        if unsaved.is_due(Instant::now()) {
            // It stays due until it succeeds.
            unsaved.is_urgent = true;
            self.vault.store()?.commit(&Batch::default())?;
            (unsaved.count, unsaved.is_urgent) = (0, false);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strangers_push_out_each_others_keys_and_not_an_owners() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), false).unwrap();
        let vault = Vault::new(Some(store.clone()), &["@owner".to_owned()]);
        let mut old = Batch::default();
        for person in (0..MOST).map(|number| format!("@{number}")).chain(["@owner".to_owned()]) {
            let key = Name { sort: Sort::RoomKey, person: &person, id: "" }.key();
            old.put(&key, &Row { used: UnixMs(i64::from(person != "@owner")), person, json: "1".to_owned() });
        }
        store.defer(old);
        for number in 0..MOST_EACH + 5 {
            let (id, mut batch) = (number.to_string(), Batch::default());
            vault.put(&mut batch, Name { sort: Sort::RoomKey, person: "@flood", id: &id }, &1.into()).unwrap();
            store.defer(batch);
        }
        let rows = vault.rows(Sort::RoomKey).unwrap();
        let count = |who: &str| rows.iter().filter(|(.., person)| person == who).count();
        assert_eq!((rows.len(), count("@flood"), count("@owner")), (MOST + 1, MOST_EACH, 1));
    }

    #[test]
    fn others_than_owners_cause_only_so_many_commits() {
        let (now, mut unsaved) = (Instant::now(), Unsaved::default());
        assert!(!unsaved.is_due(now));
        unsaved.count = 1;
        assert_eq!((0..999).filter(|_| unsaved.is_due(now)).count(), COMMITS_AN_HOUR as usize);
        assert!(Unsaved { is_urgent: true, ..unsaved }.is_due(now));
        assert!(unsaved.is_due(now + Duration::from_secs(3601)));
    }
}
