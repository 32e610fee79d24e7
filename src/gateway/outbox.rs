//! What waits to be said. Each chat has its own queue and task, so a stuck one delays no other.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::change::Change;
use super::channel::{Button, Channel, Fault, Segment};
use super::run::Ending;
use super::{Gateway, Phase};
use crate::store::{Batch, Key, Kind, Record};
use crate::types::job::Receipt;
use crate::types::{Address, ChannelId};

/// Only a chat that has been unreachable for very long has this many waiting. It then loses its oldest.
const CHAT_ROWS: usize = 500;
const UNCONFIRMED: &str = "I could not tell whether my last message reached you. If it did not, ask me to repeat it.";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outgoing {
    pub to: Address,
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

#[derive(Default)]
pub struct Chat {
    rows: VecDeque<(u64, Outgoing)>,
    has_task: bool,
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
                tokio::task::spawn_local(self.clone().deliver(to.clone()));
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

    async fn deliver(self: Rc<Self>, to: Address) {
        let head = || self.chats.borrow().get(&to)?.rows.front().cloned();
        while let Some((id, mut outgoing)) = head() {
            let Some(channel) = self.channel(to.channel) else { break };
            let parts = channel.split(&outgoing.message);
            let mut change = Change::default();
            let mut done = true;
            if let Some(part) = parts.get(outgoing.parts_sent as usize) {
                outgoing.parts_sent += 1;
                done = outgoing.parts_sent as usize == parts.len();
                let buttons = if done { outgoing.buttons.clone() } else { Vec::new() };
                match self.send_part(&to, part, buttons).await {
                    Ok(()) => change.end_run(outgoing.receipt.filter(|_| done), Ending::Delivered),
                    // Only a sentence saying so is known to have arrived.
                    Err(Fault::Doubtful(why)) => change.end_run(outgoing.receipt.take(), Ending::Dropped(why)),
                    Err(Fault::Moved(new)) => {
                        let moved =
                            Outgoing { to: new.clone(), parts_sent: outgoing.parts_sent - 1, ..outgoing.clone() };
                        change.forward(moved);
                        self.note_moved(&to, &new);
                        done = true;
                    }
                    Err(Fault::Refused(why)) => {
                        self.note_undelivered(&to, &why);
                        change.end_run(outgoing.receipt, Ending::Dropped(why));
                        done = true;
                    }
                    Err(_) => break,
                }
            }
            self.record_progress(id, outgoing, done, &mut change.batch);
            self.commit_or_owe(change);
        }
        let mut chats = self.chats.borrow_mut();
        match chats.get_mut(&to) {
            Some(chat) if !chat.rows.is_empty() => chat.has_task = false,
            _ => drop(chats.remove(&to)),
        }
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
    /// call has shown that the service answers again.
    async fn send_part(&self, to: &Address, part: &str, buttons: Vec<Button>) -> Result<(), Fault> {
        let (mut part, mut failures, mut doubts, mut probe) = (part.to_owned(), 0, 0, false);
        loop {
            let channel = self.channel(to.channel).filter(|_| self.phase.get() != Phase::Stopping);
            let channel = channel.ok_or(Fault::Unavailable("the channel is closed".to_owned()))?;
            match self.attempt(&channel, to, (!probe).then(|| (part.clone(), buttons.clone()))).await {
                Ok(()) | Err(Fault::Refused(_) | Fault::Moved(_)) if probe => probe = false,
                Ok(()) if doubts == 2 => return Err(Fault::Doubtful("it may not have arrived".to_owned())),
                ended @ (Ok(()) | Err(Fault::Refused(_) | Fault::Moved(_))) => return ended,
                Err(Fault::Wait(wait)) => {
                    tracing::info!(chat = to.chat, secs = wait.as_secs(), "waiting as {} asks", to.channel);
                    tokio::time::sleep(wait.clamp(Duration::from_secs(1), Duration::from_secs(86_400))).await;
                }
                Err(ref fault @ (Fault::Unavailable(ref why) | Fault::Doubtful(ref why))) => {
                    if failures == 0 {
                        tracing::warn!(chat = to.chat, "cannot send yet: {why}");
                    }
                    if matches!(fault, Fault::Doubtful(_)) && !probe {
                        (doubts, probe) = (doubts + 1, true);
                        match doubts {
                            1 => {}
                            2 => part = channel.split(&[Segment::Plain(UNCONFIRMED.to_owned())]).concat(),
                            _ => return Err(Fault::Refused(why.clone())),
                        }
                    }
                    let _ = tokio::time::timeout(backoff(failures), self.back_online.notified()).await;
                    failures += 1;
                }
            }
        }
    }

    /// Sends a part, or without one shows typing.
    async fn attempt(
        &self,
        channel: &Arc<dyn Channel>,
        to: &Address,
        part: Option<(String, Vec<Button>)>,
    ) -> Result<(), Fault> {
        let (channel, to) = (channel.clone(), to.clone());
        self.sends_in_flight.set(self.sends_in_flight.get() + 1);
        let sent = tokio::task::spawn_blocking(move || match part {
            Some((part, buttons)) => channel.send(&to, &part, &buttons),
            None => channel.typing(&to),
        });
        let sent = sent.await.unwrap_or_else(|error| Err(Fault::Doubtful(error.to_string())));
        self.sends_in_flight.set(self.sends_in_flight.get() - 1);
        sent
    }
}
