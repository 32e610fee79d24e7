//! The folder that holds the copies, and how large it may grow.
//!
//! | File | Holds |
//! | --- | --- |
//! | `head` | `Head`, then what is known of the paths that changed lately. Replacing it is the commit |
//! | `index` | What is known of all other paths |
//! | `kept/N`, `kept/step-N` | A copy of a file; a step |
//!
//! A copy belongs to the present until its file changes, and from then on to the step that records that change.

mod erase;
mod rebuild;

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use flate2::CrcReader;
use serde::{Deserialize, Serialize};

pub use erase::Erasure;

use super::records::{self, Records, Source, Spool, damaged};
use super::step::{self, Author, BLOCK, Change, FileCopy, Modified, Step, Suspects, Time, TurnId, Version};
use crate::host::disk;
use crate::types::UnixMs;
use crate::workspace::{TreePath, Workspace};

/// A command waits for the copying, and a file that it changes is copied again each time.
pub const LARGEST_FILE: u64 = 100_000_000;
const SMALL_FILE: u64 = 1 << 20;
pub const KEEP_FOR: Duration = Duration::from_secs(30 * 86_400);
/// Nothing younger makes way for a new copy, or writing much would wipe out what had just been deleted.
const SAFE_FOR: Duration = Time::DAY;
/// Every commit writes the head again, so beyond this its paths move to the index.
const LARGEST_HEAD: u64 = 16 << 10;
/// For more files than this, one sync of the whole drive is quicker.
const SYNCED_SINGLY: usize = 24;
const FORMAT: u8 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Head {
    format: u8,
    pub first_step: u64,
    pub next_step: u64,
    pub next_copy: u64,
    /// The weight of the copies of the files as they are now.
    pub present: u64,
    /// The weight of all that has ever passed to steps.
    pub retired: u64,
    pub time: Time,
    /// Until the whole workspace has been seen once, a file that is not known need not be new.
    pub is_surveyed: bool,
}

impl Head {
    fn new() -> Self {
        Self { format: FORMAT, first_step: 1, next_step: 1, ..Self::default() }
    }
}

/// A path as of the last look.
#[derive(Serialize, Deserialize)]
pub struct Known {
    pub path: TreePath,
    pub version: Version,
    pub stamp: u64,
    /// It tells a move within the workspace from one into it.
    pub identity: Option<u64>,
    /// It could have changed again within the same tick of its drive's clock.
    pub is_unsettled: bool,
    /// The turn that created it.
    pub maker: Option<TurnId>,
}

/// Sorted lists of paths as one. Where several have a path, the last one counts.
pub struct Index(Vec<Records<Known>>);

impl Index {
    fn of(sources: impl IntoIterator<Item = Source>) -> io::Result<Self> {
        sources.into_iter().map(Records::new).collect::<io::Result<_>>().map(Self)
    }

    /// The first path, if it is wanted. Its version may be `Absent`.
    pub fn take_if(&mut self, is_wanted: &dyn Fn(&TreePath) -> bool) -> io::Result<Option<Known>> {
        let firsts = self.0.iter().enumerate().rev().filter_map(|(at, list)| Some((at, &list.next.as_ref()?.path)));
        let Some((at, _)) = firsts.min_by_key(|(_, path)| *path).filter(|(_, path)| is_wanted(path)) else {
            return Ok(None);
        };
        let Some(known) = self.0[at].take()? else { return Ok(None) };
        for list in &mut self.0[..at] {
            list.take_if(|older| older.path == known.path)?;
        }
        Ok(Some(known))
    }

    /// Passes over all that comes before `path`.
    pub fn seek(&mut self, path: &TreePath) -> io::Result<Option<Known>> {
        while self.take_if(&|next| next < path)?.is_some() {}
        self.take_if(&|next| next == path)
    }
}

pub struct Ledger<'a> {
    pub workspace: &'a Workspace,
    folder: PathBuf,
    pub head: Head,
    /// The most that the copies may weigh.
    share: u64,
    retired_at_commit: u64,
    /// What must be on the disk before a commit. `None` if that is too much to list.
    unsynced: Option<Vec<File>>,
}

impl<'a> Ledger<'a> {
    pub fn exists(folder: &Path) -> bool {
        folder.join("head").exists()
    }

    /// Writes nothing, once the folder is there.
    pub fn open(folder: &Path, workspace: &'a Workspace, now: UnixMs) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder.join("kept"))?;
        let head = match records::read::<Head>(&mut records::open(&folder.join("head"))?)? {
            Some(head) if head.format == FORMAT => head,
            None if !Self::exists(folder) => Head::new(),
            _ => return Err(damaged()),
        };
        let mut ledger = Self::with_head(folder, workspace, head);
        ledger.head.time = ledger.head.time.advanced_to(now);
        // A look that was cut off has left these.
        (ledger.head.next_copy..).take_while(|number| fs::remove_file(ledger.copy_path(*number)).is_ok()).count();
        let disk = nix::sys::statvfs::statvfs(folder)?;
        #[allow(clippy::useless_conversion, reason = "these are narrower on 32-bit boards")]
        let [size, free] = [disk.blocks(), disk.blocks_available()]
            .map(|blocks| u64::from(blocks).saturating_mul(u64::from(disk.fragment_size())));
        let oldest = ledger.oldest_step();
        ledger.share = share(size, free, ledger.weight(oldest.as_ref()));
        Ok(ledger)
    }

