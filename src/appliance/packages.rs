//! What a kit has in place of slots: packages, whose names say how far an update has come.
//! `image/kit/root/usr/lib/peaclaw/kit/try` installs the next one, and the kept one again unless the trial keeps it.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::{Device, FileError, about};
use crate::host::disk;

#[derive(Clone, Copy)]
pub enum Package {
    /// Not yet known to be whole.
    Arriving,
    Next,
    OnTrial,
    Kept,
}

impl Package {
    pub fn path(self, device: &Device) -> PathBuf {
        device.state(match self {
            Package::Arriving => "arriving.deb",
            Package::Next => "next.deb",
            Package::OnTrial => "trial.deb",
            Package::Kept => "kept.deb",
        })
    }

    pub fn promote(self, device: &Device, to: Package) -> Result<(), FileError> {
        let path = self.path(device);
        let rename = || -> io::Result<()> {
            fs::rename(&path, to.path(device))?;
            disk::sync(&File::open(device.state("."))?)
        };
        rename().map_err(about(&path))
    }
}

pub fn on_trial(device: &Device) -> bool {
    Package::Next.path(device).exists() || Package::OnTrial.path(device).exists()
}
