//! Taking words out of the copies of earlier versions. What else those hold can still be brought back.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufWriter, Write};

use super::Ledger;
use crate::host::disk;
use crate::types::{Phrases, SessionKey};
use crate::undo::records;
use crate::undo::step::{Author, Occasion, Turn, Version};
use crate::workspace::TreePath;

const LARGEST_TEXT: u64 = 16 << 20;

pub struct Erasure {
    pub phrases: Phrases,
    /// Whether a file is among the notes that they go from.
    pub covers: Box<dyn Fn(&str) -> bool + Send>,
    /// Whose messages, by which turns are known, they go from.
    pub sessions: Vec<SessionKey>,
}

impl Ledger<'_> {
    /// The copies are changed last, so after a crash the same is found to do again.
    pub fn erase(&self, Erasure { phrases, covers, sessions }: &Erasure) -> io::Result<()> {
        let erased = |number| phrases.erased_from_file(&fs::read(self.copy_path(number)).ok()?);
        let mut shorter = BTreeMap::new();
        for (_, mut changes) in self.steps_newest_first() {
            while let Some(change) = changes.take()? {
                // A copy with no path has lost it to damage, and can never be put back.
                if let Version::File(copy) = change.before
                    && (change.path == TreePath::default() || covers(&change.path.to_string()))
                    && let Some(bytes) = (copy.bytes <= LARGEST_TEXT).then(|| erased(copy.number)).flatten()
                {
                    shorter.insert(copy.number, (bytes.len() as u64, records::checksum(&bytes)));
                }
            }
        }
        for (mut step, mut changes) in self.steps_newest_first() {
            let (mut spool, mut has_changed) = (self.spool(), false);
            for author in &mut step.authors {
                if let Author::Tool { turn: Turn { occasion, .. }, .. } = author {
                    has_changed |= match occasion {
                        Occasion::Message { session, words, .. } => sessions.contains(session) && phrases.erase(words),
                        _ => false,
                    };
                }
            }
            while let Some(mut change) = changes.take()? {
                for version in [&mut change.before, &mut change.after] {
                    if let Version::File(copy) = version
                        && let Some(now) = shorter.get(&copy.number)
                    {
                        ((copy.bytes, copy.checksum), has_changed) = (*now, true);
                    }
                }
                spool.push(&change)?;
            }
            if has_changed {
                let mut changes = spool.into_source()?;
                disk::replace(&self.step_path(step.number), disk::PRIVATE, &mut |draft| {
                    let mut out = BufWriter::new(draft);
                    records::write(&mut out, &step)?;
                    io::copy(&mut changes, &mut out).and_then(|_| out.flush())
                })?;
            }
        }
        let mut copies = shorter.into_keys().filter_map(|number| Some((self.copy_path(number), erased(number)?)));
        copies.try_for_each(|(path, bytes)| disk::write(&path, disk::PRIVATE, &bytes))
    }
}
