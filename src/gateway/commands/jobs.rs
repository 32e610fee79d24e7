//! `/remind` and `/jobs`.

use std::time::Duration;

use super::{Invocation, Outcome};
use crate::config::duration;
use crate::gateway::inbox::Sent;
use crate::gateway::message::ChatMessage;
use crate::gateway::scheduler::{Done, ReminderError, show};
use crate::schedule::{Job, JobId, Payload, Request, phrase};
use crate::types::text::first_word;
use crate::types::{UnixMs, redact, text};

const REMIND_HELP: &str = "Send /remind, a time and what to say:\n/remind 20m tea\n/remind tomorrow 9:00 call the \
                           dentist\n/remind friday 6pm bins\n/remind every day 8:00 pills\nIf the words \
                           begin like a time or a day, put \"to\" before them.";
const JOBS_HELP: &str = "Send /jobs, or /jobs with run, runs, pause, resume, delete or restore, and a job's id.";
const SNOOZE: Duration = Duration::from_secs(600);
const PAGE: usize = 8;

pub fn remind(Invocation { state, tx, caller, arguments, message }: Invocation) -> Outcome {
    // "In ten minutes" counts from when it was said.
    let delay = Sent { at: message.and_then(|it| it.sent), ..Sent::default() }.delay(UnixMs::now());
    let (now, zone) = (UnixMs::now().minus(delay), &state.settings().timezone);
    let arguments = arguments.strip_prefix("me ").unwrap_or(arguments);
    let (schedule, words) =
        phrase::when(arguments, now, zone).filter(|(_, words)| !words.is_empty()).ok_or(REMIND_HELP)?;
    let text = text::clip(&redact::scrub_known(words.strip_prefix("to ").unwrap_or(words)), 4000);
    let mut job = Job::new(state.scheduler.new_id()?, caller, schedule, Payload::Reminder { text, nag: None });
    job.plan_checked(now, zone)?;
    shown(state.scheduler.add(tx, caller, &job)?)
}

pub fn jobs(call: Invocation) -> Outcome {
    let (state, caller, (verb, rest)) = (call.state, call.caller, first_word(call.arguments));
    let (id, detail) = first_word(rest);
    let request = match verb {
        "" | "list" => return list(call, id.parse().unwrap_or(1)),
        _ if id.is_empty() => return Err(JOBS_HELP.into()),
        "pause" | "resume" => {
            let job = state.scheduler.switch(call.tx, caller, JobId::parse(id)?, verb == "resume")?;
            return Ok(show::line(&job, UnixMs::now(), &state.settings().timezone).into());
        }
        "done" | "snooze" => return answer_reminder(call, JobId::parse(id)?, detail, verb == "done"),
        "allow" => return Ok(state.scheduler.allow(call.tx, caller, JobId::parse(id)?, detail)?.into()),
        "always" => return Ok(state.scheduler.trust_maker_of(call.tx, caller, JobId::parse(id)?)?.into()),
        "restore" => return shown(state.scheduler.bring_back(call.tx, caller, JobId::parse(id)?)?),
        "run" => Request::Run { id: JobId::parse(id)?, force: true },
        "runs" => Request::Runs(JobId::parse(id)?),
        "delete" | "rm" => Request::Remove(JobId::parse(id)?),
        _ => return Err(JOBS_HELP.into()),
    };
    shown(state.scheduler.serve(call.tx, caller, request)?)
}

fn shown(Done { report, confirmation, .. }: Done) -> Outcome {
    Ok(confirmation.unwrap_or(report.text.into()).into())
}

fn list(Invocation { state, tx, caller, .. }: Invocation, page: usize) -> Outcome {
    let (now, zone, page) = (UnixMs::now(), &state.settings().timezone, page.max(1));
    let (upcoming, mut message) = (state.scheduler.upcoming(caller, false)?, ChatMessage::default());
    for (_, id) in upcoming.chunks(PAGE).nth(page - 1).ok_or("There are no jobs. /remind makes one.")? {
        let job = state.scheduler.job_of(tx, caller, *id)?;
        message = show::with_buttons(message.plain(show::line(&job, now, zone)), &job);
    }
    if let Some(more) = upcoming.len().checked_sub(page * PAGE).filter(|more| *more > 0) {
        message = message.plain(format!("/jobs list {} has the next of {more} more.", page + 1));
    }
    Ok(message.into())
}

/// `detail` is the run's number, and for a snooze perhaps a time.
fn answer_reminder(Invocation { state, tx, caller, .. }: Invocation, id: JobId, detail: &str, done: bool) -> Outcome {
    let (now, zone) = (UnixMs::now(), &state.settings().timezone);
    let Some(mut job) = state.scheduler.job_or_reminder(tx, caller, id).ok().filter(|job| job.payload.is_reminder())
    else {
        return Ok(if done { "Done." } else { "That reminder is gone. /remind makes a new one." }.into());
    };
    let (run, length) = detail.split_whitespace().fold((u32::MAX, SNOOZE), |(run, length), word| {
        (word.parse().unwrap_or(run), duration(word).unwrap_or(length))
    });
    let until = (!done).then(|| now.plus(length));
    Ok(match (state.scheduler.answer_reminder(tx, caller, &mut job, run, until), until) {
        (Ok(()), Some(until)) => format!("Snoozed until {}.", until.display(zone)).into(),
        (Ok(()), None) => "Done.".into(),
        (Err(why @ ReminderError::Paused), _) => {
            ChatMessage::from(why.to_string()).button("Resume", format!("/jobs resume {id}")).into()
        }
        (Err(why), _) => why.to_string().into(),
    })
}
