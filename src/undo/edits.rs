//! `/memory`: the same steps, seen as edits to the memory and persona files.

use std::fmt::Write;

use jiff::tz::TimeZone;

use super::ledger::Ledger;
use super::plan::{Plan, Summary, Undoings, bytes_of};
use super::records::{Records, damaged};
use super::step::{self, Author, Change, Selection, Step, Version};
use super::{UndoError, diff};
use crate::types::text;

const LISTED_EDITS: usize = 10;
const LISTED_FILES: usize = 3;
const SHOWN_BYTES: usize = 3000;

#[derive(Clone, Copy)]
pub enum EditsRequest {
    List,
    Show(u64),
    Undo(u64),
}

/// The latest edits, newest first.
pub fn list(ledger: &Ledger, zone: &TimeZone) -> String {
    let (mut list, mut listed, mut undoings) = (String::new(), 0, Undoings::default());
    for (step, changes) in ledger.steps_newest_first() {
        let mut changes = of_memory(changes).peekable();
        if changes.peek().is_some() {
            writeln!(list, "{}", headline(&step, &undoings, zone)).ok();
            for change in changes.by_ref().take(LISTED_FILES) {
                let (subject, [before, after]) = compared(ledger, &change);
                let [removed, added] = diff::changed_lines(&before, &after);
                let sample = text::line(added.first().or(removed.first()).unwrap_or(&""), 60);
                writeln!(list, "  {subject}: +{} -{} {sample}", added.len(), removed.len()).ok();
            }
            if let more @ 1.. = changes.count() {
                writeln!(list, "  and {more} more files").ok();
            }
            listed += 1;
        }
        if listed == LISTED_EDITS {
            break;
        }
        undoings.pass(&step);
    }
    if listed == 0 {
        return "No edits to the memory and persona files yet.".into();
    }
    list + "\n/memory show N gives an edit's lines, and /memory undo N takes it back."
}

/// The lines that an edit removed and added.
pub fn show(ledger: &Ledger, number: u64, zone: &TimeZone) -> Result<String, UndoError> {
    let (step, changes) = find(ledger, number)?;
    let mut undoings = Undoings::default();
    ledger.steps_newest_first().take_while(|(later, _)| later.number > number).for_each(|(it, _)| undoings.pass(&it));
    let mut shown = headline(&step, &undoings, zone);
    for change in changes {
        let (subject, [before, after]) = compared(ledger, &change);
        write!(shown, "\n\n{subject}").ok();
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

/// An edit is taken back whole or not at all. Gives its files in words.
pub fn check(ledger: &Ledger, number: u64) -> Result<String, UndoError> {
    let (_, mut changes) = find(ledger, number)?;
    let summary = Plan::of(ledger, Selection::Edit(number))?.ok_or(UndoError::NoSuchEdit)?.summary()?;
    refuse_what_is_left(&summary)?;
    if summary.was_undone && summary.is_empty() {
        return Err(UndoError::AlreadyUndone(number));
    }
    Ok(match (changes.next(), changes.count()) {
        (Some(only), 0) => text::line(&only.path.to_string(), 100),
        (_, more) => format!("{} files", more + 1),
    })
}

pub fn refuse_what_is_left(summary: &Summary) -> Result<(), UndoError> {
    match (summary.no_copy.first.first(), summary.changed_since.first.first()) {
        (Some(path), _) => Err(UndoError::NoCopy(path.clone())),
        (_, Some(path)) => Err(UndoError::ChangedSince(path.clone())),
        (None, None) if summary.is_damaged => Err(damaged().into()),
        (None, None) => Ok(()),
    }
}

fn find(ledger: &Ledger, number: u64) -> Result<(Step, impl Iterator<Item = Change>), UndoError> {
    let (step, changes) = ledger.step(number).ok_or(UndoError::NoSuchEdit)?;
    let mut changes = of_memory(changes).peekable();
    changes.peek().ok_or(UndoError::NoSuchEdit)?;
    Ok((step, changes))
}

fn of_memory(mut changes: Records<Change>) -> impl Iterator<Item = Change> {
    let is_file = |version: &Version| !matches!(version, Version::Absent | Version::Folder { .. });
    std::iter::from_fn(move || changes.take().ok()?)
        .filter(move |change| step::is_memory(&change.path) && (is_file(&change.before) || is_file(&change.after)))
}

fn headline(step: &Step, undoings: &Undoings, zone: &TimeZone) -> String {
    let author = match step.involved().next_back().map(|(_, author)| author) {
        Some(Author::Tool { name, .. }) => format!("by the assistant ({name})"),
        Some(Author::Undo { of: Selection::Edit(number), .. }) => format!("undoing edit {number}"),
        Some(Author::Undo { .. }) => "by /undo".into(),
        Some(Author::Other) | None => "noticed between tool calls".into(),
    };
    let undone = if undoings.of_step(step).is_empty() { "" } else { ", undone" };
    format!("Edit {}, {}, {author}{undone}", step.number, step.time.wall.display(zone))
}

/// The file's name with a remark, and its two texts.
fn compared(ledger: &Ledger, Change { path, before, after, .. }: &Change) -> (String, [String; 2]) {
    let [old, new] = [before, after].map(|version| bytes_of(ledger, version));
    let remark = match (before.likeness(), after.likeness()) {
        (had, has) if had.is_some() != old.is_some() || has.is_some() != new.is_some() => " (too large to compare)",
        (None, _) => " (new)",
        (_, None) => " (deleted)",
        _ => "",
    };
    (text::line(&path.to_string(), 100) + remark, [old, new].map(|bytes| text::decode(&bytes.unwrap_or_default())))
}
