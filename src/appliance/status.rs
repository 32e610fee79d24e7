//! `peaclaw-status.txt`, which stands in for a screen. It is written only when it would change.

use std::fs;

use super::boot_partition::BootPartition;
use super::{Device, FileError, save};
use crate::types::{redact, text};

const FILE: &str = "peaclaw-status.txt";
const PROBLEMS: &str = "problems";

/// Keeps what was wrong with the owner's files, for every report of this start.
pub(super) fn note_problems(device: &Device, problems: &[String]) -> Result<(), FileError> {
    let line = |problem: &String| format!("PROBLEM: {}.\n", text::line(problem, 600).trim_end_matches('.'));
    let problems = problems.iter().map(line).collect::<String>().replace("?.\n", "?\n");
    save(&device.runtime(PROBLEMS), &problems, 0o600)?;
    // The full report follows in a few minutes, but the owner may pull the card before then.
    let shown = BootPartition::of(device).read(FILE).unwrap_or_default();
    let is_current = if problems.is_empty() { !shown.contains("PROBLEM: ") } else { shown.contains(&problems) };
    if is_current { Ok(()) } else { write_status(device, &[]) }
}

pub fn write_status(device: &Device, lines: &[String]) -> Result<(), FileError> {
    let problems = fs::read_to_string(device.runtime(PROBLEMS)).unwrap_or_default();
    let lines: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let status = redact::scrub_known(&format!("How peaclaw's last start went\n\n{problems}{lines}"));
    let boot = BootPartition::of(device);
    if boot.read(FILE).is_ok_and(|old| old == status) {
        return Ok(());
    }
    boot.write(FILE, &status.replace('\n', "\r\n"))
}

/// Why there is no network, if there is none.
pub fn network_fault(device: &Device) -> Option<String> {
    let routes = fs::read_to_string(device.path("proc/net/route")).ok()?;
    if routes.lines().any(|route| route.split_whitespace().nth(1) == Some("00000000")) {
        return None;
    }
    let remedy = match (device.runtime("wifi.conf").exists(), device.path("sys/class/net/wlan0").exists()) {
        (false, _) => "Plug in a cable, or fill in wifi_name and wifi_password in peaclaw.txt",
        (true, true) => "Check wifi_name, wifi_password and wifi_country. A Pi 3 B or Zero 2 W needs 2.4 GHz",
        (true, false) => "This board's Wi-Fi chip did not start, so use a cable",
    };
    Some(format!("there is no network. {remedy}"))
}
