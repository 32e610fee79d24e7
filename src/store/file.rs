//! The store's file through its bad days: a newer format, damage, a full disk.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use redb::backends::FileBackend;
use redb::{Builder, CompactionMode, Database, ReadOnlyTable, ReadableDatabase, TableError};

use super::record::{QUEUE, RECORDS, TABLES, table};
use super::salvage::{self, as_io};
use super::{Batch, StoreError};
use crate::host::disk;
use crate::host::{panic, systemd};
use crate::types::UnixMs;

/// The format is in the file's name, so that a newer one is recognised without opening it.
const FORMAT: u32 = 1;
const CACHE_BYTES: usize = 256 << 10;
/// A file up to this size is checked whole at each start. A larger one's transcripts are checked as they are read.
const ALWAYS_CHECK_BYTES: u64 = 8 << 20;
const RESERVE_BYTES: u32 = 4 << 20;
/// Reopening reads the whole file, so a disk that stays full is not tried more often than this.
const REOPEN_PAUSE: Duration = Duration::from_secs(2);

pub type Rows = ReadOnlyTable<&'static [u8], &'static [u8]>;

pub struct StoreFile {
    dir: PathBuf,
    /// The tables that were read since anything else was done. Opening one costs more than finding a row in it.
    open_tables: Vec<(&'static str, Rows)>,
    db: Option<Database>,
    /// The last failure and its time, until a write succeeds.
    failure: Option<(String, Instant)>,
    /// Takes back a commit that was reported as failed, and may have reached the file all the same.
    undo: Option<Batch>,
    reserved: bool,
}

impl StoreFile {
    pub fn open(dir: &Path, suspect: bool) -> Result<Self, StoreError> {
        if let Some(newer) = newer_format(dir) {
            return Err(StoreError::Newer(newer));
        }
        let reserved = dir.join("reserve").exists();
        let mut file =
            Self { dir: dir.to_owned(), open_tables: Vec::new(), db: None, failure: None, undo: None, reserved };
        let small = fs::metadata(file.path()).is_ok_and(|file| file.len() <= ALWAYS_CHECK_BYTES);
        let check = suspect || small || !salvage::is_sound(&file.path(), &[QUEUE, RECORDS]);
        // A failure here is met again, and handled, at the first use.
        file.db = file.connect(check).inspect_err(|_| file.disconnect()).ok();
        Ok(file)
    }

    /// Runs `work`. After a failure redb refuses everything until it is reopened, so that is done, with the reserve
    /// given up, and `work` gets a second try.
    pub fn with(&mut self, work: &mut dyn FnMut(&Database) -> Result<(), redb::Error>) -> Result<(), StoreError> {
        self.open_tables.clear();
        match (&self.db, &self.failure) {
            (Some(db), _) => match work(db) {
                Ok(()) => return Ok(()),
                Err(error) => tracing::warn!(%error, "reopening the store"),
            },
            (None, Some((why, at))) if at.elapsed() < REOPEN_PAUSE => return Err(StoreError::Unavailable(why.clone())),
            (None, _) => {}
        }
        self.disconnect();
        self.give_up_reserve();
        match self.reconnect().and_then(|db| work(&db).map(|()| db)) {
            Ok(db) => {
                self.db = Some(db);
                Ok(())
            }
            Err(error) => {
                self.disconnect();
                let why = describe(&error);
                self.failure = Some((why.clone(), Instant::now()));
                Err(StoreError::Unavailable(why))
            }
        }
    }

    /// Like `with`. A table that was never written has no rows, and `work` is not run.
    pub fn read(
        &mut self,
        name: &'static str,
        work: &mut dyn FnMut(&Rows) -> Result<(), redb::Error>,
    ) -> Result<(), StoreError> {
        let mut kept = std::mem::take(&mut self.open_tables);
        self.with(&mut |db| {
            // An error drops them all, so that none outlives the reopening.
            let mut open = std::mem::take(&mut kept);
            let rows = match open.iter().position(|(other, _)| *other == name) {
                Some(place) => open.swap_remove(place).1,
                None => match db.begin_read()?.open_table(table(name)) {
                    Err(TableError::TableDoesNotExist(_)) => return Ok(()),
                    rows => rows?,
                },
            };
            work(&rows)?;
            open.push((name, rows));
            kept = open;
            Ok(())
        })?;
        self.open_tables = kept;
        Ok(())
    }

