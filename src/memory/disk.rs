//! Hashes, records and small files that know when they are damaged.

use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// SipHash-1-3 with a fixed key. Should a Rust release change it, `load` finds the index damaged and it is rebuilt.
pub fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

pub fn hash_numbers(numbers: &[u64]) -> u64 {
    let mut hasher = DefaultHasher::new();
    numbers.iter().for_each(|number| hasher.write_u64(*number));
    hasher.finish()
}

pub fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the file is damaged")
}

/// Appends a record.
pub fn encode<T: Serialize>(value: &T, bytes: &mut Vec<u8>) -> io::Result<()> {
    *bytes = postcard::to_extend(value, std::mem::take(bytes)).map_err(|_| damaged())?;
    Ok(())
}

/// A record, and the bytes after it.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> io::Result<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes).map_err(|_| damaged())
}

pub fn make_folder(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Appends a checksum, which also tells one version of a format from another.
pub fn append_checksum(bytes: &mut Vec<u8>, version: u64) {
    bytes.extend(hash_numbers(&[hash(bytes), version]).to_le_bytes());
}

/// The bytes before the checksum, if it is whole.
pub fn verify_checksum(bytes: &[u8], version: u64) -> io::Result<&[u8]> {
    let (body, checksum) = bytes.split_last_chunk().ok_or_else(damaged)?;
    if u64::from_le_bytes(*checksum) == hash_numbers(&[hash(body), version]) { Ok(body) } else { Err(damaged()) }
}
