//! Telegram's updates as the gateway's messages. Each is read alone, so that an odd one costs no other.

use std::cell::OnceCell;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::GENERAL;
use super::content::{self, Contents};
use super::message::{Emoji, Entity, Message, Origin, Party};
use crate::channel::{Content, Extras, Inbound, holds_secret, json};
use crate::types::{Address, ChannelId, Place, Sender, UnixMs, text};

const LONGEST_NAME: usize = 64;
/// Apps cut a long paste at 4096 units, or at a break in the second half of that.
const SHORTEST_FIRST_PIECE: usize = 2000;

#[derive(Default, Deserialize)]
struct Update {
    update_id: i64,
    message: Option<Value>,
    edited_message: Option<Value>,
    message_reaction: Option<Reaction>,
    callback_query: Option<Press>,
    my_chat_member: Option<Membership>,
}

#[derive(Default, Deserialize)]
struct Press {
    id: String,
    from: Party,
    message: Message,
    data: String,
}

#[derive(Default, Deserialize)]
struct Reaction {
    chat: Party,
    message_id: i64,
    user: Option<Party>,
    actor_chat: Option<Party>,
    new_reaction: Vec<Emoji>,
}

#[derive(Default, Deserialize)]
struct Membership {
    chat: Party,
    from: Option<Party>,
    old_chat_member: Member,
    new_chat_member: Member,
}

#[derive(Default, Deserialize)]
struct Member {
    status: String,
}

/// Who we are. The name is looked up once at most, and only if a message makes it matter.
pub struct Bot<'a> {
    channel: ChannelId,
    id: i64,
    name: OnceCell<Option<String>>,
    learn_name: &'a dyn Fn() -> Option<String>,
}

impl<'a> Bot<'a> {
    pub fn new(channel: ChannelId, id: i64, learn_name: &'a dyn Fn() -> Option<String>) -> Self {
        Self { channel, id, name: OnceCell::new(), learn_name }
    }

    fn is_named(&self, name: &str) -> bool {
        // While our name is unknown, any bot's may be ours: a needless answer is better than silence.
        let may_be_ours = || name.to_ascii_lowercase().ends_with("bot");
        self.name.get_or_init(self.learn_name).as_ref().map_or_else(may_be_ours, |ours| ours.eq_ignore_ascii_case(name))
    }

    fn wrote(&self, message: Option<&Message>) -> bool {
        message.and_then(|message| message.from.as_ref()).is_some_and(|from| from.id == self.id)
    }
}

/// Also of an update that is too deeply nested to be read.
pub fn id(update: &RawValue) -> Option<i64> {
    #[derive(Deserialize)]
    struct Numbered {
        update_id: i64,
    }
    serde_json::from_str(update.get()).ok().map(|Numbered { update_id }| update_id)
}

/// Nothing for an update that wants no answer, such as the notice that someone joined.
pub fn read(update: &[u8], bot: &Bot) -> Option<Inbound> {
    let update: Update = json::parse(update);
    if let Some(Press { id, from, message, data }) = update.callback_query {
        let inbound = message.inbound(bot, true, Content::Press { press: id.clone(), data })?;
        return Some(Inbound { id: format!("press:{id}"), sender: sender(&from, ""), ..inbound });
    }
    if let Some(Reaction { chat, message_id, user, actor_chat, new_reaction }) = update.message_reaction {
        let emoji: String = new_reaction.iter().map(|it| it.emoji.as_deref().unwrap_or("(a custom emoji)")).collect();
        let reaction = Content::Reaction { message: message_id.to_string(), emoji: text::line(&emoji, 64) };
        let place = Message { chat, message_id, from: user, sender_chat: actor_chat, ..Message::default() };
        return place.inbound(bot, false, reaction);
    }
    // Being added to a group is taken as a greeting from whoever added us.
    if let Some(Membership { chat, from, old_chat_member, new_chat_member }) = update.my_chat_member {
        let is_out = |member: Member| ["left", "kicked"].contains(&member.status.as_str());
        let place = Message { chat, from, message_id: update.update_id.saturating_neg(), ..Message::default() };
        let greeting = Content::Text { text: "/start".to_owned(), quoted: None, extras: Extras::default() };
        let is_added = is_out(old_chat_member) && !is_out(new_chat_member) && place.place() == Place::Group;
        return place.inbound(bot, true, greeting).filter(|_| is_added);
    }
    let is_edit = update.message.is_none();
    message(&update.message.or(update.edited_message)?, is_edit, bot)
}

