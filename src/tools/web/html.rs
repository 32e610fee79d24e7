//! HTML as a stream of tags and text, none larger than a few KB whatever the page holds. Scripts, styles and comments
//! are passed over unkept. The tokenizers on offer gather a whole script or attribute first, and each brings a second
//! table of character names.

use std::iter::Peekable;

use pulldown_cmark::{Event, Parser};

const MOST_TEXT: usize = 2048;
const LONGEST_VALUE: usize = 4096;
const LONGEST_NAME: usize = 40;
const KEPT_ATTRIBUTES: &str = "href src alt class id role hidden aria-hidden style start";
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
}

impl Tag {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn classes(&self) -> impl Iterator<Item = &str> {
        self.get("class").unwrap_or_default().split_ascii_whitespace()
    }
}

pub fn is_one_of(word: &str, words: &str) -> bool {
    words.split(' ').any(|other| other.eq_ignore_ascii_case(word))
}

pub struct Tokens<'a>(Peekable<&'a mut dyn Iterator<Item = char>>);

impl Iterator for Tokens<'_> {
    type Item = Token;

    fn next(&mut self) -> Option<Token> {
        while self.eat('<') {
            match self.0.peek() {
                Some('/') => {
                    self.0.next();
                    return Some(Token::End(self.tag().name));
                }
                Some('!' | '?') => {
                    let is_comment = self.eat('!') && self.eat('-') && self.eat('-') && self.0.peek() != Some(&'>');
                    self.pass(if is_comment { "-->" } else { ">" });
                }
                Some(c) if c.is_ascii_alphabetic() => {
                    let tag = self.tag();
                    if !is_one_of(&tag.name, UNREAD) {
                        return Some(Token::Start(tag));
                    } else if !tag.self_closing {
                        self.pass(&format!("</{}", tag.name));
                        self.pass(">");
                    }
                }
                _ => return Some(Token::Text("<".to_owned())),
            }
        }
        self.0.peek()?;
        Some(Token::Text(self.text(&|c| c == '<', MOST_TEXT)))
    }
}

impl<'a> Tokens<'a> {
    pub fn new(chars: &'a mut dyn Iterator<Item = char>) -> Self {
        Self(chars.peekable())
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.0.next_if_eq(&wanted).is_some()
    }

    fn skip_until(&mut self, ends: &dyn Fn(char) -> bool) {
        while self.0.next_if(|c| !ends(*c)).is_some() {}
    }

    /// Goes on to just after `end`, which is in lower case.
    fn pass(&mut self, end: &str) {
        let mut last = vec![0; end.len()];
        while last != end.as_bytes()
            && let Some(c) = self.0.next()
        {
            last.copy_within(1.., 0);
            last[end.len() - 1] = u8::try_from(c.to_ascii_lowercase()).unwrap_or(0);
        }
    }

    fn name(&mut self) -> String {
        let ends = |c: char| c.is_ascii_whitespace() || matches!(c, '/' | '>' | '=');
        let name = self.text(&ends, LONGEST_NAME).to_ascii_lowercase();
        self.skip_until(&ends);
        name
    }

    fn tag(&mut self) -> Tag {
        let mut tag = Tag { name: self.name(), self_closing: false, attributes: Vec::new() };
        loop {
            self.skip_until(&|c| !c.is_ascii_whitespace());
            if self.eat('>') || self.0.peek().is_none() {
                return tag;
            }
            tag.self_closing = self.eat('/');
            if !tag.self_closing {
                let name = self.name();
                let value = self.value().filter(|_| is_one_of(&name, KEPT_ATTRIBUTES) && tag.get(&name).is_none());
                tag.attributes.extend(value.map(|value| (name, value)));
            }
        }
    }

    /// `None` if it is too long to keep, as an inline picture is.
    fn value(&mut self) -> Option<String> {
        self.skip_until(&|c| !c.is_ascii_whitespace());
        if !self.eat('=') {
            return Some(String::new());
        }
        self.skip_until(&|c| !c.is_ascii_whitespace());
        let quote = self.0.next_if(|c| matches!(c, '"' | '\''));
        let ends = |c: char| quote.map_or(c.is_ascii_whitespace() || c == '>', |quote| c == quote);
        let value = self.text(&ends, LONGEST_VALUE);
        self.skip_until(&ends);
        self.0.next_if(|c| Some(*c) == quote);
        (value.len() < LONGEST_VALUE).then_some(value)
    }

    fn text(&mut self, ends: &dyn Fn(char) -> bool, most: usize) -> String {
        let mut text = String::new();
        while text.len() < most
            && let Some(c) = self.0.next_if(|c| !ends(*c))
        {
            if c == '&' { text += &self.reference() } else { text.push(c) }
        }
        text
    }

    /// What follows an ampersand. The Markdown parser knows every character's name already.
    fn reference(&mut self) -> String {
        let mut name = String::new();
        while name.len() < LONGEST_NAME
            && let Some(c) = self.0.next_if(|c| c.is_ascii_alphanumeric() || *c == '#')
        {
            name.push(c);
        }
        let closed = self.eat(';');
        // Old pages leave the semicolon off these, and number their quotes and dashes as Windows did.
        if !closed && !name.starts_with('#') && !is_one_of(&name, "amp lt gt quot nbsp") {
            return format!("&{name}");
        }
        if let Some(byte @ 128..160) = name.strip_prefix('#').and_then(|number| number.parse::<u8>().ok()) {
            let mut decoded = [0; 8];
            let (_, _, length, _) = encoding_rs::WINDOWS_1252.new_decoder().decode_to_utf8(&[byte], &mut decoded, true);
            return String::from_utf8_lossy(&decoded[..length]).into_owned();
        }
        let piece = |event| if let Event::Text(text) = event { Some(text.into_string()) } else { None };
        Parser::new(&format!("&{name};")).filter_map(piece).collect()
    }
}
