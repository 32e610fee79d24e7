//! The words that every other module shares.
//!
//! Types that derive `Serialize` are stored with postcard, which goes by position: add enum variants at the end, and
//! see `store::Record` before changing any field.

pub mod arguments;
mod conversation;
mod file;
pub mod host;
pub mod job;
mod message;
mod mutex;
mod permit;
mod phrases;
mod post;
pub mod redact;
mod session_key;
pub mod text;
mod time;
pub mod transcript;
pub mod words;
pub mod zone;

use std::pin::Pin;

pub use conversation::{Address, Audience, Caller, ChannelId, Place, Rights, Role, Sender, ShortName};
pub use file::{Format, OpenFile, Sink};
pub use message::Presentation;
pub use message::{Assistant, AttachedFile, Block, Message, ModelRef, Thinking, ToolCall, ToolResult, ToolSpec, Usage};
pub use mutex::locked;
pub use permit::Permit;
pub use phrases::Phrases;
pub use post::FileForm;
pub use post::{Act, Button, Segment};
pub use session_key::{MAIN_AGENT, SessionKey, SessionKind};
pub use time::UnixMs;

/// What an async method of a `dyn` trait returns. The runtime has one thread, so nothing needs `Send`.
pub type LocalFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;
