//! Nothing of the owner's is deleted unannounced, and backups are offered.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::clock::{set_clock, with_clock};
use crate::durability::on_a_disk_of;
use crate::support::*;
use crate::tools::assert_has;

/// It is sparse, so it takes no room.
fn received(rig: &Rig, name: &str, megabytes: u64, days_ago: u64) -> String {
    let path = format!("media/inbound/{name}");
    rig.write(&path, "");
    let file = fs::File::options().write(true).open(rig.workspace().join(&path)).unwrap();
    file.set_len(megabytes << 20).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(days_ago * 86_400)).unwrap();
    path
}

/// Whatever follows a turn has begun when the next one is answered.
fn turns(rig: &Rig, tag: &str) {
    for round in 0..3 {
        rig.say(OWNER, &format!("ping-{tag}{round}"));
        rig.expect(OWNER, &format!("pong-{tag}{round}."));
    }
}

fn leave_free(filler: &Path, megabytes: u64) {
    let disk = nix::sys::statvfs::statvfs(filler.parent().unwrap()).unwrap();
    let excess = disk.blocks_available() * disk.fragment_size() - (megabytes << 20);
    nix::fcntl::posix_fallocate(fs::File::create(filler).unwrap(), 0, excess as i64).unwrap();
}

/// Chats of 36 MB each, named by how many days ago they were last used. Saying that much would take too long.
fn store_old_chats(rig: &Rig, ages: [u64; 3]) {
    let database = redb::Database::open(rig.state_dir().join("store-v1.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    let table = |name| transaction.open_table(redb::TableDefinition::<&[u8], &[u8]>::new(name)).unwrap();
    let (mut transcripts, mut bytes) = (table("transcripts"), 0);
    for days in ages {
        let at = SystemTime::UNIX_EPOCH.elapsed().unwrap() - Duration::from_secs(days * 86_400);
        let entry = postcard::to_stdvec(&(1_u8, at.as_millis() as i64, 0_u8, "o".repeat(60_000))).unwrap();
        for number in 0..600_u64 {
            let key = [format!("\x06agent:main:aged-{days}\0").as_bytes(), &number.to_be_bytes()].concat();
            transcripts.insert(&key[..], &entry[..]).unwrap();
            bytes += (key.len() + entry.len()) as u64;
        }
    }
    table("queue").insert(&[40][..], &postcard::to_stdvec(&(1_u8, bytes)).unwrap()[..]).unwrap();
    drop(transcripts);
    transaction.commit().unwrap();
}

#[test]
fn history_goes_only_when_room_is_needed_and_the_oldest_first() {
    let rig = Rig::new();
    let Some(state) = on_a_disk_of(&rig, 600) else { return };
    rig.cli(&["sessions", "list"]).ok();
    store_old_chats(&rig, [300, 200, 100]);
    rig.start();
    let there = || ["aged-300", "aged-200", "aged-100"].map(|name| rig.cli(&["sessions", "list"]).ok().contains(name));
    turns(&rig, "roomy");
    assert!(rig.telegram.showing(OWNER, "nearly full").is_empty());

    leave_free(&state.join("filler"), 50);
    turns(&rig, "short");
    rig.expect(OWNER, "I will delete the oldest");
    turns(&rig, "warned");
    assert_eq!(there(), [true; 3]);

    leave_free(&state.join("filler2"), 6);
    turns(&rig, "full");
    rig.expect(OWNER, "I have deleted my oldest conversations");
    turns(&rig, "after");
    assert_eq!(there(), [false, true, true]);
    assert_has(&rig.model.last().raw, "ping-roomy0");
}

#[test]
fn files_go_only_when_room_is_needed_and_the_owner_hears_before_and_after() {
    let rig = Rig::new();
    let Some(state) = on_a_disk_of(&rig, 200) else { return };
    rig.start();
    let files = [received(&rig, "old", 200, 90), received(&rig, "newer", 200, 60), received(&rig, "new", 200, 40)];
    let there = || files.clone().map(|path| rig.workspace().join(path).exists());
    turns(&rig, "roomy");
    assert!(rig.telegram.showing(OWNER, "nearly full").is_empty());

    leave_free(&state.join("filler"), 18);
    turns(&rig, "short");
    rig.expect(OWNER, "I will delete the oldest");
    turns(&rig, "warned");
    assert_eq!(there(), [true; 3]);

    leave_free(&state.join("filler2"), 2);
    turns(&rig, "full");
    rig.expect(OWNER, "I have deleted the oldest of the photos and files that I had kept (1)");
    turns(&rig, "after");
    assert_eq!(there(), [false, true, true], "a full disk is no way to delete them all");
    assert_eq!(rig.telegram.showing(OWNER, "nearly full").len(), 2);
}

#[test]
fn a_wrong_clock_deletes_nothing() {
    if !installed("faketime") {
        return;
    }
    for bounds in ["", "session.keep_for = '30d'\nmedia.keep_for = '30d'"] {
        let rig = with_clock(Rig::new().with(bounds), "-10y").started();
        let file = received(&rig, "photo", 1, 2);
        for (clock, words) in [("-10y", "said in the past"), ("+0", "said in the present")] {
            set_clock(&rig, clock);
            rig.say(OWNER, &format!("ping-{} {words}", clock.len()));
            rig.expect(OWNER, &format!("pong-{}.", clock.len()));
        }
        rig.say(OWNER, "/new");
        turns(&rig, "now");
        set_clock(&rig, "+10y");
        rig.restart();
        turns(&rig, "future");
        let kept = rig.cli(&["sessions", "export", "telegram:direct:1001"]).ok();
        assert!(kept.contains("said in the past") && kept.contains("said in the present"), "{bounds}");
        assert!(rig.read(&file).is_some(), "{bounds}");
    }
}

#[test]
fn backups_are_offered_once_and_one_press_turns_them_on() {
    if !installed("faketime") {
        return;
    }
    let rig = with_clock(Rig::new(), "-2d").started();
    ["a", "b"].into_iter().for_each(|tag| turns(&rig, tag));
    assert!(rig.telegram.showing(OWNER, "Backups are off").is_empty(), "not on the first day");
    set_clock(&rig, "+0");
    turns(&rig, "c");
    let offer = rig.expect(OWNER, "Backups are off");
    wait_until(|| status(&rig)["unsent"] == 0);
    rig.restart();
    turns(&rig, "d");
    assert_eq!(rig.telegram.showing(OWNER, "Backups are off").len(), 1);

    rig.telegram.press(&offer, "Turn on backups", OWNER);
    let shown = rig.expect(OWNER, "This is their passphrase").text;
    let passphrase = shown.split_whitespace().find(|word| word.matches('-').count() == 3).unwrap();
    rig.expect(OWNER, "That file is my backup");
    let sent = rig.telegram.sent().into_iter().find_map(|sent| sent.file).unwrap();
    fs::write(rig.path("sent.age"), sent.bytes).unwrap();
    let stranger = Rig::new().with_env("PEACLAW_BACKUP_PASSPHRASE", passphrase);
    stranger.cli(&["backup", "verify", rig.path("sent.age").to_str().unwrap()]).ok();

    rig.telegram.press(&offer, "Turn on backups", OWNER);
    rig.expect(OWNER, "on already");
    turns(&rig, "e");
    assert_eq!(rig.telegram.showing(OWNER, passphrase).len(), 1);
    let kept = rig.cli(&["sessions", "export", "telegram:direct:1001"]).ok();
    assert_has(&kept, "/backup on");
    assert!(![kept, rig.log(), rig.model.last().raw].concat().contains(passphrase));
}
