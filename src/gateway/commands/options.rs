//! How a conversation is carried on: `/verbose`, `/reasoning` and `/activation`.

use std::error::Error;

use super::{Invocation, Outcome};
use crate::gateway::sessions::{ChatOptions, Verbosity};
use crate::types::Place;

pub fn verbose(call: Invocation) -> Outcome {
    let levels = [("off", Verbosity::Off), ("on", Verbosity::Calls), ("full", Verbosity::Results)];
    Ok(choose(call, "verbose", &levels, |options| &mut options.verbosity)?.into())
}

pub fn reasoning(mut call: Invocation) -> Outcome {
    if call.arguments.eq_ignore_ascii_case("stream") {
        call.arguments = "on";
    }
    Ok(choose(call, "reasoning", &[("off", false), ("on", true)], |options| &mut options.shows_reasoning)?.into())
}

pub fn activation(call: Invocation) -> Outcome {
    let Invocation { state, caller, .. } = call;
    if caller.place != Place::Group {
        return Err("Send /activation in a group. In private I answer every message.".into());
    }
    // It decides what the owner's money is spent on, and shows the group nothing.
    if !call.arguments.is_empty() && !state.access.is_owner(caller.address.channel, &caller.sender.id) {
        return Err("Only an owner can change /activation.".into());
    }
    let reply =
        choose(call, "activation", &[("mention", false), ("always", true)], |options| &mut options.answers_all)?;
    Ok((reply
        + " Telegram hides most of a group's messages from a bot. If I miss some, make me an admin of the group.")
        .into())
}

/// Shows or sets one option.
fn choose<T: Copy + PartialEq>(
    Invocation { state, tx, caller, arguments, .. }: Invocation,
    command: &str,
    choices: &[(&str, T)],
    option: fn(&mut ChatOptions) -> &mut T,
) -> Result<String, Box<dyn Error>> {
    let (mut options, words): (_, Vec<_>) =
        (state.sessions.options(&caller.session), choices.iter().map(|it| it.0).collect());
    let (usage, now) = (format!("/{command} takes {}.", words.join(" or ")), *option(&mut options));
    let is_meant = |(word, value): &&(&str, T)| {
        if arguments.is_empty() { *value == now } else { word.eq_ignore_ascii_case(arguments) }
    };
    let (word, value) = choices.iter().find(is_meant).ok_or(usage.as_str())?;
    if *value != now {
        *option(&mut options) = *value;
        state.sessions.set_options(tx, &caller.session, options);
    }
    Ok(format!("Here, {command} is {word}. {usage}"))
}
