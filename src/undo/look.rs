//! Comparing the workspace with what is known of it, and recording the difference. One that finds none writes nothing.

use std::io::{self, ErrorKind, Read, Seek};

use nix::sys::stat::{FileStat, SFlag};

use super::ledger::{Known, LARGEST_FILE, Ledger};
use super::losses::Losses;
use super::records::Spool;
use super::step::{self, Author, Change, Names, Suspects, Version};
use super::writers::{Arrival, Evidence, Origin, Scope, TICK, Writers};
use crate::types::UnixMs;
use crate::workspace::{Spot, TreePath, Workspace, kind};

/// New stamps on files that are as they were are worth a write only if this much would be read again each time.
const STALE_WEIGHT: u64 = 1 << 20;

/// Up to this much is left unsettled, since reading it again is quicker than waiting.
const UNSETTLED_WEIGHT: u64 = 64 << 10;

/// Beyond this many files, one that was moved within the workspace may pass for one from outside.
const MOST_IDENTITIES: usize = 200_000;

/// When new stamps are stored, if nothing else is.
#[derive(Clone, Copy, PartialEq)]
pub enum Stamps {
    IfWorthIt,
    /// An undoing goes by them, to tell that a file is still as it was seen.
    Always,
}

/// Files that have no copy, and had one or were not there before.
#[derive(Default)]
pub struct Unkept {
    pub too_large: Names,
    /// For want of room, or because they cannot be read.
    pub others: Names,
}

struct Look<'a, 'w> {
    ledger: &'a mut Ledger<'w>,
    writers: &'a Writers,
    authors: Vec<Author>,
    commands_user: u32,
    news: Spool,
    changes: Spool,
    involved: Suspects,
    must_commit: bool,
    stale_weight: u64,
    unsettled_weight: u64,
    has_waited: bool,
    /// Those of the last look, sorted. They are read only once something has been moved.
    identities: Option<Vec<u64>>,
    unkept: Unkept,
    losses: &'a mut Losses,
}

pub fn look(
    ledger: &mut Ledger,
    scope: &Scope,
    stamps: Stamps,
    writers: &Writers,
    losses: &mut Losses,
) -> io::Result<Unkept> {
    let (workspace, mut index, authors) = (ledger.workspace, ledger.index()?, writers.authors());
    let undoings = authors.iter().enumerate().filter(|(_, author)| matches!(author, Author::Undo { .. }));
    let mut look = Look {
        news: ledger.spool(),
        changes: ledger.spool(),
        // An undoing is recorded even if all was done before a restart.
        involved: Suspects::of(undoings.map(|(place, _)| place)),
        must_commit: scope.is_anywhere() && !ledger.head.is_surveyed,
        commands_user: workspace.commands_user()?,
        stale_weight: 0,
        unsettled_weight: 0,
        has_waited: false,
        identities: None,
        unkept: Unkept::default(),
        ledger,
        writers,
        authors,
        losses,
    };
    workspace.survey(&|path| scope.covers(path), &mut |path, status, spot| {
        while let Some(old) = index.take_if(&|known| known < path)? {
            look.note_gone(old, scope)?;
        }
        look.compare(index.take_if(&|known| known == path)?, path, status, spot)
    })?;
    while let Some(old) = index.take_if(&|_| true)? {
        look.note_gone(old, scope)?;
    }

    let Look { ledger, authors, news, changes, involved, must_commit, stale_weight, unkept, .. } = look;
    if !involved.is_empty() {
        ledger.add_step(ledger.head.time, authors, involved, changes)?;
    }
    let most_stale = if stamps == Stamps::Always { 0 } else { STALE_WEIGHT };
    if must_commit || !involved.is_empty() || stale_weight > most_stale {
        ledger.head.is_surveyed |= scope.is_anywhere();
        ledger.commit(news)?;
    }
    Ok(unkept)
}

