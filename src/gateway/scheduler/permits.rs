//! A job asks nobody. It has what is allowed for good and what was allowed to it, and the rest is noted for an owner.

use std::rc::Rc;
use std::time::Duration;

use super::{ManageError, Scheduler, show};
use crate::gateway::db::Tx;
use crate::schedule::{Job, JobId, Receipt, Status, Wanted};
use crate::tools::{Answer, Question, hosts_fetched_by};
use crate::types::{Caller, Permit, Rights, UnixMs};

/// The most that one run can put before an owner.
const MOST_WANTED: usize = 10;
const MOST_PERMITS: usize = 50;
const LACKS_A_YES: &str = "it waits for an owner's yes";
/// A watcher that waits for a yes asks again after this.
const ASK_AGAIN: Duration = Duration::from_secs(24 * 3600);

impl Scheduler {
    pub fn is_allowed(&self, id: JobId, caller: &Caller, question: &Question) -> bool {
        let job = self.db.get::<Job>(&id.key()).ok().flatten();
        let its_own = question.always && job.is_some_and(|job| job.state.permits.contains(&question.permit));
        its_own || self.approvals.is_allowed(caller, question)
    }

    pub fn answer_for(&self, id: JobId, caller: &Caller, question: Question) -> Answer {
        if self.is_allowed(id, caller, &question) {
            return Answer::Allowed;
        }
        let mut runs = self.wanted.borrow_mut();
        let (list, wanted) =
            (runs.entry(id).or_default(), Wanted { permit: question.permit, grantable: question.always });
        if list.len() < MOST_WANTED && !list.contains(&wanted) {
            list.push(wanted);
        }
        Answer::Unattended
    }

    /// Notes the sites that a watcher's command names, so that its card asks about them before any check is refused.
    pub(super) fn foresee_wanted(&self, job: &mut Job, now: UnixMs) {
        if !job.payload.is_watcher() {
            return;
        }
        let (caller, mut hosts) = (job.caller(), hosts_fetched_by(job.payload.words(), &self.settings.get()));
        hosts.retain(|permit| {
            let question = Question { always: true, ..Question::new(permit.clone()) };
            !job.state.permits.contains(permit) && !self.approvals.is_allowed(&caller, &question)
        });
        if !hosts.is_empty() {
            let wanted = hosts.into_iter().take(MOST_WANTED).map(|permit| Wanted { permit, grantable: true });
            (job.state.wanted, job.state.failure_told_at) = (wanted.collect(), now);
        }
    }

    /// Whether the check that has just ended says nothing, for want of a yes. A site that its command does not name may
    /// be one that it can do without.
    pub(super) fn lacks_a_yes(&self, job: &Job, has_failed: bool) -> bool {
        let is_named =
            |permit: &Permit| matches!(permit, Permit::Host { host, .. } if job.payload.words().contains(host));
        let is_needed = |wanted: &Wanted| wanted.grantable && (has_failed || is_named(&wanted.permit));
        self.wanted.borrow().get(&job.id).is_some_and(|list| list.iter().any(is_needed))
    }

    /// Such a check is no failure, and leads to one question. Says whether it has anything new to store.
    pub(super) fn await_yes(self: &Rc<Self>, tx: &mut Tx, job: &mut Job, receipt: Receipt, requested: bool) -> bool {
        let (now, wanted, was_held_up) = (UnixMs::now(), self.take_wanted(tx, job.id), is_held_up(job));
        let is_news = wanted.iter().any(|it| !job.state.wanted.contains(it));
        if is_news {
            job.state.wanted = wanted;
        }
        job.mark(receipt, Status::Failed(LACKS_A_YES.to_owned()));
        let asks = is_news || requested || now.apart(job.state.failure_told_at) > ASK_AGAIN;
        if asks {
            job.state.failure_told_at = now;
            self.tell_maker(tx, job, show::skipped(job, &self.access));
        }
        asks || !was_held_up
    }

    /// Only for an owner. `code` names the list that they were shown.
    pub fn allow(self: &Rc<Self>, tx: &mut Tx, by: &Caller, id: JobId, code: &str) -> Result<String, ManageError> {
        let mut job = self.job_of(tx, by, id)?;
        if by.rights != Rights::Owner {
            return Err(ManageError::OwnersOnly);
        }
        let granted = show::wanted(&job, true);
        if granted.is_empty() || show::wanted_code(&job) != code {
            return Err(ManageError::NoLongerWanted);
        }
        let subject = show::permits(&granted);
        tracing::info!(audit = "approval", verdict = "job", job = %job.id, by = by.sender.id, subject, "approval given");
        let checks_now = job.enabled && job.payload.is_watcher() && is_held_up(&job);
        let state = &mut job.state;
        state.requested |= checks_now;
        state.wanted.retain(|wanted| !wanted.grantable);
        state.permits.extend(granted);
        state.permits.drain(..state.permits.len().saturating_sub(MOST_PERMITS));
        self.save(tx, &job);
        let next = if checks_now { " I am checking now." } else { "" };
        Ok(format!("Allowed for the job {} alone, until its task is changed.{next}", show::title(&job)))
    }

    /// Says what the run had to skip. A run that is otherwise silent does so only if the list has changed.
    pub(super) fn note_wanted(self: &Rc<Self>, tx: &mut Tx, job: &mut Job, speaking: bool) {
        let wanted = self.take_wanted(tx, job.id);
        let is_news = wanted != job.state.wanted;
        job.state.wanted = wanted;
        if !job.state.wanted.is_empty() && (speaking || is_news) {
            self.tell_maker(tx, job, show::skipped(job, &self.access));
        }
    }

    pub(super) fn take_wanted(self: &Rc<Self>, tx: &mut Tx, id: JobId) -> Vec<Wanted> {
        tx.then(self, move |scheduler| drop(scheduler.wanted.borrow_mut().remove(&id)));
        self.wanted.borrow().get(&id).cloned().unwrap_or_default()
    }
}

/// Whether its last finished run came to nothing.
fn is_held_up(job: &Job) -> bool {
    let last = job.state.runs.iter().rfind(|run| run.status != Status::Running);
    last.is_some_and(|run| matches!(run.status, Status::Failed(_)))
}
