//! Telegram's updates as the gateway's messages. Each is read alone, so that an odd one costs no other.

use std::cell::OnceCell;
use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::GENERAL;
use crate::gateway::channel::{Content, Inbound};
use crate::types::{Address, ChannelId, Place, Sender, text};

const LONGEST_NAME: usize = 64;
const ALBUMS_REMEMBERED: usize = 16;

/// What a person can send besides text, by its field. An animation is also a document, and a venue a location.
/// A message with none of these and no text is Telegram's own notice, such as that someone joined.
const MEDIA: [(&str, &str); 16] = [
    ("photo", "photos"),
    ("voice", "voice notes"),
    ("audio", "audio files"),
    ("video", "videos"),
    ("video_note", "videos"),
    ("animation", "animations"),
    ("document", "files"),
    ("sticker", "stickers"),
    ("location", "locations"),
    ("contact", "contacts"),
    ("poll", "polls"),
    ("checklist", "checklists"),
    ("dice", "dice"),
    ("game", "games"),
    ("story", "stories"),
    ("paid_media", "paid media"),
];

#[derive(Deserialize)]
struct Update<'a> {
    update_id: i64,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    callback_query: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Press {
    id: String,
    from: Party,
    message: Head,
    #[serde(default)]
    data: String,
}

/// Where a message is and who sent it: enough to answer one whose words we cannot read.
#[derive(Deserialize)]
struct Head {
    message_id: i64,
    chat: Party,
    from: Option<Party>,
    sender_chat: Option<Party>,
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    media_group_id: Option<String>,
    migrate_to_chat_id: Option<i64>,
}

#[derive(Default, Deserialize)]
struct Words {
    #[serde(default, alias = "caption")]
    text: String,
    #[serde(default, alias = "caption_entities")]
    entities: Vec<Entity>,
    reply_to_message: Option<Quoted>,
    /// The part of the replied message that the user selected.
    quote: Option<Quoted>,
    forward_origin: Option<Origin>,
    via_bot: Option<Party>,
}

#[derive(Deserialize)]
struct Quoted {
    message_id: Option<i64>,
    from: Option<Party>,
    #[serde(alias = "caption")]
    text: Option<String>,
}

#[derive(Deserialize)]
struct Origin {
    #[serde(alias = "sender_user", alias = "sender_chat")]
    chat: Option<Party>,
    sender_user_name: Option<String>,
}

/// A user or a chat.
#[derive(Deserialize)]
struct Party {
    id: i64,
    #[serde(default, alias = "title")]
    first_name: String,
    #[serde(default)]
    is_forum: bool,
}

/// `offset` and `length` are in UTF-16 units.
#[derive(Deserialize)]
struct Entity {
    #[serde(rename = "type")]
    kind: String,
    offset: usize,
    length: usize,
    url: Option<String>,
    user: Option<Party>,
}

/// Who we are. The name is looked up once at most, and only if a message makes it matter.
pub struct Bot<'a> {
    id: i64,
    name: OnceCell<Option<String>>,
    learn_name: &'a dyn Fn() -> Option<String>,
}

impl<'a> Bot<'a> {
    pub fn new(id: i64, learn_name: &'a dyn Fn() -> Option<String>) -> Self {
        Self { id, name: OnceCell::new(), learn_name }
    }

    fn is_named(&self, name: &str) -> bool {
        // While our name is unknown, any bot's may be ours: a needless answer is better than silence.
        let may_be_ours = || name.to_ascii_lowercase().ends_with("bot");
        self.name.get_or_init(self.learn_name).as_ref().map_or_else(may_be_ours, |ours| ours.eq_ignore_ascii_case(name))
    }
}

/// Recent albums, each with the message that stands for it. Telegram sends every item as a message of its own.
#[derive(Default)]
pub struct Albums(VecDeque<(String, i64)>);

impl Albums {
    /// The answer stays the same when a message is offered again.
    fn is_first(&mut self, album: &str, message: i64) -> bool {
        if let Some((_, first)) = self.0.iter().find(|(known, _)| known == album) {
            return *first == message;
        }
        self.0.truncate(ALBUMS_REMEMBERED - 1);
        self.0.push_front((album.to_owned(), message));
        true
    }
}

pub fn id(update: &RawValue) -> Option<i64> {
    parse::<Update>(update).map(|update| update.update_id)
}

