//! HTML as a stream of tags and text, none larger than a few KB whatever the page holds. html5gum cuts it up, and this
//! chooses what to keep: its own emitters would gather a whole script or inline picture first.

use std::cell::Cell;
use std::convert::Infallible;
use std::io::{self, Read};
use std::mem::take;
use std::ops::ControlFlow;

use html5gum::{Emitter, IoReader, State, Tokenizer};

use super::styles::Styles;

const MOST_TEXT: usize = 2048;
const LONGEST_VALUE: usize = 4096;
const LONGEST_NAME: usize = 40;
const LONGEST_WORD: usize = 64 * 1024;
const KEPT_ATTRIBUTES: &str = "href src alt class id role hidden aria-hidden style start charset content http-equiv \
    type value reversed colspan rowspan alttext linethickness open close data-a-strike";
pub const VOID: &str = "area base br col embed hr img input link meta param source track wbr";
/// Elements whose content is not markup, and not for reading.
const UNREAD: &str = "script style textarea iframe noembed noframes";

#[derive(Debug, PartialEq)]
pub enum Token {
    Start(Tag),
    End(String),
    Text(String),
}

#[derive(Debug, PartialEq)]
pub struct Tag {
    pub name: String,
    pub self_closing: bool,
    attributes: Vec<(String, String)>,
    /// What the page's style sheet says of its classes.
    class_style: String,
}

impl Tag {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn classes(&self) -> impl Iterator<Item = &str> {
        self.get("class").unwrap_or_default().split_ascii_whitespace()
    }

    pub fn has_class(&self, names: &str) -> bool {
        self.classes().any(|class| is_one_of(class, names))
    }

    /// In small letters, without spaces.
    pub fn style(&self) -> String {
        self.get("style").unwrap_or_default().replace(' ', "").to_ascii_lowercase() + &self.class_style
    }

    pub fn is_hidden(&self) -> bool {
        let style = self.style();
        self.get("hidden").is_some_and(|value| value != "until-found")
            || self.get("aria-hidden") == Some("true")
            || style.contains("display:none")
            || style.contains("visibility:hidden")
    }
}

pub fn is_one_of(word: &str, words: &str) -> bool {
    words.split(' ').any(|other| other.eq_ignore_ascii_case(word))
}

type Each<'a> = &'a mut dyn FnMut(Token) -> ControlFlow<()>;

/// Gives `each` the tokens of `source`, which is UTF-8, until it has had enough or a read fails.
pub fn tokenize(source: &mut dyn Read, each: Each) {
    let is_done = Cell::new(false);
    let source = IoReader::new(Source { source, is_done: &is_done, word: 0 });
    let gatherer = Gatherer {
        each,
        is_done: &is_done,
        text: Vec::new(),
        tag: Draft::default(),
        raw: None,
        in_tex: false,
        styles: Styles::default(),
    };
    Tokenizer::new_with_emitter(source, gatherer).finish().ok();
}

struct Source<'a> {
    source: &'a mut dyn Read,
    is_done: &'a Cell<bool>,
    word: usize,
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // html5gum itself keeps the whole of what may be a name, so an endless one is broken by a space.
        if self.word > LONGEST_WORD {
            self.word = 0;
            return b" ".as_slice().read(buffer);
        }
        let length = if self.is_done.get() { 0 } else { self.source.read(buffer)? };
        let is_word = buffer[..length].iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
        self.word = if is_word { self.word + length } else { 0 };
        Ok(length)
    }
}

struct Gatherer<'a> {
    each: Each<'a>,
    is_done: &'a Cell<bool>,
    text: Vec<u8>,
    tag: Draft,
    /// The open element, if its content is not markup.
    raw: Option<String>,
    /// MathJax keeps a formula in a script.
    in_tex: bool,
    styles: Styles,
}

#[derive(Default)]
struct Draft {
    is_end: bool,
    self_closing: bool,
    name: Vec<u8>,
    attributes: Vec<(String, String)>,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Draft {
    /// A value that is too long, as an inline picture is, is left out.
    fn end_attribute(&mut self) {
        let (key, value) = (string(take(&mut self.key)), take(&mut self.value));
        let is_first = self.attributes.iter().all(|(other, _)| *other != key);
        if is_first && value.len() < LONGEST_VALUE && is_one_of(&key, KEPT_ATTRIBUTES) {
            self.attributes.push((key, string(value)));
        }
    }
}

fn string(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

fn extend(kept: &mut Vec<u8>, more: &[u8], longest: usize) {
    kept.extend(more.iter().take(longest - kept.len()));
}

impl Gatherer<'_> {
    fn give(&mut self, token: Token) {
        self.is_done.set(self.is_done.get() || (self.each)(token).is_break());
    }

    fn end_text(&mut self) {
        if !self.text.is_empty() {
            let text = string(take(&mut self.text));
            self.give(Token::Text(text));
        }
    }
}

impl Emitter for Gatherer<'_> {
    type Token = Infallible;

