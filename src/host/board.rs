//! How the machine is doing. A reading that it does not offer is left out.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use nix::sys::statvfs::{FsFlags, statvfs};
use serde::{Deserialize, Serialize};

use crate::types::UnixMs;

const MB: u64 = 1_000_000;
/// Below this, the store's next commits or the next download will fail.
const LITTLE_ROOM: u64 = 16 * MB;
/// Where a Pi starts to slow itself down.
const HOT_CELSIUS: i32 = 80;
/// 2026-01-01. A clock that is earlier was never set.
pub const EARLIEST: UnixMs = UnixMs(1_767_225_600_000);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Board {
    uptime_seconds: Option<u64>,
    memory: Option<Room>,
    /// This process's share of it.
    resident_bytes: Option<u64>,
    disk: Option<Room>,
    read_only: bool,
    celsius: Option<i32>,
    power: Option<Power>,
    /// Unknown where time is not kept by systemd-timesyncd: the unit's `ProtectClock` bars asking the kernel.
    clock_set: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Room {
    pub free_bytes: u64,
    pub total_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Power {
    Good,
    Dipped,
    Low,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    DiskFull,
    DiskReadOnly,
    Hot,
    Undervoltage,
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DiskFull => {
                "The disk is almost or completely full. Ask me which files are biggest, and what to delete."
            }
            Self::DiskReadOnly => {
                "The disk has become read-only, so nothing can be saved. Restart the device, and replace the card if \
                 it happens again."
            }
            Self::Hot => "The board is overheating and will slow down. Give it more air or a heat sink.",
            Self::Undervoltage => {
                "The supply voltage has been too low, which can damage the card. Use a stronger power supply or a \
                 shorter cable."
            }
        })
    }
}

impl Board {
    pub fn read(state_dir: &Path) -> Self {
        Self::read_below(Path::new("/"), UnixMs::now()).with_disk(state_dir)
    }

    /// Only those two, which are cheap enough to read at every turn.
    pub fn read_disk_and_clock(state_dir: &Path) -> Self {
        Self { clock_set: clock_set(Path::new("/"), UnixMs::now()), ..Self::default() }.with_disk(state_dir)
    }

    fn with_disk(mut self, state_dir: &Path) -> Self {
        if let Ok(disk) = statvfs(state_dir) {
            let bytes = |blocks| wide(blocks).saturating_mul(wide(disk.fragment_size()));
            self.disk = Some(Room { free_bytes: bytes(disk.blocks_available()), total_bytes: bytes(disk.blocks()) });
            self.read_only = disk.flags().contains(FsFlags::ST_RDONLY);
        }
        self
    }

    /// `root` holds `proc`, `sys` and `run`.
    fn read_below(root: &Path, now: UnixMs) -> Self {
        let meminfo = text(root, "proc/meminfo");
        let memory = kilobytes(&meminfo, "MemAvailable:").zip(kilobytes(&meminfo, "MemTotal:"));
        let alarm = entries(root, "sys/class/hwmon").find(|sensor| text(sensor, "name") == "rpi_volt");
        // The firmware's node is named after the bus, which differs between boards.
        let mut firmware = entries(root, "sys/bus/platform/drivers/raspberrypi-firmware");
        let throttled = firmware.find_map(|node| u32::from_str_radix(&text(&node, "get_throttled"), 16).ok());
        Self {
            uptime_seconds: text(root, "proc/uptime").split('.').next().and_then(|seconds| seconds.parse().ok()),
            memory: memory.map(|(free_bytes, total_bytes)| Room { free_bytes, total_bytes }),
            resident_bytes: kilobytes(&text(root, "proc/self/status"), "VmRSS:"),
            celsius: celsius(&text(root, "sys/class/thermal/thermal_zone0/temp")),
            power: power(&alarm.map(|sensor| text(&sensor, "in0_lcrit_alarm")).unwrap_or_default(), throttled),
            clock_set: clock_set(root, now),
            ..Self::default()
        }
    }

    /// Some file systems report no size at all.
    pub fn disk(&self) -> Option<Room> {
        self.disk.filter(|disk| disk.total_bytes > 0)
    }

    pub fn clock_is_from_the_network(&self) -> bool {
        self.clock_set == Some(true)
    }

    /// For `/status`.
    pub fn lines(&self) -> Vec<String> {
        let ours = self.resident_bytes.map(|bytes| format!(", peaclaw uses {}", size(bytes))).unwrap_or_default();
        let power = self.power.map(|power| match power {
            Power::Good => "Power: good",
            Power::Dipped => "Power: undervoltage since the last boot",
            Power::Low => "Power: undervoltage now",
        });
        let clock = match self.clock_set {
            Some(true) => "Clock: set from the network",
            Some(false) => "Clock: not set yet",
            None => "Clock: as the host keeps it",
        };
        let lines = [
            self.uptime_seconds.map(|seconds| format!("Host uptime: {}", span(seconds))),
            self.memory.map(|memory| format!("Memory: {memory}{ours}")),
            self.disk.map(|disk| format!("Disk: {disk}{}", if self.read_only { ", read-only" } else { "" })),
            self.celsius.map(|celsius| format!("Temperature: {celsius} °C")),
            power.map(str::to_owned),
            Some(clock.to_owned()),
        ];
        lines.into_iter().flatten().collect()
    }

    /// What the owner should hear about unasked.
    pub fn troubles(&self) -> Vec<Trouble> {
        let full = self.disk().is_some_and(|disk| disk.free_bytes < LITTLE_ROOM);
        let checks = [
            (Trouble::DiskReadOnly, self.read_only),
            (Trouble::DiskFull, full && !self.read_only),
            (Trouble::Hot, self.celsius.is_some_and(|celsius| celsius >= HOT_CELSIUS)),
            (Trouble::Undervoltage, self.power.is_some_and(|power| power != Power::Good)),
        ];
        checks.into_iter().filter_map(|(trouble, present)| present.then_some(trouble)).collect()
    }
}

