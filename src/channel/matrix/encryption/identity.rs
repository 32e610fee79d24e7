//! Our own device: making it, and keeping the homeserver supplied with its keys.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use vodozemac::Curve25519PublicKey;
use vodozemac::olm::Account;

use super::cross_signing::SigningKeys;
use super::devices::{Device, Listing, sign};
use super::vault::{Name, RATCHETS, Sort, Vault};
use super::{Encryption, MEGOLM, OLM};
use crate::channel::matrix::api::optional;
use crate::channel::{CallError, json, locked};
use crate::store::{Batch, Store, StoreError};
use crate::types::{UnixMs, text};

const FIRST_DEVICE: &str = "PEACLAW";
const IDENTITY: Name = Name { sort: Sort::Identity, person: "", id: "" };
/// On the homeserver. They are made up to this when half are gone.
const ONE_TIME_KEYS: usize = 30;
/// A key that was claimed may never be used, so the oldest are dropped.
const MOST_ONE_TIME_KEYS: usize = 100;
/// The fallback key serves when the others have run out.
const FALLBACK_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Default, Deserialize)]
struct Stored {
    user: String,
    device: String,
    account: String,
    signing: Vec<String>,
    one_time_keys: Vec<String>,
    fallback_made: i64,
}

pub struct Identity {
    user: String,
    device: String,
    pub account: Account,
    pub signing: SigningKeys,
    /// The public halves of those whose secrets we hold, oldest first.
    one_time_keys: Vec<String>,
    fallback_made: UnixMs,
}

#[derive(Clone)]
pub struct Own {
    pub user: String,
    pub device: String,
    pub curve25519: String,
    pub ed25519: String,
    /// As they are published, with their signatures.
    pub keys: Value,
    /// Only for starting sessions, which changes nothing in it. With it a store that fails can be told of.
    pub account: Arc<Account>,
}

#[derive(Default, Deserialize)]
struct Uploaded {
    one_time_key_counts: Counts,
}

#[derive(Default, Deserialize)]
struct Counts {
    signed_curve25519: u64,
}

/// The device to log in as.
pub fn stored_device(store: Option<Store>) -> String {
    let stored: Stored = json::read(&Vault::new(store, &[]).get(IDENTITY).unwrap_or_default());
    json::non_empty(&stored.device).unwrap_or(FIRST_DEVICE.to_owned())
}

impl Identity {
    pub fn new(user: String, device: String, signing: SigningKeys) -> Self {
        Self { user, device, account: Account::new(), signing, one_time_keys: Vec::new(), fallback_made: UnixMs(0) }
    }

    fn find(vault: &Vault) -> Result<Option<Self>, StoreError> {
        let Stored { user, device, account, signing, one_time_keys, fallback_made } = json::read(&vault.get(IDENTITY)?);
        let secrets = serde_json::from_str(&account).ok().map(Account::from_pickle).zip(SigningKeys::read(&signing));
        let fallback_made = UnixMs(fallback_made);
        Ok(secrets.map(|(account, signing)| Self { user, device, account, signing, one_time_keys, fallback_made }))
    }

    pub fn load(vault: &Vault) -> Result<Self, StoreError> {
        Self::find(vault)?.ok_or(StoreError::Unavailable("my keys for Matrix are gone".to_owned()))
    }

    pub fn put(&self, vault: &Vault, batch: &mut Batch) -> Result<(), StoreError> {
        let account = serde_json::to_string(&self.account.pickle()).unwrap_or_default();
        let stored = json!({
            "user": self.user, "device": self.device, "account": account, "signing": self.signing.write(),
            "one_time_keys": self.one_time_keys, "fallback_made": self.fallback_made.0,
        });
        vault.put(batch, IDENTITY, &stored)
    }

    fn commit(&self, vault: &Vault, mut batch: Batch) -> Result<(), StoreError> {
        self.put(vault, &mut batch)?;
        vault.store()?.commit(&batch)
    }

    pub fn sign(&self, object: &mut Value) {
        sign(object, &self.user, &self.device, &|bytes| self.account.sign(bytes));
    }

    /// The device is cross-signed from the first, so that no app ever sees it otherwise.
    pub fn into_own(self) -> Own {
        let (user, device) = (self.user.clone(), self.device.clone());
        let (curve25519, ed25519) = (self.account.curve25519_key().to_base64(), self.account.ed25519_key().to_base64());
        let both = json!({format!("curve25519:{device}"): curve25519, format!("ed25519:{device}"): ed25519});
        let mut keys = json!({"user_id": user, "device_id": device, "algorithms": [OLM, MEGOLM], "keys": both});
        self.sign(&mut keys);
        self.signing.sign_device(&mut keys, &user);
        Own { user, device, curve25519, ed25519, keys, account: Arc::new(self.account) }
    }

