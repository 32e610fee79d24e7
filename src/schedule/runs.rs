//! How a job moves on: what is due, and what a run's end means for the next.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::job::{Again, Alert, Leap, State};
use super::timing::WHEN_IT_HAPPENS;
use super::{Job, Mark, MarkKind, Receipt, Run, Schedule, Status, Trigger};
use crate::types::{UnixMs, text};

const DAY: Duration = Duration::from_secs(86_400);
/// A run that starts within this of its slot is on time.
const ON_TIME: Duration = Duration::from_secs(60);
/// A turn takes a while, so its answer has this long.
const ANSWER_ON_TIME: Duration = Duration::from_secs(600);
const HISTORY: usize = 20;
/// Missed slots are counted up to here.
pub const MOST_SKIPPED: usize = 1000;
/// How long a finished job stays, for its history and its "Snooze" button.
const LINGER: Duration = Duration::from_secs(3 * 86_400);
/// A run this late may be the work of a wrong clock.
const LEAP: Duration = Duration::from_secs(7 * 86_400);
const BACKOFF_SECS: [u64; 5] = [30, 60, 300, 900, 3600];
const RETRIES: u32 = 3;
/// A job that keeps failing is mentioned no more often than this.
const FAILURE_QUIET: Duration = Duration::from_secs(6 * 3600);
const ALERTS: usize = 8;

#[derive(Debug, PartialEq)]
pub enum Step {
    Run(Firing),
    /// It is too late to be of use.
    Miss(Firing),
    /// A reminder's last repeat has gone unanswered.
    GiveUp,
    /// Nothing is to be said, but the job has changed.
    Pass,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Firing {
    pub receipt: Receipt,
    pub cause: Cause,
    pub due: UnixMs,
    pub late: bool,
    /// Earlier slots that this run stands for.
    pub skipped: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Slot,
    Again,
    Request,
}

/// When a run that has begun, and is held up, stops being on time and stops being of use.
#[derive(Debug, PartialEq)]
pub struct Deadlines {
    pub due: UnixMs,
    /// Absent if it began late, and so says that already.
    pub late: Option<UnixMs>,
    pub missed: Option<UnixMs>,
}

impl Job {
    /// Starts the schedule from `now`. A single time that has passed is due at once.
    pub fn plan(&mut self, now: UnixMs, home: &TimeZone) {
        self.state.next = match self.schedule {
            Schedule::At(at) => Some(at),
            _ => self.schedule.after(now, home).next(),
        };
        (self.state.again, self.state.leap, self.state.failures) = (None, None, 0);
    }

    pub fn is_finished(&self) -> bool {
        self.state.next.is_none() && self.state.again.is_none() && !self.state.requested && !self.id.is_built_in()
    }

    /// What it waits for, unless it is paused or has ended.
    pub fn listens_for(&self) -> Option<&Trigger> {
        self.schedule.trigger().filter(|_| self.enabled && self.state.next.is_some())
    }

    /// Its trigger has fired, so it is due now, or as soon as its last run is long enough ago.
    pub fn fire(&mut self, now: UnixMs) {
        let cooldown = self.schedule.trigger().map(|trigger| trigger.cooldown).unwrap_or_default();
        let last = self.state.runs.iter().rfind(|run| !self.is_trial(run.number));
        self.state.next = Some(last.map_or(now, |last| last.at.min(now).plus(cooldown).max(now)));
    }

    /// Whether the run for that is still to come.
    pub fn has_fired(&self) -> bool {
        self.schedule.trigger().is_some() && self.state.next.is_some_and(|at| at != WHEN_IT_HAPPENS)
    }

    /// When `advance` will next have something to do or, if the job is finished, when to delete it.
    pub fn wake_at(&self, now: UnixMs) -> Option<UnixMs> {
        if self.state.requested {
            return Some(now);
        }
        if self.is_finished() {
            return self.state.runs.last().filter(|_| !self.keep).map(|last| last.at.plus(LINGER));
        }
        let slot = self.slot(now).map(|slot| slot.max(self.held_until(now)));
        // Nobody can press "Done" under a message that has not arrived.
        let unseen = self.payload.nag().and(self.state.runs.last()).is_some_and(|last| last.status == Status::Sending);
        slot.into_iter()
            .chain(self.state.again.filter(|_| !unseen).map(|again| again.at))
            .min()
            .filter(|_| self.enabled)
    }

    /// The next run, as a person is told it.
    pub fn upcoming(&self, now: UnixMs, home: &TimeZone) -> Option<UnixMs> {
        let at = self.wake_at(now).filter(|_| !self.is_finished())?;
        // A watcher that finds nothing stores nothing, so its slot is usually an old one.
        let stale = self.payload.is_watcher() && at < now && self.schedule.trigger().is_none();
        Some(stale.then(|| self.schedule.after(now, home).next()).flatten().unwrap_or(at))
    }