fn message(fields: &Value, is_edit: bool, bot: &Bot) -> Option<Inbound> {
    let message: Message = json::read(fields);
    // Telegram says so in the old chat and in the new one, in either order.
    if message.migrate_to_chat_id.or(message.migrate_from_chat_id).is_some() {
        let [old, new] =
            [message.migrate_from_chat_id, message.migrate_to_chat_id].map(|id| id.unwrap_or(message.chat.id));
        let inbound = message.inbound(bot, false, Content::Moved(new.to_string()))?;
        return Some(Inbound { address: Address::new(bot.channel, old.to_string()), ..inbound });
    }
    // A message in a topic that replies to nothing is marked as a reply to the topic's creation.
    let is_topic = |it: &&Message| message.is_topic_message && Some(it.message_id) == message.message_thread_id;
    let replied = message.reply_to_message.as_deref().filter(|replied| !is_topic(replied));
    let mut contents = message.contents();
    let addressed = message.address(&mut contents, bot, bot.wrote(replied));
    let replied = message.external_reply.as_deref().or(replied);
    let is_command = command(&contents.text).is_some();
    let mut extras = Extras { message: Some(message.message_id.to_string()), ..Extras::default() };
    let text = if is_edit {
        // A live location is edited as it moves, and a reaction can make a message count as edited.
        message.edit_date.filter(|_| !contents.text.is_empty())?;
        // It is not run twice. One with a secret goes on, to be deleted.
        if is_command && !holds_secret(&contents.text) {
            return message.inbound(bot, addressed, Content::Unreadable("edited commands"));
        }
        format!("[Edited to read:]\n{}", message.words(Contents { described: None, ..contents }))
    } else if contents.is_empty() {
        let is_notice = fields.as_object()?.keys().any(|field| content::is_notice(field));
        let kind = message.unreadable_kind().map_or(Content::UNKNOWN_KIND, Content::Unreadable);
        return message.inbound(bot, addressed, kind).filter(|_| !is_notice);
    } else {
        extras.files = std::mem::take(&mut contents.files);
        // "What is this?" is asked in a reply to the thing.
        if let Some(thing) = replied.filter(|_| extras.files.is_empty() && !bot.wrote(replied) && !is_command) {
            extras.files = thing.contents().files;
        }
        extras.album.clone_from(&message.media_group_id);
        message.words(contents)
    };
    message.inbound(bot, addressed, Content::Text { text, quoted: message.quoted(replied, bot), extras })
}

impl Message {
    fn place(&self) -> Place {
        if self.chat.id > 0 { Place::Private } else { Place::Group }
    }

    /// Nothing if it names no chat.
    fn inbound(&self, bot: &Bot, addressed: bool, content: Content) -> Option<Inbound> {
        // Replies in an ordinary group carry a thread id too, which is no topic.
        let topic = self.message_thread_id.filter(|_| self.is_topic_message).map(|id| id.to_string());
        let thread = topic.or_else(|| self.chat.is_forum.then(|| GENERAL.to_owned()));
        // Beside `sender_chat`, `from` is a stand-in that all anonymous senders share.
        let sender = match (&self.sender_chat, &self.from) {
            (None, Some(user)) => sender(user, ""),
            (chat, _) => sender(chat.as_ref().unwrap_or(&self.chat), "chat:"),
        };
        (self.chat.id != 0).then(|| Inbound {
            id: format!("{}:{}:{}", bot.id, self.chat.id, self.message_id),
            address: Address { channel: bot.channel, chat: self.chat.id.to_string(), thread },
            place: self.place(),
            sender,
            group_name: if self.place() == Place::Group { self.chat.name().to_owned() } else { String::new() },
            addressed,
            in_burst: self.forward_origin.is_some() || self.text.encode_utf16().count() >= SHORTEST_FIRST_PIECE,
            sent: UnixMs::given(self.edit_date.unwrap_or(self.date).saturating_mul(1000)),
            content,
        })
    }