    /// Makes the keys that a homeserver with `left` of them lacks. Gives all that are unpublished, as an upload.
    pub fn restock(&mut self, left: usize, needs_fallback: bool, now: UnixMs) -> Option<Value> {
        if left <= ONE_TIME_KEYS / 2 && self.account.one_time_keys().is_empty() {
            let made = self.account.generate_one_time_keys(ONE_TIME_KEYS - left).created;
            self.one_time_keys.extend(made.iter().map(Curve25519PublicKey::to_base64));
            let surplus = self.one_time_keys.len().saturating_sub(MOST_ONE_TIME_KEYS);
            for old in self.one_time_keys.drain(..surplus).flat_map(|old| Curve25519PublicKey::from_base64(&old)) {
                self.account.remove_one_time_key(old);
            }
        }
        if (needs_fallback || now.since(self.fallback_made) > FALLBACK_LIFE) && self.account.fallback_key().is_empty() {
            self.account.generate_fallback_key();
            self.fallback_made = now;
        }
        let mut upload = Value::Null;
        for (field, keys) in
            [("one_time_keys", self.account.one_time_keys()), ("fallback_keys", self.account.fallback_key())]
        {
            for key in keys.values().map(Curve25519PublicKey::to_base64) {
                let mut signed =
                    json::object(&[&json!({"key": key, "fallback": (field == "fallback_keys").then_some(true)})]);
                self.sign(&mut signed);
                // Named after itself, since a count would begin again with a new account.
                let name: String = key.chars().filter(char::is_ascii_alphanumeric).take(12).collect();
                upload[field][format!("signed_curve25519:{name}").as_str()] = signed;
            }
        }
        upload.is_object().then_some(upload)
    }
}

impl Encryption {
    /// Makes the device's keys, if it has none yet.
    pub(super) fn own(&self) -> Result<Option<Own>, CallError> {
        let mut own = locked(&self.own);
        if own.is_none() {
            *own = optional(self.find_or_make_identity())?.map(Identity::into_own);
        }
        Ok(own.clone())
    }

    fn find_or_make_identity(&self) -> Result<Option<Identity>, CallError> {
        let user = self.api.user()?;
        let mut stored = Identity::find(&self.vault)?.filter(|stored| stored.user == user);
        let Some(mut device) = self.api.ask(&["account", "whoami"])?.device_id else { return Ok(None) };
        if let Some(stored) = stored.take_if(|stored| stored.device == device || self.api.has_password()) {
            self.api.log_in_as(&stored.device);
            return Ok(Some(stored));
        }
        // Apps refuse new keys from a device that they know.
        if self.query(&[user.as_str()])?.device(&user, &device).is_some() {
            if !self.api.has_password() {
                return Ok(None);
            }
            device = format!("{FIRST_DEVICE}_{}", text::random_code(6));
        }
        let identity = Identity::new(user, device, stored.map_or_else(SigningKeys::new, |stored| stored.signing));
        let (_alone, mut batch) = (locked(&RATCHETS), Batch::default());
        self.vault.clear(&mut batch, Sort::OlmSessions)?;
        identity.commit(&self.vault, batch)?;
        self.api.log_in_as(&identity.device);
        Ok(Some(identity))
    }

    /// No key is published before its secret is on the disk.
    pub(super) fn publish(&self, own: &Own, listing: &Listing) -> Result<(), CallError> {
        let upload = |keys: &Value| self.api.post(&["keys", "upload"], keys);
        let listed = listing.device(&own.user, &own.device).and_then(|keys| Device::read(keys, &own.user));
        let is_missing = listed.is_none_or(|listed| listed.ed25519 != own.ed25519);
        let counts: Uploaded = json::read(&upload(&json!({"device_keys": is_missing.then_some(&own.keys)}))?);
        let left = usize::try_from(counts.one_time_key_counts.signed_curve25519).unwrap_or(ONE_TIME_KEYS);
        let keys = {
            let _alone = locked(&RATCHETS);
            let mut identity = Identity::load(&self.vault)?;
            let Some(keys) = identity.restock(left, is_missing, UnixMs::now()) else { return Ok(()) };
            identity.commit(&self.vault, Batch::default())?;
            keys
        };
        upload(&keys)?;
        let _alone = locked(&RATCHETS);
        let mut identity = Identity::load(&self.vault)?;
        identity.account.mark_keys_as_published();
        Ok(identity.commit(&self.vault, Batch::default())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_are_claimed_and_never_used_do_not_pile_up() {
        let mut identity = Identity::new("@pea:a".to_owned(), "D".to_owned(), SigningKeys::new());
        for round in 0..5 {
            let upload = identity.restock(0, false, UnixMs::now()).unwrap();
            assert_eq!(upload["one_time_keys"].as_object().unwrap().len(), ONE_TIME_KEYS);
            assert_eq!(upload["fallback_keys"].is_object(), round == 0);
            identity.account.mark_keys_as_published();
        }
        assert_eq!(identity.account.stored_one_time_key_count(), MOST_ONE_TIME_KEYS);
        assert_eq!(identity.restock(ONE_TIME_KEYS - 1, false, UnixMs::now()), None);
    }
}
