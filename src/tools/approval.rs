//! Questions that a call puts to an owner before it runs.

use super::{Call, Failure, Host};
use crate::types::{Address, Permit};

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub permit: Permit,
    /// The command that wants a host, or the exact call that `wording` describes.
    pub command: Option<String>,
    /// Whether to offer "Always".
    pub always: bool,
    /// In place of the permit's usual question.
    pub wording: Option<Wording>,
}

impl Question {
    pub fn new(permit: Permit) -> Self {
        Self { permit, command: None, always: false, wording: None }
    }
}

/// A question in plain words. peaclaw makes them from the exact call. With no `question`, the permit's own is asked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wording {
    pub question: String,
    /// What would go out, which the model chose.
    pub shown: String,
    pub why: String,
    /// What "Always" would allow.
    pub always: String,
}

impl Wording {
    pub fn new(question: &str, shown: &str) -> Self {
        Self { question: question.to_owned(), shown: shown.to_owned(), ..Self::default() }
    }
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
    /// How the model can get on without it.
    advice: &'static str,
}

impl Approval {
    pub fn new(permit: Permit, rule: &str) -> Self {
        Self { question: Question::new(permit), rule: rule.to_owned(), advice: "" }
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

    pub fn worded(mut self, wording: Wording) -> Self {
        self.question.wording = Some(wording);
        self
    }

    pub fn advising(self, advice: &'static str) -> Self {
        Self { advice, ..self }
    }

    /// `None` if it is allowed for good, so that it stands in for no other question.
    pub fn unless_allowed(self, call: &Call) -> Option<Self> {
        (!call.host.is_allowed(&self.question)).then_some(self)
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
        let answer = host.ask(self.question).await;
        let Some((why, next)) = answer.refusal() else { return Ok(()) };
        let advice = if answer == Answer::Denied { "" } else { self.advice };
        Err(Failure::refused(&self.rule, &format!("{why}.{next}{advice}")))
    }
}
