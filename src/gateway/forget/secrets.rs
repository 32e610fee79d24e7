//! A password that was typed as an ordinary message, and given as a secret only later.

use super::transcripts;
use crate::agent::Conversation;
use crate::gateway::state::State;
use crate::types::Phrases;
use crate::types::transcript::Entry;

/// Stores what loading a conversation has masked, before its turn can search it.
pub fn store_masked(state: &State, conversation: &mut Conversation) {
    let masked = conversation.unsaved();
    if masked.is_empty() {
        state.db.set_checked(conversation.key(), conversation.checked());
    } else {
        crate::memory::forget(&state.settings(), conversation.key());
        state.db.commit_or_defer(|tx| tx.write(masked));
        conversation.mark_saved();
    }
}

/// Masks what no turn loads too, which would come to light again once the secret is replaced.
pub async fn mask_everywhere(state: &State) {
    for session in state.db.sessions().unwrap_or_default() {
        let edited = transcripts::edit(state, &session, &mut Entry::mask_secrets, &Phrases::default(), false).await;
        if let Err(why) = edited {
            tracing::warn!(%session, "could not take a secret out of a conversation: {why}");
        }
    }
}
