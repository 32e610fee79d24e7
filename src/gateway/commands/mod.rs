//! Slash commands, which are also what buttons send. They bypass the lanes and need no model.
//!
//! This is an edge: whatever error a command meets is shown as its sentence.

mod backup;
mod conversation;
pub mod device;
mod general;
mod hardware;
pub mod help;
mod jobs;
pub mod model;
pub mod model_key;
pub mod options;
mod page;
pub mod paired_devices;
mod people;
pub mod permissions;
mod settings;
pub mod sign_in;
mod skills;
mod speaker;

use std::error::Error;
use std::rc::Rc;

use Urgency::{CanWait, Now};

use super::channels::Fingerprint;
use super::db::{RowId, Tx};
use super::inbox::Input;
use super::message::ChatMessage;
use super::settings::Author;
use super::state::State;
use crate::channel::{Inbound, holds_secret};
use crate::signin::Callback;
use crate::types::Rights::{self, Guest, Owner};
use crate::types::text::first_word;
use crate::types::transcript::ChatEvent;
use crate::types::{Address, Caller, SessionKey, text};

pub const SECRET_NOT_TAKEN: &str = "That looked like a secret, so I have not kept it and the AI has not read it. Delete it \
    if it is still there. An owner gives one in private, in a new message: /secret NAME VALUE.";

/// While a turn runs, a message that is only one of these is `/stop`.
#[rustfmt::skip]
const STOP_WORDS: &[&str] = &[
    "stop", "stop it", "stop that", "stop now", "stop please", "please stop", "abort", "halt", "wait", "esc", "exit",
    "stopp", "arrête", "detente", "стоп", "停止", "やめて",
];

/// A command being run. If it fails, nothing that it put in `tx` is kept.
pub struct Invocation<'a> {
    pub state: &'a Rc<State>,
    pub tx: &'a mut Tx,
    pub caller: &'a Caller,
    pub arguments: &'a str,
    /// The chat's message that holds it.
    pub message: Option<&'a Inbound>,
}

impl<'a> Invocation<'a> {
    fn author(&self) -> Author<'a> {
        Author { at: &self.caller.address, message: self.message.map(Fingerprint::of) }
    }

    fn queue(&mut self, input: Input) -> Outcome {
        Ok(Reply::Queued(self.state.inbox.submit(self.tx, self.caller, input)?))
    }

    /// Starts `work` once the command is stored, and says in the caller's chat what comes of it.
    fn answer_later(
        &mut self,
        work: impl AsyncFnOnce(&Rc<State>, &Address) -> Result<ChatMessage, Box<dyn Error>> + 'static,
    ) {
        self.answer_later_in(Some(self.caller.session.clone()), work);
    }

    /// The answer is recorded only if there is a `transcript` for it.
    fn answer_later_in(
        &mut self,
        transcript: Option<SessionKey>,
        work: impl AsyncFnOnce(&Rc<State>, &Address) -> Result<ChatMessage, Box<dyn Error>> + 'static,
    ) {
        let (state, to) = (self.state.clone(), self.caller.address.clone());
        self.tx.spawn(async move {
            let answer = work(&state, &to).await.unwrap_or_else(|why| why.to_string().into());
            state.db.commit_or_defer(|tx| {
                transcript.iter().for_each(|session| tx.record(session, ChatEvent::Notice(answer.text())));
                state.outbox.say(tx, &to, answer);
            });
        });
    }
}

pub enum Reply {
    Say(ChatMessage),
    /// This row's turn gives the answer.
    Queued(RowId),
    /// The answer comes another way, if there is one.
    Later,
}

impl<T: Into<ChatMessage>> From<T> for Reply {
    fn from(message: T) -> Self {
        Self::Say(message.into())
    }
}

pub type Outcome = Result<Reply, Box<dyn Error>>;

/// Whether a message is acted on even while the store cannot be written.
#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    Now,
    CanWait,
}

struct Command {
    /// The first is the one in the menu.
    names: &'static [&'static str],
    help: &'static str,
    rights: Rights,
    urgency: Urgency,
    run: fn(Invocation) -> Outcome,
}

