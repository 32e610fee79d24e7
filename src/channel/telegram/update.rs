//! Telegram's updates as the gateway's messages. Each is read alone, so that an odd one costs no other.

use std::cell::OnceCell;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{GENERAL, content};
use crate::channel::{Content, Extras, Inbound, holds_secret};
use crate::types::{Address, ChannelId, Place, Sender, text};

const LONGEST_NAME: usize = 64;
const UNKNOWN_KIND: Content = Content::Unreadable("messages of this kind");

#[derive(Deserialize)]
struct Update<'a> {
    update_id: i64,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    edited_message: Option<&'a RawValue>,
    #[serde(borrow)]
    message_reaction: Option<&'a RawValue>,
    #[serde(borrow)]
    callback_query: Option<&'a RawValue>,
    #[serde(borrow)]
    my_chat_member: Option<&'a RawValue>,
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
    #[serde(alias = "user")]
    from: Option<Party>,
    #[serde(alias = "actor_chat")]
    sender_chat: Option<Party>,
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    media_group_id: Option<String>,
    migrate_to_chat_id: Option<i64>,
}

#[derive(Deserialize)]
struct Words {
    #[serde(default, alias = "caption")]
    text: String,
    #[serde(default, alias = "caption_entities")]
    entities: Vec<Entity>,
    forward_origin: Option<Origin>,
    via_bot: Option<Party>,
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
}

pub fn id(update: &RawValue) -> Option<i64> {
    parse::<Update>(update).map(|update| update.update_id)
}

/// Nothing for an update that wants no answer, such as the notice that someone joined.
pub fn read(update: &RawValue, bot: &Bot) -> Option<Inbound> {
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
    if let Some(reaction) = update.message_reaction {
        let (head, fields): (Head, Value) = (parse(reaction)?, parse(reaction)?);
        let (message, emoji) = (head.message_id.to_string(), content::reactions(&fields["new_reaction"]));
        return Some(head.inbound(bot, false, Content::Reaction { message, emoji }));
    }
    if let Some(membership) = update.my_chat_member {
        return invitation(parse(membership)?, update.update_id, bot);
    }
    message(update.message.or(update.edited_message)?, update.message.is_none(), bot)
}

