//! The model's work between conversations: saving notes, tidying them, and reviewing work for a skill.
//!
//! Only a person's message or command makes a chore, and no chore makes one of its own kind, so an idle gateway has none.
//! They run one at a time and outside the lanes, so nobody waits for one.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, MutexGuard, Notify, oneshot};

use super::db::{Db, Tx};
use super::mode::Mode;
use crate::config::Live;
use crate::store::{Key, Kind, Record, StoreError};
use crate::types::{Caller, ChannelId, SessionKey, UnixMs};

const NIGHT_HOUR: i64 = 3;
const HOUR_MS: i64 = 3_600_000;
/// A review waits for this long a pause in its conversation, and so sees what the owner made of the answer.
const LULL: Duration = Duration::from_secs(60);
const SOON: Duration = Duration::from_secs(600);
const MOST_TRIES: u8 = 4;
const NEVER: UnixMs = UnixMs(i64::MAX);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Chore {
    /// Its cause. It has their rights, and is their spend.
    pub caller: Caller,
    pub task: Task,
    due: UnixMs,
    /// Counted before each, so that one which ends the process is given up too.
    tries: u8,
}

impl Record for Chore {
    const KIND: Kind = Kind::Chore;
}

/// `from` is the number of an entry in the caller's transcript.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Task {
    Save { from: u64, has_strangers_text: bool },
    Tidy { since: UnixMs, is_asked: bool },
    Review { from: u64, has_strangers_text: bool },
}

/// A session has at most one chore of each. Of those that are due, they run in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sort {
    Save,
    Tidy,
    Review,
}

impl Sort {
    fn key(self, session: &SessionKey) -> Key {
        Key::name(session.as_str()).and_number(self as u64)
    }
}

impl Chore {
    fn sort(&self) -> Sort {
        match self.task {
            Task::Save { .. } => Sort::Save,
            Task::Tidy { .. } => Sort::Tidy,
            Task::Review { .. } => Sort::Review,
        }
    }

    fn key(&self) -> Key {
        self.sort().key(&self.caller.session)
    }
}

pub enum Ending {
    Done,
    /// A saving got this far, and more has been said since.
    SavedUpTo(u64),
    Failed,
    /// It was not tried, to spare the budget.
    PutOff,
}

pub struct Chores {
    settings: Live,
    db: Rc<Db>,
    mode: Mode,
    /// A terminal command such as `status` calls no model.
    is_awake: Cell<bool>,
    changed: Notify,
    /// Held by the chore that runs, or by whoever must not have one run.
    floor: Mutex<()>,
    running: RefCell<Option<(SessionKey, oneshot::Sender<()>)>>,
}

impl Chores {
    pub fn new(settings: &Live, db: &Rc<Db>, mode: Mode) -> Rc<Self> {
        let (settings, db, is_awake) = (settings.clone(), db.clone(), Cell::new(mode == Mode::Service));
        let (changed, floor, running) = Default::default();
        Rc::new(Self { settings, db, mode, is_awake, changed, floor, running })
    }

    /// A person is about to be heard, from entry `from` on. Only the first message of a day changes anything.
    pub fn note_message(self: &Rc<Self>, tx: &mut Tx, caller: &Caller, from: u64, now: UnixMs) {
        let (task, due) = match self.get(tx, caller, Sort::Save) {
            Some(Chore { task: Task::Save { from: old, has_strangers_text }, due, .. }) => {
                (Task::Save { from: old.min(from), has_strangers_text }, due)
            }
            _ => (Task::Save { from, has_strangers_text: false }, NEVER),
        };
        self.set(tx, caller, task, due.min(self.night(now)));
        self.tidy_tonight(tx, caller, now);
    }

    pub fn tidy_tonight(self: &Rc<Self>, tx: &mut Tx, caller: &Caller, now: UnixMs) {
        let night = self.night(now);
        if night != NEVER && self.get(tx, caller, Sort::Tidy).is_none_or(|tidy| tidy.due > night) {
            self.set(tx, caller, Task::Tidy { since: now, is_asked: false }, night);
        }
    }

