//! The assistant's offers that an owner has not taken, so that none is made again, even in other words.

use serde::{Deserialize, Serialize};

use super::slug;
use crate::store::{Key, Kind, Record, Store};
use crate::types::text;

const MOST_KEPT: usize = 50;
const MOST_WORDS: usize = 200;
/// Shorter words say little about a subject.
const SHORTEST_WORD: usize = 4;

/// What an offer is about.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Gist {
    pub name: String,
    pub description: String,
    /// Another fix to the same skill is another offer.
    is_fix: bool,
    /// Fingerprints of its words, or of those that a fix adds.
    words: Vec<u32>,
}

impl Gist {
    /// `replaced` is empty for a new skill.
    pub(super) fn new(name: &str, description: &str, manifest: &str, replaced: &str) -> Self {
        let known = words(&format!("name description metadata {name} {replaced}"));
        let mut words = words(manifest);
        words.retain(|word| known.binary_search(word).is_err());
        words.truncate(MOST_WORDS);
        Self { name: slug(name), description: text::line(description, 150), is_fix: !replaced.is_empty(), words }
    }

    fn resembles(&self, other: &Self) -> bool {
        let shared = self.words.iter().filter(|word| other.words.contains(word)).count();
        let is_alike = shared * 4 >= self.words.len() + other.words.len();
        is_alike || self.name == other.name && !self.is_fix && !other.is_fix
    }
}

/// Sorted, each once.
fn words(text: &str) -> Vec<u32> {
    let text = text.to_lowercase();
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() >= SHORTEST_WORD);
    let words: std::collections::BTreeSet<u64> = words.map(|word| text::fingerprint(word) >> 32).collect();
    words.into_iter().map(|word| word as u32).collect()
}

/// Oldest first.
#[derive(Default, Serialize, Deserialize)]
pub struct PassedOver(pub Vec<Gist>);

impl Record for PassedOver {
    const KIND: Kind = Kind::PassedOver;
}

impl PassedOver {
    pub fn load(store: &Store) -> Self {
        store.get(&Key::default()).ok().flatten().unwrap_or_default()
    }

    pub fn has(&self, offer: &Gist) -> bool {
        self.0.iter().any(|earlier| earlier.resembles(offer))
    }

    pub fn set(&mut self, offer: &Gist, is_passed_over: bool) {
        self.0.retain(|earlier| earlier != offer);
        self.0.extend(is_passed_over.then(|| offer.clone()));
        self.0.drain(..self.0.len().saturating_sub(MOST_KEPT));
    }

    /// A line for each.
    pub fn listed(&self) -> Vec<String> {
        let line = |it: &Gist| format!("- {}{}: {}", if it.is_fix { "a fix to " } else { "" }, it.name, it.description);
        self.0.iter().map(line).collect()
    }
}
