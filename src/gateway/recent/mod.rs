//! The last messages of each chat, in memory only: what the model has not been told yet, and what it said itself.

use std::collections::VecDeque;

use crate::channel::{Attachment, Content, Extras, Inbound};
use crate::types::transcript::MEANWHILE;
use crate::types::{Address, Phrases, redact, text};

const CHATS: usize = 32;
const MESSAGES: usize = 50;
const LINE_BYTES: usize = 400;
/// Enough to tell which message a reaction is about.
const EXCERPT_BYTES: usize = 80;
/// The most that is put before one turn.
const CONTEXT_BYTES: usize = 4000;

/// The chat that was used last comes first.
#[derive(Default)]
pub struct Recent(VecDeque<(Address, VecDeque<Seen>)>);

struct Seen {
    extras: Extras,
    line: String,
    standing: Standing,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Ours,
    /// It was taken as a message for the model.
    Taken,
    /// The model gets it with the next turn.
    Untold,
    /// The same for a reaction, whose line may quote the model.
    UntoldReaction,
    Told,
}

impl Recent {
    /// Notes a message from an admitted sender. Noting one again replaces it, as an edit does.
    pub fn heard(&mut self, message: &Inbound, taken: bool) {
        let who = format!("{} ({})", message.sender.name, message.sender.id);
        match &message.content {
            Content::Text { text, extras, .. } => {
                let files: String = extras.files.iter().map(|file| format!("[{}] ", file.name)).collect();
                let line = match taken {
                    true => text::line(&redact::scrub_known(text), EXCERPT_BYTES),
                    false => format!("#{} {who}: {files}{text}", extras.message.as_deref().unwrap_or_default()),
                };
                self.add(
                    &message.address,
                    extras.clone(),
                    &line,
                    if taken { Standing::Taken } else { Standing::Untold },
                );
            }
            // A message that has been forgotten has no known topic, and its reaction no meaning.
            Content::Reaction { message: id, emoji } => {
                let Some((at, about)) = self.find(&message.address, id) else { return };
                let whose = if about.standing == Standing::Ours { "your message" } else { "message" };
                let deed =
                    if emoji.is_empty() { "took back a reaction".to_owned() } else { format!("reacted with {emoji}") };
                let line = format!("{who} {deed} to {whose} #{id}: {}", text::line(&about.line, EXCERPT_BYTES));
                let extras = Extras { message: Some(format!("{id} {}", message.sender.id)), ..Extras::default() };
                self.add(&at.clone(), extras, &line, Standing::UntoldReaction);
            }
            Content::Press { .. } | Content::Unreadable(_) | Content::Moved(_) => {}
        }
    }

    /// Notes a message that the model wrote.
    pub fn said(&mut self, to: &Address, id: String, words: &str) {
        let extras = Extras { message: Some(id), ..Extras::default() };
        self.add(to, extras, &text::line(words, EXCERPT_BYTES), Standing::Ours);
    }

    pub fn forget(&mut self, at: &Address, phrases: &Phrases) {
        for seen in self.0.iter_mut().filter(|(chat, _)| chat.whole_chat() == at.whole_chat()).flat_map(|(_, all)| all)
        {
            phrases.erase(&mut seen.line);
        }
    }

    pub fn is_ours(&self, at: &Address, id: &str) -> bool {
        self.find(at, id).is_some_and(|(found, seen)| found == at && seen.standing == Standing::Ours)
    }

    /// Whether a part of this album was taken. In a group only the part with the caption is addressed to us.
    pub fn has_taken(&self, at: &Address, album: &str) -> bool {
        let is_part = |seen: &Seen| seen.standing == Standing::Taken && seen.extras.album.as_deref() == Some(album);
        self.0.iter().any(|(chat, all)| chat == at && all.iter().any(is_part))
    }

    /// The files of the parts of an album that came before the one addressed to us.
    pub fn take_album(&mut self, at: &Address, album: &str) -> Vec<Attachment> {
        let parts = self.untold(at).filter(|seen| seen.extras.album.as_deref() == Some(album));
        let take = |seen: &mut Seen| {
            seen.standing = Standing::Taken;
            std::mem::take(&mut seen.extras.files)
        };
        parts.flat_map(take).collect()
    }

    /// The part of `take_context` that people wrote.
    pub fn untold_words(&mut self, at: &Address) -> String {
        self.untold(at).filter(|seen| seen.standing == Standing::Untold).flat_map(|seen| [&seen.line, "\n"]).collect()
    }

    /// What to put before the next message to the model. Each is one line, so that none can pass for another's.
    pub fn take_context(&mut self, at: &Address) -> String {
        let mut lines = String::new();
        for seen in self.untold(at) {
            seen.standing = Standing::Told;
            lines.extend([&seen.line, "\n"]);
        }
        redact::mask(&mut lines);
        let newest = text::tail(&lines, CONTEXT_BYTES);
        match if newest.len() < lines.len() { newest.split_once('\n').unwrap_or_default().1 } else { newest } {
            "" => String::new(),
            newest => format!("{}\n{newest}{}\n", MEANWHILE.0, MEANWHILE.1),
        }
    }

    fn untold(&mut self, at: &Address) -> impl Iterator<Item = &mut Seen> {
        let chat = self.0.iter_mut().filter(move |(chat, _)| chat == at);
        chat.flat_map(|(_, all)| all)
            .filter(|seen| matches!(seen.standing, Standing::Untold | Standing::UntoldReaction))
    }

    /// In any topic of the chat.
    fn find(&self, at: &Address, id: &str) -> Option<(&Address, &Seen)> {
        let mut topics = self.0.iter().filter(|(chat, _)| (chat.channel, &chat.chat) == (at.channel, &at.chat));
        topics.find_map(|(chat, all)| Some((chat, all.iter().find(|seen| seen.extras.message.as_deref() == Some(id))?)))
    }

    fn add(&mut self, at: &Address, extras: Extras, line: &str, standing: Standing) {
        let known = self.0.iter().position(|(chat, _)| chat == at).and_then(|place| self.0.remove(place));
        let (chat, mut all) = known.unwrap_or_else(|| (at.clone(), VecDeque::new()));
        all.retain(|seen| seen.extras.message != extras.message);
        if all.len() == MESSAGES {
            all.pop_front();
        }
        all.push_back(Seen { extras, line: text::line(&redact::scrub_known(line), LINE_BYTES), standing });
        self.0.truncate(CHATS - 1);
        self.0.push_front((chat, all));
    }
}
