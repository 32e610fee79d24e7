//! The repository's `skills/`, which the binary carries and puts on disk so that commands can run their scripts.

use std::path::PathBuf;
use std::{fs, io};

use super::bundle::{self, Bundle};
use crate::config::Settings;
use crate::workspace::Workspace;

const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/built_in_skills.rs"));

/// Hidden, so that it is not taken for an installed skill.
pub fn folder(settings: &Settings) -> PathBuf {
    settings.skills_dir().join(".built-in")
}

/// Writes nothing unless the copy on disk differs, as it does after an upgrade.
pub fn unpack(settings: &Settings) {
    if let Err(error) = try_unpack(settings) {
        tracing::warn!(%error, "could not write the built-in skills");
    }
}

fn try_unpack(settings: &Settings) -> io::Result<()> {
    let folder = folder(settings);
    let wanted = Bundle(FILES.iter().map(|(name, bytes)| ((*name).to_owned(), bytes.to_vec())).collect());
    if Workspace::existing(&folder).and_then(|root| Bundle::read(&root, "")).is_ok_and(|found| found == wanted) {
        return Ok(());
    }
    bundle::make_folder(&settings.skills_dir())?;
    fs::remove_dir_all(&folder).ok();
    wanted.write(&folder)
}
