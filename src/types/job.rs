//! What a scheduled job leaves on inbox and outbox rows.

use serde::{Deserialize, Serialize};

use super::ModelRef;

/// How a model says that a heartbeat found nothing.
pub const ALL_WELL: &str = "HEARTBEAT_OK";

/// Random, so that a deleted job's buttons reach no later job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobId(pub u32);

/// Names a run. It rides on the run's inbox and outbox rows, so that what becomes of them reaches the job's history.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub job: JobId,
    pub run: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub message: String,
    pub model: Option<ModelRef>,
    /// Whether the system prompt leaves out the workspace's files.
    pub light: bool,
}
