//! Who is family, and what an owner has shared with them.
//!
//! A member's rows, jobs and epochs carry a guest's rights, and what family adds is looked up here at each use. So a
//! role that is taken away is gone at once, and a build that lacks this record sees only guests.

use serde::{Deserialize, Serialize};

use super::Tools;
use super::policy::Policy;
use super::target::notes_folder;
use crate::config::{Privilege, Settings};
use crate::store::{Key, Kind, Record, Store};
use crate::types::{Address, Caller, Place, Rights, Role, SessionKey};
use crate::workspace::Folders;

/// The family's shared notes, by the same path in every member's chat.
pub const FAMILY_NOTES: &str = "family-notes";
/// So many former members' notes stay private.
const MOST_PRIVATE: usize = 100;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Household {
    /// Members' private chats and family groups. Owners are in it without being listed.
    chats: Vec<Address>,
    /// The private chats of all who are or were members.
    private: Vec<Address>,
    pub shares: Vec<Share>,
}

impl Record for Household {
    const KIND: Kind = Kind::Household;
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub service: Service,
    /// Absent for the whole family.
    pub with: Option<Address>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Service {
    Skill(String),
    McpServer(String),
}

impl Household {
    /// A store that cannot be read has no family in it.
    pub fn load(store: &Store) -> Self {
        store.get(&Key::default()).ok().flatten().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.chats.is_empty()
    }

    pub fn has(&self, chat: &Address) -> bool {
        self.chats.contains(&chat.whole_chat())
    }

    /// Everyone in a family group is family there, and an owner is no more than that.
    pub fn role_of(&self, caller: &Caller) -> Role {
        match caller.rights {
            Rights::Owner => Role::Owner,
            Rights::Guest if self.has(&caller.address) => Role::Family,
            Rights::Guest => Role::Guest,
        }
    }

    /// Whether what is kept for this chat is its person's alone, which an owner is not shown either.
    pub fn is_private(&self, chat: &Address) -> bool {
        self.private.contains(&chat.whole_chat())
    }

    pub fn add(&mut self, chat: &Address, place: Place) {
        if !self.has(chat) {
            self.chats.push(chat.whole_chat());
        }
        if place == Place::Private && !self.is_private(chat) {
            self.private.push(chat.whole_chat());
        }
        let former = self.private.iter().position(|chat| !self.has(chat));
        if let Some(oldest) = former.filter(|_| self.private.len() > MOST_PRIVATE) {
            self.private.remove(oldest);
        }
    }

    pub fn remove(&mut self, chat: &Address) {
        self.chats.retain(|other| other != chat);
        self.shares.retain(|share| share.with.as_ref() != Some(chat));
    }

    /// Members' own folders in an agent's workspace, but for that of `reader`.
    pub(super) fn private_folders(&self, settings: &Settings, reader: &Caller) -> Vec<String> {
        let session = |chat| SessionKey::of(reader.session.agent(), &settings.session.private_key(chat, Rights::Guest));
        let others = self.private.iter().filter(|chat| **chat != reader.address.whole_chat());
        others.map(|chat| notes_folder(&session(chat))).collect()
    }
}

impl Tools {
    pub fn household(&self) -> Household {
        Household::load(&self.store)
    }

    /// The folders of the workspace that `caller` may read.
    pub fn readable_folders(&self, caller: &Caller) -> Folders {
        let (settings, household) = (self.live.get(), self.household());
        if Policy::new(&settings.tools, caller).grants(Privilege::Workspace) {
            return Folders::AllBut(household.private_folders(&settings, caller));
        }
        let shared = (household.role_of(caller) == Role::Family).then(|| FAMILY_NOTES.to_owned());
        Folders::Only([notes_folder(&caller.session)].into_iter().chain(shared).collect())
    }
}
