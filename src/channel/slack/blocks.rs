//! Slack's rich text. It has no markup inside its strings, so text stays text.

use std::ops::Range;

use serde_json::{Value, json};

use crate::channel::app::words::{Block, addresses, blocks, link};
use crate::channel::app::{at, items, label};
use crate::channel::markup::{Document, Markup, Tag};
use crate::types::{Button, text};

/// A part is the JSON of a rich text block's elements.
pub const MARKUP: Markup = Markup { limit: 4000, size: |text| text.chars().count(), write };

const STYLES: [(Tag, &str); 4] =
    [(Tag::Bold, "bold"), (Tag::Italic, "italic"), (Tag::Strike, "strike"), (Tag::Code, "code")];
const NOTIFICATION_BYTES: usize = 300;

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
    let element = |text: &str, url: &str| {
        let mut element = json!({"type": if url.is_empty() { "text" } else { "link" }, "text": text});
        if !url.is_empty() {
            element["url"] = url.into();
        }
        for (_, style) in STYLES.iter().filter(|(tag, _)| tags.contains(tag)) {
            element["style"][*style] = true.into();
        }
        element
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
    for block in items(&elements) {
        words.extend(items(&block["elements"]).iter().map(|element| at(element, "/text")).chain([" "]));
    }
    let words = text::line(&words, NOTIFICATION_BYTES).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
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
