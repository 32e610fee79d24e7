//! A message that holds a key or a password. However it was mistyped or misdirected, it is deleted and no model sees it.

use std::rc::Rc;

use super::change::Change;
use super::{Gateway, commands};
use crate::channel::{Extras, Inbound};
use crate::store::StoreError;
use crate::types::{Act, Caller, Place, Rights};

pub const NOT_TAKEN: &str = "That looked like a secret, so I have not kept it and no model has seen it. Delete it if it \
                             is still there. An owner gives one in private, in a new message: /secret NAME VALUE.";

impl Gateway {
    pub(super) fn take_secret(
        self: &Rc<Self>,
        message: &Inbound,
        (text, extras): (&str, &Extras),
        rights: Option<Rights>,
        change: &mut Change,
    ) -> Result<(), StoreError> {
        let Inbound { address, place, sender, .. } = message;
        let from_owner = self.is_owner(address.channel, &sender.id);
        // A stranger must not be able to cause a write with each message.
        if rights.is_none() && !from_owner {
            return if *place == Place::Private { self.meet_stranger(message, change) } else { Ok(()) };
        }
        let mut reply = Some(NOT_TAKEN.to_owned());
        if let Some(rights) = rights {
            let session = self.route(address, *place, rights)?;
            let caller = Caller { session, address: address.clone(), place: *place, sender: sender.clone(), rights };
            if rights == Rights::Owner {
                reply = commands::run(self, &caller, text, change).map_or(reply, |(reply, _)| reply);
            } else if !from_owner && !self.within_rate(&caller, change) {
                reply = None;
            }
        }
        if let Some(id) = &extras.message {
            change.post(address, Act::Delete(id.clone()), Vec::new(), Vec::new());
        }
        if let Some(reply) = reply {
            change.say(address, reply);
        }
        Ok(())
    }
}
