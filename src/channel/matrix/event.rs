//! A room's event as the gateway's message.

use serde_json::Value;

use super::api::{list, text};
use crate::channel::rest::escaped;
use crate::channel::{Attachment, AttachmentKind, Content, Extras, Inbound, holds_secret};
use crate::types::{Address, ChannelId, Place, Sender};

#[derive(Default)]
pub struct Me {
    pub id: String,
    pub display_name: String,
}

/// The event that this one answers. In a thread, apps name the one before for those who know no threads.
pub fn replies_to(event: &Value) -> Option<&str> {
    let relation = &event["content"]["m.relates_to"];
    relation["m.in_reply_to"]["event_id"].as_str().filter(|_| relation["is_falling_back"] != true)
}

/// `chat` is the room, or in private the person. `parent` is the event that it replies to or edits, or null.
pub fn read(event: &Value, parent: &Value, (place, chat): (Place, &str), me: &Me) -> Option<Inbound> {
    let (id, sender) = (event["event_id"].as_str()?, event["sender"].as_str()?);
    let relation = &event["content"]["m.relates_to"];
    let is_edit = relation["rel_type"] == "m.replace";
    let body = if is_edit { &event["content"]["m.new_content"] } else { &event["content"] };
    let in_thread = if is_edit { &parent["content"]["m.relates_to"] } else { relation };
    let thread = in_thread["event_id"].as_str().filter(|_| in_thread["rel_type"] == "m.thread").map(str::to_owned);
    let is_mention = mentions(body, me);
    let mut addressed = place == Place::Private || parent["sender"] == me.id.as_str() || is_mention;
    let content = match (text(&event["type"]), text(&body["msgtype"])) {
        ("m.reaction", _) => {
            addressed = false;
            let (message, emoji) = (relation["event_id"].as_str()?, relation["key"].as_str()?);
            Content::Reaction { message: message.to_owned(), emoji: crate::types::text::line(emoji, 64) }
        }
        ("m.sticker", _) => Content::Unreadable("stickers"),
        // Bots speak in notices, which are never to be answered. A deleted message has no type.
        (_, "m.notice" | "") => return None,
        (_, kind) => {
            let file = attachment(body);
            let has_caption = body["filename"].is_string() && body["filename"] != body["body"];
            let words = if file.is_none() || has_caption { words(body) } else { "" };
            let called = without_call(words, me, is_mention);
            addressed |= called.is_some();
            let words = called.filter(|rest| !rest.is_empty()).unwrap_or(words);
            let text = match kind {
                // It is not run twice. One with a secret goes on, to be deleted.
                _ if is_edit && holds_secret(&words.replacen('!', "/", 1)) => words.to_owned(),
                _ if is_edit => format!("[Edited to read:]\n{words}"),
                "m.location" => format!("[A place: {}] {words}", text(&body["geo_uri"])),
                _ => words.to_owned(),
            };
            let quoted = Some(self::words(&parent["content"])).filter(|it| !is_edit && !it.is_empty());
            let files = file.filter(|_| !is_edit).into_iter().collect();
            let extras = Extras { message: Some(id.to_owned()), album: None, files };
            Content::Text { text, quoted: quoted.map(str::to_owned), extras }
        }
    };
    Some(Inbound {
        id: id.to_owned(),
        address: Address { channel: ChannelId::Matrix, chat: chat.to_owned(), thread },
        place,
        sender: Sender { id: sender.to_owned(), name: local_part(sender).to_owned() },
        addressed,
        content,
    })
}

fn local_part(id: &str) -> &str {
    id.trim_start_matches('@').split(':').next().unwrap_or_default()
}

/// Without the quotation with which older apps begin a reply.
fn words(content: &Value) -> &str {
    let body = text(&content["body"]);
    let has_quotation = content["m.relates_to"]["m.in_reply_to"].is_object() && body.starts_with("> ");
    body.split_once("\n\n").filter(|_| has_quotation).map_or(body, |(_, words)| words)
}

fn mentions(content: &Value, me: &Me) -> bool {
    let links = text(&content["formatted_body"]).rsplit("</mx-reply>").next().unwrap_or_default();
    list(&content["m.mentions"]["user_ids"]).iter().any(|id| *id == me.id.as_str())
        || words(content).contains(&me.id)
        || links.contains(&me.id)
        || links.replace('.', "%2E").contains(&escaped(&me.id))
}

/// What follows our name, if the words begin with it. Apps write a mention as the display name.
fn without_call<'a>(words: &'a str, me: &Me, is_mention: bool) -> Option<&'a str> {
    let after = |name: &str| {
        let (start, rest) = words.trim_start_matches('@').split_at_checked(name.len())?;
        let is_call = rest.starts_with([':', ',']) || (is_mention || words.starts_with('@')) && rest.starts_with(' ');
        (!name.is_empty() && start.eq_ignore_ascii_case(name) && is_call).then_some(rest)
    };
    // `@pea:elsewhere.org` is someone else.
    let is_other_id = |rest: &&str| words.starts_with('@') && rest.starts_with(':') && !rest.starts_with(": ");
    let names = [me.id.trim_start_matches('@'), &me.display_name, local_part(&me.id)];
    names.into_iter().find_map(after).filter(|rest| !is_other_id(rest)).map(|rest| rest[1..].trim())
}

fn attachment(content: &Value) -> Option<Attachment> {
    let kind = match text(&content["msgtype"]) {
        "m.image" => AttachmentKind::Photo,
        "m.audio" => AttachmentKind::Speech,
        "m.video" => AttachmentKind::Video,
        "m.file" => AttachmentKind::Document,
        _ => return None,
    };
    let name = content["filename"].as_str().unwrap_or(text(&content["body"]));
    Some(Attachment { kind, handle: text(&content["url"]).to_owned(), name: name.to_owned() })
}
