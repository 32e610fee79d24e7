//! What people and groups are called. No message shows an id, so each has plain words to fall back on.

use serde::{Deserialize, Serialize};

use super::{Access, AccessError};
use crate::channel::Inbound;
use crate::gateway::db::Tx;
use crate::store::{Key, Kind, Record};
use crate::tools::family::{Contact, Contacts, plain_name};
use crate::types::{Address, Caller, ChannelId, Place, Role, Sender};

/// The first name that a service gives stays until an owner changes it, so that nobody can take on another's.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Names {
    pub name: String,
    /// What an owner calls them, such as "my partner".
    pub called: String,
}

impl Record for Names {
    const KIND: Kind = Kind::Names;
}

pub(super) fn key(chat: &Address) -> Key {
    Key::name(&chat.channel.service().to_string()).and_name(&chat.chat)
}

/// Empty where a service gives an id or a number in place of a name.
pub fn profile_name(Sender { id, name }: &Sender) -> String {
    let is_id = name == id && name.contains(|c: char| c.is_ascii_digit());
    if is_id { String::new() } else { plain_name(name) }
}

/// "Telegram".
pub fn service_name(channel: ChannelId) -> String {
    let name = match channel {
        ChannelId::Irc => "IRC".to_owned(),
        ChannelId::WhatsApp => "WhatsApp".to_owned(),
        ChannelId::Bridge(name) => name.to_string(),
        other => other.service().to_string(),
    };
    name[..1].to_uppercase() + &name[1..]
}

impl Access {
    /// A person's name for their private chat, a group's title, or else words such as "a guest on Telegram".
    pub fn name_of_chat(&self, chat: &Address) -> String {
        let chat = &chat.whole_chat();
        let on = |who: &str| format!("{who} on {}", service_name(chat.channel));
        match (chat.channel, self.known_name(chat)) {
            (ChannelId::Terminal, _) => "the terminal".to_owned(),
            (ChannelId::Page, None) if chat.is_page_owner() => "my owner on the web page".to_owned(),
            (ChannelId::Api, _) => "a program".to_owned(),
            (ChannelId::Hook | ChannelId::Webhook, _) => format!("the webhook {}", chat.chat),
            (_, Some(name)) => name,
            _ if self.works_in(chat) => on("a group"),
            _ => match self.role_in(chat) {
                Some(Role::Owner) => on("my owner"),
                Some(Role::Family) => on("a family member"),
                Some(Role::Guest) => on("a guest"),
                None => on("someone"),
            },
        }
    }

    /// The person who spoke, also in a group.
    pub fn name_of_sender(&self, Caller { address, place, sender, .. }: &Caller) -> String {
        let own_chat = Address::new(address.channel, &sender.id).whole_chat();
        let known = self.known_name(&own_chat).or_else(|| Some(profile_name(sender)).filter(|name| !name.is_empty()));
        match (known, place) {
            (Some(name), _) if address.channel.is_chat() => name,
            (_, Place::Private) => self.name_of_chat(address),
            (_, Place::Group) => self.name_of_chat(&own_chat),
        }
    }

    /// Someone who has been let in goes by the name that we know them by, whatever their profile says now.
    pub fn name_sender(&self, Inbound { address, sender, .. }: &mut Inbound) {
        let own_chat = Address::new(address.channel, &sender.id).whole_chat();
        if let Some(name) = self.known_name(&own_chat).filter(|_| self.role_in(&own_chat).is_some()) {
            sender.name = name;
        }
    }

    /// Says whether this group is new to us. From here on it is not, whatever an owner decides about it.
    pub fn meet_first(&self, tx: &mut Tx, group: &Address) -> bool {
        let is_new = matches!(tx.get::<Names>(&key(group)), Ok(None));
        if is_new {
            tx.put(&key(group), &Names::default());
        }
        is_new
    }

    /// Takes the names of an admitted message's chat and, if that is an owner, of its sender. It writes only once.
    pub fn learn_names(&self, tx: &mut Tx, Inbound { address, place, sender, group_name, .. }: &Inbound) {
        if *place == Place::Group {
            self.learn_name(tx, address, &plain_name(group_name));
        }
        if *place == Place::Private || self.is_owner(address.channel, &sender.id) {
            self.learn_name(tx, &Address::new(address.channel, &sender.id), &profile_name(sender));
        }
    }

