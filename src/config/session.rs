//! `[session]`: which chats share a conversation, how its messages queue, and when it ends.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agents::is_name;
use super::reader::{Field, Table, Value, ValueError};
use crate::types::{Address, ChannelId, Rights};

#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub dm_scope: DmScope,
    /// The name of the person behind each linked account.
    pub identities: BTreeMap<Peer, String>,
    pub queue: QueueMode,
    pub reset_at_hour: Option<u32>,
    pub reset_idle: Option<Duration>,
    pub fork_threads: bool,
    pub visibility: Visibility,
    pub keep_for: Option<Duration>,
    pub max_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DmScope {
    Main,
    PerPeer,
    PerChannelPeer,
}

impl Field for DmScope {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.choice(&[("main", Self::Main), ("per-peer", Self::PerPeer), ("per-channel-peer", Self::PerChannelPeer)])
    }
}

/// What becomes of a message that arrives during a turn.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum QueueMode {
    Collect,
    Followup,
    Steer,
    Interrupt,
}

impl QueueMode {
    pub const NAMES: [(&str, Self); 4] = [
        ("collect", Self::Collect),
        ("followup", Self::Followup),
        ("steer", Self::Steer),
        ("interrupt", Self::Interrupt),
    ];
}

impl Field for QueueMode {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.choice(&Self::NAMES)
    }
}

impl fmt::Display for QueueMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Self::NAMES.iter().filter(|(_, mode)| mode == self).try_for_each(|(name, _)| f.write_str(name))
    }
}

/// Which sessions an owner's session tools reach.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    /// Its own, and its sub-agents'.
    Tree,
    Agent,
}

impl Field for Visibility {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.choice(&[("tree", Self::Tree), ("agent", Self::Agent)])
    }
}

/// A channel, or a chat or topic on it: `telegram`, `telegram:1001`, `telegram:-4001:topic:55`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    pub channel: ChannelId,
    pub chat: Option<String>,
    pub thread: Option<String>,
}

impl Field for Peer {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let expected = r#""telegram:ID", "telegram:ID:topic:N" or a channel's name; /whoami shows the id"#;
        value.text_as(Self::parse, expected)
    }
}

impl Peer {
    fn parse(text: &str) -> Option<Self> {
        if let Some(channel) = ChannelId::parse(&text.to_lowercase()) {
            return Some(Self { channel, chat: None, thread: None });
        }
        let Address { channel, chat, thread } = super::channels::address(text, ChannelId::Terminal)?;
        Some(Self { channel, chat: Some(chat.to_lowercase()), thread })
    }
}

impl Session {
    /// A guest shares a session with their own linked accounts at most, and never with one that an owner could have.
    pub fn private_key(&self, address: &Address, rights: Rights) -> String {
        let Address { channel, chat, .. } =
            &if address.is_page_owner() { Address::terminal() } else { address.whole_chat() };
        let at_terminal = *channel == ChannelId::Terminal;
        let account = Peer { channel: *channel, chat: (!at_terminal).then(|| chat.to_lowercase()), thread: None };
        let name = self.identities.get(&account);
        match (self.dm_scope, rights, name) {
            (DmScope::PerPeer, Rights::Owner, Some(name)) => format!("direct:{name}"),
            _ if at_terminal => "main".to_owned(),
            (DmScope::Main, Rights::Owner, _) => "main".to_owned(),
            (DmScope::PerPeer, Rights::Owner, None) => format!("direct:{chat}"),
            (DmScope::PerChannelPeer, Rights::Owner, Some(name)) => format!("{channel}:direct:{name}"),
            (DmScope::PerChannelPeer, Rights::Guest, Some(name)) => format!("{channel}:direct:{name}:guest"),
            (_, Rights::Guest, Some(name)) => format!("direct:{name}:guest"),
            (_, _, None) => format!("{channel}:direct:{chat}"),
        }
    }

    /// The accounts of the person who has this one, itself first. Each has its service's first channel and small letters.
    pub fn linked_accounts(&self, account: &Address) -> Vec<Address> {
        let address = |Peer { channel, chat, .. }: &Peer| {
            chat.as_ref().map_or_else(Address::terminal, |chat| Address::new(channel.service(), chat))
        };
        let own = Address::new(account.channel.service(), account.chat.to_lowercase());
        let is_own = |peer: &Peer| address(peer) == own;
        let name = self.identities.iter().find(|(peer, _)| is_own(peer)).map(|(_, name)| name);
        let others = self.identities.iter().filter(|(peer, other)| Some(*other) == name && !is_own(peer));
        [own.clone()].into_iter().chain(others.map(|(peer, _)| address(peer))).collect()
    }

    pub(super) fn read(table: &mut Table) -> Self {
        let session = Self {
            dm_scope: table.get("dm_scope").unwrap_or(DmScope::PerChannelPeer),
            identities: table.section("identity_links", read_identities),
            queue: table.get("queue").unwrap_or(QueueMode::Steer),
            reset_at_hour: table.get("reset_at_hour"),
            reset_idle: table.get("reset_idle"),
            fork_threads: table.get("fork_threads").unwrap_or(false),
            visibility: table.get("visibility").unwrap_or(Visibility::Tree),
            keep_for: table.get("keep_for"),
            max_bytes: table.get("max_mb").map(|mb: NonZeroU32| u64::from(mb.get()) << 20),
        };
        if session.reset_at_hour.is_some_and(|hour| hour > 23) {
            table.reject("reset_at_hour", "expected an hour from 0 to 23");
        }
        if session.reset_idle.is_some_and(|time| time.is_zero()) {
            table.reject("reset_idle", "leave the key out to have no reset");
        }
        if session.keep_for.is_some_and(|time| time.is_zero()) {
            table.reject("keep_for", "leave the key out to keep conversations until room is needed");
        }
        session
    }
}

fn read_identities(table: &mut Table) -> BTreeMap<Peer, String> {
    let mut identities = BTreeMap::new();
    for name in table.names() {
        // It takes the place of an id in a session's key, so it must not look like one.
        if !is_name(name) || !name.starts_with(|c: char| c.is_ascii_lowercase()) {
            table.reject(name, "a name has small letters, digits, - and _, and starts with a letter");
        }
        for account in table.list::<Peer>(name) {
            if account.thread.is_some() || account.chat.is_some() == (account.channel == ChannelId::Terminal) {
                table.reject(name, r#"expected accounts, such as "telegram:1001" or "terminal""#);
            }
            if identities.insert(account, name.to_owned()).is_some() {
                table.reject(name, "one of these accounts is linked already");
            }
        }
    }
    identities
}
