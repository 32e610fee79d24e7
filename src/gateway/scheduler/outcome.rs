//! What becomes of a run. An ending is applied to the job as its transaction finds it, so none undoes a later edit.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::deleted::DeletedJob;
use super::{Scheduler, show};
use crate::channel::Segment;
use crate::gateway::db::Tx;
use crate::gateway::inbox::Row;
use crate::gateway::message::ChatMessage;
use crate::schedule::{Job, JobId, Receipt, Status};
use crate::store::StoreError;
use crate::types::{Caller, UnixMs};

#[derive(Clone)]
pub enum Ending {
    /// `message` is empty if there is nothing to say.
    Answered {
        message: Vec<Segment>,
        requested: bool,
    },
    /// `harmless` says that the run had no side effect.
    Failed {
        why: ChatMessage,
        harmless: bool,
    },
    /// It was held up for longer than its job allows.
    Missed,
    /// Its row was taken away, and whoever should know has been told.
    Dropped(String),
    Delivered,
}

impl Scheduler {
    /// Records how a run ended, if the row was one.
    pub fn end_run(self: &Rc<Self>, tx: &mut Tx, receipt: Option<Receipt>, ending: Ending) {
        let Some(receipt) = receipt else { return };
        tx.then(self, |scheduler| scheduler.unpark());
        match tx.get::<Job>(&receipt.job.key()) {
            Ok(Some(mut job)) => {
                self.settle(tx, &mut job, receipt, ending);
                job.state.lost = matches!(job.status(receipt), Some(Status::Failed(_)));
                self.save(tx, &job);
            }
            Ok(None) => {
                // Any other deletion stops the run, so this job has deleted itself, and still owes its answer.
                if let (Ending::Answered { message, .. }, Ok(Some(DeletedJob { mut job, .. }))) =
                    (ending, tx.get(&receipt.job.key()))
                    && job.announce
                    && !message.is_empty()
                {
                    self.announce(tx, &mut job, receipt, message.into());
                }
                self.take_wanted(tx, receipt.job);
            }
            Err(error) => {
                tx.spoil(error);
                tx.then(self, move |scheduler| {
                    scheduler.unsettled.borrow_mut().push((receipt, ending));
                    scheduler.changed.notify_one();
                });
            }
        }
    }

    /// Sends what a run had said by the time that it failed. It has no receipt, since the run is no success.
    pub fn say_before_failing(&self, tx: &mut Tx, receipt: Receipt, message: Vec<Segment>) {
        if let Some(job) = tx.get::<Job>(&receipt.job.key()).ok().flatten().filter(|job| job.announce) {
            self.post(tx, &job, None, &message.into());
        }
    }

    /// Stops the inbox rows that `pick` chooses, ends the runs among them, and returns them.
    pub fn stop_rows(self: &Rc<Self>, tx: &mut Tx, pick: &dyn Fn(&Row) -> bool) -> Vec<Row> {
        let rows = self.inbox.stop(tx, pick);
        for row in &rows {
            self.end_run(tx, row.input.job().map(|turn| turn.receipt), Ending::Dropped("it was stopped".to_owned()));
        }
        rows
    }

    /// Ends the runs of the jobs that were made in `by`'s chat or, having no chat, answer to every owner. Returns
    /// those jobs, which stay.
    pub fn stop_runs(self: &Rc<Self>, tx: &mut Tx, by: &Caller) -> Vec<Job> {
        let is_theirs = |maker: &Caller| {
            maker.rights <= by.rights && (maker.address == by.address || maker.address.channel.is_console())
        };
        let job_of = |row: &Row| self.db.get::<Job>(&row.input.job()?.receipt.job.key()).ok()?;
        let rows = self.stop_rows(tx, &|row| job_of(row).is_some_and(|job| is_theirs(&job.maker)));
        let ids: BTreeSet<_> = rows.iter().filter_map(|row| Some(row.input.job()?.receipt.job)).collect();
        self.drop_wakes(tx, &|cause| ids.iter().any(|id| cause.is_run_of(*id))).ok();
        ids.iter().filter_map(|id| tx.get(&id.key()).ok()?).collect()
    }

    /// An ending that waited for the store is lost in a power cut, though the removal of its outbox row may not be.
    pub(super) fn note_unrecorded_deliveries(&self, job: &Job) {
        for run in job.state.runs.iter().filter(|run| run.status == Status::Sending) {
            let receipt = Receipt { job: job.id, run: run.number };
            if self.outbox.rows(&|_, row| row.receipt == Some(receipt)).is_empty() {
                self.unsettled.borrow_mut().push((receipt, Ending::Delivered));
            }
        }
    }

    pub(super) fn settle_unsettled(self: &Rc<Self>) -> Result<(), StoreError> {
        let (endings, mut tx) = (self.unsettled.borrow().clone(), self.db.begin());
        if !endings.is_empty() {
            endings.into_iter().for_each(|(receipt, ending)| self.end_run(&mut tx, Some(receipt), ending));
            tx.commit()?;
            self.unsettled.take();
        }
        Ok(())
    }

    pub(super) fn settle(self: &Rc<Self>, tx: &mut Tx, job: &mut Job, receipt: Receipt, ending: Ending) {
        let now = UnixMs::now();
        match ending {
            Ending::Answered { message, requested } => {
                let repeated = job.id == JobId::HEARTBEAT
                    && !requested
                    && matches!(message.first(), Some(Segment::Markdown(alert)) if !job.note_alert(alert, now));
                let speaks = job.announce && !message.is_empty() && !repeated;
                if speaks {
                    let mut message = ChatMessage::from(message);
                    if job.once {
                        job.end();
                        message = show::last_report(job, message);
                    }
                    self.announce(tx, job, receipt, message);
                } else {
                    job.mark(receipt, Status::Quiet);
                }
                if requested && !speaks {
                    self.tell_maker(tx, job, format!("The job {} ran, and had nothing to say.", show::title(job)));
                }
                self.note_wanted(tx, job, speaks || requested);
            }
            Ending::Failed { why, harmless } => {
                let exact = why.text_with_details();
                tracing::warn!(job = %job.id, "a job failed: {exact}");
                let tell = job.fail(receipt, &exact, harmless, now);
                if tell {
                    self.tell_maker(tx, job, show::failure(job, why, now, &self.settings.get().timezone));
                }
                self.note_wanted(tx, job, tell);
            }
            // Another owner has it, it has ended so already, or it is too old to be in the history.
            Ending::Dropped(_) if matches!(job.status(receipt), Some(Status::Delivered | Status::Failed(_)) | None) => {
            }
            Ending::Dropped(why) => drop(job.fail(receipt, &why, false, now)),
            Ending::Delivered => job.delivered(receipt, now),
            Ending::Missed => self.miss_run(tx, job, receipt),
        }
    }

    pub(super) fn tell_maker(&self, tx: &mut Tx, job: &Job, message: impl Into<ChatMessage>) {
        self.outbox.say_to_all(tx, &self.outbox.audience(Some(&job.maker.address)), message);
    }
}
