//! What waits to be said. Each chat has its own queue and task, so a stuck one delays no other.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::change::Change;
use super::run::Ending;
use super::{Gateway, Phase, fit};
use crate::channel::{Button, Channel, Fault, Post, Segment};
use crate::host::task;
use crate::store::{Batch, Key, Kind, Record};
use crate::types::job::Receipt;
use crate::types::{Act, Address, ChannelId, UnixMs, text};

/// Only a chat that has been unreachable for very long has this many waiting. It then loses its oldest.
const CHAT_ROWS: usize = 500;
/// An edit, a deletion or a reaction is not worth holding up a chat for long.
const AMENDING_TRIES: u32 = 3;
const MOST_DOUBTS: u32 = 6;
const DOUBT_PAUSE: Duration = Duration::from_secs(20);
const AWAY_PAUSE: Duration = Duration::from_secs(600);
const UNCONFIRMED: &str = "I could not tell whether my last message reached you. If it did not, ask me to repeat it.";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outgoing {
    pub to: Address,
    pub act: Act,
    pub message: Vec<Segment>,
    /// They go under the last part.
    pub buttons: Vec<Button>,
    pub parts_sent: u32,
    /// The run of a job that succeeds or fails with this message.
    pub receipt: Option<Receipt>,
}

impl Record for Outgoing {
    const KIND: Kind = Kind::Outbox;
}

impl Outgoing {
    pub fn new(to: &Address, act: Act) -> Self {
        Self { to: to.clone(), act, message: Vec::new(), buttons: Vec::new(), parts_sent: 0, receipt: None }
    }

    /// The calls that it takes. What does not fit in the first part follows as plain messages.
    fn posts(&self, id: u64, channel: &dyn Channel) -> Vec<Post> {
        let (message, buttons) = fit::message(&self.message, &self.buttons, channel.traits());
        let (parts, later) = match self.act {
            Act::Say { silent, .. } => (channel.split(&message), Act::Say { reply_to: None, silent }),
            Act::Edit(_) => (channel.split(&message), Act::SAY),
            _ => (vec![String::new()], Act::SAY),
        };
        let acts = [self.act.clone()].into_iter().chain(std::iter::repeat(later));
        let mut posts: Vec<Post> = acts.zip(parts).map(|(act, part)| Post::new(act, part)).collect();
        if let Some(last) = posts.last_mut() {
            last.buttons = buttons;
        }
        for (number, post) in posts.iter_mut().enumerate() {
            post.key = text::fingerprint(&format!("{id} {number} {} {}", self.to.chat, post.text));
        }
        posts
    }
}

/// What became of a row: the id of the message that it made, if any, or why it failed.
pub type Fate = Result<Option<String>, String>;

#[derive(Default)]
pub struct Chat {
    rows: VecDeque<(u64, Outgoing)>,
    has_task: bool,
    /// Its reader could not be reached at the last try.
    is_away: bool,
}

/// The pause after so many failures in a row. It is short enough that the end of an outage is noticed soon.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(250 << failures.min(6)).min(Duration::from_secs(15))
}

impl Gateway {
    pub(super) fn queue_outgoing(self: &Rc<Self>, id: u64, outgoing: Outgoing) {
        let to = outgoing.to.clone();
        let mut chats = self.chats.borrow_mut();
        let rows = &mut chats.entry(to.clone()).or_default().rows;
        rows.push_back((id, outgoing));
        // The first may be on its way.
        let dropped = if rows.len() > CHAT_ROWS { rows.remove(1) } else { None };
        drop(chats);
        if let Some((id, outgoing)) = dropped {
            tracing::error!(chat = to.chat, "dropped the oldest of {CHAT_ROWS} undelivered messages");
            self.discard(id, &outgoing, Ending::Dropped("too many messages were waiting for that chat".to_owned()));
        }
        self.deliver_waiting();
    }

    fn discard(self: &Rc<Self>, id: u64, outgoing: &Outgoing, ending: Ending) {
        let mut change = Change::default();
        change.batch.delete::<Outgoing>(&Key::number(id));
        change.end_run(outgoing.receipt, ending);
        self.owe(change);
    }

    /// Gives a task to each chat that has something to say and a channel to say it on.
    pub(super) fn deliver_waiting(self: &Rc<Self>) {
        for (to, chat) in self.chats.borrow_mut().iter_mut() {
            if !chat.has_task && self.channel(to.channel).is_some() {
                chat.has_task = true;
                task::spawn(self.clone().deliver(to.clone()));
            }
        }
    }

    /// What was said to the terminal while none was listening.
    pub(super) fn take_terminal_mail(self: &Rc<Self>, terminal: &Address) -> Vec<Outgoing> {
        let rows = self.chats.borrow_mut().remove(terminal).unwrap_or_default().rows;
        for (id, outgoing) in &rows {
            self.discard(*id, outgoing, Ending::Delivered);
        }
        rows.into_iter().map(|(_, outgoing)| outgoing).collect()
    }

