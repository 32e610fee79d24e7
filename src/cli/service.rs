//! `peaclaw service install|uninstall`: does for a bare binary what the Debian package does.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::stat::{Mode, umask};
use nix::unistd::geteuid;

use super::{Failure, terminal};
use crate::host::disk;
use crate::host::hardware::SERVICES_NODES;

const UNIT_TEXT: &str = include_str!("../../systemd/peaclaw.service");
const ACTIONS_UNIT_TEXT: &str = include_str!("../../systemd/peaclaw-actions@.service");
const ACTIONS_SOCKET_TEXT: &str = include_str!("../../systemd/peaclaw-actions.socket");
const USERS_TEXT: &str = include_str!("../../systemd/peaclaw.sysusers");
const FOLDERS_TEXT: &str = include_str!("../../systemd/peaclaw.tmpfiles");
const DEVICE_RULES_TEXT: &str = include_str!("../../systemd/peaclaw.rules");

const NAME: &str = "peaclaw.service";
const PACKAGED_PROGRAM: &str = "/usr/bin/peaclaw";
const PACKAGED_UNIT: &str = "/usr/lib/systemd/system/peaclaw.service";
const PROGRAM: &str = "/usr/local/bin/peaclaw";
const UNIT: &str = "/etc/systemd/system/peaclaw.service";
const ACTIONS_UNIT: &str = "/etc/systemd/system/peaclaw-actions@.service";
const ACTIONS_SOCKET: &str = "/etc/systemd/system/peaclaw-actions.socket";
const USERS: &str = "/etc/sysusers.d/peaclaw.conf";
const FOLDERS: &str = "/etc/tmpfiles.d/peaclaw.conf";
const DEVICE_RULES: &str = "/etc/udev/rules.d/90-peaclaw.rules";
const SETTINGS: &str = "/etc/peaclaw/peaclaw.toml";

#[derive(clap::Args)]
pub struct Args {
    /// Work on the system in this folder, such as a mounted card, and start or stop nothing
    #[arg(long, global = true, value_name = "FOLDER", default_value = "/", hide_default_value = true)]
    root: PathBuf,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Copy this program to /usr/local/bin and run it as a service with its own user; run it again to upgrade
    Install,
    /// Stop and remove the service; the settings, the data and the program stay
    Uninstall,
}

pub fn run(Args { root, verb }: Args) -> Result<(), Failure> {
    let root = root.canonicalize().map_err(Failure::cannot("use", &root))?;
    let system = System { root };
    if !geteuid().is_root() {
        return Err("this changes the system, so run it with sudo".into());
    }
    if system.path(PACKAGED_UNIT).exists() {
        return Err("the package or the image manages the service here; use systemctl".into());
    }
    terminal::say(match verb {
        Verb::Install => system.install()?,
        Verb::Uninstall => system.uninstall()?,
    })
}

struct System {
    root: PathBuf,
}

impl System {
    fn install(&self) -> Result<&'static str, Failure> {
        // Finds out that there is no systemd before anything is written.
        self.tool("systemd-sysusers", &["--version"])?;
        // Whatever the caller's mask, the service's user must be able to get to the program.
        umask(Mode::S_IWGRP | Mode::S_IWOTH);
        let upgrade = self.path(UNIT).exists();
        let mut program = File::open("/proc/self/exe").map_err(|error| format!("cannot read this program: {error}"))?;
        self.put(PROGRAM, &mut program, 0o755)?;
        self.put(USERS, &mut USERS_TEXT.as_bytes(), 0o644)?;
        self.put(FOLDERS, &mut FOLDERS_TEXT.as_bytes(), 0o644)?;
        self.put(DEVICE_RULES, &mut DEVICE_RULES_TEXT.as_bytes(), 0o644)?;
        self.tool("systemd-sysusers", &["peaclaw.conf"])?;
        self.tool("systemd-tmpfiles", &["--create", "peaclaw.conf"])?;
        self.put(UNIT, &mut UNIT_TEXT.replace(PACKAGED_PROGRAM, PROGRAM).as_bytes(), 0o644)?;
        self.put(ACTIONS_UNIT, &mut ACTIONS_UNIT_TEXT.replace(PACKAGED_PROGRAM, PROGRAM).as_bytes(), 0o644)?;
        self.put(ACTIONS_SOCKET, &mut ACTIONS_SOCKET_TEXT.as_bytes(), 0o644)?;
        self.tool("systemctl", &["enable", NAME])?;

        if self.is_running() {
            // For the devices that are here already. A container has no udev.
            let announce = ["trigger", "--action=add", "-s", "video4linux", "-s", "gpio", "-s", "i2c-dev"];
            self.tool("udevadm", &["control", "--reload"]).and_then(|()| self.tool("udevadm", &announce)).ok();
            self.tool("systemctl", &["daemon-reload"])?;
        }
        if !self.path(SETTINGS).exists() {
            return Ok("Installed. Next: sudo peaclaw setup && sudo systemctl start peaclaw");
        }
        if !self.is_running() {
            return Ok("Installed. It starts at the next boot under systemd.");
        }
        self.tool("systemctl", &["restart", NAME])?;
        Ok(if upgrade { "Upgraded and restarted." } else { "Installed and started. Its log: journalctl -u peaclaw" })
    }

    fn uninstall(&self) -> Result<&'static str, Failure> {
        if !self.path(UNIT).exists() {
            return Ok("The service is not installed.");
        }
        if self.is_running() {
            self.tool("systemctl", &["stop", NAME])?;
        }
        self.tool("systemctl", &["disable", NAME])?;
        fs::remove_dir_all(self.path(SERVICES_NODES)).ok();
        for path in [USERS, FOLDERS, DEVICE_RULES, ACTIONS_UNIT, ACTIONS_SOCKET, UNIT].map(|path| self.path(path)) {
            match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(Failure::cannot("remove", &path)(error));
                }
                _ => {}
            }
        }
        if self.is_running() {
            self.tool("systemctl", &["daemon-reload"])?;
        }
        Ok("Removed the service. Kept /etc/peaclaw, /var/lib/peaclaw, their user and /usr/local/bin/peaclaw.")
    }

    fn path(&self, absolute: &str) -> PathBuf {
        self.root.join(absolute.trim_start_matches('/'))
    }

    fn is_host(&self) -> bool {
        self.root == Path::new("/")
    }

    fn is_running(&self) -> bool {
        self.is_host() && Path::new("/run/systemd/system").exists()
    }

    fn put(&self, path: &str, content: &mut dyn Read, mode: u32) -> Result<(), Failure> {
        let path = self.path(path);
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        let written = folder.and_then(|()| disk::replace(&path, mode, &mut |file| io::copy(content, file).map(drop)));
        written.map_err(Failure::cannot("write", &path))
    }

    /// Runs one of systemd's programs on this system.
    fn tool(&self, program: &str, arguments: &[&str]) -> Result<(), Failure> {
        let mut command = Command::new(program);
        if !self.is_host() {
            command.arg("--root").arg(&self.root);
        }
        let output = command.args(arguments).output().map_err(|error| {
            format!("cannot run {program}: {error}; without systemd, have your init system start `peaclaw run`")
        })?;
        if output.status.success() {
            return Ok(());
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        Err(format!("{program} {} failed: {}", arguments.join(" "), complaint.trim()).into())
    }
}
