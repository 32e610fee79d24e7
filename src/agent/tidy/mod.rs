//! Tidying: the day's notes are folded into the files that every prompt holds, and those are kept within their share.

mod edits;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/tidy.rs"]
pub mod fuzz;

use std::fmt::Write;
use std::io::{self, ErrorKind, Read};

use serde::{Deserialize, Serialize};

use super::clerk::{Clerk, ClerkError};
use super::notes::{self, FILE_BYTES, FOLDER};
use super::prompt;
use crate::model::Stop;
use crate::store::{Key, Kind, Record};
use crate::tools::notes_folder;
use crate::types::{Caller, Rights, UnixMs, text};
use crate::undo::{Author, Scope, Turn};
use crate::workspace::Workspace;
use edits::Edit;

const TASK: &str = "Task: the assistant reads the numbered lines before every message, so keep them short, true and \
                    free of repeats. Fold in those of the new notes that will matter in many conversations. The others \
                    stay searchable where they are, and so does every line that you replace or drop. Where two lines \
                    disagree, the newer wins, and a new note is newer than any numbered line. Fill in blanks, merge \
                    repeats, and drop plans whose date has passed. If a file is near its limit, shorten or drop what \
                    matters least. Leave all else as it is, invent nothing, and keep the file's language and style.\n\
                    Answer with edits, one a line, and then END. The numbers are those above, whatever you add or \
                    drop. The forms:\n\
                    ADD M: - a new line at the end of that file\n\
                    ADD M3: - a new line below line M3\n\
                    SET M3: - a line in place of M3\n\
                    DROP M3\n\
                    END\n\
                    If nothing needs changing, answer only END.";
/// The letter of a file's lines, its name, and what belongs in it.
const OWNERS_FILES: [(char, &str, &str); 2] = [
    ('U', "USER.md", "who the owner is, and how they like things done"),
    ('M', "MEMORY.md", "all other lasting facts"),
];
const GUESTS_FILES: [(char, &str, &str); 1] = [('M', "MEMORY.md", "lasting facts for this chat")];
const GUESTS_SHARE: usize = 2000;
/// A spell with a tiny model must not empty the files.
const LEAST_SHARE: usize = 2000;
/// An answer that takes more than this, and more than half of the files, is taken for nonsense.
const MOST_SHRINKING: usize = 200;
const DAY_BYTES: usize = 256 << 10;
const DAY_PAGES: usize = 4;
const MOST_DAYS: usize = 31;
const MOST_NAMES: usize = 50_000;

/// How far the day's notes of one folder have been folded in.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Folded {
    /// All earlier days are done with.
    day: String,
    /// The fingerprints of the lines that are done, from that day on.
    lines: Vec<u64>,
}

impl Record for Folded {
    const KIND: Kind = Kind::Folded;
}

impl Folded {
    pub fn key(caller: &Caller) -> Key {
        match caller.rights {
            Rights::Owner => Key::name(caller.session.agent()),
            Rights::Guest => Key::name(&notes_folder(&caller.session)),
        }
    }

    fn of(notes: &[Note]) -> Option<Self> {
        let day = notes.iter().find(|note| !note.is_done).or(notes.last())?.day.clone();
        let done = notes.iter().filter(|note| note.is_done && note.day >= day);
        Some(Self { lines: done.map(Note::fingerprint).collect(), day })
    }
}

struct Note {
    day: String,
    line: String,
    is_done: bool,
}

impl Note {
    fn fingerprint(&self) -> u64 {
        text::fingerprint(&format!("{} {}", self.day, self.line))
    }
}

/// A file that the prompt holds.
struct Standing {
    letter: char,
    name: String,
    purpose: &'static str,
    text: String,
    share: usize,
}

/// The lines that a tidying changed.
#[derive(Default)]
pub struct Tidied {
    pub added: Vec<String>,
    pub archived: Vec<String>,
    /// Absent if there were no notes.
    pub folded: Option<Folded>,
}

