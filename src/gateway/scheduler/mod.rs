//! Firing jobs. A run is an inbox or an outbox row, committed together with the job's step forward, so that a power cut
//! can neither lose nor double it.
//!
//! Jobs stay in the store. Memory holds only the time at which to look at each one next.

mod by_model;
mod cost;
mod deafness;
mod deleted;
mod family;
mod fire;
mod heartbeat;
mod late;
mod listen;
mod manage;
mod outcome;
mod permits;
mod reminders;
pub mod show;
mod sightings;
mod speaker;
mod watch;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::AbortHandle;

pub use deleted::Deletion;
pub use late::Delay;
pub use manage::{Done, ManageError};
pub use outcome::Ending;
pub use reminders::ReminderError;

use super::access::Access;
use super::agents::Agents;
use super::approvals::Approvals;
use super::db::{Db, RETRY_PAUSE, Tx};
use super::inbox::Inbox;
use super::mode::Mode;
use super::outbox::Outbox;
use super::sessions::Sessions;
use crate::config::Live;
use crate::host::alarm::{Alarm, Woken};
use crate::net;
use crate::schedule::{Job, JobId, Receipt, Wanted};
use crate::store::StoreError;
use crate::tools::Provenance;
use crate::types::UnixMs;

/// How often a job that waits for a place is looked at, if no run ends meanwhile.
const RECHECK: Duration = Duration::from_secs(60);

pub struct Scheduler {
    settings: Live,
    client: net::Client,
    db: Rc<Db>,
    agents: Rc<Agents>,
    sessions: Rc<Sessions>,
    access: Rc<Access>,
    outbox: Rc<Outbox>,
    approvals: Rc<Approvals>,
    inbox: Rc<Inbox>,
    mode: Mode,
    /// A hint only: the stored job decides whether anything is due.
    times: RefCell<BTreeMap<JobId, UnixMs>>,
    /// Whether `times` has been made from the store since the start, or since the clock was set.
    surveyed: Cell<bool>,
    changed: Notify,
    /// Jobs that are due, and wait for another run to end.
    parked: RefCell<BTreeSet<JobId>>,
    /// Watchers whose command is running.
    checking: RefCell<BTreeMap<JobId, AbortHandle>>,
    /// Jobs that wait for something to happen.
    listening: RefCell<BTreeMap<JobId, listen::Listening>>,
    /// What each run in flight has had to do without.
    wanted: RefCell<BTreeMap<JobId, Vec<Wanted>>>,
    /// The ends of runs whose jobs could not be read.
    unsettled: RefCell<Vec<(Receipt, Ending)>>,
}

impl Scheduler {
    #[expect(clippy::too_many_arguments, reason = "a job meets every owner below")]
    pub fn new(
        settings: &Live,
        client: &net::Client,
        db: &Rc<Db>,
        agents: &Rc<Agents>,
        sessions: &Rc<Sessions>,
        access: &Rc<Access>,
        outbox: &Rc<Outbox>,
        approvals: &Rc<Approvals>,
        inbox: &Rc<Inbox>,
        mode: Mode,
    ) -> Rc<Self> {
        Rc::new(Self {
            settings: settings.clone(),
            client: client.clone(),
            db: db.clone(),
            agents: agents.clone(),
            sessions: sessions.clone(),
            access: access.clone(),
            outbox: outbox.clone(),
            approvals: approvals.clone(),
            inbox: inbox.clone(),
            mode,
            times: RefCell::default(),
            surveyed: Cell::new(false),
            changed: Notify::new(),
            parked: RefCell::default(),
            checking: RefCell::default(),
            listening: RefCell::default(),
            wanted: RefCell::default(),
            unsettled: RefCell::default(),
        })
    }

    /// Fires jobs until the inbox closes. Call it once the store is loaded.
    pub async fn run(self: Rc<Self>) {
        let mut alarm = Alarm::new().inspect_err(no_alarm).ok();
        let mut beat = heartbeat::Beat::default();
        while !self.inbox.is_closed() {
            match self.attend_to_next(&mut beat, UnixMs::now()) {
                Ok(next) => self.sleep_until(next, &mut alarm).await,
                Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// Takes up new settings for the heartbeat, and for the jobs that listen.
    pub fn follow_settings(&self) {
        self.listening.borrow().keys().for_each(|id| self.look_again(*id));
        self.changed.notify_one();
    }

    pub fn save(self: &Rc<Self>, tx: &mut Tx, job: &Job) {
        let id = job.id;
        tx.put(&id.key(), job);
        self.retire_lookout(tx, id, Some(job));
        tx.then(self, move |scheduler| scheduler.look_again(id));
    }

    fn delete(self: &Rc<Self>, tx: &mut Tx, id: JobId) {
        self.unschedule(tx, id);
        tx.write(Provenance::erasure_of_job(id));
    }

    /// Its provenance stays, so that a job which is brought back is trusted no further than it was.
    fn unschedule(self: &Rc<Self>, tx: &mut Tx, id: JobId) {
        tx.delete::<Job>(&id.key());
        tx.delete::<by_model::Tie>(&id.key());
        tx.delete::<watch::LastOutput>(&id.key());
        self.retire_lookout(tx, id, None);
        tx.then(self, move |scheduler| {
            scheduler.end_check(id).inspect(AbortHandle::abort);
            scheduler.look_again(id);
        });
    }

    /// Deals with one job at most, and says when to come back.
    fn attend_to_next(self: &Rc<Self>, beat: &mut heartbeat::Beat, now: UnixMs) -> Result<Option<UnixMs>, StoreError> {
        self.settle_unsettled()?;
        if !self.surveyed.get() {
            let mut times = BTreeMap::new();
            self.db.each(&mut |job: Job| {
                times.extend(job.listens_for().map(|_| now).or(job.wake_at(now)).map(|at| (job.id, at)));
                self.note_unrecorded_deliveries(&job);
            })?;
            self.settle_unsettled()?;
            self.times.replace(times);
            self.surveyed.set(true);
        }
        let next_beat = self.keep_beat(beat, now)?;
        let first = self.times.borrow().iter().map(|(id, at)| (*at, *id)).min();
        match first {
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
            () = self.changed.notified() => return,
        };
        match woken.inspect_err(no_alarm) {
            Ok(Woken::OnTime) => {}
            Ok(Woken::ClockSet) => {
                tracing::info!("the clock was set, so the schedules are read again");
                self.surveyed.set(false);
            }
            Err(_) => *alarm = None,
        }
    }

    fn look_at(&self, id: JobId, at: Option<UnixMs>) {
        match at {
            Some(at) => self.times.borrow_mut().insert(id, at),
            None => self.times.borrow_mut().remove(&id),
        };
        self.changed.notify_one();
    }

    fn look_again(&self, id: JobId) {
        self.look_at(id, Some(UnixMs::default()));
    }

    fn park(&self, id: JobId, now: UnixMs) {
        self.parked.borrow_mut().insert(id);
        self.look_at(id, Some(now.plus(RECHECK)));
    }

    fn unpark(&self) {
        self.parked.take().into_iter().for_each(|id| self.look_again(id));
    }
}

fn no_alarm(error: &std::io::Error) {
    tracing::warn!(%error, "no timer on the wall clock, so a change of the time is noticed up to a minute late");
}
