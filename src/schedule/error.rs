//! Why a job cannot be made or changed.

use crate::types::arguments::ArgumentError;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum JobError {
    #[error(transparent)]
    Argument(#[from] ArgumentError),
    #[error("\"{0}\" is not a job's id. The list of jobs shows them.")]
    NotAnId(String),
    #[error(r#"`schedule` is missing. One is {{"kind":"at","at":"20m"}}."#)]
    NoSchedule,
    #[error(
        "A schedule is kind `at` with `at`, `every` with `everyMs`, or `cron` with `expr`. For the home's events, read the home-assistant skill."
    )]
    IncompleteSchedule,
    #[error("{0}")]
    Trigger(&'static str),
    #[error("\"{expression}\" is not a cron expression such as \"30 6 * * 1-5\": {cause}")]
    NotCron { expression: String, cause: String },
    #[error("There is no time zone \"{0}\". Use a name such as Europe/Berlin.")]
    UnknownZone(String),
    #[error("Once a second is the most.")]
    TooOften,
    #[error("{at} has passed. It is {now} now.")]
    Passed { at: String, now: String },
    #[error("That time does not come in the next ten years.")]
    TooFar,
    #[error(r#"`payload` is missing. One is {{"kind":"reminder","text":"Tea"}}."#)]
    NoPayload,
    #[error("The payload has no `text` or `message`.")]
    NoText,
    #[error("A watcher needs a `command`.")]
    NoCommand,
    #[error("`{0}` needs `repeat`, the time to wait for \"Done\".")]
    NeedsRepeat(&'static str),
    #[error("`once` ends a watcher or an agentTurn. For a reminder that comes once, give its schedule `at`.")]
    OnceForReminder,
    #[error(r#"Nothing was changed: that names no field of a job. One is {{"payload":{{"text":"Tea"}}}}."#)]
    NothingToChange,
}
