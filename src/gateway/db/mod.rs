//! The store, as the rest of the gateway sees it. Every read sees the writes that wait for the next commit.

mod tx;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

pub use tx::Tx;

use crate::agent::{Checked, Choice, Conversation};
use crate::store::snapshot::Snapshot;
use crate::store::transcript::{self, Entry, Numbers};
use crate::store::{Batch, Key, Order, Record, Store, StoreError, Unreadable};
use crate::tools::Provenance;
use crate::tools::family::Household;
use crate::types::job::JobId;
use crate::types::transcript::{Item, Role};
use crate::types::{Phrases, SessionKey, UnixMs};

/// Between tries, while the store fails.
pub const RETRY_PAUSE: Duration = Duration::from_secs(3);
/// Rows made before the store could be read are numbered from here, clear of any that it holds. They are never stored.
const UNLOADED_IDS: u64 = 1 << 62;
const MOST_CHECKED: usize = 32;

/// The number of an inbox or outbox row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RowId(pub u64);

impl RowId {
    pub fn of(key: &Key) -> Self {
        Self(key.last_number())
    }

    pub fn key(self) -> Key {
        Key::number(self.0)
    }
}

/// The key of whatever is stored once for each session.
pub fn session_key(session: &SessionKey) -> Key {
    Key::name(session.as_str())
}

#[derive(Debug, thiserror::Error)]
#[error("I cannot {act} while I cannot save anything, because {why}.")]
pub struct CannotSave {
    act: &'static str,
    why: String,
}

pub struct Db {
    store: Store,
    /// Until the waiting rows have been read, nothing is written.
    is_loaded: Cell<bool>,
    next_id: Cell<u64>,
    /// Of the sessions with entries that are numbered and not yet stored.
    numbers: RefCell<BTreeMap<SessionKey, Numbers>>,
    /// Of the sessions with the latest turns, the oldest first.
    checked: RefCell<Vec<(SessionKey, Checked)>>,
    /// Each key with a NUL after it. Reading them from the store takes a page for each.
    known_sessions: RefCell<Option<String>>,
    news: watch::Sender<()>,
    failures: Notify,
}

impl Db {
    /// `crashed` asks for every page to be checked.
    pub fn open(state_dir: &Path, crashed: bool) -> Result<Rc<Self>, StoreError> {
        Ok(Rc::new(Self {
            store: Store::open(state_dir, crashed)?,
            is_loaded: Cell::new(false),
            next_id: Cell::new(UNLOADED_IDS),
            numbers: RefCell::default(),
            checked: RefCell::default(),
            known_sessions: RefCell::default(),
            news: watch::Sender::new(()),
            failures: Notify::new(),
        }))
    }

    /// For the tools, the memory index and channels, which keep records of their own.
    pub fn handle_for_tools(&self) -> Store {
        self.store.clone()
    }

    pub fn provenance(&self, session: &SessionKey) -> Provenance {
        Provenance::of_session(&self.store, session)
    }

    pub fn job_provenance(&self, job: JobId) -> Provenance {
        Provenance::of_job(&self.store, job)
    }

    pub fn household(&self) -> Household {
        Household::load(&self.store)
    }

    pub fn is_loaded(&self) -> bool {
        self.is_loaded.get()
    }

    /// Allows commits. No row's number comes again in a later run, since a service may tell a repeated message by it.
    pub fn mark_loaded(&self, last_row: Option<RowId>, now: UnixMs) {
        let by_the_clock = u64::try_from(now.0).unwrap_or(0) << 10;
        self.next_id.set(last_row.map_or(0, |id| id.0).max(by_the_clock) + 1);
        self.is_loaded.set(true);
    }

    pub fn begin(self: &Rc<Self>) -> Tx {
        Tx::new(self.clone())
    }

    /// For what must happen even if it cannot be stored yet.
    pub fn commit_or_defer(self: &Rc<Self>, write: impl FnOnce(&mut Tx)) {
        let mut tx = self.begin();
        write(&mut tx);
        tx.commit_or_defer();
    }

    /// For what is not worth a write of its own.
    pub fn defer(self: &Rc<Self>, write: impl FnOnce(&mut Tx)) {
        let mut tx = self.begin();
        write(&mut tx);
        tx.defer();
    }

