//! A message from one member of the family to another. The reader sees whose it is, and the sender what was sent.

use super::context::Turn;
use crate::channel::Segment;
use crate::gateway::db::Tx;
use crate::gateway::message::ChatMessage;
use crate::types::transcript::ChatEvent;
use crate::types::{Act, Address, Place};

pub struct Relayed<'a> {
    turn: &'a Turn,
    to: Address,
    from: String,
    /// The message, or what was sent in place of one.
    words: String,
}

impl<'a> Relayed<'a> {
    pub fn of(turn: &'a Turn, to: &Address, act: &Act, text: &str) -> Self {
        let (access, caller) = (&turn.state().access, &turn.head().caller);
        // Anyone in a group can take any name, so the group's is given too.
        let from = match caller.place {
            Place::Private => access.name_of_sender(caller),
            Place::Group => format!("{}, in {}", access.name_of_sender(caller), access.name_of_chat(&caller.address)),
        };
        let words = match act {
            Act::File { path, .. } => format!("The file {}", path.rsplit('/').next().unwrap_or_default()),
            Act::Poll { question, .. } => format!("A poll: {question}"),
            _ => text.to_owned(),
        };
        Self { turn, to: to.clone(), from, words }
    }

    /// For the reader's transcript.
    pub fn event(&self) -> ChatEvent {
        ChatEvent::Relayed(format!("From {}: {}", self.from, self.words))
    }

    /// Puts the sender's name before it. A file or a poll has no words to hold that.
    pub fn mark(&self, tx: &mut Tx, act: &Act, message: &mut ChatMessage) {
        let heading = format!("From {}:", self.from);
        match act {
            Act::Say { .. } => message.segments.insert(0, Segment::Plain(heading)),
            _ => self.turn.state().outbox.say(tx, &self.to, heading),
        }
    }

    /// A model may send other words than it was asked to, or claim to have sent some. Returns the tool's result.
    pub fn show_sender(self, has_arrived: bool) -> String {
        let (state, head) = (self.turn.state(), self.turn.head());
        let fate = format!(
            "{} {}",
            if has_arrived { "Sent to" } else { "On its way to" },
            state.access.name_of_chat(&self.to)
        );
        if self.turn.is_watched() || head.input.job().is_some() {
            return format!("{fate}.");
        }
        let copy = vec![Segment::Plain(format!("{fate}:")), Segment::Markdown(self.words)];
        state.outbox.say_now(&head.caller.address, copy);
        format!("{fate}, and the sender has been shown that. Any reply comes to them the same way.")
    }
}
