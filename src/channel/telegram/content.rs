//! What a message holds besides its words: a file, or something that can be put into words.

use serde_json::Value;

use crate::channel::{Attachment, AttachmentKind};
use crate::types::text;

/// Models scale a larger picture down, so its bytes would be sent for nothing.
const LONGEST_SIDE: u64 = 1600;

/// Each field that holds a file, and the name for one that has none. An animation is also a document.
const FILES: [(&str, AttachmentKind, &str); 7] = [
    ("photo", AttachmentKind::Photo, "photo.jpg"),
    ("voice", AttachmentKind::Speech, "voice.ogg"),
    ("audio", AttachmentKind::Speech, "audio.mp3"),
    ("video_note", AttachmentKind::Speech, "video-note.mp4"),
    ("video", AttachmentKind::Video, "video.mp4"),
    ("animation", AttachmentKind::Video, "animation.mp4"),
    ("document", AttachmentKind::Document, "file"),
];

/// What a bot gets too little of to read, by its field.
const UNREADABLE: [(&str, &str); 3] = [("game", "games"), ("story", "stories"), ("paid_media", "paid media")];

pub fn attachment(message: &Value) -> Option<Attachment> {
    let (field, kind, unnamed) = FILES.iter().find(|(field, ..)| message.get(field).is_some())?;
    let file = match &message[field] {
        // A photo's sizes, from the smallest.
        Value::Array(sizes) => {
            let fits = |size: &&Value| size["width"].as_u64().max(size["height"].as_u64()) <= Some(LONGEST_SIDE);
            sizes.iter().rfind(fits).or(sizes.first())?
        }
        file => file,
    };
    Some(Attachment {
        kind: *kind,
        handle: file["file_id"].as_str()?.to_owned(),
        name: text::line(file["file_name"].as_str().unwrap_or(unnamed), 255),
    })
}

/// A sticker, place, contact, poll, checklist or throw of dice, as one line in brackets.
pub fn described(message: &Value) -> Option<String> {
    let list = |items: &Value| items.as_array().into_iter().flatten().map(|item| words(item, &["text"])).collect();
    let question = |asked: String, items: Vec<String>| format!("{asked} ({})", items.join(" / "));
    let (label, details) = if let Some(sticker) = message.get("sticker") {
        ("Sticker", words(sticker, &["emoji"]))
    } else if let Some(place) = message.get("location") {
        let point = format!("latitude {}, longitude {}", place["latitude"], place["longitude"]);
        let label = if place.get("live_period").is_some() { "Live location, as first shared" } else { "Location" };
        (label, format!("{point} {}", words(&message["venue"], &["title", "address"])))
    } else if let Some(contact) = message.get("contact") {
        ("Contact", words(contact, &["first_name", "last_name", "phone_number"]))
    } else if let Some(poll) = message.get("poll") {
        ("Poll", question(words(poll, &["question"]), list(&poll["options"])))
    } else if let Some(checklist) = message.get("checklist") {
        ("Checklist", question(words(checklist, &["title"]), list(&checklist["tasks"])))
    } else {
        let dice = message.get("dice")?;
        ("Dice", format!("{} shows {}", words(dice, &["emoji"]), dice["value"]))
    };
    Some(format!("[{label}: {}]", text::line(&details, 4000)))
}

/// Its name in the plural.
pub fn unreadable(message: &Value) -> Option<&'static str> {
    UNREADABLE.iter().find(|(field, _)| message.get(field).is_some()).map(|(_, name)| *name)
}

/// The emoji of a list of reactions.
pub fn reactions(list: &Value) -> String {
    let emoji = list.as_array().into_iter().flatten().map(|one| one["emoji"].as_str().unwrap_or("(a custom emoji)"));
    text::line(&emoji.collect::<String>(), 64)
}

fn words(of: &Value, fields: &[&str]) -> String {
    fields.iter().filter_map(|field| of[field].as_str()).collect::<Vec<_>>().join(" ")
}
