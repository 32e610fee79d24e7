//! `nodes`, and `exec` and the file tools when they are given a `node`. Both machines' gates judge such a call.

mod links;
mod serve;
pub mod wire;

use std::fmt::Write;
use std::rc::Rc;
use std::time::Duration;

pub use links::{Nodes, Paired};

use super::execution::{Ending, Execution, Run, Source};
use super::policy::{Policy, Verdict};
use super::{Approval, Call, Failure, Outcome, Plan, Tool, ToolRequest, exec, untrusted};
use crate::types::arguments::{arguments, given};
use crate::types::text;
use links::Sent;

pub(super) const TOOL: Tool = Tool::new::<ListNodes>(
    "nodes",
    "List the owner's other machines. Give one's name as node to exec or a file tool to work there.",
)
.needs(|tools, _| tools.nodes.paired().unwrap_or_default().is_empty().then_some("/nodes add"));

arguments! {
    struct ListNodes {} rare { action: Option<String> }
}

arguments! {
    /// The parameters that every tool gains which a node offers.
    pub(super) struct Machine {} rare { node: Option<String>, host: Option<String> }
}

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("Nothing was done: `node` must name a paired node ({all}). For this machine, leave it out.")]
    NotPaired { all: String },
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

impl ToolRequest for ListNodes {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        if !matches!(given(&self.action), None | Some("status" | "describe" | "list")) {
            return Err("This tool only lists. An owner pairs and revokes with /nodes, and exec takes `node`.".into());
        }
        let mut lines = String::new();
        for name in names(call)? {
            let state =
                call.tools.nodes.about(&name).map_or("not connected".into(), |about| format!("connected; {about}"));
            writeln!(lines, "{name}: {state}").ok();
        }
        let text = if lines.is_empty() { "No node is paired.".to_owned() } else { untrusted::wrap(&lines, room(call)) };
        Ok(Plan::look(async { Ok(text) }))
    }
}

fn names(call: &Call) -> Result<Vec<String>, Failure> {
    Ok(call.tools.nodes.paired()?.into_iter().map(|(_, node)| node.name).collect())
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
    let name = choose(named, &names(call)?)?;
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

fn choose(named: Option<&str>, paired: &[String]) -> Result<String, NodeError> {
    let found = match (named, paired) {
        (None, [only]) => Some(only),
        _ => paired.iter().find(|name| named.is_some_and(|named| named.eq_ignore_ascii_case(name))),
    };
    found.cloned().ok_or_else(|| {
        let all = if paired.is_empty() { "none".to_owned() } else { paired.join(", ") };
        NodeError::NotPaired { all }
    })
}

async fn file(call: &Call<'_>, name: String) -> Outcome {
    let sent = call.tools.nodes.send(&name, call.name, call.arguments.to_string(), room(call))?;
    let (failed, text) = outcome(sent, &name, FILE_PATIENCE, room(call)).await?;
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
        let sent = call.tools.nodes.send(&name, call.name, arguments.to_string(), room)?;
        let recorder = execution.clone();
        let remote = Box::pin(async move {
            match outcome(sent, &name, timeout.saturating_add(GRACE), room).await {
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
async fn outcome(mut sent: Sent, name: &str, patience: Duration, room: usize) -> Result<(bool, String), NodeError> {
    match tokio::time::timeout(patience, sent.result()).await {
        Ok(Some((failed, said))) => Ok((failed, untrusted::wrap(text::head(&said, 2 * room), room))),
        _ => Err(NodeError::Lost(name.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_remote_tool_gains_the_parameter() {
        for tool in crate::tools::all() {
            let mut schema = tool.schema();
            schema.show(&["node"]);
            let schema: serde_json::Value = serde_json::from_str(&schema.to_string()).unwrap();
            let is_remote = ["exec", "read", "write", "edit", "apply_patch"].contains(&tool.name);
            assert_eq!(schema["properties"]["node"].is_object(), is_remote, "{}", tool.name);
        }
    }
}
