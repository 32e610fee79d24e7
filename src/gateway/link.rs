//! Keeping each channel listening. One that stalls is made anew, alone, and one that stays down is reported on another.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};

use super::Gateway;
use super::change::Change;
use super::outbox::backoff;
use crate::channel::{Batch, Channel, Fault};
use crate::host::task;
use crate::types::{ChannelId, text};

const STORE_RETRY: Duration = Duration::from_secs(3);
const FIRST_ANSWER: Duration = Duration::from_secs(30);
const LAST_SEND: Duration = Duration::from_secs(3);
/// Every poll ends well within this, one way or another.
const STALLED: Duration = Duration::from_secs(180);
/// A shorter outage is not worth a message.
const DOWN: Duration = Duration::from_secs(300);
/// A connection that ends sooner, and brought no message, was no recovery.
const STEADY: Duration = Duration::from_secs(10);
/// With this many threads of one channel that would not end, only a new process helps.
const MOST_STUCK: usize = 3;

pub struct Link {
    id: ChannelId,
    channel: RefCell<Arc<dyn Channel>>,
    closed: Cell<bool>,
    /// Earlier channels that a thread still holds.
    stuck: RefCell<Vec<Weak<dyn Channel>>>,
    pub heard: Cell<Option<Instant>>,
    pub problem: RefCell<Option<String>>,
    /// Since when it has been well, or has not.
    since: Cell<Instant>,
    /// When it was last seen to be of use.
    worked: Cell<Instant>,
    /// Whether the owners were told that it is down.
    reported: Cell<bool>,
}

impl Link {
    fn close(&self) {
        self.closed.set(true);
        self.channel.borrow().close();
    }

    fn is_well(&self) -> bool {
        self.heard.get().is_some() && self.problem.borrow().is_none()
    }

    fn is_well_for(&self, time: Duration) -> bool {
        self.is_well() && self.since.get().elapsed() >= time
    }
}

/// A poll's result, and where to send the cursor for the next poll.
type Polled = (Result<Batch, Fault>, oneshot::Sender<Option<String>>);

impl Gateway {
    /// Starts listening, in place of any earlier channel of that name.
    pub fn attach(self: &Rc<Self>, id: ChannelId, make: Box<dyn Fn() -> Arc<dyn Channel>>) {
        self.detach(id);
        let link = Rc::new(Link {
            id,
            channel: RefCell::new(make()),
            closed: Cell::new(false),
            stuck: RefCell::default(),
            heard: Cell::new(None),
            problem: RefCell::new(None),
            since: Cell::new(Instant::now()),
            worked: Cell::new(Instant::now()),
            reported: Cell::new(false),
        });
        self.links.borrow_mut().insert(id, link.clone());
        let cursor = link.channel.borrow().traits().stored_cursor.then(|| self.stored_cursor(id)).flatten();
        let polls = start_polling(&link, cursor.clone());
        task::spawn(self.clone().listen(link, make, polls, cursor));
        self.deliver_waiting();
    }

    pub fn detach(&self, id: ChannelId) {
        if let Some(link) = self.links.borrow_mut().remove(&id) {
            link.close();
        }
    }

    /// Stops listening at once, but closes only when the sends in flight have ended, since closing cuts them off.
    pub(super) async fn detach_all(&self) {
        let links = self.links.take();
        links.values().for_each(|link| link.closed.set(true));
        super::wait_while(LAST_SEND, || self.sends_in_flight.get() > 0).await;
        links.values().for_each(|link| link.close());
    }

    /// Whether the process is still of use. An outage is no reason to restart it, since that would not help.
    pub fn is_making_progress(&self) -> bool {
        let stuck = |link: &Link| link.stuck.borrow().iter().filter(|channel| channel.strong_count() > 0).count();
        self.links.borrow().values().all(|link| stuck(link) < MOST_STUCK)
    }

    /// Whether it has heard from its service, with no trouble since.
    pub fn is_well(&self, id: ChannelId) -> bool {
        self.links.borrow().get(&id).map_or(id == ChannelId::Webhook, |link| link.is_well())
    }

    pub async fn wait_to_hear(&self, ids: &[ChannelId]) -> Result<(), String> {
        let deaf = || ids.iter().find(|id| !self.is_well(**id));
        super::wait_while(FIRST_ANSWER, || deaf().is_some()).await;
        let Some(id) = deaf() else { return Ok(()) };
        Err(self.links.borrow().get(id).and_then(|link| link.problem.borrow().clone()).unwrap_or("no answer".into()))
    }

    pub(super) fn channel(&self, id: ChannelId) -> Option<Arc<dyn Channel>> {
        if id == ChannelId::Webhook && self.mode == super::Mode::Service {
            return Some(Arc::new(super::port::outlet::Outlets(self.settings().outlets.clone())));
        }
        self.links.borrow().get(&id).map(|link| link.channel.borrow().clone())
    }

