//! Signal has no markup: styles are ranges beside the text. A part is a line of those, and then its text.

use std::ops::Range;

use serde_json::Value;

use crate::channel::markup::{Document, Markup, Tag, added};

/// Short enough that Signal does not make an attachment of the text.
pub const MARKUP: Markup = Markup { limit: 2000, size: |part| halves(part).1.len(), write };

fn halves(part: &str) -> (&str, &str) {
    part.split_once('\n').unwrap_or(("", part))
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

/// Puts a part into the parameters of `send`.
pub fn put(part: &str, params: &mut Value) {
    let (styles, text) = halves(part);
    (params["message"], params["textStyle"]) = (text.into(), styles.split_whitespace().collect());
}
