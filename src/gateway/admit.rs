//! Who a message is from, and what becomes of it.

use std::rc::Rc;
use std::time::Instant;

use super::access::{Allowance, ClaimTry};
use super::commands::{self, Reply, SECRET_NOT_TAKEN, Urgency, model_key, sign_in};
use super::db::Tx;
use super::delivery::follow_group;
use super::inbox::{Input, Sent};
use super::people::{meet_group, meet_stranger, overhear_group};
use super::setup::{self, Need};
use super::state::State;
use crate::channel::{Button, Content, Extras, Inbound, comes_with_secret};
use crate::signin::Callback;
use crate::store::StoreError;
use crate::types::transcript::Form;
use crate::types::{Caller, Place, Rights, redact};

/// Puts in `tx` whatever `message` leads to, which for an ignored one is nothing.
pub fn admit(state: &Rc<State>, tx: &mut Tx, message: &Inbound) -> Result<Urgency, StoreError> {
    let Inbound { address, place, sender, .. } = message;
    if let Content::Moved(new) = &message.content {
        follow_group(state, tx, address, new);
        return Ok(Urgency::CanWait);
    }
    let rights = state.access.rights(address, *place, &sender.id)?;
    if let Content::Text { text, extras, .. } = &message.content
        && comes_with_secret(text, !extras.files.is_empty())
    {
        return take_secret(state, tx, message, (text, extras), rights).map(|()| Urgency::CanWait);
    }
    if !is_for_us(state, message, rights) {
        match rights {
            Some(_) => state.recent.borrow_mut().heard(message, false),
            None => overhear_group(state, tx, message),
        }
        return Ok(Urgency::CanWait);
    }
    if *place == Place::Private && rights != Some(Rights::Owner) && claims_us(state, tx, message, rights) {
        return Ok(Urgency::Now);
    }
    let Some(rights) = rights else {
        if *place == Place::Private {
            meet_stranger(state, tx, message)?;
        } else {
            meet_group(state, tx, message);
        }
        return Ok(Urgency::CanWait);
    };
    let caller = &caller(state, message, rights)?;
    if let Content::Text { text, extras, .. } = &message.content
        && state.inbox.join_album(tx, caller, text, extras).is_some()
    {
        return Ok(Urgency::CanWait);
    }
    if !is_owners_command(state, message) && !within_rate(state, tx, caller) {
        return Ok(Urgency::CanWait);
    }
    state.access.learn_names(tx, message);
    let (reply, urgency) = take(state, tx, caller, message);
    if *place == Place::Private {
        commands::help::follow_menu(state, caller);
    }
    if let Reply::Say(reply) = reply {
        state.outbox.say(tx, address, reply);
    }
    Ok(urgency)
}

/// Runs an admitted message as a command, or queues it for the model.
fn take(state: &Rc<State>, tx: &mut Tx, caller: &Caller, message: &Inbound) -> (Reply, Urgency) {
    let run = |tx: &mut Tx, text: &str| commands::run(state, tx, caller, text, Some(message));
    let queue = |tx: &mut Tx, input, form| {
        // A press may have the time of its button's message.
        let at = message.sent.filter(|_| form != Form::Pressed);
        let queued = state.inbox.submit_as(tx, caller, input, Sent { at, form });
        queued.map_or_else(|full| full.to_string().into(), Reply::Queued)
    };
    let reply = match &message.content {
        Content::Text { text, quoted, extras } => {
            // A caption is no command, which would lose its file.
            if let Some(answered) = (message.addressed && extras.files.is_empty()).then(|| run(tx, text)).flatten() {
                let secret = extras.message.as_ref().filter(|_| redact::scrub_known(text) != *text);
                secret.inspect(|id| state.outbox.delete_message(tx, &caller.address, id));
                return answered;
            }
            let is_for_us = message.addressed || state.inbox.continues_burst(caller, message.in_burst);
            let form = if is_for_us { Form::Addressed } else { Form::Overheard };
            let input = input(state, message, text, quoted.as_deref(), extras);
            let reply = match sign_in::ways_to_a_model(state, caller) {
                Some(ways) => {
                    setup::hold(state, tx, Need::Model, caller, input);
                    ways.into()
                }
                None => queue(tx, input, form),
            };
            if message.in_burst && matches!(reply, Reply::Queued(_)) {
                state.inbox.gather_burst(tx, &caller.session);
            }
            reply
        }
        Content::Press { data, .. } => match data.strip_prefix(Button::CHOICE) {
            Some(choice) => queue(tx, Input::said(choice), Form::Pressed),
            None => return run(tx, data).unwrap_or(("That button no longer does anything.".into(), Urgency::CanWait)),
        },
        Content::Reaction { .. } | Content::Moved(_) => Reply::Later,
        Content::Unreadable(what) => format!("I cannot read {what}. Please send it as a new text message.").into(),
    };
    (reply, Urgency::CanWait)
}

