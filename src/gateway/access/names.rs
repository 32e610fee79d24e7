//! What people and groups are called. No message shows an id, so each has plain words to fall back on.

use serde::{Deserialize, Serialize};

use super::Access;
use crate::channel::Inbound;
use crate::gateway::db::Tx;
use crate::store::{Key, Kind, Record};
use crate::types::{Address, Caller, ChannelId, Place, Role, Sender, text};

const NAME_BYTES: usize = 48;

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

/// A name that someone chose, with nothing in it that could hide text or pass for the marks around it.
pub fn plain_name(name: &str) -> String {
    let is_plain = |c: &char| *c == '\'' || c.escape_debug().len() == 1 && !"[]<>`".contains(*c);
    let words = name.split_whitespace().map(|word| word.chars().filter(is_plain).collect::<String>());
    text::line(&words.collect::<Vec<_>>().join(" "), NAME_BYTES)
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
            (ChannelId::Page, None) => "the web page".to_owned(),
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

    /// Takes the names of an admitted message's chat and, if that is an owner, of its sender. It writes only once.
    pub fn learn_names(&self, tx: &mut Tx, Inbound { address, place, sender, group_name, .. }: &Inbound) {
        if *place == Place::Group {
            self.learn_name(tx, address, &plain_name(group_name));
        }
        if *place == Place::Private || self.is_owner(address.channel, &sender.id) {
            self.learn_name(tx, &Address::new(address.channel, &sender.id), &profile_name(sender));
        }
    }

    pub(super) fn learn_name(&self, tx: &mut Tx, chat: &Address, name: &str) {
        let (false, Ok(known)) = (name.is_empty(), tx.get::<Names>(&key(chat))) else { return };
        let known = known.unwrap_or_default();
        if !known.name.is_empty() {
            return;
        }
        let all = self.db.all::<Names>().unwrap_or_default();
        let numbered = (2..).map(|number| format!("{name} {number}"));
        let mut names = [name.to_owned()].into_iter().chain(numbered);
        let free = names.find(|name| all.iter().all(|(_, other)| other.name.to_lowercase() != name.to_lowercase()));
        tx.put(&key(chat), &Names { name: free.unwrap_or_default(), ..known });
    }

    pub(super) fn names(&self, chat: &Address) -> Names {
        self.db.get(&key(chat)).ok().flatten().unwrap_or_default()
    }

    fn known_name(&self, chat: &Address) -> Option<String> {
        let given = |name: String| (!name.is_empty()).then_some(name);
        given(self.names(chat).name).or_else(|| given(profile_name(&self.paired_as(chat)?)))
    }
}
