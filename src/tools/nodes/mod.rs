//! `nodes`, and `exec` and the file tools when they are given a `node`. Both machines' gates judge such a call.
//!
//! A node is another peaclaw, which offers those tools, or one of OpenClaw's apps, which offers the actions of `nodes`.

mod apps;
mod links;
mod serve;
pub mod wire;

use std::fmt::Write;
use std::rc::Rc;
use std::time::Duration;

pub use apps::usable_commands;
pub use links::{Line, Nodes, Order, Paired};

use super::execution::{Ending, Execution, Run, Source};
use super::policy::{Policy, Verdict};
use super::schemas::Shown;
use super::{Approval, Call, Failure, Outcome, Plan, Tool, ToolRequest, exec, untrusted};
use crate::types::arguments::{arguments, given};
use crate::types::text;
use apps::{Action, UseNodes};
use links::Sent;

pub(super) const TOOL: Tool = Tool::new::<UseNodes>(
    "nodes",
    "List the owner's other machines. Give one's name as node to exec or a file tool to work there.",
)
.needs(|tools, _| tools.nodes.paired().unwrap_or_default().is_empty().then_some("/nodes add"));

arguments! {
    /// The parameters that every tool gains which a node offers.
    pub(super) struct Machine {} rare { node: Option<String>, host: Option<String> }
}

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("Nothing was done: `node` must name a paired {kind} ({all}).{}", if *kind == "node" { " For this machine, leave it out." } else { "" })]
    NotPaired { kind: &'static str, all: String },
    #[error("The node {0} is not connected, so nothing was done. It dials again by itself when it can.")]
    NotConnected(String),
    #[error("A call to a node may have 1 MB. Send less at a time.")]
    TooLarge,
    #[error("Lost touch with {0}: outcome unknown. It may have run in part or whole, so check first.")]
    Lost(String),
}

/// How much longer than the node's own limit its answer is waited for.
const GRACE: Duration = Duration::from_secs(30);
const FILE_PATIENCE: Duration = Duration::from_secs(90);

impl ToolRequest for UseNodes {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        match self.action {
            None | Some(Action::Status) => {
                let text = list(call)?;
                Ok(Plan::look(async { Ok(text) }))
            }
            Some(Action::Pair) => Err("Only an owner pairs and revokes, by sending /devices or /nodes.".into()),
            Some(action) => apps::plan(self, action, call),
        }
    }
}

/// Shows the model as much of `tool` as the paired nodes give a use for.
pub(super) fn offer(tool: &Tool, paired: &[Paired], description: &mut String) -> Shown {
    let has_machine = paired.iter().any(|node| node.app_since.is_none());
    if tool.on_nodes && has_machine {
        &["node"]
    } else if tool.name == TOOL.name && paired.iter().any(|node| node.app_since.is_some()) {
        let machines = if has_machine { " exec and the file tools take a computer's name as node." } else { "" };
        *description = format!("{}{machines}", apps::DESCRIPTION);
        apps::SHOWN
    } else {
        &[]
    }
}

fn list(call: &Call) -> Outcome {
    let mut lines = String::new();
    for Paired { name, app_since } in call.tools.nodes.paired()? {
        match (call.tools.nodes.about(&name), app_since) {
            (None, _) => writeln!(lines, "{name}: not connected"),
            (Some(about), None) => writeln!(lines, "{name}: connected; {about}"),
            (Some(commands), Some(_)) => writeln!(lines, "{name}: connected; offers {}", apps::abilities(&commands)),
        }
        .ok();
    }
    Ok(if lines.is_empty() { "No node is paired.".to_owned() } else { untrusted::wrap(&lines, room(call)) })
}

fn room(call: &Call) -> usize {
    call.room.saturating_sub(untrusted::OVERHEAD).clamp(untrusted::OVERHEAD, wire::RESULT_BYTES)
}

