//! The boot file and the updater, on a folder that stands in for a device. `just image-test` has the real one.

mod actions;
mod boot_file;
mod drives;
mod network;
mod restore;
mod update;

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::support::Rig;

/// A rig whose commands see the folder `device` as the top of the image's file tree.
fn device() -> Rig {
    let rig = Rig::new();
    let top = rig.path("device");
    fs::create_dir_all(top.join("boot")).unwrap();
    rig.with_env("PEACLAW_DEVICE_ROOT", top.to_str().unwrap())
}

/// Runs `service` for each connection, as a socket unit does.
fn listen(rig: &Rig, socket: &str, mut service: Command) {
    fs::create_dir_all(path(rig, "run")).unwrap();
    let listener = UnixListener::bind(path(rig, socket)).unwrap();
    fs::set_permissions(path(rig, socket), fs::Permissions::from_mode(0o666)).unwrap();
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let socket = OwnedFd::from(socket.unwrap());
            service.stdin(socket.try_clone().unwrap()).stdout(socket).stderr(Stdio::null()).status().unwrap();
            service.stdin(Stdio::null()).stdout(Stdio::null());
        }
    });
}

fn stand_in(rig: &Rig, program: &str, script: &str) {
    put(rig, &format!("bin/{program}"), format!("#!/bin/sh\ncd \"$PEACLAW_DEVICE_ROOT\"\n{script}\n"));
    fs::set_permissions(path(rig, &format!("bin/{program}")), fs::Permissions::from_mode(0o755)).unwrap();
}

fn with_stand_ins<'a>(rig: &Rig, command: &'a mut Command) -> &'a mut Command {
    let top = path(rig, "");
    command.env("PEACLAW_DEVICE_ROOT", &top).env("PATH", format!("{}bin:/usr/bin:/bin", top.display()))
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
