//! Jobs in words and buttons.

use std::fmt::Write;

use jiff::tz::TimeZone;
use serde_json::json;

use crate::gateway::access::Access;
use crate::gateway::approvals::{in_words, subject};
use crate::gateway::message::{ChatMessage, Report, visible};
use crate::schedule::{Cause, Firing, Job, JobId, MOST_SKIPPED, Payload, Receipt, Schedule, Status, words::every};
use crate::types::words::count;
use crate::types::{Address, Caller, Permit, UnixMs, text};

/// What a phone shows of a button.
const LABEL_BYTES: usize = 32;

pub fn name(job: &Job) -> String {
    match job.id {
        JobId::HEARTBEAT => "My checklist".to_owned(),
        JobId::BOOT => "My start-up list".to_owned(),
        _ => job.name.replace('"', "'"),
    }
}

pub fn title(job: &Job) -> String {
    format!("\"{}\"", name(job))
}

pub fn label(job: &Job) -> String {
    text::line(&name(job), LABEL_BYTES)
}

/// Such as `"Bins", every Tuesday at 19:00. Next: tomorrow at 19:00.`
pub fn line(job: &Job, now: UnixMs, zone: &TimeZone) -> String {
    let when = match job.id {
        JobId::HEARTBEAT => "at regular times".to_owned(),
        JobId::BOOT => "at each start".to_owned(),
        _ if job.payload.is_watcher() => format!("checked {}", job.schedule.in_words(now, zone)),
        _ => job.schedule.in_words(now, zone),
    };
    let next = match job.upcoming(now, zone) {
        _ if !job.enabled => " Paused.".to_owned(),
        Some(at) if job.schedule != Schedule::At(at) => format!(" Next: {}.", at.ahead_in_words(now, zone)),
        None if job.is_finished() => " Finished.".to_owned(),
        _ => String::new(),
    };
    let failing = match job.state.failures {
        _ if job.payload.is_watcher() && !wanted(job, true).is_empty() => " It is waiting for a yes.",
        0 => "",
        _ => " Its last run failed.",
    };
    format!("{}, {when}.{next}{failing}", title(job))
}

/// Who made it and where it goes, as far as that is not the reader. It follows `line`.
pub fn whose(job: &Job, reader: &Caller, access: &Access) -> String {
    let maker = &job.maker;
    let person = |it: &Caller| Address::new(it.address.channel, &it.sender.id).whole_chat();
    let is_readers = person(maker) == person(reader);
    let by =
        (!is_readers && maker.address.channel.is_chat()).then(|| format!(" Set by {}.", access.name_of_sender(maker)));
    if job.to.as_ref().is_some_and(Address::is_speaker) {
        return by.unwrap_or_default() + " Goes to my owner's chat, since a speaker only answers.";
    }
    let to = job.to.as_ref().filter(|to| to.whole_chat() != reader.address.whole_chat());
    by.into_iter().chain(to.map(|to| format!(" Goes to {}.", access.name_of_chat(to)))).collect()
}

/// What the model and the terminal need besides.
pub fn for_tools(job: &Job) -> String {
    let schedule = match &job.schedule {
        Schedule::Cron { expression, .. } => format!(", cron \"{expression}\""),
        Schedule::Event(trigger) => format!(", {}", trigger.to_json()),
        _ => String::new(),
    };
    format!("[id {}, {}{schedule}]", job.id, job.payload.kind())
}

/// What the model must know of a job that it has just made or changed, and its tool's description has no room for.
pub fn rules(job: &Job) -> &'static str {
    match job.payload {
        Payload::Watcher { .. } => {
            "\nFor you only: the command runs in the sandbox for up to 60 s, and must be safe to repeat. What it prints \
             is the finding. No output, with exit code 0 or 1, is no finding, and any other exit is a failure. The same \
             output twice is told once, unless `on` is output. It reaches only hosts that the owner allows."
        }
        Payload::Reminder { nag: Some(_), .. } => {
            "\nFor you only: it stops after those repeats even if it is not done, so promise no more. `times` can be 20 \
             at most."
        }
        _ => "",
    }
}

