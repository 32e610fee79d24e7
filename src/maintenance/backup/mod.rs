//! A backup is a gzipped tar file, encrypted or not, that is written and read as a stream.

mod age;
mod drive;
#[cfg(any(test, fuzzing))]
#[path = "../../testing/fuzz/backup.rs"]
pub mod fuzz;
mod pack;
mod tar;
mod unpack;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use drive::to_folder;
pub use pack::{Backup, Scope};
pub use unpack::{Archive, occupants};

use crate::signin;
use crate::types::{UnixMs, text};

pub const PASSPHRASE_VARIABLE: &str = "PEACLAW_BACKUP_PASSPHRASE";
const FORMAT: u32 = 1;
/// The archive's members. `STATE` is a folder.
const MANIFEST: &str = "manifest.json";
const SETTINGS: &str = "peaclaw.toml";
const RECORDS: &str = "records";
const STATE: &str = "state";
/// What is backed up of the state directory. A further agent's has `-ID` added.
const KEPT: [&str; 7] = ["workspace", "home", "skills", "memory-edits", "owners.json", "overlay.json", signin::FOLDER];

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    version: String,
    made: UnixMs,
}

fn is_one_of(names: &[&str], name: &Path) -> bool {
    let name = name.to_string_lossy();
    names.iter().any(|known| name.strip_prefix(known).is_some_and(|rest| rest.is_empty() || rest.starts_with('-')))
}

fn damaged() -> io::Error {
    io::Error::other("it is damaged, cut short, or not a backup of peaclaw")
}

pub fn create_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).mode(0o600).open(path)
}

/// A working file in the state directory, which is gone when it is dropped.
pub struct Spool {
    pub file: File,
    /// By which the gateway can `claim` it.
    pub code: String,
    path: PathBuf,
}

impl Spool {
    pub fn new(state_dir: &Path) -> io::Result<Self> {
        let code = text::random_code(12);
        let path = Self::path(state_dir, &code);
        Ok(Self { file: create_private(&path)?, code, path })
    }

    /// Opens it and takes its name away, so that not even a power cut leaves it behind.
    pub fn claim(state_dir: &Path, code: &str) -> io::Result<File> {
        let path = Self::path(state_dir, code);
        let file = File::options().read(true).write(true).open(&path)?;
        fs::remove_file(path).map(|()| file)
    }

    pub fn unnamed(state_dir: &Path) -> io::Result<File> {
        Self::claim(state_dir, &Self::new(state_dir)?.code)
    }

    fn path(state_dir: &Path, code: &str) -> PathBuf {
        state_dir.join(format!("spool-{}", code.replace('/', "")))
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}
