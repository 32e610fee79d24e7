//! The work on the ledger. It blocks, and one piece runs at a time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use jiff::tz::TimeZone;

use super::edits::{self, EditsRequest};
use super::ledger::{Erasure, Ledger};
use super::line_writers::LineWriters;
use super::look::Stamps;
use super::losses::Losses;
use super::plan::{Plan, Summary, Undoings};
use super::restore::{Doubtful, restore};
use super::step::{Author, Selection, Time, Turn, TurnId};
use super::writers::{Scope, Watch, Writer, Writers};
use super::{Notice, UndoError, look, memory_edits};
use crate::types::{UnixMs, locked};
use crate::workspace::{TreePath, Workspace};

/// A turn that changed files, and what undoing it would do.
pub struct Undoable {
    pub turn: Turn,
    /// When it began to make changes.
    pub at: UnixMs,
    pub summary: Summary,
    pub is_undone: bool,
    pub is_running: bool,
}

/// What an undoing did, and its own id if it changed anything.
#[derive(Default)]
pub struct Undone {
    pub summary: Summary,
    pub id: Option<TurnId>,
}

pub struct Keeper {
    folder: PathBuf,
    memory_edits: PathBuf,
    writers: Writers,
    losses: Losses,
    /// When the owners last heard of a trouble that is likely to last.
    complained: Option<Instant>,
    /// The newest unreadable step that they have heard of.
    lost_step: Option<u64>,
    pub notices: Vec<Notice>,
}

impl Keeper {
    pub fn new(folder: PathBuf, memory_edits: PathBuf, has_granted_folders: bool) -> Self {
        let (losses, complained, lost_step, notices) = Default::default();
        let writers = Writers { has_granted_folders, ..Writers::default() };
        Self { folder, memory_edits, writers, losses, complained, lost_step, notices }
    }

    /// A failure must not stop a call, which may be the one that frees the disk.
    pub fn begin(&mut self, workspace: &Workspace, mut writer: Writer) {
        if !self.look_or_complain(workspace, &writer.scope) {
            writer.watch = Watch::Late;
        }
        self.writers.add(writer);
    }

    pub fn end(&mut self, workspace: &Workspace, writer: &Writer) {
        let is_it = |other: &Writer| Arc::ptr_eq(&other.activity, &writer.activity);
        if self.writers.list.iter().any(is_it) && self.look_or_complain(workspace, &writer.scope) {
            self.writers.list.retain(|other| !is_it(other));
        }
        self.writers.list.iter_mut().filter(|other| is_it(other)).for_each(|writer| writer.watch = Watch::Lost);
    }

    /// For the calls that the last run did not see the end of.
    pub fn recover(&mut self, workspace: &Workspace, lost: Vec<Writer>) {
        lost.into_iter().for_each(|writer| self.writers.add(writer));
        self.look_or_complain(workspace, &Scope::Anywhere);
    }

    /// The newest turns that have left anything to take back, or the one that is asked for.
    pub fn turns(&mut self, workspace: &Workspace, only: Option<TurnId>, most: usize) -> io::Result<Vec<Undoable>> {
        let mut turns = Vec::new();
        let ledger = self.look(workspace, &Scope::Anywhere, Stamps::IfWorthIt)?;
        if let lost @ Some(_) = ledger.newest_lost_step()
            && std::mem::replace(&mut self.lost_step, lost) != lost
        {
            self.notices.push(Notice::TurnLost);
        }
        for Begun { turn, at, is_undone, .. } in last_begun_first(&ledger) {
            if turns.len() < most
                && only.is_none_or(|id| id == turn.id)
                && let Some(plan) = Plan::of(&ledger, Selection::Turn(turn.id))?
            {
                let summary = plan.summary()?;
                if only.is_some() || !summary.is_empty() {
                    let is_running = self.writers.list.iter().any(|it| it.author.turn() == Some(turn.id));
                    turns.push(Undoable { turn, at, summary, is_undone, is_running });
                }
            }
        }
        Ok(turns)
    }

    /// `None` if no such turn is kept here.
    pub fn undo_turn(&mut self, workspace: &Workspace, id: TurnId, doubtful: Doubtful) -> io::Result<Option<Undone>> {
        let ledger = self.look(workspace, &Scope::Anywhere, Stamps::Always)?;
        self.undo(&ledger, Selection::Turn(id), doubtful)
    }

    pub fn edits(
        &mut self,
        workspace: &Workspace,
        request: EditsRequest,
        zone: &TimeZone,
    ) -> Result<String, UndoError> {
        let ledger = self.look(workspace, &Scope::Anywhere, Stamps::Always)?;
        match request {
            EditsRequest::List => Ok(edits::list(&ledger, zone)),
            EditsRequest::Show(number) => edits::show(&ledger, number, zone),
            EditsRequest::Undo(number) => {
                let files = edits::check(&ledger, number)?;
                let undone = self.undo(&ledger, Selection::Edit(number), Doubtful::Undo)?;
                let summary = undone.ok_or(UndoError::NoSuchEdit)?.summary;
                edits::refuse_what_is_left(&summary)?;
                summary.failure.map_or(Ok(format!("Undid edit {number} in {files}.")), |error| Err(error.into()))
            }
        }
    }

    pub fn erase(&mut self, workspace: &Workspace, erasure: &Erasure) -> io::Result<()> {
        self.look(workspace, &Scope::Anywhere, Stamps::IfWorthIt)?.erase(erasure)?;
        if (erasure.covers)("MEMORY.md") { memory_edits::erase(&self.memory_edits, &erasure.phrases) } else { Ok(()) }
    }

