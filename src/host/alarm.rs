//! Sleeping until a time on the wall clock, and hearing when that clock is set.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::time::TimeSpec;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::net::unix::pipe::Receiver;

use crate::types::UnixMs;

#[derive(Debug, PartialEq)]
pub enum Woken {
    OnTime,
    ClockSet,
}

pub struct Alarm {
    timer: TimerFd,
    /// The same descriptor, in the one form that tokio can wait on without `unsafe`.
    readiness: Receiver,
}

impl Alarm {
    /// Call it inside the runtime.
    pub fn new() -> io::Result<Self> {
        let timer = TimerFd::new(ClockId::CLOCK_REALTIME, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
        let readiness = Receiver::from_owned_fd_unchecked(timer.as_fd().try_clone_to_owned()?)?;
        Ok(Self { timer, readiness })
    }

    /// Cancel-safe. A setting of the clock since the last call is reported by this one.
    pub async fn until(&self, at: UnixMs) -> io::Result<Woken> {
        // Zero would disarm the timer.
        let at = TimeSpec::from_duration(at.since(UnixMs(0)).max(Duration::from_millis(1)));
        let flags = TimerSetTimeFlags::TFD_TIMER_ABSTIME | TimerSetTimeFlags::TFD_TIMER_CANCEL_ON_SET;
        let mut outcome = self.timer.set(Expiration::OneShot(at), flags).map_err(io::Error::from);
        if outcome.is_ok() {
            outcome = self.rung().await;
        }
        match outcome {
            Err(error) if error.raw_os_error() == Some(Errno::ECANCELED as i32) => Ok(Woken::ClockSet),
            outcome => outcome.map(|()| Woken::OnTime),
        }
    }

    async fn rung(&self) -> io::Result<()> {
        loop {
            self.readiness.readable().await?;
            match self.readiness.try_read(&mut [0; 8]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return read.map(drop),
            }
        }
    }
}
