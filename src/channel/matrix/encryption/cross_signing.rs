//! The account's identity, which vouches for our device. Apps withhold keys from a device that has none.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};
use vodozemac::Ed25519SecretKey;

use super::Encryption;
use super::devices::{Keys, Listing, is_signed, sign};
use super::identity::{Identity, Own};
use crate::channel::matrix::api::Confirmation;
use crate::channel::notes::Notes;
use crate::channel::{CallError, json, locked};

const UNSIGNED: &str = "Some apps will not exchange encrypted messages with me, since my account has not confirmed me.";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Signing {
    #[default]
    NotYet,
    /// The owners have been told what to do.
    Asked,
    Done,
}

pub struct SigningKeys {
    master: Ed25519SecretKey,
    /// Signs devices.
    self_signing: Ed25519SecretKey,
    /// We sign no people, but apps take an identity without it for unfinished.
    user_signing: Ed25519SecretKey,
}

impl SigningKeys {
    pub fn new() -> Self {
        let key = Ed25519SecretKey::new;
        Self { master: key(), self_signing: key(), user_signing: key() }
    }

    pub fn read(secrets: &[String]) -> Option<Self> {
        let key = |number: usize| Ed25519SecretKey::from_base64(secrets.get(number)?).ok();
        Some(Self { master: key(0)?, self_signing: key(1)?, user_signing: key(2)? })
    }

    pub fn write(&self) -> Vec<String> {
        vec![self.master.to_base64(), self.self_signing.to_base64(), self.user_signing.to_base64()]
    }

    pub fn sign_device(&self, keys: &mut Value, user: &str) {
        sign_with(&self.self_signing, keys, user);
    }

    fn public(&self, key: &Ed25519SecretKey, usage: &str, user: &str) -> Value {
        let key = key.public_key().to_base64();
        let mut public = json!({"user_id": user, "usage": [usage], "keys": {format!("ed25519:{key}"): key}});
        sign_with(&self.master, &mut public, user);
        public
    }
}

fn sign_with(key: &Ed25519SecretKey, object: &mut Value, user: &str) {
    sign(object, user, &key.public_key().to_base64(), &|bytes| key.sign(bytes));
}

impl Encryption {
    pub(super) fn cross_sign(&self, own: &Own, listing: &Listing, notes: &Notes) -> Result<(), CallError> {
        let user = own.user.as_str();
        let device = listing.device(user, &own.device).unwrap_or(&own.keys);
        let listed: Keys = listing.self_signing_keys.get(user).map(json::read).unwrap_or_default();
        if listed.keys.values().any(|key| is_signed(device, user, key, key)) {
            // The signature may be another app's.
            *locked(&self.own) = Some(Own { keys: device.clone(), ..own.clone() });
            *locked(&self.signing) = Signing::Done;
            return Ok(());
        }
        let was_asked = *locked(&self.signing) == Signing::Asked;
        if !was_asked {
            *locked(&self.signing) = Signing::NotYet;
        }
        if listing.master_keys.contains_key(user) && !self.is_in_use.load(Relaxed) {
            return Ok(());
        }
        let identity = Identity::load(&self.vault)?;
        let keys = &identity.signing;
        let mut master = keys.public(&keys.master, "master", user);
        identity.sign(&mut master);
        let all = json!({
            "master_key": master,
            "self_signing_key": keys.public(&keys.self_signing, "self_signing", user),
            "user_signing_key": keys.public(&keys.user_signing, "user_signing", user),
        });
        let remedy = match self.api.post_confirmed(&["keys", "device_signing", "upload"], &all)? {
            Confirmation::Given => {
                *locked(&self.own) = Some(identity.into_own());
                *locked(&self.signing) = Signing::Done;
                return Ok(());
            }
            _ if was_asked || !self.is_in_use.load(Relaxed) => return Ok(()),
            Confirmation::OnPage(page) => {
                format!("Open {page} as {user}, allow a new identity, and then write to me within a few minutes.")
            }
            Confirmation::Lacking => {
                "Give me its password in my settings for Matrix, in place of the token.".to_owned()
            }
        };
        *locked(&self.signing) = Signing::Asked;
        notes.add(format!("{UNSIGNED} {remedy}"));
        Ok(())
    }
}
