//! `process`: a session's background commands.

use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;

use super::job::Job;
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
        let jobs = &call.tools.jobs;
        let mut visible = jobs.of(&call.caller.session);
        visible.retain(|job| job.caller.rights <= call.caller.rights);
        let named = || {
            let id = self.session_id.ok_or(ArgumentError::Missing("sessionId".into()))?;
            let job = visible.iter().find(|job| job.id == id).cloned();
            job.ok_or_else(|| {
                Failure::from(format!("No such command: a restart ends them all. Now:\n{}", list(&visible)))
            })
        };
        Ok(match (self.action, named()) {
            (Action::List, _) => Plan::look(async move { Ok(list(&visible)) }),
            (_, Err(unknown)) => return Err(unknown),
            (Action::Poll, Ok(job)) => Plan::look(async move {
                jobs.watch(&job, Duration::from_millis(self.timeout.unwrap_or(0)).min(MAX_WAIT)).await;
                Ok(job.report(&job.status(), call.room))
            }),
            (Action::Log, Ok(job)) => {
                Plan::look(async move { Ok(log(&job, self.offset, self.limit.unwrap_or(LOG_LINES))) })
            }
            (Action::Write | Action::Submit, Ok(job)) => {
                let data = self.data.unwrap_or_default() + if self.action == Action::Submit { "\n" } else { "" };
                // Input to a shell is a command like any other.
                let approval = exec::ask_rule(call).map(|rule| Approval::new(call.permit(), &rule));
                Plan { approval, ..Plan::change(write(job, data, self.eof)) }
            }
            (Action::Kill, Ok(job)) => Plan::change(async move {
                job.kill();
                Ok(job.report(&job.status(), call.room))
            }),
            (Action::Remove, Ok(job)) => Plan::change(async move {
                jobs.forget(&job);
                Ok(format!("Removed {}.", job.id))
            }),
        })
    }
}

fn list(jobs: &[Rc<Job>]) -> String {
    let lines: Vec<String> = jobs.iter().map(|job| format!("{} ({}): {}", job.id, job.status(), job.title)).collect();
    if lines.is_empty() { "No background commands.".to_owned() } else { lines.join("\n") }
}

/// Lines of the kept output, after the first `offset`, or else the last ones.
fn log(job: &Job, offset: Option<u64>, limit: u64) -> String {
    let output = job.log.borrow().show(usize::MAX);
    let size = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
    let total = output.lines().count();
    let skipped = offset.map_or(total.saturating_sub(size(limit)), size).min(total);
    let lines: Vec<&str> = output.lines().skip(skipped).take(size(limit)).collect();
    format!("{}\n[{} of {total} lines, from offset={skipped}; {}]", lines.join("\n"), lines.len(), job.status())
}

async fn write(job: Rc<Job>, data: String, eof: bool) -> Outcome {
    let mut stdin = job.stdin.lock().await;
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
