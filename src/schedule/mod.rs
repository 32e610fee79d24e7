//! Jobs and when they run. Nothing here does I/O or reads a clock: the time is always an argument.

pub mod checklist;
mod error;
mod fields;
pub mod finding;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/schedule.rs"]
pub mod fuzz;
mod job;
mod json;
mod lookout;
pub mod phrase;
mod request;
mod runs;
#[cfg(test)]
pub mod tests;
mod timing;
mod trigger;
mod trigger_fields;
pub mod words;

pub use crate::types::job::{JobId, Prompt, Receipt};
pub use error::JobError;
pub use fields::JobFields;
pub use job::{Job, Mark, MarkKind, Nag, Payload, Run, Session, Status, Wanted};
pub use lookout::{Lookout, Reading, Verdict};
pub use request::{CronArguments, Request};
pub use runs::{Cause, Firing, MOST_SKIPPED, Step};
pub use timing::Schedule;
pub use trigger::{Source, Trigger, number};
