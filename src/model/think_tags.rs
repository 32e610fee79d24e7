//! A server that does not parse its model's thinking leaves it at the start of the text, in `<think>` tags.

use crate::types::text;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

pub(super) enum ThinkTags {
    /// With the text so far, which may yet become the opening tag.
    Undecided(String),
    /// With the last few bytes, which may begin the closing tag.
    Inside(String),
    /// Past the closing tag, and before the first word.
    After,
    Plain,
}

impl Default for ThinkTags {
    fn default() -> Self {
        Self::Undecided(String::new())
    }
}

impl ThinkTags {
    /// Returns the text that is now known to be for the user.
    pub fn push(&mut self, more: &str) -> String {
        match std::mem::replace(self, Self::Plain) {
            Self::Plain => return more.to_owned(),
            Self::After if more.trim().is_empty() => *self = Self::After,
            Self::After => return more.trim_start().to_owned(),
            Self::Undecided(held) => {
                let held = if held.is_empty() { more.trim_start().to_owned() } else { held + more };
                if let Some(thought) = held.strip_prefix(OPEN) {
                    *self = Self::Inside(String::new());
                    return self.push(thought);
                }
                if !OPEN.starts_with(&held) {
                    return held;
                }
                *self = Self::Undecided(held);
            }
            Self::Inside(held) => {
                let held = held + more;
                if let Some((_, answer)) = held.split_once(CLOSE) {
                    *self = Self::After;
                    return self.push(answer);
                }
                *self = Self::Inside(text::tail(&held, CLOSE.len()).to_owned());
            }
        }
        String::new()
    }
}
