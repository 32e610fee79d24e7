//! GNU tar as a stream, with files, folders and symbolic links.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::damaged;

const BLOCK: usize = 512;
const NAME_FIELD: usize = 100;
const LONGEST_NAME: u64 = 32 << 10;
const LONG_NAME: u8 = b'L';
const LONG_TARGET: u8 = b'K';
/// What eleven octal digits hold.
pub const LARGEST: u64 = (1 << 33) - 1;

pub enum Member {
    File { size: u64, mode: u32, modified: u64 },
    Folder,
    Link(PathBuf),
}

/// A file that has shrunk since it was measured is filled up with zeros.
pub fn add(out: &mut dyn Write, path: &Path, member: &Member, content: &mut dyn Read) -> io::Result<()> {
    let (kind, numbers, target) = match member {
        Member::File { size, mode, modified } => (b'0', [u64::from(*mode), *size, LARGEST.min(*modified)], &[][..]),
        Member::Folder => (b'5', [0o755, 0, 0], &[][..]),
        Member::Link(target) => (b'2', [0o777, 0, 0], target.as_os_str().as_bytes()),
    };
    let name = path.as_os_str().as_bytes();
    for (kind, mut long) in [(LONG_NAME, name), (LONG_TARGET, target)] {
        if long.len() >= NAME_FIELD {
            record(out, kind, [b"././@LongLink", b""], [0, long.len() as u64 + 1, 0], &mut long)?;
        }
    }
    record(out, kind, [name, target], numbers, content)
}

pub fn end(out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&[0; 2 * BLOCK])
}

fn record(
    out: &mut dyn Write,
    kind: u8,
    [name, target]: [&[u8]; 2],
    [mode, size, modified]: [u64; 3],
    content: &mut dyn Read,
) -> io::Result<()> {
    let mut header = [0; BLOCK];
    let numbers = format!("{mode:07o}\0{0:07}\0{0:07}\0{size:011o}\0{modified:011o}\0{1:8}", 0, "");
    let fields: [(usize, &[u8]); 5] =
        [(0, name), (100, numbers.as_bytes()), (156, &[kind]), (157, target), (257, b"ustar  ")];
    for (at, field) in fields {
        let length = field.len().min(NAME_FIELD);
        header[at..at + length].copy_from_slice(&field[..length]);
    }
    let sum: u32 = header.iter().map(|byte| u32::from(*byte)).sum();
    header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    out.write_all(&header)?;
    let copied = pour(&mut content.take(size), out)?;
    pour(&mut io::repeat(0).take(size.next_multiple_of(BLOCK as u64) - copied), out).map(drop)
}

/// `io::copy`, compiled once.
pub fn pour(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<u64> {
    io::copy(from, to)
}

pub type Each<'a> = &'a mut dyn FnMut(&Path, Member, &mut dyn Read) -> io::Result<()>;

/// Reads `source` to its very end, where the checksums of the layers around it are.
pub fn read(source: &mut dyn Read, each: Each) -> io::Result<()> {
    let (mut long_name, mut long_target) = (None, None);
    loop {
        let mut header = [0; BLOCK];
        source.read_exact(&mut header)?;
        if header == [0; BLOCK] {
            return pour(source, &mut io::sink()).map(drop);
        }
        let (mode, size, modified) = (octal(&header[100..108])?, octal(&header[124..136])?, octal(&header[136..148])?);
        let mut content = (&mut *source).take(size);
        if let kind @ (LONG_NAME | LONG_TARGET) = header[156] {
            let mut bytes = Vec::new();
            pour(&mut content.by_ref().take(LONGEST_NAME), &mut bytes)?;
            *if kind == LONG_NAME { &mut long_name } else { &mut long_target } = Some(path(&bytes));
        } else {
            let member = match header[156] {
                b'0' => Member::File { size, mode: (mode & 0o777) as u32, modified },
                b'5' => Member::Folder,
                b'2' => Member::Link(long_target.take().unwrap_or_else(|| path(&header[157..257]))),
                _ => return Err(damaged()),
            };
            each(&long_name.take().unwrap_or_else(|| path(&header[..NAME_FIELD])), member, &mut content)?;
        }
        let rest = content.limit() + size.next_multiple_of(BLOCK as u64) - size;
        pour(&mut (&mut *source).take(rest), &mut io::sink())?;
    }
}

fn until_zero(field: &[u8]) -> &[u8] {
    field.split(|byte| *byte == 0).next().unwrap_or_default()
}

fn path(field: &[u8]) -> PathBuf {
    OsStr::from_bytes(until_zero(field)).into()
}

fn octal(field: &[u8]) -> io::Result<u64> {
    u64::from_str_radix(String::from_utf8_lossy(until_zero(field)).trim(), 8).map_err(|_| damaged())
}
