//! `/devices`: the browsers that are signed in to the page and OpenClaw's apps, pairing an app, and revoking either.

use std::time::Instant;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use super::{Invocation, Outcome, page};
use crate::config::Port;
use crate::gateway::access::{App, Applicant, CodeFor, Device, Scopes};
use crate::gateway::message::ChatMessage;
use crate::gateway::mode::Mode;
use crate::store::StoreError;
use crate::types::text::{self, first_word};
use crate::types::{Place, Rights, UnixMs};

const SHORT_ID: usize = 12;

pub fn devices(call: Invocation) -> Outcome {
    if call.caller.place == Place::Group {
        return Err("Send /devices in our private chat.".into());
    }
    let (verb, id) = first_word(call.arguments);
    match (verb.to_lowercase().as_str(), &call.state.settings().port) {
        ("" | "list", _) => list(&call),
        ("revoke" | "signout", _) => revoke(call, id),
        _ if call.caller.rights != Rights::Owner => {
            Err("Only an owner can pair an app. /page signs in a browser.".into())
        }
        ("add" | "open", _) if call.state.mode != Mode::Service => {
            Err("The gateway is not running, so no app could reach me.".into())
        }
        ("add" | "open", Some(port)) => invite(&call, port),
        ("add", None) => Ok(ChatMessage::from(
            "Apps cannot reach me yet. Shall I open my port, and with it my web page, to the phones and computers on \
             my own network? Each one must still be let in from here.",
        )
        .button("Open the port", "/devices open")
        .into()),
        ("open", None) => invite(&call, &page::open_port(&call)?),
        ("allow", _) => pair(call, id, Scopes::EVERYDAY),
        ("trust", _) => pair(call, id, Scopes::ADMIN),
        ("deny", _) => {
            let applicant = applicant(&call, id)?;
            call.state.access.deny_app(call.tx, applicant);
            Ok("It stays out.".into())
        }
        _ => Err("Send /devices to see what is signed in, or /devices add to pair one of OpenClaw's apps.".into()),
    }
}

fn invite(Invocation { state, caller, .. }: &Invocation, port: &Port) -> Outcome {
    let token = state.access.sign_in_code(&caller.address.on_page(), CodeFor::App, Instant::now());
    let code = json!({ "url": socket_address(&port.address()), "bootstrapToken": token }).to_string();
    let is_unreachable = port.listen.ip().is_loopback() && port.trusted_proxies.is_empty();
    let note = if is_unreachable { " As my port is set up, only programs on this machine can reach me." } else { "" };
    let words = format!(
        "Copy this setup code into OpenClaw's app, within 15 minutes. It works for one device, and I will ask you \
         here before I let that in.{note}"
    );
    Ok(ChatMessage::from(words).code(&BASE64_URL_SAFE_NO_PAD.encode(code)).into())
}

/// OpenClaw refuses a code whose address is not in its shortest form.
fn socket_address(page: &str) -> String {
    let address = page.to_lowercase().replacen("http", "ws", 1);
    let usual_port = if address.starts_with("wss:") { ":443" } else { ":80" };
    address.strip_suffix(usual_port).unwrap_or(&address).to_owned()
}

/// What the owners are asked.
pub fn question(app: &App) -> ChatMessage {
    let (id, wants_all) = (text::head(&app.id, SHORT_ID), app.wants == Scopes::ADMIN);
    let lines = [
        (app.is_node, "I could send it notifications and, when you say yes, use its camera and its location."),
        (app.wants != Scopes::NONE, "It could read all my conversations, and talk to me as you."),
        (wants_all, "With full control it could also change my settings, and let others in."),
    ];
    let message =
        ChatMessage::from("A device asks to be paired. Allow it only if it is the one that you are setting up.");
    let message = lines.iter().filter(|line| line.0).fold(message.code(&app.name), |it, line| it.plain(line.1));
    let mut message = message.button("Allow", format!("/devices allow {id}"));
    if wants_all {
        message = message.button("Allow with full control", format!("/devices trust {id}"));
    }
    message
        .button("Deny", format!("/devices deny {id}"))
        .details(&format!("At {}, with the key {}", app.address, app.id))
}

fn applicant(call: &Invocation, id: &str) -> Result<Applicant, &'static str> {
    let mut waiting = call.state.access.applicants(Instant::now()).into_iter();
    let found = waiting.find(|it| !it.is_denied && text::head(&it.app.id, SHORT_ID) == id);
    found.ok_or("That device is no longer waiting. /devices shows what is paired, and /devices add begins again.")
}

fn pair(call: Invocation, id: &str, most: Scopes) -> Outcome {
    let applicant = applicant(&call, id)?;
    let name = call.state.access.pair_app(call.tx, applicant, most)?;
    let words = format!("{name} is paired. It may take half a minute to notice.");
    Ok(ChatMessage::from(words).button("My devices", "/devices").into())
}

/// An owner sees everyone's.
fn within_reach(Invocation { state, caller, .. }: &Invocation) -> Result<Vec<Device>, StoreError> {
    let (mut devices, person) = (state.access.devices()?, caller.address.on_page());
    devices.retain(|device| caller.rights == Rights::Owner || device.person == person);
    Ok(devices)
}

pub fn list(call: &Invocation) -> Outcome {
    let Invocation { state, caller, .. } = call;
    let (mut message, zone) = (ChatMessage::default(), &state.settings().timezone);
    for (Device { id, name, since, person, scopes, .. }, number) in within_reach(call)?.iter().zip(1..) {
        let is_own = *person == caller.address.on_page();
        let whose = if is_own { String::new() } else { format!(" ({})", state.access.name_of_chat(person)) };
        let (how, ending) = match *scopes {
            None => ("signed in", "Sign out"),
            Some(Scopes::ADMIN) => ("an app with full control, paired", "Unpair"),
            Some(_) => ("an app, paired", "Unpair"),
        };
        message = message
            .plain(format!("{number}. {name}{whose}, {how} {}.", since.in_words(UnixMs::now(), zone)))
            .button(format!("{ending} {number}. {name}"), format!("/devices revoke {}", text::head(id, SHORT_ID)));
    }
    if message.segments.is_empty() {
        message = message.plain("No device is signed in or paired.");
    }
    message = message.button("Sign in a device", "/page");
    if caller.rights == Rights::Owner {
        // One at a time, since their buttons look alike.
        let waiting = state.access.applicants(Instant::now()).into_iter().find(|it| !it.is_denied);
        message = message.button("Pair an OpenClaw app", "/devices add");
        message = waiting.iter().fold(message, |message, it| message.and(question(&it.app)));
    }
    Ok(message.into())
}

pub fn revoke(call: Invocation, id: &str) -> Outcome {
    let device = within_reach(&call)?.into_iter().find(|device| text::head(&device.id, SHORT_ID) == id);
    let device = device.ok_or("That device is signed out already. /devices has a button for each of the others.")?;
    call.state.access.remove_device(call.tx, &device);
    Ok(format!("{} is {}.", device.name, if device.scopes.is_some() { "unpaired" } else { "signed out" }).into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_setup_code_has_the_shortest_address() {
        for (page, socket) in [
            ("http://192.168.1.2:18789", "ws://192.168.1.2:18789"),
            ("https://Home.example:443", "wss://home.example"),
            ("https://home.example:80", "wss://home.example:80"),
            ("http://[::1]:80", "ws://[::1]"),
        ] {
            assert_eq!(super::socket_address(page), socket);
        }
    }
}
