//! Carrying out a plan. Each file is replaced whole, so one that a power cut stops can simply be made again.

use std::io::{self, ErrorKind, Write};
use std::time::{Duration, SystemTime};

use nix::sys::stat::SFlag;

use super::ledger::Ledger;
use super::look::stamp;
use super::plan::{Content, Fate, Item, Plan, Summary};
use super::step::Version;
use crate::workspace::{OWNERS_ACCESS, Spot, kind};

/// What to do about changes that may be someone else's.
#[derive(Clone, Copy, PartialEq)]
pub enum Doubtful {
    Leave,
    Undo,
}

pub fn restore(ledger: &Ledger, mut plan: Plan, doubtful: Doubtful) -> io::Result<Summary> {
    let mut summary = plan.empty_summary();
    // A folder is finished after all that it holds.
    let mut open: Vec<Item> = Vec::new();
    loop {
        let next = plan.take()?;
        while let Some(folder) = open.pop_if(|it| next.as_ref().is_none_or(|next| !it.path.holds(&next.path))) {
            let outcome = act(ledger, &folder, finish_folder);
            note(&mut summary, folder, outcome);
        }
        let Some(mut item) = next else { break };
        item.fate = match item.fate {
            Fate::Doubtful(wanted) if doubtful == Doubtful::Undo => Fate::Becomes(wanted),
            fate => fate,
        };
        let makes_folder = matches!(&item.fate, Fate::Becomes(Content::Version(wanted)) if wanted.is_folder());
        if !makes_folder && !item.present.is_folder() {
            let outcome = act(ledger, &item, replace);
            note(&mut summary, item, outcome);
        } else if let Err(error) = act(ledger, &item, open_folder) {
            note(&mut summary, item, Err(error));
        } else {
            open.push(item);
        }
    }
    ledger.workspace.sync_drive()?;
    Ok(summary)
}

type Action = fn(&Ledger, &Item, &Content, &Spot) -> io::Result<()>;

fn act(ledger: &Ledger, item: &Item, action: Action) -> io::Result<()> {
    let Fate::Becomes(wanted) = &item.fate else { return Ok(()) };
    let makes_folders = !matches!(wanted, Content::Version(Version::Absent));
    ledger.workspace.at(&item.path, makes_folders, &mut |spot| action(ledger, item, wanted, spot))
}

fn note(summary: &mut Summary, item: Item, outcome: io::Result<()>) {
    let Err(error) = outcome else { return summary.add(&item) };
    let is_in_the_way = matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotADirectory)
        || error.raw_os_error() == Some(nix::libc::ELOOP);
    match error.kind() {
        // It holds what is not this turn's.
        ErrorKind::DirectoryNotEmpty if matches!(item.fate, Fate::Becomes(Content::Version(Version::Absent))) => {}
        kind if is_in_the_way || kind == ErrorKind::DirectoryNotEmpty => summary.changed_since.add(&item.path),
        _ => {
            summary.failed.add(&item.path);
            summary.failure.get_or_insert(error);
        }
    }
}

/// A command or a person may have changed it since the plan was made.
fn check_untouched(item: &Item, spot: &Spot) -> io::Result<()> {
    let holds_data = |kind| [SFlag::S_IFREG, SFlag::S_IFDIR, SFlag::S_IFLNK].contains(&kind);
    let is_untouched = match spot.status()?.filter(|status| holds_data(kind(status))) {
        None => item.present == Version::Absent,
        Some(status) => stamp(&status) == item.stamp,
    };
    if is_untouched { Ok(()) } else { Err(ErrorKind::AlreadyExists.into()) }
}

fn replace(ledger: &Ledger, item: &Item, wanted: &Content, spot: &Spot) -> io::Result<()> {
    check_untouched(item, spot)?;
    put(ledger, wanted, spot)
}

fn put(ledger: &Ledger, wanted: &Content, spot: &Spot) -> io::Result<()> {
    match wanted {
        Content::Text { text, mode } => spot.put_file(*mode, &mut |draft| draft.write_all(text.as_bytes())),
        Content::Version(Version::File(copy)) => spot.put_file(copy.mode, &mut |draft| {
            ledger.read_copy(copy, draft)?;
            let (seconds, nanoseconds) = copy.modified;
            let age = u64::try_from(seconds).ok().map(|seconds| Duration::new(seconds, nanoseconds));
            age.and_then(|age| SystemTime::UNIX_EPOCH.checked_add(age)).map(|time| draft.set_modified(time));
            Ok(())
        }),
        Content::Version(Version::Link(target)) => spot.put_link(target),
        Content::Version(_) => spot.remove(),
    }
}

/// Sees to it that there is a folder, and that it can be changed.
fn open_folder(_: &Ledger, item: &Item, _: &Content, spot: &Spot) -> io::Result<()> {
    check_untouched(item, spot)?;
    if let Version::Folder { mode } = item.present {
        // A FAT drive has no modes, and says so with an error.
        spot.set_mode(mode | OWNERS_ACCESS).ok();
        return Ok(());
    }
    spot.remove().or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
    spot.make_folder()
}

fn finish_folder(ledger: &Ledger, item: &Item, wanted: &Content, spot: &Spot) -> io::Result<()> {
    if let Content::Version(Version::Folder { mode }) = wanted {
        spot.set_mode(*mode).ok();
        return Ok(());
    }
    if let (Err(error), Version::Folder { mode }) = (spot.remove_empty_folder(), &item.present) {
        spot.set_mode(*mode).ok();
        return Err(error);
    }
    if matches!(wanted, Content::Version(Version::Absent)) { Ok(()) } else { put(ledger, wanted, spot) }
}
