//! Time zones by name. A host with no database of them uses the packed copy, a quarter of the size of jiff's own.

use std::io::{BufRead, BufReader, Read};
use std::sync::Mutex;

use flate2::bufread::DeflateDecoder;
use jiff::tz::TimeZone;

use super::locked;

/// For each zone, a line of its name and length, then its TZif file. It is empty without the feature `zones`.
const PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/zones.deflate"));

/// Every run of a job looks its zone up.
static UNPACKED: Mutex<Vec<TimeZone>> = Mutex::new(Vec::new());

/// In any case, and with spaces for underscores.
pub fn named(name: &str) -> Option<TimeZone> {
    let name = name.replace(' ', "_");
    TimeZone::get(&name).ok().or_else(|| jiff::tz::db().is_definitively_empty().then(|| built_in(&name))?)
}

pub fn of_this_host() -> TimeZone {
    let by_variable = || named(std::env::var("TZ").ok()?.trim_start_matches(':'));
    TimeZone::try_system().ok().or_else(by_variable).unwrap_or(TimeZone::UTC)
}

pub fn none_are_known() -> bool {
    named("Europe/London").is_none()
}

fn built_in(wanted: &str) -> Option<TimeZone> {
    let mut unpacked = locked(&UNPACKED);
    if let Some(zone) = unpacked.iter().find(|zone| zone.iana_name().is_some_and(|n| n.eq_ignore_ascii_case(wanted))) {
        return Some(zone.clone());
    }
    let mut zones = BufReader::new(DeflateDecoder::new(PACKED));
    loop {
        let mut line = String::new();
        zones.read_line(&mut line).ok()?;
        let (name, length) = line.trim_end().split_once(' ')?;
        let mut file = vec![0; length.parse().ok()?];
        zones.read_exact(&mut file).ok()?;
        if name.eq_ignore_ascii_case(wanted) {
            return TimeZone::tzif(name, &file).ok().inspect(|zone| unpacked.push(zone.clone()));
        }
    }
}
