//! One session's rows, and how they become turns: one after another, and several to a turn where that is allowed.

use std::collections::VecDeque;
use std::rc::Rc;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Inbox, Input, Journal, ON_TRIAL, Pool, Row, SUSPECT, Slot, gather};
use crate::agent::Agent;
use crate::config::QueueMode;
use crate::gateway::db::{RowId, Tx, session_key};
use crate::types::SessionKey;

/// Messages are collected into one turn up to this size.
const COLLECT_BYTES: usize = 32 << 10;

/// How a turn in flight is told to end.
#[derive(Clone, Copy)]
pub enum Halt {
    /// By `/stop`: its rows are gone.
    Stopped,
    /// By a newer message, which the model gets after whatever this turn has done.
    Interrupted,
    /// The same, while the turn waited for an approval.
    Withdrawn,
    /// The process is ending, and the next one resumes the turn.
    Abandoned,
}

#[derive(Default)]
pub(super) struct Lane {
    pub rows: VecDeque<(RowId, Row)>,
    /// How many of the first rows the turn in flight has. They stay until it ends.
    pub taken: usize,
    /// How often more rows have joined that turn.
    pub joins: u8,
    pub has_task: bool,
    /// No turn starts before this, while more of one message may come.
    pub gathering: Option<Instant>,
    /// Whether the rows that wait share a turn in any queue mode.
    pub has_burst: bool,
    pub halt: Option<oneshot::Sender<Halt>>,
    /// The ids of the questions that its present tool call has asked.
    questions: Vec<String>,
}

impl Lane {
    pub fn halt(&mut self, why: Halt) {
        self.halt.take().map(|halt| halt.send(why));
    }

    pub fn remove(&mut self, ids: &[RowId]) {
        self.taken -= self.rows.iter().take(self.taken).filter(|(id, _)| ids.contains(id)).count();
        self.rows.retain(|(id, _)| !ids.contains(id));
    }

    /// The first rows that may share a turn. Those with another sender or address wait, since rights and policy follow
    /// the sender. Each watcher waits for an answer of its own.
    pub fn sharing(&self, room: usize) -> impl Iterator<Item = &(RowId, Row)> {
        let head = self.rows.front().map(|(_, head)| head);
        let (head, mut bytes) = (head.filter(|it| it.crashes < SUSPECT && it.caller.address.channel.is_chat()), 0);
        self.rows.iter().take_while(move |(_, row)| {
            bytes += row.input.words().map_or(COLLECT_BYTES, str::len);
            head.is_some_and(|head| row.caller == head.caller && row.cause.session() == head.cause.session())
                && bytes < room
        })
    }
}

type TurnRows = Vec<(RowId, Row)>;

impl Inbox {
    /// A lane that has rows and no task. It is the caller's until `release_lane`.
    pub async fn next_lane(&self) -> SessionKey {
        loop {
            if let Some(session) = self.ready.borrow_mut().pop_front() {
                return session;
            }
            self.row_came.notified().await;
        }
    }

    pub fn release_lane(&self, session: &SessionKey) {
        self.lanes.borrow_mut().remove(session);
    }

    /// Waits until the lane's next turn may start. `None` if it has no rows.
    pub async fn wait_for_turn(&self, session: &SessionKey) -> Option<Slot> {
        loop {
            let is_suspect = self.with_lane(session, |lane| Some(lane.rows.front()?.1.crashes >= SUSPECT))??;
            let slot = if is_suspect { self.slots.take_all().await } else { self.wait_for_slot(session).await };
            let Some(until) = self.gathers_until(session) else { return Some(slot) };
            drop(slot);
            tokio::time::sleep_until(until).await;
        }
    }

    pub async fn wait_for_slot(&self, session: &SessionKey) -> Slot {
        // That of its most urgent row, so that nobody's message waits for a slot behind unattended work.
        let is_owner = |row: &Row| self.access.is_owner(row.caller.address.channel, &row.caller.sender.id);
        let most_urgent = |lane: &mut Lane| lane.rows.iter().map(|(_, row)| Pool::of(row, is_owner)).min();
        let pool = || self.with_lane(session, most_urgent).flatten().unwrap_or(Pool::News);
        loop {
            let asked = pool();
            let outranked = async {
                while pool() == asked {
                    self.row_came.notified().await;
                }
            };
            tokio::select! {
                biased;
                slot = self.slots.take(asked) => return slot,
                () = outranked => {}
            }
        }
    }

