//! Restoring to a new card a backup that is on its boot partition, or on a USB drive.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::answers::Answers;
use super::drives::{self, Drive, DriveFolder, Purpose};
use super::{Device, ProvisionError, about, save, settings};
use crate::config::Document;
use crate::config::channels::SERVICES;
use crate::maintenance::backup::{Backup, PASSPHRASE_VARIABLE};
use crate::types::text;

/// Holds one of the three words below, or the name of the backup that was restored.
const PROGRESS: &str = "restore";
const BEGUN: &str = "begun";
const FAILED: &str = "failed";
const IN_USE: &str = "in use";
const SETTINGS: &str = "etc/peaclaw/peaclaw.toml";
/// For a drive to show itself after the power has come on.
const SECONDS_FOR_A_DRIVE: u32 = 15;

/// A card that has ever had a bot or a page is in use, and is left alone.
pub fn restore(device: &Device, passphrase: Option<&str>) -> Result<(), ProvisionError> {
    let (path, progress) = (device.path(SETTINGS), fs::read_to_string(device.state(PROGRESS)).ok());
    let note = |progress: &str| save(&device.state(PROGRESS), progress, 0o600);
    // Settings are restored first, and a bot must not start without its data.
    if progress.as_deref() == Some(BEGUN) {
        fs::remove_file(&path).ok();
        note(FAILED)?;
    }
    let settings = fs::read_to_string(&path).unwrap_or_default();
    let was_new = matches!(progress.as_deref(), None | Some(BEGUN | FAILED));
    let is_new = was_new && Document::parse(&settings).is_some_and(|settings| !has_way_in(&settings));
    if was_new && !is_new {
        note(IN_USE)?;
    }
    let take = |folder: &Path, name: &str, passphrase| {
        note(BEGUN)?;
        let outcome = unpack(device, folder, name, passphrase);
        if outcome.is_err() {
            save(&path, &settings, 0o640)?;
        }
        note(if outcome.is_ok() { name } else { FAILED })?;
        outcome
    };

    let entries = fs::read_dir(device.boot()).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    match (names.filter(|name| is_backup(name)).max(), passphrase) {
        (Some(name), _) if progress.as_ref() == Some(&name) => Ok(()),
        (Some(name), _) if !is_new => Err(ProvisionError::CardInUse(name)),
        (Some(name), None) => Err(ProvisionError::NoPassphrase(name)),
        (Some(name), Some(passphrase)) => take(&device.boot(), &name, passphrase),
        (None, Some(passphrase)) if is_new => {
            newest_on_a_drive(device).map_or(Ok(()), |(name, folder)| take(&folder.path(), &name, passphrase))
        }
        // It is said once, since a drive stays plugged in.
        (None, _) if !is_new && progress.as_deref() == Some(FAILED) => {
            Err(ProvisionError::CardInUse("the backup".to_owned()))
        }
        (None, _) => Ok(()),
    }
}

/// On a restored card, the answers that would give its settings. Nobody has typed them there.
pub fn answers_brought(device: &Device) -> Answers {
    let is_restored = fs::read_to_string(device.state(PROGRESS)).is_ok_and(|progress| is_backup(&progress));
    let text = fs::read_to_string(device.path(SETTINGS)).ok().filter(|_| is_restored);
    text.and_then(|text| Document::parse(&text)).as_ref().map(settings::answers_behind).unwrap_or_default()
}

fn is_backup(name: &str) -> bool {
    name.starts_with("peaclaw") && name.ends_with(".age")
}

fn has_way_in(settings: &Document) -> bool {
    let mut sections = SERVICES.iter().map(|service| service.name).chain(["telegram", "gateway"]);
    sections.any(|section| settings.under(section).next().is_some())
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
