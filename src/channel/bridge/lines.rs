//! The lines of the protocol in docs/channels/bridge.md.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::channel::json::{self, non_empty};
use crate::channel::{Attachment, AttachmentKind, Content, Fault, Inbound, Post, http, markup};
use crate::config::channels::bridge::{GROUP, plain};
use crate::types::{Act, Address, ChannelId, Place, Sender, redact, text};

const LONGEST_TEXT: usize = 64 << 10;
const LONGEST_QUOTE: usize = 4 << 10;
const LONGEST_PATH: usize = 512;
const MOST_FILES: usize = 20;

/// A line that the program wrote.
#[derive(Default, Deserialize)]
pub struct Line {
    #[serde(rename = "type")]
    pub kind: Kind,
    /// Whatever it is, it goes back in the `ack`.
    pub id: Value,

    sender: String,
    name: Option<String>,
    pub proven: bool,
    pub listed_only: bool,
    group: Option<String>,
    thread: Option<String>,
    addressed: bool,
    text: String,
    quoted: String,
    files: Vec<File>,

    pub request: u64,
    error: Option<Outcome>,
    seconds: Option<f64>,
    why: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Ready,
    Down,
    Note,
    Result,
    Message,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Later,
    Refused,
    #[serde(other)]
    Unknown,
}

#[derive(Default, Deserialize)]
struct File {
    path: String,
    name: Option<String>,
    #[serde(rename = "type")]
    media_type: String,
}

/// Why a message is left out.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("its `{0}` is unusable")]
    Field(&'static str),
    #[error("{0} is not proven, and not in allow_from")]
    NotListed(String),
}

impl Line {
    pub fn inbound(&self, channel: ChannelId) -> Result<Inbound, Rejection> {
        let checked = |id: &str, field| plain(id).map(str::to_owned).ok_or(Rejection::Field(field));
        let id = checked(self.id.as_str().unwrap_or_default(), "id")?;
        let group = self.group.as_ref().map(|id| checked(id, "group")).transpose()?;
        let thread = self.thread.as_ref().map(|id| checked(id, "thread")).transpose()?;
        let is_marked = self.sender.starts_with([GROUP, Sender::UNPROVEN]);
        let sender = checked(if is_marked { "" } else { &self.sender }, "sender")?;
        let name = text::line(self.name.as_ref().unwrap_or(&sender), 100);
        let sender = if self.proven { sender } else { format!("{}{sender}", Sender::UNPROVEN) };
        if self.files.len() > MOST_FILES || self.files.iter().any(|it| !(1..=LONGEST_PATH).contains(&it.path.len())) {
            return Err(Rejection::Field("files"));
        }
        let file = |it: &File| {
            Attachment::new(AttachmentKind::of(&it.media_type), &it.path, it.name.as_ref().unwrap_or(&it.path))
        };
        let content = if self.text.trim().is_empty() && self.files.is_empty() {
            Content::Unreadable("messages of that kind")
        } else {
            let quoted = non_empty(&text::clip(&self.quoted, LONGEST_QUOTE));
            Content::said(&id, text::clip(&self.text, LONGEST_TEXT), quoted, self.files.iter().map(file).collect())
        };
        let (place, chat) = group.map_or((Place::Private, sender.clone()), |id| (Place::Group, format!("{GROUP}{id}")));
        Ok(Inbound {
            id,
            address: Address { channel, chat, thread },
            addressed: place == Place::Private || self.addressed,
            group_name: String::new(),
            in_burst: false,
            sent: None,
            place,
            sender: Sender { id: sender, name },
            content,
        })
    }

    /// What a `result` says. An error that is not known must not pass for one that surely had no effect.
    pub fn outcome(&self) -> Result<Option<String>, Fault> {
        match (&self.error, self.seconds) {
            (None, _) => Ok(self.id.as_str().and_then(plain).map(str::to_owned)),
            (Some(Outcome::Later), Some(seconds)) => Err(Fault::Wait(http::seconds(seconds))),
            (Some(Outcome::Later), None) => Err(Fault::Unavailable(self.why())),
            (Some(Outcome::Refused), _) => Err(Fault::Refused(self.why())),
            (Some(Outcome::Unknown), _) => Err(Fault::Doubtful(self.why())),
        }
    }

    pub fn why(&self) -> String {
        text::line(&redact::scrub(self.why.as_deref().unwrap_or("the bridge gave no reason")), 300)
    }
}

/// A request about a chat, which is named as the program names it.
pub fn request(to: &Address, fields: &Value) -> Value {
    let group = to.chat.strip_prefix(GROUP);
    let person = group.is_none().then(|| to.chat.trim_start_matches(Sender::UNPROVEN));
    json::object(&[&json!({"group": group, "to": person, "thread": to.thread}), fields])
}

pub fn post(to: &Address, post: &Post) -> Value {
    let (text, html) = (markup::plain(&post.text), &post.text);
    let fields = match &post.act {
        Act::Say { reply_to, .. } => json!({"type": "send", "reply_to": reply_to, "text": text, "html": html}),
        Act::File { .. } => json!({"type": "send", "text": text, "html": html}),
        Act::Edit(id) => json!({"type": "edit", "message": id, "text": text, "html": html}),
        Act::Delete(id) => json!({"type": "delete", "message": id}),
        Act::React { message, emoji } => json!({"type": "react", "message": message, "emoji": emoji}),
        Act::Poll { question, options, multiple } => {
            json!({"type": "poll", "question": question, "options": options, "multiple": multiple})
        }
    };
    // As text, since JavaScript would round the number.
    request(to, &json::object(&[&fields, &json!({"key": post.key.to_string()})]))
}
