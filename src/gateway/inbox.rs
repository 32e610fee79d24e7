//! What waits to be answered, in one lane for each session.

use std::collections::VecDeque;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::change::Change;
use super::run::{Ending, JobTurn};
use super::terminal::Event;
use super::turn::Journal;
use super::{Gateway, Mode, album, lane};
use crate::agent::Agent;
use crate::channel::Extras;
use crate::host::task;
use crate::store::{Key, Kind, Record};
use crate::types::{Caller, ChannelId, SessionKey, UnixMs, redact, text};

const LANE_ROWS: usize = 50;
/// Messages are collected into one turn up to this size.
const COLLECT_BYTES: usize = 32 << 10;
/// A row that was caught in this many crashes runs alone, so that one more can be blamed on it.
pub const SUSPECT: u8 = 2;
/// It was running alone.
pub const ON_TRIAL: u8 = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub caller: Caller,
    pub at: UnixMs,
    pub input: Input,
    pub crashes: u8,
}

impl Record for Row {
    const KIND: Kind = Kind::Inbox;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    Said {
        text: String,
        quoted: Option<String>,
        extras: Extras,
    },
    /// News from peaclaw itself, such as the end of a background command.
    Notice(String),
    /// `/new`. It is a row so that it keeps its place among messages.
    Reset,
    /// The terminal's `!command`.
    Shell(String),
    /// `/memory`, with its arguments.
    Memory(String),
    /// `/compact`, with its instructions.
    Compact(String),
    /// A scheduled job. It has a turn to itself.
    Job(Box<JobTurn>),
    /// A command that a tool answers, without the model.
    Call {
        tool: String,
        arguments: String,
    },
    /// `/btw`, which waits in a lane beside the session that it is about.
    Aside {
        about: SessionKey,
        question: String,
    },
}

impl Input {
    pub fn said(text: &str, quoted: Option<&str>) -> Self {
        Self::with_extras(text, quoted, Extras::default())
    }

    pub fn with_extras(text: &str, quoted: Option<&str>, extras: Extras) -> Self {
        Self::Said { text: redact::scrub_known(text), quoted: quoted.map(redact::scrub_known), extras }
    }

    pub fn has_files(&self) -> bool {
        self.extras().is_some_and(|extras| !extras.files.is_empty())
    }

    pub fn extras(&self) -> Option<&Extras> {
        if let Self::Said { extras, .. } = self { Some(extras) } else { None }
    }

    /// The words, if this is for the model.
    pub fn words(&self) -> Option<&str> {
        match self {
            Self::Said { text, .. } | Self::Notice(text) => Some(text),
            Self::Reset
            | Self::Shell(_)
            | Self::Memory(_)
            | Self::Compact(_)
            | Self::Call { .. }
            | Self::Job(_)
            | Self::Aside { .. } => None,
        }
    }

    pub fn job(&self) -> Option<&JobTurn> {
        if let Self::Job(turn) = self { Some(turn) } else { None }
    }
}

impl Row {
    pub fn new(caller: &Caller, input: Input) -> Self {
        Self { caller: caller.clone(), at: UnixMs::now(), input, crashes: 0 }
    }
}

/// How a turn in flight is told to end.
pub enum Halt {
    /// By `/stop`: its rows are gone.
    Stopped,
    /// By a newer message, which the model gets after whatever this turn has done.
    Interrupted,
    /// The process is ending, and the next one resumes the turn.
    Abandoned,
}

#[derive(Default)]
pub struct Lane {
    /// The rows of the turn in flight stay here until it ends.
    pub rows: VecDeque<(u64, Row)>,
    pub has_task: bool,
    /// No turn starts before this, while more of an album may come.
    pub gathering: Option<tokio::time::Instant>,
    pub halt: Option<oneshot::Sender<Halt>>,
}

impl Lane {
    /// The rows that may share a turn with the first `taken`. Those with another sender or address wait, since rights
    /// and policy follow the sender. Each terminal waits for an answer of its own.
    pub fn joining(&self, taken: usize, room: usize) -> Vec<(u64, Row)> {
        let head = self.rows.front().filter(|(_, head)| head.caller.address.channel != ChannelId::Terminal);
        let Some((_, head)) = head else { return Vec::new() };
        let mut bytes = 0;
        let joins = |(_, row): &&(u64, Row)| {
            bytes += row.input.words().map_or(COLLECT_BYTES, str::len);
            row.caller == head.caller && head.crashes < SUSPECT && bytes < room
        };
        self.rows.iter().take_while(joins).skip(taken).cloned().collect()
    }
}

