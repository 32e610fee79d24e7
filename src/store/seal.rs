//! The check that ends every stored value: when it was written, a mark, and a CRC of the key, the record and that time.
//!
//! An earlier build stops reading before it, and writes rows without one.

use flate2::Crc;

use crate::types::UnixMs;

/// Never part of UTF-8, so no stored text can pass for a seal.
const MARK: [u8; 4] = [0xf7, 0xc1, 0xfa, 0xc0];

pub(super) enum Value<'a> {
    Sound {
        record: &'a [u8],
        written: UnixMs,
    },
    Spoilt,
    /// An earlier build's, if its page is sound.
    Unsealed,
}

pub(super) fn seal(key: &[u8], record: &[u8], now: UnixMs) -> Vec<u8> {
    let value = [record, &now.0.to_le_bytes()].concat();
    [value.as_slice(), &MARK, &checksum(key, &value)].concat()
}

pub(super) fn examine<'a>(key: &[u8], value: &'a [u8]) -> Value<'a> {
    let parts = || {
        let (rest, sum) = value.split_last_chunk::<4>()?;
        let (rest, mark) = rest.split_last_chunk::<4>()?;
        Some((rest.split_last_chunk::<8>()?, *mark == MARK, *sum == checksum(key, rest)))
    };
    match parts() {
        Some(((record, time), _, true)) => Value::Sound { record, written: UnixMs(i64::from_le_bytes(*time)) },
        Some((_, true, false)) => Value::Spoilt,
        _ => Value::Unsealed,
    }
}

/// The record in a value. An error has the store reopened, which seals or salvages it.
pub(super) fn open<'a>(key: &[u8], value: &'a [u8]) -> Result<&'a [u8], redb::Error> {
    match examine(key, value) {
        Value::Sound { record, .. } => Ok(record),
        Value::Spoilt | Value::Unsealed => Err(failed()),
    }
}

pub(super) fn failed() -> redb::Error {
    redb::Error::Corrupted("a record fails its check".to_owned())
}

fn checksum(key: &[u8], value: &[u8]) -> [u8; 4] {
    let mut crc = Crc::new();
    [&(key.len() as u32).to_le_bytes(), key, value].into_iter().for_each(|part| crc.update(part));
    crc.sum().to_le_bytes()
}
