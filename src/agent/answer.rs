//! The tokens with which a model says something other than text.

use crate::types::Message;
use crate::types::job::ALL_WELL;

const SILENCE: &str = "NO_REPLY";

/// What to show of a final reply. `None` if the model chose silence.
pub fn spoken(reply: &str) -> Option<String> {
    // Beside a file, the token means that no words go with it.
    let has_file = !reply.contains("```") && reply.lines().any(|line| line.trim_start().starts_with("MEDIA:"));
    let reply: String = reply.split_inclusive('\n').filter(|line| !has_file || line.trim() != SILENCE).collect();
    let reply = reply.trim();
    let bare = reply
        .trim_start_matches("[[reply_to_current]]")
        .trim_matches(|c: char| c.is_whitespace() || "*`.\"".contains(c));
    let compact = || reply.split_whitespace().collect::<String>();
    if bare == SILENCE || bare == ALL_WELL || (reply.starts_with('{') && compact() == r#"{"action":"NO_REPLY"}"#) {
        return None;
    }
    let shown = reply.strip_suffix(SILENCE).filter(|rest| rest.ends_with(char::is_whitespace)).unwrap_or(reply);
    Some(shown.trim_end().to_owned())
}

/// What the model has said in a turn, beside its tool calls too. Nothing tells an answer from an aside, so all is kept.
#[derive(Clone, Default)]
pub struct Unsent(Vec<String>);

impl Unsent {
    pub(super) fn of(turn: &[Message]) -> Self {
        let mut unsent = Self::default();
        for message in turn {
            if let Message::Assistant(reply) = message {
                unsent.add(&reply.text());
            }
        }
        unsent
    }

    pub(super) fn add(&mut self, reply: &str) {
        let new = spoken(reply).filter(|said| !said.is_empty() && self.0.last() != Some(said));
        self.0.extend(new);
    }

    pub fn take(&mut self) -> Option<String> {
        Some(std::mem::take(&mut self.0).join("\n\n")).filter(|said| !said.is_empty())
    }
}

/// Whether a reply that starts like this could still turn out to be silence, and so cannot be streamed yet.
pub fn may_be_silence(start: &str) -> bool {
    SILENCE.starts_with(start.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_token_is_silence() {
        for silent in ["NO_REPLY", " NO_REPLY\n", "**NO_REPLY**", r#"{ "action": "NO_REPLY" }"#] {
            assert_eq!(spoken(silent), None, "{silent}");
        }
        assert_eq!(spoken("Saved.\n\nNO_REPLY").as_deref(), Some("Saved."));
        assert_eq!(spoken("NO_REPLY\nMEDIA:a.txt").as_deref(), Some("MEDIA:a.txt"));
        assert_eq!(spoken("NO_REPLY means silence").as_deref(), Some("NO_REPLY means silence"));
    }
}
