//! Times as people and models write them.

use std::time::Duration;

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};

use super::Schedule;
use crate::config::duration;
use crate::types::UnixMs;

const WEEKDAYS: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
/// For a day that is named without a time.
const MORNING: Time = Time::constant(9, 0, 0, 0);

/// Reads the time at the start of `words`, and returns the rest. A time with no offset is in `home`.
pub fn when<'a>(words: &'a str, now: UnixMs, home: &TimeZone) -> Option<(Schedule, &'a str)> {
    let mut words = Words(words.trim());
    let schedule = if words.skip("every") {
        recurring(&mut words, now, home)?
    } else {
        Schedule::At(single(&mut words, now, home)?)
    };
    Some((schedule, words.0))
}

/// Such as `1h30m`.
pub fn span(length: Duration) -> String {
    let secs = length.as_secs();
    let parts = [(secs / 86_400, 'd'), (secs / 3600 % 24, 'h'), (secs / 60 % 60, 'm'), (secs % 60, 's')];
    let text: String =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect();
    if text.is_empty() { "0s".to_owned() } else { text }
}

fn single(words: &mut Words, now: UnixMs, home: &TimeZone) -> Option<UnixMs> {
    let _ = words.skip("in") || words.skip("on");
    if let Some(delay) = words.duration() {
        return Some(now.plus(delay));
    }
    if let Some(at) = words.take(1, &|word| iso(word, home)) {
        return Some(at);
    }
    let today = now.in_zone(home).date();
    let named = |word: &str| match word {
        "today" => Some(today),
        "tomorrow" => today.tomorrow().ok(),
        _ => date(word),
    };
    if let Some(day) = words.take(1, &named) {
        return instant(day, words.time().unwrap_or(MORNING), home);
    }
    // A weekday or a time alone means the next one.
    let weekday = words.take(1, &weekday);
    let time = words.time().or(weekday.map(|_| MORNING))?;
    let days = std::iter::successors(Some(today), |day| day.tomorrow().ok()).take(8);
    let days = days.filter(|day| weekday.is_none_or(|wanted| day.weekday().to_sunday_zero_offset() == wanted));
    days.filter_map(|day| instant(day, time, home)).find(|at| *at > now)
}

fn recurring(words: &mut Words, now: UnixMs, home: &TimeZone) -> Option<Schedule> {
    if let Some(period) = words.duration() {
        return Some(Schedule::Every { period, anchor: now });
    }
    let days = words.take(1, &|word| match word {
        "day" => Some("*".to_owned()),
        "weekday" => Some("1-5".to_owned()),
        _ => weekday(word).map(|number| number.to_string()),
    })?;
    let time = words.time().unwrap_or(MORNING);
    Schedule::cron(&format!("{} {} * * {days}", time.minute(), time.hour()), None, home).ok()
}

struct Words<'a>(&'a str);

impl Words<'_> {
    /// Takes `count` words if `read` understands them, joined and in lower case.
    fn take<T>(&mut self, count: usize, read: &dyn Fn(&str) -> Option<T>) -> Option<T> {
        let (mut taken, mut rest) = (String::new(), self.0);
        for _ in 0..count {
            let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            taken.push_str(&word.to_ascii_lowercase());
            rest = after.trim_start();
        }
        read(&taken).inspect(|_| self.0 = rest)
    }

    fn skip(&mut self, wanted: &str) -> bool {
        self.take(1, &|word| (word == wanted).then_some(())).is_some()
    }

    fn duration(&mut self) -> Option<Duration> {
        self.take(2, &duration).or_else(|| self.take(1, &duration))
    }

    fn time(&mut self) -> Option<Time> {
        let before = self.0;
        self.skip("at");
        let half_day = |words: &str| time(words).filter(|_| words.ends_with('m'));
        let found = self.take(2, &half_day).or_else(|| self.take(1, &time));
        if found.is_none() {
            self.0 = before;
        }
        found
    }
}

fn weekday(word: &str) -> Option<i8> {
    WEEKDAYS.iter().zip(0..).find(|(name, _)| word.len() >= 3 && name.starts_with(word)).map(|(_, number)| number)
}

fn date(word: &str) -> Option<Date> {
    let (year, rest) = word.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok()
}

/// `18:30`, `18:30:05.000`, `6pm` or `6:30pm`. A bare number is no time.
fn time(word: &str) -> Option<Time> {
    let half_day = [("am", 0), ("pm", 12)].iter().find_map(|(suffix, base)| Some((word.strip_suffix(suffix)?, *base)));
    let digits = half_day.map_or(word, |(digits, _)| digits);
    let numbers: Vec<i8> = digits.split('.').next()?.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let (hour, minute, second) = match numbers[..] {
        [hour] if half_day.is_some() && !digits.contains('.') => (hour, 0, 0),
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let hour = match half_day {
        Some((_, base)) => (1..=12).contains(&hour).then_some(hour % 12 + base)?,
        None => hour,
    };
    Time::new(hour, minute, second, 0).ok()
}

fn iso(word: &str, home: &TimeZone) -> Option<UnixMs> {
    let (day, rest) = word.split_once('t')?;
    let (clock, offset) = rest.split_at(rest.find(['z', '+', '-']).unwrap_or(rest.len()));
    let zone = match offset {
        "" => home.clone(),
        "z" => TimeZone::UTC,
        _ => {
            let number = i32::from(offset.replace(':', "").parse::<i16>().ok()?);
            let minutes = if offset.len() <= 3 { number * 60 } else { number / 100 * 60 + number % 100 };
            TimeZone::fixed(Offset::from_seconds(minutes * 60).ok()?)
        }
    };
    instant(date(day)?, time(clock)?, &zone)
}

fn instant(day: Date, time: Time, zone: &TimeZone) -> Option<UnixMs> {
    zone.to_timestamp(day.to_datetime(time)).ok().map(|at| UnixMs(at.as_millisecond()))
}
