//! Messages between our device and another, which carry the keys of rooms.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};
use vodozemac::olm::{OlmMessage, Session, SessionConfig};
use vodozemac::{Curve25519PublicKey, base64_decode, base64_encode};

use super::devices::{ByDevice, Device, FEDERATION_MS};
use super::identity::{Identity, Own};
use super::inbound::SharedKey;
use super::vault::{Name, RATCHETS, Sort};
use super::{Encryption, OLM};
use crate::channel::http::PUT;
use crate::channel::matrix::api::optional;
use crate::channel::{CallError, json, locked};
use crate::store::{Batch, StoreError};
use crate::types::text;

/// With one device. The specification asks for four at least.
const MOST_SESSIONS: usize = 4;
pub const DEVICES_AT_ONCE: usize = 50;
const RENEWAL_PAUSE: Duration = Duration::from_secs(600);

#[derive(Default, Deserialize)]
pub struct ToDevice {
    sender: String,
    content: Envelope,
}

#[derive(Default, Deserialize)]
struct Envelope {
    algorithm: String,
    sender_key: String,
    /// By the recipient's key.
    ciphertext: BTreeMap<String, Ciphertext>,
}

#[derive(Default, Deserialize)]
struct Ciphertext {
    #[serde(rename = "type")]
    kind: u64,
    body: String,
}

#[derive(Default, Deserialize)]
struct Payload {
    #[serde(rename = "type")]
    kind: String,
    content: SharedKey,
    sender: String,
    keys: SigningKey,
    sender_device_keys: Value,
    recipient: String,
    recipient_keys: SigningKey,
}

#[derive(Default, Deserialize)]
struct SigningKey {
    ed25519: String,
}

#[derive(Default, Deserialize)]
struct Claimed {
    one_time_keys: ByDevice,
}

#[derive(Default, Deserialize)]
struct OneTimeKey {
    key: String,
}

/// What is sent, and to whom.
pub struct Letter<'a> {
    pub to: &'a [Device],
    pub kind: &'a str,
    pub content: &'a Value,
}

impl Payload {
    /// The device that wrote this, if it is `sender`'s, has the key that it came from, and meant it for us.
    fn author(&self, sender: &str, key: Curve25519PublicKey, listed: &[Device], own: &Own) -> Option<Device> {
        let is_for_us = self.recipient == own.user && self.recipient_keys.ed25519 == own.ed25519;
        // A device that has since been signed out is no longer listed.
        let enclosed = Device::read(&self.sender_device_keys, sender);
        let fits = |it: &&Device| it.person == sender && it.curve25519 == key && it.ed25519 == self.keys.ed25519;
        listed.iter().chain(&enclosed).find(fits).filter(|_| is_for_us && self.sender == sender).cloned()
    }
}

impl Encryption {
    /// Takes in the keys that a sync brought. One that was taken before no longer decrypts, and is passed over.
    pub fn receive(&self, events: &[ToDevice]) -> Result<(), CallError> {
        let (events, mut senders) = (events.iter().filter(|event| event.content.algorithm == OLM), Vec::new());
        for event in events.clone() {
            if !senders.contains(&event.sender.as_str()) {
                senders.push(event.sender.as_str());
            }
        }
        let Some(own) = (if senders.is_empty() { None } else { self.own()? }) else { return Ok(()) };
        let listed = optional(self.devices(&senders))?;
        for event in events {
            self.open_letter(event, &listed.all, &own)?;
        }
        Ok(())
    }

    /// The ratchet's step and the key that it gave are one write, or a power cut could keep the first alone.
    pub(super) fn open_letter(&self, event: &ToDevice, listed: &[Device], own: &Own) -> Result<(), StoreError> {
        let ToDevice { sender, content } = event;
        let message = content.ciphertext.get(&own.curve25519).and_then(|Ciphertext { kind, body }| {
            OlmMessage::from_parts(usize::try_from(*kind).ok()?, &base64_decode(body).ok()?).ok()
        });
        let Some((message, key)) = message.zip(Curve25519PublicKey::from_base64(&content.sender_key).ok()) else {
            return Ok(());
        };
        let (_alone, mut batch) = (locked(&RATCHETS), Batch::default());
        let mut sessions = self.sessions(sender, key)?;
        let known = sessions.iter_mut().enumerate().find_map(|(at, it)| Some((at, it.decrypt(&message).ok()?)));
        let (session, plaintext) = match (known, &message) {
            (Some((at, plaintext)), _) => (sessions.remove(at), plaintext),
            (None, OlmMessage::PreKey(first)) if sessions.iter().all(|it| it.session_id() != first.session_id()) => {
                let mut identity = Identity::load(&self.vault)?;
                let made = identity.account.create_inbound_session(SessionConfig::version_1(), key, first);
                let Ok(made) = made else { return Ok(()) };
                identity.put(&self.vault, &mut batch)?;
                (made.session, made.plaintext)
            }
            (None, _) => return Ok(()),
        };
        let payload: Payload = json::parse(&plaintext);
        let Some(author) = payload.author(sender, key, listed, own) else {
            tracing::info!(sender, "passed over keys that did not come from that person's device");
            return Ok(());
        };
        // A one-time key is gone.
        self.needs_upkeep.fetch_or(!batch.is_empty(), Relaxed);
        sessions.insert(0, session);
        self.put_sessions(&mut batch, &author, &sessions)?;
        match payload.kind.as_str() {
            "m.room_key" => self.keep_room_key(&mut batch, sender, &payload.content)?,
            // It could not read what we sent it.
            "m.dummy" => locked(&self.outbound).retain(|session| !session.holders.contains(&author)),
            _ => {}
        }
        self.defer_received(batch, sender)
    }

