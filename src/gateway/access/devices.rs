//! The browsers that are signed in to the page and the apps that are paired, and the codes that let one in.

use std::time::{Duration, Instant};

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::{Access, Scopes};
use crate::gateway::db::Tx;
use crate::store::{self, Key, Kind, Record, StoreError};
use crate::tools::nodes::Paired;
use crate::types::{Address, UnixMs, redact, text};

const CODE_LIFE: Duration = Duration::from_secs(900);
const MOST_FOR_A_PERSON: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Device {
    /// A digest of a browser's token, which the store does not have, or of an app's public key.
    pub id: String,
    /// Their chat on the page.
    pub person: Address,
    /// As it describes itself.
    pub name: String,
    pub since: UnixMs,
    /// Ties it to the port's token or password, if that is what makes its person an owner.
    seal: String,
    /// `None` for a browser. An app that the model can use is a `Paired` node too, under the same key.
    pub scopes: Option<Scopes>,
}

impl Record for Device {
    const KIND: Kind = Kind::Device;

    fn upgrade(_: u8, body: &[u8]) -> Option<Self> {
        let (id, person, name, since, seal) = store::decode_body(body)?;
        Some(Self { id, person, name, since, seal, scopes: None })
    }
}

/// An app's code must not open the page, which would need no owner's yes.
#[derive(Clone, Copy, PartialEq)]
pub enum CodeFor {
    Browser,
    App,
}

/// Kept only in memory. A person has one of each kind at most.
pub(super) struct Code {
    code: String,
    kind: CodeFor,
    person: Address,
    made: Instant,
}

fn digest_of(secret: &str) -> String {
    text::code(digest(&SHA256, secret.as_bytes()).as_ref())
}

impl Access {
    /// It takes the place of the person's earlier one. No transcript or log can hold it.
    pub fn sign_in_code(&self, person: &Address, kind: CodeFor, now: Instant) -> String {
        let (code, mut codes) = (text::random_code(12), self.codes.borrow_mut());
        let is_void = |old: &mut Code| old.person == *person && old.kind == kind || now - old.made > CODE_LIFE;
        codes.extract_if(.., is_void).for_each(|old| redact::forget(&old.code));
        redact::learn(&code);
        codes.push(Code { code: code.clone(), kind, person: person.clone(), made: now });
        code
    }

    /// Uses up a code, and says whose it was.
    pub fn redeem(&self, typed: &str, kind: CodeFor, now: Instant) -> Option<Address> {
        let (typed, mut codes) = (digest_of(&typed.trim().to_uppercase()), self.codes.borrow_mut());
        let place = codes.iter().position(|known| known.kind == kind && digest_of(&known.code) == typed)?;
        let Code { code, person, made, .. } = codes.remove(place);
        redact::forget(&code);
        (now - made <= CODE_LIFE).then_some(person)
    }

    /// Signs in a browser, and returns its token.
    pub fn add_device(&self, tx: &mut Tx, person: Address, name: &str) -> Result<String, StoreError> {
        let token = text::random_code(32);
        self.put_device(tx, digest_of(&token), person, text::line(name, 40), None).map(|()| token)
    }

    /// A person's oldest device of that kind makes way.
    pub(super) fn put_device(
        &self,
        tx: &mut Tx,
        id: String,
        person: Address,
        name: String,
        scopes: Option<Scopes>,
    ) -> Result<(), StoreError> {
        let mut room = MOST_FOR_A_PERSON - 1;
        let is_rival = |old: &&Device| old.person == person && old.scopes.is_some() == scopes.is_some() && old.id != id;
        for old in self.stored_devices()?.iter().filter(is_rival) {
            match room > 0 && self.holds(old) {
                true => room -= 1,
                false => self.remove_device(tx, old),
            }
        }
        let granted = scopes.map(|scopes| scopes.names().join(" "));
        tracing::info!(audit = "sign-in", person = person.chat, device = name, scopes = granted, "signed in a device");
        let device = Device { seal: self.seal(&id, &person), id, person, name, since: UnixMs::now(), scopes };
        tx.put(&Key::name(&device.id), &device);
        Ok(())
    }

    pub fn device(&self, token: &str) -> Result<Option<Device>, StoreError> {
        self.device_by_id(&digest_of(token))
    }

    pub(super) fn device_by_id(&self, id: &str) -> Result<Option<Device>, StoreError> {
        Ok(self.db.get(&Key::name(id))?.filter(|device| self.holds(device)))
    }

    /// Newest first.
    pub fn devices(&self) -> Result<Vec<Device>, StoreError> {
        let mut devices = self.stored_devices()?;
        devices.retain(|device| self.holds(device));
        Ok(devices)
    }

    pub fn remove_device(&self, tx: &mut Tx, device: &Device) {
        tracing::info!(audit = "sign-in", person = device.person.chat, device = device.name, "signed out a device");
        tx.delete::<Device>(&Key::name(&device.id));
        tx.delete::<Paired>(&Key::name(&device.id));
    }

    pub fn remove_devices_of(&self, tx: &mut Tx, person: &Address) -> Result<(), StoreError> {
        self.stored_devices()?.iter().filter(|it| it.person == *person).for_each(|it| self.remove_device(tx, it));
        Ok(())
    }

    pub(super) fn stored_devices(&self) -> Result<Vec<Device>, StoreError> {
        let mut devices = Vec::<Device>::new();
        self.db.each(&mut |device: Device| {
            devices.insert(devices.partition_point(|newer| newer.since > device.since), device);
        })?;
        Ok(devices)
    }

    fn holds(&self, device: &Device) -> bool {
        device.seal == self.seal(&device.id, &device.person)
    }

    fn seal(&self, id: &str, person: &Address) -> String {
        let settings = self.settings.get();
        let secret = settings.port.as_ref().and_then(|port| port.auth.secret()).filter(|_| person.is_page_owner());
        secret.map(|secret| digest_of(&format!("{id}{}", secret.expose()))).unwrap_or_default()
    }
}
