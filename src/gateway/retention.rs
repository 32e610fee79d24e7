//! Keeping the store bounded. A sweep follows a turn, so an idle gateway neither wakes nor writes for it.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::change::Change;
use super::queue::Chosen;
use super::route::Origin;
use super::{Gateway, Phase};
use crate::agent::Conversation;
use crate::host::task;
use crate::store::transcript::{self, Entry};
use crate::store::{Batch, Key, Order, StoreError};
use crate::types::{Message, SessionKey, UnixMs};

/// What the model sees of a chat is kept for this long after its last message, whatever the settings say.
const LIVE: Duration = Duration::from_secs(30 * 86_400);
const SWEEP_EVERY: Duration = Duration::from_secs(86_400);
/// About what one commit deletes, so that chats are served in between.
const STEP_ENTRIES: usize = 256;
const STEP_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Sweeps {
    pub running: bool,
    /// When the last one ended, and the bytes that it left.
    last: Option<(Instant, u64)>,
}

impl Gateway {
    pub(super) fn sweep_if_due(self: &Rc<Self>) {
        let (limit, stored) = (self.settings().session.max_bytes, self.store.conversation_bytes().unwrap_or(0));
        let mut sweeps = self.sweeps.borrow_mut();
        // Where live windows alone are over the limit, trying at every turn would not help.
        let due = |(at, left): (Instant, u64)| at.elapsed() > SWEEP_EVERY || stored > limit.max(left + limit / 16);
        if sweeps.running || !sweeps.last.is_none_or(due) {
            return;
        }
        sweeps.running = true;
        let gateway = self.clone();
        task::spawn(async move {
            if let Err(error) = gateway.sweep(stored > limit).await {
                tracing::warn!(%error, "could not delete old conversations");
            }
            let left = gateway.store.conversation_bytes().unwrap_or(stored);
            if left > limit {
                tracing::warn!(bytes = left, "the conversations in use are larger than [session] max_mb");
            }
            gateway.sweeps.replace(Sweeps { running: false, last: Some((Instant::now(), left)) });
        });
    }

    /// Deletes what is too old and, if the store is `full`, the oldest until a fifth of it is free.
    async fn sweep(self: &Rc<Self>, full: bool) -> Result<(), StoreError> {
        let (settings, now) = (self.settings(), UnixMs::now());
        let (goal, keep_for) = (settings.session.max_bytes / 5 * 4, settings.session.keep_for);
        if !full && keep_for.is_none() {
            return Ok(());
        }
        let mut queue = BTreeSet::new();
        for session in transcript::sessions(&self.store)? {
            queue.extend(self.next_to_go(&session, now)?.map(|at| (at, session)));
        }
        let before = self.store.conversation_bytes()?;
        while let Some((at, session)) = queue.pop_first().filter(|_| self.phase.get() == Phase::Running) {
            let crowded = full && self.store.conversation_bytes()? > goal;
            let goes = |at: UnixMs| crowded || keep_for.is_some_and(|limit| now.since(at) > limit);
            if !goes(at) {
                break;
            }
            // It may have been used since it was queued.
            if self.next_to_go(&session, now)? == Some(at) {
                match Conversation::window_start(&self.store, &session)? {
                    start if self.first_entry(&session)?.is_some_and(|(first, _)| first < start) => {
                        self.delete_from(&session, self.oldest_entries(&session, start, &goes)?)?;
                    }
                    _ => self.erase(&session)?,
                }
            }
            queue.extend(self.next_to_go(&session, now)?.map(|at| (at, session)));
            tokio::task::yield_now().await;
        }
        let bytes = before.saturating_sub(self.store.conversation_bytes()?);
        if bytes > 0 {
            self.store.shrink();
            tracing::info!(bytes, "deleted old conversation");
        }
        Ok(())
    }

    /// The time of what would be deleted next: the oldest entry before the window, or else a window that is not live.
    fn next_to_go(&self, session: &SessionKey, now: UnixMs) -> Result<Option<UnixMs>, StoreError> {
        let start = Conversation::window_start(&self.store, session)?;
        if let Some((_, at)) = self.first_entry(session)?.filter(|(number, _)| *number < start) {
            return Ok(Some(at));
        }
        let last = transcript::last(&self.store, session)?.map(|(_, entry)| entry.at);
        Ok(last.filter(|at| !self.is_busy(session) && (session.depth() > 0 || now.since(*at) > LIVE)))
    }

    fn first_entry(&self, session: &SessionKey) -> Result<Option<(u64, UnixMs)>, StoreError> {
        let mut first = None;
        transcript::read(&self.store, session, 0, Order::OldestFirst, &mut |number, entry| {
            first = Some((number, entry.at));
            false
        })?;
        Ok(first)
    }

    /// One step's deletions of whole exchanges before the entry `end`. The first exchange always goes.
    fn oldest_entries(
        &self,
        session: &SessionKey,
        end: u64,
        goes: &dyn Fn(UnixMs) -> bool,
    ) -> Result<Batch, StoreError> {
        let (mut batch, mut count, mut bytes) = (Batch::default(), 0, 0);
        transcript::read(&self.store, session, 0, Order::OldestFirst, &mut |number, entry| {
            let enough = count >= STEP_ENTRIES || bytes >= STEP_BYTES || (count > 0 && !goes(entry.at));
            if number >= end || (enough && matches!(entry.message, Message::User(_))) {
                return false;
            }
            batch.delete::<Entry>(&transcript::key(session, number));
            (count, bytes) = (count + 1, bytes + entry.bytes());
            true
        })?;
        Ok(batch)
    }

    /// Deletes all that is stored of a session. Its records go with its last entries, so a crash leaves no orphan.
    pub(super) fn erase(self: &Rc<Self>, session: &SessionKey) -> Result<(), StoreError> {
        let last = transcript::last(&self.store, session)?.map_or(0, |(number, _)| number);
        loop {
            let (mut batch, mut count, mut done) = (Batch::default(), 0, true);
            transcript::read(&self.store, session, 0, Order::OldestFirst, &mut |number, _| {
                batch.delete::<Entry>(&transcript::key(session, number));
                (count, done) = (count + 1, number >= last);
                count < 16 * STEP_ENTRIES
            })?;
            if done {
                Conversation::erase(&mut batch, session);
                batch.delete::<Origin>(&Key::name(session.as_str()));
                batch.delete::<Chosen>(&Key::name(session.as_str()));
                batch.delete::<super::habits::Habits>(&Key::name(session.as_str()));
            }
            self.delete_from(session, batch)?;
            if done {
                return Ok(());
            }
        }
    }

    fn delete_from(self: &Rc<Self>, session: &SessionKey, deletions: Batch) -> Result<(), StoreError> {
        self.commit(Change::of(deletions))?;
        tracing::debug!(%session, "deleted entries");
        crate::memory::forget(&self.settings(), session);
        Ok(())
    }
}
