//! Whose words a conversation holds: which addresses the model was given, and whether a stranger has had its ear.
//!
//! Every write is deferred. So it costs no commit, and is on the disk no later than the transcript that it is about.

mod addresses;
mod allowance;
pub(super) mod destination;
pub(super) mod outside;
mod written;

use serde::{Deserialize, Serialize};

use super::{Call, Outcome};
use crate::net::Url;
use crate::store::{Batch, Key, Kind, Record, Store};
use crate::types::job::JobId;
use crate::types::{SessionKey, text};
pub(super) use addresses::{Spelling, addresses};
pub use allowance::Errand;
pub(super) use allowance::{Allowance, LIGHT};
use written::Written;

/// Of each source, the newest. Two long pages have fewer.
const MOST_KNOWN: usize = 1000;
const NAMED_BYTES: usize = 4096;
/// Where files from other people lie: what was received, and guests' notes.
const STRANGERS_FOLDERS: [&str; 3] = ["media/inbound", "notes/agent_", "notes/*"];
const MOST_NAMES: usize = 10_000;
const SHOW_STRANGERS_TEXT: [&str; 5] = ["web_search", "browser", "pdf", "image", "sessions_history"];

/// How an address came to be known. The better comes first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Source {
    /// A person's own message, the settings or an approved skill.
    Given,
    Search,
    /// A fetched page, a received file or a forward.
    Link,
    /// It may hold the model's words, but only those that its host has been sent already.
    Echo,
}

/// Stands for an address or a host. A model that could make two collide could pass one off as the other.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Digest([u8; 10]);

impl Digest {
    fn of(text: &str) -> Self {
        let whole = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
        Self(whole.as_ref().first_chunk().copied().unwrap_or_default())
    }

    /// Whatever its scheme.
    fn of_address(url: &Url) -> Self {
        Self::of_both_schemes(url)[0]
    }

    /// An address that came with `https://` is not known without it, since anyone on the way could then answer.
    fn as_known(url: &Url) -> Self {
        let url = url.to_string();
        Self::of(url.strip_prefix("http://").unwrap_or(&url))
    }

