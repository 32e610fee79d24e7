//! Files of records that are read and written one at a time, each with its own check.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

const LONGEST_RECORD: usize = 1 << 20;
/// A file this small is read at once and closed, since the steps of a long turn are all read side by side.
const SMALL_FILE: u64 = 8 << 10;
const HELD_IN_MEMORY: usize = 64 << 10;

pub type Source = Box<dyn BufRead>;

pub fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "my copies are damaged")
}

pub fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

pub fn write<T: Serialize>(out: &mut dyn Write, record: &T) -> io::Result<()> {
    let bytes = postcard::to_stdvec(record).map_err(io::Error::other)?;
    out.write_all(&(bytes.len() as u32).to_le_bytes())?;
    out.write_all(&checksum(&bytes).to_le_bytes())?;
    out.write_all(&bytes)
}

/// `None` at the end.
pub fn read<T: DeserializeOwned>(source: &mut Source) -> io::Result<Option<T>> {
    frame(source)?.map(|bytes| postcard::from_bytes(&bytes).map_err(|_| damaged())).transpose()
}

fn frame(source: &mut Source) -> io::Result<Option<Vec<u8>>> {
    if source.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let cut_short = |error: io::Error| if error.kind() == io::ErrorKind::UnexpectedEof { damaged() } else { error };
    let mut start = [[0; 4]; 2];
    source.read_exact(start.as_flattened_mut()).map_err(cut_short)?;
    let [length, check] = start.map(u32::from_le_bytes);
    let mut bytes = vec![0; LONGEST_RECORD.min(length as usize)];
    source.read_exact(&mut bytes).map_err(cut_short)?;
    if checksum(&bytes) == check { Ok(Some(bytes)) } else { Err(damaged()) }
}

/// A missing file is an empty one.
pub fn open(path: &Path) -> io::Result<Source> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Box::new(io::empty())),
        file => file?,
    };
    if file.metadata()?.len() > SMALL_FILE {
        return Ok(Box::new(BufReader::new(file)));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Box::new(Cursor::new(bytes)))
}

/// Records of one type, with the next one in view.
pub struct Records<T> {
    source: Source,
    pub next: Option<T>,
    skips_damage: bool,
}

impl<T: DeserializeOwned> Records<T> {
    pub fn new(source: Source) -> io::Result<Self> {
        Self { source, next: None, skips_damage: false }.started()
    }

    /// Only those that are sound.
    pub fn salvaged(source: Source) -> io::Result<Self> {
        Self { source, next: None, skips_damage: true }.started()
    }

    fn started(mut self) -> io::Result<Self> {
        self.advance().map(|()| self)
    }

    fn advance(&mut self) -> io::Result<()> {
        loop {
            match read(&mut self.source) {
                Err(error) if self.skips_damage && error.kind() == io::ErrorKind::InvalidData => {}
                next => return next.map(|next| self.next = next),
            }
        }
    }

    pub fn take_if(&mut self, is_wanted: impl FnOnce(&T) -> bool) -> io::Result<Option<T>> {
        let Some(taken) = self.next.take_if(|next| is_wanted(next)) else { return Ok(None) };
        self.advance()?;
        Ok(Some(taken))
    }

    pub fn take(&mut self) -> io::Result<Option<T>> {
        self.take_if(|_| true)
    }
}

/// Records that wait for a commit: in memory while they are few, and then in a file that has no name.
pub struct Spool {
    path: PathBuf,
    file: Option<File>,
    held: Vec<u8>,
}

impl Spool {
    pub fn new(folder: &Path) -> Self {
        Self { path: folder.join("spool"), file: None, held: Vec::new() }
    }

    pub fn push<T: Serialize>(&mut self, record: &T) -> io::Result<()> {
        write(&mut self.held, record)?;
        self.spill()
    }

    fn spill(&mut self) -> io::Result<()> {
        if self.held.len() < HELD_IN_MEMORY {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let file = File::options().read(true).write(true).create(true).truncate(true).open(&self.path)?;
                fs::remove_file(&self.path)?;
                none.insert(file)
            }
        };
        file.write_all(&self.held)?;
        self.held.clear();
        Ok(())
    }

    pub fn into_source(self) -> io::Result<Source> {
        let held = Cursor::new(self.held);
        let Some(mut file) = self.file else { return Ok(Box::new(held)) };
        file.rewind()?;
        Ok(Box::new(BufReader::new(file).chain(held)))
    }
}
