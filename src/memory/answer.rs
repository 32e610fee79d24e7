//! From the chunks that have a question's words to those that answer it: its dates, changed facts, and a second fact.

use std::cmp::Reverse;
use std::io;

use super::dates::{Days, Period};
use super::question::{self, Question, Term};
use super::rank::{self, Candidate, Query, Ranking};
use super::search::Searcher;
use super::words;

/// A chunk that is newer than the best, or shares a name, is preferred if it has this share of its score.
const RIVAL: f32 = 0.5;
/// So many chunks are read to date an event.
const MENTIONS: usize = 12;
/// With one of these, people tell of an event when it happens.
const FRESH: [&str; 5] = ["today", "yesterday", "just ", "this morning", "tonight"];
/// So many of the best chunk's names lead on to a second one, each with this weight.
const NAMES: usize = 8;
const NAME_WEIGHT: f32 = 0.5;

impl Searcher {
    pub fn rank(&self, question: &Question, with_neighbours: bool) -> io::Result<Ranking> {
        let (days, event) = self.period(question)?;
        let query = Query { terms: &question.terms, days: days.as_ref(), with_neighbours };
        let of_days = query.days.filter(|_| !question.has_topic()).map(|days| rank::by_days(&self.sources, days));
        let mut ranking = match of_days {
            Some(ranking) if !ranking.best.is_empty() => ranking,
            _ => rank::by_words(&self.sources, query)?,
        };
        if days.is_none() {
            self.put_newest_first(&mut ranking);
        }
        for more in self.second_fact(&ranking, query)?.into_iter().chain(event) {
            ranking.promote(more, 2);
        }
        Ok(ranking)
    }

    /// The days that the question names, and the chunk that dates the event by which it does.
    fn period(&self, question: &Question) -> io::Result<(Option<Days>, Option<Candidate>)> {
        let offsets = match &question.period {
            Some(Period::Near(offsets)) => offsets,
            Some(Period::Days(days)) => return Ok((Some(days.clone()), None)),
            None => return Ok((None, None)),
        };
        let terms: Vec<_> =
            words::question(&question.event).into_iter().map(|hash| Term { hash, weight: 1.0 }).collect();
        let mentions = rank::by_words(&self.sources, Query { terms: &terms, days: None, with_neighbours: false })?.best;
        let last_word = question.event.rsplit(' ').next().unwrap_or_default();
        let mut best = None;
        for mention in mentions.iter().filter(|mention| mention.has == mentions[0].has).take(MENTIONS) {
            let said = self.passage(mention)?.map(|hit| hit.snippet.to_lowercase()).unwrap_or_default();
            // "We move in May" has the stem too, and "since we moved" comes later.
            let is_fresh = FRESH.iter().any(|word| said.contains(word));
            let fit = (said.contains(last_word), is_fresh, said.contains(&question.event), Reverse(mention.day));
            if best.is_none_or(|(other, _)| fit > other) {
                best = Some((fit, *mention));
            }
        }
        let event = best.map(|(_, event)| event);
        Ok((event.map(|event| event.day.plus(*offsets.start())..=event.day.plus(*offsets.end())), event))
    }

    /// A fact may have changed since it was best put.
    fn put_newest_first(&self, ranking: &mut Ranking) {
        let Some(&best) = ranking.best.first() else { return };
        let (wanted, mut newest) = (best.has & ranking.topics(), best);
        for rival in ranking.best.iter().filter(|it| it.has & wanted == wanted && it.score >= RIVAL * best.score) {
            let is_in_order = rival.source == newest.source && self.sources[rival.source].past.is_some();
            if rival.day > newest.day || is_in_order && rival.chunk > newest.chunk {
                newest = *rival;
            }
        }
        if wanted != 0 {
            ranking.promote(newest, 0);
        }
    }

    /// The best chunk for the words that the first lacks, by preference one that shares a name with it. That serves a
    /// question of two halves, and one like "my dentist's number", where one chunk names her and another has it.
    fn second_fact(&self, ranking: &Ranking, query: Query) -> io::Result<Option<Candidate>> {
        let Some(best) = ranking.best.first() else { return Ok(None) };
        let lacking =
            ranking.terms.iter().enumerate().filter(|(bit, term)| term.is_topic() && best.has >> bit & 1 == 0);
        let mut terms: Vec<Term> = lacking.map(|(_, term)| *term).collect();
        if terms.is_empty() {
            return Ok(None);
        }
        let (most, said) = (terms.len() + NAMES, self.passage(best)?.map(|hit| hit.snippet).unwrap_or_default());
        for name in said.split_whitespace().filter(|word| word.starts_with(char::is_uppercase) && !word.ends_with(':'))
        {
            words::split(name, &mut |word| {
                let hash = words::term(word);
                let is_new = query.terms.iter().chain(&terms).all(|term| term.hash != hash);
                if is_new && terms.len() < most && question::is_topic(word) {
                    terms.push(Term { hash, weight: NAME_WEIGHT });
                }
            });
        }
        let second = rank::by_words(&self.sources, Query { terms: &terms, with_neighbours: false, ..query })?;
        let topics = second.topics();
        let mut fitting = second.best.iter().filter(|candidate| candidate.has & topics != 0);
        let Some(first) = fitting.clone().next() else { return Ok(None) };
        Ok(Some(*fitting.find(|it| it.has & !topics != 0 && it.score >= RIVAL * first.score).unwrap_or(first)))
    }
}
