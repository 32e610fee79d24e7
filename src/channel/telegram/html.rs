//! Messages as Telegram's HTML, cut to its limits.

use serde_json::Value;

use super::tables;
use crate::channel::Segment;
use crate::channel::markup::{self, Document, Tag, added};

/// Telegram says "characters". UTF-16 units are safe whichever kind it means.
const UNITS: usize = 4096;
/// Telegram drops the formatting after about this many, links included.
const ENTITIES: usize = 100;

/// Between a part's HTML, in which this cannot occur, and its form as a rich message.
const RICH: &str = "<rich>";

pub fn parts(message: &[Segment]) -> Vec<String> {
    let document = markup::render(message, UNITS / 2);
    let stretches = markup::stretches(&document, &|start| limit(&document, start));
    let part = |stretch: std::ops::Range<usize>| match tables::rich_message(&document, stretch.clone()) {
        Some(rich) => format!("{}{RICH}{rich}", document.html(stretch)),
        None => document.html(stretch),
    };
    stretches.into_iter().map(part).collect()
}

/// A part as HTML, and as a rich message if it has that form.
pub fn forms(part: &str) -> (&str, Option<Value>) {
    part.split_once(RICH).map_or((part, None), |(html, rich)| (html, serde_json::from_str(rich).ok()))
}

/// Counting a link's address leaves room to spell it out, and keeps the message under Telegram's limit on the total
/// size of entities.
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

#[cfg(test)]
mod tests;
