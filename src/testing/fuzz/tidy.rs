use super::edits;
use crate::testing::fuzz::check::{Check, text};

pub const CHECKS: &[Check] = &[Check {
    name: "tidying-edits",
    run: edited,
    samples: &[b"Here:\n`SET M2: - two`\nDROP M3\nADD M1: - four\nADD M: - b\nEND"],
}];

/// Each line is kept or reported as removed, and none is added unreported.
fn edited(bytes: &[u8]) -> Option<()> {
    let file = "# a\n- b\n- b\n\n- c";
    let edits = edits::parse(&text(bytes), &[('M', file)])?;
    let edits::Edited { lines, added, removed } = edits::apply(file, &edits.iter().collect::<Vec<_>>());
    assert_eq!(lines.len() + removed.len(), file.lines().count() + added.len());
    assert!(file.lines().all(|line| lines.contains(&line) || removed.contains(&line)));
    Some(())
}
