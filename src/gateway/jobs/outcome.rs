//! What becomes of a run. Endings are applied to the job at the moment of their commit, so none undoes a later edit.

use super::{Ending, show};
use crate::channel::Segment;
use crate::gateway::Gateway;
use crate::gateway::change::Change;
use crate::schedule::{Job, JobId, Receipt, Status};
use crate::store::StoreError;
use crate::types::UnixMs;

impl Gateway {
    /// Turns the endings in `change` into records and messages. An error leaves the rest of them there.
    pub(in crate::gateway) fn settle_runs(&self, change: &mut Change) -> Result<(), StoreError> {
        while let Some((receipt, _)) = change.endings.first() {
            let job = self.job(receipt.job, change)?;
            let (receipt, ending) = change.endings.remove(0);
            self.agenda.unpark();
            let Some(mut job) = job else {
                self.take_wanted(receipt.job);
                continue;
            };
            self.settle(&mut job, receipt, ending, change);
            job.state.lost = matches!(job.status(receipt), Some(Status::Failed(_)));
            self.save_job(&job, change);
        }
        Ok(())
    }

    pub(super) fn settle(&self, job: &mut Job, receipt: Receipt, ending: Ending, change: &mut Change) {
        let now = UnixMs::now();
        match ending {
            Ending::Answered { message, requested } => {
                let repeated = job.id == JobId::HEARTBEAT
                    && !requested
                    && matches!(message.first(), Some(Segment::Markdown(alert)) if !job.note_alert(alert, now));
                let speaks = job.announce && !message.is_empty() && !repeated;
                if speaks {
                    self.announce(job, receipt, message, Vec::new(), change);
                } else {
                    job.mark(receipt, Status::Quiet);
                }
                if requested && !speaks {
                    self.tell_maker(job, &format!("The job {} ran, and had nothing to say.", show::title(job)), change);
                }
                self.note_wanted(job, speaks || requested, change);
            }
            Ending::Failed { why, harmless } => {
                tracing::warn!(job = %job.id, "a job failed: {why}");
                let tell = job.fail(receipt, &why, harmless, now);
                if tell {
                    self.tell_maker(job, &show::failure(job, &why, now, &self.settings().timezone), change);
                }
                self.note_wanted(job, tell, change);
            }
            Ending::Crashed => {
                let why = "I crashed three times while working on it.".to_owned();
                self.settle(job, receipt, Ending::Failed { why, harmless: false }, change);
            }
            // Another owner has it.
            Ending::Dropped(_) if job.status(receipt) == Some(&Status::Delivered) => {}
            Ending::Dropped(why) => drop(job.fail(receipt, &why, false, now)),
            Ending::Delivered => job.delivered(receipt, now),
            Ending::Missed => self.miss_run(job, receipt, change),
        }
    }

    fn tell_maker(&self, job: &Job, note: &str, change: &mut Change) {
        self.audience(Some(&job.maker.address)).iter().for_each(|to| change.say(to, note));
    }

    /// Says what the run had to skip. A run that is otherwise silent does so only if the list has changed.
    pub(super) fn note_wanted(&self, job: &mut Job, speaking: bool, change: &mut Change) {
        let wanted = self.take_wanted(job.id);
        let is_news = wanted != job.state.wanted;
        job.state.wanted = wanted;
        if !job.state.wanted.is_empty() && (speaking || is_news) {
            let (message, buttons) = show::skipped(job);
            for to in self.audience(Some(&job.maker.address)) {
                change.send(&to, message.clone(), buttons.clone());
            }
        }
    }
}
