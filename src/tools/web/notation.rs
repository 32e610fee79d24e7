//! What a page says by position, put on one line: exponents, indices, fractions, footnote marks and MathML. It stands
//! between the tokenizer and the page, and gives each such element as text.

use std::mem::take;

use super::html::{Tag, Token, VOID, is_one_of};

/// An element that holds more was never closed, and the rest is read as it comes.
const LONGEST: usize = 8192;
const DEEPEST: usize = 64;
const INLINE: &str = "a b i u em strong span small font abbr bdi var code cite sup sub math";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Raised,
    Lowered,
    /// A link within the page.
    Mark,
    Unseen,
    Other,
}

struct Node {
    tag: Tag,
    kind: Kind,
    parts: Vec<String>,
}

#[derive(Default)]
pub struct Notation {
    open: Vec<Node>,
    bytes: usize,
    /// Raised digits, and then their slash, which may be the start of a fraction.
    numerator: String,
    after_digit: bool,
    /// Whether the next letter or digit would run into an exponent or index.
    after_script: bool,
}

type Out<'a> = &'a mut dyn FnMut(Token);

impl Notation {
    pub fn feed(&mut self, token: Token, out: Out) {
        match token {
            Token::Text(text) => match self.open.last_mut() {
                Some(node) => {
                    self.bytes += text.len();
                    node.parts.push(text);
                }
                None if is_number(&self.numerator) && ["/", "⁄"].contains(&text.as_str()) => self.numerator.push('/'),
                None => self.say(text, out),
            },
            Token::Start(tag) => self.start(tag, out),
            Token::End(name) => match self.open.iter().rposition(|node| node.tag.name == name) {
                Some(depth) => self.close_from(depth, out),
                None => {
                    self.finish(out);
                    out(Token::End(name));
                }
            },
        }
        if self.bytes > LONGEST || self.open.len() > DEEPEST {
            self.finish(out);
        }
    }

    pub fn finish(&mut self, out: Out) {
        self.close_from(0, out);
        self.release(out);
    }

    fn start(&mut self, tag: Tag, out: Out) {
        let is_empty = tag.self_closing || is_one_of(&tag.name, VOID);
        let (kind, is_inline) = (kind(&tag), is_one_of(&tag.name, INLINE));
        // The page keeps a link's address, and its brackets part it from a number.
        let is_link = tag.name == "a" && kind == Kind::Other;
        if !self.in_math() && !is_empty && (!is_inline || is_link) {
            self.finish(out);
        }
        self.after_digit &= is_inline;
        // A page sets footnote marks high by its style sheet, which is not read.
        let begins = matches!(kind, Kind::Raised | Kind::Lowered) || kind == Kind::Mark && self.after_digit;
        if self.open.is_empty() && (is_empty || !begins && tag.name != "math") {
            self.release(out);
            return out(Token::Start(tag));
        }
        self.bytes += 1;
        self.open.push(Node { tag, kind, parts: Vec::new() });
        if is_empty {
            self.close_from(self.open.len() - 1, out);
        }
    }

    fn in_math(&self) -> bool {
        self.open.iter().any(|node| node.tag.name == "math")
    }

    fn close_from(&mut self, depth: usize, out: Out) {
        while self.open.len() > depth {
            let in_math = self.in_math();
            let Some(Node { tag, kind, parts }) = self.open.pop() else { return };
            let inner = if in_math { formula(&tag, &parts) } else { parts.concat() };
            let digits = inner.trim();
            let text = match kind {
                _ if tag.name == "math" => format!("${digits}$"),
                Kind::Unseen => String::new(),
                Kind::Mark if is_number(digits.trim_start_matches('^')) => format!("[{}]", digits.trim_matches('^')),
                Kind::Raised => script('^', &inner),
                Kind::Lowered => script('_', &inner),
                _ => inner.clone(),
            };
            if let Some(parent) = self.open.last_mut() {
                parent.parts.push(text);
                continue;
            }
            self.bytes = 0;
            if kind == Kind::Lowered && self.numerator.ends_with('/') && is_number(digits) {
                let fraction = format!(" {}{digits}", take(&mut self.numerator));
                self.say(fraction, out);
            } else if kind == Kind::Raised && is_number(&inner) {
                self.release(out);
                self.numerator = inner;
            } else if tag.name == "math" || kind == Kind::Mark {
                // Whether these are shown is for the page to say.
                let end = Token::End(tag.name.clone());
                self.release(out);
                out(Token::Start(tag));
                self.say(text, out);
                out(end);
            } else {
                let is_script = text.starts_with(['^', '_']);
                self.say(text, out);
                self.after_script = is_script;
            }
        }
    }

