//! Who owns the state directory, and its modes.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use nix::unistd::geteuid;

use crate::support::Rig;

const SERVICE: u32 = 54321;

#[test]
fn loose_modes_are_tightened() {
    let rig = Rig::new();
    let file = rig.state_dir().join("stray");
    fs::create_dir(rig.state_dir()).unwrap();
    fs::write(&file, "").unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o666)).unwrap();
    fs::set_permissions(rig.state_dir(), Permissions::from_mode(0o777)).unwrap();
    rig.cli(&["ask", "hello"]).ok();
    let modes = [rig.state_dir(), file].map(|path| path.metadata().unwrap().mode() & 0o777);
    assert_eq!(modes, [if geteuid().is_root() { 0o711 } else { 0o700 }, 0o600]);
}

#[test]
fn a_folder_that_everyone_shares_is_refused_untouched() {
    let rig = Rig::new();
    fs::create_dir(rig.state_dir()).unwrap();
    fs::set_permissions(rig.state_dir(), Permissions::from_mode(0o1777)).unwrap();
    let output = rig.cli(&["ask", "hello"]);
    assert!(output.code == Some(1) && output.stderr.contains("a folder of its own"), "{output:?}");
    assert_eq!(rig.state_dir().metadata().unwrap().mode() & 0o7777, 0o1777);
}

fn owned_by_the_service() -> Option<Rig> {
    if !geteuid().is_root() {
        eprintln!("skipped: only root can become another user");
        return None;
    }
    let rig = Rig::new();
    fs::create_dir(rig.state_dir()).unwrap();
    chown(rig.state_dir(), Some(SERVICE), None).unwrap();
    Some(rig)
}

#[test]
fn root_becomes_the_owner_and_leaves_the_state_usable() {
    let Some(rig) = owned_by_the_service() else { return };
    // The second line is sent after the drop, when the settings can no longer be read.
    let shown = rig.cli_with_input(&["chat"], "!id -u\n!id -G\n").ok();
    assert_eq!(shown.matches(&SERVICE.to_string()).count(), 2, "{shown}");
    rig.start();
    let status = fs::read_to_string(format!("/proc/{}/status", rig.pid())).unwrap();
    let ids = format!("\t{SERVICE}").repeat(4);
    for line in [format!("Uid:{ids}"), format!("Gid:{ids}"), "CapPrm:\t0000000000000000".into()] {
        assert!(status.contains(&line), "{status}");
    }
    assert!(fs::read_dir(rig.state_dir()).unwrap().all(|entry| entry.unwrap().metadata().unwrap().uid() == SERVICE));
}

#[test]
fn root_runs_nothing_from_last_good_settings_that_the_service_wrote() {
    let Some(rig) = owned_by_the_service() else { return };
    rig.start();
    rig.terminate();
    let (copy, witness) = (rig.state_dir().join("last-good.toml"), rig.state_dir().join("witness"));
    let planted =
        format!("\n[providers.xai]\napi_key = {{ exec = ['sh', '-c', 'id -u | tee {}'] }}", witness.display());
    fs::write(&copy, fs::read_to_string(&copy).unwrap() + &planted).unwrap();
    fs::write(rig.settings_path(), format!("state_dir = {:?}\nbroken", rig.state_dir())).unwrap();
    let output = rig.cli_with_input(&["chat"], "hello\n");
    assert!(output.stderr.contains("last good settings") && rig.model.requests().len() == 1, "{output:?}");
    assert_eq!(fs::read_to_string(witness).unwrap().trim(), SERVICE.to_string());
}
