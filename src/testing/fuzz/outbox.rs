use super::MarkedAnswer;
use crate::testing::fuzz::check::{Check, text};

pub const CHECKS: &[Check] = &[Check {
    name: "reply-tags",
    run: reply,
    samples: &[
        b"[[ Reply_To: #7 ]] See [[this]].\n[[audio_as_voice]]MEDIA: `a.ogg`\n```\nMEDIA:b\n```\nMEDIA:https://c.org",
    ],
}];

/// Only marks are taken out, and none from a code block.
fn reply(bytes: &[u8]) -> Option<()> {
    let answer = text(bytes);
    let shown = MarkedAnswer::parse(&answer).text;
    for line in answer.lines().filter(|line| !line.contains("[[") && !line.contains("MEDIA:")).take(20) {
        assert!(shown.contains(line.trim()), "{line:?} is lost");
    }
    let block = format!("~~~\n{}\n~~~", answer.replace('~', ""));
    assert_eq!(MarkedAnswer::parse(&block).text, block);
    Some(())
}
