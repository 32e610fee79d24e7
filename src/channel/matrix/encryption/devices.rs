//! Devices as homeservers list them, and Matrix's signatures on JSON.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use vodozemac::{Curve25519PublicKey, Ed25519PublicKey, Ed25519Signature, base64_decode};

use super::Encryption;
use crate::channel::{CallError, json};

/// People in one request, so that its answer can be read.
const PEOPLE_AT_ONCE: usize = 20;
/// How long our homeserver waits for others.
pub const FEDERATION_MS: u32 = 10_000;

/// By person, and then by device. What is signed stays as it came, since the signature covers fields unknown to us.
pub type ByDevice = BTreeMap<String, BTreeMap<String, Value>>;

#[derive(Default, Deserialize)]
pub struct Listing {
    pub device_keys: ByDevice,
    pub master_keys: BTreeMap<String, Value>,
    pub self_signing_keys: BTreeMap<String, Value>,
    /// Homeservers that did not answer.
    failures: BTreeMap<String, Value>,
}

/// A device's keys, or a cross-signing key.
#[derive(Default, Deserialize)]
pub struct Keys {
    user_id: String,
    device_id: String,
    pub keys: BTreeMap<String, String>,
}

/// One that has signed its own keys.
#[derive(Clone, PartialEq)]
pub struct Device {
    pub person: String,
    pub id: String,
    pub curve25519: Curve25519PublicKey,
    /// In base64.
    pub ed25519: String,
}

#[derive(Default)]
pub struct Devices {
    pub all: Vec<Device>,
    /// Whether some may be missing.
    pub has_gaps: bool,
}

impl Device {
    pub fn read(signed: &Value, person: &str) -> Option<Self> {
        let Keys { user_id, device_id: id, keys } = json::read(signed);
        let curve25519 = Curve25519PublicKey::from_base64(keys.get(&format!("curve25519:{id}"))?).ok()?;
        let ed25519 = keys.get(&format!("ed25519:{id}"))?.clone();
        let device = Self { person: user_id, id, curve25519, ed25519 };
        (device.person == person && device.has_signed(signed)).then_some(device)
    }

    pub fn has_signed(&self, object: &Value) -> bool {
        is_signed(object, &self.person, &self.id, &self.ed25519)
    }
}

impl Listing {
    pub fn device(&self, person: &str, id: &str) -> Option<&Value> {
        self.device_keys.get(person)?.get(id)
    }
}

impl Encryption {
    pub(super) fn query(&self, people: &[&str]) -> Result<Listing, CallError> {
        let all: Value = people.iter().map(|person| (person.to_string(), json!([]))).collect();
        let answer = self.api.post(&["keys", "query"], &json!({"device_keys": all, "timeout": FEDERATION_MS}))?;
        json::read::<Option<Listing>>(&answer).ok_or(CallError::refused("There are too many devices to encrypt for."))
    }

    /// Asked anew each time, so that no key goes to a device that was signed out.
    pub(super) fn devices(&self, people: &[&str]) -> Result<Devices, CallError> {
        let mut devices = Devices::default();
        for some in people.chunks(PEOPLE_AT_ONCE) {
            let listing = self.query(some)?;
            devices.has_gaps |= !listing.failures.is_empty();
            for person in some {
                for (id, signed) in listing.device_keys.get(*person).into_iter().flatten() {
                    devices.all.extend(Device::read(signed, person).filter(|device| device.id == *id));
                }
            }
        }
        Ok(devices)
    }

    /// Whether a room for them should be encrypted.
    pub fn suits(&self, person: &str) -> Result<bool, CallError> {
        Ok(self.is_possible()? && self.devices(&[person]).map(|theirs| theirs.has_gaps || !theirs.all.is_empty())?)
    }
}

/// What a signature covers. serde_json writes keys in order and without spaces, which is Matrix's canonical form.
fn canonical(object: &Value) -> String {
    let fields = object.as_object().into_iter().flatten();
    let covered = fields.filter(|(name, _)| !["signatures", "unsigned"].contains(&name.as_str()));
    covered.map(|(name, value)| (name.clone(), value.clone())).collect::<Value>().to_string()
}

pub fn sign(object: &mut Value, person: &str, key_id: &str, signer: &dyn Fn(&[u8]) -> Ed25519Signature) {
    let signature = signer(canonical(object).as_bytes()).to_base64();
    object["signatures"][person][format!("ed25519:{key_id}").as_str()] = signature.into();
}

pub fn is_signed(object: &Value, person: &str, key_id: &str, key: &str) -> bool {
    let signature = object["signatures"][person][format!("ed25519:{key_id}").as_str()].as_str().unwrap_or_default();
    // The crate's `from_base64` panics if the key is a byte too long or short.
    let key = base64_decode(key).ok().and_then(|key| Ed25519PublicKey::from_slice(&key.try_into().ok()?).ok());
    match (key, Ed25519Signature::from_base64(signature)) {
        (Some(key), Ok(signature)) => key.verify(canonical(object).as_bytes(), &signature).is_ok(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_of_the_wrong_length_has_signed_nothing() {
        for key in ["A".repeat(44), "A".repeat(42) + "==", String::new()] {
            assert!(!is_signed(&json!({}), "@a:b", "D", &key));
        }
    }
}
