//! The one way that the gateway's state changes: commit first, then act.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::inbox::{Input, Row};
use super::outbox::Outgoing;
use super::run::Ending;
use super::{Gateway, Phase};
use crate::channel::{Button, Segment};
use crate::store::{Batch, Key, Record, StoreError};
use crate::tools::hooks;
use crate::types::job::Receipt;
use crate::types::{Act, Address, LocalFuture, redact};

/// Rows made before the store could be read are numbered from here, clear of any that it holds. They are never stored.
pub const UNLOADED_IDS: u64 = 1 << 62;
const RETRY_PAUSE: Duration = Duration::from_secs(3);

/// Shared by the copies of a change, so that it starts once at most.
type Work = Rc<Cell<Option<LocalFuture<'static, ()>>>>;

#[derive(Clone, Default)]
pub struct Change {
    pub batch: Batch,
    inbox: Vec<Row>,
    outbox: Vec<Outgoing>,
    pub(super) endings: Vec<(Receipt, Ending)>,
    work: Vec<Work>,
}

impl Change {
    pub fn of(batch: Batch) -> Self {
        Self { batch, ..Self::default() }
    }

    pub fn start(&mut self, row: Row) {
        self.inbox.push(row);
    }

    /// Says `text` exactly as it is.
    pub fn say(&mut self, to: &Address, text: impl Into<String>) {
        self.send(to, vec![Segment::Plain(text.into())], Vec::new());
    }

    pub fn send(&mut self, to: &Address, message: Vec<Segment>, buttons: Vec<Button>) {
        self.post(to, Act::SAY, message, buttons);
    }

    pub fn post(&mut self, to: &Address, act: Act, mut message: Vec<Segment>, buttons: Vec<Button>) {
        for Segment::Markdown(text) | Segment::Plain(text) | Segment::Code(text) in &mut message {
            *text = redact::scrub_known(text);
        }
        self.outbox.push(Outgoing { message, buttons, ..Outgoing::new(to, act) });
    }

    /// Makes the fate of the message just added that of a job's run.
    pub fn want_receipt(&mut self, receipt: Receipt) {
        if let Some(outgoing) = self.outbox.last_mut() {
            outgoing.receipt = Some(receipt);
        }
    }

    /// Records how a job's run ended, if the row was one.
    pub fn end_run(&mut self, receipt: Option<Receipt>, ending: Ending) {
        self.endings.extend(receipt.map(|receipt| (receipt, ending)));
    }

    /// Queues a message that was meant for another address.
    pub fn forward(&mut self, outgoing: Outgoing) {
        self.outbox.push(outgoing);
    }

    /// Starts `work` when the change takes effect. A command that started it sooner would be obeyed again if its
    /// message could not be stored as handled.
    pub fn then(&mut self, work: impl Future<Output = ()> + 'static) {
        self.work.push(Rc::new(Cell::new(Some(Box::pin(work)))));
    }

    pub fn rows_started(&self) -> u64 {
        self.inbox.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        let Self { batch, inbox, outbox, endings, work } = self;
        batch.is_empty() && inbox.is_empty() && outbox.is_empty() && endings.is_empty() && work.is_empty()
    }
}

impl Gateway {
    /// All of `change` happens, or none. Returns the id of its first inbox row.
    pub(super) fn commit(self: &Rc<Self>, mut change: Change) -> Result<u64, StoreError> {
        self.load()?;
        change.endings.splice(..0, self.owed_endings.borrow().iter().cloned());
        self.settle_runs(&mut change)?;
        self.readdress_all(&mut change);
        let mut batch = self.owed.borrow().clone();
        batch.merge(self.records(&change));
        if let Err(error) = self.store.commit(&batch) {
            self.check_store();
            return Err(error);
        }
        self.owed.take();
        self.owed_endings.take();
        Ok(self.enact(change))
    }

    /// A record as it will be once `change` and all that is owed are stored.
    pub(super) fn record<R: Record>(&self, key: &Key, change: &Change) -> Result<Option<R>, StoreError> {
        let pending = change.batch.get(key).or_else(|| self.owed.borrow().get(key));
        pending.map_or_else(|| self.store.get(key), Ok)
    }

    /// For what must happen even if it cannot be stored yet.
    pub(super) fn commit_or_owe(self: &Rc<Self>, change: Change) {
        if self.commit(change.clone()).is_err() {
            self.owe(change);
        }
    }

    pub(super) fn say(self: &Rc<Self>, to: &Address, text: String) {
        let mut change = Change::default();
        change.say(to, text);
        self.commit_or_owe(change);
    }

    /// Refuses what is not safe to `act` on while the store fails.
    pub(super) fn needs_store(&self, act: &str) -> Result<(), String> {
        let refusal = |why| format!("I cannot {act} while I cannot save anything, because {why}.");
        self.store.problem().map(refusal).map_or(Ok(()), Err)
    }

    /// Acts on `change` now, and stores it with the next commit.
    pub(super) fn owe(self: &Rc<Self>, mut change: Change) {
        if self.settle_runs(&mut change).is_err() {
            self.owed_endings.borrow_mut().append(&mut change.endings);
        }
        self.readdress_all(&mut change);
        if !matches!(self.phase.get(), Phase::Loading { .. }) {
            let records = self.records(&change);
            self.owed.borrow_mut().merge(records);
        }
        self.enact(change);
    }

    /// For what must not happen until it is stored. Waits for room on the disk as long as it takes.
    pub(super) async fn commit_patiently(self: &Rc<Self>, change: Change) {
        while self.commit(change.clone()).is_err() {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    fn readdress_all(&self, change: &mut Change) {
        change.outbox = change.outbox.drain(..).flat_map(|outgoing| self.readdress(outgoing)).collect();
    }

    /// The rows are numbered as `enact` will number them.
    fn records(&self, change: &Change) -> Batch {
        let mut batch = change.batch.clone();
        let mut keys = (self.next_id.get()..).map(Key::number);
        for (row, key) in change.inbox.iter().zip(&mut keys) {
            batch.put(&key, row);
        }
        for (outgoing, key) in change.outbox.iter().zip(&mut keys) {
            batch.put(&key, outgoing);
        }
        batch
    }

    fn enact(self: &Rc<Self>, change: Change) -> u64 {
        let first = self.next_id.get();
        self.next_id.set(first + (change.inbox.len() + change.outbox.len()) as u64);
        let mut ids = first..;
        for (row, id) in change.inbox.into_iter().zip(&mut ids) {
            if let Input::Said { text, .. } = &row.input {
                self.hooks.notify(hooks::Event::MessageIn { caller: &row.caller, text });
                self.interrupt_for(&row);
            }
            self.queue_row(id, row);
        }
        for (outgoing, id) in change.outbox.into_iter().zip(&mut ids) {
            self.queue_outgoing(id, outgoing);
        }
        for work in change.work.iter().filter_map(|work| work.take()) {
            tokio::task::spawn_local(work);
        }
        self.publish_news();
        first
    }
}
