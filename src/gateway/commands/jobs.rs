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
const JOBS_HELP: &str = "Send /jobs, or /jobs with run, runs, pause, resume, delete or restore, and a job's name.";
const SNOOZE: Duration = Duration::from_secs(600);
const PAGE: usize = 12;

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
    let (verb, scheduler) = (verb.to_lowercase(), &state.scheduler);
    // What follows an id is the verb's own. A name can have several words, and after it only a snooze's length.
    let (named, detail) = match (first_word(rest), rest.rsplit_once(' ')) {
        ((id, detail), _) if JobId::as_shown(id).is_some() => (id, detail),
        (_, Some((name, length))) if verb == "snooze" && duration(length).is_some() => (name, length),
        _ => (rest, ""),
    };
    let id = || scheduler.find(caller, named);
    let request = match verb.as_str() {
        "" | "list" => return list(call, rest.parse().unwrap_or(1)),
        _ if named.is_empty() => return Err(JOBS_HELP.into()),
        "show" => return Ok(card(&call, &scheduler.job_of(call.tx, caller, id()?)?).into()),
        "pause" | "resume" => {
            let job = scheduler.switch(call.tx, caller, id()?, verb == "resume")?;
            return Ok(
                show::with_buttons(show::line(&job, UnixMs::now(), &state.settings().timezone).into(), &job).into()
            );
        }
        "done" | "snooze" => return answer_reminder(call, id()?, detail, verb == "done"),
        "allow" => return Ok(scheduler.allow(call.tx, caller, id()?, detail)?.into()),
        "always" => return Ok(scheduler.trust_maker_of(call.tx, caller, id()?)?.into()),
        "restore" => {
            let deleted =
                scheduler.deletions()?.into_iter().filter(|it| it.name.to_lowercase() == named.to_lowercase());
            let id = deleted.max_by_key(|it| it.at).map_or_else(id, |it| Ok(it.job))?;
            return shown(scheduler.bring_back(call.tx, caller, id)?);
        }
        "runs" => {
            let job = scheduler.job_of(call.tx, caller, id()?)?;
            return Ok(show::runs(&job, &state.access, &state.settings().timezone).into());
        }
        "run" => Request::Run { id: id()?, force: true },
        "delete" | "rm" => Request::Remove(id()?),
        _ => return Err(JOBS_HELP.into()),
    };
    shown(scheduler.serve(call.tx, caller, request)?)
}

fn card(call: &Invocation, job: &Job) -> ChatMessage {
    // Its buttons can start a job that waits for a yes.
    let card = show::with_buttons(call.state.scheduler.card("", job, call.caller, !job.enabled), job);
    if job.state.runs.is_empty() { card } else { card.button("Last runs", format!("/jobs runs {}", job.id)) }
}

fn shown(Done { report, confirmation, .. }: Done) -> Outcome {
    Ok(confirmation.unwrap_or(report.text.into()).into())
}

/// A line and a button for each job.
fn list(call: Invocation, page: usize) -> Outcome {
    let (state, caller, now, page) = (call.state, call.caller, UnixMs::now(), page.max(1));
    let (upcoming, mut message) = (state.scheduler.upcoming(caller, false)?, ChatMessage::default());
    let on_page = upcoming.chunks(PAGE).nth(page - 1);
    let on_page = on_page.ok_or("There are no jobs. Just ask me to remind you of something, or send /remind.")?;
    let mut lines = Vec::new();
    for ((_, id), number) in on_page.iter().zip((page - 1) * PAGE + 1..) {
        let job = state.scheduler.job_of(call.tx, caller, *id)?;
        if upcoming.len() == 1 {
            return Ok(card(&call, &job).into());
        }
        let (line, whose) =
            (show::line(&job, now, &state.settings().timezone), show::whose(&job, caller, &state.access));
        lines.push(format!("{number}. {line}{whose}{}", state.scheduler.deafness_of(*id)));
        message = message.button(format!("{number}. {}", show::label(&job)), format!("/jobs show {id}"));
    }
    message = message.plain(lines.join("\n")).plain("Choose one to try, pause or delete it.");
    if let Some(more) = upcoming.len().checked_sub(page * PAGE).filter(|more| *more > 0) {
        message = message.button(format!("{more} more"), format!("/jobs list {}", page + 1));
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
        (Ok(()), Some(until)) => format!("Snoozed until {}.", until.in_words(now, zone)).into(),
        (Ok(()), None) => "Done.".into(),
        (Err(why @ ReminderError::Paused), _) => {
            ChatMessage::from(why.to_string()).button("Resume", format!("/jobs resume {id}")).into()
        }
        (Err(why), _) => why.to_string().into(),
    })
}
