//! Feishu's events as the gateway's messages.

use serde::Deserialize;

use super::api::{Api, Stored};
use crate::channel::http::escaped;
use crate::channel::json::{self, non_empty};
use crate::channel::mentions::with_names;
use crate::channel::{Attachment, AttachmentKind, Content, Inbound};
use crate::types::{Address, ChannelId, Place, Sender, UnixMs, text};

#[derive(Default, Deserialize)]
pub struct Payload {
    header: Header,
    event: Event,
}

#[derive(Default, Deserialize)]
struct Header {
    event_type: String,
    event_id: String,
    app_id: String,
}

/// A message, or a press.
#[derive(Default, Deserialize)]
struct Event {
    sender: Author,
    message: Message,
    operator: UserId,
    action: Action,
    context: Context,
}

#[derive(Default, Deserialize)]
struct Author {
    sender_type: String,
    sender_id: UserId,
}

#[derive(Default, Deserialize)]
struct UserId {
    open_id: String,
}

#[derive(Default, Deserialize)]
pub struct Message {
    message_id: String,
    chat_id: String,
    chat_type: String,
    root_id: String,
    parent_id: String,
    thread_id: String,
    message_type: String,
    /// In milliseconds.
    create_time: String,
    /// The JSON of an `Element`.
    content: String,
    mentions: Vec<Mention>,
}

#[derive(Default, Deserialize)]
struct Mention {
    key: String,
    name: String,
    id: UserId,
}

#[derive(Default, Deserialize)]
struct Action {
    value: ButtonValue,
}

/// What we put in a button. A press does not say whether its chat is private, so the button names whom it was sent to.
#[derive(Default, Deserialize, serde::Serialize)]
pub struct ButtonValue {
    pub data: String,
    pub chat: String,
    pub thread: String,
}

#[derive(Default, Deserialize)]
struct Context {
    open_chat_id: String,
}

/// A message's content. That of a post is paragraphs of the elements that other kinds have one of.
#[derive(Default, Deserialize)]
pub struct Element {
    pub tag: String,
    pub text: String,
    user_id: String,
    href: String,
    image_key: String,
    file_key: String,
    file_name: Option<String>,
    title: String,
    pub content: Vec<Vec<Element>>,
}

#[derive(Default, Deserialize)]
struct Contact {
    user: Named,
}

#[derive(Default, Deserialize)]
struct Named {
    name: String,
}

pub fn read(api: &Api, me: &str, Payload { header, event }: &Payload) -> Option<Inbound> {
    let (id, user, group, thread, content, addressed) = match header.event_type.as_str() {
        "im.message.receive_v1" if event.sender.sender_type == "user" => {
            let message = &event.message;
            let group = (message.chat_type != "p2p").then_some(&message.chat_id);
            // A topic is answered through its first message.
            let root = if message.root_id.is_empty() { &message.message_id } else { &message.root_id };
            let thread = if group.is_some() && !message.thread_id.is_empty() { root } else { "" };
            let parent = non_empty(&message.parent_id).and_then(|id| api.message(&id).ok()).unwrap_or_default();
            let is_named = message.mentions.iter().any(|mention| mention.id.open_id == me);
            let addressed =
                group.is_none() || is_named || non_empty(&parent.sender.id).as_ref() == Some(&header.app_id);
            // Feishu may give a repeat a new event id.
            (
                &message.message_id,
                &event.sender.sender_id.open_id,
                group,
                thread,
                content(message, &parent, me),
                addressed,
            )
        }
        "card.action.trigger" => {
            let (user, value) = (&event.operator.open_id, &event.action.value);
            let group = (value.chat != *user).then_some(&event.context.open_chat_id);
            let press = Content::Press { press: String::new(), data: value.data.clone() };
            (&header.event_id, user, group, value.thread.as_str(), press, true)
        }
        _ => return None,
    };
    let (place, chat) = group.map_or((Place::Private, user), |group| (Place::Group, group));
    let address = Address { channel: ChannelId::Feishu, chat: non_empty(chat)?, thread: non_empty(thread) };
    api.chats.set(id, chat);
    let sender = Sender { id: non_empty(user)?, name: user_name(api, user) };
    Some(Inbound {
        id: id.clone(),
        address,
        place,
        sender,
        addressed,
        group_name: String::new(),
        in_burst: false,
        sent: event.message.create_time.parse().ok().and_then(UnixMs::given),
        content,
    })
}

pub(super) fn content(message: &Message, parent: &Stored, me: &str) -> Content {
    let (text, files) = parts(&message.message_id, &message.message_type, &message.content);
    let ours = message.mentions.iter().find(|mention| mention.id.open_id == me);
    // "@_user_1" also begins "@_user_10".
    let rest = ours.and_then(|ours| text.strip_prefix(&ours.key));
    let rest = rest.filter(|rest| !rest.is_empty() && !rest.starts_with(|c: char| c.is_ascii_digit()));
    let names: Vec<_> = message.mentions.iter().map(|it| (it.key.clone(), text::line(&it.name, 64))).collect();
    let text = with_names(rest.unwrap_or(&text).trim_start(), &names);
    if text.is_empty() && files.is_empty() {
        return Content::Unreadable("stickers, cards and the like");
    }
    let (quoted, _) = parts("", &parent.msg_type, &parent.body.content);
    Content::said(&message.message_id, text, non_empty(&quoted), files)
}

/// A message's words and files.
fn parts(id: &str, kind: &str, content: &str) -> (String, Vec<Attachment>) {
    let content: Element = json::parse(content.as_bytes());
    let (mut text, mut files) = (String::new(), Vec::new());
    let mut take = |kind: &str, element: &Element, text: &mut String| {
        let (kind, unnamed) = match kind {
            "text" | "md" => return text.push_str(&element.text),
            "at" => return text.push_str(&element.user_id),
            "a" => return text.extend([&element.text, " (", &element.href, ")"]),
            "code_block" => return text.extend(["```\n", element.text.trim_end(), "\n```"]),
            "image" | "img" => (AttachmentKind::Photo, "photo.jpg"),
            "audio" => (AttachmentKind::Speech, "voice.ogg"),
            "media" => (AttachmentKind::Video, "video.mp4"),
            "file" => (AttachmentKind::Document, "file"),
            _ => return,
        };
        let (key, class) =
            if kind == AttachmentKind::Photo { (&element.image_key, "image") } else { (&element.file_key, "file") };
        let handle = format!("{}/resources/{}?type={class}", escaped(id), escaped(key));
        files.push(Attachment::new(kind, &handle, element.file_name.as_deref().unwrap_or(unnamed)));
    };
    if kind == "post" {
        text += &content.title;
        for paragraph in &content.content {
            text.push('\n');
            paragraph.iter().for_each(|element| take(&element.tag, element, &mut text));
        }
    } else {
        take(kind, &content, &mut text);
    }
    (text.trim().to_owned(), files)
}

/// The id, unless the app may read names.
fn user_name(api: &Api, user: &str) -> String {
    let fetch = || match api.get(&format!("contact/v3/users/{}", escaped(user))) {
        Err(error) if error.is_refusal() => Ok(String::new()),
        found => Ok(text::line(&found?.data::<Contact>().user.name, 64)),
    };
    api.names.get_or_fetch(user, &fetch).ok().filter(|name| !name.is_empty()).unwrap_or_else(|| user.to_owned())
}
