//! The gateway's posts as a room's events, and files in both directions.

use std::io::Read;

use serde_json::{Value, json};

use super::Matrix;
use super::api::{self, Api, Reply, foreign, optional};
use super::encryption::files::{FileKey, decrypting};
use super::event::{ENCRYPTED, Page};
use crate::channel::http::{self, Call, PUT, escaped};
use crate::channel::markup::{self, Document, Markup};
use crate::channel::{CallError, Post, json};
use crate::net::{Body, Cancel, Method};
use crate::types::{Act, FileForm, Format, OpenFile};

/// An event has 65,536 bytes, and an edit holds its text four times: plain and as HTML, twice over. Encryption adds
/// a third.
pub const MARKUP: Markup = Markup { limit: 11_000, size, write: Document::html };

/// As JSON, and with the room that line breaks and `@room` will take.
fn size(html: &str) -> usize {
    Value::from(links_as_code(html)).to_string().len() + 3 * html.matches(['\n', '@']).count()
}

impl Matrix {
    /// Gives the id of the message, if it made one.
    pub(super) fn send_to(&self, room: &str, thread: Option<&str>, post: &Post) -> Result<Option<String>, CallError> {
        let (api, key) = (&*self.api, post.key.to_string());
        let redact =
            |event: &str| api.call(PUT, &["rooms", room, "redact", event, &format!("{key}{event}")], &json!({}));
        let (content, reply_to) = match &post.act {
            // Notices ring no phone.
            Act::Say { reply_to, silent } => (words(&post.text, if *silent { "m.notice" } else { "m.text" }), reply_to),
            Act::File { form, .. } => (upload(api, post.file.as_ref(), *form, self.is_encrypted(room)?)?, &None),
            Act::Edit(event) => {
                let content = words(&post.text, "m.text");
                let edit =
                    json!({"m.new_content": content, "m.relates_to": {"rel_type": "m.replace", "event_id": event}});
                return self.put_message(room, &key, &json::object(&[&content, &edit])).map(|_| None);
            }
            Act::Delete(event) => return redact(event).map(|_| None),
            Act::React { message, emoji } => {
                let path = format!("client/v1/rooms/{}/relations/{}/m.annotation", escaped(room), escaped(message));
                let (me, all): (_, Page) = (api.user()?, json::read(&api.get(&path)?));
                let mut is_there = emoji.is_empty();
                for ours in all.chunk.iter().filter(|reaction| reaction.sender == me) {
                    match ours.content.relation.key == *emoji {
                        true => is_there = true,
                        false => drop(redact(&ours.event_id)?),
                    }
                }
                let relation = json!({"rel_type": "m.annotation", "event_id": message, "key": emoji});
                return if is_there {
                    Ok(None)
                } else {
                    // All of it is a relation, and those are never encrypted.
                    api.call(PUT, &["rooms", room, "send", "m.reaction", &key], &json!({"m.relates_to": relation}))
                        .map(|_| None)
                };
            }
            Act::Poll { .. } => return Err(CallError::refused("I cannot make polls on Matrix.")),
        };
        let relation = reply_to.as_deref().filter(|id| id.starts_with('$')).or(thread).map(|event| {
            let in_thread =
                thread.map(|root| json!({"rel_type": "m.thread", "event_id": root, "is_falling_back": event == root}));
            json::object(&[&in_thread.into(), &json!({"m.in_reply_to": {"event_id": event}})])
        });
        Ok(self.put_message(room, &key, &json::object(&[&content, &json!({"m.relates_to": relation})]))?.event_id)
    }

    /// Encrypted, if the room is. `key` is the transaction's id.
    pub(super) fn put_message(&self, room: &str, key: &str, content: &Value) -> Result<Reply, CallError> {
        match self.is_encrypted(room)? {
            true => {
                self.api.call(PUT, &["rooms", room, "send", ENCRYPTED, key], &self.encryption.encrypt(room, content)?)
            }
            false => self.api.call(PUT, &["rooms", room, "send", "m.room.message", key], content),
        }
    }
}

fn words(html: &str, kind: &str) -> Value {
    let mut formatted = String::new();
    for piece in links_as_code(html).split_inclusive("</pre>") {
        let (prose, code) = piece.split_at(piece.find("<pre>").unwrap_or(piece.len()));
        formatted.extend([&prose.replace('\n', "<br>"), code]);
    }
    // Asks apps not to have a link fetched, by which a fooled model could leak data with nobody clicking.
    let format =
        json!({"format": "org.matrix.custom.html", "formatted_body": formatted, "com.beeper.linkpreviews": []});
    json::object(&[&message(kind, &markup::plain(html)), &format])
}

