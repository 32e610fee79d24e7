//! Admission, lanes, chat commands and delivery.
//!
//! Whatever starts a turn is an inbox row, and whatever must be said is an outbox row. Both are in the store, and
//! mirrored in memory so that the gateway can still speak when the store fails.

mod admit;
mod adopt;
mod agents;
mod album;
mod approvals;
mod background;
mod backup;
mod change;
mod claim;
mod commands;
mod context;
mod control;
mod converse;
mod doctor;
mod fit;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod habits;
mod inbox;
mod intake;
mod jobs;
mod lane;
mod link;
mod memory;
mod neighbours;
mod nodes;
mod notices;
mod offers;
mod opening;
mod outbox;
mod pairing;
mod port;
#[cfg(test)]
mod power_cuts;
mod preview;
mod queue;
mod receive;
mod recent;
mod reply;
mod retention;
mod route;
mod run;
mod secrets;
mod services;
mod sessions;
mod settings;
mod skills;
mod spend;
mod status;
mod subagents;
mod terminal;
mod turn;
mod update;
mod wifi;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, Semaphore};

pub use adopt::Adoption;
pub use approvals::Verdict;
pub use commands::menu;
pub use control::Request;
pub use memory::MemoryRequest;
pub use port::{Accepted, Declined, HookCall, JobMark, Order, Upload};
pub use terminal::{Event, Watcher};

use crate::config::{Live, Settings};
use crate::net;
use crate::store::{Batch, Store, StoreError};
use crate::tools::hooks::Hooks;
use crate::types::job::Receipt;
use crate::types::{Address, ChannelId, SessionKey, UnixMs};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// `peaclaw run`.
    Service,
    /// Started inside a terminal command. It has no channels, and runs only the terminal's turns.
    Embedded,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The store has not been read yet.
    Loading {
        crashed: bool,
    },
    Running,
    /// No new turn starts.
    Draining,
    /// No new send starts either.
    Stopping,
}

pub struct Gateway {
    mode: Mode,
    phase: Cell<Phase>,
    started: Instant,
    settings: Live,
    /// What is wrong with the settings file, while older settings are in force.
    settings_problem: RefCell<Option<String>>,
    store: Store,
    /// Changes that ride on the next commit: counters, and whatever a failed commit left behind.
    owed: RefCell<Batch>,
    /// The ends of runs whose jobs could not be read.
    owed_endings: RefCell<Vec<(Receipt, run::Ending)>>,
    next_id: Cell<u64>,
    agents: agents::Agents,
    subagents: subagents::Subagents,
    sweeps: RefCell<retention::Sweeps>,
    /// When each agent's stored media was last checked.
    tidied: RefCell<BTreeMap<String, Instant>>,
    hooks: Hooks,
    links: RefCell<BTreeMap<ChannelId, Rc<link::Link>>>,
    /// By the channel's name.
    handled: RefCell<BTreeMap<String, receive::Handled>>,
    /// The fingerprint of the message that is being admitted.
    admitting: Cell<Option<u64>>,
    recent: RefCell<recent::Recent>,
    lanes: RefCell<BTreeMap<SessionKey, inbox::Lane>>,
    slots: Arc<Semaphore>,
    chats: RefCell<BTreeMap<Address, outbox::Chat>>,
    /// Tool calls that wait to hear what became of an outbox row.
    awaited: RefCell<BTreeMap<u64, tokio::sync::oneshot::Sender<outbox::Fate>>>,
    /// Until when each chat must be left alone, as its service has asked.
    holds: RefCell<BTreeMap<Address, tokio::time::Instant>>,
    sends_in_flight: Cell<usize>,
    /// Wakes deliveries that are waiting out a failure.
    back_online: Notify,
    /// Wakes those that wait for their reader.
    someone_spoke: Notify,
    approvals: RefCell<Vec<Rc<approvals::Approval>>>,
    missed_hosts: RefCell<Vec<approvals::Asked>>,
    /// Terminals that wait for an answer, by inbox row.
    watchers: RefCell<BTreeMap<u64, Watcher>>,
    claims: RefCell<claim::Claims>,
    /// By chat, whatever the topic.
    guest_rates: RefCell<BTreeMap<Address, admit::Rate>>,
    today: RefCell<spend::Today>,
    troubles: RefCell<notices::Troubles>,
    agenda: jobs::Agenda,
    backups: backup::Backups,
    nodes: Rc<crate::tools::nodes::Nodes>,
    applicants: RefCell<Vec<nodes::Applicant>>,
    restart: Notify,
    revised: Notify,
    news: tokio::sync::watch::Sender<()>,
}

