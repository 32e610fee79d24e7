//! Visiting all that is under a folder, by handle and never through a link, since commands may be changing it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::dir::Dir;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat};
use nix::sys::stat::{Mode, SFlag, fstatat};

const DEEPEST: usize = 64;

pub enum Node {
    Folder,
    File(File),
    Link(PathBuf),
    Unreadable(io::Error),
}

/// Gets a path below the top, and says whether to enter it.
type Visit<'a> = &'a mut dyn FnMut(&Path, Node) -> io::Result<bool>;

/// Pipes, sockets and devices are passed over, and so is whatever vanishes meanwhile.
pub fn walk(top: &Path, visit: Visit) -> io::Result<()> {
    enter(&File::open(top)?, Path::new(""), visit)
}

fn enter(folder: &File, at: &Path, visit: Visit) -> io::Result<()> {
    for entry in Dir::from_fd(folder.try_clone()?.into())?.iter() {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        let path = at.join(name);
        let node = match open(folder, name) {
            Ok(Some(Node::File(inner))) if inner.metadata()?.is_dir() => {
                if !visit(&path, Node::Folder)? {
                    continue;
                } else if path.iter().count() < DEEPEST {
                    enter(&inner, &path, visit)?;
                    continue;
                }
                Node::Unreadable(io::Error::other("it is nested too deeply"))
            }
            Ok(Some(node)) => node,
            Err(error) if error.kind() != ErrorKind::NotFound => Node::Unreadable(error),
            _ => continue,
        };
        visit(&path, node)?;
    }
    Ok(())
}

/// A folder comes as a `File` too.
fn open(folder: &File, name: &OsStr) -> io::Result<Option<Node>> {
    let mode = fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)?.st_mode;
    let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    Ok(match SFlag::from_bits_truncate(mode) & SFlag::S_IFMT {
        SFlag::S_IFLNK => Some(Node::Link(readlinkat(folder, name)?.into())),
        SFlag::S_IFREG | SFlag::S_IFDIR => Some(Node::File(openat(folder, name, flags, Mode::empty())?.into())),
        _ => None,
    })
}
