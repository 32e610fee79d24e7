//! One session's turns, one after another, from its inbox rows to its outbox rows.

mod chores;
mod context;
mod converse;
mod failure;
mod files;
mod follow_up;
mod forgetting;
mod heard;
mod host;
mod itself;
mod meter;
mod provenance;
mod relay;
mod session_tools;
mod show_work;
mod undoing;
mod work;

use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

pub use chores::is_person;
pub use meter::BudgetMeter;
pub use provenance::{is_forward, own_words};
pub use work::memory_request;

use super::db::{RETRY_PAUSE, Tx, session_key};
use super::inbox::{Halt, JobTurn, Journal};
use super::message::ChatMessage;
use super::model_choice::{self, Offer};
use super::outbox::Outgoing;
use super::scheduler::Ending;
use super::state::State;
use super::watcher::Event;
use crate::agent::{Conversation, TurnContext};
use crate::channel::Segment;
use crate::host::task;
use crate::schedule::checklist;
use crate::tools::hooks;
use crate::types::transcript::ChatEvent;
use crate::types::{Act, ChannelId, Rights, SessionKey, UnixMs};
use context::Turn;

/// A reply that comes sooner than this needs no typing notice, which could otherwise arrive after it.
const TYPING_AFTER: Duration = Duration::from_millis(200);
const TYPING_EVERY: Duration = Duration::from_millis(4500);

/// Gives each lane that has rows a task. Never ends.
pub async fn run_lanes(state: Rc<State>) {
    loop {
        task::spawn(run_lane(state.clone(), state.inbox.next_lane().await));
    }
}

async fn run_lane(state: Rc<State>, session: SessionKey) {
    while let Some(slot) = state.inbox.wait_for_turn(&session).await {
        if state.inbox.is_closed() {
            return;
        }
        let stored = state.db.conversation(&session).and_then(|it| Ok((it, state.db.get(&session_key(&session))?)));
        let Ok((conversation, journal)) = stored else {
            drop(slot);
            tokio::time::sleep(RETRY_PAUSE).await;
            continue;
        };
        let Some((rows, halted)) = state.inbox.begin_turn(&session, journal.as_ref()) else { break };
        take_turn(&state, &Turn::new(state.clone(), rows, journal, slot), conversation, halted).await;
    }
    state.inbox.release_lane(&session);
}

async fn take_turn(state: &State, turn: &Turn, mut conversation: Conversation, halted: oneshot::Receiver<Halt>) {
    let (start, session) = (Instant::now(), turn.session());
    super::forget::secrets::store_masked(state, &mut conversation);
    let halt = tokio::select! {
        biased;
        halt = halted => halt.ok(),
        () = keep_typing(state, turn) => None,
        () = answer(state, turn, &mut conversation) => None,
    };
    match halt {
        Some(Halt::Stopped) => {
            conversation.close_open_calls("stopped by the user; it may have partly run");
            if turn.was_heard() {
                conversation.record(ChatEvent::Stopped);
            }
            let said = still_owed(state, turn, &mut conversation);
            state.db.commit_or_defer(|tx| {
                tx.write(conversation.unsaved());
                said.iter().for_each(|said| say_after_stop(state, tx, turn, said));
            });
        }
        Some(Halt::Withdrawn) => {
            conversation
                .close_open_calls("ended there: a newer message came in place of an approval. Words never approve");
            give_way(
                state,
                turn,
                &mut conversation,
                "I have withdrawn my question and gone no further, since a new message came. Only its own choices say yes.",
                true,
            );
        }
        // Rows that the conversation does not have yet stay, and are collected with the newer one.
        Some(Halt::Interrupted) if turn.was_heard() => {
            conversation.close_open_calls("interrupted by a newer message; it may have partly run");
            give_way(state, turn, &mut conversation, "Interrupted by a newer message.", false);
        }
        Some(Halt::Interrupted | Halt::Abandoned) | None => {}
    }
    state.inbox.end_turn(session);
    state.approvals.forget(session);
    turn.end();
    model_choice::report_takeovers(state);
    state.retention.after_turn(turn.head());
    state.backups.offer_if_due(&turn.head().caller);
    state.health.check_store();
    let (ms, tokens) = (start.elapsed().as_millis() as u64, turn.usage().total());
    tracing::info!(%session, ms, tokens, "{}", if halt.is_some() { "turn stopped" } else { "turn ended" });
}

