//! Knowing that nothing under a folder has changed, without a look at each file.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::stat::{Mode, SFlag, fstatat};

use super::tree::{MAX_DEPTH, kind, visible_name};
use super::{FOLDER, Workspace};

/// Nothing waits on it, so it wakes nobody. It does not hear what another computer does to a network drive.
pub struct TreeWatch(Inotify);

impl Workspace {
    /// Watches the top of the workspace, and what `each_file` finds under these names there. It fails where there is a
    /// link, whose target could change unheard.
    pub fn watch(&self, names: &[&str]) -> io::Result<TreeWatch> {
        let watch = TreeWatch(Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?);
        watch.add(self.root.as_fd())?;
        for name in names {
            match fstatat(&self.root, *name, AtFlags::AT_SYMLINK_NOFOLLOW).map(|status| kind(&status)) {
                Ok(SFlag::S_IFREG) | Err(Errno::ENOENT) => {}
                _ => watch.add_tree(self.root.as_fd(), name, 0)?,
            }
        }
        Ok(watch)
    }
}

impl TreeWatch {
    /// Once it has said no, it is of no further use.
    pub fn is_unchanged(&self) -> bool {
        matches!(self.0.read_events(), Err(Errno::EAGAIN))
    }

    fn add(&self, folder: BorrowedFd) -> nix::Result<()> {
        use AddWatchFlags as On;
        let changes = On::IN_MODIFY | On::IN_ATTRIB | On::IN_CREATE | On::IN_DELETE | On::IN_MOVE;
        self.0.add_watch(format!("/proc/self/fd/{}", folder.as_raw_fd()).as_str(), changes).map(drop)
    }

    fn add_tree(&self, parent: BorrowedFd, name: &str, depth: usize) -> io::Result<()> {
        let mut folder = Dir::openat(parent, name, FOLDER | OFlag::O_NOFOLLOW, Mode::empty())?;
        let handle = folder.as_fd().try_clone_to_owned()?;
        self.add(handle.as_fd())?;
        for entry in folder.iter() {
            let entry = entry?;
            let Some(name) = visible_name(&entry) else { continue };
            match entry.file_type() {
                Some(Type::Directory) if depth < MAX_DEPTH => self.add_tree(handle.as_fd(), name, depth + 1)?,
                Some(Type::Symlink) | None => return Err(io::ErrorKind::Unsupported.into()),
                Some(_) => {}
            }
        }
        Ok(())
    }
}
