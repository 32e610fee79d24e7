//! A count that starts again each hour.

use std::time::{Duration, Instant};

const HOUR: Duration = Duration::from_secs(3600);

pub struct HourlyCount {
    since: Instant,
    count: u32,
}

impl HourlyCount {
    pub fn new(now: Instant) -> Self {
        Self { since: now, count: 0 }
    }

    pub fn count(&self, now: Instant) -> u32 {
        if now.duration_since(self.since) < HOUR { self.count } else { 0 }
    }

    pub fn add(&mut self, now: Instant) -> u32 {
        if self.count(now) == 0 {
            *self = Self::new(now);
        }
        self.count = self.count.saturating_add(1);
        self.count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_starts_again_an_hour_after_its_first_count() {
        let start = Instant::now();
        let mut rate = HourlyCount::new(start);
        assert_eq!([0, 1800, 3599, 3600].map(|secs| rate.add(start + Duration::from_secs(secs))), [1, 2, 3, 1]);
    }
}
