//! `/remind` and `/jobs`, which are also what the buttons send. Neither needs a model.

use std::time::Duration;

use super::show;
use crate::channel::Segment;
use crate::config::duration;
use crate::gateway::commands::{Invocation, Reply, first_word};
use crate::gateway::terminal;
use crate::schedule::{Job, JobId, Payload, Request, phrase};
use crate::types::{ChannelId, UnixMs, redact, text};

const REMIND_HELP: &str = "Send /remind, a time and what to say:\n/remind 20m tea\n/remind tomorrow 9:00 call the \
                           dentist\n/remind friday 6pm bins\n/remind every day 8:00 pills\nIf the words \
                           begin like a time or a day, put \"to\" before them.";
const JOBS_HELP: &str = "Send /jobs, or /jobs with run, runs, pause, resume or delete, and a job's id.";
const SNOOZE: Duration = Duration::from_secs(600);
const PAGE: usize = 8;

pub fn remind(call: Invocation) -> Reply {
    let Invocation { gateway, caller, arguments, change } = call;
    let (now, zone) = (UnixMs::now(), &gateway.settings().timezone);
    let arguments = arguments.strip_prefix("me ").unwrap_or(arguments);
    let (schedule, words) =
        phrase::when(arguments, now, zone).filter(|(_, words)| !words.is_empty()).ok_or(REMIND_HELP)?;
    let text = text::clip(&redact::scrub_known(words.strip_prefix("to ").unwrap_or(words)), 4000);
    let mut job = Job::new(gateway.new_job_id()?, caller, schedule, Payload::Reminder { text, nag: None });
    job.plan_checked(now, zone)?;
    gateway.add_job(&job, change)?;
    let confirmation = gateway.confirm("Scheduled", &job, caller, change);
    Ok(if caller.address.channel == ChannelId::Terminal { confirmation.text } else { String::new() })
}

pub fn jobs(call: Invocation) -> Reply {
    let (verb, rest) = first_word(call.arguments);
    let (id, detail) = first_word(rest);
    let request = match verb {
        "" | "list" => return list(call, id.parse().unwrap_or(1)),
        _ if id.is_empty() => return Err(JOBS_HELP.to_owned()),
        "pause" | "resume" => return switch(call, JobId::parse(id)?, verb == "resume"),
        "done" | "snooze" => return answer_reminder(call, JobId::parse(id)?, detail, verb == "done"),
        "allow" => return call.gateway.allow_job(call.caller, id, detail, call.change),
        "run" => Request::Run { id: JobId::parse(id)?, force: true },
        "runs" => Request::Runs(JobId::parse(id)?),
        "delete" | "rm" => Request::Remove(JobId::parse(id)?),
        _ => return Err(JOBS_HELP.to_owned()),
    };
    Ok(call.gateway.manage_jobs(call.caller, request, call.change)?.text)
}

fn list(Invocation { gateway, caller, change, .. }: Invocation, page: usize) -> Reply {
    let (now, zone) = (UnixMs::now(), &gateway.settings().timezone);
    let upcoming = gateway.upcoming_jobs(caller, false)?;
    let shown = upcoming.chunks(PAGE).nth(page.saturating_sub(1)).ok_or("There are no jobs. /remind makes one.")?;
    let (mut message, mut buttons) = (Vec::new(), Vec::new());
    for (_, id) in shown {
        let job = gateway.job_of(caller, *id, change)?;
        message.push(Segment::Plain(show::line(&job, now, zone)));
        buttons.extend(show::job_buttons(&job));
    }
    if let Some(more) = upcoming.len().checked_sub(page.max(1) * PAGE).filter(|more| *more > 0) {
        message.push(Segment::Plain(format!("/jobs list {} has the next of {more} more.", page.max(1) + 1)));
    }
    if caller.address.channel == ChannelId::Terminal {
        return Ok(terminal::plain(&message));
    }
    change.send(&caller.address, message, buttons);
    Ok(String::new())
}

fn switch(Invocation { gateway, caller, change, .. }: Invocation, id: JobId, on: bool) -> Reply {
    let (now, zone) = (UnixMs::now(), &gateway.settings().timezone);
    let mut job = gateway.job_of(caller, id, change)?;
    if !on {
        job.enabled = false;
    } else if let Some(why) = gateway.lost_standing(&job)? {
        return Err(format!("That job cannot run, because {why}."));
    } else if !job.enabled {
        job.resume(now, zone);
    }
    gateway.save_job(&job, change);
    Ok(show::line(&job, now, zone))
}

/// Whoever was reminded may answer, though the job is someone else's. `detail` is the run's number, and for a snooze
/// perhaps a time.
fn answer_reminder(
    Invocation { gateway, caller, change, .. }: Invocation,
    id: JobId,
    detail: &str,
    done: bool,
) -> Reply {
    let (now, zone) = (UnixMs::now(), &gateway.settings().timezone);
    let is_for_here =
        |job: &Job| job.addresses().any(|to| (to.channel, &to.chat) == (caller.address.channel, &caller.address.chat));
    let job = gateway.job(id, change)?.filter(is_for_here).or_else(|| gateway.job_of(caller, id, change).ok());
    let Some(mut job) = job.filter(|job| job.payload.is_reminder()) else {
        return Ok(if done { "Done." } else { "That reminder is gone. /remind makes a new one." }.to_owned());
    };
    let (run, length) = detail.split_whitespace().fold((u32::MAX, SNOOZE), |(run, length), word| {
        (word.parse().unwrap_or(run), duration(word).unwrap_or(length))
    });
    let run = run.min(job.state.runs.last().map_or(0, |last| last.number));
    let reply = if !done && !job.enabled {
        return Err(format!("That reminder is paused. /jobs resume {id} lets it come again."));
    } else if !done {
        job.snooze(run, now.plus(length));
        format!("Snoozed until {}.", now.plus(length).display(zone))
    } else if job.done(run) {
        "Done.".to_owned()
    } else {
        return Ok("That was an earlier reminder. Press Done under the latest one.".to_owned());
    };
    gateway.save_job(&job, change);
    Ok(reply)
}