    /// After each turn, since a reset clears the conversation's own mark before the saving runs.
    pub fn note_strangers_text(self: &Rc<Self>, tx: &mut Tx, caller: &Caller) {
        if let Some(save) = self.get(tx, caller, Sort::Save)
            && let Task::Save { from, has_strangers_text: false } = save.task
            && self.db.provenance(&caller.session).has_strangers_text()
        {
            self.put(tx, &Chore { task: Task::Save { from, has_strangers_text: true }, ..save });
        }
    }

    /// Something has left the model's sight.
    pub fn save_now(self: &Rc<Self>, tx: &mut Tx, caller: &Caller, now: UnixMs) {
        if let Some(save) = self.get(tx, caller, Sort::Save) {
            self.put(tx, &Chore { due: now, tries: 0, ..save });
        }
    }

    pub fn save_nothing(&self, tx: &mut Tx, session: &SessionKey) {
        tx.delete::<Chore>(&Sort::Save.key(session));
    }

    /// After each of an owner's turns. `lesson` is where the work begins that is worth a review, if this turn has any.
    pub fn note_turn(self: &Rc<Self>, tx: &mut Tx, caller: &Caller, lesson: Option<u64>, now: UnixMs) {
        tx.then(self, |chores| chores.wake());
        let (from, had) = match (self.get(tx, caller, Sort::Review).map(|review| review.task), lesson) {
            (Some(Task::Review { from, has_strangers_text }), _) => (from, has_strangers_text),
            (_, Some(from)) => (from, false),
            _ => return,
        };
        let has_strangers_text = had || self.db.provenance(&caller.session).has_strangers_text();
        self.set(tx, caller, Task::Review { from, has_strangers_text }, now.plus(LULL));
    }

    /// `/tidy`: everyone's chores are due, and `owner` hears what came of theirs.
    pub fn run_all_now(self: &Rc<Self>, tx: &mut Tx, owner: &Caller, now: UnixMs) -> Result<(), StoreError> {
        self.db.all()?.into_iter().for_each(|(_, chore)| self.put(tx, &Chore { due: now, tries: 0, ..chore }));
        let since = match self.get(tx, owner, Sort::Tidy).map(|tidy| tidy.task) {
            Some(Task::Tidy { since, .. }) => since,
            _ => now,
        };
        self.set(tx, owner, Task::Tidy { since, is_asked: true }, now);
        tx.then(self, |chores| chores.wake());
        Ok(())
    }

    /// `/stop`: a review is dropped, and the rest wait for the night. Says whether any was running.
    pub fn stop(self: &Rc<Self>, tx: &mut Tx, caller: &Caller, now: UnixMs) -> bool {
        for sort in [Sort::Save, Sort::Tidy, Sort::Review] {
            match self.get(tx, caller, sort) {
                Some(review) if sort == Sort::Review => tx.delete::<Chore>(&review.key()),
                Some(chore) if chore.due <= now.plus(SOON) => self.put_off(tx, chore, self.night(now)),
                _ => {}
            }
        }
        let is_running = self.running.borrow().as_ref().is_some_and(|(session, _)| *session == caller.session);
        if is_running {
            tx.then(self, |chores| chores.interrupt());
        }
        is_running
    }

    /// The chore that is running ends where it is, and stays due.
    pub fn interrupt(&self) {
        self.running.take();
    }

