//! The gateway's posts as calls of the Web API.

use serde::Deserialize;
use serde_json::json;

use super::api::Api;
use super::blocks;
use super::event::Id;
use crate::channel::http::{Answer, Call};
use crate::channel::json::{self, non_empty};
use crate::channel::reactions::emoji_name;
use crate::channel::{CallError, Post};
use crate::net::{Body, Method};
use crate::types::{Act, Address, OpenFile};

const EMOJI: &str = "👍 +1 👎 -1 ❤ heart 👀 eyes ✅ white_check_mark ❌ x 🎉 tada 😂 joy 🔥 fire 🙏 pray 👌 ok_hand \
                     🤔 thinking_face 👏 clap";

/// What the calls here answer, each with one or two of the fields.
#[derive(Default, Deserialize)]
struct Reply {
    ts: String,
    channel: Id,
    upload_url: String,
    file_id: String,
}

pub fn send(api: &Api, to: &Address, post: &Post) -> Result<Option<String>, CallError> {
    let is_private = to.chat.starts_with(['U', 'W']);
    let open = || Ok(json::read::<Reply>(&api.ask("conversations.open", &[("users", &to.chat)])?).channel.id);
    let room = if is_private { api.rooms.get_or_fetch(&to.chat, &open)? } else { to.chat.clone() };
    let (channel, thread) = (("channel", room.as_str()), to.thread.as_deref().unwrap_or_default());
    let write = |method, place| {
        let (blocks, text) = blocks::message(&post.text, &post.buttons);
        // To unfurl a link Slack fetches it, so a fooled model could leak data in one with nobody clicking.
        let [links, media, marks] = ["unfurl_links", "unfurl_media", "mrkdwn"].map(|name| (name, "false"));
        api.act(method, &[channel, place, ("blocks", &blocks), ("text", &text), ("parse", "none"), links, media, marks])
    };
    let sent = match &post.act {
        Act::Say { reply_to, .. } => {
            // Slack's only reply is a thread, which in private would hide the answer.
            let parent = reply_to.as_deref().filter(|ts| !is_private && thread.is_empty() && is_timestamp(ts));
            write("chat.postMessage", ("thread_ts", parent.unwrap_or(thread)))
        }
        Act::Edit(message) => write("chat.update", ("ts", message)),
        Act::Delete(message) => api.act("chat.delete", &[channel, ("ts", message)]),
        Act::React { message, emoji } => {
            let (method, name) = match emoji.as_str() {
                "" => ("reactions.remove", api.reactions.to(message)?),
                emoji => ("reactions.add", emoji_name(EMOJI, emoji)?.to_owned()),
            };
            let done = api.act(method, &[channel, ("timestamp", message), ("name", &name)]);
            done.inspect(|_| api.reactions.note(message, &name))
        }
        Act::Poll { .. } => Err(CallError::refused("Slack has no polls. Offer buttons instead.")),
        Act::File { .. } => {
            let file = post.file.as_ref().filter(|file| file.size > 0);
            let file = file.ok_or_else(|| CallError::refused("Slack takes no empty file."))?;
            let files = json!([{"id": upload(api, file).map_err(CallError::repeatable)?}]).to_string();
            api.act("files.completeUploadExternal", &[("files", &files), ("channel_id", &room), ("thread_ts", thread)])
        }
    };
    Ok(non_empty(&json::read::<Reply>(&sent?).ts))
}

/// Gives the id of a file that nobody sees yet. The address that it goes to needs no token.
fn upload(api: &Api, file: &OpenFile) -> Result<String, CallError> {
    let length = file.size.to_string();
    let place: Reply =
        json::read(&api.ask("files.getUploadURLExternal", &[("filename", &file.name), ("length", &length)])?);
    let call =
        Call::new(Method::Post, &place.upload_url, "").upload((Body::file(file), "application/octet-stream".into()));
    let answer = Answer::read(call.send(&api.client, &api.closed)?)?;
    match answer.status {
        200 => Ok(place.file_id),
        _ => Err(answer.foreign("Slack's file store", "slack.api_root")),
    }
}

fn is_timestamp(id: &str) -> bool {
    id.contains('.') && id.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}
