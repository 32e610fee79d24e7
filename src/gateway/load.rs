//! Taking up the work that the store holds.

use super::commands::model_key;
use super::db::RowId;
use super::inbox::{Journal, LostCommand, Row};
use super::mode::Mode;
use super::outbox::Outgoing;
use super::scheduler::Ending;
use super::state::State;
use crate::store::{Key, StoreError};
use crate::types::{UnixMs, text};

/// Reads everything first, so that a failure changes nothing and it can be tried again.
pub fn load(state: &State, crashed: bool) -> Result<(), StoreError> {
    let db = &state.db;
    let (inbox, outbox, progress) = (db.all::<Row>()?, db.all::<Outgoing>()?, db.all()?);
    let (journals, children, lost) = (db.all::<Journal>()?, db.all()?, db.all::<LostCommand>()?);
    let (handled, today, mentioned) = (db.all()?, db.get(&Key::default())?, db.get(&Key::default())?);

    let last_rows = inbox.last().map(|(key, _)| key).into_iter().chain(outbox.last().map(|(key, _)| key));
    db.mark_loaded(last_rows.map(RowId::of).max(), UnixMs::now());
    state.budget.restore(today);
    state.channels.restore(handled);
    state.outbox.restore(outbox, &progress);
    state.approvals.restore(journals.into_iter().filter_map(|(_, journal)| journal.asked));
    state.health.restore(mentioned);
    db.commit_or_defer(|tx| {
        for Row { caller, input, .. } in state.inbox.restore(tx, inbox, crashed) {
            state.approvals.forget(&caller.session);
            let (failure, words) =
                ("I crashed three times while working on", text::line(input.words().unwrap_or("your command"), 80));
            match input.job().map(|turn| turn.receipt) {
                None => {
                    state.outbox.say(tx, &caller.address, format!("{failure} \"{words}\", so I have given up on it."))
                }
                run => state.scheduler.end_run(
                    tx,
                    run,
                    Ending::Failed { why: format!("{failure} it.").into(), harmless: false },
                ),
            }
        }
        // These are left to the service, since a command such as `status` calls no model.
        for (key, LostCommand(row)) in lost.into_iter().filter(|_| state.mode == Mode::Service) {
            tx.delete::<LostCommand>(&key);
            state.inbox.add(tx, row);
        }
    });
    state.subagents.restore(children);
    state.agents.recover_changes();
    if crashed {
        tracing::warn!("the last run did not stop cleanly");
        let note = "I am back after a crash or a power cut, and will finish anything that was under way.";
        state.health.mention_now("crash", note);
    }
    if let Some(question) = model_key::question(&state.settings()).filter(|_| state.mode == Mode::Service) {
        db.commit_or_defer(|tx| state.health.mention(tx, &format!("{:?}", question.buttons), question));
    }
    state.health.check_store();
    Ok(())
}
