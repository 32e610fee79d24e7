//! Discord's events as the gateway's messages.

use serde_json::{Value, json};

use super::api::Api;
use crate::channel::app::words::with_names;
use crate::channel::app::{Trouble, at, attachment, items, some};
use crate::channel::rest::escaped;
use crate::channel::{Content, Extras, Fault, Inbound};
use crate::types::{Address, ChannelId, Place, Sender, text};

const PLAIN_MESSAGE: u64 = 0;
const REPLY: u64 = 19;
const COMPONENT_USED: u64 = 3;

/// Fails only while it cannot be learnt whether the channel is a thread.
pub fn read(api: &Api, me: &str, name: &str, event: &Value) -> Result<Option<Inbound>, Trouble> {
    let user = ["/author", "/member/user", "/user"].iter().find_map(|path| event.pointer(path)).unwrap_or(&Value::Null);
    let id = some(at(user, "/id")).unwrap_or_else(|| at(event, "/user_id").to_owned());
    if id.is_empty() || id == me || user["bot"] == true || event["webhook_id"].is_string() {
        return Ok(None);
    }
    let is_private = event["guild_id"].is_null();
    let (content, addressed) = match (name, event["type"].as_u64()) {
        ("MESSAGE_CREATE", Some(PLAIN_MESSAGE | REPLY)) => {
            let plain = without_own_role(api, me, event);
            let event = plain.as_ref().unwrap_or(event);
            let is_named = items(&event["mentions"]).iter().any(|user| user["id"] == me);
            (message(event, me), is_private || is_named || at(event, "/referenced_message/author/id") == me)
        }
        ("INTERACTION_CREATE", Some(COMPONENT_USED)) => {
            let press = format!("{}/{}", escaped(at(event, "/id")), escaped(at(event, "/token")));
            let (_, data) = at(event, "/data/custom_id").split_once(' ').unwrap_or_default();
            (Content::Press { press, data: data.to_owned() }, true)
        }
        ("MESSAGE_REACTION_ADD" | "MESSAGE_REACTION_REMOVE", _) => {
            let emoji = if name.ends_with("ADD") { text::line(at(event, "/emoji/name"), 64) } else { String::new() };
            (Content::Reaction { message: at(event, "/message_id").to_owned(), emoji }, false)
        }
        _ => return Ok(None),
    };
    let channel = at(event, "/channel_id");
    let (place, chat, thread) = if is_private {
        api.rooms.set(&id, channel);
        (Place::Private, id.clone(), None)
    } else {
        match api.parent(channel) {
            Ok(parent) if !parent.is_empty() => (Place::Group, format!("#{parent}"), some(channel)),
            Ok(_) | Err(Trouble::Other(Fault::Refused(_))) => (Place::Group, format!("#{channel}"), None),
            Err(trouble) => return Err(trouble),
        }
    };
    let (address, sender) = (Address { channel: ChannelId::Discord, chat, thread }, Sender { id, name: called(user) });
    Ok(Some(Inbound { id: at(event, "/id").to_owned(), address, place, sender, addressed, content }))
}

pub(super) fn message(message: &Value, me: &str) -> Content {
    let mut text = at(message, "/content").replace("<@!", "<@");
    if let Some(rest) = text.trim_start().strip_prefix(&format!("<@{me}>")).filter(|rest| !rest.trim().is_empty()) {
        text = rest.trim_start().to_owned();
    }
    let named = |user| (format!("<@{}>", at(user, "/id")), called(user));
    text = with_names(&text, &items(&message["mentions"]).iter().map(named).collect::<Vec<_>>());
    let forwarded = &message["message_snapshots"][0]["message"];
    if forwarded.is_object() {
        text += &format!("[Forwarded:] {}", at(forwarded, "/content"));
    }
    for sticker in items(&message["sticker_items"]) {
        text += &format!("[Sticker: {}]", at(sticker, "/name"));
    }
    let files = items(&message["attachments"]).iter().chain(items(&forwarded["attachments"]));
    let files = files.map(|file| attachment(at(file, "/content_type"), at(file, "/url"), at(file, "/filename")));
    let extras = Extras { message: some(at(message, "/id")), album: None, files: files.collect() };
    if text.is_empty() && extras.files.is_empty() {
        return Content::Unreadable(if message["poll"].is_object() { "polls" } else { "messages of this kind" });
    }
    Content::Text { text, quoted: some(at(message, "/referenced_message/content")), extras }
}

/// A message that mentions the bot's role, as if it mentioned the bot.
fn without_own_role(api: &Api, me: &str, message: &Value) -> Option<Value> {
    let mentioned = message.get("mention_roles").filter(|roles| !items(roles).is_empty())?;
    let role = some(&api.own_role(me, at(message, "/guild_id"), mentioned).ok()?)?;
    let mut plain = message.clone();
    plain["content"] = at(message, "/content").replace(&format!("<@&{role}>"), &format!("<@{me}>")).into();
    plain["mentions"] = [items(&message["mentions"]), &[json!({"id": me, "username": "you"})]].concat().into();
    Some(plain)
}

fn called(user: &Value) -> String {
    text::line(user["global_name"].as_str().unwrap_or(at(user, "/username")), 64)
}
