//! `peaclaw-status.txt`, which stands in for a screen. It is written only when it would change.

use std::fs;

use super::actions::output_of;
use super::boot_partition::BootPartition;
use super::{Device, FileError, save};
use crate::types::{redact, text};

const FILE: &str = "peaclaw-status.txt";
const PROBLEMS: &str = "problems";
const CHECK_WIFI: &str = "Check wifi_name, wifi_password and wifi_country. A Pi 3 B or Zero 2 W needs 2.4 GHz. If the \
                          router allows only WPA3, have it allow WPA2 too";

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
    let status = redact::scrub_known(&format!("How peaclaw was doing when it last looked\n\n{problems}{lines}"));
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
    let has = |link: &str| device.path("sys/class/net").join(link).exists();
    let remedy = match (device.runtime("wifi.conf").exists(), has("wlan0")) {
        (false, _) => "Fill in wifi_name and wifi_password in peaclaw.txt".to_owned(),
        (true, true) => CHECK_WIFI.to_owned(),
        (true, false) => {
            missing_firmware(&output_of(&["sh", "-c", "dmesg | grep -F brcm/ | tail -n 40"]).unwrap_or_default())
        }
    };
    Some(format!("there is no network. {remedy}{}", if has("eth0") { ". Or plug in a cable" } else { "" }))
}

/// From the kernel's lines about the radio. The driver first tries names with the board's in them, which may well fail.
fn missing_firmware(log: &str) -> String {
    let failures = log.lines().filter(|line| line.contains("failed")).flat_map(str::split_whitespace);
    let mut files = failures.filter_map(|word| word.strip_prefix("brcm/")?.split_once('.'));
    let Some((chip, _)) = files.find(|(_, ending)| matches!(*ending, "bin" | "txt")) else {
        return "This board's Wi-Fi chip did not start. Switch the power off and on".to_owned();
    };
    // Raspberry Pi's name for it, which `image/root/usr/lib/peaclaw/firmware` knows too.
    let chip = chip.replace("43430b0", "43436");
    format!(
        "This board's Wi-Fi chip needs firmware that Debian does not have. Get {chip}.bin, {chip}.txt and any \
         {chip}.clm_blob from https://github.com/RPi-Distro/firmware-nonfree and put them beside this file"
    )
}

/// Where the network finds the device. IPv6 addresses are left out, since they change by themselves.
pub fn whereabouts(device: &Device) -> Option<String> {
    let (name, all) = (fs::read_to_string(device.runtime("hostname")).ok()?, output_of(&["hostname", "-I"]).ok()?);
    let address = all.split_whitespace().find(|address| !address.contains(':'))?;
    let is_named = ["run/systemd/resolved.conf.d/local-name.conf", "run/avahi-daemon/pid"]
        .iter()
        .any(|sign| device.path(sign).exists());
    let local = if is_named { format!(", and answers to {name}.local") } else { String::new() };
    Some(format!("This device is called {name} on your network. It has the address {address}{local}."))
}
