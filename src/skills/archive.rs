//! ZIP, tar and gzipped tar, unpacked in memory. Only plain files come out.

use std::io;

use miniz_oxide::inflate::{TINFLStatus, decompress_to_vec_with_limit};
use rawzip::{CompressionMethod, ZipArchive, crc32};

use super::bundle::{Bundle, MAX_BYTES, TOO_LARGE};
use crate::types::text;

const BLOCK: usize = 512;

pub fn unpack(bytes: &[u8]) -> io::Result<Bundle> {
    match bytes {
        [b'P', b'K', ..] => unzip(bytes),
        [0x1f, 0x8b, 8, ..] => untar(&gunzip(bytes)?),
        _ => untar(bytes),
    }
}

fn damaged() -> io::Error {
    io::Error::other("the archive is damaged or cut short")
}

fn not_a_file(name: &str) -> io::Error {
    io::Error::other(format!("{} is a link or a device, and a skill may hold only files", text::line(name, 100)))
}

fn inflate(bytes: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    decompress_to_vec_with_limit(bytes, limit).map_err(|error| {
        if error.status == TINFLStatus::HasMoreOutput { io::Error::other(TOO_LARGE) } else { damaged() }
    })
}

fn unzip(bytes: &[u8]) -> io::Result<Bundle> {
    let archive = ZipArchive::from_slice(bytes).map_err(|_| damaged())?;
    // Hidden files count too, or an archive full of them could keep us inflating.
    let (mut entries, mut bundle, mut room) = (archive.entries(), Bundle::default(), MAX_BYTES);
    while let Some(entry) = entries.next_entry().map_err(|_| damaged())? {
        let name = String::from_utf8_lossy(entry.file_path().as_bytes());
        if entry.mode().is_symlink() {
            return Err(not_a_file(&name));
        } else if name.ends_with(['/', '\\']) {
            continue;
        }
        let data = archive.get_entry(entry.wayfinder()).map_err(|_| damaged())?.data();
        let file = match entry.compression_method() {
            CompressionMethod::STORE => data.to_vec(),
            CompressionMethod::DEFLATE => inflate(data, room)?,
            _ => return Err(io::Error::other("it is compressed in an unusual way; zip it again")),
        };
        if crc32(&file) != entry.crc32() {
            return Err(damaged());
        }
        room = room.checked_sub(file.len().max(data.len())).ok_or_else(|| io::Error::other(TOO_LARGE))?;
        bundle.add(&name, file)?;
    }
    Ok(bundle)
}

fn gunzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let (deflated, trailer) = after_gzip_header(bytes).and_then(<[u8]>::split_last_chunk::<8>).ok_or_else(damaged)?;
    let tar = inflate(deflated, MAX_BYTES)?;
    if trailer.starts_with(&crc32(&tar).to_le_bytes()) { Ok(tar) } else { Err(damaged()) }
}

/// RFC 1952, section 2.3.
fn after_gzip_header(bytes: &[u8]) -> Option<&[u8]> {
    let (flags, mut rest) = (*bytes.get(3)?, bytes.get(10..)?);
    let [checksum, extra, name, comment] = [2, 4, 8, 16].map(|bit| flags & bit != 0);
    if extra {
        let (length, after) = rest.split_first_chunk()?;
        rest = after.get(usize::from(u16::from_le_bytes(*length))..)?;
    }
    for _ in 0..u8::from(name) + u8::from(comment) {
        rest = &rest[rest.iter().position(|byte| *byte == 0)? + 1..];
    }
    rest.get(if checksum { 2 } else { 0 }..)
}

fn untar(mut rest: &[u8]) -> io::Result<Bundle> {
    if rest.get(257..262) != Some(b"ustar") {
        return Err(io::Error::other("it is not a folder, a ZIP or a tar archive"));
    }
    let field =
        |bytes: &[u8]| String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or(&[])).into_owned();
    let (mut bundle, mut long_name) = (Bundle::default(), None);
    loop {
        let (header, after) = rest.split_first_chunk::<BLOCK>().ok_or_else(damaged)?;
        if header[0] == 0 {
            return Ok(bundle);
        }
        let size = usize::from_str_radix(field(&header[124..136]).trim(), 8).map_err(|_| damaged())?;
        let data = after.get(..size).ok_or_else(damaged)?;
        rest = after.get(size.next_multiple_of(BLOCK)..).ok_or_else(damaged)?;
        // Only POSIX's format has a prefix. GNU's keeps times there.
        let prefix = if header[262] == 0 { field(&header[345..500]) } else { String::new() };
        let short_name = if prefix.is_empty() { field(&header[..100]) } else { prefix + "/" + &field(&header[..100]) };
        let name = long_name.take().unwrap_or(short_name);
        match header[156] {
            0 | b'0' => bundle.add(&name, data.to_vec())?,
            b'5' | b'g' => {}
            b'L' => long_name = Some(field(data)),
            b'x' => {
                let records = String::from_utf8_lossy(data);
                let path = records.lines().find_map(|record| record.split_once(' ')?.1.strip_prefix("path="));
                long_name = path.map(str::to_owned);
            }
            _ => return Err(not_a_file(&name)),
        }
    }
}
