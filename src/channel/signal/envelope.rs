//! From signal-cli's events to messages.

use serde::Deserialize;

use crate::channel::json::non_empty;
use crate::channel::{Attachment, AttachmentKind, Content, Fault, Inbound};
use crate::config::channels::signal::Connection;
use crate::types::{Address, ChannelId, Place, Sender, UnixMs, text};

/// Stands in the text where someone is mentioned.
const MENTION: char = '\u{fffc}';

#[derive(Default, Deserialize)]
pub struct Event {
    pub account: Option<String>,
    pub exception: Exception,
    envelope: Envelope,
}

#[derive(Default, Deserialize)]
pub struct Exception {
    #[serde(rename = "type")]
    pub kind: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    source_number: String,
    source_uuid: String,
    source_name: String,
    data_message: Message,
    edit_message: Option<Box<Envelope>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    timestamp: Option<u64>,
    message: String,
    group_info: Group,
    mentions: Vec<Mention>,
    attachments: Vec<File>,
    quote: Quote,
    reaction: Option<Reaction>,
    sticker: Option<Unread>,
    contacts: Vec<Unread>,
    payment: Option<Unread>,
    poll_create: Option<Unread>,
}

#[derive(Default, Deserialize)]
struct Unread {}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    group_id: Option<String>,
    group_name: Option<String>,
}

#[derive(Default, Deserialize)]
struct Mention {
    start: u64,
    number: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    id: String,
    content_type: String,
    filename: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Quote {
    author_number: String,
    text: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reaction {
    emoji: String,
    is_remove: bool,
    target_author_number: String,
    target_author_uuid: String,
    target_sent_timestamp: u64,
}

/// Signal knows a message by its time and its author.
pub fn message_id(timestamp: u64, author: &str) -> String {
    format!("{timestamp}:{author}")
}

pub fn parse_message_id(id: &str) -> Result<(u64, &str), Fault> {
    let parts = id.split_once(':').and_then(|(timestamp, author)| Some((timestamp.parse().ok()?, author)));
    parts.ok_or_else(|| Fault::Refused("That is not the id of a message on Signal.".to_owned()))
}

/// Nothing for receipts, typing, changes to a group, and what the account's other devices send.
pub fn inbound(Event { envelope, .. }: &Event, Connection { account, numbers, .. }: &Connection) -> Option<Inbound> {
    let number = &envelope.source_number;
    let author = non_empty(&envelope.source_uuid).or(non_empty(number)).filter(|_| number != account)?;
    let sender = if numbers.contains(number) { number } else { &author };
    let data = &envelope.edit_message.as_deref().unwrap_or(envelope).data_message;
    let (id, group) = (message_id(data.timestamp?, &author), data.group_info.group_id.as_ref());
    let text = words(data, account);
    let file = |it: &File| {
        Attachment::new(AttachmentKind::of(&it.content_type), &it.id, it.filename.as_ref().unwrap_or(&it.id))
    };
    let files: Vec<_> = data.attachments.iter().filter(|file| !file.id.is_empty()).map(file).collect();
    let calls_us = data.mentions.iter().any(|it| it.number == *account) || data.quote.author_number == *account;
    let content = if let Some(reaction) = &data.reaction {
        let author = if reaction.target_author_number == *account { account } else { &reaction.target_author_uuid };
        let emoji = if reaction.is_remove { "" } else { &reaction.emoji }.to_owned();
        Content::Reaction { message: message_id(reaction.target_sent_timestamp, author), emoji }
    } else if envelope.edit_message.is_some() {
        Content::Unreadable("edits")
    } else if !text.is_empty() || !files.is_empty() {
        Content::said(&id, text, non_empty(&data.quote.text), files)
    } else {
        let kinds = [
            (data.sticker.as_ref(), "stickers"),
            (data.contacts.first(), "contacts"),
            (data.payment.as_ref(), "payments"),
            (data.poll_create.as_ref(), "polls"),
        ];
        Content::Unreadable(kinds.into_iter().find(|(field, _)| field.is_some())?.1)
    };
    let name = if envelope.source_name.is_empty() { sender } else { &envelope.source_name };
    Some(Inbound {
        id,
        address: Address::new(ChannelId::Signal, group.unwrap_or(sender)),
        place: if group.is_some() { Place::Group } else { Place::Private },
        sender: Sender { id: sender.clone(), name: text::line(name, 64) },
        addressed: data.reaction.is_none() && (group.is_none() || calls_us),
        group_name: data.group_info.group_name.clone().unwrap_or_default(),
        in_burst: false,
        sent: data.timestamp.and_then(UnixMs::given),
        content,
    })
}

/// The text with its mentions spelled out, less a leading one of us.
fn words(Message { message, mentions, .. }: &Message, account: &str) -> String {
    let mut mentions: Vec<&Mention> = mentions.iter().collect();
    mentions.sort_by_key(|mention| mention.start);
    let mut pieces = message.split(MENTION);
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for (at, piece) in pieces.enumerate() {
        let (number, name) = mentions.get(at).map_or(("", ""), |mention| (&mention.number, &mention.name));
        if number != account || !text.trim().is_empty() || message.trim().chars().eq([MENTION]) {
            text.extend(["@", name]);
        }
        text += piece;
    }
    text.trim().to_owned()
}
