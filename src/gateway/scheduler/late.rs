//! Runs that are too late, whether at their start or after a wait in the inbox or the outbox.

use super::{Scheduler, show};
use crate::channel::Segment;
use crate::gateway::db::Tx;
use crate::gateway::inbox::JobTurn;
use crate::gateway::outbox::Outgoing;
use crate::schedule::{Cause, Firing, Job, Receipt, Status};
use crate::types::UnixMs;

pub enum Delay {
    /// After this, the message must be weighed again.
    FineUntil(UnixMs),
    TooLong,
}

impl Scheduler {
    pub(super) fn tell_missed(&self, tx: &mut Tx, job: &Job, firing: &Firing) {
        let (note, mut chats) =
            (show::miss(job, firing, &self.settings.get().timezone), self.outbox.audience(job.to.as_ref()));
        // Nobody can press "Done" now.
        let tell = job.payload.nag().and_then(|nag| nag.tell.clone()).filter(|tell| !chats.contains(tell));
        chats.extend(tell);
        self.outbox.say_to_all(tx, &chats, note);
    }

    /// Ends a run that had begun. One that waited for several owners is told once.
    pub(super) fn miss_run(&self, tx: &mut Tx, job: &mut Job, receipt: Receipt) {
        let Some(times) = job.deadlines(receipt).filter(|_| job.status(receipt) != Some(&Status::Missed)) else {
            return;
        };
        job.mark(receipt, Status::Missed);
        job.state.again.take_if(|again| again.of <= receipt.run);
        self.tell_missed(tx, job, &late_firing(receipt, times.due));
    }

    /// Whether a turn that has done nothing yet should no longer start.
    pub fn is_too_late(&self, turn: &JobTurn, now: UnixMs) -> bool {
        let job = self.db.get::<Job>(&turn.receipt.job.key()).ok().flatten();
        let missed = job.and_then(|job| job.deadlines(turn.receipt)?.missed);
        !turn.continues && !turn.requested && missed.is_some_and(|at| at < now)
    }

    /// Adds a note to a run's message that has become late. A turn's work is done, so its answer is never dropped.
    pub fn weigh_delay(&self, outgoing: &mut Outgoing, now: UnixMs) -> Option<Delay> {
        let receipt = outgoing.receipt.filter(|_| outgoing.parts_sent == 0)?;
        let job = self.db.get::<Job>(&receipt.job.key()).ok()??;
        let times = job.deadlines(receipt)?;
        let missed = times.missed.filter(|_| job.payload.is_reminder());
        if missed.is_some_and(|at| at < now) {
            return Some(Delay::TooLong);
        }
        if times.late.is_some_and(|at| at < now) {
            let note = show::lateness(&late_firing(receipt, times.due), &self.settings.get().timezone);
            outgoing.message.extend(note.map(Segment::Plain));
        }
        times.late.into_iter().chain(missed).filter(|at| *at >= now).min().map(Delay::FineUntil)
    }
}

fn late_firing(receipt: Receipt, due: UnixMs) -> Firing {
    Firing { receipt, cause: Cause::Slot, due, late: true, skipped: 0 }
}
