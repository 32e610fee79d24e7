//! Listing and undoing edits to the memory and persona files.
//!
//! The files are compared with their copies before and after each tool call that could change them, so an edit by a
//! shell command is caught just as one by the `edit` tool is.

mod diff;
mod ledger;

use std::fmt::Write;
use std::io;

use jiff::tz::TimeZone;

use super::MemoryError;
use crate::types::{UnixMs, text};
use crate::workspace::Workspace;
pub use ledger::{Author, Ledger};
use ledger::{Change, Edit, Version};

const LISTED_EDITS: usize = 10;
const LISTED_FILES: usize = 3;
const SHOWN_BYTES: usize = 3000;

/// The latest edits, newest first.
pub fn list(ledger: &Ledger, zone: &TimeZone) -> io::Result<String> {
    if ledger.edits().is_empty() {
        return Ok("No edits to the memory and persona files yet.".into());
    }
    let mut list = String::new();
    for edit in ledger.edits().iter().rev().take(LISTED_EDITS) {
        writeln!(list, "{}", headline(ledger, edit, zone)).ok();
        for change in edit.changes.iter().take(LISTED_FILES) {
            let (before, after) = texts(ledger, change)?;
            let [removed, added] = diff::changed_lines(&before, &after);
            let sample = text::line(added.first().or(removed.first()).unwrap_or(&""), 60);
            writeln!(list, "  {}: +{} -{} {sample}", subject(change), added.len(), removed.len()).ok();
        }
        if edit.changes.len() > LISTED_FILES {
            writeln!(list, "  and {} more files", edit.changes.len() - LISTED_FILES).ok();
        }
    }
    Ok(list + "\n/memory show N gives an edit's lines, and /memory undo N takes it back.")
}

/// The lines that an edit removed and added.
pub fn show(ledger: &Ledger, number: u64, zone: &TimeZone) -> Result<String, MemoryError> {
    let edit = find(ledger, number)?;
    let mut shown = headline(ledger, edit, zone);
    for change in &edit.changes {
        let (before, after) = texts(ledger, change)?;
        write!(shown, "\n\n{}", subject(change)).ok();
        for (sign, lines) in ['-', '+'].into_iter().zip(diff::changed_lines(&before, &after)) {
            for line in lines {
                write!(shown, "\n{sign} {line}").ok();
            }
        }
        if shown.len() > SHOWN_BYTES {
            return Ok(format!("{}\n[the rest is left out]", text::head(&shown, SHOWN_BYTES)));
        }
    }
    Ok(shown)
}

/// Takes an edit back and keeps later ones, or changes nothing if one of those touched the same lines. The undoing is
/// an edit too.
pub fn undo(ledger: &mut Ledger, workspace: &Workspace, number: u64, now: UnixMs) -> Result<String, MemoryError> {
    let edit = find(ledger, number)?;
    if is_undone(ledger, edit) {
        return Err(MemoryError::AlreadyUndone(number));
    }
    for change in &edit.changes {
        reverted(ledger, change)?;
    }
    let outcome = edit.changes.iter().try_for_each(|change| {
        let content = reverted(ledger, change)?;
        // Where the ledger sees no file there may be a link that leads outside.
        if content.is_none() || ledger.version(&change.path) == Version::Absent {
            workspace.remove(&change.path).or_else(|error| match error.kind() {
                io::ErrorKind::NotFound => Ok(()),
                _ => Err(error),
            })?;
        }
        Ok(content.map_or(Ok(()), |content| workspace.write(&change.path, &content))?)
    });
    let files = match edit.changes.as_slice() {
        [only] => text::line(&only.path, 100),
        changes => format!("{} files", changes.len()),
    };
    ledger.look(if outcome.is_ok() { Author::Undo(number) } else { Author::Other }, now)?;
    outcome.map(|()| format!("Undid edit {number} in {files}."))
}

/// What a file holds once the change is taken back. `None` if there is to be no file.
fn reverted(ledger: &Ledger, change: &Change) -> Result<Option<Vec<u8>>, MemoryError> {
    let path = text::line(&change.path, 100);
    if change.before == Version::TooLarge {
        return Err(MemoryError::NoCopy(path));
    }
    let present = ledger.version(&change.path);
    let [before, after, now] = [change.before, change.after, present].map(|version| ledger.content(version));
    let (before, after, now) = (before?, after?, now?);
    let is_like = |version| std::mem::discriminant(&present) == std::mem::discriminant(&version);
    // It is as before already if an undoing was cut short.
    if (is_like(change.after) && now == after) || (is_like(change.before) && now == before) {
        return Ok((change.before != Version::Absent).then_some(before));
    }
    let merged = match [&before, &after, &now].map(|bytes| str::from_utf8(bytes)) {
        [Ok(before), Ok(after), Ok(now)] if is_like(change.after) => diff::revert(before, after, now),
        _ => None,
    };
    Ok(Some(merged.ok_or(MemoryError::ChangedSince(path))?.into()))
}

fn find<'a>(ledger: &'a Ledger, number: u64) -> Result<&'a Edit, MemoryError> {
    let found = ledger.edits().iter().find(|edit| edit.number == number);
    found.ok_or(MemoryError::NoSuchEdit)
}

/// An undoing that was itself undone does not count.
fn is_undone(ledger: &Ledger, edit: &Edit) -> bool {
    ledger.edits().iter().any(|later| later.author == Author::Undo(edit.number) && !is_undone(ledger, later))
}

fn headline(ledger: &Ledger, edit: &Edit, zone: &TimeZone) -> String {
    let author = match &edit.author {
        Author::Tool(tool) => format!("by the assistant ({tool})"),
        Author::Other => "noticed between tool calls".into(),
        Author::Undo(number) => format!("undoing edit {number}"),
    };
    let undone = if is_undone(ledger, edit) { ", undone" } else { "" };
    format!("Edit {}, {}, {author}{undone}", edit.number, edit.at.display(zone))
}

fn subject(change: &Change) -> String {
    let remark = match (change.before, change.after) {
        (Version::TooLarge, _) | (_, Version::TooLarge) => " (too large to compare)",
        (Version::Absent, _) => " (new)",
        (_, Version::Absent) => " (deleted)",
        _ => "",
    };
    text::line(&change.path, 100) + remark
}

fn texts(ledger: &Ledger, change: &Change) -> io::Result<(String, String)> {
    Ok((text::decode(&ledger.content(change.before)?), text::decode(&ledger.content(change.after)?)))
}
