//! Writing Markdown as text arrives. Breaks and opening marks wait for a word, so empty elements leave nothing.

use super::window::Window;

/// Deeper nesting adds no more indentation.
const LONGEST_PREFIX: usize = 40;

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Gap {
    #[default]
    None,
    Space,
    /// A break where there can be none. It is a space, unless that would make one number of two.
    Parting,
    Line,
    Paragraph,
}

pub struct Writer {
    pub window: Window,
    gap: Gap,
    /// What each open quote or list item puts before its first line, and before the others.
    indents: Vec<(Option<String>, String)>,
    /// The fewest indents that were open since the last word: a blank line belongs only to those.
    common: usize,
    /// Opening marks that no word has followed yet.
    marks: Vec<String>,
    started: bool,
    after_digit: bool,
}

impl Writer {
    pub fn new(window: Window) -> Self {
        Self {
            window,
            gap: Gap::None,
            indents: Vec::new(),
            common: 0,
            marks: Vec::new(),
            started: false,
            after_digit: false,
        }
    }

    /// Forgets what was written, and keeps what is open.
    pub fn restart(&mut self) {
        self.window.restart();
        self.started = false;
    }

    pub fn gap(&mut self, gap: Gap) {
        // A list item's own first paragraph needs no blank line above it.
        let in_new_item = self.indents.last().is_some_and(|(first, _)| first.is_some());
        if gap > self.gap && !(in_new_item && self.gap == Gap::Line) {
            self.gap = gap;
        }
    }

    /// Like `gap`, and drops a wider one that was due.
    pub fn exact_gap(&mut self, gap: Gap) {
        self.gap = gap;
    }

    pub fn indent(&mut self, first: String, later: String) {
        self.indents.push((Some(first), later));
    }

    pub fn outdent(&mut self) {
        self.indents.pop();
        self.common = self.common.min(self.indents.len());
    }

    pub fn open(&mut self, mark: &str) {
        self.marks.push(mark.to_owned());
    }

    /// Says whether there was anything to close.
    pub fn close(&mut self, mark: &str) -> bool {
        let written = self.marks.pop().is_none();
        if written {
            self.window.push(mark);
        }
        written
    }

    /// Text whose white space is one space at most.
    pub fn words(&mut self, text: &str) {
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            if index > 0 {
                self.gap(Gap::Space);
            }
            if !word.is_empty() {
                self.put(word);
            }
        }
    }

    /// Text whose lines and spaces count.
    pub fn verbatim(&mut self, text: &str) {
        for (index, line) in text.split('\n').map(|line| line.trim_end_matches('\r')).enumerate() {
            if index > 0 && self.marks.is_empty() {
                self.gap = if self.gap < Gap::Line { Gap::Line } else { Gap::Paragraph };
            }
            if !line.is_empty() {
                self.put(line);
            }
        }
    }

    pub fn put(&mut self, word: &str) {
        let mut text = match (std::mem::take(&mut self.gap), std::mem::replace(&mut self.started, true)) {
            (_, false) => self.prefix(),
            (Gap::None, _) => String::new(),
            (Gap::Parting, _) if self.after_digit && word.starts_with(|c: char| c.is_ascii_digit()) => "; ".to_owned(),
            (Gap::Space | Gap::Parting, _) => " ".to_owned(),
            (Gap::Line, _) => format!("\n{}", self.prefix()),
            (Gap::Paragraph, _) => {
                let blank: String = self.indents.iter().take(self.common).map(|(_, later)| later.as_str()).collect();
                format!("\n{}\n{}", bounded(blank).trim_end(), self.prefix())
            }
        };
        for mark in std::mem::take(&mut self.marks) {
            text += &mark;
            if mark.ends_with('\n') {
                text += &self.prefix();
            }
        }
        (self.common, self.after_digit) = (self.indents.len(), word.ends_with(|c: char| c.is_ascii_digit()));
        self.window.push(&(text + word));
    }

    fn prefix(&mut self) -> String {
        bounded(self.indents.iter_mut().map(|(first, later)| first.take().unwrap_or_else(|| later.clone())).collect())
    }

    /// Whether the newest mark still waits for a word.
    pub fn is_waiting(&self) -> bool {
        !self.marks.is_empty()
    }
}

fn bounded(prefix: String) -> String {
    crate::types::text::tail(&prefix, LONGEST_PREFIX).to_owned()
}