impl Clerk<'_> {
    /// Folds in the notes from the day of `since` on, and any that an earlier pass left. Unless it `is_asked` for, it
    /// calls no model if there are none and the files fit. It can be undone as `turn`.
    pub async fn tidy(&self, folded: &Folded, since: UnixMs, is_asked: bool, turn: Turn) -> Result<Tidied, ClerkError> {
        let today = notes::day_of(UnixMs::now(), &self.agent.settings.get().timezone);
        let (mut notes, mut new) = (self.day_notes(folded, since, &today).await?, String::new());
        for note in notes.iter_mut().filter(|note| !note.is_done) {
            if new.len() > self.room() / 5 {
                break;
            }
            let _ = writeln!(new, "{}: {}", note.day, text::line(&note.line, 500));
            note.is_done = true;
        }
        let mut tidied = Tidied { folded: Folded::of(&notes), ..Tidied::default() };
        let files = self.standing_files();
        if files.is_empty() || new.is_empty() && !is_asked && files.iter().all(|file| file.text.len() <= file.share) {
            return Ok(tidied);
        }
        let shown: String = files.iter().map(|file| file.numbered(self.room() / 10 * 3)).collect();
        let material = format!("Today is {today}.\n\n{shown}New notes, oldest first:\n<notes>\n{new}</notes>\n");
        let (answer, stop) = self.ask(&material, TASK).await?;
        let texts: Vec<_> = files.iter().map(|file| (file.letter, file.text.as_str())).collect();
        let edits = edits::parse(&answer, &texts).filter(|edits| stop == Stop::Done && is_sane(&files, edits));
        let edits = edits.ok_or(ClerkError::Unusable)?;

        let archive = format!("{FOLDER}/archive-{}.md", text::head(&today, 7));
        let names = files.iter().map(|file| &file.name).chain([&archive]);
        let paths = names.flat_map(|name| self.agent.workspace.whereabouts(self.path_of(name).as_ref())).collect();
        let author = Author::Tool { name: "tidying".to_owned(), turn, began: UnixMs::now() };
        let recording = self.agent.tools.undo.record(author, Scope::Paths(paths));
        recording.begin().await.map_err(io::Error::other)?;
        for (index, file) in files.iter().enumerate() {
            file.rewrite(&self.folder()?, &edits_of(&edits, index), (&archive, &today), &mut tidied)?;
        }
        recording.finish().await;
        Ok(tidied)
    }

    /// Oldest first. What a tool call wrote there is left out, since it may be a stranger's text.
    async fn day_notes(&self, folded: &Folded, since: UnixMs, today: &str) -> io::Result<Vec<Note>> {
        let (workspace, since) = (&self.agent.workspace, notes::day_of(since, &self.agent.settings.get().timezone));
        let first = if folded.day.is_empty() { &since } else { (&folded.day).min(&since) };
        let names = workspace.list(&self.path_of(FOLDER), MOST_NAMES).unwrap_or_default();
        let days = names.iter().filter_map(|name| name.strip_suffix(".md"));
        let days: Vec<_> =
            days.filter(|day| day.len() == today.len() && (first.as_str()..=today).contains(day)).collect();
        let mut notes = Vec::new();
        let days = days[days.len().saturating_sub(MOST_DAYS)..].iter();
        let pages = days.flat_map(|day| notes::pages(day).take(DAY_PAGES).map(move |name| (day, self.path_of(&name))));
        for (day, path) in pages.filter(|(_, path)| workspace.exists(path)) {
            // Who wrote what lies behind a link is not known.
            let Ok([place]) = <[_; 1]>::try_from(workspace.whereabouts(path.as_ref())) else { continue };
            let text = workspace.read_text(&path, DAY_BYTES).unwrap_or_default();
            let writers = self.agent.tools.undo.writers_of(place).await?;
            let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
            for line in lines.filter(|line| writers.is_no_tools(line)) {
                let note = Note { day: (*day).to_owned(), line: line.to_owned(), is_done: false };
                notes.push(Note { is_done: folded.lines.contains(&note.fingerprint()), ..note });
            }
        }
        Ok(notes)
    }

    /// One that cannot be read whole and true is left alone.
    fn standing_files(&self) -> Vec<Standing> {
        let (workspace, is_owner) = (&self.agent.workspace, self.caller.rights == Rights::Owner);
        let room = self.window.room_for_files();
        let room = room - self.agent.tools.skill_catalogue(self.caller, room / 3).len();
        let standing = |&(letter, usual, purpose): &(char, &str, &'static str)| {
            let spelt = workspace.spellings(&[usual]).find(|name| is_owner && workspace.exists(name));
            let name = spelt.unwrap_or_else(|| usual.to_owned());
            let text = match workspace.read_text(&self.path_of(&name), FILE_BYTES) {
                Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
                read => read.ok().filter(|text| text.len() < FILE_BYTES / 2 && !text::is_garbled(text))?,
            };
            let share = if is_owner { prompt::share_of(workspace, &name, room).max(LEAST_SHARE) } else { GUESTS_SHARE };
            Some(Standing { letter, name, purpose, text, share })
        };
        (if is_owner { &OWNERS_FILES[..] } else { &GUESTS_FILES }).iter().filter_map(standing).collect()
    }
}

