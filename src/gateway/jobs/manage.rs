//! Making, changing and listing jobs, for the tool, the chat and the command line, by the rights of whoever asks.

use std::fmt::Write;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::show;
use crate::agent::Stage;
use crate::channel::Segment;
use crate::gateway::change::Change;
use crate::gateway::control::Report;
use crate::gateway::terminal::Event;
use crate::gateway::turn::Turn;
use crate::gateway::{Gateway, Mode, context, terminal};
use crate::schedule::{Job, JobId, Payload, Request, Session};
use crate::types::{Caller, ChannelId, Rights, UnixMs};

const MOST_JOBS: usize = 2000;
/// For all guests together, so that an owner always finds a place.
const MOST_FOR_GUESTS: usize = 500;
const MOST_IN_A_GUEST_CHAT: usize = 20;
const GUEST_INTERVAL: Duration = Duration::from_secs(300);
const MOST_PERMITS: usize = 50;
/// What a short answer adds to a run's tokens.
const ANSWER_TOKENS: u64 = 300;

/// The most jobs, whose they are in words, and which count.
type Limit<'a> = (usize, &'a str, &'a dyn Fn(&Job) -> bool);

impl Gateway {
    /// The `cron` tool. A person is told of each change, since a model may claim one that it never made, or hide one.
    pub(in crate::gateway) fn schedule_for_model(
        self: &Rc<Self>,
        turn: &Turn,
        request: Request,
    ) -> Result<String, String> {
        let (caller, mut change) = (&turn.caller(), Change::default());
        // `confirm` tells a chat, and nothing else does.
        let untold = match request {
            Request::Add(_) | Request::Update(..) => caller.address.channel == ChannelId::Terminal,
            Request::Remove(_) => true,
            _ => false,
        };
        let edited = if let Request::Update(id, _) = &request { self.job(*id, &change)? } else { None };
        let report = self.manage_jobs(caller, request, &mut change)?;
        // Or a model could borrow another agent's or another owner's rights, by rewriting a job of theirs.
        if let Some(old) = edited
            && let Some(new) =
                self.job(old.id, &change)?.filter(|new| new.payload != old.payload && !new.payload.is_reminder())
        {
            self.save_job(&Job { maker: caller.clone(), ..new }, &mut change);
        }
        if untold && !turn.is_watched() {
            self.audience(Some(&caller.address)).iter().for_each(|to| change.say(to, &report.text));
        }
        self.commit(change)?;
        if untold {
            turn.tell(&Event::Note(report.text.clone()));
        }
        Ok(report.text)
    }

    pub(in crate::gateway) fn schedule_for_terminal(self: &Rc<Self>, arguments: &Value) -> Result<Report, String> {
        let mut change = Change::default();
        let report = self.manage_jobs(&self.terminal_caller(), Request::parse(arguments)?, &mut change)?;
        self.commit(change)?;
        Ok(report)
    }

    pub(super) fn manage_jobs(&self, caller: &Caller, request: Request, change: &mut Change) -> Result<Report, String> {
        let (now, zone) = (UnixMs::now(), &self.settings().timezone);
        let done = |text: String| Report { json: json!({ "done": text }), text };
        let model = |word: &str| context::resolve(&self.settings(), word);
        match request {
            Request::Status => {
                let upcoming = self.upcoming_jobs(caller, false)?;
                let next = upcoming.iter().find_map(|(at, _)| *at);
                let when = next.map_or("none".to_owned(), |at| at.display(zone));
                let text = format!("Jobs: {}. Next run: {when}.", upcoming.len());
                Ok(Report { text, json: json!({ "jobs": upcoming.len(), "nextRunAtMs": next }) })
            }
            Request::List { all } => {
                let (mut text, mut jobs) = (String::new(), Vec::new());
                for (_, id) in self.upcoming_jobs(caller, all)? {
                    let job = self.job_of(caller, id, change)?;
                    let _ = writeln!(text, "{}", show::line(&job, now, zone));
                    // A model's list is cut to size anyway, and only the terminal reads the JSON.
                    jobs.extend((caller.address.channel == ChannelId::Terminal).then(|| job.to_json(now, zone)));
                }
                Ok(Report::list(text, "There are no jobs.", jobs.into()))
            }
            Request::Add(fields) => {
                let job = Job::from_fields(self.new_job_id()?, caller, &fields.resolve_model(&model)?, now, zone)?;
                self.add_job(&job, change)?;
                Ok(self.confirm("Scheduled", &job, caller, change))
            }
            Request::Update(id, fields) => {
                let mut job = self.editable_job(caller, id, change)?;
                let was_finished = job.is_finished();
                job.patch(&fields.resolve_model(&model)?, now, zone)?;
                self.vet(&job)?;
                if was_finished && !job.is_finished() {
                    self.make_room(&job, change)?;
                }
                self.save_job(&job, change);
                Ok(self.confirm("Changed", &job, caller, change))
            }
            Request::Remove(id) => {
                let job = self.editable_job(caller, id, change)?;
                self.delete_job(id, change);
                // `/stop` cannot reach that session. A job that deletes itself may finish.
                if job.session == Session::Isolated && job.caller().session != caller.session {
                    self.stop_lane(&job.caller().session, change);
                }
                Ok(done(format!("Deleted the job {}.", show::title(&job))))
            }
            Request::Run { id, force } => {
                let mut job = self.job_of(caller, id, change)?;
                if !force {
                    return Ok(done(format!("It runs by itself when it is due. {}", show::line(&job, now, zone))));
                }
                // Someone is waiting, so a failure is told however many came before it.
                (job.state.requested, job.state.failure_told_at) = (true, UnixMs::default());
                self.save_job(&job, change);
                let when = if self.mode == Mode::Service { "now" } else { "when the gateway starts" };
                Ok(done(format!("The job {} runs {when}, and reports as it always does.", show::title(&job))))
            }
            Request::Runs(id) => Ok(show::history(&self.job_of(caller, id, change)?, zone)),
        }
    }

