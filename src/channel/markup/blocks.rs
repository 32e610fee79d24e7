//! Taking text apart for services that want it in pieces.

use std::ops::Range;

use super::{Document, Tag};

pub fn link(tags: &[Tag]) -> Option<&str> {
    tags.iter().find_map(|tag| if let Tag::Link(url) = tag { Some(&**url) } else { None })
}

/// Pairs of words and the web address that follows them. Either may be empty.
pub fn addresses(mut text: &str) -> Vec<(&str, &str)> {
    let mut pairs = Vec::new();
    while !text.is_empty() {
        let is_start = |at: &usize| text[*at..].starts_with("http://") || text[*at..].starts_with("https://");
        let start = text.match_indices("http").map(|(at, _)| at).find(is_start).unwrap_or(text.len());
        let (words, rest) = text.split_at(start);
        let ends = |c: char| !(c.is_ascii_graphic() || c.is_alphanumeric()) || "<>\"`\\|".contains(c);
        let mut url =
            rest.split(ends).next().unwrap_or_default().trim_end_matches(['.', ',', ';', ':', '!', '?', '\'']);
        if !url.contains('(') {
            url = url.trim_end_matches(')');
        }
        let length = start + url.len();
        pairs.push(if url.ends_with("//") { (&text[..length], "") } else { (words, url) });
        text = &text[length..];
    }
    pairs
}

/// Whether an app could make a link of it. A bare name with one dot, such as `notes.md`, can carry nothing to its owner.
pub fn could_be_address(word: &str) -> bool {
    let dots = word.split('.').skip(1).filter(|rest| rest.starts_with(char::is_alphanumeric)).count();
    let has_path = word.split_once('.').is_some_and(|(_, rest)| rest.contains(['/', '?']));
    word.contains("://") || (dots > 1 && word.contains(char::is_alphabetic)) || (dots > 0 && has_path)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Block {
    Paragraph,
    Quote,
    Code,
}

type Runs<'a> = Vec<(&'a str, &'a [Tag])>;

/// A stretch as blocks, none of them empty. Each begins a line by itself, so the line ends between them are left out.
pub fn blocks(document: &Document, range: Range<usize>) -> Vec<(Block, Runs<'_>)> {
    let mut blocks: Vec<(Block, Runs)> = Vec::new();
    for run @ (_, tags) in document.runs(range) {
        let block = match tags {
            [.., Tag::Pre(_)] => Block::Code,
            [Tag::Quote, ..] => Block::Quote,
            _ => Block::Paragraph,
        };
        match blocks.last_mut() {
            Some((last, runs)) if *last == block => runs.push(run),
            _ => blocks.push((block, vec![run])),
        }
    }
    for (_, runs) in blocks.iter_mut().filter(|(block, _)| *block != Block::Code) {
        runs.first_mut().into_iter().for_each(|(text, _)| *text = text.trim_start_matches('\n'));
        runs.last_mut().into_iter().for_each(|(text, _)| *text = text.trim_end_matches('\n'));
        runs.retain(|(text, _)| !text.is_empty());
    }
    blocks.retain(|(_, runs)| !runs.is_empty());
    blocks
}

/// A button's label, in so many characters at most.
pub fn label(label: &str, most: usize) -> String {
    label.chars().take(most).collect()
}
