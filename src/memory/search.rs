//! The sources that one caller may see, and searching and reading them. Everything here blocks.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;

use super::collection::DOCUMENT_BYTES;
use super::embed::{BATCH, Embedder};
use super::index::Index;
use super::question::Question;
use super::rank::{self, Candidate, Ranking};
use super::source::{Hit, Source};
use super::{CONVERSATIONS, MemoryError};
use crate::types::{redact, text};

/// How long one search may spend on new text, and on new vectors. The rest waits.
const INDEXING: Duration = Duration::from_secs(20);
const EMBEDDING: Duration = Duration::from_secs(4);
/// Recall writes no index until about so many words wait for it. It reads them again each time instead.
pub const UNWRITTEN_TERMS: usize = 2000;

/// The outcome of a search, and the state that it left the indexes in.
#[derive(Default)]
pub struct Findings {
    pub hits: Vec<Hit>,
    /// Sentences on what could not be searched, or not in full.
    pub warnings: Vec<String>,
    pub passages: u64,
    pub index_bytes: u64,
    /// Whether there was more to index than there was time for.
    pub unfinished: bool,
}

pub struct Searcher {
    pub sources: Vec<Source>,
    pub zone: TimeZone,
    pub findings: Findings,
}

impl Searcher {
    /// Brings the indexes up to date, leaving up to `unwritten` terms in memory, and then does `work`.
    pub fn run(&mut self, unwritten: usize, work: &mut dyn FnMut(&mut Self) -> io::Result<()>) -> io::Result<()> {
        let warned = self.findings.warnings.len();
        loop {
            let outcome = self.catch_up(unwritten).and_then(|()| self.admit()).and_then(|()| work(self));
            // A new index that reads back wrong means a failing disk, which another try would not mend.
            let is_mendable = |index: &Index| index.is_damaged() && !index.was_cleared();
            if !self.sources.iter().any(|source| is_mendable(&source.index)) {
                return outcome;
            }
            tracing::warn!("a search index is damaged, and is being rebuilt");
            self.findings.warnings.truncate(warned);
            for Source { index, .. } in &mut self.sources {
                if is_mendable(index) { index.clear()? } else { index.roll_back() }
            }
        }
    }

    fn catch_up(&mut self, most_unwritten: usize) -> io::Result<()> {
        let (deadline, mut unwritten, mut written) = (Instant::now() + INDEXING, 0_usize, 0);
        let Self { sources, findings, .. } = self;
        for at in 0..sources.len() {
            let Source { collection, index, .. } = &mut sources[at];
            let mut outcome = index.update(collection.as_ref(), deadline);
            if collection.is_watched() {
                outcome = outcome.and_then(|backlog| index.commit().map(|()| backlog));
            }
            unwritten = unwritten.saturating_add(index.unwritten());
            let backlog = sources[at].recover(outcome, findings)?.unwrap_or_default();
            if let Some((name, error)) = backlog.unreadable {
                findings.warnings.push(format!("Could not read {name}: {error}."));
            }
            if backlog.waiting > 0 {
                let (waiting, label) = (backlog.waiting, sources[at].name());
                findings.unfinished = true;
                findings
                    .warnings
                    .push(format!("{waiting} files of {label} are not indexed yet; each search adds more."));
            }
            while unwritten >= most_unwritten && written <= at {
                let outcome = sources[written].index.commit();
                sources[written].recover(outcome, findings)?;
                written += 1;
            }
        }
        sources[written..].iter_mut().try_for_each(|source| source.index.hold())
    }

    /// Drops the groups that the reader never wrote in, and ends the others where they may have left.
    fn admit(&mut self) -> io::Result<()> {
        let mut heard = Vec::new();
        for source in &self.sources {
            for member in source.past.iter().flat_map(|past| &past.member) {
                heard.extend(source.last_heard(&member.id)?.map(|day| (member.group.clone(), day)));
            }
        }
        self.sources.retain_mut(|source| {
            let Some(member) = source.past.as_ref().and_then(|past| past.member.as_ref()) else { return true };
            let last = heard.iter().filter(|(group, _)| *group == member.group).map(|(_, day)| *day).max();
            last.map(|last| source.until = last.plus(member.quiet_days)).is_some()
        });
        Ok(())
    }

