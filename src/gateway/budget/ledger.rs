//! What was spent on each day, and when a day ends. Time is an argument.

use std::fmt;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::config::Budget as Limits;
use crate::model::STAND_IN;
use crate::store::{self, Key, Kind, Record};
use crate::types::{UnixMs, Usage};

/// Past days are kept in a ring of this many records.
pub const DAYS_KEPT: i64 = 92;
/// Beyond this many lines in a day, further models share one name.
const LINES: usize = 48;
const DAY_MS: i64 = 86_400_000;

/// What a call to a model is counted under.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    Owner,
    Guest,
    Compaction,
    Job,
    Heartbeat,
    Subagent,
}

/// A local date, in days since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Date(pub i64);

impl Date {
    pub fn of(at: UnixMs, zone: &TimeZone) -> Self {
        Self((at.0 + i64::from(at.in_zone(zone).offset().seconds()) * 1000).div_euclid(DAY_MS))
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = UnixMs(self.0.saturating_mul(DAY_MS)).in_zone(&TimeZone::UTC);
        write!(f, "{:04}-{:02}-{:02}", at.year(), at.month(), at.day())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub model: String,
    pub category: Category,
    pub calls: u64,
    pub usage: Usage,
    /// At the price of the time. `None` if there was no known price.
    pub usd: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Day {
    pub date: Date,
    pub lines: Vec<Line>,
}

impl Record for Day {
    const KIND: Kind = Kind::SpentDay;
}

impl Day {
    pub fn key(&self) -> Key {
        Key::number(self.date.0.rem_euclid(DAYS_KEPT).unsigned_abs())
    }

    pub fn add(&mut self, mut new: Line) {
        if self.lines.len() >= LINES && self.lines.iter().all(|line| line.model != new.model) {
            new.model = "other models".to_owned();
        }
        let same = |line: &&mut Line| {
            line.model == new.model && line.category == new.category && line.usd.is_some() == new.usd.is_some()
        };
        let Some(line) = self.lines.iter_mut().find(same) else { return self.lines.push(new) };
        line.calls += new.calls;
        line.usage.add(new.usage);
        line.usd = line.usd.zip(new.usd).map(|(old, new)| old + new);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amount {
    pub tokens: u64,
    pub usd: f64,
}

impl Amount {
    /// `$2.50`, `2 usd`, `300000`, `500k` or `1.5m`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase().replace(' ', "");
        let number = |digits: &str| digits.parse::<f64>().ok().filter(|number| *number > 0.0 && *number < 1e12);
        if let Some(usd) = text.strip_prefix('$').or(text.strip_suffix('$')).or(text.strip_suffix("usd")) {
            return Some(Self { tokens: 0, usd: number(usd)? });
        }
        let text = text.trim_end_matches("tokens");
        let mut units = [("k", 1e3), ("m", 1e6), ("", 1.0)].into_iter();
        let tokens = units.find_map(|(suffix, unit)| Some(number(text.strip_suffix(suffix)?)? * unit))?;
        Some(Self { tokens: tokens as u64, usd: 0.0 })
    }

    pub fn plus(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_add(other.tokens), usd: self.usd + other.usd }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Level {
    #[default]
    Ample,
    /// Four fifths are gone.
    Low,
    UsedUp,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Today {
    pub day: Day,
    /// What the clock last read, which is before the day's date if it was set back.
    clock: Date,
    pub raised: Amount,
    /// What the owners have been told.
    pub warned: Level,
    /// Dollars that count against the limit and are in no line: a plan's calls, and those of no known price.
    pub estimated: f64,
}

impl Record for Today {
    const KIND: Kind = Kind::Today;

    fn upgrade(_: u8, body: &[u8]) -> Option<Self> {
        let (day, clock, raised, warned): (Day, _, _, _) = store::decode_body(body)?;
        let estimated = day.lines.iter().filter(|line| line.usd.is_none()).map(|line| STAND_IN.cost(&line.usage)).sum();
        Some(Self { day, clock, raised, warned, estimated })
    }
}

impl Today {
    /// Returns the day that has ended, if one has. A clock that is set back, as it is at each boot of a board without
    /// a battery, ends none. If it stays back, its next midnight does, or one wrong date would spend years' budgets.
    pub fn follow(&mut self, clock: Date) -> Option<Day> {
        let past_midnight = clock.0 == std::mem::replace(&mut self.clock, clock).0 + 1;
        let ended = clock > self.day.date || (past_midnight && clock != self.day.date);
        let fresh = Self { day: Day { date: clock, lines: Vec::new() }, clock, ..Self::default() };
        ended.then(|| std::mem::replace(self, fresh).day)
    }

    /// What counts against the budget.
    pub fn charged(&self) -> Amount {
        let billed =
            self.day.lines.iter().map(|line| Amount { tokens: line.usage.total(), usd: line.usd.unwrap_or(0.0) });
        billed.fold(Amount { tokens: 0, usd: self.estimated }, Amount::plus)
    }

    /// The budget with what was added for today.
    pub fn limits(&self, budget: Limits) -> Limits {
        Limits {
            daily_tokens: budget.daily_tokens.map(|tokens| tokens.saturating_add(self.raised.tokens)),
            daily_usd: budget.daily_usd.map(|usd| usd + self.raised.usd),
            ..budget
        }
    }

    pub fn level(&self, budget: Limits) -> Level {
        let (limits, charged) = (self.limits(budget), self.charged());
        let reached = |share: f64| {
            limits.daily_tokens.is_some_and(|limit| charged.tokens as f64 >= limit as f64 * share)
                || limits.daily_usd.is_some_and(|limit| charged.usd > 0.0 && charged.usd >= limit * share)
        };
        match (reached(1.0), reached(0.8)) {
            (true, _) => Level::UsedUp,
            (false, true) => Level::Low,
            (false, false) => Level::Ample,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(model: &str) -> Line {
        let usage = Usage { input: 1000, ..Usage::default() };
        Line { model: model.to_owned(), category: Category::Owner, calls: 1, usage, usd: None }
    }

    /// How many calls count after one was made at each reading of the clock.
    fn calls_after(clock: &[i64]) -> u64 {
        let mut today = Today::default();
        for date in clock {
            today.follow(Date(*date));
            today.day.add(line("a/b"));
        }
        today.day.lines[0].calls
    }

    #[test]
    fn f25_a_day_ends_at_midnight_and_not_when_the_clock_is_set_back() {
        assert_eq!(calls_after(&[100, 100, 101]), 1);
        assert_eq!(calls_after(&[100, 0, 100]), 3);
        assert_eq!(calls_after(&[100, 99, 100]), 3);
        assert_eq!(calls_after(&[9000, 100, 100, 101]), 1);
    }

    #[test]
    fn a_date_is_local() {
        let zone = TimeZone::fixed(jiff::tz::offset(-5));
        let at = UnixMs(20_000 * DAY_MS + 3_600_000);
        assert_eq!([&TimeZone::UTC, &zone].map(|zone| Date::of(at, zone).to_string()), ["2024-10-04", "2024-10-03"]);
    }

    #[test]
    fn many_models_lose_their_names_and_not_their_counts() {
        let mut day = Day::default();
        (0..1000).for_each(|number| day.add(line(&format!("a/{number}"))));
        assert_eq!((day.lines.len(), Today { day, ..Today::default() }.charged().tokens), (LINES + 1, 1_000_000));
    }

    #[test]
    fn amounts_are_read_as_people_write_them() {
        for (text, tokens, usd) in [("500k", 500_000, 0.0), ("1.5M tokens", 1_500_000, 0.0), ("$2.50", 0, 2.5)] {
            assert_eq!(Amount::parse(text), Some(Amount { tokens, usd }), "{text}");
        }
        for text in ["", "k", "-5", "$nan", "inf", "$", "lots"] {
            assert_eq!(Amount::parse(text), None, "{text}");
        }
    }
}
