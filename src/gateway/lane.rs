//! One session's turns, one after another, from its inbox rows to its outbox rows.

use std::fmt::Write;
use std::rc::Rc;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use tokio::sync::oneshot;

use super::change::Change;
use super::inbox::{Halt, Input, ON_TRIAL, Row, SUSPECT};
use super::terminal::Event;
use super::turn::{Journal, NO_ACCESS, Turn};
use super::{Gateway, Phase, album};
use crate::agent::{self, Agent, Conversation, Outcome, Stage};
use crate::channel::Segment;
use crate::config::QueueMode;
use crate::host::task;
use crate::store::{Batch, Key};
use crate::tools::hooks;
use crate::types::{Place, SessionKey, ToolCall, ToolResult, text};

/// How many turns run at once.
pub const SLOTS: u32 = 4;
/// A reply that comes sooner than this needs no typing notice, which could otherwise arrive after it.
const TYPING_AFTER: Duration = Duration::from_millis(200);
const TYPING_EVERY: Duration = Duration::from_millis(4500);
const SHELL_OUTPUT_BYTES: usize = 64 << 10;

pub async fn run(gateway: Rc<Gateway>, session: SessionKey) {
    let head = || gateway.lanes.borrow().get(&session)?.rows.front().map(|(_, row)| row.crashes);
    while let Some(crashes) = head() {
        let _subagent_slot = if session.depth() > 0 { gateway.subagents.slots.acquire().await.ok() } else { None };
        let weight = if crashes >= SUSPECT { SLOTS } else { 1 };
        let slot = gateway.slots.clone().acquire_many_owned(weight).await.ok();
        if gateway.phase.get() != Phase::Running {
            return;
        }
        if let Some(until) = gateway.gathering(&session) {
            drop(slot);
            tokio::time::sleep_until(until).await;
            continue;
        }
        let key = Key::name(session.as_str());
        let stored = Conversation::load(&gateway.store, &session).and_then(|c| Ok((c, gateway.store.get(&key)?)));
        let Ok((conversation, journal)) = stored else {
            gateway.check_store();
            drop(slot);
            tokio::time::sleep(Duration::from_secs(3)).await;
            continue;
        };
        let (halt, halted) = oneshot::channel();
        let Some(rows) = take_rows(&gateway, &session, journal.as_ref(), halt) else { break };
        let turn = Turn::new(gateway.clone(), rows, journal, slot);
        take_turn(&gateway, &turn, conversation, halted).await;
    }
    gateway.lanes.borrow_mut().remove(&session);
}

/// A resumed turn has the rows that it began with, and a new one collects.
fn take_rows(
    gateway: &Gateway,
    session: &SessionKey,
    journal: Option<&Journal>,
    halt: oneshot::Sender<Halt>,
) -> Option<Vec<(u64, Row)>> {
    let room = gateway.room_to_collect(session);
    let mut lanes = gateway.lanes.borrow_mut();
    let lane = lanes.get_mut(session)?;
    let begun = |(id, _): &&(u64, Row)| journal.is_some_and(|journal| journal.rows.contains(id));
    let mut rows: Vec<_> = lane.rows.iter().take_while(begun).cloned().collect();
    if rows.is_empty() && gateway.queue_mode(session) != QueueMode::Followup {
        rows = lane.joining(0, room);
    }
    if rows.is_empty() {
        rows.extend(lane.rows.front().cloned());
    }
    lane.rows.iter_mut().take(rows.len()).for_each(|(_, row)| album::close(row));
    lane.halt = Some(halt);
    (!rows.is_empty()).then_some(rows)
}

