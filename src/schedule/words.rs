//! A schedule as a person would say it.

use std::time::Duration;

use croner::{CronComponent, CronPattern};
use jiff::tz::TimeZone;

use super::Schedule;
use super::timing::parse;
use crate::types::UnixMs;
use crate::types::words::{MONTHS, WEEKDAYS, list, span};

/// How croner marks the values of `L` and `W`. Those of `#1` to `#5` have the bits 1 to 5.
const LAST: u8 = 1 << 6;
const NEAREST_WEEKDAY: u8 = 1 << 7;
/// More times of day than this are said as a rate, if they have one.
const MOST_TIMES: usize = 4;

impl Schedule {
    /// Such as "every Tuesday at 19:00". `home` is the reader's zone, and any other is named.
    pub fn in_words(&self, now: UnixMs, home: &TimeZone) -> String {
        match self {
            Self::At(at) => at.in_words(now, home),
            Self::Every { period, .. } => every(*period),
            Self::Event(trigger) => trigger.in_words(),
            Self::Cron { expression, zone } => {
                let words = parse(expression).map_or("on a schedule of its own".to_owned(), |it| cron(&it.pattern));
                let other = zone.as_deref().filter(|zone| Some(*zone) != home.iana_name());
                let city = other.and_then(|zone| zone.rsplit('/').next());
                city.map_or(words.clone(), |city| format!("{words} ({} time)", city.replace('_', " ")))
            }
        }
    }
}

/// "Every hour", and not "every 1 hour".
pub fn every(period: Duration) -> String {
    let span = span(period);
    format!("every {}", span.strip_prefix("1 ").filter(|unit| !unit.contains(' ')).unwrap_or(&span))
}

fn cron(pattern: &CronPattern) -> String {
    let years = &pattern.years;
    let years = match &years.values()[..] {
        all if all.len() > usize::from(years.max - years.min) => String::new(),
        [first, _, _, _, .., last] => format!(", in some years from {first} to {last}"),
        few => format!(", in {}", named(few, &|year| year.to_string())),
    };
    match (days(pattern), times(pattern)) {
        (days, Times::Of(times)) => format!("{} at {times}{years}", days.as_deref().unwrap_or("every day")),
        (Some(days), Times::Rate(rate)) => format!("{rate}, {days}{years}"),
        (None, Times::Rate(rate)) => rate + &years,
    }
}

enum Times {
    Of(String),
    Rate(String),
}

fn times(pattern: &CronPattern) -> Times {
    let (hours, minutes, seconds) = (pattern.hours.values(), pattern.minutes.values(), pattern.seconds.values());
    let second = if seconds.len() == 1 && seconds[0] > 0 { format!(":{:02}", seconds[0]) } else { String::new() };
    let clock = |hour: u16, minute: u16| format!("{hour:02}:{minute:02}{second}");
    let stretch = |hours: &[u16]| {
        let ends = hours.first().zip(minutes.first()).zip(hours.last().zip(minutes.last()));
        ends.map(|(from, to)| format!("from {} to {}", clock(*from.0, *from.1), clock(*to.0, *to.1)))
            .unwrap_or_default()
    };
    let every = |count: u16, unit: u64| every(Duration::from_secs(u64::from(count) * unit));
    let is_hourly = seconds.len() == 1 && minutes.len() == 1;
    if seconds.len() == 1 && hours.len() * minutes.len() <= MOST_TIMES || is_hourly && gap(&hours).is_none() {
        let all = hours.iter().flat_map(|hour| minutes.iter().map(|minute| clock(*hour, *minute)));
        return Times::Of(list(&all.collect::<Vec<_>>()));
    }
    let past = format!("{} minutes past", named(&minutes, &|minute| minute.to_string()));
    if let Some(gap) = gap(&hours).filter(|_| is_hourly) {
        return Times::Rate(match minutes[..] {
            [0] if hours[0] == 0 && steady(&hours, 24).is_some() => every(gap, 3600),
            _ if hours.len() == 24 => format!("every hour at {past}"),
            _ => format!("{} {}", every(gap, 3600), stretch(&hours)),
        });
    }
    let rate = match (seconds.len(), steady(&minutes, 60)) {
        (1, Some(gap)) => every(gap, 60),
        (1, None) => format!("every hour at {past}"),
        (count, _) => {
            let rate = steady(&seconds, 60).map_or(format!("{count} times a minute"), |gap| every(gap, 1));
            if minutes.len() == 60 { rate } else { format!("{rate} at {past} the hour") }
        }
    };
    let stretches: Vec<_> = hours.chunk_by(|hour, next| hour + 1 == *next).map(stretch).collect();
    Times::Rate(if hours.len() == 24 { rate } else { format!("{rate} {}", list(&stretches)) })
}

