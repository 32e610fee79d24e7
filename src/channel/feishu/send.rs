//! The gateway's posts as calls of Feishu's API.

use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Reply};
use super::event::ButtonValue;
use super::post::{take_links, unlinked};
use crate::channel::http::{DELETE, PUT, escaped};
use crate::channel::json::{self, non_empty};
use crate::channel::markup::label;
use crate::channel::reactions::emoji_name;
use crate::channel::{CallError, Fault, Post};
use crate::net::{Body, Method};
use crate::types::{Act, Address, Button, FileForm, Format, OpenFile};

const EMOJI: &str = "👍 THUMBSUP 👎 ThumbsDown ❤ HEART 👀 GLANCE ✅ DONE ❌ CrossMark 🎉 PARTY 😂 LOL 🔥 Fire 🙏 THANKS \
                     👌 OK 🤔 THINKING 👏 APPLAUSE";
const LARGEST_FILE: u64 = 30 << 20;
const LARGEST_IMAGE: u64 = 10 << 20;

#[derive(Default, Deserialize)]
struct Created {
    message_id: String,
    reaction_id: String,
}

pub fn send(api: &Api, to: &Address, post: &Post) -> Result<Option<String>, CallError> {
    let say = |reply_to, kind: &str, content: &str| {
        let body = json!({"msg_type": kind, "content": content, "uuid": format!("{}-{kind}", post.key)});
        create(api, to, reply_to, body)
    };
    let (text, links) = take_links(&post.text);
    let sent = match &post.act {
        Act::Say { reply_to, .. } => say(reply_to.as_deref(), "post", &text)?,
        Act::Edit(id) => api.call(PUT, &path(api, to, id)?, &json!({"msg_type": "post", "content": text}))?,
        Act::Delete(id) => api.call(DELETE, &path(api, to, id)?, &Value::Null)?,
        Act::React { message, emoji } if emoji.is_empty() => {
            let reaction = escaped(&api.reactions.to(message)?);
            api.call(DELETE, &format!("{}/reactions/{reaction}", path(api, to, message)?), &Value::Null)?
        }
        Act::React { message, emoji } => {
            let reaction = json!({"reaction_type": {"emoji_type": emoji_name(EMOJI, emoji)?}});
            let added = api.call(Method::Post, &format!("{}/reactions", path(api, to, message)?), &reaction)?;
            api.reactions.note(message, &added.data::<Created>().reaction_id);
            added
        }
        Act::Poll { .. } => return Err(CallError::refused("Feishu gives bots no polls. Offer buttons instead.")),
        Act::File { form, .. } => {
            let (kind, content) = upload(api, post.file.as_ref(), *form)?;
            say(None, kind, &content.data.to_string())?
        }
    };
    // Only a card has buttons, and a card has no block of code that is safe from its text.
    if !post.buttons.is_empty() || !links.is_empty() {
        say(None, "interactive", &card(to, &post.buttons, &links))?;
    }
    Ok(non_empty(&sent.data::<Created>().message_id))
}

fn create(api: &Api, to: &Address, reply_to: Option<&str>, body: Value) -> Result<Reply, CallError> {
    let post = |path: &str, more: Value| api.call(Method::Post, path, &json::object(&[&body, &more]));
    let reply =
        |parent| post(&format!("{}/reply", path(api, to, parent)?), json!({"reply_in_thread": to.thread.is_some()}));
    let sent = match to.thread.as_deref().or(reply_to).map(reply) {
        // A message that is gone takes no reply.
        None | Some(Err(CallError::Fault(Fault::Refused(_)))) => {
            let kind = if to.chat.starts_with("oc_") { "chat_id" } else { "open_id" };
            post(&format!("im/v1/messages?receive_id_type={kind}"), json!({"receive_id": to.chat}))?
        }
        Some(outcome) => outcome?,
    };
    api.chats.set(&sent.data::<Created>().message_id, &to.chat);
    Ok(sent)
}

/// Calls about a message name no chat, so without this check its id could lead into any.
fn path(api: &Api, to: &Address, message: &str) -> Result<String, CallError> {
    if api.chats.get_or_fetch(message, &|| Ok(api.message(message)?.chat_id))? != to.chat {
        return Err(CallError::refused("I know of no such message in that chat."));
    }
    Ok(format!("im/v1/messages/{}", escaped(message)))
}

/// Gives the kind of message that shows it, and the answer that has its key.
fn upload(api: &Api, file: Option<&OpenFile>, form: FileForm) -> Result<(&'static str, Reply), CallError> {
    let file = file.filter(|file| (1..=LARGEST_FILE).contains(&file.size));
    let file = file.ok_or_else(|| CallError::refused("Feishu takes neither an empty file nor one over 30 MB."))?;
    if form != FileForm::Document && file.format.is_picture() && file.size <= LARGEST_IMAGE {
        match api.upload("im/v1/images", Body::form(&[("image_type", "message".into())], "image", file)) {
            // It may have too many pixels.
            Err(CallError::Fault(Fault::Refused(_))) => {}
            outcome => return Ok(("image", outcome?)),
        }
    }
    let is_voice = form == FileForm::Voice && file.format == Format::Ogg;
    let (kind, file_type) = if is_voice { ("audio", "opus") } else { ("file", "stream") };
    let fields = [("file_type", file_type.to_owned()), ("file_name", file.name.clone())];
    Ok((kind, api.upload("im/v1/files", Body::form(&fields, "file", file))?))
}

fn card(to: &Address, buttons: &[Button], links: &[String]) -> String {
    let button = |button: &Button| {
        let value = ButtonValue {
            data: button.data.clone(),
            chat: to.chat.clone(),
            thread: to.thread.clone().unwrap_or_default(),
        };
        json!({"tag": "button", "text": {"tag": "plain_text", "content": label(&button.label, 100)}, "value": value})
    };
    let link = |url: &String| json!({"tag": "button", "text": {"tag": "plain_text", "content": label(&unlinked(url), 100)}, "url": url});
    let actions: Value = buttons.iter().map(button).chain(links.iter().map(link)).collect();
    json!({"config": {"enable_forward": false}, "elements": [{"tag": "action", "actions": actions}]}).to_string()
}
