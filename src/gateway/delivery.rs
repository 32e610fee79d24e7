//! From the outbox to the channels, and what each row's fate means for its job, its sender and the owners.

use std::rc::Rc;

use super::db::{RowId, Tx};
use super::message::ChatMessage;
use super::outbox::{Outgoing, SendError};
use super::scheduler::{Delay, Ending};
use super::state::State;
use crate::channel::Segment;
use crate::config::channels;
use crate::host::task;
use crate::types::{Act, Address, ChannelId, UnixMs, text};

/// As the topic of a webhook's address, it says that its answer is for nobody.
pub const TO_NOBODY: &str = "nobody";

/// Gives each address that has something to say a task. Never ends.
pub async fn run(state: Rc<State>) {
    loop {
        for (id, row) in state.outbox.overflow() {
            tracing::error!(chat = row.to.chat, "dropped the oldest of too many undelivered messages");
            let ending = Ending::Dropped("too many messages were waiting for that chat".to_owned());
            state.db.defer(|tx| close(&state, tx, id, &row, ending));
        }
        for to in state.outbox.claim_waiting() {
            task::spawn(deliver(state.clone(), to));
        }
        state.outbox.changed().await;
    }
}

/// Takes a row out of the outbox, and ends the run that it belongs to.
pub fn close(state: &State, tx: &mut Tx, id: RowId, row: &Outgoing, ending: Ending) {
    state.outbox.remove(tx, &row.to, id);
    state.scheduler.end_run(tx, row.receipt, ending);
}

/// An owner's, a guest's or a group's chat, as a webhook's caller or its settings name it.
pub fn known_chat(state: &State, name: &str) -> Option<Address> {
    let to = channels::address(name, state.settings().first_channel())?;
    (to.channel != ChannelId::Hook && state.access.knows(&to).unwrap_or(false)).then_some(to)
}

async fn deliver(state: Rc<State>, to: Address) {
    while let Some((id, row)) = state.outbox.head(&to) {
        if to.channel == ChannelId::Hook {
            relay(&state, id, row);
        } else if let Err(SendError::Closed) = send(&state, id, row).await {
            break;
        }
    }
    state.outbox.release(&to);
}

/// A webhook's caller does not wait, so what is said to it is passed on to a chat.
fn relay(state: &State, id: RowId, mut row: Outgoing) {
    let (hook, mut tx) = (row.to.clone(), state.db.begin());
    let named = hook.thread.as_deref().filter(|_| row.by_model().is_some());
    state.outbox.remove(&mut tx, &hook, id);
    row.message.insert(0, Segment::Plain(format!("From the webhook {}:", hook.chat)));
    if named != Some(TO_NOBODY) {
        for to in state.outbox.audience(named.and_then(|name| known_chat(state, name)).as_ref()) {
            state.outbox.post(&mut tx, Outgoing { to, ..row.clone() });
        }
    }
    // After a power cut it is simply passed on again, so this needs no write of its own.
    tx.defer();
}

