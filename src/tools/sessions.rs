//! Sub-agents and other sessions. The gateway keeps them, and decides who sees which.

use std::time::Duration;

use super::{Call, Failure, Plan, Tool, ToolRequest};
use crate::types::arguments::{ArgumentError, Expected, arguments, choices, given};

pub(super) const TOOLS: &[Tool] = &[
    Tool::new::<SpawnSubagent>(
        "sessions_spawn",
        "Give a long task to a background sub-agent, which sees only task. Its result comes as a later message.",
    ),
    Tool::new::<Subagents>("subagents", "List running sub-agents, or kill one."),
    Tool::new::<List>("sessions_list", "List sessions."),
    Tool::new::<History>("sessions_history", "Read a session."),
    Tool::new::<SendMessage>("sessions_send", "Message a sub-agent or session."),
    Tool::new::<Status>("session_status", "Time, model and session."),
];

const MESSAGE_BYTES: usize = 32 << 10;

/// A target is a session's key, or the label of a running sub-agent.
#[derive(Clone, Copy)]
pub enum Request<'a> {
    Spawn(Spawn<'a>),
    Running,
    Kill {
        target: &'a str,
    },
    Send {
        target: &'a str,
        message: &'a str,
    },
    /// As `Send`, but only to a sub-agent of the caller.
    Steer {
        target: &'a str,
        message: &'a str,
    },
    List {
        limit: usize,
    },
    History {
        target: &'a str,
        limit: usize,
        with_tools: bool,
    },
    Status,
}

impl Request<'_> {
    pub fn has_effects(self) -> bool {
        matches!(self, Self::Spawn(_) | Self::Kill { .. } | Self::Send { .. } | Self::Steer { .. })
    }
}

#[derive(Clone, Copy)]
pub struct Spawn<'a> {
    pub task: &'a str,
    pub label: Option<&'a str>,
    pub model: Option<&'a str>,
    pub timeout: Option<Duration>,
}

arguments! {
    struct SpawnSubagent { task: String, label: Option<String> } rare {
        agent_id: Option<String>,
        model: Option<String>,
        run_timeout_seconds | timeout_seconds: Option<u64>,
    }
}

impl ToolRequest for SpawnSubagent {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        if given(&self.agent_id).is_some_and(|id| !id.eq_ignore_ascii_case(call.caller.session.agent())) {
            return Err(Failure::refused("agents", "a sub-agent belongs to its maker's agent. Leave `agentId` out."));
        }
        let task = message("task", &self.task)?;
        let timeout = self.run_timeout_seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
        Ok(Plan::change(async move {
            let model = given(&self.model).filter(|model| !model.eq_ignore_ascii_case("default"));
            let spawn = Spawn { task: &task, label: given(&self.label), model, timeout };
            Ok(call.host.sessions(Request::Spawn(spawn))?)
        }))
    }
}

choices! {
    enum Action { List = "list", Kill = "kill" } rare { Steer = "steer" }
}

arguments! {
    struct Subagents {
        action: Expected<Action>,
        target | session_key | label: Option<String>,
    } rare {
        message: Option<String>,
    }
}

impl ToolRequest for Subagents {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        Ok(match (self.action.0.unwrap_or(Action::List), self.target) {
            (Action::List, _) => Plan::look(async { Ok(call.host.sessions(Request::Running)?) }),
            (_, None) => return Err(ArgumentError::Missing("target".into()).into()),
            (Action::Kill, Some(target)) => {
                Plan::change(async move { Ok(call.host.sessions(Request::Kill { target: &target })?) })
            }
            (Action::Steer, Some(target)) => {
                let message = message("message", &self.message.unwrap_or_default())?;
                Plan::change(
                    async move { Ok(call.host.sessions(Request::Steer { target: &target, message: &message })?) },
                )
            }
        })
    }
}

arguments! {
    struct List {} rare { limit: Option<u64> }
}

impl ToolRequest for List {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        Ok(Plan::look(async move { Ok(call.host.sessions(Request::List { limit: limit(self.limit) })?) }))
    }
}

arguments! {
    struct History { session_key | label: String } rare { limit: Option<u64>, include_tools: bool }
}

impl ToolRequest for History {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        Ok(Plan::look(async move {
            let (target, limit, with_tools) = (&self.session_key, limit(self.limit), self.include_tools);
            Ok(call.host.sessions(Request::History { target, limit, with_tools })?)
        }))
    }
}

arguments! {
    struct SendMessage { session_key | label: String, message: String }
}

impl ToolRequest for SendMessage {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let (message, target) = (message("message", &self.message)?, self.session_key);
        Ok(Plan::change(async move { Ok(call.host.sessions(Request::Send { target: &target, message: &message })?) }))
    }
}

arguments! {
    struct Status {}
}

impl ToolRequest for Status {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        Ok(Plan::look(async { Ok(call.host.sessions(Request::Status)?) }))
    }
}

fn message(name: &str, text: &str) -> Result<String, Failure> {
    match text.trim() {
        "" => Err(format!("`{name}` is empty.").into()),
        text if text.len() > MESSAGE_BYTES => Err(format!("`{name}` is over 32 KB. Put the rest in a file.").into()),
        text => Ok(text.to_owned()),
    }
}

fn limit(given: Option<u64>) -> usize {
    given.unwrap_or(20).clamp(1, 200) as usize
}
