//! The workspace exactly as it is on the disk: every name, hidden or not, in any encoding, and no link followed.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat, renameat};
use nix::sys::stat::{FchmodatFlags, FileStat, Mode, SFlag, fchmod, fchmodat, fstat, fstatat, mkdirat};
use nix::unistd::{Gid, Uid, UnlinkatFlags, fchownat, geteuid, symlinkat, unlinkat};
use rustix::fs::{StatxFlags, statx};
use serde::{Deserialize, Serialize};

use super::tree::kind;
use super::{DRAFT, FOLDER, READ, Workspace, regular, stream};
use crate::host::disk;
use crate::types::UnixMs;

const MAX_DEPTH: usize = 64;
/// A folder with more names is listed in several passes, so that memory does not follow its size.
const NAMES_AT_ONCE: usize = 8192;
const MOST_LINKS: usize = 40;
/// What a folder's owner needs to list and change it.
pub const OWNERS_ACCESS: u32 = 0o700;

/// A path from the top of the workspace. Its names are joined by NULs, so a folder sorts just before all that it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TreePath(#[serde(deserialize_with = "at_once")] Vec<u8>);

/// A `Vec` is read byte by byte, which shows in a scan of many files.
fn at_once<'de, D: serde::Deserializer<'de>>(source: D) -> Result<Vec<u8>, D::Error> {
    <&[u8]>::deserialize(source).map(<[u8]>::to_vec)
}

impl TreePath {
    pub fn of(path: &Path) -> Self {
        Self(path.iter().map(OsStr::as_bytes).collect::<Vec<_>>().join(&0))
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|byte| *byte == 0)
    }

    /// Whether `other` is this, or lies under it.
    pub fn holds(&self, other: &Self) -> bool {
        other.0.strip_prefix(self.0.as_slice()).is_some_and(|rest| rest.first().is_none_or(|next| *next == 0))
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0).replace('\0', "/"))
    }
}

/// A name in an open folder. It need not exist.
pub struct Spot<'a> {
    workspace: &'a Workspace,
    folder: BorrowedFd<'a>,
    name: &'a OsStr,
}

type Visit<'a> = &'a mut dyn FnMut(&TreePath, &FileStat, &Spot) -> io::Result<()>;

impl Workspace {
    /// Visits all that is `wanted`, in the order of its paths. A folder that has been shut to its owner is opened again,
    /// or a command could hide in it what it has done.
    pub fn survey(&self, wanted: &dyn Fn(&TreePath) -> bool, visit: Visit) -> io::Result<()> {
        let mode = fstat(&self.root)?.st_mode;
        if is_shut(mode) {
            fchmod(&self.root, Mode::from_bits_truncate(mode | OWNERS_ACCESS)).ok();
        }
        self.survey_in(Dir::openat(&self.root, ".", FOLDER, Mode::empty())?, &mut TreePath::default(), 0, wanted, visit)
    }

    fn survey_in(
        &self,
        mut folder: Dir,
        path: &mut TreePath,
        depth: usize,
        wanted: &dyn Fn(&TreePath) -> bool,
        visit: Visit,
    ) -> io::Result<()> {
        let (prefix, mut last) = (path.0.len(), Vec::new());
        loop {
            let (mut names, has_more) = names_after(&mut folder, &last)?;
            for name in &names {
                path.0.truncate(prefix);
                path.0.extend_from_slice(name);
                let spot = Spot { workspace: self, folder: folder.as_fd(), name: OsStr::from_bytes(name) };
                let Some(mut status) = wanted(path).then(|| spot.status()).transpose()?.flatten() else { continue };
                let is_folder = kind(&status) == SFlag::S_IFDIR;
                if is_folder && is_shut(status.st_mode) && spot.set_mode(status.st_mode | OWNERS_ACCESS).is_ok() {
                    status.st_mode |= OWNERS_ACCESS;
                }
                visit(path, &status, &spot)?;
                match (is_folder && depth < MAX_DEPTH).then(|| spot.enter()) {
                    None | Some(Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP | Errno::EACCES)) => {}
                    Some(inner) => {
                        path.0.push(0);
                        self.survey_in(Dir::from_fd(inner?)?, path, depth + 1, wanted, visit)?;
                    }
                }
            }
            match names.pop() {
                Some(name) if has_more => last = name,
                _ => return Ok(()),
            }
        }
    }

    /// Does something at `path`, after making the folders above it if `makes_folders`.
    pub fn at(
        &self,
        path: &TreePath,
        makes_folders: bool,
        act: &mut dyn FnMut(&Spot) -> io::Result<()>,
    ) -> io::Result<()> {
        if path.names().any(|name| matches!(name, b"" | b"." | b"..") || name.contains(&b'/')) {
            return Err(Errno::EINVAL.into());
        }
        let (mut names, mut folder) = (path.names().map(OsStr::from_bytes), self.root.try_clone()?);
        let last = names.next_back().unwrap_or_default();
        for name in names {
            let spot = Spot { workspace: self, folder: folder.as_fd(), name };
            if makes_folders && spot.status()?.is_none() {
                spot.make_folder()?;
            }
            folder = spot.enter()?;
        }
        act(&Spot { workspace: self, folder: folder.as_fd(), name: last })
    }

    /// Where `path` leads as the links stand now, and the links on the way. Only for knowing where to look.
    pub fn whereabouts(&self, path: &Path) -> Vec<TreePath> {
        let (mut here, mut passed) = (PathBuf::new(), Vec::new());
        let mut ahead = self.names(path).unwrap_or_default();
        while let Some(name) = ahead.pop().filter(|_| passed.len() < MOST_LINKS) {
            if name == ".." {
                here.pop();
            } else if name != "." {
                here.push(name);
                let Ok(target) = readlinkat(&self.root, &here).map(PathBuf::from) else { continue };
                passed.push(TreePath::of(&here));
                here = here.parent().filter(|_| target.is_relative()).map(Path::to_owned).unwrap_or_default();
                ahead.extend(self.names(&target).unwrap_or_default());
            }
        }
        passed.push(TreePath::of(&here));
        passed
    }

    /// The user that commands run as.
    pub fn commands_user(&self) -> io::Result<u32> {
        Ok(if geteuid().is_root() { fstat(&self.root)?.st_uid } else { geteuid().as_raw() })
    }

    /// Returns once all that was written to its drive is on it.
    pub fn sync_drive(&self) -> io::Result<()> {
        disk::sync_drive(&self.root)
    }
}

