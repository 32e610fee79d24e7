//! What a command leaves behind, processes and temporary files, and getting rid of it.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;

use crate::sandbox::plan::User;

const PREFIX: &str = "command-";

/// Kills and reaps every descendant. Each one that dies hands its children to us, the subreaper.
pub fn end_tree(keeper: Pid) {
    // The dead are reaped only at the end: their ids cannot be reused meanwhile, and a fork bomb gets no room back.
    let mut seen = Vec::new();
    let mut living = vec![keeper];
    while !living.is_empty() {
        seen.extend_from_slice(&living);
        living.retain(|child| kill(*child, Signal::SIGKILL).is_ok());
        for child in living {
            let _ = waitid(Id::Pid(child), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
        }
        living = children();
        living.retain(|child| !seen.contains(child));
    }
    while !matches!(waitpid(None, Some(WaitPidFlag::WNOHANG)), Ok(WaitStatus::StillAlive) | Err(Errno::ECHILD)) {}
}

fn children() -> Vec<Pid> {
    let parse = |text: &str| text.parse().ok().map(Pid::from_raw);
    if let Ok(list) = fs::read_to_string("/proc/thread-self/children") {
        return list.split(' ').filter_map(parse).collect();
    }
    // A kernel built without that file. Only a child can be waited for.
    let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | WaitPidFlag::WNOHANG;
    let everyone = fs::read_dir("/proc").into_iter().flatten().flatten();
    everyone
        .filter_map(|entry| parse(entry.file_name().to_str()?))
        .filter(|pid| waitid(Id::Pid(*pid), peek) != Err(Errno::ECHILD))
        .collect()
}

/// This supervisor's name within `parent`. What dead supervisors left there, after a power cut say, is removed first.
pub fn claim(parent: &Path, remove: &dyn Fn(&Path)) -> PathBuf {
    let own = Pid::this();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let owner = entry.file_name().to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse().ok());
        if owner.map(Pid::from_raw).is_some_and(|pid| pid == own || kill(pid, None) == Err(Errno::ESRCH)) {
            remove(&entry.path());
        }
    }
    parent.join(format!("{PREFIX}{own}"))
}

/// The command's temporary folder, removed when dropped. On a full disk there is none, and the command runs anyway.
pub struct Scratch(Option<PathBuf>);

impl Scratch {
    pub fn create(parent: &Path, user: Option<&User>) -> Scratch {
        let path = claim(parent, &remove_folder);
        let made = DirBuilder::new().mode(0o700).create(&path);
        let owned = made.and_then(|()| user.map_or(Ok(()), |user| lchown(&path, Some(user.uid), Some(user.gid))));
        Scratch(owned.ok().map(|()| path))
    }

    pub fn path(&self) -> Option<&Path> {
        self.0.as_deref()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(path) = &self.0 {
            remove_folder(path);
        }
    }
}

/// Whatever resists is tried again by the next command's supervisor.
fn remove_folder(path: &Path) {
    // Root is never stopped by a mode, and so never changes one in a folder that a command has had.
    if fs::remove_dir_all(path).is_err() && !nix::unistd::geteuid().is_root() {
        open_up(path);
        let _ = fs::remove_dir_all(path);
    }
}

/// Some tools leave read-only folders.
fn open_up(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            open_up(&entry.path());
        }
    }
}
