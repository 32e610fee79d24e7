//! `apply_patch`: several files changed in one call, in the format that OpenAI's models are trained on.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::blocking::on_disk;
use super::target::{Access, Target};
use super::{Call, Failure, Outcome, Plan, Tool, ToolRequest, files, line_endings, text_file};
use crate::types::arguments::arguments;
use crate::types::redact::MASK;
use crate::types::text;

pub const TOOLS: &[Tool] = &[Tool::new::<ApplyPatch>("apply_patch", "Apply a patch: *** Begin Patch, then *** Add File:, *** Delete File: or *** Update File: PATH with @@ hunks, then *** End Patch.").on_nodes()];

arguments! {
    struct ApplyPatch { input | patch: String }
}

const MAX_FILES: usize = 64;

/// Why a patch or an edit cannot be read, or does not fit its file.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PatchError {
    #[error("A patch runs from a line `*** Begin Patch` to a line `*** End Patch`.")]
    NoMarkers,
    #[error("A patch may name each file once, and {MAX_FILES} files in all.")]
    TooManyFiles,
    #[error("The patch names no file.")]
    NoFile,
    #[error("Unexpected line \"{0}\". After a file's header, lines start with +, -, a space or @@.")]
    UnexpectedLine(String),
    #[error("one call can make {} changes to a file. Send them in several", files::MAX_CHANGES)]
    TooManyChanges,
    #[error("the lines from \"{0}\" are not there, in this order. Read the file again")]
    LinesNotFound(String),
    #[error("oldText is empty. Give the text to replace")]
    NothingToReplace,
    #[error("\"{0}\" occurs more than once. Include the lines around it")]
    Repeated(String),
    #[error("\"{0}\" is not in the file. Read it, and copy the text exactly")]
    TextNotFound(String),
    #[error("{MASK} only stands for a key that is hidden from you. Leave it out of the text to find")]
    Masked,
}

#[derive(Debug, PartialEq)]
pub(super) struct Section {
    path: String,
    move_to: Option<String>,
    pub change: Change,
}

#[derive(Debug, PartialEq)]
pub(super) enum Change {
    Add(String),
    Delete,
    Update(Vec<Hunk>),
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Hunk {
    /// A line somewhere above the change, such as a function's first.
    anchor: Option<String>,
    pub lines: Vec<Line>,
    at_end: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Line {
    Keep(String),
    Remove(String),
    Add(String),
}

struct Step {
    file: Target,
    move_to: Option<Target>,
    change: Change,
}

impl ToolRequest for ApplyPatch {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let mut steps = Vec::new();
        for Section { path, move_to, change } in parse(&self.input)? {
            let move_to = move_to.map(|path| Target::find(call, &path, Access::Write)).transpose()?;
            steps.push(Step { file: Target::find(call, &path, Access::Write)?, move_to, change });
        }
        Ok(Plan::change(on_disk(move || apply(&steps))))
    }
}

fn apply(steps: &[Step]) -> Outcome {
    // A dry run first, so that a patch which does not fit changes nothing.
    for step in steps {
        step.content()?;
    }
    let mut done = String::new();
    for step in steps {
        match step.commit() {
            Ok(line) => done += &line,
            Err(Failure::Error(cause)) => return Err(format!("{done}{cause} The rest was not applied.").into()),
            Err(failure) => return Err(failure),
        }
    }
    Ok(done)
}

impl Step {
    /// What the file is to hold, if anything.
    fn content(&self) -> Result<Option<Vec<u8>>, Failure> {
        let vacant = |target: &Target| {
            target.attempt("create", |folder, path| match folder.file(path) {
                Ok(_) => Err(io::Error::other("it exists already")),
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                Err(error) => Err(error),
            })
        };
        self.move_to.as_ref().map(vacant).transpose()?;
        match &self.change {
            Change::Add(content) => vacant(&self.file).map(|()| Some(content.clone().into())),
            Change::Delete => self.file.attempt("delete", |folder, path| folder.file(path).map(|_| None)),
            Change::Update(hunks) => self.file.attempt("patch", |folder, path| {
                let (text, form) = text_file::load(folder.file(path)?, None)?;
                Ok(Some(form.save(&update(&text, hunks).map_err(io::Error::other)?)?))
            }),
        }
    }

