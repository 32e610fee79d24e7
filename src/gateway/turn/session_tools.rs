//! What the session tools may see and do. A session never reaches another agent's.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::context::Turn;
use crate::agent::TurnContext;
use crate::config::Visibility;
use crate::gateway::access::AccessError;
use crate::gateway::agents::AgentError;
use crate::gateway::history::{self, HistoryError};
use crate::gateway::state::State;
use crate::gateway::subagents::SubagentError;
use crate::store::StoreError;
use crate::tools::sessions::Request;
use crate::types::transcript::Role;
use crate::types::{Caller, Place, Rights, SessionKey, UnixMs, text};

const HISTORY_BYTES: usize = 32 << 10;

#[derive(Debug, thiserror::Error)]
pub enum SessionToolError {
    #[error("A scheduled job cannot start, message or end another session. Do the task yourself.")]
    InAJob,
    #[error("There is no session {0} that you can see. sessions_list shows them.")]
    Unseen(String),
    #[error("{0} is not your sub-agent.")]
    NotAChild(SessionKey),
    #[error("Only another chat or a sub-agent of your own takes messages.")]
    NoChat,
    #[error(transparent)]
    Access(#[from] AccessError),
    #[error(transparent)]
    Agent(#[from] AgentError),
    #[error(transparent)]
    Subagent(#[from] SubagentError),
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub fn serve(turn: &Turn, request: Request) -> Result<String, SessionToolError> {
    let (state, caller, cause) = (turn.state(), &turn.caller(), &turn.head().cause);
    state.access.still_admits(&turn.head().caller)?;
    // The other session would ask the owner and speak in the chat, whatever the job's own terms are.
    if request.has_effects() && turn.head().input.job().is_some() {
        return Err(SessionToolError::InAJob);
    }
    let mut tx = state.db.begin();
    let reply = match request {
        Request::Running => return Ok(state.subagents.list(&caller.session)),
        Request::List { limit } => return list(state, caller, limit),
        Request::Status => return status(state, caller),
        Request::History { target, limit, with_tools } => {
            let session = find(state, caller, target)?;
            // A command and its answer are between a person and peaclaw.
            let shows = |role| match role {
                Role::Context | Role::Command | Role::Notice | Role::Shown => false,
                role => with_tools || role != Role::Tool,
            };
            return Ok(history::newest_messages(state, &session, limit, HISTORY_BYTES, &shows)?.text);
        }
        Request::Kill { target } => {
            let reply = state.subagents.kill(&mut tx, &caller.session, target)?;
            tx.commit_or_defer();
            return Ok(reply.to_owned());
        }
        Request::Spawn(spawn) => {
            let session = state.subagents.spawn(&mut tx, caller, cause, spawn)?;
            format!("Started {session}. Its result will come as a later message, so do not wait or poll for it.")
        }
        Request::Send { target, message } | Request::Steer { target, message } => match find(state, caller, target)? {
            child if child.is_child_of(&caller.session) => {
                state.subagents.tell(&mut tx, caller, cause, &child, message)?;
                "Sent. Its result will come as a later message.".to_owned()
            }
            other if matches!(request, Request::Send { .. }) => {
                let text = format!("A message from the session {}:\n{message}", caller.session);
                state.db.provenance(&caller.session).pass_on(message, &state.db.provenance(&other));
                state.subagents.pass_on(&mut tx, &reader_of(state, caller, &other)?, cause, text)?;
                "Sent. Any answer goes to that chat, where sessions_history can read it.".to_owned()
            }
            other => return Err(SessionToolError::NotAChild(other)),
        },
    };
    tx.commit()?;
    Ok(reply)
}

fn sees(state: &State, caller: &Caller, other: &SessionKey) -> bool {
    let sees_all = state.settings().session.visibility == Visibility::Agent
        && caller.rights == Rights::Owner
        && caller.session.depth() == 0;
    let is_private = || state.agents.of(other).is_ok_and(|agent| agent.tools.is_private_from(caller, other));
    *other == caller.session
        || other.descends_from(&caller.session)
        || (sees_all && other.agent() == caller.session.agent() && !is_private())
}

/// One that is hidden is answered like one that does not exist.
fn find(state: &State, caller: &Caller, target: &str) -> Result<SessionKey, SessionToolError> {
    if let Some(child) = state.subagents.find(&caller.session, target) {
        return Ok(child);
    }
    let key = SessionKey::typed(caller.session.agent(), target);
    if sees(state, caller, &key) && state.db.last_entry(&key)?.is_some() {
        return Ok(key);
    }
    Err(SessionToolError::Unseen(text::line(target, 200)))
}

/// A turn in another chat runs with that chat's rights, and is answered there.
fn reader_of(state: &State, caller: &Caller, session: &SessionKey) -> Result<Caller, SessionToolError> {
    let origin = state.sessions.origin(session)?.filter(|_| *session != caller.session);
    let to = origin.ok_or(SessionToolError::NoChat)?;
    // It must not borrow what is granted to whoever happened to speak there first.
    Ok(if to.place == Place::Group { Caller { sender: caller.sender.clone(), ..to } } else { to })
}

fn list(state: &State, caller: &Caller, limit: usize) -> Result<String, SessionToolError> {
    let (mut found, mut list) = (BTreeSet::new(), String::new());
    for key in state.db.sessions()?.into_iter().filter(|key| sees(state, caller, key)) {
        found.extend(state.db.last_entry(&key)?.map(|(_, at)| (at, key)));
    }
    for (at, key) in found.iter().rev().take(limit) {
        let _ = writeln!(list, "{key}, last used {}", at.display(&state.settings().timezone));
    }
    Ok(list + &state.subagents.list(&caller.session))
}

fn status(state: &State, caller: &Caller) -> Result<String, SessionToolError> {
    let session = &caller.session;
    let model = state.agents.of(session)?.model_for(&state.db.choice(session)?, caller);
    let spend = state.budget.standing().ok().filter(|_| caller.rights == crate::types::Rights::Owner);
    let spend = spend.map(|standing| format!("Spend, as /budget shows it: {standing}\n")).unwrap_or_default();
    Ok(format!(
        "Time: {}\nSession: {session}\nModel: {}\nQueue mode: {}\n{spend}{}",
        UnixMs::now().display(&state.settings().timezone),
        model.map(|model| model.to_string()).unwrap_or_default(),
        state.sessions.queue_mode(session),
        state.subagents.list(session)
    ))
}
