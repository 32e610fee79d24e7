//! The kinds of schedule, and their slots.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{JobError, Trigger};
use crate::types::{UnixMs, text, zone};

/// The one slot of a trigger, which stands until something happens.
pub(super) const WHEN_IT_HAPPENS: UnixMs = UnixMs(i64::MAX);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Schedule {
    At(UnixMs),
    /// Elapsed time, which no change of zone or season moves.
    Every {
        period: Duration,
        anchor: UnixMs,
    },
    /// `zone` is absent only where the owner's zone has no name.
    Cron {
        expression: String,
        zone: Option<String>,
    },
    Event(Box<Trigger>),
}

impl Schedule {
    pub fn cron(expression: &str, zone: Option<&str>, home: &TimeZone) -> Result<Self, JobError> {
        let refusal = |cause: croner::CronError| JobError::NotCron {
            expression: text::line(expression, 80),
            cause: cause.to_string(),
        };
        parse(expression).map_err(refusal)?;
        zone.map(zone_named).transpose()?;
        Ok(Self::Cron { expression: expression.to_owned(), zone: zone.or(home.iana_name()).map(str::to_owned) })
    }

    /// The slots later than `start`, in order. `home` is the owner's zone.
    pub fn after(&self, start: UnixMs, home: &TimeZone) -> impl Iterator<Item = UnixMs> + use<'_> {
        let cron = match self {
            Self::Cron { expression, zone } => {
                let zone = zone.as_deref().and_then(zone::named).unwrap_or_else(|| home.clone());
                parse(expression).ok().map(|cron| (cron, zone))
            }
            _ => None,
        };
        let mut last = start;
        std::iter::from_fn(move || {
            last = self.slot_after(last, cron.as_ref()).filter(|slot| *slot > last)?;
            Some(last)
        })
    }

    fn slot_after(&self, last: UnixMs, cron: Option<&(Cron, TimeZone)>) -> Option<UnixMs> {
        match self {
            Self::At(at) => Some(*at),
            Self::Event(_) => Some(WHEN_IT_HAPPENS),
            Self::Every { anchor, .. } if last < *anchor => Some(*anchor),
            Self::Every { period, anchor } => {
                let period = i64::try_from(period.as_millis()).ok()?;
                let into_period = last.0.checked_sub(anchor.0)?.checked_rem(period)?;
                last.0.checked_add(period - into_period).map(UnixMs)
            }
            Self::Cron { .. } => {
                let (cron, zone) = cron?;
                let whole_second = UnixMs(last.0 - last.0.rem_euclid(1000));
                let next = cron.find_next_occurrence(&whole_second.in_zone(zone), false).ok()?;
                Some(UnixMs(next.timestamp().as_millisecond()))
            }
        }
    }

    pub fn trigger(&self) -> Option<&Trigger> {
        if let Self::Event(trigger) = self { Some(trigger) } else { None }
    }

    pub fn recurs(&self) -> bool {
        !matches!(self, Self::At(_))
    }

    /// How often it runs in the next 30 days. A busy schedule is judged by its first thousand slots.
    pub fn runs_a_month(&self, now: UnixMs, home: &TimeZone) -> u64 {
        const MONTH: Duration = Duration::from_secs(30 * 86_400);
        const SAMPLE: u64 = 1000;
        let slots = self.after(now, home).take(SAMPLE as usize).take_while(|slot| slot.since(now) <= MONTH);
        match slots.zip(1..).last() {
            Some((last, SAMPLE)) => SAMPLE * MONTH.as_secs() / last.since(now).as_secs().max(1),
            counted => counted.map_or(0, |(_, count)| count),
        }
    }
}

pub(super) fn zone_named(name: &str) -> Result<TimeZone, JobError> {
    zone::named(name).ok_or_else(|| JobError::UnknownZone(text::line(name, 64)))
}

/// As in Vixie cron, a job with fixed hours and minutes runs once in a repeated hour, and right after a skipped one.
pub(super) fn parse(expression: &str) -> Result<Cron, croner::CronError> {
    CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true).build().parse(expression)
}
