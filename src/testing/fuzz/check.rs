//! What the checks of parsers are made of. Each file here is a child of the module that it checks, to see its private parts.

use std::borrow::Cow;

pub struct Check {
    pub name: &'static str,
    /// Panics if an invariant is broken. `None` if the parser refused the input.
    pub run: fn(&[u8]) -> Option<()>,
    /// Inputs that it accepts, from which others are made.
    pub samples: &'static [&'static [u8]],
}

pub const MARKDOWN: &[&[u8]] = &[
    b"# Title\n\n**a *b* `c`** ~~d~~ __init__ 2*3*4 <b>&amp; @everyone <!here>\n\n> quote\n>\n> > deeper\n\n---\n/stop",
    b"1. one\n   - [x] two\n     ```sh\n     ls `a` \\\n     ```\n\n[words](https://x.org/?a&b \"t\") ![c](d) <https://y.org>",
    b"|a|bb|\n|-|:-:|\n|1|a cell that is too wide for a phone|x|\n|2|\n\n[ref] text.\n\n[ref]: https://z.org/(a)",
];

pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

/// The input as a network might deliver it: in pieces of 1 to 16 bytes, which its content decides.
pub fn pieces(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || rest.split_off(..piece_length(rest)?))
}

/// Likewise, with every character whole.
pub fn text_pieces(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, rest) = rest.split_at(rest.ceil_char_boundary(piece_length(rest.as_bytes())?));
        Some(piece)
    })
}

fn piece_length(rest: &[u8]) -> Option<usize> {
    Some(rest.len().min((usize::from(*rest.first()?) + rest.len()) % 16 + 1))
}
