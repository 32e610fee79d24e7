//! `process`: a session's background commands.

use std::rc::Rc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;

use super::job::Job;
use super::{Call, Failure, Outcome, Plan, Question, Tool, exec};
use crate::types::Permit;

pub const TOOLS: &[Tool] = &[Tool {
    name: "process",
    description: "Manage background commands. poll gives new output, waiting up to timeout ms; write sends data to stdin.",
    parameters: r#"{"type":"object","properties":{"action":{"type":"string","enum":["list","poll","log","write","kill"]},"sessionId":{"type":"string"},"data":{"type":"string"},"eof":{"type":"boolean"},"timeout":{"type":"integer"}},"required":["action"]}"#,
    aliases: &[("id", "sessionId"), ("text", "data")],
    guests: false,
    plan,
}];

const LOG_LINES: u64 = 200;
const MAX_WAIT: Duration = Duration::from_secs(120);
const WRITE_PATIENCE: Duration = Duration::from_secs(10);

fn plan<'a>(call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
    let (arguments, jobs) = (&call.arguments, &call.tools.jobs);
    let mut visible = jobs.of(&call.caller.session);
    visible.retain(|job| job.caller.rights <= call.caller.rights);
    let action = arguments.text("action")?;
    if action == "list" {
        return Ok(Plan::look(async move { Ok(list(&visible)) }));
    }
    let id = arguments.text("sessionId")?;
    let Some(job) = visible.iter().find(|job| job.id == id).cloned() else {
        return Err(format!("No such command: a restart ends them all. Now:\n{}", list(&visible)).into());
    };
    Ok(match action {
        "poll" => {
            let patience = Duration::from_millis(arguments.number("timeout")?.unwrap_or(0)).min(MAX_WAIT);
            Plan::look(async move {
                jobs.watch(&job, patience).await;
                Ok(job.report(&job.status(), call.room))
            })
        }
        "log" => {
            let (offset, limit) = (arguments.number("offset")?, arguments.number("limit")?.unwrap_or(LOG_LINES));
            Plan::look(async move { Ok(log(&job, offset, limit)) })
        }
        "write" | "paste" | "submit" => {
            let newline = if action == "submit" { "\n" } else { "" };
            let data = format!("{}{newline}", arguments.optional_text("data")?.unwrap_or_default());
            // Input to a shell is a command like any other.
            let permit = Permit::Call { tool: "process".to_owned(), arguments: arguments.to_json() };
            let approval = exec::ask_rule(call).map(|rule| (Question { permit, command: None, always: false }, rule));
            Plan { approval, ..Plan::change(write(job, data, arguments.flag("eof")?)) }
        }
        "kill" => Plan::change(async move {
            job.kill();
            Ok(job.report(&job.status(), call.room))
        }),
        "clear" | "remove" => Plan::change(async move {
            jobs.forget(&job);
            Ok(format!("Removed {}.", job.id))
        }),
        _ => return Err("`action` must be list, poll, log, write or kill.".into()),
    })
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
