//! File access by directory handle. Commands can change a folder while it is in use, so no path is ever checked first
//! and opened later.

mod exact;
mod folders;
mod stream;
mod tree;
mod walk;
mod watch;

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat, openat2};
use nix::sys::stat::{Mode, fstat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::unistd::{Gid, Uid, UnlinkatFlags, fchown, geteuid, setfsgid, setfsuid, unlinkat};

use crate::host::disk;
use crate::types::locked;
use crate::types::text;
pub use exact::{OWNERS_ACCESS, Spot, TreePath};
pub use folders::Folders;
pub use tree::kind;
use walk::{Entry, Last};
pub use watch::TreeWatch;

/// How many names are looked through for another spelling of one.
const MOST_SPELLINGS: usize = 5000;
/// Without `O_NONBLOCK`, a planted FIFO would hang the reader.
const READ: OFlag = OFlag::O_RDONLY.union(OFlag::O_NONBLOCK).union(OFlag::O_NOCTTY).union(OFlag::O_CLOEXEC);
const FOLDER: OFlag = OFlag::O_RDONLY.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);

/// One name for every draft, so that power cuts leave at most one in a folder.
const DRAFT: &str = ".peaclaw-draft";
/// Guards the draft's name, and keeps two edits of one file from losing each other's change.
static WRITING: Mutex<()> = Mutex::new(());

/// A folder, and nothing outside it. Paths are relative to it, or absolute and within it.
pub struct Workspace {
    root: OwnedFd,
    path: PathBuf,
    /// Whether links that stay inside are followed.
    follows_links: bool,
}

