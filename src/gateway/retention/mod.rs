//! Keeping the store and the received files bounded. A sweep follows a turn, so an idle gateway neither wakes nor writes for it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::db::{Db, Tx};
use super::inbox::Inbox;
use super::sessions::Sessions;
use super::subagents::Subagents;
use crate::agent::Agent;
use crate::config::Live;
use crate::host::task;
use crate::store::transcript::{self, Entry};
use crate::store::{Order, StoreError};
use crate::types::transcript::Role;
use crate::types::{Caller, SessionKey, UnixMs};

/// What the model sees of a chat is kept for this long after its last message, whatever the settings say.
const LIVE: Duration = Duration::from_secs(30 * 86_400);
const SWEEP_EVERY: Duration = Duration::from_secs(86_400);
/// About what one commit deletes, so that chats are served in between.
const STEP_ENTRIES: usize = 256;
const STEP_BYTES: usize = 128 << 10;

pub struct Retention {
    settings: Live,
    db: Rc<Db>,
    sessions: Rc<Sessions>,
    inbox: Rc<Inbox>,
    subagents: Rc<Subagents>,
    is_sweeping: Cell<bool>,
    /// When the last sweep ended, and the bytes that it left.
    last_sweep: Cell<Option<(Instant, u64)>>,
    /// When each agent's received files were last checked.
    files_checked: RefCell<BTreeMap<String, Instant>>,
}

impl Retention {
    pub fn new(
        settings: &Live,
        db: &Rc<Db>,
        sessions: &Rc<Sessions>,
        inbox: &Rc<Inbox>,
        subagents: &Rc<Subagents>,
    ) -> Rc<Self> {
        Rc::new(Self {
            settings: settings.clone(),
            db: db.clone(),
            sessions: sessions.clone(),
            inbox: inbox.clone(),
            subagents: subagents.clone(),
            is_sweeping: Cell::new(false),
            last_sweep: Cell::new(None),
            files_checked: RefCell::default(),
        })
    }

    pub fn is_sweeping(&self) -> bool {
        self.is_sweeping.get()
    }

    pub fn tidy_files_if_due(&self, agent: &Agent, caller: &Caller) {
        let (mut checked, id) = (self.files_checked.borrow_mut(), caller.session.agent());
        if checked.get(id).is_none_or(|at| at.elapsed() > SWEEP_EVERY)
            && let Ok(media) = agent.tools.media_folder(caller)
        {
            checked.insert(id.to_owned(), Instant::now());
            task::blocking(move || media.tidy());
        }
    }

    pub fn sweep_if_due(self: &Rc<Self>) {
        let (limit, stored) = (self.settings.get().session.max_bytes, self.db.conversation_bytes().unwrap_or(0));
        // Where live windows alone are over the limit, trying at every turn would not help.
        let due = |(at, left): (Instant, u64)| at.elapsed() > SWEEP_EVERY || stored > limit.max(left + limit / 16);
        if self.is_sweeping() || !self.last_sweep.get().is_none_or(due) {
            return;
        }
        self.is_sweeping.set(true);
        let retention = self.clone();
        task::spawn(async move {
            if let Err(error) = retention.sweep(stored > limit).await {
                tracing::warn!(%error, "could not delete old conversations");
            }
            let left = retention.db.conversation_bytes().unwrap_or(stored);
            if left > limit {
                tracing::warn!(bytes = left, "the conversations in use are larger than [session] max_mb");
            }
            retention.is_sweeping.set(false);
            retention.last_sweep.set(Some((Instant::now(), left)));
        });
    }

