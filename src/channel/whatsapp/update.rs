//! From a poll's answer to messages.

use serde::Deserialize;

use crate::channel::{Attachment, AttachmentKind, Content, Inbound};
use crate::config::channels::whatsapp::CREATOR;
use crate::types::{Address, ChannelId, Place, Sender, UnixMs, text};

const LONGEST_ID: usize = 300;

#[derive(Default, Deserialize)]
pub struct Updates {
    entry: Vec<Entry>,
    pub next_offset: i64,
}

#[derive(Default, Deserialize)]
struct Entry {
    changes: Vec<Change>,
}

#[derive(Default, Deserialize)]
struct Change {
    value: News,
}

#[derive(Default, Deserialize)]
struct News {
    contacts: Vec<Contact>,
    messages: Vec<Message>,
}

#[derive(Default, Deserialize)]
struct Contact {
    wa_id: String,
    profile: Profile,
}

#[derive(Default, Deserialize)]
struct Profile {
    name: String,
}

#[derive(Default, Deserialize)]
pub struct Message {
    pub id: String,
    pub from: String,
    /// In seconds.
    timestamp: String,
    context: Context,
    text: Text,
    image: Option<Media>,
    audio: Option<Media>,
    video: Option<Media>,
    document: Option<Media>,
    sticker: Option<Media>,
    reaction: Option<Reaction>,
}

#[derive(Default, Deserialize)]
struct Context {
    id: String,
}

#[derive(Default, Deserialize)]
struct Text {
    body: String,
}

#[derive(Default, Deserialize)]
struct Media {
    id: String,
    mime_type: String,
    caption: String,
    filename: Option<String>,
}

#[derive(Default, Deserialize)]
struct Reaction {
    message_id: String,
    emoji: String,
}

impl Updates {
    /// Those from a person. Their ids are fit to be words of a cursor.
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        let is_id = |id: &str| (1..=LONGEST_ID).contains(&id.len()) && !id.contains(char::is_whitespace);
        let messages = self.news().flat_map(|news| &news.messages);
        messages.filter(move |it| it.from.starts_with("user:") && is_id(&it.from) && is_id(&it.id))
    }

    /// Not every poll gives it.
    pub fn name_of(&self, person: &str) -> Option<String> {
        let mut contacts = self.news().flat_map(|news| &news.contacts);
        let contact = contacts.find(|it| it.wa_id == person && !it.profile.name.is_empty())?;
        Some(text::line(&contact.profile.name, 64))
    }

    fn news(&self) -> impl Iterator<Item = &News> {
        self.entry.iter().flat_map(|entry| &entry.changes).map(|change| &change.value)
    }
}

impl Media {
    /// Audio comes with no name, and a transcriber goes by the ending.
    fn name_as_audio(&self) -> &'static str {
        match self.mime_type.as_str() {
            "audio/mpeg" => "audio.mp3",
            "audio/mp4" => "audio.m4a",
            "audio/aac" => "audio.aac",
            "audio/amr" => "audio.amr",
            _ => "voice.ogg",
        }
    }
}

impl Message {
    /// As one of the creator's. `words_of` gives those of an earlier message.
    pub fn inbound(&self, name: &str, words_of: &dyn Fn(&str) -> Option<String>) -> Inbound {
        let content = match &self.reaction {
            Some(it) => Content::Reaction { message: it.message_id.clone(), emoji: text::line(&it.emoji, 64) },
            None => {
                let (file, caption) = self.file().unzip();
                let words = if self.sticker.is_some() { "[Sticker]" } else { caption.unwrap_or(&self.text.body) };
                let quoted = words_of(&self.context.id).filter(|_| file.is_some() || !words.is_empty());
                Content::said(&self.id, words.to_owned(), quoted, Vec::from_iter(file))
            }
        };
        Inbound {
            id: self.id.clone(),
            address: Address::new(ChannelId::WhatsApp, CREATOR),
            place: Place::Private,
            sender: Sender { id: CREATOR.to_owned(), name: name.to_owned() },
            group_name: String::new(),
            addressed: self.reaction.is_none(),
            in_burst: false,
            sent: self.timestamp.parse::<u64>().ok().and_then(|seconds| UnixMs::given(seconds.saturating_mul(1000))),
            content,
        }
    }

    /// With its caption.
    fn file(&self) -> Option<(Attachment, &str)> {
        let kinds = [
            (&self.image, AttachmentKind::Photo, "photo.jpg"),
            (&self.audio, AttachmentKind::Speech, self.audio.as_ref().map_or("", Media::name_as_audio)),
            (&self.video, AttachmentKind::Video, "video.mp4"),
            (&self.document, AttachmentKind::Document, "document"),
            (&self.sticker, AttachmentKind::Photo, "sticker.webp"),
        ];
        let (media, kind, name) = kinds.into_iter().find_map(|(it, kind, name)| Some((it.as_ref()?, kind, name)))?;
        Some((Attachment::new(kind, &media.id, media.filename.as_deref().unwrap_or(name)), &media.caption))
    }
}
