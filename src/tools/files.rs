//! `read`, `write` and `edit`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

use encoding_rs::{Encoding, UTF_8};

use super::blocking::on_disk;
use super::media::{self, DocumentError};
use super::output::Decoder;
use super::patch::PatchError;
use super::target::{Access, Target};
use super::text_file::{self, NOT_UTF_8};
use super::{Call, Failure, Plan, Tool, ToolRequest, line_endings};
use crate::types::arguments::{ArgumentError, Expected, JsonText, arguments};
use crate::types::redact::MASK;
use crate::types::{OpenFile, text};
use crate::workspace::Workspace;

pub const TOOLS: &[Tool] = &[
    Tool::new::<ReadFile>(
        "read",
        "Read a file (text, document or picture) or list a folder. offset and limit count lines, from 1.",
    )
    .for_guests()
    .on_nodes(),
    Tool::new::<WriteFile>("write", "Create or replace a file.").for_guests().on_nodes(),
    Tool::new::<EditFile>("edit", "Replace oldText, which must occur exactly once in the file.")
        .for_guests()
        .on_nodes(),
];

arguments! {
    struct ReadFile { path | file_path | file: String, offset: Option<u64>, limit: Option<u64> } rare {
        encoding: Option<String>,
    }
}

arguments! {
    struct WriteFile { path | file_path | file: String, content: JsonText } rare { encoding: Option<String> }
}

arguments! {
    struct EditFile {
        path | file_path | file: String,
        old_text | old_string: Expected<String>,
        new_text | new_string: Expected<String>,
    } rare {
        edits: Vec<Edit>,
        encoding: Option<String>,
    }
}

arguments! {
    struct Edit { old_text | old_string: String, new_text | new_string: String }
}

/// The most that one `read` returns, however large the model's window.
const MAX_PAGE: usize = 64 * 1024;
/// Each change searches the whole file.
pub const MAX_CHANGES: usize = 200;
const MAX_NAMES: usize = 500;

impl ToolRequest for ReadFile {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let target = Target::find(call, &self.path, Access::Read)?;
        let limit = self.limit.filter(|limit| *limit > 0).unwrap_or(u64::MAX);
        let lines = Lines { first: self.offset.unwrap_or(1).max(1), limit, room: call.room.min(MAX_PAGE) };
        let (encoding, name) = (encoding(&self.encoding)?, target.name.clone());
        Ok(Plan::look(async move {
            let file = match on_disk(move || target.attempt("read", |at, path| look(at, path, lines, encoding))).await?
            {
                Found::Text(text) => return Ok(text),
                Found::Other(file) => file,
            };
            let is_free = |tool| call.policy.obstacle(tool).is_none();
            // As with `pdf` and `image`, unless the model has made it.
            if !name.starts_with(media::MADE) || name.contains("..") {
                call.provenance().add_strangers_text();
            }
            if file.can_be_shown() && is_free("image") {
                return media::describe(call, file).await;
            }
            let (size, services) = (file.size, call.host.services().ok().filter(|_| is_free("pdf")));
            call.tools.read_document(services, file, lines).await.map_err(|why| match why {
                DocumentError::NotADocument => format!("Cannot read {name}: {}.", not_text(size)).into(),
                why => format!("Cannot read {name}. {why}").into(),
            })
        }))
    }
}

enum Found {
    Text(String),
    /// A picture, or what may be a document.
    Other(OpenFile),
}

/// With an `encoding`, any file is taken as text.
fn look(folder: &Workspace, path: &str, lines: Lines, encoding: Option<&'static Encoding>) -> io::Result<Found> {
    let file = match folder.file(path) {
        Err(error) if error.kind() == io::ErrorKind::IsADirectory || path.is_empty() => {
            return list(folder, path).map(Found::Text);
        }
        file => file?,
    };
    let opened = OpenFile::new(path, file.try_clone()?)?;
    if encoding.is_none() && (opened.may_be_document() || opened.can_be_shown()) {
        return Ok(Found::Other(opened));
    }
    let read = |room| Lines { room, ..lines }.of(&mut text_of(file.try_clone()?, encoding.unwrap_or(UTF_8))?);
    let text = read(lines.room)?;
    if !text.contains(char::REPLACEMENT_CHARACTER) {
        return Ok(Found::Text(text));
    }
    let note = format!("[\u{fffd} marks lost letters, as when a file {NOT_UTF_8}.]\n");
    read(lines.room.saturating_sub(note.len())).map(|text| Found::Text(note + &text))
}

