//! Listening to a channel. A message is committed before its service is told that we have it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use super::Gateway;
use super::admit::Urgency;
use super::change::Change;
use super::channel::{Batch, Channel, Content, Fault, Inbound};
use super::outbox::backoff;
use crate::store::{Key, Kind, Record};
use crate::types::{ChannelId, text};

/// A service offers 100 unconfirmed messages at most.
const HANDLED: usize = 100;
const STORE_RETRY: Duration = Duration::from_secs(3);
const FIRST_ANSWER: Duration = Duration::from_secs(30);
/// Every poll ends well within this, one way or another.
const STALLED: Duration = Duration::from_secs(300);

/// Fingerprints of the messages that were dealt with but may be offered again. They stand in for a stored cursor,
/// which would lose messages if the service's numbering began anew.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Handled(VecDeque<u64>);

impl Record for Handled {
    const KIND: Kind = Kind::Handled;
}

impl Handled {
    pub fn absorb(&mut self, stored: Self) {
        stored.0.into_iter().for_each(|fingerprint| self.add(fingerprint));
    }

    fn add(&mut self, fingerprint: u64) {
        if self.0.len() >= HANDLED {
            self.0.pop_front();
        }
        self.0.push_back(fingerprint);
    }
}

pub struct Link {
    channel: Arc<dyn Channel>,
    closed: Cell<bool>,
    /// When the next poll was or will be started.
    polling_since: Cell<Instant>,
    pub heard: Cell<Option<Instant>>,
    pub problem: RefCell<Option<String>>,
}

impl Link {
    pub fn close(&self) {
        self.closed.set(true);
        self.channel.close();
    }
}

/// A poll's result, and where to send the cursor for the next poll.
type Polled = (Result<Batch, Fault>, oneshot::Sender<Option<String>>);

impl Gateway {
    /// Starts listening, in place of any earlier channel of that kind.
    pub fn attach(self: &Rc<Self>, channel: Arc<dyn Channel>) -> Result<(), String> {
        self.detach(channel.id());
        let (sender, polls) = mpsc::channel(1);
        let polled = channel.clone();
        // Its own thread, so that a long poll never occupies the pool.
        std::thread::Builder::new()
            .name(channel.id().to_string())
            .spawn(move || poll(&*polled, &sender))
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        let link = Rc::new(Link {
            channel,
            closed: Cell::new(false),
            polling_since: Cell::new(Instant::now()),
            heard: Cell::new(None),
            problem: RefCell::new(None),
        });
        self.links.borrow_mut().insert(link.channel.id(), link.clone());
        tokio::task::spawn_local(self.clone().listen(link, polls));
        self.deliver_waiting();
        Ok(())
    }

    pub fn detach(&self, id: ChannelId) {
        if let Some(link) = self.links.borrow_mut().remove(&id) {
            link.close();
        }
    }

    /// Whether every channel's polls are still ending. An outage is no stall, since a restart would not help.
    pub fn is_making_progress(&self) -> bool {
        self.links.borrow().values().all(|link| link.polling_since.get().elapsed() < STALLED)
    }

    /// Whether there are channels, and each has heard from its service with no trouble since.
    pub fn hears_all(&self) -> Result<(), String> {
        let links = self.links.borrow();
        match links.values().find_map(|link| link.problem.borrow().clone()) {
            Some(why) => Err(why),
            None if links.is_empty() || links.values().any(|link| link.heard.get().is_none()) => {
                Err("no answer".into())
            }
            None => Ok(()),
        }
    }

    pub async fn wait_to_hear(&self) -> Result<(), String> {
        super::wait_while(FIRST_ANSWER, || self.hears_all().is_err()).await;
        self.hears_all()
    }

    pub(super) fn channel(&self, id: ChannelId) -> Option<Arc<dyn Channel>> {
        #[cfg(feature = "port")]
        if id == ChannelId::Webhook && self.mode == super::Mode::Service {
            return Some(Arc::new(super::port::outlet::Outlets(self.settings().outlets.clone())));
        }
        self.links.borrow().get(&id).map(|link| link.channel.clone())
    }

