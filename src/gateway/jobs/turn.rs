//! A job's turn: how it differs from a person's at a question and at its end.

use super::{Ending, JobTurn};
use crate::agent::Conversation;
use crate::channel::Segment;
use crate::gateway::Gateway;
use crate::gateway::change::Change;
use crate::gateway::run::TOO_LATE;
use crate::gateway::terminal::Event;
use crate::gateway::turn::Journal;
use crate::schedule::{JobId, Wanted, checklist};
use crate::store::Key;
use crate::tools::{Answer, Question};
use crate::types::Caller;

/// The most that one run can put before an owner.
const MOST_WANTED: usize = 10;

impl Gateway {
    /// A job asks nobody. It has what is allowed for good and what was allowed to it, and the rest is noted.
    pub(in crate::gateway) fn answer_for_job(&self, id: JobId, caller: &Caller, question: Question) -> Answer {
        let job = self.job(id, &Change::default()).ok().flatten();
        let its_own = question.always && job.is_some_and(|job| job.state.permits.contains(&question.permit));
        if its_own || self.is_remembered(caller, &question) {
            return Answer::Allowed;
        }
        let mut runs = self.agenda.wanted.borrow_mut();
        let (list, wanted) =
            (runs.entry(id).or_default(), Wanted { permit: question.permit, grantable: question.always });
        if list.len() < MOST_WANTED && !list.contains(&wanted) {
            list.push(wanted);
        }
        Answer::Unattended
    }

    pub(super) fn take_wanted(&self, id: JobId) -> Vec<Wanted> {
        self.agenda.wanted.borrow_mut().remove(&id).unwrap_or_default()
    }

    /// What to commit with the removal of the turn's row.
    pub(in crate::gateway) fn end_job_turn(
        &self,
        turn: &JobTurn,
        events: &[Event],
        conversation: &Conversation,
    ) -> Change {
        let harmless = matches!(self.store.get::<Journal>(&Key::name(conversation.key().as_str())), Ok(None));
        let answer = events.iter().find_map(|event| match event {
            Event::Answer(text) => checklist::alert(text),
            _ => None,
        });
        let failure = events.iter().find_map(|event| match event {
            Event::Failed(why) => Some(why.clone()),
            _ => None,
        });
        // A run that changed nothing and found nothing would only crowd out real conversations.
        let forgettable = turn.isolated && harmless && answer.is_none();
        let mut change = if forgettable { Change::default() } else { Change::of(conversation.unsaved()) };
        let ending = match failure {
            Some(why) if why == TOO_LATE => Ending::Missed,
            Some(why) => Ending::Failed { why, harmless },
            None => {
                let late = turn.late.clone().filter(|_| answer.is_some()).map(Segment::Plain);
                let message = answer.map(Segment::Markdown).into_iter().chain(late).collect();
                Ending::Answered { message, requested: turn.requested }
            }
        };
        change.end_run(Some(turn.receipt), ending);
        change
    }
}