impl ToolRequest for WriteFile {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let target = Target::find(call, &self.path, Access::Write)?;
        let (content, encoding) = (self.content.0, encoding(&self.encoding)?);
        Ok(Plan::change(on_disk(move || {
            target.attempt("write", |folder, path| {
                let (bytes, remark) = text_file::replacement(folder.file(path).ok(), &content, encoding)?;
                folder.write(path, &bytes)?;
                Ok(format!("Wrote {} bytes to {}.{remark}", bytes.len(), target.name))
            })
        })))
    }
}

impl ToolRequest for EditFile {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let target = Target::find(call, &self.path, Access::Write)?;
        let (mut edits, encoding) = (self.edits, encoding(&self.encoding)?);
        few_enough(edits.len())?;
        if edits.is_empty() || self.old_text.0.as_ref().is_some_and(|old| !old.is_empty()) {
            let old_text = self.old_text.0.ok_or(ArgumentError::Missing("oldText".into()))?;
            let new_text = self.new_text.0.ok_or(ArgumentError::Missing("newText".into()))?;
            edits.insert(0, Edit { old_text, new_text });
        }
        Ok(Plan::change(on_disk(move || {
            let change = |file| {
                let (text, form) = text_file::load(file, encoding)?;
                let text = edits.iter().try_fold(text, |text, it| replace_once(&text, &it.old_text, &it.new_text));
                Ok(form.save(&text.map_err(io::Error::other)?)?)
            };
            target.attempt("edit", |folder, path| folder.update(path, &change))?;
            let remarks = edits.iter().map(|it| text_file::remark_on_stand_ins(&it.old_text, &it.new_text));
            Ok(format!("Edited {}.{}", target.name, remarks.max().unwrap_or_default()))
        })))
    }
}

pub fn few_enough(changes: usize) -> Result<(), PatchError> {
    if changes <= MAX_CHANGES { Ok(()) } else { Err(PatchError::TooManyChanges) }
}

fn list(folder: &Workspace, path: &str) -> io::Result<String> {
    let names = folder.list(path, MAX_NAMES)?;
    let note = match names.len() {
        0 => "[an empty folder]",
        MAX_NAMES => "\n[There may be more names.]",
        _ => "",
    };
    Ok(names.join("\n") + note)
}

fn encoding(label: &Option<String>) -> Result<Option<&'static Encoding>, Failure> {
    text_file::encoding(label.as_deref()).map_err(|error| format!("`encoding`: {error}.").into())
}

fn text_of(mut file: File, encoding: &'static Encoding) -> io::Result<Box<dyn BufRead>> {
    let size = file.metadata()?.len();
    file.rewind()?;
    let (mut reader, mut start) = (text::reader(Box::new(file), encoding), Vec::new());
    reader.by_ref().take(8 << 10).read_to_end(&mut start)?;
    if start.contains(&0) {
        return Err(io::Error::other(not_text(size)));
    }
    Ok(Box::new(BufReader::new(io::Cursor::new(start).chain(reader))))
}

fn not_text(size: u64) -> String {
    let remedy = "Use a command to inspect it, or encoding=\"utf-16le\" if it is UTF-16 with no byte-order mark";
    format!("it is not text ({size} bytes). {remedy}")
}

/// Up to `limit` lines from line `first`, within `room` bytes.
#[derive(Clone, Copy)]
pub struct Lines {
    pub first: u64,
    limit: u64,
    pub room: usize,
}

impl Lines {
    pub fn from_start(room: usize) -> Self {
        Self { first: 1, limit: u64::MAX, room }
    }

    /// Only they are ever in memory.
    fn of(self, reader: &mut dyn BufRead) -> io::Result<String> {
        let mut skipped = 0;
        while skipped + 1 < self.first && reader.skip_until(b'\n')? > 0 {
            skipped += 1;
        }
        let (mut decoder, mut text) = (Decoder::default(), String::new());
        while text.len() <= self.room {
            let bytes = reader.fill_buf()?;
            if bytes.is_empty() {
                text += &decoder.finish();
                break;
            }
            text += &decoder.push(bytes);
            let length = bytes.len();
            reader.consume(length);
        }
        Ok(self.excerpt(&text, skipped))
    }

