//! Deleting old messages and files, when room is needed or the settings ask for it. A sweep follows a turn, so an idle
//! gateway neither wakes nor writes for it.

mod room;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::agents::Agents;
use super::db::{Db, Tx};
use super::health::Health;
use super::inbox::{Inbox, Row};
use super::outbox::Outbox;
use super::sessions::Sessions;
use super::subagents::Subagents;
use crate::config::Live;
use crate::host::board::{Board, EARLIEST};
use crate::host::task;
use crate::store::transcript::{self, Entry};
use crate::store::{Order, StoreError};
use crate::tools::media::Surplus;
use crate::types::transcript::Role;
use crate::types::{SessionKey, UnixMs};

/// What the model sees of a chat is kept for this long after its last message, whatever the settings say.
const LIVE: Duration = Duration::from_secs(30 * 86_400);
/// How far ahead of a chat service's clock ours is still believed.
const SKEW: Duration = Duration::from_secs(60);
const SWEEP_EVERY: Duration = Duration::from_secs(86_400);
/// About what one commit deletes, so that chats are served in between.
const STEP_ENTRIES: usize = 256;
const STEP_BYTES: usize = 128 << 10;

pub struct Retention {
    settings: Live,
    db: Rc<Db>,
    agents: Rc<Agents>,
    sessions: Rc<Sessions>,
    outbox: Rc<Outbox>,
    inbox: Rc<Inbox>,
    subagents: Rc<Subagents>,
    health: Rc<Health>,
    /// The time by a chat service's clock, and when we heard it.
    witnessed: Cell<Option<(UnixMs, Instant)>>,
    shortage: Cell<room::Shortage>,
    is_sweeping: Cell<bool>,
    /// When the last sweep ended, and by how many bytes it was still over its limit.
    last_sweep: Cell<Option<(Instant, u64)>>,
    /// When each agent's received files were last checked.
    files_checked: RefCell<BTreeMap<String, Instant>>,
}

impl Retention {
    #[expect(clippy::too_many_arguments, reason = "what may go depends on most owners below")]
    pub fn new(
        settings: &Live,
        db: &Rc<Db>,
        agents: &Rc<Agents>,
        sessions: &Rc<Sessions>,
        outbox: &Rc<Outbox>,
        inbox: &Rc<Inbox>,
        subagents: &Rc<Subagents>,
        health: &Rc<Health>,
    ) -> Rc<Self> {
        Rc::new(Self {
            settings: settings.clone(),
            db: db.clone(),
            agents: agents.clone(),
            sessions: sessions.clone(),
            outbox: outbox.clone(),
            inbox: inbox.clone(),
            subagents: subagents.clone(),
            health: health.clone(),
            witnessed: Cell::new(None),
            shortage: Cell::default(),
            is_sweeping: Cell::new(false),
            last_sweep: Cell::new(None),
            files_checked: RefCell::default(),
        })
    }

    pub fn is_sweeping(&self) -> bool {
        self.is_sweeping.get()
    }

    /// `row` began the turn.
    pub fn after_turn(self: &Rc<Self>, row: &Row) {
        if let Some(sent) = row.sent.at
            && self.witnessed.replace(Some((sent, Instant::now()))).is_none()
        {
            self.last_sweep.set(None);
        }
        let (settings, session) = (self.settings.get(), &row.caller.session);
        let board = Board::read_disk_and_clock(&settings.state_dir);
        // Ages go by a time that someone else vouches for, since our own clock may be years ahead.
        let vouched = self.witnessed.get().map(|(then, heard)| then.plus(heard.elapsed() + SKEW).min(UnixMs::now()));
        let now = vouched.or(board.clock_is_from_the_network().then(UnixMs::now));
        let media = || self.agents.of(session).ok()?.tools.media_folder(&row.caller).ok();
        let mut checked = self.files_checked.borrow_mut();
        if let Some((now, keep_for)) = now.zip(settings.media.keep_for)
            && checked.get(session.agent()).is_none_or(|at| at.elapsed() > SWEEP_EVERY)
            && let Some(media) = media()
        {
            checked.insert(session.agent().to_owned(), Instant::now());
            let oldest = UnixMs(now.0.saturating_sub(UnixMs::default().plus(keep_for).0));
            task::blocking(move || media.delete(Surplus::OlderThan(oldest)));
        }
        board.disk().into_iter().for_each(|disk| self.make_room(disk, media));
        self.sweep_if_due(now.unwrap_or_default());
    }

    fn sweep_if_due(self: &Rc<Self>, now: UnixMs) {
        let (asked, stored) = (self.settings.get().session.max_bytes, self.db.conversation_bytes().unwrap_or(0));
        let limit = asked.into_iter().chain(self.shortage.get().history_bytes).min().unwrap_or(u64::MAX);
        // Where live windows alone are over the limit, trying at every turn would not help.
        let due = |(at, over): (Instant, u64)| {
            at.elapsed() > SWEEP_EVERY || stored.saturating_sub(limit) > if over > 0 { over + limit / 16 } else { 0 }
        };
        if self.is_sweeping() || !self.last_sweep.get().is_none_or(due) {
            return;
        }
        self.is_sweeping.set(true);
        let (retention, goal) = (self.clone(), (stored > limit).then_some(limit / 5 * 4));
        task::spawn(async move {
            if let Err(error) = retention.sweep(goal, now).await {
                tracing::warn!(%error, "could not delete old conversations");
            }
            let left = retention.db.conversation_bytes().unwrap_or(stored);
            if left > limit {
                tracing::warn!(bytes = left, "the conversations in use are larger than there is room for");
            }
            if goal.is_some() && asked != Some(limit) && left < stored {
                retention.report("my oldest conversations");
            }
            retention.is_sweeping.set(false);
            retention.last_sweep.set(Some((Instant::now(), left.saturating_sub(limit))));
        });
    }

    /// Deletes what is too old, and the oldest until no more than `goal` bytes are left.
    async fn sweep(&self, goal: Option<u64>, now: UnixMs) -> Result<(), StoreError> {
        let keep_for = self.settings.get().session.keep_for;
        if goal.is_none() && keep_for.is_none() {
            return Ok(());
        }
        let mut queue = BTreeSet::new();
        for session in self.db.sessions()? {
            queue.extend(self.next_to_go(&session, now)?.map(|at| (at, session)));
        }
        let before = self.db.conversation_bytes()?;
        while let Some((at, session)) = queue.pop_first().filter(|_| !self.inbox.is_closed()) {
            let crowded = self.db.conversation_bytes()? > goal.unwrap_or(u64::MAX);
            let goes = |at: UnixMs| crowded || keep_for.is_some_and(|limit| at >= EARLIEST && now.since(at) > limit);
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
        if self.db.first_entry(session)?.is_some_and(|(number, _)| number < start) {
            // What was stored before the clock was set is taken to be as old as what follows it.
            let dated = self.db.find_entry(session, 0, Order::OldestFirst, &|entry| entry.at >= EARLIEST)?;
            return Ok(Some(dated.map_or(now, |(_, at)| at)));
        }
        // Reminders that nobody answers are no use of a chat.
        let used = self.db.find_entry(session, 0, Order::NewestFirst, &|entry| {
            !matches!(entry.role(), Role::Reminder | Role::Shown)
        })?;
        let last = used.or(self.db.last_entry(session)?).map(|(_, at)| if at < EARLIEST { now } else { at });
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
