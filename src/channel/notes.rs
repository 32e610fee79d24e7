//! What a channel has yet to tell the owners: see `Channel::notes`.

use std::sync::Mutex;

use crate::channel::locked;

const MOST: usize = 10;

#[derive(Default)]
pub struct Notes(Mutex<Vec<String>>);

impl Notes {
    pub fn add(&self, note: String) {
        let mut notes = locked(&self.0);
        if notes.len() < MOST {
            notes.push(note);
        }
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.0))
    }
}