/// Differs whenever a file or a link does. A folder's follows only its mode, since what it holds is seen by itself.
pub fn stamp(status: &FileStat) -> u64 {
    let [size, modified, seconds, nanoseconds, _] = Workspace::stamp(status, UnixMs(0));
    let parts = [size, modified, seconds, nanoseconds, status.st_ino];
    let parts = if kind(status) == SFlag::S_IFDIR { &[][..] } else { &parts };
    let mix = |stamp: u64, part: &u64| (stamp.rotate_left(29) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    parts.iter().fold(u64::from(status.st_mode), mix)
}

/// What a file keeps when it is renamed. Its inode is not enough, since a deleted file's goes to the next new one.
fn identity(status: &FileStat, spot: &Spot) -> Option<u64> {
    spot.birth().map(|born| status.st_ino.rotate_left(40) ^ born.0 as u64)
}

/// The numbers are narrower on 32-bit boards.
fn time(seconds: impl Into<i64>, nanoseconds: impl Into<i64>) -> UnixMs {
    UnixMs(seconds.into().saturating_mul(1000).saturating_add(nanoseconds.into() / 1_000_000))
}

fn is_unsettled(status: &FileStat) -> bool {
    kind(status) == SFlag::S_IFREG && Workspace::stamp(status, UnixMs::now())[4] != 0
}

impl Look<'_, '_> {
    fn note_gone(&mut self, old: Known, scope: &Scope) -> io::Result<()> {
        if old.version == Version::Absent || !scope.covers(&old.path) {
            return Ok(());
        }
        self.ledger.retire(&old.version);
        let new = Known {
            path: old.path,
            version: Version::Absent,
            stamp: 0,
            identity: None,
            is_unsettled: false,
            maker: old.maker,
        };
        self.record(old.version, new, None)
    }

    fn compare(&mut self, old: Option<Known>, path: &TreePath, status: &FileStat, spot: &Spot) -> io::Result<()> {
        let (stamp, mode, bytes) = (stamp(status), status.st_mode & 0o777, status.st_size as u64);
        let is_untouched = old.as_ref().is_some_and(|old| old.stamp == stamp && !old.is_unsettled);
        let (before, maker) = old.map_or((Version::Absent, None), |old| (old.version, old.maker));
        if is_untouched && !(before.is_unkept() && self.ledger.make_room(path, bytes)) {
            return Ok(());
        }
        // Waiting out the tick now spares the next look, which may be that of a turn that changes nothing.
        self.unsettled_weight += if is_unsettled(status) { step::weight(bytes.min(LARGEST_FILE)) } else { 0 };
        if self.unsettled_weight > UNSETTLED_WEIGHT && !std::mem::replace(&mut self.has_waited, true) {
            std::thread::sleep(TICK + TICK / 10);
        }
        let is_unsettled = is_unsettled(status);
        let version = match kind(status) {
            SFlag::S_IFREG => self.copy(&before, path, status, spot)?,
            SFlag::S_IFDIR => Version::Folder { mode },
            SFlag::S_IFLNK => spot.link_target().map_or(Version::Absent, Version::Link),
            _ => Version::Absent,
        };
        let new = Known { path: path.clone(), version, stamp, identity: identity(status, spot), is_unsettled, maker };
        if new.version == before {
            if is_untouched || before == Version::Absent {
                return Ok(());
            }
            self.stale_weight += before.weight().max(step::BLOCK);
            return self.news.push(&new);
        }
        if is_untouched {
            // There is room for it at last.
            self.must_commit = true;
            return self.news.push(&new);
        }
        self.ledger.retire(&before);
        if new.version.is_unkept() && !before.is_unkept() {
            (if bytes > LARGEST_FILE { &mut self.unkept.too_large } else { &mut self.unkept.others }).add(path);
        }
        self.record(before, new, Some((status, spot)))
    }

    /// The file's present version, which is `before` if only its times have changed.
    fn copy(&mut self, before: &Version, path: &TreePath, status: &FileStat, spot: &Spot) -> io::Result<Version> {
        let (bytes, mode) = (status.st_size as u64, status.st_mode & 0o777);
        #[allow(clippy::useless_conversion, reason = "it is narrower on 32-bit boards")]
        let modified = (i64::from(status.st_mtime), status.st_mtime_nsec as u32);
        let unkept = Version::Unkept { bytes, modified };
        let mut file = match spot.file() {
            Ok(file) => file,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Version::Absent),
            Err(_) => return Ok(unkept),
        };
        if let Version::File(copy) = before
            && (copy.bytes, copy.mode) == (bytes, mode)
            && self.ledger.matches(copy, &mut file)
        {
            return Ok(before.clone());
        }
        if !self.ledger.make_room(path, bytes) {
            return Ok(unkept);
        }
        file.rewind()?;
        let copy = self.ledger.add_copy(&mut (&file).take(bytes), mode, modified);
        // Or a power cut could leave the file torn, which would pass for a later change by someone else.
        self.ledger.sync_later(file);
        Ok(copy.map_or(unkept, Version::File))
    }

    /// Whether a command may not have made this file, so that taking it away could lose somebody's only copy.
    fn may_be_from_outside(
        &mut self,
        suspects: Suspects,
        is_new: bool,
        status: &FileStat,
        spot: &Spot,
    ) -> io::Result<bool> {
        let (modified, changed) =
            (time(status.st_mtime, status.st_mtime_nsec), time(status.st_ctime, status.st_ctime_nsec));
        let origin = |born| self.writers.origin(suspects, Arrival { born, modified, changed });
        // One that was there and has been written to says nothing by its birth.
        if !is_new && origin(None) != Origin::Moved {
            return Ok(false);
        }
        match origin(spot.birth()) {
            Origin::Made => Ok(false),
            // What it holds is judged by itself, and one that was made again has not been given its new identity.
            Origin::Moved if kind(status) == SFlag::S_IFDIR => Ok(false),
            Origin::Moved => identity(status, spot).map_or(Ok(true), |identity| Ok(!self.was_in_workspace(identity)?)),
            Origin::Unattended => Ok(true),
        }
    }

    fn was_in_workspace(&mut self, identity: u64) -> io::Result<bool> {
        if self.identities.is_none() {
            let (mut index, mut identities) = (self.ledger.index()?, Vec::new());
            while let Some(known) = index.take_if(&|_| identities.len() < MOST_IDENTITIES)? {
                identities.extend(known.identity);
            }
            identities.sort_unstable();
            self.identities = Some(identities);
        }
        Ok(self.identities.as_ref().is_some_and(|identities| identities.binary_search(&identity).is_ok()))
    }

    fn record(&mut self, before: Version, mut new: Known, found: Option<(&FileStat, &Spot)>) -> io::Result<()> {
        let status = found.map(|(status, _)| status);
        let (is_new, is_surveyed) = (before == Version::Absent, self.ledger.head.is_surveyed);
        let changed = |it: &FileStat| time(it.st_ctime, it.st_ctime_nsec);
        let mut suspects = self.writers.suspects(Evidence {
            path: &new.path,
            // A folder's time is that of the last change in it.
            changed: status.filter(|_| !new.version.is_folder()).map(changed),
            is_foreign: status.is_some_and(|status| status.st_uid != self.commands_user),
            is_no_commands: is_new && (!is_surveyed || is_received(&new.path)),
        });
        if let Some((status, spot)) = found
            && !suspects.meets(Suspects::OTHER)
            && self.may_be_from_outside(suspects, is_new, status, spot)?
        {
            suspects = suspects.and(Suspects::OTHER);
        }
        let author = suspects.among(&self.authors).next_back().map(|(_, author)| author);
        let change = Change { path: new.path.clone(), before, after: new.version.clone(), suspects };
        if is_new {
            new.maker = author.and_then(Author::turn).filter(|_| suspects.among(&self.authors).count() == 1);
        }
        if let Some(Author::Tool { turn, .. }) = author
            && (is_new || new.maker != Some(turn.id))
        {
            self.losses.note(turn, &change);
        }
        self.must_commit = true;
        self.news.push(&new)?;
        // Someone else's new file has nothing to undo, and holds no copy for a step to keep.
        if is_new && suspects == Suspects::OTHER && !(is_surveyed && step::is_memory(&new.path)) {
            return Ok(());
        }
        self.involved = self.involved.and(suspects);
        self.changes.push(&change)
    }
}

/// Where peaclaw saves what people send and what tools fetch or draw, for the owner or in a guest's folder.
fn is_received(path: &TreePath) -> bool {
    let names: Vec<_> = path.names().collect();
    let own = if let [b"notes", _, own @ ..] = names.as_slice() { own } else { &names };
    matches!(own, [b"media"] | [b"media", b"inbound" | b"outbound"] | [b"media", b"inbound" | b"outbound", _])
}