    async fn listen(self: Rc<Self>, link: Rc<Link>, mut polls: mpsc::Receiver<Polled>) {
        let (mut cursor, mut failures) = (None, 0);
        while let Some((polled, next)) = polls.recv().await.filter(|_| !link.closed.get()) {
            let pause = match polled {
                Ok(batch) => {
                    failures = 0;
                    self.set_health(&link, None);
                    if self.accept_all(&link, batch.messages) {
                        cursor = batch.cursor.or(cursor);
                        Duration::ZERO
                    } else {
                        STORE_RETRY
                    }
                }
                Err(Fault::Wait(wait)) => {
                    self.set_health(&link, Some("the service asks for fewer calls, so I am waiting".to_owned()));
                    wait.clamp(Duration::from_secs(1), Duration::from_secs(3600))
                }
                Err(Fault::Moved(_)) => backoff(u32::MAX),
                Err(Fault::Unavailable(why) | Fault::Doubtful(why) | Fault::Refused(why)) => {
                    self.set_health(&link, Some(why));
                    failures += 1;
                    backoff(failures)
                }
            };
            link.polling_since.set(Instant::now() + pause);
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            let _ = next.send(cursor.clone());
            self.check_health_now_and_then();
        }
    }

    /// Logs changes only, so that an outage is two lines however long it lasts.
    fn set_health(&self, link: &Link, problem: Option<String>) {
        let channel = link.channel.id().to_string();
        let first = problem.is_none() && link.heard.replace(Some(Instant::now())).is_none();
        if link.problem.replace(problem.clone()) == problem && !first {
            return;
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

    /// Says whether the service may be told that we have them all.
    fn accept_all(self: &Rc<Self>, link: &Link, messages: Vec<Inbound>) -> bool {
        let (mut stored, channel) = (self.load().is_ok(), link.channel.id().to_string());
        for message in &messages {
            let fingerprint = fingerprint(message);
            if self.handled.borrow().get(&channel).is_some_and(|handled| handled.0.contains(&fingerprint)) {
                continue;
            }
            let mut change = Change::default();
            let Ok(urgency) = self.admit(message, &mut change) else {
                stored = false;
                continue;
            };
            if change.is_empty() {
                continue;
            }
            let mut handled = self.handled.borrow().get(&channel).cloned().unwrap_or_default();
            handled.add(fingerprint);
            change.batch.put(&Key::name(&channel), &handled);
            // After one failure nothing more is accepted, or messages would change places.
            stored = stored && self.commit(change.clone()).is_ok();
            if !stored && urgency == Urgency::CanWait {
                continue;
            }
            if !stored {
                self.owe(change);
            }
            self.handled.borrow_mut().insert(channel.clone(), handled);
            self.accepted(link, message);
        }
        stored && (self.store.problem().is_none() || self.commit(Change::default()).is_ok())
    }

    fn accepted(&self, link: &Link, message: &Inbound) {
        if let Content::Press { press, .. } = &message.content {
            let (channel, press) = (link.channel.clone(), press.clone());
            tokio::task::spawn_blocking(move || channel.acknowledge(&press));
        }
    }
}

fn poll(channel: &dyn Channel, polls: &mpsc::Sender<Polled>) {
    let mut cursor: Option<String> = None;
    loop {
        let (next, wait) = oneshot::channel();
        let _ = polls.blocking_send((channel.receive(cursor.as_deref()), next));
        match wait.blocking_recv() {
            Ok(next) => cursor = next,
            Err(_) => return,
        }
    }
}

fn fingerprint(message: &Inbound) -> u64 {
    let words = match &message.content {
        Content::Text { text: words, .. } | Content::Press { data: words, .. } => words,
        Content::Reaction { .. } | Content::Unreadable(_) => "",
    };
    text::fingerprint(&format!("{} {} {} {words}", message.address.channel, message.id, message.address.chat))
}
