//! The two jobs that are built in: `HEARTBEAT.md` at an interval, and `BOOT.md` at each start.
//!
//! Their times come from the settings and are kept in memory, so a beat with nothing to do writes nothing, and one that
//! was missed is not made up.

use std::fmt::Write;
use std::rc::Rc;
use std::time::Duration;

use super::{Ending, Scheduler};
use crate::gateway::db::Tx;
use crate::schedule::checklist;
use crate::schedule::{Cause, Firing, Job, JobId, Payload, Prompt, Schedule};
use crate::store::StoreError;
use crate::types::job::ALL_WELL;
use crate::types::{Caller, SessionKey, UnixMs, redact, text};

const CHECKLIST_BYTES: usize = 20_000;

#[derive(Default)]
pub struct Beat {
    booted: bool,
    next: Option<UnixMs>,
}

impl Scheduler {
    /// Starts a beat if one is due, and says when the next is.
    pub(super) fn keep_beat(self: &Rc<Self>, beat: &mut Beat, now: UnixMs) -> Result<Option<UnixMs>, StoreError> {
        let settings = self.settings.get();
        if !beat.booted {
            self.run_built_in(JobId::BOOT, now)?;
            beat.booted = true;
        }
        let local = now.in_zone(&settings.timezone);
        let active = settings.heartbeat.active_hours.is_none_or(|hours| hours.contains(local.hour(), local.minute()));
        if active && settings.heartbeat.every.is_some() && beat.next.is_some_and(|at| at <= now) {
            self.run_built_in(JobId::HEARTBEAT, now)?;
        }
        beat.next =
            settings.heartbeat.every.and_then(|every| self.beats(every, now).after(now, &settings.timezone).next());
        Ok(beat.next)
    }

    /// Counted from the start of the active hours, so that a long interval still falls within them.
    fn beats(&self, period: Duration, now: UnixMs) -> Schedule {
        let settings = self.settings.get();
        let start = settings.heartbeat.active_hours.map_or(0, |hours| hours.start_seconds());
        let offset = now.in_zone(&settings.timezone).offset().seconds();
        Schedule::Every { period, anchor: UnixMs((start - i64::from(offset)) * 1000) }
    }

    fn run_built_in(self: &Rc<Self>, id: JobId, now: UnixMs) -> Result<(), StoreError> {
        let mut tx = self.db.begin();
        let Some(mut job) = tx.get(&id.key())?.or_else(|| self.built_in(id)) else { return Ok(()) };
        if !job.enabled || job.held_until(now) > now || self.is_running(id) || self.checklist(id).is_none() {
            return Ok(());
        }
        let firing = job.begin(Cause::Slot, now, now);
        self.start_checklist(&mut tx, &mut job, firing, now);
        self.save(&mut tx, &job);
        tx.commit()
    }

    /// A built-in job before its first run. It has no slots of its own.
    pub(super) fn built_in(&self, id: JobId) -> Option<Job> {
        let payload = Payload::AgentTurn(Prompt { message: file(id)?.to_owned(), ..Prompt::default() });
        let maker = Caller { session: SessionKey::new("main"), ..self.sessions.terminal_caller() };
        Some(Job::new(id, &maker, Schedule::At(UnixMs::default()), payload))
    }

    pub(super) fn start_checklist(self: &Rc<Self>, tx: &mut Tx, job: &mut Job, firing: Firing, now: UnixMs) {
        let Some(tasks) = self.checklist(job.id) else {
            let nothing = Ending::Answered { message: Vec::new(), requested: true };
            return self.settle(tx, job, firing.receipt, nothing);
        };
        let mut message = format!(
            "Work through this checklist. Answer with what the owner must hear, or if nothing, exactly {ALL_WELL}.\n{tasks}"
        );
        // A model seldom words an alert the same way twice, so comparing texts is not enough.
        for alert in job.alerts(now) {
            let _ = write!(message, "\nAlready reported today, so do not repeat it: {}", alert.start);
        }
        let is_beat = job.id == JobId::HEARTBEAT;
        let model = self.settings.get().heartbeat.model.clone().filter(|_| is_beat);
        self.start_turn(tx, job, &firing, Prompt { message, model, light: is_beat });
    }

    /// The file, if it asks for anything.
    fn checklist(&self, id: JobId) -> Option<String> {
        let agent = self.agents.of(&SessionKey::new("main")).ok()?;
        let read = |name: String| agent.workspace.read_text(&name, 1 << 20).ok();
        let tasks =
            agent.workspace.spellings(&[file(id)?]).filter_map(read).find(|tasks| checklist::has_tasks(tasks))?;
        Some(text::clip(&redact::scrub_known(tasks.trim()), CHECKLIST_BYTES))
    }
}

fn file(id: JobId) -> Option<&'static str> {
    match id {
        JobId::HEARTBEAT => Some("HEARTBEAT.md"),
        JobId::BOOT => Some("BOOT.md"),
        _ => None,
    }
}
