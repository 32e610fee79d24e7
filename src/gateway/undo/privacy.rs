//! An owner's `/undo` leaves out what was done to a family member's own notes, whose names can say enough.

use super::Work;
use crate::gateway::state::State;
use crate::types::{Caller, MAIN_AGENT, SessionKey};
use crate::undo::{Names, Notice, Occasion};

/// So many more turns are looked at, since some may be left out.
pub fn spare_turns(state: &State) -> usize {
    if state.access.household().is_empty() { 0 } else { 20 }
}

/// Takes such names out, and says whether the work may still be shown. A member's own turn or tidying may not.
pub fn may_show(state: &State, work: &mut Work) -> bool {
    let it = &mut work.files.summary;
    let changed = [&mut it.brought_back, &mut it.put_back, &mut it.removed, &mut it.folders];
    let left = [&mut it.doubtful, &mut it.changed_since, &mut it.no_copy];
    if !take_out(state, &mut changed.into_iter().chain(left)) {
        return true;
    }
    match &work.files.turn.occasion {
        Occasion::Message { session, .. } => {
            let owner = Caller { session: session.clone(), ..state.sessions.terminal_caller() };
            !state.agents.of(session).is_ok_and(|agent| agent.tools.is_private_from(&owner, session))
        }
        occasion => !matches!(occasion, Occasion::Tidying),
    }
}

pub fn leave_out_names(state: &State, notice: &mut Notice) {
    if let Notice::TooLarge(names) | Notice::NoRoom(names) = notice {
        take_out(state, &mut std::iter::once(names));
    }
}

/// Says whether there were any. A folder's name has its agent's in it, so it does not matter whose workspace this is.
fn take_out(state: &State, lists: &mut dyn Iterator<Item = &mut Names>) -> bool {
    let (settings, mut readable, mut had_any) = (state.settings(), Vec::new(), false);
    let Ok(main) = state.agents.of(&SessionKey::of(MAIN_AGENT, "main")) else { return false };
    for agent in [MAIN_AGENT].into_iter().chain(settings.agents.others()) {
        let owner = Caller { session: SessionKey::of(agent, "main"), ..state.sessions.terminal_caller() };
        readable.push(main.tools.readable_folders(&owner));
    }
    for Names { first, .. } in lists {
        had_any |= first.extract_if(.., |path| !readable.iter().all(|folders| folders.include(path))).count() > 0;
    }
    had_any
}
