//! What must be said. Each address has its own queue, so a stuck one delays no other.
//!
//! The rows are in the store, and mirrored in memory so that the gateway can still speak when the store fails.

mod activity;
mod answer;
mod details;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/outbox.rs"]
pub mod fuzz;
mod numbers;
mod page;
mod preview;
mod send;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::{Rc, Weak};

use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

pub use answer::MarkedAnswer;
pub use send::SendError;

use super::access::Access;
use super::agents::Agents;
use super::channels::Channels;
use super::db::{Db, RowId, Tx};
use super::message::ChatMessage;
use super::sessions::Sessions;
use crate::channel::{Button, Segment};
use crate::config::Live;
use crate::store::{Key, Kind, Record};
use crate::types::job::Receipt;
use crate::types::transcript::ChatEvent;
use crate::types::{Act, Address, Caller, ChannelId, Place, Rights, SessionKey, redact};

/// Only a chat that has been unreachable for very long has this many waiting. It then loses its oldest.
const CHAT_ROWS: usize = 500;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outgoing {
    pub to: Address,
    pub act: Act,
    pub message: Vec<Segment>,
    /// They go under the last part.
    pub buttons: Vec<Button>,
    /// When the row was written. `PartsSent` has the count since.
    pub parts_sent: u32,
    /// The run of a job that succeeds or fails with this message.
    pub receipt: Option<Receipt>,
    /// Until the row is posted.
    #[serde(skip)]
    pub details: Vec<Segment>,
}

impl Record for Outgoing {
    const KIND: Kind = Kind::Outbox;
}

/// Apart from its row, so that a long message is not written again for each of its parts.
#[derive(Serialize, Deserialize)]
pub struct PartsSent(u32);

impl Record for PartsSent {
    const KIND: Kind = Kind::PartsSent;
}

impl Outgoing {
    pub fn new(to: &Address, act: Act, ChatMessage { segments: mut message, buttons, details }: ChatMessage) -> Self {
        for Segment::Markdown(text) | Segment::Plain(text) | Segment::Code(text) in &mut message {
            *text = redact::scrub_known(text);
        }
        Self { to: to.clone(), act, message, buttons, parts_sent: 0, receipt: None, details }
    }

    /// The words or the path, if a model wrote it. What peaclaw says itself never begins with Markdown.
    pub fn by_model(&self) -> Option<&str> {
        match (&self.act, self.message.first()) {
            (_, Some(Segment::Markdown(words))) => Some(words),
            (Act::File { path, .. }, _) => Some(path),
            _ => None,
        }
    }
}

/// What became of a row: the id of the message that it made, if any, or why it failed.
pub type Fate = Result<Option<String>, SendError>;

#[derive(Default)]
struct Queue {
    rows: VecDeque<(RowId, Outgoing)>,
    has_task: bool,
    /// The row that is on its way, if it has several parts.
    long: Option<RowId>,
    /// Its reader could not be reached at the last try.
    is_away: bool,
}

pub struct Outbox {
    settings: Live,
    db: Rc<Db>,
    agents: Rc<Agents>,
    sessions: Rc<Sessions>,
    access: Rc<Access>,
    channels: Rc<Channels>,
    queues: RefCell<BTreeMap<Address, Queue>>,
    /// Tool calls that wait to hear what became of a row.
    awaited: RefCell<BTreeMap<RowId, oneshot::Sender<Fate>>>,
    /// Until when each chat must be left alone, as its service has asked.
    holds: RefCell<BTreeMap<Address, Instant>>,
    /// The answers that are being written for the page.
    drafts: RefCell<Vec<(SessionKey, Weak<RefCell<preview::Draft>>)>>,
    has_work: Notify,
    row_removed: Notify,
    someone_spoke: Notify,
}

impl Outbox {
    pub fn new(
        settings: &Live,
        db: &Rc<Db>,
        agents: &Rc<Agents>,
        sessions: &Rc<Sessions>,
        access: &Rc<Access>,
        channels: &Rc<Channels>,
    ) -> Rc<Self> {
        Rc::new(Self {
            settings: settings.clone(),
            db: db.clone(),
            agents: agents.clone(),
            sessions: sessions.clone(),
            access: access.clone(),
            channels: channels.clone(),
            queues: RefCell::default(),
            awaited: RefCell::default(),
            holds: RefCell::default(),
            drafts: RefCell::default(),
            has_work: Notify::new(),
            row_removed: Notify::new(),
            someone_spoke: Notify::new(),
        })
    }

    pub fn restore(&self, rows: Vec<(Key, Outgoing)>, progress: &[(Key, PartsSent)]) {
        for (key, mut row) in rows {
            row.parts_sent = progress.iter().find(|(of, _)| *of == key).map_or(row.parts_sent, |(_, sent)| sent.0);
            self.queue(RowId::of(&key), row);
        }
    }