    pub fn passage(&self, candidate: &Candidate) -> io::Result<Option<Hit>> {
        self.sources[candidate.source].passage(candidate.chunk, &self.zone)
    }

    /// Finds the best `limit` passages.
    pub fn search(&mut self, question: &Question, limit: usize, embedder: Option<&Embedder>) -> io::Result<()> {
        let mut ranking = self.rank(question, false)?;
        if let Some(embedder) = embedder
            && let Some(meaning) = self.by_meaning(embedder, &question.text)?
        {
            ranking = rank::by_both(&self.sources, &ranking, &meaning);
        }
        let (mut hits, mut best) = (Vec::new(), None);
        for candidate in &ranking.best {
            if hits.len() >= limit {
                break;
            }
            if let Some(hit) = self.passage(candidate)? {
                let score = candidate.score / best.get_or_insert(candidate.score).max(f32::MIN_POSITIVE);
                hits.push(Hit { score: (f64::from(score) * 100.0).round() / 100.0, ..hit });
            }
        }
        self.findings.hits = hits;
        self.findings.passages = self.sources.iter().map(|source| u64::from(source.index.chunks())).sum();
        self.findings.index_bytes = self.sources.iter().map(|source| source.index.bytes()).sum();
        Ok(())
    }

    /// `None`, with a warning, if the endpoint fails.
    fn by_meaning(&mut self, embedder: &Embedder, question: &str) -> io::Result<Option<Ranking>> {
        let (Self { sources, findings, zone }, model) = (self, &embedder.model);
        // Even with nothing to look for, one vector shows that the endpoint works and how long its vectors are.
        let vector = match embedder.embed(&[if question.is_empty() { "?" } else { question }.to_owned()]) {
            Ok(mut vectors) => vectors.pop().unwrap_or_default(),
            Err(error) => {
                findings.warnings.push(format!("Searched by words only, since {model} failed: {error}."));
                return Ok(None);
            }
        };
        let deadline = Instant::now() + EMBEDDING;
        let maker = format!("{model} {}", vector.len());
        let mut failure = None;
        for source in sources.iter_mut() {
            source.index.use_model(&maker);
            if failure.is_none() {
                let outcome = add_vectors(embedder, source, zone, deadline);
                failure = source.recover(outcome, findings)?.unwrap_or_else(|| Some("they cannot be stored".into()));
                source.index.use_model(&maker);
            }
        }
        let missing: u32 = sources.iter().map(|source| source.index.count_without_vector()).sum();
        if missing > 0 {
            findings.unfinished |= failure.is_none();
            let why = failure.unwrap_or_else(|| "each search adds more, and `peaclaw memory index` adds all".into());
            findings.warnings.push(format!("{missing} passages have no vector from {model} yet: {why}."));
        }
        if question.is_empty() { Ok(None) } else { rank::by_meaning(sources, &vector).map(Some) }
    }

    /// Each conversation's name, and the newest page of it that the reader may see.
    pub fn list_conversations(&self) -> io::Result<String> {
        let mut list = String::new();
        for source in self.sources.iter().filter(|source| source.past.is_some()) {
            let newest = source.index.days().filter(|(_, day)| *day <= source.until).last();
            let chunk = newest.and_then(|(mut chunks, _)| chunks.rfind(|chunk| source.index.has(*chunk)));
            if let Some(Some(hit)) = chunk.map(|chunk| source.passage(chunk, &self.zone)).transpose()? {
                let _ = writeln!(list, "{}, {}", hit.path, hit.said.unwrap_or_default());
            }
        }
        Ok(if list.is_empty() { "There are none yet.".into() } else { format!("The newest page of each:\n{list}") })
    }

