//! Whose words a turn is given: a person's own, a stranger's, or the model's by way of a job or another session.

use super::context::Turn;
use crate::gateway::inbox::{Cause, Input, JobTurn, Row};
use crate::gateway::state::State;
use crate::schedule::{Job, JobId};
use crate::store::Order;
use crate::tools::{Errand, Source};
use crate::types::transcript::{Form, Heard, Item, Origin, REPLAY};
use crate::types::{ChannelId, UnixMs};

/// So many of a person's last messages can name a destination.
const NAMING_MESSAGES: usize = 3;
/// How each channel begins a message that its sender only passes on.
const FORWARD: &str = "[Forwarded";

/// Notes the sources of a row that the model is about to read.
pub fn hear(state: &State, row: &Row) {
    let here = state.db.provenance(&row.caller.session);
    match &row.input {
        // The model chose its buttons' labels.
        Input::Said { .. } if row.sent.form == Form::Pressed => {}
        Input::Said { text, .. } => {
            here.learn_from(&written_by_sender(text), Source::Given);
            if text.contains(FORWARD) || text.contains(REPLAY.0) {
                here.add_strangers_text();
            }
            if text.contains(FORWARD) {
                here.learn_from(text, Source::Link);
            }
        }
        Input::Notice(_) if row.caller.address.channel == ChannelId::Hook => here.add_strangers_text(),
        Input::Job(turn) => {
            state.db.job_provenance(turn.receipt.job).pass_on(&turn.prompt.message, &here);
            let job = state.db.get::<Job>(&turn.receipt.job.key()).ok().flatten();
            if is_doubtful(state, turn) || job.is_some_and(|job| job.payload.is_watcher()) {
                here.add_strangers_text();
            }
        }
        _ => {}
    }
}

/// A job that the model makes or changes is trusted as far as this turn is.
pub fn hand_to_job(turn: &Turn, job: JobId, task: &str) {
    let (db, words) = (&turn.state().db, persons_words(turn));
    db.provenance(turn.session()).pass_on(&format!("{task}\n{words}"), &db.job_provenance(job));
    db.job_provenance(job).add_named(&words);
}

/// Whether a fooled model may have written its task. Any turn can write the built-in jobs' checklists.
fn is_doubtful(state: &State, turn: &JobTurn) -> bool {
    turn.receipt.job.is_built_in() || state.db.job_provenance(turn.receipt.job).has_strangers_text()
}

/// What a person wrote themselves, if this is such a part.
pub fn own_words(part: &Heard) -> Option<String> {
    matches!(&part.origin, Origin::Person(said) if said.form != Form::Pressed).then(|| written_by_sender(&part.text))
}

/// Without forwards, quoted lines and replayed turns, any of which may be the model's.
fn written_by_sender(text: &str) -> String {
    let own = match text {
        _ if text.contains(FORWARD) => "",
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
    let cause = match cause {
        Cause::Message { row, .. } => format!("message {}", row.0),
        Cause::Run(receipt) => format!("job {} {}", receipt.job, receipt.run),
    };
    let today = || format!("jobs {}", UnixMs::now().0 / 86_400_000);
    let shared = input.job().is_some_and(|job| is_doubtful(turn.state(), job)).then(today);
    Errand { cause, shared, is_direct: matches!(input, Input::Call { .. } | Input::Shell(_)) }
}