/// Element previews no link that is marked as code, whatever the room's settings.
fn links_as_code(html: &str) -> String {
    let (mut marked, mut depth) = (String::new(), 0);
    for piece in html.split_inclusive('>') {
        let (text, tag) = piece.split_at(piece.find('<').unwrap_or(piece.len()));
        for spaced in text.split_inclusive(char::is_whitespace) {
            let (word, space) = spaced.split_at(spaced.trim_end().len());
            match markup::addresses(word).into_iter().find(|(_, url)| !url.is_empty()) {
                _ if depth > 0 || !markup::could_be_address(word) => marked += spaced,
                Some((_, url)) => marked.extend(["<code><a href=\"", url, "\">", word, "</a></code>", space]),
                None => marked.extend(["<code>", word, "</code>", space]),
            }
        }
        let is_any = |starts: [&str; 3]| i32::from(starts.iter().any(|start| tag.starts_with(start)));
        depth += is_any(["<a ", "<code", "<pre"]) - is_any(["</a>", "</code", "</pre"]);
        marked.extend([
            if tag.starts_with("<a ") { "<code>" } else { "" },
            tag,
            if tag == "</a>" { "</code>" } else { "" },
        ]);
    }
    marked
}

/// An empty `m.mentions` alerts nobody. Bridges look for `@room` in the body, so an invisible sign breaks that.
fn message(kind: &str, body: &str) -> Value {
    let mut safe = String::new();
    for piece in body.split_inclusive('@') {
        if safe.ends_with('@') && piece.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("room")) {
            safe.push('\u{2060}');
        }
        safe += piece;
    }
    json!({"msgtype": kind, "body": safe, "m.mentions": {}})
}

fn upload(api: &Api, file: Option<&OpenFile>, form: FileForm, is_secret: bool) -> Result<Value, CallError> {
    let file = file.ok_or(CallError::refused("The file is gone."))?;
    let (key, mime) = (is_secret.then(FileKey::random).transpose()?, file.format.mime());
    let (query, body, shown_as) = match &key {
        Some(key) => (String::new(), key.encrypting(file), "application/octet-stream"),
        None => (format!("?filename={}", escaped(&file.name)), Body::file(file), mime),
    };
    // A server may hang up on a file that is too large, which would look like an outage for ever.
    let limits: Reply = json::read(&optional(api.get("client/v1/media/config"))?);
    if let Some(most) = limits.upload_size.filter(|most| file.size > *most) {
        return Err(CallError::refused(&format!("The homeserver takes no file over {} KB.", most / 1024)));
    }
    let (path, body) = (format!("media/v3/upload{query}"), Some((body, shown_as.to_owned())));
    let stored = api::read(api.open(Method::Post, &path, body, &api.closed)?)?;
    let url = json::read::<Reply>(&stored).content_uri.ok_or_else(foreign)?;
    let kind = match file.format {
        _ if form == FileForm::Document => "m.file",
        format if format.is_picture() => "m.image",
        Format::Ogg | Format::Mp3 => "m.audio",
        Format::Mp4 => "m.video",
        _ => "m.file",
    };
    let place = key.map_or_else(|| json!({"url": url}), |key| json!({"file": key.describe(&url)}));
    Ok(json::object(&[&message(kind, &file.name), &place, &json!({"info": {"mimetype": mime, "size": file.size}})]))
}

pub fn download(api: &Api, handle: &str, cancel: &Cancel) -> Result<Box<dyn Read>, CallError> {
    let Some((address, secrets)) = handle.split_once(' ') else { return fetch(api, handle, cancel) };
    decrypting(fetch(api, address, cancel)?, secrets).ok_or(CallError::refused("the file came without a usable key"))
}

/// Always from our own homeserver, whichever server the address names.
fn fetch(api: &Api, address: &str, cancel: &Cancel) -> Result<Box<dyn Read>, CallError> {
    let parts = address.strip_prefix("mxc://").and_then(|rest| rest.split_once('/'));
    let (server, id) = parts.ok_or(CallError::refused("the file has no Matrix address"))?;
    let path = format!("client/v1/media/download/{}/{}", escaped(server), escaped(id));
    let response = api.open(Method::Get, &path, None, cancel)?;
    match (response.status, response.header("location")) {
        (200, _) => Ok(Box::new(response)),
        // Large homeservers keep their files elsewhere. The token does not go there.
        (300..400, Some(elsewhere)) => {
            let response = Call::new(Method::Get, elsewhere, "").send(&api.client, cancel)?;
            Ok(http::file(response, "the homeserver's file store does not give it out")?)
        }
        _ => Err(api::refusal(response)),
    }
}
