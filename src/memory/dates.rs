//! Days, and the English phrases by which a question names them.

use std::fmt;
use std::ops::{Range, RangeInclusive};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::types::UnixMs;
use crate::types::text::has_word;

const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
const COUNTS: &str = "one two three four five six seven eight nine ten eleven twelve";
/// After one of these, "May" and "spring" are times.
const BEFORE_A_TIME: &str = "in on of over during since before after from until around";
/// The starts of the names of time zones where spring begins in September.
const SOUTHERN: &str = "Australia/ Pacific/Auckland Africa/Johannesburg America/Argentina America/Sao_Paulo \
    America/Santiago America/Montevideo America/Asuncion";
const EVER: i32 = 100_000;

/// Counted from 1970-01-01, in the owner's zone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Day(pub i32);

impl Day {
    pub const LAST: Self = Self(i32::MAX);

    pub fn of(at: UnixMs, zone: &TimeZone) -> Self {
        Self::of_date(at.in_zone(zone).date())
    }

    pub fn of_date(date: Date) -> Self {
        Self((date.duration_since(Date::constant(1970, 1, 1)).as_hours() / 24) as i32)
    }

    pub fn plus(self, days: i32) -> Self {
        Self(self.0.saturating_add(days))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let midnight = UnixMs(i64::from(self.0) * 86_400_000).display(&TimeZone::UTC);
        f.write_str(midnight.trim_end_matches(" 00:00"))
    }
}

pub type Days = RangeInclusive<Day>;

pub enum Period {
    Days(Days),
    /// So many days from the event that the next words name.
    Near(RangeInclusive<i32>),
}

pub struct Calendar {
    today: Date,
    is_southern: bool,
}

impl Calendar {
    pub fn new(now: UnixMs, zone: &TimeZone) -> Self {
        let name = zone.iana_name().unwrap_or_default();
        Self { today: now.in_zone(zone).date(), is_southern: SOUTHERN.split(' ').any(|it| name.starts_with(it)) }
    }

    /// The period that the words name, and which of them do.
    pub fn find(&self, words: &[&str]) -> Option<(Range<usize>, Period)> {
        let mut places = 0..words.len();
        places.clone().find_map(|at| self.relative(words, at)).or_else(|| {
            places.find_map(|at| {
                let is_introduced = match words[..at] {
                    [.., "in" | "over" | "during", "the"] => true,
                    [.., before] => has_word(BEFORE_A_TIME, before),
                    [] => false,
                };
                let (length, days) = self.days(&words[at..], is_introduced)?;
                Some((at..at + length, Period::Days(days)))
            })
        })
    }

    /// "Since May", "two days after 3 June", "the week before we moved".
    fn relative(&self, words: &[&str], at: usize) -> Option<(Range<usize>, Period)> {
        let is_before = match words[at] {
            "before" => true,
            "after" | "since" => false,
            _ => return None,
        };
        let earlier = |by: usize| words.get(at.checked_sub(by)?);
        let unit = earlier(1).and_then(|word| unit(word));
        let times = earlier(2).and_then(|word| count(word)).filter(|_| unit.is_some());
        let reach = unit.map_or(EVER, |unit| unit * times.unwrap_or(1));
        let (first, rest) = (at - usize::from(unit.is_some()) - usize::from(times.is_some()), &words[at + 1..]);
        let offsets = if is_before { -reach..=-1 } else { 0..=reach };
        match self.days(rest, true) {
            Some((length, days)) => {
                let last = if is_before { days.start() } else { days.end() };
                let days = days.start().plus(*offsets.start())..=last.plus(*offsets.end());
                Some((first..at + 1 + length, Period::Days(days)))
            }
            None => {
                (unit.is_some() || matches!(rest, ["we" | "i", ..])).then_some((first..at + 1, Period::Near(offsets)))
            }
        }
    }

    /// The days that the first words name, and how many words that takes. With no year, they are the latest such.
    fn days(&self, words: &[&str], is_introduced: bool) -> Option<(usize, Days)> {
        let word = |at: usize| words.get(at).copied().unwrap_or_default();
        let today = Day::of_date(self.today);
        if word(2) == "ago" {
            let unit = unit(word(1))?;
            let (times, slack) = if word(0) == "few" { (3, 2 * unit) } else { (count(word(0))?, unit / 2) };
            return Some((3, today.plus(-times * unit - slack)..=today.plus(-times * unit + slack)));
        }
        match word(0) {
            "yesterday" => return Some((1, today.plus(-1)..=today.plus(-1))),
            "last" | "this" => return Some((2, self.latest(word(1), word(0) == "last")?)),
            _ => {}
        }
        if let Some(year) = year(word(0)) {
            let day = word(1).parse().ok().zip(word(2).parse().ok()).and_then(|(m, d)| Date::new(year, m, d).ok());
            let day = day.map(Day::of_date).map(|day| (3, day..=day));
            return day.or(Some((1, months(i32::from(year) * 12, 12)?)).filter(|_| is_introduced));
        }
        // "3 May", "3rd of May" or "May 3".
        let named_at = if day_of_month(word(0)).is_some() { 1 + usize::from(word(1) == "of") } else { 0 };
        let Some((month, length)) = self.months_named(word(named_at)) else {
            return Some((1, self.latest(word(0), false).filter(|_| is_introduced && has_word(WEEKDAYS, word(0)))?));
        };
        let day = day_of_month(word(usize::from(named_at == 0))).filter(|_| length == 1);
        let mut end = named_at + 1 + usize::from(named_at == 0 && day.is_some());
        let year_at = end + usize::from(word(end) == "of");
        let whole = match year(word(year_at)) {
            Some(year) => {
                end = year_at + 1;
                months(i32::from(year) * 12 + month, length)?
            }
            None if is_introduced || day.is_some() => self.latest(word(named_at), false)?,
            None => return None,
        };
        let day = day.map(|day| whole.start().plus(day - 1));
        Some((end, day.map_or(whole, |day| day..=day)))
    }