impl Workspace {
    /// Creates the folder if it is missing.
    pub fn open(path: &Path) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        Self::existing(path)
    }

    pub fn existing(path: &Path) -> io::Result<Self> {
        Ok(Self { root: open(path, FOLDER, Mode::empty())?, path: fs::canonicalize(path)?, follows_links: true })
    }

    /// A folder inside this one, made if it is missing. No link is followed, on the way to it or within it.
    pub fn subfolder(&self, path: &str) -> io::Result<Self> {
        let outer = Self { follows_links: false, ..self.try_clone()? };
        let Entry { folder, .. } = outer.walk(&format!("{path}/."), Last::Create)?;
        Ok(Self { root: folder, path: self.path.join(path), follows_links: false })
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { root: self.root.try_clone()?, path: self.path.clone(), follows_links: self.follows_links })
    }

    /// Opens a regular file for reading.
    pub fn file(&self, path: &str) -> io::Result<File> {
        let links =
            if self.follows_links { ResolveFlag::RESOLVE_NO_MAGICLINKS } else { ResolveFlag::RESOLVE_NO_SYMLINKS };
        match openat2(&self.root, path, OpenHow::new().flags(READ).resolve(ResolveFlag::RESOLVE_BENEATH | links)) {
            Ok(file) => regular(file),
            Err(Errno::ENOENT) => Err(Errno::ENOENT.into()),
            // The walk needs no `openat2`, takes absolute paths that stay inside, and explains its refusals.
            Err(_) => self.walk(path, Last::Follow)?.open(),
        }
    }

    /// The file's first `cap` bytes, decoded.
    pub fn read_text(&self, path: &str, cap: usize) -> io::Result<String> {
        // An empty buffer would be filled 32 bytes at a time.
        let mut bytes = Vec::with_capacity(cap.min(4096));
        self.file(path)?.take(cap as u64).read_to_end(&mut bytes)?;
        let mut text = text::decode(&bytes);
        text.truncate(text.floor_char_boundary(cap));
        Ok(text)
    }

    /// `names`, and then those at the top that differ from one only in case, which Windows and macOS let pass.
    pub fn spellings(&self, names: &[&str]) -> impl Iterator<Item = String> {
        let listed = std::iter::once_with(|| self.list("", MOST_SPELLINGS).unwrap_or_default()).flatten();
        let differs = |other: &String| names.iter().any(|name| other != name && other.eq_ignore_ascii_case(name));
        names.iter().map(|name| (*name).to_owned()).chain(listed.filter(differs))
    }

    /// Whether this is a regular file that can be read.
    pub fn exists(&self, path: &str) -> bool {
        self.file(path).is_ok()
    }

    /// The first `cap` names in a folder, sorted. Those of folders end in a slash.
    pub fn list(&self, path: &str, cap: usize) -> io::Result<Vec<String>> {
        let path = Path::new(".").join(path);
        let entry = self.walk(&format!("{}/.", path.display()), Last::Follow)?;
        let mut folder = nix::dir::Dir::openat(&entry.folder, ".", FOLDER, Mode::empty())?;
        let names = folder.iter().flatten().filter_map(|entry| {
            let name = entry.file_name().to_string_lossy();
            let slash = if entry.file_type() == Some(nix::dir::Type::Directory) { "/" } else { "" };
            (name != "." && name != "..").then(|| format!("{name}{slash}"))
        });
        let mut names: Vec<String> = names.take(cap).collect();
        names.sort();
        Ok(names)
    }

    /// Replaces or creates a file, and its folders. Whatever happens, the old or the new content survives whole.
    pub fn write(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        let _writing = locked(&WRITING);
        self.replace(&self.walk(path, Last::Create)?, bytes)
    }

    /// Like `write`, with content made from the file's present one and no other write in between.
    pub fn update(&self, path: &str, change: &dyn Fn(File) -> io::Result<Vec<u8>>) -> io::Result<()> {
        let _writing = locked(&WRITING);
        let entry = self.walk(path, Last::Follow)?;
        self.replace(&entry, &change(entry.open()?)?)
    }

    /// Adds lines to a text file, made if it is missing. One of more than `cap` bytes is refused, and left as it is.
    pub fn append(&self, path: &str, lines: &str, cap: usize) -> io::Result<()> {
        let _writing = locked(&WRITING);
        let (entry, mut bytes) = (self.walk(path, Last::Create)?, Vec::new());
        match entry.open() {
            Ok(file) => drop(file.take(cap as u64 + 1).read_to_end(&mut bytes)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        if bytes.len() > cap {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        // UTF-8 after UTF-16 would be readable as neither.
        if text::is_utf16(&bytes) {
            bytes = text::decode(&bytes).into_bytes();
        }
        if bytes.last().is_some_and(|last| *last != b'\n') {
            bytes.push(b'\n');
        }
        bytes.extend(lines.as_bytes());
        self.replace(&entry, &bytes)
    }

    /// Removes a file, or a link and not its target.
    pub fn remove(&self, path: &str) -> io::Result<()> {
        let entry = self.walk(path, Last::Keep)?;
        unlinkat(&entry.folder, entry.name.as_os_str(), UnlinkatFlags::NoRemoveDir)?;
        disk::sync(&entry.folder)
    }

    /// While the guard lives, a thread of root's has only the access of this folder's owner, as commands do.
    pub fn act_as_owner(&self) -> Option<Demoted> {
        const NOBODY: u32 = 65534;
        if !geteuid().is_root() {
            return None;
        }
        let (uid, gid) = fstat(&self.root).map_or((0, 0), |root| (root.st_uid, root.st_gid));
        let ordinary = |id| if id == 0 { NOBODY } else { id };
        Some(Demoted { gid: setfsgid(Gid::from_raw(ordinary(gid))), uid: setfsuid(Uid::from_raw(ordinary(uid))) })
    }

    fn replace(&self, entry: &Entry, bytes: &[u8]) -> io::Result<()> {
        let mode = match entry.open() {
            Ok(old) => Some(old.metadata()?.mode() & 0o777),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        disk::replace_in(&entry.folder, DRAFT.as_ref(), &entry.name, 0o666, &mut |draft| {
            if let Some(mode) = mode {
                // A FAT drive has no modes to keep, and says so with an error.
                draft.set_permissions(Permissions::from_mode(mode)).ok();
            }
            self.hand_over(draft);
            draft.write_all(bytes)
        })
    }

    /// Commands never run as root, so what root makes here goes to the folder's owner, where the drive has owners.
    fn hand_over(&self, made: &dyn AsFd) {
        if geteuid().is_root()
            && let Ok(root) = fstat(&self.root)
        {
            fchown(made, Some(Uid::from_raw(root.st_uid)), Some(Gid::from_raw(root.st_gid))).ok();
        }
    }
}

/// Holds the ids to go back to.
pub struct Demoted {
    uid: Uid,
    gid: Gid,
}

impl Drop for Demoted {
    fn drop(&mut self) {
        setfsuid(self.uid);
        setfsgid(self.gid);
    }
}

impl Entry {
    fn open(&self) -> io::Result<File> {
        regular(openat(&self.folder, self.name.as_os_str(), READ | OFlag::O_NOFOLLOW, Mode::empty())?)
    }
}

fn regular(file: OwnedFd) -> io::Result<File> {
    let file = File::from(file);
    let kind = file.metadata()?.file_type();
    if kind.is_dir() {
        Err(Errno::EISDIR.into())
    } else if !kind.is_file() || fstatfs(&file)?.filesystem_type() == PROC_SUPER_MAGIC {
        // Under /proc, this process would be reading its own memory and environment.
        Err(io::Error::other("it is not a regular file"))
    } else {
        Ok(file)
    }
}

#[cfg(test)]
mod tests;
