//! What can be asked of the scheduler, by the `cron` tool and the command line alike.

use serde_json::{Value, json};

use super::{JobError, JobFields, JobId};
use crate::types::arguments::{self, ArgumentError, Inline, arguments, choices, given};

pub enum Request {
    Status,
    /// `all` includes jobs that have had their last run.
    List {
        all: bool,
    },
    Add(Box<JobFields>),
    Update(JobId, Box<JobFields>),
    Remove(JobId),
    /// Without `force`, only if it is due.
    Run {
        id: JobId,
        force: bool,
    },
    Runs(JobId),
    /// Of a reminder. With no id, it is the only one that has come.
    Done(Option<JobId>),
    /// The same, until the time of these fields' schedule.
    Snooze(Option<JobId>, Box<JobFields>),
}

choices! {
    enum Action {
        List = "list", Add = "add", Update = "update", Remove = "remove", Run = "run", Runs = "runs",
        Done = "done", Snooze = "snooze",
    }
    rare { Status = "status", Wake = "wake" }
}

arguments! {
    /// The parameters of the `cron` tool.
    pub struct CronArguments {
        action: Action,
        job_id | id: Option<String>,
        job: Option<JobFields>,
        until | at | delay | duration: Option<String>,
    } rare {
        patch: Option<JobFields>,
        /// A job's fields may also stand at the top.
        fields: Inline<JobFields>,
        include_disabled: bool,
        run_mode: Option<String>,
        text: Option<String>,
    }
}

impl CronArguments {
    pub fn request(self) -> Result<Request, JobError> {
        let id = || JobId::parse(given(&self.job_id).ok_or(ArgumentError::Missing("jobId".into()))?);
        let any_id = || given(&self.job_id).map(JobId::parse).transpose();
        let named = [self.patch, self.job].into_iter().flatten().find(JobFields::names_a_change);
        let job = Box::new(named.unwrap_or(self.fields.0));
        Ok(match self.action {
            Action::Status => Request::Status,
            Action::List => Request::List { all: self.include_disabled },
            Action::Add => Request::Add(job),
            Action::Update => Request::Update(id()?, job),
            Action::Remove => Request::Remove(id()?),
            Action::Run => Request::Run { id: id()?, force: given(&self.run_mode) != Some("due") },
            Action::Runs => Request::Runs(id()?),
            Action::Done => Request::Done(any_id()?),
            Action::Snooze if job.has_schedule() && given(&self.until).is_none() => Request::Snooze(any_id()?, job),
            Action::Snooze => {
                let until = json!({"schedule": {"at": given(&self.until).unwrap_or("10m")}});
                Request::Snooze(any_id()?, Box::new(JobFields::of(&until)?))
            }
            Action::Wake => {
                let job = json!({"schedule": {"at": "0s"}, "payload": {"kind": "systemEvent", "text": self.text}});
                Request::Add(Box::new(JobFields::of(&job)?))
            }
        })
    }
}

impl Request {
    /// Takes the tool's arguments, which is also how `peaclaw cron` sends its requests.
    pub fn parse(arguments: &Value) -> Result<Self, JobError> {
        arguments::read::<CronArguments>(arguments)?.request()
    }

    pub fn changes_anything(&self) -> bool {
        !matches!(self, Self::Status | Self::List { .. } | Self::Runs(_))
    }
}