fn caller(
    state: &State,
    Inbound { address, place, sender, .. }: &Inbound,
    rights: Rights,
) -> Result<Caller, StoreError> {
    let session = state.sessions.route(address, *place, rights)?;
    Ok(Caller { session, address: address.clone(), place: *place, sender: sender.clone(), rights })
}

fn input(state: &State, message: &Inbound, text: &str, quoted: Option<&str>, extras: &Extras) -> Input {
    let mut recent = state.recent.borrow_mut();
    let earlier = extras.album.as_ref().map(|album| recent.take_album(&message.address, album));
    let files = earlier.into_iter().flatten().chain(extras.files.iter().cloned()).collect();
    recent.heard(message, true);
    Input::with_extras(text, quoted, Extras { files, ..extras.clone() })
}

/// However a key or a password was mistyped or misdirected, its message is deleted and no model sees it.
fn take_secret(
    state: &Rc<State>,
    tx: &mut Tx,
    message: &Inbound,
    (text, extras): (&str, &Extras),
    rights: Option<Rights>,
) -> Result<(), StoreError> {
    let (address, from_owner) = (&message.address, state.access.is_owner(message.address.channel, &message.sender.id));
    // A stranger must not be able to cause a write with each message.
    if rights.is_none() && !from_owner {
        return if message.place == Place::Private { meet_stranger(state, tx, message) } else { Ok(()) };
    }
    let reply = match rights.map(|rights| caller(state, message, rights)).transpose()? {
        Some(caller) if caller.rights == Rights::Owner => {
            commands::run(state, tx, &caller, text, Some(message)).map(|(reply, _)| reply)
        }
        Some(caller) if !from_owner && !within_rate(state, tx, &caller) => Some(Reply::Later),
        _ => None,
    };
    extras.message.iter().for_each(|id| state.outbox.delete_message(tx, address, id));
    let not_taken = if Callback::find(text).is_some() { sign_in::ADDRESS_NOT_TAKEN } else { SECRET_NOT_TAKEN };
    if let Reply::Say(reply) = reply.unwrap_or(not_taken.into()) {
        state.outbox.say(tx, address, reply);
    }
    Ok(())
}

/// Says whether the message was the claim phrase.
fn claims_us(state: &State, tx: &mut Tx, message: &Inbound, rights: Option<Rights>) -> bool {
    let Some(tried) = state.access.try_claim(message, rights, Instant::now()) else { return false };
    let owner = matches!(tried, ClaimTry::Right(Ok(()))).then(|| caller(state, message, Rights::Owner).ok());
    let question = |owner| model_key::question(&state.settings()).or_else(|| sign_in::ways_to_a_model(state, &owner));
    let question = owner.flatten().and_then(question);
    let reply = match &tried {
        ClaimTry::Right(Ok(())) if question.is_some() => "You are my owner now.",
        ClaimTry::Right(Ok(())) => "You are my owner now. Say what you need, or send /help.",
        ClaimTry::Right(Err(why)) => &why.to_string(),
        ClaimTry::Wrong => "That is not the claim phrase.",
        ClaimTry::WrongAndLast => "That is not the claim phrase. I will take no more tries for an hour.",
        ClaimTry::LockedOut => "There were too many wrong tries at the claim phrase. Send it again in an hour.",
    };
    state.outbox.say(tx, &message.address, reply);
    let zone = setup::questions::for_time_zone(&state.settings()).filter(|_| matches!(tried, ClaimTry::Right(Ok(()))));
    zone.into_iter().chain(question).for_each(|question| state.outbox.say(tx, &message.address, question));
    matches!(tried, ClaimTry::Right(_))
}

/// In a group, what is not addressed to us is only context, unless `/activation` says otherwise.
fn is_for_us(state: &State, message: &Inbound, rights: Option<Rights>) -> bool {
    let (Content::Text { extras, .. }, Some(rights), false) = (&message.content, rights, message.addressed) else {
        return message.addressed;
    };
    let answers_all = |session| state.sessions.options(&session).answers_all;
    extras.album.as_ref().is_some_and(|album| state.recent.borrow().has_taken(&message.address, album))
        || caller(state, message, rights).is_ok_and(|caller| state.inbox.continues_burst(&caller, message.in_burst))
        || state.access.has_room_for_chatter(&message.address, Instant::now())
            && state.sessions.route(&message.address, message.place, rights).is_ok_and(answers_all)
}

/// An owner is a guest in a group, but must be able to stop us there.
fn is_owners_command(state: &State, message: &Inbound) -> bool {
    matches!(&message.content, Content::Text { text, .. } if message.addressed && text.starts_with('/'))
        && state.access.is_owner(message.address.channel, &message.sender.id)
}

/// A guest over the limit is told once, and then costs nothing until the hour is over.
fn within_rate(state: &State, tx: &mut Tx, caller: &Caller) -> bool {
    let allowance = state.access.count_message(caller, Instant::now());
    if let Allowance::JustOver(limit) = allowance {
        let note = format!("That is more than {limit} messages in an hour. I will listen again within the hour.");
        state.outbox.say(tx, &caller.address, note);
    }
    matches!(allowance, Allowance::Within)
}
