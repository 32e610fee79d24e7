//! Choosing the best chunks of several indexes: by words, by meaning, and by both.

use std::io;

use super::embed;
use super::index::Index;

/// BM25's usual constants: how fast repeats stop counting, and how much length counts against a chunk.
const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;
/// Of a longer question only the rarest terms are used.
const TERMS: usize = 32;
/// The length of each ranking, and so the most hits that a search can give.
pub const CANDIDATES: usize = 50;
/// The share of meaning in a combined score.
const MEANING_WEIGHT: f32 = 0.5;

#[derive(Clone, Copy)]
pub struct Candidate {
    /// Which of the indexes.
    pub collection: usize,
    pub chunk: u32,
    pub score: f32,
}

/// The best so far, best first. Of equals, the one offered later leads: within an index, that is the newer.
#[derive(Default)]
pub struct Ranking(pub Vec<Candidate>);

impl Ranking {
    fn offer(&mut self, candidate: Candidate) {
        if self.0.get(CANDIDATES - 1).is_none_or(|last| last.score <= candidate.score) {
            self.0.insert(self.0.partition_point(|other| other.score > candidate.score), candidate);
            self.0.truncate(CANDIDATES);
        }
    }

    /// A chunk's score on a scale where the best has 1, and what did not make the list has 0.
    fn share(&self, of: &Candidate) -> f32 {
        let Some(found) = self.0.iter().find(|other| (other.collection, other.chunk) == (of.collection, of.chunk))
        else {
            return 0.0;
        };
        let best = self.0.first().map_or(0.0, |best| best.score);
        let floor = self.0.get(CANDIDATES - 1).map_or(0.0, |last| last.score);
        if best > floor { (found.score - floor) / (best - floor) } else { 1.0 }
    }
}

/// BM25 over the indexes as if they were one. A chunk needs only one of the terms.
pub fn by_words(indexes: &[Index], terms: &[u64]) -> io::Result<Ranking> {
    let chunks: f32 = indexes.iter().map(|index| index.chunks() as f32).sum();
    let mean_length = indexes.iter().map(|index| index.length() as f32).sum::<f32>() / chunks;
    let weights = weigh(indexes, terms, chunks)?;
    let mut ranking = Ranking::default();
    for (collection, index) in indexes.iter().enumerate() {
        for table in 0..index.table_count() {
            let mut lists = Vec::new();
            for (term, weight) in &weights {
                let mut postings = index.postings(table, *term);
                lists.push((postings.next()?, postings, weight));
            }
            while let Some(chunk) = lists.iter().filter_map(|(head, ..)| head.map(|head| head.chunk)).min() {
                let mut score = 0.0;
                for (head, postings, weight) in &mut lists {
                    if let Some(posting) = head.filter(|head| head.chunk == chunk) {
                        let count = f32::from(posting.count);
                        let length = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * posting.length() as f32 / mean_length;
                        score += **weight * count / (count + SATURATION * length);
                        *head = postings.next()?;
                    }
                }
                ranking.offer(Candidate { collection, chunk, score });
            }
        }
    }
    Ok(ranking)
}

/// The rarest of the terms that occur at all, each with its inverse document frequency.
fn weigh(indexes: &[Index], terms: &[u64], chunks: f32) -> io::Result<Vec<(u64, f32)>> {
    let mut weights: Vec<(u64, f32)> = Vec::new();
    for term in terms {
        let mut having = 0_u32;
        for index in indexes {
            for table in 0..index.table_count() {
                let mut postings = index.postings(table, *term);
                while postings.next()?.is_some() {
                    having += 1;
                }
            }
        }
        if having > 0 {
            let weight = ((chunks + 1.0) / (having as f32 + 0.5)).ln();
            weights.insert(weights.partition_point(|(_, other)| *other >= weight), (*term, weight));
        }
    }
    weights.truncate(TERMS);
    Ok(weights)
}

pub fn by_meaning(indexes: &[Index], question: &[u8]) -> io::Result<Ranking> {
    let mut ranking = Ranking::default();
    for (collection, index) in indexes.iter().enumerate() {
        index.each_vector(&mut |chunk, vector| {
            let score = embed::similarity(question, vector);
            if score > 0.0 {
                ranking.offer(Candidate { collection, chunk, score });
            }
        })?;
    }
    Ok(ranking)
}

/// A chunk that has no vector yet is judged by its words alone, so that a new note is not at a loss.
pub fn by_both(indexes: &[Index], words: &Ranking, meaning: &Ranking) -> Ranking {
    let mut ranking = Ranking::default();
    for candidate in meaning.0.iter().rev().chain(words.0.iter().rev()) {
        if ranking.0.iter().any(|other| (other.collection, other.chunk) == (candidate.collection, candidate.chunk)) {
            continue;
        }
        let weight = if indexes[candidate.collection].has_vector(candidate.chunk) { MEANING_WEIGHT } else { 0.0 };
        let score = weight * meaning.share(candidate) + (1.0 - weight) * words.share(candidate);
        ranking.offer(Candidate { score, ..*candidate });
    }
    ranking
}
