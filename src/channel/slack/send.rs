//! The gateway's posts as calls of the Web API.

use std::time::Duration;

use serde_json::{Value, json};

use super::api::Api;
use super::blocks;
use crate::channel::Post;
use crate::channel::app::{Trouble, at, emoji_name, some};
use crate::channel::rest::{Answer, Call};
use crate::net::{Body, Method};
use crate::types::{Act, Address, OpenFile};

const EMOJI: &str = "👍 +1 👎 -1 ❤ heart 👀 eyes ✅ white_check_mark ❌ x 🎉 tada 😂 joy 🔥 fire 🙏 pray 👌 ok_hand \
                     🤔 thinking_face 👏 clap";
const UPLOAD_SILENCE: Duration = Duration::from_secs(120);

pub fn send(api: &Api, to: &Address, post: &Post) -> Result<Option<String>, Trouble> {
    let is_private = to.chat.starts_with(['U', 'W']);
    let open = || Ok(at(&api.ask("conversations.open", &[("users", &to.chat)])?, "/channel/id").to_owned());
    let room = if is_private { api.rooms.or_ask(&to.chat, &open)? } else { to.chat.clone() };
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
                "" => ("reactions.remove", api.reactions.reaction(message)?),
                emoji => ("reactions.add", emoji_name(EMOJI, emoji)?.to_owned()),
            };
            let done = api.act(method, &[channel, ("timestamp", message), ("name", &name)]);
            done.inspect(|_| api.reactions.set(message, &name))
        }
        Act::Poll { .. } => Err(Trouble::refused("Slack has no polls. Offer buttons instead.")),
        Act::File { .. } => {
            let file = post.file.as_ref().filter(|file| file.size > 0);
            let file = file.ok_or_else(|| Trouble::refused("Slack takes no empty file."))?;
            let files = json!([{"id": upload(api, file).map_err(Trouble::repeatable)?}]).to_string();
            api.act("files.completeUploadExternal", &[("files", &files), ("channel_id", &room), ("thread_ts", thread)])
        }
    };
    Ok(some(at(&sent?, "/ts")))
}

/// Gives the id of a file that nobody sees yet. The address that it goes to needs no token.
fn upload(api: &Api, file: &OpenFile) -> Result<Value, Trouble> {
    let length = file.size.to_string();
    let place = api.ask("files.getUploadURLExternal", &[("filename", &file.name), ("length", &length)])?;
    let body = Some((Body::file(file), "application/octet-stream".to_owned()));
    let call = Call { body, silence: UPLOAD_SILENCE, ..Call::new(Method::Post, at(&place, "/upload_url"), "") };
    let answer = Answer::read(call.send(&api.client, &api.closed)?)?;
    match answer.status {
        200 => Ok(place["file_id"].clone()),
        status => Err(answer.fault(&format!("Slack did not take the file (HTTP {status})")).into()),
    }
}

fn is_timestamp(id: &str) -> bool {
    id.contains('.') && id.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}
