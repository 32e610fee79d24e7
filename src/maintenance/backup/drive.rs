//! Scheduled backups in a folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::Backup;
use crate::types::UnixMs;
use crate::{host::disk, store};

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
    let mut missed = Vec::new();
    disk::replace_in(&File::open(folder)?, ".peaclaw-draft".as_ref(), name.as_ref(), disk::PRIVATE, &mut |file| {
        missed = backup.write(file)?;
        Ok(())
    })?;
    let mut others = BTreeSet::new();
    for other in fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok()) {
        if other != name && other.len() == name.len() && other.starts_with(PREFIX) && other.ends_with(SUFFIX) {
            others.insert(other);
        }
    }
    // Later ones lack what a damaged store held.
    let last_before = |at| others.range(..Backup::file_name(at)).next_back();
    let spared: Vec<_> = store::times_damaged(&backup.settings.state_dir).into_iter().filter_map(last_before).collect();
    for old in others.iter().rev().skip(keep.saturating_sub(1)).filter(|old| !spared.contains(old)) {
        fs::remove_file(folder.join(old))?;
    }
    Ok(missed)
}
