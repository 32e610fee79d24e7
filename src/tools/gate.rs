//! The one way to a tool: policy, hooks, approval and the durable mark on the way in, scrubbing and a cap on the way
//! out.

use std::rc::Rc;
use std::time::Instant;

use super::policy::{Policy, Verdict};
use super::{Approval, Call, Failure, Host, Outcome, Plan, Tool, Tools};
use crate::types::{Caller, ToolCall, ToolResult, arguments, redact, text};

/// An owner is shown the whole of what they approve, and nobody reads more than this in a chat.
const MAX_SHOWN: usize = 16 * 1024;

/// Why the gate did not let a call through.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Rejection {
    NoSuchTool,
    Refused,
}

impl Tools {
    /// Decides a call by the caller's present rights, and runs it. The result has at most `room` bytes.
    pub async fn call(&self, call: &ToolCall, caller: &Caller, host: &Rc<dyn Host>, room: usize) -> ToolResult {
        self.call_or_reject(call, caller, host, room).await.0
    }

    /// For a caller that is a program, and must tell a rejection from a failure.
    pub async fn call_or_reject(
        &self,
        call: &ToolCall,
        caller: &Caller,
        host: &Rc<dyn Host>,
        room: usize,
    ) -> (ToolResult, Option<Rejection>) {
        let outcome = self.outcome(call, caller, host, room).await;
        let rejection = match &outcome {
            Err(Failure::Refused { .. }) => Some(Rejection::Refused),
            Err(_) if self.find(&call.name, caller).is_err() => Some(Rejection::NoSuchTool),
            _ => None,
        };
        let text = text::clip(&describe(&outcome), room);
        let text = text::head(&text, room).to_owned();
        (ToolResult { call_id: call.id.clone(), text, failed: outcome.is_err() }, rejection)
    }

    pub(super) async fn outcome(&self, call: &ToolCall, caller: &Caller, host: &Rc<dyn Host>, room: usize) -> Outcome {
        let inner = super::mcp::inner_call(call);
        let call = inner.as_ref().unwrap_or(call);
        let outcome = match self.find(&call.name, caller) {
            Ok(tool) => self.pass(tool, call, caller, host, room).await,
            Err(failure) => Err(failure),
        };
        if let Err(Failure::Refused { rule, .. }) = &outcome {
            // An owner reads the log.
            let is_private = self.household().is_private(&caller.address);
            audit_refusal(caller, &call.name, rule, if is_private { "" } else { &call.arguments });
        }
        outcome
    }

    fn find(&self, name: &str, caller: &Caller) -> Result<&'static Tool, Failure> {
        if super::mcp::server_of(&self.live.get(), name.trim()).is_some() {
            return Ok(&super::mcp::SERVER_TOOL);
        }
        let name = name.trim().to_ascii_lowercase();
        let name = if name == "bash" { "exec" } else { &name };
        super::all().find(|tool| tool.name == name).ok_or_else(|| {
            let usable: Vec<String> = self.offered(caller).into_iter().map(|tool| tool.name).collect();
            format!("There is no tool `{}`. The tools are: {}.", text::line(name, 64), usable.join(", ")).into()
        })
    }

    async fn pass(&self, tool: &Tool, call: &ToolCall, caller: &Caller, host: &Rc<dyn Host>, room: usize) -> Outcome {
        // An MCP server's tool has a name and parameters that are not ours to respell.
        let is_mcp = tool.name.contains("__");
        let (name, json) = (if is_mcp { call.name.trim() } else { tool.name }, &call.arguments);
        let settings = self.live.get();
        let policy = self.policy(&settings, caller);
        let ask_rule = admit(&policy, tool, name)?;
        self.cooldowns.borrow_mut().check(&caller.session, name, Instant::now())?;

        let given = arguments::parse(json)?;
        let arguments = if is_mcp { given } else { tool.schema().repair(given)? };
        let changes = &super::undo::Changes::default();
        let call = Call { tools: self, name, settings: &settings, policy, caller, host, arguments, room, changes };
        if !host.errand().is_direct {
            call.provenance().model_wrote(&call.arguments.to_string());
        }
        if is_mcp {
            super::mcp::learn_hints(&call).await?;
        }
        let plan = plan(tool, &call)?;
        self.hooks.before_tool(caller, call.name, &call.arguments).await?;

        let by_policy = |rule: String| Approval::new(call.permit(), &rule).rememberable(true);
        if let Some(approval) = plan.approval.or_else(|| ask_rule.map(by_policy)) {
            if json.len() > MAX_SHOWN {
                return Err(Failure::refused(
                    &approval.rule,
                    "it is too long to show to an owner. Send less than 16 KB at a time.",
                ));
            }
            approval.obtain(&**host).await?;
            // The answer can take half an hour, and the settings can change meanwhile.
            let (settings, arguments) = (self.live.get(), call.arguments.clone());
            let again = Call { settings: &settings, policy: self.policy(&settings, caller), arguments, ..call };
            admit(&again.policy, tool, name)?;
            self::plan(tool, &again)?;
        }
        if plan.effects {
            super::undo::start(&call).await?;
        }

        let outcome = plan.work.await;
        call.note_strangers_text(&outcome);
        changes.finish().await;
        let timed_out = matches!(outcome, Err(Failure::TimedOut(_)));
        self.cooldowns.borrow_mut().record(&caller.session, name, timed_out, Instant::now());
        self.hooks.after_tool(caller, name, &call.arguments, &outcome);
        outcome
    }
}

fn plan<'a>(tool: &Tool, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    if tool.on_nodes
        && let Some(plan) = super::nodes::plan(call)?
    {
        return Ok(plan);
    }
    (tool.plan)(call)
}

/// The rule by which an owner must be asked, if there is one.
fn admit(policy: &Policy, tool: &Tool, name: &str) -> Result<Option<String>, Failure> {
    match policy.verdict_as(tool, name) {
        Verdict::Allow => Ok(None),
        Verdict::Ask(rule) => Ok(Some(rule)),
        Verdict::Deny(rule) => Err(Failure::refused(
            &rule,
            &format!("`{name}` is not allowed here. Only the owner can change that, in the settings."),
        )),
    }
}

/// An outcome as the model reads it.
pub(super) fn describe(outcome: &Outcome) -> String {
    match outcome {
        Ok(text) if text.is_empty() => "[no output]".to_owned(),
        Ok(text) => redact::scrub_known(text),
        Err(failure) => redact::scrub_known(&failure.to_string()),
    }
}

pub(super) fn audit_refusal(caller: &Caller, tool: &str, rule: &str, detail: &str) {
    tracing::warn!(
        audit = "refusal",
        session = caller.session.as_str(),
        sender = caller.sender.id,
        tool = text::line(tool, 64),
        rule,
        // Scrubbed before the cut, which could leave half a secret that nothing would recognise.
        detail = text::line(&redact::scrub(detail), 300),
        "refused"
    );
}
