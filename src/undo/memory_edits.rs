//! Taking over the copies in `memory-edits`, where earlier versions kept those of the memory files. That folder stays
//! for as long as its edits would, so that an image which rolls back still has it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::ledger::{KEEP_FOR, Known, Ledger};
use super::step::{Author, Change, Occasion, Selection, Suspects, Time, Turn, TurnId, Version};
use crate::types::{Phrases, UnixMs};
use crate::workspace::TreePath;

#[derive(Deserialize)]
struct Record {
    format: u8,
    /// Each with its stamp.
    files: Vec<(String, u64, OldVersion)>,
    edits: Vec<Edit>,
}

#[derive(Deserialize)]
struct Edit {
    number: u64,
    at: UnixMs,
    author: OldAuthor,
    /// Each path, before and after.
    changes: Vec<(String, OldVersion, OldVersion)>,
}

#[derive(Deserialize)]
enum OldAuthor {
    Tool(String),
    Other,
    Undo(u64),
}

#[derive(Clone, Copy, Deserialize)]
enum OldVersion {
    Absent,
    Copy { number: u64, bytes: u64 },
    TooLarge,
}

/// For a ledger that is new. The edits keep their numbers.
pub fn take_over(ledger: &mut Ledger, folder: &Path) -> io::Result<()> {
    let read = fs::read(folder.join("ledger")).ok().and_then(|bytes| postcard::from_bytes::<Record>(&bytes).ok());
    let Some(Record { format: 1, files, edits }) = read else { return Ok(()) };
    let mut copies = std::collections::BTreeMap::new();
    let mut convert = |ledger: &mut Ledger, path: &str, old| {
        let unkept = Version::Unkept { bytes: 0, modified: (0, 0) };
        let (number, bytes) = match old {
            OldVersion::Absent => return Ok(Version::Absent),
            OldVersion::TooLarge => return Ok(unkept),
            OldVersion::Copy { number, bytes } => (number, bytes),
        };
        if let Some(copy) = copies.get(&number) {
            return Ok(Version::File(*copy));
        }
        let Ok(mut file) = File::open(folder.join(number.to_string())) else { return Ok(unkept) };
        let (found, present) = (file.metadata()?, ledger.workspace.file(path).and_then(|file| file.metadata()));
        if found.len() != bytes {
            return Ok(unkept);
        }
        let mode = present.map_or(0o644, |present| present.mode() & 0o777);
        let copy = ledger.add_copy(&mut file, mode, (found.mtime(), 0))?;
        io::Result::Ok(Version::File(*copies.entry(number).or_insert(copy)))
    };

    ledger.head.first_step = edits.first().map_or(1, |edit| edit.number);
    ledger.head.next_step = ledger.head.first_step;
    for Edit { at, author, changes: mut old, .. } in edits {
        let author = match author {
            OldAuthor::Tool(name) => {
                Author::Tool { name, turn: Turn { id: TurnId::random(), occasion: Occasion::Unknown }, began: at }
            }
            OldAuthor::Other => Author::Other,
            OldAuthor::Undo(number) => Author::Undo { id: TurnId::random(), of: Selection::Edit(number) },
        };
        let (suspects, mut changes) = (Suspects::of([1].into_iter()), ledger.spool());
        old.sort_by_key(|(path, ..)| TreePath::of(path.as_ref()));
        for (path, before, after) in old {
            let (before, after) = (convert(ledger, &path, before)?, convert(ledger, &path, after)?);
            ledger.retire(&before);
            changes.push(&Change { path: TreePath::of(path.as_ref()), before, after, suspects })?;
        }
        let time = Time { wall: at, ..ledger.head.time };
        ledger.add_step(time, vec![Author::Other, author], suspects, changes)?;
    }
    let (mut files, mut known) = (files, ledger.spool());
    files.sort_by_key(|(path, ..)| TreePath::of(path.as_ref()));
    for (path, _, version) in files {
        let (version, path) = (convert(ledger, &path, version)?, TreePath::of(path.as_ref()));
        known.push(&Known { path, version, stamp: 0, identity: None, is_unsettled: false, maker: None })?;
    }
    ledger.commit(known)
}

/// Deletes the copies that hold the phrases. They have been taken over.
pub fn erase(folder: &Path, phrases: &Phrases) -> io::Result<()> {
    let copies = fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path());
    let holds = |path: &PathBuf| fs::read(path).is_ok_and(|bytes| phrases.erased_from_file(&bytes).is_some());
    copies.filter(|path| !path.ends_with("ledger")).filter(holds).try_for_each(fs::remove_file)
}

pub fn remove_if_old(ledger: &Ledger, folder: &Path) {
    if ledger.head.time.steady > UnixMs(0).plus(KEEP_FOR + Time::DAY) {
        fs::remove_dir_all(folder).ok();
    }
}
