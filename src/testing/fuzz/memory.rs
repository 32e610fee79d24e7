use jiff::tz::TimeZone;

use super::chunks::{Chunker, LONGEST};
use super::dates::Period;
use super::question::Question;
use super::words;
use crate::testing::fuzz::check::{Check, MARKDOWN, text};
use crate::types::UnixMs;

pub const CHECKS: &[Check] = &[
    Check { name: "passages", run: passages, samples: MARKDOWN },
    Check {
        name: "search-terms", run: terms, samples: &["Where are the Straße cafés? ＡＢ 東京タワー".as_bytes()]
    },
    Check {
        name: "recall-dates",
        run: dates,
        samples: &[
            b"What did we do two days after the 3rd of June 2023?",
            b"the week before we moved to Ana's house",
            b"a few months ago, or last spring, on monday",
            b"since 2024-02-29",
        ],
    },
];

/// Each passage is where it says it is, and only blank space is in none.
fn passages(bytes: &[u8]) -> Option<()> {
    let (mut chunker, mut covered) = (Chunker::new(bytes), 0);
    while let Some(chunk) = chunker.next().ok()? {
        let start = chunk.offset as usize;
        assert!(chunk.bytes.len() <= LONGEST && bytes[start..].starts_with(&chunk.bytes));
        assert!(bytes[covered..start].trim_ascii().is_empty());
        covered = start + chunk.bytes.len();
    }
    assert!(bytes[covered..].trim_ascii().is_empty());
    Some(())
}

/// A text is found by asking for it.
fn terms(bytes: &[u8]) -> Option<()> {
    let (text, mut indexed) = (text(bytes), std::collections::BTreeSet::new());
    words::terms(&text, &mut |term| indexed.extend([term]));
    let asked = words::question(&text.to_ascii_uppercase());
    assert!(asked.is_empty() == indexed.is_empty() && asked.iter().all(|term| indexed.contains(term)));
    Some(())
}

/// No period is empty, and one that goes by an event names it.
fn dates(bytes: &[u8]) -> Option<()> {
    let question = Question::new(&text(bytes), UnixMs(1_743_159_600_000), &TimeZone::UTC);
    match question.period? {
        Period::Days(days) => assert!(!days.is_empty(), "{} to {}", days.start(), days.end()),
        Period::Near(offsets) => assert!(!offsets.is_empty() && !question.event.is_empty()),
    }
    Some(())
}
