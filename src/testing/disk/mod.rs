//! A disk for tests, under a real folder. It logs what is done there, so that power can be cut at any point of the log
//! afterwards, and it can fail.
//!
//! The store's writes come through redb's back end. All other changes are found by looking, at each sync, so a write
//! that bypasses `disk` is lost like any other unsynced one.

mod faults;
mod platter;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::{fmt, io};

use nix::unistd::{geteuid, setfsuid};
use redb::{BackendError, StorageBackend};

use faults::Call;
pub use faults::{FaultCount, Faults};
pub use platter::{Inode, Op, Platter};

/// Not simulated, since they are large and each start makes them again if need be.
pub const LEFT_ALONE: [&str; 2] = ["skills", "reserve"];

static DISKS: Mutex<Vec<(PathBuf, Weak<Mutex<State>>)>> = Mutex::new(Vec::new());

#[derive(Clone)]
pub struct Disk(Arc<Mutex<State>>);

struct State {
    root: PathBuf,
    log: Vec<(Inode, Op)>,
    platter: Platter,
    seen: BTreeMap<Inode, Seen>,
    faults: Option<Faults>,
}

struct Seen {
    /// Keeps the inode's number from being used again.
    file: File,
    bytes: Vec<u8>,
    names: BTreeMap<OsString, Inode>,
    has_backend: bool,
}

impl Disk {
    /// What `root` holds now is on the disk for certain.
    pub fn under(root: &Path) -> Self {
        let (log, platter, seen) = Default::default();
        let mut state = State { root: root.to_owned(), log, platter, seen, faults: None };
        state.look(root);
        state.seen.keys().copied().collect::<Vec<_>>().into_iter().for_each(|inode| state.record(inode, Op::Sync));
        let disk = Arc::new(Mutex::new(state));
        let mut disks = DISKS.lock().unwrap();
        disks.retain(|(other, disk)| other != root && disk.strong_count() > 0);
        disks.push((root.to_owned(), Arc::downgrade(&disk)));
        Self(disk)
    }

    /// Returns those in force until now.
    pub fn set_faults(&self, faults: Option<Faults>) -> Option<Faults> {
        std::mem::replace(&mut self.state().faults, faults)
    }

    /// The length of the log.
    pub fn now(&self) -> usize {
        self.state().log.len()
    }

    /// Ends the simulation, and gives the root folder and the log.
    pub fn finish(self) -> (Inode, Vec<(Inode, Op)>) {
        let root = self.state().root.clone();
        DISKS.lock().unwrap().retain(|(other, _)| *other != root);
        let mut state = self.state();
        (state.look(&root).unwrap(), std::mem::take(&mut state.log))
    }

