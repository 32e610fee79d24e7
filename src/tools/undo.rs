//! `undo`, and the record of what each call does to the workspace.

use std::cell::RefCell;

use super::{Call, Failure, Plan, Tool, ToolRequest};
use crate::types::UnixMs;
use crate::types::arguments::arguments;
use crate::undo::{Author, Recording, Scope};
use crate::workspace::TreePath;

pub const TOOLS: &[Tool] = &[Tool::new::<OfferUndo>(
    "undo",
    "Show the owner a button that takes back your last turn's changes to files or deleted jobs, or an earlier turn's.",
)];

arguments! {
    struct OfferUndo {}
}

impl ToolRequest for OfferUndo {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        Ok(Plan::look(async { Ok(call.host.offer_undo().await?) }))
    }
}

/// One call's changes to the workspace. Its plan says where to expect them, and the gate has them recorded.
#[derive(Default)]
pub struct Changes {
    scope: RefCell<Option<Scope>>,
    recording: RefCell<Option<Recording>>,
}

impl Changes {
    pub fn expect_anywhere(&self) {
        self.scope.replace(Some(Scope::Anywhere));
    }

    pub fn expect_at(&self, paths: Vec<TreePath>) {
        if let Scope::Paths(all) = self.scope.borrow_mut().get_or_insert(Scope::Paths(Vec::new())) {
            all.extend(paths);
        }
    }

    /// Names the process that the call's command runs under.
    pub fn follow(&self, supervisor: Option<u32>) {
        self.recording.borrow().iter().for_each(|recording| recording.follow(supervisor));
    }

    /// For a command, which may outlast its call.
    pub fn take_recording(&self) -> Option<Recording> {
        self.recording.take()
    }

    pub async fn finish(&self) {
        if let Some(recording) = self.take_recording() {
            recording.finish().await;
        }
    }
}

/// Marks the call as started, and has copies kept of all that it could change.
pub async fn start(call: &Call<'_>) -> Result<(), Failure> {
    let recording = call.changes.scope.take().and_then(|scope| {
        let author = Author::Tool { name: call.name.to_owned(), turn: call.host.turn()?, began: UnixMs::now() };
        Some(call.tools.undo.record(author, scope))
    });
    call.host.starting().await.map_err(|cause| format!("It was not started: {cause}"))?;
    if let Some(recording) = &recording {
        recording.belongs_to(&call.caller.session);
        recording.begin().await.map_err(|cause| format!("It was not started: {cause}. Try again later."))?;
    }
    call.changes.recording.replace(recording);
    Ok(())
}
