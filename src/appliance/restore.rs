//! Restoring a backup that the owner has put on the boot partition of a new card.

use std::fs;
use std::process::{Command, Stdio};

use super::{Device, ProvisionError, about, save};
use crate::config::Document;
use crate::config::channels::SERVICES;
use crate::maintenance::backup::PASSPHRASE_VARIABLE;
use crate::types::text;

/// Holds `PENDING` from the moment that a backup is found on a new card, and then the name of the restored file.
const PROGRESS: &str = "restore";
const PENDING: &str = "pending";

/// A card that had a bot before the backup was put on it is in use, and is left alone.
pub fn restore(device: &Device, passphrase: Option<&str>) -> Result<(), ProvisionError> {
    let entries = fs::read_dir(device.boot()).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let Some(name) = names.filter(|name| name.starts_with("peaclaw") && name.ends_with(".age")).max() else {
        return Ok(());
    };
    let (settings, progress) = (device.path("etc/peaclaw/peaclaw.toml"), device.state(PROGRESS));
    let document = Document::parse(&fs::read_to_string(&settings).unwrap_or_default());
    let mut chat_apps = SERVICES.iter().map(|service| service.name).chain(["telegram"]);
    let is_new = document.is_some_and(|document| chat_apps.all(|name| document.under(name).next().is_none()));
    match fs::read_to_string(&progress).ok().as_deref() {
        Some(done) if done == name => return Ok(()),
        Some(PENDING) => {}
        None if is_new => save(&progress, PENDING, 0o600)?,
        _ => return Err(ProvisionError::CardInUse(name)),
    }
    let passphrase = passphrase.ok_or_else(|| ProvisionError::NoPassphrase(name.clone()))?;
    // A process of its own, since it gives up root.
    let mut command = Command::new("/proc/self/exe");
    command.arg("--config").arg(settings).args(["backup", "restore", "--force", "--settings"]);
    command.arg(device.boot().join(&name)).env(PASSPHRASE_VARIABLE, passphrase).stdin(Stdio::null());
    let output = command.output().map_err(about(name.as_ref()))?;
    if !output.status.success() {
        let said = text::line(&String::from_utf8_lossy(&output.stderr), 300);
        return Err(ProvisionError::NotRestored { backup: name, said });
    }
    Ok(save(&progress, &name, 0o600)?)
}
