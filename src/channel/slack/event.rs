//! Slack's events as the gateway's messages.

use serde::Deserialize;

use super::api::Api;
use crate::channel::json::{self, non_empty};
use crate::channel::{Attachment, AttachmentKind, Content, Inbound, markup};
use crate::types::{Address, ChannelId, Place, Sender, UnixMs, text};

/// What an envelope holds: an event, or a press.
#[derive(Default, Deserialize)]
pub struct Payload {
    event: Event,
    #[serde(rename = "type")]
    kind: Kind,
    actions: Vec<Action>,
    user: Id,
    channel: Id,
    message: Item,
}

#[derive(Default, Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: Kind,
    subtype: String,
    ts: String,
    event_ts: String,
    user: String,
    bot_id: Option<String>,
    channel: String,
    thread_ts: String,
    parent_user_id: String,
    text: String,
    files: Vec<File>,
    attachments: Vec<Share>,
    reaction: String,
    item: Item,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Message,
    AppMention,
    BlockActions,
    ReactionAdded,
    ReactionRemoved,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
pub struct Id {
    pub id: String,
}

#[derive(Default, Deserialize)]
struct Action {
    value: String,
    action_ts: String,
}

#[derive(Default, Deserialize)]
struct Item {
    ts: String,
    channel: String,
    thread_ts: String,
}

#[derive(Default, Deserialize)]
struct File {
    mimetype: String,
    url_private: String,
    name: String,
}

#[derive(Default, Deserialize)]
struct Share {
    is_share: bool,
    author_id: String,
    text: String,
}

#[derive(Default, Deserialize)]
struct UserInfo {
    user: User,
}

#[derive(Default, Deserialize)]
struct User {
    name: String,
    real_name: Option<String>,
}

pub fn read(api: &Api, me: &str, payload: &Payload) -> Option<Inbound> {
    let event = &payload.event;
    let (id, user, channel, thread) = match (&payload.kind, &event.kind) {
        (Kind::BlockActions, _) => {
            (&payload.actions.first()?.action_ts, &payload.user.id, &payload.channel.id, &payload.message.thread_ts)
        }
        (_, Kind::ReactionAdded | Kind::ReactionRemoved) => {
            (&event.event_ts, &event.user, &event.item.channel, &event.item.thread_ts)
        }
        _ => (&event.ts, &event.user, &event.channel, &event.thread_ts),
    };
    if event.bot_id.is_some() || ["", me, "USLACKBOT"].contains(&user.as_str()) {
        return None;
    }
    let is_private = channel.starts_with('D');
    let reaction = |emoji| Content::Reaction { message: event.item.ts.clone(), emoji };
    let (content, addressed) = match (&event.kind, event.subtype.as_str()) {
        _ if payload.kind == Kind::BlockActions => {
            (Content::Press { press: String::new(), data: payload.actions.first()?.value.clone() }, true)
        }
        // A mention comes as both of these. They share their `ts`, by which the gateway knows the second.
        (Kind::Message | Kind::AppMention, "" | "file_share" | "thread_broadcast" | "me_message") => {
            let is_named = event.text.contains(&format!("<@{me}>")) || event.kind == Kind::AppMention;
            (message(api, me, event), is_private || is_named || event.parent_user_id == me)
        }
        (Kind::ReactionAdded, _) => (reaction(format!(":{}:", event.reaction)), false),
        (Kind::ReactionRemoved, _) => (reaction(String::new()), false),
        _ => return None,
    };
    let (place, chat) = if is_private {
        api.rooms.set(user, channel);
        (Place::Private, user)
    } else {
        (Place::Group, channel)
    };
    let address = Address { channel: ChannelId::Slack, chat: chat.clone(), thread: non_empty(thread) };
    let sender = Sender { id: user.clone(), name: user_name(api, user) };
    Some(Inbound {
        id: id.clone(),
        address,
        place,
        sender,
        addressed,
        group_name: String::new(),
        in_burst: false,
        sent: id
            .split_once('.')
            .and_then(|(seconds, _)| UnixMs::given(seconds.parse::<u64>().ok()?.checked_mul(1000)?)),
        content,
    })
}

fn message(api: &Api, me: &str, event: &Event) -> Content {
    let written = event.text.trim_start();
    let rest = written.strip_prefix(&format!("<@{me}>")).map(str::trim_start).filter(|rest| !rest.is_empty());
    let file = |file: &File| Attachment::new(AttachmentKind::of(&file.mimetype), &file.url_private, &file.name);
    let shared = event.attachments.iter().find(|attached| attached.is_share);
    let quoted = shared.map(|shared| format!("{}: {}", user_name(api, &shared.author_id), typed(&shared.text)));
    Content::said(&event.ts, typed(rest.unwrap_or(written)), quoted, event.files.iter().map(file).collect())
}

/// What the person typed, before Slack made links of it. It asks Slack nothing, so a repeat reads the same.
pub(super) fn typed(text: &str) -> String {
    let mut pieces = text.split('<');
    let mut typed = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (inner, rest) = piece.split_once('>').unwrap_or(("", piece));
        match inner.split_once('|').unwrap_or((inner, "")) {
            (target, "") => typed += &target.strip_prefix('!').map_or(target.to_owned(), |all| format!("@{all}")),
            (target, label) if target.starts_with(['#', '@']) => typed.extend([&target[..1], label]),
            (target, label) if target.starts_with('!') || target.ends_with(label) => typed += label,
            (target, label) => typed.extend([label, " (", target, ")"]),
        }
        typed += rest;
    }
    markup::unescape(&typed)
}

/// The id, where no name is to be had.
fn user_name(api: &Api, user: &str) -> String {
    let ask = || match api.ask("users.info", &[("user", user)]) {
        Err(error) if error.is_refusal() => Ok(user.to_owned()),
        info => {
            let User { name, real_name } = json::read::<UserInfo>(&info?).user;
            Ok(text::line(&real_name.unwrap_or(name), 64))
        }
    };
    api.names.get_or_fetch(user, &ask).unwrap_or_else(|_| user.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slacks_links_and_escapes_are_undone() {
        let sent = "<http://a.org|a.org> <mailto:b@c.org|b@c.org> <https://d.org/?e&amp;f> <https://g.org|see> \
                    <#C1|home> <@U1> <!here> &amp;lt; &lt;b&gt;";
        assert_eq!(typed(sent), "a.org b@c.org https://d.org/?e&f see (https://g.org) #home @U1 @here &lt; <b>");
    }
}
