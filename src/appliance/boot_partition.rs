//! The FAT partition that the owner can open on any computer.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};
use nix::sys::statfs::{MSDOS_SUPER_MAGIC, statfs};

use super::{Device, FileError, ProvisionError, about, free_space};
use crate::types::text;

const LARGEST_FILE: u64 = 256 * 1024;

pub struct BootPartition {
    folder: PathBuf,
    /// Only where it is ours alone, and so kept read-only.
    partition: Option<PathBuf>,
}

impl BootPartition {
    pub fn of(device: &Device) -> BootPartition {
        BootPartition { folder: device.boot(), partition: (!device.is_kit()).then(|| device.path("dev/card/boot")) }
    }

    /// The files called `name`, in any case and with any `.txt` that an editor added. The newest comes last.
    pub fn find(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut found: Vec<_> = entries
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.file_name().into_string().ok()?)))
            .filter(|(_, found)| found.to_lowercase().trim_end_matches(".txt") == name)
            .collect();
        found.sort();
        found.into_iter().map(|(_, name)| name).collect()
    }

    pub fn read(&self, name: &str) -> Result<String, ProvisionError> {
        let mut bytes = Vec::new();
        let file = File::open(self.folder.join(name));
        match file.and_then(|file| file.take(LARGEST_FILE).read_to_end(&mut bytes)) {
            Ok(length) if length as u64 == LARGEST_FILE => Err(ProvisionError::TooLarge),
            Ok(_) => Ok(text::decode(&bytes)),
            Err(error) => Err(ProvisionError::Unreadable(error)),
        }
    }

    pub fn write(&self, name: &str, text: &str) -> Result<(), FileError> {
        self.change(&|| {
            let mut file = File::create(self.folder.join(name))?;
            file.write_all(text.as_bytes())?;
            file.sync_all()
        })
    }

    /// Writes over files that hold secrets, and deletes those for which no text is left.
    pub fn erase_secrets(&self, files: &[(String, String)]) -> Result<(), FileError> {
        self.change(&|| files.iter().try_for_each(|(name, text)| overwrite(&self.folder.join(name), text)))?;
        let Some(path) = &self.partition else { return Ok(()) };
        match OpenOptions::new().read(true).write(true).open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            opened => opened.and_then(|partition| free_space::blank(&partition)).map_err(about(path)),
        }
    }

    /// The image's partition is writable only for as long as `work` runs.
    fn change(&self, work: &dyn Fn() -> io::Result<()>) -> Result<(), FileError> {
        if self.partition.is_none() {
            return work().map_err(about(&self.folder));
        }
        let is_fat = statfs(&self.folder).is_ok_and(|found| found.filesystem_type() == MSDOS_SUPER_MAGIC);
        let remount = |access| {
            let flags = MsFlags::MS_REMOUNT | MsFlags::MS_NOATIME | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | access;
            if is_fat { mount(None::<&str>, &self.folder, None::<&str>, flags, None::<&str>) } else { Ok(()) }
        };
        let done = remount(MsFlags::empty()).map_err(io::Error::from).and_then(|()| work());
        done.and(remount(MsFlags::MS_RDONLY).map_err(io::Error::from)).map_err(about(&self.folder))
    }
}

/// Writes in place, since a new file would leave the old bytes on the card.
fn overwrite(path: &Path, text: &str) -> io::Result<()> {
    let file = OpenOptions::new().write(true).open(path)?;
    let old = file.metadata()?;
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize(bytes.len().max(old.len() as usize), b'\n');
    file.write_all_at(&bytes, 0)?;
    file.sync_all()?;
    if text.is_empty() {
        return fs::remove_file(path);
    }
    file.set_len(text.len() as u64)?;
    // The time says which of two files the owner edited last.
    file.set_modified(old.modified()?)?;
    file.sync_all()
}