/// Ends a turn for a newer message, and keeps what it has done. A watcher always gets the `note`.
fn give_way(state: &State, turn: &Turn, conversation: &mut Conversation, note: &str, tells_chat: bool) {
    conversation.record(ChatEvent::Notice(note.to_owned()));
    let said = still_owed(state, turn, conversation).filter(|_| turn.head().input.job().is_none()).map(Event::Answer);
    state.db.commit_or_defer(|tx| {
        tx.write(conversation.unsaved());
        state.inbox.finish(tx, turn.session(), turn.ids());
        said.iter().for_each(|said| say(state, tx, turn, said));
        if tells_chat && !turn.is_watched() {
            state.outbox.say(tx, &turn.head().caller.address, note);
        }
    });
    turn.tell(&Event::Note(note.to_owned()));
}

/// What the model said beside its calls, in a turn that ends early. A watcher has seen that as it came.
fn still_owed(state: &State, turn: &Turn, conversation: &mut Conversation) -> Option<String> {
    let is_watched = turn.is_watched() || turn.head().caller.address.channel.is_console() && turn.head().wants_answer();
    let said = conversation.unsent.take().filter(|_| turn.session().depth() == 0 && !is_watched);
    said.inspect(|said| state.db.provenance(turn.session()).model_wrote(said))
}

/// It arrives after the word that the turn has stopped, and must not look as if that went on.
fn say_after_stop(state: &State, tx: &mut Tx, turn: &Turn, said: &str) {
    let said = format!("{said}\n\n(I wrote this before I was stopped.)");
    match turn.head().input.job() {
        Some(job) => state.scheduler.say_before_failing(
            tx,
            job.receipt,
            vec![Segment::Markdown(checklist::without_token(&said))],
        ),
        None => say(state, tx, turn, &Event::Answer(said)),
    }
}

/// Works out the answer, and commits it together with the transcript and the removal of its rows.
async fn answer(state: &State, turn: &Turn, conversation: &mut Conversation) {
    let (head, session) = (turn.head(), turn.session());
    state.inbox.note_last_chance(turn.rows()[0].0, head).await;
    chores::before(turn, conversation);
    let (job, had_start) = (head.input.job(), conversation.start());
    let is_too_late = job.is_some_and(|job| !turn.is_resumed() && state.scheduler.is_too_late(job, UnixMs::now()));
    let mut events = match (is_too_late, follow_up::is_one_too_many(state, turn)) {
        (true, _) => Vec::new(),
        (_, false) => work::work(state, turn, conversation).await,
        (_, true) if session.depth() == 0 => return follow_up::halt(state, turn, conversation).await,
        // Its report is then one too many for its maker, who asks.
        (_, true) => {
            conversation.hear(turn.hear().unwrap_or_default());
            vec![Event::Failed(follow_up::TO_ITS_MAKER.to_owned())]
        }
    };
    let offer = offer_other_models(state, turn, &mut events).await;
    let write = |tx: &mut Tx| {
        state.inbox.finish(tx, session, turn.ids());
        match job {
            Some(job) if is_too_late => state.scheduler.end_run(tx, Some(job.receipt), Ending::Missed),
            Some(job) => end_run(turn, tx, job, &events, conversation),
            None => tx.write(conversation.unsaved()),
        }
        chores::after(tx, turn, conversation, had_start, &events);
        // A sub-agent speaks only to its maker.
        if session.depth() > 0 {
            state.subagents.end_turn(tx, session, turn.ids().len(), events.last());
        } else if job.is_none() && !turn.is_watched() {
            events.iter().for_each(|event| say(state, tx, turn, event));
        }
        offer.iter().for_each(|(offer, waits)| offer.put(state, tx, *waits));
    };
    state.db.commit_patiently(&write).await;
    for event in events.iter().filter(|_| session.depth() == 0) {
        if let Event::Answer(text) = event {
            state.agents.run_hooks(hooks::Event::MessageOut { to: &head.caller.address, text });
        }
        turn.tell(event);
    }
}

