//! A part that has a table, as the blocks of a rich message. Blocks hold no markup, so text stays text and cannot name
//! a picture for Telegram to fetch.

use std::ops::Range;

use serde_json::{Value, json};

use crate::channel::json;
use crate::channel::markup::{self, Align, Block, Document, Row, Table, Tag};

const MOST_COLUMNS: usize = 20;
/// A table's rows count too.
const MOST_BLOCKS: usize = 500;

/// Nothing if the part has no table, or is better sent as HTML.
pub fn rich_message(document: &Document, part: Range<usize>) -> Option<Value> {
    let is_in_part = |row: &&Row| row.span.start < part.end && row.span.end > part.start;
    let (mut blocks, mut row_count, mut at) = (Vec::new(), 0, part.start);
    for table in &document.tables {
        let rows: Vec<&Row> = table.rows.iter().skip(1).filter(is_in_part).collect();
        let Some((first, last)) = rows.first().zip(rows.last()) else { continue };
        if first.span.start < at || last.span.end > part.end {
            return None;
        }
        blocks.extend(prose(document, at..first.span.start));
        blocks.push(grid(table, &rows)?);
        (row_count, at) = (row_count + 1 + rows.len(), last.span.end);
    }
    // A rich message has no switch for link previews, so it gets no link, and Telegram is told to look for none.
    let has_link = |(text, tags)| markup::link(tags).is_some() || str::contains(text, "://");
    if blocks.is_empty() || document.runs(part.clone()).any(has_link) {
        return None;
    }
    blocks.extend(prose(document, at..part.end));
    // A quotation is two blocks.
    (2 * blocks.len() + row_count <= MOST_BLOCKS).then(|| json!({"blocks": blocks, "skip_entity_detection": true}))
}

fn grid(table: &Table, rows: &[&Row]) -> Option<Value> {
    let mut cells = Vec::new();
    for (number, row) in table.rows.first().iter().chain(rows).enumerate() {
        let cell = |(column, cell): (usize, &Document)| {
            json::object(&[&json!({
                "text": (!cell.text.is_empty()).then(|| styled(cell.runs(0..cell.text.len()))),
                "is_header": (number == 0).then_some(true),
                "align": table.aligns.get(column).unwrap_or(&Align::Left),
                "valign": "top",
            })])
        };
        if row.cells.len() > MOST_COLUMNS {
            return None;
        }
        cells.push(row.cells.iter().enumerate().map(cell).collect::<Value>());
    }
    Some(json!({"type": "table", "cells": cells, "is_bordered": true}))
}

fn prose(document: &Document, range: Range<usize>) -> Vec<Value> {
    let paragraph = |runs: Vec<(&str, &[Tag])>| json!({"type": "paragraph", "text": styled(runs.into_iter())});
    let block = |(block, runs): (Block, Vec<(&str, &[Tag])>)| match (block, runs[0].1.last()) {
        (Block::Code, Some(Tag::Pre(language))) => {
            let code: String = runs.iter().map(|(text, _)| *text).collect();
            json::object(&[&json!({"type": "pre", "text": code, "language": json::non_empty(language)})])
        }
        (Block::Quote, _) => json!({"type": "blockquote", "blocks": [paragraph(runs)]}),
        _ => paragraph(runs),
    };
    let blocks = markup::blocks(document, range).into_iter();
    blocks.filter(|(_, runs)| runs.iter().any(|(text, _)| !text.trim().is_empty())).map(block).collect()
}

fn styled<'a>(runs: impl Iterator<Item = (&'a str, &'a [Tag])>) -> Value {
    let wrap = |text: Value, tag: &Tag| match tag {
        Tag::Bold => json!({"type": "bold", "text": text}),
        Tag::Italic => json!({"type": "italic", "text": text}),
        Tag::Strike => json!({"type": "strikethrough", "text": text}),
        Tag::Code => json!({"type": "code", "text": text}),
        Tag::Quote | Tag::Link(_) | Tag::Pre(_) => text,
    };
    runs.map(|(text, tags)| tags.iter().rev().fold(text.into(), wrap)).collect()
}
