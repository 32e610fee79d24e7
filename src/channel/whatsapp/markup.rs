//! WhatsApp's marks. They count only at the edges of words, within a line, and have no escape.

use std::ops::Range;

use crate::channel::markup::{Document, Markup, Tag, addresses, link};

pub const MARKUP: Markup = Markup { limit: 4096, size: |text| text.encode_utf16().count(), write };

/// The thinnest space. A mark before a space is no mark.
const GAP: char = '\u{200a}';
const STYLES: [(Tag, char); 4] = [(Tag::Strike, '~'), (Tag::Bold, '*'), (Tag::Italic, '_'), (Tag::Code, '`')];

#[derive(Default)]
struct Writer {
    out: String,
    /// Where the text's own characters stand that could be taken for marks.
    lookalikes: Vec<usize>,
}

fn is_mark(c: char) -> bool {
    STYLES.iter().any(|(_, mark)| *mark == c)
}

fn write(document: &Document, range: Range<usize>) -> String {
    let (mut writer, mut runs) = (Writer::default(), document.runs(range).peekable());
    while let Some((text, tags)) = runs.next() {
        if let Some(Tag::Pre(_)) = tags.last() {
            writer.block(text);
            continue;
        }
        let (following, its_tags) = runs.peek().copied().unwrap_or_default();
        for line in text.split_inclusive('\n') {
            writer.line(line, tags, following);
        }
        if let Some(url) = link(tags).filter(|url| link(its_tags) != Some(url) && *url != text) {
            writer.out.extend([" (", url, ")"]);
        }
    }
    writer.finish()
}

impl Writer {
    fn block(&mut self, code: &str) {
        let mut last = '`';
        self.out += "```";
        for c in code.chars().chain(['`']) {
            if (last, c) == ('`', '`') {
                self.out.push(GAP);
            }
            self.out.push(c);
            last = c;
        }
        self.out += "``";
    }

    /// A style that WhatsApp would not see here is left out, since its marks would show.
    fn line(&mut self, line: &str, tags: &[Tag], following: &str) {
        if tags.first() == Some(&Tag::Quote) && (self.out.is_empty() || self.out.ends_with('\n')) {
            self.out += "> ";
        }
        let (indent, rest) = line.split_at(line.len() - line.trim_start().len());
        let (words, end) = rest.split_at(rest.trim_end().len());
        self.out += indent;
        let joins = |c: char| c.is_alphanumeric() || is_mark(c);
        let is_apart = !self.out.ends_with(joins) && (!end.is_empty() || !following.starts_with(joins));
        let applies = |(tag, mark): &&(Tag, char)| tags.contains(tag) && !words.contains(*mark);
        let marks: String =
            STYLES.iter().filter(applies).filter(|_| is_apart && !words.is_empty()).map(|it| it.1).collect();
        self.out += &marks;
        if marks.ends_with('`') {
            self.out += words;
        } else {
            // A gap would break an address.
            for (text, url) in addresses(words) {
                let start = self.out.len();
                self.lookalikes.extend(text.match_indices(is_mark).map(|(at, _)| start + at));
                self.out.extend([text, url]);
            }
        }
        self.out.extend(marks.chars().rev());
        self.out += end;
    }

    /// Puts a gap after each lookalike that could begin a style.
    fn finish(self) -> String {
        let (mut text, mut from) = (String::new(), 0);
        for at in self.lookalikes {
            let (before, mark, after) = (&self.out[..at], &self.out[at..=at], &self.out[at + 1..]);
            if !before.ends_with(char::is_alphanumeric)
                && !after.starts_with(char::is_whitespace)
                && after.contains(mark)
            {
                text += &self.out[from..=at];
                text.push(GAP);
                from = at + 1;
            }
        }
        text + &self.out[from..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channel::Segment;

    #[test]
    fn styles_are_kept_and_text_stays_text() {
        let written = |segment| MARKUP.parts(&[segment]).concat().replace(GAP, "·");
        for (markdown, meant) in [
            ("**a *b* c** ~~d~~ `e_f *g*`", "*a* *_b_* *c* ~d~ `e_f *g*`"),
            ("> one\n> two", "> one\n> two"),
            (
                "[a **b**](https://example.org/) <https://example.org/_a_>",
                "a *b* (https://example.org/) <https://example.org/_a_>",
            ),
            ("**天气：**明天 un**believable**", "天气：明天 unbelievable"),
        ] {
            assert_eq!(written(Segment::Markdown(markdown.into())), meant);
        }
        assert_eq!(written(Segment::Plain("*a* snake_case_name 2 * 3 ~5".into())), "*·a* snake_case_name 2 * 3 ~5");
        assert_eq!(written(Segment::Code("`a``` *b*`".into())), "```·`a`·`·` *b*`·```");
    }
}
