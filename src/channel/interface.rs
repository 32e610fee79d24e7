//! What the gateway needs from a chat service.
//!
//! A channel only translates. Retries, order, durability and who may speak are the gateway's, so every channel has
//! them. Its methods block, and run off the runtime's thread.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::types::{Act, Address, Place, Sender, UnixMs};
pub use crate::types::{Button, Segment};

/// The gateway knows this many messages again when they are offered a second time.
pub const MOST_IN_A_BATCH: usize = 100;

pub trait Channel: Send + Sync {
    fn traits(&self) -> Traits;

    /// Tries the settings, and says in a sentence who we are there. It disturbs no gateway that is running.
    fn check(&self) -> Result<String, Fault>;

    /// Waits for news, for a minute at most, but returns at once when it has just connected. Passing a batch's cursor
    /// tells the service that we have that batch; until then its messages are offered again.
    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault>;

    /// Takes what the owners should be told of a trouble that does not stop it listening, such as being put out of a
    /// group. It is asked after each `receive`, and does not block.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Ends a `receive` in progress, and makes later ones fail at once.
    fn close(&self);

    /// Renders a message as parts that are each valid alone, in the form that `send` takes. Does no I/O.
    fn split(&self, message: &[Segment]) -> Vec<String>;

    /// Gives the id of the message, if it made one.
    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault>;

    /// The content of an attachment.
    fn download(&self, handle: &str, cancel: &crate::net::Cancel) -> Result<Box<dyn std::io::Read>, Fault>;

    /// Shows that an answer is coming, for about five seconds. Safe to repeat, so it also tests the way, which is all that
    /// it does where there is no such sign.
    fn typing(&self, to: &Address) -> Result<(), Fault>;

    /// Gives one chat a menu of commands of its own, where the service has such a thing.
    fn set_menu(&self, _chat: &Address, _menu: &super::Menu) -> Result<(), Fault> {
        Ok(())
    }

    /// Ends the spinner of a pressed button.
    fn acknowledge(&self, _press: &str) {}
}

/// What a service can do. The gateway makes up for the rest.
#[derive(Clone, Copy, Default)]
pub struct Traits {
    pub buttons: Buttons,
    /// Whether a message can be edited and deleted without a trace, as a preview must be.
    pub edits: bool,
    /// Whether its apps pass on a message that begins with a slash. If not, commands are shown with `!`.
    pub slash: bool,
    /// Whether the cursor is all that marks our place, so that it must outlast a restart.
    pub stored_cursor: bool,
}

/// How a message's choices are offered.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Buttons {
    Native,
    /// In a private chat each has a number to send, since little is typed on a phone.
    Numbered,
    /// Each is spelled out as the command that it sends.
    #[default]
    Spelled,
}

#[derive(Default)]
pub struct Batch {
    pub messages: Vec<Inbound>,
    /// Absent if nothing new came.
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Inbound {
    /// The same each time the service offers this message.
    pub id: String,
    pub address: Address,
    pub place: Place,
    pub sender: Sender,
    /// Empty unless the service gives it with the message.
    pub group_name: String,
    /// Whether it is meant for us: anything in private, and in a group a mention, a reply to us or a command.
    pub addressed: bool,
    /// Whether it is a forward, or so long that it may be the first piece of a paste. Its sender's app may then send it
    /// together with others, which want one answer.
    pub in_burst: bool,
    /// By the service's clock, if it says.
    pub sent: Option<UnixMs>,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// `quoted` is what the message replies to.
    Text { text: String, quoted: Option<String>, extras: Extras },
    /// The sender's reactions to a message are now `emoji`, which may be none. The address lacks the topic.
    Reaction { message: String, emoji: String },
    /// A button was pressed. Its `data` is whatever the sender's app says it is.
    Press { press: String, data: String },
    /// Something we cannot read, as it follows "I cannot read": "stories".
    Unreadable(&'static str),
    /// The group now has this id.
    Moved(String),
}

impl Content {
    pub(super) const UNKNOWN_KIND: Self = Self::Unreadable("messages of this kind");

    /// The message with this id. With nothing in it, it is of a kind that we do not know.
    pub(super) fn said(id: &str, text: String, quoted: Option<String>, files: Vec<Attachment>) -> Self {
        if text.trim().is_empty() && files.is_empty() && quoted.is_none() {
            return Self::UNKNOWN_KIND;
        }
        Self::Text { text, quoted, extras: Extras { message: Some(id.to_owned()), album: None, files } }
    }
}

/// What comes with a message's words.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extras {
    /// The service's id for it.
    pub message: Option<String>,
    /// Shared by the messages that were sent as one.
    pub album: Option<String>,
    pub files: Vec<Attachment>,
}

/// A file that waits at the service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub kind: AttachmentKind,
    pub handle: String,
    /// Chosen by the sender.
    pub name: String,
}

impl Attachment {
    pub(super) fn new(kind: AttachmentKind, handle: &str, name: &str) -> Self {
        Self { kind, handle: handle.to_owned(), name: crate::types::text::line(name, 255) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AttachmentKind {
    Photo,
    Speech,
    Video,
    Document,
}

impl AttachmentKind {
    /// By the media type that its sender named.
    pub fn of(media_type: &str) -> Self {
        match media_type.split('/').next() {
            // A model cannot look at any other picture, but its tools may read it.
            Some("image") if ["/jpeg", "/png", "/gif", "/webp"].iter().any(|it| media_type.ends_with(it)) => {
                Self::Photo
            }
            Some("audio") => Self::Speech,
            Some("video") => Self::Video,
            _ => Self::Document,
        }
    }
}

/// One call to the service.
#[derive(Clone)]
pub struct Post {
    /// The same at each try, also after a restart, for a service that can tell a repeat by it.
    pub key: u64,
    pub act: Act,
    /// A part from `split`, for an act that has words.
    pub text: String,
    pub buttons: Vec<Button>,
    pub file: Option<crate::types::OpenFile>,
}

impl Post {
    pub fn new(act: Act, text: String) -> Self {
        Self { key: getrandom::u64().unwrap_or_default(), act, text, buttons: Vec::new(), file: None }
    }
}

/// Why a call failed. Each text names the cause, and the remedy where the owner has one.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// It surely had no effect, and may work later.
    #[error("{0}")]
    Unavailable(String),
    /// The service said how long to wait.
    #[error("the service asks for a wait of {} s", .0.as_secs())]
    Wait(Duration),
    /// The reader cannot be reached until they speak again, or a long while has passed.
    #[error("{0}")]
    Away(String),
    /// The request left and no answer came, so a message may have been shown.
    #[error("{0}")]
    Doubtful(String),
    /// It will never work, as when the user has blocked the bot.
    #[error("{0}")]
    Refused(String),
    /// The chat has a new id.
    #[error("the chat has a new id")]
    Moved(String),
}
