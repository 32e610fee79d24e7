//! What taking back a turn or an edit comes to, path by path. It changes nothing.

use std::collections::BTreeSet;
use std::io;

use super::diff;
use super::ledger::{Index, Ledger};
use super::records::Records;
use super::step::{self, Author, Change, Names, Selection, Step, Suspects, Version};
use crate::workspace::TreePath;

/// The largest file that is compared line by line.
const LARGEST_TEXT: u64 = 512 << 10;

/// What has been undone, for whoever goes through the steps from the newest. An undoing that was itself undone does not
/// count.
#[derive(Default)]
pub struct Undoings(Vec<(Selection, u64)>);

impl Undoings {
    pub fn pass(&mut self, step: &Step) {
        for (_, author) in step.involved() {
            if let Author::Undo { of, .. } = author
                && self.of_step(step).is_empty()
            {
                self.0.push((*of, step.number));
            }
        }
    }

    pub fn has(&self, selection: Selection) -> bool {
        self.0.iter().any(|(of, _)| *of == selection)
    }

    /// The steps that undid any of this one.
    pub fn of_step(&self, step: &Step) -> Vec<u64> {
        let is_of_it = |of: Selection| match of {
            Selection::Edit(number) => number == step.number,
            Selection::Turn(id) => step.involved().any(|(_, author)| author.turn() == Some(id)),
        };
        self.0.iter().filter(|(of, _)| is_of_it(*of)).map(|(_, number)| *number).collect()
    }
}

pub enum Content {
    Version(Version),
    /// The change taken out from among later ones.
    Text {
        text: String,
        mode: u32,
    },
}

pub enum Fate {
    Becomes(Content),
    /// Someone else may have made the change, or it could not be redone.
    Doubtful(Content),
    ChangedSince,
    NoCopy,
}

pub struct Item {
    pub path: TreePath,
    pub present: Version,
    pub stamp: u64,
    pub fate: Fate,
}

struct Part {
    changes: Records<Change>,
    /// Which of its step's authors are being undone.
    authors: Suspects,
    undone_by: Vec<u64>,
}

pub struct Plan<'a> {
    ledger: &'a Ledger<'a>,
    selection: Selection,
    /// Newest first.
    parts: Vec<Part>,
    undoings: Vec<(u64, Records<Change>)>,
    index: Index,
    /// Some of its changes cannot be read.
    is_damaged: bool,
}

impl<'a> Plan<'a> {
    /// `None` if no such turn or edit is kept.
    pub fn of(ledger: &'a Ledger, selection: Selection) -> io::Result<Option<Self>> {
        let (mut parts, mut undoings, mut is_damaged) = (Vec::new(), Undoings::default(), false);
        for (step, changes) in ledger.steps_newest_first() {
            let is_selected = |(_, author): &(usize, &Author)| match selection {
                Selection::Edit(number) => number == step.number,
                Selection::Turn(id) => author.turn() == Some(id),
            };
            let authors = Suspects::of(step.involved().filter(is_selected).map(|(place, _)| place));
            if !authors.is_empty() {
                is_damaged |= !ledger.is_sound(step.number);
                parts.push(Part { changes, authors, undone_by: undoings.of_step(&step) });
            }
            undoings.pass(&step);
        }
        let numbers: BTreeSet<u64> = parts.iter().flat_map(|part| &part.undone_by).copied().collect();
        let undoings = numbers.into_iter().filter_map(|number| Some((number, ledger.step(number)?.1))).collect();
        let index = ledger.index()?;
        Ok((!parts.is_empty()).then_some(Self { ledger, selection, parts, undoings, index, is_damaged }))
    }

    pub fn was_undone(&self) -> bool {
        !self.undoings.is_empty()
    }

    /// Of none of its paths yet.
    pub fn empty_summary(&self) -> Summary {
        Summary { was_undone: self.was_undone(), is_damaged: self.is_damaged, ..Summary::default() }
    }

    /// The next path that is not as it was, in their order.
    pub fn take(&mut self) -> io::Result<Option<Item>> {
        loop {
            let firsts = self.parts.iter().filter_map(|part| Some(&part.changes.next.as_ref()?.path));
            let Some(path) = firsts.min().cloned() else { return Ok(None) };
            let chain = self.take_changes(&path)?;
            let known = self.index.seek(&path)?;
            let (present, stamp) = known.map_or((Version::Absent, 0), |known| (known.version, known.stamp));
            if let Some(fate) = self.fate(&path, &present, &chain) {
                return Ok(Some(Item { path, present, stamp, fate }));
            }
        }
    }

    /// Those that are still to be taken back, newest first, each with whether it is certain who made it.
    fn take_changes(&mut self, path: &TreePath) -> io::Result<Vec<(Change, bool)>> {
        let (mut undone_in, mut chain) = (Vec::new(), Vec::new());
        for (number, changes) in &mut self.undoings {
            while let Some(change) = changes.take_if(|change| change.path <= *path)? {
                undone_in.extend((change.path == *path).then_some(*number));
            }
        }
        let is_selected = matches!(self.selection, Selection::Turn(_)) || step::is_memory(path);
        for Part { changes, authors, undone_by } in &mut self.parts {
            if let Some(change) = changes.take_if(|change| change.path == *path)?
                && is_selected
                && change.suspects.meets(*authors)
                && !undone_by.iter().any(|number| undone_in.contains(number))
            {
                let is_certain = change.suspects.is_within(*authors);
                chain.push((change, is_certain));
            }
        }
        Ok(chain)
    }

