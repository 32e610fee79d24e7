//! A damaged store: what is sound is kept, what is spoilt is never used, and the owner is told which.

use std::fs;
use std::io::Read;
use std::path::PathBuf;

use crate::support::*;
use crate::tools::assert_has;

const STORE: &str = "store-v1.redb";

/// Oldest first.
pub fn set_aside(rig: &Rig) -> Vec<PathBuf> {
    let files = fs::read_dir(rig.state_dir()).unwrap().map(|file| file.unwrap().path());
    let mut files: Vec<_> = files.filter(|path| path.to_string_lossy().contains("/damaged-")).collect();
    files.sort();
    files
}

fn change(rig: &Rig, damage: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(rig.state_dir().join(STORE)).unwrap();
    damage(&mut bytes);
    fs::write(rig.state_dir().join(STORE), bytes).unwrap();
}

/// Changes the first letter of `words`, wherever they are.
fn spoil(rig: &Rig, words: &str) {
    change(rig, |bytes| {
        let places: Vec<_> = bytes.windows(words.len()).map(|there| there == words.as_bytes()).collect();
        assert!(places.contains(&true));
        bytes.iter_mut().zip(places).filter(|(_, found)| *found).for_each(|(byte, _)| *byte = b'X');
    });
}

/// Stopped, with a guest, two reminders and a conversation.
fn household(rig: Rig) -> Rig {
    rig.start();
    make_guest(&rig, STRANGER);
    for words in ["ping-a I owe 100 pounds", "ping-b the gate is green"] {
        rig.ask(OWNER, words);
    }
    for words in ["take 2 pills", "water the ferns"] {
        rig.cli(&["cron", "add", "--at", "3000d", "--reminder", words]).ok();
    }
    wait_until(|| status(&rig)["unsent"] == 0);
    rig.terminate();
    rig
}

/// Another conversation of 9 MB, with no seals, as an earlier build would have left it. One start seals it.
fn enlarge(rig: &Rig) {
    let database = redb::Database::open(rig.state_dir().join(STORE)).unwrap();
    let transaction = database.begin_write().unwrap();
    let mut table = transaction.open_table(redb::TableDefinition::<&[u8], &[u8]>::new("transcripts")).unwrap();
    for number in 0..600_u64 {
        let key = [b"\x06agent:main:old\0", &number.to_be_bytes()[..]].concat();
        table.insert(&key[..], &[&[1, 2, 0, 0x80, 0x7d][..], &[b'o'; 16_000]].concat()[..]).unwrap();
    }
    drop(table);
    transaction.commit().unwrap();
    drop(database);
    rig.cli(&["sessions", "list"]).ok();
    assert!(fs::metadata(rig.state_dir().join(STORE)).unwrap().len() > 9 << 20 && set_aside(rig).is_empty());
}

#[test]
fn one_changed_byte_costs_one_message_or_one_reminder_in_a_store_of_any_size() {
    for is_large in [false, true] {
        let rig = household(Rig::new());
        if is_large {
            enlarge(&rig);
        }
        spoil(&rig, "100 pounds");
        rig.start();
        rig.say(OWNER, "ping-c");
        rig.expect(OWNER, "pong-c.");
        rig.expect(OWNER, "Lost: earlier messages (1).");
        let request = rig.model.last().raw;
        assert!(request.contains("the gate is green") && !request.contains("00 pounds"));
        assert_has(&rig.cli(&["cron", "list"]).ok(), "take 2 pills");
        rig.terminate();

        spoil(&rig, "2 pills");
        rig.start();
        let note = rig.expect(OWNER, "reminders and schedules (1).");
        rig.telegram.press(&note, "My reminders", OWNER);
        assert!(!rig.expect(OWNER, "water the ferns").text.contains("pills"));
        assert_eq!(rig.ask(STRANGER, "ping-guest").text, "pong-guest.");
        assert_eq!(rig.cli(&["sessions", "list"]).ok().contains("agent:main:old"), is_large);
        assert_eq!(rig.telegram.showing(OWNER, "was damaged").len(), 2);
    }
}

