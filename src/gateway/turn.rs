//! The surroundings of one turn: its slot, its watchers, and the journal that keeps a side effect from repeating.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;

use super::approvals::Asked;
use super::change::Change;
use super::inbox::Row;
use super::spend::Cause;
use super::terminal::{Event, Stream, Watcher};
use super::{Gateway, lane};
use crate::agent::{Purpose, Stage};
use crate::config::Revision;
use crate::model::Progress;
use crate::store::{Batch, Key, Kind, Record};
use crate::tools::{Answer, Host, Question, sessions};
use crate::types::{Caller, LocalFuture, ModelRef, Permit, Rights, ToolCall, Usage, redact, text};

pub const NO_ACCESS: &str = "You no longer have the access that you had when you sent that.";

/// Stored, under the session's key, from a turn's first side effect or approval until its end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Journal {
    /// The inbox rows that are in the transcript already.
    pub rows: Vec<u64>,
    /// The transcript number of the result that a started call will have.
    pub started: Option<u64>,
    pub asked: Option<Asked>,
}

impl Record for Journal {
    const KIND: Kind = Kind::Turn;
}

#[derive(Clone)]
pub struct Turn(Rc<Shared>);

struct Shared {
    gateway: Rc<Gateway>,
    /// Never empty.
    rows: Vec<(u64, Row)>,
    /// The rows that steered it, which follow `rows` in the lane.
    joined: RefCell<Vec<u64>>,
    /// Whether the conversation has its rows.
    heard: Cell<bool>,
    /// As a restart found it.
    resumed: Option<Journal>,
    slot: RefCell<Option<OwnedSemaphorePermit>>,
    stream: RefCell<Stream>,
    preview: RefCell<Option<Watcher>>,
    usage: Cell<Usage>,
    call: RefCell<Option<Call>>,
}

/// The tool call in progress.
struct Call {
    number: u64,
    unsaved: Batch,
    journalled: bool,
}

impl Turn {
    pub fn new(
        gateway: Rc<Gateway>,
        rows: Vec<(u64, Row)>,
        journal: Option<Journal>,
        slot: Option<OwnedSemaphorePermit>,
    ) -> Self {
        let resumed = journal.filter(|journal| rows.iter().any(|(id, _)| journal.rows.contains(id)));
        let (slot, stream, usage, call) = (RefCell::new(slot), RefCell::default(), Cell::default(), RefCell::default());
        let (joined, heard) = (RefCell::default(), Cell::new(resumed.is_some()));
        Self(Rc::new(Shared {
            gateway,
            rows,
            joined,
            heard,
            resumed,
            slot,
            stream,
            preview: RefCell::default(),
            usage,
            call,
        }))
    }

    pub fn rows(&self) -> &[(u64, Row)] {
        &self.0.rows
    }

    /// Every row that this turn answers.
    pub fn ids(&self) -> Vec<u64> {
        self.rows().iter().map(|(id, _)| *id).chain(self.0.joined.borrow().iter().copied()).collect()
    }

    /// The rows as the user's message, unless the conversation has them already.
    pub fn hear(&self) -> Option<String> {
        (!self.0.heard.replace(true)).then(|| lane::render(self.rows(), &self.0.gateway.settings().timezone))
    }

    /// The service's id for the last of its messages.
    pub fn last_message(&self) -> Option<String> {
        self.rows().iter().rev().find_map(|(_, row)| row.input.extras()?.message.clone())
    }

    pub fn start_preview(&self) {
        self.0.preview.replace(self.0.gateway.start_preview(&self.head().1.caller));
    }

    pub fn gateway(&self) -> &Rc<Gateway> {
        &self.0.gateway
    }

    pub fn was_heard(&self) -> bool {
        self.0.heard.get()
    }

    pub fn head(&self) -> (u64, &Row) {
        (self.0.rows[0].0, &self.0.rows[0].1)
    }

    pub fn is_resumed(&self) -> bool {
        self.0.resumed.is_some()
    }

    /// False once the sender has lost rights, since the session holds what was said with them.
    pub fn is_admitted(&self) -> bool {
        self.rights() == Some(self.head().1.caller.rights)
    }

    pub fn holds_slot(&self) -> bool {
        self.0.slot.borrow().is_some()
    }

    pub fn usage(&self) -> Usage {
        self.0.usage.get()
    }

    /// Whether a terminal is waiting for this turn.
    pub fn is_watched(&self) -> bool {
        let watchers = self.0.gateway.watchers.borrow();
        self.ids().iter().any(|id| watchers.get(id).is_some_and(|watcher| watcher.is_there()))
    }

