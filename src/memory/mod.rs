//! Searching notes and past conversations.
//!
//! Nothing is held in memory and nothing runs between two uses: a search first catches up with what has changed.

mod chunks;
mod collection;
mod conversation;
mod disk;
mod embed;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/memory.rs"]
pub mod fuzz;
mod index;
mod notes;
mod rank;
mod search;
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
use crate::types::SessionKey;
use crate::workspace::Workspace;
use collection::Collection;
use conversation::Conversation;
use embed::Embedder;
use notes::Notes;
pub use search::Findings;
use search::{Searcher, index_name};

const INDEXES: &str = "memory-index";
pub const DEFAULT_HITS: usize = 6;
/// A network drive can hang, so the wait has an end.
const PATIENCE: Duration = Duration::from_secs(120);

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

/// Who is searching. Besides their notes they see the past of these sessions, and no other's.
#[derive(Clone)]
pub struct Reader {
    pub session: SessionKey,
    /// The same person's private conversation, if `session` is a topic or a job of it.
    pub home: Option<SessionKey>,
    pub reach: Reach,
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
}

/// What a piece of work takes along to its thread.
struct Context {
    settings: Settings,
    workspace: Workspace,
    store: Store,
}

impl Memory {
    pub fn new(live: Live, workspace: Rc<Workspace>, store: Store, client: Client) -> Self {
        Self { live, workspace, store, client, indexes: Arc::default(), pruned: Cell::new(false) }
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
            let mut searcher = context.searcher(&reader, embedder)?;
            searcher
                .warnings
                .extend(is_over_budget.then(|| "Searched by words only: today's budget is used up.".into()));
            Ok(searcher.search(&question, limit)?)
        };
        self.run(Box::new(search)).await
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
        self.run(Box::new(move |context| context.searcher(&reader, None)?.read(&path, from, lines, room))).await
    }

    async fn run<T: Send + 'static>(
        &self,
        work: Box<dyn FnOnce(Context) -> Result<T, MemoryError> + Send>,
    ) -> Result<T, MemoryError> {
        let run = async {
            let turn = self.indexes.clone().lock_owned().await;
            let settings = Settings::clone(&self.live.get());
            let context = Context { settings, workspace: self.workspace.try_clone()?, store: self.store.clone() };
            let thread = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                work(context)
            });
            thread.await.map_err(|_| MemoryError::Interrupted)?
        };
        tokio::time::timeout(PATIENCE, run).await.map_err(|_| MemoryError::TimedOut)?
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

/// The same for the notes of these sessions, and for the workspace's if they are an owner's.
pub fn forget_notes(settings: &Settings, sessions: &[SessionKey], are_owners: bool) {
    for label in sessions.iter().map(Notes::label_of).chain(are_owners.then(|| Notes::WORKSPACE.to_owned())) {
        fs::remove_dir_all(settings.agent_dir(INDEXES).join(index_name(&label))).ok();
    }
}

impl Context {
    fn index_folder(&self) -> PathBuf {
        self.settings.agent_dir(INDEXES)
    }

    /// The one place that decides who sees what.
    fn searcher(&self, reader: &Reader, embedder: Option<Embedder>) -> io::Result<Searcher> {
        let Self { settings, workspace, store } = self;
        let mut searcher =
            Searcher { folder: self.index_folder(), collections: Vec::new(), embedder, warnings: Vec::new() };
        let mut add = |label: &str, collection: io::Result<Box<dyn Collection>>| match collection {
            Ok(collection) => searcher.collections.push(collection),
            Err(error) => searcher.warnings.push(format!("Could not search {label}: {error}.")),
        };
        let boxed = |notes| Box::new(notes) as Box<dyn Collection>;
        let own = match &reader.reach {
            Reach::Folder(folder) => workspace.subfolder(folder).map(|root| Notes::of_session(&reader.session, root)),
            Reach::Workspace | Reach::Everything => Ok(Notes::of_workspace(workspace.try_clone()?)),
        };
        add("the notes", own.map(boxed));
        for path in settings.memory.extra_paths.iter().filter(|_| reader.reach == Reach::Everything) {
            add(&path.to_string_lossy(), Notes::of_extra_path(path, settings).map(boxed));
        }
        for session in [&reader.session].into_iter().chain(&reader.home).filter(|_| settings.memory.conversations) {
            let past = Conversation::new(store, session);
            add("the conversation", past.map(|past| Box::new(past) as _));
        }
        Ok(searcher)
    }

    /// Deletes the indexes of sessions and paths that are no more.
    fn prune(&self) -> io::Result<()> {
        let Ok(entries) = fs::read_dir(self.index_folder()) else { return Ok(()) };
        let memory = &self.settings.memory;
        let mut wanted = vec![index_name(Notes::WORKSPACE)];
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
