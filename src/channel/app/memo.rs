//! What a service has told us and could tell us again.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::Trouble;
use crate::channel::locked;

const MOST: usize = 128;

#[derive(Default)]
pub struct Memo(Mutex<VecDeque<(String, String)>>);

impl Memo {
    pub fn get(&self, key: &str) -> Option<String> {
        locked(&self.0).iter().find(|(known, _)| known == key).map(|(_, value)| value.clone())
    }

    pub fn set(&self, key: &str, value: &str) {
        let mut entries = locked(&self.0);
        entries.retain(|(known, _)| known != key);
        entries.truncate(MOST - 1);
        entries.push_front((key.to_owned(), value.to_owned()));
    }

    pub fn or_ask(&self, key: &str, ask: &dyn Fn() -> Result<String, Trouble>) -> Result<String, Trouble> {
        let value = self.get(key).map_or_else(ask, Ok)?;
        self.set(key, &value);
        Ok(value)
    }

    /// For a memo of our reactions by message, since none of these services takes one away without being told which.
    pub fn reaction(&self, message: &str) -> Result<String, Trouble> {
        self.get(message).ok_or_else(|| Trouble::refused("I know of no reaction of mine to that message."))
    }
}