    /// For `http://` and for `https://`.
    fn of_both_schemes(url: &Url) -> [Self; 2] {
        let url = url.to_string();
        let rest = url.split_once("://").unwrap_or_default().1;
        [Self::of(rest), Self::of(&format!("https://{rest}"))]
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Sources {
    has_strangers_text: bool,
    /// Oldest first.
    known: Vec<(Digest, Source)>,
    /// For a job, what the person said who had it made.
    named: String,
    /// Before the window was last emptied.
    had_strangers_text: bool,
}

impl Record for Sources {
    const KIND: Kind = Kind::Provenance;
}

impl Sources {
    fn source_of(&self, address: Digest) -> Option<Source> {
        self.known.iter().find(|(other, _)| *other == address).map(|(_, source)| *source)
    }

    fn best_source_of(&self, url: &Url) -> Option<Source> {
        let known = [Digest::of_address(url), Digest::as_known(url)].into_iter().filter_map(|it| self.source_of(it));
        known.reduce(|one, other| if one <= other { one } else { other })
    }

    fn add(&mut self, address: Digest, source: Source) {
        if self.source_of(address).is_some_and(|known| known <= source) {
            return;
        }
        self.known.retain(|(other, _)| *other != address);
        let alike = || self.known.iter().enumerate().filter(|(_, (_, other))| *other == source);
        if let Some((oldest, _)) = alike().next().filter(|_| alike().count() >= MOST_KNOWN) {
            self.known.remove(oldest);
        }
        self.known.push((address, source));
    }
}

/// That of one job, or of one conversation together with its sub-agents.
#[derive(Clone)]
pub struct Provenance {
    store: Store,
    key: Key,
}

impl Provenance {
    pub fn of_session(store: &Store, session: &SessionKey) -> Self {
        Self { store: store.clone(), key: Key::name(&session.family()) }
    }

    pub fn of_job(store: &Store, job: JobId) -> Self {
        Self { store: store.clone(), key: Key::number(job.0.into()) }
    }

    pub fn erase_session(batch: &mut Batch, session: &SessionKey) {
        if session.depth() == 0 {
            batch.delete::<Sources>(&Key::name(&session.family()));
        }
    }

    pub fn erasure_of_job(job: JobId) -> Batch {
        let mut batch = Batch::default();
        batch.delete::<Sources>(&Key::number(job.0.into()));
        batch
    }

    pub fn has_strangers_text(&self) -> bool {
        self.load().has_strangers_text
    }

    pub fn add_strangers_text(&self) {
        self.change(&mut |sources| sources.has_strangers_text = true);
    }

    /// Whether its transcript may hold a stranger's text, in or before the model's window.
    pub(super) fn ever_had_strangers_text(&self) -> bool {
        let sources = self.load();
        sources.has_strangers_text || sources.had_strangers_text
    }

    /// The model's window is empty. What people gave it stays known, since its notes may hold that.
    pub fn start_afresh(&self) {
        self.change(&mut |sources| {
            sources.had_strangers_text |= std::mem::take(&mut sources.has_strangers_text);
            sources.known.retain(|(_, source)| *source == Source::Given);
        });
    }

    /// Takes the addresses from a text that the model cannot have written.
    pub fn learn_from(&self, text: &str, source: Source) {
        let spelling = if source == Source::Given { Spelling::Loose } else { Spelling::WithScheme };
        self.learn(&addresses(text, spelling), source);
    }

    pub(super) fn learn(&self, addresses: &[Url], source: Source) {
        if !addresses.is_empty() {
            self.change(&mut |sources| addresses.iter().for_each(|url| sources.add(Digest::as_known(url), source)));
        }
    }

    /// An address that the model wrote first is its own, on whatever page it turns up later. A search engine has it from
    /// its index, unless it echoes the search, and such a result is never learnt.
    pub(super) fn source_of(&self, url: &Url) -> Option<Source> {
        self.load()
            .best_source_of(url)
            .filter(|source| *source != Source::Link || !Written(&self.store).has_address(url))
    }

    /// Notes the addresses in the model's own words that it was not given.
    pub fn model_wrote(&self, text: &str) {
        let mut written = addresses(text, Spelling::WithPath);
        if !written.is_empty() {
            let sources = self.load();
            written.retain(|url| Digest::of_both_schemes(url).iter().all(|it| sources.source_of(*it).is_none()));
            written.iter().for_each(|url| Written(&self.store).add_address(url));
        }
    }

    /// Notes that a host may have kept words of the model's.
    pub(super) fn sent_to(&self, host: &str) {
        Written(&self.store).add_host(host);
    }

    pub(super) fn was_sent_to(&self, host: &str) -> bool {
        Written(&self.store).has_host(host)
    }

    /// `text` goes from here to `reader`. Its addresses are known there as far as they are here, and no further.
    pub fn pass_on(&self, text: &str, reader: &Self) {
        let ours = self.load();
        let digests = addresses(text, Spelling::Loose).iter().flat_map(Digest::of_both_schemes).collect::<Vec<_>>();
        reader.change(&mut |theirs| {
            theirs.has_strangers_text |= ours.has_strangers_text;
            for digest in &digests {
                ours.source_of(*digest).into_iter().for_each(|source| theirs.add(*digest, source));
            }
        });
    }

    /// For a conversation that branches from this one.
    pub fn copy_to(&self, branch: &Self) {
        branch.change(&mut |theirs| *theirs = self.load());
    }

    pub fn named(&self) -> String {
        self.load().named
    }

    pub fn add_named(&self, words: &str) {
        self.change(&mut |sources| {
            if !sources.named.contains(words) {
                sources.named = text::tail(&format!("{}\n{words}", sources.named), NAMED_BYTES).to_owned();
            }
        });
    }

    pub fn forget(&self, phrases: &crate::types::Phrases) {
        self.change(&mut |sources| _ = phrases.erase(&mut sources.named));
    }

    /// For a job that is made or changed at the terminal, with these arguments.
    pub fn typed_by_a_person(&self, arguments: &serde_json::Value) {
        let words: Vec<_> = destination::values(arguments).into_iter().map(|(_, value)| value).collect();
        self.learn_from(&words.join("\n"), Source::Given);
        self.add_named(&words.join("\n"));
    }

    /// What cannot be read is taken for the worst.
    fn load(&self) -> Sources {
        let worst = |_| Some(Sources { has_strangers_text: true, ..Sources::default() });
        self.store.get(&self.key).unwrap_or_else(worst).unwrap_or_default()
    }

    fn change(&self, change: &mut dyn FnMut(&mut Sources)) {
        let mut sources = self.load();
        change(&mut sources);
        if self.store.get::<Sources>(&self.key).map(Option::unwrap_or_default).as_ref() != Ok(&sources) {
            defer(&self.store, &self.key, &sources);
        }
    }
}

fn defer<R: Record>(store: &Store, key: &Key, record: &R) {
    let mut batch = Batch::default();
    batch.put(key, record);
    store.defer(batch);
}

impl Call<'_> {
    pub(super) fn provenance(&self) -> Provenance {
        Provenance::of_session(&self.tools.store, &self.caller.session)
    }

    /// For what the gate can tell. `web_fetch`, commands and MCP servers know better whom they have heard.
    pub(super) fn note_strangers_text(&self, outcome: &Outcome) {
        let names_their_files = |text: &str| STRANGERS_FOLDERS.iter().any(|folder| text.contains(folder));
        if SHOW_STRANGERS_TEXT.contains(&self.name)
            || names_their_files(&self.arguments.to_string())
            || self.name == "exec" && self.may_read_their_files()
            || outcome.as_deref().is_ok_and(names_their_files)
            || outcome.as_deref().is_ok_and(|text| super::family::shows_doubtful_lines(self.tools, text))
        {
            self.provenance().add_strangers_text();
        }
    }

    /// Whether a command names a folder above other people's files, or sweeps the workspace without showing names.
    fn may_read_their_files(&self) -> bool {
        let script: String = destination::values(&self.arguments).into_iter().map(|(_, value)| value + " ").collect();
        let words: Vec<_> = script.split(|c: char| c.is_whitespace() || "\"';&|()<>=".contains(c)).collect();
        let has_flag = |flags: &[char]| {
            words.iter().any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains(flags))
        };
        let sweeps = words.contains(&"grep") && has_flag(&['r', 'R']) && has_flag(&['h'])
            || words.contains(&"find") && words.iter().any(|word| matches!(*word, "-exec" | "xargs"));
        let reaches = |top: &str| {
            let mut paths =
                words.iter().map(|word| word.rsplit("workspace/").next().unwrap_or(word).trim_start_matches("./"));
            sweeps || paths.any(|path| path.starts_with("*/") || path.split('/').next() == Some(top))
        };
        let holds = |folder, start| {
            self.tools
                .workspace
                .list(folder, MOST_NAMES)
                .is_ok_and(|names| names.iter().any(|it| it.starts_with(start)))
        };
        reaches("notes") && holds("notes", "agent_") || reaches("media") && holds("media/inbound", "")
    }
}