    /// Whether the message is meant for us. If it is a command, our name is taken off it.
    fn address(&self, Contents { text, mentions, .. }: &mut Contents, bot: &Bot, replies_to_us: bool) -> bool {
        let private = self.place() == Place::Private;
        if self.author().is_some() {
            return private || replies_to_us;
        }
        if let Some((name, rest)) = text.strip_prefix('@').and_then(|text| text.split_once(char::is_whitespace))
            && command(rest.trim_start()).is_some()
            && bot.is_named(name)
        {
            *text = rest.trim_start().to_owned();
        }
        match command(text) {
            Some((_, Some(name), _)) if !private && !bot.is_named(name) => false,
            Some((command, _, rest)) => {
                *text = format!("/{command}{rest}");
                true
            }
            None if private || replies_to_us => true,
            None => {
                self.entities.iter().chain(&self.caption_entities).any(|entity| entity.mentions(bot, text))
                    || mentions.iter().any(|it| *it == bot.id.to_string() || bot.is_named(it.trim_start_matches('@')))
            }
        }
    }

    /// Who wrote the text, if the sender did not.
    fn author(&self) -> Option<&str> {
        self.forward_origin.as_ref().map(Origin::name).or(self.via_bot.as_ref().map(Party::name))
    }

    fn words(&self, contents: Contents) -> String {
        // The mark comes first, so that someone else's words are never a command.
        let mark = self.author().map(|author| format!("[Forwarded from {}]", text::line(author, LONGEST_NAME)));
        let mut lines =
            Vec::from_iter([mark, contents.described, json::non_empty(&contents.text)].into_iter().flatten());
        if !lines.first().is_some_and(|line| line.starts_with(['/', '!'])) {
            lines.extend(contents.links.iter().map(|url| format!("[Link: {url}]")));
        }
        lines.join("\n")
    }

    /// What it replies to, or the part of that which the user marked, and who said it.
    fn quoted(&self, replied: Option<&Message>, bot: &Bot) -> Option<String> {
        let Some(replied) = replied else {
            return self.reply_to_story.as_ref().map(|_| "[a story, which is not shown]".to_owned());
        };
        let Contents { text, described, files, .. } = replied.contents();
        if holds_secret(&self.quote.text) || holds_secret(&text) {
            return Some("[a secret, which is not shown]".to_owned());
        }
        // Of a message in another chat or topic, Telegram gives the origin and any file, but only the quoted words.
        let said = json::non_empty(&self.quote.text)
            .or(json::non_empty(&text))
            .or(described)
            .or_else(|| Some(format!("[{}]", files.first()?.name)))
            .or_else(|| {
                replied.origin.as_ref().map(|_| "[a message elsewhere, whose words are not shown]".to_owned())
            })?;
        if let Some(author) = replied.author().or(replied.origin.as_ref().map(Origin::name)) {
            return Some(format!("[Forwarded] {author}: {said}"));
        }
        let author = if bot.wrote(Some(replied)) { Some("you") } else { replied.from.as_ref().map(Party::name) };
        Some(format!("{}: {said}", author.unwrap_or("someone")))
    }
}

fn sender(party: &Party, prefix: &str) -> Sender {
    Sender { id: format!("{prefix}{}", party.id), name: text::line(party.name(), LONGEST_NAME) }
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
