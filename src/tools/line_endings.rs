//! Models write bare newlines whatever a file has, and a file can have both kinds. Each line keeps its own.

use similar::DiffTag;

use crate::undo::diff::diff;

/// A line's text and its ending.
fn parts(line: &str) -> (&str, &str) {
    line.split_at(line.strip_suffix('\n').map_or(line, |text| text.trim_end_matches('\r')).len())
}

/// That of the first line, if it has one.
pub fn first(text: &str) -> Option<&str> {
    text.find('\n').map(|at| parts(&text[..=at]).1)
}

/// That of the last line which has one.
pub fn last(text: &str) -> Option<&str> {
    text.rfind('\n').map(|at| parts(&text[..=at]).1)
}

/// With bare newlines.
pub fn bare(text: &str) -> String {
    let lines = text.split_inclusive('\n').map(parts);
    lines.flat_map(|(text, ending)| [text, if ending.is_empty() { "" } else { "\n" }]).collect()
}

/// `new` with the endings of `old`. A new line ends like the one that it replaces, or else like the one before it.
/// `otherwise` is for an `old` that has none.
pub fn carry_over(old: &str, new: &str, otherwise: &str) -> String {
    let [old_lines, new_lines] = [old, new].map(|text| text.split_inclusive('\n').map(parts).collect::<Vec<_>>());
    let (mut text, mut ending) = (String::new(), first(old).unwrap_or(otherwise));
    for step in diff(&bare(old), &bare(new)).iter().filter(|step| step.tag() != DiffTag::Delete) {
        let mut replaced = old_lines[step.old_range()].iter();
        for (line, own) in &new_lines[step.new_range()] {
            ending = replaced.next().map(|(_, ending)| *ending).filter(|it| !it.is_empty()).unwrap_or(ending);
            text.extend([*line, if own.is_empty() { "" } else { ending }]);
        }
    }
    text
}
