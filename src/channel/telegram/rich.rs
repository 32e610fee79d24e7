//! A rich message's blocks as Markdown and files. Nodes are read by their fields, so a new kind keeps its words.

use serde::Deserialize;
use serde_json::Value;

use super::content::Contents;
use super::message::{Message, Party};
use crate::channel::json;

/// A block, an item, a cell, a caption, a button or a span. Each `Value` is a text, a node or a list of those.
#[derive(Default, Deserialize)]
struct Node {
    #[serde(rename = "type")]
    kind: Kind,
    label: Option<String>,
    has_checkbox: bool,
    is_checked: bool,
    summary: Value,
    text: Value,
    expression: String,
    alternative_text: String,
    button: Value,
    language: String,
    url: Option<String>,
    email_address: Option<String>,
    phone_number: Option<String>,
    username: Option<String>,
    user: Option<Party>,
    blocks: Vec<Value>,
    items: Vec<Value>,
    buttons: Vec<Value>,
    cells: Vec<Vec<Value>>,
    caption: Value,
    credit: Value,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Heading,
    Pre,
    Divider,
    Blockquote,
    ExpandableBlockquote,
    Pullquote,
    Strikethrough,
    Superscript,
    Subscript,
    #[default]
    #[serde(other)]
    Other,
}

pub fn read(blocks: &Value) -> Contents {
    let mut contents = Contents::default();
    let blocks = blocks.as_array().map_or(&[][..], Vec::as_slice);
    let text = match blocks {
        // A pasted command, which may hold a secret, must still begin with its slash.
        [only] if json::read::<Node>(only).kind == Kind::Pre => words(&json::read::<Node>(only).text, &mut contents),
        _ => lines(blocks, "\n\n", &mut contents),
    };
    Contents { text, ..contents }
}

fn lines(nodes: &[Value], separator: &str, found: &mut Contents) -> String {
    nodes.iter().map(|node| words(node, found)).filter(|it| !it.is_empty()).collect::<Vec<_>>().join(separator)
}

fn words(value: &Value, found: &mut Contents) -> String {
    let node: Node = match value {
        Value::String(text) => return text.clone(),
        Value::Array(spans) => return lines(spans, "", found),
        Value::Object(_) => json::read(value),
        _ => return String::new(),
    };
    let media: Message = json::read(value);
    let file = media.file();
    let shown = media.described().or(file.as_ref().map(|file| format!("[{}]", file.name)));
    found.files.extend(file);
    found.mentions.extend(node.username.into_iter().chain(node.user.map(|user| user.id.to_string())));

    let mut own = words(&node.text, found) + &node.expression + &node.alternative_text + &words(&node.button, found);
    if let Some(target) = node.url.or(node.email_address).or(node.phone_number).filter(|target| *target != own) {
        own = format!("{own} ({target})");
    }
    let mut pieces = vec![words(&node.summary, found), own, shown.unwrap_or_default()];
    pieces.extend([&node.blocks, &node.items, &node.buttons].map(|nodes| lines(nodes, "\n", found)));
    for row in &node.cells {
        let cells: Vec<String> = row.iter().map(|cell| words(cell, found).replace('\n', "<br>")).collect();
        pieces.push(format!("| {} |", cells.join(" | ")));
    }
    pieces.extend([&node.caption, &node.credit].map(|text| words(text, found)));
    pieces.retain(|piece| !piece.is_empty());
    let text = pieces.join("\n");
    match (node.kind, node.label) {
        (Kind::Heading, _) => format!("# {text}"),
        (Kind::Pre, _) => format!("```{}\n{text}\n```", node.language),
        (Kind::Divider, _) => "---".to_owned(),
        (Kind::Blockquote | Kind::ExpandableBlockquote | Kind::Pullquote, _) => {
            format!("> {}", text.replace('\n', "\n> "))
        }
        (Kind::Strikethrough, _) => format!("~~{text}~~"),
        (Kind::Superscript, _) => format!("^({text})"),
        (Kind::Subscript, _) => format!("_({text})"),
        (Kind::Other, Some(label)) => {
            let check = if node.is_checked {
                "[x] "
            } else if node.has_checkbox {
                "[ ] "
            } else {
                ""
            };
            format!("{label} {check}{}", text.replace('\n', "\n  "))
        }
        (Kind::Other, None) => text,
    }
}