    fn of(path: &Path) -> Option<Self> {
        let disks = DISKS.lock().unwrap();
        disks.iter().find(|(root, _)| path.starts_with(root))?.1.upgrade().map(Self)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

impl State {
    fn record(&mut self, inode: Inode, op: Op) {
        self.platter.take(inode, &op);
        self.log.push((inode, op));
    }

    fn strike(&mut self, call: Call) -> io::Result<()> {
        self.faults.as_mut().and_then(|faults| faults.strike(call)).map_or(Ok(()), |errno| Err(errno.into()))
    }

    /// Logs what has changed at and under `path`.
    fn look(&mut self, path: &Path) -> Option<Inode> {
        let file = File::open(path).ok()?;
        let inode = inode(&file);
        let fresh = || Seen { file, bytes: Vec::new(), names: BTreeMap::new(), has_backend: false };
        let seen = self.seen.entry(inode).or_insert_with(fresh);
        if matches!(inode, Inode::Folder(_)) {
            let names = fs::read_dir(path).ok()?.flatten().map(|entry| entry.file_name());
            let names: Vec<_> = names.filter(|name| LEFT_ALONE.iter().all(|alone| name != alone)).collect();
            let found = |name: OsString| self.look(&path.join(&name)).map(|inode| (name, inode));
            let new: BTreeMap<_, _> = names.into_iter().filter_map(found).collect();
            let old = std::mem::replace(&mut self.seen.get_mut(&inode)?.names, new.clone());
            for name in new.keys().chain(old.keys()).filter(|name| old.get(*name) != new.get(*name)) {
                self.record(inode, Op::Name(name.clone(), new.get(name).copied()));
            }
        } else if !seen.has_backend {
            let mut bytes = vec![0; seen.file.metadata().ok()?.len() as usize];
            if seen.file.read_exact_at(&mut bytes, 0).is_ok() && bytes != seen.bytes {
                seen.bytes.clone_from(&bytes);
                self.record(inode, Op::Resize(bytes.len()));
                self.record(inode, Op::Write(0, bytes.into()));
            }
        }
        Some(inode)
    }

    fn sync(&mut self, inode: Inode) -> io::Result<()> {
        // A file tool's thread has only the access of the workspace's owner.
        let user = setfsuid(geteuid());
        self.look(&self.root.clone());
        setfsuid(user);
        let outcome = self.strike(Call::Sync);
        match (&outcome, inode) {
            (Ok(()), _) => self.record(inode, Op::Sync),
            (Err(_), Inode::File(_)) => self.record(inode, Op::FailedSync(self.log.len() as u64)),
            (Err(_), Inode::Folder(_)) => {}
        }
        outcome
    }
}

fn inode(file: &File) -> Inode {
    let status = file.metadata().unwrap();
    if status.is_dir() { Inode::Folder(status.ino()) } else { Inode::File(status.ino()) }
}

/// `None` for a file on no simulated disk.
pub fn sync(file: &dyn AsFd) -> Option<io::Result<()>> {
    let disk = Disk::of(&fs::read_link(format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())).ok()?)?;
    let file = File::from(file.as_fd().try_clone_to_owned().unwrap());
    let (mut state, inode) = (disk.state(), inode(&file));
    // A draft's write has failed halfway.
    if let (Inode::File(_), Err(error)) = (inode, state.strike(Call::Write)) {
        return Some(file.set_len(file.metadata().unwrap().len() / 2).and(Err(error)));
    }
    Some(state.sync(inode))
}

/// `None` for a file on no simulated disk. The store is left out, so that no sync of its own can be missing unnoticed.
pub fn sync_drive(file: &dyn AsFd) -> Option<io::Result<()>> {
    let disk = Disk::of(&fs::read_link(format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())).ok()?)?;
    let mut state = disk.state();
    let root = state.root.clone();
    state.look(&root);
    let outcome = state.strike(Call::Sync);
    let is_due = |(inode, seen): &(&Inode, &Seen)| !seen.has_backend && state.platter.has_unsynced(**inode);
    let due: Vec<_> = state.seen.iter().filter(is_due).map(|(inode, _)| *inode).collect();
    due.into_iter().filter(|_| outcome.is_ok()).for_each(|inode| state.record(inode, Op::Sync));
    Some(outcome)
}

pub fn forget_cached(path: &Path) {
    if let (Some(disk), Ok(file)) = (Disk::of(path), File::open(path)) {
        fs::write(path, disk.state().platter.content(inode(&file))).unwrap();
    }
}

pub fn backend(path: &Path) -> Option<Backend> {
    let (disk, file) = (Disk::of(path)?, File::options().read(true).write(true).open(path).ok()?);
    let inode = disk.state().look(path)?;
    disk.state().seen.get_mut(&inode)?.has_backend = true;
    Some(Backend { disk, file, inode })
}

/// The real file stands for the kernel's cache.
pub struct Backend {
    disk: Disk,
    file: File,
    inode: Inode,
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inode.fmt(f)
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.file.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.file.read_exact_at(out, offset)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let mut state = self.disk.state();
        state.strike(Call::Write)?;
        state.record(self.inode, Op::Resize(len as usize));
        Ok(self.file.set_len(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.disk.state().sync(self.inode)?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut state = self.disk.state();
        let outcome = state.strike(if offset == 0 { Call::Overwrite } else { Call::Write });
        // The kernel takes whole pages or none.
        let data = if outcome.is_ok() { data } else { &data[..data.len() / 8192 * 4096] };
        state.record(self.inode, Op::Write(offset as usize, data.into()));
        self.file.write_all_at(data, offset)?;
        Ok(outcome?)
    }
}
