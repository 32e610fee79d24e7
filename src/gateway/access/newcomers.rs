//! People and groups that an owner has been asked about, and what they said, to be answered once they are let in.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Access;
use super::names::profile_name;
use crate::channel::{Content, Extras, Inbound};
use crate::gateway::db::Tx;
use crate::store::{Key, Kind, Record};
use crate::tools::family::plain_name;
use crate::types::{Address, Place, Sender, UnixMs, redact, text};

const LIFE: Duration = Duration::from_secs(24 * 3600);
/// Of people, and as many again of groups, so that strangers cannot push out an owner's question.
const MOST: usize = 12;
const MOST_HELD: usize = 3;
const HELD_BYTES: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct Newcomer {
    pub chat: Address,
    pub place: Place,
    /// They chose it themselves. It may be empty.
    pub name: String,
    asked: UnixMs,
    pub held: Vec<HeldMessage>,
}

impl Record for Newcomer {
    const KIND: Kind = Kind::Newcomer;
}

#[derive(Serialize, Deserialize)]
pub struct HeldMessage {
    /// Of its id, since a service offers a message again until we confirm it.
    fingerprint: u64,
    pub address: Address,
    pub sender: Sender,
    pub sent: UnixMs,
    pub text: String,
    pub quoted: Option<String>,
    pub extras: Extras,
}

fn key(chat: &Address) -> Key {
    Key::name(&chat.channel.to_string()).and_name(&chat.chat)
}

impl Newcomer {
    /// Keeps the first few. A command is not kept, since it would act long after it was meant.
    fn hold(&mut self, message: &Inbound, now: UnixMs) -> bool {
        let (Content::Text { text, quoted, extras }, fingerprint) = (&message.content, text::fingerprint(&message.id))
        else {
            return false;
        };
        let is_known = self.held.iter().any(|held| held.fingerprint == fingerprint);
        if is_known || text.starts_with('/') || self.held.len() >= MOST_HELD {
            return false;
        }
        let short = |words: &str| text::clip(&redact::scrub_known(words), HELD_BYTES);
        let files =
            extras.files.iter().filter(|file| file.handle.len() <= HELD_BYTES).take(MOST_HELD).cloned().collect();
        self.held.push(HeldMessage {
            fingerprint,
            address: message.address.clone(),
            sender: message.sender.clone(),
            sent: message.sent.unwrap_or(now),
            text: short(text),
            quoted: quoted.as_deref().map(short),
            extras: Extras { message: extras.message.clone(), album: None, files },
        });
        true
    }
}

impl Access {
    pub fn newcomers(&self, now: UnixMs) -> Vec<Newcomer> {
        let all = self.db.all::<Newcomer>().unwrap_or_default().into_iter().map(|(_, newcomer)| newcomer);
        all.filter(|newcomer| now.apart(newcomer.asked) < LIFE).collect()
    }

    /// For the commit that asks an owner about the chat of `message`.
    pub fn add_newcomer(&self, tx: &mut Tx, message: &Inbound, now: UnixMs) {
        let (chat, place) = (message.address.whole_chat(), message.place);
        let mut others = self.db.all::<Newcomer>().unwrap_or_default();
        others.retain(|(_, other)| other.place == place);
        others.sort_by_key(|(_, other)| std::cmp::Reverse(other.asked));
        others.iter().skip(MOST - 1).for_each(|(key, _)| tx.delete::<Newcomer>(key));
        let name = if place == Place::Group { plain_name(&message.group_name) } else { profile_name(&message.sender) };
        let mut newcomer = Newcomer { chat, place, name, asked: now, held: Vec::new() };
        if message.addressed && self.may_hold(message) {
            newcomer.hold(message, now);
        }
        tx.put(&key(&newcomer.chat), &newcomer);
    }

    /// Keeps a later message from a newcomer's chat, and says whether it is one.
    pub fn hold(&self, tx: &mut Tx, message: &Inbound, now: UnixMs) -> bool {
        let stored = tx.get::<Newcomer>(&key(&message.address)).ok().flatten();
        let Some(mut newcomer) = stored.filter(|it| now.apart(it.asked) < LIFE) else { return false };
        if self.may_hold(message) && newcomer.hold(message, now) {
            tx.put(&key(&newcomer.chat), &newcomer);
        }
        true
    }

    pub fn forget_newcomer(&self, tx: &mut Tx, chat: &Address) {
        tx.delete::<Newcomer>(&key(chat));
    }

    /// A secret, or a mistyped claim phrase, must reach no model.
    fn may_hold(&self, Inbound { address, place, sender, content, .. }: &Inbound) -> bool {
        let is_secret = matches!(content, Content::Text { text, extras, .. }
            if crate::channel::comes_with_secret(text, !extras.files.is_empty()));
        !is_secret && (*place == Place::Group || !self.can_be_claimed(address.channel, sender))
    }
}