    /// The latest week, month, year, season or weekday that has begun, or that `is_over`.
    fn latest(&self, name: &str, is_over: bool) -> Option<Days> {
        let (today, back) = (Day::of_date(self.today), i32::from(is_over));
        let weekday = i32::from(self.today.weekday().to_monday_zero_offset());
        let month = i32::from(self.today.year()) * 12 + i32::from(self.today.month()) - 1;
        let weekly = |first: i32, length: i32| {
            let since = (weekday - first).rem_euclid(7);
            let start = today.plus(-since - if since < length { 7 * back } else { 0 });
            Some(start..=start.plus(length - 1))
        };
        let yearly = |(first, length): (i32, i32)| {
            let since = (month - first).rem_euclid(12);
            months(month - since - if since < length { 12 * back } else { 0 }, length)
        };
        match name {
            "night" => Some(today.plus(-1)..=today),
            "week" => weekly(0, 7),
            "weekend" => weekly(5, 2),
            "month" => months(month - back, 1),
            "year" => yearly((0, 12)),
            _ => place(WEEKDAYS, name).map_or_else(|| yearly(self.months_named(name)?), |day| weekly(day, 1)),
        }
    }

    /// The first month of a month or season, from 0, and how many it has.
    fn months_named(&self, name: &str) -> Option<(i32, i32)> {
        let season = place("spring summer autumn winter", if name == "fall" { "autumn" } else { name });
        let season = season.map(|season| ((2 + 3 * season + 6 * i32::from(self.is_southern)) % 12, 3));
        season.or_else(|| Some((MONTHS.split(' ').position(|it| name.len() >= 3 && it.starts_with(name))? as i32, 1)))
    }
}

/// `first` is counted from January of the year 0.
fn months(first: i32, length: i32) -> Option<Days> {
    let start = |month: i32| Date::new((month / 12) as i16, (month % 12) as i8 + 1, 1).ok().map(Day::of_date);
    Some(start(first)?..=start(first + length)?.plus(-1))
}

fn unit(word: &str) -> Option<i32> {
    Some([1, 1, 7, 7, 30, 365][place("day night week weekend month year", word.trim_end_matches('s'))? as usize])
}

fn count(word: &str) -> Option<i32> {
    let named = if word == "a" { Some(0) } else { place(COUNTS, word) };
    named.map(|place| place + 1).or_else(|| word.parse().ok().filter(|count| (1..1000).contains(count)))
}

fn year(word: &str) -> Option<i16> {
    word.parse().ok().filter(|year| (1970..2200).contains(year))
}

fn day_of_month(word: &str) -> Option<i32> {
    let digits = ["st", "nd", "rd", "th"].iter().find_map(|ending| word.strip_suffix(ending)).unwrap_or(word);
    digits.parse().ok().filter(|day| (1..=31).contains(day))
}

fn place(list: &str, word: &str) -> Option<i32> {
    list.split(' ').position(|known| known == word).map(|place| place as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(phrase: &str, is_southern: bool) -> String {
        let calendar = Calendar { today: Date::constant(2026, 4, 15), is_southern };
        match calendar.find(&phrase.split(' ').collect::<Vec<_>>()) {
            Some((_, Period::Days(days))) => {
                format!("{} {}", &days.start().to_string()[4..], &days.end().to_string()[4..])
            }
            Some((_, Period::Near(offsets))) => format!("{offsets:?}"),
            None => String::new(),
        }
    }

    #[test]
    fn phrases_name_their_days_on_a_wednesday_in_april() {
        for (phrase, days) in [
            ("it was yesterday", "2026-04-14 2026-04-14"),
            ("last week", "2026-04-06 2026-04-12"),
            ("last weekend", "2026-04-11 2026-04-12"),
            ("last wednesday", "2026-04-08 2026-04-08"),
            ("on monday", "2026-04-13 2026-04-13"),
            ("last month", "2026-03-01 2026-03-31"),
            ("last year", "2025-01-01 2025-12-31"),
            ("last spring", "2025-03-01 2025-05-31"),
            ("this spring", "2026-03-01 2026-05-31"),
            ("over the winter", "2025-12-01 2026-02-28"),
            ("summer of 2022", "2022-06-01 2022-08-31"),
            ("in may", "2025-05-01 2025-05-31"),
            ("the 3rd of feb", "2026-02-03 2026-02-03"),
            ("june 3 2023", "2023-06-03 2023-06-03"),
            ("2024 02 29", "2024-02-29 2024-02-29"),
            ("in 2024", "2024-01-01 2024-12-31"),
            ("two weeks ago", "2026-03-29 2026-04-04"),
            ("the week before 10 april", "2026-04-03 2026-04-09"),
            ("the week before we moved", "-7..=-1"),
            ("two days after the wedding", "0..=2"),
            ("look after the spring onions", ""),
            ("may i have the last word", ""),
            ("room 2024", ""),
        ] {
            assert_eq!(read(phrase, false), days, "{phrase}");
        }
        assert_eq!(read("last spring", true), "2025-09-01 2025-11-30");
    }
}
