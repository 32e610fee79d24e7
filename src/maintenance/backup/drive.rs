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

    /// The files in a folder that `file_name` could have named, oldest first.
    pub fn names_in(folder: &Path) -> io::Result<BTreeSet<String>> {
        let shape = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "0");
        let (ours, mut names) = (shape(&Self::file_name(UnixMs(0))), BTreeSet::new());
        for entry in fs::read_dir(folder)?.flatten().filter(|entry| entry.file_type().is_ok_and(|it| it.is_file())) {
            if let Some(name) = entry.file_name().into_string().ok().filter(|name| shape(name) == ours) {
                names.insert(name);
            }
        }
        Ok(names)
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
    let mut others = Backup::names_in(folder)?;
    others.remove(name);
    // Later ones lack what a damaged store held.
    let last_before = |at| others.range(..Backup::file_name(at)).next_back();
    let spared: Vec<_> = store::times_damaged(&backup.settings.state_dir).into_iter().filter_map(last_before).collect();
    for old in others.iter().rev().skip(keep.saturating_sub(1)).filter(|old| !spared.contains(old)) {
        fs::remove_file(folder.join(old))?;
    }
    Ok(missed)
}
