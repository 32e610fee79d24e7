//! A turn in flight, as the agent's loop sees it: its rows, its slot, its watchers, and the journal that keeps a side
//! effect from repeating.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::failure;
use super::heard::heard;
use super::host::CallHost;
use super::meter::BudgetMeter;
use super::{files, provenance};
use crate::agent::{Agent, Conversation, Outcome, Purpose, TurnContext};
use crate::gateway::approvals::Asked;
use crate::gateway::budget::Category;
use crate::gateway::db::{RowId, Tx, session_key};
use crate::gateway::inbox::{Journal, Row, Slot};
use crate::gateway::message::ChatMessage;
use crate::gateway::sessions::Verbosity;
use crate::gateway::state::State;
use crate::gateway::watcher::{Event, Stream, Watcher};
use crate::model::{Meter, Progress};
use crate::store::Batch;
use crate::tools::{Host, HostError};
use crate::types::transcript::Heard;
use crate::types::{AttachedFile, Caller, LocalFuture, ModelRef, Rights, SessionKey, ToolCall, Usage, redact, text};

#[derive(Clone)]
pub struct Turn(Rc<Shared>);

struct Shared {
    state: Rc<State>,
    /// Never empty.
    rows: Vec<(RowId, Row)>,
    /// The rows that steered it, which follow `rows` in the lane.
    joined: RefCell<Vec<(RowId, Row)>>,
    /// Whether the conversation has its rows.
    heard: Cell<bool>,
    /// As a restart found it.
    resumed: Option<Journal>,
    slot: RefCell<Option<Slot>>,
    stream: RefCell<Stream>,
    preview: RefCell<Option<Watcher>>,
    usage: Cell<Usage>,
    call: RefCell<Option<Call>>,
    missing_model: Cell<Option<ModelRef>>,
    is_over_budget: Cell<bool>,
    /// How its failure reads in a chat.
    failure: RefCell<Option<ChatMessage>>,
}

/// The tool call in progress.
struct Call {
    number: u64,
    unsaved: Batch,
    journalled: bool,
}

impl Turn {
    pub fn new(state: Rc<State>, rows: Vec<(RowId, Row)>, journal: Option<Journal>, slot: Slot) -> Self {
        let resumed = journal.filter(|journal| rows.iter().any(|(id, _)| journal.rows.contains(id)));
        let (slot, heard) = (RefCell::new(Some(slot)), Cell::new(resumed.is_some()));
        let (joined, stream, preview, usage, call, missing_model, is_over_budget) = Default::default();
        Self(Rc::new(Shared {
            state,
            rows,
            joined,
            heard,
            resumed,
            slot,
            stream,
            preview,
            usage,
            call,
            missing_model,
            is_over_budget,
            failure: RefCell::default(),
        }))
    }

    pub fn state(&self) -> &State {
        &self.0.state
    }

    pub fn rows(&self) -> &[(RowId, Row)] {
        &self.0.rows
    }

    pub fn head(&self) -> &Row {
        &self.0.rows[0].1
    }

    pub fn session(&self) -> &SessionKey {
        &self.head().caller.session
    }

    /// Every row that this turn answers.
    pub fn ids(&self) -> Vec<RowId> {
        self.rows().iter().chain(self.0.joined.borrow().iter()).map(|(id, _)| *id).collect()
    }

    pub fn all_rows(&self) -> Vec<(RowId, Row)> {
        [self.rows(), &self.0.joined.borrow()].concat()
    }

    /// The rows as the user's message, unless the conversation has them already.
    pub fn hear(&self) -> Option<Vec<Heard>> {
        (!self.0.heard.replace(true)).then(|| self.take_in(self.rows()))
    }

    fn take_in(&self, rows: &[(RowId, Row)]) -> Vec<Heard> {
        rows.iter().for_each(|(_, row)| provenance::hear(self.state(), row));
        heard(rows, &self.state().settings().timezone)
    }

