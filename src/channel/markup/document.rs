//! Formatted text as one string and runs of tags over it. Any stretch of it can be written as valid markup.

use std::ops::Range;
use std::rc::Rc;

use super::Table;

#[derive(Clone, PartialEq)]
pub enum Tag {
    Quote,
    Link(Rc<str>),
    Bold,
    Italic,
    Strike,
    Code,
    /// A code block, with its language or "".
    Pre(Rc<str>),
}

impl Tag {
    fn start(&self) -> String {
        match self {
            Self::Link(url) => format!("<a href=\"{}\">", escape(url).replace('"', "&quot;")),
            Self::Pre(language) if !language.is_empty() => format!("<pre><code class=\"language-{language}\">"),
            _ => self.end().replace('/', ""),
        }
    }

    fn end(&self) -> &'static str {
        match self {
            Self::Quote => "</blockquote>",
            Self::Link(_) => "</a>",
            Self::Bold => "</b>",
            Self::Italic => "</i>",
            Self::Strike => "</s>",
            Self::Code => "</code>",
            Self::Pre(language) if language.is_empty() => "</pre>",
            Self::Pre(_) => "</code></pre>",
        }
    }

    /// The room that a link's address or a block's language takes in HTML.
    pub fn weight(&self) -> usize {
        if matches!(self, Self::Link(_) | Self::Pre(_)) { self.start().len() } else { 0 }
    }
}

#[derive(Default)]
pub struct Document {
    pub text: String,
    /// Where each run ends, and its tags from the outermost in.
    runs: Vec<(usize, Vec<Tag>)>,
    /// The tables that stretches of the text stand for, for a service that can show them as such.
    pub tables: Vec<Table>,
}

impl Document {
    pub fn push(&mut self, text: &str, tags: &[Tag]) {
        self.text += text;
        match self.runs.last_mut() {
            Some((end, last)) if last == tags => *end = self.text.len(),
            _ if text.is_empty() => {}
            _ => self.runs.push((self.text.len(), tags.to_vec())),
        }
    }

    /// The text from `start` on, run by run.
    pub fn runs_from(&self, start: usize) -> impl Iterator<Item = (Range<usize>, &[Tag])> {
        let first = self.runs.partition_point(|(end, _)| *end <= start);
        self.runs[first..].iter().scan(start, |at, (end, tags)| Some((std::mem::replace(at, *end)..*end, &tags[..])))
    }

    pub fn runs(&self, range: Range<usize>) -> impl Iterator<Item = (&str, &[Tag])> {
        let runs = self.runs_from(range.start).take_while(move |(run, _)| run.start < range.end);
        runs.map(move |(run, tags)| (&self.text[run.start..run.end.min(range.end)], tags))
    }

    pub fn html(&self, range: Range<usize>) -> String {
        let (mut html, mut open) = (String::new(), &[][..]);
        for (text, tags) in self.runs(range) {
            html.extend(added(tags, open).iter().rev().map(Tag::end));
            html.extend(added(open, tags).iter().map(Tag::start));
            html += &escape(text);
            open = tags;
        }
        html.extend(open.iter().rev().map(Tag::end));
        html
    }
}

/// The tags that must be opened to get from `before` to `after`.
pub fn added<'a>(before: &[Tag], after: &'a [Tag]) -> &'a [Tag] {
    &after[before.iter().zip(after).take_while(|(a, b)| a == b).count()..]
}

pub fn unescape(html: &str) -> String {
    html.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Our own HTML without its markup, and with each link's address spelled out.
pub fn plain(html: &str) -> String {
    let (mut text, mut url) = (String::new(), "");
    for piece in html.split('<') {
        let (tag, content) = piece.split_once('>').unwrap_or(("", piece));
        if let Some(address) = tag.strip_prefix("a href=") {
            url = address.trim_matches('"');
        } else if tag == "/a" {
            text.extend([" (", url, ")"]);
        }
        text += content;
    }
    unescape(&text.replace("&quot;", "\""))
}