#[test]
fn with_no_room_for_a_copy_the_reminders_and_guests_are_saved() {
    let rig = Rig::new();
    let Some(state) = crate::durability::on_a_disk_of(&rig, 80) else { return };
    let rig = household(rig);
    enlarge(&rig);
    rig.cli(&["ask", "hello"]).ok();
    spoil(&rig, "2 pills");
    assert!(state.join("reserve").exists());
    assert!(fs::write(state.join("filler"), vec![1; 80 << 20]).is_err());
    rig.start();
    rig.expect(OWNER, "may be missing: earlier messages");
    assert_has(&rig.cli(&["cron", "list"]).ok(), "water the ferns");
    assert_eq!(rig.ask(STRANGER, "ping-guest").text, "pong-guest.");
}

#[test]
fn nothing_spoilt_goes_into_a_backup() {
    let rig = household(Rig::new());
    enlarge(&rig);
    spoil(&rig, "100 pounds");
    rig.cli(&["backup", "create", "--output", "backup.tar.gz"]).ok();
    let mut backup = Vec::new();
    flate2::read::GzDecoder::new(fs::File::open(rig.path("backup.tar.gz")).unwrap()).read_to_end(&mut backup).unwrap();
    let backup = String::from_utf8_lossy(&backup);
    assert!(backup.contains("the gate is green") && !backup.contains("00 pounds"));
    rig.start();
    rig.expect(OWNER, "Lost: earlier messages (1).");
}

#[test]
fn with_its_header_gone_messages_come_back_jobs_come_back_paused_and_rights_do_not() {
    let rig = household(Rig::new());
    change(&rig, |bytes| bytes[..4096].fill(0));
    rig.start();
    let note = rig.expect(OWNER, "I have paused the reminders");
    assert_has(&note.text, "paired people");
    let jobs: Value = serde_json::from_str(&rig.cli(&["cron", "list", "--all", "--json"]).ok()).unwrap();
    assert_eq!(jobs.as_array().unwrap().iter().map(|job| &job["enabled"]).collect::<Vec<_>>(), [false, false]);
    rig.ask(OWNER, "ping-c");
    assert_has(&rig.model.last().raw, "I owe 100 pounds");
    assert!(!rig.cli(&["pairing", "list"]).ok().contains("2002"));
}

#[test]
fn a_command_is_not_run_again_when_the_record_of_its_start_is_in_doubt() {
    let rig = Rig::new().started();
    rig.model.script([Reply::exec("echo x >> count; sleep 600")]);
    rig.say(OWNER, "work");
    wait_until(|| rig.read("count").is_some_and(|count| !count.is_empty()));
    rig.terminate();
    // The key of the journal.
    spoil(&rig, "\x04agent:main:");
    rig.start();
    rig.expect(OWNER, "messages waiting for an answer (1)");
    assert_eq!(rig.ask(OWNER, "ping-a").text, "pong-a.");
    assert_eq!((rig.read("count").unwrap().as_str(), rig.model.requests().len()), ("x\n", 2));
}

#[test]
fn a_damaged_store_of_an_earlier_version_loses_one_page() {
    let rig = Rig::new();
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(&include_bytes!("../fixtures/peaclaw-48c4caf.redb.gz")[..])
        .read_to_end(&mut bytes)
        .unwrap();
    fs::create_dir(rig.state_dir()).unwrap();
    fs::write(rig.state_dir().join(STORE), bytes).unwrap();
    spoil(&rig, "pong-yesterday");
    rig.start();
    rig.expect(OWNER, "Lost: earlier messages");
    assert_has(&rig.cli(&["cron", "list"]).ok(), "water the ferns");
    assert_has(&rig.cli(&["pairing", "list"]).ok(), "2002");
    rig.ask(OWNER, "ping-a");
    assert!(rig.model.requests().iter().all(|request| !request.raw.contains("Xong")));
}