    pub fn commit(&mut self, batch: &Batch) -> Result<(), StoreError> {
        let mut undo = None;
        if let Err(error) = self.with(&mut |db| batch.write(db, &mut undo)) {
            self.undo = self.undo.take().or(undo);
            return Err(error);
        }
        self.failure = None;
        self.reserved = self.reserved || self.reserve().is_ok();
        Ok(())
    }

    pub fn shrink_if_over(&mut self, bytes: u64) {
        self.open_tables.clear();
        if fs::metadata(self.path()).is_ok_and(|file| file.len() > bytes)
            && let Some(Err(error)) = self.db.as_mut().map(|db| db.compact(CompactionMode::Balanced))
        {
            tracing::warn!(%error, "could not shrink the store");
        }
    }

    /// The rows are copied to a new file, which takes the store's name when it is whole.
    pub fn rewrite(&mut self) -> io::Result<()> {
        self.with(&mut |_| Ok(()))?;
        let old = self.db.as_ref().ok_or(ErrorKind::NotConnected)?;
        let copy = |new: &Database| salvage::copy(old, new).map_err(as_io);
        let replaced = disk::replace(&self.path(), disk::PRIVATE, &mut |draft| fill(draft, &copy));
        // Even after an error, the name may be the new file's.
        self.db = None;
        self.db = self.connect(false).ok();
        replaced
    }

    pub fn problem(&self) -> Option<String> {
        self.failure.as_ref().map(|(why, _)| why.clone())
    }

    /// Reads the whole file. If anything is amiss, the next use reopens it, which seals or salvages it.
    pub fn mend_if_damaged(&mut self) {
        if self.db.is_some() && !salvage::is_sound(&self.path(), &TABLES) {
            self.disconnect();
        }
    }

    pub fn close(&mut self) {
        self.open_tables.clear();
        self.db = None;
    }

    fn path(&self) -> PathBuf {
        path(&self.dir)
    }

    fn disconnect(&mut self) {
        self.close();
        disk::forget_cached(&self.path());
    }

    fn reconnect(&mut self) -> Result<Database, redb::Error> {
        let db = self.connect(true)?;
        if let Some(undo) = &self.undo
            && !undo.is_stored(&db)?
        {
            undo.write(&db, &mut None)?;
        }
        self.undo = None;
        Ok(db)
    }

    fn connect(&mut self, check: bool) -> Result<Database, redb::Error> {
        // redb can panic on a damaged file, and a panic ends the process. The marker keeps that from repeating.
        let marker = self.dir.join("store-panicked");
        let path = self.path();
        if !path.exists() {
            let _ = fs::remove_file(&marker);
        }
        if !marker.exists() {
            match panic::marking(&marker, || create(&path, check)) {
                Err(error) if is_damage(&error) => tracing::error!(%error, "the store is damaged"),
                opened => return opened,
            }
        }
        self.give_up_reserve();
        self.salvage()?;
        let _ = fs::remove_file(marker);
        create(&path, false)
    }

    /// The damaged file keeps its name until the new one is whole, so after a power cut this only begins again.
    fn salvage(&self) -> io::Result<()> {
        let (path, now) = (self.path(), UnixMs::now());
        // Without a store nobody could ask for room to be made, so the transcripts are left behind if they may not fit.
        let tables = match self.free_bytes()? {
            free if free >= fs::metadata(&path)?.len().into() => &TABLES[..],
            free if free >= (RESERVE_BYTES / 2).into() => &[QUEUE, RECORDS],
            _ => return Err(ErrorKind::StorageFull.into()),
        };
        disk::replace(&path, disk::PRIVATE, &mut |draft| {
            fill(draft, &|db| salvage::salvage(&path, tables, db, now))?;
            fs::hard_link(&path, damaged_path(&self.dir, now))?;
            disk::sync(&File::open(&self.dir)?)
        })?;
        // A failing card makes many. The first has the most in it.
        let mut times = times_damaged(&self.dir);
        times.sort_unstable();
        for time in times.into_iter().skip(1).rev().filter(|time| *time != now).skip(1) {
            let _ = fs::remove_file(damaged_path(&self.dir, time));
        }
        Ok(())
    }

