//! Scheduled backups in a folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::{Backup, create_private};
use crate::types::UnixMs;

const PREFIX: &str = "peaclaw-";
const SUFFIX: &str = ".tar.gz.age";

impl Backup<'_> {
    /// Names sort by time, in UTC.
    pub fn file_name(at: UnixMs) -> String {
        let at = at.in_zone(&jiff::tz::TimeZone::UTC);
        let (date, time) = (at.date(), at.time());
        format!("{PREFIX}{date}-{:02}{:02}{:02}{SUFFIX}", time.hour(), time.minute(), time.second())
    }
}

/// Adds `name`, and only then deletes all but the newest `keep`. The folder is never made, since one that is missing
/// is a drive that is not mounted.
pub fn to_folder(backup: &Backup, folder: &Path, name: &str, keep: usize) -> io::Result<Vec<String>> {
    let draft = folder.join(".peaclaw-draft");
    fs::remove_file(&draft).ok();
    let write = || -> io::Result<Vec<String>> {
        let mut file = create_private(&draft)?;
        let missed = backup.write(&mut file)?;
        file.sync_all()?;
        fs::rename(&draft, folder.join(name))?;
        File::open(folder)?.sync_all().map(|()| missed)
    };
    let missed = write().inspect_err(|_| drop(fs::remove_file(&draft)))?;
    let mut others = BTreeSet::new();
    for other in fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok()) {
        if other != name && other.len() == name.len() && other.starts_with(PREFIX) && other.ends_with(SUFFIX) {
            others.insert(other);
        }
    }
    for old in others.iter().rev().skip(keep.saturating_sub(1)) {
        fs::remove_file(folder.join(old))?;
    }
    Ok(missed)
}