    /// After a message whose key never came, starts new sessions with that person's devices, upon which apps send their
    /// keys again. Says whether it is the first such message of theirs in that room in a while.
    pub fn renew(&self, room: &str, person: &str) -> bool {
        let name = format!("{room} {person}");
        if self.renewed.get(&name).is_some_and(|last| last.elapsed() < RENEWAL_PAUSE) {
            return false;
        }
        self.renewed.set(&name, Instant::now());
        // The key may have been withheld because an app has replaced the account's identity.
        self.needs_upkeep.store(true, Relaxed);
        let sent = self.devices(&[person]).and_then(|devices| {
            let to = devices.all.chunks(DEVICES_AT_ONCE).next().unwrap_or_default();
            self.post_letter(&Letter { to, kind: "m.dummy", content: &json!({}) }, true)
        });
        if let Err(why) = sent {
            tracing::info!(person, "cannot start new encrypted sessions: {why}");
        }
        true
    }

    /// Gives the devices that it went to. One that has no session with us and no key left to start one is left out.
    pub(super) fn post_letter(&self, letter: &Letter, afresh: bool) -> Result<Vec<Device>, CallError> {
        let Some(own) = self.own()? else { return Ok(Vec::new()) };
        let mut wanted = Value::Null;
        for device in letter.to {
            if afresh || self.sessions(&device.person, device.curve25519).unwrap_or_default().is_empty() {
                wanted[&device.person][&device.id] = "signed_curve25519".into();
            }
        }
        let claim = || self.api.post(&["keys", "claim"], &json!({"one_time_keys": wanted, "timeout": FEDERATION_MS}));
        let claimed = if wanted.is_null() { Value::Null } else { claim()? };
        let (messages, reached) =
            self.seal_letter(letter, &json::read::<Claimed>(&claimed).one_time_keys, afresh, &own)?;
        if reached.is_empty() {
            return Ok(reached);
        }
        // A ratchet's step is on the disk before it is used, or it could be used again. A new session is safe without.
        if self.vault.store()?.commit(&Batch::default()).is_err() && !afresh {
            return self.post_letter(letter, true);
        }
        let path = ["sendToDevice", "m.room.encrypted", &text::random_code(16)];
        self.api.call(PUT, &path, &json!({"messages": messages})).map(|_| reached)
    }

    /// The messages by person and device, and those devices.
    pub(super) fn seal_letter(
        &self,
        letter: &Letter,
        claimed: &ByDevice,
        afresh: bool,
        own: &Own,
    ) -> Result<(Value, Vec<Device>), StoreError> {
        let (_alone, mut batch) = (locked(&RATCHETS), Batch::default());
        let start = |device: &Device| {
            let signed = claimed.get(&device.person)?.get(&device.id)?.as_object()?.values().next()?;
            let key = Curve25519PublicKey::from_base64(&json::read::<OneTimeKey>(signed).key).ok()?;
            let account = device.has_signed(signed).then_some(&own.account)?;
            account.create_outbound_session(SessionConfig::version_1(), device.curve25519, key).ok()
        };
        let (mut messages, mut reached) = (Value::Null, Vec::<Device>::new());
        for device in letter.to {
            // Two that name one key would share a session, and so a step of its ratchet.
            if reached.iter().any(|other| other.person == device.person && other.curve25519 == device.curve25519) {
                continue;
            }
            // If the store cannot be read, a new session serves once, and must not replace those that are in it.
            let stored = self.sessions(&device.person, device.curve25519);
            let (is_readable, mut sessions) = (stored.is_ok(), stored.unwrap_or_default());
            match start(device) {
                Some(new) => sessions.insert(0, new),
                None if afresh => continue,
                None => {}
            }
            let payload = json!({
                "type": letter.kind, "content": letter.content,
                "sender": own.user, "keys": {"ed25519": own.ed25519}, "sender_device_keys": own.keys,
                "recipient": device.person, "recipient_keys": {"ed25519": device.ed25519},
            });
            let Some(Ok(message)) = sessions.first_mut().map(|it| it.encrypt(payload.to_string())) else { continue };
            let (kind, body) = message.to_parts();
            let ciphertext = json!({device.curve25519.to_base64(): {"type": kind, "body": base64_encode(body)}});
            messages[&device.person][&device.id] =
                json!({"algorithm": OLM, "sender_key": own.curve25519, "ciphertext": ciphertext});
            if is_readable {
                self.put_sessions(&mut batch, device, &sessions)?;
            }
            reached.push(device.clone());
        }
        self.vault.store()?.defer(batch);
        Ok((messages, reached))
    }

    /// The one to send with comes first: the newest, or that by which the device last wrote.
    fn sessions(&self, person: &str, key: Curve25519PublicKey) -> Result<Vec<Session>, StoreError> {
        let stored = self.vault.get(Name { sort: Sort::OlmSessions, person, id: &key.to_base64() })?;
        let pickles: Vec<String> = json::read(&stored);
        Ok(pickles.iter().filter_map(|pickle| serde_json::from_str(pickle).ok()).map(Session::from_pickle).collect())
    }

    fn put_sessions(&self, batch: &mut Batch, with: &Device, sessions: &[Session]) -> Result<(), StoreError> {
        let pickles = sessions.iter().take(MOST_SESSIONS).filter_map(|it| serde_json::to_string(&it.pickle()).ok());
        let name = Name { sort: Sort::OlmSessions, person: &with.person, id: &with.curve25519.to_base64() };
        self.vault.put(batch, name, &pickles.collect())
    }
}
