//! A question to an owner, and its wording.

use serde::{Deserialize, Serialize};

use crate::gateway::access::Access;
use crate::gateway::message::{ChatMessage, visible};
use crate::gateway::watcher::Event;
use crate::skills::install::Candidate;
use crate::tools::Wording;
use crate::types::{Address, Caller, Permit, UnixMs};

/// Beyond this, the question is repeated beside its buttons, so that the end of a command cannot pass for all of it.
const LONG_BYTES: usize = 600;
const LONG_LINES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Once,
    Always,
    Deny,
}

impl Verdict {
    /// Takes OpenClaw's spellings too.
    pub fn parse(word: &str) -> Option<Self> {
        match word.to_lowercase().as_str() {
            "once" | "allow" | "allow-once" => Some(Self::Once),
            "always" | "allow-always" => Some(Self::Always),
            "deny" | "reject" | "block" => Some(Self::Deny),
            _ => None,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Once => "once",
            Self::Always => "always",
            Self::Deny => "deny",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asked {
    pub id: String,
    pub caller: Caller,
    pub permit: Permit,
    pub(super) command: Option<String>,
    /// Whether it can be allowed for good.
    pub always: bool,
    pub expires: UnixMs,
    pub(super) verdict: Option<Verdict>,
    /// After a restart, its call brings this again.
    #[serde(skip)]
    pub(super) wording: Wording,
}

impl Asked {
    pub fn prompt(&self) -> ChatMessage {
        let Wording { question, shown, why, always } = &self.wording;
        let question = visible(question);
        let mut prompt = ChatMessage::from(question.as_str());
        if !shown.is_empty() {
            prompt = prompt.code(shown);
        }
        let notes = [&*reminder(&question, shown).unwrap_or_default(), why, if self.always { always } else { "" }];
        notes.into_iter().filter(|note| !note.is_empty()).fold(prompt, ChatMessage::plain)
    }

    /// The exact call.
    pub fn details(&self) -> ChatMessage {
        let (message, subject) = (ChatMessage::from("This is exactly what I would do:"), subject(&self.permit));
        match (&self.permit, &self.command) {
            (Permit::Host { .. } | Permit::Recipient(_), Some(command)) => message.code(&subject).code(command),
            (_, command) => message.code(command.as_ref().unwrap_or(&subject)),
        }
    }

    pub fn for_chat(&self) -> ChatMessage {
        let yes = if matches!(self.permit, Permit::Settings { .. }) { "Allow this change" } else { "Allow once" };
        let choices = [(yes, Verdict::Once), ("Always", Verdict::Always), ("Deny", Verdict::Deny)];
        let choices: Vec<_> = choices.into_iter().filter(|(_, it)| self.always || *it != Verdict::Always).collect();
        with_choices(self.prompt(), &self.id, &choices).button("Details", format!("/approve {} details", self.id))
    }

    /// With what its words leave out, for a reader who has no Details button.
    pub fn in_full(&self) -> String {
        let details = self.command.as_ref().map(|_| format!("\n{}", self.details().text()));
        self.prompt().text() + &details.unwrap_or_default()
    }

    pub fn for_watcher(&self) -> Event {
        let text = if self.caller.address.channel.is_console() { self.in_full() } else { self.prompt().text() };
        Event::Ask { id: self.id.clone(), text, always: self.always }
    }
}

fn reminder(question: &str, shown: &str) -> Option<String> {
    let is_long = visible(shown).len() > LONG_BYTES || shown.lines().count() > LONG_LINES;
    is_long.then(|| format!("That is long, and may span several messages. Read it all. {question}"))
}

/// The summary comes last, beside the buttons.
pub fn skill_prompt(id: &str, candidate: &Candidate, caller: &Caller, access: &Access) -> ChatMessage {
    let mut prompt = ChatMessage::default();
    for (path, text) in &candidate.files {
        prompt = prompt.plain(format!("Proposed {}:", visible(path))).code(text);
    }
    prompt = prompt.plain("Install this skill? I would follow its instructions from now on.").code(&candidate.summary);
    prompt = super::wording::for_whom(access, caller).into_iter().fold(prompt, ChatMessage::plain);
    with_choices(prompt, id, &[("Install", Verdict::Once), ("Discard", Verdict::Deny)])
}

fn with_choices(prompt: ChatMessage, id: &str, choices: &[(&str, Verdict)]) -> ChatMessage {
    choices
        .iter()
        .fold(prompt, |prompt, (label, verdict)| prompt.button(*label, format!("/approve {id} {}", verdict.word())))
}

pub fn subject(permit: &Permit) -> String {
    match permit {
        Permit::Host { host, port } if host.contains(':') => format!("[{host}]:{port}"),
        Permit::Host { host, port } => format!("{host}:{port}"),
        Permit::Command(text)
        | Permit::Elevated(text)
        | Permit::Action(text)
        | Permit::Skill(text)
        | Permit::Form(text) => text.clone(),
        Permit::Settings { change, .. } => change.clone(),
        Permit::Call { tool, arguments } if arguments.is_empty() => format!("any use of {tool}"),
        Permit::Call { tool, arguments } => format!("{tool} {arguments}"),
        Permit::Recipient(Address { channel, chat, thread: None }) => format!("{channel}:{chat}"),
        Permit::Recipient(Address { channel, chat, thread: Some(topic) }) => format!("{channel}:{chat}:topic:{topic}"),
    }
}
