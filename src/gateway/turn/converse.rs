//! A turn that goes to the model: a reset that is due, a new thread's fork, and what is said besides the answer.

use std::ops::RangeInclusive;

use jiff::tz::TimeZone;

use super::context::Turn;
use super::{files, show_work};
use crate::agent::{Agent, Conversation, TurnContext, TurnOverrides};
use crate::config::Session;
use crate::gateway::inbox::{Input, Row};
use crate::gateway::outbox::MarkedAnswer;
use crate::gateway::state::State;
use crate::gateway::watcher::Event;
use crate::store::Order;
use crate::tools::{Source, hooks};
use crate::types::transcript::{ChatEvent, Heard};
use crate::types::{Address, Caller, Place, UnixMs};

/// Telegram's number for a forum's first topic, which stands for the group itself.
const GENERAL: &str = "1";

pub async fn converse(agent: &Agent, turn: &Turn, conversation: &mut Conversation) -> Vec<Event> {
    let (state, caller) = (turn.state(), &turn.head().caller);
    let mut events = Vec::from_iter(prepare(turn, conversation).map(|news| note(conversation, news)));
    let rows = || turn.rows().iter().map(|(_, row)| row);
    let from_person = rows().any(|row| row.input.extras().is_some()) && caller.session.depth() == 0;
    if from_person {
        turn.start_preview();
    }
    let received = if turn.was_heard() {
        files::Received::default()
    } else {
        files::receive(agent, turn, turn.rows(), conversation).await
    };
    let files::Received { parts, pictures, reasons, useful, put_off } = received;
    events.extend((!reasons.is_empty()).then(|| note(conversation, &reasons.join("\n"))));
    let is_wordless = |row: &Row| matches!(&row.input, Input::Said { text, .. } if text.is_empty());
    if reasons.len() + put_off > 0 && !useful && rows().all(is_wordless) {
        return events;
    }

    let provenance = state.db.provenance(&caller.session);
    if from_person {
        provenance.learn_from(&state.recent.borrow_mut().untold_words(&caller.address), Source::Link);
    }
    let context = || if from_person { state.recent.borrow_mut().take_context(&caller.address) } else { String::new() };
    let said = turn.hear().map(|said| Heard::context(&context()).into_iter().chain(said).chain(parts).collect());
    let first = conversation.next_number();
    let outcome = agent.turn(conversation, said, pictures, turn).await;
    let before_failing = conversation.unsent.take();
    outcome.iter().flatten().chain(&before_failing).for_each(|said| provenance.model_wrote(said));
    // A turn that failed before it began must not show the work of the one before.
    let work = if conversation.next_number() > first { conversation.turn() } else { &[] };
    let (unseen, shown_work) =
        (files::unseen(work).map(str::to_owned), show_work::notes(state.sessions.options(&caller.session), work));
    events.extend(unseen.map(|why| note(conversation, &why)).into_iter().chain(shown_work));
    // A watcher has seen it as it came.
    events.extend(before_failing.filter(|_| !turn.is_watched()).map(Event::Answer));
    events.extend(turn.told(outcome).map(|event| match event {
        Event::Answer(text) if turn.is_watched() => Event::Answer(MarkedAnswer::parse(&text).for_terminal()),
        event => event,
    }));
    events
}

fn note(conversation: &mut Conversation, words: &str) -> Event {
    conversation.record(ChatEvent::Notice(words.to_owned()));
    Event::Note(words.to_owned())
}

