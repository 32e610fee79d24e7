//! What Discord, Slack, Feishu and Signal have in common: events are pushed to us, and all else is JSON over HTTP.

mod feed;
mod memo;
pub mod words;

use serde_json::Value;

use crate::channel::{Attachment, AttachmentKind, Fault};
use crate::net::NetError;
use crate::types::text;
pub use feed::{Feed, Heard, Source};
pub use memo::Memo;

pub enum Trouble {
    /// Only the owner can mend it. Logins then pause for long, while messages wait to be sent.
    Login(String),
    Other(Fault),
}

impl From<Fault> for Trouble {
    fn from(fault: Fault) -> Self {
        Self::Other(fault)
    }
}

impl From<NetError> for Trouble {
    fn from(error: NetError) -> Self {
        Self::Other(error.into())
    }
}

impl From<Trouble> for Fault {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Login(why) => Self::Unavailable(why),
            Trouble::Other(fault) => fault,
        }
    }
}

impl From<Trouble> for String {
    fn from(trouble: Trouble) -> Self {
        Fault::from(trouble).to_string()
    }
}

impl Trouble {
    pub fn passing(why: &str) -> Self {
        Fault::Unavailable(why.to_owned()).into()
    }

    pub fn refused(why: &str) -> Self {
        Fault::Refused(why.to_owned()).into()
    }

    /// For a call that can be repeated unseen.
    pub fn repeatable(self) -> Self {
        match self {
            Self::Other(Fault::Doubtful(why)) => Fault::Unavailable(why).into(),
            other => other,
        }
    }
}

/// The text at a JSON pointer, or "".
pub fn at<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn some(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn attachment(media_type: &str, handle: &str, name: &str) -> Attachment {
    Attachment { kind: AttachmentKind::of(media_type), handle: handle.to_owned(), name: text::line(name, 255) }
}

/// A button's label, in so many characters at most.
pub fn label(label: &str, most: usize) -> String {
    label.chars().take(most).collect()
}

/// The name that a service has for an emoji, from a list such as "👍 +1 🎉 tada". A name is taken as it is.
pub fn emoji_name<'a>(names: &'a str, emoji: &'a str) -> Result<&'a str, Trouble> {
    if emoji.is_ascii() {
        return Ok(emoji.trim_matches(':'));
    }
    let name = names.split(' ').skip_while(|known| !emoji.starts_with(known)).nth(1);
    name.ok_or_else(|| Trouble::refused(&format!("Reactions go by name here. Give one, such as: {names}")))
}