    pub fn tell(&self, event: &Event) {
        let watchers = self.0.gateway.watchers.borrow();
        for watcher in self.ids().iter().filter_map(|id| watchers.get(id)).chain(&*self.0.preview.borrow()) {
            watcher.tell(event.clone());
        }
    }

    /// A background command may keep the turn's host, but not its slot or its watchers.
    pub fn end(&self) {
        self.0.slot.take();
        self.0.preview.take();
        self.0.call.take();
        for id in &self.ids() {
            if let Some(watcher) = self.0.gateway.watchers.borrow_mut().remove(id) {
                watcher.spent.set(self.usage());
            }
        }
    }

    /// The host for the call whose result will be entry `number`. `None` if it was started before a restart.
    pub fn host(&self, number: u64, unsaved: Batch) -> Option<Rc<dyn Host>> {
        if self.0.resumed.as_ref().is_some_and(|journal| journal.started == Some(number)) {
            return None;
        }
        self.0.call.replace(Some(Call { number, unsaved, journalled: false }));
        Some(Rc::new(CallHost { turn: self.clone(), number, detached: Cell::default() }))
    }

    /// No more than the sender had when they spoke, and no more than they have now.
    fn rights(&self) -> Option<Rights> {
        let caller = &self.head().1.caller;
        let now = self.0.gateway.rights(&caller.address, caller.place, &caller.sender.id);
        // Only a guest's standing is in the store, and a store that fails has not revoked it.
        now.unwrap_or(Some(Rights::Guest)).map(|now| now.min(caller.rights))
    }

    fn journal(&self, mut batch: Batch, started: Option<u64>, asked: Option<Asked>) -> Change {
        let journal = Journal { rows: self.ids(), started, asked };
        batch.put(&Key::name(self.head().1.caller.session.as_str()), &journal);
        Change::of(batch)
    }

    async fn hold_slot(&self) {
        if !self.holds_slot() {
            let slot = self.0.gateway.slots.clone().acquire_owned().await.ok();
            self.0.slot.replace(slot);
        }
    }
}

impl Stage for Turn {
    fn caller(&self) -> Caller {
        Caller { rights: self.rights().unwrap_or(Rights::Guest), ..self.head().1.caller.clone() }
    }

    fn proceed(&self) -> LocalFuture<'_, Result<(), String>> {
        Box::pin(async {
            self.hold_slot().await;
            self.0.stream.take();
            if !self.is_admitted() {
                return Err(NO_ACCESS.to_owned());
            }
            self.0.gateway.may_spend(&self.head().1.caller)
        })
    }

    fn show(&self, progress: Progress) {
        if (self.is_watched() || self.0.preview.borrow().is_some())
            && let Some(event) = self.0.stream.borrow_mut().pass(progress)
        {
            self.tell(&event);
        }
    }

    fn steering(&self) -> Option<String> {
        let rows = self.0.gateway.steering_rows(&self.head().1.caller.session, self.ids().len());
        self.0.joined.borrow_mut().extend(rows.iter().map(|(id, _)| id));
        (!rows.is_empty()).then(|| lane::render(&rows, &self.0.gateway.settings().timezone))
    }

    fn spent(&self, model: &ModelRef, usage: Usage, purpose: Purpose) {
        if let Some(rest) = self.0.stream.take().finish() {
            self.tell(&rest);
        }
        let mut total = self.usage();
        total.add(usage);
        self.0.usage.set(total);
        let caller = &self.head().1.caller;
        let cause = match purpose {
            Purpose::Compaction => Cause::Compaction,
            Purpose::Answer if caller.session.depth() > 0 => Cause::Subagent,
            Purpose::Answer => self.head().1.input.job().map_or(Cause::Owner, |job| job.cause),
        };
        let warning = self.0.gateway.record_spend(caller, cause, model, usage);
        if let Some(warning) = warning.filter(|_| caller.rights == Rights::Owner) {
            self.tell(&Event::Note(warning));
        }
    }

    fn begin_call(&self, call: &ToolCall, number: u64, unsaved: Batch) -> Option<Rc<dyn Host>> {
        self.tell(&Event::Tool(text::line(&redact::scrub(&format!("{} {}", call.name, call.arguments)), 160)));
        self.host(number, unsaved)
    }

    fn end_call(&self, unsaved: Batch) -> LocalFuture<'_, bool> {
        Box::pin(async {
            let journalled = self.0.call.take().is_some_and(|call| call.journalled);
            if journalled {
                self.0.gateway.commit_patiently(self.journal(unsaved, None, None)).await;
            }
            journalled
        })
    }
}

