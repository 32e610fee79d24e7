//! Admission, lanes, chat commands and delivery.
//!
//! Whatever starts a turn is an inbox row, and whatever must be said is an outbox row. Each piece of state has one
//! owner, which holds only the owners below it. docs/architecture.md has their order.

mod access;
mod admit;
mod agents;
mod approvals;
mod backups;
mod budget;
mod channels;
mod chores;
mod commands;
mod control;
mod db;
mod delivery;
mod forget;
mod health;
mod history;
mod housekeeping;
mod inbox;
mod load;
mod message;
mod mode;
mod model_choice;
mod model_names;
mod nodes;
mod outbox;
mod party;
mod people;
mod port;
mod receive;
mod recent;
mod retention;
mod scheduler;
mod sessions;
mod settings;
mod setup;
mod state;
mod status;
mod subagents;
mod terminal;
mod turn;
mod undo;
mod watcher;

use std::rc::Rc;
use std::time::Duration;

pub use access::{App, Device, Scopes, add_guest};
pub use approvals::Verdict;
pub use commands::help::menu;
pub use control::{MemoryRequest, Request};
#[cfg(test)]
pub use message::plain_text;
pub use mode::Mode;
#[cfg(any(test, fuzzing))]
pub use outbox::fuzz;
pub use port::{
    Accepted, Declined, Edit, HookCall, JobMark, Order, PortApi, Reader, Said, Sending, Speaker, Standing, Upload,
};
pub use watcher::{Event, Watcher};

use crate::channel::{self, Facilities};
use crate::config::{Account, Live, Settings};
use crate::host::task;
use crate::store::StoreError;
use crate::tools::hooks;
use crate::{net, sandbox};
use settings::{Proof, TRIAL};
use state::State;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Agent(#[from] agents::AgentError),
}

#[derive(Clone)]
pub struct Gateway {
    state: Rc<State>,
}

impl Gateway {
    /// Builds the owners and sets them going. `crashed` says that the service did not stop cleanly when it last ran.
    pub fn start(live: Live, client: net::Client, mode: Mode, crashed: bool) -> Result<Self, StartError> {
        let db = db::Db::open(&live.get().state_dir, crashed)?;
        let agents = agents::Agents::new(&live, &client, &db)?;
        let sessions = sessions::Sessions::new(&live, &db);
        let access = access::Access::new(&live, &db);
        let channels = channels::Channels::new(&live, &db, mode, commands::names());
        let outbox = outbox::Outbox::new(&live, &db, &agents, &sessions, &access, &channels);
        let approvals = approvals::Approvals::new(&live, &db, &access, &outbox);
        let inbox = inbox::Inbox::new(&db, &agents, &sessions, &access, &approvals, mode);
        let scheduler = scheduler::Scheduler::new(
            &live, &client, &db, &agents, &sessions, &access, &outbox, &approvals, &inbox, mode,
        );
        let subagents = subagents::Subagents::new(&live, &db, &inbox, &scheduler, mode);
        let health = health::Health::new(&live, &db, &access, &channels, &outbox, &scheduler, mode);
        let state = Rc::new(State {
            budget: budget::Budget::new(&live, &db),
            chores: chores::Chores::new(&live, &db, mode),
            editor: settings::SettingsEditor::new(&live, &db, &access, &channels, &outbox, mode),
            nodes: nodes::Nodes::new(&live, &db, &agents, &outbox),
            backups: backups::Backups::new(&live, &db, &sessions, &access, &outbox),
            retention: retention::Retention::new(&live, &db, &agents, &sessions, &outbox, &inbox, &subagents, &health),
            restart: Rc::default(),
            commands: commands::help::menu(),
            mode,
            live,
            client,
            db,
            agents,
            sessions,
            access,
            channels,
            recent: Rc::default(),
            outbox,
            approvals,
            inbox,
            scheduler,
            subagents,
            health,
        });
        let crashed = crashed && mode == Mode::Service;
        if let Err(error) = load::load(&state, crashed) {
            tracing::error!(%error, "starting without the store; messages wait at their service until it works");
        }
        task::spawn(turn::run_lanes(state.clone()));
        task::spawn(delivery::run(state.clone()));
        task::spawn(undo::tell_owners(state.clone()));
        task::spawn(Self { state: state.clone() }.keep_store(crashed));
        if mode == Mode::Service {
            state.agents.run_hooks(hooks::Event::Start);
        }
        Ok(Self { state })
    }

