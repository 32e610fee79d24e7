//! The part of a long text that one result shows. The rest is only counted, so a page of any size takes no memory.

use crate::tools::untrusted;
use crate::types::arguments::arguments;
use crate::types::redact::Scrubber;

#[derive(Clone, Copy)]
pub struct Span {
    /// In characters, like `chars`.
    pub offset: usize,
    pub chars: usize,
    pub bytes: usize,
}

arguments! {
    pub struct SpanArguments { offset: Option<u64> } rare { max_chars: Option<u64> }
}

impl SpanArguments {
    /// `room` is the most bytes that the whole result may have.
    pub fn within(&self, room: usize, usual_chars: usize) -> Span {
        let size = |number: u64| number.try_into().unwrap_or(usize::MAX);
        Span {
            offset: self.offset.map_or(0, size),
            chars: self.max_chars.filter(|chars| *chars > 0).map_or(usual_chars, size),
            bytes: room.saturating_sub(2 * untrusted::OVERHEAD).max(100),
        }
    }
}

pub struct Window {
    span: Span,
    /// Comes before the cut, or two windows could each show half of a secret.
    scrubber: Scrubber,
    kept: String,
    seen: usize,
    /// The offset of the first character that did not fit.
    next: Option<usize>,
}

impl Window {
    pub fn new(span: Span) -> Self {
        Self { span, scrubber: Scrubber::default(), kept: String::new(), seen: 0, next: None }
    }

    pub fn push(&mut self, text: &str) {
        let clean = self.scrubber.push(text);
        self.take(&clean);
    }

    pub fn restart(&mut self) {
        *self = Self::new(self.span);
    }

    pub fn seen(&self) -> usize {
        self.seen
    }

    pub fn is_full(&self) -> bool {
        self.next.is_some()
    }

    /// The text, and where the next window begins if there is more.
    pub fn finish(mut self) -> (String, Option<usize>) {
        let rest = std::mem::take(&mut self.scrubber).finish();
        self.take(&rest);
        (self.kept, self.next)
    }

    fn take(&mut self, text: &str) {
        for c in text.chars() {
            if let (Some(shown), None) = (self.seen.checked_sub(self.span.offset), self.next) {
                if shown < self.span.chars && self.kept.len() + c.len_utf8() <= self.span.bytes {
                    self.kept.push(c);
                } else {
                    self.next = Some(self.seen);
                }
            }
            self.seen += 1;
        }
    }
}
