//! `/people`: who there is, and buttons that change their roles, their names and what is shared with them.

use super::{Invocation, Outcome};
use crate::gateway::budget::dollars;
use crate::gateway::message::ChatMessage;
use crate::gateway::people::{self, PeopleError, handle, handle_of};
use crate::gateway::state::State;
use crate::tools::family::{Contact, Contacts, PeopleChange, Share, plain_name};
use crate::types::text::first_word;
use crate::types::{Address, Place, Role, UnixMs};

const HELP: &str = "Send /people to see everyone. Or send one of these:\n/people family Anna\n/people guest Anna\n\
                    /people remove Anna\n/people name Anna = Annie\n/people call Anna = my partner";
const HOW_TO_ADD: &str = "To add someone, have them write to me, or add me to a group. I will then ask you about them.";
const MOST_BUTTONS: usize = 24;

pub fn people(call: Invocation) -> Outcome {
    let (state, by, (verb, rest)) = (call.state, call.author(), first_word(call.arguments));
    let (contacts, (who, new)) = (state.access.contacts(), rest.split_once('=').unwrap_or((rest, "")));
    let find = || find(state, &contacts, who.trim(), by.at);
    let contact = || contacts.at(&find()?).ok_or(PeopleError::Gone);
    let new = Some(plain_name(new));
    let change = match verb.to_lowercase().as_str() {
        "" | "list" => return Ok(list(state).into()),
        _ if who.is_empty() => return Err(HELP.into()),
        "show" => return Ok(show(state, contact()?).into()),
        "name" if !rest.contains('=') => {
            let name = &contact()?.name;
            let ask = format!("Tell me in your own words what to call {name}, or send a line like one of these:");
            return Ok(format!("{ask}\n/people name {name} = NEW NAME\n/people call {name} = my partner").into());
        }
        "name" => PeopleChange::Rename { chat: find()?, name: new.filter(|name| !name.is_empty()), called: None },
        "call" if rest.contains('=') => PeopleChange::Rename { chat: find()?, name: None, called: new },
        "family" => PeopleChange::Role(find()?, Some(Role::Family)),
        "guest" => PeopleChange::Role(find()?, Some(Role::Guest)),
        "remove" => PeopleChange::Role(find()?, None),
        "unshare" => {
            let mut shares = state.access.household().shares;
            shares.retain(|share| share_handle(share) == who || share.service.name().eq_ignore_ascii_case(who));
            PeopleChange::Unshare(Some(shares).filter(|it| !it.is_empty()).ok_or("That is not shared.")?)
        }
        _ => return Err(HELP.into()),
    };
    Ok(people::change(state, call.tx, change, by)?.into())
}

/// By a button's handle, or by name.
fn find(state: &State, contacts: &Contacts, who: &str, near: &Address) -> Result<Address, PeopleError> {
    let newcomers = state.access.newcomers(UnixMs::now()).into_iter().map(|it| it.chat);
    match contacts.0.iter().map(|it| it.chat.clone()).chain(newcomers).find(|chat| handle_of(chat) == who) {
        Some(chat) => Ok(chat),
        None if who.len() == handle("").len() && who.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            Err(PeopleError::Gone)
        }
        None => Ok(contacts.named(who, near)?.chat.clone()),
    }
}

fn share_handle(share: &Share) -> String {
    handle(&format!("{} {}", share.service.name(), share.with.as_ref().map(handle_of).unwrap_or_default()))
}

pub(super) fn list(state: &State) -> ChatMessage {
    let (contacts, mut message) = (state.access.contacts(), ChatMessage::default());
    for who in &contacts.0 {
        message = message.plain(line(state, who)).button(&who.name, format!("/people show {}", handle_of(&who.chat)));
    }
    message.buttons.truncate(MOST_BUTTONS);
    for share in &state.access.household().shares {
        let words = share.in_words(&contacts);
        message = message.plain(format!("I share {words}."));
        message = message.button(format!("Stop sharing {words}"), format!("/people unshare {}", share_handle(share)));
    }
    for (name, code) in state.access.waiting(UnixMs::now()) {
        message = message.plain(format!("{name} is waiting to be let in."));
        message = message.button(format!("{name}: family"), format!("/pairing family {code}"));
        message = message.button(format!("{name}: guest"), format!("/pairing approve {code}"));
    }
    message.plain(HOW_TO_ADD)
}

fn line(state: &State, who: &Contact) -> String {
    let called = if who.called.is_empty() { String::new() } else { format!(" ({})", who.called) };
    let spent =
        state.budget.spent_in(&who.chat).map(|it| format!(" Today: {} tokens, about {}.", it.tokens, dollars(it.usd)));
    format!("{}{called} is {}.{}", who.name, who.role_in_words(), spent.unwrap_or_default())
}

fn show(state: &State, who: &Contact) -> ChatMessage {
    let guest = if who.place == Place::Group { "Make them guests" } else { "Make a guest" };
    let choices: &[_] = match who.role {
        Role::Owner => &[("Rename", "name")],
        Role::Family => &[(guest, "guest"), ("Rename", "name"), ("Remove", "remove")],
        Role::Guest => &[("Make family", "family"), ("Rename", "name"), ("Remove", "remove")],
    };
    let button = |message: ChatMessage, (label, verb): &(&str, &str)| {
        message.button(*label, format!("/people {verb} {}", handle_of(&who.chat)))
    };
    choices.iter().fold(line(state, who).into(), button)
}