    fn with_head(folder: &Path, workspace: &'a Workspace, head: Head) -> Self {
        let (retired_at_commit, unsynced) = (head.retired, Some(Vec::new()));
        Self { workspace, folder: folder.to_owned(), head, share: u64::MAX, retired_at_commit, unsynced }
    }

    pub fn spool(&self) -> Spool {
        Spool::new(&self.folder)
    }

    pub fn index(&self) -> io::Result<Index> {
        Index::of([records::open(&self.folder.join("index"))?, self.recent()?])
    }

    fn recent(&self) -> io::Result<Source> {
        let mut source = records::open(&self.folder.join("head"))?;
        records::read::<Head>(&mut source).map(|_| source)
    }

    /// With those of its changes that are sound. `None` if it is gone, or its start cannot be read.
    pub fn step(&self, number: u64) -> Option<(Step, Records<Change>)> {
        let (step, source) = self.open_step(number)?;
        Some((step, Records::salvaged(source).ok()?))
    }

    /// Whether all of a step's changes can be read.
    pub fn is_sound(&self, number: u64) -> bool {
        self.open_step(number).is_some_and(|(_, mut source)| {
            std::iter::from_fn(|| records::read::<Change>(&mut source).transpose()).all(|change| change.is_ok())
        })
    }

    /// The newest step that should be there and cannot be read. The oldest go before the head says so.
    pub fn newest_lost_step(&self) -> Option<u64> {
        let first = (self.head.first_step..self.head.next_step).find(|number| self.step_path(*number).exists())?;
        (first..self.head.next_step).rfind(|number| self.step(*number).is_none())
    }

    fn open_step(&self, number: u64) -> Option<(Step, Source)> {
        let mut source = records::open(&self.step_path(number)).ok().filter(|_| number < self.head.next_step)?;
        Some((records::read(&mut source).ok()??, source))
    }

    pub fn steps_newest_first(&self) -> impl Iterator<Item = (Step, Records<Change>)> {
        (self.head.first_step..self.head.next_step).rev().filter_map(|number| self.step(number))
    }

    /// Fails at the end if the copy is not what was stored.
    pub fn read_copy(&self, copy: &FileCopy, out: &mut dyn Write) -> io::Result<()> {
        let mut source = CrcReader::new(File::open(self.copy_path(copy.number))?);
        let bytes = io::copy(&mut source, out)?;
        if (bytes, source.crc().sum()) == (copy.bytes, copy.checksum) { Ok(()) } else { Err(damaged()) }
    }

    /// Whether `other` holds the same bytes.
    pub fn matches(&self, copy: &FileCopy, other: &mut dyn Read) -> bool {
        let mut compare = || {
            let mut own = File::open(self.copy_path(copy.number))?;
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            loop {
                (&mut own).take(16 << 10).read_to_end(&mut ours)?;
                other.take(16 << 10).read_to_end(&mut theirs)?;
                if ours != theirs || ours.is_empty() {
                    return io::Result::Ok(ours == theirs);
                }
                ours.clear();
                theirs.clear();
            }
        };
        compare().unwrap_or(false)
    }

    /// Whether they are alike, even if they were copied at different times.
    pub fn is_same(&self, one: &Version, other: &Version) -> bool {
        match (one, other) {
            (Version::File(one), Version::File(other)) if one.number != other.number => {
                (one.bytes, one.checksum, one.mode) == (other.bytes, other.checksum, other.mode)
                    && File::open(self.copy_path(other.number)).is_ok_and(|mut file| self.matches(one, &mut file))
            }
            _ => one == other,
        }
    }

    /// Whether a copy of this size can be kept, once the oldest steps have made way. Large files may not crowd out small
    /// ones, nor those the memory files.
    pub fn make_room(&mut self, path: &TreePath, bytes: u64) -> bool {
        let quarters = if step::is_memory(path) { 4 } else { 2 + u64::from(bytes <= SMALL_FILE) };
        let weight = step::weight(bytes);
        bytes <= LARGEST_FILE && self.head.present + weight <= self.share / 4 * quarters && self.shed(weight)
    }

    pub fn add_copy(&mut self, source: &mut dyn Read, mode: u32, modified: Modified) -> io::Result<FileCopy> {
        let (number, mut source) = (self.head.next_copy, CrcReader::new(source));
        let mut file = create(&self.copy_path(number))?;
        let bytes = io::copy(&mut source, &mut file).inspect_err(|_| drop(fs::remove_file(self.copy_path(number))))?;
        self.head.next_copy += 1;
        self.head.present += step::weight(bytes);
        self.sync_later(file);
        Ok(FileCopy { number, bytes, checksum: source.crc().sum(), mode, modified })
    }