    pub fn writers_of(&mut self, workspace: &Workspace, path: TreePath) -> io::Result<LineWriters> {
        Ok(LineWriters::of(&self.look(workspace, &Scope::Paths(vec![path.clone()]), Stamps::IfWorthIt)?, &path))
    }

    fn undo(&mut self, ledger: &Ledger, of: Selection, doubtful: Doubtful) -> io::Result<Option<Undone>> {
        let Some(plan) = Plan::of(ledger, of)? else { return Ok(None) };
        let (was_undone, restored) = (plan.was_undone(), restore(ledger, plan, doubtful));
        if was_undone && restored.as_ref().is_ok_and(|summary| !summary.changes_anything()) {
            return Ok(Some(Undone { summary: restored?, id: None }));
        }
        let (id, activity) = (TurnId::random(), Arc::default());
        let writer = Writer { author: Author::Undo { id, of }, scope: Scope::Anywhere, activity, watch: Watch::Whole };
        self.writers.add(writer.clone());
        self.end(ledger.workspace, &writer);
        restored.map(|summary| Some(Undone { id: summary.changes_anything().then_some(id), summary }))
    }

    fn look_or_complain(&mut self, workspace: &Workspace, scope: &Scope) -> bool {
        let Err(error) = self.look(workspace, scope, Stamps::IfWorthIt).map(drop) else { return true };
        tracing::warn!(%error, "could not record the workspace's changes");
        self.complain(Notice::Failing(error));
        false
    }

    fn complain(&mut self, notice: Notice) {
        if self.complained.is_none_or(|at| at.elapsed() > Time::DAY) {
            self.complained = Some(Instant::now());
            self.notices.push(notice);
        }
    }

    /// Brings the ledger up to date. A damaged head or index is made again.
    fn look<'a>(&mut self, workspace: &'a Workspace, scope: &Scope, stamps: Stamps) -> io::Result<Ledger<'a>> {
        let is_lost = |writer: &Writer| writer.watch == Watch::Lost;
        let scope = if self.writers.list.iter().any(is_lost) { &Scope::Anywhere } else { scope };
        self.writers.list.iter().for_each(|writer| locked(&writer.activity).sample());
        let start = UnixMs::now();
        let ledger = match self.look_once(workspace, scope, stamps) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                self.rebuild(workspace)?;
                self.notices.push(Notice::Rebuilt);
                self.look_once(workspace, scope, stamps)
            }
            outcome => outcome,
        }?;
        if scope.is_anywhere() {
            self.writers.surveyed = start;
            self.writers.list.retain(|writer| !is_lost(writer));
        }
        Ok(ledger)
    }

    fn rebuild(&mut self, workspace: &Workspace) -> io::Result<()> {
        // Every file is about to look new, which only a command is never blamed for.
        self.writers.list.retain(|writer| matches!(writer.author, Author::Tool { .. }) && writer.scope.is_anywhere());
        Ledger::rebuild(&self.folder, workspace, UnixMs::now())
    }

    fn look_once<'a>(&mut self, workspace: &'a Workspace, scope: &Scope, stamps: Stamps) -> io::Result<Ledger<'a>> {
        // Steps with no head may also be those of a taking over that was cut off, which begins again.
        if !Ledger::exists(&self.folder) && !self.memory_edits.exists() && Ledger::has_steps(&self.folder) {
            self.rebuild(workspace)?;
        }
        let mut ledger = Ledger::open(&self.folder, workspace, UnixMs::now())?;
        if !Ledger::exists(&self.folder) {
            memory_edits::take_over(&mut ledger, &self.memory_edits)?;
        }
        memory_edits::remove_if_old(&ledger, &self.memory_edits);
        let found = look::look(&mut ledger, scope, stamps, &self.writers, &mut self.losses);
        self.notices.extend(self.losses.take_news().into_iter().map(Notice::Deleted));
        let look::Unkept { too_large, others } = found?;
        self.notices.extend((too_large.count > 0).then_some(Notice::TooLarge(too_large)));
        if others.count > 0 {
            self.complain(Notice::NoRoom(others));
        }
        Ok(ledger)
    }
}

struct Begun {
    turn: Turn,
    at: UnixMs,
    /// The first step that it was at work in, and its place among that step's authors. No clock can upset this order.
    rank: (u64, usize),
    is_undone: bool,
}

/// A command that goes on writing in the background does not make its turn any newer.
fn last_begun_first(ledger: &Ledger) -> Vec<Begun> {
    let (mut turns, mut undoings) = (BTreeMap::<TurnId, Begun>::new(), Undoings::default());
    for (step, _) in ledger.steps_newest_first() {
        for (place, author) in step.authors.iter().enumerate().rev() {
            let Author::Tool { turn, began, .. } = author else { continue };
            let (at, rank) = (*began, (step.number, place));
            if let Some(begun) = turns.get_mut(&turn.id) {
                (begun.at, begun.rank) = (at, rank);
            } else if step.involved().any(|(_, author)| author.turn() == Some(turn.id)) {
                let is_undone = undoings.has(Selection::Turn(turn.id));
                turns.insert(turn.id, Begun { turn: turn.clone(), at, rank, is_undone });
            }
        }
        undoings.pass(&step);
    }
    let mut turns: Vec<_> = turns.into_values().collect();
    turns.sort_unstable_by_key(|begun| Reverse(begun.rank));
    turns
}
