//! Markdown for a terminal, as it streams in. A word is held back only while its markup is open.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use unicode_width::UnicodeWidthStr;

use super::terminal::harmless;

const BOLD: &str = "\x1b[1m";
const FAINT: &str = "\x1b[2m";
const CODE: &str = "\x1b[36m";
const PLAIN: &str = "\x1b[0m";
/// Markup that stays open for longer than this is shown as it is.
const LONGEST_HELD: usize = 2000;
const MOST_ROWS: usize = 200;

#[derive(Default)]
pub struct Painter {
    held: String,
    /// The style of the present line, once its start has been shown.
    line: Option<&'static str>,
    /// What opened the present block of code.
    fence: Option<String>,
    /// A table waits for its last row, since that may be the widest.
    rows: Vec<Vec<Span>>,
}

pub fn faint(text: &str) -> String {
    format!("{FAINT}{}{PLAIN}", harmless(text))
}

impl Painter {
    pub fn push(&mut self, text: &str) -> String {
        let mut out = String::new();
        for piece in text.split_inclusive('\n') {
            self.held += piece.trim_end_matches('\n');
            if piece.ends_with('\n') {
                out += &self.end_line();
            }
        }
        // Looking through a very long word or gap again at every piece would take quadratic time.
        if self.held.len() > 2 * LONGEST_HELD { out } else { out + &self.early_words() }
    }

    /// Shows all that is held, and forgets any open block.
    pub fn finish(&mut self) -> String {
        let last = if self.held.is_empty() && self.line.is_none() { String::new() } else { self.end_line() };
        self.fence = None;
        last + &self.table()
    }

    fn early_words(&mut self) -> String {
        let is_prose =
            self.line.is_some() || self.fence.is_none() && !self.held.trim_start().starts_with(['|', '`', '~']);
        // The first word may be a line's marker, which only the space after it shows.
        let end = self.held.rfind(' ').filter(|end| is_prose && !self.held[..*end].trim().is_empty());
        let Some(end) = end.map(|end| end + 1) else { return String::new() };
        let mut out = self.begin_line(end);
        let end = self.held.rfind(' ').map_or(0, |end| end + 1);
        let span = Span::of(&self.held[..end], self.line.unwrap_or_default());
        if !span.open || end > LONGEST_HELD {
            self.held.drain(..end);
            out += &span.painted;
        }
        out
    }

    /// Takes a line's marker out of the first `known` bytes.
    fn begin_line(&mut self, known: usize) -> String {
        if self.line.is_some() {
            return String::new();
        }
        let text = self.held[..known].trim_start();
        let indent = harmless(&self.held[..known - text.len()]);
        let (marker, _) = text.split_once(' ').unwrap_or_default();
        let (shown, style) = match marker {
            "-" | "*" | "+" => (Some("• "), ""),
            ">" => (Some("│ "), ""),
            "#" | "##" | "###" | "####" | "#####" | "######" => (Some(""), BOLD),
            _ => (None, ""),
        };
        let taken = known - text.len() + shown.map_or(0, |_| marker.len() + 1);
        self.held.drain(..taken);
        self.line = Some(style);
        self.table() + &indent + shown.unwrap_or_default()
    }

    fn end_line(&mut self) -> String {
        if self.line.is_none() {
            let line = std::mem::take(&mut self.held);
            let text = line.trim();
            match &self.fence {
                Some(fence) if text.starts_with(fence) && text.chars().all(|c| fence.contains(c)) => {
                    self.fence = None;
                    return String::new();
                }
                Some(_) => return format!("{CODE}{}{PLAIN}\n", harmless(&line)),
                None if text.starts_with("~~~")
                    || text.starts_with("```") && !text.trim_start_matches('`').contains('`') =>
                {
                    self.fence = Some(text.chars().take_while(|c| "`~".contains(*c)).collect());
                    return self.table();
                }
                None if text.starts_with('|') && self.rows.len() < MOST_ROWS => {
                    self.add_row(text);
                    return String::new();
                }
                None => self.held = line,
            }
        }
        let start = self.begin_line(self.held.len());
        start + &Span::of(&std::mem::take(&mut self.held), self.line.take().unwrap_or_default()).painted + "\n"
    }

    fn add_row(&mut self, line: &str) {
        if self.rows.len() != 1 || !line.chars().all(|c| "|-: ".contains(c)) {
            let style = if self.rows.is_empty() { BOLD } else { "" };
            let cells = line[1..].strip_suffix('|').unwrap_or(&line[1..]).split('|');
            self.rows.push(cells.map(|cell| Span::of(cell.trim(), style)).collect());
        }
    }