#[rustfmt::skip]
const COMMANDS: &[Command] = &[
    Command { names: &["help"], help: "The commands that matter most", rights: Guest, urgency: Now, run: help::help },
    Command { names: &["commands"], help: "All the commands", rights: Guest, urgency: Now, run: help::all },
    Command { names: &["status"], help: "How I am doing", rights: Guest, urgency: Now, run: general::status },
    Command { names: &["new", "reset"], help: "Start a new conversation", rights: Guest, urgency: CanWait, run: conversation::new },
    Command { names: &["stop"], help: "Stop what I am doing", rights: Guest, urgency: Now, run: conversation::stop },
    Command { names: &["undo"], help: "Take back my changes to files, or a deleted job", rights: Owner, urgency: CanWait, run: conversation::undo },
    Command { names: &["continue"], help: "Go on with work that I paused", rights: Owner, urgency: CanWait, run: conversation::go_on },
    Command { names: &["btw"], help: "A side question, answered at once and not recorded", rights: Guest, urgency: CanWait, run: conversation::btw },
    Command { names: &["queue"], help: "What to do with messages while I work", rights: Guest, urgency: CanWait, run: conversation::queue_mode },
    Command { names: &["subagents"], help: "Work that I have handed to helpers", rights: Owner, urgency: Now, run: conversation::subagents },
    Command { names: &["whoami", "id"], help: "Your id, for setting me up", rights: Guest, urgency: Now, run: general::whoami },
    Command { names: &["page"], help: "Open my web page on this device", rights: Guest, urgency: CanWait, run: page::page },
    Command { names: &["devices"], help: "The browsers and apps that are let in", rights: Guest, urgency: CanWait, run: paired_devices::devices },
    Command { names: &["speaker"], help: "Let Home Assistant's voice devices talk to me", rights: Owner, urgency: CanWait, run: speaker::speaker },
    Command { names: &["tools"], help: "What I may do here", rights: Guest, urgency: Now, run: general::tools },
    Command { names: &["compact"], help: "Summarise the conversation to make room", rights: Guest, urgency: CanWait, run: conversation::compact },
    Command { names: &["context"], help: "How full our conversation is", rights: Guest, urgency: Now, run: conversation::context },
    Command { names: &["model", "models"], help: "Show or choose the model", rights: Owner, urgency: CanWait, run: model::model },
    Command { names: &["think", "thinking", "t"], help: "How hard to think", rights: Owner, urgency: CanWait, run: model::think },
    Command { names: &["remind"], help: "Set a reminder, as in /remind 20m tea", rights: Guest, urgency: CanWait, run: jobs::remind },
    Command { names: &["jobs", "cron"], help: "Reminders and scheduled jobs", rights: Guest, urgency: CanWait, run: jobs::jobs },
    Command { names: &["verbose", "v"], help: "Show my tool calls: on, full or off", rights: Guest, urgency: CanWait, run: options::verbose },
    Command { names: &["reasoning", "reason"], help: "Show my reasoning: on or off", rights: Guest, urgency: CanWait, run: options::reasoning },
    Command { names: &["activation"], help: "In a group, answer on a mention or always", rights: Guest, urgency: CanWait, run: options::activation },
    Command { names: &["usage"], help: "What I have cost", rights: Owner, urgency: Now, run: general::usage },
    Command { names: &["budget"], help: "Today's budget; raise AMOUNT", rights: Owner, urgency: Now, run: general::budget },
    Command { names: &["approve"], help: "Answer my question: once, always or deny", rights: Owner, urgency: Now, run: permissions::approve },
    Command { names: &["approvals"], help: "What you have allowed me for good", rights: Owner, urgency: CanWait, run: permissions::approvals },
    Command { names: &["people", "family"], help: "Family and guests, and what I share with them", rights: Owner, urgency: CanWait, run: people::people },
    Command { names: &["pairing"], help: "Guests; approve CODE, revoke ID", rights: Owner, urgency: CanWait, run: permissions::pairing },
    Command { names: &["nodes"], help: "Other computers that work for me", rights: Owner, urgency: CanWait, run: permissions::nodes },
    Command { names: &["memory"], help: "Edits to my memory; show N, undo N", rights: Owner, urgency: CanWait, run: conversation::memory },
    Command { names: &["tidy"], help: "Save and tidy my notes now", rights: Owner, urgency: CanWait, run: conversation::tidy },
    Command { names: &["forget"], help: "Erase something from my memory", rights: Guest, urgency: CanWait, run: conversation::forget },
    Command { names: &["config"], help: "Settings: get, set, add, undo", rights: Owner, urgency: CanWait, run: settings::config },
    Command { names: &["secret"], help: "Give me a key: NAME VALUE", rights: Owner, urgency: CanWait, run: settings::secret },
    Command { names: &["signin", "login"], help: "Sign in to ChatGPT, OpenRouter or an MCP server", rights: Owner, urgency: CanWait, run: sign_in::signin },
    Command { names: &["signout", "logout"], help: "End a sign-in: NAME", rights: Owner, urgency: CanWait, run: sign_in::signout },
    Command { names: &["wifi"], help: "Wi-Fi networks; NAME PASSWORD", rights: Owner, urgency: CanWait, run: device::wifi },
    Command { names: &["hardware"], help: "What I may use of the camera, pins and sensors", rights: Owner, urgency: CanWait, run: hardware::hardware },
    Command { names: &["doctor"], help: "Look for faults", rights: Owner, urgency: Now, run: device::doctor },
    Command { names: &["backup"], help: "Make an encrypted backup now", rights: Owner, urgency: Now, run: backup::backup },
    Command { names: &["logs"], help: "The last lines of my log", rights: Owner, urgency: Now, run: device::logs },
    Command { names: &["skills"], help: "What I can do, and how to add more", rights: Owner, urgency: CanWait, run: skills::manage },
    Command { names: &["skill"], help: "Use a skill: NAME and what to do", rights: Owner, urgency: CanWait, run: skills::by_name },
    Command { names: &["restart"], help: "Finish my work, then restart", rights: Owner, urgency: CanWait, run: device::restart },
    Command { names: &["update"], help: "Install a new version of the image", rights: Owner, urgency: CanWait, run: device::update },
    Command { names: &["details"], help: "The exact thing behind my last message", rights: Guest, urgency: Now, run: general::details },
    Command { names: &["start"], help: "Say hello", rights: Guest, urgency: Now, run: general::start },
];

