use std::fs;

use serde::{Deserialize, Serialize};

use super::transcript::{self, Entry};
use super::*;
use crate::testing::disk::{Disk, Platter};
use crate::types::{Message, SessionKey, UnixMs};

fn entry(text: &str) -> Entry {
    Entry { at: UnixMs(1000), item: Message::User(text.to_owned()).into() }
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
    assert_eq!(record::decode(&[1, 0xd0, 0x0f, 0, 2, b'h', b'i']), Some(entry("hi")));
    assert_eq!(record::encode(&entry("hi")), [1, 0xd0, 0x0f, 0, 2, b'h', b'i', 4, 0]);
    assert_eq!(record::decode::<Entry>(&[2, 0xd0, 0x0f, 0, 2, b'h', b'i']), None);
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct First(String);

impl Record for First {
    const KIND: Kind = Kind::Job;
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Longer(String, Option<u8>);

impl Record for Longer {
    const KIND: Kind = Kind::Job;

    fn upgrade(_: u8, body: &[u8]) -> Option<Self> {
        decode_body(body).map(|First(name)| Self(name, None))
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Reshaped(usize);

impl Record for Reshaped {
    const KIND: Kind = Kind::Job;
    const VERSION: u8 = 2;

    fn upgrade(_: u8, body: &[u8]) -> Option<Self> {
        decode_body(body).map(|First(name)| Self(name.len()))
    }
}

fn one_of_each_shape(dir: &Path) -> Store {
    let (store, mut batch) = (Store::open(dir, false).unwrap(), Batch::default());
    batch.put(&Key::number(1), &First("a".into()));
    batch.put(&Key::number(2), &Longer("bb".into(), Some(7)));
    batch.put(&Key::number(3), &Reshaped(9));
    store.commit(&batch).unwrap();
    store
}

fn records<R: Record>(store: &Store) -> Vec<R> {
    store.all().unwrap().into_iter().map(|(_, record)| record).collect()
}

#[test]
fn a_later_build_reads_every_shape_and_an_earlier_one_those_that_only_grew() {
    let dir = tempfile::tempdir().unwrap();
    let store = one_of_each_shape(dir.path());
    assert_eq!(records::<Reshaped>(&store), [1, 2, 9].map(Reshaped));
    assert_eq!(store.take_unreadable(), None);
    assert_eq!(records::<Longer>(&store), [Longer("a".into(), None), Longer("bb".into(), Some(7))]);
    assert_eq!(records::<First>(&store), [First("a".into()), First("bb".into())]);
}

#[test]
fn a_row_that_cannot_be_read_is_handed_over_once_and_kept() {
    let dir = tempfile::tempdir().unwrap();
    let store = one_of_each_shape(dir.path());
    assert_eq!(store.get::<First>(&Key::number(3)), Ok(None));
    records::<First>(&store);
    assert_eq!(store.take_unreadable().unwrap().to_string(), "reminders and schedules (1)");
    records::<First>(&store);
    assert_eq!(store.take_unreadable(), None);
    assert_eq!(store.unreadable(), Some(Unreadable([(Kind::Job, 1)].into())));
    assert_eq!(store.get(&Key::number(3)), Ok(Some(Reshaped(9))));
}

/// Keys and values as they are stored.
fn rows(store: &Store) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut rows = Vec::new();
    for table in [Kind::Inbox, Kind::Transcript, Kind::Job] {
        let all = store.visit(table, Bound::Unbounded, Bound::Unbounded, Order::OldestFirst, &mut |key, value| {
            rows.extend((key != [Kind::Size as u8]).then(|| (key.to_vec(), value.to_vec())));
            true
        });
        all.unwrap();
    }
    rows
}

#[test]
fn a_power_cut_in_the_first_start_on_an_earlier_store_loses_no_row() {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(16));
    let mut kept = flate2::read::GzDecoder::new(&include_bytes!("../../tests/fixtures/peaclaw-48c4caf.redb.gz")[..]);
    std::io::copy(&mut kept, &mut fs::File::create(file::path(dir.path())).unwrap()).unwrap();
    let disk = Disk::under(&dir.path().canonicalize().unwrap());
    let start = disk.now();
    let store = Store::open(&dir.path().canonicalize().unwrap(), true).unwrap();
    let (before, mut batch) = (rows(&store), Batch::default());
    batch.put(&transcript::key(&SessionKey::new("new"), 0), &entry("hi"));
    store.commit(&batch).unwrap();
    store.close();
    let ((root, log), mut platter) = (disk.finish(), Platter::default());
    assert!(before.len() > 30 && log.len() > start + 10);
    for (at, (inode, op)) in log.iter().enumerate() {
        if at >= start {
            let cut = tempfile::tempdir().unwrap();
            platter.cut(root, cut.path(), &mut rng);
            let after = rows(&Store::open(cut.path(), true).unwrap());
            assert!(before.iter().all(|row| after.contains(row)), "cut at {at}");
        }
        platter.take(*inode, op);
    }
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

#[test]
fn reads_see_deferred_writes_in_their_order_and_the_next_commit_stores_them() {
    let folder = tempfile::tempdir().unwrap();
    let (store, mut stored, mut deferred) =
        (Store::open(folder.path(), false).unwrap(), Batch::default(), Batch::default());
    [2, 4, 6].into_iter().for_each(|number| stored.put(&Key::number(number), &batch::Size(number)));
    [(1, 1), (4, 40), (5, 5), (7, 7)]
        .into_iter()
        .for_each(|(key, size)| deferred.put(&Key::number(key), &batch::Size(size)));
    deferred.delete::<batch::Size>(&Key::number(2));
    store.commit(&stored).unwrap();
    store.defer(deferred);
    let first = |store: &Store, order, most| {
        let mut sizes = Vec::new();
        let scanned = store.scan(&Key::default(), &Key::default(), order, &mut |_, batch::Size(size)| {
            sizes.push(size);
            sizes.len() < most
        });
        scanned.map(|()| sizes).unwrap()
    };
    assert_eq!(first(&store, Order::OldestFirst, 9), [1, 40, 5, 6, 7]);
    assert_eq!(first(&store, Order::NewestFirst, 3), [7, 6, 5]);
    assert!(store.get::<batch::Size>(&Key::number(2)).unwrap().is_none());
    store.commit(&Batch::default()).unwrap();
    store.close();
    assert_eq!(first(&Store::open(folder.path(), false).unwrap(), Order::OldestFirst, 9), [1, 40, 5, 6, 7]);
}
