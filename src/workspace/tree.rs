//! Visiting the files under a folder, and telling when one has changed.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::dir::{Dir, Entry};
use nix::fcntl::{AtFlags, OFlag};
use nix::sys::stat::{FileStat, Mode, SFlag, fstat, fstatat};

use super::walk::Last;
use super::{FOLDER, Workspace};
use crate::types::UnixMs;

pub(super) const MAX_DEPTH: usize = 16;

type Visit<'a> = &'a mut dyn FnMut(&str, &FileStat);

impl Workspace {
    /// Visits `path` if it is a file, or else the files under it, in no order. It passes over hidden names, links to
    /// folders, and links that `file` would refuse.
    pub fn each_file(&self, path: &str, visit: Visit) -> io::Result<()> {
        let entry = self.walk(path, Last::Follow)?;
        let status = fstatat(&entry.folder, entry.name.as_os_str(), AtFlags::AT_SYMLINK_NOFOLLOW)?;
        if kind(&status) == SFlag::S_IFREG {
            visit(path, &status);
            return Ok(());
        }
        let folder = Dir::openat(&entry.folder, entry.name.as_os_str(), FOLDER | OFlag::O_NOFOLLOW, Mode::empty())?;
        self.each_in(folder, &if path.is_empty() { String::new() } else { format!("{path}/") }, 0, visit)
    }

    /// Changes when a file does, even if a program puts its modification time back. A file that changed within the
    /// last tick of the file system's clock could change again unseen, so its stamp is one that will not recur.
    pub fn stamp(status: &FileStat, now: UnixMs) -> [u64; 5] {
        let (seconds, nanoseconds) = (status.st_ctime as u64, status.st_ctime_nsec as u64);
        let tick_ms = if status.st_mtime_nsec == 0 { 2000 } else { 20 };
        let age_ms = (now.0 as u64).abs_diff(seconds.wrapping_mul(1000).wrapping_add(nanoseconds / 1_000_000));
        let unsettled = if age_ms <= tick_ms { getrandom::u64().unwrap_or(age_ms) } else { 0 };
        let modified = (status.st_mtime as u64) << 30 | status.st_mtime_nsec as u64;
        [status.st_size as u64, modified, seconds, nanoseconds, unsettled]
    }

    fn each_in(&self, mut folder: Dir, prefix: &str, depth: usize, visit: Visit) -> io::Result<()> {
        let handle = folder.as_fd().try_clone_to_owned()?;
        let mut path = prefix.to_owned();
        for entry in folder.iter() {
            let entry = entry?;
            let Some(name) = visible_name(&entry) else { continue };
            path.truncate(prefix.len());
            path.push_str(name);
            let Some(status) = self.status(handle.as_fd(), name, &path) else { continue };
            if kind(&status) == SFlag::S_IFREG {
                visit(&path, &status);
            } else if depth < MAX_DEPTH
                && let Ok(inner) = Dir::openat(&handle, name, FOLDER | OFlag::O_NOFOLLOW, Mode::empty())
            {
                self.each_in(inner, &format!("{path}/"), depth + 1, visit)?;
            }
        }
        Ok(())
    }

    fn status(&self, folder: BorrowedFd, name: &str, path: &str) -> Option<FileStat> {
        let status = fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW).ok()?;
        if kind(&status) == SFlag::S_IFLNK { fstat(self.file(path).ok()?).ok() } else { Some(status) }
    }
}

pub(super) fn visible_name(entry: &Entry) -> Option<&str> {
    entry.file_name().to_str().ok().filter(|name| !name.starts_with('.'))
}

pub fn kind(status: &FileStat) -> SFlag {
    SFlag::from_bits_truncate(status.st_mode) & SFlag::S_IFMT
}
