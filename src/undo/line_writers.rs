//! Which lines of a file a tool call may have written. The record has them whatever the call was, and after a crash too.

use std::collections::BTreeSet;

use super::diff;
use super::ledger::Ledger;
use super::plan::bytes_of;
use super::step::{Author, Version};
use crate::types::text;
use crate::workspace::TreePath;

/// By their fingerprints.
pub struct LineWriters {
    by_tools: BTreeSet<u64>,
    by_others: BTreeSet<u64>,
    /// Whether a line of which there is no record can be trusted not to be a tool's.
    is_complete: bool,
}

impl LineWriters {
    pub(super) fn of(ledger: &Ledger, path: &TreePath) -> Self {
        let is_complete = ledger.head.first_step == 1 && ledger.newest_lost_step().is_none();
        let mut writers = Self { by_tools: BTreeSet::new(), by_others: BTreeSet::new(), is_complete };
        for (step, mut changes) in ledger.steps_newest_first() {
            let mut changes = std::iter::from_fn(|| changes.take_if(|change| change.path <= *path).ok()?);
            let Some(change) = changes.find(|change| change.path == *path) else { continue };
            let suspects = || change.suspects.among(&step.authors).map(|(_, author)| author);
            let is_tools = suspects().any(|author| matches!(author, Author::Tool { .. }));
            let [before, after] = [&change.before, &change.after].map(|version| match version {
                Version::Absent => Some(String::new()),
                _ => bytes_of(ledger, version).map(|bytes| text::decode(&bytes)),
            });
            writers.is_complete &= after.is_some() || !is_tools;
            // If what was there before is not known, a tool is taken to have written it all, and a person none of it.
            let lines = match &before {
                _ if is_tools => &mut writers.by_tools,
                Some(_) if suspects().all(|author| matches!(author, Author::Other)) => &mut writers.by_others,
                _ => continue,
            };
            let (before, after) = (before.unwrap_or_default(), after.unwrap_or_default());
            let [_, added] = diff::changed_lines(&before, &after);
            lines.extend(added.iter().map(|line| text::fingerprint(line.trim())));
        }
        writers
    }

    pub fn is_no_tools(&self, line: &str) -> bool {
        let line = text::fingerprint(line.trim());
        !self.by_tools.contains(&line) && (self.is_complete || self.by_others.contains(&line))
    }
}
