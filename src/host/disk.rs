//! Replacing a file so that a power cut, a full disk or an I/O error leaves the old one or the new one, whole.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, PosixFadviseAdvice, openat, posix_fadvise, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, fsync, unlinkat};

/// The mode of a file that only its owner may read.
pub const PRIVATE: u32 = 0o600;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileError {
    path: PathBuf,
    cause: io::Error,
}

/// Names the file in an error.
pub fn about(path: &Path) -> impl Fn(io::Error) -> FileError {
    move |cause| FileError { path: path.to_owned(), cause }
}

/// Writes a draft's content.
pub type Fill<'a> = &'a mut dyn FnMut(&mut File) -> io::Result<()>;

pub fn write(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    replace(path, mode, &mut |draft| draft.write_all(bytes))
}

/// The draft is the file's name with `.new` added.
pub fn replace(path: &Path, mode: u32, fill: Fill) -> io::Result<()> {
    let name = Path::new(path.file_name().ok_or(ErrorKind::InvalidInput)?);
    let folder = File::open(path.with_file_name("."))?;
    replace_in(&folder, name.with_added_extension("new").as_os_str(), name.as_os_str(), mode, fill)
}

/// An error leaves the old file, unless it says otherwise.
pub fn replace_in(folder: &dyn AsFd, draft: &OsStr, name: &OsStr, mode: u32, fill: Fill) -> io::Result<()> {
    let discard = || unlinkat(folder, draft, UnlinkatFlags::NoRemoveDir).ok();
    // Never through a link, or with the mode of a leftover.
    discard();
    let flags = OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let mut file = File::from(openat(folder, draft, flags, Mode::from_bits_truncate(mode))?);
    let placed = fill(&mut file).and_then(|()| sync(&file)).and_then(|()| Ok(renameat(folder, draft, folder, name)?));
    if placed.is_err() {
        discard();
    }
    placed?;
    sync(folder).map_err(|error| io::Error::other(format!("it was written, but may not outlast a power cut: {error}")))
}

/// Returns once a file's content, or a folder's names, are on the disk.
pub fn sync(file: &dyn AsFd) -> io::Result<()> {
    #[cfg(test)]
    if let Some(outcome) = crate::testing::disk::sync(file) {
        return outcome;
    }
    Ok(fsync(file)?)
}

/// The same for everything on the drive that holds `file`.
pub fn sync_drive(file: &dyn AsFd) -> io::Result<()> {
    #[cfg(test)]
    if let Some(outcome) = crate::testing::disk::sync_drive(file) {
        return outcome;
    }
    Ok(nix::unistd::syncfs(file)?)
}

/// After a failed sync, Linux goes on showing pages that it could not write, and never tries them again. This makes
/// the next reader see what the disk really has.
pub fn forget_cached(path: &Path) {
    #[cfg(test)]
    crate::testing::disk::forget_cached(path);
    if let Ok(file) = File::open(path) {
        posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).ok();
    }
}