async fn take_turn(
    gateway: &Rc<Gateway>,
    turn: &Turn,
    mut conversation: Conversation,
    halted: oneshot::Receiver<Halt>,
) {
    let (start, session) = (Instant::now(), conversation.key().clone());
    let halt = tokio::select! {
        biased;
        halt = halted => halt.ok(),
        () = keep_typing(gateway, turn) => None,
        () = answer(gateway, turn, &mut conversation) => None,
    };
    match halt {
        Some(Halt::Stopped) => {
            conversation.close_open_calls("stopped by the user; it may have partly run");
            gateway.commit_or_owe(Change::of(conversation.unsaved()));
        }
        // Rows that the conversation does not have yet stay, and are collected with the newer one.
        Some(Halt::Interrupted) if turn.was_heard() => {
            conversation.close_open_calls("interrupted by a newer message; it may have partly run");
            let mut change = Change::of(conversation.unsaved());
            delete_rows(turn, &mut change);
            gateway.commit_or_owe(change);
            release_rows(gateway, turn);
            turn.tell(&Event::Note("Interrupted by a newer message.".to_owned()));
        }
        Some(Halt::Interrupted | Halt::Abandoned) | None => {}
    }
    if let Some(lane) = gateway.lanes.borrow_mut().get_mut(&session) {
        lane.halt = None;
    }
    gateway.forget_approvals(&session);
    turn.end();
    gateway.sweep_if_due();
    let (ms, tokens) = (start.elapsed().as_millis() as u64, turn.usage().total());
    tracing::info!(%session, ms, tokens, "{}", if halt.is_some() { "turn stopped" } else { "turn ended" });
}

/// Works out the answer, and commits it together with the transcript and the removal of its rows.
async fn answer(gateway: &Rc<Gateway>, turn: &Turn, conversation: &mut Conversation) {
    let (id, head) = turn.head();
    if head.crashes == SUSPECT {
        let mut batch = Batch::default();
        batch.put(&Key::number(id), &Row { crashes: ON_TRIAL, ..head.clone() });
        gateway.commit_patiently(Change::of(batch)).await;
    }
    let session = &head.caller.session;
    let events = match gateway.agents.of(session) {
        Ok(agent) => work(gateway, &agent, turn, conversation).await,
        Err(why) => vec![Event::Failed(why)],
    };

    let mut change = match head.input.job() {
        Some(job) => gateway.end_job_turn(job, &events, conversation),
        None => Change::of(conversation.unsaved()),
    };
    delete_rows(turn, &mut change);
    let child_ends = session.depth() > 0 && gateway.end_child(session, turn.ids().len(), &events, &mut change);
    // A sub-agent speaks only to its maker.
    let events = if session.depth() > 0 { Vec::new() } else { events };
    let to = &head.caller.address;
    for event in events.iter().filter(|_| !turn.is_watched() && head.input.job().is_none()) {
        match event {
            Event::Answer(text) => {
                change.answer(to, &head.caller, vec![Segment::Markdown(text.clone())], Vec::new(), turn.last_message())
            }
            Event::Note(text) | Event::Failed(text) => change.say(to, text),
            _ => {}
        }
    }
    gateway.commit_patiently(change).await;
    release_rows(gateway, turn);
    if child_ends {
        gateway.subagents.forget(session);
    }
    for event in events {
        if let Event::Answer(text) = &event {
            gateway.hooks.notify(hooks::Event::MessageOut { to, text });
        }
        turn.tell(&event);
    }
}

fn delete_rows(turn: &Turn, change: &mut Change) {
    change.batch.delete::<Journal>(&Key::name(turn.head().1.caller.session.as_str()));
    for id in turn.ids() {
        change.batch.delete::<Row>(&Key::number(id));
    }
}

fn release_rows(gateway: &Gateway, turn: &Turn) {
    let taken = turn.ids();
    if let Some(lane) = gateway.lanes.borrow_mut().get_mut(&turn.head().1.caller.session) {
        lane.rows.retain(|(id, _)| !taken.contains(id));
    }
}

