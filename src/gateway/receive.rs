//! Taking a channel's messages. Each is committed before its service is told that we have it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::admit::admit;
use super::channels::{Fingerprint, Poller, substitutes};
use super::commands::Urgency;
use super::health::link_name;
use super::state::State;
use crate::channel::{Channel, Content, Inbound};
use crate::host::task;
use crate::types::{ChannelId, Place};

/// Ends when the link is closed.
pub async fn listen(state: Rc<State>, mut poller: Poller) {
    while let Some(polled) = poller.next().await {
        let (id, channel) = (poller.id(), poller.channel());
        if let Ok(batch) = polled {
            if accept_all(&state, id, &channel, batch.messages) {
                poller.confirm(batch.cursor)
            } else {
                poller.hold_back()
            }
        }
        for note in channel.notes() {
            tracing::warn!(channel = %id, "{note}");
            state.health.mention_now(&note, format!("On {}: {note}", link_name(id)));
        }
        state.health.check_channel(id, poller.useless_for());
        state.health.check_store();
        state.health.check_board(Instant::now());
    }
}

/// Says whether the service may be told that we have them all.
///
/// Once one has shown that the store works, the plain messages after it share a commit, so that a `/stop` behind a burst
/// does not wait for a sync for each. Nothing else runs before that commit.
fn accept_all(state: &Rc<State>, id: ChannelId, from: &Arc<dyn Channel>, messages: Vec<Inbound>) -> bool {
    let (mut stored, mut accepted) = (state.db.is_loaded(), 0);
    for mut message in messages {
        if message.place == Place::Group {
            match state.channels.first_address(&message.address) {
                Ok(first) if state.access.works_in(&first) => message.address = first,
                Ok(_) => {}
                // It may be a group of ours under its new id.
                Err(_) => stored &= state.access.works_in(&message.address),
            }
        }
        if let Content::Text { text, .. } = &mut message.content
            && substitutes::command(text, from.traits(), state.channels.command_names())
        {
            // In a group that is not ours, it is more likely for another bot.
            message.addressed |= state.access.works_in(&message.address);
        }
        state.access.name_sender(&mut message);
        let (fingerprint, mut tx) = (Fingerprint::of(&message), state.db.begin());
        if state.channels.was_handled(id, fingerprint) {
            continue;
        }
        let Ok(urgency) = state.outbox.read_as_press(&mut message).and_then(|()| admit(state, &mut tx, &message))
        else {
            stored = false;
            continue;
        };
        if tx.is_empty() {
            continue;
        }
        state.channels.mark_handled(&mut tx, id, fingerprint);
        let is_plain = matches!(&message.content, Content::Text { text, .. } if !text.starts_with('/'));
        let shares_commit = accepted > 0 && is_plain && tx.is_whole();
        // After one failure nothing more is accepted, or messages would change places.
        stored = stored && (shares_commit || tx.commit().is_ok());
        accepted += usize::from(stored);
        match urgency {
            _ if stored && shares_commit => tx.defer(),
            _ if stored => {}
            Urgency::Now => tx.defer(),
            Urgency::CanWait => continue,
        }
        if message.place == Place::Private {
            state.outbox.someone_spoke();
        }
        if let Content::Press { press, .. } = message.content {
            let channels = state.channels.clone();
            let acknowledge = move |channel: &dyn Channel| {
                channel.acknowledge(&press);
                Ok(())
            };
            task::spawn(async move { channels.call(id, acknowledge).await.unwrap_or_default() });
        }
    }
    let must_flush = accepted > 1 || stored && state.db.problem().is_some();
    (!must_flush || state.db.flush().is_ok()) && stored
}
