//! Cutting a document into messages that a service accepts.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::document::{Document, Tag};

/// The stretches that each make one message. Only blank space between them is left out. `limit` says where the longest
/// message that begins at a place would end.
pub fn stretches(document: &Document, limit: &dyn Fn(usize) -> usize) -> Vec<Range<usize>> {
    let (text, mut start, mut stretches) = (&document.text, 0, Vec::new());
    while start < text.len() {
        let limit = limit(start).max(text.ceil_char_boundary(start + 1));
        let end = if limit == text.len() { limit } else { natural_break(document, start, limit) };
        let part = &text[start..end];
        if part.chars().any(is_visible) {
            stretches.push(end - part.trim_start_matches('\n').len()..start + part.trim_end_matches('\n').len());
        }
        start = end;
    }
    stretches
}

/// Services refuse a message with nothing to see in it.
pub fn is_visible(c: char) -> bool {
    !c.is_whitespace()
        && !c.is_control()
        && !matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{feff}')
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
