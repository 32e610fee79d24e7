//! Keeping a request inside the model's context window. Sizes are in bytes, which we can count.

use crate::config::Prompt;
use crate::model::BYTES_PER_TOKEN;
use crate::types::Message;

/// A window of up to this many tokens gets the small prompt.
const SMALL_WINDOW: u32 = 8192;
/// With the rest of the system prompt and the JSON, these two make a first request of under 4 KB.
const SMALL_FILES: usize = 1000;
pub const SMALL_TOOLS: usize = 1900;
/// Leaves the files and the skills 4 KB of a first request of 14.
const USUAL_TOOLS: usize = 9000;
/// The most of the newest exchanges that a compaction leaves word for word.
const RECENT: usize = 60_000;
/// What is left of a tool result that has been emptied.
const STUB: usize = 48;

#[derive(Clone, Copy, Debug)]
pub struct Window {
    bytes: usize,
    /// What a request may take, leaving room for the answer.
    request: usize,
    prompt: Prompt,
}

/// How to make a history fit.
#[derive(Debug, PartialEq)]
pub enum Cut {
    Nothing,
    /// Drop this many messages from the start: whole exchanges.
    Forget(usize),
    /// One exchange is too much alone, so empty the results among its first so many messages.
    Elide(usize),
}

impl Window {
    pub fn new(tokens: u32, output_tokens: u32, prompt: Prompt) -> Self {
        let bytes = |tokens: u32| (tokens as usize).saturating_mul(BYTES_PER_TOKEN);
        let prompt = if prompt == Prompt::Auto && tokens <= SMALL_WINDOW { Prompt::Small } else { prompt };
        Self { bytes: bytes(tokens), request: bytes(tokens - output_tokens.min(tokens / 4)), prompt }
    }

    pub fn tokens(self) -> u32 {
        tokens(self.bytes)
    }

    pub fn is_small(self) -> bool {
        self.prompt == Prompt::Small
    }

    pub fn holds(self, bytes: usize) -> bool {
        bytes <= self.request
    }

    pub fn room_for_request(self) -> usize {
        self.request
    }

    pub fn room_for_result(self) -> usize {
        (self.bytes / 10 * 3).min(100_000)
    }

    pub fn room_for_files(self) -> usize {
        (self.bytes / 4).min(if self.is_small() { SMALL_FILES } else { 150_000 })
    }

    pub fn room_for_tools(self) -> usize {
        match self.prompt {
            Prompt::Small => SMALL_TOOLS,
            Prompt::Auto => (self.bytes / 6).min(USUAL_TOOLS),
            Prompt::Full => usize::MAX,
        }
    }

    pub fn room_for_summary(self) -> usize {
        (self.bytes / 10).min(12_000)
    }

    /// What a request to summarise may take besides the earlier summary.
    pub fn room_for_piece(self) -> usize {
        self.request.saturating_sub(self.room_for_summary())
    }

    /// How many messages to summarise, if the history does not fit and has an exchange before the present one.
    pub fn to_summarise(self, fixed: usize, messages: &[Message]) -> Option<usize> {
        let room = self.request.saturating_sub(fixed);
        (messages_size(messages) > room).then(|| oldest_exchanges(messages, (room / 4).min(RECENT)))?
    }

    /// `fixed` is the size of the system prompt and the tools.
    pub fn cut(self, fixed: usize, messages: &[Message]) -> Cut {
        let room = self.request.saturating_sub(fixed);
        let mut size = messages_size(messages);
        if size <= room {
            return Cut::Nothing;
        }
        // Each cut costs the provider's cache, so it goes well below the limit.
        let goal = room / 10 * 6;
        if let Some(count) = oldest_exchanges(messages, goal) {
            return Cut::Forget(count);
        }
        // The newest result stays, or the model would only ask for it again.
        let mut count = 0;
        for (index, message) in messages.iter().enumerate().take(messages.len() - 1) {
            if let Message::ToolResult(result) = message
                && result.text.len() > 2 * STUB
                && size > goal
            {
                size -= result.text.len() - STUB;
                count = index + 1;
            }
        }
        if count == 0 { Cut::Nothing } else { Cut::Elide(count) }
    }
}

/// How many messages must go for the rest to be within `goal`. They are whole exchanges, and never the present one.
fn oldest_exchanges(messages: &[Message], goal: usize) -> Option<usize> {
    let (mut size, mut count) = (messages_size(messages), None);
    for (index, message) in messages.iter().enumerate() {
        if index > 0 && matches!(message, Message::User(_)) {
            count = Some(index);
            if size <= goal {
                break;
            }
        }
        size -= message.size();
    }
    count
}

/// The window to assume after the provider refused a request of `size` bytes as too long.
pub fn shrunk(size: usize, reported: Option<u32>) -> u32 {
    reported.unwrap_or(u32::MAX).min(tokens(size))
}

pub fn tokens(bytes: usize) -> u32 {
    u32::try_from(bytes / BYTES_PER_TOKEN).unwrap_or(u32::MAX)
}

pub fn messages_size(messages: &[Message]) -> usize {
    messages.iter().map(Message::size).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::ToolResult;

    fn result(bytes: usize) -> Message {
        Message::ToolResult(ToolResult { call_id: "c".into(), text: "r".repeat(bytes), failed: false })
    }

    #[test]
    fn f18_a_history_is_cut_only_where_the_user_speaks() {
        let mut rng = fastrand::Rng::with_seed(18);
        let window = Window::new(4000, 500, Prompt::Auto);
        let mut cuts = 0;
        for _ in 0..500 {
            let mut messages = Vec::new();
            for _ in 0..rng.usize(2..20) {
                messages.push(Message::User("u".repeat(rng.usize(..500))));
                messages.extend((0..rng.usize(..3)).map(|_| result(rng.usize(..1500))));
            }
            if let Cut::Forget(count) = window.cut(2000, &messages) {
                assert!(count > 0 && matches!(messages[count], Message::User(_)));
                assert_eq!(window.cut(2000, &messages[count..]), Cut::Nothing);
                cuts += 1;
            }
        }
        assert!(cuts > 100);
    }

    #[test]
    fn one_huge_exchange_loses_its_oldest_results_and_keeps_the_newest() {
        let messages = [Message::User("go".into()), result(3000), result(3000), result(3000), result(3000)];
        assert_eq!(Window::new(4000, 500, Prompt::Auto).cut(2000, &messages), Cut::Elide(4));
    }
}
