//! A job asks nobody. It has what is allowed for good and what was allowed to it, and the rest is noted for an owner.

use std::rc::Rc;

use super::{ManageError, Scheduler, show};
use crate::gateway::db::Tx;
use crate::schedule::{Job, JobId, Wanted};
use crate::tools::{Answer, Question};
use crate::types::{Caller, Rights};

/// The most that one run can put before an owner.
const MOST_WANTED: usize = 10;
const MOST_PERMITS: usize = 50;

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
        let state = &mut job.state;
        state.wanted.retain(|wanted| !wanted.grantable);
        state.permits.extend(granted);
        state.permits.drain(..state.permits.len().saturating_sub(MOST_PERMITS));
        self.save(tx, &job);
        Ok(format!("Allowed for the job {} alone, until its task is changed.", show::title(&job)))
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
