//! Choosing the best chunks of several indexes: by words, by meaning, and by both.

use std::io;

use super::dates::{Day, Days};
use super::embed;
use super::question::Term;
use super::source::Source;

/// BM25's usual constants: how fast repeats stop counting, and how much length counts against a chunk.
const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;
/// A word's rarity is judged as if there were so many more chunks without it, or a young store would have no rare ones.
const UNSEEN_CHUNKS: f32 = 200.0;
/// What a word counts for if only the exchange before has it, or the one after: talk goes on without naming its subject.
const FROM_BEFORE: f32 = 0.7;
const FROM_AFTER: f32 = 0.5;
/// A word in a long chunk is still this much of a reason to recall it.
const LEAST_EVIDENCE: f32 = 0.85;
/// For a chunk of the days that a question names, and of the week after them, in which people tell what happened.
const IN_PERIOD: f32 = 2.5;
const SOON_AFTER: f32 = 1.8;
/// Of a longer question only the rarest terms are used.
const TERMS: usize = 32;
/// The length of each ranking, and so the most hits that a search can give.
const CANDIDATES: usize = 50;
/// The share of meaning in a combined score.
const MEANING_WEIGHT: f32 = 0.5;

#[derive(Clone, Copy, Default)]
pub struct Candidate {
    /// Which of the sources.
    pub source: usize,
    pub chunk: u32,
    pub day: Day,
    pub score: f32,
    /// A bit for each of the ranking's terms that the chunk itself has.
    pub has: u32,
}

impl Candidate {
    pub fn is(&self, other: &Self) -> bool {
        (self.source, self.chunk) == (other.source, other.chunk)
    }
}

#[derive(Default)]
pub struct Ranking {
    /// Best first. Of equals, the one offered later leads: within an index, that is the newer.
    pub best: Vec<Candidate>,
    /// Those that occur at all.
    pub terms: Vec<Term>,
    /// How well any chunk fits, on a scale that does not depend on the others: about 1 for a question of one rare
    /// word that is found, more for several, and less for each word that is not.
    pub strength: f32,
}

impl Ranking {
    fn offer(&mut self, candidate: Candidate) {
        if self.best.get(CANDIDATES - 1).is_none_or(|last| last.score <= candidate.score) {
            self.best.insert(self.best.partition_point(|other| other.score > candidate.score), candidate);
            self.best.truncate(CANDIDATES);
        }
    }

    /// Gives a chunk this place, and the score that goes with it, unless it has a better one.
    pub fn promote(&mut self, candidate: Candidate, place: usize) {
        let place = place.min(self.best.len());
        if !self.best[..place].iter().any(|other| other.is(&candidate)) {
            let score = self.best[..self.best.len().min(place + 1)].last().unwrap_or(&candidate).score;
            self.best.retain(|other| !other.is(&candidate));
            self.best.insert(place, Candidate { score, ..candidate });
        }
    }

    /// The bits of the terms that say what the question is about.
    pub fn topics(&self) -> u32 {
        self.terms.iter().enumerate().map(|(bit, term)| u32::from(term.is_topic()) << bit).sum()
    }

    /// A chunk's score on a scale where the best has 1, and what did not make the list has 0.
    fn share(&self, of: &Candidate) -> f32 {
        let Some(found) = self.best.iter().find(|other| other.is(of)) else { return 0.0 };
        let best = self.best.first().map_or(0.0, |best| best.score);
        let floor = self.best.get(CANDIDATES - 1).map_or(0.0, |last| last.score);
        if best > floor { (found.score - floor) / (best - floor) } else { 1.0 }
    }
}

/// What is looked for.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub terms: &'a [Term],
    pub days: Option<&'a Days>,
    /// Whether an exchange with none of the terms counts, if it is next to one that has some.
    pub with_neighbours: bool,
}

impl Query<'_> {
    fn factor(&self, day: Day) -> f32 {
        match self.days {
            Some(days) if days.contains(&day) => IN_PERIOD,
            Some(days) if (*days.end()..=days.end().plus(7)).contains(&day) => SOON_AFTER,
            _ => 1.0,
        }
    }
}

/// How much a chunk has of each term: 1 for once in a chunk of the usual length.
#[derive(Clone, Copy, Default)]
struct Row {
    chunk: u32,
    day: Day,
    has: u32,
    amounts: [f32; TERMS],
}

/// Takes one source's chunks in order, and scores each when the next has come.
struct Scorer<'a> {
    query: Query<'a>,
    source: (usize, &'a Source),
    rarities: &'a [f32],
    ranking: &'a mut Ranking,
    rows: [Row; 2],
}