pub fn names() -> Vec<&'static str> {
    COMMANDS.iter().flat_map(|command| command.names).copied().collect()
}

/// `None` if `text` is no command, as a path such as `/etc/hosts` is not.
pub fn run(
    state: &Rc<State>,
    tx: &mut Tx,
    caller: &Caller,
    text: &str,
    message: Option<&Inbound>,
) -> Option<(Reply, Urgency)> {
    let (name, arguments, is_key) = parse(state, caller, text)?;
    let mut invoke = |run: &dyn Fn(Invocation) -> Outcome| {
        tx.attempt(|tx| run(Invocation { state, tx, caller, arguments, message }))
            .unwrap_or_else(|why| why.to_string().into())
    };
    let (reply, urgency) = match COMMANDS.iter().find(|command| command.names.contains(&name.as_str())) {
        _ if is_key => (invoke(&model_key::take), CanWait),
        Some(command) if caller.rights >= command.rights => (invoke(&command.run), command.urgency),
        Some(_) => {
            let (session, sender) = (&caller.session, &caller.sender.id);
            tracing::info!(audit = "refusal", %session, sender, command = name, "a guest sent an owner's command");
            (format!("Only an owner can use /{name}, in a private chat.").into(), CanWait)
        }
        None if holds_secret(text) => (SECRET_NOT_TAKEN.into(), CanWait),
        None => match skills::by_command(state, caller, &name) {
            Some(run) => (invoke(&run), CanWait),
            // With more after it, "/tmp is full" is a sentence.
            None if !arguments.is_empty() => return None,
            None => match state.outbox.numbered_button(&caller.address, &name) {
                Some(button) => return Some((general::earlier_button(state, caller, button).into(), CanWait)),
                None => (format!("There is no /{}. /help lists the commands.", text::line(&name, 32)).into(), CanWait),
            },
        },
    };
    if !is_key && !holds_secret(text) {
        record(tx, caller, &name, text.trim(), &reply);
    } else if caller.rights == Owner {
        let state = state.clone();
        tx.spawn(async move { super::forget::secrets::mask_everywhere(&state).await });
    }
    Some((reply, urgency))
}

/// The first name of the command of ours that `run` would take `text` for, and its arguments.
pub fn meant<'a>(state: &State, caller: &Caller, text: &'a str) -> Option<(&'static str, &'a str)> {
    let (name, arguments, _) = parse(state, caller, text)?;
    Some((COMMANDS.iter().find(|command| command.names.contains(&name.as_str()))?.names[0], arguments))
}

/// The name, the arguments, and whether all of it is a key for a model.
fn parse<'a>(state: &State, caller: &Caller, text: &'a str) -> Option<(String, &'a str, bool)> {
    let is_key = model_key::is_given(state, caller, text.trim());
    let (name, arguments) = match Callback::find(text) {
        Some(_) => ("signin", text),
        None if is_key => ("secret", text.trim()),
        None if is_plain_stop(text) && state.inbox.is_busy(&caller.session) => ("stop", ""),
        None => first_word(text.trim().strip_prefix('/')?),
    };
    let name = name.trim_end_matches(':').to_lowercase();
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some((name, arguments, is_key))
}

fn is_plain_stop(text: &str) -> bool {
    let words = text.trim_matches(|c: char| c != '/' && !c.is_alphanumeric());
    words.len() < 20 && STOP_WORDS.contains(&words.to_lowercase().replace(',', "").as_str())
}

/// Puts a command and its answer in the transcript.
fn record(tx: &mut Tx, caller: &Caller, name: &str, line: &str, reply: &Reply) {
    let (line, keeps_answer) = match name {
        "btw" | "devices" | "forget" | "page" | "speaker" => return,
        // The value may be a key that was refused, and so is not known as one.
        "config" => (line.split([' ', '\t', '\n', '=']).take(3).collect::<Vec<_>>().join(" "), true),
        // The turn records its own end, the log is kept only in memory, and details may hold a stranger's text.
        "stop" | "logs" | "details" => (line.to_owned(), false),
        _ => (line.to_owned(), true),
    };
    tx.record(&caller.session, ChatEvent::Command { by: caller.sender.clone(), line });
    if let (Reply::Say(answer), true) = (reply, keeps_answer) {
        tx.record(&caller.session, ChatEvent::Notice(answer.text()));
    }
}

/// Puts what is no command in its lane.
pub fn queue(state: &State, tx: &mut Tx, caller: &Caller, input: Input) -> Reply {
    state.inbox.submit(tx, caller, input).map_or_else(|full| full.to_string().into(), Reply::Queued)
}
