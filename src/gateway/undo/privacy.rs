//! An owner's `/undo` leaves out what was done to a family member's own notes, whose names can say enough.

use super::Work;
use crate::gateway::state::State;
use crate::types::{Caller, SessionKey};
use crate::undo::{Names, Occasion};

/// So many more turns are looked at, since some may be left out.
pub fn spare_turns(state: &State) -> usize {
    if state.access.household().is_empty() { 0 } else { 20 }
}

/// Takes such names out, and says whether the work may still be shown. A member's own turn may not.
pub fn may_show(state: &State, work: &mut Work) -> bool {
    let session = match &work.files.turn.occasion {
        Occasion::Message { session, .. } => session.clone(),
        _ => SessionKey::new("main"),
    };
    let (Ok(agent), owner) = (state.agents.of(&session), state.sessions.terminal_caller()) else { return true };
    let owner = Caller { session, ..owner };
    let (readable, it, mut had_any) = (agent.tools.readable_folders(&owner), &mut work.files.summary, false);
    let changed = [&mut it.brought_back, &mut it.put_back, &mut it.removed, &mut it.folders];
    for Names { first, .. } in changed.into_iter().chain([&mut it.doubtful, &mut it.changed_since, &mut it.no_copy]) {
        had_any |= first.extract_if(.., |path| !readable.include(path)).count() > 0;
    }
    !had_any || !agent.tools.is_private_from(&owner, &owner.session)
}
