//! What can be done in a chat.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    /// A chat command, or `Button::CHOICE` and words for the model. 64 bytes at most.
    pub data: String,
}

impl Button {
    /// Begins the data of a button that the model made, so that no such button is ever a command.
    pub const CHOICE: &str = "=";
}

/// A stretch of a message. Only `Markdown` is interpreted, so nothing in the others can forge what surrounds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Segment {
    Markdown(String),
    Plain(String),
    Code(String),
}

/// Messages are named by their service's ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Act {
    Say {
        reply_to: Option<String>,
        /// Without a sound on the reader's phone.
        silent: bool,
    },
    Edit(String),
    Delete(String),
    /// An empty `emoji` takes ours away.
    React {
        message: String,
        emoji: String,
    },
    Poll {
        question: String,
        options: Vec<String>,
        multiple: bool,
    },
    /// The file is opened when its turn comes, with the rights that `speaker` has then.
    File {
        speaker: Box<super::Caller>,
        path: String,
        form: FileForm,
    },
}

impl Act {
    pub const SAY: Self = Self::Say { reply_to: None, silent: false };

    /// Whether it changes a message that exists. Doing that twice shows no more than doing it once.
    pub fn amends(&self) -> bool {
        matches!(self, Self::Edit(_) | Self::Delete(_) | Self::React { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileForm {
    /// A picture as a photo, and so on.
    Natural,
    Voice,
    Document,
}
