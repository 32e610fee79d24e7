//! A backup's tar file, as a stream of files, folders and symbolic links.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use tar::{Archive, Builder, EntryType, Header};

use super::damaged;

/// The tar crate keeps long names and extended headers in memory, whatever size they claim.
const LONGEST_HEADERS: u64 = 128 << 10;
/// What eleven octal digits hold, which every tar reads. Far larger times would overflow the clock's type.
pub const LARGEST: u64 = (1 << 33) - 1;

pub enum Member {
    File { size: u64, mode: u32, modified: u64 },
    Folder,
    Link(PathBuf),
}

/// A file that has shrunk since it was measured is filled up with zeros.
pub fn add(out: &mut dyn Write, path: &Path, member: &Member, content: &mut dyn Read) -> io::Result<()> {
    let (kind, size, mode, modified) = match member {
        Member::File { size, mode, modified } => (EntryType::Regular, *size, *mode, *modified),
        Member::Folder => (EntryType::Directory, 0, 0o755, 0),
        Member::Link(_) => (EntryType::Symlink, 0, 0o777, 0),
    };
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(mode);
    header.set_mtime(modified);
    header.set_uid(0);
    header.set_gid(0);
    // Dropping it would end the archive.
    let mut out = ManuallyDrop::new(Builder::new(out));
    match member {
        Member::Link(target) => out.append_link(&mut header, path, target),
        _ => out.append_data(&mut header, path, content.chain(io::repeat(0)).take(size)),
    }
}

pub fn end(out: &mut dyn Write) -> io::Result<()> {
    Builder::new(out).finish()
}

/// `io::copy`, compiled once.
pub fn pour(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<u64> {
    io::copy(from, to)
}

pub type Each<'a> = &'a mut dyn FnMut(&Path, Member, &mut dyn Read) -> io::Result<()>;

/// Reads `source` to its very end, where the checksums of the layers around it are.
pub fn read(source: &mut dyn Read, each: Each) -> io::Result<()> {
    let explain = |error: io::Error| if error.raw_os_error().is_some() { error } else { damaged() };
    let allowance = Cell::new(LONGEST_HEADERS);
    let mut archive = Archive::new(Rationed { source, allowance: &allowance });
    for entry in archive.entries()? {
        let mut entry = entry.map_err(explain)?;
        allowance.set(u64::MAX);
        let (header, path) = (entry.header(), entry.path()?.into_owned());
        let member = match header.entry_type() {
            EntryType::Regular => {
                let (mode, modified) = header.mode().ok().zip(header.mtime().ok()).ok_or_else(damaged)?;
                Member::File { size: entry.size(), mode: mode & 0o777, modified: modified.min(LARGEST) }
            }
            EntryType::Directory => Member::Folder,
            EntryType::Symlink => Member::Link(entry.link_name()?.ok_or_else(damaged)?.into_owned()),
            _ => return Err(damaged()),
        };
        each(&path, member, &mut entry)?;
        pour(&mut entry, &mut io::sink())?;
        allowance.set(LONGEST_HEADERS);
    }
    pour(archive.into_inner().source, &mut io::sink()).map(drop)
}

struct Rationed<'a> {
    source: &'a mut dyn Read,
    allowance: &'a Cell<u64>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.allowance.set(self.allowance.get().checked_sub(length as u64).ok_or_else(damaged)?);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_never_ends_is_not_gathered() {
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::GNULongName);
        header.set_size(1 << 30);
        header.set_cksum();
        let mut source = header.as_bytes().chain(io::repeat(b'a')).take(1 << 30);
        assert!(read(&mut source, &mut |_, _, _| Ok(())).is_err());
        assert!((1 << 30) - source.limit() < 4 * LONGEST_HEADERS);
    }

    #[test]
    fn a_file_that_changed_while_it_was_packed_keeps_its_measured_size() {
        let (mut bytes, mut found) = (Vec::new(), Vec::new());
        for content in ["a", "abcdef"] {
            add(&mut bytes, "f".as_ref(), &Member::File { size: 3, mode: 0, modified: 0 }, &mut content.as_bytes())
                .unwrap();
        }
        end(&mut bytes).unwrap();
        read(&mut &bytes[..], &mut |_, _, content| content.read_to_end(&mut found).map(drop)).unwrap();
        assert_eq!(found, b"a\0\0abc");
    }
}
