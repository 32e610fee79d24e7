//! Forgetting, in the workspace's files. It blocks.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::Found;
use crate::tools::FAMILY_NOTES;
use crate::types::{Phrases, text};
use crate::undo::is_memory;
use crate::workspace::{TreePath, Workspace};

const LARGEST_NOTE: i64 = 16 << 20;
/// An owner is told of other files that hold the words, as far as a quick look shows.
const LARGEST_OTHER: i64 = 256 << 10;
const MOST_OTHERS: usize = 2000;
const NAMED_OTHERS: usize = 10;

#[derive(Clone)]
pub struct Notes {
    /// Chats' own folders, and the family's.
    pub folders: Vec<String>,
    /// The memory and persona files.
    pub has_owners: bool,
}

fn contents(file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(2 * LARGEST_NOTE.unsigned_abs()).read_to_end(&mut bytes).map(|_| bytes)
}

impl Notes {
    /// What a chat was sent is no note.
    pub fn covers(&self, path: &str) -> bool {
        let is_in = |folder: &String| Path::new(path).strip_prefix(folder).is_ok_and(|rest| !rest.starts_with("media"));
        self.folders.iter().any(is_in) || self.has_owners && is_memory(&TreePath::of(path.as_ref()))
    }

    /// The notes, and for an owner some of the other files.
    fn files(&self, workspace: &Workspace) -> [Vec<String>; 2] {
        let (mut notes, mut others) = (Vec::new(), Vec::new());
        let whole = [String::new()];
        for start in if self.has_owners { &whole[..] } else { &self.folders } {
            let _ = workspace.each_file(start, &mut |path, status| {
                let is_anothers = ["notes", FAMILY_NOTES].iter().any(|folder| Path::new(path).starts_with(folder));
                // A link in a chat's folder could lead to anyone's file.
                let is_direct = || workspace.whereabouts(path.as_ref()).len() == 1;
                if self.covers(path) && status.st_size <= LARGEST_NOTE && (!is_anothers || is_direct()) {
                    notes.push(path.to_owned());
                } else if !is_anothers && status.st_size <= LARGEST_OTHER && others.len() < MOST_OTHERS {
                    others.push(path.to_owned());
                }
            });
        }
        [notes, others]
    }

    pub(super) fn search(&self, workspace: &Workspace, phrases: &Phrases) -> Found {
        let ([notes, _], mut found) = (self.files(workspace), Found::default());
        for bytes in notes.iter().filter_map(|path| workspace.file(path).and_then(contents).ok()) {
            if phrases.erased_from_file(&bytes).is_some() {
                found.in_notes += found.quote(phrases, &text::decode(&bytes));
            }
        }
        found
    }

    /// Returns the other files that hold the phrases.
    pub fn erase(&self, workspace: &Workspace, phrases: &Phrases) -> io::Result<Vec<String>> {
        let [notes, others] = self.files(workspace);
        let holds = |path: &String| {
            workspace.file(path).and_then(contents).is_ok_and(|bytes| phrases.erased_from_file(&bytes).is_some())
        };
        for path in notes.into_iter().filter(holds) {
            workspace
                .update(&path, &|file| contents(file).map(|bytes| phrases.erased_from_file(&bytes).unwrap_or(bytes)))?;
        }
        Ok(others.into_iter().filter(holds).take(NAMED_OTHERS).collect())
    }
}
