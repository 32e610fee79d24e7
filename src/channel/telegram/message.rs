//! The Bot API's `Message`, as far as we read it.

use serde::Deserialize;
use serde_json::Value;

/// Also what has some of its fields: a reply to another chat, a poll's media, a rich block, a reaction.
#[derive(Default, Deserialize)]
pub struct Message {
    pub message_id: i64,
    pub chat: Party,
    pub from: Option<Party>,
    pub sender_chat: Option<Party>,
    pub message_thread_id: Option<i64>,
    pub is_topic_message: bool,
    pub media_group_id: Option<String>,
    pub date: u64,
    pub edit_date: Option<u64>,
    pub migrate_to_chat_id: Option<i64>,
    pub migrate_from_chat_id: Option<i64>,

    pub forward_origin: Option<Origin>,
    pub via_bot: Option<Party>,
    pub reply_to_message: Option<Box<Message>>,
    pub external_reply: Option<Box<Message>>,
    /// In an `external_reply`.
    pub origin: Option<Origin>,
    pub quote: Text,
    pub reply_to_story: Option<Present>,

    pub text: String,
    pub entities: Vec<Entity>,
    pub caption: String,
    pub caption_entities: Vec<Entity>,
    pub rich_message: RichMessage,
    pub link_preview_options: Link,
    /// In a poll's media.
    pub link: Link,
    pub reply_markup: Keyboard,

    pub photo: Vec<File>,
    pub live_photo: Option<File>,
    pub voice: Option<File>,
    /// In a rich block.
    pub voice_note: Option<File>,
    pub audio: Option<File>,
    pub video_note: Option<File>,
    pub video: Option<File>,
    pub animation: Option<File>,
    pub document: Option<File>,

    pub sticker: Option<Emoji>,
    pub dice: Option<Emoji>,
    pub location: Option<Location>,
    pub venue: Titled,
    pub contact: Option<Contact>,
    pub poll: Option<Poll>,
    pub poll_option_added: Option<AddedOption>,
    pub checklist: Option<Checklist>,
    pub checklist_tasks_added: Option<Checklist>,
    pub game: Option<Titled>,
    pub invoice: Option<Titled>,
    pub gift: Option<Text>,
    pub unique_gift: Option<Text>,
    pub giveaway: Option<Giveaway>,
    pub giveaway_winners: Option<Giveaway>,
    pub story: Option<Present>,
    pub paid_media: Option<Present>,
}

#[derive(Default, Deserialize)]
pub struct Present {}

/// A user or a chat.
#[derive(Clone, Default, Deserialize)]
pub struct Party {
    pub id: i64,
    first_name: Option<String>,
    title: String,
    pub is_forum: bool,
}

impl Party {
    pub fn name(&self) -> &str {
        self.first_name.as_ref().unwrap_or(&self.title)
    }
}

#[derive(Default, Deserialize)]
pub struct Origin {
    sender_user: Option<Party>,
    sender_chat: Option<Party>,
    chat: Option<Party>,
    sender_user_name: Option<String>,
}

impl Origin {
    pub fn name(&self) -> &str {
        let party = [&self.sender_user, &self.sender_chat, &self.chat].into_iter().flatten().next();
        party.map(Party::name).or(self.sender_user_name.as_deref()).unwrap_or("someone")
    }
}

/// `offset` and `length` are in UTF-16 units.
#[derive(Default, Deserialize)]
pub struct Entity {
    #[serde(rename = "type")]
    pub kind: String,
    pub offset: usize,
    pub length: usize,
    pub url: Option<String>,
    pub user: Option<Party>,
}

#[derive(Default, Deserialize)]
pub struct RichMessage {
    pub blocks: Value,
}

#[derive(Default, Deserialize)]
pub struct Keyboard {
    pub inline_keyboard: Vec<Vec<Link>>,
}

#[derive(Default, Deserialize)]
pub struct Link {
    pub text: String,
    pub url: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct File {
    pub file_id: String,
    pub file_name: Option<String>,
    pub width: u64,
    pub height: u64,
    /// A live photo's still, in several sizes.
    pub photo: Vec<File>,
    pub performer: String,
    pub title: String,
}

#[derive(Default, Deserialize)]
pub struct Text {
    pub text: String,
}

/// A sticker, a reaction or a throw of dice.
#[derive(Default, Deserialize)]
pub struct Emoji {
    pub emoji: Option<String>,
    pub value: u64,
}

#[derive(Default, Deserialize)]
pub struct Location {
    pub latitude: f64,
    pub longitude: f64,
    pub live_period: Option<u64>,
}

/// A venue, a game or an invoice.
#[derive(Default, Deserialize)]
pub struct Titled {
    pub title: String,
    pub address: String,
    pub description: String,
    pub text: String,
}

#[derive(Default, Deserialize)]
pub struct Contact {
    pub first_name: String,
    pub last_name: String,
    pub phone_number: String,
    pub vcard: String,
}

#[derive(Default, Deserialize)]
pub struct Poll {
    pub question: String,
    pub options: Vec<Item>,
    pub description: String,
    pub explanation: String,
    pub media: Option<Box<Message>>,
}

#[derive(Default, Deserialize)]
pub struct AddedOption {
    pub option_text: String,
}

#[derive(Default, Deserialize)]
pub struct Checklist {
    pub title: String,
    pub tasks: Vec<Item>,
}

/// A poll's option or a checklist's task.
#[derive(Default, Deserialize)]
pub struct Item {
    pub text: String,
    pub voter_count: u64,
    pub completion_date: i64,
    pub media: Option<Box<Message>>,
}

#[derive(Default, Deserialize)]
pub struct Giveaway {
    pub prize_description: String,
    pub winner_count: u64,
}
