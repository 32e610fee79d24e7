//! Who is speaking, where, and with what rights.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::SessionKey;

/// It is stored and shown by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum ChannelId {
    Terminal,
    Telegram,
    /// A further bot, `telegram-NAME`.
    TelegramBot(ShortName),
    /// Its chats are the names under `[webhooks]`.
    Webhook,
    Discord,
    Slack,
    Matrix,
    Irc,
    Signal,
    Feishu,
    WhatsApp,
    /// A program, `bridge-NAME`.
    Bridge(ShortName),
    /// The port's web page. A chat is a person's, and its topics are their conversations.
    Page,
    /// Programs that call the port.
    Api,
    /// Webhooks that come in. Its chats are their names.
    Hook,
}

/// Short enough to be copied. Zeros fill the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShortName([u8; 15]);

impl ShortName {
    pub fn new(name: &str) -> Option<Self> {
        let mut bytes = [0; 15];
        bytes.get_mut(..name.len())?.copy_from_slice(name.as_bytes());
        let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        (plain && !name.is_empty()).then_some(Self(bytes))
    }
}

impl fmt::Display for ShortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(String::from_utf8_lossy(&self.0).trim_end_matches('\0'))
    }
}

impl ChannelId {
    const NAMES: [(&str, Self); 13] = [
        ("terminal", Self::Terminal),
        ("telegram", Self::Telegram),
        ("webhook", Self::Webhook),
        ("discord", Self::Discord),
        ("slack", Self::Slack),
        ("matrix", Self::Matrix),
        ("irc", Self::Irc),
        ("signal", Self::Signal),
        ("feishu", Self::Feishu),
        ("whatsapp", Self::WhatsApp),
        ("page", Self::Page),
        ("api", Self::Api),
        ("hook", Self::Hook),
    ];

    pub fn parse(name: &str) -> Option<Self> {
        match name.split_once('-') {
            Some(("telegram", name)) => ShortName::new(name).map(Self::TelegramBot),
            Some(("bridge", name)) => ShortName::new(name).map(Self::Bridge),
            _ => Self::NAMES.iter().find(|(known, _)| *known == name).map(|(_, channel)| *channel),
        }
    }

    /// Whoever gets to use a console is an owner, and is gone as soon as they have their answer.
    pub fn is_console(self) -> bool {
        matches!(self, Self::Terminal | Self::Api)
    }

    /// Whether people read what we say there, asked or not.
    pub fn is_chat(self) -> bool {
        !self.is_console() && self != Self::Hook
    }

    /// The service's first channel. A person has the same id on all of a service's channels.
    pub fn service(self) -> Self {
        if matches!(self, Self::TelegramBot(_)) { Self::Telegram } else { self }
    }
}

impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TelegramBot(name) => write!(f, "telegram-{name}"),
            Self::Bridge(name) => write!(f, "bridge-{name}"),
            _ => Self::NAMES.iter().filter(|(_, channel)| channel == self).try_for_each(|(name, _)| f.write_str(name)),
        }
    }
}

impl From<ChannelId> for String {
    fn from(channel: ChannelId) -> Self {
        channel.to_string()
    }
}

impl TryFrom<String> for ChannelId {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        Self::parse(&name).ok_or("unknown channel")
    }
}

/// Where an answer goes. A private chat has its person's id, whatever the service calls the room. The topic is part of it, so that nothing falls back to another audience.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    pub channel: ChannelId,
    pub chat: String,
    pub thread: Option<String>,
}

impl Address {
    const SPEAKER: &str = "speaker-";

    pub fn new(channel: ChannelId, chat: impl Into<String>) -> Self {
        Self { channel, chat: chat.into(), thread: None }
    }

    pub fn terminal() -> Self {
        Self::new(ChannelId::Terminal, "local")
    }

    /// The chat on the page of whoever has the port's token or password.
    pub fn page_owner() -> Self {
        Self::new(ChannelId::Page, "owner")
    }

    pub fn is_page_owner(&self) -> bool {
        self.whole_chat() == Self::page_owner()
    }

    /// The chat of a voice assistant, which is a person of its own on the page.
    pub fn new_speaker() -> Self {
        Self::new(ChannelId::Page, format!("{}{}", Self::SPEAKER, super::text::random_code(8).to_lowercase()))
    }

    pub fn is_speaker(&self) -> bool {
        self.channel == ChannelId::Page && self.chat.starts_with(Self::SPEAKER)
    }

    /// The chat on the page of the person whose private chat this is. It is named after theirs, as `telegram:1001`.
    pub fn on_page(&self) -> Self {
        match self.channel {
            ChannelId::Page => Self::new(ChannelId::Page, &self.chat),
            channel if channel.is_console() => Self::page_owner(),
            channel => Self::new(ChannelId::Page, format!("{channel}:{}", self.chat)),
        }
    }

    /// Without the topic. The page counts as a topic of the chat from which its reader signed in.
    pub fn whole_chat(&self) -> Self {
        let own = self.chat.split_once(':').filter(|_| self.channel == ChannelId::Page);
        let own = own.and_then(|(channel, chat)| Some((ChannelId::parse(channel).filter(|it| it.is_chat())?, chat)));
        let (channel, chat) = own.unwrap_or((self.channel, &self.chat));
        Self::new(channel, chat)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Private,
    Group,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sender {
    pub id: String,
    /// Chosen by the sender, so it proves nothing.
    pub name: String,
}

impl Sender {
    /// Begins an id that anyone could have given, such as an IRC nick or a mail's From line. It is never an owner's.
    pub const UNPROVEN: char = '~';
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rights {
    Guest,
    Owner,
}

/// What someone is to us now. It is never stored with a row: family have a guest's `Rights`, and more by this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Guest,
    Family,
    Owner,
}

/// On whose behalf a turn runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub session: SessionKey,
    pub address: Address,
    pub place: Place,
    pub sender: Sender,
    pub rights: Rights,
}

/// Who causes a request to a model, as a personal plan's terms see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// In person, or by work that they set up.
    Owner,
    /// Other people, and other programs.
    Others,
}

impl Caller {
    pub fn audience(&self) -> Audience {
        let in_person = self.place == Place::Private && self.address.channel != ChannelId::Api;
        if self.rights == Rights::Owner && in_person { Audience::Owner } else { Audience::Others }
    }
}