/// Being added to a group is taken as a greeting from whoever added us.
fn invitation(mut change: Value, update_id: i64, bot: &Bot) -> Option<Inbound> {
    let is_out = |side: &str| matches!(change[side]["status"].as_str(), Some("left" | "kicked"));
    if !is_out("old_chat_member") || is_out("new_chat_member") {
        return None;
    }
    change.as_object_mut()?.insert("message_id".to_owned(), update_id.saturating_neg().into());
    let head: Head = serde_json::from_str(&change.to_string()).ok()?;
    let greeting = Content::Text { text: "/start".to_owned(), quoted: None, extras: Extras::default() };
    (head.place() == Place::Group).then(|| head.inbound(bot, true, greeting))
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Option<T> {
    // The error's own text can quote the message, which does not belong in a log.
    serde_json::from_str(json.get()).inspect_err(|_| tracing::warn!("cannot read part of an update")).ok()
}

fn message(json: &RawValue, edited: bool, bot: &Bot) -> Option<Inbound> {
    let head: Head = parse(json)?;
    if let Some(new) = head.migrate_to_chat_id {
        tracing::warn!("group {} has the new id {new}; use that in telegram.groups", head.chat.id);
    }
    let (Some(fields), Some(mut words)) = (parse::<Value>(json), parse::<Words>(json)) else {
        return Some(head.inbound(bot, head.place() == Place::Private, UNKNOWN_KIND));
    };
    // A message in a topic that replies to nothing is marked as a reply to the topic's creation.
    let is_topic = |replied: &&Value| head.is_topic_message && replied["message_id"].as_i64() == head.message_thread_id;
    let replied = fields.get("reply_to_message").filter(|replied| !is_topic(replied)).unwrap_or(&Value::Null);
    let addressed = words.address(bot, head.place(), replied);
    let replied = fields.get("external_reply").unwrap_or(replied);
    let mut extras = Extras { message: Some(head.message_id.to_string()), ..Extras::default() };
    let text = if edited {
        // A live location is edited as it moves, and a reaction can make a message count as edited.
        fields.get("edit_date").filter(|_| !words.text.is_empty())?;
        // It is not run twice. One with a secret goes on, to be deleted.
        if command(&words.text).is_some() && !holds_secret(&words.text) {
            return Some(head.inbound(bot, addressed, Content::Unreadable("edited commands")));
        }
        format!("[Edited to read:]\n{}", words.into_text(None))
    } else {
        let (described, own) = (content::described(&fields), content::attachment(&fields));
        if words.text.is_empty() && described.is_none() && own.is_none() {
            return Some(head.inbound(bot, addressed, Content::Unreadable(content::unreadable(&fields)?)));
        }
        // "What is this?" is asked in a reply to the thing.
        let is_about_it = own.is_none() && replied["from"]["id"] != bot.id && command(&words.text).is_none();
        extras.files.extend(own.or_else(|| content::attachment(replied).filter(|_| is_about_it)));
        extras.album.clone_from(&head.media_group_id);
        words.into_text(described)
    };
    let content = Content::Text { text, quoted: quoted(&fields["quote"], replied, bot), extras };
    Some(head.inbound(bot, addressed, content))
}

/// What a message replies to, and who said it. `selection` is the part of it that the user marked.
fn quoted(selection: &Value, replied: &Value, bot: &Bot) -> Option<String> {
    let texts = [&selection["text"], &replied["text"], &replied["caption"]].map(Value::as_str);
    if texts.into_iter().flatten().any(holds_secret) {
        return Some("[a secret, which is not shown]".to_owned());
    }
    // Of a message in another chat or topic, Telegram gives the origin and any file, but only the quoted words.
    let origin = replied.get("origin").and_then(|origin| Origin::deserialize(origin).ok());
    let said = texts.into_iter().flatten().next().map(str::to_owned);
    let said = said
        .or_else(|| content::described(replied))
        .or_else(|| Some(format!("[{}]", content::attachment(replied)?.name)))
        .or_else(|| origin.as_ref().map(|_| "[a message elsewhere, whose words are not shown]".to_owned()))?;
    let author = if replied["from"]["id"] == bot.id { Some("you") } else { replied["from"]["first_name"].as_str() };
    Some(format!("{}: {said}", author.or(origin.as_ref().map(Origin::name)).unwrap_or("someone")))
}

impl Origin {
    fn name(&self) -> &str {
        self.chat.as_ref().map(|party| &party.first_name).or(self.sender_user_name.as_ref()).map_or("someone", |it| it)
    }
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
            address: Address { channel: bot.channel, chat: self.chat.id.to_string(), thread },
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
    fn address(&mut self, bot: &Bot, place: Place, replied: &Value) -> bool {
        let private = place == Place::Private;
        let to_us = private || replied["from"]["id"] == bot.id;
        if self.author().is_some() {
            return to_us;
        }
        if let Some((name, rest)) = self.text.strip_prefix('@').and_then(|text| text.split_once(char::is_whitespace))
            && command(rest.trim_start()).is_some()
            && bot.is_named(name)
        {
            self.text = rest.trim_start().to_owned();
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
            Some(origin) => Some(origin.name()),
            None => self.via_bot.as_ref().map(|bot| bot.first_name.as_str()),
        }
    }

    fn into_text(self, described: Option<String>) -> String {
        // The mark comes first, so that someone else's words are never a command.
        let mark = self.author().map(|author| format!("[Forwarded from {}]\n", text::line(author, LONGEST_NAME)));
        let mut text = mark.unwrap_or_default() + &described.unwrap_or_default() + &self.text;
        if !text.starts_with(['/', '!']) {
            // The address behind a link's words is not in the text.
            text.extend(self.entities.iter().filter_map(|entity| Some(format!("\n[Link: {}]", entity.url.as_ref()?))));
        }
        text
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