    /// What its sender has written for this turn, which the store may not have yet.
    pub fn own_words(&self) -> Vec<String> {
        let parts = heard(&self.all_rows(), &self.state().settings().timezone);
        parts.iter().filter_map(provenance::own_words).collect()
    }

    pub fn was_heard(&self) -> bool {
        self.0.heard.get()
    }

    pub fn is_resumed(&self) -> bool {
        self.0.resumed.is_some()
    }

    /// The service's id for the last of its messages.
    pub fn last_message(&self) -> Option<String> {
        self.all_rows().iter().rev().find_map(|(_, row)| row.input.extras()?.message.clone())
    }

    pub fn start_preview(&self) {
        let verbose = self.state().sessions.options(self.session()).verbosity != Verbosity::Off;
        self.0.preview.replace(self.state().outbox.start_preview(&self.head().caller, verbose));
    }

    pub fn take_missing_model(&self) -> Option<ModelRef> {
        self.0.missing_model.take()
    }

    pub fn usage(&self) -> Usage {
        self.0.usage.get()
    }

    pub fn add_usage(&self, more: Usage) {
        let mut total = self.usage();
        total.add(more);
        self.0.usage.set(total);
    }

    /// Whether the budget refused its last call.
    /// What there is to tell of how the model's work ended.
    pub fn told(&self, outcome: Outcome) -> Option<Event> {
        let why = match outcome {
            Ok(answer) => return answer.map(Event::Answer),
            Err(why) => why,
        };
        tracing::warn!(session = %self.session(), "{why}");
        self.0.failure.replace(Some(failure::in_a_chat(&why)));
        Some(Event::Failed(why.to_string()))
    }

    /// `why` is the text of its `Event::Failed`.
    pub fn failure_in_a_chat(&self, why: &str) -> ChatMessage {
        self.0.failure.borrow().clone().unwrap_or_else(|| why.into())
    }

    pub fn is_over_budget(&self) -> bool {
        self.0.is_over_budget.get()
    }

    /// Whether the terminal or a caller on the port is waiting for this turn.
    pub fn is_watched(&self) -> bool {
        self.ids().into_iter().any(|id| self.state().inbox.is_watched(id))
    }

    pub fn tell(&self, event: &Event) {
        self.ids().into_iter().for_each(|id| self.state().inbox.tell_watcher(id, event));
        self.0.preview.borrow().iter().for_each(|preview| preview.tell(event.clone()));
    }

    pub fn holds_slot(&self) -> bool {
        self.0.slot.borrow().is_some()
    }

    pub fn give_up_slot(&self) {
        self.0.slot.take();
    }

    pub async fn hold_slot(&self) {
        if !self.holds_slot() {
            let slot = self.state().inbox.wait_for_slot(self.session()).await;
            self.0.slot.replace(Some(slot));
        }
    }

    /// A background command may keep the turn's host, but not its slot or its watchers.
    pub fn end(&self) {
        self.0.slot.take();
        self.0.preview.take();
        self.0.call.take();
        for watcher in self.ids().into_iter().filter_map(|id| self.state().inbox.take_watcher(id)) {
            watcher.spent.set(self.usage());
        }
    }

    /// The host for the call whose result will be entry `number`. `None` if it was started before a restart.
    pub fn host(&self, number: u64, unsaved: Batch) -> Option<Rc<dyn Host>> {
        if self.0.resumed.as_ref().is_some_and(|journal| journal.started == Some(number)) {
            return None;
        }
        self.0.call.replace(Some(Call { number, unsaved, journalled: false }));
        Some(Rc::new(CallHost::new(self.clone(), number)))
    }

    pub fn is_in_call(&self, number: u64) -> bool {
        self.0.call.borrow().as_ref().is_some_and(|call| call.number == number)
    }

    /// The transcript so far, for a journal entry of call `number`. `None` once that call is over.
    pub fn unsaved_before(&self, number: u64) -> Option<Batch> {
        let mut call = self.0.call.borrow_mut();
        let call = call.as_mut().filter(|call| call.number == number)?;
        call.journalled = true;
        Some(call.unsaved.clone())
    }