impl Gateway {
    /// How many bytes of messages may share a turn: about a quarter of a small window.
    pub(super) fn room_to_collect(&self, session: &SessionKey) -> usize {
        let window = |agent: Rc<Agent>| Some(agent.models.window(agent.settings.get().agent.model.as_ref()?) as usize);
        self.agents.of(session).ok().and_then(window).map_or(COLLECT_BYTES, |tokens| tokens.min(COLLECT_BYTES))
    }

    pub(super) fn queue_row(self: &Rc<Self>, id: u64, row: Row) {
        let session = row.caller.session.clone();
        let typed_here = row.caller.address.channel == ChannelId::Terminal && row.input.job().is_none();
        let runs_here = self.mode == Mode::Service || typed_here;
        let mut lanes = self.lanes.borrow_mut();
        let lane = lanes.entry(session.clone()).or_default();
        lane.gathering = album::gathers_until(&row).or(lane.gathering);
        lane.rows.push_back((id, row));
        if runs_here && !lane.has_task {
            lane.has_task = true;
            task::spawn(lane::run(self.clone(), session));
        }
    }

    pub fn is_busy(&self, session: &SessionKey) -> bool {
        self.lanes.borrow().get(session).is_some_and(|lane| lane.halt.is_some() || !lane.rows.is_empty())
            || self.subagents.involve(session)
    }

    pub(super) fn lane_is_full(&self, session: &SessionKey) -> bool {
        self.lanes.borrow().get(session).is_some_and(|lane| lane.rows.len() >= LANE_ROWS)
    }

    /// Queues the stored rows. After a crash, the first of each session is charged with it.
    pub(super) fn resume(self: &Rc<Self>, rows: Vec<(Key, Row)>, crashed: bool) {
        let mut change = Change::default();
        for (key, mut row) in rows {
            let first = !self.lanes.borrow().contains_key(&row.caller.session);
            if crashed && first && row.crashes >= ON_TRIAL {
                tracing::error!(session = %row.caller.session, "dropped a turn that kept crashing");
                change.batch.delete::<Row>(&key);
                change.batch.delete::<Journal>(&Key::name(row.caller.session.as_str()));
                self.forget_approvals(&row.caller.session);
                let words = text::line(row.input.words().unwrap_or("your command"), 80);
                let note = format!("I crashed three times while working on \"{words}\", so I have given up on it.");
                match row.input.job() {
                    Some(turn) => change.end_run(Some(turn.receipt), Ending::Crashed),
                    None => change.say(&row.caller.address, note),
                }
                continue;
            }
            if crashed && first && row.crashes < SUSPECT {
                row.crashes += 1;
                change.batch.put(&key, &row);
            }
            if self.mode == Mode::Service {
                self.queue_row(key.last_number(), row);
            } else {
                // A command such as `status` calls no model. The terminal's next message takes these up.
                let mut lanes = self.lanes.borrow_mut();
                lanes.entry(row.caller.session.clone()).or_default().rows.push_back((key.last_number(), row));
            }
        }
        self.commit_or_owe(change);
    }

    /// Ends a session's turn and empties its lane. Returns how many rows that was.
    pub(super) fn stop_lane(&self, session: &SessionKey, change: &mut Change) -> usize {
        let mut lanes = self.lanes.borrow_mut();
        let Some(lane) = lanes.get_mut(session) else { return 0 };
        if let Some(halt) = lane.halt.take() {
            let _ = halt.send(Halt::Stopped);
        }
        change.batch.delete::<Journal>(&Key::name(session.as_str()));
        let rows = std::mem::take(&mut lane.rows);
        for (id, row) in &rows {
            change.end_run(row.input.job().map(|turn| turn.receipt), Ending::Dropped("it was stopped".to_owned()));
            change.batch.delete::<Row>(&Key::number(*id));
            if let Some(watcher) = self.watchers.borrow_mut().remove(id) {
                watcher.tell(Event::Failed("Stopped.".to_owned()));
            }
        }
        rows.len()
    }

    pub(super) fn abandon_turns(&self) {
        for halt in self.lanes.borrow_mut().values_mut().filter_map(|lane| lane.halt.take()) {
            let _ = halt.send(Halt::Abandoned);
        }
    }

    pub(super) fn turns_running(&self) -> usize {
        self.lanes.borrow().values().filter(|lane| lane.halt.is_some()).count()
    }

    pub(super) fn unanswered(&self) -> usize {
        self.lanes.borrow().values().map(|lane| lane.rows.len()).sum()
    }
}