    /// Takes the one step that is due, if any. The job must be stored in the same commit as the step's effect.
    pub fn advance(&mut self, now: UnixMs, home: &TimeZone) -> Option<Step> {
        self.wake_at(now).filter(|at| *at <= now && !self.is_finished())?;
        if std::mem::take(&mut self.state.requested) {
            // It takes the place of a retry.
            self.state.again.take_if(|_| !self.payload.is_reminder());
            let firing = self.begin(Cause::Request, now, now);
            self.add_mark(firing.receipt.run, MarkKind::Trial, now, "");
            return Some(Step::Run(firing));
        }
        Some(match self.slot(now).filter(|slot| self.held_until(now).max(*slot) <= now) {
            Some(first) => self.take_slots(first, now, home),
            None => self.repeat(now),
        })
    }

    /// If the clock comes back from a leap, the schedule goes on from where it leapt. Waiting for the stored slot could
    /// take years.
    fn slot(&self, now: UnixMs) -> Option<UnixMs> {
        let undone = self.state.leap.filter(|leap| now.plus(DAY) < leap.to);
        undone.map(|leap| leap.from).or(self.state.next).filter(|slot| *slot != WHEN_IT_HAPPENS)
    }

    /// One run stands for every slot from `first` until now.
    fn take_slots(&mut self, first: UnixMs, now: UnixMs, home: &TimeZone) -> Step {
        let counted = if self.payload.is_watcher() { 0 } else { MOST_SKIPPED };
        let passed = self.schedule.after(first, home).take(counted).take_while(|slot| *slot <= now);
        let (due, skipped) = passed.zip(1..).last().unwrap_or((first, 0));
        self.state.next = self.schedule.after(now, home).next();
        self.state.leap = match self.state.leap {
            _ if now.since(first) > LEAP && self.schedule.recurs() && self.schedule.trigger().is_none() => {
                Some(Leap { from: first, to: now })
            }
            earlier => earlier.filter(|leap| first > leap.to && now.since(leap.to) < LEAP),
        };
        if self.payload.is_watcher() {
            self.state.again = None;
            return Step::Run(self.begin(Cause::Slot, now, now));
        }
        if self.state.runs.iter().any(|run| run.due == due) {
            return Step::Pass;
        }
        let firing = Firing { skipped, ..self.begin(Cause::Slot, due, now) };
        if firing.late && self.max_late.is_some_and(|limit| now.since(due) > limit) {
            self.mark(firing.receipt, Status::Missed);
            return Step::Miss(firing);
        }
        // A trial that was snoozed must not use up the repeats of a real run.
        if self.state.again.is_some_and(|again| self.is_trial(again.of)) {
            self.state.again = None;
        }
        let snoozed = self.state.again.filter(|again| self.payload.is_reminder() && again.at > now);
        // A count of repeats goes on through later slots, or a frequent reminder would never be given up on.
        self.state.again = self
            .payload
            .nag()
            .map(|nag| {
                let first_repeat = Again { at: now.plus(nag.every), left: nag.times, of: firing.receipt.run };
                self.state.again.unwrap_or(first_repeat)
            })
            .or(snoozed);
        Step::Run(firing)
    }

    fn repeat(&mut self, now: UnixMs) -> Step {
        let Some(again) = self.state.again.take().filter(|again| again.left > 0) else { return Step::GiveUp };
        self.state.again =
            self.payload.nag().map(|nag| Again { at: now.plus(nag.every), left: again.left - 1, ..again });
        let firing = self.begin(Cause::Again, again.at, now);
        if self.is_trial(again.of) {
            self.add_mark(firing.receipt.run, MarkKind::Trial, now, "");
        }
        Step::Run(firing)
    }

    /// Enters a run in the history.
    pub fn begin(&mut self, cause: Cause, due: UnixMs, now: UnixMs) -> Firing {
        let runs = &mut self.state.runs;
        let number = runs.last().map_or(1, |last| last.number.wrapping_add(1));
        runs.drain(..runs.len().saturating_sub(HISTORY - 1));
        runs.push(Run { number, due, at: now, status: Status::Running });
        Firing {
            receipt: Receipt { job: self.id, run: number },
            cause,
            due,
            late: now.since(due) > ON_TIME,
            skipped: 0,
        }
    }

    pub fn status(&self, receipt: Receipt) -> Option<&Status> {
        self.state.runs.iter().find(|run| run.number == receipt.run).map(|run| &run.status)
    }

    /// A watcher reports the present, so it has none.
    pub fn deadlines(&self, receipt: Receipt) -> Option<Deadlines> {
        let run = self.state.runs.iter().find(|run| run.number == receipt.run && !self.payload.is_watcher())?;
        let grace = if self.payload.is_reminder() { ON_TIME } else { ANSWER_ON_TIME };
        let limit = self.max_late.filter(|_| run.status != Status::Delivered);
        Some(Deadlines {
            due: run.due,
            late: (run.at.since(run.due) <= ON_TIME).then(|| run.due.plus(grace)),
            missed: limit.map(|limit| run.due.plus(limit.max(ON_TIME))),
        })
    }