    /// `text` follows the `skipped` lines. It is all the rest, or more than there is room for.
    pub fn excerpt(self, text: &str, skipped: u64) -> String {
        let Self { first, limit, room } = self;
        let (room, mut end, mut lines) = (room.saturating_sub(140), 0, 0);
        for line in text.split_inclusive('\n') {
            if lines == limit || end + line.len() > room {
                break;
            }
            (end, lines) = (end + line.len(), lines + 1);
        }
        let next = first.saturating_add(lines.max(1));
        match lines {
            0 if text.is_empty() && skipped == 0 => "[an empty file]".to_owned(),
            0 if text.is_empty() => format!("[The file ends at line {skipped}.]"),
            0 => format!(
                "{}\n[Line {first} is cut here; a command can show the rest. Continue with offset={next}.]",
                text::head(text, room)
            ),
            _ if end == text.len() => text.to_owned(),
            _ => format!("{}[Lines {first} to {}. Continue with offset={next}.]", &text[..end], next - 1),
        }
    }
}

fn replace_once(text: &str, old: &str, new: &str) -> Result<String, PatchError> {
    let [bare_text, bare_old, bare_new] = [text, old, new].map(line_endings::bare);
    // An edit of nothing but endings is meant as it is given, and so is one that names its place by them.
    let is_literal =
        bare_old == bare_new || old.contains('\r') && text.contains(old) && only(&bare_text, &bare_old).is_err();
    if bare_text == text || is_literal {
        return only(text, old).map(|_| text.replacen(old, new, 1));
    }
    let at = only(&bare_text, &bare_old)?;
    // Where the line begins that has this place, or one so many lines below, in the text and in its bare form.
    let line_at = |place: usize, below: usize| {
        let lines = bare_text[..place].matches('\n').count() + below;
        [text, &bare_text].map(|text| text.split_inclusive('\n').take(lines).map(str::len).sum::<usize>())
    };
    let ([start, bare_start], [end, bare_end]) = (line_at(at, 0), line_at(at + bare_old.len(), 1));
    let changed = [&bare_text[bare_start..at], &bare_new, &bare_text[at + bare_old.len()..bare_end]].concat();
    let above = line_endings::last(&text[..start]).unwrap_or("\n");
    Ok([&text[..start], &line_endings::carry_over(&text[start..end], &changed, above), &text[end..]].concat())
}

/// The one place of `old` in `text`.
fn only(text: &str, old: &str) -> Result<usize, PatchError> {
    match (text.find(old), text.rfind(old)) {
        _ if old.is_empty() && !text.is_empty() => Err(PatchError::NothingToReplace),
        (Some(first), Some(last)) if first == last => Ok(first),
        (Some(_), _) => Err(PatchError::Repeated(text::line(old, 60))),
        (None, _) if old.contains(MASK) => Err(PatchError::Masked),
        (None, _) => Err(PatchError::TextNotFound(text::line(old, 60))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(reader: &mut dyn BufRead, first: u64, limit: u64, room: usize) -> io::Result<String> {
        Lines { first, limit, room }.of(reader)
    }

    #[test]
    fn following_the_offsets_reads_every_line_once() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..30 {
            let file: String =
                (0..random.u32(1..900)).map(|n| format!("{n}{}\n", "é".repeat(random.usize(..40)))).collect();
            let (room, limit) = (random.usize(300..20_000), random.u64(20..999));
            let (mut seen, mut offset) = (String::new(), 1);
            loop {
                let text = page(&mut BufReader::new(file.as_bytes()), offset, limit, room).unwrap();
                assert!(text.len() <= room);
                let (lines, note) = text.split_once('[').unwrap_or((&text, ""));
                seen += lines;
                let Some((_, next)) = note.split_once("offset=") else { break };
                offset = next.trim_end_matches(".]").parse().unwrap();
            }
            assert_eq!(seen, file);
        }
    }

    #[test]
    fn an_endless_line_is_cut() {
        let text = page(&mut BufReader::new(io::repeat(b'x')), 1, 9, 500).unwrap();
        assert!(text.len() <= 500 && text.ends_with("offset=2.]"), "{text}");
        assert_eq!(page(&mut &b"a\nb"[..], u64::MAX, 9, 500).unwrap(), "[The file ends at line 2.]");
    }

    #[test]
    fn an_edit_needs_one_match_and_keeps_line_endings() {
        assert_eq!(replace_once("a\r\nb\r\nc\r\n", "a\nb", "x\ny").unwrap(), "x\r\ny\r\nc\r\n");
        assert_eq!(replace_once("", "", "first").unwrap(), "first");
        for old in ["", "aa", "z"] {
            assert!(replace_once("aaa", old, "b").is_err(), "{old}");
        }
    }
}
