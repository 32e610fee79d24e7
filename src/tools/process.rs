//! `process`: a session's background commands.

use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;

use super::execution::Execution;
use super::{Approval, Call, Failure, Outcome, Plan, Tool, ToolRequest, exec};
use crate::types::arguments::{ArgumentError, arguments, choices};

pub const TOOLS: &[Tool] = &[Tool::new::<Process>(
    "process",
    "Manage background commands. poll gives new output, waiting up to timeout ms; write sends data to stdin.",
)];

choices! {
    enum Action { List = "list", Poll = "poll", Log = "log", Write = "write" | "paste", Kill = "kill" }
    rare { Submit = "submit", Remove = "remove" | "clear" }
}

arguments! {
    struct Process {
        action: Action,
        session_id | id: Option<String>,
        data | text: Option<String>,
        eof: bool,
        timeout: Option<u64>,
    } rare {
        offset: Option<u64>,
        limit: Option<u64>,
    }
}

const LOG_LINES: u64 = 200;
const MAX_WAIT: Duration = Duration::from_secs(120);
const WRITE_PATIENCE: Duration = Duration::from_secs(10);

impl ToolRequest for Process {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let background = &call.tools.background;
        let mut visible = background.of(&call.caller.session);
        visible.retain(|execution| execution.caller.rights <= call.caller.rights);
        let named = || {
            let id = self.session_id.ok_or(ArgumentError::Missing("sessionId".into()))?;
            let execution = visible.iter().find(|execution| execution.id == id).cloned();
            execution.ok_or_else(|| {
                Failure::from(format!("No such command: a restart ends them all. Now:\n{}", list(&visible)))
            })
        };
        Ok(match (self.action, named()) {
            (Action::List, _) => Plan::look(async move { Ok(list(&visible)) }),
            (_, Err(unknown)) => return Err(unknown),
            (Action::Poll, Ok(execution)) => Plan::look(async move {
                background.watch(&execution, Duration::from_millis(self.timeout.unwrap_or(0)).min(MAX_WAIT)).await;
                Ok(execution.report(&execution.status(), call.room))
            }),
            (Action::Log, Ok(execution)) => {
                Plan::look(async move { Ok(log(&execution, self.offset, self.limit.unwrap_or(LOG_LINES))) })
            }
            (Action::Write | Action::Submit, Ok(execution)) => {
                let data = self.data.unwrap_or_default() + if self.action == Action::Submit { "\n" } else { "" };
                // Input to a shell is a command like any other.
                let approval = exec::ask_rule(call).map(|rule| Approval::new(call.permit(), &rule));
                Plan { approval, ..Plan::change(write(execution, data, self.eof)) }
            }
            (Action::Kill, Ok(execution)) => Plan::change(async move {
                execution.kill();
                Ok(execution.report(&execution.status(), call.room))
            }),
            (Action::Remove, Ok(execution)) => Plan::change(async move {
                background.forget(&execution);
                Ok(format!("Removed {}.", execution.id))
            }),
        })
    }
}

fn list(background: &[Rc<Execution>]) -> String {
    let lines: Vec<String> = background
        .iter()
        .map(|execution| format!("{} ({}): {}", execution.id, execution.status(), execution.title))
        .collect();
    if lines.is_empty() { "No background commands.".to_owned() } else { lines.join("\n") }
}

/// Lines of the kept output, after the first `offset`, or else the last ones.
fn log(execution: &Execution, offset: Option<u64>, limit: u64) -> String {
    let output = execution.log.borrow().show(usize::MAX);
    let size = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
    let total = output.lines().count();
    let skipped = offset.map_or(total.saturating_sub(size(limit)), size).min(total);
    let lines: Vec<&str> = output.lines().skip(skipped).take(size(limit)).collect();
    format!("{}\n[{} of {total} lines, from offset={skipped}; {}]", lines.join("\n"), lines.len(), execution.status())
}

async fn write(execution: Rc<Execution>, data: String, eof: bool) -> Outcome {
    let mut stdin = execution.stdin.lock().await;
    let pipe = stdin.as_mut().ok_or("It takes no input. Only a confined command started with background=true does.")?;
    match tokio::time::timeout(WRITE_PATIENCE, pipe.write_all(data.as_bytes())).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => return Err(format!("It takes no more input: {error}.").into()),
        Err(_) => return Err(Failure::TimedOut("It is not reading its input. Only part was written.".to_owned())),
    }
    if eof {
        *stdin = None;
    }
    Ok(format!("Wrote {} bytes.", data.len()))
}
