//! What a due job does.

use std::rc::Rc;

use super::{Scheduler, reminders, show};
use crate::channel::Segment;
use crate::gateway::budget::Category;
use crate::gateway::db::Tx;
use crate::gateway::inbox::{Input, JobTurn, Pool, Row};
use crate::gateway::message::ChatMessage;
use crate::gateway::outbox::Outgoing;
use crate::schedule::{Cause, Firing, Job, JobId, Payload, Prompt, Receipt, Session, Status, Step};
use crate::store::StoreError;
use crate::types::transcript::ChatEvent;
use crate::types::{Address, UnixMs};

const CHECKS_AT_ONCE: usize = 3;

/// Why a job may no longer run.
#[derive(Debug, thiserror::Error)]
pub enum Barred {
    #[error("{0}, who made it, no longer has the rights for it")]
    Maker(String),
    #[error("{0} is not an owner, a paired guest or an allowed group")]
    Chat(String),
}

impl Scheduler {
    /// Takes a job's next step if it is due, and notes when to look at it again.
    pub(super) fn attend(self: &Rc<Self>, id: JobId, now: UnixMs) -> Result<(), StoreError> {
        let mut tx = self.db.begin();
        let job = tx.get::<Job>(&id.key())?;
        self.follow_trigger(id, job.as_ref())?;
        let wake_at = job.as_ref().and_then(|job| job.wake_at(now));
        let Some(mut job) = job.filter(|_| wake_at.is_some_and(|at| at <= now)) else {
            self.look_at(id, wake_at);
            return Ok(());
        };
        if job.is_finished() {
            self.delete(&mut tx, id);
        } else if let Some(why) = self.barred(&job)? {
            (job.enabled, job.state.requested) = (false, false);
            let news = format!("I have paused the job {}, because {why}.", show::title(&job));
            // Even its name is a member's own.
            if !self.access.household().is_private(&job.maker.address) {
                self.outbox.tell_owners(&mut tx, news);
            } else if self.access.knows(&job.maker.address)? {
                self.tell_maker(&mut tx, &job, news);
            }
            self.save(&mut tx, &job);
        } else if !self.has_place_for(&job) {
            self.park(id, now);
            return Ok(());
        } else if job.payload.is_watcher() {
            self.start_check(job);
            return Ok(());
        } else {
            self.take_step(&mut tx, &mut job, now);
            self.save(&mut tx, &job);
        }
        tx.commit()
    }

    fn take_step(self: &Rc<Self>, tx: &mut Tx, job: &mut Job, now: UnixMs) {
        let zone = &self.settings.get().timezone;
        match (job.advance(now, zone), job.payload.clone()) {
            (Some(Step::Run(firing)), _) if job.id.is_built_in() => self.start_checklist(tx, job, firing, now),
            (Some(Step::Run(firing)), Payload::Reminder { text, .. }) => {
                let reminder = self.in_makers_name(job, show::reminder(&text, &firing, zone));
                let mut reminder = reminder.and(self.sightings_for_chat(tx, job, &firing));
                if job.once && firing.cause == Cause::Slot {
                    // Its repeats go on until it is done.
                    job.state.next = None;
                    reminder = show::last_report(job, reminder);
                }
                // Or whoever gets it might take their pills twice.
                let trial = job.is_trial(firing.receipt.run).then_some("(This is only a trial. It is not due now.)");
                let message = trial.into_iter().fold(reminder, ChatMessage::plain);
                self.announce(tx, job, firing.receipt, message);
            }
            (Some(Step::Run(firing)), Payload::SystemEvent(message)) => {
                self.start_turn(tx, job, &firing, Prompt { message, ..Prompt::default() });
            }
            (Some(Step::Run(firing)), Payload::AgentTurn(prompt)) => self.start_turn(tx, job, &firing, prompt),
            (Some(Step::Miss(firing)), _) => self.tell_missed(tx, job, &firing),
            (Some(Step::GiveUp), Payload::Reminder { text, nag: Some(nag) }) => {
                let chat = job.to.as_ref().map_or("my owner".to_owned(), |to| self.access.name_of_chat(to));
                let note = format!("I reminded {chat}, but nobody has pressed Done on this reminder: {text}");
                self.outbox.say_to_all(tx, nag.tell.as_slice(), note);
            }
            _ => {}
        }
        if job.listens_for().is_some() {
            self.review_findings(tx, job, now);
        }
    }

