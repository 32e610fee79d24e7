//! A question to an owner, and its wording.

use serde::{Deserialize, Serialize};

use crate::channel::Segment;
use crate::gateway::message::{ChatMessage, visible};
use crate::gateway::watcher::Event;
use crate::skills::install::Candidate;
use crate::tools::Wording;
use crate::types::{Address, Caller, Permit, Rights, UnixMs, text};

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
    pub(super) wording: Option<Wording>,
}

impl Asked {
    pub fn prompt(&self) -> ChatMessage {
        let mut prompt = self.wording.as_ref().map_or_else(|| self.by_its_permit(), |it| self.in_plain_words(it));
        if self.caller.rights == Rights::Guest {
            prompt = prompt.plain(format!("It is for a guest, in {}.", self.caller.session));
        }
        if self.caller.session.depth() > 0 {
            prompt = prompt.plain("A sub-agent is asking.");
        }
        prompt
    }

    /// The exact call.
    pub fn details(&self) -> ChatMessage {
        ChatMessage::from("This is exactly what I would do:")
            .code(self.command.as_ref().unwrap_or(&subject(&self.permit)))
    }

    fn in_plain_words(&self, Wording { question, shown, why, always }: &Wording) -> ChatMessage {
        let question = visible(question);
        let mut prompt = ChatMessage::from(question.as_str());
        if !shown.is_empty() {
            prompt = prompt.code(shown);
        }
        let notes = [&*reminder(&question, shown).unwrap_or_default(), why, if self.always { always } else { "" }];
        notes.into_iter().filter(|note| !note.is_empty()).fold(prompt, ChatMessage::plain)
    }

    fn by_its_permit(&self) -> ChatMessage {
        let question = match self.permit {
            Permit::Host { .. } => "Allow sending data to this host?",
            Permit::Command(_) => "Allow this command to run in the sandbox?",
            Permit::Elevated(_) => {
                "Allow this command to run OUTSIDE the sandbox? It could read your keys and all that peaclaw stores."
            }
            Permit::Call { .. } => "Allow this tool call?",
            Permit::Skill(_) => "Allow this skill to do this?",
            Permit::Form(_) => "A service that I am using asks this. Shall I agree, with these answers?",
            Permit::Action(_) => "Allow this action to run as root?",
            Permit::Settings { grave: false, .. } => "Allow this change to my settings?",
            Permit::Settings { grave: true, .. } => {
                "Allow this change to my settings? One like it can give away keys or rights, so allow it only if you \
                 asked for it."
            }
            Permit::Recipient(_) => "Allow a message to this chat?",
        };
        let subject = subject(&self.permit);
        let mut prompt = ChatMessage::from(question).code(&subject);
        if let (Permit::Recipient(_), Some(message)) = (&self.permit, &self.command) {
            prompt = prompt.plain("The message:").code(message);
        } else if let Some(command) = &self.command {
            // The command is only background, and must not push the host out of sight.
            let command = text::clip(&visible(&command.split_whitespace().collect::<Vec<_>>().join(" ")), LONG_BYTES);
            prompt = prompt.plain("It is for:");
            prompt.segments.push(Segment::Code(command));
        }
        reminder(question, &subject).into_iter().fold(prompt, ChatMessage::plain)
    }

    pub fn for_chat(&self) -> ChatMessage {
        let yes = if matches!(self.permit, Permit::Settings { .. }) { "Allow this change" } else { "Allow once" };
        let choices = [(yes, Verdict::Once), ("Always", Verdict::Always), ("Deny", Verdict::Deny)];
        let choices: Vec<_> = choices.into_iter().filter(|(_, it)| self.always || *it != Verdict::Always).collect();
        let prompt = with_choices(self.prompt(), &self.id, &choices);
        if self.wording.is_some() { prompt.button("Details", format!("/approve {} details", self.id)) } else { prompt }
    }

    pub fn for_watcher(&self) -> Event {
        Event::Ask { id: self.id.clone(), text: self.prompt().text(), always: self.always }
    }
}

fn reminder(question: &str, shown: &str) -> Option<String> {
    let is_long = visible(shown).len() > LONG_BYTES || shown.lines().count() > LONG_LINES;
    is_long.then(|| format!("That is long, and may span several messages. Read it all. {question}"))
}

/// The summary comes last, beside the buttons.
pub fn skill_prompt(id: &str, candidate: &Candidate, caller: &Caller) -> ChatMessage {
    let mut prompt = ChatMessage::default();
    for (path, text) in &candidate.files {
        prompt = prompt.plain(format!("Proposed {}:", visible(path))).code(text);
    }
    prompt = prompt.plain("Install this skill?").code(&candidate.summary);
    if caller.rights == Rights::Guest {
        prompt = prompt.plain(format!("A guest asks for it, in {}.", caller.session));
    }
    with_choices(prompt, id, &[("Install", Verdict::Once), ("Discard", Verdict::Deny)])
}

fn with_choices(prompt: ChatMessage, id: &str, choices: &[(&str, Verdict)]) -> ChatMessage {
    let words: Vec<_> = choices.iter().map(|(_, verdict)| verdict.word()).collect();
    let prompt = prompt.plain(format!("/approve {id} {}", words.join("|")));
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
