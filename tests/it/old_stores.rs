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

use crate::home::fakes::{ACCESS_TOKEN, HomeAssistant};
use crate::housekeeping::{gullible, tidy, work_hard};
use crate::node::Home;
use crate::schedule::{add, runs};
use crate::support::*;
use crate::tools::{Order, assert_has, background, call, obey};

const STORE: &str = "store-v1.redb";
/// A second owner, who is asked before each `write`.
const CAREFUL: i64 = 1003;

/// Its questions last for ten years, so that a kept store has one open.
fn household() -> Rig {
    Rig::new().with(&format!(
        "telegram.allow_from = [{OWNER}, {CAREFUL}]\ntools.senders.{CAREFUL}.ask = ['write']\napprovals.expire = '3650d'"
    ))
}

fn kept(suffix: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(fixtures()).unwrap().map(|file| file.unwrap().path());
    let kept: Vec<_> = all.filter(|path| path.to_string_lossy().ends_with(suffix)).collect();
    assert!(!kept.is_empty());
    kept
}

fn earlier_binary() -> Option<PathBuf> {
    std::env::var_os("PEACLAW_EARLIER").map(PathBuf::from)
}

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
        exchange.answer_json(200, &json!({"user_id": "@pea:example.org", "device_id": "D", "next_batch": token}));
    });
    rig.configure(&format!("[matrix]\nhomeserver = '{}'\naccess_token = 'a-simulated-access-token'", server.url));
    server
}

#[test]
fn every_kept_store_opens_whole_and_its_work_in_hand_is_finished() {
    for fixture in kept(".redb.gz") {
        let rig = household().with("mcp.notes.command = ['python3', 'server.py']");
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

        assert_has(&details(&rig, &rig.ask(OWNER, "/approvals")), "asked-for");
        assert_eq!(rig.read("asked-for"), None);
        rig.say(CAREFUL, "/approve once");
        wait_until(|| rig.read("asked-for").is_some_and(|text| text == "allowed later"));
        assert_has_all_that_lasts(&rig);
    }
}

#[test]
fn every_kept_backup_is_restored_whole() {
    for fixture in kept(".tar.gz") {
        let rig = household();
        rig.cli(&["backup", "restore", fixture.to_str().unwrap()]).ok();
        rig.start();
        assert_eq!(rig.read("ran").as_deref(), Some(""));
        assert_has_all_that_lasts(&rig);
    }
}

fn assert_has_all_that_lasts(rig: &Rig) {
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
    for (chat, command, shown) in
        [(STRANGER, "/queue", "mode: followup"), (STRANGER, "/reasoning", "reasoning is on"), (OWNER, "/think", "high")]
    {
        rig.say(chat, command);
        rig.expect(chat, shown);
    }
    // These read the remaining kinds.
    rig.cli(&["usage"]).ok();
    rig.cli(&["doctor"]);
    let log = rig.log();
    assert!(!log.contains("passed over") && !log.contains("damaged"));
}

#[test]
fn rows_of_an_unknown_version_are_kept_and_named_to_the_owner_and_by_doctor() {
    let rig = Rig::new().started();
    rig.ask(OWNER, "/remind 3000d water the ferns");
    rig.terminate();
    let queue = TableDefinition::<&[u8], &[u8]>::new("queue");
    let keys = [[1, 0, 0, 0, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, 0, 0, 0, 2]];
    let open = || redb::Database::open(rig.state_dir().join(STORE)).unwrap();
    let database = open();
    let transaction = database.begin_write().unwrap();
    for key in keys {
        transaction.open_table(queue).unwrap().insert(&key[..], &[200, 1, 2, 3][..]).unwrap();
    }
    transaction.commit().unwrap();
    drop(database);

    rig.start();
    let named = "messages waiting for an answer (2)";
    rig.expect(OWNER, named);
    assert_has(&rig.cli(&["doctor"]).stdout, named);
    assert_eq!(rig.ask(OWNER, "ping-after").text, "pong-after.");
    assert_eq!(rig.telegram.showing(OWNER, named).len(), 1);
    rig.terminate();
    let database = open();
    let table = database.begin_read().unwrap().open_table(queue).unwrap();
    assert!(keys.iter().all(|key| table.get(&key[..]).unwrap().is_some()));
}

