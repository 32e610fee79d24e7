//! The gateway's posts as calls of Discord's API. Each can be repeated unseen.

use serde_json::{Value, json};

use super::api::{Api, Resource};
use crate::channel::http::{DELETE, PUT, escaped};
use crate::channel::json::{self, non_empty};
use crate::channel::markup::label;
use crate::channel::{CallError, Post};
use crate::net::{Body, Method};
use crate::types::{Act, Address, Button};

/// To make an embed Discord fetches the link, so a fooled model could leak data in one with nobody clicking.
const SUPPRESS_EMBEDS: u32 = 1 << 2;
const SUPPRESS_NOTIFICATIONS: u32 = 1 << 12;
const LARGEST_UPLOAD: u64 = 20 << 20;

pub fn send(api: &Api, to: &Address, post: &Post) -> Result<Option<String>, CallError> {
    let messages = format!("channels/{}/messages", api.room(to)?);
    // A server may read an escaped ".." as a step up, and deleting that would delete the channel.
    let one = |message: &str| match is_id(message) {
        true => Ok(format!("{messages}/{message}")),
        false => Err(CallError::refused("That is not the id of a message on Discord.")),
    };
    let is_silent = matches!(post.act, Act::Say { silent: true, .. });
    let nonce = (!post.act.amends()).then(|| post.key.to_string());
    let body = json::object(&[&json!({
        "content": post.text,
        "components": rows(&post.buttons),
        "allowed_mentions": {"parse": []},
        "flags": SUPPRESS_EMBEDS | if is_silent { SUPPRESS_NOTIFICATIONS } else { 0 },
        "nonce": nonce,
        "enforce_nonce": nonce.is_some().then_some(true),
    })]);
    let create = |more: Value| api.call(Method::Post, &messages, &json::object(&[&body, &more]));
    let sent = match &post.act {
        Act::Say { reply_to, .. } => {
            // Discord refuses the whole message over an id that is no number.
            let reply = reply_to.as_ref().filter(|id| is_id(id));
            create(json!({"message_reference": reply.map(|id| json!({"message_id": id, "fail_if_not_exists": false}))}))
        }
        Act::Edit(message) => api.call(Method::Named("PATCH"), &one(message)?, &body),
        Act::Delete(message) => api.call(DELETE, &one(message)?, &Value::Null),
        Act::React { message, emoji } => {
            let (method, emoji) = match non_empty(emoji) {
                Some(emoji) => (PUT, emoji),
                None => (DELETE, api.reactions.to(message)?),
            };
            let path = format!("{}/reactions/{}/@me", one(message)?, escaped(&emoji));
            api.call(method, &path, &Value::Null).inspect(|_| api.reactions.note(message, &emoji))
        }
        Act::Poll { question, options, multiple } => {
            let answers: Value = options.iter().map(|option| json!({"poll_media": {"text": option}})).collect();
            create(json!({"poll": {"question": {"text": question}, "answers": answers, "allow_multiselect": multiple}}))
        }
        Act::File { .. } => {
            let file = post.file.as_ref().filter(|file| file.size <= LARGEST_UPLOAD);
            let file = file.ok_or_else(|| CallError::refused("Discord takes no file over 20 MB."))?;
            api.upload(&messages, Body::form(&[("payload_json", body.to_string())], "files[0]", file))
        }
    };
    Ok(non_empty(&json::read::<Resource>(&sent?).id))
}

fn is_id(id: &str) -> bool {
    id.parse::<i64>().is_ok_and(|id| id > 0)
}

fn rows(buttons: &[Button]) -> Value {
    // The number makes each id unique in its message, as it must be.
    let button = |(number, button): (usize, &Button)| {
        let id = format!("{number} {}", button.data);
        json!({"type": 2, "style": 2, "label": label(&button.label, 80), "custom_id": id})
    };
    let buttons: Vec<Value> = buttons.iter().enumerate().map(button).collect();
    buttons.chunks(5).map(|row| json!({"type": 1, "components": row})).collect()
}
