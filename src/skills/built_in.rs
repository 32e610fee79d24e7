//! The repository's `skills/`, which the binary carries and puts on disk so that commands can run their scripts.

use std::path::PathBuf;
use std::{fs, io};

use super::bundle::{self, Bundle};
use crate::config::Settings;
use crate::workspace::Workspace;

/// Names and lengths, in the order of `CONTENTS`.
const FILES: &[(&str, usize)] = include!(concat!(env!("OUT_DIR"), "/built_in_skills.rs"));
const CONTENTS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/built_in_skills.deflate"));

/// Hidden, so that it is not taken for an installed skill.
pub fn folder(settings: &Settings) -> PathBuf {
    settings.skills_dir().join(".built-in")
}

/// For a script that peaclaw runs itself. A node has not unpacked them at its start.
pub fn built_in_file(settings: &Settings, name: &str) -> PathBuf {
    unpack(settings);
    folder(settings).join(name)
}

/// Writes nothing unless the copy on disk differs, as it does after an upgrade.
pub fn unpack(settings: &Settings) {
    if let Err(error) = try_unpack(settings) {
        tracing::warn!(%error, "could not write the built-in skills");
    }
}

fn try_unpack(settings: &Settings) -> io::Result<()> {
    let folder = folder(settings);
    let contents = miniz_oxide::inflate::decompress_to_vec(CONTENTS).map_err(|_| io::ErrorKind::InvalidData)?;
    let mut bytes = contents.into_iter();
    let files = FILES.iter().map(|(name, length)| ((*name).to_owned(), bytes.by_ref().take(*length).collect()));
    let wanted = Bundle(files.collect());
    if Workspace::existing(&folder).and_then(|root| Bundle::read(&root, "")).is_ok_and(|found| found == wanted) {
        return Ok(());
    }
    bundle::make_folder(&settings.skills_dir())?;
    fs::remove_dir_all(&folder).ok();
    // What a power cut spoils, the next start finds and writes again.
    wanted.write_unsynced(&folder)
}
