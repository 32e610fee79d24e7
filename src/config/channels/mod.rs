//! The chat services' tables. Who may speak is read here, alike for all; how to connect, in a file for each.

pub mod bridge;
pub mod discord;
pub mod feishu;
pub mod irc;
pub mod matrix;
pub mod signal;
pub mod slack;
pub mod telegram;
pub mod whatsapp;

use super::reader::{Field, Table, Value, ValueError};
use super::{Secret, Settings};
use crate::types::{Address, ChannelId};

const SHORTEST_CLAIM_PHRASE: usize = 16;
const LONGEST_ID: usize = 300;

/// The services that have a table of their own name and a step in `setup`, Telegram aside.
pub const SERVICES: &[&Service] = &[
    &whatsapp::SERVICE,
    &irc::SERVICE,
    &matrix::SERVICE,
    &discord::SERVICE,
    &feishu::SERVICE,
    &slack::SERVICE,
    &signal::SERVICE,
];
/// The bridges that come with peaclaw, which have a step in `setup` too.
pub const BRIDGES: &[&Service] = &[&bridge::MAIL];

/// One login at a chat service.
#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub channel: ChannelId,
    pub owners: Vec<String>,
    pub groups: Vec<String>,
    /// Whoever sends this first becomes an owner.
    pub claim_phrase: Option<Secret>,
    /// Whether an answer is shown while it is written, where messages can be edited.
    pub preview: bool,
    pub connection: Connection,
}

/// What cannot change without connecting again.
#[derive(Clone, Debug, PartialEq)]
pub enum Connection {
    Telegram(telegram::Connection),
    Signal(signal::Connection),
    Bridge(bridge::Connection),
    Irc(irc::Connection),
    Matrix(matrix::Connection),
    Discord(discord::Connection),
    Feishu(feishu::Connection),
    Slack(slack::Connection),
    WhatsApp(whatsapp::Connection),
}

/// Gives an id as the channel spells it, or says what was expected.
type Spelling = fn(&str) -> Result<String, &'static str>;

/// What differs between the services' tables.
pub struct Service {
    pub name: &'static str,
    /// The key of the list of groups.
    groups: &'static str,
    /// Where the service lets only one person write, their id. They are the owner, and no key says who may speak.
    only_user: Option<&'static str>,
    person: Spelling,
    group: Spelling,
    read: fn(&mut Table) -> Option<Connection>,
    /// How to get an account, for `setup` to show before its questions.
    pub guide: &'static str,
    pub questions: &'static [Question],
}

/// A key that `setup` asks for. An empty answer leaves it out.
pub struct Question {
    pub key: &'static str,
    pub text: &'static str,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Text,
    Secret,
    List,
    /// Text that also goes into `allow_hosts`.
    Host,
    /// Not asked: the text is the value, as TOML.
    Fixed,
}

pub(super) fn read(root: &mut Table) -> Vec<Account> {
    let mut accounts = root.section("telegram", telegram::read);
    for service in SERVICES {
        let channel = ChannelId::parse(service.name);
        accounts.extend(root.section(service.name, |table| service.account(table, channel?)));
    }
    accounts.extend(root.section("bridge", bridge::read));
    accounts
}

impl Service {
    fn of(channel: ChannelId) -> Option<&'static Self> {
        if let ChannelId::Bridge(_) = channel {
            return Some(&bridge::SERVICE);
        }
        let name = channel.to_string();
        let name = name.split('-').next().unwrap_or_default();
        SERVICES.iter().copied().chain([&telegram::SERVICE]).find(|service| service.name == name)
    }

    /// The service of this name and the dotted key of its secret, if that is all that it takes to connect it.
    pub fn connected_by_a_key(name: &str) -> Option<(&'static Self, String)> {
        let service = SERVICES.iter().find(|service| service.name == name)?;
        let [Question { key, form: Form::Secret, .. }] = service.questions else { return None };
        Some((*service, format!("{name}.{key}")))
    }

    fn account(&self, table: &mut Table, channel: ChannelId) -> Option<Account> {
        if !table.is_present() {
            return None;
        }
        if let Some(user) = self.only_user {
            let (owners, connection) = (vec![user.to_owned()], (self.read)(table)?);
            return Some(Account {
                channel,
                owners,
                groups: Vec::new(),
                claim_phrase: None,
                preview: false,
                connection,
            });
        }
        let owners = self.ids(table, "allow_from", self.person);
        let groups = self.ids(table, self.groups, self.group);
        let (claim_phrase, preview): (Option<Secret>, _) = (table.get("claim_phrase"), table.get("preview"));
        if claim_phrase.as_ref().is_some_and(|phrase| phrase.expose().chars().count() < SHORTEST_CLAIM_PHRASE) {
            table.reject("claim_phrase", "a stranger could guess this; use 16 characters or more");
        }
        if owners.is_empty() && claim_phrase.is_none() {
            table.warn("allow_from", "no owner is named; add your id here, or set claim_phrase");
        }
        let (preview, connection) = (preview.unwrap_or(true), (self.read)(table)?);
        Some(Account { channel, owners, groups, claim_phrase, preview, connection })
    }

    fn ids(&self, table: &mut Table, key: &'static str, spelling: Spelling) -> Vec<String> {
        let written: Vec<Written> = table.list(key);
        let ids = written.iter().map(|Written(id)| spelling(without(id, &[self.name, "user", "channel", "group"])));
        ids.filter_map(|id| id.inspect_err(|why| table.reject(key, why)).ok()).collect()
    }
}