/// The plan for a call that is meant for a node, and `None` for any other.
pub(super) fn plan<'a>(call: &'a Call<'a>) -> Result<Option<Plan<'a>>, Failure> {
    let machine: Machine = call.read()?;
    let (named, is_command) = (given(&machine.node), call.name == "exec");
    // OpenClaw's way to mean the only node.
    if named.is_none() && given(&machine.host) != Some("node") {
        return Ok(None);
    }
    let rule = ask_rule(&call.policy)?;
    let machines = call.tools.nodes.paired()?.into_iter().filter(|node| node.app_since.is_none());
    let name = choose(named, machines.collect(), "node")?.name;
    if call.tools.nodes.about(&name).is_none() {
        return Err(NodeError::NotConnected(name).into());
    }
    let (plan, rule) = match call.name {
        // The allowlist names this machine's programs, so it covers nothing there.
        "exec" => (command(call, name)?, exec::ask_rule(call).or(rule)),
        "read" => (Plan::look(file(call, name)), rule),
        _ => (Plan::change(file(call, name)), rule),
    };
    let approval = rule.map(|rule| Approval::new(call.permit(), &rule).rememberable(!is_command));
    Ok(Some(Plan { approval, ..plan }))
}

/// The rules for `nodes` hold for all work on a node.
fn ask_rule(policy: &Policy) -> Result<Option<String>, Failure> {
    match policy.verdict(&TOOL) {
        Verdict::Allow => Ok(None),
        Verdict::Ask(rule) => Ok(Some(rule)),
        Verdict::Deny(rule) => Err(Failure::refused(&rule, "other machines may not be used here.")),
    }
}

/// With no name, the only one.
fn choose(named: Option<&str>, mut paired: Vec<Paired>, kind: &'static str) -> Result<Paired, NodeError> {
    let is_meant = |node: &Paired| named.map_or(paired.len() == 1, |named| named.eq_ignore_ascii_case(&node.name));
    let Some(at) = paired.iter().position(is_meant) else {
        let all = paired.into_iter().map(|node| node.name).collect::<Vec<_>>().join(", ");
        return Err(NodeError::NotPaired { kind, all: if all.is_empty() { "none".to_owned() } else { all } });
    };
    Ok(paired.swap_remove(at))
}

async fn file(call: &Call<'_>, name: String) -> Outcome {
    let sent = call.tools.nodes.send(&name, call.name, call.arguments.to_string(), room(call), FILE_PATIENCE)?;
    let (failed, text) = outcome(sent, &name, room(call)).await?;
    if failed { Err(text.into()) } else { Ok(text) }
}

/// It is an execution like any other, so it moves to the background, and `process` and `/stop` end it.
fn command<'a>(call: &'a Call<'a>, name: String) -> Result<Plan<'a>, Failure> {
    let request: exec::Exec = call.read()?;
    let (timeout, patience) = exec::timing(call, &request)?;
    if request.elevated || !request.env.is_empty() {
        return Err(Failure::refused("the node", "it takes neither `elevated` nor `env`."));
    }
    let (script, workdir) = (request.command, request.workdir);
    let arguments = serde_json::json!({ "command": script, "workdir": workdir, "timeout": timeout.as_secs() });
    Ok(Plan::change(async move {
        let (execution, room) = (Rc::new(Execution::new(&script, call.caller)), room(call));
        let sent =
            call.tools.nodes.send(&name, call.name, arguments.to_string(), room, timeout.saturating_add(GRACE))?;
        let recorder = execution.clone();
        let remote = Box::pin(async move {
            match outcome(sent, &name, room).await {
                Ok((failed, text)) => {
                    recorder.record(&text);
                    if failed { Ending::FailedOnNode(format!("failed on {name}")) } else { Ending::Succeeded }
                }
                Err(unknown) => Ending::FailedOnNode(unknown.to_string()),
            }
        });
        let run = Run::new(execution, Source::Node(remote), timeout.saturating_add(2 * GRACE));
        exec::attend(call, run, patience, &Default::default()).await
    }))
}

/// Whether the call failed and what the node said, or else that nobody knows.
async fn outcome(sent: Sent, name: &str, room: usize) -> Result<(bool, String), NodeError> {
    let (failed, said) = sent.result().await.ok_or_else(|| NodeError::Lost(name.to_owned()))?;
    Ok((failed, untrusted::wrap(text::head(&said, 2 * room), room)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_remote_tool_gains_the_parameter() {
        for tool in crate::tools::all() {
            let mut schema = tool.schema();
            schema.show(&["node"]);
            let schema: serde_json::Value = serde_json::from_str(&schema.to_string()).unwrap();
            let is_remote = ["exec", "read", "write", "edit", "apply_patch", "nodes"].contains(&tool.name);
            assert_eq!(schema["properties"]["node"].is_object(), is_remote, "{}", tool.name);
        }
    }
}
