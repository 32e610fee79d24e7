//! Feishu's rich text, which it calls a post.

use std::ops::Range;

use serde_json::{Value, json};

use crate::channel::json;
use crate::channel::markup::{Block, Document, Markup, Tag, blocks, link};

/// A part is a post's JSON. A request may have 30 KB, and quoting the part in it can double that.
pub const MARKUP: Markup = Markup { limit: 10_000, size: str::len, write };

/// It has no quote and no code within a line.
const STYLES: [(&[Tag], &str); 3] =
    [(&[Tag::Bold], "bold"), (&[Tag::Italic, Tag::Quote], "italic"), (&[Tag::Strike], "lineThrough")];

fn write(document: &Document, range: Range<usize>) -> String {
    let paragraph = |(block, runs): (Block, Vec<(&str, &[Tag])>)| match block {
        Block::Code => json!([{"tag": "code_block", "text": runs.iter().map(|(text, _)| *text).collect::<String>()}]),
        Block::Paragraph | Block::Quote => runs.into_iter().map(element).collect(),
    };
    json!({"zh_cn": {"content": blocks(document, range).into_iter().map(paragraph).collect::<Value>()}}).to_string()
}

fn element((text, tags): (&str, &[Tag])) -> Value {
    let styles = STYLES.iter().filter(|(styled, _)| styled.iter().any(|tag| tags.contains(tag)));
    let style: Value = styles.map(|(_, style)| *style).collect();
    // Elsewhere in Feishu `<at>` alerts people, and nothing promises that here it never will.
    let text = text.replace("<at", "<\u{200b}at");
    let tag = if link(tags).is_some() { "a" } else { "text" };
    json::object(&[&json!({"tag": tag, "text": text, "style": style, "href": link(tags)})])
}
