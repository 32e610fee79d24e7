//! Jobs that the model makes. One that a job makes, or that would cost much, is stored paused until an owner starts
//! it. A run that comes soon counts with the work that asked for it.

use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Done, ManageError, Scheduler, show};
use crate::gateway::db::Tx;
use crate::gateway::inbox::{Cause, Row};
use crate::gateway::message::{ChatMessage, Report};
use crate::schedule::{self, Firing, Job, JobId, Request};
use crate::store::{Kind, Record, StoreError};
use crate::types::{Caller, Permit, UnixMs};

/// A single run within this is a way to go on with the work in hand.
const SOON: Duration = Duration::from_secs(3600);
/// Within this it is a wake, which `/stop` takes back. A later one it only pauses.
const AT_ONCE: Duration = Duration::from_secs(60);
/// For each job, so that one which makes another at every run cannot bury its owner in questions.
const MOST_WAITING: usize = 5;

/// Stored under a job's key, until its next run or an owner's yes.
#[derive(Serialize, Deserialize)]
pub(super) enum Tie {
    Follows { cause: Cause, is_wake: bool },
    AwaitsYes { parent: Option<JobId> },
}

impl Record for Tie {
    const KIND: Kind = Kind::JobTie;
}

/// What "Always" gives the job that made another.
fn single_reminders() -> Permit {
    Permit::Call { tool: "cron".to_owned(), arguments: "add single reminders".to_owned() }
}

fn is_single_reminder(job: &Job) -> bool {
    job.payload.is_reminder() && !job.schedule.recurs()
}

impl Scheduler {
    /// The `cron` tool, called in the turn of the row `by`, whose newest row is `newest`.
    pub fn serve_model(
        self: &Rc<Self>,
        tx: &mut Tx,
        caller: &Caller,
        [by, newest]: [&Row; 2],
        request: Request,
    ) -> Result<Done, ManageError> {
        if let Request::Add(fields) | Request::Update(_, fields) | Request::Snooze(_, fields) = &request {
            let (now, zone) = (UnixMs::now(), &self.settings.get().timezone);
            let time = |row: &Row| fields.single_time(now.minus(row.sent.delay(row.at)), zone);
            if time(by).zip(time(newest)).is_some_and(|(one, other)| one.apart(other) > AT_ONCE) {
                return Err(ManageError::SinceWhen);
            }
        }
        let (old, is_run) = match &request {
            Request::Update(id, _) => (Some(self.job_of(tx, caller, *id)?), false),
            Request::Run { id, force: true } => (Some(self.job_of(tx, caller, *id)?), true),
            _ => (None, false),
        };
        let tie = old.as_ref().filter(|old| !old.enabled).map(|old| tx.get(&old.id.key())).transpose()?.flatten();
        let awaited = if let Some(Tie::AwaitsYes { parent }) = tie { Some(parent) } else { None };
        let done = self.serve_in_turn(tx, caller, Some(by), request)?;
        if let Some(job) = old.as_ref().filter(|_| is_run) {
            awaited.map_or(Ok(()), |_| Err(ManageError::AwaitsYes))?;
            tx.put(&job.id.key(), &Tie::Follows { cause: by.cause.clone(), is_wake: true });
        }
        let Some(mut job) = done.task.as_ref().map(|(id, _)| tx.get::<Job>(&id.key())).transpose()?.flatten() else {
            return Ok(done);
        };
        // Whoever rewrites a job's task becomes its maker, or they could borrow another's rights.
        if old.as_ref().is_some_and(|old| old.payload != job.payload) && !job.payload.is_reminder() {
            job.maker = caller.clone();
            self.save(tx, &job);
        }
        if old.as_ref().is_none_or(|old| (&old.payload, &old.to) != (&job.payload, &job.to)) {
            self.tool_out_of_reach(&job).map_or(Ok(()), |tool| Err(ManageError::OutOfReach(tool)))?;
        }
        let is_as_it_was = old.is_some_and(|old| {
            old.enabled
                && (old.schedule, old.payload, old.session)
                    == (job.schedule.clone(), job.payload.clone(), job.session.clone())
        });
        if awaited.is_none() && (is_as_it_was || !job.enabled) {
            return Ok(done);
        }
        let parent = by.input.job().map(|turn| turn.receipt.job).or(awaited.flatten());
        let maker = parent.map(|id| tx.get::<Job>(&id.key())).transpose()?.flatten();
        let is_trusted = maker.as_ref().is_some_and(|it| it.state.permits.contains(&single_reminders()));
        if self.is_costly(&job) || parent.is_some() && !(is_trusted && is_single_reminder(&job)) {
            return Ok(Done { task: done.task, ..self.ask_first(tx, caller, job, parent, maker)? });
        }
        tx.delete::<Tie>(&job.id.key());
        if awaited.is_some() {
            let job = self.switch(tx, caller, job.id, true)?;
            return Ok(self.confirm("Scheduled", &job, caller));
        }
        let wait = job.state.next.map(|at| at.since(UnixMs::now()));
        if let Some(wait) = wait.filter(|wait| *wait <= SOON && !job.schedule.recurs() && !job.payload.is_reminder()) {
            tx.put(&job.id.key(), &Tie::Follows { cause: by.cause.clone(), is_wake: wait <= AT_ONCE });
        }
        Ok(done)
    }

