//! The keys that rooms' messages are read with. Each opens only what the person who gave it sends, in one room.

use serde::Deserialize;
use serde_json::json;
use vodozemac::megolm::{ExportedSessionKey, InboundGroupSession, MegolmMessage, SessionConfig, SessionKey};

use super::vault::{Name, Sort};
use super::{Encryption, MEGOLM};
use crate::channel::json;
use crate::channel::matrix::event::{Event, EventContent};
use crate::store::{Batch, StoreError};
use crate::types::text::fingerprint;

/// More than a room catches up on, since all of that may be read again after a crash.
const MOST_SEEN: usize = 300;
/// The specification's limit.
const LONGEST_ID: usize = 255;

/// The content of `m.room_key`.
#[derive(Default, Deserialize)]
pub struct SharedKey {
    algorithm: String,
    room_id: String,
    session_key: String,
}

#[derive(Default, Deserialize)]
struct Stored {
    key: String,
    /// For each message that was read, in order: its index, and in the lower half a fingerprint of its event's id.
    seen: Vec<u64>,
}

#[derive(Default, Deserialize)]
struct Payload {
    #[serde(rename = "type")]
    kind: String,
    content: EventContent,
    room_id: String,
}

#[derive(Debug, PartialEq)]
pub enum Opened {
    Read,
    /// We hold no key of its sender's that opens it.
    NoKey,
    /// It is an earlier message, sent again as a new event.
    Replayed,
}

impl Stored {
    fn session(&self) -> Option<InboundGroupSession> {
        Some(InboundGroupSession::import(&ExportedSessionKey::from_base64(&self.key).ok()?, SessionConfig::version_1()))
    }

    /// Says whether this is the only event with that index.
    fn see(&mut self, index: u32, event: &str) -> bool {
        let mark = u64::from(index) << 32 | fingerprint(event) & u64::from(u32::MAX);
        let at = self.seen.partition_point(|seen| seen >> 32 < mark >> 32);
        match self.seen.get(at) {
            Some(seen) if seen >> 32 == mark >> 32 => return *seen == mark,
            _ if at == 0 && self.seen.len() >= MOST_SEEN => return false,
            _ => self.seen.insert(at, mark),
        }
        self.seen.drain(..self.seen.len().saturating_sub(MOST_SEEN));
        true
    }
}

impl Encryption {
    pub(super) fn keep_room_key(&self, batch: &mut Batch, person: &str, shared: &SharedKey) -> Result<(), StoreError> {
        let is_usable = shared.algorithm == MEGOLM && shared.room_id.len() <= LONGEST_ID;
        let Some(key) = SessionKey::from_base64(&shared.session_key).ok().filter(|_| is_usable) else { return Ok(()) };
        let session = InboundGroupSession::new(&key, SessionConfig::version_1());
        let name = Name { sort: Sort::RoomKey, person, id: &format!("{} {}", session.session_id(), shared.room_id) };
        let stored: Stored = json::read(&self.vault.get(name)?);
        if stored.session().is_some_and(|known| known.first_known_index() <= session.first_known_index()) {
            return Ok(());
        }
        let key = session.export_at_first_known_index().to_base64();
        self.vault.put(batch, name, &json!({"key": key, "seen": stored.seen}))
    }

    /// Replaces an encrypted event's type and content by what it holds.
    pub fn decrypt(&self, room: &str, event: &mut Event) -> Result<Opened, StoreError> {
        let id = format!("{} {room}", event.content.session_id);
        let name = Name { sort: Sort::RoomKey, person: &event.sender, id: &id };
        let mut stored: Stored = json::read(&self.vault.get(name)?);
        let message = MegolmMessage::from_base64(&event.content.ciphertext).ok();
        let Some(opened) = message.and_then(|message| stored.session()?.decrypt(&message).ok()) else {
            return Ok(Opened::NoKey);
        };
        let Payload { kind, content, room_id } = json::parse(&opened.plaintext);
        if room_id != room || !stored.see(opened.message_index, &event.event_id) {
            return Ok(Opened::Replayed);
        }
        let mut batch = Batch::default();
        self.vault.put(&mut batch, name, &json!({"key": stored.key, "seen": stored.seen}))?;
        self.vault.store()?.defer(batch);
        // Relations are sent in the clear, for the homeserver to follow.
        let relation = std::mem::take(&mut event.content.relation);
        (event.kind, event.content) = (kind, content);
        event.content.relation = relation;
        Ok(Opened::Read)
    }
}