    fn commit(&self) -> Outcome {
        let content = self.content()?;
        if let Some(content) = &content {
            let target = self.move_to.as_ref().unwrap_or(&self.file);
            target.attempt("write", |folder, path| folder.write(path, content))?;
        }
        if let Some(target) = &self.move_to {
            let mode = self.file.attempt("move", |folder, path| Ok(folder.file(path)?.metadata()?.mode() & 0o777))?;
            target.attempt("move", |folder, path| folder.file(path)?.set_permissions(Permissions::from_mode(mode)))?;
        }
        if content.is_none() || self.move_to.is_some() {
            self.file.attempt("delete", |folder, path| folder.remove(path))?;
        }
        let name = &self.file.name;
        Ok(match (&self.change, &self.move_to) {
            (Change::Add(text), _) => format!("Added {name}{}\n", text_file::remark_on_stand_ins("", text)),
            (Change::Delete, _) => format!("Deleted {name}\n"),
            (Change::Update(_), None) => format!("Updated {name}\n"),
            (Change::Update(_), Some(target)) => format!("Moved {name} to {}\n", target.name),
        })
    }
}

pub(super) fn parse(patch: &str) -> Result<Vec<Section>, PatchError> {
    let mut lines = patch.lines().skip_while(|line| line.trim() != "*** Begin Patch").skip(1);
    let mut sections: Vec<Section> = Vec::new();
    loop {
        let line = lines.next().ok_or(PatchError::NoMarkers)?;
        let header = |marker: &str, change| {
            line.strip_prefix(marker).map(|path| Section { path: path.trim().to_owned(), move_to: None, change })
        };
        let section = header("*** Add File:", Change::Add(String::new()))
            .or_else(|| header("*** Delete File:", Change::Delete))
            .or_else(|| header("*** Update File:", Change::Update(Vec::new())));
        if let Some(section) = section {
            if sections.len() == MAX_FILES || sections.iter().any(|earlier| earlier.path == section.path) {
                return Err(PatchError::TooManyFiles);
            }
            sections.push(section);
        } else if line.trim_end() == "*** End Patch" {
            return if sections.is_empty() { Err(PatchError::NoFile) } else { Ok(sections) };
        } else if !sections.last_mut().is_some_and(|section| section.take(line)) && !line.is_empty() {
            return Err(PatchError::UnexpectedLine(text::line(line, 60)));
        }
    }
}

impl Section {
    /// Adds a line of the patch, if it can stand here.
    fn take(&mut self, line: &str) -> bool {
        let hunks = match &mut self.change {
            Change::Add(content) => return line.strip_prefix('+').map(|line| content.extend([line, "\n"])).is_some(),
            Change::Delete => return false,
            Change::Update(hunks) => hunks,
        };
        if let Some(path) = line.strip_prefix("*** Move to:") {
            self.move_to = Some(path.trim().to_owned()).filter(|path| *path != self.path);
            return true;
        }
        if let Some(anchor) = line.strip_prefix("@@").map(str::trim) {
            // Line numbers, as in a unified diff, are no anchor.
            let anchor = (!anchor.is_empty() && !anchor.ends_with("@@")).then(|| anchor.to_owned());
            hunks.push(Hunk { anchor, ..Hunk::default() });
            return true;
        }
        if hunks.is_empty() {
            hunks.push(Hunk::default());
        }
        let Some(hunk) = hunks.last_mut() else { return false };
        match line.split_at_checked(1) {
            _ if line.trim_end() == "*** End of File" => hunk.at_end = true,
            _ if line.is_empty() => hunk.lines.push(Line::Keep(String::new())),
            Some((" ", rest)) => hunk.lines.push(Line::Keep(rest.to_owned())),
            Some(("-", rest)) => hunk.lines.push(Line::Remove(rest.to_owned())),
            Some(("+", rest)) => hunk.lines.push(Line::Add(rest.to_owned())),
            _ => return false,
        }
        true
    }
}

pub(super) fn update(text: &str, hunks: &[Hunk]) -> Result<String, PatchError> {
    files::few_enough(hunks.len())?;
    let last_ending = line_endings::last(text).unwrap_or("\n");
    let mut updated = String::new();
    let mut emit = |lines: &str| {
        if !lines.is_empty() && !updated.is_empty() && !updated.ends_with('\n') {
            updated += last_ending;
        }
        updated += lines;
    };
    let mut rest = text;
    for hunk in hunks {
        if let Some(anchor) = &hunk.anchor {
            let (above, below) = rest.split_at(seek(rest, &[anchor], false)?);
            emit(above);
            rest = below;
        }
        // A blank line at a hunk's end usually only sets it apart from the next.
        let length = hunk.lines.iter().rposition(|line| *line != Line::Keep(String::new())).map_or(0, |last| last + 1);
        let lines = &hunk.lines[..length];
        let old: Vec<&String> = lines.iter().filter_map(Line::old).collect();
        let start = match old.as_slice() {
            _ if lines.is_empty() => 0,
            [] if hunk.anchor.is_some() && !hunk.at_end => first_line(rest).len(),
            [] => rest.len(),
            old => seek(rest, old, hunk.at_end)?,
        };
        emit(&rest[..start]);
        rest = &rest[start..];
        // A new line ends like the last of the file's that the hunk has named, or else like the next.
        let mut ending = line_endings::first(rest).unwrap_or(last_ending);
        for line in lines {
            let present = first_line(rest);
            match line {
                Line::Add(new) => emit(&format!("{new}{ending}")),
                Line::Keep(_) => emit(present),
                Line::Remove(_) => {}
            }
            if line.old().is_some() {
                (ending, rest) = (line_endings::first(present).unwrap_or(ending), &rest[present.len()..]);
            }
        }
    }
    Ok(updated + rest)
}

impl Line {
    fn old(&self) -> Option<&String> {
        match self {
            Self::Keep(text) | Self::Remove(text) => Some(text),
            Self::Add(_) => None,
        }
    }
}

fn first_line(text: &str) -> &str {
    text.split_inclusive('\n').next().unwrap_or_default()
}

/// Where these lines start in `text`: with their indentation if possible, else without.
fn seek(text: &str, wanted: &[&String], last: bool) -> Result<usize, PatchError> {
    for trim in [str::trim_end, str::trim] {
        // A search in one string takes linear time, however alike the lines are.
        let joined =
            |lines: &mut dyn Iterator<Item = &str>| lines.fold("\n".to_owned(), |all, line| all + trim(line) + "\n");
        let (all, sought) = (joined(&mut text.lines()), joined(&mut wanted.iter().map(|line| line.as_str())));
        if let Some(at) = if last { all.rfind(&sought) } else { all.find(&sought) } {
            return Ok(text.split_inclusive('\n').take(all[..at].matches('\n').count()).map(str::len).sum());
        }
    }
    if wanted.iter().any(|line| line.contains(MASK)) {
        return Err(PatchError::Masked);
    }
    let first = wanted.first().map(|line| text::line(line, 60)).unwrap_or_default();
    Err(PatchError::LinesNotFound(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(text: &str, hunks: &str) -> Result<String, PatchError> {
        let sections = parse(&format!("*** Begin Patch\n*** Update File: f\n{hunks}\n*** End Patch"))?;
        let Change::Update(hunks) = &sections[0].change else { panic!("not an update") };
        update(text, hunks)
    }

    #[test]
    fn hunks_land_where_they_belong() {
        for (before, hunks, after) in [
            ("a\nb\nc\n", " a\n-b\n+x\n c", "a\nx\nc\n"),
            ("f\n1\ng\n1\n", "@@ g\n-1\n+2", "f\n1\ng\n2\n"),
            ("f\n1\ng\n1\n", "@@ g\n g\n+0", "f\n1\ng\n0\n1\n"),
            ("f\n1\n", "@@ f\n+0", "f\n0\n1\n"),
            ("1\n1\n", "@@\n-1\n+2\n*** End of File", "1\n2\n"),
            ("1\n1\n", "@@ -1,1 +1,1 @@\n-1\n+2\n\n@@\n-1\n+3", "2\n3\n"),
            ("a", "+b", "a\nb\n"),
            ("a\nb", "-a\n+x\n b", "x\nb"),
            ("  a\r\nb\r\n", " a\n+é", "  a\r\né\r\nb\r\n"),
            ("a\n\nb\n", " a\n\n-b", "a\n\n"),
        ] {
            assert_eq!(patched(before, hunks).as_deref(), Ok(after), "{hunks}");
        }
    }

    #[test]
    fn what_does_not_fit_or_parse_is_an_error() {
        for hunks in ["-z", "@@ z\n-a", "-b\n@@\n-a", "é", "*** Delete File: f"] {
            assert!(patched("a\nb\n", hunks).is_err(), "{hunks}");
        }
        assert!(parse("*** Begin Patch\n*** Add File: f\n+cut off").is_err());
    }
}
