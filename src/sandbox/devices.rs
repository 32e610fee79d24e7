//! Which of the machine's devices a command gets.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::config::Settings;
use crate::host::hardware;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Devices {
    /// For a guest.
    None,
    /// Those that `devices` names.
    #[default]
    Listed,
    /// Those, and the kinds in `exec.hardware`. Only for an owner's own command.
    Owners,
}

pub struct Device {
    /// Where programs look for it.
    pub path: PathBuf,
    /// Where it is for the gateway.
    pub node: PathBuf,
}

impl Devices {
    pub(super) fn find(self, settings: &Settings) -> Vec<Device> {
        let mut paths = if self == Self::None { Vec::new() } else { settings.exec.sandbox.devices.clone() };
        if self == Self::Owners {
            settings.exec.hardware.iter().for_each(|kind| paths.extend(kind.devices()));
        }
        paths.into_iter().map(|path| Device { node: hardware::node(&path), path }).collect()
    }
}

impl Device {
    /// The group that may open it, unless that is root's.
    pub fn group(&self) -> Option<u32> {
        self.node.metadata().ok().map(|node| node.gid()).filter(|gid| *gid != 0)
    }
}
