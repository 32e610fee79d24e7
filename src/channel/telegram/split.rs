//! Cutting a document into messages that Telegram accepts.

use unicode_segmentation::UnicodeSegmentation;

use super::document::{Document, Tag, added};

/// Telegram says "characters". UTF-16 units are safe whichever kind it means.
const UNITS: usize = 4096;
/// Telegram drops the formatting after about this many, links included.
const ENTITIES: usize = 100;

/// Each part is HTML that is valid alone. Only blank space between parts is left out.
pub fn parts(document: &Document) -> Vec<String> {
    let (text, mut start, mut parts) = (&document.text, 0, Vec::new());
    while start < text.len() {
        let limit = limit(document, start);
        let end = if limit == text.len() { limit } else { natural_break(document, start, limit) };
        let part = &text[start..end];
        if part.chars().any(is_visible) {
            let (from, to) = (end - part.trim_start_matches('\n').len(), start + part.trim_end_matches('\n').len());
            parts.push(document.html(from..to));
        }
        start = end;
    }
    parts
}

/// Telegram refuses a message with nothing to see in it.
pub fn is_visible(c: char) -> bool {
    !c.is_whitespace()
        && !c.is_control()
        && !matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{feff}')
}

/// Where the longest message that begins at `start` would end. It is past `start`, since no run's tags fill a message.
fn limit(document: &Document, start: usize) -> usize {
    let (mut units, mut entities, mut open) = (0, 0, &[][..]);
    for (run, tags) in document.runs_from(start) {
        let opened = added(open, tags);
        entities += opened.len();
        units += opened.iter().map(Tag::weight).sum::<usize>();
        for (at, c) in document.text[run.clone()].char_indices() {
            units += c.len_utf16();
            if units > UNITS || entities > ENTITIES {
                return run.start + at;
            }
        }
        open = tags;
    }
    document.text.len()
}

/// The best place to end in the second half of `start..limit`.
fn natural_break(document: &Document, start: usize, limit: usize) -> usize {
    let text = &document.text;
    let half = text.ceil_char_boundary(start.midpoint(limit));
    let after = |separator: &'static str| {
        text[half..limit].rmatch_indices(separator).map(move |(at, _)| half + at + separator.len())
    };
    let in_code_block =
        |at: usize| document.runs_from(at - 1).next().is_some_and(|(_, tags)| matches!(tags.last(), Some(Tag::Pre(_))));
    // The character after the limit decides whether the last one before it is whole.
    let whole_characters = || {
        let (last, _) = text[start..text.ceil_char_boundary(limit + 1)].grapheme_indices(true).next_back()?;
        Some(start + last).filter(|at| *at > half)
    };
    after("\n\n")
        .find(|at| !in_code_block(*at))
        .or_else(|| ["\n\n", "\n", ". ", "。", " "].into_iter().find_map(|separator| after(separator).next()))
        .or_else(whole_characters)
        .unwrap_or(limit)
}

#[cfg(test)]
mod tests;
