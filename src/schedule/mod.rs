//! Jobs and when they run. Nothing here does I/O or reads a clock: the time is always an argument.

pub mod checklist;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod job;
mod life;
pub mod phrase;
mod request;
mod shape;
#[cfg(test)]
mod tests;
mod timing;
#[cfg(test)]
mod year;

pub use crate::types::job::{JobId, Prompt, Receipt};
pub use job::{Job, Nag, Payload, Run, Session, Status, Wanted};
pub use life::{Cause, Firing, MOST_SKIPPED, Step};
pub use request::Request;
pub use shape::Fields;
pub use timing::Schedule;