/// Its line after `heading`, and what whoever made it would want to check. For a `decision`, that is whole and in sight.
/// Otherwise a task, which the model wrote for itself, is behind Details.
pub fn card(
    heading: &str,
    job: &Job,
    reader: &Caller,
    access: &Access,
    zone: &TimeZone,
    decision: bool,
) -> ChatMessage {
    let mut message =
        ChatMessage::from(format!("{heading}{}{}", line(job, UnixMs::now(), zone), whose(job, reader, access)));
    let (task, command) = match &job.payload {
        Payload::Watcher { command, wake, .. } => (wake.as_ref().map(|it| it.message.as_str()), Some(command)),
        payload => (Some(payload.words()).filter(|words| *words != job.name), None),
    };
    if let Some(task) = task {
        message = match decision {
            true => message.code(task),
            false if job.payload.is_reminder() => message.plain(text::line(task, 500)),
            false => message.details(task),
        };
    }
    if let Some(command) = command {
        message =
            if decision { message.plain("It runs this command:").code(command) } else { message.details(command) };
    }
    if job.once && job.schedule.recurs() {
        message = message.plain("Once it has something to tell you, I will tell you and stop checking.");
    }
    if let Some(trigger) = job.schedule.trigger() {
        let rate = format!("It comes at most once {}.", every(trigger.cooldown));
        message = message.plain(rate).details(&trigger.to_json().to_string());
    }
    if let Some(nag) = job.payload.nag() {
        let whom = |to: &Address| if *to == reader.address { "you".to_owned() } else { access.name_of_chat(to) };
        let then = nag.tell.as_ref().map(|to| format!(", then tells {}", whom(to))).unwrap_or_default();
        let (every, times) = (every(nag.every), count(nag.times.into(), "time"));
        message = message.plain(format!("Until Done is pressed it repeats {every}, {times}{then}."));
    }
    message
}

pub fn lateness(firing: &Firing, zone: &TimeZone) -> Option<String> {
    let late = firing.late.then(|| format!("Late: this was due {}.", firing.due.in_words(UnixMs::now(), zone)));
    let notes: Vec<_> = late.into_iter().chain(earlier_runs(firing)).collect();
    (!notes.is_empty()).then(|| format!("({})", notes.join(" ")))
}