    fn emit_string(&mut self, bytes: &[u8]) {
        if self.raw.as_deref() == Some("style") {
            self.styles.read(bytes);
        }
        if self.raw.as_ref().is_some_and(|name| name != "title") && !self.in_tex {
            return;
        }
        // A read may have cut a character in two.
        if self.text.len() >= MOST_TEXT && str::from_utf8(&self.text).err().is_none_or(|e| e.error_len().is_some()) {
            self.end_text();
        }
        self.text.extend(bytes);
    }

    fn emit_current_tag(&mut self) -> Option<State> {
        self.end_text();
        self.tag.end_attribute();
        let Draft { is_end, self_closing, name, attributes, .. } = take(&mut self.tag);
        let name = string(name);
        let state = match name.as_str() {
            _ if is_end || self_closing => None,
            "script" => Some(State::ScriptData),
            "title" => Some(State::RcData),
            _ => is_one_of(&name, UNREAD).then_some(State::RawText),
        };
        self.raw = state.map(|_| name.clone());
        let is_tex = name == "script" && state.is_some() && attributes.iter().any(|(_, it)| it.starts_with("math/tex"));
        let name = if std::mem::replace(&mut self.in_tex, is_tex) || is_tex { "math".to_owned() } else { name };
        if !is_one_of(&name, UNREAD) {
            let mut tag = Tag { name, self_closing, attributes, class_style: String::new() };
            tag.class_style = self.styles.of(tag.get("class").unwrap_or_default());
            self.give(if is_end { Token::End(tag.name) } else { Token::Start(tag) });
        }
        state
    }

    fn current_is_appropriate_end_tag_token(&mut self) -> bool {
        self.raw.as_ref().is_some_and(|name| name.as_bytes() == self.tag.name)
    }

    fn emit_eof(&mut self) {
        self.end_text();
    }

    fn init_start_tag(&mut self) {
        self.tag = Draft::default();
    }

    fn init_end_tag(&mut self) {
        self.tag = Draft { is_end: true, ..Draft::default() };
    }

    fn set_self_closing(&mut self) {
        self.tag.self_closing = true;
    }

    fn push_tag_name(&mut self, more: &[u8]) {
        extend(&mut self.tag.name, more, LONGEST_NAME);
    }

    fn init_attribute(&mut self) {
        self.tag.end_attribute();
    }

    fn push_attribute_name(&mut self, more: &[u8]) {
        extend(&mut self.tag.key, more, LONGEST_NAME);
    }

    fn push_attribute_value(&mut self, more: &[u8]) {
        extend(&mut self.tag.value, more, LONGEST_VALUE);
    }

    fn pop_token(&mut self) -> Option<Infallible> {
        None
    }

    fn should_emit_errors(&mut self) -> bool {
        false
    }

    fn set_last_start_tag(&mut self, _: Option<&[u8]>) {}
    fn emit_error(&mut self, _: html5gum::Error) {}
    fn init_comment(&mut self) {}
    fn push_comment(&mut self, _: &[u8]) {}
    fn emit_current_comment(&mut self) {}
    fn init_doctype(&mut self) {}
    fn push_doctype_name(&mut self, _: &[u8]) {}
    fn set_force_quirks(&mut self) {}
    fn set_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn set_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn emit_current_doctype(&mut self) {}
    fn init_processing_instruction(&mut self) {}
    fn push_processing_instruction_target(&mut self, _: &[u8]) {}
    fn push_processing_instruction_data(&mut self, _: &[u8]) {}
    fn emit_current_processing_instruction(&mut self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(html: &str) -> Vec<String> {
        let mut texts = Vec::new();
        tokenize(&mut html.as_bytes(), &mut |token| {
            match token {
                Token::Text(text) => texts.push(text),
                Token::Start(tag) => texts.extend(tag.attributes.into_iter().map(|(_, value)| value)),
                Token::End(_) => {}
            }
            ControlFlow::Continue(())
        });
        texts
    }

    #[test]
    fn a_character_reference_is_read_in_every_form() {
        for (html, text) in [
            ("&#x92;&#X92;&#146;&#0146;&#x92", "’’’’’"),
            ("&#x80;&#x85;&#x93;&#x94;&#x96;&#x99;", "€…“”–™"),
            ("&copy 2026 caf&eacute &pound5 &notit;", "© 2026 café £5 ¬it;"),
            ("&#0;&#xD800;&#x110000;&#x1F600;", "\u{fffd}\u{fffd}\u{fffd}😀"),
            ("<a href='?a=1&copy=2&amp;b&#x92;'>", "?a=1&copy=2&b’"),
            ("<title>a <b> &lt;</title>", "a <b> <"),
        ] {
            assert_eq!(texts(html).concat(), text);
        }
    }

    #[test]
    fn no_token_grows_with_the_page() {
        let (words, word) = ("é€ ".repeat(50_000), "a".repeat(300_000));
        assert_eq!(texts(&words).concat(), words);
        for page in [words, word.clone(), format!("<title></{word}"), format!("<img alt=b src={word}>")] {
            let texts = texts(&page);
            assert!(!texts.is_empty() && texts.iter().all(|text| text.len() < 2 * LONGEST_WORD));
        }
    }
}
