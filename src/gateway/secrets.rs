//! A message that holds a key or a password. However it was mistyped or misdirected, it is deleted and no model sees it.

use std::rc::Rc;

use super::change::Change;
use super::channel::{Extras, Inbound};
use super::{Gateway, commands};
use crate::store::StoreError;
use crate::types::{Act, Caller, Place, Rights};

pub const NOT_TAKEN: &str = "That looked like a secret, so I have not kept it and no model has seen it. Delete it if it \
                             is still there. An owner gives one in private, in a new message: /secret NAME VALUE.";

/// Whether `text` is `/secret` or `/wifi` with something after it, or a slip for that.
pub fn holds_secret(text: &str) -> bool {
    let mut text = text.trim();
    // The channel's marks, such as `[Edited to read:]`, are lines of their own.
    while let Some((_, rest)) = text.split_once('\n').filter(|(line, _)| line.starts_with('[') && line.ends_with(']')) {
        text = rest.trim_start();
    }
    while text.starts_with('@') {
        text = commands::first_word(text).1;
    }
    let Some(text) = text.strip_prefix('/') else { return false };
    let Some((word, _)) = text.trim_start().split_once(|c: char| c.is_whitespace() || c == ':') else { return false };
    let name = word.split('@').next().unwrap_or_default().to_lowercase();
    // One letter from `wifi` is `wiki`, which may be a skill.
    ["wifi", "wi-fi"].contains(&name.as_str()) || name.len() < 8 && strsim::osa_distance(&name, "secret") <= 1
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_hold_a_secret_and_sentences_do_not() {
        for slip in ["/Secret: K v", "/secert K=v", "@a_bot /wifi a b", "[Forwarded from A]\n/secret@b_bot K v"] {
            assert!(holds_secret(slip), "{slip}");
        }
        for other in ["/secret ", "/wiki Rome", "/secrets/a is full", "what does /secret do?", "@", "[]\n", ""] {
            assert!(!holds_secret(other), "{other}");
        }
    }
}
