//! Feishu's events as the gateway's messages.

use serde_json::Value;

use super::api::Api;
use crate::channel::app::words::with_names;
use crate::channel::app::{Trouble, at, attachment, items, some};
use crate::channel::rest::escaped;
use crate::channel::{Attachment, Content, Extras, Fault, Inbound};
use crate::types::{Address, ChannelId, Place, Sender, text};

pub fn read(api: &Api, me: &str, payload: &Value) -> Option<Inbound> {
    let event = &payload["event"];
    let (id, user, group, thread, content, addressed) = match at(payload, "/header/event_type") {
        "im.message.receive_v1" if event["sender"]["sender_type"] == "user" => {
            let message = &event["message"];
            let group = (message["chat_type"] != "p2p").then(|| at(message, "/chat_id"));
            // A topic is answered through its first message.
            let root =
                message["root_id"].as_str().filter(|root| !root.is_empty()).unwrap_or(at(message, "/message_id"));
            let thread = if group.is_some() && !at(message, "/thread_id").is_empty() { root } else { "" };
            let parent = some(at(message, "/parent_id")).and_then(|id| api.message(&id).ok()).unwrap_or_default();
            let is_named = items(&message["mentions"]).iter().any(|mention| mention["id"]["open_id"] == me);
            let addressed = group.is_none() || is_named || parent["sender"]["id"] == at(payload, "/header/app_id");
            // Feishu may give a repeat a new event id.
            let (id, user) = (at(message, "/message_id"), at(event, "/sender/sender_id/open_id"));
            (id, user, group, thread, content(message, &parent, me), addressed)
        }
        "card.action.trigger" => {
            let (user, value) = (at(event, "/operator/open_id"), &event["action"]["value"]);
            // The event does not say whether its chat is private, so the button names whom it was sent to.
            let group = (value["chat"] != user).then(|| at(event, "/context/open_chat_id"));
            let press = Content::Press { press: String::new(), data: at(value, "/data").to_owned() };
            (at(payload, "/header/event_id"), user, group, at(value, "/thread"), press, true)
        }
        _ => return None,
    };
    let (place, chat) = group.map_or((Place::Private, user), |group| (Place::Group, group));
    let address = Address { channel: ChannelId::Feishu, chat: some(chat)?, thread: some(thread) };
    api.chats.set(id, chat);
    let sender = Sender { id: some(user)?, name: called(api, user) };
    Some(Inbound { id: id.to_owned(), address, place, sender, addressed, content })
}

pub(super) fn content(message: &Value, parent: &Value, me: &str) -> Content {
    let (text, files) = parts(message, at(message, "/message_type"), at(message, "/content"));
    let mentions = items(&message["mentions"]);
    let ours = mentions.iter().find(|mention| mention["id"]["open_id"] == me);
    // "@_user_1" also begins "@_user_10".
    let rest = ours.and_then(|ours| text.strip_prefix(at(ours, "/key")));
    let rest = rest.filter(|rest| !rest.is_empty() && !rest.starts_with(|c: char| c.is_ascii_digit()));
    let named = |mention| (at(mention, "/key").to_owned(), text::line(at(mention, "/name"), 64));
    let text = with_names(rest.unwrap_or(&text).trim_start(), &mentions.iter().map(named).collect::<Vec<_>>());
    if text.is_empty() && files.is_empty() {
        return Content::Unreadable("stickers, cards and the like");
    }
    let (quoted, _) = parts(parent, at(parent, "/msg_type"), at(parent, "/body/content"));
    let extras = Extras { message: some(at(message, "/message_id")), album: None, files };
    Content::Text { text, quoted: some(&quoted), extras }
}

/// A message's words and files. A rich one is paragraphs of the elements that other kinds have one of.
fn parts(message: &Value, kind: &str, content: &str) -> (String, Vec<Attachment>) {
    let content: Value = serde_json::from_str(content).unwrap_or_default();
    let (mut text, mut files) = (String::new(), Vec::new());
    let mut take = |kind: &str, element: &Value, text: &mut String| {
        let (media_type, key, unnamed) = match kind {
            "text" | "md" => return text.push_str(at(element, "/text")),
            "at" => return text.push_str(at(element, "/user_id")),
            "a" => return text.extend([at(element, "/text"), " (", at(element, "/href"), ")"]),
            "code_block" => return text.extend(["```\n", at(element, "/text").trim_end(), "\n```"]),
            "image" | "img" => ("image/jpeg", "image", "photo.jpg"),
            "audio" => ("audio/ogg", "file", "voice.ogg"),
            "media" => ("video/mp4", "file", "video.mp4"),
            "file" => ("", "file", "file"),
            _ => return,
        };
        let (message, resource) = (escaped(at(message, "/message_id")), escaped(at(element, &format!("/{key}_key"))));
        let handle = format!("{message}/resources/{resource}?type={key}");
        files.push(attachment(media_type, &handle, element["file_name"].as_str().unwrap_or(unnamed)));
    };
    if kind == "post" {
        text += at(&content, "/title");
        for paragraph in items(&content["content"]) {
            text.push('\n');
            items(paragraph).iter().for_each(|element| take(at(element, "/tag"), element, &mut text));
        }
    } else {
        take(kind, &content, &mut text);
    }
    (text.trim().to_owned(), files)
}

/// The id, unless the app may read names.
fn called(api: &Api, user: &str) -> String {
    let ask = || match api.get(&format!("contact/v3/users/{}", escaped(user))) {
        Err(Trouble::Other(Fault::Refused(_))) => Ok(String::new()),
        found => Ok(text::line(at(&found?, "/data/user/name"), 64)),
    };
    api.names.or_ask(user, &ask).ok().filter(|name| !name.is_empty()).unwrap_or_else(|| user.to_owned())
}