    pub fn post(self: &Rc<Self>, tx: &mut Tx, mut row: Outgoing) -> RowId {
        self.put_details_away(tx, &mut row);
        self.number_buttons(tx, &mut row);
        let id = tx.new_id();
        if row.to.channel == ChannelId::Page && !self.put_on_page(tx, id, &row) {
            return id;
        }
        tx.put(&id.key(), &row);
        tx.then(self, move |outbox| outbox.queue(id, row));
        id
    }

    /// Says `message` exactly as it is.
    pub fn say(self: &Rc<Self>, tx: &mut Tx, to: &Address, message: impl Into<ChatMessage>) {
        self.post(tx, Outgoing::new(to, Act::SAY, message.into()));
    }

    /// A notice that nobody asked for. Unless it is a question, each chat's transcript gets it too.
    pub fn say_to_all(self: &Rc<Self>, tx: &mut Tx, chats: &[Address], message: impl Into<ChatMessage>) {
        let message = message.into();
        chats.iter().for_each(|to| self.say(tx, to, message.clone()));
        if message.buttons.is_empty() {
            self.sessions_of(chats).iter().for_each(|session| tx.record(session, ChatEvent::Notice(message.text())));
        }
    }

    /// The conversations that go on in these chats.
    pub fn sessions_of(&self, chats: &[Address]) -> BTreeSet<SessionKey> {
        let session = |chat: &Address| match chat.channel {
            ChannelId::Terminal => Some(self.sessions.terminal_caller().session),
            ChannelId::Api | ChannelId::Hook | ChannelId::Webhook => None,
            _ if self.access.works_in(chat) => self.sessions.route(chat, Place::Group, Rights::Guest).ok(),
            _ => self
                .sessions
                .route(chat, Place::Private, self.access.rights(chat, Place::Private, &chat.chat).ok()??)
                .ok(),
        };
        chats.iter().filter_map(session).collect()
    }

    /// For news that comes when no transaction is open.
    pub fn say_now(self: &Rc<Self>, to: &Address, message: impl Into<ChatMessage>) {
        self.db.commit_or_defer(|tx| self.say(tx, to, message));
    }

    pub fn tell_owners(self: &Rc<Self>, tx: &mut Tx, message: impl Into<ChatMessage>) {
        self.say_to_all(tx, &self.access.owners(), message);
    }

    /// Deletes a person's message that holds a secret. The row's words are said if that cannot be done.
    pub fn delete_message(self: &Rc<Self>, tx: &mut Tx, at: &Address, message: &str) {
        let otherwise = "I cannot delete your message here, and it has a secret in it. Please delete it yourself.";
        self.post(tx, Outgoing::new(at, Act::Delete(message.to_owned()), otherwise.into()));
    }

    /// Where news for `chat` goes. Nobody looks for it at the terminal, the API or a speaker, so the owners get that.
    pub fn audience(&self, chat: Option<&Address>) -> Vec<Address> {
        let named = chat.filter(|chat| !chat.channel.is_console() && !chat.is_speaker());
        let mut chats = named.map_or_else(|| self.access.owners(), |chat| vec![chat.clone()]);
        if named.is_none() && chats.iter().all(Address::is_page_owner) {
            chats.insert(0, Address::terminal());
        }
        chats
    }

    pub fn remove(self: &Rc<Self>, tx: &mut Tx, to: &Address, id: RowId) {
        tx.delete::<Outgoing>(&id.key());
        tx.delete::<PartsSent>(&id.key());
        let to = to.clone();
        tx.then(self, move |outbox| {
            let mut queues = outbox.queues.borrow_mut();
            queues.entry(to).and_modify(|queue| queue.rows.retain(|(other, _)| *other != id));
            queues.retain(|_, queue| queue.has_task || !queue.rows.is_empty());
            outbox.row_removed.notify_waiters();
        });
    }

    pub fn record_progress(self: &Rc<Self>, tx: &mut Tx, to: &Address, id: RowId, parts_sent: u32) {
        tx.put(&id.key(), &PartsSent(parts_sent));
        let to = to.clone();
        tx.then(self, move |outbox| {
            if let Some((_, row)) = outbox.queues.borrow_mut().get_mut(&to).and_then(|queue| queue.rows.front_mut()) {
                row.parts_sent = parts_sent;
            }
        });
    }

    /// The rows that `pick` chooses, oldest first for each address.
    pub fn rows(&self, pick: &dyn Fn(RowId, &Outgoing) -> bool) -> Vec<(RowId, Outgoing)> {
        let queues = self.queues.borrow();
        queues.values().flat_map(|queue| &queue.rows).filter(|(id, row)| pick(*id, row)).cloned().collect()
    }