/// A reset or a fork is committed with the turn, so neither needs a timer or a write of its own. Returns what the user
/// should be told of it.
fn prepare(turn: &Turn, conversation: &mut Conversation) -> Option<&'static str> {
    let (state, settings, session) = (turn.state(), turn.state().settings(), turn.session());
    if let Some(job) = turn.head().input.job() {
        conversation.overrides = TurnOverrides {
            model: job.prompt.model.clone(),
            light: job.prompt.light && job.isolated,
            is_check: job.receipt.job.is_built_in(),
            task: if job.isolated { job.prompt.message.clone() } else { String::new() },
        };
        if job.isolated && !turn.is_resumed() && !job.continues {
            start_afresh(state, conversation);
        }
    }
    if !matches!(turn.head().input, Input::Said { .. }) || turn.is_resumed() {
        return None;
    }
    if conversation.next_number() == 0 && settings.session.fork_threads {
        let parent = parent_of(state, &turn.caller())?;
        state.db.provenance(parent.key()).copy_to(&state.db.provenance(session));
        state.db.fork(conversation, parent).ok();
        return None;
    }
    let resets = settings.session.reset_idle.is_some() || settings.session.reset_at_hour.is_some();
    if !resets || conversation.epoch().is_none() {
        return None;
    }
    let start = state.db.window_start(session).ok()?;
    let said = |from, order| state.db.find_entry(session, from, order, &|entry| !entry.is_event()).ok()?.map(|it| it.1);
    let last = said(0, Order::NewestFirst)?;
    let first = said(start, Order::OldestFirst).unwrap_or(last);
    if !is_stale(&settings.session, &settings.timezone, first..=last, UnixMs::now()) {
        return None;
    }
    start_afresh(state, conversation);
    state.agents.run_hooks(hooks::Event::Reset { session });
    Some("It has been a while, so this is a new conversation.")
}

/// Empties the model's window. What its sub-agents and commands have read may still come back into it.
pub fn start_afresh(state: &State, conversation: &mut Conversation) {
    conversation.reset();
    let session = conversation.key();
    let has_news = state.inbox.rows_of(session).iter().any(|(_, row)| matches!(row.input, Input::Notice(_)));
    if !has_news && !state.subagents.has_children(session) && !state.inbox.has_commands(session) {
        state.db.provenance(session).start_afresh();
    }
}

/// The conversation that a thread branches from. It has the same audience, rights and agent.
fn parent_of(state: &State, caller: &Caller) -> Option<Conversation> {
    caller.address.thread.as_ref().filter(|_| !caller.address.channel.is_console())?;
    let threads = [(caller.place == Place::Group).then(|| GENERAL.to_owned()), None];
    threads.into_iter().find_map(|thread| {
        let address = Address { thread, ..caller.address.clone() };
        let parent = state.sessions.route(&address, caller.place, caller.rights).ok()?;
        let conversation = state.db.conversation(&parent).ok()?;
        (parent.agent() == caller.session.agent() && conversation.epoch().is_some()).then_some(conversation)
    })
}

/// The day is that of the first message, or a notice in the early morning would put the reset off.
fn is_stale(settings: &Session, zone: &TimeZone, span: RangeInclusive<UnixMs>, now: UnixMs) -> bool {
    // Days that begin at the hour of the reset.
    let day = |at: UnixMs, hour: u32| {
        let local_secs = at.0.div_euclid(1000) + i64::from(at.in_zone(zone).offset().seconds());
        (local_secs - i64::from(hour) * 3600).div_euclid(86_400)
    };
    settings.reset_idle.is_some_and(|idle| now.since(*span.end()) > idle)
        || settings.reset_at_hour.is_some_and(|hour| day(now, hour) > day(*span.start(), hour))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::Settings;

    #[test]
    fn a_daily_reset_goes_by_the_local_hour_and_never_by_a_clock_set_back() {
        let settings = Settings::for_test(Path::new("/nonexistent"), "session.reset_at_hour = 4");
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let utc = |hours: f64| UnixMs((hours * 3_600_000.0) as i64);
        for (first, now, stale) in [(25.9, 26.0, true), (26.0, 49.9, false), (21.0, 25.0, false), (60.0, 20.0, false)] {
            assert_eq!(is_stale(&settings.session, &zone, utc(first)..=utc(now), utc(now)), stale, "{first} {now}");
        }
    }
}
