//! Slack's rich text. It has no markup inside its strings, so text stays text.

use std::ops::Range;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::channel::json::{self, non_empty};
use crate::channel::markup::{Block, Document, Markup, Tag, addresses, blocks, escape, label, link};
use crate::types::{Button, text};

/// A part is the JSON of a rich text block's elements.
pub const MARKUP: Markup = Markup { limit: 4000, size: |text| text.chars().count(), write };

const STYLES: [(Tag, &str); 4] =
    [(Tag::Bold, "bold"), (Tag::Italic, "italic"), (Tag::Strike, "strike"), (Tag::Code, "code")];
const NOTIFICATION_BYTES: usize = 300;

/// A block, or an element of one.
#[derive(Default, Deserialize)]
pub struct Element {
    pub text: String,
    pub elements: Vec<Element>,
}

fn write(document: &Document, range: Range<usize>) -> String {
    let block = |(block, runs): (Block, Vec<_>)| {
        let kind = match block {
            Block::Paragraph => "rich_text_section",
            Block::Quote => "rich_text_quote",
            Block::Code => "rich_text_preformatted",
        };
        json!({"type": kind, "elements": runs.into_iter().flat_map(elements).collect::<Value>()})
    };
    blocks(document, range).into_iter().map(block).collect::<Value>().to_string()
}

fn elements((text, tags): (&str, &[Tag])) -> Vec<Value> {
    let styles = STYLES.iter().filter(|(tag, _)| tags.contains(tag));
    let style = Some(styles.map(|(_, style)| (*style, true)).collect::<Value>()).filter(|style| *style != json!({}));
    let element = |text: &str, url: &str| {
        let kind = if url.is_empty() { "text" } else { "link" };
        json::object(&[&json!({"type": kind, "text": text, "url": non_empty(url), "style": style})])
    };
    match (link(tags), tags.last()) {
        (Some(url), _) => vec![element(text, url)],
        (None, Some(Tag::Code | Tag::Pre(_))) => vec![element(text, "")],
        // Slack finds no address in rich text by itself.
        (None, _) => {
            let pieces = addresses(text).into_iter().flat_map(|(words, url)| [(words, ""), (url, url)]);
            pieces.filter(|(text, _)| !text.is_empty()).map(|(text, url)| element(text, url)).collect()
        }
    }
}

/// A message's `blocks`, and the `text` that its notification shows.
pub fn message(part: &str, buttons: &[Button]) -> (String, String) {
    let elements: Value = serde_json::from_str(part).unwrap_or_default();
    let mut words = String::new();
    for block in json::read::<Vec<Element>>(&elements) {
        words.extend(block.elements.iter().map(|element| element.text.as_str()).chain([" "]));
    }
    let words = escape(&text::line(&words, NOTIFICATION_BYTES));
    let mut blocks = vec![json!({"type": "rich_text", "elements": elements})];
    if !buttons.is_empty() {
        let button = |button: &Button| {
            let text = json!({"type": "plain_text", "text": label(&button.label, 75)});
            json!({"type": "button", "text": text, "value": button.data})
        };
        blocks.push(json!({"type": "actions", "elements": buttons.iter().map(button).collect::<Value>()}));
    }
    (Value::from(blocks).to_string(), words)
}
