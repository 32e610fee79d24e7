//! Commands about the conversation and the work in it.

use super::{Invocation, Outcome, Reply};
use crate::config::QueueMode;
use crate::gateway::inbox::{Input, side_lane};
use crate::gateway::message::ChatMessage;
use crate::gateway::scheduler::{Ending, show};
use crate::gateway::turn::memory_request;
use crate::gateway::{delivery, model_choice};
use crate::types::text::first_word;
use crate::types::transcript::{ChatEvent, Item};
use crate::types::{Caller, UnixMs, redact};

const MODES: &str = "/queue takes collect, followup, steer, interrupt or default.";

pub fn new(mut call: Invocation) -> Outcome {
    let reset = call.queue(Input::Reset);
    if call.arguments.is_empty() { reset } else { call.queue(Input::said(call.arguments)) }
}

/// Ends all that the chat has set going, and what it is still sending.
pub fn stop(Invocation { state, tx, caller, .. }: Invocation) -> Outcome {
    let unsent = state.outbox.stoppable(caller);
    for (id, row) in &unsent {
        delivery::close(state, tx, *id, row, Ending::Dropped("it was stopped".to_owned()));
    }
    let waited = model_choice::stop_waiting(state, tx, &caller.session).is_ok_and(|waiter| waiter.is_some());
    // A request that a failure or a restart has left unanswered would be taken up with the next message.
    let is_open = match state.db.last_of_a_turn(&caller.session) {
        Ok(Some(Item::Reply(reply))) => reply.calls().next().is_some(),
        Ok(Some(Item::Event(ChatEvent::Stopped)) | None) | Err(_) => false,
        Ok(Some(_)) => true,
    };
    let jobs = state.scheduler.stop_runs(tx, caller);
    let had_work = state.subagents.stop(tx, &caller.session) || waited;
    // A turn in flight records its own end.
    if (had_work || is_open) && !state.inbox.has_turn(&caller.session) {
        tx.record(&caller.session, ChatEvent::Stopped);
    }
    let stopped = state.chores.stop(tx, caller, UnixMs::now()) || had_work || !unsent.is_empty() || !jobs.is_empty();
    let mut answer = ChatMessage::from(if stopped { "Stopped." } else { "Nothing is running." });
    for job in jobs.iter().filter(|job| !job.is_finished()) {
        let line = show::line(job, UnixMs::now(), &state.settings().timezone);
        answer = show::with_named_buttons(answer.plain(format!("That ended a run of {line}")), job);
    }
    Ok(answer.into())
}

/// Answers the question that is asked when the model has given itself too much work.
pub fn go_on(Invocation { state, tx, caller, arguments, .. }: Invocation) -> Outcome {
    let (code, verdict) = first_word(arguments);
    let halted = state.inbox.halted(tx, code).ok_or("No such work is waiting. Just tell me what to do next.")?;
    if !verdict.is_empty() {
        state.subagents.stop_work(tx, &|_| false, &|cause| *cause == halted.cause);
        let resume =
            |id| ChatMessage::from("Stopped. The job stays paused.").button("Resume", format!("/jobs resume {id}"));
        return Ok(halted.paused.map_or("Stopped.".into(), resume).into());
    }
    halted.paused.map(|job| state.scheduler.switch(tx, caller, job, true)).transpose()?;
    state.inbox.release(tx, &halted.cause);
    Ok("Going on.".into())
}

pub fn btw(Invocation { state, tx, caller, arguments, .. }: Invocation) -> Outcome {
    if arguments.is_empty() {
        return Err("Send /btw and a question. It is answered at once, and not recorded.".into());
    }
    let aside = Caller { session: side_lane(&caller.session), ..caller.clone() };
    let input = Input::Aside { about: caller.session.clone(), question: redact::scrub_known(arguments) };
    let full = |_| "Too many side questions are waiting. Send it again when I have answered.";
    Ok(Reply::Queued(state.inbox.submit(tx, &aside, input).map_err(full)?))
}

pub fn queue_mode(Invocation { state, tx, caller, arguments, .. }: Invocation) -> Outcome {
    let mode = match arguments.to_lowercase().as_str() {
        "" => return Ok(format!("Queue mode: {}. {MODES}", state.sessions.queue_mode(&caller.session)).into()),
        "default" | "reset" => None,
        word => Some(QueueMode::NAMES.into_iter().find(|(name, _)| *name == word).ok_or(MODES)?.1),
    };
    state.sessions.set_queue_mode(tx, &caller.session, mode);
    Ok(format!("Queue mode in this conversation: {}.", mode.unwrap_or(state.settings().session.queue)).into())
}

pub fn subagents(Invocation { state, tx, caller, arguments, .. }: Invocation) -> Outcome {
    match first_word(arguments) {
        ("" | "list", _) => Ok(state.subagents.overview(&caller.session).into()),
        ("kill", target) => Ok(state.subagents.kill(tx, &caller.session, target)?.into()),
        _ => Err("Send /subagents, or /subagents kill with a label, a key or all.".into()),
    }
}

pub fn compact(mut call: Invocation) -> Outcome {
    call.queue(Input::Compact(redact::scrub_known(call.arguments)))
}

pub fn context(Invocation { state, caller, .. }: Invocation) -> Outcome {
    Ok(state.agents.of(&caller.session)?.explain(state.db.conversation(&caller.session)?, caller)?.into())
}

/// It waits in the lane, so that nothing is undone under a turn in progress.
pub fn memory(mut call: Invocation) -> Outcome {
    memory_request(call.arguments).ok_or("Send /memory to list the edits, then /memory show N or /memory undo N.")?;
    call.queue(Input::Memory(call.arguments.to_owned()))
}

pub fn tidy(Invocation { state, tx, caller, .. }: Invocation) -> Outcome {
    state.chores.run_all_now(tx, caller, UnixMs::now())?;
    Ok("I am going through my notes, and will tell you what I change.".into())
}

pub fn forget(mut call: Invocation) -> Outcome {
    call.queue(Input::Forget(redact::scrub_known(call.arguments)))
}

pub fn undo(mut call: Invocation) -> Outcome {
    crate::gateway::undo::Request::parse(call.arguments)
        .ok_or("Send /undo, and I will show you what I can take back.")?;
    call.queue(Input::Undo(call.arguments.to_owned()))
}
