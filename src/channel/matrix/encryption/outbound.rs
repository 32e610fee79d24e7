//! Encrypting what we send to a room, and who is given the key.
//!
//! A key's ratchet lives in memory alone. Each start makes new keys, so no step is used twice after a power cut, and a
//! message costs no write.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use vodozemac::megolm::{GroupSession, SessionConfig};

use super::devices::Device;
use super::identity::Own;
use super::olm::{DEVICES_AT_ONCE, Letter};
use super::{Encryption, MEGOLM};
use crate::channel::matrix::event::Event;
use crate::channel::{CallError, Fault, json, locked};
use crate::store::{Batch, StoreError};

const MOST_MESSAGES: u64 = 100;
const LONGEST_LIFE_MS: u64 = 7 * 24 * 3600 * 1000;
const MOST_ROOMS: usize = 50;
const MOST_PEOPLE: usize = 100;
const MOST_DEVICES: usize = 500;
const TOO_LARGE: &str = "The room has too many people or devices for me to encrypt for.";

pub struct RoomSession {
    room: String,
    ratchet: GroupSession,
    made: Instant,
    /// The devices that may have the key.
    pub holders: Vec<Device>,
    /// Those of them whose copy may not have arrived.
    unconfirmed: Vec<Device>,
}

/// Who may read a room, and how long it lets a key be used.
pub struct Audience<'a> {
    pub people: Vec<&'a str>,
    messages: u64,
    life: Duration,
}

impl<'a> Audience<'a> {
    pub fn of(state: &'a [Event], me: &str) -> Self {
        let find =
            |kind: &str| state.iter().find(|it| it.kind == kind && it.state_key.is_empty()).map(|it| &it.content);
        let invited_may_read = find("m.room.history_visibility").is_none_or(|it| it.history_visibility != "joined");
        let may_read = |membership: &str| membership == "join" || membership == "invite" && invited_may_read;
        let members = state.iter().filter(|it| it.kind == "m.room.member" && may_read(&it.content.membership));
        let (messages, life) =
            find("m.room.encryption").map_or((None, None), |it| (it.rotation_period_msgs, it.rotation_period_ms));
        Self {
            people: members.map(|member| member.state_key.as_str()).filter(|person| *person != me).collect(),
            messages: messages.unwrap_or(MOST_MESSAGES).min(MOST_MESSAGES),
            life: Duration::from_millis(life.unwrap_or(LONGEST_LIFE_MS).min(LONGEST_LIFE_MS)),
        }
    }
}

impl RoomSession {
    pub fn new(room: &str, now: Instant) -> Self {
        let ratchet = GroupSession::new(SessionConfig::version_1());
        Self { room: room.to_owned(), ratchet, made: now, holders: Vec::new(), unconfirmed: Vec::new() }
    }

    /// Not if it is worn out, or if a device that has it may no longer read.
    pub fn can_go_on(&self, audience: &Audience, devices: &[Device], now: Instant) -> bool {
        u64::from(self.ratchet.message_index()) < audience.messages
            && now - self.made < audience.life
            && self.holders.iter().all(|holder| devices.contains(holder))
    }

    /// It opens the next message and those after, and none before.
    pub fn key(&self) -> Value {
        let (id, key) = (self.ratchet.session_id(), self.ratchet.session_key().to_base64());
        json!({"algorithm": MEGOLM, "room_id": self.room, "session_id": id, "session_key": key})
    }

    pub fn seal(&mut self, content: &Value, own: &Own) -> Value {
        let mut inner = content.clone();
        let relation = inner["m.relates_to"].take();
        let inner = json::object(&[&inner]);
        let payload = json!({"type": "m.room.message", "content": inner, "room_id": self.room});
        json!({
            "algorithm": MEGOLM, "ciphertext": self.ratchet.encrypt(payload.to_string()).to_base64(),
            "session_id": self.ratchet.session_id(), "sender_key": own.curve25519, "device_id": own.device,
            "m.relates_to": relation,
        })
    }
}

impl Encryption {
    /// A message's content as that of an encrypted event, once its readers have been sent the key.
    pub fn encrypt(&self, room: &str, content: &Value) -> Result<Value, CallError> {
        self.mark_in_use();
        let own = self.own()?.ok_or(CallError::refused("The room is encrypted, and my login cannot encrypt."))?;
        let state = self.api.state(room)?.ok_or(CallError::refused(TOO_LARGE))?;
        let (audience, now) = (Audience::of(&state, &own.user), Instant::now());
        let devices = (audience.people.len() <= MOST_PEOPLE).then(|| self.devices(&audience.people)).transpose()?;
        let devices = devices.filter(|it| it.all.len() <= MOST_DEVICES).ok_or(CallError::refused(TOO_LARGE))?;
        match (devices.all.is_empty(), devices.has_gaps) {
            (true, true) => return Err(Fault::Away("the reader's homeserver does not answer".to_owned()).into()),
            (true, false) => return Err(CallError::refused("Nobody in the room has an app that can decrypt.")),
            (false, _) => {}
        }
        // It is taken out while in use, so that a slow room holds up no other.
        let taken = locked(&self.outbound).extract_if(.., |session| session.room == room).last();
        let mut session = match taken.filter(|session| session.can_go_on(&audience, &devices.all, now)) {
            Some(session) => session,
            None => self.start_session(room, &own, now)?,
        };
        let sealed = self.share(&mut session, devices.all).map(|()| session.seal(content, &own));
        let mut all = locked(&self.outbound);
        if all.len() >= MOST_ROOMS {
            all.remove(0);
        }
        all.push(session);
        sealed
    }

    /// We keep a reader's copy, to see what a reply refers to. A store that fails costs only that.
    fn start_session(&self, room: &str, own: &Own, now: Instant) -> Result<RoomSession, StoreError> {
        let (session, mut batch) = (RoomSession::new(room, now), Batch::default());
        if self.keep_room_key(&mut batch, &own.user, &json::read(&session.key())).is_ok() {
            self.vault.store()?.defer(batch);
        }
        Ok(session)
    }

    fn share(&self, session: &mut RoomSession, mut devices: Vec<Device>) -> Result<(), CallError> {
        devices.retain(|device| !session.holders.contains(device) || session.unconfirmed.contains(device));
        for device in &devices {
            if !session.holders.contains(device) {
                session.holders.push(device.clone());
                session.unconfirmed.push(device.clone());
            }
        }
        for to in devices.chunks(DEVICES_AT_ONCE) {
            let reached = self.post_letter(&Letter { to, kind: "m.room_key", content: &session.key() }, false)?;
            session.unconfirmed.retain(|device| !reached.contains(device));
        }
        match session.unconfirmed.len() < session.holders.len() {
            true => Ok(()),
            false => Err(Fault::Away("none of the reader's devices can be sent a key yet".to_owned()).into()),
        }
    }
}
