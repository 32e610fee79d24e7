//! Saving a stream that may be large and slow.

use std::fs::File;
use std::io::{self, Read};

use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, fsync, unlinkat};

use super::Workspace;
use crate::types::text;

impl Workspace {
    /// Saves `source` as `name` in this folder, whole or not at all. Its draft has a name of its own, so that no other
    /// write waits for it.
    pub fn save(&self, name: &str, source: &mut dyn Read, limit: u64) -> io::Result<()> {
        let (entry, draft) = (self.walk(name, super::Last::Keep)?, format!(".part-{}", text::random_code(8)));
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mut file = File::from(openat(&entry.folder, draft.as_str(), flags, Mode::from_bits_truncate(0o666))?);
        self.hand_over(&file);
        let mut save = || {
            let (mut buffer, mut size) = (vec![0; 32 << 10], 0);
            while let length @ 1.. = source.read(&mut buffer)? {
                size += length as u64;
                if size > limit {
                    return Err(io::ErrorKind::FileTooLarge.into());
                }
                io::Write::write_all(&mut file, &buffer[..length])?;
            }
            file.sync_all()?;
            renameat(&entry.folder, draft.as_str(), &entry.folder, entry.name.as_os_str())?;
            Ok(fsync(&entry.folder)?)
        };
        save().inspect_err(|_| {
            unlinkat(&entry.folder, draft.as_str(), UnlinkatFlags::NoRemoveDir).ok();
        })
    }
}
