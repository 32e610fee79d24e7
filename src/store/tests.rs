use std::fs;
use std::sync::{Arc, Mutex};

use redb::{BackendError, Builder, ReadableDatabase, ReadableTableMetadata, StorageBackend};

use super::transcript::{self, Entry};
use super::*;
use crate::types::{Message, SessionKey, UnixMs};

fn entry(text: &str) -> Entry {
    Entry { at: UnixMs(1000), message: Message::User(text.to_owned()) }
}

fn filled(dir: &Path, sessions: &[&str], count: u64) -> Store {
    let store = Store::open(dir, false).unwrap();
    let mut batch = Batch::default();
    for session in sessions {
        for number in 0..count {
            batch.put(&transcript::key(&SessionKey::new(session), number), &entry(&format!("{session} {number:0200}")));
        }
    }
    store.commit(&batch).unwrap();
    store
}

#[test]
fn a_session_whose_name_begins_another_sees_only_its_own_entries() {
    let dir = tempfile::tempdir().unwrap();
    let store = filled(dir.path(), &["direct:1", "direct:10"], 300);
    let mut numbers = Vec::new();
    transcript::read(&store, &SessionKey::new("direct:1"), 254, Order::OldestFirst, &mut |number, _| {
        numbers.push(number);
        true
    })
    .unwrap();
    assert_eq!(numbers, (254..300).collect::<Vec<_>>());
    assert_eq!(transcript::sessions(&store).unwrap(), ["direct:1", "direct:10"].map(SessionKey::new));
}

#[test]
fn the_bytes_of_an_entry_stay_as_they_were_first_stored() {
    assert_eq!(record::encode(&entry("hi")), [1, 0xd0, 0x0f, 0, 2, b'h', b'i']);
    assert_eq!(record::decode::<Entry>(&[2, 0xd0, 0x0f, 0, 2, b'h', b'i']), None);
}

#[test]
fn any_zeroed_page_leaves_the_store_whole_or_set_aside_as_it_was() {
    let dir = tempfile::tempdir().unwrap();
    filled(dir.path(), &["main"], 200).close();
    let whole = fs::read(dir.path().join("store-v1.redb")).unwrap();
    let used = whole.chunks(4096).enumerate().filter(|(_, page)| page.iter().any(|byte| *byte != 0));
    let mut set_aside = 0;
    for (page, _) in used {
        let dir = tempfile::tempdir().unwrap();
        let mut damaged = whole.clone();
        damaged[page * 4096..][..4096].fill(0);
        fs::write(dir.path().join("store-v1.redb"), &damaged).unwrap();
        let store = Store::open(dir.path(), false).unwrap();
        let entries = store.all::<Entry>().unwrap().len();
        match store.take_set_aside() {
            Some(path) => {
                set_aside += 1;
                assert_eq!(fs::read(path).unwrap()[4096..], damaged[4096..], "page {page}");
            }
            None => assert_eq!(entries, 200, "page {page}"),
        }
    }
    assert!(set_aside > 10);
}

/// A disk that keeps, at each write, what a power cut just then could leave: all that was synced, and any of the
/// writes since.
#[derive(Clone, Debug, Default)]
struct Disk(Arc<Mutex<Platter>>);

#[derive(Debug, Default)]
struct Platter {
    seen: Vec<u8>,
    synced: Vec<u8>,
    unsynced: Vec<(usize, Vec<u8>)>,
    cuts: Option<Vec<Vec<u8>>>,
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().unwrap().seen.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        out.copy_from_slice(&self.0.lock().unwrap().seen[offset as usize..][..out.len()]);
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.0.lock().unwrap().seen.resize(len as usize, 0);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let mut platter = self.0.lock().unwrap();
        platter.synced = platter.seen.clone();
        platter.unsynced.clear();
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let platter = &mut *self.0.lock().unwrap();
        platter.seen[offset as usize..][..data.len()].copy_from_slice(data);
        platter.unsynced.push((offset as usize, data.to_vec()));
        if let Some(cuts) = &mut platter.cuts {
            let mut rng = fastrand::Rng::with_seed(cuts.len() as u64);
            let mut left = platter.synced.clone();
            left.resize(left.len().max(platter.seen.len()), 0);
            for (offset, data) in platter.unsynced.iter().filter(|_| rng.bool()) {
                left[*offset..][..data.len()].copy_from_slice(data);
            }
            cuts.push(left);
        }
        Ok(())
    }
}

#[test]
fn f04_a_power_cut_during_a_commit_leaves_all_of_it_or_none() {
    let disk = Disk::default();
    let db = Builder::new().create_with_backend(disk.clone()).unwrap();
    let mut cuts = 0;
    for commit in 0..5 {
        let mut batch = Batch::default();
        for number in commit * 3..commit * 3 + 3 {
            batch.put(&Key::number(number), &entry(&"x".repeat(3000)));
        }
        disk.0.lock().unwrap().cuts = Some(Vec::new());
        batch.write(&db).unwrap();
        for seen in disk.0.lock().unwrap().cuts.take().unwrap() {
            let left = Disk(Arc::new(Mutex::new(Platter { seen, ..Platter::default() })));
            let db = Builder::new().set_check_integrity_on_open(true).create_with_backend(left).unwrap();
            let rows = db.begin_read().unwrap().open_table(Kind::Transcript.table()).map_or(0, |t| t.len().unwrap());
            assert!(rows == commit * 3 || rows == commit * 3 + 3, "{rows} rows in commit {commit}");
            cuts += 1;
        }
    }
    assert!(cuts > 15);
}