    /// Loads the store as soon as it can, starts the schedules, and from then on reports its failures.
    async fn keep_store(self, crashed: bool) {
        let state = &self.state;
        while !state.db.is_loaded() {
            state.health.check_store();
            tokio::time::sleep(db::RETRY_PAUSE).await;
            load::load(state, crashed).ok();
        }
        task::spawn(housekeeping::run(state.clone()));
        if state.mode == Mode::Service {
            task::spawn(state.scheduler.clone().run());
        }
        loop {
            state.db.failed().await;
            state.health.check_store();
        }
    }

    /// Has every part take up the settings that are in force, and connects the channels that they name.
    pub fn follow_settings(&self) {
        let state = &self.state;
        for account in state.channels.follow_settings() {
            let lent = Facilities {
                settings: state.live.clone(),
                sandbox: state.agents.sandbox().clone(),
                menu: commands::help::public_menu(),
                store: state.db.handle_for_tools(),
            };
            let (client, login) = (state.client.clone(), account.clone());
            self.attach(account, Box::new(move || channel::connect(&login, &client, Some(&lent))));
        }
        state.db.commit_or_defer(|tx| state.access.remove_ended_apps(tx));
        state.scheduler.follow_settings();
        state.backups.follow_settings();
        model_choice::follow_settings(state).ok();
        setup::follow_settings(state);
        state.health.publish_status();
        state.db.publish_news();
    }

    pub fn attach(&self, account: Account, connect: channels::Connect) {
        task::spawn(receive::listen(self.state.clone(), self.state.channels.attach(account, connect)));
        self.state.outbox.wake();
    }

    /// Follows the changes that owners make from the chat. Never ends.
    pub async fn follow_the_chat(&self) -> std::convert::Infallible {
        loop {
            self.state.editor.settle_overlay().await;
            self.state.editor.revised().await;
            self.follow_settings();
        }
    }

    /// Puts a saved file's settings in force. Returns the earlier ones if it changes a connection that worked.
    pub async fn reload(&self, new: Settings) -> Option<Rc<Settings>> {
        let old = self.state.settings();
        let is_risky =
            !new.channels.is_empty() && old.channels_unlike(&new).any(|it| self.state.channels.is_well(it.channel));
        self.state.editor.replace(new).await;
        self.follow_settings();
        is_risky.then_some(old)
    }

    /// Goes back to `earlier` unless the changed channels connect. Says whether the new settings stay.
    pub async fn try_out_reloaded(&self, earlier: &Settings) -> bool {
        let changed: Vec<_> = self.state.settings().channels_unlike(earlier).map(|account| account.channel).collect();
        let undo = |why| {
            self.state.live.set(earlier.clone());
            self.follow_settings();
            self.set_settings_problem(Some(format!("With the new ones I cannot connect: {why}")));
            false
        };
        self.state.editor.try_out(Proof::Hears(&changed), TRIAL, async || true, undo).await
    }

    /// `problem` is what is wrong with the settings file, if older settings are in force.
    pub fn set_settings_problem(&self, problem: Option<String>) {
        self.state.health.set_settings_problem(problem);
    }

    pub fn note_overlay_problem(&self, why: &str) {
        tracing::error!("leaving out changes made from the chat: {why}");
        let note = message::ChatMessage::from("I am leaving out a change made from the chat, which no longer fits.");
        self.state.health.mention_now(why, note.details(why));
    }

    /// Answers a terminal command through `watcher`.
    pub fn control(&self, request: Request, as_json: bool, watcher: Watcher) {
        control::serve(&self.state, request, as_json, watcher);
    }

    pub fn port(&self) -> PortApi {
        PortApi::new(self.state.clone())
    }

    pub fn sandbox_report(&self) -> sandbox::Report {
        self.state.agents.sandbox().report()
    }

    pub fn is_making_progress(&self) -> bool {
        self.state.channels.is_making_progress()
    }

    /// Resolves when an owner asks for a restart.
    pub async fn restart_wanted(&self) {
        self.state.restart.notified().await;
    }

    /// Lets the turns in flight and their answers finish, for `patience` at most.
    pub async fn drain(&self, patience: Duration) {
        let State { inbox, outbox, .. } = &*self.state;
        inbox.close();
        task::wait_while(patience, || inbox.turns_running() > 0 || outbox.is_sending()).await;
    }

    /// For a terminal command, which has no later time for them.
    pub async fn finish_chores(&self) {
        task::wait_while(Duration::from_secs(120), || self.state.chores.has_work()).await;
    }

    /// Leaves turns as the store has them, for the next start to resume. A send in flight is waited for, since one
    /// that is not recorded is repeated.
    pub async fn stop(&self) {
        let state = &self.state;
        state.inbox.close();
        state.inbox.abandon_turns();
        state.chores.interrupt();
        state.agents.interrupt_commands();
        state.channels.close().await;
        state.db.close();
    }

    #[cfg(test)]
    pub fn state(&self) -> &State {
        &self.state
    }
}