    /// The wait for "Done" counts from here.
    pub fn delivered(&mut self, receipt: Receipt, now: UnixMs) {
        self.mark(receipt, Status::Delivered);
        if let (Some(again), Some(nag)) = (&mut self.state.again, self.payload.nag()) {
            again.at = again.at.max(now.plus(nag.every));
        }
    }

    /// A run that reached one of several owners stays delivered.
    pub fn mark(&mut self, receipt: Receipt, status: Status) {
        if matches!(status, Status::Delivered | Status::Quiet) {
            self.state.failures = 0;
        }
        let open = |run: &&mut Run| run.number == receipt.run && run.status != Status::Delivered;
        if let Some(run) = self.state.runs.iter_mut().find(open) {
            run.status = status;
        }
    }

    /// Records a failure and backs off. `harmless` says that the run changed nothing, so it may be tried again. Returns
    /// whether to tell anyone: at the first, when the retries run out, and now and then after that.
    pub fn fail(&mut self, receipt: Receipt, why: &str, harmless: bool, now: UnixMs) -> bool {
        self.mark(receipt, Status::Failed(text::line(why, 200)));
        self.state.failures = self.state.failures.saturating_add(1);
        self.state.failed_at = now;
        let (failures, retry_at) = (self.state.failures, self.held_until(now));
        if harmless && failures <= RETRIES && !self.id.is_built_in() {
            self.state.again = Some(Again { at: retry_at, left: 1, of: receipt.run });
        }
        let tell = failures == 1
            || failures == RETRIES + 1
            || self.is_finished()
            || apart(now, self.state.failure_told_at) > FAILURE_QUIET;
        if tell {
            self.state.failure_told_at = now;
        }
        tell
    }

    /// The end of the pause after a failure. One that is dated in the future holds nothing.
    pub fn held_until(&self, now: UnixMs) -> UnixMs {
        let pause =
            BACKOFF_SECS.iter().take(self.state.failures as usize).next_back().filter(|_| self.state.failed_at <= now);
        pause.map_or(UnixMs(i64::MIN), |secs| self.state.failed_at.plus(Duration::from_secs(*secs)))
    }

    /// "Done" was pressed under this run. False if that is not the reminder that is waiting.
    pub fn done(&mut self, run: u32) -> bool {
        self.state.again.take_if(|again| again.of <= run);
        self.state.again.is_none()
    }

    /// A second "Done" changes nothing, so the first stays. A second snooze takes the place of the first.
    pub fn add_mark(&mut self, run: u32, kind: MarkKind, at: UnixMs, by: &str) {
        let State { runs, marks, .. } = &mut self.state;
        let is_outdone = |mark: &Mark| kind == MarkKind::Snoozed && (mark.run, mark.kind) == (run, kind);
        marks.retain(|mark| runs.iter().any(|run| run.number == mark.run) && !is_outdone(mark));
        if !marks.iter().any(|mark| (mark.run, mark.kind) == (run, kind)) {
            marks.push(Mark { run, kind, at, by: text::line(by, 64) });
        }
    }

    pub fn is_trial(&self, run: u32) -> bool {
        self.state.marks.iter().any(|mark| (mark.run, mark.kind) == (run, MarkKind::Trial))
    }

    /// A trial's does not count.
    pub fn last_done(&self) -> Option<&Mark> {
        self.state.marks.iter().rfind(|mark| mark.kind == MarkKind::Done && !self.is_trial(mark.run))
    }

    /// It has no more runs, unless it is resumed.
    pub fn end(&mut self) {
        (self.state.next, self.state.again, self.state.leap) = (None, None, None);
    }

    pub fn snooze(&mut self, run: u32, until: UnixMs) {
        let waiting = self.state.again.unwrap_or(Again { at: until, left: 1, of: run });
        self.state.again = Some(Again { at: until, left: waiting.left.max(1), ..waiting });
    }

    /// The alerts of the last day.
    pub fn alerts(&self, now: UnixMs) -> impl Iterator<Item = &Alert> {
        self.state.alerts.iter().filter(move |alert| apart(now, alert.at) < DAY)
    }

    /// Remembers an alert, and says whether it is news.
    pub fn note_alert(&mut self, alert: &str, now: UnixMs) -> bool {
        let fingerprint = text::fingerprint(alert);
        let mut alerts: Vec<_> = self.alerts(now).cloned().collect();
        if alerts.iter().any(|earlier| earlier.fingerprint == fingerprint) {
            return false;
        }
        alerts.drain(..alerts.len().saturating_sub(ALERTS - 1));
        alerts.push(Alert { at: now, fingerprint, start: text::line(alert, 160) });
        self.state.alerts = alerts;
        true
    }
}

fn apart(one: UnixMs, other: UnixMs) -> Duration {
    one.since(other).max(other.since(one))
}
