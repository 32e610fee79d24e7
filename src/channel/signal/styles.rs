//! Signal has no markup: styles are ranges beside the text. A part is a line of those, and then its text.

use std::ops::Range;

use crate::channel::markup::{Document, Markup, Tag, added};

/// Short enough that Signal does not make an attachment of the text.
pub const MARKUP: Markup = Markup { limit: 2000, size: |part| parse(part).0.len(), write };

/// A part's text and styles.
pub fn parse(part: &str) -> (&str, Vec<&str>) {
    let (styles, text) = part.split_once('\n').unwrap_or(("", part));
    (text, styles.split_whitespace().collect())
}

fn write(document: &Document, range: Range<usize>) -> String {
    let (mut styles, mut text, mut units, mut open) = (String::new(), String::new(), 0, &[][..]);
    for (words, tags) in document.runs(range).chain([("", &[][..])]) {
        for tag in added(tags, open) {
            if let Tag::Link(url) = tag {
                text.extend([" (", url, ")"]);
                units += url.encode_utf16().count() + 3;
            }
        }
        let length = words.encode_utf16().count();
        for tag in tags {
            let style = match tag {
                Tag::Bold => "BOLD",
                Tag::Italic | Tag::Quote => "ITALIC",
                Tag::Strike => "STRIKETHROUGH",
                Tag::Code | Tag::Pre(_) => "MONOSPACE",
                Tag::Link(_) => continue,
            };
            styles += &format!("{units}:{length}:{style} ");
        }
        text += words;
        (units, open) = (units + length, tags);
    }
    format!("{styles}\n{text}")
}
