//! The collections that one caller may see, and searching them. Everything here blocks.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::collection::{Collection, DOCUMENT_BYTES};
use super::disk::hash;
use super::embed::{BATCH, Embedder};
use super::index::Index;
use super::rank::{self, Ranking};
use super::{MemoryError, words};
use crate::types::{redact, text};

/// How long one search may spend on each collection's new text, and on new vectors. The rest waits.
const INDEXING: Duration = Duration::from_secs(20);
const EMBEDDING: Duration = Duration::from_secs(4);
const QUESTION_BYTES: usize = 2000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hit {
    pub path: String,
    pub start_line: u32,
    pub end_line: u32,
    /// The best hit has 1.
    pub score: f64,
    pub snippet: String,
}

impl fmt::Display for Hit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, start_line, end_line, score, snippet } = self;
        let percent = (score * 100.0).round() as u32;
        write!(f, "{path}, lines {start_line}-{end_line}, score {}.{:02}\n{snippet}", percent / 100, percent % 100)
    }
}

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
    /// Holds a folder for each index.
    pub folder: PathBuf,
    pub collections: Vec<Box<dyn Collection>>,
    pub embedder: Option<Embedder>,
    /// About the collections that could not be opened.
    pub warnings: Vec<String>,
}

pub fn index_name(label: &str) -> String {
    format!("{:016x}", hash(label.as_bytes()))
}

impl Searcher {
    /// Brings the indexes up to date, then finds the best `limit` passages.
    pub fn search(&self, question: &str, limit: usize) -> io::Result<Findings> {
        let open = |label| Index::open(&Path::join(&self.folder, index_name(label)));
        let mut indexes =
            self.collections.iter().map(|collection| open(collection.label())).collect::<io::Result<Vec<_>>>()?;
        let question = text::head(question.trim(), QUESTION_BYTES);
        loop {
            let outcome = self.search_in(&mut indexes, question, limit);
            // A new index that reads back wrong means a failing disk, which another try would not mend.
            let Some(index) = indexes.iter_mut().find(|index| index.is_damaged() && !index.was_cleared()) else {
                return outcome;
            };
            tracing::warn!("a search index is damaged, and is being rebuilt");
            index.clear()?;
        }
    }

    fn search_in(&self, indexes: &mut [Index], question: &str, limit: usize) -> io::Result<Findings> {
        let mut findings = Findings { warnings: self.warnings.clone(), ..Findings::default() };
        for (collection, index) in self.collections.iter().zip(&mut *indexes) {
            update(collection.as_ref(), index, &mut findings)?;
        }
        let mut ranking = rank::by_words(indexes, &words::question(question))?;
        if let Some(embedder) = &self.embedder
            && let Some(meaning) = self.by_meaning(embedder, indexes, question, &mut findings)?
        {
            ranking = rank::by_both(indexes, &ranking, &meaning);
        }
        let mut best = None;
        for candidate in &ranking.0 {
            if findings.hits.len() >= limit {
                break;
            }
            if let Some(hit) = passage(
                self.collections[candidate.collection].as_ref(),
                &indexes[candidate.collection],
                candidate.chunk,
            )? {
                let score = candidate.score / best.get_or_insert(candidate.score).max(f32::MIN_POSITIVE);
                let snippet = redact::scrub(&hit.snippet);
                findings.hits.push(Hit { score: (f64::from(score) * 100.0).round() / 100.0, snippet, ..hit });
            }
        }
        findings.passages = indexes.iter().map(|index| u64::from(index.chunks())).sum();
        findings.index_bytes = indexes.iter().map(Index::bytes).sum();
        Ok(findings)
    }

    /// `None`, with a warning, if the endpoint fails.
    fn by_meaning(
        &self,
        embedder: &Embedder,
        indexes: &mut [Index],
        question: &str,
        findings: &mut Findings,
    ) -> io::Result<Option<Ranking>> {
        let model = &embedder.model;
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
        for (collection, index) in self.collections.iter().zip(&mut *indexes) {
            index.use_model(&maker);
            if failure.is_none() {
                let outcome = add_vectors(embedder, collection.as_ref(), index, deadline);
                failure = recover(index, outcome)?.unwrap_or_else(|error| Some(error.to_string()));
                index.use_model(&maker);
            }
        }
        let missing: u32 = indexes.iter().map(Index::count_without_vector).sum();
        if missing > 0 {
            findings.unfinished |= failure.is_none();
            let why = failure.unwrap_or_else(|| "each search adds more, and `peaclaw memory index` adds all".into());
            findings.warnings.push(format!("{missing} passages have no vector from {model} yet: {why}."));
        }
        if question.is_empty() { Ok(None) } else { rank::by_meaning(indexes, &vector).map(Some) }
    }

