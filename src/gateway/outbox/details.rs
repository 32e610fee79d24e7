//! What lies behind the Details buttons of the latest messages.

use serde::{Deserialize, Serialize};

use super::{Outbox, Outgoing};
use crate::channel::{Button, Segment};
use crate::gateway::db::Tx;
use crate::gateway::message::ChatMessage;
use crate::store::{Key, Kind, Record, StoreError};
use crate::types::{Address, Caller, ChannelId, Phrases, Rights};

const KEPT: u64 = 200;

#[derive(Serialize, Deserialize)]
struct Details {
    to: Address,
    message: Vec<Segment>,
}

impl Record for Details {
    const KIND: Kind = Kind::Details;
}

/// The number of the newest.
#[derive(Default, Serialize, Deserialize)]
struct DetailsCount(u64);

impl Record for DetailsCount {
    const KIND: Kind = Kind::DetailsCount;
}

impl Outbox {
    /// Stores a row's details and gives it their button. Where nobody could press that, they follow its words.
    pub(super) fn put_details_away(&self, tx: &mut Tx, row: &mut Outgoing) {
        let message = std::mem::take(&mut row.details);
        if message.is_empty() {
            return;
        }
        let count = tx.get::<DetailsCount>(&Key::default()).ok();
        let Some(count) = count.filter(|_| self.db.is_loaded() && !row.to.channel.is_console()) else {
            return row.message.extend(message);
        };
        let number = count.unwrap_or_default().0 + 1;
        tx.put(&Key::default(), &DetailsCount(number));
        tx.put(&Key::number(number), &Details { to: row.to.whole_chat(), message });
        tx.delete::<Details>(&Key::number(number.saturating_sub(KEPT)));
        row.buttons.push(Button { label: "Details".to_owned(), data: format!("/details {number}") });
    }

    pub fn forget_details(&self, tx: &mut Tx, chat: &Address, phrases: &Phrases) -> Result<(), StoreError> {
        for (key, Details { to, message }) in self.db.all()? {
            if to == chat.whole_chat() && phrases.are_in(&ChatMessage::from(message).text()) {
                tx.delete::<Details>(&key);
            }
        }
        Ok(())
    }

    /// Those with this number, or else the newest, if they were sent to the reader's chat.
    pub fn details(&self, reader: &Caller, number: Option<u64>) -> Result<Option<ChatMessage>, StoreError> {
        let newest = self.db.get::<DetailsCount>(&Key::default())?.unwrap_or_default().0;
        // What is said to a webhook is passed on to the owners.
        let is_theirs = |Details { to, .. }: &Details| {
            *to == reader.address.whole_chat() || to.channel == ChannelId::Hook && reader.rights == Rights::Owner
        };
        for number in number.map_or(newest.saturating_sub(KEPT)..=newest, |number| number..=number).rev() {
            if let Some(details) = self.db.get(&Key::number(number))?.filter(is_theirs) {
                return Ok(Some(details.message.into()));
            }
        }
        Ok(None)
    }
}