/// For a turn that failed for want of its model: what to put to the owners, and whether its sender waits for that.
async fn offer_other_models(state: &State, turn: &Turn, events: &mut Vec<Event>) -> Option<(Offer, bool)> {
    let (gone, caller) = (turn.take_missing_model()?, turn.caller());
    let Some(Event::Failed(why)) = events.last_mut() else { return None };
    let offer = Offer::new(state, &caller, gone).await?;
    if caller.rights == Rights::Owner && turn.is_watched() {
        why.push_str(&offer.as_lines());
        return None;
    }
    let is_in_chat = caller.session.depth() == 0 && caller.address.channel.is_chat() && !turn.is_watched();
    let waits = is_in_chat && turn.head().input.job().is_none();
    if waits {
        events.pop();
    }
    Some((offer, waits))
}

fn say(state: &State, tx: &mut Tx, turn: &Turn, event: &Event) {
    let caller = &turn.head().caller;
    let own = |message: ChatMessage| vec![Outgoing::new(&caller.address, Act::SAY, message)];
    let rows = match event {
        Event::Answer(text) => {
            Outgoing::answer(&caller.address, caller, vec![Segment::Markdown(text.clone())].into(), turn.last_message())
        }
        Event::Failed(why) if turn.is_over_budget() && caller.rights == Rights::Owner => {
            own(state.budget.with_button(why.clone()))
        }
        Event::Failed(why) => own(turn.failure_in_a_chat(why)),
        Event::Note(text) => own(text.as_str().into()),
        _ => Vec::new(),
    };
    for mut row in rows {
        // A program that comes back must know which of its messages this answers.
        if let (ChannelId::Api, Act::Say { reply_to, .. }) = (row.to.channel, &mut row.act) {
            *reply_to = turn.last_message();
        }
        state.outbox.post(tx, row);
    }
}

/// A job's turn speaks through its job.
fn end_run(turn: &Turn, tx: &mut Tx, job: &JobTurn, events: &[Event], conversation: &Conversation) {
    let state = turn.state();
    let harmless = matches!(state.db.get::<Journal>(&session_key(conversation.key())), Ok(None));
    // Only a checklist's answer can be small talk round the token.
    let shown = |text: &str| match job.receipt.job.is_built_in() {
        true => checklist::alert(text),
        false => Some(checklist::without_token(text)).filter(|rest| !rest.is_empty()),
    };
    let answer = events.iter().find_map(|event| if let Event::Answer(text) = event { shown(text) } else { None });
    let failure = events
        .iter()
        .find_map(|event| if let Event::Failed(why) = event { Some(turn.failure_in_a_chat(why)) } else { None });
    // A run that changed nothing and found nothing would only crowd out real conversations.
    if !(job.isolated && harmless && answer.is_none()) {
        tx.write(conversation.unsaved());
    }
    let late = job.late.clone().filter(|_| answer.is_some()).map(Segment::Plain);
    let message: Vec<_> = answer.map(Segment::Markdown).into_iter().chain(late).collect();
    if failure.is_some() && !message.is_empty() {
        state.scheduler.say_before_failing(tx, job.receipt, message.clone());
    }
    let ending =
        failure.map_or(Ending::Answered { message, requested: job.requested }, |why| Ending::Failed { why, harmless });
    state.scheduler.end_run(tx, Some(job.receipt), ending);
}

/// Never ends.
async fn keep_typing(state: &State, turn: &Turn) {
    let to = &turn.head().caller.address;
    let is_shown = turn.head().input.job().is_none() && turn.session().depth() == 0 && to.channel.is_chat();
    tokio::time::sleep(TYPING_AFTER).await;
    loop {
        if is_shown && turn.holds_slot() && state.outbox.held_until(to).is_none() {
            let at = state.channels.present_address(to);
            state.channels.call(to.channel, move |channel| channel.typing(&at)).await.ok();
        }
        tokio::time::sleep(TYPING_EVERY).await;
    }
}
