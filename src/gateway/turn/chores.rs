//! What a turn leaves to be done between conversations. It rides on the turn's own commits.

use super::context::Turn;
use crate::agent::{Conversation, Lesson};
use crate::gateway::db::Tx;
use crate::gateway::inbox::Input;
use crate::gateway::watcher::Event;
use crate::types::{Caller, ChannelId, Rights, Sender, UnixMs};

/// A program passes on anybody's words, and so does an address that anyone could have given.
pub fn is_person(sender: &Sender) -> bool {
    !sender.id.starts_with(Sender::UNPROVEN) && sender.id != ChannelId::Api.to_string()
}

fn is_by_person(turn: &Turn) -> bool {
    let Caller { session, address, sender, .. } = &turn.head().caller;
    let has_message = turn.rows().iter().any(|(_, row)| matches!(row.input, Input::Said { .. }));
    has_message && session.depth() == 0 && address.channel != ChannelId::Hook && is_person(sender)
}

pub fn before(turn: &Turn, conversation: &Conversation) {
    if is_by_person(turn) && !turn.is_resumed() {
        let (state, from) = (turn.state(), conversation.next_number());
        state.db.defer(|tx| state.chores.note_message(tx, &turn.head().caller, from, UnixMs::now()));
    }
}

/// `had_start` is where the model's window began before the turn.
pub fn after(tx: &mut Tx, turn: &Turn, conversation: &Conversation, had_start: u64, events: &[Event]) {
    let (state, caller, now) = (turn.state(), &turn.head().caller, UnixMs::now());
    let wanted = &state.settings().memory;
    state.chores.note_strangers_text(tx, caller);
    match turn.head().input {
        Input::Reset if !wanted.tidy => state.chores.save_nothing(tx, &caller.session),
        _ if conversation.start() != had_start => state.chores.save_now(tx, caller, now),
        _ => {}
    }
    if caller.rights == Rights::Owner && turn.head().wants_answer() {
        let has_ended_well = wanted.learn && is_by_person(turn) && matches!(events.last(), Some(Event::Answer(_)));
        let lesson = has_ended_well.then(|| Lesson::of(conversation.messages(), &turn.own_words().join("\n")));
        let from = lesson.flatten().map(|it| conversation.start_of_exchange(usize::from(it == Lesson::Correction)));
        state.chores.note_turn(tx, caller, from, now);
    }
}
