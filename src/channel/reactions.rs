//! Our reactions, on services that name their emoji, or take one away only when told which.

use crate::channel::CallError;
use crate::channel::cache::Cache;

/// Our reaction to each message.
#[derive(Default)]
pub struct Reactions(Cache);

impl Reactions {
    pub fn note(&self, message: &str, reaction: &str) {
        self.0.set(message, reaction);
    }

    pub fn to(&self, message: &str) -> Result<String, CallError> {
        self.0.get(message).ok_or_else(|| CallError::refused("I know of no reaction of mine to that message."))
    }
}

/// The name that a service has for an emoji, from a list such as "👍 +1 🎉 tada". A name is taken as it is.
pub fn emoji_name<'a>(names: &'a str, emoji: &'a str) -> Result<&'a str, CallError> {
    if emoji.is_ascii() {
        return Ok(emoji.trim_matches(':'));
    }
    let name = names.split(' ').skip_while(|known| !emoji.starts_with(known)).nth(1);
    name.ok_or_else(|| CallError::refused(&format!("Reactions go by name here. Give one, such as: {names}")))
}