    /// Passes a version from the present to the next step.
    pub fn retire(&mut self, version: &Version) {
        self.head.present = self.head.present.saturating_sub(version.weight());
        self.head.retired += version.weight();
    }

    pub fn sync_later(&mut self, file: File) {
        self.unsynced.take_if(|files| files.len() == SYNCED_SINGLY);
        self.unsynced.iter_mut().zip([file]).for_each(|(files, file)| files.push(file));
    }

    /// It counts from the next commit on.
    pub fn add_step(&mut self, time: Time, authors: Vec<Author>, involved: Suspects, changes: Spool) -> io::Result<()> {
        let number = self.head.next_step;
        let mut out = BufWriter::new(create(&self.step_path(number))?);
        records::write(&mut out, &Step { number, time, retired_before: self.retired_at_commit, authors, involved })?;
        let bytes = io::copy(&mut changes.into_source()?, &mut out)?;
        self.sync_later(out.into_inner()?);
        self.head.next_step += 1;
        self.head.retired += bytes + BLOCK;
        self.retired_at_commit = self.head.retired;
        Ok(())
    }

    /// Stores the head and these `Known`s, after all that they name.
    pub fn commit(&mut self, news: Spool) -> io::Result<()> {
        let (kept, head) = (File::open(self.folder.join("kept"))?, self.folder.join("head"));
        match self.unsynced.replace(Vec::new()) {
            Some(files) => files.iter().chain([&kept]).try_for_each(|file| disk::sync(file))?,
            None => self.workspace.sync_drive().and_then(|()| disk::sync_drive(&kept))?,
        }
        while self.oldest_step().is_some_and(|step| self.head.time.since(step.time) > KEEP_FOR) {
            self.drop_oldest_step();
        }
        self.shed(0);
        store(&head, Some(&self.head), Index::of([self.recent()?, news.into_source()?])?)?;
        // Until the second write the head only repeats what the index says, so a failure here does no harm.
        let fold = || {
            store(&self.folder.join("index"), None, self.index()?)?;
            store(&head, Some(&self.head), Index(Vec::new()))
        };
        if head.metadata()?.len() > LARGEST_HEAD
            && let Err(error) = fold()
        {
            tracing::warn!(%error, "could not write the index of the copies for undoing");
        }
        Ok(())
    }

    /// Drops the oldest steps until so much more fits, and says whether it does.
    fn shed(&mut self, weight: u64) -> bool {
        // No step can begin before the count did, so most of the time none has to be read.
        while self.head.present + self.head.retired + weight > self.share {
            let oldest = self.oldest_step();
            if self.weight(oldest.as_ref()) + weight <= self.share {
                break;
            } else if oldest.is_none_or(|step| self.head.time.since(step.time) <= SAFE_FOR) {
                return false;
            }
            self.drop_oldest_step();
        }
        true
    }

    fn weight(&self, oldest: Option<&Step>) -> u64 {
        let start = oldest.map_or(self.retired_at_commit, |step| step.retired_before);
        self.head.present + self.head.retired.saturating_sub(start)
    }

    fn oldest_step(&self) -> Option<Step> {
        (self.head.first_step..self.head.next_step).find_map(|number| self.step(number)).map(|(step, _)| step)
    }

    fn drop_oldest_step(&mut self) {
        let mut dropped = None;
        while dropped.is_none() && self.head.first_step < self.head.next_step {
            dropped = self.step(self.head.first_step);
            while let Some(Ok(Some(change))) = dropped.as_mut().map(|(_, changes)| changes.take()) {
                if let Version::File(copy) = change.before {
                    fs::remove_file(self.copy_path(copy.number)).ok();
                }
            }
            fs::remove_file(self.step_path(self.head.first_step)).ok();
            self.head.first_step += 1;
        }
    }

    fn copy_path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("kept/{number}"))
    }

    fn step_path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("kept/step-{number}"))
    }
}

/// A fifth of the disk, and no more than half of what would be free without the copies.
fn share(disk: u64, free: u64, used: u64) -> u64 {
    (disk / 5).min(free.saturating_add(used) / 2)
}

fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(disk::PRIVATE).open(path)
}

/// Only the head's list needs to say what is gone.
fn store(path: &Path, head: Option<&Head>, mut paths: Index) -> io::Result<()> {
    disk::replace(path, disk::PRIVATE, &mut |draft| {
        let mut out = BufWriter::new(draft);
        head.map_or(Ok(()), |head| records::write(&mut out, head))?;
        while let Some(known) = paths.take_if(&|_| true)? {
            if head.is_some() || known.version != Version::Absent {
                records::write(&mut out, &known)?;
            }
        }
        out.flush()
    })
}

#[cfg(test)]
impl Ledger<'_> {
    pub fn with_share(self, share: u64) -> Self {
        Self { share, ..self }
    }
}
