//! Making the head and the index again from what is in `kept`. Every step and every copy stays.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use super::{Head, Ledger, create};
use crate::host::disk;
use crate::types::UnixMs;
use crate::undo::step::{Author, BLOCK, Change, FileCopy, Suspects, Version};
use crate::workspace::{TreePath, Workspace};

impl<'a> Ledger<'a> {
    pub fn has_steps(folder: &Path) -> bool {
        numbers(folder, "step-").is_ok_and(|steps| !steps.is_empty())
    }

    /// Afterwards nothing is known of the present, as before the first look.
    pub fn rebuild(folder: &Path, workspace: &'a Workspace, now: UnixMs) -> io::Result<()> {
        // An empty head is a damaged one, so after a power cut this begins again.
        disk::sync(&create(&folder.join("head"))?)?;
        disk::sync(&create(&folder.join("index"))?)?;
        let (steps, mut unclaimed, mut head) = (numbers(folder, "step-")?, numbers(folder, "")?, Head::new());
        head.first_step = steps.first().copied().unwrap_or(1);
        head.next_step = steps.last().map_or(1, |last| last + 1);
        head.next_copy = unclaimed.last().map_or(0, |last| last + 1);
        let mut ledger = Self::with_head(folder, workspace, head);
        for number in steps {
            let Some((step, mut changes)) = ledger.step(number) else { continue };
            ledger.head.time = step.time;
            ledger.head.retired = step.retired_before + ledger.step_path(number).metadata()?.len() + BLOCK;
            while let Some(Change { before, .. }) = changes.take()? {
                if let Version::File(copy) = before {
                    unclaimed.remove(&copy.number);
                    ledger.retire(&before);
                }
            }
        }
        ledger.retired_at_commit = ledger.head.retired;
        ledger.head.time = ledger.head.time.advanced_to(now);

        // The copies of the present have lost their names, but the steps compare with them. A step that is nobody's
        // turn takes them, so that they count against the share and go in time.
        let mut changes = ledger.spool();
        for number in unclaimed {
            let bytes = ledger.copy_path(number).metadata()?.len();
            let before = Version::File(FileCopy { number, bytes, checksum: 0, mode: 0, modified: (0, 0) });
            ledger.retire(&before);
            changes.push(&Change {
                path: TreePath::default(),
                before,
                after: Version::Absent,
                suspects: Suspects::OTHER,
            })?;
        }
        ledger.add_step(ledger.head.time, vec![Author::Other], Suspects::OTHER, changes)?;
        ledger.commit(ledger.spool())
    }
}

/// Of the files in `kept` whose names are this and a number.
fn numbers(folder: &Path, prefix: &str) -> io::Result<BTreeSet<u64>> {
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok();
    fs::read_dir(folder.join("kept"))?.filter_map(|entry| entry.map(number).transpose()).collect()
}
