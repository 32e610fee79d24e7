//! Resolving a path one name at a time, so that the kernel never follows a link or a `..` for us.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, readlinkat};
use nix::sys::stat::{Mode, mkdirat};

use super::{FOLDER, Workspace};
use crate::host::disk;

/// Bounds open descriptors, and ends loops of links.
const MAX_STEPS: usize = 128;

/// A name in an open folder. It need not exist, and is `.` for the folder itself.
pub struct Entry {
    pub folder: OwnedFd,
    pub name: OsString,
}

/// What to do about a path's last name.
#[derive(Clone, Copy, PartialEq)]
pub enum Last {
    /// Follow it if it is a link.
    Follow,
    /// Follow it, and make the folders on the way to it.
    Create,
    /// Take it as it is.
    Keep,
}

impl Workspace {
    pub(super) fn walk(&self, path: &str, last: Last) -> io::Result<Entry> {
        let mut folder = self.root.try_clone()?;
        let mut parents = Vec::new();
        let mut ahead = self.names(Path::new(path))?;
        for _ in 0..MAX_STEPS {
            let Some(name) = ahead.pop() else { return Ok(Entry { folder, name: ".".into() }) };
            if name == ".." {
                folder = parents.pop().ok_or_else(outside)?;
            } else if name == "." || name.is_empty() {
                continue;
            } else if ahead.is_empty() && last == Last::Keep {
                return Ok(Entry { folder, name });
            } else if let Ok(target) = readlinkat(&folder, name.as_os_str()) {
                if !self.follows_links {
                    return Err(io::Error::new(io::ErrorKind::PermissionDenied, "links are not followed here"));
                }
                if Path::new(&target).is_absolute() {
                    parents.clear();
                    folder = self.root.try_clone()?;
                }
                ahead.extend(self.names(Path::new(&target))?);
            } else if ahead.is_empty() {
                return Ok(Entry { folder, name });
            } else {
                let made = last == Last::Create
                    && match mkdirat(&folder, name.as_os_str(), Mode::from_bits_truncate(0o777)) {
                        Err(Errno::EEXIST) => false,
                        other => other.map(|()| true)?,
                    };
                let inner = openat(&folder, name.as_os_str(), FOLDER | OFlag::O_NOFOLLOW, Mode::empty())?;
                if made {
                    self.hand_over(&inner);
                    disk::sync(&folder)?;
                }
                parents.push(std::mem::replace(&mut folder, inner));
            }
        }
        Err(io::Error::other("the path is too deep, or its links form a loop"))
    }

    /// The names in a path, last first. Those of an absolute path start from this folder.
    pub(super) fn names(&self, path: &Path) -> io::Result<Vec<OsString>> {
        let bytes = path.as_os_str().as_bytes();
        let mut names = Vec::new();
        // `Path` drops these endings, which say that the last name is a folder.
        if bytes.ends_with(b"/") || bytes.ends_with(b"/.") {
            names.push(".".into());
        }
        let path = if path.is_absolute() { path.strip_prefix(&self.path).map_err(|_| outside())? } else { path };
        names.extend(path.iter().rev().map(OsString::from));
        Ok(names)
    }
}

fn outside() -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, "it is outside the workspace")
}
