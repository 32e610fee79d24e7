//! Each session's entries, in the order of their numbers. They are added, deleted from the oldest, and changed only to forget.

use std::cell::Cell;
use std::rc::Rc;

use super::{Key, Kind, Order, Record, Store, StoreError, decode_body};
pub use crate::types::transcript::Entry;
use crate::types::{Message, SessionKey, UnixMs};

/// An event makes way for one that is this many entries later. Events never fill a model's window, so nothing else
/// would bound a chat that gets only reminders.
pub const EVENTS_LAST_FOR: u64 = 1000;

impl Record for Entry {
    const KIND: Kind = Kind::Transcript;

    fn upgrade(_: u8, body: &[u8]) -> Option<Self> {
        decode_body(body).map(|(at, message): (UnixMs, Message)| Self { at, item: message.into() })
    }
}

/// Gives out a session's numbers. A turn holds its entries in memory until its next commit, so whatever is recorded
/// meanwhile must take its number from a clone of the turn's. A turn that is dropped leaves a gap.
#[derive(Clone)]
pub struct Numbers(Rc<Cell<u64>>);

impl Numbers {
    /// They follow the last stored row, even one that cannot be read, and are no lower than `least`.
    pub fn load(store: &Store, session: &SessionKey, least: u64) -> Result<Self, StoreError> {
        let last = store.last_key::<Entry>(&Key::name(session.as_str()))?;
        Ok(Self(Rc::new(Cell::new(last.map_or(0, |key| key.last_number() + 1).max(least)))))
    }

    /// Whether a clone of it is about.
    pub fn is_shared(&self) -> bool {
        Rc::strong_count(&self.0) > 1
    }

    pub fn peek(&self) -> u64 {
        self.0.get()
    }

    pub fn take(&self) -> u64 {
        self.0.replace(self.peek() + 1)
    }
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

/// The first entry in that order, of those numbered `from` or higher, that is `wanted`. With its number.
pub fn find(
    store: &Store,
    session: &SessionKey,
    from: u64,
    order: Order,
    wanted: &dyn Fn(&Entry) -> bool,
) -> Result<Option<(u64, Entry)>, StoreError> {
    let mut found = None;
    read(store, session, from, order, &mut |number, entry| {
        found = wanted(&entry).then_some((number, entry));
        found.is_none()
    })?;
    Ok(found)
}

/// The newest entry and its number.
pub fn last(store: &Store, session: &SessionKey) -> Result<Option<(u64, Entry)>, StoreError> {
    find(store, session, 0, Order::NewestFirst, &|_| true)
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