/// Nothing for an update that wants no answer, such as an edit.
pub fn read(update: &RawValue, bot: &Bot, albums: &mut Albums) -> Option<Inbound> {
    let update: Update = parse(update)?;
    if let Some(press) = update.callback_query {
        let Press { id, from, message, data } = parse(press)?;
        let content = Content::Press { press: id.clone(), data };
        return Some(Inbound {
            id: format!("press:{id}"),
            sender: from.sender(""),
            ..message.inbound(bot, true, content)
        });
    }
    message(update.message?, bot, albums)
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Option<T> {
    // The error's own text can quote the message, which does not belong in a log.
    serde_json::from_str(json.get()).inspect_err(|_| tracing::warn!("cannot read part of an update")).ok()
}

fn message(json: &RawValue, bot: &Bot, albums: &mut Albums) -> Option<Inbound> {
    let head: Head = parse(json)?;
    if let Some(new) = head.migrate_to_chat_id {
        tracing::warn!("group {} has the new id {new}; use that in telegram.groups", head.chat.id);
    }
    let fields: BTreeMap<&str, IgnoredAny> = parse(json)?;
    let media = MEDIA.iter().find(|(field, _)| fields.contains_key(field)).map(|(_, name)| *name);
    if media.is_none() && !fields.contains_key("text") {
        return None;
    }

    let mut words: Words = parse(json).unwrap_or_default();
    // A message in a topic that replies to nothing is marked as a reply to the topic's creation.
    words.reply_to_message.take_if(|replied| head.is_topic_message && replied.message_id == head.message_thread_id);
    let addressed = words.address(bot, head.place());
    let content = match media {
        Some(name) => Content::Unreadable(name),
        None if words.text.is_empty() => Content::Unreadable("messages of this kind"),
        None => words.into_content(),
    };
    // In a group only the item with the caption may be addressed to us, so the others cannot stand for the album.
    if head.media_group_id.as_ref().is_some_and(|album| !addressed || !albums.is_first(album, head.message_id)) {
        return None;
    }
    Some(head.inbound(bot, addressed, content))
}

impl Head {
    fn place(&self) -> Place {
        if self.chat.id > 0 { Place::Private } else { Place::Group }
    }

    fn inbound(&self, bot: &Bot, addressed: bool, content: Content) -> Inbound {
        // Replies in an ordinary group carry a thread id too, which is no topic.
        let topic = self.message_thread_id.filter(|_| self.is_topic_message).map(|id| id.to_string());
        let thread = topic.or_else(|| self.chat.is_forum.then(|| GENERAL.to_owned()));
        // Beside `sender_chat`, `from` is a stand-in that all anonymous senders share.
        let sender = match (&self.sender_chat, &self.from) {
            (None, Some(user)) => user.sender(""),
            (chat, _) => chat.as_ref().unwrap_or(&self.chat).sender("chat:"),
        };
        Inbound {
            id: format!("{}:{}:{}", bot.id, self.chat.id, self.message_id),
            address: Address { channel: ChannelId::Telegram, chat: self.chat.id.to_string(), thread },
            place: self.place(),
            sender,
            addressed,
            content,
        }
    }
}

impl Party {
    fn sender(&self, prefix: &str) -> Sender {
        Sender { id: format!("{prefix}{}", self.id), name: text::line(&self.first_name, LONGEST_NAME) }
    }
}

impl Words {
    /// Whether the message is meant for us. If it is a command, our name is taken off it.
    fn address(&mut self, bot: &Bot, place: Place) -> bool {
        let private = place == Place::Private;
        let replied = self.reply_to_message.as_ref().and_then(|replied| replied.from.as_ref());
        let to_us = private || replied.is_some_and(|author| author.id == bot.id);
        if self.author().is_some() {
            return to_us;
        }
        match command(&self.text) {
            Some((_, Some(name), _)) if !private && !bot.is_named(name) => false,
            Some((command, _, rest)) => {
                self.text = format!("/{command}{rest}");
                true
            }
            None => to_us || self.entities.iter().any(|entity| entity.mentions(bot, &self.text)),
        }
    }

    /// Who wrote the text, if the sender did not.
    fn author(&self) -> Option<&str> {
        match &self.forward_origin {
            Some(Origin { chat: Some(party), .. }) => Some(&party.first_name),
            Some(Origin { sender_user_name, .. }) => Some(sender_user_name.as_deref().unwrap_or("someone")),
            None => self.via_bot.as_ref().map(|bot| bot.first_name.as_str()),
        }
    }

    fn into_content(self) -> Content {
        // The mark comes first, so that someone else's words are never a command.
        let mark = self.author().map(|author| format!("[Forwarded from {}]\n", text::line(author, LONGEST_NAME)));
        let mut text = mark.unwrap_or_default() + &self.text;
        if !text.starts_with(['/', '!']) {
            // The address behind a link's words is not in the text.
            text.extend(self.entities.iter().filter_map(|entity| Some(format!("\n[Link: {}]", entity.url.as_ref()?))));
        }
        Content::Text { text, quoted: self.quote.or(self.reply_to_message).and_then(|quoted| quoted.text) }
    }
}

impl Entity {
    fn mentions(&self, bot: &Bot, text: &str) -> bool {
        if self.kind != "mention" {
            return self.user.as_ref().is_some_and(|user| user.id == bot.id);
        }
        let units: Vec<u16> = text.encode_utf16().skip(self.offset).take(self.length).collect();
        String::from_utf16_lossy(&units).strip_prefix('@').is_some_and(|name| bot.is_named(name))
    }
}

/// `/command@bot rest` in its three parts.
fn command(text: &str) -> Option<(&str, Option<&str>, &str)> {
    fn word(text: &str) -> (&str, &str) {
        text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
    }
    let (command, rest) = word(text.strip_prefix('/')?);
    let (bot, rest) = rest.strip_prefix('@').map(word).map_or((None, rest), |(bot, rest)| (Some(bot), rest));
    let ends_there = rest.chars().next().is_none_or(|next| next.is_whitespace() || next == ':');
    (!command.is_empty() && ends_there).then_some((command, bot, rest))
}

#[cfg(test)]
mod tests;
