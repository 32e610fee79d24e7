//! Taking a channel's messages. Each is committed before its service is told that we have it.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::admit::Urgency;
use super::change::Change;
use super::{Gateway, fit};
use crate::channel::{Channel, Content, Inbound, MOST_IN_A_BATCH};
use crate::host::task;
use crate::store::{Key, Kind, Record};
use crate::types::{ChannelId, Place, text};

/// Fingerprints of the messages that were dealt with but may be offered again. For Telegram they stand in for a
/// stored cursor, which would lose messages if its numbering began anew.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Handled(VecDeque<u64>);

impl Record for Handled {
    const KIND: Kind = Kind::Handled;
}

impl Handled {
    pub fn absorb(&mut self, stored: Self) {
        stored.0.into_iter().for_each(|fingerprint| self.add(fingerprint));
    }

    fn add(&mut self, fingerprint: u64) {
        if self.0.len() >= MOST_IN_A_BATCH {
            self.0.pop_front();
        }
        self.0.push_back(fingerprint);
    }
}

/// Our place at a service that does not keep it for us.
#[derive(Serialize, Deserialize)]
struct Cursor(String);

impl Record for Cursor {
    const KIND: Kind = Kind::Cursor;
}

impl Gateway {
    pub(super) fn stored_cursor(&self, id: ChannelId) -> Option<String> {
        self.store.get(&Key::name(&id.to_string())).ok().flatten().map(|Cursor(cursor)| cursor)
    }

    /// Only the first is worth a commit. After a crash an older one brings back messages that are known as handled.
    pub(super) fn store_cursor(self: &Rc<Self>, id: ChannelId, cursor: &str, is_first: bool) {
        let mut change = Change::default();
        change.batch.put(&Key::name(&id.to_string()), &Cursor(cursor.to_owned()));
        if is_first { self.commit_or_owe(change) } else { self.owed.borrow_mut().merge(change.batch) }
    }

    /// Says whether the service may be told that we have them all.
    pub(super) fn accept_all(
        self: &Rc<Self>,
        id: ChannelId,
        from: &Arc<dyn Channel>,
        mut messages: Vec<Inbound>,
    ) -> bool {
        let (mut stored, channel) = (self.load().is_ok(), id.to_string());
        for message in &mut messages {
            if let Content::Text { text, .. } = &mut message.content
                && fit::command(text, from.traits())
            {
                // In a group that is not ours, it is more likely for another bot.
                message.addressed |= self.works_in(&message.address);
            }
            let fingerprint = fingerprint(message);
            if self.handled.borrow().get(&channel).is_some_and(|handled| handled.0.contains(&fingerprint)) {
                continue;
            }
            let mut change = Change::default();
            self.admitting.set(Some(fingerprint));
            let admitted = self.admit(message, &mut change);
            self.admitting.take();
            let Ok(urgency) = admitted else {
                stored = false;
                continue;
            };
            if change.is_empty() {
                continue;
            }
            let mut handled = self.handled.borrow().get(&channel).cloned().unwrap_or_default();
            handled.add(fingerprint);
            change.batch.put(&Key::name(&channel), &handled);
            // After one failure nothing more is accepted, or messages would change places.
            stored = stored && self.commit(change.clone()).is_ok();
            if !stored && urgency == Urgency::CanWait {
                continue;
            }
            if !stored {
                self.owe(change);
            }
            self.handled.borrow_mut().insert(channel.clone(), handled);
            self.accepted(from, message);
        }
        stored && (self.store.problem().is_none() || self.commit(Change::default()).is_ok())
    }

    fn accepted(&self, channel: &Arc<dyn Channel>, message: &Inbound) {
        if message.place == Place::Private {
            self.someone_spoke.notify_waiters();
        }
        if let Content::Press { press, .. } = &message.content {
            let (channel, press) = (channel.clone(), press.clone());
            task::blocking(move || channel.acknowledge(&press));
        }
    }
}

fn fingerprint(message: &Inbound) -> u64 {
    let words = match &message.content {
        Content::Text { text: words, .. } | Content::Press { data: words, .. } => words,
        Content::Reaction { .. } | Content::Unreadable(_) => "",
    };
    text::fingerprint(&format!("{} {} {} {words}", message.address.channel, message.id, message.address.chat))
}
