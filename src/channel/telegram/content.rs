//! What a message holds, as words and files.

use super::message::{File, Item, Message};
use super::rich;
use crate::channel::{Attachment, AttachmentKind};
use crate::types::text;

/// Models scale a larger picture down, so its bytes would be sent for nothing.
const LONGEST_SIDE: u64 = 1600;

/// The fields of what Telegram itself says in a chat, which wants no answer. A message with any other is someone's.
/// `just interop botapi` holds the list against the Bot API's types.
const NOTICES: &str = "boost_added channel_chat_created chat_background_set chat_owner_changed chat_owner_left \
    checklist_tasks_done community_chat_added community_chat_joined community_chat_removed connected_website \
    delete_chat_photo direct_message_price_changed forum_topic_closed forum_topic_created forum_topic_edited \
    forum_topic_reopened general_forum_topic_hidden general_forum_topic_unhidden giveaway_completed giveaway_created \
    group_chat_created left_chat_member managed_bot_created message_auto_delete_timer_changed \
    new_chat_members new_chat_photo new_chat_title paid_message_price_changed pinned_message \
    poll_option_deleted proximity_alert_triggered supergroup_chat_created video_chat_ended \
    video_chat_participants_invited video_chat_scheduled video_chat_started write_access_allowed";

pub fn is_notice(field: &str) -> bool {
    text::has_word(NOTICES, field)
}

#[derive(Default)]
pub struct Contents {
    /// What was written.
    pub text: String,
    /// A line in brackets for what is neither text nor a file.
    pub described: Option<String>,
    pub files: Vec<Attachment>,
    /// The addresses behind words, previews and buttons.
    pub links: Vec<String>,
    /// The usernames and the ids that a rich message mentions.
    pub mentions: Vec<String>,
}

impl Contents {
    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.described.is_none() && self.files.is_empty()
    }
}

impl Message {
    pub fn contents(&self) -> Contents {
        let mut contents = rich::read(&self.rich_message.blocks);
        if contents.text.is_empty() {
            contents.text = [&*self.text, &self.caption].concat();
        }
        contents.files.extend(self.file());
        contents.described = self.described();
        if !self.caption.is_empty() && contents.described.is_none() && contents.files.is_empty() {
            contents.described = Some("[With something of a kind that is not shown]".to_owned());
        }
        let entities = self.entities.iter().chain(&self.caption_entities);
        contents.links.extend(entities.filter_map(|entity| entity.url.clone()));
        let preview = [&self.link_preview_options, &self.link].map(|link| link.url.clone());
        contents.links.extend(preview.into_iter().flatten().filter(|url| !self.text.contains(url)));
        let buttons = self.reply_markup.inline_keyboard.iter().flatten();
        contents.links.extend(buttons.filter_map(|button| Some(format!("{} ({})", button.url.as_ref()?, button.text))));
        let poll = self.poll.iter().flat_map(|poll| poll.options.iter().map(|it| &it.media).chain([&poll.media]));
        for media in poll.flatten().map(|media| media.contents()) {
            contents.files.extend(media.files);
            contents.links.extend(media.links);
            contents.described.iter_mut().for_each(|line| line.extend(media.described.clone()));
        }
        contents
    }

    pub fn file(&self) -> Option<Attachment> {
        use AttachmentKind::{Document, Photo, Speech, Video};
        let still = self.live_photo.as_ref().and_then(|live| best_size(&live.photo));
        // An animation is also a document.
        let files = [
            (best_size(&self.photo).or(still), Photo, "photo.jpg"),
            (self.voice.as_ref().or(self.voice_note.as_ref()), Speech, "voice.ogg"),
            (self.audio.as_ref(), Speech, "audio.mp3"),
            (self.video_note.as_ref(), Speech, "video-note.mp4"),
            (self.video.as_ref().or(self.live_photo.as_ref()), Video, "video.mp4"),
            (self.animation.as_ref(), Video, "animation.mp4"),
            (self.document.as_ref(), Document, "file"),
        ];
        files.into_iter().find_map(|(file, kind, unnamed)| {
            file.map(|file| Attachment::new(kind, &file.file_id, file.file_name.as_deref().unwrap_or(unnamed)))
        })
    }

    pub fn described(&self) -> Option<String> {
        let (label, details) = if let Some(sticker) = &self.sticker {
            ("Sticker", sticker.emoji.clone().unwrap_or_default())
        } else if let Some(place) = &self.location {
            let point = format!("latitude {}, longitude {}", place.latitude, place.longitude);
            let label = if place.live_period.is_some() { "Live location, as first shared" } else { "Location" };
            (label, joined(&[&point, &self.venue.title, &self.venue.address]))
        } else if let Some(it) = &self.contact {
            ("Contact", joined(&[&it.first_name, &it.last_name, &it.phone_number, &it.vcard]))
        } else if let Some(poll) = &self.poll {
            ("Poll", joined(&[&poll.question, &listed(&poll.options), &poll.description, &poll.explanation]))
        } else if let Some(added) = &self.poll_option_added {
            ("Added to a poll", added.option_text.clone())
        } else if let Some(list) = &self.checklist {
            ("Checklist", joined(&[&list.title, &listed(&list.tasks)]))
        } else if let Some(added) = &self.checklist_tasks_added {
            ("Added to a checklist", listed(&added.tasks))
        } else if let Some(dice) = &self.dice {
            ("Dice", format!("{} shows {}", dice.emoji.as_deref().unwrap_or_default(), dice.value))
        } else if let Some(it) = self.game.as_ref().or(self.invoice.as_ref()) {
            (if self.game.is_some() { "Game" } else { "Invoice" }, joined(&[&it.title, &it.description, &it.text]))
        } else if let Some(gift) = self.gift.as_ref().or(self.unique_gift.as_ref()) {
            ("Gift", gift.text.clone())
        } else if let Some(it) = self.giveaway.as_ref().or(self.giveaway_winners.as_ref()) {
            ("Giveaway", format!("{} winners. {}", it.winner_count, it.prize_description))
        } else {
            let audio = self.audio.as_ref().filter(|audio| !audio.title.is_empty())?;
            ("Audio", joined(&[&audio.performer, &audio.title]))
        };
        Some(format!("[{label}: {}]", text::line(&details, 8000)))
    }

    /// For a message with no contents: its kind, in the plural.
    pub fn unreadable_kind(&self) -> Option<&'static str> {
        self.story.as_ref().map(|_| "stories").or(self.paid_media.as_ref().map(|_| "paid media"))
    }
}

/// Sizes come from the smallest.
fn best_size(sizes: &[File]) -> Option<&File> {
    sizes.iter().rfind(|size| size.width.max(size.height) <= LONGEST_SIDE).or(sizes.first())
}

fn listed(items: &[Item]) -> String {
    let item = |item: &Item| match item {
        Item { completion_date: 1.., .. } => format!("{}, done", item.text),
        Item { voter_count: count @ 1.., .. } => format!("{}, chosen by {count}", item.text),
        _ => item.text.clone(),
    };
    format!("({})", items.iter().map(item).collect::<Vec<_>>().join(" / "))
}

fn joined(pieces: &[&str]) -> String {
    pieces.iter().copied().filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join(" ")
}
