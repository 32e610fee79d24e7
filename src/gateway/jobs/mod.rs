//! Firing jobs. A run is an inbox or an outbox row, committed together with the job's step forward, so that a power cut
//! can neither lose nor double it.
//!
//! Jobs stay in the store. Memory holds only the time at which to look at each one next.

mod commands;
mod fire;
mod heartbeat;
mod late;
mod manage;
mod outcome;
mod show;
mod turn;
mod watch;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

pub use commands::{jobs, remind};
pub use late::Delay;

use super::change::Change;
use super::run::{Ending, JobTurn};
use super::{Gateway, Phase};
use crate::host::alarm::{Alarm, Woken};
use crate::schedule::{Job, JobId, Wanted};
use crate::store::{Key, Order, StoreError};
use crate::types::UnixMs;

const STORE_RETRY: Duration = Duration::from_secs(3);
/// How often a job that waits for a place is looked at, if no run ends meanwhile.
const RECHECK: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Agenda {
    /// A hint only: the stored job decides whether anything is due.
    times: RefCell<BTreeMap<JobId, UnixMs>>,
    /// Whether `times` has been made from the store since the start, or since the clock was set.
    surveyed: Cell<bool>,
    changed: Notify,
    /// Jobs that are due, and wait for another run to end.
    parked: RefCell<BTreeSet<JobId>>,
    /// Watchers whose command is running.
    checking: RefCell<BTreeSet<JobId>>,
    /// What each run in flight has had to do without.
    wanted: RefCell<BTreeMap<JobId, Vec<Wanted>>>,
}

impl Agenda {
    fn set(&self, id: JobId, at: Option<UnixMs>) {
        match at {
            Some(at) => self.times.borrow_mut().insert(id, at),
            None => self.times.borrow_mut().remove(&id),
        };
        self.changed.notify_one();
    }

    /// Has the job looked at as soon as the commit in hand is over.
    fn touch(&self, id: JobId) {
        self.set(id, Some(UnixMs::default()));
    }

    fn first(&self) -> Option<(UnixMs, JobId)> {
        self.times.borrow().iter().map(|(id, at)| (*at, *id)).min()
    }

    fn park(&self, id: JobId, now: UnixMs) {
        self.parked.borrow_mut().insert(id);
        self.set(id, Some(now.plus(RECHECK)));
    }

    fn unpark(&self) {
        self.parked.take().into_iter().for_each(|id| self.touch(id));
    }
}

impl Gateway {
    /// Fires jobs until the gateway stops.
    pub(super) async fn keep_schedule(self: Rc<Self>) {
        let mut alarm = Alarm::new().inspect_err(no_alarm).ok();
        let mut beat = heartbeat::Beat::default();
        while !matches!(self.phase.get(), Phase::Draining | Phase::Stopping) {
            match self.attend_to_next(&mut beat, UnixMs::now()) {
                Ok(next) => self.sleep_until(next, &mut alarm).await,
                Err(_) => {
                    self.check_store();
                    tokio::time::sleep(STORE_RETRY).await;
                }
            }
        }
    }

    /// Takes up new settings for the heartbeat.
    pub fn reschedule(&self) {
        self.agenda.changed.notify_one();
    }

    /// Deals with one job at most, and says when to come back.
    fn attend_to_next(self: &Rc<Self>, beat: &mut heartbeat::Beat, now: UnixMs) -> Result<Option<UnixMs>, StoreError> {
        self.load()?;
        if !self.agenda.surveyed.get() {
            let mut times = BTreeMap::new();
            self.each_job(&mut |job| times.extend(job.wake_at(now).map(|at| (job.id, at))))?;
            self.agenda.times.replace(times);
            self.agenda.surveyed.set(true);
        }
        let next_beat = self.keep_beat(beat, now)?;
        match self.agenda.first() {
            Some((at, id)) if at <= now => self.attend(id, now).map(|()| Some(now)),
            first => Ok(first.map(|(at, _)| at).into_iter().chain(next_beat).min()),
        }
    }

    async fn sleep_until(&self, at: Option<UnixMs>, alarm: &mut Option<Alarm>) {
        // A backlog must not keep the one thread from the chats.
        tokio::task::yield_now().await;
        let now = UnixMs::now();
        let at = at.unwrap_or(now.plus(Duration::from_secs(365 * 86_400)));
        let woken = async {
            match &alarm {
                Some(alarm) => alarm.until(at).await,
                None => {
                    tokio::time::sleep(at.since(now).min(RECHECK)).await;
                    Ok(Woken::OnTime)
                }
            }
        };
        let woken = tokio::select! {
            biased;
            woken = woken => woken,
            () = self.agenda.changed.notified() => return,
        };
        match woken.inspect_err(no_alarm) {
            Ok(Woken::OnTime) => {}
            Ok(Woken::ClockSet) => {
                tracing::info!("the clock was set, so the schedules are read again");
                self.agenda.surveyed.set(false);
            }
            Err(_) => *alarm = None,
        }
    }

    fn job(&self, id: JobId, change: &Change) -> Result<Option<Job>, StoreError> {
        self.record(&id.key(), change)
    }

    /// One at a time, so that memory does not follow their number.
    pub(super) fn each_job(&self, each: &mut dyn FnMut(Job)) -> Result<(), StoreError> {
        self.store.scan(&Key::default(), &Key::default(), Order::OldestFirst, &mut |_, job| {
            each(job);
            true
        })
    }

    fn save_job(&self, job: &Job, change: &mut Change) {
        change.batch.put(&job.id.key(), job);
        self.agenda.touch(job.id);
    }

    fn delete_job(&self, id: JobId, change: &mut Change) {
        change.batch.delete::<Job>(&id.key());
        self.agenda.touch(id);
    }
}

fn no_alarm(error: &std::io::Error) {
    tracing::warn!(%error, "no timer on the wall clock, so a change of the time is noticed up to a minute late");
}