    /// The jobs that `caller` may see, soonest first.
    pub(super) fn upcoming_jobs(&self, caller: &Caller, all: bool) -> Result<Vec<(Option<UnixMs>, JobId)>, String> {
        let (now, settings, mut jobs) = (UnixMs::now(), self.settings(), Vec::new());
        self.each_job(&mut |job| {
            if may_manage(caller, &job) && (all || !job.is_finished()) {
                jobs.push((job.upcoming(now, &settings.timezone), job.id));
            }
        })?;
        jobs.sort_by_key(|(at, _)| at.unwrap_or(UnixMs(i64::MAX)));
        Ok(jobs)
    }

    pub(super) fn job_of(&self, caller: &Caller, id: JobId, change: &Change) -> Result<Job, String> {
        let job = self.job(id, change)?.or_else(|| self.built_in(id));
        job.filter(|job| may_manage(caller, job))
            .ok_or_else(|| format!("There is no job {id}. It may have been deleted."))
    }

    fn editable_job(&self, caller: &Caller, id: JobId, change: &Change) -> Result<Job, String> {
        let job = self.job_of(caller, id, change)?;
        if id.is_built_in() {
            return Err(format!("That job is built in. To change or end it, edit or empty {}.", job.name));
        }
        Ok(job)
    }

    pub(super) fn new_job_id(&self) -> Result<JobId, String> {
        loop {
            let id = JobId::from_random(getrandom::u32().map_err(|error| error.to_string())?);
            if self.job(id, &Change::default())?.is_none() {
                return Ok(id);
            }
        }
    }

    pub(super) fn add_job(&self, job: &Job, change: &mut Change) -> Result<(), String> {
        self.vet(job)?;
        self.make_room(job, change)?;
        self.save_job(job, change);
        Ok(())
    }

    /// Refuses what its maker may not have, whoever is asking.
    fn vet(&self, job: &Job) -> Result<(), String> {
        if job.maker.rights == Rights::Guest {
            if !job.payload.is_reminder() || job.addresses().any(|to| *to != job.maker.address) {
                return Err("A guest's job can only be a plain reminder, in the chat where it is made.".to_owned());
            }
            let settings = self.settings();
            let slots: Vec<_> = job.schedule.after(UnixMs::now(), &settings.timezone).take(100).collect();
            let gaps = slots.iter().zip(slots.iter().skip(1)).map(|(earlier, later)| later.since(*earlier));
            if gaps.chain(job.payload.nag().map(|nag| nag.every)).any(|gap| gap < GUEST_INTERVAL) {
                return Err("A guest's reminder can come every five minutes at most.".to_owned());
            }
        }
        match self.lost_standing(job)?.filter(|_| job.enabled) {
            Some(why) => Err(format!("That job cannot run, because {why}.")),
            None => Ok(()),
        }
    }

