//! Telling systemd how the service is. Without systemd, none of this does anything.

use std::convert::Infallible;
use std::future::pending;

use sd_notify::NotifyState;

use crate::types::{redact, text};

/// Also ends a reload.
pub fn ready() {
    notify(&[NotifyState::Ready]);
}

/// The line that `systemctl status` shows.
pub fn status(line: &str) {
    // A newline would start another command.
    notify(&[NotifyState::Status(&text::line(&redact::scrub(line), 200))]);
}

pub fn reloading() {
    let states: Vec<_> = [NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now()).collect();
    notify(&states);
}

pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// Feeds the watchdog while `is_well`, twice in the time after which systemd ends the service. It runs on the
/// caller's thread, so a thread that is stuck feeds nothing.
pub async fn feed_watchdog(is_well: impl Fn() -> bool) -> Infallible {
    let Some(limit) = sd_notify::watchdog_enabled().filter(|limit| !limit.is_zero()) else { return pending().await };
    loop {
        if is_well() {
            notify(&[NotifyState::Watchdog]);
        }
        tokio::time::sleep(limit / 2).await;
    }
}

/// For long work on the gateway's thread, at the start or later, that is making progress.
pub fn still_working() {
    notify(&[NotifyState::ExtendTimeoutUsec(300_000_000), NotifyState::Watchdog]);
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!(%error, "cannot notify systemd");
    }
}
