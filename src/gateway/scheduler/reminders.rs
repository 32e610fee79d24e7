//! Answering a reminder, by its buttons or in words to the model, and what the model is told of that.

use std::fmt::Write;
use std::rc::Rc;

use jiff::tz::TimeZone;

use super::{Done, ManageError, Scheduler};
use crate::gateway::db::Tx;
use crate::gateway::message::Report;
use crate::schedule::{Job, JobId, Mark, MarkKind, Receipt};
use crate::store::StoreError;
use crate::types::transcript::ChatEvent;
use crate::types::words::count;
use crate::types::{Caller, UnixMs};

/// So many reminders that have come are shown to the model, though they are over or someone else's.
const RECENT: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum ReminderError {
    #[error("That reminder is paused.")]
    Paused,
    #[error("That was an earlier reminder. Press Done under the latest one.")]
    Earlier,
    #[error("That reminder has not come yet, so nothing has changed. It comes when it is due, unless it is changed.")]
    NotYet,
    #[error("That job is no reminder. To end it, remove it.")]
    OtherJob,
    #[error("No reminder has come lately.")]
    NoneCame,
    #[error("Give the jobId of the one that is meant:\n{0}")]
    Which(String),
}

/// Whoever is reminded may answer, though the job is someone else's.
fn comes_to(caller: &Caller, job: &Job) -> bool {
    job.payload.is_reminder() && job.addresses().any(|to| to.whole_chat() == caller.address.whole_chat())
}

impl Scheduler {
    /// A job that `caller` may manage, or a reminder that they may answer.
    pub fn job_or_reminder(&self, tx: &Tx, caller: &Caller, id: JobId) -> Result<Job, ManageError> {
        tx.get(&id.key())?.filter(|job| comes_to(caller, job)).map_or_else(|| self.job_of(tx, caller, id), Ok)
    }

    /// Of those, the reminders that have come, the newest first.
    pub(super) fn recent_reminders(&self, caller: &Caller) -> Result<Vec<JobId>, StoreError> {
        let (has, mut came) = (self.jobs_of(caller), Vec::new());
        self.db.each(&mut |job: Job| {
            let is_theirs = comes_to(caller, &job) || job.payload.is_reminder() && has(&job);
            came.extend(job.state.runs.last().filter(|_| is_theirs).map(|last| (last.at, job.id)));
        })?;
        came.sort();
        Ok(came.iter().rev().take(RECENT).map(|(_, id)| *id).collect())
    }

    /// Marks a run as done, or has it come again at `snooze`. A `run` that has not been yet stands for the last.
    pub fn answer_reminder(
        self: &Rc<Self>,
        tx: &mut Tx,
        caller: &Caller,
        job: &mut Job,
        run: u32,
        snooze: Option<UnixMs>,
    ) -> Result<(), ReminderError> {
        let (now, zone) = (UnixMs::now(), &self.settings.get().timezone);
        let run = run.min(job.state.runs.last().ok_or(ReminderError::NotYet)?.number);
        // The answer is to the reminder that is waiting, under whichever of its messages it is given.
        let answered = job.state.again.map_or(run, |waiting| waiting.of);
        let (kind, how) = match snooze {
            Some(_) if !job.enabled => return Err(ReminderError::Paused),
            Some(until) => {
                job.snooze(run, until);
                (MarkKind::Snoozed, format!("snoozed until {}", until.display(zone)))
            }
            None if job.done(run) => (MarkKind::Done, format!("marked as done at {}", now.display(zone))),
            None => return Err(ReminderError::Earlier),
        };
        job.add_mark(answered, kind, now, &caller.sender.name);
        self.save(tx, job);
        for session in self.outbox.sessions_of(&self.outbox.audience(job.to.as_ref())) {
            tx.record(&session, ChatEvent::ForModel(format!("The reminder {} was {how}.", named(job))));
        }
        Ok(())
    }

