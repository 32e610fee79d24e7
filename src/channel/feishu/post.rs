//! Feishu's rich text, which it calls a post.

use std::ops::Range;

use serde_json::{Value, json};

use crate::channel::markup::{Block, Document, Markup, Tag, addresses, blocks, could_be_address, link};

/// A part is a post's JSON. A request may have 30 KB, and quoting the part in it can double that.
pub const MARKUP: Markup = Markup { limit: 10_000, size: str::len, write };

/// It has no quote and no code within a line.
const STYLES: [(&[Tag], &str); 3] =
    [(&[Tag::Bold], "bold"), (&[Tag::Italic, Tag::Quote], "italic"), (&[Tag::Strike], "lineThrough")];

/// A card takes few buttons.
const MOST_LINKS: usize = 10;

/// Feishu may fetch an address that it finds in a post, and cannot be told not to. So a post has none that it could
/// find, and `links` has them for the buttons of a card.
fn write(document: &Document, range: Range<usize>) -> String {
    let (mut paragraphs, mut links) = (Vec::new(), Vec::new());
    for (block, runs) in blocks(document, range) {
        if block == Block::Code {
            let text: String = runs.iter().map(|(text, _)| *text).collect();
            paragraphs.push(json!([{"tag": "code_block", "text": text}]));
            continue;
        }
        let mut pieces = Vec::new();
        for linked in runs.chunk_by(|one, next| link(one.1) == link(next.1)) {
            pieces.extend(linked.iter().map(|(text, tags)| ((*text).to_owned(), *tags)));
            let hidden = link(linked[0].1).filter(|url| !linked.iter().any(|(text, _)| text.contains(url)));
            pieces.extend(hidden.map(|url| (format!(" ({url})"), &[][..])));
        }
        let text: String = pieces.iter().map(|(text, _)| text.as_str()).collect();
        for (_, url) in pieces.iter().flat_map(|(text, _)| addresses(text)) {
            if !url.is_empty() && links.len() < MOST_LINKS && links.iter().all(|known| known != url) {
                links.push(url.to_owned());
            }
        }
        let has_address = text.split_whitespace().any(could_be_address);
        paragraphs.push(pieces.iter().map(|(text, tags)| element(text, tags, has_address)).collect());
    }
    json!({"zh_cn": {"content": paragraphs}, "links": links}).to_string()
}

/// A part as Feishu takes it, and its links.
pub fn take_links(part: &str) -> (String, Vec<String>) {
    let mut post: Value = serde_json::from_str(part).unwrap_or_default();
    let links = post.as_object_mut().and_then(|post| post.remove("links")).unwrap_or_default();
    (post.to_string(), serde_json::from_value(links).unwrap_or_default())
}

fn element(text: &str, tags: &[Tag], has_address: bool) -> Value {
    let styles = STYLES.iter().filter(|(styled, _)| styled.iter().any(|tag| tags.contains(tag)));
    let style: Value = styles.map(|(_, style)| *style).collect();
    // Elsewhere in Feishu `<at>` alerts people, and nothing promises that here it never will.
    let text = text.replace("<at", "<\u{200b}at");
    json!({"tag": "text", "text": if has_address { unlinked(&text) } else { text }, "style": style})
}

/// It looks the same, and has no address in it.
pub fn unlinked(text: &str) -> String {
    text.replace('.', "\u{200b}.").replace(':', "\u{200b}:")
}
