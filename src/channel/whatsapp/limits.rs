//! WhatsApp counts each kind of call apart, over a rolling minute, and does not say how long to wait.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const CALLS: usize = 12;
const POLLS: u32 = 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Counter {
    Messages,
    Statuses,
    Uploads,
    Lookups,
    Polls,
}

pub struct Limits {
    window: Duration,
    /// When each call that still counts was made, by counter.
    calls: [VecDeque<Instant>; 5],
}

impl Limits {
    pub fn new(window: Duration) -> Self {
        // Its count begins when a call arrives, and ours when it leaves.
        Self { window: window + window / 30, calls: Default::default() }
    }

    /// Counts a call, or says how long it must wait.
    pub fn admit(&mut self, counter: Counter, now: Instant) -> Result<(), Duration> {
        // Polls are spread out. Each receipt ends one, so a lively chat could use them up and be deaf for most of a minute.
        let (most, span) = if counter == Counter::Polls { (1, self.window / POLLS) } else { (CALLS, self.window) };
        let calls = &mut self.calls[counter as usize];
        calls.retain(|at| *at + span > now);
        if let Some(oldest) = calls.front().filter(|_| calls.len() >= most) {
            return Err(*oldest + span - now);
        }
        calls.push_back(now);
        Ok(())
    }

    /// For when WhatsApp has counted more than we have, as after a restart. So few tries cannot keep its count full.
    pub fn pause_when_refused(&self) -> Duration {
        self.window / 4
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_eager_caller_stays_within_every_minute_and_wastes_little() {
        for (counter, most) in [(Counter::Messages, 12), (Counter::Polls, 15)] {
            let (minute, start) = (Duration::from_secs(60), Instant::now());
            let (mut limits, mut now, mut made) = (Limits::new(minute), start, Vec::new());
            while now < start + minute * 10 {
                match limits.admit(counter, now) {
                    Ok(()) => made.push(now),
                    Err(wait) => now += wait,
                }
            }
            assert!(made.windows(most + 1).all(|calls| calls[most] - calls[0] > minute));
            assert!(made.len() > 9 * most);
            assert_eq!(limits.admit(Counter::Statuses, now), Ok(()));
        }
    }
}