    pub(super) fn unsent(&self) -> usize {
        let chats = self.chats.borrow();
        chats.iter().filter(|(to, _)| to.channel != ChannelId::Terminal).map(|(_, chat)| chat.rows.len()).sum()
    }

    /// Whether a message waits that may soon be gone. One for a channel that is down can wait for days.
    pub(super) fn is_sending(&self) -> bool {
        let is_sending =
            |(to, chat): (&Address, &Chat)| !chat.rows.is_empty() && !chat.is_away && self.is_well(to.channel);
        self.chats.borrow().iter().any(is_sending)
    }

    async fn deliver(self: Rc<Self>, to: Address) {
        let head = || self.chats.borrow().get(&to)?.rows.front().cloned();
        while let Some((id, mut outgoing)) = head() {
            let Some(channel) = self.channel(to.channel) else { break };
            let stale_at = match self.weigh_delay(&mut outgoing, UnixMs::now()) {
                Some(super::jobs::Delay::TooLong) => {
                    let mut change = Change::default();
                    change.end_run(outgoing.receipt, Ending::Missed);
                    self.record_progress(id, outgoing, true, &mut change.batch);
                    self.commit_or_owe(change);
                    continue;
                }
                Some(super::jobs::Delay::FineUntil(at)) => Some(at),
                None => None,
            };
            let parts = outgoing.posts(id, &*channel);
            let mut change = Change::default();
            let mut done = true;
            if let Some(part) = parts.get(outgoing.parts_sent as usize) {
                outgoing.parts_sent += 1;
                done = outgoing.parts_sent as usize == parts.len();
                match self.send_part(&to, part.clone(), stale_at).await {
                    Ok(message) => {
                        self.note_sent(id, &outgoing, message, done);
                        change.end_run(outgoing.receipt.filter(|_| done), Ending::Delivered);
                    }
                    // Only a sentence saying so is known to have arrived.
                    Err(Fault::Doubtful(why)) => {
                        self.tell_fate(id, Err(why.clone()));
                        change.end_run(outgoing.receipt.take(), Ending::Dropped(why));
                    }
                    // In the new chat, its message's id would name another message.
                    Err(Fault::Moved(_)) if outgoing.act.amends() => done = true,
                    Err(Fault::Moved(new)) => {
                        let new = Address::new(to.channel, new);
                        let moved =
                            Outgoing { to: new.clone(), parts_sent: outgoing.parts_sent - 1, ..outgoing.clone() };
                        change.forward(moved);
                        self.note_moved(&to, &new);
                        done = true;
                    }
                    Err(Fault::Refused(why)) => {
                        self.note_refused(id, &outgoing, &why);
                        change.end_run(outgoing.receipt, Ending::Dropped(why));
                        done = true;
                    }
                    Err(Fault::Wait(_)) => continue,
                    Err(_) => break,
                }
            }
            // A deletion is harmless to repeat, so that of a preview needs no write.
            let can_wait = matches!(outgoing.act, Act::Delete(_));
            self.record_progress(id, outgoing, done, &mut change.batch);
            if can_wait { self.owe(change) } else { self.commit_or_owe(change) }
        }
        let mut chats = self.chats.borrow_mut();
        match chats.get_mut(&to) {
            Some(chat) if !chat.rows.is_empty() => chat.has_task = false,
            _ => drop(chats.remove(&to)),
        }
    }

    fn note_sent(&self, id: u64, outgoing: &Outgoing, message: Option<String>, done: bool) {
        // What peaclaw says itself never begins with Markdown.
        let by_model = match (&outgoing.act, outgoing.message.first()) {
            (_, Some(Segment::Markdown(words))) => Some(words),
            (Act::File { path, .. }, _) => Some(path),
            _ => None,
        };
        if let Some((message, words)) = message.clone().zip(by_model) {
            self.recent.borrow_mut().said(&outgoing.to, message, words);
        }
        if done {
            self.tell_fate(id, Ok(message));
        }
    }

    /// Tells the tool call that waits for the row, or else whoever should know.
    fn note_refused(self: &Rc<Self>, id: u64, outgoing: &Outgoing, why: &str) {
        match &outgoing.act {
            _ if self.tell_fate(id, Err(why.to_owned())) => {}
            act if act.amends() => tracing::info!(chat = outgoing.to.chat, "could not change a message: {why}"),
            Act::File { path, .. } => {
                let mut change = Change::default();
                change.say(&outgoing.to, format!("I could not send {}. {why}", crate::types::text::line(path, 200)));
                self.owe(change);
            }
            _ => self.note_undelivered(&outgoing.to, why),
        }
    }

    /// Says whether anyone was waiting.
    fn tell_fate(&self, id: u64, fate: Fate) -> bool {
        self.awaited.borrow_mut().remove(&id).is_some_and(|waiter| waiter.send(fate).is_ok())
    }

    fn record_progress(&self, id: u64, outgoing: Outgoing, done: bool, batch: &mut Batch) {
        let mut chats = self.chats.borrow_mut();
        let Some(chat) = chats.get_mut(&outgoing.to) else { return };
        chat.rows.retain(|(other, _)| *other != id);
        if done {
            batch.delete::<Outgoing>(&Key::number(id));
        } else {
            batch.put(&Key::number(id), &outgoing);
            chat.rows.push_front((id, outgoing));
        }
    }

