//! Keeping a request inside the model's context window. Sizes are in bytes, which we can count.

use crate::types::{Block, Message, Thinking, ToolSpec};

/// English runs at four bytes a token, code and other scripts at less.
const BYTES_PER_TOKEN: usize = 3;
/// The JSON around a message or a tool.
const FRAMING: usize = 48;

#[derive(Clone, Copy, Debug)]
pub struct Window {
    bytes: usize,
    /// What a request may take, leaving room for the answer.
    request: usize,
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
    pub fn new(tokens: u32, output_tokens: u32) -> Self {
        let bytes = |tokens: u32| (tokens as usize).saturating_mul(BYTES_PER_TOKEN);
        Self { bytes: bytes(tokens), request: bytes(tokens - output_tokens.min(tokens / 4)) }
    }

    pub fn holds(self, bytes: usize) -> bool {
        bytes <= self.request
    }

    pub fn room_for_result(self) -> usize {
        (self.bytes / 10 * 3).min(100_000)
    }

    pub fn room_for_files(self) -> usize {
        (self.bytes / 4).min(150_000)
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
        let current = messages.iter().rposition(|message| matches!(message, Message::User(_))).unwrap_or(0);
        if current > 0 {
            for (index, message) in messages.iter().enumerate().take(current) {
                if size <= goal && matches!(message, Message::User(_)) {
                    return Cut::Forget(index);
                }
                size -= message_size(message);
            }
            return Cut::Forget(current);
        }
        // The newest result stays, or the model would only ask for it again.
        let mut count = 0;
        for (index, message) in messages.iter().enumerate().take(messages.len() - 1) {
            if let Message::ToolResult(result) = message
                && result.text.len() > 2 * FRAMING
                && size > goal
            {
                size -= result.text.len() - FRAMING;
                count = index + 1;
            }
        }
        if count == 0 { Cut::Nothing } else { Cut::Elide(count) }
    }
}

/// The window to assume after the provider refused a request of `size` bytes as too long.
pub fn shrunk(size: usize, reported: Option<u32>) -> u32 {
    let refused = u32::try_from(size / BYTES_PER_TOKEN).unwrap_or(u32::MAX);
    reported.unwrap_or(u32::MAX).min(refused)
}

pub fn fixed_size(system: &str, tools: &[ToolSpec]) -> usize {
    let tool = |tool: &ToolSpec| tool.name.len() + tool.description.len() + tool.parameters.len() + FRAMING;
    system.len() + tools.iter().map(tool).sum::<usize>()
}

pub fn messages_size(messages: &[Message]) -> usize {
    messages.iter().map(message_size).sum()
}

fn message_size(message: &Message) -> usize {
    let block = |block: &Block| match block {
        Block::Text(text)
        | Block::Thinking(
            Thinking::Signed { text, .. }
            | Thinking::Redacted { data: text }
            | Thinking::ReasoningContent(text)
            | Thinking::Reasoning(text)
            | Thinking::Details(text),
        ) => text.len(),
        Block::Call(call) => call.name.len() + call.arguments.len() + FRAMING,
    };
    FRAMING
        + match message {
            Message::User(text) => text.len(),
            Message::Assistant(reply) => reply.blocks.iter().map(block).sum(),
            Message::ToolResult(result) => result.text.len(),
        }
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
        let window = Window::new(4000, 500);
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
        assert_eq!(Window::new(4000, 500).cut(2000, &messages), Cut::Elide(4));
    }
}
