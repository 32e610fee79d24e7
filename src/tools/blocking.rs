//! Tools' work that blocks, kept off the runtime's thread. Every wait for it has an end.

use std::time::Duration;

use super::Failure;
use crate::host::task;
use crate::net::Cancel;

/// A network drive can hang.
const DISK_PATIENCE: Duration = Duration::from_secs(60);

pub async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let outcome = run(DISK_PATIENCE, Box::new(|_| work())).await;
    outcome.unwrap_or_else(|| {
        Err(Failure::TimedOut("The disk did not answer in time, and the outcome is unknown.".into()))
    })
}

/// The time limit, or dropping the future, closes the sockets that `work` has opened.
pub async fn on_network<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce(&Cancel) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let outcome = run(limit, Box::new(work)).await;
    outcome
        .unwrap_or_else(|| Err(Failure::TimedOut(format!("The answer was not complete after {} s.", limit.as_secs()))))
}

type Work<T> = Box<dyn FnOnce(&Cancel) -> Result<T, Failure> + Send>;

/// `None` if the time ran out.
async fn run<T: Send + 'static>(limit: Duration, work: Work<T>) -> Option<Result<T, Failure>> {
    let cancel = Cancel::default();
    let _guard = cancel.on_drop();
    let outcome = tokio::time::timeout(limit, task::blocking(move || work(&cancel))).await.ok()?;
    Some(outcome.unwrap_or_else(|_| Err("The tool was interrupted, and its outcome is unknown.".into())))
}
