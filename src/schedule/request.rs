//! What can be asked of the scheduler, by the `cron` tool and the command line alike.

use serde_json::{Value, json};

use super::{Fields, JobId};

pub enum Request {
    Status,
    /// `all` includes jobs that have had their last run.
    List {
        all: bool,
    },
    Add(Fields),
    Update(JobId, Fields),
    Remove(JobId),
    /// Without `force`, only if it is due.
    Run {
        id: JobId,
        force: bool,
    },
    Runs(JobId),
}

impl Request {
    /// Takes the tool's arguments.
    pub fn parse(arguments: &Value) -> Result<Self, String> {
        let fields = Fields::of(arguments).ok_or("The arguments must be a JSON object.")?;
        let id = || JobId::parse(&fields.text("jobId")?.or(fields.text("id")?).ok_or("`jobId` is missing.")?);
        // A job's fields may also stand at the top.
        let job =
            || Ok::<_, String>(fields.object("patch")?.or(fields.object("job")?).unwrap_or_else(|| fields.clone()));
        Ok(match fields.text("action")?.unwrap_or_default().as_str() {
            "status" => Self::Status,
            "list" => Self::List { all: fields.flag("includeDisabled")?.unwrap_or(false) },
            "add" => Self::Add(job()?),
            "update" => Self::Update(id()?, job()?),
            "remove" => Self::Remove(id()?),
            "run" => Self::Run { id: id()?, force: fields.text("runMode")?.as_deref() != Some("due") },
            "runs" => Self::Runs(id()?),
            "wake" => {
                let job =
                    json!({"schedule": {"at": "0s"}, "payload": {"kind": "systemEvent", "text": fields.text("text")?}});
                Self::Add(Fields::of(&job).unwrap_or_default())
            }
            _ => return Err("`action` must be status, list, add, update, remove, run, runs or wake.".to_owned()),
        })
    }

    pub fn changes_anything(&self) -> bool {
        !matches!(self, Self::Status | Self::List { .. } | Self::Runs(_))
    }
}