fn edits_of(edits: &[Edit], file: usize) -> Vec<&Edit> {
    edits.iter().filter(|edit| edit.file == file).collect()
}

fn is_sane(files: &[Standing], edits: &[Edit]) -> bool {
    let left =
        |(index, file): (usize, &Standing)| edits::size(&edits::apply(&file.text, &edits_of(edits, index)).lines);
    let after: usize = files.iter().enumerate().map(left).sum();
    let before: usize = files.iter().map(|file| file.text.len().min(file.share)).sum();
    after >= before / 2 || before - after <= MOST_SHRINKING
}

impl Standing {
    /// For the model, in about `room` bytes.
    fn numbered(&self, room: usize) -> String {
        let Self { letter, name, purpose, text, share } = self;
        let mut shown =
            format!("{name} ({letter}) is for {purpose}. It has {} of at most {share} bytes.\n<file>\n", text.len());
        let lines: Vec<_> = text.lines().collect();
        let hidden = edits::surplus(&lines, room);
        for (index, line) in lines.iter().enumerate().filter(|(index, _)| !hidden.contains(index)) {
            let _ = writeln!(shown, "{letter}{}: {line}", index + 1);
        }
        shown + "</file>\n\n"
    }

    /// Edits the file as it is now. What leaves it is in the archive first.
    fn rewrite(
        &self,
        folder: &Workspace,
        edits: &[&Edit],
        (archive, today): (&str, &str),
        tidied: &mut Tidied,
    ) -> io::Result<()> {
        let read = |file: std::fs::File| {
            let mut bytes = Vec::new();
            file.take(2 * FILE_BYTES as u64).read_to_end(&mut bytes).map(|_| bytes)
        };
        let bytes = match folder.file(&self.name) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            file => Some(read(file?)?),
        };
        let text = text::decode(bytes.as_deref().unwrap_or_default());
        let edits::Edited { mut lines, added, mut removed } = edits::apply(&text, edits);
        let surplus = edits::surplus(&lines, self.share + 1);
        removed.extend(lines.drain(surplus));
        if lines.iter().copied().eq(text.lines()) {
            return Ok(());
        }
        // A blank that has been filled in is not lost.
        removed.retain(|line| !lines.iter().any(|kept| kept == line || line.ends_with(':') && kept.starts_with(line)));
        removed.retain(|line| !line.trim().is_empty());
        if !removed.is_empty() {
            let heading = format!("## Taken out of {} on {today}, and perhaps out of date", self.name);
            folder.append(archive, &format!("{heading}\n{}\n\n", removed.join("\n")), 4 * FILE_BYTES)?;
        }
        let ending = if bytes.iter().flatten().any(|byte| *byte == b'\r') { "\r\n" } else { "\n" };
        let new = (lines.join(ending) + ending).into_bytes();
        match &bytes {
            None => folder.write(&self.name, &new)?,
            Some(bytes) => folder.update(&self.name, &|file| match read(file)? == *bytes {
                true => Ok(new.clone()),
                false => Err(io::Error::other("they were being edited")),
            })?,
        }
        tidied.added.extend(added.iter().filter(|line| lines.contains(line)).map(|line| (*line).to_owned()));
        tidied.archived.extend(removed.into_iter().map(str::to_owned));
        Ok(())
    }
}
