//! Doing the chores. They are silent, unless there is a skill to offer or an owner has asked.

mod record;
mod review;

use std::error::Error;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::budget::Category;
use super::chores::{Chore, Ending, Task};
use super::db::{RETRY_PAUSE, Tx};
use super::inbox::Row;
use super::message::ChatMessage;
use super::state::State;
use super::turn::BudgetMeter;
use crate::agent::{Clerk, ClerkError, Folded, Tidied};
use crate::model::Charge;
use crate::types::{Place, Rights, UnixMs, Usage, text};
use crate::undo::{Occasion, Turn, TurnId};

/// How long a chore lets people go first at a server that may take one request at a time.
const GIVING_WAY: Duration = Duration::from_secs(600);
const SHOWN_LINES: usize = 12;

type Failure = Box<dyn Error>;

/// Ends when the inbox closes.
pub async fn run(state: Rc<State>) {
    loop {
        state.chores.until_due().await;
        if state.inbox.is_closed() {
            return;
        }
        let (floor, mut tx) = (state.chores.pause().await, state.db.begin());
        let begun = state.chores.begin(&mut tx, UnixMs::now());
        if tx.commit().is_err() {
            drop(floor);
            tokio::time::sleep(RETRY_PAUSE).await;
        } else if let Some((chore, halted)) = begun {
            tokio::select! {
                biased;
                _ = halted => {}
                () = Box::pin(see_to(&state, &chore)) => {}
            }
        }
    }
}

async fn see_to(state: &State, chore: &Chore) {
    let (caller, mut tx) = (&chore.caller, state.db.begin());
    let ending = work(state, &mut tx, chore).await.unwrap_or_else(|why| {
        tracing::warn!(session = %caller.session, "could not see to the notes: {why}");
        if matches!(chore.task, Task::Tidy { is_asked: true, .. }) {
            let failed = ChatMessage::from(format!("I could not tidy my notes. {why} Nothing is lost."));
            state.outbox.say(&mut tx, &caller.address, failed.button("Try again", "/tidy"));
        }
        if matches!(why.downcast_ref(), Some(ClerkError::OverBudget)) { Ending::PutOff } else { Ending::Failed }
    });
    state.chores.end(&mut tx, chore, ending, UnixMs::now());
    tx.commit_or_defer();
}

/// It puts nothing in `tx` before its last wait.
async fn work(state: &State, tx: &mut Tx, Chore { caller, task, .. }: &Chore) -> Result<Ending, Failure> {
    let (session, agent) = (&caller.session, state.agents.of(&caller.session)?);
    // A model that may not write files or propose skills may not do so here either.
    let tool = if matches!(task, Task::Review { .. }) { "skills" } else { "write" };
    let is_asked = matches!(task, Task::Tidy { is_asked: true, .. });
    if state.access.still_admits(caller).is_err() || !agent.may_use(caller, tool) {
        if is_asked {
            state.outbox.say(tx, &caller.address, "My settings do not let me write files, so I keep no notes.");
        }
        return Ok(Ending::Done);
    }
    // The last of a day's budget is for people.
    if state.budget.is_short() && !is_asked && !matches!(task, Task::Save { .. }) {
        return Ok(Ending::PutOff);
    }
    let category = if caller.rights == Rights::Owner { Category::Compaction } else { Category::Guest };
    let meter = BudgetMeter { state, category, turn: None, caller: Some(caller) };
    let clerk = agent.clerk(state.db.conversation(session)?, caller, &meter).await?;
    give_way(state, &clerk).await;
    match *task {
        Task::Save { from, has_strangers_text } => {
            let is_unmixed = caller.place == Place::Private
                && !has_strangers_text
                && !state.db.provenance(session).has_strangers_text();
            let (said, end) = record::said(state, session, from, is_unmixed)?;
            if !said.is_empty() && clerk.take_notes(&said).await? {
                state.chores.tidy_tonight(tx, caller, UnixMs::now());
            }
            let has_more = state.db.find_entry(session, end, crate::store::Order::OldestFirst, &|it| !it.is_event())?;
            if has_more.is_some() || state.inbox.is_busy(session) {
                return Ok(Ending::SavedUpTo(end));
            }
        }
        Task::Tidy { since, is_asked } => {
            let (key, id) = (Folded::key(caller), TurnId::random());
            let folded = state.db.get(&key)?.unwrap_or_default();
            let tidied = clerk.tidy(&folded, since, is_asked, Turn { id, occasion: Occasion::Tidying }).await?;
            tidied.folded.iter().filter(|new| **new != folded).for_each(|new| tx.put(&key, new));
            tracing::info!(%session, added = tidied.added.len(), archived = tidied.archived.len(), "tidied the notes");
            if is_asked {
                state.outbox.say(tx, &caller.address, report(&tidied, id));
            }
        }
        Task::Review { from, has_strangers_text } => {
            review::review(state, tx, &clerk, caller, from, has_strangers_text).await?;
        }
    }
    Ok(Ending::Done)
}

/// A model that costs nothing is on a server at home.
async fn give_way(state: &State, clerk: &Clerk<'_>) {
    let (start, token) = (Instant::now(), Charge::of(Usage { input: 1, ..Usage::default() }));
    let is_at_home = token.worth(&state.settings(), &clerk.model) == 0.0;
    while is_at_home && state.inbox.count(&Row::wants_answer) > 0 && start.elapsed() < GIVING_WAY {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

fn report(Tidied { added, archived, .. }: &Tidied, id: TurnId) -> ChatMessage {
    if added.is_empty() && archived.is_empty() {
        return "My notes are tidy. Nothing needed changing.".into();
    }
    let mut message = ChatMessage::from("I have tidied my notes.");
    for (heading, lines) in
        [("I now keep in mind:", added), ("I have put away, where I can still look it up:", archived)]
    {
        let shown: Vec<_> = lines.iter().take(SHOWN_LINES).map(|line| text::line(line, 160)).collect();
        if !shown.is_empty() {
            message = message.plain(heading).code(&shown.join("\n"));
        }
        if lines.len() > shown.len() {
            message = message.plain(format!("And {} more.", lines.len() - shown.len()));
        }
    }
    message.button("Undo", format!("/undo yes {id}"))
}
