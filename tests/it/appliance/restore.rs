//! A backup on the boot partition.

use super::{device, get, path, put};
use crate::maintenance::PASSPHRASE;
use crate::support::{Rig, TOKEN};
use crate::tools::assert_has;

const SETTINGS: &str = "etc/peaclaw/peaclaw.toml";

#[test]
fn a_new_card_takes_a_backup_once_even_after_a_mistyped_passphrase() {
    let rig = device().with_env("PEACLAW_BACKUP_PASSPHRASE", PASSPHRASE);
    rig.write("note.md", "saved");
    let file = path(&rig, "boot/peaclaw-1.tar.gz.age");
    rig.cli(&["backup", "create", "--secrets", "--encrypt", "--output", file.to_str().unwrap()]).ok();
    rig.write("note.md", "starter");
    let boot = |passphrase: &str| {
        start(&rig, &format!("backup_passphrase = {passphrase}\n"));
        rig.read("note.md").unwrap()
    };
    assert_eq!(boot("these are not the words"), "starter");
    assert_has(&get(&rig, "boot/peaclaw-status.txt"), "passphrase is wrong");
    assert_eq!(boot(PASSPHRASE), "saved");
    assert_has(&get(&rig, SETTINGS), crate::support::MODEL_KEY);
    assert!(!get(&rig, "boot/peaclaw.txt").contains(PASSPHRASE));

    rig.write("note.md", "newer");
    assert_eq!(boot(PASSPHRASE), "newer");
    std::fs::rename(file, path(&rig, "boot/peaclaw-2.tar.gz.age")).unwrap();
    assert_eq!(boot(PASSPHRASE), "newer");
    assert_has(&get(&rig, "boot/peaclaw-status.txt"), "in use");
}

/// A new card with the backup of one that had these answers, and a note.
fn card_with_backup_of(answers: &str) -> Rig {
    let rig = device().with_env("PEACLAW_BACKUP_PASSPHRASE", PASSPHRASE);
    put(&rig, SETTINGS, format!("state_dir = {:?}", rig.state_dir()));
    start(&rig, answers);
    rig.write("note.md", "saved");
    let (settings, file) = (path(&rig, SETTINGS), path(&rig, "boot/peaclaw-1.tar.gz.age"));
    std::fs::copy(&settings, rig.settings_path()).unwrap();
    rig.cli(&["backup", "create", "--secrets", "--encrypt", "--output", file.to_str().unwrap()]).ok();
    std::fs::remove_dir_all(path(&rig, "var/lib/peaclaw-system")).unwrap();
    put(&rig, SETTINGS, format!("state_dir = {:?}", rig.state_dir()));
    rig.write("note.md", "starter");
    rig
}

/// Returns the settings.
fn start(rig: &Rig, answers: &str) -> String {
    put(rig, "boot/peaclaw.txt", answers);
    rig.cli(&["appliance", "provision"]).ok();
    get(rig, SETTINGS)
}

#[test]
fn a_card_that_went_into_use_without_its_backup_is_never_replaced_by_it() {
    let bot = format!("telegram_token = {TOKEN}\nclaim_phrase = seven herons on a wire\n");
    let mistyped = format!("{bot}backup_passphrase = these are not the words");
    for first in [&bot, &mistyped, "page_password = three peas in a pod"] {
        let rig = card_with_backup_of("model_key = sk-ant-first");
        start(&rig, first);
        let closed = "telegram_token = none\nclaim_phrase = none\npage_password = none";
        assert!(!start(&rig, &format!("backup_passphrase = {PASSPHRASE}\n{closed}")).contains("[gateway]"));
        start(&rig, "");
        assert_eq!(rig.read("note.md").unwrap(), "starter", "{first}");
        assert_has(&get(&rig, "boot/peaclaw-status.txt"), "in use");
    }
}

#[test]
fn a_restore_that_lost_power_after_the_settings_is_made_again() {
    let rig = card_with_backup_of("model_key = sk-ant-first");
    put(&rig, SETTINGS, format!("state_dir = {:?}\ngateway.password = 'three peas in a pod'", rig.state_dir()));
    put(&rig, "var/lib/peaclaw-system/restore", "begun");
    start(&rig, &format!("backup_passphrase = {PASSPHRASE}"));
    assert_eq!(rig.read("note.md").unwrap(), "saved");
}

#[test]
fn the_boot_file_replaces_and_forgets_what_a_backup_brought() {
    let rig = card_with_backup_of("model_key = sk-ant-first\npage_password = three peas in a pod");
    let restored = start(&rig, &format!("backup_passphrase = {PASSPHRASE}"));
    assert!(restored.contains("sk-ant-first") && restored.contains("three peas"), "{restored}");
    assert_has(&get(&rig, "run/systemd/resolved.conf.d/local-name.conf"), "MulticastDNS=yes");
    assert_eq!(start(&rig, ""), restored);
    let changed = start(&rig, "model_key = sk-or-second\npage_password = none");
    assert!(changed.contains("sk-or-second") && !changed.contains("sk-ant-first"), "{changed}");
    assert!(!changed.contains("18789") && !changed.contains("three peas"), "{changed}");
}

#[test]
fn a_settings_file_replaces_all_that_a_backup_brought() {
    let rig = card_with_backup_of("model_key = sk-ant-first\npage_password = three peas in a pod");
    assert_has(&start(&rig, &format!("backup_passphrase = {PASSPHRASE}")), "sk-ant-first");
    put(&rig, "boot/peaclaw.toml", "providers.anthropic.api_key = 'sk-ant-second'");
    let settings = start(&rig, "");
    assert!(settings.contains("sk-ant-second") && !settings.contains("three peas"), "{settings}");
}

#[test]
fn a_restore_that_fails_after_the_settings_leaves_the_card_new() {
    let rig = card_with_backup_of("page_password = three peas in a pod");
    let obstacle = rig.state_dir().join("restoring");
    std::fs::write(&obstacle, "").unwrap();
    assert!(!start(&rig, &format!("backup_passphrase = {PASSPHRASE}")).contains("three peas"));
    std::fs::remove_file(obstacle).unwrap();
    assert_has(&start(&rig, ""), "three peas");
    assert_eq!(rig.read("note.md").unwrap(), "saved");
}