    fn give_up_reserve(&mut self) {
        self.reserved = false;
        let _ = fs::remove_file(self.dir.join("reserve"));
    }

    fn free_bytes(&self) -> io::Result<u128> {
        let disk = nix::sys::statvfs::statvfs(&self.dir)?;
        Ok(u128::from(disk.blocks_available()) * u128::from(disk.fragment_size()))
    }

    /// Claims room that is given back when the disk fills, so that the turns in flight can end.
    fn reserve(&self) -> io::Result<()> {
        if self.free_bytes()? < 3 * u128::from(RESERVE_BYTES) {
            return Err(ErrorKind::StorageFull.into());
        }
        Ok(nix::fcntl::posix_fallocate(private_file(&self.dir.join("reserve"))?, 0, RESERVE_BYTES.into())?)
    }
}

pub fn path(dir: &Path) -> PathBuf {
    dir.join(format!("store-v{FORMAT}.redb"))
}

fn damaged_path(dir: &Path, at: UnixMs) -> PathBuf {
    dir.join(format!("damaged-{}.redb", at.0))
}

/// When each of the damaged stores that lie in `dir` was set aside.
pub fn times_damaged(dir: &Path) -> Vec<UnixMs> {
    let time = |name: &str| name.strip_prefix("damaged-")?.strip_suffix(".redb")?.parse().ok().map(UnixMs);
    fs::read_dir(dir).into_iter().flatten().flatten().filter_map(|file| time(file.file_name().to_str()?)).collect()
}

fn private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// Makes a store in a file that has not got its name yet.
fn fill(draft: &File, rows: &dyn Fn(&Database) -> io::Result<()>) -> io::Result<()> {
    let backend = FileBackend::new(draft.try_clone()?);
    let db = Builder::new().set_cache_size(CACHE_BYTES).create_with_backend(backend).map_err(as_io)?;
    rows(&db)?;
    db.close().map_err(as_io)
}

fn create(path: &Path, check: bool) -> Result<Database, redb::Error> {
    if !path.exists() {
        // Made under another name, so that a power cut now leaves no half-made store to be taken for damage.
        let made = disk::replace(path, disk::PRIVATE, &mut |draft| fill(draft, &|_| Ok(())));
        // Nothing may be stored under a name that a power cut could still take away.
        made.inspect_err(|_| drop(fs::remove_file(path)))?;
    }
    let mut builder = Builder::new();
    builder
        .set_cache_size(CACHE_BYTES)
        .set_check_integrity_on_open(check)
        .set_repair_callback(|_| systemd::still_working());
    let db = open(&builder, path)?;
    if check {
        salvage::check_rows(&db)?;
    }
    Ok(db)
}

fn open(builder: &Builder, path: &Path) -> Result<Database, redb::DatabaseError> {
    #[cfg(test)]
    if let Some(backend) = crate::testing::disk::backend(path) {
        return builder.create_with_backend(backend);
    }
    builder.open(path)
}

fn is_damage(error: &redb::Error) -> bool {
    match error {
        redb::Error::Corrupted(_) | redb::Error::UpgradeRequired(_) => true,
        redb::Error::Io(error) => matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof),
        _ => false,
    }
}

fn describe(error: &redb::Error) -> String {
    match error {
        redb::Error::Io(error) => match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "the disk is full".to_owned(),
            ErrorKind::ReadOnlyFilesystem => "the disk is read-only".to_owned(),
            _ => error.to_string(),
        },
        _ => error.to_string(),
    }
}

fn newer_format(dir: &Path) -> Option<PathBuf> {
    let format = |path: &Path| path.file_name()?.to_str()?.strip_prefix("store-v")?.strip_suffix(".redb")?.parse().ok();
    let mut paths = fs::read_dir(dir).ok()?.flatten().map(|entry| entry.path());
    paths.find(|path| format(path).is_some_and(|format: u32| format > FORMAT))
}