    /// What was held is no fraction.
    fn release(&mut self, out: Out) {
        if !self.numerator.is_empty() {
            self.after_script = is_number(&self.numerator);
            out(Token::Text(format!("^{}", take(&mut self.numerator))));
        }
    }

    fn say(&mut self, mut text: String, out: Out) {
        self.release(out);
        if take(&mut self.after_script) && text.starts_with(char::is_alphanumeric) {
            text.insert(0, ' ');
        }
        self.after_digit = text.ends_with(|c: char| c.is_ascii_digit());
        out(Token::Text(text));
    }
}

fn kind(tag: &Tag) -> Kind {
    let style = tag.style();
    let is = |name: &str, classes: &str| {
        tag.name == name
            || is_one_of(&tag.name, INLINE)
                && (style.contains(&format!("vertical-align:{name}")) || tag.has_class(classes))
    };
    match tag.name.as_str() {
        "math" => Kind::Other,
        "annotation" | "annotation-xml" | "mphantom" => Kind::Unseen,
        _ if tag.is_hidden() => Kind::Unseen,
        "a" if tag.get("href").is_some_and(|link| link.starts_with('#')) => Kind::Mark,
        "a" => Kind::Other,
        _ if is("sup", "sup super superscript cents align-super") => Kind::Raised,
        _ if is("sub", "subscript align-sub") => Kind::Lowered,
        _ => Kind::Other,
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// In brackets, unless it is one number or one sign.
fn grouped(text: &str) -> String {
    let is_one = text.chars().count() <= 1 || is_number(text.trim_start_matches(['-', '−']));
    if is_one { text.to_owned() } else { format!("({text})") }
}

fn script(mark: char, written: &str) -> String {
    let text = written.trim();
    let is_sign = text.chars().all(|c| "*†‡®™$€£¥".contains(c));
    if is_sign || text.starts_with('[') || is_one_of(text, "st nd rd th") {
        return written.to_owned();
    }
    format!("{mark}{}{}", grouped(text), if written.ends_with(char::is_whitespace) { " " } else { "" })
}

/// An element of MathML, from what its children came to.
fn formula(tag: &Tag, parts: &[String]) -> String {
    // White space between elements is no part. An empty element is one.
    let parts: Vec<&str> =
        parts.iter().filter(|it| it.is_empty() || !it.trim().is_empty()).map(|it| it.trim()).collect();
    let [a, b, c] = [0, 1, 2].map(|at| grouped(parts.get(at).unwrap_or(&"")));
    let has_no_bar = tag.get("linethickness").is_some_and(|width| width.trim_end_matches(char::is_alphabetic) == "0");
    match tag.name.as_str() {
        "mfrac" if has_no_bar => format!("({a} choose {b})"),
        "mfrac" => format!("({a}/{b})"),
        "msup" | "mover" => format!("{a}^{b}"),
        "msub" | "munder" => format!("{a}_{b}"),
        "msubsup" | "munderover" => format!("{a}_{b}^{c}"),
        "msqrt" => format!("sqrt({})", parts.join(" ")),
        "mroot" => format!("{a}^(1/{b})"),
        "mfenced" => [tag.get("open").unwrap_or("("), &parts.join(", "), tag.get("close").unwrap_or(")")].concat(),
        "mtr" | "mmultiscripts" => parts.join(", "),
        "mtable" => format!("[{}]", parts.join("; ")),
        _ => tag.get("alttext").filter(|tex| !tex.trim().is_empty()).map_or_else(|| parts.join(" "), str::to_owned),
    }
}
