//! Making, changing and listing jobs, for the tool, the chat and the command line, by the rights of whoever asks.

use std::fmt::Write;
use std::rc::Rc;
use std::time::Duration;

use serde_json::json;

use super::by_model::Tie;
use super::deleted::DeletedJob;
use super::fire::Barred;
use super::reminders::{self, ReminderError};
use super::{Scheduler, show};
use crate::gateway::db::Tx;
use crate::gateway::inbox::Row;
use crate::gateway::message::{ChatMessage, Report};
use crate::gateway::mode::Mode;
use crate::gateway::model_names::{self, ModelNameError};
use crate::schedule::{Job, JobError, JobId, Request};
use crate::store::StoreError;
use crate::types::{Caller, Rights, UnixMs, text};

const MOST_JOBS: usize = 2000;
/// For all guests together, so that an owner always finds a place.
const MOST_FOR_GUESTS: usize = 500;
const MOST_IN_A_GUEST_CHAT: usize = 20;
const MOST_IN_A_FAMILY_CHAT: usize = 100;
const GUEST_INTERVAL: Duration = Duration::from_secs(300);

/// The most jobs, whose they are in words, and which count.
type Limit<'a> = (usize, &'static str, &'a dyn Fn(&Job) -> bool);

#[derive(Debug, thiserror::Error)]
pub enum ManageError {
    #[error("There is no job like that. It may have been deleted. /jobs lists them.")]
    Unknown,
    #[error("Several jobs have such a name. Pick one from /jobs.")]
    Ambiguous,
    #[error("That job is built in. To change or end it, edit or empty {0}.")]
    BuiltIn(String),
    #[error(
        "A guest's job can only be a plain reminder, in the chat where it is made. Family may remind each other too."
    )]
    BeyondGuests,
    #[error("Only whoever set that reminder can change it. It can be paused or deleted.")]
    AnothersReminder,
    #[error("A reminder for family stays a reminder. Make a new job for that.")]
    StaysAReminder,
    #[error("A guest's reminder can come every five minutes at most.")]
    TooOftenForGuests,
    #[error("Only an owner can have a job wait for something in the home.")]
    HomeIsOwners,
    #[error(
        "I am not set up for Home Assistant. Make a long-lived token on your profile page there, and send me /secret \
         home-assistant ADDRESS TOKEN."
    )]
    NoHomeAssistant,
    #[error("I have no MQTT broker. Its address goes in the setting mqtt.broker.")]
    NoBroker,
    #[error("That job cannot run, because {0}.")]
    Barred(#[from] Barred),
    #[error("There are {limit} jobs {whose}, which is the most. /jobs can delete some.")]
    TooMany { limit: usize, whose: &'static str },
    #[error("Only an owner can allow that, in a private chat.")]
    OwnersOnly,
    #[error("The job no longer asks for that. Run it again to see what it needs.")]
    NoLongerWanted,
    #[error("The owner has been asked whether to start it, and only they can. Do not make it again.")]
    AwaitsYes,
    #[error("Nothing was scheduled: the owner has not yet answered about the last jobs that this job made.")]
    TooManyWaiting,
    #[error(
        "These messages were sent at different times. Count from the one that asks, and give `at` as a date and time."
    )]
    SinceWhen,
    #[error(
        "Nothing was scheduled: others read that chat, so the job would run with their rights, and without {0}. Have it \
         report to its maker. Or make it a watcher with on: \"output\", whose command fetches what may be shared, and \
         whose message says what to write from that."
    )]
    OutOfReach(String),
    #[error(transparent)]
    Reminder(#[from] ReminderError),
    #[error(transparent)]
    Invalid(#[from] JobError),
    #[error(transparent)]
    Model(#[from] ModelNameError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What came of a request.
pub struct Done {
    pub report: Report,
    /// What a person must be shown of a change, since a model may claim one that it never made, or hide one.
    pub confirmation: Option<ChatMessage>,
    /// The job that was made or changed, and its task.
    pub task: Option<(JobId, String)>,
}

impl From<Report> for Done {
    fn from(report: Report) -> Self {
        Self { report, confirmation: None, task: None }
    }
}

impl Scheduler {
    pub fn serve(self: &Rc<Self>, tx: &mut Tx, caller: &Caller, request: Request) -> Result<Done, ManageError> {
        self.serve_in_turn(tx, caller, None, request)
    }

    /// `by` is the row of the turn that asks, if one does.
    pub(super) fn serve_in_turn(
        self: &Rc<Self>,
        tx: &mut Tx,
        caller: &Caller,
        by: Option<&Row>,
        request: Request,
    ) -> Result<Done, ManageError> {
        let (now, zone) = (UnixMs::now(), &self.settings.get().timezone);
        let asked_at = now.minus(by.map(|row| row.sent.delay(row.at)).unwrap_or_default());
        let model = |word: &str| model_names::resolve(&self.settings.get(), word);
        match request {
            Request::Status => {
                let upcoming = self.upcoming(caller, false)?;
                let next = upcoming.iter().find_map(|(at, _)| *at);
                let when = next.map_or("none".to_owned(), |at| at.ahead_in_words(now, zone));
                let text = format!("Jobs: {}. Next run: {when}.", upcoming.len());
                Ok(Report::new(text, json!({ "jobs": upcoming.len(), "nextRunAtMs": next })).into())
            }
            Request::List { all } => {
                let (mut text, mut jobs) = (String::new(), Vec::new());
                let mut ids: Vec<_> = self.upcoming(caller, all)?.into_iter().map(|(_, id)| id).collect();
                if by.is_some() {
                    ids.extend(
                        self.recent_reminders(caller)?.into_iter().filter(|id| !ids.contains(id)).collect::<Vec<_>>(),
                    );
                }
                for id in ids {
                    let job = self.job_or_reminder(tx, caller, id)?;
                    let (line, whose) =
                        (show::line(&job, now, zone), show::whose(&job, caller, &self.access) + &self.deafness_of(id));
                    let _ =
                        writeln!(text, "{line}{whose}{} {}", reminders::standing(&job, zone), show::for_tools(&job));
                    // A model's list is cut to size anyway, and no chat reads the JSON.
                    jobs.extend(caller.address.channel.is_console().then(|| job.to_json(now, zone)));
                }
                if by.is_some() && text.pop().is_some() {
                    text += " (Tell people the words, never what is in brackets.)";
                }
                Ok(Report::list(text, "There are no jobs.", jobs).into())
            }
            Request::Add(fields) => {
                let fields = fields.resolve_model(&model)?;
                let mut job = Job::from_fields(self.new_id()?, caller, &fields, asked_at, zone)?;
                self.foresee_wanted(&mut job, now);
                self.add(tx, caller, &job)
            }
            Request::Update(id, fields) => {
                let mut job = self.editable(tx, caller, id)?;
                let (old, is_single) = (job.clone(), fields.single_time(now, zone).is_some());
                job.patch(&fields.resolve_model(&model)?, if is_single { asked_at } else { now }, zone)?;
                self.vet_change(caller, &old, &job)?;
                if old.payload != job.payload {
                    self.foresee_wanted(&mut job, now);
                }
                self.vet(&job)?;
                if old.is_finished() && !job.is_finished() {
                    self.make_room(tx, &job)?;
                }
                self.save(tx, &job);
                let mut done = self.confirm("Changed", &job, caller);
                // A model that writes over a job's task has as good as deleted it.
                if by.is_some() && old.payload.words() != job.payload.words() {
                    self.keep_deleted(tx, &old, caller, by)?;
                    let with_old = |it: ChatMessage| match old.payload.is_reminder() {
                        true => it.plain("Before, it said:").code(&text::line(old.payload.words(), 300)),
                        false => it
                            .plain("What it does has changed.")
                            .details(&format!("Before, it said:\n{}", old.payload.words())),
                    };
                    done.confirmation =
                        done.confirmation.map(|it| with_old(it).button("Undo", format!("/jobs restore {id}")));
                }
                Ok(done)
            }
            Request::Remove(id) => {
                let job = self.editable(tx, caller, id)?;
                self.unschedule(tx, id);
                self.keep_deleted(tx, &job, caller, by)?;
                // A job that deletes itself may finish.
                let run = |row: &Row| row.input.job().map(|turn| turn.receipt);
                let is_asking = |row: &Row| by.is_some_and(|by| by.at == row.at && run(by) == run(row));
                let is_its = |row: &Row| row.cause.is_run_of(id) || run(row).is_some_and(|run| run.job == id);
                self.stop_rows(tx, &|row| is_its(row) && !is_asking(row));
                self.drop_wakes(tx, &|cause| cause.is_run_of(id))?;
                let text = format!("Deleted the job {}.", show::title(&job));
                let confirmation = ChatMessage::from(text.as_str()).button("Undo", format!("/jobs restore {id}"));
                Ok(Done { confirmation: Some(confirmation), ..Report::done(text).into() })
            }
            Request::Run { id, force } => {
                let mut job = self.job_of(tx, caller, id)?;
                if !force {
                    let text = format!("It runs by itself when it is due. {}", show::line(&job, now, zone));
                    return Ok(Report::done(text).into());
                }
                // Someone is waiting, so a failure is told however many came before it.
                (job.state.requested, job.state.failure_told_at) = (true, UnixMs::default());
                self.save(tx, &job);
                let (title, when) =
                    (show::title(&job), if self.mode == Mode::Service { "now" } else { "when the gateway starts" });
                let mut text = format!("I will try {title} {when}.");
                if let Some(to) = job.to.as_ref().filter(|to| to.whole_chat() != caller.address.whole_chat()) {
                    let _ = write!(text, " The result goes to {}.", self.access.name_of_chat(to));
                }
                if by.is_some() {
                    text += " This is only a trial: it still comes when it is due, and a reminder does not repeat after it. It \
                             does its own work and sends the result itself, so do neither here.";
                }
                Ok(Report::done(text).into())
            }
            Request::Runs(id) => {
                let job = self.job_or_reminder(tx, caller, id)?;
                let history = show::history(&job, &self.access, zone);
                Ok(Report { text: history.text + &reminders::marks(&job, zone), ..history }.into())
            }
            Request::Done(id) => self.answer_by_name(tx, caller, id, None),
            Request::Snooze(id, until) => self.answer_by_name(tx, caller, id, Some(until.snooze_time(asked_at, zone)?)),
        }
    }

    /// The jobs that `caller` may see, soonest first.
    pub fn upcoming(&self, caller: &Caller, all: bool) -> Result<Vec<(Option<UnixMs>, JobId)>, StoreError> {
        let (now, settings, mut jobs) = (UnixMs::now(), self.settings.get(), Vec::new());
        let has = self.jobs_of(caller);
        self.db.each(&mut |job: Job| {
            if has(&job) && (all || !job.is_finished()) {
                jobs.push((job.upcoming(now, &settings.timezone), job.id));
            }
        })?;
        jobs.sort_by_key(|(at, _)| at.unwrap_or(UnixMs(i64::MAX)));
        Ok(jobs)
    }

    /// The job with this id or name, or the only one whose name has these words.
    pub fn find(&self, caller: &Caller, words: &str) -> Result<JobId, ManageError> {
        if let Some(id) = JobId::as_shown(words) {
            return Ok(id);
        }
        let (words, mut found) = (words.trim().trim_matches(['"', '“', '”']).to_lowercase(), Vec::new());
        let is_theirs = self.jobs_of(caller);
        self.db.each(&mut |job: Job| {
            let name = show::name(&job).to_lowercase();
            if is_theirs(&job) && !words.is_empty() && name.contains(&words) {
                found.push(((job.is_finished(), name != words), job.id));
            }
        })?;
        found.sort_unstable();
        match found[..] {
            [] => Err(ManageError::Unknown),
            [(best, _), (next, _), ..] if best == next => Err(ManageError::Ambiguous),
            [(_, id), ..] => Ok(id),
        }
    }

    pub fn job_of(&self, tx: &Tx, caller: &Caller, id: JobId) -> Result<Job, ManageError> {
        tx.get(&id.key())?.or_else(|| self.built_in(id)).filter(self.jobs_of(caller)).ok_or(ManageError::Unknown)
    }

    pub fn new_id(&self) -> Result<JobId, StoreError> {
        let mut number = getrandom::u32().unwrap_or_default();
        let is_taken = |key| {
            Ok::<_, StoreError>(self.db.get::<Job>(&key)?.is_some() || self.db.get::<DeletedJob>(&key)?.is_some())
        };
        while is_taken(JobId::from_random(number).key())? {
            number = number.wrapping_add(1);
        }
        Ok(JobId::from_random(number))
    }

    pub fn add(self: &Rc<Self>, tx: &mut Tx, caller: &Caller, job: &Job) -> Result<Done, ManageError> {
        self.vet(job)?;
        self.make_room(tx, job)?;
        self.save(tx, job);
        Ok(self.confirm("Scheduled", job, caller))
    }

    /// Pauses or resumes a job.
    pub fn switch(self: &Rc<Self>, tx: &mut Tx, caller: &Caller, id: JobId, on: bool) -> Result<Job, ManageError> {
        let mut job = self.job_of(tx, caller, id)?;
        if !on {
            job.enabled = false;
        } else if let Some(why) = self.barred(&job)? {
            return Err(why.into());
        } else if !job.enabled || job.is_finished() {
            job.resume(UnixMs::now(), &self.settings.get().timezone);
            self.vet_trigger(&job)?;
            tx.delete::<Tie>(&id.key());
        }
        self.save(tx, &job);
        Ok(job)
    }

    fn editable(&self, tx: &Tx, caller: &Caller, id: JobId) -> Result<Job, ManageError> {
        let job = self.job_of(tx, caller, id)?;
        if id.is_built_in() { Err(ManageError::BuiltIn(job.name)) } else { Ok(job) }
    }

    /// Refuses what its maker may not have, whoever is asking.
    fn vet(&self, job: &Job) -> Result<(), ManageError> {
        self.vet_trigger(job)?;
        if job.maker.rights == Rights::Guest {
            if !job.payload.is_reminder() || self.outreaches_maker(job) {
                return Err(ManageError::BeyondGuests);
            }
            let settings = self.settings.get();
            let slots: Vec<_> = job.schedule.after(UnixMs::now(), &settings.timezone).take(100).collect();
            let gaps = slots.iter().zip(slots.iter().skip(1)).map(|(earlier, later)| later.since(*earlier));
            if gaps.chain(job.payload.nag().map(|nag| nag.every)).any(|gap| gap < GUEST_INTERVAL) {
                return Err(ManageError::TooOftenForGuests);
            }
        }
        self.barred(job)?.filter(|_| job.enabled).map_or(Ok(()), |why| Err(why.into()))
    }

    /// At a limit, the job that finished longest ago gives up its place.
    pub(super) fn make_room(self: &Rc<Self>, tx: &mut Tx, new: &Job) -> Result<(), ManageError> {
        let is_guests = |job: &Job| job.maker.rights == Rights::Guest;
        let is_familys = self.access.household().has(&new.maker.address);
        let limits: [Limit; 3] = [
            (if is_familys { MOST_IN_A_FAMILY_CHAT } else { MOST_IN_A_GUEST_CHAT }, "in this chat", &|job| {
                is_guests(job) && job.maker.address.chat == new.maker.address.chat
            }),
            (MOST_FOR_GUESTS, "of guests", &is_guests),
            (MOST_JOBS, "in all", &|_| true),
        ];
        let mut spare = None;
        for (limit, whose, counts) in limits.into_iter().filter(|(.., counts)| counts(new)) {
            let (mut count, mut finished) = (0, Vec::new());
            self.db.each(&mut |job: Job| {
                if counts(&job) && job.id != new.id && Some(job.id) != spare {
                    count += 1;
                    finished.extend(job.state.runs.last().filter(|_| job.is_finished()).map(|last| (last.at, job.id)));
                }
            })?;
            if count >= limit {
                spare = Some(finished.into_iter().min().ok_or(ManageError::TooMany { limit, whose })?.1);
            }
        }
        spare.into_iter().for_each(|id| self.delete(tx, id));
        Ok(())
    }

    /// All about a job, with its cost.
    pub fn card(&self, heading: &str, job: &Job, reader: &Caller, decision: bool) -> ChatMessage {
        let message = show::card(heading, job, reader, &self.access, &self.settings.get().timezone, decision);
        let deafness = Some(self.deafness_of(job.id)).filter(|words| !words.is_empty() && heading.is_empty());
        let message = deafness.into_iter().fold(message, |message, words| message.plain(words.trim_start()));
        let as_guest = "Others read its answers, so it runs without your notes, files and skills.";
        let message = self.guests_chat(job).into_iter().fold(message, |message, _| message.plain(as_guest));
        let message = (self.estimate(job).into_iter()).fold(message, |message, it| {
            it.in_words(job).into_iter().fold(message, ChatMessage::plain).details(&it.exactly(job))
        });
        let asks = job.payload.is_watcher() && reader.rights == Rights::Owner;
        if asks { message.and(show::skipped(job, &self.access)) } else { message }
    }

    /// Describes the job as it is stored.
    pub(super) fn confirm(&self, verb: &str, job: &Job, caller: &Caller) -> Done {
        let (now, zone) = (UnixMs::now(), &self.settings.get().timezone);
        let message = self.card(&format!("{verb}: "), job, caller, false);
        let idle =
            (self.mode == Mode::Embedded).then_some("No job runs until the gateway does: `peaclaw run` starts it.");
        let message = idle.into_iter().fold(message, ChatMessage::plain);
        let text = format!("{}\nFor tools and commands only: {}", message.text_with_details(), show::for_tools(job));
        let report = Report::new(text, job.to_json(now, zone));
        Done {
            report,
            confirmation: Some(show::with_buttons(message, job)),
            task: Some((job.id, job.payload.words().to_owned())),
        }
    }
}

/// A guest has the jobs that guests made in that chat.
pub(super) fn may_manage(caller: &Caller, job: &Job) -> bool {
    let (here, there) = (&caller.address, &job.maker.address);
    caller.rights == Rights::Owner
        || (job.maker.rights == Rights::Guest && here.channel == there.channel && here.chat == there.chat)
}
