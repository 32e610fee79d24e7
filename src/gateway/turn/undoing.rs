//! The turn that answers `/undo`, and the model's offer of the same.

use super::context::Turn;
use crate::agent::TurnContext;
use crate::gateway::setup;
use crate::gateway::undo::{self, Request};
use crate::gateway::watcher::Event;
use crate::tools::HostError;
use crate::types::transcript::ChatEvent;

/// An event has no buttons, so the answer for a chat rides on the commit that ends the turn, which follows at once.
pub async fn answer(turn: &Turn, arguments: &str) -> Vec<Event> {
    let (state, caller) = (turn.state(), turn.caller());
    let request = Request::parse(arguments).unwrap_or(Request::ShowNewest);
    let message = undo::answer(state, &caller, request).await;
    if matches!(request, Request::Undo(..)) {
        state.db.defer(|tx| setup::tell_model(tx, &caller.session, &message));
    }
    if turn.is_watched() {
        return vec![Event::Note(message.spelled_out())];
    }
    state.db.defer(|tx| {
        tx.record(&caller.session, ChatEvent::Notice(message.text()));
        state.outbox.say(tx, &caller.address, message);
    });
    Vec::new()
}

/// For the `undo` tool.
pub async fn offer(turn: &Turn) -> Result<String, HostError> {
    let (state, caller) = (turn.state(), turn.caller());
    let Some(message) = undo::offer(state, &caller).await? else { return Ok("There is nothing to undo.".to_owned()) };
    let shown =
        format!("Nothing is undone until the owner answers this, which they have been shown:\n{}", message.text());
    if turn.is_watched() {
        turn.tell(&Event::Note(message.spelled_out()));
    } else {
        let owners = state.approvals.approvers(&caller);
        state.db.commit_or_defer(|tx| state.outbox.say_to_all(tx, &owners, message));
    }
    Ok(shown)
}