    fn table(&mut self) -> String {
        let (rows, mut out) = (std::mem::take(&mut self.rows), String::new());
        for row in &rows {
            for (column, cell) in row.iter().enumerate() {
                let widest = rows.iter().filter_map(|row| Some(row.get(column)?.width)).max().unwrap_or(0);
                out += &cell.painted;
                out += &if column + 1 < row.len() { " ".repeat(widest - cell.width + 2) } else { "\n".to_owned() };
            }
        }
        out
    }
}

/// Part of a line. It leaves no style switched on.
#[derive(Default)]
struct Span {
    painted: String,
    width: usize,
    /// Whether it holds a marker that later text may close.
    open: bool,
}

impl Span {
    fn of(text: &str, base: &'static str) -> Self {
        // The word in front keeps the text from being taken for the start of a block.
        let (source, mut in_front) = (format!("x {}", text.trim_end()), 2);
        let (mut span, mut styles, mut link) = (Self::default(), vec![base], None);
        for event in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH) {
            match event {
                Event::Text(words) => {
                    let words = words.get(std::mem::take(&mut in_front)..).unwrap_or_default();
                    span.open |= words.contains(['*', '`', '[']) || ["_", "__", "~~"].contains(&words);
                    for word in words.split_inclusive(' ') {
                        span.add(
                            word,
                            &styles.concat(),
                            link.as_deref().or(Some(word.trim_end_matches([' ', '.', ',', ')']))),
                        );
                    }
                }
                Event::Code(words) => span.add(&words, CODE, link.as_deref()),
                Event::InlineHtml(words) => span.add(&words, "", None),
                Event::Start(Tag::Strong) => styles.push(BOLD),
                Event::Start(Tag::Emphasis) => styles.push("\x1b[3m"),
                Event::Start(Tag::Strikethrough) => styles.push("\x1b[9m"),
                Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough) => drop(styles.pop()),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => link = Some(dest_url),
                // A link's words can claim anything, so where it leads is shown too.
                Event::End(TagEnd::Link | TagEnd::Image) => {
                    link.take().into_iter().for_each(|url| span.add(&format!(" ({url})"), FAINT, None));
                }
                _ => {}
            }
        }
        span.add(&text[text.trim_end().len()..], "", None);
        span
    }

    fn add(&mut self, words: &str, style: &str, url: Option<&str>) {
        // After parsing, since `&#27;` is an escape too.
        let mut words = harmless(words);
        self.width += words.width();
        let is_web = |url: &&str| url.starts_with("https://") || url.starts_with("http://");
        if let Some(url) = url.filter(is_web).filter(|url| url.bytes().all(|byte| byte.is_ascii_graphic())) {
            words = format!("\x1b]8;;{url}\x1b\\{words}\x1b]8;;\x1b\\");
        }
        self.painted += &if style.is_empty() { words } else { format!("{style}{words}{PLAIN}") };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn painted(text: &str, piece: usize) -> String {
        let (mut painter, chars) = (Painter::default(), text.chars().collect::<Vec<_>>());
        let out: String = chars.chunks(piece).map(|piece| painter.push(&String::from_iter(piece))).collect();
        out + &painter.finish()
    }

    #[test]
    fn it_looks_the_same_however_it_is_cut() {
        let text = "# Hi\n  - a **b c** `d  e`, 2 * 3 snake_case\n```sh\n# **x**\n```\n| a | é |\n|--|--|\n| long | b |\n> _q r_ end";
        let expected =
            "<1Hi>\n  • a <1b ><1c> <36d  e>, 2 * 3 snake_case\n<36# **x**>\n<1a>     <1é>\nlong  b\n│ <3q ><3r> end\n";
        for piece in 1..=text.len() {
            let shown = painted(text, piece).replace(PLAIN, ">").replace(BOLD, "<1").replace(CODE, "<36");
            assert_eq!(shown.replace("\x1b[3m", "<3"), expected, "in pieces of {piece}");
        }
    }

    #[test]
    fn no_text_makes_an_escape_of_its_own() {
        let parts = [
            "\x1b[2J",
            "&#27;[2J",
            "\x07",
            "[a](http://b/",
            ")",
            "`",
            "```",
            "\n",
            " ",
            "|",
            "*",
            "é",
            "\u{a0}",
            "<",
            ">",
            "\x0b",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let text: String = (0..12).map(|_| parts[random.usize(..parts.len())]).collect();
            let shown = painted(&text, random.usize(1..9));
            assert!(!shown.contains("\x1b[2J") && !shown.contains(['\x07', '\x0b']), "{text:?}");
        }
    }
}
