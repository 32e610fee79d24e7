//! Hearing that a file was saved, at no cost while it is not.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use tokio::net::unix::pipe::Receiver;
use tokio::time::{Instant, sleep_until};

/// Editors save in several steps.
const SETTLING: Duration = Duration::from_millis(150);

pub struct FileWatch {
    inotify: Inotify,
    /// The same descriptor, in the one form that tokio can wait on without `unsafe`.
    readiness: Receiver,
    names: Vec<OsString>,
    settled_at: Option<Instant>,
}

impl FileWatch {
    /// Call it inside the runtime. It watches the folder, since saving by rename replaces the file.
    pub fn new(path: &Path) -> io::Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
        let mut names = Vec::new();
        // For a link, both it and its target.
        for path in [Some(std::path::absolute(path)?), path.canonicalize().ok()].into_iter().flatten() {
            let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
            inotify.add_watch(folder, AddWatchFlags::IN_CLOSE_WRITE | AddWatchFlags::IN_MOVED_TO)?;
            names.push(name.to_owned());
        }
        let readiness = Receiver::from_owned_fd_unchecked(inotify.as_fd().try_clone_to_owned()?)?;
        Ok(Self { inotify, readiness, names, settled_at: None })
    }

    /// Returns once for a burst of saves. It is cancel-safe.
    pub async fn changed(&mut self) {
        loop {
            if let Some(at) = self.settled_at {
                sleep_until(at).await;
                self.settled_at = None;
                self.drain();
                return;
            }
            if self.readiness.readable().await.is_err() {
                return std::future::pending().await;
            }
            self.settled_at = self.drain().then(|| Instant::now() + SETTLING);
        }
    }

    /// Whether any waiting event may have been about our file.
    fn drain(&self) -> bool {
        let mut ours = false;
        while let Ok(events) = self.readiness.try_io(|| Ok(self.inotify.read_events()?)) {
            // An event with no name says that some were lost.
            ours |= events.iter().any(|event| event.name.as_ref().is_none_or(|name| self.names.contains(name)));
        }
        ours
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn each_way_of_saving_is_heard_and_other_files_are_not() {
        let folder = tempfile::tempdir().unwrap();
        let [path, draft, target] = ["file", "draft", "elsewhere/target"].map(|name| folder.path().join(name));
        fs::create_dir(target.parent().unwrap()).unwrap();
        fs::write(&target, "").unwrap();
        std::os::unix::fs::symlink(&target, &path).unwrap();
        let mut watch = FileWatch::new(&path).unwrap();

        fs::write(&draft, "").unwrap();
        assert!(timeout(3 * SETTLING, watch.changed()).await.is_err());
        let saves: [&dyn Fn() -> io::Result<()>; 3] =
            [&|| fs::write(&target, "1"), &|| fs::rename(&draft, &path), &|| fs::write(&path, "2")];
        for save in saves {
            save().unwrap();
            timeout(Duration::from_secs(60), watch.changed()).await.unwrap();
        }
    }
}
