//! `/page`: opening the web page, and signing a device in to it.

use std::error::Error;
use std::time::Instant;

use super::{Invocation, Outcome, Reply, paired_devices};
use crate::channel::Segment;
use crate::config::{Overlay, Port, Revision, Secret, Verb};
use crate::gateway::access::{CodeFor, add_guest};
use crate::gateway::message::ChatMessage;
use crate::gateway::mode::Mode;
use crate::gateway::outbox::Outgoing;
use crate::store::Batch;
use crate::tools::family::plain_name;
use crate::types::text::{self, first_word};
use crate::types::{Act, Address, ChannelId, Place, Rights};

const USAGE: &str = "Send /page for a link to my web page, or /devices to see what is signed in to it. \
    An owner adds family who have no chat app with /page invite and their name.";

pub fn page(call: Invocation) -> Outcome {
    if call.caller.place == Place::Group {
        return Err("Send /page in our private chat, since its link signs in whoever opens it.".into());
    } else if call.state.mode != Mode::Service {
        return Err("The gateway is not running, so there is no page.".into());
    }
    let (settings, is_owner) = (call.state.settings(), call.caller.rights == Rights::Owner);
    let may_invite = is_owner && call.caller.address.channel.is_chat();
    let (verb, rest) = first_word(call.arguments);
    match (verb.to_lowercase().as_str(), &settings.port) {
        ("devices", _) => paired_devices::list(&call),
        ("signout", _) => paired_devices::revoke(call, rest),
        ("" | "on", Some(port)) => link(call, port, None),
        ("invite", Some(port)) if may_invite && !plain_name(rest).is_empty() => invite(call, port, &plain_name(rest)),
        ("" | "on", None) if call.caller.address.channel.is_console() => {
            Err("My web page is closed. Give [gateway] a token in the settings, or send /page in a chat app.".into())
        }
        ("on", None) if is_owner => open_port(&call).and_then(|port| link(call, &port, None)),
        ("", None) if is_owner => Ok(ChatMessage::from(
            "My web page is closed. Shall I open it to the phones and computers on my own network? Each one must \
             still be signed in from here.",
        )
        .button("Open the page", "/page on")
        .into()),
        ("" | "on", None) => Err("My web page is closed. My owner can open it.".into()),
        _ => Err(USAGE.into()),
    }
}

/// The token is for nobody to know, until an owner sets one for a program.
pub(super) fn open_port(call: &Invocation) -> Result<Port, Box<dyn Error>> {
    let old = call.state.settings();
    let overlay = Overlay::of(&old).with_secret(&old, "gateway.token", &Secret::new(&text::random_code(32)))?;
    let overlay = overlay.revised(&old, &Revision::of_text(Verb::Set, "gateway.listen", Port::AT_HOME)?);
    let new = call.state.editor.put_in_force(overlay, call.author())?;
    Ok(new.port.clone().ok_or(USAGE)?)
}

/// A guest who has no chat app.
pub(super) fn add_person(call: &mut Invocation, chat: Address, name: &str) -> Address {
    let mut batch = Batch::default();
    add_guest(&mut batch, chat.channel, &chat.chat);
    call.tx.write(batch);
    call.state.access.learn_name(call.tx, &chat, name);
    chat
}

/// Someone who has a chat app signs in from there, so that no owner can come by what is private to them.
fn invite(mut call: Invocation, port: &Port, name: &str) -> Outcome {
    let (access, contacts) = (&call.state.access, call.state.access.contacts());
    let chat = match contacts.0.iter().find(|it| it.name.to_lowercase() == name.to_lowercase()) {
        Some(known) if known.chat.is_speaker() => {
            return Err(format!("{name} is a speaker. Choose another name.").into());
        }
        Some(known) if known.chat.channel == ChannelId::Page && !known.chat.is_page_owner() => known.chat.clone(),
        Some(_) => return Err(format!("I know {name} already. They get their link by sending me /page.").into()),
        None => {
            let chat = add_person(&mut call, Address::new(ChannelId::Page, text::random_code(8).to_lowercase()), name);
            access.set_family(call.tx, &chat, Place::Private, true)?;
            chat
        }
    };
    link(call, port, Some((chat, name)))
}

/// The code follows a `#`, so that neither a link's preview nor a proxy's log gets it.
fn link(Invocation { state, tx, caller, .. }: Invocation, port: &Port, invited: Option<(Address, &str)>) -> Outcome {
    if caller.address.channel.is_console() {
        return Ok(format!("Open {}/ and give it the port's token or password.", port.address()).into());
    }
    let (person, how) = match invited {
        Some((chat, name)) => (chat, format!("Give this to {name} alone. It signs in one device as them")),
        None => (
            caller.address.on_page(),
            "Open this in your browser, and do not pass it on. It signs in one device as you".to_owned(),
        ),
    };
    let (code, address) = (state.access.sign_in_code(&person, CodeFor::Browser, Instant::now()), port.address());
    let words =
        format!("{how}, within 15 minutes.\n{address}/#code={code}\nOr go to that page and type the code {code}");
    // Any other way to say it would take the code out, or put it in the transcript.
    let mut row = Outgoing::new(&caller.address, Act::SAY, ChatMessage::default().button("My devices", "/devices"));
    row.message.push(Segment::Plain(words));
    state.outbox.post(tx, row);
    Ok(Reply::Later)
}