    pub fn write_journal(&self, tx: &mut Tx, unsaved: &Batch, started: Option<u64>, asked: Option<Asked>) {
        tx.write(unsaved.clone());
        tx.put(&session_key(self.session()), &Journal { rows: self.ids(), started, asked });
    }
}

impl TurnContext for Turn {
    fn caller(&self) -> Caller {
        let caller = &self.head().caller;
        Caller { rights: self.state().access.rights_now(caller).unwrap_or(Rights::Guest), ..caller.clone() }
    }

    fn conversations(&self) -> Vec<crate::memory::Past> {
        crate::gateway::party::other_conversations(self.state(), &self.caller())
    }

    fn proceed<'a>(&'a self, model: &'a ModelRef) -> LocalFuture<'a, Result<(), HostError>> {
        Box::pin(async {
            self.hold_slot().await;
            self.0.stream.take();
            self.state().access.still_admits(&self.head().caller)?;
            let allowed =
                BudgetMeter { state: self.state(), category: self.head().category(), turn: Some(self), caller: None }
                    .check(model);
            self.0.is_over_budget.set(allowed.is_err());
            Ok(allowed?)
        })
    }

    fn meter(&self, purpose: Purpose) -> Box<dyn Meter + '_> {
        let category = match self.head().category() {
            category if purpose == Purpose::Answer || category == Category::Guest => category,
            _ => Category::Compaction,
        };
        Box::new(BudgetMeter { state: self.state(), category, turn: Some(self), caller: None })
    }

    fn end_reply(&self) {
        self.0.stream.take().finish().inspect(|rest| self.tell(rest));
    }

    fn show(&self, progress: Progress) {
        if (self.is_watched() || self.0.preview.borrow().is_some())
            && let Some(event) = self.0.stream.borrow_mut().pass(progress)
        {
            self.tell(&event);
        }
    }

    fn not_found(&self, model: ModelRef) {
        self.0.missing_model.set(Some(model));
    }

    fn is_corrected(&self) -> bool {
        self.state().inbox.is_corrected(self.session())
    }

    fn correction(&self) -> LocalFuture<'_, ()> {
        Box::pin(self.state().inbox.correction(self.session()))
    }

    fn steering<'a>(
        &'a self,
        agent: &'a Agent,
        conversation: &'a Conversation,
    ) -> LocalFuture<'a, (Vec<Heard>, Vec<AttachedFile>)> {
        Box::pin(async move {
            let (state, rows) = (self.state(), self.state().inbox.take_steering(self.session()).await);
            let files::Received { parts, pictures, reasons, .. } =
                files::receive(agent, self, &rows, conversation).await;
            if !reasons.is_empty() {
                let chat = std::slice::from_ref(&self.head().caller.address);
                state.db.commit_or_defer(|tx| state.outbox.say_to_all(tx, chat, reasons.join("\n")));
            }
            let said = [self.take_in(&rows), parts].concat();
            // Only now, so that a turn which ends during a download leaves them for the next.
            self.0.joined.borrow_mut().extend(rows);
            (said, pictures)
        })
    }

    fn begin_call(&self, call: &ToolCall, number: u64, unsaved: Batch) -> Option<Rc<dyn Host>> {
        self.tell(&Event::Tool(text::line(&redact::scrub(&format!("{} {}", call.name, call.arguments)), 160)));
        self.host(number, unsaved)
    }

    fn end_call(&self, unsaved: Batch) -> LocalFuture<'_, bool> {
        Box::pin(async move {
            self.state().inbox.end_call(self.session());
            let journalled = self.0.call.take().is_some_and(|call| call.journalled);
            if journalled {
                self.state().db.commit_patiently(&|tx| self.write_journal(tx, &unsaved, None, None)).await;
            }
            journalled
        })
    }
}
