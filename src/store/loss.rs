//! What a salvage could not save. It is stored with what was saved, so that no power cut keeps it from the owners.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::pages::Span;
use super::{Kind, Record, Unreadable};

/// Kinds are kept by their numbers.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    spoilt: BTreeMap<u8, u32>,
    /// Kinds of which an unknown number of rows may be missing.
    suspected: BTreeSet<u8>,
    /// Jobs of which only a copy was found that may be out of date.
    pub stray_jobs: Vec<u64>,
}

impl Record for Loss {
    const KIND: Kind = Kind::Loss;
}

impl Loss {
    pub(super) fn count(&mut self, kind: Kind) {
        *self.spoilt.entry(kind as u8).or_default() += 1;
    }

    pub(super) fn suspect(&mut self, span: &Span) {
        let is_there = |number: &u8| Kind::of(&[*number]).is_some_and(|kind| kind.table_name() == span.table);
        self.suspected.extend((0..=u8::MAX).filter(is_there).filter(|number| span.may_hold_kind(*number)));
    }

    pub fn touches(&self, kind: Kind) -> bool {
        self.spoilt.contains_key(&(kind as u8)) || self.suspected.contains(&(kind as u8))
    }

    pub fn is_nothing(&self) -> bool {
        self.spoilt.is_empty() && self.suspected.is_empty()
    }

    /// For the owners.
    pub fn notice(&self) -> String {
        let mut lines = vec!["Some of what I had saved was damaged. I have kept all that is sound.".to_owned()];
        let spoilt = self.spoilt.iter().filter_map(|(kind, count)| Some((Kind::of(&[*kind])?, *count as usize)));
        if !self.spoilt.is_empty() {
            lines.push(format!("Lost: {}.", Unreadable(spoilt.collect())));
        }
        let suspected: BTreeSet<_> =
            self.suspected.iter().filter_map(|kind| Kind::of(&[*kind])).map(Kind::in_words).collect();
        if !suspected.is_empty() {
            lines.push(format!("Some of these may be missing: {}.", Vec::from_iter(suspected).join(", ")));
        }
        if self.is_nothing() {
            lines.push("Nothing is lost.".to_owned());
        }
        if !self.stray_jobs.is_empty() {
            lines.push(format!(
                "I have paused the reminders and schedules that may be out of date ({}). Resume those that you want.",
                self.stray_jobs.len()
            ));
        }
        lines.push("If this happens again, my memory card or disk needs replacing.".to_owned());
        lines.join("\n")
    }
}
