//! Restoring to a new card a backup that is on its boot partition, or on a USB drive.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::drives::{self, Drive, DriveFolder, Purpose};
use super::{Device, ProvisionError, about, save};
use crate::config::Document;
use crate::config::channels::SERVICES;
use crate::maintenance::backup::{Backup, PASSPHRASE_VARIABLE};
use crate::types::text;

/// Holds `PENDING` from the moment that a backup is found on a new card, and then the name of the restored file.
/// For a backup on a drive, its name follows `PENDING`.
const PROGRESS: &str = "restore";
const PENDING: &str = "pending";
const SETTINGS: &str = "etc/peaclaw/peaclaw.toml";
/// For a drive to show itself after the power has come on.
const SECONDS_FOR_A_DRIVE: u32 = 15;

/// A card that had a bot before the backup was put on it is in use, and is left alone.
pub fn restore(device: &Device, passphrase: Option<&str>) -> Result<(), ProvisionError> {
    let document = Document::parse(&fs::read_to_string(device.path(SETTINGS)).unwrap_or_default());
    let lacks = |section: &str| document.as_ref().is_some_and(|document| document.under(section).next().is_none());
    let is_new = SERVICES.iter().map(|service| service.name).chain(["telegram"]).all(lacks);
    let progress = fs::read_to_string(device.state(PROGRESS)).ok();

    let entries = fs::read_dir(device.boot()).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let Some(name) = names.filter(|name| name.starts_with("peaclaw") && name.ends_with(".age")).max() else {
        // A drive stays plugged in, so a card that is used through the page alone must not count as new.
        let from_drive = |words| from_drive(device, words, is_new && lacks("gateway"), progress.as_deref());
        return passphrase.map_or(Ok(()), from_drive);
    };
    match progress.as_deref() {
        Some(done) if done == name => return Ok(()),
        Some(begun) if begun.starts_with(PENDING) => {}
        None if is_new => save(&device.state(PROGRESS), PENDING, 0o600)?,
        _ => return Err(ProvisionError::CardInUse(name)),
    }
    let passphrase = passphrase.ok_or_else(|| ProvisionError::NoPassphrase(name.clone()))?;
    unpack(device, &device.boot(), name, passphrase)
}

/// Once a card is in use, only the very backup that it began with is tried again, and never one that it made itself.
fn from_drive(device: &Device, passphrase: &str, is_new: bool, progress: Option<&str>) -> Result<(), ProvisionError> {
    let begun = progress.and_then(|progress| progress.strip_prefix(PENDING));
    let is_wanted = begun.is_some() || is_new && progress.is_none();
    let Some((name, folder)) = is_wanted.then(|| newest_on_a_drive(device)).flatten() else { return Ok(()) };
    if !is_new && begun != Some(&name) {
        return Ok(save(&device.state(PROGRESS), "", 0o600)?);
    }
    save(&device.state(PROGRESS), &format!("{PENDING}{name}"), 0o600)?;
    unpack(device, &folder.path(), name, passphrase)
}

fn newest_on_a_drive(device: &Device) -> Option<(String, DriveFolder)> {
    let newest = |drive: &Drive| {
        let folder = drive.open(device, Purpose::Reading).ok()?;
        Some((Backup::names_in(&folder.path()).ok()?.pop_last()?, folder))
    };
    // Without udev no driver is loaded, so no drive will come.
    device.path("run/udev").metadata().ok()?;
    for _ in 0..SECONDS_FOR_A_DRIVE {
        let drives = Drive::all_in(&drives::listing().ok()?).unwrap_or_default();
        if drives.iter().any(Drive::has_known_format) {
            return drives.iter().filter_map(newest).max_by(|one, other| one.0.cmp(&other.0));
        }
        std::thread::sleep(Duration::from_secs(1));
    }
    None
}

fn unpack(device: &Device, folder: &Path, name: String, passphrase: &str) -> Result<(), ProvisionError> {
    let file = File::open(folder.join(&name)).map_err(about(name.as_ref()))?;
    // A process of its own, since it gives up root. A drive's folder has no path there.
    let mut command = Command::new("/proc/self/exe");
    command.arg("--config").arg(device.path(SETTINGS)).args(["backup", "restore", "--force", "--settings"]);
    command.arg("/proc/self/fd/0").env(PASSPHRASE_VARIABLE, passphrase).stdin(file);
    let output = command.output().map_err(about(name.as_ref()))?;
    if !output.status.success() {
        let said = text::line(&String::from_utf8_lossy(&output.stderr).replace("/proc/self/fd/0", "it"), 300);
        return Err(ProvisionError::NotRestored { backup: name, said });
    }
    Ok(save(&device.state(PROGRESS), &name, 0o600)?)
}
