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

/// Holds `BEGUN` while a backup is unpacked, and then its name or `FAILED`.
const PROGRESS: &str = "restore";
const BEGUN: &str = "begun";
const FAILED: &str = "failed";
const SETTINGS: &str = "etc/peaclaw/peaclaw.toml";
/// For a drive to show itself after the power has come on.
const SECONDS_FOR_A_DRIVE: u32 = 15;

/// Returns the settings that a backup brought. A card that has a bot or a page is in use, and is left alone.
pub fn restore(device: &Device, passphrase: Option<&str>) -> Result<Option<Document>, ProvisionError> {
    let settings = || Document::parse(&fs::read_to_string(device.path(SETTINGS)).unwrap_or_default());
    let (before, progress) = (settings(), fs::read_to_string(device.state(PROGRESS)).ok());
    let lacks = |section: &str| before.as_ref().is_some_and(|document| document.under(section).next().is_none());
    let mut ways_in = SERVICES.iter().map(|service| service.name).chain(["telegram", "gateway"]);
    // Settings are restored first, so a card that lost power meanwhile only seems to be in use.
    let is_new = progress.as_deref() == Some(BEGUN) || ways_in.all(lacks);
    let note = |progress: &str| save(&device.state(PROGRESS), progress, 0o600);
    let take = |folder: &Path, name: &str, passphrase| {
        note(BEGUN)?;
        let outcome = unpack(device, folder, name, passphrase);
        note(if outcome.is_ok() { name } else { FAILED })?;
        outcome.map(|()| settings())
    };

    let entries = fs::read_dir(device.boot()).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let on_card = names.filter(|name| name.starts_with("peaclaw") && name.ends_with(".age")).max();
    match (on_card, passphrase, progress.as_deref()) {
        (Some(name), _, Some(done)) if done == name => Ok(None),
        (Some(name), ..) if !is_new => Err(ProvisionError::CardInUse(name)),
        (Some(name), None, _) => Err(ProvisionError::NoPassphrase(name)),
        (Some(name), Some(passphrase), _) => take(&device.boot(), &name, passphrase),
        (None, Some(passphrase), None | Some(BEGUN | FAILED)) if is_new => match newest_on_a_drive(device) {
            Some((name, folder)) => take(&folder.path(), &name, passphrase),
            None => Ok(progress.map_or(Ok(()), |_| note(FAILED)).map(|()| None)?),
        },
        // It is said once, since a drive stays plugged in.
        (None, _, Some(FAILED)) if !is_new => {
            note("")?;
            Err(ProvisionError::CardInUse("the backup".to_owned()))
        }
        (None, ..) => Ok(None),
    }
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

fn unpack(device: &Device, folder: &Path, name: &str, passphrase: &str) -> Result<(), ProvisionError> {
    let file = File::open(folder.join(name)).map_err(about(name.as_ref()))?;
    // A process of its own, since it gives up root. A drive's folder has no path there.
    let mut command = Command::new("/proc/self/exe");
    command.arg("--config").arg(device.path(SETTINGS)).args(["backup", "restore", "--force", "--settings"]);
    command.arg("/proc/self/fd/0").env(PASSPHRASE_VARIABLE, passphrase).stdin(file);
    let output = command.output().map_err(about(name.as_ref()))?;
    if !output.status.success() {
        let said = text::line(&String::from_utf8_lossy(&output.stderr).replace("/proc/self/fd/0", "it"), 300);
        return Err(ProvisionError::NotRestored { backup: name.to_owned(), said });
    }
    Ok(())
}
