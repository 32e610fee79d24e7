//! Discord's events as the gateway's messages.

use serde::Deserialize;

use super::api::Api;
use crate::channel::http::escaped;
use crate::channel::json::non_empty;
use crate::channel::mentions::with_names;
use crate::channel::{Attachment, AttachmentKind, CallError, Content, Inbound};
use crate::types::{Address, ChannelId, Place, Sender, UnixMs, text};

const PLAIN_MESSAGE: u64 = 0;
const REPLY: u64 = 19;
const COMPONENT_USED: u64 = 3;

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum EventName {
    Ready,
    MessageCreate,
    InteractionCreate,
    MessageReactionAdd,
    MessageReactionRemove,
    #[default]
    #[serde(other)]
    Other,
}

/// A message, an interaction or a reaction.
#[derive(Default, Deserialize)]
pub struct Event {
    id: String,
    #[serde(rename = "type")]
    kind: u64,
    channel_id: String,
    guild_id: Option<String>,
    author: Option<User>,
    member: Member,
    user: Option<User>,
    user_id: String,
    webhook_id: Option<String>,

    content: String,
    mentions: Vec<User>,
    mention_roles: Vec<String>,
    attachments: Vec<File>,
    sticker_items: Vec<Named>,
    poll: Option<Named>,
    referenced_message: Option<Box<Event>>,
    message_snapshots: Vec<Snapshot>,

    token: String,
    data: Component,

    message_id: String,
    emoji: Named,
}

#[derive(Clone, Default, Deserialize)]
pub struct User {
    pub id: String,
    pub username: String,
    global_name: Option<String>,
    bot: bool,
}

#[derive(Default, Deserialize)]
struct Member {
    user: Option<User>,
}

#[derive(Default, Deserialize)]
struct File {
    content_type: String,
    url: String,
    filename: String,
}

#[derive(Default, Deserialize)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
struct Snapshot {
    message: Event,
}

#[derive(Default, Deserialize)]
struct Component {
    custom_id: String,
}

/// Fails only while it cannot be learnt whether the channel is a thread.
pub fn read(api: &Api, me: &str, name: EventName, mut event: Event) -> Result<Option<Inbound>, CallError> {
    let user = event.author.clone().or(event.member.user.take()).or(event.user.take());
    let user = user.unwrap_or_else(|| User { id: event.user_id.clone(), ..User::default() });
    if user.id.is_empty() || user.id == me || user.bot || event.webhook_id.is_some() {
        return Ok(None);
    }
    let is_private = event.guild_id.is_none();
    let (content, addressed) = match (name, event.kind) {
        (EventName::MessageCreate, PLAIN_MESSAGE | REPLY) => {
            event.take_own_role_for_us(api, me);
            let replied_to = event.referenced_message.as_ref().and_then(|message| message.author.as_ref());
            (event.message(me), is_private || event.mentions.iter().chain(replied_to).any(|user| user.id == me))
        }
        (EventName::InteractionCreate, COMPONENT_USED) => {
            let press = format!("{}/{}", escaped(&event.id), escaped(&event.token));
            let (_, data) = event.data.custom_id.split_once(' ').unwrap_or_default();
            (Content::Press { press, data: data.to_owned() }, true)
        }
        (EventName::MessageReactionAdd | EventName::MessageReactionRemove, _) => {
            let emoji = if name == EventName::MessageReactionAdd { &event.emoji.name } else { "" };
            (Content::Reaction { message: event.message_id, emoji: text::line(emoji, 64) }, false)
        }
        _ => return Ok(None),
    };
    let channel = event.channel_id;
    let (place, chat, thread) = if is_private {
        api.rooms.set(&user.id, channel);
        (Place::Private, user.id.clone(), None)
    } else {
        match api.parent(&channel) {
            Ok(parent) if !parent.is_empty() => (Place::Group, format!("#{parent}"), non_empty(&channel)),
            Err(error) if !error.is_refusal() => return Err(error),
            _ => (Place::Group, format!("#{channel}"), None),
        }
    };
    let address = Address { channel: ChannelId::Discord, chat, thread };
    let sender = Sender { name: user.name(), id: user.id };
    // An id's upper bits are the milliseconds since 2015.
    let sent = event.id.parse::<u64>().ok().and_then(|id| UnixMs::given((id >> 22) + 1_420_070_400_000));
    Ok(Some(Inbound {
        id: event.id,
        address,
        place,
        sender,
        addressed,
        group_name: String::new(),
        in_burst: !event.message_snapshots.is_empty(),
        sent,
        content,
    }))
}

impl Event {
    pub fn message(&self, me: &str) -> Content {
        let mut text = self.content.replace("<@!", "<@");
        if let Some(rest) = text.trim_start().strip_prefix(&format!("<@{me}>")).filter(|rest| !rest.trim().is_empty()) {
            text = rest.trim_start().to_owned();
        }
        let names: Vec<_> = self.mentions.iter().map(|user| (format!("<@{}>", user.id), user.name())).collect();
        text = with_names(&text, &names);
        let forwarded = self.message_snapshots.first().map(|snapshot| &snapshot.message);
        text.extend(forwarded.map(|message| format!("[Forwarded:] {}", message.content)));
        text.extend(self.sticker_items.iter().map(|sticker| format!("[Sticker: {}]", sticker.name)));
        if self.poll.is_some() && text.is_empty() {
            return Content::Unreadable("polls");
        }
        let files = [self].into_iter().chain(forwarded).flat_map(|message| &message.attachments);
        let files =
            files.map(|file| Attachment::new(AttachmentKind::of(&file.content_type), &file.url, &file.filename));
        let quoted = self.referenced_message.as_ref().and_then(|message| non_empty(&message.content));
        Content::said(&self.id, text, quoted, files.collect())
    }

    /// A mention of the bot's role becomes one of the bot.
    fn take_own_role_for_us(&mut self, api: &Api, me: &str) {
        let Some(guild) = self.guild_id.as_ref().filter(|_| !self.mention_roles.is_empty()) else { return };
        if let Some(role) = api.own_role(me, guild, &self.mention_roles).ok().filter(|role| !role.is_empty()) {
            self.content = self.content.replace(&format!("<@&{role}>"), &format!("<@{me}>"));
            self.mentions.push(User { id: me.to_owned(), username: "you".to_owned(), ..User::default() });
        }
    }
}

impl User {
    fn name(&self) -> String {
        text::line(self.global_name.as_ref().unwrap_or(&self.username), 64)
    }
}
