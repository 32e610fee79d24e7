//! Taking back what turns did to a workspace.
//!
//! A copy of every file is kept where no command can reach it. The workspace is compared with the copies before and after
//! each call that could change it, so a shell command's work is caught just as that of the `edit` tool is.

mod activity;
pub mod diff;
mod edits;
mod keeper;
mod ledger;
mod line_writers;
mod look;
mod losses;
mod memory_edits;
mod plan;
mod recording;
mod records;
mod restore;
mod step;
#[cfg(test)]
mod tests;
mod writers;

use std::cell::{OnceCell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use jiff::tz::TimeZone;
use tokio::sync::{Mutex, OwnedMutexGuard, mpsc, oneshot};

use crate::config::Settings;
use crate::host::task;
use crate::store::Store;
use crate::types::SessionKey;
use crate::workspace::{TreePath, Workspace};
use activity::Activity;
pub use edits::EditsRequest;
use keeper::Keeper;
pub use keeper::{Undoable, Undone};
pub use ledger::{Erasure, LARGEST_FILE};
use line_writers::LineWriters;
pub use losses::Loss;
pub use plan::Summary;
pub use recording::{Recording, interrupted_agents};
pub use restore::Doubtful;
pub use step::{Author, Names, Occasion, Turn, TurnId, is_memory};
pub use writers::Scope;

const FOLDER: &str = "undo";
const MEMORY_EDITS: &str = "memory-edits";

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error("there is no such edit; /memory lists them")]
    NoSuchEdit,
    #[error("edit {0} has been undone already")]
    AlreadyUndone(u64),
    #[error("{0} was too large to keep a copy of")]
    NoCopy(String),
    #[error("{0} has changed in the same place since; undo its later edits first")]
    ChangedSince(String),
    #[error("the workspace is still being copied, so that changes to it can be undone")]
    TimedOut,
    #[error(transparent)]
    Disk(#[from] io::Error),
}

/// What the owners should hear.
pub enum Notice {
    Deleted(Loss),
    TooLarge(Names),
    NoRoom(Names),
    Failing(io::Error),
    /// The list of the copies was damaged, and has been made again.
    Rebuilt,
    /// The record of some turn cannot be read, and it is not known which.
    TurnLost,
}

/// Each notice comes with a sender, to be dropped once it is on its way. The call that caused it waits for that.
pub type Notices = mpsc::UnboundedSender<(Notice, oneshot::Sender<()>)>;

type Work<T> = Box<dyn FnOnce(&mut Keeper, &Workspace) -> T + Send>;

/// For one agent's workspace. Nothing is held in memory between two calls.
pub struct Undo {
    agent: String,
    workspace: Rc<Workspace>,
    store: Store,
    /// Held by the thread that works, even after its caller has gone. So a hung drive takes one thread.
    keeper: Arc<Mutex<Keeper>>,
    notices: OnceCell<Notices>,
    /// The calls whose turns have not ended.
    attended: RefCell<Vec<(SessionKey, Weak<std::sync::Mutex<Activity>>)>>,
}

impl Undo {
    pub fn new(settings: &Settings, workspace: Rc<Workspace>, store: Store) -> Self {
        let has_granted_folders = !settings.exec.sandbox.writable.is_empty();
        let keeper = Keeper::new(settings.agent_dir(FOLDER), settings.agent_dir(MEMORY_EDITS), has_granted_folders);
        let (agent, keeper) = (settings.agent_id.clone(), Arc::new(Mutex::new(keeper)));
        Self { agent, workspace, store, keeper, notices: OnceCell::new(), attended: RefCell::default() }
    }

    /// Whether any copies have been kept for the agent whose settings these are.
    pub fn has_copies(settings: &Settings) -> bool {
        [FOLDER, MEMORY_EDITS].iter().any(|name| settings.agent_dir(name).exists())
    }

    pub fn report_to(&self, notices: Notices) {
        self.notices.set(notices).ok();
    }

    /// The newest turns that have left anything to take back, newest first.
    pub async fn turns(&self, most: usize) -> io::Result<Vec<Undoable>> {
        self.run(Box::new(move |keeper, workspace| keeper.turns(workspace, None, most))).await?
    }

    pub async fn turn(&self, id: TurnId) -> io::Result<Option<Undoable>> {
        Ok(self.run(Box::new(move |keeper, workspace| keeper.turns(workspace, Some(id), 1))).await??.pop())
    }

    /// Doing it again changes nothing more. `None` if no such turn is kept here.
    pub async fn undo(&self, id: TurnId, doubtful: Doubtful) -> io::Result<Option<Undone>> {
        self.run(Box::new(move |keeper, workspace| keeper.undo_turn(workspace, id, doubtful))).await?
    }

    pub async fn edits(&self, request: EditsRequest, zone: TimeZone) -> Result<String, UndoError> {
        self.run(Box::new(move |keeper, workspace| keeper.edits(workspace, request, &zone))).await?
    }

    /// The files themselves must have lost the words already.
    pub async fn erase(&self, erasure: Erasure) -> io::Result<()> {
        self.run(Box::new(move |keeper, workspace| keeper.erase(workspace, &erasure))).await?
    }

    pub async fn writers_of(&self, path: TreePath) -> io::Result<LineWriters> {
        self.run(Box::new(move |keeper, workspace| keeper.writers_of(workspace, path))).await?
    }

    async fn run<T: Send + 'static>(&self, work: Work<T>) -> io::Result<T> {
        self.run_with(self.keeper.clone().lock_owned().await, work).await
    }

    async fn run_with<T: Send + 'static>(&self, mut keeper: OwnedMutexGuard<Keeper>, work: Work<T>) -> io::Result<T> {
        let (notices, workspace) = (self.notices.get().cloned(), self.workspace.try_clone()?);
        task::blocking(move || {
            let outcome = work(&mut keeper, &workspace);
            for notice in std::mem::take(&mut keeper.notices) {
                let Some(notices) = &notices else { break };
                let (receipt, is_told) = oneshot::channel();
                notices.send((notice, receipt)).ok();
                is_told.blocking_recv().ok();
            }
            outcome
        })
        .await
    }
}
