//! What the port needs of the gateway. The page, the API and each webhook are channels, with outboxes of their own.

mod apps;
mod hook;
mod page;
mod views;

use std::cell::Cell;
use std::error::Error;
use std::io;
use std::net::IpAddr;
use std::rc::Rc;

use tokio::sync::{mpsc, watch};

pub use apps::{Sending, Standing};
pub use hook::HookCall;
pub use page::{Edit, Reader, Said, Speaker};
pub use views::JobMark;

use super::access::MissingScope;
use super::commands::{self, Invocation, Outcome, Urgency, model, options};
use super::control::{self, Request};
use super::inbox::Input;
use super::state::State;
use super::terminal;
use super::watcher::{Event, Watcher};
use crate::channel::{Attachment, AttachmentKind, Extras, comes_with_secret};
use crate::config::Settings;
use crate::host::task;
use crate::net::pinned::GatewayKey;
use crate::net::websocket::Stream;
use crate::store::StoreError;
use crate::types::{Address, Caller, ChannelId, Place, Rights, Sender, SessionKey, Usage, text};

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

#[derive(Debug, thiserror::Error)]
pub enum Declined {
    #[error("A session's key is one line of {KEY_BYTES} bytes at most.")]
    BadKey,
    #[error("There is no agent \"{0}\".")]
    NoAgent(String),
    #[error("{0} belongs to guests or a sub-agent, so it can only be read from here.")]
    ReadOnly(SessionKey),
    #[error("A message can have {MOST_FILES} files at most.")]
    TooManyFiles,
    #[error("`to` must be an owner, a paired guest or an allowed group.")]
    UnknownChat,
    #[error("Too many messages are waiting, so I have not taken this one. Try again later.")]
    Busy,
    #[error("I could not save {name}: {why}.")]
    FileUnsaved { name: String, why: Box<dyn Error> },
    #[error(transparent)]
    Scope(#[from] MissingScope),
    #[error(transparent)]
    Unsaved(#[from] StoreError),
}

#[derive(Clone)]
pub struct PortApi {
    state: Rc<State>,
}

impl PortApi {
    pub(super) fn new(state: Rc<State>) -> Self {
        Self { state }
    }

    pub fn settings(&self) -> Rc<Settings> {
        self.state.settings()
    }

    /// Changes with each transaction, and with the settings.
    pub fn news(&self) -> watch::Receiver<()> {
        self.state.db.news()
    }

    pub fn control(&self, request: Request, as_json: bool, watcher: Watcher) {
        control::serve(&self.state, request, as_json, watcher);
    }

    pub async fn submit(&self, session: &SessionKey, order: Order) -> Result<Accepted, Declined> {
        self.submit_from(None, session, order).await
    }

    pub async fn submit_from(
        &self,
        from: Option<Sending<'_>>,
        session: &SessionKey,
        order: Order,
    ) -> Result<Accepted, Declined> {
        let mut caller = self.caller(session)?;
        if let (Some(from), Order::Typed(text, _)) = (&from, &order) {
            from.scopes.require(self.scope_to_say(&caller, text))?;
            caller.address = apps::address(from.client, session);
        }
        self.submit_as(&caller, from, order).await
    }

    async fn submit_as(&self, caller: &Caller, from: Option<Sending<'_>>, order: Order) -> Result<Accepted, Declined> {
        let (state, session, mut tx) = (&self.state, &caller.session, self.state.db.begin());
        let has_secret = matches!(&order, Order::Typed(text, files) | Order::Prompt(text, files)
            if comes_with_secret(text, !files.is_empty()));
        let command = match &order {
            Order::Typed(text, files) if files.is_empty() || has_secret => {
                commands::run(state, &mut tx, caller, text, None)
            }
            _ => None,
        };
        let command = command.or(has_secret.then(|| (commands::SECRET_NOT_TAKEN.into(), Urgency::CanWait)));
        let taken = match (command, order) {
            (Some(command), _) => command,
            _ if state.inbox.has_room(session).is_err() || state.inbox.count(&|_| true) >= MOST_WAITING => {
                return Err(Declined::Busy);
            }
            (None, Order::Call { tool, arguments }) => {
                (commands::queue(state, &mut tx, caller, Input::call(&tool, &arguments)), Urgency::CanWait)
            }
            (None, Order::Prompt(text, files) | Order::Typed(text, files)) => {
                let message = from.filter(|from| from.client.is_some()).map(|from| from.run.to_owned());
                let extras = Extras { files: self.save_uploads(caller, files).await?, message, ..Extras::default() };
                (commands::queue(state, &mut tx, caller, Input::with_extras(&text, None, extras)), Urgency::CanWait)
            }
        };
        let (watcher, events) = Watcher::new();
        let spent = watcher.spent.clone();
        terminal::commit_watched(state, tx, taken, watcher);
        Ok(Accepted { events, spent })
    }

    /// Does what the chat command for an OpenClaw session field does.
    pub fn adjust(&self, session: &SessionKey, field: &str, value: Option<&str>) -> Result<(), Box<dyn Error>> {
        let (command, cleared): (fn(Invocation) -> Outcome, _) = match field {
            "model" => (model::model, "default"),
            "thinkingLevel" => (model::think, "default"),
            "verboseLevel" => (options::verbose, "off"),
            "reasoningLevel" => (options::reasoning, "off"),
            _ => return Err(format!("peaclaw has no session setting {}.", text::line(field, 40)).into()),
        };
        let (state, caller, arguments) = (&self.state, &self.caller(session)?, value.unwrap_or(cleared));
        control::committed(state, |tx| command(Invocation { state, tx, caller, arguments, message: None })).map(drop)
    }

    /// Says whether anything was running.
    pub fn abort(&self, session: &SessionKey) -> bool {
        let mut tx = self.state.db.begin();
        let stopped = self.state.subagents.stop(&mut tx, session);
        tx.commit_or_defer();
        stopped
    }

    /// Puts a watched turn's question to the owners' chats as well, since a program cannot answer it.
    pub fn forward_question(&self, id: &str) {
        if let Some(asked) = self.state.approvals.questions().iter().find(|asked| asked.id == id) {
            self.state.db.commit_or_defer(|tx| self.state.approvals.put_to_owners(tx, asked));
        }
    }

    pub fn node_key(&self) -> io::Result<GatewayKey> {
        self.state.nodes.key()
    }

    pub async fn attend_node(&self, stream: Box<dyn Stream>, address: IpAddr, known: &Cell<bool>) -> io::Result<()> {
        self.state.nodes.attend(stream, address, known).await
    }

    fn caller(&self, session: &SessionKey) -> Result<Caller, Declined> {
        let key = session.as_str();
        if key.len() > KEY_BYTES || key.contains(char::is_control) {
            return Err(Declined::BadKey);
        }
        if !self.settings().agents.has(session.agent()) {
            return Err(Declined::NoAgent(session.agent().to_owned()));
        }
        if !is_owners(&self.state, session)? {
            return Err(Declined::ReadOnly(session.clone()));
        }
        let address = Address::new(ChannelId::Api, "local");
        let sender = Sender { id: "api".to_owned(), name: "API".to_owned() };
        Ok(Caller { session: session.clone(), address, place: Place::Private, sender, rights: Rights::Owner })
    }

    /// An attachment's handle is its path in the workspace.
    async fn save_uploads(&self, caller: &Caller, uploads: Vec<Upload>) -> Result<Vec<Attachment>, Declined> {
        if uploads.len() > MOST_FILES {
            return Err(Declined::TooManyFiles);
        }
        let mut files = Vec::new();
        for Upload { name, bytes } in uploads {
            let save = async {
                let sink = self
                    .state
                    .agents
                    .of(&caller.session)?
                    .tools
                    .media_folder(caller)?
                    .inbox(&name, &text::random_code(16))?;
                let saved = task::blocking(move || sink(&mut bytes.as_slice())).await;
                Ok(saved??)
            };
            let saved: Result<String, Box<dyn Error>> = save.await;
            let name = text::line(&name, 80);
            let handle = saved.map_err(|why| Declined::FileUnsaved { name: name.clone(), why })?;
            files.push(Attachment { kind: AttachmentKind::Document, handle, name });
        }
        Ok(files)
    }
}

/// What an owner says and is shown must not land where a guest could have it repeated.
fn is_owners(state: &State, session: &SessionKey) -> Result<bool, StoreError> {
    let has_guest = state.sessions.origin(session)?.is_some_and(|last| last.rights == Rights::Guest);
    Ok(!session.is_guests() && !has_guest && session.depth() == 0)
}
