//! The keys of `[exec]` that widen the sandbox or set its limits.

use std::num::NonZeroU32;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::slice;

use super::Settings;
use super::paths::passes_through;
use super::reader::{Table, ValueError};

#[derive(Clone, Debug, PartialEq)]
pub struct Sandbox {
    /// Folders, files and devices that commands get besides their own.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub devices: Vec<PathBuf>,
    /// Where namespaces are forbidden, offer the proxy on the host's network, where it can be bypassed.
    pub shared_network: bool,
    /// For each command. By default, half of what is installed.
    pub memory_mb: Option<u32>,
    pub processes: u32,
    pub file_mb: u32,
    /// Of one core.
    pub cpu_percent: Option<u32>,
}

impl Sandbox {
    pub(super) fn read(table: &mut Table) -> Self {
        let mut limit = |key| table.get(key).map(NonZeroU32::get);
        let sandbox = Self {
            memory_mb: limit("max_memory_mb"),
            processes: limit("max_processes").unwrap_or(256),
            file_mb: limit("max_file_mb").unwrap_or(4096),
            cpu_percent: limit("max_cpu_percent"),
            readable: table.list("readable"),
            writable: table.list("writable"),
            devices: table.list("devices"),
            shared_network: table.get("shared_network").unwrap_or(false),
        };
        table.file.add_writable(&sandbox.writable);
        sandbox
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Grant {
    Readable,
    Writable,
    Device,
}

impl Settings {
    /// Names the first grant that would undo the sandbox, as links and mounts stand now.
    pub fn check_grants(&self) -> Result<(), ValueError> {
        let Sandbox { readable, writable, devices, .. } = &self.exec.sandbox;
        let lists = [
            ("readable", readable, Grant::Readable),
            ("writable", writable, Grant::Writable),
            ("devices", devices, Grant::Device),
        ];
        for (key, paths, grant) in lists {
            for path in paths {
                if let Some(fault) = self.fault(path, grant) {
                    return Err(ValueError::Grant { key, path: path.clone(), fault });
                }
            }
        }
        Ok(())
    }

    pub(super) fn reading_fault(&self, path: &PathBuf) -> Option<String> {
        self.fault(path, Grant::Readable)
    }

    fn fault(&self, path: &PathBuf, grant: Grant) -> Option<String> {
        let holds = |inner: &Path| passes_through(inner, slice::from_ref(path));
        let is_in = |outer: &Path| passes_through(path, &[outer.to_owned()]);
        let overlaps = |other: &str| holds(Path::new(other)) || is_in(Path::new(other));
        let others = self.others_folders();
        let mut private = self.private_paths.iter().chain([&self.state_dir]).chain(&others);
        if let Some(private) = private.find(|private| holds(private)) {
            return Some(format!("that would expose {}; grant a narrower folder", private.display()));
        }
        // A command could replace it with a link to anywhere.
        let is_writable = self.exec.sandbox.writable.iter().any(|outer| !std::ptr::eq(outer, path) && is_in(outer));
        let runs_unconfined = || {
            let programs = ["/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"];
            programs.into_iter().any(overlaps) || std::env::current_exe().is_ok_and(|program| holds(&program))
        };
        let is_disk = path.metadata().is_ok_and(|found| found.file_type().is_block_device());
        let fault = match grant {
            _ if is_in(&self.state_dir) => {
                "it is in the state directory, where commands have their own folders already"
            }
            _ if is_writable => "it is in a writable folder already",
            _ if others.iter().any(|folder| is_in(folder)) => "it is another agent's",
            _ if self.record.writable.iter().any(|outer| outer != path && is_in(outer)) => {
                "it is in a folder that an agent can write"
            }
            _ if overlaps("/proc") => "commands have their own /proc",
            Grant::Writable if overlaps("/sys/fs/cgroup") => "commands could lift their own limits",
            Grant::Writable if runs_unconfined() => "programs there run outside the sandbox",
            Grant::Device if !is_in(Path::new("/dev")) || holds(Path::new("/dev")) => "name one device in /dev",
            _ if is_disk => "a raw disk exposes every file on it; mount it and grant the folder",
            _ if holds(Path::new("/dev")) => "name single devices under `devices`",
            _ => return None,
        };
        Some(fault.into())
    }
}
