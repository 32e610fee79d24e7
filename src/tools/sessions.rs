//! Sub-agents and other sessions. The gateway keeps them, and decides who sees which.

use std::time::Duration;

use super::{Call, Failure, Plan, Tool};

pub(super) const TOOLS: &[Tool] = &[
    Tool {
        name: "sessions_spawn",
        description: "Give a long task to a background sub-agent, which sees only task. Its result comes as a later message.",
        parameters: r#"{"type":"object","properties":{"task":{"type":"string"},"label":{"type":"string"}},"required":["task"]}"#,
        aliases: &[("timeoutSeconds", "runTimeoutSeconds")],
        guests: false,
        plan: spawn,
    },
    Tool {
        name: "subagents",
        description: "List running sub-agents, or kill one.",
        parameters: r#"{"type":"object","properties":{"action":{"type":"string","enum":["list","kill"]},"target":{"type":"string"}},"required":["action"]}"#,
        aliases: &[("sessionKey", "target"), ("label", "target")],
        guests: false,
        plan: subagents,
    },
    Tool {
        name: "sessions_list",
        description: "List sessions.",
        parameters: NO_PARAMETERS,
        aliases: &[],
        guests: false,
        plan: |call| Ok(plan(call, Request::List { limit: limit(call)? })),
    },
    Tool {
        name: "sessions_history",
        description: "Read a session.",
        parameters: r#"{"type":"object","properties":{"sessionKey":{"type":"string"}},"required":["sessionKey"]}"#,
        aliases: &[("label", "sessionKey")],
        guests: false,
        plan: history,
    },
    Tool {
        name: "sessions_send",
        description: "Message a sub-agent or session.",
        parameters: r#"{"type":"object","properties":{"sessionKey":{"type":"string"},"message":{"type":"string"}},"required":["sessionKey","message"]}"#,
        aliases: &[("label", "sessionKey")],
        guests: false,
        plan: send,
    },
    Tool {
        name: "session_status",
        description: "Time, model and session.",
        parameters: NO_PARAMETERS,
        aliases: &[],
        guests: false,
        plan: |call| Ok(plan(call, Request::Status)),
    },
];

const NO_PARAMETERS: &str = r#"{"type":"object","properties":{},"required":[]}"#;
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

fn plan<'a>(call: &'a Call<'a>, request: Request<'a>) -> Plan<'a> {
    Plan { effects: request.has_effects(), ..Plan::look(async move { Ok(call.host.sessions(request)?) }) }
}

fn spawn<'a>(call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    let given = |name| call.arguments.optional_text(name).map(|text| text.filter(|text| !text.trim().is_empty()));
    if given("agentId")?.is_some_and(|id| !id.eq_ignore_ascii_case(call.caller.session.agent())) {
        return Err(Failure::refused("agents", "a sub-agent belongs to its maker's agent. Leave `agentId` out."));
    }
    let timeout = call.arguments.number("runTimeoutSeconds")?.filter(|secs| *secs > 0).map(Duration::from_secs);
    let spawn = Spawn { task: words(call, "task")?, label: given("label")?, model: given("model")?, timeout };
    Ok(plan(call, Request::Spawn(spawn)))
}

fn subagents<'a>(call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    match call.arguments.optional_text("action")?.unwrap_or("list") {
        "list" => Ok(plan(call, Request::Running)),
        "kill" => Ok(plan(call, Request::Kill { target: call.arguments.text("target")? })),
        "steer" => {
            Ok(plan(call, Request::Steer { target: call.arguments.text("target")?, message: words(call, "message")? }))
        }
        _ => Err("`action` must be list, kill or steer.".into()),
    }
}

fn history<'a>(call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    let (target, with_tools) = (call.arguments.text("sessionKey")?, call.arguments.flag("includeTools")?);
    Ok(plan(call, Request::History { target, limit: limit(call)?, with_tools }))
}

fn send<'a>(call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    Ok(plan(call, Request::Send { target: call.arguments.text("sessionKey")?, message: words(call, "message")? }))
}

fn words<'a>(call: &'a Call, name: &str) -> Result<&'a str, Failure> {
    match call.arguments.text(name)?.trim() {
        "" => Err(format!("`{name}` is empty.").into()),
        text if text.len() > MESSAGE_BYTES => Err(format!("`{name}` is over 32 KB. Put the rest in a file.").into()),
        text => Ok(text),
    }
}

fn limit(call: &Call) -> Result<usize, Failure> {
    Ok(call.arguments.number("limit")?.unwrap_or(20).clamp(1, 200) as usize)
}
