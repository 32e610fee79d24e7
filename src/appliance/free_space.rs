//! Blanks what no file uses on the boot partition. Editors save by writing a new file, which leaves earlier drafts in
//! free clusters, and past the end of whichever file takes such a cluster next.
//! Filling the partition with a file of zeros would miss the latter, and a power cut would leave it full.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const FIRST_CLUSTER: usize = 2;
/// The number of clusters is what makes a FAT a FAT16.
const FAT16_CLUSTERS: std::ops::Range<u64> = 4085..65525;
const ENTRY_BYTES: usize = 32;
const DELETED: u8 = 0xe5;
/// The parts of a long name bear this attribute too.
const LABEL: u8 = 0x08;
const FOLDER: u8 = 0x10;

/// Does nothing to any other file system than the FAT16 that the image has.
pub fn blank(partition: &File) -> io::Result<()> {
    let Some(fat) = Fat::read(partition)? else { return Ok(()) };
    let used = fat.used_bytes()?;
    for (cluster, next) in fat.next.iter().enumerate().skip(FIRST_CLUSTER) {
        let keep = used.get(&cluster).copied().unwrap_or(if *next == 0 { 0 } else { fat.cluster_bytes });
        let (at, length) = (fat.start_of(cluster) + keep, fat.cluster_bytes - keep);
        let zeros = vec![0; length as usize];
        if read(partition, at, length)? != zeros {
            partition.write_all_at(&zeros, at)?;
        }
    }
    partition.sync_all()
}

struct Fat<'a> {
    partition: &'a File,
    cluster_bytes: u64,
    data: u64,
    /// For each cluster, the one that follows it. 0 marks a free one.
    next: Vec<u16>,
    top_folder: Vec<u8>,
}

impl Fat<'_> {
    fn read(partition: &File) -> io::Result<Option<Fat<'_>>> {
        let head = read(partition, 0, 36)?;
        let field = |at: usize, bytes: usize| number(&head[at..at + bytes]);
        let sector = field(11, 2);
        let (cluster_bytes, table) = (field(13, 1) * sector, field(14, 2) * sector);
        let (tables, top_bytes) = (field(16, 1) * field(22, 2) * sector, field(17, 2) * ENTRY_BYTES as u64);
        let total = sector * if field(19, 2) == 0 { field(32, 4) } else { field(19, 2) };
        let data = table + tables + top_bytes.checked_next_multiple_of(sector).unwrap_or(0);
        let clusters = total.saturating_sub(data).checked_div(cluster_bytes).unwrap_or(0);
        if tables == 0 || !FAT16_CLUSTERS.contains(&clusters) {
            return Ok(None);
        }
        let entries = read(partition, table, (clusters + FIRST_CLUSTER as u64) * 2)?;
        let next = entries.chunks(2).map(|entry| number(entry) as u16).collect();
        Ok(Some(Fat { partition, cluster_bytes, data, next, top_folder: read(partition, table + tables, top_bytes)? }))
    }

    fn start_of(&self, cluster: usize) -> u64 {
        self.data + (cluster - FIRST_CLUSTER) as u64 * self.cluster_bytes
    }

    /// It ends even if the table has a loop.
    fn chain(&self, first: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(first), |cluster| self.next.get(*cluster).map(|next| usize::from(*next)))
            .take_while(|cluster| (FIRST_CLUSTER..self.next.len()).contains(cluster))
            .take(self.next.len())
    }

    /// How much of each cluster the files and folders use. Where damage has made two share one, the larger claim wins.
    fn used_bytes(&self) -> io::Result<BTreeMap<usize, u64>> {
        let (mut used, mut folders) = (BTreeMap::new(), vec![self.top_folder.clone()]);
        while let Some(folder) = folders.pop() {
            let entries = folder.chunks_exact(ENTRY_BYTES).take_while(|entry| entry[0] != 0);
            for entry in entries.filter(|entry| entry[0] != DELETED && entry[11] & LABEL == 0) {
                let is_folder = entry[11] & FOLDER != 0;
                let mut left = if is_folder { u64::MAX } else { number(&entry[28..]) };
                for cluster in self.chain(number(&entry[26..28]) as usize) {
                    if is_folder && !used.contains_key(&cluster) {
                        folders.push(read(self.partition, self.start_of(cluster), self.cluster_bytes)?);
                    }
                    let (claim, claimed) = (left.min(self.cluster_bytes), used.entry(cluster).or_default());
                    *claimed = claim.max(*claimed);
                    left -= claim;
                }
            }
        }
        Ok(used)
    }
}

fn read(partition: &File, at: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    partition.read_exact_at(&mut bytes, at)?;
    Ok(bytes)
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}