/// Sends what is left of a row. After an error the row is gone, or still waits as it was.
async fn send(state: &State, id: RowId, mut row: Outgoing) -> Result<(), SendError> {
    let mut stale_at = match state.scheduler.weigh_delay(&mut row, UnixMs::now()) {
        Some(Delay::TooLong) => {
            state.db.commit_or_defer(|tx| close(state, tx, id, &row, Ending::Missed));
            return Ok(());
        }
        Some(Delay::FineUntil(at)) => Some(at),
        None => None,
    };
    let (mut posts, mut tx) = (
        state.outbox.split(id, &row).ok_or(SendError::Closed)?.into_iter().skip(row.parts_sent as usize),
        state.db.begin(),
    );
    let mut message = None;
    while let Some(post) = posts.next() {
        let fate = state.outbox.send_part(id, &row.to, post, stale_at.take()).await;
        if !state.outbox.has_row(&row.to, id) {
            return Err(SendError::Removed);
        }
        match fate {
            Ok(sent) => {
                if let Some((sent, words)) = sent.clone().zip(row.by_model()) {
                    state.recent.borrow_mut().said(&row.to, sent, words);
                }
                message = sent;
            }
            Err(error @ SendError::Unconfirmed) => {
                state.scheduler.end_run(&mut tx, row.receipt.take(), Ending::Dropped(error.to_string()));
                state.outbox.tell_fate(id, Err(error));
            }
            Err(SendError::Moved(new)) => {
                forward(state, id, row, new);
                return Ok(());
            }
            Err(SendError::Refused(why)) => {
                give_up(state, id, &row, why);
                return Ok(());
            }
            Err(error) => return Err(error),
        }
        row.parts_sent += 1;
        if posts.len() > 0 {
            state.outbox.record_progress(&mut tx, &row.to, id, row.parts_sent);
            std::mem::replace(&mut tx, state.db.begin()).commit_or_defer();
        }
    }
    state.outbox.tell_fate(id, Ok(message));
    close(state, &mut tx, id, &row, Ending::Delivered);
    finish(tx, &row);
    Ok(())
}

/// Says whether the group goes on as it was under its new id. It does not if the settings name that id themselves.
pub fn follow_group(state: &State, tx: &mut Tx, old: &Address, new: &str) -> bool {
    let follows = state.access.works_in(old)
        && !state.access.works_in(&Address::new(old.channel, new))
        && state.channels.present_address(old).chat == old.chat;
    if follows {
        state.channels.record_move(tx, old, new);
        let (name, exact) = (state.access.name_of_chat(old), format!("The group {} has a new id ({new}).", old.chat));
        let note = format!("A group of ours has moved: {name}. I have followed it there, so there is nothing to do.");
        state.health.mention(tx, &exact, ChatMessage::from(note).details(&exact));
    }
    follows
}

/// The chat has a new id. If we follow the group there, the row is simply tried again.
fn forward(state: &State, id: RowId, row: Outgoing, new: String) {
    let mut tx = state.db.begin();
    let is_followed = follow_group(state, &mut tx, &row.to, &new);
    // In the new chat, its message's id would name another message.
    if row.act.amends() {
        state.outbox.remove(&mut tx, &row.to, id);
    } else if !is_followed || state.db.problem().is_some() {
        state.outbox.remove(&mut tx, &row.to, id);
        state.outbox.post(&mut tx, Outgoing { to: Address::new(row.to.channel, new), ..row });
    }
    tx.commit_or_defer();
}

/// Tells the tool call that waits for the row, or else whoever should know.
fn give_up(state: &State, id: RowId, row: &Outgoing, why: String) {
    let (to, mut tx) = (&row.to, state.db.begin());
    match &row.act {
        _ if state.outbox.tell_fate(id, Err(SendError::Refused(why.clone()))) => {}
        Act::Delete(_) if !row.message.is_empty() => state.outbox.say(&mut tx, to, row.message.clone()),
        act if act.amends() => tracing::info!(chat = to.chat, "could not change a message: {why}"),
        Act::File { path, .. } => {
            let name = text::line(path.rsplit('/').next().unwrap_or(path), 200);
            state.outbox.say(&mut tx, to, format!("I could not send {name}. {why}"))
        }
        _ => {
            tracing::error!(chat = to.chat, "gave up on a message: {why}");
            let name = state.access.name_of_chat(to);
            let note = format!("I could not deliver a message to {name}. I may have been blocked or removed there.");
            let note = ChatMessage::from(note).details(&format!("To {} on {}: {why}", to.chat, to.channel));
            state.health.mention(&mut tx, &format!("undelivered {}", to.chat), note);
        }
    }
    close(state, &mut tx, id, row, Ending::Dropped(why));
    finish(tx, row);
}

/// A deletion is harmless to repeat, so that of a preview needs no write.
fn finish(tx: Tx, row: &Outgoing) {
    if matches!(row.act, Act::Delete(_)) { tx.defer() } else { tx.commit_or_defer() }
}