impl Scorer<'_> {
    /// Adds empty rows for the two chunks after the last, which see it scored, and for the one before `chunk`.
    fn skip_to(&mut self, chunk: u32) {
        let last = self.rows[1].chunk;
        for empty in [last.saturating_add(1), last.saturating_add(2), chunk.saturating_sub(1)] {
            if self.rows[1].chunk < empty && empty < chunk {
                self.add(Row { chunk: empty, day: self.source.1.index.day_of(empty), ..Row::default() });
            }
        }
    }

    fn add(&mut self, after: Row) {
        let ([before, row], (number, source)) = (&self.rows, self.source);
        let (chunk, day) = (row.chunk, row.day);
        let lends = |other: &Row, share: f32| {
            let is_next = other.chunk.abs_diff(chunk) == 1 && other.has != 0;
            if is_next && source.past.is_some() && other.day == day && source.shows(other.chunk, day) {
                share
            } else {
                0.0
            }
        };
        let (from_before, from_after) = (lends(before, FROM_BEFORE), lends(&after, FROM_AFTER));
        let counts = row.has != 0 || self.query.with_neighbours && from_before + from_after > 0.0;
        if counts && source.shows(chunk, day) {
            let (mut score, mut evidence) = (0.0, 0.0);
            for (at, (term, rarity)) in self.ranking.terms.iter().zip(self.rarities).enumerate() {
                let lent = (from_before * before.amounts[at]).max(from_after * after.amounts[at]);
                let amount = row.amounts[at].max(lent);
                score += term.weight * rarity * amount;
                if term.is_topic() {
                    evidence += rarity * if row.amounts[at] > 0.0 { amount.max(LEAST_EVIDENCE) } else { amount };
                }
            }
            self.ranking.strength = self.ranking.strength.max(evidence);
            let score = score * self.query.factor(day);
            self.ranking.offer(Candidate { source: number, chunk, day, score, has: row.has });
        }
        self.rows = [self.rows[1], after];
    }
}

/// BM25 over the sources as if they were one. A chunk needs only one of the terms.
pub fn by_words(sources: &[Source], query: Query) -> io::Result<Ranking> {
    let chunks: f32 = sources.iter().map(|source| source.index.chunks() as f32).sum();
    let mean_length = sources.iter().map(|source| source.index.length() as f32).sum::<f32>() / chunks;
    let (mut ranking, mut rarities, mut asked) = (Ranking::default(), Vec::new(), 0.0_f32);
    for term in query.terms {
        let (having, all) = (count_having(sources, term.hash)?, chunks + UNSEEN_CHUNKS);
        let rarity = ((all + 1.0) / (having as f32 + 0.5)).ln() / all.ln();
        asked += if term.is_topic() { rarity.min(1.0) } else { 0.0 };
        if having > 0 {
            let place = rarities.partition_point(|other| *other >= rarity);
            rarities.insert(place, rarity);
            ranking.terms.insert(place, *term);
        }
    }
    ranking.terms.truncate(TERMS);
    let terms = ranking.terms.clone();
    for (number, source) in sources.iter().enumerate() {
        let (index, rows) = (&source.index, [Row { day: source.index.day_of(0), ..Row::default() }; 2]);
        let mut scorer = Scorer { query, source: (number, source), rarities: &rarities, ranking: &mut ranking, rows };
        for table in 0..index.table_count() {
            let mut lists = Vec::new();
            for term in &terms {
                let mut postings = index.postings(table, term.hash);
                lists.push((postings.next()?, postings));
            }
            while let Some(chunk) = lists.iter().filter_map(|(head, _)| head.map(|head| head.chunk)).min() {
                let mut row = Row { chunk, day: index.day_of(chunk), ..Row::default() };
                for (at, (head, postings)) in lists.iter_mut().enumerate() {
                    if let Some(posting) = head.filter(|head| head.chunk == chunk) {
                        let count = f32::from(posting.count);
                        let length = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * posting.length() as f32 / mean_length;
                        row.amounts[at] = (1.0 + SATURATION) * count / (count + SATURATION * length);
                        row.has |= 1 << at;
                        *head = postings.next()?;
                    }
                }
                scorer.skip_to(chunk);
                scorer.add(row);
            }
        }
        scorer.skip_to(u32::MAX);
    }
    ranking.strength /= asked.max(1.0).sqrt();
    Ok(ranking)
}

fn count_having(sources: &[Source], term: u64) -> io::Result<u32> {
    let mut having = 0;
    for Source { index, .. } in sources {
        for table in 0..index.table_count() {
            let mut postings = index.postings(table, term);
            while postings.next()?.is_some() {
                having += 1;
            }
        }
    }
    Ok(having)
}

/// All that is of these days, the newest first.
pub fn by_days(sources: &[Source], days: &Days) -> Ranking {
    let mut ranking = Ranking::default();
    for (number, source) in sources.iter().enumerate() {
        for (chunks, day) in source.index.days().filter(|(_, day)| days.contains(day)) {
            for chunk in chunks.filter(|chunk| source.index.has(*chunk) && source.shows(*chunk, day)) {
                ranking.offer(Candidate { source: number, chunk, day, score: day.0.max(1) as f32, has: 1 });
                ranking.strength = 1.0;
            }
        }
    }
    ranking
}

pub fn by_meaning(sources: &[Source], question: &[u8]) -> io::Result<Ranking> {
    let mut ranking = Ranking::default();
    for (number, source) in sources.iter().enumerate() {
        source.index.each_vector(&mut |chunk, vector| {
            let (score, day) = (embed::similarity(question, vector), source.index.day_of(chunk));
            if score > 0.0 && source.shows(chunk, day) {
                ranking.offer(Candidate { source: number, chunk, day, score, has: 0 });
            }
        })?;
    }
    Ok(ranking)
}

/// A chunk that has no vector yet is judged by its words alone, so that a new note is not at a loss.
pub fn by_both(sources: &[Source], words: &Ranking, meaning: &Ranking) -> Ranking {
    let mut ranking = Ranking::default();
    for candidate in meaning.best.iter().rev().chain(words.best.iter().rev()) {
        if ranking.best.iter().any(|other| other.is(candidate)) {
            continue;
        }
        let weight = if sources[candidate.source].index.has_vector(candidate.chunk) { MEANING_WEIGHT } else { 0.0 };
        let score = weight * meaning.share(candidate) + (1.0 - weight) * words.share(candidate);
        ranking.offer(Candidate { score, ..*candidate });
    }
    ranking
}
