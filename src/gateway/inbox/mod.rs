//! What waits to be answered, in one lane for each session. The rows are in the store, and mirrored in memory.

mod background;
mod follow_ups;
mod gather;
mod lane;
mod row;
mod slots;
mod steering;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use tokio::sync::Notify;

pub use lane::Halt;
use lane::Lane;
pub use row::{Cause, Input, JobTurn, Journal, LostCommand, Row, Sent, with_own_channel};
pub use slots::{Pool, Slot};

use super::access::Access;
use super::agents::Agents;
use super::approvals::{ApprovalError, Approvals, Asked};
use super::db::{Db, RowId, Tx, session_key};
use super::mode::Mode;
use super::sessions::Sessions;
use super::watcher::{Event, Watcher};
use crate::store::Key;
use crate::tools::hooks;
use crate::types::{Caller, ChannelId, SessionKey};

const LANE_ROWS: usize = 50;
/// A row that was caught in this many crashes runs alone, so that one more can be blamed on it.
const SUSPECT: u8 = 2;
/// It was running alone.
const ON_TRIAL: u8 = 3;

#[derive(Debug, thiserror::Error)]
#[error(
    "Too many of your messages are waiting, so I have not taken this one. Send it again when I have answered, or send /stop."
)]
pub struct LaneFull;

/// The lane of a session's side questions.
pub fn side_lane(session: &SessionKey) -> SessionKey {
    session.and("btw")
}

pub struct Inbox {
    db: Rc<Db>,
    agents: Rc<Agents>,
    sessions: Rc<Sessions>,
    access: Rc<Access>,
    approvals: Rc<Approvals>,
    mode: Mode,
    lanes: RefCell<BTreeMap<SessionKey, Lane>>,
    /// Lanes that need a task.
    ready: RefCell<VecDeque<SessionKey>>,
    row_came: Notify,
    slots: slots::Slots,
    watchers: RefCell<BTreeMap<RowId, Watcher>>,
    commands: RefCell<Vec<background::Command>>,
    is_closed: Cell<bool>,
}

impl Inbox {
    pub fn new(
        db: &Rc<Db>,
        agents: &Rc<Agents>,
        sessions: &Rc<Sessions>,
        access: &Rc<Access>,
        approvals: &Rc<Approvals>,
        mode: Mode,
    ) -> Rc<Self> {
        Rc::new(Self {
            db: db.clone(),
            agents: agents.clone(),
            sessions: sessions.clone(),
            access: access.clone(),
            approvals: approvals.clone(),
            mode,
            lanes: RefCell::default(),
            ready: RefCell::default(),
            row_came: Notify::new(),
            slots: slots::Slots::default(),
            watchers: RefCell::default(),
            commands: RefCell::default(),
            is_closed: Cell::new(false),
        })
    }

    /// Queues the stored rows. After a crash, the first of each session is charged with it. Returns the rows that have
    /// crashed too often, and are dropped.
    pub fn restore(&self, tx: &mut Tx, rows: Vec<(Key, Row)>, crashed: bool) -> Vec<Row> {
        let mut dropped = Vec::new();
        for (key, mut row) in rows {
            let is_charged = crashed && !self.lanes.borrow().contains_key(&row.caller.session);
            if is_charged && row.crashes >= ON_TRIAL {
                tracing::error!(session = %row.caller.session, "dropped a turn that kept crashing");
                tx.delete::<Row>(&key);
                tx.delete::<Journal>(&session_key(&row.caller.session));
                dropped.push(row);
                continue;
            }
            if is_charged && row.crashes < SUSPECT {
                row.crashes += 1;
                tx.put(&key, &row);
            }
            // A command such as `status` calls no model. The terminal's next message takes these up.
            self.queue(RowId::of(&key), row, self.mode == Mode::Service);
        }
        dropped
    }