    async fn listen(
        self: Rc<Self>,
        link: Rc<Link>,
        make: Box<dyn Fn() -> Arc<dyn Channel>>,
        mut polls: mpsc::Receiver<Polled>,
        mut cursor: Option<String>,
    ) {
        let mut failures = 0;
        loop {
            let polled = tokio::time::timeout(STALLED, polls.recv()).await.ok().flatten();
            if link.closed.get() {
                return;
            }
            let (polled, next) = polled.unzip();
            let stalled = || Err(Fault::Unavailable("it stalled, so I am starting it afresh".to_owned()));
            let polled = polled.unwrap_or_else(stalled);
            if link.is_well_for(STEADY) || polled.as_ref().is_ok_and(|batch| !batch.messages.is_empty()) {
                failures = 0;
                link.worked.set(Instant::now());
            }
            let pause = match polled {
                Ok(batch) => {
                    self.set_health(&link, None);
                    if self.take_batch(&link, batch, &mut cursor) { Duration::ZERO } else { STORE_RETRY }
                }
                Err(Fault::Wait(wait)) => {
                    self.set_health(&link, Some("the service asks for fewer calls, so I am waiting".to_owned()));
                    wait.clamp(Duration::from_secs(1), Duration::from_secs(3600))
                }
                Err(fault) => {
                    self.set_health(&link, Some(fault.to_string()));
                    failures += 1;
                    // A refusal, such as of a wrong password, will not pass soon, and services ban those who insist.
                    backoff(failures) * if matches!(fault, Fault::Refused(_)) { 20 } else { 1 }
                }
            };
            self.report_outage(&link);
            for note in Arc::clone(&link.channel.borrow()).notes() {
                tracing::warn!(channel = %link.id, "{note}");
                self.note_once(&note, &format!("On {}: {note}", link.id));
            }
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            match next {
                _ if link.closed.get() => return,
                Some(next) => drop(next.send(cursor.clone())),
                None => {
                    let old = link.channel.replace(make());
                    old.close();
                    link.stuck.borrow_mut().retain(|channel| channel.strong_count() > 0);
                    link.stuck.borrow_mut().push(Arc::downgrade(&old));
                    polls = start_polling(&link, cursor.clone());
                }
            }
            self.check_health_now_and_then();
        }
    }

    /// Says whether all of it is stored, and then moves the cursor on.
    fn take_batch(self: &Rc<Self>, link: &Link, batch: Batch, cursor: &mut Option<String>) -> bool {
        let channel = link.channel.borrow().clone();
        let is_stored = self.accept_all(link.id, &channel, batch.messages);
        if let Some(next) = batch.cursor.filter(|_| is_stored) {
            if channel.traits().stored_cursor {
                self.store_cursor(link.id, &next, cursor.is_none());
            }
            *cursor = Some(next);
        }
        is_stored
    }

    /// Logs changes only, so that an outage is two lines however long it lasts.
    fn set_health(&self, link: &Link, problem: Option<String>) {
        let (channel, was_well) = (link.id.to_string(), link.is_well());
        let first = problem.is_none() && link.heard.replace(Some(Instant::now())).is_none();
        if link.problem.replace(problem.clone()) == problem && !first {
            return;
        }
        if link.is_well() != was_well {
            link.since.set(Instant::now());
        }
        match problem {
            Some(why) => tracing::warn!(channel, "{why}"),
            None => {
                tracing::info!(channel, "listening");
                self.back_online.notify_waiters();
            }
        }
        self.publish_status();
    }

    /// Only on channels that were well all the while, so that an outage of the whole network brings no report.
    fn report_outage(self: &Rc<Self>, link: &Link) {
        let (id, is_down) = (link.id, link.worked.get().elapsed() >= DOWN);
        let note = match (link.problem.borrow().as_ref(), link.reported.get()) {
            (Some(why), false) if is_down => {
                format!("My channel {id} is down: {}. I keep trying.", text::line(why.trim_end_matches('.'), 300))
            }
            (None, true) if !is_down => format!("My channel {id} works again."),
            _ => return,
        };
        let mut change = Change::default();
        for owner in self.owners().iter().filter(|owner| owner.channel != id) {
            if self.links.borrow().get(&owner.channel).is_some_and(|other| other.is_well_for(DOWN)) {
                change.say(owner, &note);
            }
        }
        link.reported.set(is_down && !change.is_empty());
        if !change.is_empty() {
            self.commit_or_owe(change);
        }
    }
}

/// On a thread of its own, so that a long poll never occupies the pool. If there is no thread to be had, the polls end
/// at once, which counts as a stall.
fn start_polling(link: &Link, mut cursor: Option<String>) -> mpsc::Receiver<Polled> {
    let (channel, (sender, polls)) = (link.channel.borrow().clone(), mpsc::channel(1));
    let poll = move || {
        loop {
            let (next, wait) = oneshot::channel();
            let _ = sender.blocking_send((channel.receive(cursor.as_deref()), next));
            match wait.blocking_recv() {
                Ok(next) => cursor = next,
                Err(_) => return,
            }
        }
    };
    if let Err(error) = std::thread::Builder::new().name(link.id.to_string()).spawn(poll) {
        tracing::error!(%error, "cannot start a thread");
    }
    polls
}
