//! A room's event as the gateway's message.

use serde::Deserialize;

use super::encryption::files::EncryptedFile;
use crate::channel::http::escaped;
use crate::channel::json::non_empty;
use crate::channel::{Attachment, AttachmentKind, Content, Inbound, holds_secret};
use crate::types::{Address, ChannelId, Place, Sender, UnixMs, text};

pub const ENCRYPTED: &str = "m.room.encrypted";
pub const WITHOUT_KEY: &str = "what you sent, since your app did not send me its key";

#[derive(Default)]
pub struct Me {
    pub id: String,
    pub display_name: String,
}

#[derive(Default, Deserialize)]
pub struct Event {
    pub event_id: String,
    pub sender: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub state_key: String,
    pub origin_server_ts: u64,
    pub content: EventContent,
    pub unsigned: Unsigned,
}

#[derive(Default, Deserialize)]
pub struct Unsigned {
    pub prev_content: Option<Box<EventContent>>,
}

#[derive(Default, Deserialize)]
pub struct EventContent {
    msgtype: String,
    body: String,
    formatted_body: String,
    filename: Option<String>,
    url: String,
    file: Option<Box<EncryptedFile>>,
    geo_uri: String,
    #[serde(rename = "m.mentions")]
    mentions: Mentions,
    #[serde(rename = "m.relates_to")]
    pub relation: Relation,
    #[serde(rename = "m.new_content")]
    new_content: Option<Box<EventContent>>,

    pub session_id: String,
    pub ciphertext: String,

    pub membership: String,
    pub join_rule: String,
    pub history_visibility: String,
    pub rotation_period_ms: Option<u64>,
    pub rotation_period_msgs: Option<u64>,
}

#[derive(Default, Deserialize)]
struct Mentions {
    user_ids: Vec<String>,
}

#[derive(Default, Deserialize)]
pub struct Relation {
    rel_type: String,
    event_id: String,
    pub key: String,
    is_falling_back: bool,
    #[serde(rename = "m.in_reply_to")]
    in_reply_to: Option<Box<Relation>>,
}

/// A page of a room's history, or of an event's relations.
#[derive(Default, Deserialize)]
pub struct Page {
    pub chunk: Vec<Event>,
    pub end: Option<String>,
}

impl Relation {
    fn target(&self, kind: &str) -> Option<String> {
        non_empty(&self.event_id).filter(|_| self.rel_type == kind)
    }

    /// The event that this one answers or edits. In a thread, apps name the one before for those who know no threads.
    pub fn parent(&self) -> Option<String> {
        let answered = self.in_reply_to.as_ref().filter(|_| !self.is_falling_back);
        answered.and_then(|reply| non_empty(&reply.event_id)).or(self.target("m.replace"))
    }
}

/// `chat` is the room, or in private the person. `parent` is the event that it replies to or edits, or an empty one.
pub fn read(event: &Event, parent: &Event, (place, chat): (Place, &str), me: &Me) -> Option<Inbound> {
    let (id, sender, relation) = (non_empty(&event.event_id)?, non_empty(&event.sender)?, &event.content.relation);
    let is_edit = relation.rel_type == "m.replace" && event.kind != ENCRYPTED;
    let body = if is_edit { event.content.new_content.as_deref()? } else { &event.content };
    let thread = if is_edit { &parent.content.relation } else { relation }.target("m.thread");
    let is_mention = mentions(body, me);
    let mut addressed = place == Place::Private || parent.sender == me.id || is_mention;
    let content = match (event.kind.as_str(), body.msgtype.as_str()) {
        ("m.reaction", _) => {
            addressed = false;
            Content::Reaction { message: non_empty(&relation.event_id)?, emoji: text::line(&relation.key, 64) }
        }
        (ENCRYPTED, _) => Content::Unreadable(WITHOUT_KEY),
        ("m.sticker", _) => Content::Unreadable("stickers"),
        // Bots speak in notices, which are never to be answered. A deleted message has no type.
        (_, "m.notice" | "") => return None,
        (_, kind) => {
            let file = attachment(body);
            let has_caption = body.filename.as_ref().is_some_and(|name| *name != body.body);
            let words = if file.is_none() || has_caption { words(body) } else { "" };
            let called = without_call(words, me, is_mention);
            addressed |= called.is_some();
            let words = called.filter(|rest| !rest.is_empty()).unwrap_or(words);
            let text = match kind {
                // It is not run twice. One with a secret goes on, to be deleted.
                _ if is_edit && holds_secret(&words.replacen('!', "/", 1)) => words.to_owned(),
                _ if is_edit => format!("[Edited to read:]\n{words}"),
                "m.location" => format!("[A place: {}] {words}", body.geo_uri),
                _ => words.to_owned(),
            };
            let quoted = non_empty(self::words(&parent.content)).filter(|_| !is_edit);
            Content::said(&id, text, quoted, file.filter(|_| !is_edit).into_iter().collect())
        }
    };
    Some(Inbound {
        id,
        address: Address { channel: ChannelId::Matrix, chat: chat.to_owned(), thread },
        place,
        sender: Sender { name: local_part(&sender).to_owned(), id: sender },
        addressed,
        group_name: String::new(),
        in_burst: false,
        sent: UnixMs::given(event.origin_server_ts),
        content,
    })
}

fn local_part(id: &str) -> &str {
    id.trim_start_matches('@').split(':').next().unwrap_or_default()
}

/// Without the quotation with which a reply may begin. Its sender can forge that, so the original is fetched instead.
fn words(content: &EventContent) -> &str {
    let has_quotation = content.relation.in_reply_to.is_some() && content.body.starts_with("> ");
    content.body.split_once("\n\n").filter(|_| has_quotation).map_or(&content.body, |(_, words)| words)
}

fn mentions(content: &EventContent, me: &Me) -> bool {
    let links = content.formatted_body.rsplit("</mx-reply>").next().unwrap_or_default();
    content.mentions.user_ids.contains(&me.id)
        || words(content).contains(&me.id)
        || links.contains(&me.id)
        || links.replace('.', "%2E").contains(&escaped(&me.id))
}

/// What follows our name, if the words begin with it. Apps write a mention as the display name.
fn without_call<'a>(words: &'a str, me: &Me, is_mention: bool) -> Option<&'a str> {
    let after = |name: &str| {
        let (start, rest) = words.trim_start_matches('@').split_at_checked(name.len())?;
        let is_call = rest.starts_with([':', ',']) || (is_mention || words.starts_with('@')) && rest.starts_with(' ');
        (!name.is_empty() && start.eq_ignore_ascii_case(name) && is_call).then_some(rest)
    };
    // `@pea:elsewhere.org` is someone else.
    let is_other_id = |rest: &&str| words.starts_with('@') && rest.starts_with(':') && !rest.starts_with(": ");
    let names = [me.id.trim_start_matches('@'), &me.display_name, local_part(&me.id)];
    names.into_iter().find_map(after).filter(|rest| !is_other_id(rest)).map(|rest| rest[1..].trim())
}

fn attachment(content: &EventContent) -> Option<Attachment> {
    let kind = match content.msgtype.as_str() {
        "m.image" => AttachmentKind::Photo,
        "m.audio" => AttachmentKind::Speech,
        "m.video" => AttachmentKind::Video,
        "m.file" => AttachmentKind::Document,
        _ => return None,
    };
    let handle = content.file.as_ref().map_or(content.url.clone(), |file| file.handle());
    Some(Attachment::new(kind, &handle, content.filename.as_ref().unwrap_or(&content.body)))
}