pub fn miss(job: &Job, firing: &Firing, zone: &TimeZone) -> String {
    let (title, due, earlier) =
        (title(job), firing.due.in_words(UnixMs::now(), zone), earlier_runs(firing).unwrap_or_default());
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

pub fn failure(job: &Job, why: ChatMessage, now: UnixMs, zone: &TimeZone) -> ChatMessage {
    let message = ChatMessage::from(format!("The job {} failed: {}", title(job), text::clip(&why.text(), 1000)));
    let message = ChatMessage { details: why.details, ..message };
    let message = match job.upcoming(now, zone) {
        Some(at) => message.plain(format!("I will try again {}.", at.ahead_in_words(now, zone))),
        None if job.id.is_built_in() || job.listens_for().is_some() => message,
        None => message.plain("I have given up on it."),
    };
    let message = message.button("Try again", format!("/jobs run {}", job.id));
    if job.is_finished() { message } else { message.button("Pause", format!("/jobs pause {}", job.id)) }
}

/// What a job has had to go without, or will have to.
pub fn skipped(job: &Job, access: &Access) -> ChatMessage {
    let mut message = ChatMessage::default();
    let needs = [(true, "needs your yes for this"), (false, "skipped this, which needs an owner's answer each time")];
    for (grantable, need) in needs {
        let list = wanted(job, grantable);
        if !list.is_empty() {
            let words: Vec<_> = list.iter().map(|permit| in_words(access, permit)).collect();
            message = message.plain(format!("The job {} {need}:", title(job)));
            message = message.code(&words.join("\n")).details(&permits(&list));
        }
    }
    let grantable = wanted(job, true);
    if grantable.is_empty() {
        return message;
    }
    if grantable.iter().any(|permit| matches!(permit, Permit::Host { .. })) {
        message = message.plain(
            "Allow it if that is the site you meant. I ask this once for each site, since a job that can read a site can \
             also send things to it.",
        );
    }
    let message = message.button("Allow for this job", format!("/jobs allow {} {}", job.id, wanted_code(job)));
    // A watcher goes on by itself.
    if job.payload.is_watcher() { message } else { message.button("Try again", format!("/jobs run {}", job.id)) }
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

pub fn history(job: &Job, access: &Access, zone: &TimeZone) -> Report {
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
        let _ = writeln!(text, "{}", skipped(job, access).spelled_out());
    }
    Report::list(text, "It has no runs to show.", runs)
}

/// Its history for a chat.
pub fn runs(job: &Job, access: &Access, zone: &TimeZone) -> ChatMessage {
    if job.state.runs.is_empty() {
        return format!("The job {} has no runs to show.", title(job)).into();
    }
    let mut text = format!("The last runs of {}:", title(job));
    for run in job.state.runs.iter().rev() {
        let fate = match run.status {
            Status::Running => "still at work",
            Status::Sending => "on its way",
            Status::Delivered => "delivered",
            Status::Quiet => "nothing to say",
            Status::Missed => "missed",
            Status::Failed(_) => "failed",
        };
        let _ = write!(text, "\n• {}: {fate}", run.at.in_words(UnixMs::now(), zone));
    }
    let allowed: Vec<_> = job.state.permits.iter().map(|permit| in_words(access, permit)).collect();
    let (mut message, skipped) = (ChatMessage::from(text), skipped(job, access));
    if !allowed.is_empty() {
        message = message.plain("Allowed for this job:").code(&allowed.join("\n"));
    }
    message.segments.extend(skipped.segments);
    ChatMessage { buttons: skipped.buttons, ..message }.details(&history(job, access, zone).text)
}

/// For a message about one job.
pub fn with_buttons(message: ChatMessage, job: &Job) -> ChatMessage {
    buttons(message.button("Try now", format!("/jobs run {}", job.id)), job, "")
}

/// For a message about several.
pub fn with_named_buttons(message: ChatMessage, job: &Job) -> ChatMessage {
    buttons(message, job, &format!(" {}", label(job)))
}

fn buttons(message: ChatMessage, job: &Job, name: &str) -> ChatMessage {
    let switch = if job.enabled { ("Pause", "pause") } else { ("Resume", "resume") };
    let add = |message: ChatMessage, (label, verb)| {
        message.button(format!("{label}{name}"), format!("/jobs {verb} {}", job.id))
    };
    [switch].into_iter().chain((!job.id.is_built_in()).then_some(("Delete", "delete"))).fold(message, add)
}

pub fn reminder(text: &str, firing: &Firing, zone: &TimeZone) -> ChatMessage {
    let heading = if firing.cause == Cause::Again { "Reminder, again" } else { "Reminder" };
    let message = lateness(firing, zone).into_iter().fold(format!("{heading}: {text}").into(), ChatMessage::plain);
    let Receipt { job, run } = firing.receipt;
    message.button("Done", format!("/jobs done {job} {run}")).button("Snooze", format!("/jobs snooze {job} {run}"))
}

/// Says under its report that a job has found its thing, and has ended.
pub fn last_report(job: &Job, report: ChatMessage) -> ChatMessage {
    if !job.schedule.recurs() {
        return report;
    }
    let report = report.plain("I have stopped watching for this.");
    let is_makers = job.to.as_ref().is_none_or(|to| *to == job.maker.address);
    if is_makers { report.button("Keep watching", format!("/jobs resume {}", job.id)) } else { report }
}
