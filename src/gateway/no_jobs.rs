//! A build without schedules fires no job, but finishes the runs that another build left in the store.

use super::Gateway;
use super::change::Change;
use super::run::{Ending, JobTurn};
use super::terminal::Event;
use crate::agent::Conversation;
use crate::store::StoreError;
use crate::tools::{Answer, Question};
use crate::types::Caller;
use crate::types::job::JobId;

impl Gateway {
    pub(super) fn settle_runs(&self, change: &mut Change) -> Result<(), StoreError> {
        for (_, ending) in change.endings.drain(..) {
            if let Ending::Dropped(why) = ending {
                tracing::warn!("a job's run was dropped: {why}");
            }
        }
        Ok(())
    }

    pub(super) fn answer_for_job(&self, _: JobId, caller: &Caller, question: Question) -> Answer {
        if self.is_remembered(caller, &question) { Answer::Allowed } else { Answer::Unattended }
    }

    pub(super) fn end_job_turn(&self, _: &JobTurn, events: &[Event], conversation: &Conversation) -> Change {
        let mut change = Change::of(conversation.unsaved());
        for event in events {
            if let Event::Answer(text) | Event::Failed(text) = event {
                self.tell_owners(text, &mut change);
            }
        }
        change
    }
}