    /// Takes a person's message or a program's call, which is a cause of its own.
    pub fn submit(self: &Rc<Self>, tx: &mut Tx, caller: &Caller, input: Input) -> Result<RowId, LaneFull> {
        self.submit_as(tx, caller, input, Sent::default())
    }

    pub fn submit_as(
        self: &Rc<Self>,
        tx: &mut Tx,
        caller: &Caller,
        input: Input,
        sent: Sent,
    ) -> Result<RowId, LaneFull> {
        self.has_room(&caller.session)?;
        let (id, session) =
            (tx.new_id(), if let Input::Aside { about, .. } = &input { about } else { &caller.session });
        if *session == caller.session {
            self.sessions.note_origin(tx, caller);
        }
        let cause = Cause::Message { session: session.clone(), row: id };
        self.insert(tx, id, Row { sent, ..Row::new(caller, input, cause) });
        Ok(id)
    }

    /// Takes a row that earlier work has led to, even into a full lane.
    pub fn add(self: &Rc<Self>, tx: &mut Tx, row: Row) {
        let id = tx.new_id();
        self.insert(tx, id, row);
    }

    pub fn has_room(&self, session: &SessionKey) -> Result<(), LaneFull> {
        if self.rows_in(session) < LANE_ROWS { Ok(()) } else { Err(LaneFull) }
    }

    /// Removes the rows that `pick` chooses, and returns them. A turn that has one of them ends, with all its rows.
    /// Rows that are held, and those that commands in the background will lead to, are among them.
    pub fn stop(self: &Rc<Self>, tx: &mut Tx, pick: &dyn Fn(&Row) -> bool) -> Vec<Row> {
        let mut stopped = [self.stop_commands(tx, pick), self.drop_held(tx, pick)].concat();
        for (session, lane) in self.lanes.borrow().iter() {
            let ends_turn = lane.rows.iter().take(lane.taken.max(1)).any(|(_, row)| pick(row));
            let goes = |(place, (_, row)): &(usize, &(RowId, Row))| pick(row) || ends_turn && *place < lane.taken;
            let (ids, rows): (Vec<_>, Vec<_>) =
                lane.rows.iter().enumerate().filter(goes).map(|(_, it)| it.clone()).unzip();
            if ids.is_empty() {
                continue;
            }
            if ends_turn {
                let session = session.clone();
                tx.delete::<Journal>(&session_key(&session));
                tx.then(self, move |inbox| inbox.halt(&session, Halt::Stopped));
            }
            self.remove(tx, session, ids.clone());
            tx.then(self, move |inbox| {
                ids.iter().filter_map(|id| inbox.take_watcher(*id)).for_each(|it| it.tell(Event::Stopped))
            });
            stopped.extend(rows);
        }
        stopped
    }

    /// Puts an owner's verdict in the journal of the turn that asked. Without it, a restart would find the owner's
    /// message handled and the question still open.
    pub fn record_verdict(&self, tx: &mut Tx, asked: &Asked) -> Result<(), ApprovalError> {
        let key = session_key(&asked.caller.session);
        let journal = tx.get::<Journal>(&key).map_err(ApprovalError::Unsaved)?;
        if let Some(journal) = journal.filter(|it| it.asked.as_ref().is_some_and(|stored| stored.id == asked.id)) {
            tx.put(&key, &Journal { asked: Some(asked.clone()), ..journal });
        }
        Ok(())
    }

    pub fn watch(&self, id: RowId, watcher: Watcher) {
        self.watchers.borrow_mut().insert(id, watcher);
    }

    pub fn take_watcher(&self, id: RowId) -> Option<Watcher> {
        self.watchers.borrow_mut().remove(&id)
    }

    pub fn is_watched(&self, id: RowId) -> bool {
        self.watchers.borrow().get(&id).is_some_and(Watcher::is_there)
    }

    pub fn tell_watcher(&self, id: RowId, event: &Event) {
        self.watchers.borrow().get(&id).inspect(|watcher| watcher.tell(event.clone()));
    }