    /// What `/stop` ends: the rest of a long message, and the files that the session is sending. A job's report
    /// that has not begun is someone else's, and stays, as does a question.
    pub fn stoppable(&self, by: &Caller) -> Vec<(RowId, Outgoing)> {
        // The page shows a row from the moment that it is here.
        if by.address.channel == ChannelId::Page {
            return Vec::new();
        }
        let long = self.queues.borrow().get(&by.address).and_then(|queue| queue.long);
        let may_cut = |row: &Outgoing| row.buttons.is_empty() && (row.parts_sent > 0 || row.receipt.is_none());
        let is_its_file = |act: &Act| matches!(act, Act::File { speaker, .. } if speaker.session == by.session);
        self.rows(&|id, row| row.to == by.address && (long == Some(id) && may_cut(row) || is_its_file(&row.act)))
    }

    /// The oldest rows of each queue that is too long, but for the first, which may be on its way.
    pub fn overflow(&self) -> Vec<(RowId, Outgoing)> {
        let (queues, excess) = (self.queues.borrow(), |queue: &Queue| queue.rows.len().saturating_sub(CHAT_ROWS));
        let of_api =
            |is_api| queues.iter().filter(move |(to, _)| (to.channel == ChannelId::Api) == is_api).map(|it| it.1);
        // The API's clients come and go, each with queues of its own, so they share one bound.
        let calls = || of_api(true).flat_map(|queue| &queue.rows);
        let old_calls = calls().filter(|(id, _)| calls().filter(|(newer, _)| newer > id).count() >= CHAT_ROWS);
        let old_calls = old_calls.take(calls().count().saturating_sub(CHAT_ROWS));
        of_api(false)
            .flat_map(|queue| queue.rows.iter().skip(1).take(excess(queue)))
            .chain(old_calls)
            .cloned()
            .collect()
    }

    /// Resolves when there may be more to deliver. It serves one waiter.
    pub async fn changed(&self) {
        self.has_work.notified().await;
    }

    pub fn wake(&self) {
        self.has_work.notify_one();
    }

    /// Wakes the sends that wait for their reader.
    pub fn someone_spoke(&self) {
        self.someone_spoke.notify_waiters();
    }

    /// The addresses that have something to say and a way to say it. Each is the caller's until `release`.
    pub fn claim_waiting(&self) -> Vec<Address> {
        let has_way = |to: &Address| to.channel == ChannelId::Hook || self.channels.get(to.channel).is_some();
        let claim = |(to, queue): (&Address, &mut Queue)| {
            (!queue.has_task && has_way(to)).then(|| queue.has_task = true).map(|()| to.clone())
        };
        self.queues.borrow_mut().iter_mut().filter_map(claim).collect()
    }

    pub fn head(&self, to: &Address) -> Option<(RowId, Outgoing)> {
        self.queues.borrow().get(to)?.rows.front().cloned()
    }

    pub fn release(&self, to: &Address) {
        let mut queues = self.queues.borrow_mut();
        match queues.get_mut(to) {
            Some(queue) if !queue.rows.is_empty() => queue.has_task = false,
            _ => drop(queues.remove(to)),
        }
    }

    pub fn has_row(&self, to: &Address, id: RowId) -> bool {
        self.queues.borrow().get(to).is_some_and(|queue| queue.rows.iter().any(|(other, _)| *other == id))
    }

    /// Leaves out what waits for its reader to come and fetch it.
    pub fn unsent(&self) -> usize {
        let is_sent = |to: &Address| !to.channel.is_console() && to.channel != ChannelId::Page;
        self.queues.borrow().iter().filter(|(to, _)| is_sent(to)).map(|(_, queue)| queue.rows.len()).sum()
    }

    /// Whether a message waits that may soon be gone. One for a channel that is down can wait for days.
    pub fn is_sending(&self) -> bool {
        let is_well = |to: &Address| to.channel == ChannelId::Hook || self.channels.is_well(to.channel);
        self.queues.borrow().iter().any(|(to, queue)| !queue.rows.is_empty() && !queue.is_away && is_well(to))
    }

    pub fn await_fate(&self, id: RowId) -> oneshot::Receiver<Fate> {
        let ((sender, fate), mut awaited) = (oneshot::channel(), self.awaited.borrow_mut());
        awaited.retain(|_, waiter| !waiter.is_closed());
        awaited.insert(id, sender);
        fate
    }

    /// Says whether anyone was waiting.
    pub fn tell_fate(&self, id: RowId, fate: Fate) -> bool {
        self.awaited.borrow_mut().remove(&id).is_some_and(|waiter| waiter.send(fate).is_ok())
    }

    fn queue(&self, id: RowId, row: Outgoing) {
        self.queues.borrow_mut().entry(row.to.clone()).or_default().rows.push_back((id, row));
        self.wake();
    }
}
