//! Troubles, and who has been told. The owners hear of each once, and never as a stream.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::access::{Access, service_name};
use super::channels::Channels;
use super::db::{Db, Tx};
use super::message::ChatMessage;
use super::mode::Mode;
use super::outbox::Outbox;
use super::scheduler::Scheduler;
use crate::config::Live;
use crate::host::board::{Board, Trouble};
use crate::host::systemd;
use crate::schedule::Job;
use crate::store::{Key, Kind, Loss, Record, StoreError};
use crate::types::{ChannelId, UnixMs, redact, text};

/// A trouble that comes and goes, or outlasts restarts, is mentioned no more often than this.
const QUIET: Duration = Duration::from_secs(6 * 3600);
const CHECK_EVERY: Duration = Duration::from_secs(45);
/// A shorter outage is not worth a message.
const DOWN: Duration = Duration::from_secs(300);
/// A poll ends within a minute, so this is three in a row.
const LATELY_SECS: u64 = 180;

/// When each recent topic was last mentioned, by its fingerprint.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mentioned(Vec<(u64, UnixMs)>);

impl Record for Mentioned {
    const KIND: Kind = Kind::Noted;
}

/// "Telegram", or for a second bot there "Telegram (work)".
pub fn link_name(id: ChannelId) -> String {
    match id {
        ChannelId::TelegramBot(name) => format!("{} ({name})", service_name(id)),
        _ => service_name(id),
    }
}

pub struct Health {
    settings: Live,
    db: Rc<Db>,
    access: Rc<Access>,
    channels: Rc<Channels>,
    outbox: Rc<Outbox>,
    scheduler: Rc<Scheduler>,
    mode: Mode,
    started: Instant,
    /// In memory too, since a store that fails is when it is needed most.
    mentioned: RefCell<Mentioned>,
    /// Those that have been mentioned and have not gone away.
    board_troubles: RefCell<Vec<Trouble>>,
    board_checked: Cell<Option<Instant>>,
    store_failing: Cell<bool>,
    /// What is wrong with the settings file, while older settings are in force.
    settings_problem: RefCell<Option<String>>,
    reported_down: RefCell<BTreeSet<ChannelId>>,
    /// What systemd was last told.
    status_line: RefCell<String>,
}

impl Health {
    pub fn new(
        settings: &Live,
        db: &Rc<Db>,
        access: &Rc<Access>,
        channels: &Rc<Channels>,
        outbox: &Rc<Outbox>,
        scheduler: &Rc<Scheduler>,
        mode: Mode,
    ) -> Rc<Self> {
        Rc::new(Self {
            settings: settings.clone(),
            db: db.clone(),
            access: access.clone(),
            channels: channels.clone(),
            outbox: outbox.clone(),
            scheduler: scheduler.clone(),
            mode,
            started: Instant::now(),
            mentioned: RefCell::default(),
            board_troubles: RefCell::default(),
            board_checked: Cell::default(),
            store_failing: Cell::default(),
            settings_problem: RefCell::default(),
            reported_down: RefCell::default(),
            status_line: RefCell::default(),
        })
    }

    pub fn restore(&self, stored: Option<Mentioned>) {
        self.mentioned.borrow_mut().0.extend(stored.unwrap_or_default().0);
    }

    /// Tells the owners, unless `topic` has come up lately.
    pub fn mention(self: &Rc<Self>, tx: &mut Tx, topic: &str, text: impl Into<ChatMessage>) {
        let (topic, now, mut mentioned) = (text::fingerprint(topic), UnixMs::now(), self.mentioned.borrow().clone());
        mentioned.0.retain(|(_, at)| now.apart(*at) < QUIET);
        if mentioned.0.iter().all(|(other, _)| *other != topic) && !self.access.owners().is_empty() {
            self.outbox.tell_owners(tx, text);
            mentioned.0.push((topic, now));
            tx.put(&Key::default(), &mentioned);
            tx.then(self, |health| drop(health.mentioned.replace(mentioned)));
        }
    }

    pub fn mention_now(self: &Rc<Self>, topic: &str, text: impl Into<ChatMessage>) {
        self.db.commit_or_defer(|tx| self.mention(tx, topic, text));
    }

    pub fn settings_problem(&self) -> Option<String> {
        self.settings_problem.borrow().clone()
    }

    pub fn set_settings_problem(self: &Rc<Self>, problem: Option<String>) {
        if let Some(problem) = &problem {
            tracing::error!("keeping the last good settings: {problem}");
            let note = ChatMessage::from("My settings file has a mistake, so I am keeping the last good settings.");
            if self.mode == Mode::Service {
                self.mention_now(problem, note.details(problem));
            }
        }
        self.settings_problem.replace(problem);
        self.publish_status();
    }