    /// Lines of a document from the line `from` on, in about `room` bytes, and how to go on if there are more.
    pub fn read(&self, name: &str, from: u32, lines: u32, room: usize) -> Result<String, MemoryError> {
        let collection =
            self.collections.iter().find(|collection| collection.holds(name)).ok_or(MemoryError::NotInMemory)?;
        let mut reader = BufReader::new(collection.open(name)?.take(DOCUMENT_BYTES));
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
        let page = redact::scrub(&text::decode(&bytes[..length]));
        Ok(match (length, full || length < bytes.len()) {
            (0, _) => format!("[It has {} lines.]", next - 1),
            (_, true) => format!("{page}\n[For more, use from={}.]", next + count.max(1)),
            (_, false) => page,
        })
    }
}

fn update(collection: &dyn Collection, index: &mut Index, findings: &mut Findings) -> io::Result<()> {
    let label = collection.label();
    let outcome = index.update(collection, Instant::now() + INDEXING);
    match recover(index, outcome)? {
        Ok(backlog) => {
            if let Some((name, error)) = backlog.unreadable {
                findings.warnings.push(format!("Could not read {name}: {error}."));
            }
            if backlog.waiting > 0 {
                findings.unfinished = true;
                let waiting = backlog.waiting;
                findings
                    .warnings
                    .push(format!("{waiting} files of {label} are not indexed yet; each search adds more."));
            }
        }
        Err(error) => findings.warnings.push(format!("The latest changes to {label} are not indexed: {error}.")),
    }
    Ok(())
}

/// After a failed change, such as on a full disk, the last commit can still be searched. The outer error is damage.
fn recover<T>(index: &mut Index, outcome: io::Result<T>) -> io::Result<io::Result<T>> {
    match outcome {
        Err(error) if index.is_damaged() => Err(error),
        Err(error) => {
            index.roll_back();
            Ok(Err(error))
        }
        done => Ok(done),
    }
}

/// Returns the endpoint's failure, if there was one.
fn add_vectors(
    embedder: &Embedder,
    collection: &dyn Collection,
    index: &mut Index,
    deadline: Instant,
) -> io::Result<Option<String>> {
    let mut failure = None;
    while failure.is_none() && index.count_without_vector() > 0 && Instant::now() < deadline {
        let chunks: Vec<u32> = index.without_vector().take(BATCH).collect();
        let mut texts = Vec::new();
        for chunk in &chunks {
            // A passage that has changed under us is about to be replaced, so any vector will do.
            let text = passage(collection, index, *chunk)?
                .map(|hit| format!("{}\n{}", collection.title(&hit.path), hit.snippet));
            texts.push(text.unwrap_or_else(|| "?".into()));
        }
        match embedder.embed(&texts) {
            Ok(vectors) => {
                for (chunk, vector) in chunks.into_iter().zip(vectors) {
                    index.add_vector(chunk, vector)?;
                }
            }
            Err(error) => failure = Some(error.to_string()),
        }
    }
    index.commit()?;
    Ok(failure)
}

/// Reads a chunk from its source. `None` if the source no longer says the same.
fn passage(collection: &dyn Collection, index: &Index, chunk: u32) -> io::Result<Option<Hit>> {
    let document = index.document_of(chunk)?;
    let Some(passage) = document.passages.iter().find(|passage| passage.chunk == chunk) else { return Ok(None) };
    let mut bytes = vec![0; passage.bytes];
    let read = collection.open(&document.name).and_then(|mut text| {
        text.seek(SeekFrom::Start(passage.offset))?;
        text.read_exact(&mut bytes)
    });
    if read.is_err() || hash(&bytes) != passage.checksum {
        return Ok(None);
    }
    let breaks = bytes.iter().filter(|byte| **byte == b'\n').count() as u32;
    let (start_line, end_line) = (passage.line, passage.line.saturating_add(breaks));
    Ok(Some(Hit { path: document.name, start_line, end_line, score: 0.0, snippet: text::decode(&bytes) }))
}
