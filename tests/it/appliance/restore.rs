//! A backup on the boot partition.

use super::{device, get, path, put};
use crate::maintenance::PASSPHRASE;
use crate::tools::assert_has;

#[test]
fn a_new_card_takes_a_backup_once_even_after_a_mistyped_passphrase() {
    let rig = device().with_env("PEACLAW_BACKUP_PASSPHRASE", PASSPHRASE);
    rig.write("note.md", "saved");
    let file = path(&rig, "boot/peaclaw-1.tar.gz.age");
    rig.cli(&["backup", "create", "--secrets", "--encrypt", "--output", file.to_str().unwrap()]).ok();
    rig.write("note.md", "starter");
    let boot = |passphrase: &str| {
        put(&rig, "boot/peaclaw.txt", format!("backup_passphrase = {passphrase}\n"));
        rig.cli(&["appliance", "provision"]).ok();
        rig.read("note.md").unwrap()
    };
    assert_eq!(boot("these are not the words"), "starter");
    assert_has(&get(&rig, "boot/peaclaw-status.txt"), "passphrase is wrong");
    assert_eq!(boot(PASSPHRASE), "saved");
    assert_has(&get(&rig, "etc/peaclaw/peaclaw.toml"), crate::support::MODEL_KEY);
    assert!(!get(&rig, "boot/peaclaw.txt").contains(PASSPHRASE));

    rig.write("note.md", "newer");
    assert_eq!(boot(PASSPHRASE), "newer");
    std::fs::rename(file, path(&rig, "boot/peaclaw-2.tar.gz.age")).unwrap();
    assert_eq!(boot(PASSPHRASE), "newer");
    assert_has(&get(&rig, "boot/peaclaw-status.txt"), "in use");
}
