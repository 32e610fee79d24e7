//! The table of checks on our parsers. `cargo test` drives it with seeded mutations, and `just fuzz` with libFuzzer.

pub mod check;
#[cfg(test)]
mod tests;

use crate::testing::fuzz::check::{Check, text, text_pieces};
use crate::types::{redact, text};

const TABLE: &[&[Check]] = &[
    TEXT,
    crate::config::fuzz::CHECKS,
    crate::net::fuzz::CHECKS,
    crate::signin::fuzz::CHECKS,
    crate::model::fuzz::CHECKS,
    crate::sandbox::fuzz::CHECKS,
    crate::memory::fuzz::CHECKS,
    crate::skills::fuzz::CHECKS,
    crate::schedule::fuzz::CHECKS,
    crate::home::fuzz::CHECKS,
    crate::appliance::fuzz::CHECKS,
    crate::maintenance::backup::fuzz::CHECKS,
    crate::maintenance::import::fuzz::CHECKS,
    crate::tools::fuzz::CHECKS,
    crate::tools::fuzz::MCP,
    crate::tools::fuzz::WEB,
    crate::tools::fuzz::BROWSER,
    crate::agent::fuzz::CHECKS,
    crate::gateway::fuzz::CHECKS,
    crate::channel::fuzz::CHECKS,
    crate::api::port::fuzz::CHECKS,
    crate::cli::fuzz::CHECKS,
];

pub fn checks() -> impl Iterator<Item = &'static Check> {
    TABLE.iter().copied().flatten()
}

const TEXT: &[Check] = &[
    Check {
        name: "text",
        run: saved_text,
        samples: &[b"a = \"\xc3\xa9\"\r\nb\rc\n", b"\xff\xfea\0\r\0\n\0=\xd8\0\xde"],
    },
    Check {
        name: "redaction",
        run: redaction,
        samples: &[
            b"key=pw-pw-pw-fuzz1 and pw-pw-pw-pw-fuzz1-more, Bearer abcDEF1234567890abcdef sk-ant-A1234567890123456789",
            b"123456789:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA1 -----BEGIN PRIVATE KEY-----\nAA\n-----END PRIVATE KEY-----",
        ],
    },
];

fn saved_text(bytes: &[u8]) -> Option<()> {
    let decoded = text::decode(bytes);
    assert!(!decoded.contains('\r'));
    let windows = format!("\u{feff}{}", decoded.replace('\n', "\r\n"));
    let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(text::decode(windows.as_bytes()) == decoded && text::decode(&wide) == decoded);
    assert!(text::clip(&decoded, 60).len() <= 60 && !text::line(&decoded, 60).contains(char::is_control));
    Some(())
}

fn redaction(bytes: &[u8]) -> Option<()> {
    let (input, secrets) = (text(bytes), ["pw-pw-pw-fuzz1", "pw-pw-fuzz1-more"]);
    secrets.into_iter().for_each(redact::learn);
    let mut scrubber = redact::Scrubber::default();
    let streamed: String = text_pieces(&input).map(|piece| scrubber.push(piece)).collect();
    assert_eq!(streamed + &scrubber.finish(), redact::scrub_known(&input));
    let clean = redact::scrub(&input);
    assert!(secrets.iter().all(|secret| !clean.contains(secret)));
    assert!(clean == input || clean.contains("[redacted]"));
    Some(())
}
