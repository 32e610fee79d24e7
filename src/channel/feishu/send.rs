//! The gateway's posts as calls of Feishu's API.

use serde_json::{Value, json};

use super::api::Api;
use crate::channel::app::{Trouble, at, emoji_name, label, some};
use crate::channel::rest::escaped;
use crate::channel::{Fault, Post};
use crate::net::{Body, Method};
use crate::types::{Act, Address, Button, FileForm, Format, OpenFile};

const EMOJI: &str = "👍 THUMBSUP 👎 ThumbsDown ❤ HEART 👀 GLANCE ✅ DONE ❌ CrossMark 🎉 PARTY 😂 LOL 🔥 Fire 🙏 THANKS \
                     👌 OK 🤔 THINKING 👏 APPLAUSE";
const LARGEST_FILE: u64 = 30 << 20;
const LARGEST_IMAGE: u64 = 10 << 20;
const DELETE: Method = Method::Named("DELETE");

pub fn send(api: &Api, to: &Address, post: &Post) -> Result<Option<String>, Trouble> {
    let say = |reply_to, kind: &str, content: &str| {
        let body = json!({"msg_type": kind, "content": content, "uuid": format!("{}-{kind}", post.key)});
        create(api, to, reply_to, body)
    };
    let sent = match &post.act {
        Act::Say { reply_to, .. } => say(reply_to.as_deref(), "post", &post.text)?,
        Act::Edit(id) => {
            api.call(Method::Named("PUT"), &path(api, to, id)?, &json!({"msg_type": "post", "content": post.text}))?
        }
        Act::Delete(id) => api.call(DELETE, &path(api, to, id)?, &Value::Null)?,
        Act::React { message, emoji } if emoji.is_empty() => {
            let reaction = escaped(&api.reactions.reaction(message)?);
            api.call(DELETE, &format!("{}/reactions/{reaction}", path(api, to, message)?), &Value::Null)?
        }
        Act::React { message, emoji } => {
            let reaction = json!({"reaction_type": {"emoji_type": emoji_name(EMOJI, emoji)?}});
            let added = api.call(Method::Post, &format!("{}/reactions", path(api, to, message)?), &reaction)?;
            api.reactions.set(message, at(&added, "/data/reaction_id"));
            added
        }
        Act::Poll { .. } => return Err(Trouble::refused("Feishu gives bots no polls. Offer buttons instead.")),
        Act::File { form, .. } => {
            let (kind, content) = upload(api, post.file.as_ref(), *form)?;
            say(None, kind, &content["data"].to_string())?
        }
    };
    // Only a card has buttons, and a card has no block of code that is safe from its text.
    if !post.buttons.is_empty() {
        say(None, "interactive", &card(to, &post.buttons))?;
    }
    Ok(some(at(&sent, "/data/message_id")))
}

fn create(api: &Api, to: &Address, reply_to: Option<&str>, mut body: Value) -> Result<Value, Trouble> {
    let reply = |parent| {
        let mut body = body.clone();
        body["reply_in_thread"] = to.thread.is_some().into();
        api.call(Method::Post, &format!("{}/reply", path(api, to, parent)?), &body)
    };
    let sent = match to.thread.as_deref().or(reply_to).map(reply) {
        // A message that is gone takes no reply.
        None | Some(Err(Trouble::Other(Fault::Refused(_)))) => {
            let kind = if to.chat.starts_with("oc_") { "chat_id" } else { "open_id" };
            body["receive_id"] = to.chat.as_str().into();
            api.call(Method::Post, &format!("im/v1/messages?receive_id_type={kind}"), &body)?
        }
        Some(outcome) => outcome?,
    };
    api.chats.set(at(&sent, "/data/message_id"), &to.chat);
    Ok(sent)
}

/// Calls about a message name no chat, so without this check its id could lead into any.
fn path(api: &Api, to: &Address, message: &str) -> Result<String, Trouble> {
    if api.chats.or_ask(message, &|| Ok(at(&api.message(message)?, "/chat_id").to_owned()))? != to.chat {
        return Err(Trouble::refused("I know of no such message in that chat."));
    }
    Ok(format!("im/v1/messages/{}", escaped(message)))
}

/// Gives the kind of message that shows it, and the answer that has its key.
fn upload(api: &Api, file: Option<&OpenFile>, form: FileForm) -> Result<(&'static str, Value), Trouble> {
    let file = file.filter(|file| (1..=LARGEST_FILE).contains(&file.size));
    let file = file.ok_or_else(|| Trouble::refused("Feishu takes neither an empty file nor one over 30 MB."))?;
    if form != FileForm::Document && file.format.is_picture() && file.size <= LARGEST_IMAGE {
        match api.upload("im/v1/images", Body::form(&[("image_type", "message".into())], "image", file)) {
            // It may have too many pixels.
            Err(Trouble::Other(Fault::Refused(_))) => {}
            outcome => return Ok(("image", outcome?)),
        }
    }
    let is_voice = form == FileForm::Voice && file.format == Format::Ogg;
    let (kind, file_type) = if is_voice { ("audio", "opus") } else { ("file", "stream") };
    let fields = [("file_type", file_type.to_owned()), ("file_name", file.name.clone())];
    Ok((kind, api.upload("im/v1/files", Body::form(&fields, "file", file))?))
}

fn card(to: &Address, buttons: &[Button]) -> String {
    let button = |button: &Button| {
        let value = json!({"data": button.data, "chat": to.chat, "thread": to.thread.as_deref().unwrap_or_default()});
        json!({"tag": "button", "text": {"tag": "plain_text", "content": label(&button.label, 100)}, "value": value})
    };
    let actions: Value = buttons.iter().map(button).collect();
    json!({"config": {"enable_forward": false}, "elements": [{"tag": "action", "actions": actions}]}).to_string()
}
