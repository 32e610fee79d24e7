//! The people and groups whom a caller may know of, and finding one by name.

use crate::types::{Address, Place, Role, text};

const NAME_BYTES: usize = 48;

#[derive(Clone)]
pub struct Contact {
    pub chat: Address,
    pub place: Place,
    pub role: Role,
    pub name: String,
    /// What an owner calls them, such as "my partner". Only owners are told it.
    pub called: String,
    /// If not, `name` is words such as "a group on Slack".
    pub has_name: bool,
}

/// Owners first, then family, then guests.
#[derive(Clone, Default)]
pub struct Contacts(pub Vec<Contact>);

#[derive(Debug, thiserror::Error)]
pub enum NameError {
    #[error("I know nobody called {name}. I know: {known}.")]
    Unknown { name: String, known: String },
    #[error("Several people are called {0}. Give the whole name. An owner can rename one with /people.")]
    Ambiguous(String),
}

/// A name that someone chose, with nothing in it that could hide text or pass for the marks around it.
pub fn plain_name(name: &str) -> String {
    let keep = |mut word: String, c: char| {
        if c == '\'' || text::is_mark_on(&word, c) || c.escape_debug().len() == 1 && !"[]<>`".contains(c) {
            word.push(c);
        }
        word
    };
    let words = name.split_whitespace().map(|word| word.chars().fold(String::new(), keep));
    text::line(&words.collect::<Vec<_>>().join(" "), NAME_BYTES)
}

/// "My Partner" and "partner" are the same.
fn spelling(name: &str) -> String {
    let name = name.trim().trim_start_matches('@').to_lowercase();
    ["my ", "our ", "the "].iter().find_map(|word| name.strip_prefix(word)).unwrap_or(&name).to_owned()
}

impl Contact {
    pub fn role_in_words(&self) -> &'static str {
        Self::role_at(self.role, self.place)
    }

    pub fn role_at(role: Role, place: Place) -> &'static str {
        match (role, place) {
            (Role::Owner, _) => "an owner",
            (Role::Family, Place::Private) => "family",
            (Role::Family, Place::Group) => "a family group",
            (Role::Guest, Place::Private) => "a guest",
            (Role::Guest, Place::Group) => "a group of guests",
        }
    }

    /// As the tools take a chat's id.
    pub(in crate::tools) fn id(&self) -> String {
        let kind = if self.place == Place::Group { "group:" } else { "" };
        format!("{}:{kind}{}", self.chat.channel, self.chat.chat)
    }

    /// Whether `said` has their first name, or what an owner calls them.
    pub(super) fn is_named_in(&self, said: &str) -> bool {
        let (said, first) = (said.to_lowercase(), self.name.split(' ').next().unwrap_or_default());
        let names = self.called.split(',').chain(self.has_name.then_some(first));
        // "Planning" does not name Ann. Other scripts may have no spaces between words.
        let is_letter = |c: char| c.is_ascii_alphabetic();
        let is_word = |(at, name): (usize, &str)| {
            !said[..at].ends_with(is_letter) && !said[at + name.len()..].starts_with(is_letter)
        };
        names.map(spelling).any(|name| !name.is_empty() && said.match_indices(name.as_str()).any(is_word))
    }

    /// Higher is better, and zero is not at all.
    fn fit(&self, wanted: &str) -> u8 {
        let by_role = match (self.role, self.place) {
            (Role::Owner, _) => wanted == "owner",
            (Role::Family, Place::Group) => ["family", "family group", "family chat"].contains(&wanted),
            _ => false,
        };
        if self.called.split(',').chain([self.name.as_str()]).any(|name| spelling(name) == wanted) {
            2
        } else {
            u8::from(by_role || self.has_name && spelling(&self.name).split(' ').next() == Some(wanted))
        }
    }
}

impl Contacts {
    pub fn at(&self, chat: &Address) -> Option<&Contact> {
        let chat = chat.whole_chat();
        let is_there = |it: &&Contact| {
            let channel = if it.role == Role::Owner { chat.channel.service() } else { chat.channel };
            (it.chat.channel, &it.chat.chat) == (channel, &chat.chat)
        };
        self.0.iter().find(is_there)
    }

    /// A guest who has a member's name is never the one who is meant. An owner is found on `near`'s service if they are there.
    pub fn named(&self, name: &str, near: &Address) -> Result<&Contact, NameError> {
        let wanted = spelling(name);
        let rank = |it: &Contact| (it.fit(&wanted), it.role);
        let best = self.0.iter().map(rank).max().filter(|(fit, _)| *fit > 0 && !wanted.is_empty());
        let found: Vec<_> = self.0.iter().filter(|it| Some(rank(it)) == best).collect();
        match found[..] {
            [] => {
                let names: Vec<_> = self.0.iter().map(|it| it.name.as_str()).collect();
                Err(NameError::Unknown { name: plain_name(name), known: text::line(&names.join(", "), 1000) })
            }
            [one] => Ok(one),
            [first, ..] if first.role == Role::Owner && found.iter().all(|it| it.name == first.name) => {
                Ok(found.iter().find(|it| it.chat.channel == near.channel.service()).copied().unwrap_or(first))
            }
            _ => Err(NameError::Ambiguous(plain_name(name))),
        }
    }

    /// Where a tool takes a name or an id. What looks like an id is never a name, since people choose their names.
    pub(in crate::tools) fn resolve(&self, target: &str, near: &Address) -> Result<Option<&Contact>, NameError> {
        let is_id = target.contains(':') || !target.contains(char::is_alphabetic);
        match self.named(target, near) {
            _ if is_id || target == "me" => Ok(None),
            // On some services an id is a word.
            Err(NameError::Unknown { .. }) if crate::config::channels::address(target, near.channel).is_some() => {
                Ok(None)
            }
            found => found.map(Some),
        }
    }
}
