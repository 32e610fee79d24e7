//! Searching notes and past conversations.
//!
//! No text is held in memory and nothing runs between two uses: a search first catches up with what has changed.

mod answer;
mod chunks;
mod collection;
mod conversation;
mod dates;
mod disk;
mod embed;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/memory.rs"]
pub mod fuzz;
mod index;
mod notes;
mod question;
mod rank;
mod recall;
mod search;
mod source;
mod words;

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use tokio::sync::Mutex;

use crate::config::{Live, Settings};
use crate::model::Meter;
use crate::net::{Cancel, Client};
use crate::store::{Store, transcript};
use crate::types::{SessionKey, UnixMs};
use crate::workspace::Workspace;
use collection::Collection;
use conversation::Conversation;
use embed::Embedder;
use notes::{Listed, Notes};
pub use question::Question;
pub use recall::wording;
pub use search::Findings;
use search::{Searcher, UNWRITTEN_TERMS};
pub use source::Hit;
use source::{Source, index_name};

const INDEXES: &str = "memory-index";
/// Begins the path of every page of a conversation. Alone, it names the list of them.
pub const CONVERSATIONS: &str = "conversation";
pub const DEFAULT_HITS: usize = 6;
/// A network drive can hang, so the wait has an end.
const PATIENCE: Duration = Duration::from_secs(120);
/// A turn waits no longer for recall. An index that is being built is finished all the same.
const RECALL_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum MemoryError {
    #[error("it is not in memory; use a path that memory_search gave")]
    NotInMemory,
    #[error("a drive did not answer in time")]
    TimedOut,
    #[error("it was interrupted")]
    Interrupted,
    #[error(transparent)]
    Disk(#[from] io::Error),
}

/// Who is searching.
#[derive(Clone)]
pub struct Reader {
    pub session: SessionKey,
    /// All that they may find, their session's own included.
    pub conversations: Vec<Past>,
    pub reach: Reach,
    /// The folder of the family's notes, if they may read those.
    pub shared: Option<&'static str>,
}

impl Reader {
    /// The conversation of which this is a page.
    pub fn past_at(&self, path: &str) -> Option<&Past> {
        let prefix = path.trim_end_matches(|c| c != '/');
        self.conversations.iter().find(|past| self.prefix_of(past) == prefix)
    }

    fn prefix_of(&self, past: &Past) -> String {
        match past.session.as_str().splitn(3, ':').last() {
            Some(rest) if past.session != self.session => format!("{CONVERSATIONS}/{rest}/"),
            _ => format!("{CONVERSATIONS}/"),
        }
    }
}

/// A conversation that someone was party to.
#[derive(Clone)]
pub struct Past {
    pub session: SessionKey,
    /// In words, such as a group's title.
    pub name: String,
    /// Whether people with fewer rights than the reader wrote in it.
    pub has_guests: bool,
    /// For a group that is read from outside it.
    pub member: Option<Member>,
}

/// No service tells us who is in a group, so someone was party to one if they wrote in it.
#[derive(Clone)]
pub struct Member {
    pub id: String,
    /// The same for all sessions that have one audience.
    pub group: SessionKey,
    /// For so long after their last message, they count as still there.
    pub quiet_days: i32,
}

#[derive(Clone, PartialEq)]
pub enum Reach {
    /// The notes in this folder of the workspace.
    Folder(String),
    /// `MEMORY.md` and `memory/`.
    Workspace,
    /// Those and `extra_paths`.
    Everything,
}

pub struct Memory {
    live: Live,
    workspace: Rc<Workspace>,
    store: Store,
    client: Client,
    /// It is held by the thread that works on those files, even after its caller has gone. So one search at a time
    /// takes memory, and a hung drive takes one thread.
    indexes: Arc<Mutex<()>>,
    pruned: Cell<bool>,
    listed: Arc<std::sync::Mutex<Listed>>,
}

/// What a piece of work takes along to its thread.
struct Context {
    settings: Settings,
    workspace: Workspace,
    store: Store,
}

impl Memory {
    pub fn new(live: Live, workspace: Rc<Workspace>, store: Store, client: Client) -> Self {
        Self {
            live,
            workspace,
            store,
            client,
            indexes: Arc::default(),
            pruned: Cell::new(false),
            listed: Arc::default(),
        }
    }

    /// The best passages for a question. An empty one only brings the indexes up to date.
    pub async fn search(
        &self,
        reader: Reader,
        question: String,
        limit: usize,
        meter: &dyn Meter,
    ) -> Result<Findings, MemoryError> {
        let cancel = Cancel::default();
        let _abandoned = cancel.on_drop();
        let mut embedder = Embedder::new(&self.live.get(), &self.client, &cancel);
        let is_over_budget = embedder.take_if(|embedder| !meter.allows(&embedder.model)).is_some();
        let _bill = embedder.as_ref().map(|embedder| embedder.bill(meter));
        let prune = !self.pruned.replace(true) || question.is_empty();
        let search = move |context: Context| {
            if prune && let Err(error) = context.prune() {
                tracing::warn!(%error, "unused search indexes could not be deleted");
            }
            let mut searcher = context.searcher(&reader, None);
            let unpaid = is_over_budget.then(|| "Searched by words only: today's budget is used up.".into());
            searcher.findings.warnings.extend(unpaid);
            let question = Question::new(&question, UnixMs::now(), &searcher.zone);
            searcher.run(0, &mut |searcher| searcher.search(&question, limit, embedder.as_ref()))?;
            Ok(searcher.findings)
        };
        self.run(PATIENCE, Box::new(search)).await
    }

    /// The passages that fit a message well, in `room` bytes, less the reader's own entries from `window_start` on.
    /// It goes by words alone, so it makes no request, and it seldom writes.
    pub async fn recall(&self, mut reader: Reader, question: Question, window_start: u64, room: usize) -> Vec<Hit> {
        reader.conversations.retain(|past| past.session != reader.session || window_start > 0);
        // Each of those files would be looked at for every message, perhaps on a network drive.
        if reader.reach == Reach::Everything {
            reader.reach = Reach::Workspace;
        }
        let has_notes = match &reader.reach {
            Reach::Folder(folder) => has_notes(&self.workspace, folder),
            _ => Notes::OF_WORKSPACE.iter().any(|path| has_notes(&self.workspace, path)),
        } || reader.shared.is_some_and(|folder| has_notes(&self.workspace, folder));
        if !has_notes && reader.conversations.is_empty() {
            return Vec::new();
        }
        let listed = self.listed.clone();
        let recall = move |context: Context| {
            let mut searcher = context.searcher(&reader, Some(listed));
            searcher.run(UNWRITTEN_TERMS, &mut |searcher| {
                let is_own = |past: &Past| past.session == reader.session;
                let own = searcher.sources.iter_mut().find(|source| source.past.as_ref().is_some_and(is_own));
                own.map_or(Ok(()), |own| own.hide_from(window_start))?;
                searcher.findings.hits = searcher.recall(&question, room)?;
                Ok(())
            })?;
            Ok(searcher.findings)
        };
        let findings = self.run(RECALL_PATIENCE, Box::new(recall)).await;
        findings.inspect_err(|error| tracing::debug!(%error, "recalled nothing")).unwrap_or_default().hits
    }

    /// Lines of a note, or of a page of the conversation, in at most about `room` bytes.
    pub async fn read(
        &self,
        reader: Reader,
        path: String,
        from: u32,
        lines: u32,
        room: usize,
    ) -> Result<String, MemoryError> {
        let read = move |context: Context| {
            let (mut searcher, mut page) = (context.searcher(&reader, None), Err(MemoryError::NotInMemory));
            // Who wrote in a group, and when, is known only from its index.
            if path.starts_with(CONVERSATIONS) {
                searcher.run(UNWRITTEN_TERMS, &mut |searcher| {
                    page = searcher.read(&path, from, lines, room);
                    Ok(())
                })?;
                return page;
            }
            searcher.read(&path, from, lines, room)
        };
        self.run(PATIENCE, Box::new(read)).await
    }

    async fn run<T: Send + 'static>(
        &self,
        patience: Duration,
        work: Box<dyn FnOnce(Context) -> Result<T, MemoryError> + Send>,
    ) -> Result<T, MemoryError> {
        let run = async {
            let turn = self.indexes.clone().lock_owned().await;
            let settings = Settings::clone(&self.live.get());
            let context = Context { settings, workspace: self.workspace.try_clone()?, store: self.store.clone() };
            let thread = crate::host::task::blocking(move || {
                let _turn = turn;
                work(context)
            });
            thread.await.map_err(|_| MemoryError::Interrupted)?
        };
        tokio::time::timeout(patience, run).await.map_err(|_| MemoryError::TimedOut)?
    }
}

