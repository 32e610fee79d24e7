//! What a due job does.

use std::rc::Rc;

use super::{JobTurn, show};
use crate::channel::{Button, Segment};
use crate::gateway::Gateway;
use crate::gateway::change::Change;
use crate::gateway::inbox::{Input, Row};
use crate::gateway::{spend, terminal};
use crate::schedule::{Cause, Firing, Job, JobId, Payload, Prompt, Receipt, Session, Status, Step};
use crate::store::StoreError;
use crate::types::{Address, ChannelId, Place, UnixMs};

/// One fewer than the lanes' slots, so that a backlog of jobs never keeps a person waiting.
const TURNS_AT_ONCE: usize = 3;
const CHECKS_AT_ONCE: usize = 3;

impl Gateway {
    /// Takes a job's next step if it is due, and notes when to look at it again.
    pub(super) fn attend(self: &Rc<Self>, id: JobId, now: UnixMs) -> Result<(), StoreError> {
        let mut change = Change::default();
        let job = self.job(id, &change)?;
        let wake_at = job.as_ref().and_then(|job| job.wake_at(now));
        let Some(mut job) = job.filter(|_| wake_at.is_some_and(|at| at <= now)) else {
            self.agenda.set(id, wake_at);
            return Ok(());
        };
        if job.is_finished() {
            self.delete_job(id, &mut change);
        } else if let Some(why) = self.lost_standing(&job)? {
            (job.enabled, job.state.requested) = (false, false);
            self.tell_owners(&format!("I have paused the job {}, because {why}.", show::title(&job)), &mut change);
            self.save_job(&job, &mut change);
        } else if !self.has_place_for(&job) {
            self.agenda.park(id, now);
            return Ok(());
        } else if job.payload.is_watcher() {
            self.start_check(job);
            return Ok(());
        } else {
            let step = job.advance(now, &self.settings().timezone);
            self.take_step(&mut job, step, now, &mut change);
            self.save_job(&job, &mut change);
        }
        self.commit(change).map(drop)
    }

    fn take_step(&self, job: &mut Job, step: Option<Step>, now: UnixMs, change: &mut Change) {
        let zone = &self.settings().timezone;
        match (step, job.payload.clone()) {
            (Some(Step::Run(firing)), _) if job.id.is_built_in() => self.start_checklist(job, firing, now, change),
            (Some(Step::Run(firing)), Payload::Reminder { text, .. }) => {
                let heading = if firing.cause == Cause::Again { "Reminder, again" } else { "Reminder" };
                let message = [Some(format!("{heading}: {text}")), show::lateness(&firing, zone)];
                let message = message.into_iter().flatten().map(Segment::Plain).collect();
                self.announce(job, firing.receipt, message, show::reminder_buttons(firing.receipt), change);
            }
            (Some(Step::Run(firing)), Payload::SystemEvent(message)) => {
                self.start_turn(job, &firing, Prompt { message, ..Prompt::default() }, change);
            }
            (Some(Step::Run(firing)), Payload::AgentTurn(prompt)) => self.start_turn(job, &firing, prompt, change),
            (Some(Step::Miss(firing)), _) => self.tell_missed(job, &firing, change),
            (Some(Step::GiveUp), Payload::Reminder { text, nag: Some(nag) }) => {
                let chat = job.to.as_ref().map_or("the owner's", |to| &to.chat);
                let note = format!("Nobody in chat {chat} has pressed Done on this reminder: {text}");
                nag.tell.iter().for_each(|to| change.say(to, &note));
            }
            _ => {}
        }
    }

    pub(super) fn start_turn(&self, job: &Job, firing: &Firing, prompt: Prompt, change: &mut Change) {
        let late = show::lateness(firing, &self.settings().timezone);
        let heading = format!("Scheduled job {} is due. Nobody can be asked anything now.", show::title(job));
        let message = [Some(heading), late.clone(), Some(prompt.message)].into_iter().flatten().collect::<Vec<_>>();
        let turn = JobTurn {
            receipt: firing.receipt,
            prompt: Prompt { message: message.join("\n"), ..prompt },
            isolated: job.session == Session::Isolated,
            cause: if job.id.is_built_in() { spend::Cause::Heartbeat } else { spend::Cause::Job },
            late,
            requested: firing.cause == Cause::Request,
            continues: false,
        };
        change.start(Row::new(&job.caller(), Input::Job(Box::new(turn))));
    }

    /// Sends what a run has to say, with the receipt that will mark it as delivered.
    pub(super) fn announce(
        &self,
        job: &mut Job,
        receipt: Receipt,
        message: Vec<Segment>,
        buttons: Vec<Button>,
        change: &mut Change,
    ) {
        job.mark(receipt, Status::Sending);
        for to in self.audience(job.to.as_ref()) {
            self.recent.borrow_mut().announced(&to, &terminal::plain(&message));
            change.answer(&to, &job.maker, message.clone(), buttons.clone(), None);
            change.want_receipt(receipt);
        }
    }

    /// That chat. For none or the terminal, which may be closed, every owner if there is one.
    pub(in crate::gateway) fn audience(&self, chat: Option<&Address>) -> Vec<Address> {
        let named = chat.filter(|chat| chat.channel != ChannelId::Terminal);
        let chats = named.map_or_else(|| self.owners(), |chat| vec![chat.clone()]);
        if chats.is_empty() { vec![Address::new(ChannelId::Terminal, "local")] } else { chats }
    }

    /// Why a job may no longer run, if it may not.
    pub(super) fn lost_standing(&self, job: &Job) -> Result<Option<String>, StoreError> {
        let maker = &job.maker;
        if self.rights(&maker.address, maker.place, &maker.sender.id)? < Some(maker.rights) {
            return Ok(Some(format!("{}, who made it, no longer has the rights for it", maker.sender.id)));
        }
        for to in job.addresses() {
            if self.rights(to, Place::Group, "")?.or(self.rights(to, Place::Private, &to.chat)?).is_none() {
                return Ok(Some(format!("chat {} is not an owner, a paired guest or an allowed group", to.chat)));
            }
        }
        Ok(None)
    }

    /// A job never overlaps itself, and only a few run at once.
    fn has_place_for(&self, job: &Job) -> bool {
        let (checks, turns) = (self.agenda.checking.borrow().len(), self.job_turns().len());
        let crowded = match &job.payload {
            Payload::Reminder { .. } => return true,
            Payload::Watcher { wake, .. } => checks >= CHECKS_AT_ONCE || (wake.is_some() && turns >= TURNS_AT_ONCE),
            _ => turns >= TURNS_AT_ONCE,
        };
        !crowded && !self.is_running(job.id)
    }

    pub(super) fn is_running(&self, id: JobId) -> bool {
        self.agenda.checking.borrow().contains(&id) || self.job_turns().contains(&id)
    }

    fn job_turns(&self) -> Vec<JobId> {
        let lanes = self.lanes.borrow();
        let rows = lanes.values().flat_map(|lane| &lane.rows);
        rows.filter_map(|(_, row)| Some(row.input.job()?.receipt.job)).collect()
    }
}
