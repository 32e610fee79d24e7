//! Jobs that were deleted on request. The newest are kept as they were, so that the deletion can be undone.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Done, ManageError, Scheduler};
use crate::gateway::db::Tx;
use crate::gateway::inbox::{Input, Row};
use crate::schedule::{Job, JobId, Status};
use crate::store::{self, Kind, Record, StoreError};
use crate::tools::Provenance;
use crate::types::{Caller, Phrases, Rights, UnixMs, text};
use crate::undo::{Occasion, Turn, TurnId};

/// Of the owners' jobs, and as many again of the guests', so that a guest cannot push out an owner's.
const MOST_KEPT: usize = 500;
const LABEL_BYTES: usize = 60;

#[derive(Serialize, Deserialize)]
pub(super) struct DeletedJob {
    /// Counts up, whatever the clock does.
    number: u64,
    at: UnixMs,
    by: Turn,
    pub job: Job,
}

impl Record for DeletedJob {
    const KIND: Kind = Kind::DeletedJob;

    fn upgrade(_: u8, body: &[u8]) -> Option<Self> {
        store::decode_body(&Job::lengthened(body))
    }
}

pub struct Deletion {
    pub job: JobId,
    pub name: String,
    pub at: UnixMs,
    pub by: Turn,
}

impl Scheduler {
    /// A row's turn as `/undo` knows it, which is the same after a restart.
    pub fn turn_of(&self, Row { caller, at, input, cause, .. }: &Row) -> Turn {
        let occasion = match (input, input.job().map(|run| self.db.get::<Job>(&run.receipt.job.key()))) {
            (_, Some(Ok(Some(job)))) => Occasion::Job(text::line(&job.name, LABEL_BYTES)),
            (_, Some(_)) => Occasion::Unknown,
            (Input::Said { text, .. }, None) => said(caller, text),
            (_, None) => said(caller, ""),
        };
        Turn { id: TurnId::of(&format!("{} {} {cause:?}", caller.session, at.0)), occasion }
    }

    /// For a job that has just been deleted, in the turn of the row `by` or by a command.
    pub(super) fn keep_deleted(
        &self,
        tx: &mut Tx,
        job: &Job,
        caller: &Caller,
        by: Option<&Row>,
    ) -> Result<(), StoreError> {
        let (is_guests, mut alike, mut number) = (|job: &Job| job.maker.rights == Rights::Guest, Vec::new(), 0);
        self.db.each(&mut |kept: DeletedJob| {
            number = number.max(kept.number + 1);
            alike.extend((is_guests(&kept.job) == is_guests(job)).then_some((kept.number, kept.job.id)));
        })?;
        if let Some((_, oldest)) = alike.iter().min().filter(|_| alike.len() >= MOST_KEPT) {
            tx.delete::<DeletedJob>(&oldest.key());
            tx.write(Provenance::erasure_of_job(*oldest));
        }
        let by_command = || Turn { id: TurnId::random(), occasion: said(caller, "/jobs delete") };
        let by = by.map_or_else(by_command, |row| self.turn_of(row));
        tx.put(&job.id.key(), &DeletedJob { number, at: UnixMs::now(), by, job: job.clone() });
        Ok(())
    }

    /// Takes the phrases out of what is kept about a person's jobs. Returns how many jobs still hold them themselves.
    pub fn forget(
        &self,
        tx: &mut Tx,
        phrases: &Phrases,
        is_theirs: &dyn Fn(&Caller) -> bool,
    ) -> Result<usize, StoreError> {
        let holds =
            |job: &Job| postcard::to_stdvec(&(&job.name, &job.payload)).is_ok_and(|it| phrases.are_in_bytes(&it));
        for (key, mut deleted) in self.db.all::<DeletedJob>()?.into_iter().filter(|(_, it)| is_theirs(&it.job.maker)) {
            self.db.job_provenance(deleted.job.id).forget(phrases);
            if holds(&deleted.job) {
                tx.delete::<DeletedJob>(&key);
                tx.write(Provenance::erasure_of_job(deleted.job.id));
            } else if let Occasion::Message { words, .. } = &mut deleted.by.occasion
                && phrases.erase(words)
            {
                tx.put(&key, &deleted);
            }
        }
        let mut jobs = self.db.all::<Job>()?;
        jobs.retain(|(_, job)| is_theirs(&job.maker));
        jobs.iter().for_each(|(_, job)| self.db.job_provenance(job.id).forget(phrases));
        Ok(jobs.iter().filter(|(_, job)| holds(job)).count())
    }

    pub fn deletions(&self) -> Result<Vec<Deletion>, StoreError> {
        let (household, mut all) = (self.access.household(), Vec::new());
        self.db.each(&mut |DeletedJob { at, by, job, .. }| {
            if !household.is_private(&job.maker.address) {
                all.push(Deletion { job: job.id, name: text::line(&job.name, LABEL_BYTES), at, by });
            }
        })?;
        Ok(all)
    }

    /// It has its old rights and permits again. The runs that it would have had meanwhile are not made up for.
    pub fn bring_back(self: &Rc<Self>, tx: &mut Tx, caller: &Caller, id: JobId) -> Result<Done, ManageError> {
        let Some(mut job) = tx.get(&id.key())?.map(|DeletedJob { job, .. }| job).filter(self.jobs_of(caller)) else {
            return Ok(self.confirm("It is back already", &self.job_of(tx, caller, id)?, caller));
        };
        job.state.runs.retain(|run| !matches!(run.status, Status::Running | Status::Sending));
        if job.enabled {
            job.resume(UnixMs::now(), &self.settings.get().timezone);
        }
        self.vet_trigger(&job)?;
        self.make_room(tx, &job)?;
        tx.delete::<DeletedJob>(&id.key());
        self.save(tx, &job);
        Ok(self.confirm("Brought back", &job, caller))
    }
}

fn said(caller: &Caller, words: &str) -> Occasion {
    let [sender, words] = [&caller.sender.name, words].map(|it| text::line(it, LABEL_BYTES));
    Occasion::Message { session: caller.session.clone(), sender, words }
}
