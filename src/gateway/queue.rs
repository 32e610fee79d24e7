//! What becomes of a message that arrives during a turn: the queue modes, and `/btw`, which has a lane of its own.

use serde::{Deserialize, Serialize};

use super::commands::{Invocation, Reply};
use super::inbox::{Halt, Input, Row};
use super::turn::Journal;
use super::{Gateway, lane};
use crate::config::QueueMode;
use crate::store::{Key, Kind, Record, StoreError};
use crate::types::{Caller, SessionKey, redact, text};

const IN_HAND_BYTES: usize = 2000;
const MODES: &str = "/queue takes collect, followup, steer, interrupt or default.";

/// Set by `/queue`.
#[derive(Serialize, Deserialize)]
pub struct Chosen(QueueMode);

impl Record for Chosen {
    const KIND: Kind = Kind::QueueMode;
}

pub fn queue(Invocation { gateway, caller, arguments, change }: Invocation) -> Reply {
    let key = Key::name(caller.session.as_str());
    let mode = match arguments.to_lowercase().as_str() {
        "" => return Ok(format!("Queue mode: {}. {MODES}", gateway.queue_mode(&caller.session))),
        "default" | "reset" => {
            change.batch.delete::<Chosen>(&key);
            gateway.settings().session.queue
        }
        word => {
            let (_, mode) = QueueMode::NAMES.into_iter().find(|(name, _)| *name == word).ok_or(MODES)?;
            change.batch.put(&key, &Chosen(mode));
            mode
        }
    };
    Ok(format!("Queue mode in this conversation: {mode}."))
}

pub fn btw(Invocation { gateway, caller, arguments, change }: Invocation) -> Reply {
    if arguments.is_empty() {
        return Err("Send /btw and a question. It is answered at once, and not recorded.".to_owned());
    }
    let aside = Caller { session: side_lane(&caller.session), ..caller.clone() };
    if gateway.lane_is_full(&aside.session) {
        return Err("Too many side questions are waiting. Send it again when I have answered.".to_owned());
    }
    let input = Input::Aside { about: caller.session.clone(), question: redact::scrub_known(arguments) };
    change.start(Row::new(&aside, input));
    Ok(String::new())
}

pub fn side_lane(session: &SessionKey) -> SessionKey {
    session.and("btw")
}

impl Gateway {
    /// A sub-agent is always steered, since only its last answer is reported.
    pub(super) fn queue_mode(&self, session: &SessionKey) -> QueueMode {
        match self.store.get(&Key::name(session.as_str())) {
            _ if session.depth() > 0 => QueueMode::Steer,
            Ok(Some(Chosen(mode))) => mode,
            _ => self.settings().session.queue,
        }
    }

    /// Ends the turn in flight for a newer message, if the mode says so. Nobody interrupts another person's turn.
    pub(super) fn interrupt_for(&self, newer: &Row) {
        let mut lanes = self.lanes.borrow_mut();
        let Some(lane) = lanes.get_mut(&newer.caller.session) else { return };
        let is_theirs = |row: &Row| matches!(row.input, Input::Said { .. }) && row.caller == newer.caller;
        if is_theirs(newer)
            && lane.rows.front().is_some_and(|(_, head)| is_theirs(head))
            && self.queue_mode(&newer.caller.session) == QueueMode::Interrupt
            && let Some(halt) = lane.halt.take()
        {
            let _ = halt.send(Halt::Interrupted);
        }
    }

    /// For a side question: the messages that are accepted, but not yet in the stored conversation.
    pub(super) fn work_in_hand(&self, session: &SessionKey, asker: &Caller) -> Result<String, StoreError> {
        let stored = self.store.get::<Journal>(&Key::name(session.as_str()))?.unwrap_or_default().rows;
        let unseen = |(id, row): &&(u64, Row)| {
            !stored.contains(id) && row.input.words().is_some() && row.caller.rights <= asker.rights
        };
        let lanes = self.lanes.borrow();
        let rows: Vec<_> = lanes.get(session).iter().flat_map(|lane| &lane.rows).filter(unseen).cloned().collect();
        if rows.is_empty() {
            return Ok(String::new());
        }
        let said = text::clip(&lane::render(&rows, &self.settings().timezone), IN_HAND_BYTES);
        Ok(format!("[These are being answered separately:]\n{said}\n[The side question:]\n"))
    }

    /// The rows that join a turn which has the first `taken` of its lane.
    pub(super) fn steering_rows(&self, session: &SessionKey, taken: usize) -> Vec<(u64, Row)> {
        let room = self.room_to_collect(session);
        let mut rows = self.lanes.borrow().get(session).map(|lane| lane.joining(taken, room)).unwrap_or_default();
        // Files are fetched at the start of a turn, so they wait for the next one.
        rows.truncate(rows.iter().take_while(|(_, row)| !row.input.has_files()).count());
        if !rows.is_empty() && self.queue_mode(session) == QueueMode::Steer { rows } else { Vec::new() }
    }
}
