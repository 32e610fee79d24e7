//! The terminal as a place to talk. Whoever can reach the control socket is an owner.

use std::rc::Rc;

use super::agents::AgentError;
use super::commands::{self, Reply, Urgency};
use super::db::Tx;
use super::delivery;
use super::inbox::Input;
use super::message::plain_text;
use super::scheduler::Ending;
use super::state::State;
use super::watcher::{Event, Watcher};
use crate::store::StoreError;
use crate::types::{Caller, Place, Rights, SessionKey, SessionKind, text};

#[derive(Debug, thiserror::Error)]
pub enum TerminalError {
    #[error("{0} is not an owner's private conversation. `peaclaw sessions show` reads any.")]
    NotPrivate(SessionKey),
    #[error(transparent)]
    Agent(#[from] AgentError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What an owner says is shown to the model ever after, so the terminal stays out of where guests speak.
pub fn caller_in(state: &State, name: &str) -> Result<Caller, TerminalError> {
    let usual = state.sessions.terminal_caller();
    let session = match name.contains(':') {
        true => SessionKey::new(name),
        false if name == "main" => usual.session.clone(),
        false => SessionKey::of(usual.session.agent(), &format!("terminal:{}", text::line(name, 64))),
    };
    let is_terminals = session == usual.session || session.kind() == SessionKind::Terminal;
    let is_owners = |last: Caller| (last.rights, last.place) == (Rights::Owner, Place::Private);
    state.agents.of(&session)?;
    if is_terminals || session.depth() == 0 && state.sessions.origin(&session)?.is_some_and(is_owners) {
        return Ok(Caller { session, ..usual });
    }
    Err(TerminalError::NotPrivate(session))
}

/// The keys of the sessions that the terminal may talk in, a line each.
pub fn own_sessions(state: &State) -> Result<String, StoreError> {
    let (usual, mut keys) = (state.sessions.terminal_caller().session, state.db.sessions()?);
    keys.retain(|key| *key != usual && caller_in(state, key.as_str()).is_ok());
    Ok([usual].iter().chain(&keys).map(SessionKey::as_str).collect::<Vec<_>>().join("\n"))
}

/// Takes a message, slash command or `!command`, after showing what was said while nobody listened.
pub fn talk(state: &Rc<State>, caller: &Caller, text: &str, watcher: Watcher) {
    for (id, missed) in state.outbox.rows(&|_, row| row.to.channel.is_console()) {
        watcher.tell(Event::Note(format!("Earlier: {}", plain_text(&missed.message))));
        state.db.defer(|tx| delivery::close(state, tx, id, &missed, Ending::Delivered));
    }
    let mut tx = state.db.begin();
    let taken = commands::run(state, &mut tx, caller, text, None).unwrap_or_else(|| {
        let input =
            text.trim().strip_prefix('!').map_or_else(|| Input::said(text), |line| Input::Shell(line.to_owned()));
        (commands::queue(state, &mut tx, caller, input), Urgency::CanWait)
    });
    commit_watched(state, tx, taken, watcher);
}

/// `watcher` follows the row that was queued, or else is told the reply.
pub fn commit_watched(state: &State, mut tx: Tx, (reply, urgency): (Reply, Urgency), watcher: Watcher) {
    match tx.commit() {
        Err(error) if urgency == Urgency::CanWait => return watcher.tell(Event::Failed(error.to_string())),
        Err(_) => tx.defer(),
        Ok(()) => {}
    }
    match reply {
        Reply::Queued(row) => state.inbox.watch(row, watcher),
        Reply::Say(message) => watcher.tell(Event::Answer(message.text_with_details())),
        Reply::Later => watcher.tell(Event::Answer(String::new())),
    }
}
