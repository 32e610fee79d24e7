//! One gateway for a state directory.
//!
//! `flock` on the directory says whether a holder is alive, since the kernel releases it however the holder ends. The
//! lock file, made with `O_EXCL` under that guard, says who it is. So a pid is never trusted, and reclaiming cannot race.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{process, thread};

const NAME: &str = "peaclaw.lock";
/// Marks a file whose presence, with no live holder, means that the service ended badly.
const OWED: &str = "unclean";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Service,
    /// A command that runs a gateway inside itself.
    Terminal,
}

impl Holder {
    fn name(self) -> &'static str {
        match self {
            Self::Service => "service",
            Self::Terminal => "terminal",
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    /// The pid is unknown if the holder could not write the file.
    #[error(
        "another peaclaw{} is already running{} with this state; stop it, or use --profile",
        pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default(),
        if *holder == Holder::Terminal { " in a terminal" } else { "" }
    )]
    Held { pid: Option<u32>, holder: Holder },
    #[error("cannot lock the state directory: {0}")]
    Io(io::Error),
}

#[derive(Debug)]
pub struct Lock {
    guard: File,
    path: PathBuf,
    holder: Holder,
    unclean: bool,
}

impl Lock {
    pub fn acquire(state_dir: &Path, holder: Holder) -> Result<Self, LockError> {
        let path = state_dir.join(NAME);
        let guard = File::open(state_dir).map_err(LockError::Io)?;
        take(&guard, &path)?;
        let unclean = read(&path).is_some_and(|left| !left.trim_end().ends_with(Holder::Terminal.name()));
        let lock = Self { guard, path, holder, unclean };
        match lock.write() {
            // The guard alone keeps others out, and a gateway that starts can tell the owner about the disk.
            Err(error) if is_disk_trouble(&error) => tracing::warn!(%error, "cannot write the lock file"),
            written => written.map_err(LockError::Io)?,
        }
        Ok(lock)
    }

    /// Whether the service last ended by a crash or a power cut. Terminal commands in between do not change that.
    pub fn unclean(&self) -> bool {
        self.unclean
    }

    fn passes_on_unclean(&self) -> bool {
        self.unclean && self.holder == Holder::Terminal
    }

    fn write(&self) -> io::Result<()> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let mark = if self.passes_on_unclean() { OWED } else { "" };
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&self.path)?;
        file.write_all(format!("{}\n{}\n{mark}", process::id(), self.holder.name()).as_bytes())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if !self.passes_on_unclean() {
            fs::remove_file(&self.path).ok();
        }
        // Closing is not enough while a forked child still has the descriptor.
        self.guard.unlock().ok();
    }
}

/// Tries for a moment, since a holder may be between taking the guard and naming itself, or about to leave.
fn take(guard: &File, path: &Path) -> Result<(), LockError> {
    for _ in 0..10 {
        match guard.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(LockError::Io(error)),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
        }
    }
    let text = read(path).unwrap_or_default();
    let mut lines = text.lines();
    let pid = lines.next().and_then(|pid| pid.parse().ok());
    let holder = if lines.next() == Some(Holder::Terminal.name()) { Holder::Terminal } else { Holder::Service };
    Err(LockError::Held { pid, holder })
}

fn read(path: &Path) -> Option<String> {
    let mut text = String::new();
    File::open(path).ok()?.take(64).read_to_string(&mut text).ok();
    Some(text)
}

fn is_disk_trouble(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::ReadOnlyFilesystem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_holder_is_told_who_the_first_is() {
        let folder = tempfile::tempdir().unwrap();
        let first = Lock::acquire(folder.path(), Holder::Terminal).unwrap();
        let error = Lock::acquire(folder.path(), Holder::Service).unwrap_err();
        assert!(matches!(error, LockError::Held { pid, holder: Holder::Terminal } if pid == Some(process::id())));
        drop(first);
        assert!(!Lock::acquire(folder.path(), Holder::Service).unwrap().unclean());
    }

    #[test]
    fn whatever_a_dead_holder_left_is_reclaimed() {
        let folder = tempfile::tempdir().unwrap();
        // Pid 1 is alive, as a reused pid would be. A power cut can leave the file empty, or full of anything.
        for (left, unclean) in [(&b"1\nservice\n"[..], true), (b"", true), (b"\xff\0", true), (b"1\nterminal\n", false)]
        {
            fs::write(folder.path().join(NAME), left).unwrap();
            assert_eq!(Lock::acquire(folder.path(), Holder::Service).unwrap().unclean(), unclean);
        }
    }

    #[test]
    fn a_terminal_command_does_not_hide_a_crash_from_the_service() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(NAME), "1\nservice\n").unwrap();
        for (holder, unclean) in [(Holder::Terminal, true), (Holder::Service, true), (Holder::Service, false)] {
            assert_eq!(Lock::acquire(folder.path(), holder).unwrap().unclean(), unclean);
        }
    }

    #[test]
    fn of_many_that_reclaim_at_once_one_wins() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(NAME), "1\nservice\n").unwrap();
        let attempts = thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(|| Lock::acquire(folder.path(), Holder::Service))).map(|t| t.join().unwrap())
        });
        assert_eq!(attempts.iter().flatten().count(), 1);
    }
}
