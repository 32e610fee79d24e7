//! Whose words a turn is given: a person's own, a stranger's, or the model's by way of a job or another session.

use super::context::Turn;
use crate::gateway::inbox::{Cause, Input, Row};
use crate::gateway::state::State;
use crate::schedule::{Job, JobId};
use crate::store::Order;
use crate::tools::{Errand, Source};
use crate::types::transcript::{Form, Heard, Item, Origin, REPLAY};
use crate::types::{Caller, ChannelId, Place, UnixMs};

/// So many of a person's last messages can name a destination.
const NAMING_MESSAGES: usize = 3;
/// How each channel begins a message that its sender only passes on.
const FORWARD: &str = "[Forwarded";
/// How mail programs begin a line of a mail that is passed on.
const FORWARDED_MAIL: [&str; 5] =
    ["subject: fwd:", "subject: fw:", "forwarded message", "begin forwarded message", "original message"];
/// So many entries are searched for a quoted message.
const QUOTABLE_ENTRIES: usize = 200;

/// Notes the sources of a row that the model is about to read.
pub fn hear(state: &State, row: &Row) {
    let here = state.db.provenance(&row.caller.session);
    match &row.input {
        // The model chose its buttons' labels.
        Input::Said { .. } if row.sent.form == Form::Pressed => {}
        Input::Said { text, quoted, .. } => {
            here.learn_from(&written_by_sender(text), Source::Given);
            let quotes_another = quoted.as_ref().is_some_and(|quoted| !is_familiar(state, &row.caller, quoted));
            let has_quoted_lines = text.lines().any(|line| line.starts_with('>'));
            if quotes_another || has_quoted_lines || is_forward(text) || text.contains(REPLAY.0) {
                here.add_strangers_text();
            }
            if is_forward(text) {
                here.learn_from(text, Source::Link);
            }
        }
        Input::Notice(_) if row.caller.address.channel == ChannelId::Hook => here.add_strangers_text(),
        Input::Job(turn) => {
            state.db.job_provenance(turn.receipt.job).pass_on(&turn.prompt.message, &here);
            let job = state.db.get::<Job>(&turn.receipt.job.key()).ok().flatten();
            if is_doubtful(state, turn.receipt.job) || job.is_some_and(|job| job.waits_for_news()) {
                here.add_strangers_text();
            }
        }
        _ => {}
    }
}

/// A mail in any language has a sender's address among its headers.
pub fn is_forward(text: &str) -> bool {
    let lines: Vec<_> = text.lines().map(|line| line.trim_start_matches(['-', '>', '*', ' ']).to_lowercase()).collect();
    let is_header = |line: &String| line.split_once(": ").is_some_and(|(name, _)| !name.trim().contains(' '));
    let is_from = |line: &str| ["from:", "von:", "de:", "de :", "da:", "van:"].iter().any(|it| line.starts_with(it));
    text.contains(FORWARD)
        || lines.iter().any(|line| FORWARDED_MAIL.iter().any(|start| line.starts_with(start)))
        || lines.windows(2).any(|pair| is_from(&pair[0]) && pair[0].contains('@') && is_header(&pair[1]))
}

/// Whether a quoted message is the model's or the sender's own, or tells the model nothing new.
fn is_familiar(state: &State, caller: &Caller, quoted: &str) -> bool {
    // No other service says reliably who wrote it.
    if caller.address.channel.service() == ChannelId::Telegram {
        let is_by = |author: &str| quoted.starts_with(&format!("{author}: "));
        return !is_forward(quoted) && (caller.place == Place::Private || is_by("you") || is_by(&caller.sender.name));
    }
    let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
    let (quoted, mut is_found, mut left) = (letters(quoted), false, QUOTABLE_ENTRIES);
    let start = state.db.window_start(&caller.session).unwrap_or(u64::MAX);
    let _ = state.db.entries(&caller.session, start, Order::NewestFirst, &mut |_, entry| {
        (is_found, left) = (letters(&entry.text()).contains(&quoted), left - 1);
        !is_found && left > 0
    });
    is_found
}

/// A job that the model makes or changes is trusted as far as this turn is.
pub fn hand_to_job(turn: &Turn, job: JobId, task: &str) {
    let (db, words) = (&turn.state().db, persons_words(turn));
    db.provenance(turn.session()).pass_on(&format!("{task}\n{words}"), &db.job_provenance(job));
    db.job_provenance(job).add_named(&words);
}

/// Whether a fooled model may have written its task. Any turn can write the built-in jobs' checklists.
fn is_doubtful(state: &State, job: JobId) -> bool {
    job.is_built_in() || state.db.job_provenance(job).has_strangers_text()
}

/// What a person wrote themselves, if this is such a part.
pub fn own_words(part: &Heard) -> Option<String> {
    matches!(&part.origin, Origin::Person(said) if said.form != Form::Pressed).then(|| written_by_sender(&part.text))
}

/// Without forwards, quoted lines and replayed turns, any of which may be the model's.
fn written_by_sender(text: &str) -> String {
    let own = match text {
        _ if is_forward(text) => "",
        _ if text.contains(REPLAY.0) => text.rsplit_once(REPLAY.1).unwrap_or_default().1,
        _ => text,
    };
    own.lines().filter(|line| !line.starts_with('>')).collect::<Vec<_>>().join("\n")
}

/// The last messages of the person whom the turn works for, or for a job those that had it made.
pub fn persons_words(turn: &Turn) -> String {
    let (state, caller) = (turn.state(), &turn.head().caller);
    let own_run = turn.head().input.job().map(|job| Cause::Run(job.receipt));
    let session = match own_run.as_ref().unwrap_or(&turn.head().cause) {
        Cause::Run(receipt) => return state.db.job_provenance(receipt.job).named(),
        Cause::Message { session, .. } if session.family() == caller.session.family() => session,
        Cause::Message { .. } => return String::new(),
    };
    let mut said = turn.own_words();
    let start = state.db.window_start(session).unwrap_or(u64::MAX);
    let _ = state.db.entries(session, start, Order::NewestFirst, &mut |_, entry| {
        if let (Item::Heard(part), Some(sender)) = (&entry.item, entry.sender())
            && let Some(words) = own_words(part).filter(|words| !said.contains(words))
            && sender.id == caller.sender.id
            && said.len() < NAMING_MESSAGES
        {
            said.push(words);
        }
        said.len() < NAMING_MESSAGES
    });
    said.join("\n")
}

pub fn errand(turn: &Turn) -> Errand {
    let Row { input, cause, .. } = turn.head();
    // A job that a message sets going at once spends that message's allowance.
    let job = match cause {
        Cause::Run(receipt) => Some(input.job().map_or(receipt.job, |own| own.receipt.job)),
        Cause::Message { .. } => None,
    };
    let daily = job.filter(|job| is_doubtful(turn.state(), *job)).map(|job| {
        let is_asked_for = !job.is_built_in() && !turn.state().db.job_provenance(job).named().trim().is_empty();
        let day = UnixMs::now().0 / 86_400_000;
        if is_asked_for { format!("job {job} on {day}") } else { format!("jobs {day}") }
    });
    let cause = match cause {
        Cause::Message { row, .. } => format!("message {}", row.0),
        Cause::Run(receipt) => format!("job {} {}", receipt.job, receipt.run),
    };
    Errand { cause, daily, is_direct: matches!(input, Input::Call { .. } | Input::Shell(_)) }
}
