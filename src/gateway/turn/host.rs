//! What a tool call gets from the gateway.

use std::cell::Cell;
use std::time::Duration;

use super::context::Turn;
use super::{provenance, relay, session_tools};
use crate::agent::{Purpose, TurnContext};
use crate::channel::Segment;
use crate::config::Revision;
use crate::gateway::approvals::skill_prompt;
use crate::gateway::message::{ALREADY_SEEN, ChatMessage};
use crate::gateway::outbox::Outgoing;
use crate::gateway::scheduler::show;
use crate::gateway::settings::Author;
use crate::gateway::setup;
use crate::gateway::watcher::Event;
use crate::model::{Meter, Task};
use crate::schedule::Job;
use crate::skills::install::Candidate;
use crate::store::Key;
use crate::tools::family::{Contacts, PeopleChange};
use crate::tools::media::{ChatAction, Services};
use crate::tools::{Answer, Errand, Host, HostError, Question, sessions};
use crate::types::transcript::ChatEvent;
use crate::types::{Act, Address, ChannelId, LocalFuture, ModelRef, Permit, Rights, UnixMs};

/// A chat that takes longer than this must not hold up the turn.
const DELIVERY: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
enum NotSent {
    #[error("Not sent: this is a terminal, and no chat.")]
    NoChat,
    #[error("Not sent: a sub-agent only reports to its maker.")]
    BySubagent,
    #[error("Only your own recent messages can be changed. Send a new one.")]
    NotOurs,
    #[error("Not sent: {0}")]
    Failed(HostError),
}

pub struct CallHost {
    turn: Turn,
    number: u64,
    /// The record of its command, while that runs in the background.
    detached: Cell<Option<Key>>,
}

impl CallHost {
    pub fn new(turn: Turn, number: u64) -> Self {
        Self { turn, number, detached: Cell::default() }
    }
}

