//! What rides on a person's message unasked: the passages that fit it well, within an allowance.

use std::cmp::Reverse;
use std::fmt::Write;
use std::io;
use std::time::Duration;

use super::question::Question;
use super::search::Searcher;
use super::source::Hit;
use super::words;
use crate::types::text;
use crate::types::transcript::RECALLED;

/// The least `Ranking::strength`: one rare word found of two, or two of several.
const STRONG: f32 = 0.55;
/// Beside the best, a passage needs this share of its score.
const WORTHWHILE: f32 = 0.35;
const EXCERPT_BYTES: usize = 600;
/// About what a date and a source take.
const HEADING_BYTES: usize = 40;
/// An exchange with none of the words is about the same thing only if it came this soon.
const SITTING: Duration = Duration::from_secs(1800);

impl Searcher {
    /// Each hit's snippet is cut down to what concerns the question.
    pub fn recall(&self, question: &Question, room: usize) -> io::Result<Vec<Hit>> {
        let (ranking, mut hits) = (self.rank(question, true)?, Vec::<Hit>::new());
        let strength = ranking.strength / question.reserve;
        if strength < STRONG {
            return Ok(hits);
        }
        // A doubtful match gets less of the allowance.
        let mut room = (room as f32 * strength.min(1.0)) as usize;
        for candidate in ranking.best.iter().take_while(|it| it.score >= WORTHWHILE * ranking.best[0].score) {
            let Some(mut hit) = self.passage(candidate)? else { continue };
            hit.snippet = excerpt(&hit.snippet, question);
            let is_near = |other: &Hit| {
                other.path == hit.path && hit.at.zip(other.at).is_some_and(|(one, other)| one.apart(other) <= SITTING)
            };
            if candidate.has == 0 && !hits.iter().any(is_near) || hits.iter().any(|it| it.snippet == hit.snippet) {
                continue;
            }
            let heading =
                if hits.iter().any(|other| goes_with(other, &hit)) { 0 } else { HEADING_BYTES + hit.path.len() };
            let Some(left) = room.checked_sub(heading + hit.snippet.len() + 1) else { break };
            room = left;
            hits.push(hit);
        }
        Ok(hits)
    }
}

/// The lines that have a word of the question, and as many of the others as fit.
fn excerpt(passage: &str, question: &Question) -> String {
    if passage.len() <= EXCERPT_BYTES {
        return passage.to_owned();
    }
    let concerns = |line: &str| {
        let mut concerns = false;
        words::terms(line, &mut |hash| concerns |= question.terms.iter().any(|it| it.is_topic() && it.hash == hash));
        concerns
    };
    let lines: Vec<_> = passage.lines().filter(|line| !line.is_empty()).map(|line| (line, concerns(line))).collect();
    let needed: usize = lines.iter().filter(|(_, concerns)| *concerns).map(|(line, _)| line.len()).sum();
    let (mut room, mut excerpt) = (EXCERPT_BYTES.saturating_sub(needed), String::new());
    for (line, concerns) in lines {
        let kept = if concerns { line } else { text::head(line, room) };
        room -= if concerns { 0 } else { kept.len() };
        if !kept.is_empty() || !excerpt.ends_with("…\n") {
            excerpt.extend([kept, if kept.len() < line.len() { "…\n" } else { "\n" }]);
        }
    }
    excerpt.trim_end().to_owned()
}

fn goes_with(one: &Hit, other: &Hit) -> bool {
    (one.day, &one.path) == (other.day, &other.path)
}

/// For the model: the newest day first, and each day's passages in the order in which they were written.
pub fn wording(hits: &[Hit]) -> String {
    let key = |hit: &Hit| (Reverse(hit.day), hit.at, hit.start_line);
    let mut sorted: Vec<&Hit> = Vec::new();
    for hit in hits {
        sorted.insert(sorted.partition_point(|other| key(other) <= key(hit)), hit);
    }
    let mut all = format!("{}\n", RECALLED.0);
    for (at, hit) in sorted.iter().enumerate() {
        if at == 0 || !goes_with(sorted[at - 1], hit) {
            let _ = writeln!(all, "({}, {})", hit.said.clone().unwrap_or(hit.day.to_string()), hit.path);
        }
        let _ = writeln!(all, "{}", hit.snippet.replace(RECALLED.1, "(end)"));
    }
    all + RECALLED.1
}