/// Deletes the index of a session's past, which holds its words. The next search indexes whatever is still stored.
pub fn forget(settings: &Settings, session: &SessionKey) {
    let indexes = settings.of_agent(session.agent()).agent_dir(INDEXES);
    if let Err(error) = fs::remove_dir_all(indexes.join(index_name(&Conversation::label_of(session))))
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(%error, %session, "could not delete a conversation's search index");
    }
}

/// The same for the notes of these sessions and the family's, and for the workspace's if they are an owner's.
pub fn forget_notes(settings: &Settings, sessions: &[SessionKey], are_owners: bool) {
    let common = [Notes::SHARED].into_iter().chain(are_owners.then_some(Notes::WORKSPACE)).map(String::from);
    for label in sessions.iter().map(Notes::label_of).chain(common) {
        fs::remove_dir_all(settings.agent_dir(INDEXES).join(index_name(&label))).ok();
    }
}

/// Whether it is a file, or a folder with something in it.
fn has_notes(workspace: &Workspace, path: &str) -> bool {
    workspace.exists(path) || workspace.list(path, 1).is_ok_and(|names| !names.is_empty())
}

impl Context {
    fn index_folder(&self) -> PathBuf {
        self.settings.agent_dir(INDEXES)
    }

    /// Without `listed`, each note is looked at.
    fn searcher(&self, reader: &Reader, listed: Option<Arc<std::sync::Mutex<Listed>>>) -> Searcher {
        let Self { settings, workspace, store } = self;
        let (indexes, zone) = (self.index_folder(), || settings.timezone.clone());
        let mut searcher = Searcher { sources: Vec::new(), zone: zone(), findings: Findings::default() };
        let mut add = |label: &str, collection: io::Result<Box<dyn Collection>>, prefix: String, past: Option<Past>| {
            match collection.and_then(|collection| Source::open(&indexes, collection, prefix, past)) {
                Ok(source) => searcher.sources.push(source),
                Err(error) => searcher.findings.warnings.push(format!("Could not search {label}: {error}.")),
            }
        };
        let boxed = |notes| Box::new(notes) as Box<dyn Collection>;
        let folder = |label, path| workspace.subfolder(path).map(|root| boxed(Notes::of_folder(label, root, zone())));
        if let Some(path) = reader.shared.filter(|path| has_notes(workspace, path)) {
            add(Notes::SHARED, folder(Notes::SHARED.to_owned(), path), format!("{path}/"), None);
        }
        let own = match &reader.reach {
            Reach::Folder(path) => has_notes(workspace, path).then(|| folder(Notes::label_of(&reader.session), path)),
            _ => Some(workspace.try_clone().map(|root| boxed(Notes::of_workspace(root, zone(), listed)))),
        };
        own.into_iter().for_each(|own| add("the notes", own, String::new(), None));
        for path in settings.memory.extra_paths.iter().filter(|_| reader.reach == Reach::Everything) {
            add(&path.to_string_lossy(), Notes::of_extra_path(path, settings).map(boxed), String::new(), None);
        }
        for past in &reader.conversations {
            let pages = Conversation::new(store, &past.session, zone()).map(|pages| Box::new(pages) as _);
            add("a conversation", pages, reader.prefix_of(past), Some(past.clone()));
        }
        searcher
    }

    /// Deletes the indexes of sessions and paths that are no more.
    fn prune(&self) -> io::Result<()> {
        let Ok(entries) = fs::read_dir(self.index_folder()) else { return Ok(()) };
        let memory = &self.settings.memory;
        let mut wanted = vec![index_name(Notes::WORKSPACE), index_name(Notes::SHARED)];
        wanted.extend(memory.extra_paths.iter().map(|path| index_name(&path.to_string_lossy())));
        for session in transcript::sessions(&self.store).map_err(io::Error::other)? {
            wanted.push(index_name(&Notes::label_of(&session)));
            wanted.extend(memory.conversations.then(|| index_name(&Conversation::label_of(&session))));
        }
        for entry in entries {
            let entry = entry?;
            if !wanted.iter().any(|name| entry.file_name() == **name) {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
    }
}
