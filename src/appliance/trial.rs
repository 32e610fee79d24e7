//! The record of an update from its installation until the owner has heard how it ended.

use std::fmt;
use std::fs;

use serde::{Deserialize, Serialize};

use super::bundle::Release;
use super::packages::{self, Package};
use super::slots::{Slot, Slots};
use super::{Device, FileError, UpdateError, about, save};

const RECORD: &str = "update.json";

/// The old version reads what the new one wrote here, so fields may be added but never changed.
#[derive(Serialize, Deserialize)]
struct Update {
    version: String,
    /// A kit has none.
    slot: Option<Slot>,
    fault: Option<String>,
}

impl Update {
    fn read(device: &Device) -> Option<Update> {
        serde_json::from_str(&fs::read_to_string(device.state(RECORD)).ok()?).ok()
    }

    fn write(&self, device: &Device) -> Result<(), FileError> {
        save(&device.state(RECORD), &serde_json::to_string(self).unwrap_or_default(), 0o600)
    }
}

pub enum Ending {
    Kept { version: String },
    Undone { version: String, running: String, fault: Option<String> },
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Ending::Kept { version } => write!(out, "Updated to version {version}."),
            Ending::Undone { version, running, fault } => write!(
                out,
                "Version {version} failed its trial, so I went back to {running}. The cause: {}.",
                fault.as_deref().unwrap_or("it did not start, or the power was cut").trim_end_matches('.')
            ),
        }
    }
}

pub(super) fn begin(device: &Device, version: &str, slot: Option<Slot>) -> Result<(), FileError> {
    Update { version: version.to_owned(), slot, fault: None }.write(device)
}

pub fn keep_trial(device: &Device) -> Result<(), UpdateError> {
    if device.is_kit() {
        return Ok(Package::OnTrial.promote(device, Package::Kept)?);
    }
    Ok(Slots::open(device)?.keep_running()?)
}

/// Leaves the cause for the old version to pass on.
pub fn fail_trial(device: &Device, fault: &str) -> Result<(), FileError> {
    Update::read(device).map_or(Ok(()), |update| Update { fault: Some(fault.to_owned()), ..update }.write(device))
}

/// How the last update ended, if it has and the owner does not know yet.
pub fn update_ending(device: &Device) -> Option<Ending> {
    let Update { version, slot, fault } = Update::read(device)?;
    let running = Release::read(device).ok()?.version;
    let is_kept = match slot {
        Some(slot) => Slots::open(device).ok().filter(|slots| !slots.on_trial())?.running == slot,
        None if packages::on_trial(device) => return None,
        None => running == version,
    };
    Some(if is_kept { Ending::Kept { version } } else { Ending::Undone { version, running, fault } })
}

pub fn forget_update(device: &Device) -> Result<(), FileError> {
    let path = device.state(RECORD);
    fs::remove_file(&path).map_err(about(&path))
}
