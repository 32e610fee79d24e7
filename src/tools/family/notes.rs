//! The family's shared notes, and the notes that go into a prompt.

use std::path::Path;

use crate::tools::provenance::destination;
use crate::tools::target::notes_folder;
use crate::tools::{Call, Provenance, Tools};
use crate::types::{Caller, Place, Rights, SessionKey, text};
use crate::workspace::Workspace;

/// In the workspace, and by the same path in every member's chat.
pub const FAMILY_NOTES: &str = "family-notes";
const MOST_SHOWN: usize = 12;
const MOST_NAMED: usize = 60;
const NOTE_BYTES: usize = 4000;
/// A heading and a word or two give no orders.
const DOUBTFUL_BYTES: usize = 40;

/// For a member who has no workspace. A family group has no notes of its own, but for its files and its older ones.
pub fn path_in_family_notes<'a>(workspace: &Workspace, caller: &Caller, path: &'a str) -> Option<&'a str> {
    let plain = path.trim_start_matches("./");
    let is_own =
        || plain.starts_with("media/") || workspace.exists(&format!("{}/{plain}", notes_folder(&caller.session)));
    match Path::new(plain).strip_prefix(FAMILY_NOTES) {
        Ok(inner) => inner.to_str(),
        Err(_) => (caller.place == Place::Group && !is_own()).then_some(path),
    }
}

/// Remembers what a member's model writes after it has read a stranger's text, since every member's model will read that.
pub fn note_write(call: &Call) {
    if call.provenance().has_strangers_text() {
        let values = destination::values(&call.arguments).into_iter();
        let written = values.filter(|(name, _)| !name.to_lowercase().contains("path") && !name.starts_with("old"));
        written.for_each(|(_, words)| doubtful_lines(call.tools).add_named(&words));
    }
}

/// Whether `text` has more than a few words of those.
pub fn shows_doubtful_lines(tools: &Tools, text: &str) -> bool {
    let lines = doubtful_lines(tools).named();
    let mut found: Vec<_> = lines.lines().map(str::trim).filter(|line| text.contains(line)).collect();
    found.sort_unstable();
    found.dedup();
    found.iter().map(|line| line.len()).sum::<usize>() >= DOUBTFUL_BYTES
}

fn doubtful_lines(tools: &Tools) -> Provenance {
    Provenance::of_session(&tools.store, &SessionKey::new(FAMILY_NOTES))
}

impl Tools {
    /// The notes that `caller` has before them, each with its path, within about `room` bytes.
    pub(super) fn notes_for_prompt(&self, caller: &Caller, is_member: bool, mut room: usize) -> Vec<(String, String)> {
        let mut half = room / 2;
        let mut notes = if is_member { self.notes_in(FAMILY_NOTES, FAMILY_NOTES, &mut half) } else { Vec::new() };
        room = room / 2 + half;
        let shared: String = notes.iter().map(|(_, text)| text.as_str()).collect();
        if shows_doubtful_lines(self, &shared) {
            Provenance::of_session(&self.store, &caller.session).add_strangers_text();
        }
        if caller.rights == Rights::Guest {
            notes.extend(self.notes_in(&notes_folder(&caller.session), ".", &mut room));
        }
        notes
    }

    /// Each line is quoted, so that none can pass for a part of the prompt.
    fn notes_in(&self, folder: &str, seen_as: &str, room: &mut usize) -> Vec<(String, String)> {
        // Opening a missing folder would make it.
        let Ok(folder) = self.workspace.list(folder, 1).and_then(|_| self.workspace.subfolder(folder)) else {
            return Vec::new();
        };
        let (mut notes, mut others) = (Vec::new(), Vec::new());
        for name in folder.list("", MOST_NAMED).unwrap_or_default() {
            if name.starts_with('.') || name == "media/" || super::plain_name(&name) != name {
                continue;
            }
            let is_text = name.rsplit_once('.').is_none_or(|(_, kind)| ["md", "txt", "csv"].contains(&kind));
            let read = (is_text && notes.len() < MOST_SHOWN).then(|| folder.read_text(&name, NOTE_BYTES + 4).ok());
            let Some(note) = read.flatten().filter(|note| !text::is_garbled(text::head(note, NOTE_BYTES))) else {
                others.push(name);
                continue;
            };
            let quoted: Vec<_> = note.trim().lines().map(|line| format!("> {line}")).collect();
            let shown = match quoted.join("\n") {
                all if note.len() <= NOTE_BYTES && all.len() <= *room => all,
                _ => "Too long to show here. Read it when it is wanted.".to_owned(),
            };
            *room = room.saturating_sub(shown.len());
            notes.push((format!("{seen_as}/{name}"), shown));
        }
        notes.push((format!("More in {seen_as}/"), others.join(", ")));
        notes
    }
}
