//! Questions that a call puts to an owner before it runs.

use super::{Call, Failure, Host};
use crate::types::{Address, Permit};

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub permit: Permit,
    /// The command that wants a host.
    pub command: Option<String>,
    /// Whether to offer "Always".
    pub always: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Allowed,
    Denied,
    Expired,
    /// Too many questions are open, so nobody was asked.
    Crowded,
    /// It is for a scheduled job, so nobody was asked.
    Unattended,
    /// It is for a gateway, whose owner is not this machine's to ask.
    OnNode,
}

impl Answer {
    /// Why a thing was not allowed, and what the model should do then. `None` if it was allowed.
    pub(super) fn refusal(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            Self::Allowed => return None,
            Self::Denied => ("the owner said no", " Do not try another way."),
            Self::Expired => ("no owner answered the request in time", ""),
            Self::Crowded => {
                ("too many questions are open, so the owner was not asked", " Try again when they are answered.")
            }
            Self::Unattended => ("it is not approved, and a scheduled job asks nobody", " Go on without it."),
            Self::OnNode => ("the node's own settings would ask about it, and only they can allow it", ""),
        })
    }
}

/// What an owner must allow first.
pub(super) struct Approval {
    question: Question,
    /// The rule that says so.
    pub rule: String,
}

impl Approval {
    pub fn new(permit: Permit, rule: &str) -> Self {
        Self { question: Question { permit, command: None, always: false }, rule: rule.to_owned() }
    }

    /// Whether the owner is offered "Always".
    pub fn rememberable(mut self, always: bool) -> Self {
        self.question.always = always;
        self
    }

    /// Shows the owner what the permit is wanted for.
    pub fn showing(mut self, what: &str) -> Self {
        self.question.command = Some(what.to_owned());
        self
    }

    /// Writing to a chat other than the caller's own is a way out for data.
    pub fn for_recipients(call: &Call, mut chats: Vec<Address>) -> Option<Self> {
        const RULE: &str = "the rule for new recipients";
        chats.retain(|chat| *chat != call.caller.address);
        // Where every call is asked about, that question shows the recipient too, and no remembered one skips it.
        match &chats[..] {
            _ if call.policy.obstacle(call.name).is_some() => None,
            [] => None,
            [chat] => Some(
                Self::new(Permit::Recipient(chat.clone()), RULE)
                    .rememberable(true)
                    .showing(&call.arguments.to_string()),
            ),
            _ => Some(Self::new(call.permit(), RULE)),
        }
    }

    pub async fn obtain(self, host: &dyn Host) -> Result<(), Failure> {
        let refusal = host.ask(self.question).await.refusal();
        refusal.map_or(Ok(()), |(why, advice)| Err(Failure::refused(&self.rule, &format!("{why}.{advice}"))))
    }
}
