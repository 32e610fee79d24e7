//! Following a turn as it happens. The terminal and the port stay connected for a turn, and a preview does the same.

use std::cell::Cell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::agent::may_be_silence;
use crate::model::Progress;
use crate::tools::Rejection;
use crate::types::Usage;
use crate::types::redact::Scrubber;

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
    /// Why the gate did not run a tool that was called directly. `Failed` follows, with the sentence.
    Rejected(Rejection),
    /// By `/stop`.
    Stopped,
    Ask {
        id: String,
        text: String,
        always: bool,
    },
}

impl Event {
    pub const STOPPED: &str = "Stopped.";
}

/// Someone who waits for events, until this is dropped. They are bounded by the turn's limits on rounds and output.
pub struct Watcher {
    events: mpsc::UnboundedSender<Event>,
    /// By the turn, once that has ended.
    pub spent: Rc<Cell<Usage>>,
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

/// One reply's text on its way to a watcher, less any secret, and less a token that means silence.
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
