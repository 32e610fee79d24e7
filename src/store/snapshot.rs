//! The store at one instant, as a stream of rows: a table's name, a key and a value, each after its length.

use std::io::{self, BufWriter, ErrorKind, Read, Write};

use redb::{ReadTransaction, ReadableDatabase, ReadableTable, TableHandle};

use super::record::table as definition;
use super::{Kind, Store, StoreError};

/// Work in hand is left out, or a restore would run commands and send messages a second time. So is our place at a
/// chat service, which would offer again all that was said since the backup. So are the keys for Matrix: a backup may
/// be promised to hold no secret, and a ratchet must never be turned back.
const LEFT_OUT: [Kind; 6] = [Kind::Inbox, Kind::Outbox, Kind::Turn, Kind::Background, Kind::Cursor, Kind::MatrixKeys];
const LONGEST_FIELD: u32 = 64 << 20;
const COMMIT_BYTES: usize = 1 << 20;

type Row = [Vec<u8>; 3];

/// Commits go on while it is held, and do not show in it.
pub struct Snapshot(ReadTransaction);

impl Snapshot {
    pub fn write(self, out: &mut dyn Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        self.rows(&mut out).map_err(io::Error::other)?;
        out.flush()
    }

    fn rows(&self, out: &mut dyn Write) -> Result<(), redb::Error> {
        for handle in self.0.list_tables()? {
            let table = self.0.open_table(definition(handle.name()))?;
            for row in table.iter()? {
                let (key, value) = row?;
                if Kind::of(key.value()).is_some_and(|kind| LEFT_OUT.contains(&kind)) {
                    continue;
                }
                for field in [handle.name().as_bytes(), key.value(), value.value()] {
                    out.write_all(&(field.len() as u32).to_be_bytes())?;
                    out.write_all(field)?;
                }
            }
        }
        // A row with no table ends the stream.
        Ok(out.write_all(&[0; 12])?)
    }
}

impl Store {
    /// The whole file is checked first, so that nothing spoilt goes into a backup.
    pub fn snapshot(&self) -> Result<Snapshot, StoreError> {
        self.file().mend_if_damaged();
        let mut taken = None;
        self.file().with(&mut |db| {
            taken = Some(Snapshot(db.begin_read()?));
            Ok(())
        })?;
        taken.ok_or_else(|| StoreError::Unavailable("it is closed".to_owned()))
    }

    /// Fills an empty store from a snapshot, and gives the number of rows.
    pub fn absorb(&self, source: &mut dyn Read) -> io::Result<u64> {
        let mut total = 0;
        loop {
            let (mut rows, mut bytes) = (Vec::new(), 0);
            while bytes < COMMIT_BYTES
                && let Some(row) = next(source)?
            {
                bytes += row.iter().map(Vec::len).sum::<usize>();
                rows.push(row);
            }
            self.file().with(&mut |db| {
                let transaction = db.begin_write()?;
                for [table, key, value] in &rows {
                    let name = String::from_utf8_lossy(table);
                    transaction.open_table(definition(&name))?.insert(key.as_slice(), value.as_slice())?;
                }
                Ok(transaction.commit()?)
            })?;
            total += rows.len() as u64;
            if bytes < COMMIT_BYTES {
                return Ok(total);
            }
        }
    }
}

/// Reads a snapshot through, and gives the number of rows.
pub fn count(source: &mut dyn Read) -> io::Result<u64> {
    std::iter::from_fn(|| next(source).transpose()).try_fold(0, |count, row| row.map(|_| count + 1))
}

fn next(source: &mut dyn Read) -> io::Result<Option<Row>> {
    let mut row = Row::default();
    for field in &mut row {
        let mut length = [0; 4];
        source.read_exact(&mut length)?;
        let length = Some(u32::from_be_bytes(length)).filter(|length| *length <= LONGEST_FIELD);
        field.resize(length.ok_or(ErrorKind::InvalidData)? as usize, 0);
        source.read_exact(field)?;
    }
    Ok((!row[0].is_empty()).then_some(row))
}
