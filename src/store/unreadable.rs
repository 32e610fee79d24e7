//! Rows that a read had to pass over. They stay in the file, and the owners are told.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Key, Kind};

/// Counting stops here, for each kind.
const MOST_COUNTED: usize = 1000;

/// How many rows of each kind. It is shown as `waiting messages (2), schedules (1)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreadable(pub BTreeMap<Kind, usize>);

impl Unreadable {
    /// For the owners.
    pub fn notice(&self) -> String {
        format!(
            "I cannot read some of what I had saved, and am going on without it: {self}. If I was put back to an \
             older version, updating again brings it back."
        )
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = BTreeMap::<_, usize>::new();
        self.0.iter().for_each(|(kind, count)| *counts.entry(kind.in_words()).or_default() += count);
        let shown = counts.iter().map(|(words, count)| match *count {
            MOST_COUNTED.. => format!("{words} ({count} or more)"),
            _ => format!("{words} ({count})"),
        });
        f.write_str(&shown.collect::<Vec<_>>().join(", "))
    }
}

/// A row counts once, however often it is read.
#[derive(Default)]
pub(super) struct PassedOver {
    rows: BTreeMap<Kind, BTreeSet<Key>>,
    untold: BTreeMap<Kind, usize>,
}

impl PassedOver {
    pub fn note(&mut self, kind: Kind, key: &Key, version: Option<u8>) {
        let rows = self.rows.entry(kind).or_default();
        if rows.len() < MOST_COUNTED && rows.insert(key.clone()) {
            tracing::error!(?kind, version, "passed over a stored record that this version cannot read");
            *self.untold.entry(kind).or_default() += 1;
        }
    }

    pub fn take(&mut self) -> Option<Unreadable> {
        (!self.untold.is_empty()).then(|| Unreadable(std::mem::take(&mut self.untold)))
    }

    pub fn all(&self) -> Option<Unreadable> {
        (!self.rows.is_empty()).then(|| Unreadable(self.rows.iter().map(|(kind, rows)| (*kind, rows.len())).collect()))
    }
}
