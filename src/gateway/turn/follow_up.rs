//! Work that the model gives itself halts after so many turns for one cause, and an owner is asked whether to go on.

use super::context::Turn;
use crate::agent::{self, Conversation};
use crate::gateway::db::Tx;
use crate::gateway::inbox::Cause;
use crate::gateway::message::ChatMessage;
use crate::gateway::scheduler::Ending;
use crate::gateway::state::State;
use crate::schedule::Job;
use crate::types::Rights;
use crate::types::transcript::Heard;

pub const TO_ITS_MAKER: &str = "It was halted, since this work has taken many turns. sessions_send has it go on.";
const HALTED: &str = "[This work was halted here, and the owner asked whether to go on. Go on only when told to.]";
const GO_ON: &str = "The owner says that the work which was halted may go on.";

/// Counts the turn, if nobody set it going by hand. The count rides on the turn's own commits.
pub fn is_one_too_many(state: &State, turn: &Turn) -> bool {
    if turn.is_resumed() || !turn.rows().iter().all(|(id, row)| row.is_follow_up(*id)) {
        return false;
    }
    let mut tx = state.db.begin();
    let turns = state.inbox.count_follow_up(&mut tx, &turn.head().cause);
    tx.defer();
    turns > state.settings().budget.max_follow_ups
}

/// Ends the turn with no call to the model. The conversation keeps its news, for whatever comes next.
pub async fn halt(state: &State, turn: &Turn, conversation: &mut Conversation) {
    let (head, job) = (turn.head(), turn.head().input.job());
    if job.is_some_and(|job| job.isolated && !job.continues) {
        conversation.reset();
    }
    conversation.close_open_calls(agent::INTERRUPTED);
    conversation.hear(turn.hear().into_iter().flatten().chain(Heard::context(HALTED)).collect());
    let write = |tx: &mut Tx| {
        state.inbox.finish(tx, turn.session(), turn.ids());
        tx.write(conversation.unsaved());
        state.scheduler.end_run(tx, job.map(|job| job.receipt), Ending::Dropped("it took too many turns".to_owned()));
        let source = if let Cause::Run(run) = head.cause { tx.get::<Job>(&run.job.key()).ok().flatten() } else { None };
        // Or each of its runs would begin the same again.
        let pauses = source.as_ref().filter(|job| job.enabled && !job.is_finished());
        let paused = pauses.and_then(|job| Some(state.scheduler.switch(tx, &job.maker, job.id, false).ok()?.id));
        if !state.inbox.hold(tx, head.sequel(GO_ON.to_owned()), paused) {
            return;
        }
        // The work may have moved on to another chat than the one that asked for it.
        let began =
            head.cause.session().filter(|it| *it != turn.session()).and_then(|it| state.sessions.origin(it).ok()?);
        let asker = source.as_ref().map(|job| &job.maker).or(began.as_ref()).unwrap_or(&head.caller);
        let is_owners = asker.rights == Rights::Owner;
        let what = match &source {
            Some(job) => format!("the job \"{}\"", job.name),
            None if is_owners => "your request".to_owned(),
            None => "a guest's request".to_owned(),
        };
        let chats = state.outbox.audience(Some(&asker.address).filter(|_| is_owners));
        state.outbox.say_to_all(tx, &chats, question(&what, &head.cause));
        if !is_owners {
            state.outbox.say(
                tx,
                &asker.address,
                "This is taking many steps, so I have asked my owner whether to go on.",
            );
        }
    };
    state.db.commit_patiently(&write).await;
}

fn question(what: &str, cause: &Cause) -> ChatMessage {
    let words = format!(
        "I keep giving myself more work for {what}, and may be going round in circles. I have paused it. Shall I go on?"
    );
    let command = format!("/continue {}", cause.code());
    ChatMessage::from(words).button("Go on", &command).button("Stop", format!("{command} no"))
}