/// A secret that is needed, and that goes in a header.
fn key(table: &mut Table, name: &'static str, prefix: &str, expected: &str) -> Option<Secret> {
    let secret: Option<Secret> = table.get(name);
    let is_wrong = |secret: &Secret| !secret.is_one_word() || !secret.expose().starts_with(prefix);
    if secret.as_ref().map_or(!table.has(name), is_wrong) {
        table.reject(name, &format!("expected {expected}"));
    }
    secret
}

/// An id, with or without quotes.
struct Written(String);

impl Field for Written {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let id = value.text().map(str::to_owned).or_else(|| Some(value.integer()?.to_string()));
        Ok(Self(id.filter(|id| id.len() <= LONGEST_ID).ok_or(ValueError::Expected("an id, which /whoami shows"))?))
    }
}

/// `text` without those of these prefixes that it has, each with its colon.
fn without<'a>(text: &'a str, prefixes: &[&str]) -> &'a str {
    prefixes.iter().fold(text, |text, prefix| match text.split_once(':') {
        Some((first, rest)) if first.eq_ignore_ascii_case(prefix) => rest.trim(),
        _ => text,
    })
}

/// A chat in OpenClaw's forms, `[CHANNEL:][user:|group:|channel:]ID[:topic:ID]`. Without a channel it is on `usual`.
pub fn address(text: &str, usual: ChannelId) -> Option<Address> {
    let named = text.split_once(':').and_then(|(name, rest)| Some((ChannelId::parse(&name.to_lowercase())?, rest)));
    let (channel, rest) = named.unwrap_or((usual, text));
    // Only Telegram's ids are sure to hold no colon.
    let marks: &[&str] = if channel.service() == ChannelId::Telegram { &[":topic:", ":"] } else { &[":topic:"] };
    let chat = without(rest, &["group", "channel", "room"]);
    let (is_group, chat) = (chat != rest, without(chat, &["user"]));
    let parts = [":thread:"].iter().chain(marks).find_map(|mark| chat.split_once(mark));
    let (chat, thread) = parts.map_or((chat, None), |(chat, thread)| (chat, Some(thread)));
    let is_plain = |id: &str| (1..=LONGEST_ID).contains(&id.len()) && !id.contains(|c: char| c <= ' ');
    let is_thread = |id| is_plain(id) && (channel.service() != ChannelId::Telegram || id.parse::<u64>().is_ok());
    let chat = match Service::of(channel) {
        _ if !is_plain(chat) || !thread.is_none_or(is_thread) => return None,
        Some(service) if is_group => (service.group)(chat).ok()?,
        Some(service) => (service.person)(chat).or_else(|_| (service.group)(chat)).ok()?,
        None if channel == ChannelId::Webhook || channel == ChannelId::Page && thread.is_none() => chat.to_owned(),
        None => return None,
    };
    Some(Address { channel, chat, thread: thread.map(str::to_owned) })
}

/// The dotted key of the list of a channel's groups.
pub fn groups_key(channel: ChannelId) -> String {
    let table = channel.to_string().replacen("telegram-", "telegram.bots.", 1).replacen('-', ".", 1);
    format!("{table}.{}", Service::of(channel).map_or("groups", |service| service.groups))
}

impl Connection {
    /// Where its key is sent, if that is an HTTP server, and the setting that says so.
    pub fn url(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::Telegram(it) => Some(("api_root", &it.api_root)),
            Self::Signal(it) => Some(("url", &it.url)),
            Self::Bridge(_) => None,
            Self::Irc(_) => None,
            Self::Matrix(it) => Some(("homeserver", &it.homeserver)),
            Self::Discord(it) => Some(("api_root", &it.api_root)),
            Self::Feishu(it) => Some(("domain", &it.domain)),
            Self::Slack(it) => Some(("api_root", &it.api_root)),
            Self::WhatsApp(it) => Some(("api_root", &it.api_root)),
        }
    }
}

impl Account {
    pub fn connects_like(&self, other: &Self) -> bool {
        (self.channel, &self.connection) == (other.channel, &other.connection)
    }
}

impl Settings {
    pub fn has_channel(&self, channel: ChannelId) -> bool {
        self.account(channel).is_some() || channel == ChannelId::Page && self.port.is_some()
    }

    pub fn account(&self, channel: ChannelId) -> Option<&Account> {
        self.channels.iter().find(|account| account.channel == channel)
    }

    /// The channel of a chat that is named without one, by someone who is on none.
    pub fn first_channel(&self) -> ChannelId {
        self.channels.first().map_or(ChannelId::Telegram, |account| account.channel)
    }

    /// The private chats of the owners that are named. A person's private chat has their id.
    pub fn owners(&self) -> impl Iterator<Item = Address> {
        self.channels.iter().flat_map(|it| it.owners.iter().map(|id| Address::new(it.channel.service(), id)))
    }

    /// The channels that `other` lacks, or connects in another way.
    pub fn channels_unlike(&self, other: &Self) -> impl Iterator<Item = &Account> {
        self.channels.iter().filter(|account| !other.channels.iter().any(|theirs| theirs.connects_like(account)))
    }

    /// Whether the channels can stay connected as they are.
    pub fn connects_like(&self, other: &Self) -> bool {
        self.channels_unlike(other).chain(other.channels_unlike(self)).next().is_none()
    }
}
