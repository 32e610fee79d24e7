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

/// Reads the time at the start of `words`, and returns the rest. A time with no offset is in `home`. `None` also if the
/// rest goes on about the time, since half of a time is a wrong one.
pub fn when<'a>(words: &'a str, now: UnixMs, home: &TimeZone) -> Option<(Schedule, &'a str)> {
    let mut words = Words(words.trim());
    let time = words.time(false);
    let schedule = if words.skip("every") {
        recurring(&mut words, time, now, home)?
    } else {
        Schedule::At(single(&mut words, time, now, home)?)
    };
    (!words.starts_with_time()).then_some((schedule, words.0))
}

/// `time` is one that stood before the day.
fn single(words: &mut Words, time: Option<Time>, now: UnixMs, home: &TimeZone) -> Option<UnixMs> {
    let before = words.0;
    let introduced = words.skip("on") || (time.is_none() && words.skip("in"));
    if time.is_none() {
        if let Some(delay) = words.duration() {
            return Some(now.plus(delay));
        }
        if let Some(at) = words.take(1, &|word| iso(word, home)) {
            return Some(at);
        }
    }
    let today = now.in_zone(home).date();
    let named = |word: &str| match word {
        "today" => Some(today),
        "tomorrow" => today.tomorrow().ok(),
        _ => date(word),
    };
    if let Some(day) = words.take(1, &named) {
        return instant(day, time.or_else(|| words.time_of_day())?, home);
    }
    // A weekday or a time alone means the next one. "8:00 sun cream" may name no day.
    let is_plain = |word: &str| time.is_none() || introduced || WEEKDAYS.contains(&word);
    let weekday = words.take(1, &|word| weekday(word).filter(|_| is_plain(word)));
    let time = match (time, weekday) {
        (Some(time), Some(_)) => time,
        (Some(time), None) => {
            words.0 = before;
            time
        }
        (None, Some(_)) => words.time_of_day()?,
        (None, None) => words.time(false)?,
    };
    let days = std::iter::successors(Some(today), |day| day.tomorrow().ok()).take(8);
    let days = days.filter(|day| weekday.is_none_or(|wanted| day.weekday().to_sunday_zero_offset() == wanted));
    days.filter_map(|day| instant(day, time, home)).find(|at| *at > now)
}

fn recurring(words: &mut Words, time: Option<Time>, now: UnixMs, home: &TimeZone) -> Option<Schedule> {
    if let Some(period) = words.duration() {
        return time.is_none().then_some(Schedule::Every { period, anchor: now });
    }
    let days = words.take(1, &|word| match word {
        "day" => Some("*".to_owned()),
        "weekday" => Some("1-5".to_owned()),
        _ => weekday(word).map(|number| number.to_string()),
    })?;
    let time = time.or_else(|| words.time_of_day())?;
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

    /// `20m`, `2 hours` or `1 hour and 30 mins`.
    fn duration(&mut self) -> Option<Duration> {
        let part = |words: &mut Self| words.take(2, &duration).or_else(|| words.take(1, &duration));
        let mut total = part(self)?;
        loop {
            let mut ahead = Self(self.0);
            ahead.skip("and");
            let Some(more) = part(&mut ahead) else { return Some(total) };
            (total, self.0) = (total.saturating_add(more), ahead.0);
        }
    }

    /// After "at", `8` is a time. So is `18.30`, there or after a day; alone it may be a date.
    fn time(&mut self, after_day: bool) -> Option<Time> {
        let mut ahead = Self(self.0);
        let after_at = ahead.skip("at");
        let read = |word: &str| {
            let dotted = || time(&word.replacen('.', ":", 1)).filter(|_| after_at || after_day);
            time(word).or_else(dotted).or_else(|| time(&format!("{word}:00")).filter(|_| after_at))
        };
        let half_day = |words: &str| read(words).filter(|_| words.ends_with('m'));
        ahead.take(2, &half_day).or_else(|| ahead.take(1, &read)).inspect(|_| self.0 = ahead.0)
    }

    /// The time after a day. Without one it is the morning, unless what follows looks like an attempt at one.
    fn time_of_day(&mut self) -> Option<Time> {
        let vague = ["noon", "midnight", "afternoon", "evening", "night"];
        let attempt = |word: &str| word.starts_with(|c: char| c.is_ascii_digit()) || vague.contains(&word);
        self.time(true).or_else(|| (!self.comes_next(&attempt)).then_some(MORNING))
    }

    fn starts_with_time(&self) -> bool {
        let is_day = |word: &str| {
            ["today", "tomorrow", "every"].contains(&word) || weekday(word).is_some() || date(word).is_some()
        };
        Self(self.0).time(false).is_some() || self.comes_next(&is_day)
    }

    /// Whether the next word is such a one, past any that only lead up to it.
    fn comes_next(&self, is_such: &dyn Fn(&str) -> bool) -> bool {
        let mut words = self.0.split_whitespace().map(str::to_ascii_lowercase);
        words.find(|word| !["at", "on", "and", "next"].contains(&word.as_str())).is_some_and(|word| is_such(&word))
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