/// Each binary is killed with a message unanswered and an answer unsent, and the other takes over.
#[test]
#[ignore = "needs an earlier binary: just rollback BINARY"]
fn a_rollback_and_a_second_update_lose_nothing_and_repeat_nothing() {
    let rig = Rig::new();
    let (this, earlier) = (rig.binary.borrow().clone(), earlier_binary().expect("PEACLAW_EARLIER names no binary"));
    let lives = [("before", &earlier), ("trial", &this), ("back", &earlier), ("again", &this)];
    for (count, (life, binary)) in lives.into_iter().enumerate() {
        let asked_before = rig.model.requests().len();
        rig.binary.replace(binary.clone());
        rig.model.set_brain(|request| if request.said.contains("ORDER") { obey(request) } else { pong(request) });
        rig.start();
        for (past, _) in &lives[..count] {
            rig.expect(OWNER, &format!("pong-unsent{past}."));
            rig.expect(OWNER, &format!("pong-unanswered{past}."));
        }
        if life == "trial" {
            let history = |index| rig.model.request(index).body["messages"].as_array().unwrap()[1..].to_vec();
            assert_eq!(history(asked_before), history(asked_before - 1), "the update reworded the conversation");
        }
        rig.say(OWNER, &format!("/remind 3000d ferns-{life}"));
        call(&rig, "exec", json!({"command": format!("echo {life} >> ran")}));
        let (request, jobs) = (rig.model.last().raw, rig.cli(&["cron", "list"]).ok());
        for (past, _) in &lives[..count] {
            for words in ["echo ", "ping-unsent", "pong-unsent", "ping-unanswered", "pong-unanswered"] {
                assert!(request.contains(&format!("{words}{past}")), "{life}: {words}{past}");
            }
            assert_has(&jobs, &format!("ferns-{past}"));
            assert_eq!(rig.telegram.showing(OWNER, &format!("pong-unanswered{past}.")).len(), 1);
        }
        wait_until(|| status(&rig)["unsent"] == 0);
        let never = Gate::new();
        rig.model.set_brain(move |request| match request.said.contains("unanswered") {
            true => Reply::text("never").held(&never),
            false => pong(request),
        });
        rig.telegram.fail("sendMessage", Fault::hang().always());
        rig.say(OWNER, &format!("ping-unsent{life}"));
        wait_until(|| status(&rig)["unsent"] == 1);
        rig.say(OWNER, &format!("ping-unanswered{life}"));
        wait_until(|| rig.model.last().said.contains("unanswered"));
        rig.kill();
        rig.telegram.heal();
    }
    assert_eq!(rig.read("ran").unwrap(), "before\ntrial\nback\nagain\n");
    // An earlier binary may not know commands and notices as entries.
    assert!(rig.log().lines().all(|line| !line.contains("passed over") || line.ends_with("kind=Transcript")));
}

/// Makes one record of each kind with the real binary, and kills it with work in hand.
#[test]
#[ignore = "writes a fixture: just store-fixture"]
fn keep_a_store_of_this_version() {
    let rig = household();
    let name = format!("peaclaw-{}", env!("CARGO_PKG_VERSION"));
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
    let _signal = signal_daemon(&rig);
    let home = Home::at("127.0.0.1", rig);
    home.paired("desk", "");
    let rig = &home.rig;
    let never = Gate::new();
    rig.model.set_brain(move |request| match &request.said {
        _ if request.model == "gone" => Reply::error(404, "The model `gone` does not exist"),
        said if said.contains("ORDER") => obey(request),
        said if said.contains("at length") => Reply::text("word ".repeat(1000) + "the last part"),
        said if said.contains("not answered") => Reply::text("never").held(&never),
        said if said.contains("not sent") => Reply::text("an answer that was not sent"),
        _ => pong(request),
    });
    rig.configure("[backup]\npassphrase = 'seven herons in a row'\nfolder = 'no-such-drive'");
    rig.expect(OWNER, "The backup failed");
    rig.restart();
    rig.expect(OWNER, "after a crash");

    make_guest(rig, STRANGER);
    make_guest(rig, STRANGER + 1);
    rig.ask(OWNER, "/speaker family");
    rig.telegram.migrate(GROUP, -1_001_234_567_890);
    rig.telegram.say_in(GROUP, OWNER, &format!("@{BOT_NAME} ping-moved"));
    rig.expect(OWNER, "has moved");
    for (chat, text) in [
        (STRANGER, "ping-first"),
        (STRANGER, "/queue followup"),
        (STRANGER, "/reasoning on"),
        (OWNER, "/think high"),
        (OWNER, "/remind 3000d water the ferns"),
    ] {
        rig.ask(chat, text);
    }
    let unwanted = rig.ask(OWNER, "/remind 3000d unwanted");
    rig.ask(OWNER, &unwanted.buttons.last().unwrap().1);
    rig.cli(&["approvals", "allow", "example.com"]).ok();
    rig.telegram.say_in(GROUP - 1, OWNER, "/status");
    rig.expect(OWNER, "Shall I work in the group");
    leave_notes_and_sources(rig);
    leave_open_questions(rig);
    let _house = leave_watchers(rig);
    call(rig, "mcp", json!({}));
    call(rig, "sessions_spawn", json!({"task": "a task that was not answered"}));
    background(rig, "sleep 600");
    Order::by_owner(rig, "exec", json!({"command": "touch ran; sleep 600"}));
    Order::place(rig, CAREFUL, CAREFUL, "write", json!({"path": "asked-for", "content": "allowed later"})).prompt();
    wait_until(|| rig.read("ran").is_some() && status(rig)["unsent"] == 0);
    rig.cli(&["backup", "create", "--output", "backup.tar.gz"]).ok();
    let is_last_part = |params: &Value| params.to_string().contains("the last part");
    rig.telegram.fail("sendMessage", Fault::hang().when(is_last_part).always());
    rig.say(STRANGER + 1, "answer at length");
    wait_until(|| rig.telegram.calls("sendMessage").iter().any(|call| is_last_part(&call.params)));
    rig.telegram.fail("sendMessage", Fault::hang().always());
    rig.say(STRANGER, "a message whose answer was not sent");
    rig.say(STRANGER, "a message that was not answered");
    wait_until(|| rig.model.last().said.contains("a message that was not answered"));
    rig.kill();
    drop(matrix);

    let store = rig.state_dir().join(STORE);
    let fixture = fixtures().join(format!("{name}.redb.gz"));
    let bytes = fs::read(&store).unwrap();
    let missing: Vec<_> = kinds_in_the_source().difference(&kinds_in(&store)).copied().collect();
    assert_eq!(missing, [0; 0], "make one record of each kind above");
    fs::create_dir_all(fixtures()).unwrap();
    let mut packed =
        GzEncoder::new(File::create_new(fixture).expect("a kept store is never replaced"), Compression::best());
    packed.write_all(&bytes).unwrap();
    packed.finish().unwrap();
    fs::copy(rig.path("backup.tar.gz"), fixtures().join(format!("{name}.tar.gz"))).unwrap();
}

