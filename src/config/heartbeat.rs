//! `[heartbeat]`: when `HEARTBEAT.md` is worked through, and by which model.

use std::collections::BTreeMap;
use std::time::Duration;

use super::agent::read_model;
use super::reader::{Field, Table, Value, ValueError};
use super::{ModelKind, Provider};
use crate::types::ModelRef;

const DAY_MINUTES: u16 = 24 * 60;

#[derive(Clone, Debug, PartialEq)]
pub struct Heartbeat {
    /// Absent if it is off.
    pub every: Option<Duration>,
    pub active_hours: Option<Hours>,
    pub model: Option<ModelRef>,
}

impl Heartbeat {
    pub(super) fn read(table: &mut Table, providers: &BTreeMap<String, Provider>) -> Self {
        let every = Some(table.get("every").unwrap_or(Duration::from_secs(30 * 60))).filter(|every| !every.is_zero());
        if every.is_some_and(|every| every < Duration::from_secs(1)) {
            table.reject("every", r#"expected "1s" or more, or "0s" for no heartbeat"#);
        }
        let model = read_model(table, "model", ModelKind::Chat, providers);
        Self { every, active_hours: table.get("active_hours"), model }
    }
}

/// Part of each day, in minutes from midnight. It may run through midnight, and its end is not in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hours {
    start: u16,
    end: u16,
}

impl Hours {
    fn parse(text: &str) -> Option<Self> {
        let minutes = |time: &str| {
            let (hour, minute) = time.trim().split_once(':')?;
            let (hour, minute) = (u16::from(hour.parse::<u8>().ok()?), u16::from(minute.parse::<u8>().ok()?));
            Some(hour * 60 + minute).filter(|total| minute < 60 && *total <= DAY_MINUTES)
        };
        let (start, end) = text.split_once('-')?;
        Some(Self { start: minutes(start)?, end: minutes(end)? }).filter(|hours| hours.start != hours.end)
    }

    pub fn start_seconds(self) -> i64 {
        i64::from(self.start) * 60
    }

    pub fn contains(self, hour: i8, minute: i8) -> bool {
        let at = u16::from(hour.unsigned_abs()) * 60 + u16::from(minute.unsigned_abs());
        if self.start < self.end { (self.start..self.end).contains(&at) } else { at >= self.start || at < self.end }
    }
}

impl Field for Hours {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.text_as(Self::parse, r#"two different times, such as "08:00-22:00""#)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hours_leave_out_their_end_and_may_run_through_midnight() {
        let within = |text| [0, 7, 8, 21, 22, 23].map(|hour| Hours::parse(text).unwrap().contains(hour, 0));
        assert_eq!(within("08:00-22:00"), [false, false, true, true, false, false]);
        assert_eq!(within("22:00 - 8:00"), [true, true, false, false, true, true]);
        assert_eq!(within("8:00-24:00"), [false, false, true, true, true, true]);
        assert!(
            ["8-22", "08:00", "08:00-08:00", "08:60-09:00", "1:00-24:01"]
                .iter()
                .all(|text| Hours::parse(text).is_none())
        );
    }
}