    /// `None` if there is nothing to do or to say.
    fn fate(&self, path: &TreePath, present: &Version, chain: &[(Change, bool)]) -> Option<Fate> {
        let ledger = self.ledger;
        let is = |content: &Content, version| matches!(content, Content::Version(own) if ledger.is_same(own, version));
        // What cannot be read may be the other half of a move.
        let (mut wanted, mut is_certain) = (Content::Version(present.clone()), !self.is_damaged);
        for (change, is_theirs) in chain {
            is_certain &= is_theirs;
            if is(&wanted, &change.after) {
                wanted = Content::Version(change.before.clone());
            } else if !is(&wanted, &change.before) {
                let Some(merged) = self.merge(path, change, &wanted) else {
                    return (!present.is_folder() || !change.before.is_folder()).then_some(Fate::ChangedSince);
                };
                wanted = merged;
            }
        }
        Some(match &wanted {
            _ if is(&wanted, present) => return None,
            Content::Version(Version::Unkept { .. }) => Fate::NoCopy,
            // It may be the only copy of something that was moved there.
            Content::Version(Version::Absent) if present.is_unkept() => Fate::NoCopy,
            // Bringing something back takes nothing from anyone.
            _ if *present == Version::Absent || is_certain && !present.is_unkept() => Fate::Becomes(wanted),
            _ => Fate::Doubtful(wanted),
        })
    }

    /// Takes a change's lines out of a text that has been changed elsewhere since.
    fn merge(&self, path: &TreePath, Change { before, after, .. }: &Change, now: &Content) -> Option<Content> {
        let (now, mode) = match now {
            Content::Text { text, mode } => (text.clone(), *mode),
            Content::Version(version @ Version::File(copy)) => (text_of(self.ledger, version)?, copy.mode),
            Content::Version(_) => return None,
        };
        // Notes are lists, which make sense without their first lines. Other files do not.
        let is_new_note = *before == Version::Absent && step::is_memory(path);
        let before = if is_new_note { String::new() } else { text_of(self.ledger, before)? };
        let text = diff::revert(&before, &text_of(self.ledger, after)?, &now)?;
        (text != now).then_some(Content::Text { text, mode })
    }

    pub fn summary(mut self) -> io::Result<Summary> {
        let mut summary = self.empty_summary();
        while let Some(item) = self.take()? {
            summary.add(&item);
        }
        Ok(summary)
    }
}

/// `None` unless it is a file that is small enough to compare.
pub fn bytes_of(ledger: &Ledger, version: &Version) -> Option<Vec<u8>> {
    let (Version::File(copy), mut bytes) = (version, Vec::new()) else { return None };
    (copy.bytes <= LARGEST_TEXT && ledger.read_copy(copy, &mut bytes).is_ok()).then_some(bytes)
}

fn text_of(ledger: &Ledger, version: &Version) -> Option<String> {
    String::from_utf8(bytes_of(ledger, version)?).ok().filter(|text| !text.contains('\0'))
}

/// What an undoing will do, or has done.
#[derive(Debug, Default)]
pub struct Summary {
    pub brought_back: Names,
    pub put_back: Names,
    pub removed: Names,
    /// Made, removed or given their old mode.
    pub folders: Names,
    pub doubtful: Names,
    pub changed_since: Names,
    pub no_copy: Names,
    pub failed: Names,
    /// Why the first of those did.
    pub failure: Option<io::Error>,
    pub was_undone: bool,
    /// There was more, whose record cannot be read.
    pub is_damaged: bool,
}

impl Summary {
    pub fn add(&mut self, Item { path, present, fate, .. }: &Item) {
        let holds_nothing = |version: &Version| matches!(version, Version::Absent | Version::Folder { .. });
        let is_only_folder =
            |wanted: &Content| holds_nothing(present) && matches!(wanted, Content::Version(it) if holds_nothing(it));
        let names = match fate {
            Fate::Doubtful(wanted) if is_only_folder(wanted) => return,
            Fate::Doubtful(_) => &mut self.doubtful,
            Fate::ChangedSince => &mut self.changed_since,
            Fate::NoCopy => &mut self.no_copy,
            Fate::Becomes(wanted) if is_only_folder(wanted) => &mut self.folders,
            Fate::Becomes(Content::Version(wanted)) if holds_nothing(wanted) => &mut self.removed,
            Fate::Becomes(_) if holds_nothing(present) => &mut self.brought_back,
            Fate::Becomes(_) => &mut self.put_back,
        };
        names.add(path);
    }

    /// The files that it changes.
    pub fn files(&self) -> impl Iterator<Item = &Names> {
        [&self.brought_back, &self.put_back, &self.removed].into_iter()
    }

    pub fn changes_anything(&self) -> bool {
        self.files().chain([&self.folders]).any(|names| names.count > 0)
    }

    pub fn is_empty(&self) -> bool {
        let left = [&self.doubtful, &self.changed_since, &self.no_copy, &self.failed];
        !self.changes_anything() && !self.is_damaged && left.iter().all(|names| names.count == 0)
    }
}
