//! The lines of the protocol in docs/channels/bridge.md.

use serde_json::{Value, json};

use crate::channel::{Attachment, AttachmentKind, Content, Extras, Fault, Inbound, Post};
use crate::channel::{markup, rest};
use crate::config::channels::bridge::{GROUP, plain};
use crate::types::{Act, Address, ChannelId, Place, Sender, redact, text};

const LONGEST_TEXT: usize = 64 << 10;
const LONGEST_QUOTE: usize = 4 << 10;
const LONGEST_PATH: usize = 512;
const MOST_FILES: usize = 20;

/// Null if it is no JSON. A program that cuts a text can leave half a character, which must not cost the message.
pub fn parse(mut line: Vec<u8>) -> Value {
    let is_first_half = |line: &[u8], at: usize| match line.get(at..at + 6)? {
        [b'\\', b'u', b'd' | b'D', digit, ..] if *digit >= b'8' => Some(digit.to_ascii_lowercase() < b'c'),
        _ => None,
    };
    let mut at = 0;
    while let Some(byte) = line.get(at) {
        at += match (is_first_half(&line, at), is_first_half(&line, at + 6)) {
            (Some(true), Some(false)) => 12,
            (Some(_), _) => {
                line[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            (None, _) => 1 + usize::from(*byte == b'\\'),
        };
    }
    serde_json::from_str(&String::from_utf8_lossy(&line)).unwrap_or_default()
}

/// A `message`, or the name of the field that is wrong in it.
pub fn inbound(channel: ChannelId, line: &Value) -> Result<Inbound, &'static str> {
    let optional = |key: &'static str| match &line[key] {
        Value::Null => Ok(None),
        id => id.as_str().and_then(plain).map(|id| Some(id.to_owned())).ok_or(key),
    };
    let words = |of: &Value, bytes| text::clip(of.as_str().unwrap_or_default(), bytes);
    let (id, group) = (optional("id")?.ok_or("id")?, optional("group")?);
    let sender = optional("sender")?.filter(|id| !id.starts_with([GROUP, Sender::UNPROVEN])).ok_or("sender")?;
    let name = text::line(line["name"].as_str().unwrap_or(&sender), 100);
    let sender = if line["proven"] == true { sender } else { format!("{}{sender}", Sender::UNPROVEN) };
    let mut files = Vec::new();
    for file in line["files"].as_array().into_iter().flatten() {
        let path = file["path"].as_str().filter(|path| path.len() <= LONGEST_PATH && files.len() < MOST_FILES);
        let handle = path.ok_or("files")?.to_owned();
        let name = text::line(file["name"].as_str().unwrap_or(&handle), 255);
        files.push(Attachment { kind: AttachmentKind::of(file["type"].as_str().unwrap_or_default()), handle, name });
    }
    let text = words(&line["text"], LONGEST_TEXT);
    let content = if text.trim().is_empty() && files.is_empty() {
        Content::Unreadable("messages of that kind")
    } else {
        let quoted = Some(words(&line["quoted"], LONGEST_QUOTE)).filter(|quoted| !quoted.is_empty());
        Content::Text { text, quoted, extras: Extras { message: Some(id.clone()), album: None, files } }
    };
    let (place, chat) = group.map_or((Place::Private, sender.clone()), |id| (Place::Group, format!("{GROUP}{id}")));
    Ok(Inbound {
        id,
        address: Address { channel, chat, thread: optional("thread")? },
        addressed: place == Place::Private || line["addressed"] == true,
        place,
        sender: Sender { id: sender, name },
        content,
    })
}

/// A request about a chat, which is named as the program names it.
pub fn addressed(kind: &str, to: &Address) -> Value {
    let mut request = json!({ "type": kind });
    match to.chat.strip_prefix(GROUP) {
        Some(group) => request["group"] = group.into(),
        None => request["to"] = to.chat.trim_start_matches(Sender::UNPROVEN).into(),
    }
    if let Some(thread) = &to.thread {
        request["thread"] = thread.as_str().into();
    }
    request
}

pub fn post(to: &Address, post: &Post) -> Value {
    let (kind, field) = match &post.act {
        Act::Say { reply_to, .. } => ("send", reply_to.as_ref().map(|id| ("reply_to", id))),
        Act::File { .. } => ("send", None),
        Act::Edit(id) => ("edit", Some(("message", id))),
        Act::Delete(id) => ("delete", Some(("message", id))),
        Act::React { message, .. } => ("react", Some(("message", message))),
        Act::Poll { question, .. } => ("poll", Some(("question", question))),
    };
    let mut request = addressed(kind, to);
    // As text, since JavaScript would round the number.
    request["key"] = post.key.to_string().into();
    if let Some((key, value)) = field {
        request[key] = value.as_str().into();
    }
    match &post.act {
        Act::Delete(_) => {}
        Act::React { emoji, .. } => request["emoji"] = emoji.as_str().into(),
        Act::Poll { options, multiple, .. } => {
            (request["options"], request["multiple"]) = (json!(options), json!(multiple));
        }
        _ => (request["text"], request["html"]) = (markup::plain(&post.text).into(), post.text.as_str().into()),
    }
    request
}

/// What a `result` says. An error that is not known must not pass for one that surely had no effect.
pub fn outcome(line: &Value) -> Result<Option<String>, Fault> {
    match (line["error"].as_str(), line["seconds"].as_f64()) {
        _ if line["error"].is_null() => Ok(line["id"].as_str().and_then(plain).map(str::to_owned)),
        (Some("later"), Some(seconds)) => Err(Fault::Wait(rest::seconds(seconds))),
        (Some("later"), None) => Err(Fault::Unavailable(why(line))),
        (Some("refused"), _) => Err(Fault::Refused(why(line))),
        _ => Err(Fault::Doubtful(why(line))),
    }
}

pub fn why(line: &Value) -> String {
    text::line(&redact::scrub(line["why"].as_str().unwrap_or("the bridge gave no reason")), 300)
}