/// What lies between each value and the next, if that is always the same.
fn gap(values: &[u16]) -> Option<u16> {
    let gap = values.get(1)? - values[0];
    values.windows(2).all(|pair| pair[1] - pair[0] == gap).then_some(gap)
}

/// The same, if the values also go all the way round.
fn steady(values: &[u16], round: u16) -> Option<u16> {
    gap(values).filter(|gap| values[0] < *gap && values[values.len() - 1] + gap >= round && *gap <= round / 2)
}

/// `None` for every day.
fn days(pattern: &CronPattern) -> Option<String> {
    let months = pattern.months.values();
    let months = (months.len() < 12).then(|| named(&months, &|month| MONTHS[usize::from(month - 1) % 12].to_owned()));
    let of_months = |days: &[String]| format!("on {} of {}", list(days), months.as_deref().unwrap_or("every month"));
    let in_months = months.as_ref().map(|months| format!(" in {months}")).unwrap_or_default();

    let (dates, marked) = (dates(&pattern.days), marked_weekdays(&pattern.days_of_week));
    let mut weekdays: Vec<u16> = pattern.days_of_week.values().iter().map(|day| (day + 6) % 7).collect();
    weekdays.sort_unstable();
    weekdays.dedup();
    let weekly = match weekdays[..] {
        [] => None,
        [0, 1, 2, 3, 4] => Some("weekday".to_owned()),
        [_, _, _, _, _, _, _] => Some("day".to_owned()),
        _ => Some(named(&weekdays, &|day| WEEKDAYS[usize::from(day)].to_owned())),
    };
    let is_daily = weekdays.len() == 7;
    let by_week = weekly.map(|days| format!("every {days}{in_months}"));
    let by_week: Vec<_> = by_week.into_iter().chain((!marked.is_empty()).then(|| of_months(&marked))).collect();
    Some(match (pattern.is_dom_wildcard(), pattern.is_dow_wildcard()) {
        (true, _) if is_daily && months.is_none() => return None,
        (true, _) => list(&by_week),
        (false, true) => of_months(&dates),
        _ if pattern.matches_dom_and_dow() => format!("{} (only when also {})", of_months(&dates), list(&by_week)),
        _ => format!("{} and {}", of_months(&dates), list(&by_week)),
    })
}

fn dates(field: &CronComponent) -> Vec<String> {
    let (mut dates, mut days) = (Vec::new(), field.values());
    if let (Some(gap @ 2..), [first, _, _, _, .., last]) = (gap(&days), &days[..]) {
        dates.push(format!("every {} day from the {} to the {}", ordinal(gap), ordinal(*first), ordinal(*last)));
        days.clear();
    }
    for run in days.chunk_by(|day, next| day + 1 == *next) {
        match run {
            [first, _, .., last] => dates.push(format!("the {} to the {}", ordinal(*first), ordinal(*last))),
            _ => dates.extend(run.iter().map(|day| format!("the {}", ordinal(*day)))),
        }
    }
    let nearest = field.get_set_values(NEAREST_WEEKDAY);
    dates.extend(nearest.iter().map(|day| format!("the weekday nearest the {}", ordinal(*day))));
    dates.extend(field.is_feature_enabled(NEAREST_WEEKDAY).then(|| "the last weekday".to_owned()));
    dates.extend(field.is_feature_enabled(LAST).then(|| "the last day".to_owned()));
    dates
}

/// Such as "the 2nd Monday".
fn marked_weekdays(field: &CronComponent) -> Vec<String> {
    let mut marked = Vec::new();
    for (bit, which) in (1..=5).map(|nth| (1 << nth, ordinal(nth))).chain([(LAST, "last".to_owned())]) {
        let name = |day: &u16| format!("the {which} {}", WEEKDAYS[usize::from((day + 6) % 7)]);
        marked.extend(field.get_set_values(bit).iter().map(name));
    }
    marked
}

fn named(values: &[u16], name: &dyn Fn(u16) -> String) -> String {
    list(&values.iter().map(|value| name(*value)).collect::<Vec<_>>())
}

fn ordinal(number: u16) -> String {
    let ending = match (number % 10, number / 10) {
        (_, 1) => "th",
        (1, _) => "st",
        (2, _) => "nd",
        (3, _) => "rd",
        _ => "th",
    };
    format!("{number}{ending}")
}
