//! What the image and the kit need from the program: the boot file, updates on trial, USB drives and root's actions.

mod actions;
mod answers;
mod boot_file;
mod boot_partition;
mod bundle;
mod drives;
mod error;
mod free_space;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/appliance.rs"]
pub mod fuzz;
mod imager;
mod install;
mod packages;
mod provision;
mod restore;
mod settings;
mod slots;
mod status;
mod submit;
mod trial;
mod wifi;

use std::fs;
use std::path::{Path, PathBuf};

use crate::host::disk::{FileError, about};
pub use actions::{Order, Runner, serve_actions};
pub use drives::{Drive, DriveError};
pub use error::{ActionError, ProvisionError, UpdateError};
pub use install::serve_install;
pub use provision::provision;
pub use status::{network_fault, whereabouts, write_status};
pub use submit::{Origin, describe_update, submit};
pub use trial::{fail_trial, forget_update, keep_trial, update_ending};

/// Only root reads this folder. It is on the data partition.
const STATE: &str = "var/lib/peaclaw-system";
/// What this start made of the answers, for the units that need them.
const RUNTIME: &str = "run/peaclaw-system";

/// The file tree of a device that runs the image or the kit. Its top is `/` except in tests.
#[derive(Clone)]
pub struct Device {
    top: PathBuf,
}

impl Device {
    pub fn new() -> Device {
        Device { top: std::env::var_os("PEACLAW_DEVICE_ROOT").map_or_else(|| "/".into(), PathBuf::from) }
    }

    fn path(&self, path: &str) -> PathBuf {
        self.top.join(path)
    }

    /// A kit is a guest on Raspberry Pi OS, which has its own name, network and boot partition.
    fn is_kit(&self) -> bool {
        self.path("usr/lib/peaclaw/kit").exists()
    }

    fn boot(&self) -> PathBuf {
        self.path(if self.is_kit() { "boot/firmware" } else { "boot" })
    }

    fn state(&self, name: &str) -> PathBuf {
        self.path(STATE).join(name)
    }

    fn runtime(&self, name: &str) -> PathBuf {
        self.path(RUNTIME).join(name)
    }
}

/// Replaces a file so that a power cut leaves the old or the new one. An equal file is left alone.
fn save(path: &Path, text: &str, mode: u32) -> Result<(), FileError> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let folder = fs::create_dir_all(path.parent().unwrap_or(path));
    folder.and_then(|()| crate::host::disk::write(path, mode, text.as_bytes())).map_err(about(path))
}
