//! What a service has told us and could tell us again. The entries that were set last are kept.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::channel::{CallError, locked};

const MOST: usize = 200;

pub struct Cache<T = String>(Mutex<VecDeque<(String, T)>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone + PartialEq> Cache<T> {
    pub fn get(&self, key: &str) -> Option<T> {
        locked(&self.0).iter().find(|(known, _)| known == key).map(|(_, value)| value.clone())
    }

    /// The latest key that has this value.
    pub fn key_of(&self, value: &T) -> Option<String> {
        locked(&self.0).iter().find(|(_, known)| known == value).map(|(key, _)| key.clone())
    }

    pub fn set(&self, key: &str, value: impl Into<T>) {
        let mut entries = locked(&self.0);
        entries.retain(|(known, _)| known != key);
        entries.truncate(MOST - 1);
        entries.push_front((key.to_owned(), value.into()));
    }

    pub fn remove(&self, key: &str) {
        locked(&self.0).retain(|(known, _)| known != key);
    }

    pub fn get_or_fetch(&self, key: &str, fetch: &dyn Fn() -> Result<T, CallError>) -> Result<T, CallError> {
        let value = self.get(key).map_or_else(fetch, Ok)?;
        self.set(key, value.clone());
        Ok(value)
    }
}
