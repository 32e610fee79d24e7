//! Checking the store's rows, and copying the sound ones out of a damaged file.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::path::Path;

use redb::{Database, ReadableDatabase, ReadableTable, TableError};

use super::batch::Size;
use super::loss::Loss;
use super::pages::{Found, Pages, Row, Span};
use super::record::{self, Key, Kind, QUEUE, Record, TABLES, table};
use super::seal::{self, Value};
use crate::host::systemd;
use crate::types::UnixMs;

const COMMIT_BYTES: usize = 1 << 20;

/// Whether every page and row of these tables passes its check. It only reads.
pub(super) fn is_sound(path: &Path, tables: &[&'static str]) -> bool {
    let check = || {
        let mut pages = Pages::open(path)?;
        pages.walk(pages.commits()?.first().copied(), tables, &mut |found| match found {
            Found::Leaf { rows, intact: true, .. } if rows.iter().all(is_sealed) => Ok(()),
            _ => Err(io::ErrorKind::InvalidData.into()),
        })
    };
    check().is_ok()
}

fn is_sealed((key, value): &Row) -> bool {
    matches!(seal::examine(key, value), Value::Sound { .. })
}

/// For a store whose pages have just been checked. It seals the rows of earlier builds, and fails at a spoilt one,
/// which is in a sound page if a neighbour was written after the damage.
pub(super) fn check_rows(db: &Database) -> Result<(), redb::Error> {
    for name in TABLES {
        let mut last = Vec::new();
        loop {
            let (transaction, mut copy) = (db.begin_read()?, Writer::to(db));
            let rows = match transaction.open_table(table(name)) {
                Err(TableError::TableDoesNotExist(_)) => break,
                rows => rows?,
            };
            let from = last.clone();
            for row in rows.range((Bound::Excluded(from.as_slice()), Bound::Unbounded))? {
                let (key, value) = row?;
                match seal::examine(key.value(), value.value()) {
                    Value::Sound { .. } => continue,
                    Value::Spoilt => return Err(seal::failed()),
                    Value::Unsealed => copy.hold(name, key.value(), value.value(), UnixMs::now()),
                }
                last = key.value().to_vec();
                if copy.is_full() {
                    break;
                }
            }
            // While a reader is about, the pages that a commit replaces are not used again.
            drop((rows, transaction));
            if last == from {
                break;
            }
            copy.commit()?;
        }
    }
    Ok(())
}

/// Fills an empty store with what is sound in these `tables` of the file at `damaged`, and with a record of the rest.
pub(super) fn salvage(damaged: &Path, tables: &[&'static str], into: &Database, now: UnixMs) -> io::Result<()> {
    let mut pages = Pages::open(damaged)?;
    let mut salvage = Salvage { copy: Writer::to(into), now, loss: Loss::default(), holes: Vec::new(), doubt: false };
    let commit = pages.best_commit()?;
    pages.walk(commit, tables, &mut |found| salvage.take(found))?;
    for left_out in TABLES.into_iter().filter(|name| !tables.contains(name)) {
        salvage.loss.suspect(&Span::whole(left_out));
    }
    if !salvage.holes.is_empty() {
        salvage.copy.commit().map_err(as_io)?;
        pages.every_row(&mut |row| salvage.take_stray(row).map_err(as_io))?;
    }
    salvage.finish().map_err(as_io)
}

/// Fills an empty store with the rows of a sound one, seals and all.
pub(super) fn copy(from: &Database, into: &Database) -> Result<(), redb::Error> {
    let (transaction, mut copy) = (from.begin_read()?, Writer::to(into));
    for name in TABLES {
        let rows = match transaction.open_table(table(name)) {
            Err(TableError::TableDoesNotExist(_)) => continue,
            rows => rows?,
        };
        for row in rows.iter()? {
            let (key, value) = row?;
            copy.bytes += key.value().len() + value.value().len();
            copy.held.insert((name, key.value().to_vec()), value.value().to_vec());
            if copy.is_full() {
                copy.commit()?;
            }
        }
    }
    copy.commit()
}

pub(super) fn as_io(error: impl Into<redb::Error>) -> io::Error {
    match error.into() {
        redb::Error::Io(error) => error,
        error => io::Error::other(error.to_string()),
    }
}

struct Salvage<'a> {
    copy: Writer<'a>,
    now: UnixMs,
    loss: Loss,
    holes: Vec<Span>,
    /// Whether the record of which calls have been started may be lost.
    doubt: bool,
}

impl Salvage<'_> {
    fn take(&mut self, found: Found) -> io::Result<()> {
        match found {
            Found::Doubt(span) => self.doubt |= span.table == QUEUE,
            Found::Hole(span) => self.note_hole(span),
            // No row explains the wrong checksum, so the page may be an older one that a lost write left there.
            Found::Leaf { span, rows, intact: false } if rows.iter().all(is_sealed) => self.note_hole(span),
            Found::Leaf { span, rows, intact } => {
                for (key, value) in rows {
                    match seal::examine(key, value) {
                        Value::Sound { record, written } if span.holds(key) => {
                            self.copy.hold(span.table, key, record, written);
                        }
                        Value::Unsealed if intact => self.copy.hold(span.table, key, value, self.now),
                        _ => self.note_spoilt(span, key),
                    }
                }
            }
        }
        if self.copy.is_full() { self.copy.commit().map_err(as_io) } else { Ok(()) }
    }

    fn note_spoilt(&mut self, span: &Span, key: &[u8]) {
        self.doubt |= span.table == QUEUE;
        match Kind::of(key).filter(|kind| kind.table_name() == span.table && span.holds(key)) {
            Some(kind) => self.loss.count(kind),
            None => self.loss.suspect(span),
        }
    }

    fn note_hole(&mut self, span: &Span) {
        self.doubt |= span.table == QUEUE;
        self.loss.suspect(span);
        self.holes.push(span.clone());
    }

    /// A row that no link leads to may have been changed or deleted since. So it never gives a right, and never is
    /// work to do: a job is paused by whoever reads the loss.
    fn take_stray(&mut self, (key, value): Row) -> Result<(), redb::Error> {
        let Some(kind @ (Kind::Transcript | Kind::Job)) = Kind::of(key) else { return Ok(()) };
        let name = kind.table_name();
        let Value::Sound { record, written } = seal::examine(key, value) else { return Ok(()) };
        if !self.holes.iter().any(|hole| hole.table == name && hole.holds(key)) {
            return Ok(());
        }
        let known = self.copy.written(name, key)?;
        if known.is_none() && kind == Kind::Job {
            self.loss.stray_jobs.push(Key::from_stored(key).last_number());
        }
        if known < Some(written) {
            self.copy.hold(name, key, record, written);
        }
        if self.copy.is_full() { self.copy.commit() } else { Ok(()) }
    }

    fn finish(mut self) -> Result<(), redb::Error> {
        self.copy.commit()?;
        let (transaction, mut size) = (self.copy.db.begin_write()?, 0);
        for name in TABLES {
            let (mut rows, mut dropped) = (transaction.open_table(table(name))?, Vec::new());
            for row in rows.iter()? {
                let (key, value) = row?;
                match Kind::of(key.value()) {
                    Some(kind) if kind.is_conversation() => {
                        size += (key.value().len() + seal::open(key.value(), value.value())?.len()) as u64;
                    }
                    // Taking these up again could run a command twice.
                    Some(kind @ (Kind::Inbox | Kind::Turn)) if self.doubt => {
                        self.loss.count(kind);
                        dropped.push(key.value().to_vec());
                    }
                    _ => {}
                }
            }
            dropped.iter().try_for_each(|key| rows.remove(key.as_slice()).map(drop))?;
        }
        transaction.commit()?;
        self.copy.put(&Key::default(), &Size(size), self.now);
        self.copy.put(&Key::number(self.now.0.unsigned_abs()), &self.loss, self.now);
        self.copy.commit()
    }
}

