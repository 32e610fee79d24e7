//! Who is family, and what an owner has shared with them.
//!
//! A member's rows, jobs and epochs carry a guest's rights, and what family adds is looked up here at each use. So a
//! role that is taken away is gone at once, and a build that lacks this record sees only guests.

use serde::{Deserialize, Serialize};

use super::{Contacts, FAMILY_NOTES};
use crate::config::{Privilege, Settings};
use crate::store::{Key, Kind, Record, Store};
use crate::tools::Tools;
use crate::tools::policy::Policy;
use crate::tools::target::notes_folder;
use crate::types::{Address, Caller, Place, Rights, Role, SessionKey};
use crate::workspace::Folders;

/// So many former members' notes stay private.
const MOST_PRIVATE: usize = 100;
const MOST_FOLDERS: usize = 10_000;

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
    Skill { name: String, commands: Commands },
    McpServer(String),
}

/// What a shared skill lets a member run. It is settled when the owner is asked, so no update of the skill widens it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Commands {
    None,
    /// Its sealed script.
    Script,
    Any,
}

impl Share {
    /// "home-assistant with the family".
    pub fn in_words(&self, contacts: &Contacts) -> String {
        let name = |chat| contacts.at(chat).map_or("someone who has left", |it| it.name.as_str());
        format!("{} with {}", self.service.name(), self.with.as_ref().map_or("the family", name))
    }
}

impl Service {
    pub fn name(&self) -> &str {
        let (Self::Skill { name, .. } | Self::McpServer(name)) = self;
        name
    }

    pub(in crate::tools) fn is_skill(&self, skill: &str) -> bool {
        matches!(self, Self::Skill { name, .. } if name == skill)
    }

    pub(in crate::tools) fn opens(&self, tool: &str) -> bool {
        match self {
            Self::Skill { commands, .. } => tool == "exec" && *commands != Commands::None,
            Self::McpServer(name) => {
                tool == "mcp" || tool.split_once("__").is_some_and(|it| it.0.eq_ignore_ascii_case(name))
            }
        }
    }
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

    pub(in crate::tools) fn shared_with(&self, caller: &Caller) -> Vec<Service> {
        let is_theirs = |share: &&Share| {
            self.role_of(caller) == Role::Family
                && share.with.as_ref().is_none_or(|it| *it == caller.address.whole_chat())
        };
        let mut services = Vec::new();
        for Share { service, .. } in self.shares.iter().filter(is_theirs) {
            if !services.contains(service) {
                services.push(service.clone());
            }
        }
        services
    }

    /// Whether what is kept for this chat is its person's alone, which an owner is not shown either.
    pub fn is_private(&self, chat: &Address) -> bool {
        self.private.contains(&chat.whole_chat())
    }

    pub fn add(&mut self, chat: &Address, place: Place) {
        if !self.has(chat) {
            self.chats.push(chat.whole_chat());
        }
        // As in a group, nothing that is said to a speaker is private.
        if place == Place::Private && !chat.is_speaker() && !self.is_private(chat) {
            self.private.push(chat.whole_chat());
        }
        let former = self.private.iter().position(|chat| !self.has(chat));
        if let Some(oldest) = former.filter(|_| self.private.len() > MOST_PRIVATE) {
            self.private.remove(oldest);
        }
    }

    pub fn remove(&mut self, chat: &Address) {
        self.chats.retain(|other| other != chat);
        // What was shared with one family is not for the next.
        self.shares.retain(|share| share.with.as_ref() != Some(chat) && !self.chats.is_empty());
    }

    /// Members' own folders in an agent's workspace, but for that of `reader`.
    fn private_folders(&self, settings: &Settings, reader: &Caller) -> Vec<String> {
        let session = |chat| SessionKey::of(reader.session.agent(), &settings.session.private_key(chat, Rights::Guest));
        let others = self.private.iter().filter(|chat| **chat != reader.address.whole_chat());
        others.map(|chat| notes_folder(&session(chat))).collect()
    }
}

impl Tools {
    pub fn household(&self) -> Household {
        Household::load(&self.store)
    }

    /// With what an owner has shared.
    pub(in crate::tools) fn policy<'a>(&self, settings: &'a Settings, caller: &Caller) -> Policy<'a> {
        let mut policy = Policy::new(&settings.tools, caller);
        if caller.rights == Rights::Guest {
            let household = self.household();
            (policy.role, policy.shared) = (household.role_of(caller), household.shared_with(caller));
        }
        policy
    }

    pub(in crate::tools) fn leads_to_a_members_notes(&self, caller: &Caller, path: &str) -> bool {
        match self.readable_folders(caller) {
            Folders::AllBut(none) if none.is_empty() => false,
            readable => self.workspace.whereabouts(path.as_ref()).iter().any(|it| !readable.include(&it.to_string())),
        }
    }

    /// Those of other members' own folders that exist.
    pub(in crate::tools) fn members_folders(&self, caller: &Caller) -> Vec<String> {
        let private = self.household().private_folders(&self.live.get(), caller);
        let names = if private.is_empty() {
            Vec::new()
        } else {
            self.workspace.list("notes", MOST_FOLDERS).unwrap_or_default()
        };
        let others = Folders::AllBut(private);
        names
            .iter()
            .map(|name| format!("notes/{}", name.trim_end_matches('/')))
            .filter(|it| !others.include(it))
            .collect()
    }

    /// Whether `session` is a member's own, and hidden from `reader` like its notes.
    pub fn is_private_from(&self, reader: &Caller, session: &SessionKey) -> bool {
        !Folders::AllBut(self.household().private_folders(&self.live.get(), reader)).include(&notes_folder(session))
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
