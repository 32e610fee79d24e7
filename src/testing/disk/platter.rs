//! What is on a disk for certain, and what a power cut may leave of the rest.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

const SECTOR: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Inode {
    File(u64),
    Folder(u64),
}

#[derive(Clone)]
pub enum Op {
    Write(usize, Arc<[u8]>),
    Resize(usize),
    /// Points a name in a folder at something else, or at nothing.
    Name(OsString, Option<Inode>),
    Sync,
    /// Some of a file's writes reach the disk, by this seed. The others never do.
    FailedSync(u64),
}

#[derive(Clone, Default)]
struct Node {
    bytes: Vec<u8>,
    names: BTreeMap<OsString, Inode>,
    unsynced: Vec<Op>,
}

#[derive(Default)]
pub struct Platter(BTreeMap<Inode, Node>);

impl Node {
    fn apply(&mut self, op: &Op) {
        match op {
            Op::Write(at, bytes) => self.write(*at, bytes),
            Op::Resize(length) => {
                self.bytes.truncate(*length);
                self.bytes.extend_from_slice(&vec![0; length - self.bytes.len()]);
            }
            Op::Name(name, Some(inode)) => drop(self.names.insert(name.clone(), *inode)),
            Op::Name(name, None) => drop(self.names.remove(name)),
            Op::Sync | Op::FailedSync(_) => {}
        }
    }

    fn write(&mut self, at: usize, bytes: &[u8]) {
        if let Some(room) = self.bytes.get_mut(at..) {
            let length = room.len().min(bytes.len());
            room[..length].copy_from_slice(&bytes[..length]);
        }
    }

    fn sync(&mut self) {
        std::mem::take(&mut self.unsynced).iter().for_each(|op| self.apply(op));
    }

    /// Each unsynced change lands with the chance `luck`. Writes land in any order, and some only in part.
    fn scatter(&mut self, luck: f32, rng: &mut Rng) {
        let mut writes = Vec::new();
        for op in std::mem::take(&mut self.unsynced) {
            match op {
                _ if rng.f32() >= luck => {}
                Op::Write(at, bytes) => writes.push((at, bytes)),
                op => self.apply(&op),
            }
        }
        rng.shuffle(&mut writes);
        for (at, bytes) in writes {
            match rng.u8(..10) {
                0 => self.write(at, &bytes[..rng.usize(..=bytes.len())]),
                1 => {
                    for (sector, bytes) in bytes.chunks(SECTOR).enumerate().filter(|_| rng.bool()) {
                        self.write(at + sector * SECTOR, bytes);
                    }
                }
                _ => self.write(at, &bytes),
            }
        }
    }
}

impl Platter {
    pub fn take(&mut self, inode: Inode, op: &Op) {
        let node = self.0.entry(inode).or_default();
        match op {
            Op::Sync => {
                node.sync();
                self.keep_way_to(inode);
            }
            Op::FailedSync(seed) => {
                // A file's length is in the journal, which is not what failed.
                let resizes: Vec<_> = node.unsynced.extract_if(.., |op| matches!(op, Op::Resize(_))).collect();
                resizes.iter().for_each(|op| node.apply(op));
                let mut rng = Rng::with_seed(*seed);
                node.scatter(luck(&mut rng), &mut rng);
            }
            op => node.unsynced.push(op.clone()),
        }
    }

    /// As on ext4, a folder that has been synced can be found.
    fn keep_way_to(&mut self, folder: Inode) {
        let names_it = |op: &mut Op| matches!(op, Op::Name(_, Some(to @ Inode::Folder(_))) if *to == folder);
        let parent = self.0.iter_mut().find_map(|(inode, node)| {
            let naming = node.unsynced.extract_if(.., names_it).next()?;
            node.apply(&naming);
            Some(*inode)
        });
        if let Some(parent) = parent {
            self.keep_way_to(parent);
        }
    }

    pub fn has_unsynced(&self, inode: Inode) -> bool {
        self.0.get(&inode).is_some_and(|node| !node.unsynced.is_empty())
    }

    /// A file as it would be after a sync.
    pub fn content(&self, file: Inode) -> Vec<u8> {
        let mut node = self.0.get(&file).cloned().unwrap_or_default();
        node.sync();
        node.bytes
    }

    /// Writes to `path` what a power cut leaves of `inode`.
    pub fn cut(&self, inode: Inode, path: &Path, rng: &mut Rng) {
        let mut node = self.0.get(&inode).cloned().unwrap_or_default();
        node.scatter(luck(rng), rng);
        match inode {
            Inode::File(_) => fs::write(path, node.bytes).unwrap(),
            Inode::Folder(_) => fs::create_dir_all(path).unwrap(),
        }
        node.names.iter().for_each(|(name, inode)| self.cut(*inode, &path.join(name), rng));
    }
}

fn luck(rng: &mut Rng) -> f32 {
    [0.0, 0.5, 0.9, 1.0][rng.usize(..4)]
}
