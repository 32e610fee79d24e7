//! Each session's messages, numbered from zero. They are only ever appended, or deleted from the oldest.

use serde::{Deserialize, Serialize};

use super::{Key, Kind, Order, Record, Store, StoreError};
use crate::types::{Message, SessionKey, UnixMs};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: UnixMs,
    pub message: Message,
}

impl Record for Entry {
    const KIND: Kind = Kind::Transcript;
}

impl Entry {
    pub fn bytes(&self) -> usize {
        super::record::encode(self).len()
    }
}

pub fn key(session: &SessionKey, number: u64) -> Key {
    Key::name(session.as_str()).and_number(number)
}

/// Visits a session's entries numbered `from` or higher, until `each` returns false.
pub fn read(
    store: &Store,
    session: &SessionKey,
    from: u64,
    order: Order,
    each: &mut dyn FnMut(u64, Entry) -> bool,
) -> Result<(), StoreError> {
    let prefix = Key::name(session.as_str());
    store.scan(&prefix, &key(session, from), order, &mut |key, entry| each(key.last_number(), entry))
}

/// The newest entry and its number.
pub fn last(store: &Store, session: &SessionKey) -> Result<Option<(u64, Entry)>, StoreError> {
    let mut last = None;
    read(store, session, 0, Order::NewestFirst, &mut |number, entry| {
        last = Some((number, entry));
        false
    })?;
    Ok(last)
}

/// Every session that has a transcript.
pub fn sessions(store: &Store) -> Result<Vec<SessionKey>, StoreError> {
    let mut sessions: Vec<SessionKey> = Vec::new();
    loop {
        let from = sessions.last().map(|session| key(session, u64::MAX)).unwrap_or_default();
        let mut next = None;
        store.scan(&Key::default(), &from, Order::OldestFirst, &mut |key, _: Entry| {
            next = Some(SessionKey::new(&key.first_name()));
            false
        })?;
        match next {
            Some(session) if sessions.last() != Some(&session) => sessions.push(session),
            _ => return Ok(sessions),
        }
    }
}
