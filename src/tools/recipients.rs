//! Writing to a chat other than the caller's own is a way out for data, so an owner is asked first.

use super::{Call, Question};
use crate::types::{Address, Permit};

/// What to ask before the call writes to these chats, if anything.
pub fn approval(call: &Call, mut chats: Vec<Address>) -> Option<(Question, String)> {
    chats.retain(|chat| *chat != call.caller.address);
    // Where every call is asked about, that question shows the recipient too, and no remembered one skips it.
    if chats.is_empty() || call.policy.obstacle(call.name).is_some() {
        return None;
    }
    let question = match &chats[..] {
        [chat] => Question {
            permit: Permit::Recipient(chat.clone()),
            command: Some(call.arguments.to_string()),
            always: true,
        },
        _ => Question { permit: call.permit(), command: None, always: false },
    };
    Some((question, "the rule for new recipients".to_owned()))
}
