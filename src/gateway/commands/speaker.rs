//! `/speaker`: a key for a voice assistant, such as Home Assistant's. Whoever is in the room can talk to one, so it is
//! a person of its own on the page, who is family or a guest, and its key is that of a signed-in device.

use super::{Invocation, Outcome, Reply, page};
use crate::gateway::message::ChatMessage;
use crate::gateway::mode::Mode;
use crate::tools::family::plain_name;
use crate::types::text::first_word;
use crate::types::{Address, Place, redact};

const USUAL_NAME: &str = "Home Assistant";

pub fn speaker(mut call: Invocation) -> Outcome {
    let (state, caller, (role, name)) = (call.state, call.caller, first_word(call.arguments));
    if state.mode != Mode::Service {
        return Err("The gateway is not running, so nothing can call me.".into());
    }
    let is_family = match role.to_lowercase().as_str() {
        "family" => true,
        "guest" => false,
        _ => return Ok(question(state.settings().port.is_some()).into()),
    };
    let name = Some(plain_name(name)).filter(|name| !name.is_empty()).unwrap_or(USUAL_NAME.to_owned());
    let known = state.access.contacts().0.into_iter().find(|it| it.name.to_lowercase() == name.to_lowercase());
    if known.as_ref().is_some_and(|known| !known.chat.is_speaker()) {
        return Err(format!("Someone is called {name} already. Send /speaker {role} and another name.").into());
    }
    let port = state.settings().port.clone().map_or_else(|| page::open_port(&call), Ok)?;
    port.auth
        .secret()
        .ok_or("My port has no token or password of its own, so it cannot tell a speaker from an owner.")?;
    let (chat, old_key) = match known {
        Some(known) => (known.chat, " Its old key no longer works."),
        None => (page::add_person(&mut call, Address::new_speaker(), &name), ""),
    };
    state.access.set_family(call.tx, &chat, Place::Private, is_family)?;
    state.access.remove_devices_of(call.tx, &chat)?;
    let key = state.access.add_device(call.tx, chat, "Speaker")?;
    let words = format!(
        "{name} can now talk to me as {}.{old_key} In Home Assistant, add the integration \"llama.cpp\", and give it \
         this address and this API key.",
        if is_family { "family" } else { "a guest" }
    );
    let message = ChatMessage::from(words).code(&format!("{}/v1", port.address())).code(&key)
        .plain("In its conversation agent, untick \"Control Home Assistant\". Then choose that agent under Voice assistants.")
        .button("Devices, to take the key back", "/devices");
    if caller.address.channel.is_console() {
        return Ok(message.into());
    }
    state.outbox.say(call.tx, &caller.address, message);
    // From here on, a reply that quotes it does not show it to the model.
    redact::learn(&key);
    Ok(Reply::Later)
}

fn question(is_port_open: bool) -> ChatMessage {
    let question = ChatMessage::from(
        "Home Assistant's voice devices can talk to me, and so can whoever is near one. Shall they be family or guests? \
         Family have the family's notes and lists, and what you share with them. Guests can only chat with me. Neither \
         sees your own things.",
    );
    let opens = (!is_port_open).then_some("For this I open my port, and its web page, to my own network.");
    let question = opens.into_iter().fold(question, ChatMessage::plain);
    question.button("Family", "/speaker family").button("Guests", "/speaker guest")
}
