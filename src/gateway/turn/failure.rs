//! How a failed turn reads in a chat: what happened, the next step, and the exact words behind Details.

use crate::agent::TurnError;
use crate::channel::Button;
use crate::gateway::message::ChatMessage;
use crate::model::ModelError;

pub fn in_a_chat(why: &TurnError) -> ChatMessage {
    let exact = why.to_string();
    let saying = |message: ChatMessage, words: &str| message.button(words, format!("{}{words}", Button::CHOICE));
    match why {
        TurnError::Model(ModelError::Failed(failures)) => {
            let plain = failures.in_plain_words();
            let message = ChatMessage::from(plain.as_str()).details(if plain == exact { "" } else { &exact });
            if failures.may_pass() { saying(message, "Try again") } else { message }
        }
        TurnError::Model(ModelError::Overflow { .. }) => ChatMessage::from(exact).button("New conversation", "/new"),
        TurnError::Repeating { .. } => {
            let words = "I stopped, because I kept repeating the same step with the same result.";
            saying(ChatMessage::from(words).details(&exact), "Try another way")
        }
        TurnError::NoRoomToAnswer => {
            let words = "The model reached its output limit before it said anything. Ask for less at a time.";
            ChatMessage::from(words).details(&exact)
        }
        TurnError::TooManyRounds(_) => saying(exact.into(), "Continue"),
        TurnError::SaidNothing | TurnError::CallAsText => saying(exact.into(), "Try again"),
        _ => exact.into(),
    }
}
