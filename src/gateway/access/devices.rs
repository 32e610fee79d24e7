//! The browsers that are signed in to the page, and the codes that sign one in.

use std::time::{Duration, Instant};

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::Access;
use crate::gateway::db::Tx;
use crate::store::{Key, Kind, Record, StoreError};
use crate::types::{Address, UnixMs, redact, text};

const CODE_LIFE: Duration = Duration::from_secs(900);
const MOST_FOR_A_PERSON: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Device {
    /// A digest of its token, which the store does not have.
    pub id: String,
    /// Their chat on the page.
    pub person: Address,
    /// As the browser describes itself.
    pub name: String,
    pub since: UnixMs,
    /// Ties it to the port's token or password, if that is what makes its person an owner.
    seal: String,
}

impl Record for Device {
    const KIND: Kind = Kind::Device;
}

/// Kept only in memory. A person has one at most.
pub(super) struct Code {
    code: String,
    person: Address,
    made: Instant,
}

fn digest_of(secret: &str) -> String {
    text::code(digest(&SHA256, secret.as_bytes()).as_ref())
}

impl Access {
    /// It takes the place of the person's earlier one. No transcript or log can hold it.
    pub fn sign_in_code(&self, person: &Address, now: Instant) -> String {
        let (code, mut codes) = (text::random_code(12), self.codes.borrow_mut());
        let is_void = |old: &mut Code| old.person == *person || now - old.made > CODE_LIFE;
        codes.extract_if(.., is_void).for_each(|old| redact::forget(&old.code));
        redact::learn(&code);
        codes.push(Code { code: code.clone(), person: person.clone(), made: now });
        code
    }

    /// Uses up a code, and says whose it was.
    pub fn redeem(&self, typed: &str, now: Instant) -> Option<Address> {
        let (typed, mut codes) = (digest_of(&typed.trim().to_uppercase()), self.codes.borrow_mut());
        let place = codes.iter().position(|known| digest_of(&known.code) == typed)?;
        let Code { code, person, made } = codes.remove(place);
        redact::forget(&code);
        (now - made <= CODE_LIFE).then_some(person)
    }

    /// Returns its token. A person's oldest device makes way.
    pub fn add_device(&self, tx: &mut Tx, person: Address, name: &str) -> Result<String, StoreError> {
        let mut room = MOST_FOR_A_PERSON - 1;
        for old in self.stored_devices()?.iter().filter(|old| old.person == person) {
            match room > 0 && self.holds(old) {
                true => room -= 1,
                false => self.remove_device(tx, old),
            }
        }
        let token = text::random_code(32);
        let (id, name) = (digest_of(&token), text::line(name, 40));
        tracing::info!(audit = "sign-in", person = person.chat, device = name, "signed in to the page");
        let device = Device { seal: self.seal(&id, &person), id, person, name, since: UnixMs::now() };
        tx.put(&Key::name(&device.id), &device);
        Ok(token)
    }

    pub fn device(&self, token: &str) -> Result<Option<Device>, StoreError> {
        Ok(self.db.get(&Key::name(&digest_of(token)))?.filter(|device| self.holds(device)))
    }

    /// Newest first.
    pub fn devices(&self) -> Result<Vec<Device>, StoreError> {
        let mut devices = self.stored_devices()?;
        devices.retain(|device| self.holds(device));
        Ok(devices)
    }

    pub fn remove_device(&self, tx: &mut Tx, device: &Device) {
        tracing::info!(audit = "sign-in", person = device.person.chat, device = device.name, "signed out of the page");
        tx.delete::<Device>(&Key::name(&device.id));
    }

    fn stored_devices(&self) -> Result<Vec<Device>, StoreError> {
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