impl fmt::Display for Room {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} free of {}", size(self.free_bytes), size(self.total_bytes))
    }
}

/// The C types are narrower on 32-bit boards.
fn wide(number: impl Into<u64>) -> u64 {
    number.into()
}

fn clock_set(root: &Path, now: UnixMs) -> Option<bool> {
    let timesync = root.join("run/systemd/timesync");
    if now < EARLIEST { Some(false) } else { timesync.exists().then(|| timesync.join("synchronized").exists()) }
}

fn text(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap_or_default().trim().to_owned()
}

fn entries(root: &Path, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(root.join(folder)).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The bytes on a line such as `MemTotal:  428000 kB`.
fn kilobytes(table: &str, label: &str) -> Option<u64> {
    let rest = table.lines().find_map(|line| line.strip_prefix(label))?;
    rest.trim_end_matches("kB").trim().parse::<u64>().ok()?.checked_mul(1024)
}

fn celsius(millidegrees: &str) -> Option<i32> {
    millidegrees.parse::<i32>().ok().map(|millidegrees| millidegrees / 1000)
}

/// From the sensor's alarm and the firmware's flags, whichever the kernel has.
fn power(alarm: &str, throttled: Option<u32>) -> Option<Power> {
    const LOW_NOW: u32 = 1;
    const LOW_SINCE_BOOT: u32 = 1 << 16;
    match (alarm, throttled.unwrap_or(0)) {
        ("", _) if throttled.is_none() => None,
        (alarm, flags) if alarm == "1" || flags & LOW_NOW != 0 => Some(Power::Low),
        (_, flags) if flags & LOW_SINCE_BOOT != 0 => Some(Power::Dipped),
        _ => Some(Power::Good),
    }
}

fn size(bytes: u64) -> String {
    let (unit, name) = if bytes >= 1000 * MB { (1000 * MB, "GB") } else { (MB, "MB") };
    match bytes / (unit / 10) {
        tenths @ ..100 => format!("{}.{} {name}", tenths / 10, tenths % 10),
        tenths => format!("{} {name}", tenths / 10),
    }
}

fn span(seconds: u64) -> String {
    match (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60) {
        (0, 0, minutes) => format!("{minutes} min"),
        (0, hours, minutes) => format!("{hours} h {minutes} min"),
        (days, hours, _) => format!("{days} d {hours} h"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn board(now: UnixMs, files: &[(&str, &str)]) -> Board {
        let root = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        Board::read_below(root.path(), now)
    }

    #[test]
    fn a_hot_pi_on_a_weak_supply() {
        let board = board(
            EARLIEST,
            &[
                ("proc/uptime", "183600.52 700000.10\n"),
                ("proc/meminfo", "MemTotal:  428000 kB\nMemFree:  9000 kB\nMemAvailable:  300000 kB\n"),
                ("proc/self/status", "Name:\tpeaclaw\nVmRSS:\t    3100 kB\n"),
                ("sys/class/thermal/thermal_zone0/temp", "82300\n"),
                ("sys/class/hwmon/hwmon0/name", "cpu_thermal\n"),
                ("sys/class/hwmon/hwmon1/name", "rpi_volt\n"),
                ("sys/class/hwmon/hwmon1/in0_lcrit_alarm", "1\n"),
                ("run/systemd/timesync/synchronized", ""),
            ],
        );
        let lines = "Host uptime: 2 d 3 h\nMemory: 307 MB free of 438 MB, peaclaw uses 3.1 MB\nTemperature: 82 °C\n\
                     Power: undervoltage now\nClock: set from the network";
        assert_eq!(board.lines().join("\n"), lines);
        assert_eq!(board.troubles(), [Trouble::Hot, Trouble::Undervoltage]);
    }

    #[test]
    fn the_firmware_remembers_a_dip() {
        let node = "sys/bus/platform/drivers/raspberrypi-firmware/soc:firmware/get_throttled";
        for (flags, power) in [("0\n", Power::Good), ("20000\n", Power::Good), ("50000\n", Power::Dipped)] {
            assert_eq!(board(EARLIEST, &[(node, flags)]).power, Some(power));
        }
    }

    #[test]
    fn missing_and_garbled_readings_are_left_out() {
        let garbled = [("proc/meminfo", "MemTotal: é"), ("sys/class/thermal/thermal_zone0/temp", "warm")];
        assert_eq!(board(EARLIEST, &garbled), Board::default());
        assert_eq!(Board::default().troubles(), []);
    }

    #[test]
    fn a_clock_is_unset_until_time_sync_says_otherwise() {
        assert_eq!(board(UnixMs(0), &[]).clock_set, Some(false));
        assert_eq!(board(EARLIEST, &[("run/systemd/timesync/other", "")]).clock_set, Some(false));
    }

    #[test]
    fn a_full_or_read_only_disk_is_trouble() {
        let mut board = Board::read(&std::env::temp_dir());
        assert!(board.disk.is_some() && board.memory.is_some() && !board.read_only, "{board:?}");
        board = Board { disk: Some(Room { free_bytes: MB, total_bytes: 8000 * MB }), ..Board::default() };
        assert_eq!(board.troubles(), [Trouble::DiskFull]);
        board.read_only = true;
        assert_eq!(board.troubles(), [Trouble::DiskReadOnly]);
        assert_eq!(board.lines()[0], "Disk: 1.0 MB free of 8.0 GB, read-only");
    }
}
