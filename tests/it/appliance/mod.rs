//! The boot file and the updater, on a folder that stands in for a device. `just image-test` has the real one.

mod boot_file;
mod update;

use std::fs;
use std::path::PathBuf;

use crate::support::Rig;

/// A rig whose commands see the folder `device` as the top of the image's file tree.
fn device() -> Rig {
    let rig = Rig::new();
    let top = rig.path("device");
    fs::create_dir_all(top.join("boot")).unwrap();
    rig.with_env("PEACLAW_DEVICE_ROOT", top.to_str().unwrap())
}

fn path(rig: &Rig, name: &str) -> PathBuf {
    rig.path("device").join(name)
}

fn put(rig: &Rig, name: &str, contents: impl AsRef<[u8]>) {
    let path = path(rig, name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

/// Empty if the file is not there.
fn get(rig: &Rig, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(path(rig, name)).unwrap_or_default()).into_owned()
}
