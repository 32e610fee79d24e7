use super::paint::Painter;
use crate::testing::fuzz::check::{Check, MARKDOWN, text, text_pieces};

pub const CHECKS: &[Check] = &[Check { name: "terminal-markup", run: painted, samples: MARKDOWN }];

/// The only escapes are styles and links.
fn painted(bytes: &[u8]) -> Option<()> {
    let (text, mut painter) = (text(bytes), Painter::default());
    let shown = text_pieces(&text).map(|piece| painter.push(piece)).collect::<String>() + &painter.finish();
    assert!(!shown.contains(|c: char| c.is_control() && !"\n\t\x1b".contains(c)));
    let ours = ["[0m", "[1m", "[2m", "[3m", "[9m", "[36m", "]8;;", "\\"];
    assert!(shown.split('\x1b').skip(1).all(|rest| ours.iter().any(|escape| rest.starts_with(escape))));
    Some(())
}