fn is_shut(folders_mode: u32) -> bool {
    folders_mode & 0o500 != 0o500
}

/// The first names that sort after `last`, and whether there are more. Our own drafts are left out.
fn names_after(folder: &mut Dir, last: &[u8]) -> io::Result<(Vec<Vec<u8>>, bool)> {
    let (mut names, mut bound) = (Vec::new(), None::<Vec<u8>>);
    for entry in folder.iter() {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        let is_ours = matches!(name, b"." | b"..") || name == DRAFT.as_bytes() || stream::is_draft(name);
        if !is_ours && name > last && bound.as_deref().is_none_or(|bound| name < bound) {
            names.push(name.to_vec());
        }
        if names.len() == 2 * NAMES_AT_ONCE {
            names.sort_unstable();
            names.truncate(NAMES_AT_ONCE + 1);
            bound = names.pop();
        }
    }
    names.sort_unstable();
    Ok((names, bound.is_some()))
}

impl Spot<'_> {
    pub fn status(&self) -> io::Result<Option<FileStat>> {
        match fstatat(self.folder, self.name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT | Errno::EACCES) => Ok(None),
            status => Ok(Some(status?)),
        }
    }

    /// When it was made, if its drive keeps that. No program can set it.
    pub fn birth(&self) -> Option<UnixMs> {
        let found = statx(self.folder, self.name, rustix::fs::AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BTIME).ok()?;
        let at =
            found.stx_btime.tv_sec.saturating_mul(1000).saturating_add((found.stx_btime.tv_nsec / 1_000_000).into());
        (found.stx_mask & StatxFlags::BTIME.bits() != 0 && at > 0).then_some(UnixMs(at))
    }

    pub fn file(&self) -> io::Result<File> {
        regular(openat(self.folder, self.name, READ | OFlag::O_NOFOLLOW, Mode::empty())?)
    }

    pub fn link_target(&self) -> io::Result<Vec<u8>> {
        Ok(readlinkat(self.folder, self.name)?.into_vec())
    }

    /// Takes the place of anything but a folder, whole or not at all.
    pub fn put_file(&self, mode: u32, fill: disk::Fill) -> io::Result<()> {
        // A draft's name that a command could foresee, it could block with a folder.
        disk::replace_in(&self.folder, stream::draft_name().as_ref(), self.name, disk::PRIVATE, &mut |draft| {
            // A FAT drive has no modes, and says so with an error.
            draft.set_permissions(Permissions::from_mode(mode & 0o777)).ok();
            self.workspace.hand_over(draft);
            fill(draft)
        })
    }

    pub fn put_link(&self, target: &[u8]) -> io::Result<()> {
        let draft = stream::draft_name();
        symlinkat(OsStr::from_bytes(target), self.folder, draft.as_str())?;
        renameat(self.folder, draft.as_str(), self.folder, self.name)?;
        if geteuid().is_root()
            && let Ok(root) = fstat(&self.workspace.root)
            && self.status()?.is_some_and(|made| kind(&made) == SFlag::S_IFLNK)
        {
            let (user, group) = (Uid::from_raw(root.st_uid), Gid::from_raw(root.st_gid));
            fchownat(self.folder, self.name, Some(user), Some(group), AtFlags::AT_SYMLINK_NOFOLLOW).ok();
        }
        disk::sync(&self.folder)
    }

    pub fn make_folder(&self) -> io::Result<()> {
        mkdirat(self.folder, self.name, Mode::from_bits_truncate(0o777))?;
        self.workspace.hand_over(&self.enter()?);
        disk::sync(&self.folder)
    }

    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        Ok(fchmodat(self.folder, self.name, Mode::from_bits_truncate(mode & 0o777), FchmodatFlags::NoFollowSymlink)?)
    }

    /// Anything but a folder. It is not synced.
    pub fn remove(&self) -> io::Result<()> {
        Ok(unlinkat(self.folder, self.name, UnlinkatFlags::NoRemoveDir)?)
    }

    pub fn remove_empty_folder(&self) -> io::Result<()> {
        Ok(unlinkat(self.folder, self.name, UnlinkatFlags::RemoveDir)?)
    }

    fn enter(&self) -> nix::Result<OwnedFd> {
        openat(self.folder, self.name, FOLDER | OFlag::O_NOFOLLOW, Mode::empty())
    }
}
