//! Times, amounts and lists as a person would say them.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::UnixMs;

pub const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
#[rustfmt::skip]
pub const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November", "December",
];

const UNITS: [(u64, &str); 4] = [(86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second")];
/// A date that is further off than this has its year.
const MOST_OF_A_YEAR: Duration = Duration::from_secs(300 * 86_400);

impl UnixMs {
    /// Such as "tomorrow at 09:00" or "Friday 6 March at 14:05".
    pub fn in_words(self, now: Self, zone: &TimeZone) -> String {
        let (at, today) = (self.in_zone(zone), now.in_zone(zone).date());
        let day = match at.date() {
            day if day == today => "today".to_owned(),
            day if today.tomorrow().is_ok_and(|it| it == day) => "tomorrow".to_owned(),
            day if today.yesterday().is_ok_and(|it| it == day) => "yesterday".to_owned(),
            day => {
                let weekday = WEEKDAYS[usize::from(day.weekday().to_monday_zero_offset().unsigned_abs())];
                let year = if self.apart(now) > MOST_OF_A_YEAR { format!(" {}", day.year()) } else { String::new() };
                format!("{weekday} {} {}{year}", day.day(), MONTHS[usize::from(day.month().unsigned_abs()) - 1])
            }
        };
        format!("{day} at {:02}:{:02}", at.hour(), at.minute())
    }

    /// For what is still to come, which must not be given the time that the clock shows already.
    pub fn ahead_in_words(self, now: Self, zone: &TimeZone) -> String {
        if self.since(now) < Duration::from_secs(60) { "within a minute".to_owned() } else { self.in_words(now, zone) }
    }
}

/// Such as "1 hour and 30 minutes".
pub fn span(length: Duration) -> String {
    let (mut left, mut parts) = (length.as_secs(), Vec::new());
    for (seconds, unit) in UNITS {
        parts.extend((left >= seconds).then(|| count(left / seconds, unit)));
        left %= seconds;
    }
    if parts.is_empty() { count(0, "second") } else { list(&parts) }
}

/// In the largest unit of which there are two.
pub fn rough_span(seconds: u64) -> String {
    let (length, unit) = UNITS.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "second"));
    count(seconds / length, unit)
}

/// "1 day", "2 days".
pub fn count(number: u64, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// "a, b and c".
pub fn list(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).collect()).unwrap_or_default()
}