    pub(super) fn start_turn(&self, tx: &mut Tx, job: &Job, firing: &Firing, prompt: Prompt) {
        let late = show::lateness(firing, &self.settings.get().timezone);
        let why = if job.is_trial(firing.receipt.run) { "is being tried, as if it were due" } else { "is due" };
        let end = match (job.once, job.waits_for_news()) {
            (true, _) => " Your first answer ends the job, so answer NO_REPLY until you have what it waits for.",
            (false, true) => " If it was only to watch until this, remove it with cron, and answer as usual.",
            (false, false) => "",
        };
        let heading =
            format!("Scheduled job \"{}\" ({}) {why}. Nobody can be asked anything now.{end}", job.name, job.id);
        let sightings = self.sightings_for_model(tx, job, firing);
        let message =
            [Some(heading), late.clone(), Some(prompt.message), sightings].into_iter().flatten().collect::<Vec<_>>();
        let turn = JobTurn {
            receipt: firing.receipt,
            prompt: Prompt { message: message.join("\n"), ..prompt },
            isolated: job.session == Session::Isolated || self.guests_chat(job).is_some(),
            category: if job.id.is_built_in() { Category::Heartbeat } else { Category::Job },
            late,
            requested: firing.cause == Cause::Request,
            continues: false,
        };
        let cause = self.take_cause(tx, job, firing);
        self.inbox.add(tx, Row::new(&self.speaker(job), Input::Job(Box::new(turn)), cause));
    }

    /// Puts a job's words in the outbox of each of its chats, and returns those.
    pub(super) fn post(&self, tx: &mut Tx, job: &Job, receipt: Option<Receipt>, message: &ChatMessage) -> Vec<Address> {
        let chats = self.outbox.audience(job.to.as_ref());
        for to in &chats {
            let mut rows = Outgoing::answer(to, &self.speaker(job), message.clone(), None);
            rows.last_mut().into_iter().for_each(|last| last.receipt = receipt);
            for row in rows {
                self.outbox.post(tx, row);
            }
        }
        chats
    }

    /// Sends what a run has to say, with the receipt that will mark it as delivered.
    pub(super) fn announce(&self, tx: &mut Tx, job: &mut Job, receipt: Receipt, message: ChatMessage) {
        job.mark(receipt, Status::Sending);
        let chats = self.post(tx, job, Some(receipt), &message);
        // The session in which the model wrote it has it already.
        let author = matches!(message.segments[..], [Segment::Markdown(_), ..]).then(|| self.speaker(job).session);
        for session in self.outbox.sessions_of(&chats).iter().filter(|session| Some(*session) != author.as_ref()) {
            tx.record(session, ChatEvent::Reminder(message.text()));
            reminders::note_on(job, receipt).into_iter().for_each(|note| tx.record(session, note));
            let reader = self.db.provenance(session);
            self.db.job_provenance(job.id).pass_on(&message.text(), &reader);
            if job.maker.address.is_speaker() {
                reader.add_strangers_text();
            }
            if !job.payload.is_reminder() {
                self.db.provenance(&self.speaker(job).session).pass_on(&message.text(), &reader);
            }
        }
    }

    pub(super) fn barred(&self, job: &Job) -> Result<Option<Barred>, StoreError> {
        let maker = &job.maker;
        if self.access.rights(&maker.address, maker.place, &maker.sender.id)? < Some(maker.rights)
            || self.outreaches_maker(job)
        {
            return Ok(Some(Barred::Maker(self.access.name_of_sender(maker))));
        }
        for to in job.addresses() {
            if !self.access.knows(to)? {
                return Ok(Some(Barred::Chat(self.access.name_of_chat(to))));
            }
        }
        Ok(None)
    }

    /// A job never overlaps itself, and only a few run at once. One that waits behind its own session's work takes no
    /// other job's place.
    fn has_place_for(&self, job: &Job) -> bool {
        let (session, is_job) = (self.speaker(job).session, |row: &Row| row.input.job().is_some());
        let in_its_lane = self.inbox.count(&|row| is_job(row) && row.caller.session == session);
        let no_turn = || self.inbox.count_heads(&is_job).max(in_its_lane) >= Pool::Jobs.size() as usize;
        let crowded = match &job.payload {
            Payload::Reminder { .. } => return true,
            Payload::Watcher { wake, .. } => {
                self.checking.borrow().len() >= CHECKS_AT_ONCE || wake.is_some() && no_turn()
            }
            _ => no_turn(),
        };
        !crowded && !self.is_running(job.id)
    }

    pub(super) fn is_running(&self, id: JobId) -> bool {
        let is_its = |row: &Row| row.input.job().is_some_and(|turn| turn.receipt.job == id);
        self.checking.borrow().contains_key(&id) || self.inbox.count(&is_its) > 0
    }
}
