//! Stores that earlier versions wrote. Every later version must open each of them, and find it whole.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use redb::{ReadableDatabase, ReadableTable, TableDefinition, TableHandle};

use crate::node::Home;
use crate::support::*;
use crate::tools::{Order, assert_has, background, call, obey};

const STORE: &str = "store-v1.redb";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// Just enough of Matrix to be given a cursor. It notes the path of each sync.
fn homeserver(rig: &Rig, token: &'static str, syncs: Arc<Mutex<Vec<String>>>) -> Server {
    let server = Server::new(Scheme::Http, move |exchange| {
        if exchange.path.contains("/sync") {
            syncs.lock().unwrap().push(exchange.path.clone());
            std::thread::sleep(Duration::from_millis(200));
        }
        exchange.answer_json(200, &json!({"user_id": "@pea:example.org", "next_batch": token}));
    });
    rig.configure(&format!("[matrix]\nhomeserver = '{}'\naccess_token = 'a-simulated-access-token'", server.url));
    server
}

#[test]
fn every_kept_store_opens_whole_and_its_work_in_hand_is_finished() {
    let kept = fs::read_dir(fixtures()).unwrap().map(|file| file.unwrap().path());
    let kept: Vec<_> = kept.filter(|path| path.to_string_lossy().ends_with(".redb.gz")).collect();
    assert!(!kept.is_empty());
    for fixture in kept {
        let rig = Rig::new().with("mcp.notes.command = ['python3', 'server.py']");
        rig.model.set_brain(|request| Reply::text(format!("```\n{} {}\n```", request.said, request.results.concat())));
        fs::create_dir(rig.state_dir()).unwrap();
        let mut store = File::create(rig.state_dir().join(STORE)).unwrap();
        io::copy(&mut GzDecoder::new(File::open(&fixture).unwrap()), &mut store).unwrap();
        let syncs = Arc::default();
        let _matrix = homeserver(&rig, "new", Arc::clone(&syncs));
        rig.start();

        let resumed = wait_for(|| syncs.lock().unwrap().iter().find(|path| path.contains("since=")).cloned());
        assert_has(&resumed, "since=kept");
        rig.expect(STRANGER, "an answer that was not sent");
        rig.expect(STRANGER, "a message that was not answered");
        rig.expect(OWNER, "interrupted, outcome unknown");
        rig.expect(OWNER, "killed by a crash or a power cut");
        rig.expect(OWNER, "Your sub-agent");
        assert_eq!(rig.read("ran"), None);

        let guests_session = format!("agent:main:telegram:direct:{STRANGER}");
        for (args, shown) in [
            (&["sessions", "list"][..], guests_session.as_str()),
            (&["sessions", "show", &guests_session], "pong-first."),
            (&["cron", "list"], "water the ferns"),
            (&["cron", "list"], "imported"),
            (&["pairing", "list"], "guest    telegram 2002"),
            (&["approvals", "list"], "example.com:443"),
            (&["nodes"], "desk"),
        ] {
            assert_has(&rig.cli(args).stdout, shown);
        }
        for (chat, command, shown) in [
            (STRANGER, "/queue", "mode: followup"),
            (STRANGER, "/reasoning", "reasoning is on"),
            (OWNER, "/think", "high"),
        ] {
            rig.say(chat, command);
            rig.expect(chat, shown);
        }
        // These read the remaining kinds.
        rig.cli(&["usage"]).ok();
        rig.cli(&["doctor"]);
        let log = rig.log();
        assert!(!log.contains("passed over") && !log.contains("damaged"), "{}", fixture.display());
    }
}