    /// With those of the turn in flight.
    pub fn rows_in(&self, session: &SessionKey) -> usize {
        self.lanes.borrow().get(session).map_or(0, |lane| lane.rows.len())
    }

    pub fn rows_of(&self, session: &SessionKey) -> Vec<(RowId, Row)> {
        self.lanes.borrow().get(session).iter().flat_map(|lane| &lane.rows).cloned().collect()
    }

    pub fn rows(&self, pick: &dyn Fn(&Row) -> bool) -> Vec<(RowId, Row)> {
        self.lanes.borrow().values().flat_map(|lane| &lane.rows).filter(|(_, row)| pick(row)).cloned().collect()
    }

    pub fn count(&self, pick: &dyn Fn(&Row) -> bool) -> usize {
        self.lanes.borrow().values().flat_map(|lane| &lane.rows).filter(|(_, row)| pick(row)).count()
    }

    /// Counts only rows that run or are next to run, and so not those that wait behind other work.
    pub fn count_heads(&self, pick: &dyn Fn(&Row) -> bool) -> usize {
        self.lanes.borrow().values().filter_map(|lane| lane.rows.front()).filter(|(_, row)| pick(row)).count()
    }

    pub fn is_busy(&self, session: &SessionKey) -> bool {
        self.lanes.borrow().get(session).is_some_and(|lane| lane.halt.is_some() || !lane.rows.is_empty())
    }

    pub fn has_turn(&self, session: &SessionKey) -> bool {
        self.with_lane(session, |lane| lane.halt.is_some()) == Some(true)
    }

    pub fn turns_running(&self) -> usize {
        self.lanes.borrow().values().filter(|lane| lane.halt.is_some()).count()
    }

    /// No new turn starts after this.
    pub fn close(&self) {
        self.is_closed.set(true);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    /// Ends the turns in flight and leaves their rows, for the next start to resume.
    pub fn abandon_turns(&self) {
        self.lanes.borrow_mut().values_mut().for_each(|lane| lane.halt(Halt::Abandoned));
    }

    fn insert(self: &Rc<Self>, tx: &mut Tx, id: RowId, row: Row) {
        tx.put(&id.key(), &row);
        tx.then(self, move |inbox| {
            if let Input::Said { text, .. } = &row.input {
                inbox.agents.run_hooks(hooks::Event::MessageIn { caller: &row.caller, text });
            }
            inbox.make_way_for(&row);
            let typed_here = row.caller.address.channel == ChannelId::Terminal && row.input.job().is_none();
            inbox.queue(id, row, inbox.mode == Mode::Service || typed_here);
        });
    }

    fn remove(self: &Rc<Self>, tx: &mut Tx, session: &SessionKey, ids: Vec<RowId>) {
        ids.iter().for_each(|id| tx.delete::<Row>(&id.key()));
        let session = session.clone();
        tx.then(self, move |inbox| inbox.with_lane(&session, |lane| lane.remove(&ids)).unwrap_or_default());
    }

    fn queue(&self, id: RowId, row: Row, runs_now: bool) {
        let (session, mut lanes) = (row.caller.session.clone(), self.lanes.borrow_mut());
        let lane = lanes.entry(session.clone()).or_default();
        lane.gathering = gather::until(&row).or(lane.gathering);
        lane.rows.push_back((id, row));
        if runs_now && !std::mem::replace(&mut lane.has_task, true) {
            self.ready.borrow_mut().push_back(session);
        }
        self.row_came.notify_waiters();
    }

    fn halt(&self, session: &SessionKey, why: Halt) {
        self.with_lane(session, |lane| lane.halt(why));
    }

    fn with_lane<T>(&self, session: &SessionKey, act: impl FnOnce(&mut Lane) -> T) -> Option<T> {
        self.lanes.borrow_mut().get_mut(session).map(act)
    }
}