struct CallHost {
    turn: Turn,
    number: u64,
    /// The record of its command, while that runs in the background.
    detached: Cell<Option<Key>>,
}

impl CallHost {
    /// The transcript so far, for a journal entry. `None` once the call is over.
    fn unsaved(&self) -> Option<Batch> {
        let mut call = self.turn.0.call.borrow_mut();
        let call = call.as_mut().filter(|call| call.number == self.number)?;
        call.journalled = true;
        Some(call.unsaved.clone())
    }
}

impl Host for CallHost {
    fn starting(&self) -> LocalFuture<'_, Result<(), String>> {
        Box::pin(async {
            let unsaved = self.unsaved().ok_or("the call is over")?;
            self.turn.hold_slot().await;
            self.turn.0.gateway.commit_patiently(self.turn.journal(unsaved, Some(self.number), None)).await;
            Ok(())
        })
    }

    fn ask(&self, question: Question) -> LocalFuture<'_, Answer> {
        Box::pin(async move {
            let (gateway, caller) = (&self.turn.0.gateway, self.turn.caller());
            if let Some(job) = self.turn.head().1.input.job() {
                return gateway.answer_for_job(job.receipt.job, &caller, question);
            }
            if gateway.is_remembered(&caller, &question) {
                return Answer::Allowed;
            }
            let Some((waiting, is_new)) = gateway.open_approval(&caller, question) else { return Answer::Crowded };
            let asked = waiting.asked();
            if is_new {
                // A command that wants a host has started, so a restart ends it and its question with it.
                let unsaved = if matches!(asked.permit, Permit::Host { .. }) { None } else { self.unsaved() };
                let journal = |unsaved| self.turn.journal(unsaved, None, Some(asked.clone()));
                let mut change = unsaved.map(journal).unwrap_or_default();
                if self.turn.is_watched() {
                    self.turn.tell(&asked.for_terminal());
                } else {
                    gateway.prompt_owners(&asked, &mut change);
                }
                gateway.commit_or_owe(change);
            }
            self.turn.0.slot.take();
            waiting.answer().await
        })
    }

    fn schedule(&self, request: crate::schedule::Request) -> Result<String, String> {
        self.turn.0.gateway.schedule_for_model(&self.turn, request)
    }

    fn revise(&self, revision: &Revision) -> Result<(), String> {
        self.turn.0.gateway.revise(revision, &self.turn.caller().address).map(drop)
    }

    fn offer(&self, question: &str, revision: Revision) -> bool {
        let (gateway, caller, mut change) = (&self.turn.0.gateway, self.turn.caller(), Change::default());
        // The owner's answer could come after a sub-agent has ended, so asking is left to its maker.
        let offered = caller.session.depth() == 0
            && gateway.offer(&caller.address, (question, revision), Some(&caller), &mut change);
        if !change.is_empty() {
            gateway.commit_or_owe(change);
        }
        offered
    }

    fn offer_skill(&self, id: &str, candidate: &crate::skills::install::Candidate) {
        let caller = self.turn.caller();
        let prompt = super::skills::offer_prompt(id, candidate, &caller);
        if self.turn.is_watched() {
            self.turn.tell(&Event::Note(super::terminal::plain(&prompt)));
        } else {
            self.turn.0.gateway.send_offer(id, &prompt, &caller);
        }
    }

    fn sessions(&self, request: sessions::Request) -> Result<String, String> {
        if !self.turn.is_admitted() {
            return Err(NO_ACCESS.to_owned());
        }
        // The other session would ask the owner and speak in the chat, whatever the job's own terms are.
        if request.has_effects() && self.turn.head().1.input.job().is_some() {
            return Err(
                "A scheduled job cannot start, message or end another session. Do the task yourself.".to_owned()
            );
        }
        self.turn.0.gateway.serve_session_tool(&self.turn.caller(), request)
    }

    fn services(&self) -> Result<&dyn crate::tools::media::Services, String> {
        Ok(&self.turn)
    }

    fn detach(&self, if_lost: String) {
        self.detached.set(Some(self.turn.0.gateway.note_detached(self.turn.head().1, if_lost)));
    }

    fn ended(&self, notice: Option<String>) {
        if let Some(key) = self.detached.take() {
            self.turn.0.gateway.end_detached(&key, self.turn.head().1, notice);
        }
    }
}
