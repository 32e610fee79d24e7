//! A message for the page, which builds its elements from this and parses no markup.

use pulldown_cmark::{Alignment, Event, Options, Parser, Tag, TagEnd};
use serde::Serialize;

use super::emphasis::{self, FILLER};
use super::markdown::is_dunder;
use crate::channel::Segment;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Piece {
    Text(String),
    /// An element's name, and its one detail: an address, a first number, or a letter for each column's alignment.
    Open(&'static str, String),
    Close,
}

pub fn outline(message: &[Segment]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for segment in message {
        match segment {
            Segment::Markdown(source) => markdown(&emphasis::padded(source), &mut pieces),
            Segment::Plain(text) => pieces.extend(element("plain", text)),
            Segment::Code(text) => pieces.extend(element("pre", text)),
        }
    }
    pieces
}

/// With no markup.
pub fn words_of(message: &[Segment]) -> String {
    super::render(message, usize::MAX).text
}

fn element(name: &'static str, text: &str) -> [Piece; 3] {
    [Piece::Open(name, String::new()), Piece::Text(text.replace(FILLER, "")), Piece::Close]
}

fn markdown(source: &str, pieces: &mut Vec<Piece>) {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let text = |text: &str| Piece::Text(text.replace(FILLER, ""));
    for (event, range) in Parser::new_ext(source, options).into_offset_iter() {
        let follows_word =
            source.get(..range.start).is_some_and(|it| it.ends_with(|c: char| c.is_ascii_alphanumeric()));
        let written = source.get(range).unwrap_or_default();
        let piece = match event {
            // Arithmetic, and a name in Python.
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) if follows_word => text("*"),
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if is_dunder(written) => text("__"),
            Event::Start(tag) => open(&tag),
            Event::End(_) => Piece::Close,
            Event::Code(code) => {
                pieces.extend(element("code", &code));
                continue;
            }
            Event::Rule => {
                pieces.extend(element("hr", ""));
                continue;
            }
            Event::InlineHtml(html) if html.trim_matches(['<', '>', '/', ' ']).eq_ignore_ascii_case("br") => text("\n"),
            Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => text(&words),
            Event::TaskListMarker(is_done) => text(if is_done { "☑ " } else { "☐ " }),
            _ => text("\n"),
        };
        pieces.push(piece);
    }
}

fn open(tag: &Tag) -> Piece {
    let letter = |align: &Alignment| match align {
        Alignment::Right => 'r',
        Alignment::Center => 'c',
        Alignment::Left | Alignment::None => 'l',
    };
    let name = match tag {
        // A picture is never loaded, since its address could carry data away.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
            return Piece::Open("a", dest_url.replace(FILLER, ""));
        }
        Tag::List(Some(first)) => return Piece::Open("ol", first.to_string()),
        Tag::Table(columns) => return Piece::Open("table", columns.iter().map(letter).collect()),
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Heading { .. } => "h3",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => "pre",
        Tag::TableHead => "thead",
        Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "s",
        _ => "p",
    };
    Piece::Open(name, String::new())
}
