//! Knowing a message again when its service offers it a second time.

use std::collections::VecDeque;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Channels;
use crate::channel::{Content, Inbound, MOST_IN_A_BATCH};
use crate::gateway::db::Tx;
use crate::store::{Key, Kind, Record};
use crate::types::{ChannelId, text};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    pub fn of(message: &Inbound) -> Self {
        let words = match &message.content {
            Content::Text { text: words, .. } | Content::Press { data: words, .. } => words,
            _ => "",
        };
        Self(text::fingerprint(&format!("{} {} {} {words}", message.address.channel, message.id, message.address.chat)))
    }
}

/// The messages that were dealt with but may be offered again. For Telegram they stand in for a stored cursor, which
/// would lose messages if its numbering began anew.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Handled(VecDeque<Fingerprint>);

impl Record for Handled {
    const KIND: Kind = Kind::Handled;
}

impl Handled {
    fn add(&mut self, fingerprint: Fingerprint) {
        if self.0.len() >= MOST_IN_A_BATCH {
            self.0.pop_front();
        }
        self.0.push_back(fingerprint);
    }
}

impl Channels {
    pub fn restore(&self, stored: Vec<(Key, Handled)>) {
        let mut handled = self.handled.borrow_mut();
        for (key, Handled(fingerprints)) in stored {
            let known = handled.entry(key.first_name()).or_default();
            fingerprints.into_iter().for_each(|fingerprint| known.add(fingerprint));
        }
    }

    pub fn was_handled(&self, id: ChannelId, message: Fingerprint) -> bool {
        self.handled.borrow().get(&id.to_string()).is_some_and(|handled| handled.0.contains(&message))
    }

    pub fn mark_handled(self: &Rc<Self>, tx: &mut Tx, id: ChannelId, message: Fingerprint) {
        let mut handled = self.handled.borrow().get(&id.to_string()).cloned().unwrap_or_default();
        handled.add(message);
        tx.put(&Key::name(&id.to_string()), &handled);
        tx.then(self, move |channels| drop(channels.handled.borrow_mut().insert(id.to_string(), handled)));
    }
}
