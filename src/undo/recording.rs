//! One call's time as a writer, from before it starts until its last process has ended, however it ends.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::step::{Author, Occasion};
use super::writers::{Scope, Watch, Writer};
use super::{Undo, UndoError};
use crate::host::task;
use crate::store::{Batch, Key, Kind, Record, Store};
use crate::types::{SessionKey, UnixMs, locked, text};

/// The first look copies the whole workspace, and a network drive can hang.
const PATIENCE: Duration = Duration::from_secs(600);
const KILLING: Duration = Duration::from_secs(5);
const SAMPLE_SOONEST: Duration = Duration::from_millis(100);
const SAMPLE_LATEST: Duration = Duration::from_secs(20);

/// Says after a crash whose changes are still to be found. It rides on the commits that mark a call's start and end,
/// so it costs no write of its own.
#[derive(Serialize, Deserialize)]
struct Underway {
    agent: String,
    author: Author,
    scope: Scope,
}

impl Record for Underway {
    const KIND: Kind = Kind::Changing;
}

/// Dropping it ends it too, with nobody waiting for the look.
pub struct Recording {
    undo: Rc<Undo>,
    writer: Writer,
    end: oneshot::Sender<oneshot::Sender<()>>,
}

/// A session's turn. Dropping it leaves the commands that still run to themselves.
pub struct Attending<'a> {
    undo: &'a Undo,
    session: SessionKey,
}

impl Drop for Attending<'_> {
    fn drop(&mut self) {
        for (_, activity) in self.undo.attended.borrow_mut().extract_if(.., |(session, _)| *session == self.session) {
            activity.upgrade().iter().for_each(|activity| locked(activity).left = Some(UnixMs::now()));
        }
    }
}

/// The agents whose calls the last run did not see the end of.
pub fn interrupted_agents(store: &Store) -> std::collections::BTreeSet<String> {
    store.all::<Underway>().unwrap_or_default().into_iter().map(|(_, call)| call.agent).collect()
}

impl Undo {
    pub fn attend(&self, session: SessionKey) -> Attending<'_> {
        Attending { undo: self, session }
    }

    /// Call it before the commit that marks the call as started, and `Recording::begin` after that.
    pub fn record(self: &Rc<Self>, author: Author, scope: Scope) -> Recording {
        let writer = Writer { author, scope, activity: Arc::default(), watch: Watch::Whole };
        // A watcher's check makes no commit to ride on.
        let is_marked =
            matches!(&writer.author, Author::Tool { turn, .. } if !matches!(turn.occasion, Occasion::Watcher(_)));
        let key = is_marked.then(|| Key::name(&text::random_code(8)));
        if let Some(key) = &key {
            let (mut batch, Writer { author, scope, .. }) = (Batch::default(), writer.clone());
            batch.put(key, &Underway { agent: self.agent.clone(), author, scope });
            self.store.defer(batch);
        }
        let (end, ended) = oneshot::channel();
        task::spawn(self.clone().see_through(writer.clone(), key, ended));
        Recording { undo: self.clone(), writer, end }
    }

    /// While it is held, what happens to this file is peaclaw's own doing, and no running command's.
    pub async fn own_write(self: &Rc<Self>, path: &str) -> Recording {
        let recording = self.record(Author::Other, Scope::Paths(self.workspace.whereabouts(path.as_ref())));
        recording.begin().await.ok();
        recording
    }

    async fn see_through(
        self: Rc<Self>,
        writer: Writer,
        key: Option<Key>,
        mut ended: oneshot::Receiver<oneshot::Sender<()>>,
    ) {
        let start = Instant::now();
        let _waiter = loop {
            let pause = (start.elapsed() / 10).clamp(SAMPLE_SOONEST, SAMPLE_LATEST);
            match tokio::time::timeout(pause, &mut ended).await {
                Ok(waiter) => break waiter,
                Err(_) => locked(&writer.activity).sample(),
            }
        };
        task::wait_while(KILLING, || locked(&writer.activity).is_alive()).await;
        if self.run(Box::new(move |keeper, workspace| keeper.end(workspace, &writer))).await.is_ok() {
            self.unmark(key);
        }
    }

    /// Puts what has changed down to the calls that the last run did not see the end of. Call it before any other.
    pub fn recover(self: &Rc<Self>) {
        let mut calls = self.store.all::<Underway>().unwrap_or_default();
        calls.retain(|(_, call)| call.agent == self.agent);
        let lost = |(key, Underway { author, scope, .. })| {
            (key, Writer { author, scope, activity: Arc::default(), watch: Watch::Lost })
        };
        let (undo, (keys, lost)) = (self.clone(), calls.into_iter().map(lost).unzip::<_, _, Vec<_>, Vec<_>>());
        // Taken here, so that no turn's look comes first.
        let Ok(keeper) = self.keeper.clone().try_lock_owned() else { return };
        task::spawn(async move {
            if undo.run_with(keeper, Box::new(move |keeper, workspace| keeper.recover(workspace, lost))).await.is_ok() {
                undo.unmark(keys);
            }
        });
    }

    fn unmark(&self, keys: impl IntoIterator<Item = Key>) {
        let mut batch = Batch::default();
        keys.into_iter().for_each(|key| batch.delete::<Underway>(&key));
        self.store.defer(batch);
    }
}

impl Recording {
    /// Returns once there is a copy of all that the call could change, or the owners have been told what has none.
    pub async fn begin(&self) -> Result<(), UndoError> {
        let writer = self.writer.clone();
        let begun = self.undo.run(Box::new(move |keeper, workspace| keeper.begin(workspace, writer)));
        Ok(tokio::time::timeout(PATIENCE, begun).await.map_err(|_| UndoError::TimedOut)??)
    }

    /// Names the session whose turn waits for the call.
    pub fn belongs_to(&self, session: &SessionKey) {
        let mut attended = self.undo.attended.borrow_mut();
        attended.retain(|(_, activity)| activity.strong_count() > 0);
        attended.push((session.clone(), Arc::downgrade(&self.writer.activity)));
    }

    /// Names the process that the call's command runs under.
    pub fn follow(&self, supervisor: Option<u32>) {
        locked(&self.writer.activity).supervisor = supervisor;
    }

    /// Returns once what the call changed is recorded.
    pub async fn finish(self) {
        let (waiter, done) = oneshot::channel();
        self.end.send(waiter).ok();
        tokio::time::timeout(PATIENCE, done).await.ok();
    }
}
