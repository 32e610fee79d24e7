//! What this host can enforce, found by asking the kernel, and the report that says so.

use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::{fmt, fs, io};

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use super::Role;
use super::plan::Delegation;
use crate::config::Settings;
use crate::host::sys;

/// Older ABIs let a command truncate any file of its user.
const LANDLOCK_FLOOR: u8 = 3;
const LANDLOCK_PORTS: u8 = 4;
const LANDLOCK_DEVICES: u8 = 5;
const LANDLOCK_SIGNALS: u8 = 6;
const LANDLOCK_UNIX_SOCKETS: u8 = 9;

/// Each mechanism, or why it cannot be had.
#[derive(Clone)]
pub struct Abilities {
    pub landlock: Result<u8, NoLandlock>,
    pub namespaces: Result<(), NoNamespaces>,
    pub seccomp: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum NoLandlock {
    #[error("Landlock ABI {0} is too old (it takes Linux 6.2)")]
    TooOld(u8),
    #[error("Landlock is switched off (add landlock to the kernel's lsm= list)")]
    Off,
    #[error("the kernel was built without Landlock")]
    Absent,
    #[error("Landlock is refused ({})", .0.desc())]
    Refused(Errno),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum NoNamespaces {
    #[error("the trial ended with {0}")]
    Silent(ExitStatus),
    /// What the trial's process printed.
    #[error("{0}")]
    Explained(String),
}

/// Why no command can be confined, and what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("the kernel has no seccomp filters. Use Linux 5.12 or later, built with them")]
    NoSeccomp,
    #[error(
        "{0}, and namespaces are unavailable ({1}). Boot a kernel with Landlock, or allow unprivileged user namespaces \
         (sysctl user.max_user_namespaces, or the container's or unit's settings)"
    )]
    NoMechanism(NoLandlock, NoNamespaces),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Whether commands are confined. If not, they are refused.
    pub enforced: bool,
    /// The mechanisms in force, or the reason and the remedy if there are none.
    pub method: String,
    /// What they leave open on this host.
    pub gaps: Vec<String>,
}

impl Abilities {
    /// Takes a few milliseconds, for one short-lived process. An error says nothing about the host: try again later.
    pub fn find() -> io::Result<Abilities> {
        let landlock = match sys::landlock_abi() {
            Ok(abi @ LANDLOCK_FLOOR..) => Ok(abi),
            Ok(abi) => Err(NoLandlock::TooOld(abi)),
            Err(Errno::EOPNOTSUPP) => Err(NoLandlock::Off),
            Err(Errno::ENOSYS) => Err(NoLandlock::Absent),
            Err(errno) => Err(NoLandlock::Refused(errno)),
        };
        let trial = Role::Trial.command().stdin(Stdio::null()).output()?;
        let namespaces = match String::from_utf8_lossy(&trial.stderr).trim() {
            _ if trial.status.success() => Ok(()),
            "" => Err(NoNamespaces::Silent(trial.status)),
            reason => Err(NoNamespaces::Explained(reason.to_owned())),
        };
        let seccomp = fs::read_to_string("/proc/self/status")?.contains("\nSeccomp_filters:");
        Ok(Abilities { landlock, namespaces, seccomp })
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        match (self.landlock.clone(), self.namespaces.clone()) {
            _ if !self.seccomp => Some(Obstacle::NoSeccomp),
            (Err(landlock), Err(namespaces)) => Some(Obstacle::NoMechanism(landlock, namespaces)),
            _ => None,
        }
    }

    /// Whether commands get the proxy. On the host's network it can be bypassed, so there the owner has to ask for it.
    pub fn proxy(&self, settings: &Settings) -> bool {
        self.namespaces.is_ok()
            || settings.exec.sandbox.shared_network && self.landlock.as_ref().is_ok_and(|abi| *abi >= LANDLOCK_PORTS)
    }

    pub fn report(&self, settings: &Settings, cgroup: Option<&Delegation>, same_user: bool) -> Report {
        if let Some(obstacle) = self.obstacle() {
            return Report::refusing(&obstacle);
        }
        let abi = self.landlock.clone().unwrap_or(0);
        let method = match (abi, &self.namespaces) {
            (0, _) => "namespaces and seccomp".to_owned(),
            (_, Ok(())) => format!("Landlock ABI {abi}, namespaces and seccomp"),
            (_, Err(_)) => format!("Landlock ABI {abi} and seccomp"),
        };
        let (shared, grants) = (self.namespaces.is_err(), &settings.exec.sandbox);
        let folders = !grants.readable.is_empty() || !grants.writable.is_empty();
        let limits = cgroup.map_or((false, false, false), |cgroup| (cgroup.memory, cgroup.pids, cgroup.cpu));
        let gaps = [
            (shared && same_user && abi < LANDLOCK_SIGNALS, "commands can signal the gateway (Linux 6.12 closes this)"),
            (shared && same_user, "commands can change the modes and times of the gateway's files"),
            (shared, "commands see the host's file names and processes, and share /dev/shm"),
            (shared, "an owner's commands can read and change family members' own notes"),
            (shared && abi < LANDLOCK_DEVICES, "ioctl on devices is not restricted"),
            (shared && !self.proxy(settings), "commands have no network, since that takes namespaces"),
            (shared && self.proxy(settings), "commands can pass the proxy by, to any host that listens on its port"),
            (!shared && folders && abi < LANDLOCK_UNIX_SOCKETS, "sockets in folders granted for reading can be used"),
            (!limits.0, "memory is limited for each process, not each command (no memory cgroup)"),
            (!limits.2 && grants.cpu_percent.is_some(), "max_cpu_percent has no effect (no cpu cgroup)"),
            (!limits.1 && (shared || !same_user), "the process limit is approximate (no pids cgroup)"),
        ];
        let gaps = gaps.into_iter().filter(|(open, _)| *open).map(|(_, gap)| gap.to_owned()).collect();
        Report { enforced: true, method, gaps }
    }
}

impl Report {
    pub(super) fn refusing(reason: &dyn fmt::Display) -> Report {
        Report { enforced: false, method: reason.to_string(), gaps: Vec::new() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.enforced, self.gaps.is_empty()) {
            (false, _) => write!(f, "none, so commands are refused: {}", self.method),
            (true, true) => f.write_str(&self.method),
            (true, false) => write!(f, "{}; but {}", self.method, self.gaps.join("; ")),
        }
    }
}

/// Takes over the gateway's cgroup if it may be written and nobody else is in it, as under systemd's `Delegate=`.
/// A cgroup cannot both hold processes and share out resources, so the gateway moves into a leaf first.
pub fn take_cgroup() -> Option<Delegation> {
    const LEAF: &str = "gateway";
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = membership.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let mount = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
    let mut path: PathBuf = mount.into_iter().find(|mount| mount.join("cgroup.procs").exists())?.join(own);
    if fs::read_to_string(path.join("cgroup.procs")).ok()?.trim() != std::process::id().to_string() {
        return None;
    }
    if path.ends_with(LEAF) {
        path.pop();
    } else {
        fs::create_dir_all(path.join(LEAF)).ok()?;
    }
    nix::unistd::access(&path.join("cgroup.procs"), nix::unistd::AccessFlags::W_OK).ok()?;
    fs::write(path.join(LEAF).join("cgroup.procs"), "0").ok()?;
    let enable = |controller: &str| fs::write(path.join("cgroup.subtree_control"), controller).is_ok();
    Some(Delegation { memory: enable("+memory"), pids: enable("+pids"), cpu: enable("+cpu"), path })
}
