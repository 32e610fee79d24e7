//! Copies of the memory and persona files, kept where no command can write, and the record of how they changed.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::host::disk;
use crate::memory::disk::{damaged, decode, encode, make_folder};
use crate::memory::notes::{is_markdown, stamp};
use crate::types::UnixMs;
use crate::workspace::Workspace;

/// The persona files come first, so that no number of notes can crowd them out.
const WATCHED: [&str; 8] =
    ["MEMORY.md", "USER.md", "SOUL.md", "IDENTITY.md", "AGENTS.md", "TOOLS.md", "HEARTBEAT.md", "memory"];
const LEDGER: &str = "ledger";
const VERSION: u8 = 1;
const FILES: usize = 5000;
const FILE_BYTES: u64 = 512 << 10;
/// For the copies of today's files, and as much again for older versions.
const TOTAL_BYTES: u64 = 32 << 20;
const EDITS: usize = 200;
/// New stamps on unchanged files are worth a write only when this many would otherwise be read again each time.
const STALE_STAMPS: usize = 16;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Author {
    /// The assistant, with this tool.
    Tool(String),
    /// A person, another program, or a command that had gone to the background.
    Other,
    /// The owner, undoing this edit.
    Undo(u64),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Version {
    Absent,
    Copy { number: u64, bytes: u64 },
    TooLarge,
}

impl Version {
    fn bytes(self) -> u64 {
        if let Self::Copy { bytes, .. } = self { bytes } else { 0 }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    pub before: Version,
    pub after: Version,
}

/// All that changed between two looks.
#[derive(Serialize, Deserialize)]
pub struct Edit {
    pub number: u64,
    pub at: UnixMs,
    pub author: Author,
    pub changes: Vec<Change>,
}

#[derive(Serialize, Deserialize)]
struct Watched {
    path: String,
    stamp: u64,
    version: Version,
    #[serde(skip)]
    seen: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// Sorted by path.
    files: Vec<Watched>,
    edits: Vec<Edit>,
    copies_made: u64,
}

pub struct Ledger<'a> {
    folder: PathBuf,
    workspace: &'a Workspace,
    record: Record,
    /// With no earlier look, what is there is no one's edit.
    is_new: bool,
}

impl<'a> Ledger<'a> {
    pub fn open(folder: &Path, workspace: &'a Workspace) -> io::Result<Self> {
        make_folder(folder)?;
        let record = match fs::read(folder.join(LEDGER)) {
            Ok(bytes) => decode(&bytes)
                .ok()
                .and_then(|((version, record), _): ((u8, _), _)| (version == VERSION).then_some(record)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let is_new = record.is_none();
        Ok(Self { folder: folder.to_owned(), workspace, record: record.unwrap_or_default(), is_new })
    }

    /// Oldest first.
    pub fn edits(&self) -> &[Edit] {
        &self.record.edits
    }

    /// The file as of the last look.
    pub fn version(&self, path: &str) -> Version {
        self.find(path).map_or(Version::Absent, |at| self.record.files[at].version)
    }

    /// Empty if there is no copy.
    pub fn content(&self, version: Version) -> io::Result<Vec<u8>> {
        let Version::Copy { number, bytes } = version else { return Ok(Vec::new()) };
        let content = fs::read(self.folder.join(number.to_string()))?;
        if content.len() as u64 == bytes { Ok(content) } else { Err(damaged()) }
    }

    /// Looks at the files, and puts what has changed down to `author`.
    pub fn look(&mut self, author: Author, now: UnixMs) -> io::Result<()> {
        let (mut changes, mut restamped) = (Vec::new(), 0);
        let mut room = TOTAL_BYTES.saturating_sub(self.record.files.iter().map(|file| file.version.bytes()).sum());
        let workspace = self.workspace;
        for start in workspace.spellings(&WATCHED) {
            let mut outcome = Ok(());
            // What cannot be listed counts as gone.
            let listed = workspace.each_file(&start, &mut |path, status| {
                let stamp = stamp(status, now);
                let Some(at) = self.watch(path) else { return };
                let Watched { stamp: old_stamp, version: before, .. } = self.record.files[at];
                if outcome.is_err() || (stamp == old_stamp && before != Version::Absent) {
                    return;
                }
                let cap = if path == start { FILE_BYTES } else { FILE_BYTES.min(room + before.bytes()) };
                outcome = self.copy(path, before, cap).map(|after| {
                    room = (room + before.bytes()).saturating_sub(after.bytes());
                    (self.record.files[at].stamp, self.record.files[at].version) = (stamp, after);
                    restamped += 1;
                    if after != before {
                        changes.push(Change { path: path.to_owned(), before, after });
                    }
                });
            });
            listed.ok();
            outcome?;
        }
        self.record.files.retain_mut(|file| {
            if !file.seen {
                changes.push(Change { path: file.path.clone(), before: file.version, after: Version::Absent });
            }
            std::mem::take(&mut file.seen)
        });
        if changes.is_empty() && restamped < STALE_STAMPS && !self.is_new {
            return Ok(());
        }
        if !std::mem::take(&mut self.is_new) && !changes.is_empty() {
            let number = self.record.edits.last().map_or(1, |last| last.number + 1);
            self.record.edits.push(Edit { number, at: now, author, changes });
        }
        self.commit()
    }

    fn find(&self, path: &str) -> Result<usize, usize> {
        self.record.files.binary_search_by(|file| file.path.as_str().cmp(path))
    }

    /// Marks a file as present and gives its place in the record, if it is one to keep.
    fn watch(&mut self, path: &str) -> Option<usize> {
        let at = match self.find(path) {
            Ok(at) => at,
            Err(_) if !is_markdown(path) || (self.record.files.len() >= FILES && path.contains('/')) => return None,
            Err(at) => {
                let file = Watched { path: path.to_owned(), stamp: 0, version: Version::Absent, seen: true };
                self.record.files.insert(at, file);
                at
            }
        };
        self.record.files[at].seen = true;
        Some(at)
    }

    /// The file's present version: `before` if it is the same, or cannot be read.
    fn copy(&mut self, path: &str, before: Version, cap: u64) -> io::Result<Version> {
        let mut content = Vec::new();
        if self.workspace.file(path).and_then(|file| file.take(cap + 1).read_to_end(&mut content)).is_err() {
            return Ok(before);
        }
        let bytes = content.len() as u64;
        if bytes > cap {
            return Ok(Version::TooLarge);
        }
        if matches!(before, Version::Copy { .. }) && self.content(before).is_ok_and(|old| old == content) {
            return Ok(before);
        }
        let number = self.record.copies_made;
        self.record.copies_made += 1;
        fs::write(self.folder.join(number.to_string()), content)?;
        Ok(Version::Copy { number, bytes })
    }

    /// Forgets the oldest edits that there is no room for, saves the record, and deletes the copies it does not name.
    fn commit(&mut self) -> io::Result<()> {
        let (mut bytes, mut changes) = (0, 0);
        let fitting = self.record.edits.iter().rev().take(EDITS).take_while(|edit| {
            bytes += edit.changes.iter().map(|change| change.before.bytes()).sum::<u64>();
            changes += edit.changes.len();
            bytes <= TOTAL_BYTES && changes <= FILES
        });
        let kept = fitting.count().max(1);
        self.record.edits.drain(..self.record.edits.len().saturating_sub(kept));

        let mut record = Vec::new();
        encode(&(VERSION, &self.record), &mut record)?;
        // One flush for all the new copies, of which the first look can make thousands.
        nix::unistd::syncfs(File::open(&self.folder)?)?;
        disk::write(&self.folder.join(LEDGER), disk::PRIVATE, &record)?;

        let older = self.record.edits.iter().flat_map(|edit| &edit.changes).map(|change| change.before);
        let mut named = Vec::new();
        for version in self.record.files.iter().map(|file| file.version).chain(older) {
            if let Version::Copy { number, .. } = version {
                named.push(number);
            }
        }
        named.sort_unstable();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().parse().is_ok_and(|number| named.binary_search(&number).is_err()) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }
}
