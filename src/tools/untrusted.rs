//! Marking other people's text as that. It helps a model to resist; the gate and the sandbox hold when it does not.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::types::{redact, text};

const MARKER: &str = "EXTERNAL_UNTRUSTED_CONTENT";
/// What the markers add, and a line before and after them.
pub const OVERHEAD: usize = 600;

/// The id cannot be foreseen, yet the same text gets the same one, so that a repeated call is seen to repeat.
pub fn wrap(content: &str, room: usize) -> String {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let content = redact::scrub_known(content).replace(MARKER, "external marker");
    let (content, id) = (text::clip(content.trim_end(), room), KEY.hash_one(&content) >> 16);
    format!("<<<{MARKER} id=\"{id:012x}\">>>\n{content}\n<<<END_{MARKER} id=\"{id:012x}\">>>")
}
