//! Slack's events as the gateway's messages.

use serde_json::Value;

use super::api::Api;
use crate::channel::app::{Trouble, at, attachment, items, some};
use crate::channel::{Content, Extras, Fault, Inbound};
use crate::types::{Address, ChannelId, Place, Sender, text};

struct Origin<'a> {
    id: &'a str,
    user: &'a str,
    channel: &'a str,
    thread: &'a str,
}

pub fn read(api: &Api, me: &str, payload: &Value) -> Option<Inbound> {
    let event = payload.get("event").unwrap_or(payload);
    let origin = |[id, user, channel, thread]: [&str; 4]| {
        let [id, user, channel, thread] = [id, user, channel, thread].map(|pointer| at(event, pointer));
        Some(Origin { id, user, channel, thread }).filter(|_| !["", me, "USLACKBOT"].contains(&user))
    };
    let (origin, content, addressed) = match (at(event, "/type"), at(event, "/subtype")) {
        _ if event["bot_id"].is_string() => return None,
        // A mention comes as both of these. They share their `ts`, by which the gateway knows the second.
        ("message" | "app_mention", "" | "file_share" | "thread_broadcast" | "me_message") => {
            let origin = origin(["/ts", "/user", "/channel", "/thread_ts"])?;
            let is_named = at(event, "/text").contains(&format!("<@{me}>")) || event["type"] == "app_mention";
            let addressed = is_private(origin.channel) || is_named || event["parent_user_id"] == me;
            (origin, message(api, me, event), addressed)
        }
        ("block_actions", _) => {
            let press = Content::Press { press: String::new(), data: at(event, "/actions/0/value").to_owned() };
            (origin(["/actions/0/action_ts", "/user/id", "/channel/id", "/message/thread_ts"])?, press, true)
        }
        (kind @ ("reaction_added" | "reaction_removed"), _) => {
            let emoji = if kind == "reaction_added" { format!(":{}:", at(event, "/reaction")) } else { String::new() };
            let reaction = Content::Reaction { message: at(event, "/item/ts").to_owned(), emoji };
            (origin(["/event_ts", "/user", "/item/channel", "/item/thread_ts"])?, reaction, false)
        }
        _ => return None,
    };
    let (place, chat) = if is_private(origin.channel) {
        api.rooms.set(origin.user, origin.channel);
        (Place::Private, origin.user)
    } else {
        (Place::Group, origin.channel)
    };
    let address = Address { channel: ChannelId::Slack, chat: chat.to_owned(), thread: some(origin.thread) };
    let sender = Sender { id: origin.user.to_owned(), name: called(api, origin.user) };
    Some(Inbound { id: origin.id.to_owned(), address, place, sender, addressed, content })
}

fn is_private(channel: &str) -> bool {
    channel.starts_with('D')
}

fn message(api: &Api, me: &str, event: &Value) -> Content {
    let written = at(event, "/text").trim_start();
    let rest = written.strip_prefix(&format!("<@{me}>")).map(str::trim_start).filter(|rest| !rest.is_empty());
    let text = typed(rest.unwrap_or(written));
    let file = |file| attachment(at(file, "/mimetype"), at(file, "/url_private"), at(file, "/name"));
    let files: Vec<_> = items(&event["files"]).iter().map(file).collect();
    let shared = items(&event["attachments"]).iter().find(|attached| attached["is_share"] == true);
    let quoted =
        shared.map(|shared| format!("{}: {}", called(api, at(shared, "/author_id")), typed(at(shared, "/text"))));
    if text.is_empty() && files.is_empty() && quoted.is_none() {
        return Content::Unreadable("messages of this kind");
    }
    Content::Text { text, quoted, extras: Extras { message: some(at(event, "/ts")), album: None, files } }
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
    typed.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// The id, where no name is to be had.
fn called(api: &Api, user: &str) -> String {
    let ask = || match api.ask("users.info", &[("user", user)]) {
        Ok(info) => Ok(text::line(info["user"]["real_name"].as_str().unwrap_or(at(&info, "/user/name")), 64)),
        Err(Trouble::Other(Fault::Refused(_))) => Ok(user.to_owned()),
        Err(trouble) => Err(trouble),
    };
    api.names.or_ask(user, &ask).unwrap_or_else(|_| user.to_owned())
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