    /// Deletes what is too old and, if the store is `full`, the oldest until a fifth of it is free.
    async fn sweep(&self, full: bool) -> Result<(), StoreError> {
        let (settings, now) = (self.settings.get(), UnixMs::now());
        let (goal, keep_for) = (settings.session.max_bytes / 5 * 4, settings.session.keep_for);
        if !full && keep_for.is_none() {
            return Ok(());
        }
        let mut queue = BTreeSet::new();
        for session in self.db.sessions()? {
            queue.extend(self.next_to_go(&session, now)?.map(|at| (at, session)));
        }
        let before = self.db.conversation_bytes()?;
        while let Some((at, session)) = queue.pop_first().filter(|_| !self.inbox.is_closed()) {
            let crowded = full && self.db.conversation_bytes()? > goal;
            let goes = |at: UnixMs| crowded || keep_for.is_some_and(|limit| now.since(at) > limit);
            if !goes(at) {
                break;
            }
            // It may have been used since it was queued.
            if self.next_to_go(&session, now)? == Some(at) {
                match self.db.window_start(&session)? {
                    start if self.db.first_entry(&session)?.is_some_and(|(first, _)| first < start) => {
                        self.delete_from(&session, self.oldest_entries(&session, start, &goes)?)?;
                    }
                    _ => self.erase(&session)?,
                }
            }
            queue.extend(self.next_to_go(&session, now)?.map(|at| (at, session)));
            tokio::task::yield_now().await;
        }
        let bytes = before.saturating_sub(self.db.conversation_bytes()?);
        if bytes > 0 {
            self.db.shrink();
            tracing::info!(bytes, "deleted old conversation");
        }
        Ok(())
    }

    /// The time of what would be deleted next: the oldest entry before the window, or else a window that is not live.
    fn next_to_go(&self, session: &SessionKey, now: UnixMs) -> Result<Option<UnixMs>, StoreError> {
        let start = self.db.window_start(session)?;
        if let Some((_, at)) = self.db.first_entry(session)?.filter(|(number, _)| *number < start) {
            return Ok(Some(at));
        }
        // Reminders that nobody answers are no use of a chat.
        let used = self.db.find_entry(session, 0, Order::NewestFirst, &|entry| entry.role() != Role::Reminder)?;
        let last = used.or(self.db.last_entry(session)?).map(|(_, at)| at);
        Ok(last.filter(|at| !self.subagents.is_at_work(session) && (session.depth() > 0 || now.since(*at) > LIVE)))
    }

    /// One step's deletions of whole exchanges before the entry `end`. The first exchange always goes.
    fn oldest_entries(&self, session: &SessionKey, end: u64, goes: &dyn Fn(UnixMs) -> bool) -> Result<Tx, StoreError> {
        let (mut tx, mut count, mut bytes) = (self.db.begin(), 0, 0);
        self.db.entries(session, 0, Order::OldestFirst, &mut |number, entry| {
            let enough = count >= STEP_ENTRIES || bytes >= STEP_BYTES || (count > 0 && !goes(entry.at));
            if number >= end || (enough && entry.begins_exchange()) {
                return false;
            }
            tx.delete::<Entry>(&transcript::key(session, number));
            (count, bytes) = (count + 1, bytes + entry.bytes());
            true
        })?;
        Ok(tx)
    }

    /// Deletes all that is stored of a session. Its records go with its last entries, so a crash leaves no orphan.
    pub fn erase(&self, session: &SessionKey) -> Result<(), StoreError> {
        let last = self.db.last_entry(session)?.map_or(0, |(number, _)| number);
        loop {
            let (mut tx, mut count, mut done) = (self.db.begin(), 0, true);
            self.db.entries(session, 0, Order::OldestFirst, &mut |number, _| {
                tx.delete::<Entry>(&transcript::key(session, number));
                (count, done) = (count + 1, number >= last);
                count < 16 * STEP_ENTRIES
            })?;
            if done {
                self.sessions.erase(&mut tx, session);
            }
            self.delete_from(session, tx)?;
            if done {
                return Ok(());
            }
        }
    }

    fn delete_from(&self, session: &SessionKey, mut deletions: Tx) -> Result<(), StoreError> {
        deletions.commit()?;
        tracing::debug!(%session, "deleted entries");
        crate::memory::forget(&self.settings.get(), session);
        Ok(())
    }
}
