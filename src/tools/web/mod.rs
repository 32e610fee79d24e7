//! `web_fetch` and `web_search`.

mod body;
mod fetch;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/web.rs"]
pub mod fuzz;
mod html;
mod markdown;
mod notation;
mod numbering;
mod page;
mod passage;
mod search;
mod styles;
mod window;

use std::fmt::Write;

use super::Tool;
use super::schemas::Shown;
use crate::config::Web;
pub use crate::net::Url;
pub(super) use fetch::TOOL as FETCH;
pub use html::is_one_of;
pub(super) use passage::{Load, Passage, refuse_private};
pub use window::{Span, SpanArguments, Window};

pub const TOOLS: &[Tool] = &[fetch::TOOL, search::TOOL];

/// Some sites refuse a name that does not begin like a browser's.
const USER_AGENT: &str = concat!("Mozilla/5.0 (compatible; peaclaw/", env!("CARGO_PKG_VERSION"), ")");

/// Tells those who may send data how to, and where a credential awaits.
pub fn offer_sending(description: &mut String, web: &Web) -> Shown {
    for credential in &web.credentials {
        write!(description, " {} ({}) gets its token automatically.", credential.url, credential.name).ok();
    }
    &["method", "headers", "body"]
}
