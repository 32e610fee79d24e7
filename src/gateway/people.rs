//! Letting people and groups in, and changing their roles, their names and what is shared with them.

use ring::digest::{SHA256, digest};

use super::access::{AccessError, HeldMessage, Newcomer, service_name};
use super::db::Tx;
use super::inbox::{Input, Sent};
use super::message::ChatMessage;
use super::settings::{Author, SettingsError};
use super::state::State;
use crate::channel::{Content, Inbound};
use crate::config::{ChangeError, Revision, Verb, channels};
use crate::store::StoreError;
use crate::tools::family::{Contact, NameError, PeopleChange};
use crate::types::{Address, Caller, Place, Rights, Role, Sender, UnixMs};

const ROLES: &str = "Family share notes and lists with you, and you can message and remind each other through me. \
                     Guests can only chat with me. Neither sees your own things.";

#[derive(Debug, thiserror::Error)]
pub enum PeopleError {
    #[error("I no longer have that person or group. They can write to me again. /people shows who there is.")]
    Gone,
    #[error("{0} is an owner, and stays one.")]
    Owner(String),
    #[error("Anyone could write to me under that name, so it can only be a guest.")]
    Unproven,
    #[error(transparent)]
    Name(#[from] NameError),
    #[error(transparent)]
    Access(#[from] AccessError),
    #[error(transparent)]
    Revision(#[from] ChangeError),
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Stands for a chat or a share in a button, which has no room for some ids.
pub fn handle(of: &str) -> String {
    data_encoding::HEXLOWER.encode(&digest(&SHA256, of.as_bytes()).as_ref()[..6])
}

pub fn handle_of(chat: &Address) -> String {
    handle(&format!("{}:{}", chat.channel, chat.chat))
}

/// A stranger's first message is one commit, and their later ones ride on others'.
pub fn meet_stranger(state: &State, tx: &mut Tx, message: &Inbound) -> Result<(), StoreError> {
    let (Inbound { address, sender, .. }, now) = (message, UnixMs::now());
    let Some(code) = state.access.pairing_code(tx, address.channel, sender, now)? else {
        hold_without_writing(state, message);
        return Ok(());
    };
    state.access.add_newcomer(tx, message, now);
    let mut note = match state.access.owners().is_empty() {
        true => format!(
            "I do not know you yet. Pass these two lines on to whoever set me up, who can let you in with them.\n\
             Your id: {}",
            sender.id
        ),
        false => {
            "I do not know you yet, so I have asked my owner whether to let you in. I will write when they say yes.\n\n\
             You need do nothing. The code below is only for my owner, in case they ask you for it."
                .to_owned()
        }
    };
    note += &format!("\nPairing code: {code}");
    if state.access.can_be_claimed(address.channel, sender) {
        note.push_str("\n\nIf you are my owner, send me the claim phrase.");
    }
    state.outbox.say(tx, address, note);
    let mut question =
        ChatMessage::from(format!("Someone new has written to me on {}.", service_name(address.channel)));
    question = match super::access::profile_name(sender) {
        name if name.is_empty() => question.plain("They give no name."),
        name => question.plain("They call themselves:").code(&name),
    };
    question = question.plain(format!("Shall I let them in? {ROLES}"));
    if !sender.id.starts_with(Sender::UNPROVEN) {
        question = question.button("Family", format!("/pairing family {code}"));
    }
    let question = question.button("Guest", format!("/pairing approve {code}"));
    let exact = format!("{} {}\nPairing code: {code}", address.channel, sender.id);
    state.outbox.tell_owners(tx, question.button("Keep out", format!("/pairing deny {code}")).details(&exact));
    Ok(())
}

/// We are called on in a group that the settings lack. Only an owner or family can have an owner asked about it.
pub fn meet_group(state: &State, tx: &mut Tx, message: &Inbound) {
    let (Inbound { address, sender, .. }, now) = (message, UnixMs::now());
    let own_chat = Address::new(address.channel, &sender.id);
    let Some(role) = state.access.role_in(&own_chat).filter(|role| *role > Role::Guest) else {
        return hold_without_writing(state, message);
    };
    if state.access.hold(tx, message, now) {
        return state.outbox.say(
            tx,
            address,
            "I will answer here once my owner has said yes. I have asked them in private.",
        );
    }
    let (who, owners) = match role {
        Role::Owner => ("you".to_owned(), vec![own_chat]),
        _ => (state.access.name_of_chat(&own_chat), state.access.owners()),
    };
    state.access.meet_first(tx, address);
    ask_about_group(state, tx, message, &format!("{who} just called on me"), &owners);
    state.outbox.say(tx, address, "I do not work in this group yet. I have asked my owner in private.");
}

/// A new owner does not know that we must be called on. They are asked once, and the group hears nothing of it.
pub fn overhear_group(state: &State, tx: &mut Tx, message: &Inbound) {
    let Inbound { address, place, sender, content, .. } = message;
    if *place == Place::Group
        && matches!(content, Content::Text { .. })
        && state.access.is_owner(address.channel, &sender.id)
        && state.access.meet_first(tx, address)
    {
        ask_about_group(state, tx, message, "you just wrote", &[Address::new(address.channel, &sender.id)]);
    }
}

fn ask_about_group(state: &State, tx: &mut Tx, message: &Inbound, occasion: &str, owners: &[Address]) {
    state.access.add_newcomer(tx, message, UnixMs::now());
    let question = ChatMessage::from(format!("Shall I work in the group where {occasion}?"));
    let title = crate::tools::family::plain_name(&message.group_name);
    let question = if title.is_empty() { question } else { question.code(&title) };
    let question = question.plain(format!("Your answer goes for everyone in it, also whoever joins later. {ROLES}"));
    state.outbox.say_to_all(tx, owners, with_roles(question, &message.address).details(&message.address.chat));
}

fn with_roles(message: ChatMessage, chat: &Address) -> ChatMessage {
    let choices = [("Family", "family"), ("Guests", "guest"), ("Keep out", "remove")].into_iter();
    choices.fold(message, |message, (label, verb)| message.button(label, format!("/people {verb} {}", handle_of(chat))))
}

fn hold_without_writing(state: &State, message: &Inbound) {
    let mut tx = state.db.begin();
    state.access.hold(&mut tx, message, UnixMs::now());
    if !tx.is_empty() {
        tx.defer();
    }
}

/// Lets in the person who has this code.
pub fn pair(state: &State, tx: &mut Tx, code: &str, role: Role) -> Result<String, PeopleError> {
    let chat = state.access.pair(tx, code, UnixMs::now())?;
    let_in(state, tx, &chat, Place::Private, role)
}

/// Says what has changed, for the owner or their model.
pub fn change(state: &State, tx: &mut Tx, change: PeopleChange, by: Author) -> Result<String, PeopleError> {
    let contacts = state.access.contacts();
    match change {
        PeopleChange::Role(chat, role) => match contacts.at(&chat) {
            Some(who) => change_role(state, tx, who, role, by),
            None => answer_about_newcomer(state, tx, &chat, role, by),
        },
        PeopleChange::Rename { chat, name, called } => {
            let who = contacts.at(&chat).ok_or(PeopleError::Gone)?;
            Ok(state.access.rename(tx, who, name, called)?)
        }
        PeopleChange::Share(share) => {
            let (words, name) = (share.in_words(&contacts), share.service.name().to_owned());
            let news = format!(
                "{} has shared {name} with you. Just ask me when you want it.",
                state.access.name_of_chat(by.at)
            );
            let told = contacts.0.iter().filter(|it| {
                share
                    .with
                    .as_ref()
                    .map_or(it.role == Role::Family && it.place == Place::Private, |with| *with == it.chat)
            });
            state.outbox.say_to_all(tx, &told.map(|it| it.chat.clone()).collect::<Vec<_>>(), news);
            tracing::info!(audit = "sharing", subject = words, "shared a service");
            state.access.change_household(tx, &|household| {
                household.shares.retain(|other| (other.service.name(), &other.with) != (name.as_str(), &share.with));
                household.shares.push(share.clone());
            })?;
            Ok(format!("I now share {words}."))
        }
        PeopleChange::Unshare(shares) => {
            state.access.change_household(tx, &|household| household.shares.retain(|it| !shares.contains(it)))?;
            let words = shares.iter().map(|share| share.in_words(&contacts)).collect::<Vec<_>>().join(", or ");
            tracing::info!(audit = "sharing", subject = words, "stopped sharing a service");
            Ok(format!("I no longer share {words}."))
        }
    }
}

fn change_role(
    state: &State,
    tx: &mut Tx,
    who: &Contact,
    role: Option<Role>,
    by: Author,
) -> Result<String, PeopleError> {
    let Contact { chat, place, name, .. } = who;
    match role {
        _ if who.role == Role::Owner => Err(PeopleError::Owner(name.clone())),
        Some(role) if role == who.role => {
            // A group is in the settings before this commit, so a power cut can have come between.
            answer_held(state, tx, chat, *place)?;
            Ok(format!("{name} is {} already.", who.role_in_words()))
        }
        Some(role) => let_in(state, tx, chat, *place, role),
        None => {
            match place {
                Place::Private => state.access.unpair(tx, chat)?,
                Place::Group => {
                    list_group(state, chat, Verb::Remove, by)?;
                    state.access.set_family(tx, chat, *place, false)?;
                }
            }
            Ok(format!("I have removed {name}, and no longer answer them."))
        }
    }
}

fn answer_about_newcomer(
    state: &State,
    tx: &mut Tx,
    chat: &Address,
    role: Option<Role>,
    by: Author,
) -> Result<String, PeopleError> {
    let is_it = |it: &Newcomer| it.chat == *chat && it.place == Place::Group;
    state.access.newcomers(UnixMs::now()).into_iter().find(is_it).ok_or(PeopleError::Gone)?;
    let Some(role) = role else {
        state.access.forget_newcomer(tx, chat);
        return Ok("I stay out of that group.".to_owned());
    };
    list_group(state, chat, Verb::Add, by)?;
    let_in(state, tx, chat, Place::Group, role)
}

fn list_group(state: &State, chat: &Address, verb: Verb, by: Author) -> Result<(), PeopleError> {
    let revision = Revision::typed(verb, &channels::groups_key(chat.channel), &chat.chat)?;
    Ok(state.editor.revise(&revision, by).map(drop)?)
}

/// Gives a chat its role, and tells it so.
fn let_in(state: &State, tx: &mut Tx, chat: &Address, place: Place, role: Role) -> Result<String, PeopleError> {
    let is_family = role == Role::Family;
    if is_family && chat.chat.starts_with(Sender::UNPROVEN) {
        return Err(PeopleError::Unproven);
    }
    let was_family = state.access.role_in(chat) == Some(Role::Family);
    state.access.set_family(tx, chat, place, is_family)?;
    let welcome = match (place, is_family) {
        (Place::Private, true) => {
            "My owner has let you in, as family. I keep the family's lists and notes, and pass on messages and \
             reminders between you. Anything else that you tell me, I do not show to the others."
        }
        (Place::Group, true) => {
            "This is a family group now. I keep the family's lists and notes here. Mention me or reply to me."
        }
        (_, false) if was_family => {
            "My owner has changed your role to guest, so I no longer have the family's things here."
        }
        (Place::Private, false) => "My owner has let you in. Write to me as you would to a person.",
        (Place::Group, false) => "I work in this group now. Mention me or reply to me.",
    };
    state.outbox.say(tx, chat, welcome);
    let name = answer_held(state, tx, chat, place)?.or_else(|| state.access.known_name(chat));
    let role = Contact::role_at(role, place);
    Ok(match (name, place) {
        (Some(name), Place::Private) => format!("{name} is now {role}."),
        (Some(title), Place::Group) => format!("The chat \"{title}\" is now {role}."),
        (None, Place::Private) => {
            format!("That person is now {role}. They give no name, so tell me what to call them.")
        }
        (None, Place::Group) => format!("That chat is now {role}. It has no name, so tell me what to call it."),
    })
}

/// For groups that have come into the settings by another way than their question.
pub fn answer_listed_groups(state: &State, tx: &mut Tx) -> Result<(), StoreError> {
    let mut listed = state.access.newcomers(UnixMs::now()).into_iter().filter(|it| state.access.works_in(&it.chat));
    listed.try_for_each(|it| answer_held(state, tx, &it.chat, it.place).map(drop))
}

/// Queues what a newcomer said while the owner was being asked. Returns the name that they get, if they gave one.
fn answer_held(state: &State, tx: &mut Tx, chat: &Address, place: Place) -> Result<Option<String>, StoreError> {
    let Some(newcomer) = state.access.newcomers(UnixMs::now()).into_iter().find(|it| it.chat == *chat) else {
        return Ok(None);
    };
    state.access.forget_newcomer(tx, chat);
    for HeldMessage { address, sender, sent, text, quoted, extras, .. } in newcomer.held {
        let session = state.sessions.route(&address, place, Rights::Guest)?;
        let caller = Caller { session, address, place, sender, rights: Rights::Guest };
        let (input, sent) =
            (Input::with_extras(&text, quoted.as_deref(), extras), Sent { at: Some(sent), ..Sent::default() });
        if let Err(full) = state.inbox.submit_as(tx, &caller, input, sent) {
            state.outbox.say(tx, &caller.address, full.to_string());
        }
    }
    Ok(state.access.learn_name(tx, chat, &newcomer.name))
}
