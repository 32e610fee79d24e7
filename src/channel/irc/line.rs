//! IRC's lines: reading the server's, and cutting a message into ours.

use crate::channel::Segment;
use crate::channel::markup::{self, Tag};

/// Of a line's 512 bytes, the server's `:nick!user@host ` takes up to 108, `PRIVMSG target :` 60, the line end 2, and a
/// mark in front of the text 3.
const TEXT_BYTES: usize = 512 - 108 - 60 - 2 - 3;

pub struct Line<'a> {
    tags: &'a str,
    pub nick: &'a str,
    /// `user@host`.
    pub origin: &'a str,
    pub command: &'a str,
    params: Vec<&'a str>,
}

impl<'a> Line<'a> {
    pub fn parse(mut rest: &'a str) -> Self {
        let mut marked = |mark: char| {
            let Some((word, after)) = rest.strip_prefix(mark).and_then(|it| it.split_once(' ')) else { return "" };
            rest = after.trim_start_matches(' ');
            word
        };
        let (tags, source) = (marked('@'), marked(':'));
        let (nick, origin) = source.split_once('!').unwrap_or((source, ""));
        let (words, last) = rest.split_once(" :").map_or((rest, None), |(words, last)| (words, Some(last)));
        let mut words = words.split(' ').filter(|word| !word.is_empty());
        Self { tags, nick, origin, command: words.next().unwrap_or_default(), params: words.chain(last).collect() }
    }

    /// Empty if there is none.
    pub fn param(&self, index: usize) -> &'a str {
        self.params.get(index).copied().unwrap_or_default()
    }

    pub fn last(&self) -> &'a str {
        self.params.last().copied().unwrap_or_default()
    }

    /// Of a parameter `NAME=value`.
    pub fn value(&self, name: &str) -> Option<&'a str> {
        self.params.iter().find_map(|param| param.strip_prefix(name)?.strip_prefix('='))
    }

    /// Its value, still escaped.
    pub fn tag(&self, name: &str) -> Option<&'a str> {
        let mut tags = self.tags.split(';').map(|tag| tag.split_once('=').unwrap_or((tag, "")));
        tags.find_map(|(key, value)| (key == name).then_some(value))
    }
}

/// Without colours, bold and the like.
pub fn unformatted(text: &str) -> String {
    let digits = |text: &str| text.bytes().take(2).take_while(u8::is_ascii_digit).count();
    let mut pieces = text.split('\x03');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = &piece[digits(piece)..];
        let background = rest.strip_prefix(',').filter(|after| digits(piece) > 0 && digits(after) > 0);
        plain += background.map_or(rest, |after| &after[digits(after)..]);
    }
    plain.retain(|c| c >= ' ' || c == '\t');
    plain
}

pub fn is_service(nick: &str) -> bool {
    let names = ["nickserv", "chanserv", "memoserv", "hostserv", "operserv", "botserv"];
    names.iter().any(|name| name.eq_ignore_ascii_case(nick))
}

/// Whether ChanServ or another bot in a channel would take this line as its command.
pub fn commands_a_bot(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with(['!', '.', '`', '@']) || line.split([':', ',', ' ']).next().is_some_and(is_service)
}

/// One line of plain text each. Lines of code are marked, so that none can pass for a line of ours, and so are the
/// pieces of one that had to be cut.
pub fn parts(message: &[Segment]) -> Vec<String> {
    let document = markup::render(message, 0);
    let text = &document.text;
    let limit = |start: usize| {
        let room = &text[start..text.floor_char_boundary(start + TEXT_BYTES - "|+ ".len())];
        start + room.find('\n').map_or(room.len(), |at| at + 1)
    };
    let write = |stretch: std::ops::Range<usize>| {
        let is_code = document.runs(stretch.clone()).any(|(_, tags)| matches!(tags.last(), Some(Tag::Pre(_))));
        let is_continued = !text[..stretch.start].is_empty() && !text[..stretch.start].ends_with('\n');
        let mark = match (is_code, is_continued) {
            (false, _) => "",
            (true, false) => "| ",
            (true, true) => "|+ ",
        };
        mark.to_owned() + &text[stretch].replace(char::is_control, " ")
    };
    markup::stretches(&document, &limit).into_iter().map(write).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_becomes_short_clean_lines_and_any_bytes_parse() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a", "é", "🙂", " ", ":", "@", "!", "\n", "\r", "\0", "\x01", "\x03", "4,", &"語".repeat(150)];
        let visible = |text: &str| text.replace(|c: char| c <= ' ', "");
        for _ in 0..500 {
            let text: String = (0..random.usize(..30)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let lines = parts(&[Segment::Plain(text.clone())]);
            assert_eq!(visible(&lines.concat()).replace('\u{fffd}', ""), visible(&text));
            let code = parts(&[Segment::Code(text.clone())]);
            assert!(code.iter().all(|line| line.starts_with('|')), "{code:?}");
            for line in lines.iter().chain(&code) {
                assert!(line.len() <= TEXT_BYTES && !line.contains(char::is_control), "{line:?}");
            }
            let cut = String::from_utf8_lossy(&text.as_bytes()[..random.usize(..=text.len())]);
            assert!(!unformatted(Line::parse(&cut).last()).contains('\x03'));
        }
    }
}
