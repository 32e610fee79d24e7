//! A turn that goes to the model: what is put around its messages, and what is said besides its answer.

use super::Gateway;
use super::inbox::{Input, Row};
use super::lane::told;
use super::reply::Reply;
use super::terminal::Event;
use super::turn::Turn;
use crate::agent::{Agent, Conversation};
use crate::types::Enclosure;

/// What became of the files of a turn's messages.
#[derive(Default)]
pub struct Intake {
    /// For the model, after the messages.
    pub lines: String,
    pub pictures: Vec<Enclosure>,
    /// For the user: what could not be handled, and why.
    pub reasons: Vec<String>,
    /// Whether the model gets anything of any file.
    pub useful: bool,
}

impl Gateway {
    pub(super) async fn converse(&self, agent: &Agent, turn: &Turn, conversation: &mut Conversation) -> Vec<Event> {
        let caller = &turn.head().1.caller;
        if let Some(job) = turn.head().1.input.job()
            && !turn.is_resumed()
            && self.is_too_late(job, crate::types::UnixMs::now())
        {
            return vec![Event::Failed(super::run::TOO_LATE.to_owned())];
        }
        let rows = || turn.rows().iter().map(|(_, row)| row);
        let from_person = rows().any(|row| row.input.extras().is_some()) && caller.session.depth() == 0;
        if from_person {
            turn.start_preview();
        }
        let intake = if turn.was_heard() { Intake::default() } else { self.take_in(agent, turn, conversation).await };
        let Intake { lines, pictures, reasons, useful } = intake;
        let mut events = Vec::from_iter((!reasons.is_empty()).then(|| Event::Note(reasons.join("\n"))));
        let is_wordless = |row: &Row| matches!(&row.input, Input::Said { text, .. } if text.is_empty());
        if !reasons.is_empty() && !useful && rows().all(is_wordless) {
            return events;
        }

        let context =
            || if from_person { self.recent.borrow_mut().take_context(&caller.address) } else { String::new() };
        let (said, first) = (turn.hear().map(|said| context() + &said + &lines), conversation.next_number());
        let outcome = agent.turn(conversation, said, pictures, turn).await;
        // A turn that failed before it began must not show the work of the one before.
        let work = if conversation.next_number() > first { conversation.turn() } else { &[] };
        events.extend(super::intake::unseen(work).map(|why| Event::Note(why.to_owned())));
        events.extend(self.habits(&caller.session).notes(work));
        events.extend(told(&caller.session, outcome).map(|event| match event {
            Event::Answer(text) if turn.is_watched() => Event::Answer(Reply::parse(&text).for_terminal()),
            event => event,
        }));
        events
    }
}
