//! The gateway's posts as a room's events, and files in both directions.

use std::io::Read;

use serde_json::{Value, json};

use super::api::{self, Api, PUT, foreign, list, optional, text};
use crate::channel::markup::{self, Document, Markup};
use crate::channel::rest::{Call, escaped};
use crate::channel::{Fault, Post};
use crate::net::{Body, Cancel, Method};
use crate::types::{Act, FileForm, Format, OpenFile};

/// An event has 65,536 bytes, and an edit holds its text four times: plain and as HTML, twice over.
pub const MARKUP: Markup = Markup { limit: 12_000, size, write: Document::html };

/// As JSON, and with the room that line breaks and `@room` will take.
fn size(html: &str) -> usize {
    Value::from(html).to_string().len() + 3 * html.matches(['\n', '@']).count()
}

/// Gives the id of the message, if it made one.
pub fn send(api: &Api, room: &str, thread: Option<&str>, post: &Post) -> Result<Option<String>, Fault> {
    let key = post.key.to_string();
    let put = |kind: &str, content: &Value| api.call(PUT, &["rooms", room, "send", kind, &key], content);
    let redact = |event: &str| api.call(PUT, &["rooms", room, "redact", event, &format!("{key}{event}")], &json!({}));
    let (mut content, reply_to) = match &post.act {
        // Notices ring no phone.
        Act::Say { reply_to, silent } => (words(&post.text, if *silent { "m.notice" } else { "m.text" }), reply_to),
        Act::File { form, .. } => (upload(api, post.file.as_ref(), *form)?, &None),
        Act::Edit(event) => {
            let mut content = words(&post.text, "m.text");
            content["m.new_content"] = content.clone();
            content["m.relates_to"] = json!({"rel_type": "m.replace", "event_id": event});
            return put("m.room.message", &content).map(|_| None);
        }
        Act::Delete(event) => return redact(event).map(|_| None),
        Act::React { message, emoji } => {
            let path = format!("client/v1/rooms/{}/relations/{}/m.annotation", escaped(room), escaped(message));
            let (me, all) = (api.user()?, api::read(api.open(Method::Get, &path, &|| None, &api.closed)?)?);
            let mut is_there = emoji.is_empty();
            for ours in list(&all["chunk"]).iter().filter(|reaction| reaction["sender"] == me.as_str()) {
                match ours["content"]["m.relates_to"]["key"] == emoji.as_str() {
                    true => is_there = true,
                    false => drop(redact(text(&ours["event_id"]))?),
                }
            }
            let relation = json!({"rel_type": "m.annotation", "event_id": message, "key": emoji});
            return if is_there {
                Ok(None)
            } else {
                put("m.reaction", &json!({"m.relates_to": relation})).map(|_| None)
            };
        }
        Act::Poll { .. } => return Err(Fault::Refused("I cannot make polls on Matrix.".to_owned())),
    };
    if let Some(event) = reply_to.as_deref().filter(|id| id.starts_with('$')).or(thread) {
        content["m.relates_to"] = match thread {
            Some(root) => json!({"rel_type": "m.thread", "event_id": root, "is_falling_back": event == root}),
            None => json!({}),
        };
        content["m.relates_to"]["m.in_reply_to"] = json!({"event_id": event});
    }
    Ok(put("m.room.message", &content)?["event_id"].as_str().map(str::to_owned))
}

fn words(html: &str, kind: &str) -> Value {
    let mut formatted = String::new();
    for piece in html.split_inclusive("</pre>") {
        let (prose, code) = piece.split_at(piece.find("<pre>").unwrap_or(piece.len()));
        formatted.extend([&prose.replace('\n', "<br>"), code]);
    }
    let mut content = message(kind, &markup::plain(html));
    content["format"] = "org.matrix.custom.html".into();
    content["formatted_body"] = formatted.into();
    // Asks apps not to have a link fetched, by which a fooled model could leak data with nobody clicking.
    content["com.beeper.linkpreviews"] = json!([]);
    content
}

/// An empty `m.mentions` alerts nobody. Older servers look for `@room` in the body, so an invisible sign breaks that.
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

fn upload(api: &Api, file: Option<&OpenFile>, form: FileForm) -> Result<Value, Fault> {
    let file = file.ok_or(Fault::Refused("The file is gone.".to_owned()))?;
    let (path, mime) = (format!("media/v3/upload?filename={}", escaped(&file.name)), file.format.mime());
    let body = || Some((Body::file(file), mime.to_owned()));
    // A server hangs up on a file that is too large, which would look like an outage for ever.
    let limits = optional(api.open(Method::Get, "client/v1/media/config", &|| None, &api.closed).and_then(api::read))?;
    if let Some(most) = limits["m.upload.size"].as_u64().filter(|most| file.size > *most) {
        return Err(Fault::Refused(format!("The homeserver takes no file over {} KB.", most / 1024)));
    }
    let stored = api::read(api.open(Method::Post, &path, &body, &api.closed)?)?;
    let kind = match file.format {
        _ if form == FileForm::Document => "m.file",
        format if format.is_picture() => "m.image",
        Format::Ogg | Format::Mp3 => "m.audio",
        Format::Mp4 => "m.video",
        _ => "m.file",
    };
    let mut content = message(kind, &file.name);
    content["url"] = stored["content_uri"].as_str().ok_or_else(foreign)?.into();
    content["info"] = json!({"mimetype": mime, "size": file.size});
    Ok(content)
}

/// Always from our own homeserver, whichever server the address names.
pub fn download(api: &Api, address: &str, cancel: &Cancel) -> Result<Box<dyn Read>, Fault> {
    let parts = address.strip_prefix("mxc://").and_then(|rest| rest.split_once('/'));
    let (server, id) = parts.ok_or(Fault::Refused("the file is encrypted, or has no Matrix address".to_owned()))?;
    let open = |root| api.open(Method::Get, &format!("{root}/{}/{}", escaped(server), escaped(id)), &|| None, cancel);
    let mut response = match open("client/v1/media/download") {
        Err(Fault::Refused(why)) if why.contains("M_UNRECOGNIZED") => open("media/v3/download")?,
        response => response?,
    };
    // Large homeservers keep their files elsewhere. The token does not go there.
    if let Some(elsewhere) = response.header("location").filter(|_| response.status >= 300).map(str::to_owned) {
        response = Call::new(Method::Get, &elsewhere, "").send(&api.client, cancel)?;
    }
    match response.status {
        200 => Ok(Box::new(response)),
        status => Err(Fault::Refused(format!("the homeserver's file store answered HTTP {status}"))),
    }
}