    /// Returns the name that the chat has from now on. One that is taken gets a number, but for an owner's.
    pub fn learn_name(&self, tx: &mut Tx, chat: &Address, name: &str) -> Option<String> {
        let known = tx.get::<Names>(&key(chat)).ok()?.unwrap_or_default();
        if !known.name.is_empty() || name.is_empty() {
            return Some(known.name).filter(|name| !name.is_empty());
        }
        let contacts = if self.is_owner(chat.channel, &chat.chat) { Contacts::default() } else { self.contacts() };
        let mut names = [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name} {number}")));
        let name = names.find(|name| !is_taken(&contacts, chat, name))?;
        tx.put(&key(chat), &Names { name: name.clone(), ..known });
        Some(name)
    }

    /// Says how they are known from now on. An empty `called` takes that away.
    pub fn rename(
        &self,
        tx: &mut Tx,
        who: &Contact,
        name: Option<String>,
        called: Option<String>,
    ) -> Result<String, AccessError> {
        let (mut others, known) = (self.contacts(), self.names(&who.chat));
        // An owner may have several accounts.
        others.0.retain(|it| (it.role, who.role) != (Role::Owner, Role::Owner));
        if let Some(taken) = name.iter().chain(&called).find(|name| is_taken(&others, &who.chat, name)) {
            return Err(AccessError::NameTaken(taken.clone()));
        }
        let shown = name.clone().unwrap_or_else(|| who.name.clone());
        let names = Names { name: name.unwrap_or(known.name), called: called.unwrap_or(known.called) };
        tx.put(&key(&who.chat), &names);
        let also = if names.called.is_empty() { String::new() } else { format!(", and as \"{}\"", names.called) };
        Ok(format!("I know them as {shown}{also}."))
    }

    pub fn contacts(&self) -> Contacts {
        let (settings, household) = (self.settings.get(), self.household());
        let role = |chat: &Address| if household.has(chat) { Role::Family } else { Role::Guest };
        let owners = self.owners().into_iter().map(|chat| (chat, Place::Private, Role::Owner));
        let mut chats: Vec<_> = owners.collect();
        for chat in self.paired().into_iter().filter(|it| settings.has_channel(it.channel)) {
            if !self.is_owner(chat.channel, &chat.chat) {
                chats.push((chat.clone(), Place::Private, role(&chat)));
            }
        }
        for account in &settings.channels {
            let groups = account.groups.iter().map(|id| Address::new(account.channel, id));
            chats.extend(groups.map(|chat| (chat.clone(), Place::Group, role(&chat))));
        }
        let mut contacts = Vec::new();
        for wanted in [Role::Owner, Role::Family, Role::Guest] {
            for (chat, place, role) in chats.iter().filter(|it| it.2 == wanted).cloned() {
                let (known, called) = (self.known_name(&chat), self.names(&chat).called);
                let (has_name, name) = (known.is_some(), known.unwrap_or_else(|| self.name_of_chat(&chat)));
                contacts.push(Contact { chat, place, role, name, called, has_name });
            }
        }
        Contacts(contacts)
    }

    /// An owner knows of everyone, family of each other, and a guest of nobody else.
    pub fn contacts_of(&self, caller: &Caller) -> Contacts {
        let (Contacts(mut contacts), role) = (self.contacts(), self.role_of(caller));
        if role < Role::Owner {
            contacts
                .retain(|it| role == Role::Family && it.role > Role::Guest || it.chat == caller.address.whole_chat());
            contacts.iter_mut().for_each(|it| it.called.clear());
        }
        Contacts(contacts)
    }

    pub(super) fn names(&self, chat: &Address) -> Names {
        self.db.get(&key(chat)).ok().flatten().unwrap_or_default()
    }

    pub fn known_name(&self, chat: &Address) -> Option<String> {
        let given = |name: String| (!name.is_empty()).then_some(name);
        given(self.names(chat).name).or_else(|| given(profile_name(&self.paired_as(chat)?)))
    }
}

fn is_taken(contacts: &Contacts, by_other_than: &Address, name: &str) -> bool {
    let others = contacts.0.iter().filter(|it| key(&it.chat) != key(by_other_than));
    let mut names = others.flat_map(|it| [&it.name, &it.called]);
    !name.is_empty() && names.any(|other| other.to_lowercase() == name.to_lowercase())
}