/// Just enough of signal-cli to have an owner there, whose buttons are numbered.
fn signal_daemon(rig: &Rig) -> Server {
    let server = Server::new(Scheme::Http, |exchange| {
        let Ok(request) = serde_json::from_slice::<Value>(&exchange.body) else {
            exchange.start_events();
            while !exchange.client_gone() {
                exchange.send_piece(b":\n");
                std::thread::sleep(Duration::from_millis(200));
            }
            return;
        };
        let result = json!({"results": [{"type": "SUCCESS"}], "timestamp": 1});
        exchange.answer_json(200, &json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    });
    rig.configure(&format!("[signal]\naccount = '+15555550100'\nallow_from = '+15555550101'\nurl = '{}'", server.url));
    server
}

/// A tidying, the offer of a skill, a page that was read and an address that the model made up.
fn leave_notes_and_sources(rig: &Rig) {
    rig.model.set_clerk(gullible);
    work_hard(rig);
    tidy(rig);
    rig.expect(OWNER, "as a skill");
    let site = Server::new(Scheme::Http, |exchange| exchange.answer(200, &[], "a page"));
    // A choice of address has a price only while its host is not listed.
    call(rig, "web_fetch", json!({"url": format!("{}/page", site.url)}));
    reload(rig, &format!("web.allow_hosts = ['127.0.0.1:{}']", site.port));
    call(rig, "web_fetch", json!({"url": format!("{}/page", site.url)}));
    rig.model.script([Reply::text("Try https://example.com/made/up")]);
    rig.ask(OWNER, "where else?");
    rig.ask(OWNER, "/new");
}

/// About a folder, a voice note, a model that is gone, and forgetting.
fn leave_open_questions(rig: &Rig) {
    let vault = tempfile::Builder::new().prefix("vault").tempdir().unwrap();
    fs::set_permissions(vault.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    fs::write(vault.path().join("note.md"), "in the vault").unwrap();
    Order::by_owner(rig, "read", json!({"path": vault.path().join("note.md")})).result();
    rig.expect(OWNER, "refused a folder");
    rig.telegram.post(OWNER, OWNER, json!({"voice": rig.telegram.file(b"OggS")}));
    rig.expect(OWNER, "I cannot hear voice notes yet");
    rig.ask(CAREFUL, "/model sim/gone");
    rig.say(CAREFUL, "ping-gone");
    rig.expect(CAREFUL, "I cannot find the model");
    rig.ask(CAREFUL, "/model default");
    rig.say(STRANGER, "/forget ping-first");
    rig.expect(STRANGER, "Shall I erase it");
}

/// A command's output, a reading of the home, and a job that waits for a yes.
fn leave_watchers(rig: &Rig) -> HomeAssistant {
    let house = HomeAssistant::new();
    house.set("sensor.freezer", "-18");
    reload(rig, &format!("skills.entries.home-assistant.api_key = '{} {ACCESS_TOKEN}'", house.url));
    add(rig, &["--trigger", r#"{"entity": "sensor.freezer", "above": -10}"#, "--reminder", "thawing"]);
    house.wait_for_subscribers(1);
    house.set("sensor.freezer", "-3");
    rig.expect(OWNER, "-3 °C");
    let watcher = add(rig, &["--every", "3000d", "--watch", "echo watched"]);
    rig.cli(&["cron", "run", &watcher]).ok();
    wait_until(|| runs(rig, &watcher) == ["delivered"]);
    let job = json!({"schedule": {"everyMs": 1000}, "payload": {"message": "a costly task"}});
    call(rig, "cron", json!({"action": "add", "job": job}));
    rig.expect(OWNER, "Shall I start it?");
    house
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
    // A loss is stored only until the owners are told of it.
    let lines = lines.filter(|line| !line.contains("Loss = "));
    lines.filter_map(|line| line.split_once(" = ")?.1.strip_suffix(',')?.parse().ok()).collect()
}