/// Seals rows and stores them, in commits of a bounded size.
struct Writer<'a> {
    db: &'a Database,
    held: BTreeMap<(&'static str, Vec<u8>), Vec<u8>>,
    bytes: usize,
}

impl<'a> Writer<'a> {
    fn to(db: &'a Database) -> Self {
        Self { db, held: BTreeMap::new(), bytes: 0 }
    }

    fn hold(&mut self, table: &'static str, key: &[u8], record: &[u8], written: UnixMs) {
        self.bytes += key.len() + record.len();
        self.held.insert((table, key.to_vec()), seal::seal(key, record, written));
    }

    fn put<R: Record>(&mut self, key: &Key, record: &R, now: UnixMs) {
        self.hold(R::KIND.table_name(), &key.stored(R::KIND), &record::encode(record), now);
    }

    fn is_full(&self) -> bool {
        self.bytes >= COMMIT_BYTES
    }

    /// When the row that is held or stored under this key was written.
    fn written(&self, name: &'static str, key: &[u8]) -> Result<Option<UnixMs>, redb::Error> {
        let time = |value: &[u8]| match seal::examine(key, value) {
            Value::Sound { written, .. } => Some(written),
            _ => None,
        };
        if let Some(value) = self.held.get(&(name, key.to_vec())) {
            return Ok(time(value));
        }
        match self.db.begin_read()?.open_table(table(name)) {
            Err(TableError::TableDoesNotExist(_)) => Ok(None),
            rows => Ok(rows?.get(key)?.and_then(|value| time(value.value()))),
        }
    }

    fn commit(&mut self) -> Result<(), redb::Error> {
        systemd::still_working();
        let transaction = self.db.begin_write()?;
        for ((name, key), value) in std::mem::take(&mut self.held) {
            transaction.open_table(table(name))?.insert(key.as_slice(), value.as_slice())?;
        }
        self.bytes = 0;
        Ok(transaction.commit()?)
    }
}
