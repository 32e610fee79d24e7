//! Jobs in words and buttons.

use std::fmt::Write;

use jiff::tz::TimeZone;
use serde_json::json;

use crate::gateway::approvals::subject;
use crate::gateway::message::{ChatMessage, Report, visible};
use crate::schedule::{Cause, Firing, Job, JobId, MOST_SKIPPED, Payload, Receipt, Status, phrase};
use crate::types::{Caller, Permit, UnixMs, text};

pub fn title(job: &Job) -> String {
    format!("\"{}\" ({})", job.name, job.id)
}

pub fn line(job: &Job, now: UnixMs, zone: &TimeZone) -> String {
    let what = match job.id {
        JobId::HEARTBEAT => "by [heartbeat] in the settings".to_owned(),
        JobId::BOOT => "at each start".to_owned(),
        _ => format!("{}, {}", job.payload.kind(), job.schedule.describe()),
    };
    let next = match job.upcoming(now, zone) {
        _ if !job.enabled => " Paused.".to_owned(),
        Some(at) => format!(" Next: {}.", at.display(zone)),
        None if job.is_finished() => " Finished.".to_owned(),
        None => String::new(),
    };
    let failing = if job.state.failures > 0 { " Its last run failed." } else { "" };
    format!("{}: {what}.{next}{failing}", title(job))
}

/// Adds what its line leaves out, and whoever made it would want to check.
pub fn with_details(mut message: ChatMessage, job: &Job, reader: &Caller) -> ChatMessage {
    message = match &job.payload {
        Payload::Watcher { command, .. } => message.code(command),
        payload if payload.words() != job.name => message.plain(text::line(payload.words(), 500)),
        _ => message,
    };
    if let Some(nag) = job.payload.nag() {
        let then = nag.tell.as_ref().map(|to| format!(", then tells chat {}", to.chat)).unwrap_or_default();
        let (every, times) = (phrase::span(nag.every), nag.times);
        message = message.plain(format!("Until Done is pressed it repeats every {every}, {times} times{then}."));
    }
    match job.to.as_ref().filter(|to| **to != reader.address) {
        Some(to) => message.plain(format!("It reports to chat {}.", to.chat)),
        None => message,
    }
}

pub fn lateness(firing: &Firing, zone: &TimeZone) -> Option<String> {
    let late = firing.late.then(|| format!("Late: this was due {}.", firing.due.display(zone)));
    let notes: Vec<_> = late.into_iter().chain(earlier_runs(firing)).collect();
    (!notes.is_empty()).then(|| format!("({})", notes.join(" ")))
}

pub fn miss(job: &Job, firing: &Firing, zone: &TimeZone) -> String {
    let (title, due, earlier) = (title(job), firing.due.display(zone), earlier_runs(firing).unwrap_or_default());
    format!("I missed the job {title}, which was due {due}. It is too late to run it now. {earlier}")
        .trim_end()
        .to_owned()
}

fn earlier_runs(firing: &Firing) -> Option<String> {
    match firing.skipped {
        0 => None,
        1 => Some("The run before it was missed.".to_owned()),
        MOST_SKIPPED => Some(format!("At least {MOST_SKIPPED} other runs were missed.")),
        skipped => Some(format!("The {skipped} runs before it were missed.")),
    }
}

pub fn failure(job: &Job, why: &str, now: UnixMs, zone: &TimeZone) -> String {
    let next = match job.upcoming(now, zone) {
        Some(at) => format!("I will try again {}.", at.display(zone)),
        None if job.id.is_built_in() => String::new(),
        None => format!("I have given up on it. /jobs run {} tries it again.", job.id),
    };
    format!("The job {} failed: {}\n{next}", title(job), text::clip(why, 1000)).trim_end().to_owned()
}

pub fn skipped(job: &Job) -> ChatMessage {
    let mut message = ChatMessage::default();
    for (grantable, why) in [(true, "is not approved"), (false, "needs an owner's answer each time")] {
        let list = wanted(job, grantable);
        if !list.is_empty() {
            message = message.plain(format!("The job {} skipped this, which {why}:", title(job))).code(&permits(&list));
        }
    }
    if wanted(job, true).is_empty() {
        return message;
    }
    let allow = format!("/jobs allow {} {}", job.id, wanted_code(job));
    let message = message.plain(format!("To approve it for this job alone: {allow}"));
    message.button("Allow for this job", allow).button("Try again", format!("/jobs run {}", job.id))
}

pub fn wanted(job: &Job, grantable: bool) -> Vec<Permit> {
    job.state.wanted.iter().filter(|wanted| wanted.grantable == grantable).map(|wanted| wanted.permit.clone()).collect()
}

pub fn permits(permits: &[Permit]) -> String {
    permits.iter().map(|permit| visible(&subject(permit))).collect::<Vec<_>>().join("\n")
}

/// Ties an approval to the task and the list that the owner saw.
pub fn wanted_code(job: &Job) -> String {
    format!("{:012x}", text::fingerprint(&json!([job.payload.words(), job.state.wanted]).to_string()) >> 16)
}

pub fn history(job: &Job, zone: &TimeZone) -> Report {
    let (mut text, mut runs) = (String::new(), Vec::new());
    for run in job.state.runs.iter().rev() {
        let error = if let Status::Failed(why) = &run.status { Some(why) } else { None };
        let cause = error.map(|why| format!(": {why}")).unwrap_or_default();
        let _ = writeln!(text, "{}  {}{cause}", run.at.display(zone), run.status.name());
        runs.push(json!({ "dueAtMs": run.due, "runAtMs": run.at, "status": run.status.name(), "error": error }));
    }
    if !job.state.permits.is_empty() {
        let _ = writeln!(text, "Allowed for this job:\n{}", permits(&job.state.permits));
    }
    if !job.state.wanted.is_empty() {
        let _ = writeln!(text, "{}", skipped(job).text());
    }
    Report::list(text, "It has no runs to show.", runs)
}

/// Three, which is one row.
pub fn with_buttons(message: ChatMessage, job: &Job) -> ChatMessage {
    let switch = if job.enabled { ("Pause", "pause") } else { ("Resume", "resume") };
    let last = if job.id.is_built_in() { ("Runs", "runs") } else { ("Delete", "delete") };
    let add = |message: ChatMessage, (label, verb)| {
        message.button(format!("{label} {}", job.id), format!("/jobs {verb} {}", job.id))
    };
    [("Try", "run"), switch, last].into_iter().fold(message, add)
}

pub fn reminder(text: &str, firing: &Firing, zone: &TimeZone) -> ChatMessage {
    let heading = if firing.cause == Cause::Again { "Reminder, again" } else { "Reminder" };
    let message = lateness(firing, zone).into_iter().fold(format!("{heading}: {text}").into(), ChatMessage::plain);
    let Receipt { job, run } = firing.receipt;
    message.button("Done", format!("/jobs done {job} {run}")).button("Snooze", format!("/jobs snooze {job} {run}"))
}
