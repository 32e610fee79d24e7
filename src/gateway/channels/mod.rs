//! The links to chat services, and how each is faring.

mod handled;
mod menus;
mod moves;
mod poller;
pub mod substitutes;
mod webhooks;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use serde::Serialize;
use tokio::sync::{Notify, Semaphore};

pub use handled::{Fingerprint, Handled};
pub use poller::Poller;

use super::db::Db;
use super::mode::Mode;
use crate::channel::{Channel, Fault};
use crate::config::{Account, Live};
use crate::host::task;
use crate::types::{Address, ChannelId};

const LAST_SEND: Duration = Duration::from_secs(3);
/// With this many threads of one channel that would not end, only a new process helps.
const MOST_STUCK: usize = 3;
/// Each call has a thread. Only so many start at once, but one that is slow stops counting, so it holds up no other.
const PROMPT_CALLS: usize = 4;
const SLOW: Duration = Duration::from_millis(100);
/// Slow calls included. The rest of the threads are left to models and tools.
const MOST_CALLS: usize = task::MOST_THREADS - 56;

pub type Connect = Box<dyn Fn() -> Arc<dyn Channel>>;

/// The pause after so many failures in a row. It is short enough that the end of an outage is noticed soon.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(250 << failures.min(6)).min(Duration::from_secs(15))
}

pub struct Channels {
    settings: Live,
    db: Rc<Db>,
    mode: Mode,
    /// Of the chat commands, for services where they are typed with `!`.
    command_names: Vec<&'static str>,
    links: RefCell<BTreeMap<ChannelId, Rc<Link>>>,
    /// By the channel's name.
    handled: RefCell<BTreeMap<String, Handled>>,
    menus: RefCell<BTreeMap<Address, menus::ChatMenu>>,
    prompt_calls: Semaphore,
    calls: Semaphore,
    back_online: Notify,
    is_closing: Cell<bool>,
}

struct Link {
    account: Account,
    channel: RefCell<Arc<dyn Channel>>,
    closed: Cell<bool>,
    /// Earlier channels that a thread still holds.
    stuck: RefCell<Vec<Weak<dyn Channel>>>,
    heard: Cell<Option<Instant>>,
    problem: RefCell<Option<String>>,
    /// Since when it has been well, or has not.
    since: Cell<Instant>,
}

impl Link {
    fn close(&self) {
        self.closed.set(true);
        self.channel.borrow().close();
    }

    fn is_well_for(&self, time: Duration) -> bool {
        self.heard.get().is_some() && self.problem.borrow().is_none() && self.since.get().elapsed() >= time
    }
}

#[derive(Serialize)]
pub struct LinkStatus {
    pub name: ChannelId,
    /// Since a poll last completed.
    pub heard_secs_ago: Option<u64>,
    pub problem: Option<String>,
}

impl LinkStatus {
    pub fn state(&self) -> &str {
        match (&self.problem, self.heard_secs_ago) {
            (Some(problem), _) => problem,
            (None, Some(_)) => "listening",
            (None, None) => "connecting",
        }
    }
}

impl Channels {
    pub fn new(settings: &Live, db: &Rc<Db>, mode: Mode, command_names: Vec<&'static str>) -> Rc<Self> {
        Rc::new(Self {
            settings: settings.clone(),
            db: db.clone(),
            mode,
            command_names,
            links: RefCell::default(),
            handled: RefCell::default(),
            menus: RefCell::default(),
            prompt_calls: Semaphore::new(PROMPT_CALLS),
            calls: Semaphore::new(MOST_CALLS),
            back_online: Notify::new(),
            is_closing: Cell::new(false),
        })
    }

    pub fn command_names(&self) -> &[&'static str] {
        &self.command_names
    }

    /// Closes the links that the settings no longer have, and returns the accounts that lack one.
    pub fn follow_settings(&self) -> Vec<Account> {
        let (settings, mut links) = (self.settings.get(), self.links.borrow_mut());
        let is_wanted = |link: &Link| settings.channels.iter().any(|account| account.connects_like(&link.account));
        links.extract_if(.., |_, link| !is_wanted(link)).for_each(|(_, link)| link.close());
        settings.channels.iter().filter(|account| !links.contains_key(&account.channel)).cloned().collect()
    }

    /// Makes a link. Its messages come from the poller.
    pub fn attach(self: &Rc<Self>, account: Account, connect: Connect) -> Poller {
        let link = Rc::new(Link {
            account,
            channel: RefCell::new(connect()),
            closed: Cell::new(false),
            stuck: RefCell::default(),
            heard: Cell::new(None),
            problem: RefCell::new(None),
            since: Cell::new(Instant::now()),
        });
        self.links.borrow_mut().insert(link.account.channel, link.clone());
        Poller::new(self.clone(), link, connect)
    }

    /// Stops listening at once, but closes only when the calls in flight have ended, since closing cuts them off.
    pub async fn close(&self) {
        self.is_closing.set(true);
        let links = self.links.take();
        links.values().for_each(|link| link.closed.set(true));
        task::wait_while(LAST_SEND, || self.calls.available_permits() < MOST_CALLS).await;
        links.values().for_each(|link| link.close());
    }

    pub fn get(&self, id: ChannelId) -> Option<Arc<dyn Channel>> {
        if id == ChannelId::Webhook && self.mode == Mode::Service && !self.is_closing.get() {
            return Some(Arc::new(webhooks::OutgoingWebhooks(self.settings.get().webhooks.clone())));
        }
        self.links.borrow().get(&id).map(|link| link.channel.borrow().clone())
    }

    /// Makes one blocking call to a service.
    pub async fn call<T: Send + 'static>(
        &self,
        id: ChannelId,
        call: impl FnOnce(&dyn Channel) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (_counted, prompt) = (self.calls.acquire().await, self.prompt_calls.acquire().await);
        let channel = self.get(id).ok_or(Fault::Unavailable("the channel is closed".to_owned()))?;
        let mut calling = task::blocking(move || call(&*channel));
        let in_time = tokio::time::timeout(SLOW, &mut calling).await;
        drop(prompt);
        let ended = match in_time {
            Ok(ended) => ended,
            Err(_) => calling.await,
        };
        ended.unwrap_or_else(|error| Err(Fault::Doubtful(error.to_string())))
    }

    /// Resolves when any link has come back.
    pub async fn back_online(&self) {
        self.back_online.notified().await;
    }

    /// Whether the process is still of use. An outage is no reason to restart it, since that would not help.
    pub fn is_making_progress(&self) -> bool {
        let stuck = |link: &Link| link.stuck.borrow().iter().filter(|channel| channel.strong_count() > 0).count();
        self.links.borrow().values().all(|link| stuck(link) < MOST_STUCK)
    }

    /// Whether it has heard from its service, with no trouble since.
    pub fn is_well(&self, id: ChannelId) -> bool {
        id == ChannelId::Webhook || self.is_well_for(id, Duration::ZERO)
    }

    pub fn is_well_for(&self, id: ChannelId, time: Duration) -> bool {
        self.links.borrow().get(&id).is_some_and(|link| link.is_well_for(time))
    }

    pub fn problem(&self, id: ChannelId) -> Option<String> {
        self.links.borrow().get(&id)?.problem.borrow().clone()
    }

    pub fn statuses(&self) -> Vec<LinkStatus> {
        let status = |(name, link): (&ChannelId, &Rc<Link>)| LinkStatus {
            name: *name,
            heard_secs_ago: link.heard.get().map(|at| at.elapsed().as_secs()),
            problem: link.problem.borrow().clone(),
        };
        self.links.borrow().iter().map(status).collect()
    }
}
