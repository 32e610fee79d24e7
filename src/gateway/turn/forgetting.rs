//! The turn that answers `/forget`, and the model's offer of the same. Neither leaves its words in the transcript.

use super::context::Turn;
use crate::gateway::db::Tx;
use crate::gateway::forget;
use crate::gateway::message::ChatMessage;
use crate::gateway::watcher::Event;
use crate::tools::HostError;
use crate::types::Phrases;

/// The answer rides on the commit that ends the turn, which follows at once.
pub async fn answer(turn: &Turn, arguments: &str) -> Vec<Event> {
    let message = Box::pin(forget::answer(turn.state(), &turn.head().caller, arguments)).await;
    turn.state().db.defer(|tx| show(turn, tx, message));
    Vec::new()
}

/// For the `forget` tool.
pub async fn offer(turn: &Turn, phrases: Phrases) -> Result<String, HostError> {
    if turn.head().input.job().is_some() || turn.session().depth() > 0 {
        return Err("Only a person can ask for that, in their chat.".into());
    }
    let Some(question) = forget::offer(turn.state(), &turn.head().caller, phrases).await? else {
        return Ok(
            "Nothing of theirs holds those exact words. Search memory for how it was written, and try again.".into()
        );
    };
    turn.state().db.commit_or_defer(|tx| show(turn, tx, question));
    Ok("They have been shown what was found, and a button that erases it. Nothing is forgotten until they press it, so do \
        not say that it is, and do not repeat it. If that was all they asked, answer NO_REPLY."
        .into())
}

fn show(turn: &Turn, tx: &mut Tx, message: ChatMessage) {
    if turn.is_watched() {
        turn.tell(&Event::Note(message.spelled_out()));
    } else {
        turn.state().outbox.say(tx, &turn.head().caller.address, message);
    }
}