    /// A resumed turn has the rows that it began with, and a new one collects. `None` if the lane is empty.
    pub fn begin_turn(
        &self,
        session: &SessionKey,
        journal: Option<&Journal>,
    ) -> Option<(TurnRows, oneshot::Receiver<Halt>)> {
        let (room, mode) = (self.room_to_collect(session), self.sessions.queue_mode(session));
        let mut lanes = self.lanes.borrow_mut();
        let lane = lanes.get_mut(session).filter(|lane| !lane.rows.is_empty())?;
        let begun = lane.rows.iter().take_while(|(id, _)| journal.is_some_and(|it| it.rows.contains(id))).count();
        let collects = begun == 0 && (std::mem::take(&mut lane.has_burst) || mode != QueueMode::Followup);
        lane.taken = if collects { lane.sharing(room).count() } else { begun }.max(1);
        let mut rows: Vec<_> = lane.rows.iter().take(lane.taken).cloned().collect();
        if let Some(cause) = (rows.len() > 1).then(|| self.shared_cause(&rows)).flatten() {
            rows[0].1.cause = cause;
        }
        lane.rows.iter_mut().take(lane.taken).for_each(|(_, row)| gather::close(row));
        let (halt, halted) = oneshot::channel();
        lane.halt = Some(halt);
        Some((rows, halted))
    }

    /// A suspect's last chance is stored before it is taken.
    pub async fn note_last_chance(&self, id: RowId, row: &Row) {
        if row.crashes == SUSPECT {
            self.db.commit_patiently(&|tx| tx.put(&id.key(), &Row { crashes: ON_TRIAL, ..row.clone() })).await;
        }
    }

    /// Notes that the turn in flight waits for this question. False if someone else's message waits behind that turn,
    /// which then gives way.
    pub fn await_approval(&self, session: &SessionKey, question: &str) -> bool {
        let wait = |lane: &mut Lane| {
            lane.questions.push(question.to_owned());
            let mut later = lane.rows.iter().skip(lane.taken).map(|(_, row)| row);
            let sender = lane.rows.front().map(|(_, head)| &head.caller.sender.id);
            let holds_up_another = later.any(|row| row.wants_answer() && Some(&row.caller.sender.id) != sender);
            !(holds_up_another && self.withdraw_questions(lane))
        };
        self.with_lane(session, wait).unwrap_or(true)
    }

    /// A command that goes on in the background keeps its questions, but holds up nobody.
    pub fn end_call(&self, session: &SessionKey) {
        self.with_lane(session, |lane| lane.questions.clear());
    }

    /// Whether rows wait behind the turn in flight.
    pub fn has_more(&self, session: &SessionKey) -> bool {
        self.with_lane(session, |lane| lane.rows.len() > lane.taken) == Some(true)
    }

    /// Ends the turn, if it is waiting for an answer.
    fn withdraw_questions(&self, lane: &mut Lane) -> bool {
        let was_waiting = self.approvals.withdraw(&lane.questions);
        if was_waiting {
            lane.halt(Halt::Withdrawn);
        }
        was_waiting
    }

    /// Removes a turn's rows and its journal.
    pub fn finish(self: &Rc<Self>, tx: &mut Tx, session: &SessionKey, rows: Vec<RowId>) {
        tx.delete::<Journal>(&session_key(session));
        self.remove(tx, session, rows);
    }

    pub fn end_turn(&self, session: &SessionKey) {
        self.with_lane(session, |lane| (lane.halt, lane.taken, lane.joins, lane.questions) = (None, 0, 0, Vec::new()));
    }

    /// Ends the turn in flight for a newer message: if it is only waiting for an approval, or if the queue mode says so
    /// and both are one person's.
    pub(super) fn make_way_for(&self, newer: &Row) {
        let session = &newer.caller.session;
        let is_theirs = |row: &Row| matches!(row.input, Input::Said { .. }) && row.caller == newer.caller;
        self.with_lane(session, |lane| {
            if !(newer.wants_answer() && self.withdraw_questions(lane))
                && is_theirs(newer)
                && lane.rows.front().is_some_and(|(_, head)| is_theirs(head))
                && self.sessions.queue_mode(session) == QueueMode::Interrupt
            {
                lane.halt(Halt::Interrupted);
            }
        });
    }

    /// How many bytes of messages may share a turn: about a quarter of a small window.
    pub(super) fn room_to_collect(&self, session: &SessionKey) -> usize {
        let window = |agent: Rc<Agent>| Some(agent.models.window(agent.settings.get().agent.model.as_ref()?) as usize);
        self.agents.of(session).ok().and_then(window).map_or(COLLECT_BYTES, |tokens| tokens.min(COLLECT_BYTES))
    }
}
