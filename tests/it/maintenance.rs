//! `doctor` and `backup`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::support::*;
use crate::tools::assert_has;

pub const PASSPHRASE: &str = "seven herons in a row";

fn shell(rig: &Rig, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(rig.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[track_caller]
fn refused(rig: &Rig, args: &[&str], why: &str) {
    let output = rig.cli(args);
    assert!(output.code == Some(1) && output.stderr.contains(why), "{output:?}");
}

#[test]
fn a_backup_of_a_running_gateway_restores_all_but_its_secrets_and_the_work_in_hand() {
    let rig = Rig::new().started();
    let deep = format!("{}/note.md", "a-long-folder-name/".repeat(8).trim_end_matches('/'));
    rig.write(&deep, "deep");
    shell(&rig, "cd state; for at in home workspace-main.browser; do mkdir -p $at; echo a-login >$at/cookies; done");
    rig.write(".hidden/run.sh", "echo hi");
    fs::set_permissions(rig.workspace().join(".hidden/run.sh"), Permissions::from_mode(0o755)).unwrap();
    symlink(rig.settings_path(), rig.workspace().join("link")).unwrap();
    rig.ask(OWNER, "ping-before");
    make_guest(&rig, STRANGER);
    rig.cli(&["ask", "/remind 5h water the ferns"]).ok();
    rig.cli(&["ask", "/secret SOME_KEY a-secret-from-the-chat"]).ok();
    rig.cli(&["ask", "/config set guests.messages_per_hour 77"]).ok();
    let gate = Gate::new();
    rig.model.script([Reply::text("never").held(&gate)]);
    rig.say(STRANGER, "ping-in-hand");
    gate.wait_reached();

    rig.cli(&["backup", "create", "--output", "b.tar.gz"]).ok();
    refused(&rig, &["backup", "create", "--output", "b.tar.gz"], "exists");
    assert_has(&rig.cli(&["backup", "verify", "b.tar.gz"]).ok(), "no settings or keys");
    assert_has(&shell(&rig, "tar tzf b.tar.gz"), &deep);
    let all = shell(&rig, "gzip -dc b.tar.gz");
    assert!([TOKEN, MODEL_KEY, "a-secret-from-the-chat", "a-login"].iter().all(|secret| !all.contains(secret)));

    refused(&rig, &["backup", "restore", "b.tar.gz", "--force"], "running");
    rig.kill();
    refused(&rig, &["backup", "restore", "b.tar.gz"], "not empty");
    fs::remove_dir_all(rig.state_dir()).unwrap();
    rig.cli(&["backup", "restore", "b.tar.gz"]).ok();
    assert_eq!(rig.read(&deep).as_deref(), Some("deep"));
    assert_eq!(shell(&rig, "state/workspace/.hidden/run.sh"), "hi\n");
    assert_eq!(fs::read_link(rig.workspace().join("link")).unwrap(), rig.settings_path());
    let earlier = rig.model.requests().len();
    rig.start();
    assert_has(&rig.ask(OWNER, "ping-after").text, "pong-after");
    assert_has(&rig.model.last().raw, "pong-before");
    assert_has(&rig.ask(STRANGER, "ping-guest").text, "pong-guest");
    assert_eq!(rig.model.requests().len(), earlier + 2);
    assert_has(&rig.cli(&["cron", "list"]).ok(), "water the ferns");
    assert_has(&rig.cli(&["ask", "/config get guests"]).ok(), "77");
}

#[test]
fn a_backup_that_was_packed_again_restores_in_each_format_of_tar() {
    let rig = Rig::new();
    // Over 100 bytes, which ustar cuts in two and the others put in a header of their own.
    let deep = format!("{}é note.md", "a-long-folder-name/".repeat(8));
    rig.write(&deep, "deep");
    symlink("../x", rig.workspace().join("link")).unwrap();
    rig.cli(&["backup", "create", "--output", "ours"]).ok();
    shell(&rig, "mkdir x; tar xzf ours -C x");
    for format in ["ustar", "pax", "gnu"] {
        shell(&rig, &format!("tar czf again -H {format} -C x manifest.json records state; rm -r state"));
        rig.cli(&["backup", "restore", "again"]).ok();
        assert_eq!(rig.read(&deep).as_deref(), Some("deep"), "{format}");
        assert_eq!(fs::read_link(rig.workspace().join("link")).unwrap().to_str(), Some("../x"));
    }
}

#[test]
fn a_bad_backup_changes_nothing_and_force_deletes_nothing() {
    let rig = Rig::new();
    rig.write("note.md", "old");
    rig.cli(&["backup", "create", "--output", "good"]).ok();
    rig.write("note.md", "new");
    let good = fs::read(rig.path("good")).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    let escaping = "mkdir x; tar xzf good -C x; cd x; echo out >out; \
        tar cz -P --format=gnu --transform 's,^out,state/workspace/../../out,' -f ../escaping manifest.json records out";
    shell(&rig, escaping);
    for bad in [&flipped, &good[..good.len() - 3], b"", b"hello", &fs::read(rig.path("escaping")).unwrap()] {
        fs::write(rig.path("bad"), bad).unwrap();
        refused(&rig, &["backup", "verify", "bad"], "damaged");
        refused(&rig, &["backup", "restore", "bad", "--force"], "damaged");
        assert_eq!(rig.read("note.md").as_deref(), Some("new"));
    }
    rig.cli(&["backup", "restore", "good", "--force"]).ok();
    assert_eq!(rig.read("note.md").as_deref(), Some("old"));
    assert_eq!(shell(&rig, "cat state/replaced-*/workspace/note.md"), "new");
}

#[test]
fn a_scheduled_backup_from_the_chat_brings_back_the_settings_and_keys() {
    let rig = Rig::new().with_env("THE_TOKEN", TOKEN);
    fs::write(rig.path("key"), MODEL_KEY).unwrap();
    rig.configure("telegram.token = { env = 'THE_TOKEN' }\nproviders.sim.api_key = { file = 'key' }");
    rig.start();
    rig.ask(OWNER, "ping-before");
    assert_has(&details(&rig, &rig.ask(OWNER, "/backup")), "/secret backup.passphrase");
    rig.say(OWNER, &format!("/secret backup.passphrase {PASSPHRASE}"));
    rig.expect(OWNER, "That file is my backup");
    rig.restart();
    rig.ask(OWNER, "ping-later");
    let files: Vec<_> = rig.telegram.sent().into_iter().filter_map(|sent| sent.file).collect();
    assert_eq!(files.len(), 1, "the next is due in a week");
    fs::write(rig.path("b.age"), &files[0].bytes).unwrap();

    rig.kill();
    shell(&rig, "rm -r state key peaclaw.toml");
    refused(&rig, &["backup", "restore", "b.age"], "passphrase is needed");
    let rig = rig.with_env("THE_TOKEN", "").with_env("PEACLAW_BACKUP_PASSPHRASE", "some other words");
    refused(&rig, &["backup", "restore", "b.age"], "passphrase is wrong");
    let rig = rig.with_env("PEACLAW_BACKUP_PASSPHRASE", PASSPHRASE);
    rig.cli(&["backup", "restore", "b.age"]).ok();
    assert_has(&rig.cli(&["backup", "verify", "b.age"]).ok(), "the settings with their keys");
    rig.start();
    rig.say(OWNER, "ping-after");
    rig.expect(OWNER, "pong-after");
    assert_has(&rig.model.last().raw, "pong-before");
    assert_eq!(rig.model.last().key, MODEL_KEY);
}

#[test]
fn a_missing_drive_is_reported_and_a_present_one_keeps_the_newest() {
    let rig = Rig::new().with(&format!("[backup]\npassphrase = '{PASSPHRASE}'\nfolder = 'drive'\nkeep = 2")).started();
    assert_has(&details(&rig, &rig.expect(OWNER, "Check that it is plugged in")), "Is the drive mounted");
    assert_has(&rig.cli(&["doctor"]).stdout, "FAULT backup");
    shell(
        &rig,
        "mkdir -m 777 drive; cd drive; touch peaclaw-mine.tar.gz.age peaclaw-2020-01-01-000000.tar.gz.age peaclaw-2021-01-01-000000.tar.gz.age",
    );
    rig.say(OWNER, "/backup");
    let saved = rig.expect(OWNER, "Saved peaclaw-").text;
    let name = saved.split(' ').nth(1).unwrap();
    assert_eq!(
        shell(&rig, "ls -A drive"),
        format!("peaclaw-2021-01-01-000000.tar.gz.age\n{name}\npeaclaw-mine.tar.gz.age\n")
    );
    rig.cli(&["backup", "verify", &format!("drive/{name}")]).ok();
}

#[test]
fn backups_of_a_store_begun_anew_never_displace_the_last_from_before_the_damage() {
    let rig = Rig::new().with(&format!("[backup]\npassphrase = '{PASSPHRASE}'\nfolder = 'drive'\nkeep = 1"));
    shell(
        &rig,
        "mkdir -m 777 drive; cd drive; touch peaclaw-2020-01-01-000000.tar.gz.age peaclaw-2021-01-01-000000.tar.gz.age",
    );
    rig.cli(&["status"]).ok();
    fs::write(rig.state_dir().join("store-v1.redb"), [7; 5000]).unwrap();
    rig.start();
    let saved = rig.expect(OWNER, "Keep the last earlier backup").text;
    let name = saved.split(' ').nth(1).unwrap();
    assert_eq!(shell(&rig, "ls -A drive"), format!("peaclaw-2021-01-01-000000.tar.gz.age\n{name}\n"));
}

#[test]
fn the_real_age_opens_ours_and_we_open_its() {
    if Command::new("age").arg("--version").output().is_err() {
        return skip("age is not installed");
    }
    let rig = Rig::new().with_env("PEACLAW_BACKUP_PASSPHRASE", PASSPHRASE);
    let mut random = fastrand::Rng::with_seed(1);
    rig.write("noise", (0..200_000).map(|_| random.u8(..)).collect::<Vec<_>>());
    rig.cli(&["backup", "create", "--encrypt", "--output", "ours"]).ok();
    let age = |args: &[&str], prompts: &[&str]| {
        let mut command = Command::new("setsid");
        command.args(["--ctty", "--wait", "age"]).args(args).current_dir(rig.path(""));
        let mut age = Pty::spawn(command);
        for prompt in prompts {
            age.expect(prompt);
            age.press(&format!("{PASSPHRASE}\n"));
        }
        assert_eq!(age.exit_code(), Some(0), "{}", age.output());
    };
    age(&["-d", "-o", "plain", "ours"], &["Enter passphrase"]);
    shell(&rig, "tar xzOf plain state/workspace/noise | cmp - state/workspace/noise");
    age(&["-p", "-o", "theirs", "plain"], &["Enter passphrase", "Confirm passphrase"]);
    rig.cli(&["backup", "verify", "theirs"]).ok();
}

#[test]
fn doctor_finds_no_fault_in_a_working_gateway_and_calls_no_model() {
    let rig = Rig::over(Scheme::Https).started();
    let report: Value = serde_json::from_str(&rig.cli(&["doctor", "--json"]).ok()).unwrap();
    for name in ["settings", "network", "provider sim", "telegram", "sandbox", "disk", "store"] {
        let is_ok = |check: &Value| check["check"] == name && check["verdict"] == "ok";
        assert!(report["checks"].as_array().unwrap().iter().any(is_ok), "{name}: {report}");
    }
    rig.say(OWNER, "/doctor");
    let found = details(&rig, &rig.expect(OWNER, "I have checked myself"));
    assert_has(&found, "No fault found");
    assert_has(&found, "with a valid certificate");
    assert!(rig.model.requests().is_empty());
}

#[test]
fn doctor_names_each_fault_and_fixes_the_modes() {
    let rig = Rig::over(Scheme::Https).with_env("SSL_CERT_FILE", "");
    assert_has(&rig.cli(&["doctor"]).stdout, "FAULT tls");

    let rig =
        Rig::new().with("agent.model = 'sim/other'\nagent.fallbacks = ['openai/gpt-5']\ntelegram.token = '1:wrong'");
    fs::set_permissions(rig.settings_path(), Permissions::from_mode(0o644)).unwrap();
    let output = rig.cli(&["doctor"]);
    assert_eq!(output.code, Some(1));
    for line in ["FAULT modes", "FAULT telegram", "FAULT provider openai: It has no key", "does not list other"] {
        assert_has(&output.stdout, line);
    }
    assert_has(&rig.cli(&["doctor", "--fix"]).stdout, "fixed modes");
    assert!(!rig.cli(&["doctor"]).stdout.contains("modes"));
    rig.configure("agent.modle = 'x'");
    let output = rig.cli(&["doctor"]);
    assert!(output.code == Some(1) && output.stdout.contains("did you mean `model`"), "{output:?}");
}

#[test]
fn restoring_settings_twice_keeps_the_first_file_and_this_installations_folder() {
    let (theirs, ours) = (Rig::new(), Rig::new());
    let (file, before) = (theirs.path("backup"), fs::read_to_string(ours.settings_path()).unwrap());
    theirs.cli(&["backup", "create", "--secrets", "--output", file.to_str().unwrap()]).ok();
    for _ in 0..2 {
        let said = ours.cli(&["backup", "restore", "--settings", "--force", file.to_str().unwrap()]).ok();
        assert_has(&said, &format!("into {}", ours.state_dir().display()));
    }
    assert_eq!(fs::read_to_string(ours.path("peaclaw.toml.old")).unwrap(), before);
}

#[test]
fn doctor_names_a_store_that_was_set_aside() {
    let rig = Rig::new();
    rig.cli(&["status"]).ok();
    fs::write(rig.state_dir().join("store-v1.redb"), [7; 5000]).unwrap();
    assert_has(&rig.cli(&["doctor"]).stdout, "A damaged store was set aside");
}
