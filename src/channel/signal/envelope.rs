//! From signal-cli's events to messages.

use serde_json::Value;

use crate::channel::app::{at, attachment, items, some};
use crate::channel::{Content, Extras, Fault, Inbound};
use crate::config::channels::signal::Connection;
use crate::types::{Address, ChannelId, Place, Sender, text};

/// Stands in the text where someone is mentioned.
const MENTION: char = '\u{fffc}';

/// Signal knows a message by its time and its author.
pub fn name(timestamp: u64, author: &str) -> String {
    format!("{timestamp}:{author}")
}

pub fn named(id: &str) -> Result<(u64, &str), Fault> {
    let parts = id.split_once(':').and_then(|(timestamp, author)| Some((timestamp.parse().ok()?, author)));
    parts.ok_or_else(|| Fault::Refused("That is not the id of a message on Signal.".to_owned()))
}

/// Nothing for receipts, typing, changes to a group, and what the account's other devices send.
pub fn inbound(event: &Value, Connection { account, numbers, .. }: &Connection) -> Option<Inbound> {
    let (envelope, is_us) = (&event["envelope"], |number: &Value| number == account);
    if is_us(&envelope["sourceNumber"]) {
        return None;
    }
    let number = envelope["sourceNumber"].as_str();
    let author = envelope["sourceUuid"].as_str().or(number)?;
    let sender = number.filter(|number| numbers.iter().any(|owner| owner == number)).unwrap_or(author);
    let is_edit = envelope["editMessage"].is_object();
    let data = &(if is_edit { &envelope["editMessage"] } else { envelope })["dataMessage"];
    let (id, group) = (name(data["timestamp"].as_u64()?, author), data["groupInfo"]["groupId"].as_str());
    let mut mentions: Vec<&Value> = items(&data["mentions"]).iter().collect();
    mentions.sort_by_key(|mention| mention["start"].as_u64());
    let text = words(at(data, "/message"), &mentions, account);
    let file = |file: &Value| {
        let id = file["id"].as_str()?;
        Some(attachment(at(file, "/contentType"), id, file["filename"].as_str().unwrap_or(id)))
    };
    let files: Vec<_> = items(&data["attachments"]).iter().filter_map(file).collect();
    let (reaction, quote) = (&data["reaction"], &data["quote"]);
    let calls_us = mentions.iter().any(|mention| is_us(&mention["number"])) || is_us(&quote["authorNumber"]);
    let mut addressed = group.is_none() || calls_us;
    let content = if let Some(emoji) = reaction["emoji"].as_str() {
        let is_ours = is_us(&reaction["targetAuthorNumber"]);
        let author = if is_ours { account } else { reaction["targetAuthorUuid"].as_str()? };
        let emoji = if reaction["isRemove"] == true { "" } else { emoji }.to_owned();
        addressed = false;
        Content::Reaction { message: name(reaction["targetSentTimestamp"].as_u64()?, author), emoji }
    } else if is_edit {
        Content::Unreadable("edits")
    } else if !text.is_empty() || !files.is_empty() {
        let quoted = some(at(quote, "/text"));
        Content::Text { text, quoted, extras: Extras { message: Some(id.clone()), album: None, files } }
    } else {
        let kinds =
            [("sticker", "stickers"), ("contacts", "contacts"), ("payment", "payments"), ("pollCreate", "polls")];
        let has = |key| data[key].is_object() || data[key][0].is_object();
        Content::Unreadable(kinds.into_iter().find(|(key, _)| has(*key))?.1)
    };
    let name = envelope["sourceName"].as_str().filter(|name| !name.is_empty()).unwrap_or(sender);
    Some(Inbound {
        id,
        address: Address::new(ChannelId::Signal, group.unwrap_or(sender)),
        place: if group.is_some() { Place::Group } else { Place::Private },
        sender: Sender { id: sender.to_owned(), name: text::line(name, 64) },
        addressed,
        content,
    })
}

/// The text with its mentions spelled out, less a leading one of us.
fn words(message: &str, mentions: &[&Value], account: &str) -> String {
    let mut pieces = message.split(MENTION);
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for (at, piece) in pieces.enumerate() {
        let mention = mentions.get(at).copied().unwrap_or(&Value::Null);
        if mention["number"] != account || !text.trim().is_empty() || message.trim().chars().eq([MENTION]) {
            text.extend(["@", mention["name"].as_str().unwrap_or_default()]);
        }
        text += piece;
    }
    text.trim().to_owned()
}
