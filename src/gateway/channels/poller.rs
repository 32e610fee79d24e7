//! Polling one service: its cursor, the pauses after faults, and a fresh start when it stalls.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use super::{Channels, Connect, Link, backoff};
use crate::channel::{Batch, Channel, Fault};
use crate::gateway::db::RETRY_PAUSE;
use crate::store::{Key, Kind, Record};
use crate::types::ChannelId;

/// Every poll ends well within this, one way or another.
const STALLED: Duration = Duration::from_secs(180);
/// A connection that ends sooner, and brought no message, was no recovery.
const STEADY: Duration = Duration::from_secs(10);

/// Our place at a service that does not keep it for us.
#[derive(Serialize, Deserialize)]
struct Cursor(String);

impl Record for Cursor {
    const KIND: Kind = Kind::Cursor;
}

/// Gives the polling thread the cursor for its next poll.
type Resume = oneshot::Sender<Option<String>>;

pub struct Poller {
    channels: Rc<Channels>,
    link: Rc<Link>,
    connect: Connect,
    /// Absent while there is no thread.
    polls: Option<mpsc::Receiver<(Result<Batch, Fault>, Resume)>>,
    resume: Option<Resume>,
    cursor: Option<String>,
    failures: u32,
    pause: Duration,
    /// When the link was last seen to be of use.
    worked: Instant,
}

impl Poller {
    pub(super) fn new(channels: Rc<Channels>, link: Rc<Link>, connect: Connect) -> Self {
        let key = Key::name(&link.account.channel.to_string());
        let stored = link.channel.borrow().traits().stored_cursor.then(|| channels.db.get(&key).ok()?).flatten();
        let (cursor, pause, worked) = (stored.map(|Cursor(cursor)| cursor), Duration::ZERO, Instant::now());
        let mut poller =
            Self { channels, link, connect, polls: None, resume: None, cursor, failures: 0, pause, worked };
        poller.start_thread();
        poller
    }

    pub fn id(&self) -> ChannelId {
        self.link.account.channel
    }

    pub fn channel(&self) -> Arc<dyn Channel> {
        self.link.channel.borrow().clone()
    }

    pub fn useless_for(&self) -> Duration {
        self.worked.elapsed()
    }

    /// The next poll's batch or fault. `None` once the link is closed.
    pub async fn next(&mut self) -> Option<Result<Batch, Fault>> {
        if !self.pause.is_zero() {
            tokio::time::sleep(std::mem::take(&mut self.pause)).await;
        }
        match self.resume.take() {
            _ if self.link.closed.get() => return None,
            Some(resume) => drop(resume.send(self.cursor.clone())),
            None if self.polls.is_none() => self.start_afresh(),
            None => {}
        }
        let polled = tokio::time::timeout(STALLED, self.polls.as_mut()?.recv()).await.ok().flatten();
        if self.link.closed.get() {
            return None;
        }
        let (polled, resume) = polled.unzip();
        self.polls.take_if(|_| resume.is_none());
        self.resume = resume;
        let polled = polled.unwrap_or(Err(Fault::Unavailable("it stalled, so I am starting it afresh".to_owned())));
        self.judge(&polled);
        Some(polled)
    }

    /// Moves past a batch that is stored.
    pub fn confirm(&mut self, cursor: Option<String>) {
        let Some(cursor) = cursor else { return };
        if self.channel().traits().stored_cursor {
            let mut tx = self.channels.db.begin();
            tx.put(&Key::name(&self.id().to_string()), &Cursor(cursor.clone()));
            // After a crash an older cursor only brings back messages that are known as handled.
            if self.cursor.is_none() { tx.commit_or_defer() } else { tx.defer() }
        }
        self.cursor = Some(cursor);
    }

    /// Has a batch that could not be stored offered again in a while.
    pub fn hold_back(&mut self) {
        self.pause = RETRY_PAUSE;
    }

    fn judge(&mut self, polled: &Result<Batch, Fault>) {
        if self.link.is_well_for(STEADY) || polled.as_ref().is_ok_and(|batch| !batch.messages.is_empty()) {
            (self.failures, self.worked) = (0, Instant::now());
        }
        match polled {
            Ok(_) => self.set_problem(None),
            Err(Fault::Wait(wait)) => {
                self.set_problem(Some("the service asks for fewer calls, so I am waiting".to_owned()));
                self.pause = (*wait).clamp(Duration::from_secs(1), Duration::from_secs(3600));
            }
            Err(fault) => {
                self.set_problem(Some(fault.to_string()));
                self.failures += 1;
                // A refusal, such as of a wrong password, will not pass soon, and services ban those who insist.
                self.pause = backoff(self.failures) * if matches!(fault, Fault::Refused(_)) { 20 } else { 1 };
            }
        }
    }

    /// Logs changes only, so that an outage is two lines however long it lasts.
    fn set_problem(&self, problem: Option<String>) {
        let (link, channel, was_well) = (&self.link, self.id().to_string(), self.link.is_well_for(Duration::ZERO));
        let first = problem.is_none() && link.heard.replace(Some(Instant::now())).is_none();
        if link.problem.replace(problem.clone()) == problem && !first {
            return;
        }
        if link.is_well_for(Duration::ZERO) != was_well {
            link.since.set(Instant::now());
        }
        match problem {
            Some(why) => tracing::warn!(channel, "{why}"),
            None => {
                tracing::info!(channel, "listening");
                self.channels.back_online.notify_waiters();
            }
        }
    }

    fn start_afresh(&mut self) {
        let old = self.link.channel.replace((self.connect)());
        old.close();
        self.link.stuck.borrow_mut().retain(|channel| channel.strong_count() > 0);
        self.link.stuck.borrow_mut().push(Arc::downgrade(&old));
        self.start_thread();
    }

    /// A long poll never occupies the pool. If there is no thread to be had, the polls end at once, as in a stall.
    fn start_thread(&mut self) {
        let (channel, mut cursor, (sender, polls)) = (self.channel(), self.cursor.clone(), mpsc::channel(1));
        let poll = move || {
            loop {
                let (resume, resumed) = oneshot::channel();
                let _ = sender.blocking_send((channel.receive(cursor.as_deref()), resume));
                let Ok(next) = resumed.blocking_recv() else { return };
                cursor = next;
            }
        };
        if let Err(error) = std::thread::Builder::new().name(self.id().to_string()).spawn(poll) {
            tracing::error!(%error, "cannot start a thread");
        }
        self.polls = Some(polls);
    }
}
