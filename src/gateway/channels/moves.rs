//! Groups to which their service has given a new id.
//!
//! Inside peaclaw such a group keeps its first id, which is translated as messages come and go. So its rights, its
//! settings, its history, its notes and its jobs all follow it, and nothing has to be moved.

use serde::{Deserialize, Serialize};

use super::Channels;
use crate::gateway::db::Tx;
use crate::store::{Key, Kind, Record, StoreError};
use crate::types::Address;

/// Stored under both ids.
#[derive(Serialize, Deserialize)]
struct Move {
    old: String,
    new: String,
}

impl Record for Move {
    const KIND: Kind = Kind::MovedGroup;
}

fn key(at: &Address) -> Key {
    Key::name(&at.channel.to_string()).and_name(&at.chat)
}

impl Channels {
    pub fn record_move(&self, tx: &mut Tx, old: &Address, new: &str) {
        for at in [old, &Address::new(old.channel, new)] {
            tx.put(&key(at), &Move { old: old.chat.clone(), new: new.to_owned() });
        }
    }

    /// The chat as we know it.
    pub fn first_address(&self, at: &Address) -> Result<Address, StoreError> {
        Ok(Address { chat: self.db.get(&key(at))?.map_or(at.chat.clone(), |Move { old, .. }| old), ..at.clone() })
    }

    /// The chat as its service knows it.
    pub fn present_address(&self, at: &Address) -> Address {
        let moved = self.db.get(&key(at)).ok().flatten();
        Address { chat: moved.map_or(at.chat.clone(), |Move { new, .. }| new), ..at.clone() }
    }
}
