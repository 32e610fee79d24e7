//! The edits that a tidying asks for. The model names lines and never rewrites a file, so it cannot lose one unseen.

use crate::types::text;

const LINE_BYTES: usize = 1000;

pub struct Edit {
    /// Which of the files that were shown.
    pub file: usize,
    /// The line that it is about, as it was shown, and its index then. Absent for the end of the file.
    line: Option<(usize, String)>,
    removes: bool,
    adds: Option<String>,
}

/// `None` unless the answer is whole, and every edit in it names a line that was shown. `files` are letters and texts.
pub fn parse(answer: &str, files: &[(char, &str)]) -> Option<Vec<Edit>> {
    let mut edits = Vec::new();
    for line in answer.lines().map(|line| line.trim().trim_matches('`')) {
        let (verb, rest) = text::first_word(line);
        let (label, words) = rest.split_once(':').unwrap_or((rest, ""));
        let words = Some(words.trim()).filter(|words| (1..=LINE_BYTES).contains(&words.len()));
        let (removes, adds) = match verb {
            "END" => return Some(edits),
            "ADD" => (false, Some(words?.to_owned())),
            "SET" => (true, Some(words?.to_owned())),
            "DROP" => (true, None),
            _ => continue,
        };
        let file = files.iter().position(|(letter, _)| label.starts_with(*letter))?;
        let line = match label[1..].trim() {
            "" if !removes => None,
            number => {
                let index = number.parse::<usize>().ok()?.checked_sub(1)?;
                Some((index, files[file].1.lines().nth(index)?.to_owned()))
            }
        };
        edits.push(Edit { file, line, removes, adds });
    }
    None
}

#[derive(Default)]
pub struct Edited<'a> {
    pub lines: Vec<&'a str>,
    pub added: Vec<&'a str>,
    pub removed: Vec<&'a str>,
}

/// `text` may have changed since it was shown. A line that someone has edited meanwhile stays as they left it.
pub fn apply<'a>(text: &'a str, edits: &[&'a Edit]) -> Edited<'a> {
    let (old, mut edited) = (text.lines().collect::<Vec<_>>(), Edited::default());
    let place = |edit: &Edit| match &edit.line {
        Some((index, line)) if old.get(*index) == Some(&line.as_str()) => Some(*index),
        Some((_, line)) => old.iter().position(|other| other == line).or((!edit.removes).then_some(old.len())),
        None => Some(old.len()),
    };
    let placed: Vec<_> = edits.iter().filter_map(|edit| Some((place(edit)?, *edit))).collect();
    let stays = |index: usize| !placed.iter().any(|(place, edit)| *place == index && edit.removes);
    for index in 0..=old.len() {
        (if stays(index) { &mut edited.lines } else { &mut edited.removed }).extend(old.get(index).copied());
        for new in placed.iter().filter(|(place, _)| *place == index).filter_map(|(_, edit)| edit.adds.as_deref()) {
            let is_there = old.iter().enumerate().any(|(index, line)| *line == new && stays(index));
            if !is_there && !edited.added.contains(&new) {
                edited.lines.push(new);
                edited.added.push(new);
            }
        }
    }
    edited
}

pub fn size(lines: &[&str]) -> usize {
    lines.iter().map(|line| line.len() + 1).sum()
}

/// The lines that must go for the rest to fit in `room`. They are from the middle, which is what a prompt leaves out.
pub fn surplus(lines: &[&str], room: usize) -> std::ops::Range<usize> {
    let fitting = |lines: &mut dyn Iterator<Item = &&str>, mut room: usize| {
        lines.map_while(|line| room.checked_sub(line.len() + 1).map(|left| room = left)).count()
    };
    let start = fitting(&mut lines.iter(), room / 10 * 7);
    start..lines.len() - fitting(&mut lines[start..].iter().rev(), room - size(&lines[..start]))
}
