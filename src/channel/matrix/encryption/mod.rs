//! End-to-end encryption. A room's messages are encrypted with a Megolm key, which each device is sent over Olm.
//!
//! All that must last is in the store, and is read at each use. Whose device is whose is taken on the homeservers' word.

mod cross_signing;
mod devices;
pub mod files;
#[cfg(any(test, fuzzing))]
#[path = "../../../testing/fuzz/channel/matrix_keys.rs"]
pub mod fuzz;
mod identity;
mod inbound;
mod olm;
mod outbound;
mod vault;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::api::Api;
use crate::channel::cache::Cache;
use crate::channel::notes::Notes;
use crate::channel::{CallError, locked};
use crate::store::Store;
pub use identity::stored_device;
pub use inbound::Opened;
pub use olm::ToDevice;
use vault::Vault;

const OLM: &str = "m.olm.v1.curve25519-aes-sha2";
pub const MEGOLM: &str = "m.megolm.v1.aes-sha2";

pub struct Encryption {
    api: Arc<Api>,
    vault: Vault,
    /// Our device, once it is known.
    own: Mutex<Option<identity::Own>>,
    /// The keys that we send with, the one used last at the end.
    outbound: Mutex<Vec<outbound::RoomSession>>,
    /// By room and person, when a missing key last had their devices sent new Olm sessions.
    renewed: Cache<Instant>,
    unsaved: Mutex<vault::Unsaved>,
    needs_upkeep: AtomicBool,
    is_in_use: AtomicBool,
    signing: Mutex<cross_signing::Signing>,
}

impl Encryption {
    /// Without a store it can do nothing.
    pub fn new(api: &Arc<Api>, store: Option<Store>, owners: &[String]) -> Self {
        let (own, outbound, renewed, unsaved, is_in_use, signing) = Default::default();
        let (api, vault, needs_upkeep) = (api.clone(), Vault::new(store, owners), AtomicBool::new(true));
        Self { api, vault, own, outbound, renewed, unsaved, needs_upkeep, is_in_use, signing }
    }

    /// It is not if our access token belongs to another app's device, or to none.
    pub fn is_possible(&self) -> Result<bool, CallError> {
        Ok(self.own()?.is_some())
    }

    /// From now on, being cross-signed is worth replacing the identity that an app gave the account.
    pub fn mark_in_use(&self) {
        self.is_in_use.store(true, Relaxed);
        if *locked(&self.signing) != cross_signing::Signing::Done {
            self.needs_upkeep.store(true, Relaxed);
        }
    }

    /// Sees that the homeserver has our keys, if there is reason to doubt it. Only the receiving thread calls this.
    pub fn keep_up(&self, notes: &Notes) {
        if !(self.needs_upkeep.swap(false, Relaxed) | self.api.take_new_login()) {
            return;
        }
        let kept = self.own().and_then(|own| {
            let Some(own) = own else { return Ok(()) };
            let listing = self.query(&[own.user.as_str()])?;
            self.publish(&own, &listing)?;
            self.cross_sign(&own, &listing, notes)
        });
        // Rooms without encryption go on working.
        if let Err(why) = kept {
            tracing::info!("cannot publish my keys for encryption: {why}");
            self.needs_upkeep.fetch_or(!why.is_refusal(), Relaxed);
        }
    }
}