    /// No chore runs while the guard lives.
    pub async fn pause(&self) -> MutexGuard<'_, ()> {
        self.interrupt();
        self.floor.lock().await
    }

    /// The chore whose turn it is, or else when the next is due.
    fn upcoming(&self, now: UnixMs) -> Result<Chore, UnixMs> {
        let runs_here =
            |chore: &Chore| self.mode == Mode::Service || chore.caller.address.channel == ChannelId::Terminal;
        let all = if self.is_awake.get() { self.db.all::<Chore>().map_err(|_| now.plus(SOON))? } else { Vec::new() };
        let all = all.into_iter().map(|(_, chore)| chore).filter(runs_here);
        let first = all.min_by_key(|chore| (chore.due.max(now), chore.sort())).ok_or(NEVER)?;
        if first.due <= now { Ok(first) } else { Err(first.due) }
    }

    pub fn has_work(&self) -> bool {
        self.db.problem().is_none() && self.upcoming(UnixMs::now()).is_ok()
    }

    /// Resolves when a chore is due.
    pub async fn until_due(&self) {
        while let Err(due) = self.upcoming(UnixMs::now()) {
            // The clock may be set meanwhile.
            let pause = due.since(UnixMs::now()).min(Duration::from_secs(3600));
            tokio::select! {
                () = self.changed.notified() => {}
                () = tokio::time::sleep(pause), if due != NEVER => {}
            }
        }
    }

    /// Counts a try of the chore that is due, if there is one. The receiver resolves if it is to end early.
    pub fn begin(self: &Rc<Self>, tx: &mut Tx, now: UnixMs) -> Option<(Chore, oneshot::Receiver<()>)> {
        let mut chore = self.upcoming(now).ok()?;
        if chore.tries >= MOST_TRIES {
            tracing::warn!(session = %chore.caller.session, "gave up work on the notes that kept failing");
            tx.delete::<Chore>(&chore.key());
            return None;
        }
        chore.tries += 1;
        tx.put(&chore.key(), &chore);
        let ((halt, halted), session) = (oneshot::channel(), chore.caller.session.clone());
        tx.then(self, |chores| drop(chores.running.replace(Some((session, halt)))));
        Some((chore, halted))
    }

    /// What was asked of it while it ran is still to be done.
    pub fn end(self: &Rc<Self>, tx: &mut Tx, chore: &Chore, ending: Ending, now: UnixMs) {
        tx.then(self, |chores| chores.interrupt());
        let Some(stored) = self.get(tx, &chore.caller, chore.sort()) else { return };
        let (is_as_begun, night) = (stored == *chore, self.night(now));
        match ending {
            Ending::SavedUpTo(from) => {
                let due = if is_as_begun { night } else { stored.due };
                let has_strangers_text = matches!(stored.task, Task::Save { has_strangers_text: true, .. });
                self.put(tx, &Chore { task: Task::Save { from, has_strangers_text }, due, tries: 0, ..stored });
            }
            _ if chore.sort() == Sort::Review => tx.delete::<Chore>(&chore.key()),
            _ if !is_as_begun => {}
            Ending::Done => tx.delete::<Chore>(&chore.key()),
            Ending::Failed => self.put_off(tx, stored, if chore.tries == 1 { now.plus(SOON) } else { night }),
            Ending::PutOff => self.put_off(tx, stored, night),
        }
    }

    /// Nobody waits to hear of it any longer.
    fn put_off(self: &Rc<Self>, tx: &mut Tx, mut chore: Chore, due: UnixMs) {
        if let Task::Tidy { is_asked, .. } = &mut chore.task {
            *is_asked = false;
        }
        self.put(tx, &Chore { due, ..chore });
    }

    /// One that was made with other rights is about what these rights may not see.
    fn get(&self, tx: &Tx, caller: &Caller, sort: Sort) -> Option<Chore> {
        tx.get(&sort.key(&caller.session)).ok()?.filter(|chore: &Chore| chore.caller.rights == caller.rights)
    }

    fn set(self: &Rc<Self>, tx: &mut Tx, caller: &Caller, task: Task, due: UnixMs) {
        let chore = Chore { caller: caller.clone(), task, due, tries: 0 };
        if self.get(tx, caller, chore.sort()).is_none_or(|old| (old.task, old.due) != (task, due)) {
            self.put(tx, &chore);
        }
    }

    fn put(self: &Rc<Self>, tx: &mut Tx, chore: &Chore) {
        tx.put(&chore.key(), chore);
        tx.then(self, |chores| chores.changed.notify_one());
    }

    fn wake(&self) {
        if !self.is_awake.replace(true) {
            self.changed.notify_one();
        }
    }

    /// The first that is at least an hour away, unless the settings want none.
    fn night(&self, now: UnixMs) -> UnixMs {
        let settings = self.settings.get();
        let shift = i64::from(now.in_zone(&settings.timezone).offset().seconds()) * 1000 - NIGHT_HOUR * HOUR_MS;
        let day = (now.0 + shift + HOUR_MS).div_euclid(24 * HOUR_MS) + 1;
        if settings.memory.tidy { UnixMs(day * 24 * HOUR_MS - shift) } else { NEVER }
    }
}