    /// Only on channels that were well all the while, so that an outage of the whole network brings no report.
    pub fn check_channel(&self, id: ChannelId, useless_for: Duration) {
        let (is_down, was_reported) = (useless_for >= DOWN, self.reported_down.borrow().contains(&id));
        let name = link_name(id);
        let note = match self.channels.problem(id) {
            Some(why) if is_down && !was_reported => {
                let words =
                    format!("I have lost my connection to {name}. I keep trying, and will tell you when it is back.");
                ChatMessage::from(words).details(&format!("My channel {id} is down: {why}"))
            }
            None if !is_down && was_reported => format!("My connection to {name} is back.").into(),
            _ => return,
        };
        let mut reachable = self.access.owners();
        reachable.retain(|owner| owner.channel != id && self.channels.is_well_for(owner.channel, DOWN));
        self.reported_down.borrow_mut().remove(&id);
        self.reported_down.borrow_mut().extend((is_down && !reachable.is_empty()).then_some(id));
        self.db.commit_or_defer(|tx| self.outbox.say_to_all(tx, &reachable, note));
    }

    /// Rides on the polls, so that it needs no timer.
    pub fn check_board(self: &Rc<Self>, now: Instant) {
        if self.board_checked.get().is_some_and(|at| now.duration_since(at) < CHECK_EVERY) {
            return;
        }
        self.board_checked.set(Some(now));
        let found = Board::read(&self.settings.get().state_dir).troubles();
        let known = self.board_troubles.replace(found.clone());
        for trouble in found.iter().filter(|trouble| !known.contains(trouble)) {
            tracing::warn!("{trouble}");
            // A disk that stopped the store has been reported as that.
            if self.db.problem().is_none() || !matches!(trouble, Trouble::DiskFull | Trouble::DiskReadOnly) {
                self.mention_now(&trouble.to_string(), trouble.to_string());
            }
        }
    }

    pub fn check_store(self: &Rc<Self>) {
        if self.db.is_loaded()
            && self.db.problem().is_none()
            && let Err(error) = self.report_salvage()
        {
            tracing::warn!(%error, "could not look for a salvage to report");
        }
        if let Some(unreadable) = self.db.take_unreadable() {
            self.mention_now(&unreadable.to_string(), unreadable.notice());
        }
        let problem = self.db.problem();
        match (self.store_failing.replace(problem.is_some()), problem) {
            (false, Some(why)) => {
                tracing::error!("the store cannot be written: {why}");
                let note = format!(
                    "I cannot save anything, because {why}. /status still works. Your other messages will wait, and I \
                     will answer them by myself once I can."
                );
                self.db.defer(|tx| self.outbox.tell_owners(tx, note));
            }
            (true, None) => tracing::info!("the store can be written again"),
            _ => {}
        }
        self.publish_status();
    }

    fn report_salvage(&self) -> Result<(), StoreError> {
        for (key, loss) in self.db.all::<Loss>()? {
            let (mut tx, mut note) = (self.db.begin(), ChatMessage::from(loss.notice()));
            tracing::error!("{}", note.text());
            for number in &loss.stray_jobs {
                if let Some(job) = tx.get::<Job>(&Key::number(*number))? {
                    self.scheduler.save(&mut tx, &Job { enabled: false, ..job });
                }
            }
            if loss.touches(Kind::Session) {
                self.db.replace_lost_windows(&mut tx)?;
            }
            // Whether a conversation has heard a stranger is no longer known.
            if loss.touches(Kind::Provenance) {
                self.db.sessions()?.iter().for_each(|session| self.db.provenance(session).add_strangers_text());
            }
            for (kind, label, command) in [(Kind::Job, "My reminders", "/jobs"), (Kind::Person, "People", "/people")] {
                if loss.touches(kind) {
                    note = note.button(label, command);
                }
            }
            self.outbox.say_to_all(&mut tx, &self.outbox.audience(None), note);
            tx.delete::<Loss>(&key);
            tx.commit_or_defer();
        }
        Ok(())
    }

    /// The channels that have not heard from their service lately, and the store if it cannot be written.
    pub fn failing(&self) -> Vec<String> {
        let (settings, mut well) = (self.settings.get(), self.channels.statuses());
        well.retain(|link| link.problem.is_none() && link.heard_secs_ago.is_some_and(|secs| secs < LATELY_SECS));
        let deaf = settings.channels.iter().filter(|account| well.iter().all(|link| link.name != account.channel));
        deaf.map(|account| account.channel.to_string()).chain(self.db.problem().map(|_| "store".to_owned())).collect()
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    /// Sets the line that `systemctl status` shows.
    pub fn publish_status(&self) {
        let settings = self.settings.get();
        let model = settings.agent.model.as_ref().map(|model| crate::model::in_place_of(&settings, model));
        let mut parts: Vec<_> =
            self.channels.statuses().iter().map(|link| format!("{}: {}", link.name, link.state())).collect();
        parts.push(model.map_or("no model".into(), |model| format!("model {model}")));
        parts.extend(self.db.problem().map(|why| format!("cannot save: {why}")));
        parts.extend(self.settings_problem().map(|_| "using the last good settings".to_owned()));
        let line = parts.join("; ");
        if self.mode == Mode::Service && self.status_line.replace(line.clone()) != line {
            systemd::status(&redact::scrub(&line));
        }
    }
}