async fn work(gateway: &Rc<Gateway>, agent: &Agent, turn: &Turn, conversation: &mut Conversation) -> Vec<Event> {
    let head = turn.head().1;
    let session = &head.caller.session;
    match &head.input {
        _ if !turn.is_admitted() => vec![Event::Failed(NO_ACCESS.to_owned())],
        Input::Reset => {
            conversation.reset();
            gateway.hooks.notify(hooks::Event::Reset { session });
            vec![Event::Note("New conversation started.".to_owned())]
        }
        Input::Compact(instructions) => {
            vec![agent.compact(conversation, instructions, turn).await.map_or_else(Event::Failed, Event::Answer)]
        }
        Input::Shell(command) => shell(agent, turn, command).await,
        Input::Call { tool, arguments } => vec![match call_tool(agent, turn, tool, arguments.clone()).await {
            Some(result) if result.failed => Event::Failed(result.text),
            Some(result) => Event::Note(result.text),
            None => Event::Failed(agent::INTERRUPTED.to_owned()),
        }],
        Input::Memory(arguments) => {
            vec![gateway.memory_edits(&turn.caller(), arguments).await.map_or_else(Event::Failed, Event::Note)]
        }
        Input::Aside { about, question } => {
            let outcome = async {
                let question = gateway.work_in_hand(about, &head.caller)? + question;
                agent.aside(Conversation::load(&gateway.store, about)?, &question, turn).await
            };
            told(session, outcome.await.unwrap_or_else(Outcome::Failed)).into_iter().collect()
        }
        Input::Said { .. } | Input::Notice(_) | Input::Job(_) => {
            if let Some(job) = head.input.job() {
                job.prepare(conversation, turn.is_resumed());
            }
            let opens = matches!(head.input, Input::Said { .. }) && !turn.is_resumed();
            let news = if opens { gateway.open(agent, turn, conversation).await } else { None };
            news.into_iter().chain(gateway.converse(agent, turn, conversation).await).collect()
        }
    }
}

pub fn told(session: &SessionKey, outcome: Outcome) -> Option<Event> {
    match outcome {
        Outcome::Answer(text) => Some(Event::Answer(text)),
        Outcome::Silence => None,
        Outcome::Failed(why) => {
            tracing::warn!(%session, "{why}");
            Some(Event::Failed(why))
        }
    }
}

/// Runs a tool through the same gate as the model's calls, without telling the model. `None` if a restart cut it off.
async fn call_tool(agent: &Agent, turn: &Turn, tool: &str, arguments: String) -> Option<ToolResult> {
    let call = ToolCall { id: "direct".to_owned(), name: tool.to_owned(), arguments, signature: None };
    let host = turn.host(0, Batch::default())?;
    Some(agent.tools.call(&call, &turn.caller(), &host, SHELL_OUTPUT_BYTES).await)
}

async fn shell(agent: &Agent, turn: &Turn, command: &str) -> Vec<Event> {
    let arguments = serde_json::json!({ "command": command, "yieldMs": u32::MAX }).to_string();
    let Some(result) = call_tool(agent, turn, "exec", arguments).await else {
        return vec![Event::Failed(agent::INTERRUPTED.to_owned())];
    };
    let failure = result.failed.then(|| Event::Failed("The command failed.".to_owned()));
    [Event::Answer(result.text)].into_iter().chain(failure).collect()
}

/// Never ends.
async fn keep_typing(gateway: &Gateway, turn: &Turn) {
    let head = turn.head().1;
    let (to, is_awaited) = (&head.caller.address, head.input.job().is_none() && head.caller.session.depth() == 0);
    tokio::time::sleep(TYPING_AFTER).await;
    loop {
        let is_due = turn.holds_slot() && is_awaited && gateway.held_until(to).is_none();
        if let Some(channel) = gateway.channel(to.channel).filter(|_| is_due) {
            let to = to.clone();
            let _ = task::blocking(move || channel.typing(&to)).await;
        }
        tokio::time::sleep(TYPING_EVERY).await;
    }
}

/// The rows as one message. Each carries the time at which it came, since the system prompt cannot.
pub fn render(rows: &[(u64, Row)], zone: &TimeZone) -> String {
    let mut said = String::new();
    for (_, row) in rows {
        let _ = write!(said, "[{}] ", row.at.display(zone));
        match &row.input {
            Input::Said { text, quoted, extras } => {
                if let Some(id) = &extras.message {
                    let _ = write!(said, "#{id} ");
                }
                if row.caller.place == Place::Group {
                    let _ = write!(said, "{} ({}): ", text::line(&row.caller.sender.name, 64), row.caller.sender.id);
                }
                if let Some(quoted) = quoted {
                    let _ = write!(said, "(in reply to: {}) ", text::line(quoted, 1000));
                }
                said.push_str(text);
            }
            Input::Notice(text) => said.push_str(&format!("System: {text}")),
            Input::Job(job) => said.push_str(&format!("System: {}", job.prompt.message)),
            Input::Reset
            | Input::Shell(_)
            | Input::Memory(_)
            | Input::Compact(_)
            | Input::Call { .. }
            | Input::Aside { .. } => {}
        }
        said.push('\n');
    }
    said.trim_end().to_owned()
}