    /// At a limit, the job that finished longest ago gives up its place.
    fn make_room(&self, new: &Job, change: &mut Change) -> Result<(), String> {
        let is_guests = |job: &Job| job.maker.rights == Rights::Guest;
        let limits: [Limit; 3] = [
            (MOST_IN_A_GUEST_CHAT, "in this chat", &|job| {
                is_guests(job) && job.maker.address.chat == new.maker.address.chat
            }),
            (MOST_FOR_GUESTS, "of guests", &is_guests),
            (MOST_JOBS, "in all", &|_| true),
        ];
        let mut spare = None;
        for (limit, whose, counts) in limits.into_iter().filter(|(.., counts)| counts(new)) {
            let (mut count, mut finished) = (0, Vec::new());
            self.each_job(&mut |job| {
                if counts(&job) && job.id != new.id && Some(job.id) != spare {
                    count += 1;
                    finished.extend(job.state.runs.last().filter(|_| job.is_finished()).map(|last| (last.at, job.id)));
                }
            })?;
            if count >= limit {
                let full = || format!("There are {limit} jobs {whose}, which is the most. /jobs can delete some.");
                spare = Some(finished.into_iter().min().ok_or_else(full)?.1);
            }
        }
        spare.into_iter().for_each(|id| self.delete_job(id, change));
        Ok(())
    }

    /// Describes the job as it is stored, to the caller's chat as well.
    pub(super) fn confirm(&self, verb: &str, job: &Job, caller: &Caller, change: &mut Change) -> Report {
        let (now, zone) = (UnixMs::now(), &self.settings().timezone);
        let mut message = vec![Segment::Plain(format!("{verb}: {}", show::line(job, now, zone)))];
        message.extend(show::details(job, caller));
        message.extend(self.monthly_cost(job, now).map(Segment::Plain));
        if self.mode == Mode::Embedded {
            message.push(Segment::Plain("No job runs until the gateway does: `peaclaw run` starts it.".to_owned()));
        }
        let text = terminal::plain(&message);
        if caller.address.channel != ChannelId::Terminal {
            change.send(&caller.address, message, show::job_buttons(job));
        }
        Report { text, json: job.to_json(now, zone) }
    }

    fn monthly_cost(&self, job: &Job, now: UnixMs) -> Option<String> {
        let (light, message) = match &job.payload {
            Payload::SystemEvent(text) => (false, text),
            Payload::AgentTurn(prompt) | Payload::Watcher { wake: Some(prompt), .. } => (prompt.light, &prompt.message),
            _ => return None,
        };
        let caller = job.caller();
        let agent = self.agents.of(&caller.session).ok().filter(|_| job.schedule.recurs())?;
        let each = agent.opening_tokens(&caller, light, message) + ANSWER_TOKENS;
        if job.payload.is_watcher() {
            return Some(format!("Checks cost no tokens, and each finding about {each}."));
        }
        let runs = job.schedule.runs_a_month(now, &self.settings().timezone);
        let more =
            if job.session == Session::Isolated { "Tool calls" } else { "Tool calls and the conversation so far" };
        Some(format!("About {} tokens a month: {runs} runs of {each}. {more} add to that.", runs * each))
    }

    /// Only for an owner. `code` names the list that they were shown.
    pub(in crate::gateway) fn allow_job(
        &self,
        by: &Caller,
        id: &str,
        code: &str,
        change: &mut Change,
    ) -> Result<String, String> {
        let mut job = self.job_of(by, JobId::parse(id)?, change)?;
        if by.rights != Rights::Owner {
            return Err("Only an owner can allow that, in a private chat.".to_owned());
        }
        let granted = show::wanted(&job, true);
        if granted.is_empty() || show::wanted_code(&job) != code {
            return Err("The job no longer asks for that. Run it again to see what it needs.".to_owned());
        }
        let subject = show::permits(&granted);
        tracing::info!(audit = "approval", verdict = "job", job = %job.id, by = by.sender.id, subject, "approval given");
        let state = &mut job.state;
        state.wanted.retain(|wanted| !wanted.grantable);
        state.permits.extend(granted);
        state.permits.drain(..state.permits.len().saturating_sub(MOST_PERMITS));
        self.save_job(&job, change);
        Ok(format!("Allowed for the job {} alone, until its task is changed.", show::title(&job)))
    }
}

/// A guest has the jobs that guests made in that chat.
fn may_manage(caller: &Caller, job: &Job) -> bool {
    let (here, there) = (&caller.address, &job.maker.address);
    caller.rights == Rights::Owner
        || (job.maker.rights == Rights::Guest && here.channel == there.channel && here.chat == there.chat)
}