    /// `maker` is the job `parent`, unless that has deleted itself.
    fn ask_first(
        self: &Rc<Self>,
        tx: &mut Tx,
        caller: &Caller,
        mut job: Job,
        parent: Option<JobId>,
        maker: Option<Job>,
    ) -> Result<Done, ManageError> {
        let id = job.id;
        let is_sibling = |tie: &Tie| matches!(tie, Tie::AwaitsYes { parent: other } if *other == parent);
        let waiting = self.db.all()?.iter().filter(|(key, tie)| *key != id.key() && is_sibling(tie)).count();
        if parent.is_some() && waiting >= MOST_WAITING {
            return Err(ManageError::TooManyWaiting);
        }
        let heading = match &maker {
            _ if self.is_costly(&job) => "This job would use a large part of what I may spend in a day".to_owned(),
            Some(maker) => format!("The job {} wants to schedule this", show::title(maker)),
            None => "A job wants to schedule this".to_owned(),
        };
        let mut message = (self.card(&format!("{heading}: "), &job, caller, true))
            .plain("It does not run until you say so. Shall I start it?")
            .button("Start it", format!("/jobs resume {id}"));
        if maker.is_some() && is_single_reminder(&job) {
            message = message.button("Always for its reminders", format!("/jobs always {id}"));
        }
        job.enabled = false;
        self.save(tx, &job);
        tx.put(&id.key(), &Tie::AwaitsYes { parent });
        let report = Report::done(format!("The job {id} is stored, but paused. {}", ManageError::AwaitsYes));
        Ok(Done { confirmation: Some(message.button("Delete", format!("/jobs delete {id}"))), ..report.into() })
    }

    /// Starts a reminder that waits for a yes, and lets the job that made it make more.
    pub fn trust_maker_of(self: &Rc<Self>, tx: &mut Tx, by: &Caller, id: JobId) -> Result<String, ManageError> {
        let Some(Tie::AwaitsYes { parent: Some(parent) }) = tx.get(&id.key())? else {
            return Err(ManageError::NoLongerWanted);
        };
        let mut maker = self.job_of(tx, by, parent)?;
        if !is_single_reminder(&self.switch(tx, by, id, true)?) {
            return Err(ManageError::NoLongerWanted);
        }
        tracing::info!(audit = "approval", verdict = "job", job = %parent, by = by.sender.id, "may make reminders");
        maker.state.permits.retain(|permit| *permit != single_reminders());
        maker.state.permits.push(single_reminders());
        self.save(tx, &maker);
        Ok(format!("Started. The job \"{}\" may now set single reminders, until its task is changed.", maker.name))
    }

    pub(super) fn pause_and_tell(&self, tx: &mut Tx, job: &mut Job, why: &str) {
        job.enabled = false;
        let message = ChatMessage::from(format!("{why}: \"{}\".", job.name));
        self.tell_maker(tx, job, message.button("Resume", format!("/jobs resume {}", job.id)));
    }

    /// The cause of a run's turn.
    pub(super) fn take_cause(&self, tx: &mut Tx, job: &Job, firing: &Firing) -> Cause {
        let Ok(Some(Tie::Follows { cause, .. })) = tx.get(&job.id.key()) else { return Cause::Run(firing.receipt) };
        tx.delete::<Tie>(&job.id.key());
        let is_the_one = firing.cause == schedule::Cause::Request || !job.schedule.recurs();
        if is_the_one { cause } else { Cause::Run(firing.receipt) }
    }

    /// Takes back the wakes of these causes, pauses their later runs, and says whether there was either.
    pub fn drop_wakes(self: &Rc<Self>, tx: &mut Tx, picks: &dyn Fn(&Cause) -> bool) -> Result<bool, StoreError> {
        let mut dropped = false;
        for (key, tie) in self.db.all()? {
            let is_picked = matches!(tie, Tie::Follows { ref cause, .. } if picks(cause));
            let Some(mut job) = is_picked.then(|| tx.get::<Job>(&key)).transpose()?.flatten() else { continue };
            tx.delete::<Tie>(&key);
            if std::mem::take(&mut job.state.requested) {
                self.save(tx, &job);
            } else if job.schedule.recurs() || job.is_finished() || !job.enabled {
                continue;
            } else if job.state.runs.is_empty()
                && matches!(tie, Tie::Follows { is_wake: true, .. })
                && job.wake_at(UnixMs::now()).is_some_and(|at| at.since(UnixMs::now()) <= AT_ONCE)
            {
                self.delete(tx, job.id);
            } else {
                self.pause_and_tell(tx, &mut job, "I was to go on with this soon, and have paused it");
                self.save(tx, &job);
            }
            dropped = true;
        }
        Ok(dropped)
    }
}
