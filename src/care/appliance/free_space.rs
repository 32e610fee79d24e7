//! Blanks the free space of the boot partition. Editors save by writing a new file, which leaves earlier drafts there.
//! Filling it with a file of zeros would do, until a power cut left the partition full.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const FIRST_CLUSTER: u64 = 2;
/// The number of clusters is what makes a FAT a FAT16.
const FAT16_CLUSTERS: std::ops::Range<u64> = 4085..65525;

/// Does nothing to any other file system than the FAT16 that the image has.
pub fn blank(partition: &File) -> io::Result<()> {
    let mut head = [0; 36];
    partition.read_exact_at(&mut head, 0)?;
    let number = |at: usize, bytes| head[at..at + bytes].iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
    let sector = number(11, 2);
    let (cluster, table) = (number(13, 1) * sector, number(14, 2) * sector);
    let (tables, root_folder) = (number(16, 1) * number(22, 2) * sector, number(17, 2) * 32);
    let total = sector * if number(19, 2) == 0 { number(32, 4) } else { number(19, 2) };
    let data = table + tables + root_folder.checked_next_multiple_of(sector).unwrap_or(0);
    let clusters = total.saturating_sub(data).checked_div(cluster).unwrap_or(0);
    if tables == 0 || !FAT16_CLUSTERS.contains(&clusters) {
        return Ok(());
    }

    let mut entries = vec![0; clusters as usize * 2];
    partition.read_exact_at(&mut entries, table + FIRST_CLUSTER * 2)?;
    let (zeros, mut found) = (vec![0; cluster as usize], vec![0; cluster as usize]);
    for (_, index) in entries.chunks(2).zip(0..).filter(|(entry, _)| *entry == [0, 0]) {
        partition.read_exact_at(&mut found, data + index * cluster)?;
        if found != zeros {
            partition.write_all_at(&zeros, data + index * cluster)?;
        }
    }
    partition.sync_all()
}