    /// Lines of a document from the line `from` on, in about `room` bytes, and how to go on if there are more.
    pub fn read(&self, path: &str, from: u32, lines: u32, room: usize) -> Result<String, MemoryError> {
        if path.trim_end_matches('/') == CONVERSATIONS {
            return Ok(text::clip(&self.list_conversations()?, room));
        }
        let holds = |source: &Source| path.strip_prefix(&source.prefix).filter(|name| source.collection.holds(name));
        let found = self.sources.iter().find_map(|source| Some((source, holds(source)?)));
        let (source, name) = found.ok_or(MemoryError::NotInMemory)?;
        let opened = source.collection.open(name)?;
        let seen = opened.parts.iter().take_while(|part| part.day <= source.until).count();
        let end = match opened.parts[..seen].last() {
            _ if seen == opened.parts.len() => DOCUMENT_BYTES,
            last => last.ok_or(MemoryError::NotInMemory)?.bytes.end,
        };
        let mut reader = BufReader::new(opened.text.take(end));
        let mut next = 1;
        while next < from && reader.skip_until(b'\n')? > 0 {
            next += 1;
        }
        let mut bytes = Vec::new();
        reader.by_ref().take(room as u64).read_to_end(&mut bytes)?;
        let full = !reader.fill_buf()?.is_empty();
        // A line that was cut is left for the next call, unless it is the only one.
        let whole = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| !full || line.ends_with(b"\n"));
        let (count, length) =
            whole.take(lines as usize).fold((0, 0), |(count, length), line| (count + 1, length + line.len()));
        let length = if count == 0 { bytes.len() } else { length };
        let mut page = redact::scrub(&text::decode(&bytes[..length]));
        if length == 0 {
            page = format!("[It has {} lines.]", next - 1);
        } else if full || length < bytes.len() {
            return Ok(format!("{page}\n[For more, use from={}.]", next + count.max(1)));
        }
        if let Some(number) = name.parse::<u64>().ok().filter(|_| source.past.is_some()) {
            let later = Some(number + 1).filter(|_| end == DOCUMENT_BYTES);
            for (side, other) in [("Earlier", number.checked_sub(1)), ("Later", later)] {
                if let Some(other) = other.filter(|other| source.collection.holds(&other.to_string())) {
                    let _ = write!(page, "\n[{side}: {}{other}]", source.prefix);
                }
            }
        }
        Ok(page)
    }
}

impl Source {
    /// For a warning, which must not name a group that the reader may not be in.
    fn name(&self) -> &str {
        if self.past.is_some() { "a conversation" } else { self.collection.label() }
    }

    /// After a failed change, such as on a full disk, the last commit can still be searched. The error is damage.
    fn recover<T>(&mut self, outcome: io::Result<T>, findings: &mut Findings) -> io::Result<Option<T>> {
        match outcome {
            Err(error) if !self.index.is_damaged() => {
                self.index.roll_back();
                findings.warnings.push(format!("The latest changes to {} are not indexed: {error}.", self.name()));
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

/// Returns the endpoint's failure, if there was one.
fn add_vectors(
    embedder: &Embedder,
    source: &mut Source,
    zone: &TimeZone,
    deadline: Instant,
) -> io::Result<Option<String>> {
    let mut failure = None;
    while failure.is_none() && source.index.count_without_vector() > 0 && Instant::now() < deadline {
        let chunks: Vec<u32> = source.index.without_vector().take(BATCH).collect();
        let mut texts = Vec::new();
        for chunk in &chunks {
            // A passage that has changed under us is about to be replaced, so any vector will do.
            let hit = source.passage(*chunk, zone)?;
            let text = hit.map(|hit| format!("{}\n{}", source.collection.title(&hit.path), hit.snippet));
            texts.push(text.unwrap_or_else(|| "?".into()));
        }
        match embedder.embed(&texts) {
            Ok(vectors) => {
                for (chunk, vector) in chunks.into_iter().zip(vectors) {
                    source.index.add_vector(chunk, vector)?;
                }
            }
            Err(error) => failure = Some(error.to_string()),
        }
    }
    source.index.commit()?;
    Ok(failure)
}