    /// The model's `done` and `snooze`.
    pub(super) fn answer_by_name(
        self: &Rc<Self>,
        tx: &mut Tx,
        caller: &Caller,
        id: Option<JobId>,
        snooze: Option<UnixMs>,
    ) -> Result<Done, ManageError> {
        let (now, zone) = (UnixMs::now(), &self.settings.get().timezone);
        let ids = id.map_or_else(|| self.recent_reminders(caller), |id| Ok(vec![id]))?;
        let mut jobs = ids.iter().map(|id| self.job_or_reminder(tx, caller, *id)).collect::<Result<Vec<_>, _>>()?;
        let job = match jobs.as_mut_slice() {
            [] => return Err(ReminderError::NoneCame.into()),
            [job] if job.payload.is_reminder() => job,
            [_] => return Err(ReminderError::OtherJob.into()),
            several => {
                let lines: Vec<_> =
                    several.iter().map(|job| format!("{}.{}", named(job), standing(job, zone))).collect();
                return Err(ReminderError::Which(lines.join("\n")).into());
            }
        };
        self.answer_reminder(tx, caller, job, u32::MAX, snooze)?;
        let shown = match snooze {
            Some(until) => format!("Snoozed until {}: {}", until.in_words(now, zone), job.name),
            None => format!("Marked as done: {}", job.name),
        };
        let next = job
            .upcoming(now, zone)
            .map_or("It does not come again".to_owned(), |at| format!("It next comes {}", at.display(zone)));
        let report = Report::done(format!("{shown}.{} {next}.", standing(job, zone)));
        Ok(Done { confirmation: Some(shown.into()), ..report.into() })
    }
}

fn named(job: &Job) -> String {
    format!("\"{}\" (jobId {})", job.name, job.id)
}

/// What the model must know of a run's message besides its words.
pub(super) fn note_on(job: &Job, receipt: Receipt) -> Option<ChatEvent> {
    let note = if job.is_trial(receipt.run) {
        format!("That was only a trial run of {}, which was not due.", named(job))
    } else {
        job.payload.nag()?;
        format!("The reminder {} repeats until it is done. If they say that it is, call cron done.", named(job))
    };
    Some(ChatEvent::ForModel(note))
}

/// What has become of a reminder, as more of its line in a list. Empty for other jobs, and before its first run.
pub(super) fn standing(job: &Job, zone: &TimeZone) -> String {
    let mut text = String::new();
    let Some(last) = job.state.runs.last().filter(|_| job.payload.is_reminder()) else { return text };
    let _ = match job.state.runs.iter().rfind(|run| !job.is_trial(run.number)) {
        Some(real) => write!(text, " It last came {}.", real.at.display(zone)),
        None => write!(text, " It has only had a trial run, {}.", last.at.display(zone)),
    };
    let _ = match job.last_done() {
        Some(Mark { at, by, .. }) => write!(text, " Last marked as done {} by {by}.", at.display(zone)),
        None => write!(text, " Not marked as done."),
    };
    let Some(again) = job.state.again else { return text };
    // Only a snooze brings back one that does not nag.
    let is_snoozed = job.payload.nag().is_none()
        || job.state.marks.iter().any(|mark| mark.kind == MarkKind::Snoozed && mark.at >= last.at);
    let next = again.at.display(zone);
    let _ = match again.left {
        _ if is_snoozed => write!(text, " It is snoozed until {next}."),
        0 => write!(text, " It has stopped repeating."),
        left => write!(text, " It is waiting to be marked as done, and comes {}.", count(left.into(), "more time")),
    };
    text
}

/// More lines for a job's history, the newest first.
pub(super) fn marks(job: &Job, zone: &TimeZone) -> String {
    let mut text = String::new();
    for Mark { run, kind, at, by } in job.state.marks.iter().rev() {
        let Some(run) = job.state.runs.iter().find(|it| it.number == *run) else { continue };
        let _ = write!(text, "\nThe one of {} was ", run.at.display(zone));
        let _ = match kind {
            MarkKind::Trial => write!(text, "only a trial."),
            MarkKind::Done => write!(text, "marked as done by {by}, {}.", at.display(zone)),
            MarkKind::Snoozed => write!(text, "snoozed by {by}, {}.", at.display(zone)),
        };
    }
    if job.payload.is_reminder() && !job.state.runs.is_empty() && job.last_done().is_none() {
        text += "\nNo due one was marked as done.";
    }
    text
}
