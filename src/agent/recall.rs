//! What memory has on a person's message joins that message, unless the model has it before it already.

use super::{Agent, Conversation, TurnContext};
use crate::memory::{self, Hit};
use crate::types::transcript::{Form, Heard, Origin};
use crate::types::{Block, Message, ModelRef, ToolCall, ToolResult};

/// About 900 tokens.
const MOST_BYTES: usize = 3500;

/// What a person wrote or spoke in these parts.
pub fn persons_words(said: &[Heard]) -> String {
    let is_theirs = |part: &&Heard| match &part.origin {
        Origin::Person(said) => said.form != Form::Pressed,
        Origin::File { is_speech, .. } => *is_speech,
        _ => false,
    };
    said.iter().filter(is_theirs).flat_map(|part| [&part.text, "\n"]).collect()
}

impl Agent {
    /// The last message must be the one with `words` in it.
    pub(super) async fn recall(
        &self,
        conversation: &mut Conversation,
        model: &ModelRef,
        words: &str,
        context: &dyn TurnContext,
    ) {
        if words.is_empty() {
            return;
        }
        let (window, caller) = (self.window(conversation, model), context.caller());
        let room = MOST_BYTES.min(window.room_for_request() / 16);
        let taken = conversation.fixed_size() + conversation.messages().last().map_or(0, Message::size);
        if !window.holds(taken + 2 * room) {
            return;
        }
        let others = || context.conversations();
        let is_new = |hit: &Hit| !hit.snippet.lines().all(|line| is_known(conversation, line));
        let hits = self.tools.recall(&caller, &others, words, (conversation.start(), room), &is_new).await;
        if !hits.is_empty() {
            conversation.add_to_message(Heard::new(Origin::Recalled, memory::wording(&hits)));
        }
    }
}

fn is_known(conversation: &Conversation, line: &str) -> bool {
    // A copy of an exchange, such as a thread begins with, lacks the speakers' names.
    let line = ["User: ", "Assistant: "].iter().find_map(|name| line.strip_prefix(name)).unwrap_or(line);
    let line = line.trim_end_matches('…').trim();
    let is_in = |message: &Message| match message {
        Message::User(text) | Message::ToolResult(ToolResult { text, .. }) => text.contains(line),
        Message::Assistant(reply) => reply.blocks.iter().any(|block| match block {
            Block::Text(text) | Block::Call(ToolCall { arguments: text, .. }) => text.contains(line),
            Block::Thinking(_) => false,
        }),
        Message::Attached(_) => false,
    };
    conversation.epoch().is_some_and(|epoch| epoch.system.contains(line)) || conversation.messages().iter().any(is_in)
}
