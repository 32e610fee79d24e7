//! The terminal as a place to talk. Unlike a channel it stays connected for a turn, and sees the answer as it comes.

use std::cell::Cell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::Gateway;
use super::admit::Urgency;
use super::change::Change;
use super::inbox::Input;
use super::route::terminal_session;
use crate::agent::may_be_silence;
use crate::channel::Segment;
use crate::model::Progress;
use crate::store::transcript;
use crate::types::redact::{self, Scrubber};
use crate::types::{Address, Caller, ChannelId, Place, Rights, Sender, SessionKey, Usage, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A piece of the model's text.
    Text(String),
    /// The text so far is void.
    Restart,
    /// One line about a tool call.
    Tool(String),
    /// The final text, which has usually come in pieces already.
    Answer(String),
    /// Something from peaclaw itself.
    Note(String),
    Failed(String),
    Ask {
        id: String,
        text: String,
        always: bool,
    },
}

/// A terminal that waits for events, until this is dropped. They are bounded by the turn's limits on rounds and output.
pub struct Watcher {
    events: mpsc::UnboundedSender<Event>,
    /// By the turn, once that has ended.
    pub(super) spent: Rc<Cell<Usage>>,
}

impl Watcher {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Event>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self { events: sender, spent: Rc::default() }, receiver)
    }

    pub fn tell(&self, event: Event) {
        let _ = self.events.send(event);
    }

    pub fn is_there(&self) -> bool {
        !self.events.is_closed()
    }
}

/// One reply's text on its way to a terminal, less any secret, and less a token that means silence.
#[derive(Default)]
pub struct Stream {
    scrubber: Scrubber,
    /// The start, until it is known to be real text.
    held: String,
    flowing: bool,
}

impl Stream {
    pub fn pass(&mut self, progress: Progress) -> Option<Event> {
        let Progress::Text(piece) = progress else { return std::mem::take(self).flowing.then_some(Event::Restart) };
        self.held.push_str(piece);
        self.flowing = self.flowing || !may_be_silence(&self.held);
        let clean = self.flowing.then(|| self.scrubber.push(&std::mem::take(&mut self.held)))?;
        (!clean.is_empty()).then_some(Event::Text(clean))
    }

    pub fn finish(self) -> Option<Event> {
        Some(self.scrubber.finish()).filter(|rest| !rest.is_empty()).map(Event::Text)
    }
}

/// A message as plain lines. Code is marked line by line, so that it cannot pass for the text around it.
pub fn plain(message: &[Segment]) -> String {
    let lines = message.iter().map(|segment| match segment {
        Segment::Markdown(text) | Segment::Plain(text) => text.clone(),
        Segment::Code(code) => format!("  | {}", code.replace('\n', "\n  | ")),
    });
    redact::scrub_known(&lines.collect::<Vec<_>>().join("\n"))
}

impl Gateway {
    pub(super) fn terminal_caller(&self) -> Caller {
        let address = Address::new(ChannelId::Terminal, "local");
        let sender = Sender { id: "local".to_owned(), name: "Terminal".to_owned() };
        let session = terminal_session(&self.settings());
        Caller { session, address, place: Place::Private, sender, rights: Rights::Owner }
    }

    /// What an owner says is shown to the model ever after, so the terminal stays out of where guests speak.
    pub(super) fn terminal_in(&self, name: &str) -> Result<Caller, String> {
        let usual = self.terminal_caller();
        let session = match name.contains(':') {
            true => SessionKey::new(name),
            false if name == "main" => usual.session.clone(),
            false => SessionKey::of(usual.session.agent(), &format!("terminal:{}", text::line(name, 64))),
        };
        let is_terminals = session == usual.session || session.as_str().split(':').nth(2) == Some("terminal");
        let is_owners = |last: Caller| (last.rights, last.place) == (Rights::Owner, Place::Private);
        self.agents.of(&session)?;
        if is_terminals || session.depth() == 0 && self.origin(&session)?.is_some_and(is_owners) {
            return Ok(Caller { session, ..usual });
        }
        Err(format!("{session} is not an owner's private conversation. `peaclaw sessions show` reads any."))
    }

    pub(super) fn own_sessions(&self) -> Result<String, String> {
        let (usual, mut keys) = (self.terminal_caller().session, transcript::sessions(&self.store)?);
        keys.retain(|key| *key != usual && self.terminal_in(key.as_str()).is_ok());
        Ok([usual].iter().chain(&keys).map(SessionKey::as_str).collect::<Vec<_>>().join("\n"))
    }

    /// Takes a message, slash command or `!command` from whoever can reach the control socket, who is an owner.
    pub(super) fn talk(self: &Rc<Self>, caller: Caller, text: &str, watcher: Watcher) {
        for missed in self.take_terminal_mail(&caller.address) {
            watcher.tell(Event::Note(format!("Earlier: {}", plain(&missed.message))));
        }

        let mut change = Change::default();
        let taken = match text.trim().strip_prefix('!') {
            Some(command) => (self.enqueue(&caller, Input::Shell(command.to_owned()), &mut change), Urgency::CanWait),
            None => self.take_text(&caller, text, None, &mut change),
        };
        self.commit_watched(change, taken, watcher);
    }

    /// `watcher` follows the last row that `change` starts, or if there is none is told the reply.
    pub(super) fn commit_watched(
        self: &Rc<Self>,
        change: Change,
        (reply, urgency): (Option<String>, Urgency),
        watcher: Watcher,
    ) {
        let rows = change.rows_started();
        match self.commit(change.clone()) {
            Ok(first) if rows > 0 => drop(self.watchers.borrow_mut().insert(first + rows - 1, watcher)),
            Err(error) if urgency == Urgency::CanWait => watcher.tell(Event::Failed(error.to_string())),
            committed => {
                if committed.is_err() {
                    self.owe(change);
                }
                watcher.tell(Event::Answer(redact::scrub_known(&reply.unwrap_or_default())));
            }
        }
    }
}