    /// For what must not happen until it is stored. Each try is written anew, so that it undoes no edit made meanwhile.
    pub async fn commit_patiently(self: &Rc<Self>, write: &dyn Fn(&mut Tx)) {
        loop {
            let mut tx = self.begin();
            write(&mut tx);
            if tx.commit().is_ok() {
                return;
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Stores what was deferred.
    pub fn flush(self: &Rc<Self>) -> Result<(), StoreError> {
        self.begin().commit()
    }

    pub fn get<R: Record>(&self, key: &Key) -> Result<Option<R>, StoreError> {
        self.store.get(key).inspect_err(|_| self.failures.notify_one())
    }

    /// Every record of a kind whose number is bounded.
    pub fn all<R: Record>(&self) -> Result<Vec<(Key, R)>, StoreError> {
        self.store.all().inspect_err(|_| self.failures.notify_one())
    }

    /// One at a time, so that memory does not follow their number. `each` must not read the store.
    pub fn each<R: Record>(&self, each: &mut dyn FnMut(R)) -> Result<(), StoreError> {
        let visited = self.store.scan(&Key::default(), &Key::default(), Order::OldestFirst, &mut |_, record| {
            each(record);
            true
        });
        visited.inspect_err(|_| self.failures.notify_one())
    }

    pub fn conversation(&self, session: &SessionKey) -> Result<Conversation, StoreError> {
        let checked = self.checked.borrow().iter().find(|it| it.0 == *session).map(|it| it.1).unwrap_or_default();
        let loaded =
            self.numbers(session).and_then(|numbers| Conversation::load(&self.store, session, numbers, checked));
        loaded.inspect_err(|_| self.failures.notify_one())
    }

    /// Only for the start of a turn, when no earlier entry is still to be stored.
    pub fn set_checked(&self, session: &SessionKey, checked: Checked) {
        let mut all = self.checked.borrow_mut();
        if let Some(place) = all.iter().position(|it| it.0 == *session).or((all.len() == MOST_CHECKED).then_some(0)) {
            all.remove(place);
        }
        all.push((session.clone(), checked));
    }

    pub fn fork(&self, conversation: &mut Conversation, parent: Conversation) -> Result<(), StoreError> {
        conversation.fork(&self.store, parent)
    }

    fn numbers(&self, session: &SessionKey) -> Result<Numbers, StoreError> {
        let mut in_use = self.numbers.borrow_mut();
        in_use.retain(|_, numbers| numbers.is_shared());
        let numbers =
            in_use.get(session).cloned().map_or_else(|| Conversation::load_numbers(&self.store, session), Ok)?;
        in_use.insert(session.clone(), numbers.clone());
        // Every entry takes a number, so no session begins without passing here.
        self.known_sessions.borrow_mut().iter_mut().for_each(|known| add_session(known, session));
        Ok(numbers)
    }

    pub fn erase_from_prompt(
        &self,
        session: &SessionKey,
        phrases: &Phrases,
        with_summary: bool,
        is_stale: bool,
    ) -> Result<Batch, StoreError> {
        Conversation::erase_from_prompt(&self.store, session, phrases, with_summary, is_stale)
    }

    pub fn choice(&self, session: &SessionKey) -> Result<Choice, StoreError> {
        Choice::load(&self.store, session)
    }

    /// The number of the first entry that the model sees.
    pub fn window_start(&self, session: &SessionKey) -> Result<u64, StoreError> {
        Conversation::window_start(&self.store, session)
    }

    /// Visits a session's entries numbered `from` or higher, until `each` returns false.
    pub fn entries(
        &self,
        session: &SessionKey,
        from: u64,
        order: Order,
        each: &mut dyn FnMut(u64, Entry) -> bool,
    ) -> Result<(), StoreError> {
        transcript::read(&self.store, session, from, order, each)
    }

    /// The number and time of the first entry in that order, from `from` on, that is `wanted`.
    pub fn find_entry(
        &self,
        session: &SessionKey,
        from: u64,
        order: Order,
        wanted: &dyn Fn(&Entry) -> bool,
    ) -> Result<Option<(u64, UnixMs)>, StoreError> {
        Ok(transcript::find(&self.store, session, from, order, wanted)?.map(|(number, entry)| (number, entry.at)))
    }

    pub fn first_entry(&self, session: &SessionKey) -> Result<Option<(u64, UnixMs)>, StoreError> {
        self.find_entry(session, 0, Order::OldestFirst, &|_| true)
    }

    pub fn last_entry(&self, session: &SessionKey) -> Result<Option<(u64, UnixMs)>, StoreError> {
        self.find_entry(session, 0, Order::NewestFirst, &|_| true)
    }

    /// The newest entry that a turn has left, which tells how that ended.
    pub fn last_of_a_turn(&self, session: &SessionKey) -> Result<Option<Item>, StoreError> {
        let is_of_a_turn = |entry: &Entry| !entry.is_event() || matches!(entry.role(), Role::Stop | Role::Failure);
        Ok(transcript::find(&self.store, session, 0, Order::NewestFirst, &is_of_a_turn)?.map(|(_, entry)| entry.item))
    }

    /// Every session that has a transcript.
    pub fn sessions(&self) -> Result<Vec<SessionKey>, StoreError> {
        transcript::sessions(&self.store)
    }

    /// Those of `sessions` that are wanted, and perhaps some with no transcript. It is quick enough for every turn.
    pub fn known_sessions(&self, is_wanted: &dyn Fn(&SessionKey) -> bool) -> Result<Vec<SessionKey>, StoreError> {
        if self.known_sessions.borrow().is_none() {
            let mut known = self.sessions()?.iter().flat_map(|session| [session.as_str(), "\0"]).collect();
            self.numbers.borrow().keys().for_each(|session| add_session(&mut known, session));
            self.known_sessions.replace(Some(known));
        }
        let known = self.known_sessions.borrow();
        Ok(known.iter().flat_map(|known| known.split_terminator('\0')).map(SessionKey::new).filter(is_wanted).collect())
    }

    /// For when one is erased, so that the list does not only grow.
    pub fn forget_known_sessions(&self) {
        self.known_sessions.take();
    }

    pub fn conversation_bytes(&self) -> Result<u64, StoreError> {
        self.store.conversation_bytes()
    }

    pub fn rewrite(self: &Rc<Self>) -> std::io::Result<()> {
        self.flush()?;
        self.store.rewrite()
    }

    pub fn shrink(&self) {
        self.store.shrink();
    }

    /// A store that cannot be written is all the more worth saving, so a failure to flush is passed over.
    pub fn snapshot(self: &Rc<Self>) -> Result<Snapshot, StoreError> {
        self.flush().ok();
        self.store.snapshot()
    }

    /// Why the last write failed, until one succeeds.
    pub fn problem(&self) -> Option<String> {
        self.store.problem()
    }

    /// Refuses what is not safe to `act` on while the store fails.
    pub fn must_work(&self, act: &'static str) -> Result<(), CannotSave> {
        self.problem().map_or(Ok(()), |why| Err(CannotSave { act, why }))
    }

    /// A session that has lost its record would show the model all that was ever said. This gives it a short window.
    pub fn replace_lost_windows(&self, tx: &mut Tx) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        for session in self.sessions()? {
            Conversation::replace_lost_window(&self.store, &mut batch, &session)?;
        }
        tx.write(batch);
        Ok(())
    }

    /// The rows that reads have passed over in this run.
    pub fn unreadable(&self) -> Option<Unreadable> {
        self.store.unreadable()
    }

    /// Those of them that have not been handed over yet.
    pub fn take_unreadable(&self) -> Option<Unreadable> {
        self.store.take_unreadable()
    }

    /// Resolves when a read or a commit has failed. It serves one waiter.
    pub async fn failed(&self) {
        self.failures.notified().await;
    }

    /// Changes with each transaction, and with the settings.
    pub fn news(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    pub fn publish_news(&self) {
        self.news.send_replace(());
    }

    pub fn close(self: &Rc<Self>) {
        if let Err(error) = self.flush() {
            tracing::warn!(%error, "could not save the last changes");
        }
        self.store.close();
    }
}

fn add_session(known: &mut String, session: &SessionKey) {
    if !known.split_terminator('\0').any(|other| other == session.as_str()) {
        known.extend([session.as_str(), "\0"]);
    }
}