    /// Tries for as long as there is hope. A send that may have arrived is repeated once, and only after a harmless
    /// call has shown that the service answers again. `Wait` hands back a post that is surely unsent at `stale_at`.
    async fn send_part(&self, to: &Address, mut post: Post, stale_at: Option<UnixMs>) -> Result<Option<String>, Fault> {
        let (mut failures, mut doubts, mut probe) = (0, 0, false);
        loop {
            while let Some(until) = self.held_until(to) {
                tokio::time::sleep_until(until).await;
            }
            if doubts == 0 && stale_at.is_some_and(|at| at < UnixMs::now()) {
                return Err(Fault::Wait(Duration::ZERO));
            }
            let channel = self.channel(to.channel).filter(|_| self.phase.get() != Phase::Stopping);
            let channel = channel.ok_or(Fault::Unavailable("the channel is closed".to_owned()))?;
            if let Act::File { speaker, path, .. } = &post.act {
                post.file = Some(self.open_to_send(speaker, path).await.map_err(Fault::Refused)?);
            }
            match self.attempt(to, (!probe).then(|| post.clone())).await {
                Ok(_) | Err(Fault::Refused(_) | Fault::Moved(_)) if probe => probe = false,
                Ok(_) if doubts >= 2 => return Err(Fault::Doubtful("it may not have arrived".to_owned())),
                ended @ (Ok(_) | Err(Fault::Refused(_) | Fault::Moved(_))) => return ended,
                Err(Fault::Wait(_)) => {}
                Err(Fault::Away(_)) => drop(tokio::time::timeout(AWAY_PAUSE, self.someone_spoke.notified()).await),
                Err(ref fault @ (Fault::Unavailable(ref why) | Fault::Doubtful(ref why))) => {
                    if failures == 0 {
                        tracing::warn!(chat = to.chat, "cannot send yet: {why}");
                    }
                    if post.act.amends() && failures == AMENDING_TRIES {
                        return Err(Fault::Refused(why.clone()));
                    }
                    if matches!(fault, Fault::Doubtful(_)) && !probe && !post.act.amends() {
                        (doubts, probe) = (doubts + 1, true);
                        match doubts {
                            1 => {}
                            2 => {
                                let words = channel.split(&[Segment::Plain(UNCONFIRMED.to_owned())]).concat();
                                post = Post { buttons: post.buttons, ..Post::new(Act::SAY, words) };
                            }
                            // Only that sentence is repeated now, and slowly, so as to outlast a fault.
                            3..=MOST_DOUBTS => tokio::time::sleep(DOUBT_PAUSE * (doubts - 2)).await,
                            _ => return Err(Fault::Refused(why.clone())),
                        }
                    }
                    let _ = tokio::time::timeout(backoff(failures), self.back_online.notified()).await;
                    failures += 1;
                }
            }
        }
    }

    /// Makes one call, or without a post shows typing. A wait that it is told of holds for the whole chat.
    pub(super) async fn attempt(&self, to: &Address, post: Option<Post>) -> Result<Option<String>, Fault> {
        let channel = self.channel(to.channel).ok_or(Fault::Unavailable("the channel is closed".to_owned()))?;
        let at = to.clone();
        self.sends_in_flight.set(self.sends_in_flight.get() + 1);
        let sent = task::blocking(move || match post {
            Some(post) => channel.send(&at, &post),
            None => channel.typing(&at).map(|()| None),
        });
        let sent = sent.await.unwrap_or_else(|error| Err(Fault::Doubtful(error.to_string())));
        self.sends_in_flight.set(self.sends_in_flight.get() - 1);
        if let Some(chat) = self.chats.borrow_mut().get_mut(to) {
            let was_away = std::mem::replace(&mut chat.is_away, matches!(sent, Err(Fault::Away(_))));
            if let Err(Fault::Away(why)) = &sent {
                if !was_away {
                    tracing::info!(chat = to.chat, "cannot send yet: {why}");
                }
                for (id, _) in &chat.rows {
                    self.tell_fate(*id, Err(format!("{why}. It waits until they are back, so do not send it again.")));
                }
            }
        }
        if let Err(Fault::Wait(wait)) = &sent {
            tracing::info!(chat = to.chat, secs = wait.as_secs(), "waiting as {} asks", to.channel);
            let (mut holds, now) = (self.holds.borrow_mut(), Instant::now());
            holds.retain(|_, until| *until > now);
            let until = holds.entry(Address::new(to.channel, &to.chat)).or_insert(now);
            *until = (now + (*wait).clamp(Duration::from_secs(1), Duration::from_secs(86_400))).max(*until);
        }
        sent
    }

    pub(super) fn held_until(&self, to: &Address) -> Option<Instant> {
        self.holds.borrow().get(&Address::new(to.channel, &to.chat)).copied().filter(|until| *until > Instant::now())
    }
}