impl Gateway {
    /// `crashed` says that the service did not stop cleanly when it last ran.
    pub fn new(settings: Live, client: net::Client, mode: Mode, crashed: bool) -> Result<Rc<Self>, String> {
        let current = settings.get();
        let store = Store::open(&current.state_dir, crashed)?;
        let nodes = Rc::new(crate::tools::nodes::Nodes::new(store.clone()));
        let agents = agents::Agents::new(settings.clone(), client, store.clone(), nodes.clone())?;
        let gateway = Rc::new(Self {
            mode,
            phase: Cell::new(Phase::Loading { crashed: crashed && mode == Mode::Service }),
            started: Instant::now(),
            settings_problem: RefCell::default(),
            store,
            owed: RefCell::default(),
            owed_endings: RefCell::default(),
            next_id: Cell::new(change::UNLOADED_IDS),
            agents,
            subagents: subagents::Subagents::default(),
            sweeps: RefCell::default(),
            tidied: RefCell::default(),
            hooks: Hooks::new(settings.clone()),
            links: RefCell::default(),
            handled: RefCell::default(),
            admitting: Cell::default(),
            recent: RefCell::default(),
            lanes: RefCell::default(),
            slots: Arc::new(Semaphore::new(lane::SLOTS as usize)),
            chats: RefCell::default(),
            awaited: RefCell::default(),
            holds: RefCell::default(),
            sends_in_flight: Cell::default(),
            back_online: Notify::new(),
            someone_spoke: Notify::new(),
            approvals: RefCell::default(),
            missed_hosts: RefCell::default(),
            watchers: RefCell::default(),
            claims: RefCell::new(claim::Claims::load(&current.state_dir)),
            guest_rates: RefCell::default(),
            today: RefCell::default(),
            troubles: RefCell::default(),
            agenda: jobs::Agenda::default(),
            backups: backup::Backups::default(),
            nodes,
            applicants: RefCell::default(),
            restart: Notify::new(),
            revised: Notify::new(),
            news: tokio::sync::watch::Sender::new(()),
            settings,
        });
        if let Err(error) = gateway.load() {
            tracing::error!(%error, "starting without the store; messages wait at their service until it works");
        }
        if mode == Mode::Service {
            gateway.hooks.notify(crate::tools::hooks::Event::Start);
            crate::host::task::spawn(gateway.clone().keep_schedule());
        }
        Ok(gateway)
    }

    /// Takes up the work that the store holds, once.
    fn load(self: &Rc<Self>) -> Result<(), StoreError> {
        let Phase::Loading { crashed } = self.phase.get() else { return Ok(()) };
        let (inbox, outbox, journals) = (self.store.all()?, self.store.all()?, self.store.all()?);
        let (children, detached) = (self.store.all()?, self.store.all()?);
        let (handled, today) = (self.store.all()?, self.store.get(&Default::default())?);
        self.phase.set(Phase::Running);
        for (key, stored) in handled {
            self.handled.borrow_mut().entry(key.first_name()).or_default().absorb(stored);
        }
        self.today.replace(today.unwrap_or_default());
        let last_inbox = inbox.last().map_or(0, |(key, _): &(_, inbox::Row)| key.last_number());
        let last_outbox = outbox.last().map_or(0, |(key, _): &(_, outbox::Outgoing)| key.last_number());
        // No number comes again in a later run, since a service may tell a repeated message by it.
        let by_the_clock = u64::try_from(UnixMs::now().0).unwrap_or(0) << 10;
        self.next_id.set(last_inbox.max(last_outbox).max(by_the_clock) + 1);
        for (key, outgoing) in outbox {
            self.queue_outgoing(key.last_number(), outgoing);
        }
        self.restore_approvals(journals);
        self.resume(inbox, crashed);
        self.report_lost_commands(detached);
        self.restore_children(children);
        if crashed {
            self.note_crash();
        }
        self.check_store();
        Ok(())
    }

    pub fn settings(&self) -> Rc<Settings> {
        self.settings.get()
    }

    pub fn facilities(&self) -> crate::channel::Facilities {
        crate::channel::Facilities {
            settings: self.settings.clone(),
            sandbox: self.agents.sandbox.clone(),
            menu: menu().collect(),
        }
    }

    pub fn sandbox_report(&self) -> crate::sandbox::Report {
        self.agents.sandbox.report()
    }

    /// Resolves when an owner asks for a restart.
    pub async fn restart_wanted(&self) {
        self.restart.notified().await;
    }

    /// Lets the turns in flight and their answers finish, for `patience` at most.
    pub async fn drain(&self, patience: Duration) {
        self.phase.set(Phase::Draining);
        wait_while(patience, || self.turns_running() > 0 || self.is_sending()).await;
    }

    /// Leaves turns as the store has them, for the next start to resume. A send in flight is waited for, since one
    /// that is not recorded is repeated.
    pub async fn stop(self: &Rc<Self>) {
        self.phase.set(Phase::Stopping);
        self.abandon_turns();
        self.agents.interrupt_commands();
        self.detach_all().await;
        if let Err(error) = self.commit(change::Change::default()) {
            tracing::warn!(%error, "could not save the last changes");
        }
        self.store.close();
    }
}

async fn wait_while(patience: Duration, busy: impl Fn() -> bool) {
    let start = Instant::now();
    while busy() && start.elapsed() < patience {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