impl Host for CallHost {
    fn starting(&self) -> LocalFuture<'_, Result<(), HostError>> {
        Box::pin(async {
            let (turn, unsaved) = (&self.turn, self.turn.unsaved_before(self.number).ok_or("the call is over")?);
            turn.hold_slot().await;
            turn.state().db.commit_patiently(&|tx| turn.write_journal(tx, &unsaved, Some(self.number), None)).await;
            Ok(())
        })
    }

    fn ask(&self, question: Question) -> LocalFuture<'_, Answer> {
        Box::pin(async move {
            let (turn, state, caller) = (&self.turn, self.turn.state(), self.turn.caller());
            if let Some(job) = turn.head().input.job() {
                return state.scheduler.answer_for(job.receipt.job, &caller, question);
            }
            if state.approvals.is_allowed(&caller, &question) {
                return Answer::Allowed;
            }
            let Some(waiting) = state.approvals.wait_for(&caller, question, UnixMs::now()) else {
                return Answer::Crowded;
            };
            let asked = waiting.asked();
            // A command that wants a host has started, so a restart ends it and its question with it.
            let unsaved =
                if matches!(asked.permit, Permit::Host { .. }) { None } else { turn.unsaved_before(self.number) };
            let goes_on = !turn.is_in_call(self.number) || state.inbox.await_approval(turn.session(), &asked.id);
            // After a restart, a message that waits behind the question has had no word of it.
            if goes_on && (waiting.is_new || turn.is_resumed() && state.inbox.has_more(turn.session())) {
                state.db.commit_or_defer(|tx| {
                    unsaved.iter().for_each(|unsaved| turn.write_journal(tx, unsaved, None, Some(asked.clone())));
                    if turn.is_watched() {
                        turn.tell(&asked.for_watcher())
                    } else {
                        state.approvals.put_to_owners(tx, &asked)
                    }
                });
            }
            turn.give_up_slot();
            waiting.answer().await
        })
    }

    fn is_allowed(&self, question: &Question) -> bool {
        let (state, caller) = (self.turn.state(), self.turn.caller());
        match self.turn.head().input.job() {
            Some(job) => state.scheduler.is_allowed(job.receipt.job, &caller, question),
            None => state.approvals.is_allowed(&caller, question),
        }
    }

    fn conversations(&self) -> Vec<crate::memory::Past> {
        self.turn.conversations()
    }

    fn errand(&self) -> Errand {
        provenance::errand(&self.turn)
    }

    fn persons_words(&self) -> String {
        provenance::persons_words(&self.turn)
    }

    fn is_owners_job_facing_guests(&self, chat: &Address) -> bool {
        let row = self.turn.head();
        let is_job = row.input.job().is_some() || row.cause.session().is_none();
        is_job && self.turn.caller().rights == Rights::Owner && self.turn.state().scheduler.has_guests(chat)
    }

    fn is_trial(&self) -> bool {
        let Some(run) = self.turn.head().input.job().map(|job| job.receipt) else { return false };
        matches!(self.turn.state().db.get::<Job>(&run.job.key()), Ok(Some(job)) if job.is_trial(run.run))
    }

    fn contacts(&self) -> Contacts {
        let (head, caller) = (self.turn.head(), self.turn.caller());
        // A job that reports to a member is not that member, and must not speak for them.
        let is_for_someone = head.input.job().is_some() && caller.rights == Rights::Guest;
        if is_for_someone { Contacts::default() } else { self.turn.state().access.contacts_of(&caller) }
    }

    fn change_people(&self, change: PeopleChange) -> Result<String, HostError> {
        let (state, mut tx) = (self.turn.state(), self.turn.state().db.begin());
        let by = Author { at: &self.turn.head().caller.address, message: None };
        let done = crate::gateway::people::change(state, &mut tx, change, by)?;
        tx.commit()?;
        Ok(done)
    }

    fn schedule(&self, request: crate::schedule::Request) -> Result<String, HostError> {
        let (state, caller, mut tx) = (self.turn.state(), self.turn.caller(), self.turn.state().db.begin());
        let rows = self.turn.all_rows();
        let newest = rows.last().map_or(self.turn.head(), |(_, row)| row);
        let done = state.scheduler.serve_model(&mut tx, &caller, [self.turn.head(), newest], request)?;
        done.task.iter().for_each(|(job, task)| provenance::hand_to_job(&self.turn, *job, task));
        let mut result = done.report.text;
        if done.confirmation.is_some() {
            result.extend(["\n", ALREADY_SEEN]);
        }
        if let Some((id, _)) = &done.task {
            result += tx.get::<Job>(&id.key())?.as_ref().map_or("", show::rules);
        }
        let note = done.confirmation.as_ref().map(|message| Event::Note(message.text_with_details()));
        if let Some(message) = done.confirmation.filter(|_| !self.turn.is_watched()) {
            state.outbox.say_to_all(&mut tx, &state.outbox.audience(Some(&caller.address)), message);
        }
        tx.commit()?;
        note.iter().for_each(|note| self.turn.tell(note));
        Ok(result)
    }

    fn turn(&self) -> Option<crate::undo::Turn> {
        Some(self.turn.state().scheduler.turn_of(self.turn.head()))
    }

    fn offer_undo(&self) -> LocalFuture<'_, Result<String, HostError>> {
        Box::pin(super::undoing::offer(&self.turn))
    }

    fn offer_to_forget(&self, phrases: crate::types::Phrases) -> LocalFuture<'_, Result<String, HostError>> {
        Box::pin(super::forgetting::offer(&self.turn, phrases))
    }

    fn manage(&self, request: crate::tools::SelfRequest) -> Result<String, HostError> {
        super::itself::serve(&self.turn, request)
    }

    fn name_of(&self, id: &str) -> Option<String> {
        setup::name_of(self.turn.state(), id)
    }

    fn offer(&self, question: &str, revision: Revision) -> bool {
        let (state, caller, mut tx) = (self.turn.state(), self.turn.caller(), self.turn.state().db.begin());
        // The owner's answer could come after a sub-agent has ended, so asking is left to its maker.
        let offered = caller.session.depth() == 0
            && state.approvals.suggest(&mut tx, &caller.address, question, revision, Some(&caller));
        tx.commit_or_defer();
        offered
    }

    fn offer_skill(&self, id: &str, candidate: &Candidate) {
        let (state, caller) = (self.turn.state(), self.turn.caller());
        let prompt = skill_prompt(id, candidate, &caller, &state.access);
        if self.turn.is_watched() {
            self.turn.tell(&Event::Note(prompt.spelled_out()));
        } else {
            state.db.commit_or_defer(|tx| state.outbox.say_to_all(tx, &state.approvals.approvers(&caller), prompt));
        }
    }

    fn sessions(&self, request: sessions::Request) -> Result<String, HostError> {
        Ok(session_tools::serve(&self.turn, request)?)
    }

    fn services(&self) -> Result<&dyn Services, HostError> {
        Ok(&self.turn)
    }

    /// It rides on the commit of the call's result, which is where the promise is made.
    fn detach(&self, if_lost: String, kill: Box<dyn Fn()>) {
        let (state, row) = (self.turn.state(), self.turn.head().sequel(if_lost));
        state.db.defer(|tx| self.detached.set(Some(state.inbox.detach_command(tx, row, kill))));
    }

    fn ended(&self, notice: Option<String>) {
        let (Some(key), state, head) = (self.detached.take(), self.turn.state(), self.turn.head()) else { return };
        state.db.commit_or_defer(|tx| {
            // A job may have deleted itself, and then started this.
            let is_orphan =
                head.input.job().is_some_and(|run| matches!(tx.get::<Job>(&run.receipt.job.key()), Ok(None)));
            let is_news = state.inbox.end_command(tx, key) && !is_orphan;
            let notice = notice.filter(|_| is_news);
            match (notice, state.inbox.has_room(&head.caller.session)) {
                (Some(text), Ok(())) => state.inbox.add(tx, head.sequel(text)),
                (Some(text), Err(_)) => state.outbox.say(tx, &head.caller.address, text),
                (None, _) => {}
            }
        });
    }
}