/// Makes one record of each kind with the real binary, and kills it with work in hand.
#[test]
#[ignore = "writes a fixture: just store-fixture"]
fn keep_a_store_of_this_version() {
    let rig = Rig::new();
    let job = json!({
        "id": "imported", "name": "imported", "schedule": {"kind": "cron", "expr": "0 7 1 1 *"},
        "payload": {"kind": "agentTurn", "message": "Sum up"},
    });
    fs::create_dir_all(rig.path("claw/cron")).unwrap();
    fs::write(rig.path("claw/openclaw.json"), "{}").unwrap();
    fs::write(rig.path("claw/cron/jobs.json"), json!({"version": 1, "jobs": [job]}).to_string()).unwrap();
    rig.cli(&["import", "claw"]).ok();
    let mut yesterday = rig.command(&["ask", "ping-yesterday"]);
    yesterday.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1").env("FAKETIME", "-1d");
    assert!(yesterday.env("FAKETIME_DONT_FAKE_MONOTONIC", "1").status().unwrap().success());

    let server = rig.path("server.py");
    fs::write(&server, include_str!("support/mcp.py")).unwrap();
    rig.configure(&format!("[mcp.notes]\ncommand = ['python3', {server:?}, '1']\nreadable = [{server:?}]"));
    let matrix = homeserver(&rig, "kept", Arc::default());
    let home = Home::at("127.0.0.1", rig);
    home.paired("desk", "");
    let rig = &home.rig;
    let never = Gate::new();
    rig.model.set_brain(move |request| match &request.said {
        said if said.contains("ORDER") => obey(request),
        said if said.contains("not answered") => Reply::text("never").held(&never),
        said if said.contains("not sent") => Reply::text("an answer that was not sent"),
        _ => pong(request),
    });
    rig.configure("[backup]\npassphrase = 'seven herons in a row'\nfolder = 'no-such-drive'");
    rig.expect(OWNER, "The backup failed");
    rig.restart();
    rig.expect(OWNER, "after a crash");

    make_guest(rig, STRANGER);
    for (chat, text) in [
        (STRANGER, "ping-first"),
        (STRANGER, "/queue followup"),
        (STRANGER, "/reasoning on"),
        (OWNER, "/think high"),
        (OWNER, "/remind 3000d water the ferns"),
    ] {
        rig.ask(chat, text);
    }
    rig.cli(&["approvals", "allow", "example.com"]).ok();
    rig.telegram.say_in(GROUP - 1, OWNER, "/status");
    rig.expect(OWNER, "Shall I work in the group");
    call(rig, "mcp", json!({}));
    call(rig, "sessions_spawn", json!({"task": "a task that was not answered"}));
    background(rig, "sleep 600");
    Order::by_owner(rig, "exec", json!({"command": "touch ran; sleep 600"}));
    wait_until(|| rig.read("ran").is_some() && status(rig)["unsent"] == 0);
    rig.telegram.fail("sendMessage", Fault::hang().always());
    rig.say(STRANGER, "a message whose answer was not sent");
    rig.say(STRANGER, "a message that was not answered");
    wait_until(|| rig.model.last().said.contains("a message that was not answered"));
    rig.kill();
    drop(matrix);

    let store = rig.state_dir().join(STORE);
    let fixture = fixtures().join(format!("store-{}.redb.gz", env!("CARGO_PKG_VERSION")));
    let bytes = fs::read(&store).unwrap();
    let missing: Vec<_> = kinds_in_the_source().difference(&kinds_in(&store)).copied().collect();
    assert_eq!(missing, [0; 0], "make one record of each kind above");
    fs::create_dir_all(fixtures()).unwrap();
    let mut packed =
        GzEncoder::new(File::create_new(fixture).expect("a kept store is never replaced"), Compression::best());
    packed.write_all(&bytes).unwrap();
    packed.finish().unwrap();
}

fn kinds_in(store: &Path) -> BTreeSet<u8> {
    let database = redb::Database::open(store).unwrap();
    let (transaction, mut kinds) = (database.begin_read().unwrap(), BTreeSet::new());
    for handle in transaction.list_tables().unwrap() {
        let table = transaction.open_table(TableDefinition::<&[u8], &[u8]>::new(handle.name())).unwrap();
        kinds.extend(table.iter().unwrap().map(|row| row.unwrap().0.value()[0]));
    }
    kinds
}

fn kinds_in_the_source() -> BTreeSet<u8> {
    let lines = include_str!("../../src/store/record.rs").lines();
    lines.filter_map(|line| line.split_once(" = ")?.1.strip_suffix(',')?.parse().ok()).collect()
}
