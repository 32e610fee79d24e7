//! From a message to the parts that a service takes: Markdown is read once, and each channel writes its own markup.

mod blocks;
mod document;
mod emphasis;
mod markdown;
mod outline;
mod split;
mod table;

use std::ops::Range;

pub use blocks::{Block, addresses, blocks, could_be_address, label, link};
pub use document::{Document, Tag, added, escape, plain, unescape};
pub use markdown::render;
pub use outline::{Piece, outline, words_of};
#[cfg(any(test, fuzzing))]
pub use split::is_visible;
pub use split::stretches;
pub use table::{Align, Row, Table};

/// How a service wants its messages.
pub struct Markup {
    /// The most that `size` may give for a part.
    pub limit: usize,
    /// Counts as the service does: bytes, or characters.
    pub size: fn(&str) -> usize,
    /// Writes a stretch so that it is valid alone, and its text stays text.
    pub write: fn(&Document, Range<usize>) -> String,
}

impl Markup {
    pub fn parts(&self, message: &[crate::channel::Segment]) -> Vec<String> {
        let document = render(message, self.limit / 4);
        let stretches = stretches(&document, &|start| self.furthest(&document, start));
        stretches.into_iter().map(|stretch| (self.write)(&document, stretch)).collect()
    }

    /// By doubling and then bisection, since escapes and tags make the size of a stretch hard to foresee. Dense markup
    /// grows twentyfold as JSON, so the first try is short.
    fn furthest(&self, document: &Document, start: usize) -> usize {
        let text = &document.text;
        let fits = |end| (self.size)(&(self.write)(document, start..text.floor_char_boundary(end))) <= self.limit;
        let most = text.len().min(start + self.limit * char::MAX.len_utf8());
        let (mut good, mut bad) = (start, most.min(start + self.limit / 16 + 1));
        while good < bad && fits(bad) {
            (good, bad) = (bad, most.min(2 * bad - start));
        }
        while good + 1 < bad {
            let middle = good.midpoint(bad);
            *(if fits(middle) { &mut good } else { &mut bad }) = middle;
        }
        text.floor_char_boundary(good)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;
    use crate::channel::Segment;

    #[test]
    fn parts_are_full_and_no_try_is_much_longer_however_markup_swells() {
        static LONGEST: AtomicUsize = AtomicUsize::new(0);
        let write = |document: &Document, range: Range<usize>| {
            LONGEST.fetch_max(20 * range.len(), Relaxed);
            document.text[range].repeat(20)
        };
        let parts = Markup { limit: 4000, size: str::len, write }.parts(&[Segment::Plain("a".repeat(20_000))]);
        assert!(parts.iter().all(|part| part.len() == 4000) && parts.len() == 100);
        assert!(LONGEST.load(Relaxed) <= 8000);
    }
}
