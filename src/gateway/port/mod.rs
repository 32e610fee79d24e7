//! What the port needs of the gateway. Its callers are owners, as the terminal is, and have the terminal's address.

mod hook;
pub(super) mod outlet;
mod views;

use std::cell::Cell;
use std::rc::Rc;

use tokio::sync::{mpsc, watch};

pub use hook::HookCall;
pub use views::JobMark;

use super::admit::Urgency;
use super::change::Change;
use super::commands::{self, Invocation, Reply};
use super::inbox::Input;
use super::terminal::{self, Event, Watcher};
use super::{Gateway, context, habits};
use crate::channel::{Attachment, AttachmentKind, Extras};
use crate::host::task;
use crate::types::{Caller, Rights, Sender, SessionKey, Usage, redact, text};

/// Each call may have a session of its own, so the bound on a lane is not enough.
const MOST_WAITING: usize = 100;
const KEY_BYTES: usize = 200;
const MOST_FILES: usize = 10;

pub enum Order {
    /// For the model, whatever it looks like.
    Prompt(String, Vec<Upload>),
    /// From a person, so it may be a slash command.
    Typed(String, Vec<Upload>),
    Call {
        tool: String,
        arguments: String,
    },
}

pub struct Upload {
    pub name: String,
    pub bytes: Vec<u8>,
}

pub struct Accepted {
    pub events: mpsc::UnboundedReceiver<Event>,
    /// Set before `events` ends.
    pub spent: Rc<Cell<Usage>>,
}

pub enum Declined {
    Invalid(String),
    Busy,
    Unsaved(String),
}

impl From<Declined> for String {
    fn from(declined: Declined) -> Self {
        match declined {
            Declined::Invalid(why) | Declined::Unsaved(why) => why,
            Declined::Busy => "Too many messages are waiting, so I have not taken this one. Try again later.".into(),
        }
    }
}

impl Gateway {
    /// Changes with each commit, and with the settings.
    pub fn news(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    pub fn publish_news(&self) {
        self.news.send_replace(());
    }

    pub async fn submit(self: &Rc<Self>, session: &SessionKey, order: Order) -> Result<Accepted, Declined> {
        let (caller, mut change) = (self.api_caller(session).map_err(Declined::Invalid)?, Change::default());
        let command = match &order {
            Order::Typed(text, files) if files.is_empty() => commands::run(self, &caller, text, &mut change),
            _ => None,
        };
        let taken = match (command, order) {
            (Some(command), _) => command,
            _ if self.lane_is_full(session) || self.unanswered() >= MOST_WAITING => return Err(Declined::Busy),
            (None, Order::Call { tool, arguments }) => {
                let input = Input::Call { tool, arguments: redact::scrub_known(&arguments) };
                (self.enqueue(&caller, input, &mut change), Urgency::CanWait)
            }
            (None, Order::Prompt(text, files) | Order::Typed(text, files)) => {
                let extras = Extras { files: self.save_uploads(&caller, files).await?, ..Extras::default() };
                (self.enqueue(&caller, Input::with_extras(&text, None, extras), &mut change), Urgency::CanWait)
            }
        };
        let (watcher, events) = Watcher::new();
        let spent = watcher.spent.clone();
        self.commit_watched(change, taken, watcher);
        Ok(Accepted { events, spent })
    }

    /// Does what the chat command for an OpenClaw session field does.
    pub fn adjust(self: &Rc<Self>, session: &SessionKey, field: &str, value: Option<&str>) -> Result<(), String> {
        let (command, cleared): (fn(Invocation) -> Reply, _) = match field {
            "model" => (context::model, "default"),
            "thinkingLevel" => (context::think, "default"),
            "verboseLevel" => (habits::verbose, "off"),
            "reasoningLevel" => (habits::reasoning, "off"),
            _ => return Err(format!("peaclaw has no session setting {}.", text::line(field, 40))),
        };
        let (caller, mut change) = (&self.api_caller(session)?, Change::default());
        command(Invocation { gateway: self, caller, arguments: value.unwrap_or(cleared), change: &mut change })?;
        self.commit(change)?;
        Ok(())
    }

    /// Says whether anything was running.
    pub fn abort(self: &Rc<Self>, session: &SessionKey) -> bool {
        let mut change = Change::default();
        let stopped = self.stop_session(session, &mut change);
        self.commit_or_owe(change);
        stopped > 0
    }

    /// Puts a watched turn's question to the owners' chats as well, since a program cannot answer it.
    pub fn forward_question(self: &Rc<Self>, id: &str) {
        let mut change = Change::default();
        for asked in self.open_questions().iter().filter(|asked| asked.id == id) {
            self.prompt_owners(asked, &mut change);
        }
        self.commit_or_owe(change);
    }

    /// What was said to the terminal and the port while nobody was listening.
    pub fn take_mail(self: &Rc<Self>) -> Vec<String> {
        let mail = self.take_terminal_mail(&self.terminal_caller().address);
        mail.iter().map(|missed| terminal::plain(&missed.message)).collect()
    }

    /// What an owner says and is shown must not land where a guest could have it repeated.
    fn api_caller(&self, session: &SessionKey) -> Result<Caller, String> {
        let key = session.as_str();
        if key.len() > KEY_BYTES || key.contains(char::is_control) {
            return Err(format!("A session's key is one line of {KEY_BYTES} bytes at most."));
        }
        if !self.settings().agents.has(session.agent()) {
            return Err(format!("There is no agent \"{}\".", session.agent()));
        }
        let is_linked_guest = key.contains(":direct:") && key.ends_with(":guest");
        let for_guests = key.split(':').nth(2) == Some("hook") || key.contains(":group:") || is_linked_guest;
        if for_guests || session.depth() > 0 || self.origin(session)?.is_some_and(|last| last.rights == Rights::Guest) {
            return Err(format!("{key} belongs to guests or a sub-agent, so it can only be read from here."));
        }
        let sender = Sender { id: "api".to_owned(), name: "API".to_owned() };
        Ok(Caller { session: session.clone(), sender, ..self.terminal_caller() })
    }

    /// An attachment's handle is its path in the workspace.
    async fn save_uploads(&self, caller: &Caller, uploads: Vec<Upload>) -> Result<Vec<Attachment>, Declined> {
        if uploads.len() > MOST_FILES {
            return Err(Declined::Invalid(format!("A message can have {MOST_FILES} files at most.")));
        }
        let mut files = Vec::new();
        for Upload { name, bytes } in uploads {
            let save = async {
                let sink =
                    self.agents.of(&caller.session)?.tools.shelf(caller)?.inbox(&name, &text::random_code(16))?;
                let saved = task::blocking(move || sink(&mut bytes.as_slice())).await;
                saved.map_err(|error| error.to_string())?
            };
            let saved: Result<String, String> = save.await;
            let name = text::line(&name, 80);
            let handle = saved.map_err(|why| Declined::Unsaved(format!("I could not save {name}: {why}.")))?;
            files.push(Attachment { kind: AttachmentKind::Document, handle, name });
        }
        Ok(files)
    }
}
