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
fn any_zeroed_page_costs_only_its_own_rows_and_the_file_is_set_aside_as_it_was() {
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
        match times_damaged(dir.path()).pop() {
            Some(at) => {
                set_aside += 1;
                let (path, losses) = (dir.path().join(format!("damaged-{}.redb", at.0)), records::<Loss>(&store));
                assert!(entries == 200 || (entries > 180 && losses[0].touches(Kind::Transcript)), "page {page}");
                assert_eq!(fs::read(path).unwrap()[4096..], damaged[4096..], "page {page}");
            }
            None => assert_eq!(entries, 200, "page {page}"),
        }
    }
    assert!(set_aside > 10);
}

/// A store with a past, so that its file has pages that are no longer in use. Job 0 was deleted and job 1 changed.
fn lived_in(dir: &Path) -> Vec<(Vec<u8>, Vec<u8>)> {
    let store = filled(dir, &["main"], 60);
    for (number, name) in [(0, Some("deleted")), (1, Some("old")), (2, Some("two")), (1, Some("new")), (0, None)] {
        let mut batch = Batch::default();
        match name {
            Some(name) => batch.put(&Key::number(number), &First(name.into())),
            None => batch.delete::<First>(&Key::number(number)),
        }
        store.commit(&batch).unwrap();
    }
    let rows = rows(&store);
    store.close();
    rows
}

#[test]
fn whichever_byte_changes_nothing_spoilt_is_read_and_nothing_is_lost_untold() {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(58));
    let before = lived_in(dir.path());
    let whole = fs::read(file::path(dir.path())).unwrap();
    let pages = (0..whole.len()).step_by(4096).filter(|page| whole[*page] != 0);
    let (mut salvaged, mut exact) = (0, 0);
    // What holds a page together is at its start.
    for (page, within) in pages.flat_map(|page| [4, 16, 64, 320, 320, 4096].map(|within| (page, within))) {
        let (dir, mut damaged, at) = (tempfile::tempdir().unwrap(), whole.clone(), page + rng.usize(..within));
        damaged[at] ^= rng.u8(1..);
        fs::write(file::path(dir.path()), damaged).unwrap();
        let store = Store::open(dir.path(), false).unwrap();
        let (loss, mut after) = (records::<Loss>(&store).pop(), rows(&store));
        salvaged += usize::from(loss.is_some());
        let loss = loss.unwrap_or_default();
        let is_stray = |key: &[u8]| loss.stray_jobs.iter().any(|job| key == Key::number(*job).stored(Kind::Job));
        let missing: Vec<_> = before.iter().filter(|row| !after.contains(row)).collect();
        after.retain(|(key, _)| key[0] != Kind::Loss as u8 && !is_stray(key));
        assert!(after.iter().all(|row| before.contains(row)), "byte {at}");
        assert!(missing.iter().all(|(key, _)| loss.touches(Kind::of(key).unwrap())), "byte {at}");
        assert!(missing.len() < 20, "byte {at}");
        exact += usize::from(missing.len() == 1);
    }
    assert!(salvaged > 30 && exact > 3, "{salvaged} {exact}");
}

fn spoil(path: &Path, words: &[u8]) {
    let mut bytes = fs::read(path).unwrap();
    let places: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(words)).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| bytes[at] ^= 1);
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_power_cut_in_a_salvage_loses_nothing_more_and_the_loss_is_still_told() {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(58));
    let (mut sound, path) = (lived_in(dir.path()), dir.path().canonicalize().unwrap());
    spoil(&file::path(&path), b"two");
    sound.retain(|(_, value)| !value.ends_with(b"two"));
    let disk = Disk::under(&path);
    let start = disk.now();
    Store::open(&path, false).unwrap().close();
    let ((root, log), mut platter) = (disk.finish(), Platter::default());
    assert!(log.len() > start + 5);
    for (at, (inode, op)) in log.iter().enumerate() {
        for _ in 0..if at >= start { 3 } else { 0 } {
            let cut = tempfile::tempdir().unwrap();
            platter.cut(root, cut.path(), &mut rng);
            let store = Store::open(cut.path(), true).unwrap();
            assert!(records::<Loss>(&store)[0].notice().contains("Lost: reminders and schedules (1)."), "cut at {at}");
            let mut after = rows(&store);
            after.retain(|(key, _)| key[0] != Kind::Loss as u8);
            assert!(after == sound, "cut at {at}");
        }
        platter.take(*inode, op);
    }
}

#[test]
fn a_row_that_spoils_while_the_store_is_open_is_never_read_even_once_its_page_is_rewritten() {
    for rewritten in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        let store = filled(dir.path(), &["a", "b"], 1500);
        assert_eq!(records::<Entry>(&store).len(), 3000);
        spoil(&file::path(dir.path()), format!("a {:0200}", 7).as_bytes());
        if rewritten {
            let mut batch = Batch::default();
            batch.put(&transcript::key(&SessionKey::new("a"), 8), &entry("next door"));
            store.commit(&batch).unwrap();
        }
        assert_eq!(records::<Entry>(&store).len(), 2999);
        assert!(records::<Loss>(&store)[0].notice().contains("Lost: earlier messages (1)."));
    }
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
