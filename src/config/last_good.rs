//! A copy of the last settings file that worked, so that a bad edit cannot stop the next start.
//!
//! It is the text as written: a secret that the owner keeps elsewhere is not copied.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::error::near_miss;
use super::{ConfigError, Settings, Source, paths, source};
use crate::host::disk;

const NAME: &str = "last-good.toml";

impl Source {
    /// The error is returned beside the last good settings, for the owner to be told.
    pub fn load_or_last_good(&self) -> Result<(Settings, Option<ConfigError>), ConfigError> {
        let error = match self.load() {
            Ok(settings) => return Ok((settings, None)),
            Err(error) => error,
        };
        match self.likely_state_dir().and_then(|state_dir| self.last_good(&state_dir)) {
            Some(settings) => Ok((settings, Some(error))),
            None => Err(error),
        }
    }

    pub fn last_good(&self, state_dir: &Path) -> Option<Settings> {
        self.with_overlay(&read(state_dir, self.path())?).ok()
    }

    /// Writes only when the copy differs. A failure is logged and no more, since the settings do work.
    pub fn remember_good(&self, settings: &Settings) {
        let (Some(origin), text) = (&settings.path, settings.record.text.expose()) else { return };
        if text.trim().is_empty() || read(&settings.state_dir, origin).is_some_and(|copy| copy == text) {
            return;
        }
        let copy = heading(origin) + text;
        if let Err(error) = disk::write(&settings.state_dir.join(NAME), disk::PRIVATE, copy.as_bytes()) {
            tracing::warn!(%error, "cannot keep a copy of the working settings");
        }
    }

    /// Where the copy is when the file does not load: the folder on the line that looks most like `state_dir`, even
    /// if that line is the broken one, or else the default.
    pub fn likely_state_dir(&self) -> Option<PathBuf> {
        let path = self.path();
        let text = source::read(path).unwrap_or_default();
        let named = text.lines().filter_map(|line| {
            let (key, value) = line.split_once(['=', ':', ' ']).filter(|(key, _)| !key.starts_with('#'))?;
            near_miss(key, &["state_dir"])?;
            let value = value.split(" #").next()?;
            let value = value.trim_matches(|c: char| c.is_whitespace() || "=\"'“”„‘’,;".contains(c));
            paths::resolve(value, path.parent()?, self.variable).ok()
        });
        named.chain([self.default_state_dir.clone()]).find(|folder| folder.join(NAME).exists())
    }
}

/// The copy in `state_dir`, if it was made from `origin`.
pub(super) fn read(state_dir: &Path, origin: &Path) -> Option<String> {
    let file = File::open(state_dir.join(NAME)).ok()?;
    // Settings can name programs, so root must not take them from a file that the service's user wrote.
    if file.metadata().ok()?.uid() != nix::unistd::geteuid().as_raw() {
        return None;
    }
    let copy = paths::read_text(file, 2 * source::LARGEST_FILE).ok()?;
    copy.strip_prefix(&heading(origin)).map(str::to_owned)
}

fn heading(origin: &Path) -> String {
    format!("# The last version of {origin:?} that worked.\n")
}