impl Services for Turn {
    fn perform<'a>(&'a self, model: &'a ModelRef, task: Task) -> LocalFuture<'a, Result<String, HostError>> {
        Box::pin(async move {
            self.proceed(model).await?;
            let agent = self.state().agents.of(self.session())?;
            Ok(agent.models.perform(model, task, self.caller().audience(), &*self.meter_for_tools()).await?)
        })
    }

    fn meter_for_tools(&self) -> Box<dyn Meter + '_> {
        self.meter(Purpose::Answer)
    }

    fn post(
        &self,
        ChatAction { to, act, text, buttons, is_relayed }: ChatAction,
    ) -> LocalFuture<'_, Result<String, HostError>> {
        Box::pin(async move {
            let state = self.state();
            if !to.channel.is_chat() {
                return Err(NotSent::NoChat.into());
            }
            if self.session().depth() > 0 {
                return Err(NotSent::BySubagent.into());
            }
            // Or a fooled model could reword a question to an owner, or delete what people wrote.
            if matches!(&act, Act::Edit(id) | Act::Delete(id) if !state.recent.borrow().is_ours(&to, id)) {
                return Err(NotSent::NotOurs.into());
            }
            let mut tx = state.db.begin();
            let relayed = is_relayed.then(|| relay::Relayed::of(self, &to, &act, &text));
            // An answer there must find what it answers.
            let event = relayed.as_ref().map_or_else(|| ChatEvent::Posted(text.clone()), relay::Relayed::event);
            let others = state.outbox.sessions_of(std::slice::from_ref(&to));
            for session in
                others.iter().filter(|session| *session != self.session() && (is_relayed || !text.is_empty()))
            {
                state.db.provenance(self.session()).pass_on(&text, &state.db.provenance(session));
                tx.record(session, event.clone());
            }
            let mut message = ChatMessage { buttons, ..vec![Segment::Markdown(text)].into() };
            relayed.iter().for_each(|relayed| relayed.mark(&mut tx, &act, &mut message));
            let id = state.outbox.post(&mut tx, Outgoing::new(&to, act, message));
            tx.commit().map_err(|error| NotSent::Failed(error.into()))?;
            if to.channel == ChannelId::Page {
                return Ok("Sent.".to_owned());
            }
            let patience = if state.channels.get(to.channel).is_some() { DELIVERY } else { Duration::ZERO };
            let fate = tokio::time::timeout(patience, state.outbox.await_fate(id)).await;
            if let Some(relayed) = relayed.filter(|_| !matches!(fate, Ok(Ok(Err(_))))) {
                return Ok(relayed.show_sender(matches!(fate, Ok(Ok(_)))));
            }
            match fate {
                Ok(Ok(Ok(Some(message)))) => Ok(format!("Sent, as messageId {message}.")),
                Ok(Ok(Ok(None))) => Ok("Done.".to_owned()),
                Ok(Ok(Err(why))) => Err(NotSent::Failed(why.into()).into()),
                _ => Ok("It is queued, and goes out as soon as it can. Do not send it again.".to_owned()),
            }
        })
    }

    fn current_message(&self) -> Option<String> {
        self.last_message()
    }
}
