//! ZIP, tar and gzipped tar, unpacked in memory. Only plain files come out.

use std::io::{self, Read};

use flate2::bufread::{DeflateDecoder, GzDecoder};
use rawzip::{CompressionMethod, ZipArchive, crc32};
use tar::EntryType;

use super::bundle::{Bundle, MAX_BYTES, TOO_LARGE};
use crate::types::text;
use ArchiveError::{Compression, Damaged, NotAFile, TooLarge, Unknown};

#[derive(Debug, thiserror::Error)]
enum ArchiveError {
    #[error("it is not a folder, a ZIP or a tar archive")]
    Unknown,
    #[error("the archive is damaged or cut short")]
    Damaged,
    #[error("{TOO_LARGE}")]
    TooLarge,
    #[error("it is compressed in an unusual way; zip it again")]
    Compression,
    #[error("{} is a link or a device, and a skill may hold only files", text::line(.0, 100))]
    NotAFile(String),
}

impl From<ArchiveError> for io::Error {
    fn from(error: ArchiveError) -> Self {
        Self::other(error)
    }
}

pub fn unpack(bytes: &[u8]) -> io::Result<Bundle> {
    match bytes {
        [b'P', b'K', ..] => unzip(bytes),
        [0x1f, 0x8b, 8, ..] => untar(&read_whole(&mut GzDecoder::new(bytes), MAX_BYTES)?),
        _ => untar(bytes),
    }
}

fn read_whole(source: &mut dyn Read, limit: usize) -> Result<Vec<u8>, ArchiveError> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|_| Damaged)?;
    if bytes.len() > limit { Err(TooLarge) } else { Ok(bytes) }
}

fn unzip(bytes: &[u8]) -> io::Result<Bundle> {
    let archive = ZipArchive::from_slice(bytes).map_err(|_| Damaged)?;
    // Hidden files count too, or an archive full of them could keep us inflating.
    let (mut entries, mut bundle, mut room) = (archive.entries(), Bundle::default(), MAX_BYTES);
    while let Some(entry) = entries.next_entry().map_err(|_| Damaged)? {
        let name = String::from_utf8_lossy(entry.file_path().as_bytes());
        if entry.mode().is_symlink() {
            return Err(NotAFile(name.into()).into());
        } else if name.ends_with(['/', '\\']) {
            continue;
        }
        let data = archive.get_entry(entry.wayfinder()).map_err(|_| Damaged)?.data();
        let file = match entry.compression_method() {
            CompressionMethod::STORE => data.to_vec(),
            CompressionMethod::DEFLATE => read_whole(&mut DeflateDecoder::new(data), room)?,
            _ => return Err(Compression.into()),
        };
        if crc32(&file) != entry.crc32() {
            return Err(Damaged.into());
        }
        room = room.checked_sub(file.len().max(data.len())).ok_or(TooLarge)?;
        bundle.add(&name, file)?;
    }
    Ok(bundle)
}

fn untar(bytes: &[u8]) -> io::Result<Bundle> {
    if bytes.get(257..262) != Some(b"ustar") {
        return Err(Unknown.into());
    } else if !bytes.ends_with(&[0; 512]) {
        // The tar crate does not miss an archive's end mark, without which whole files may be missing.
        return Err(Damaged.into());
    }
    let (mut archive, mut bundle) = (tar::Archive::new(bytes), Bundle::default());
    for entry in archive.entries()? {
        let mut entry = entry.map_err(|_| Damaged)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        match entry.header().entry_type() {
            EntryType::Regular => bundle.add(&name, read_whole(&mut entry, MAX_BYTES)?)?,
            EntryType::Directory | EntryType::XGlobalHeader => {}
            _ => return Err(NotAFile(name).into()),
        }
    }
    Ok(bundle)
}
