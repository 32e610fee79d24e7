//! `/context`: where a request's tokens go.

use std::fmt::Write;

use super::window::{self, tokens};
use super::{Agent, Conversation, TurnError};
use crate::types::{Caller, Message, ToolSpec};

impl Agent {
    /// Takes its own copy of the conversation, since it may have to begin an epoch to see one.
    pub fn explain(&self, mut conversation: Conversation, caller: &Caller) -> Result<String, TurnError> {
        let model = self.model_for(conversation.choice(), caller).ok_or(TurnError::NoModel)?;
        self.keep_epoch(&mut conversation, &model, caller);
        let (epoch, messages) = (conversation.epoch().ok_or(TurnError::NoModel)?, conversation.messages());
        let (window, history) = (self.window(&conversation, &model), window::messages_size(messages));
        let used = tokens(conversation.fixed_size() + history);
        let small = if window.is_small() { ", with the small prompt" } else { "" };
        let mut text = format!(
            "About {used} of {} tokens of {model}{small}. I summarise at {}.\n\nSystem prompt: {}\n",
            window.tokens(),
            tokens(window.room_for_request()),
            tokens(epoch.system.len()),
        );
        for seen in &epoch.seen {
            let _ = writeln!(text, "- {}: {}", seen.name, tokens(seen.bytes));
        }
        if !conversation.summary().is_empty() {
            let _ = writeln!(text, "- Summary of earlier messages: {}", tokens(conversation.summary().len()));
        }
        let schemas = epoch.tools.iter().map(ToolSpec::size).sum();
        let results = messages.iter().filter(|message| matches!(message, Message::ToolResult(_)));
        let _ = write!(
            text,
            "Tools ({}): {}\nMessages ({}): {}\n- Tool results: {}",
            epoch.tools.len(),
            tokens(schemas),
            messages.len(),
            tokens(history),
            tokens(results.map(Message::size).sum()),
        );
        Ok(text)
    }
}
