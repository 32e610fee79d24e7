//! `peaclaw service`, with systemd's own programs on a scratch root.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

const UNIT: &str = "etc/systemd/system/peaclaw.service";
const ENABLED: &str = "etc/systemd/system/multi-user.target.wants/peaclaw.service";

fn service(root: &Path, verb: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_peaclaw"));
    command.args(["service", verb, "--root"]).arg(root);
    command
}

fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn fails(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

/// A scratch root, if this run may install into one. An ordinary user is checked for the refusal instead.
fn scratch_root() -> Option<TempDir> {
    let root = TempDir::new().unwrap();
    if !nix::unistd::geteuid().is_root() {
        assert!(fails(&mut service(root.path(), "install")).contains("sudo"));
        eprintln!("SKIPPED: installing a service needs root");
        return None;
    }
    if Command::new("systemd-sysusers").arg("--version").output().is_err() {
        eprintln!("SKIPPED: systemd is not installed");
        return None;
    }
    Some(root)
}

#[test]
fn install_upgrade_and_uninstall_keep_the_owners_data() {
    let Some(scratch) = scratch_root() else { return };
    let root = scratch.path();
    assert!(succeeds(&mut service(root, "install")).contains("sudo peaclaw setup"));
    assert!(fs::read_to_string(root.join(UNIT)).unwrap().contains("\nExecStart=/usr/local/bin/peaclaw run\n"));
    assert!(root.join(ENABLED).is_symlink());
    assert!(succeeds(Command::new(root.join("usr/local/bin/peaclaw")).arg("--version")).starts_with("peaclaw "));

    let (settings, notes) = (root.join("etc/peaclaw/peaclaw.toml"), root.join("var/lib/peaclaw/MEMORY.md"));
    fs::write(&settings, "# mine").unwrap();
    fs::create_dir_all(notes.parent().unwrap()).unwrap();
    fs::write(&notes, "Likes peas.").unwrap();
    succeeds(&mut service(root, "install"));
    let groups = fs::read_to_string(root.join("etc/group")).unwrap();
    let file = settings.metadata().unwrap();
    assert!(groups.contains(&format!("peaclaw:x:{}:", file.gid())), "{groups}");
    assert_eq!((file.uid(), file.mode() & 0o777), (0, 0o640));

    succeeds(&mut service(root, "uninstall"));
    assert!(!root.join(UNIT).exists() && !root.join(ENABLED).is_symlink());
    assert_eq!(fs::read_to_string(settings).unwrap(), "# mine");
    assert_eq!(fs::read_to_string(notes).unwrap(), "Likes peas.");
    assert!(succeeds(&mut service(root, "uninstall")).contains("not installed"));
}

#[test]
fn nothing_is_written_without_systemd_or_beside_the_package() {
    let Some(scratch) = scratch_root() else { return };
    let root = scratch.path();
    assert!(fails(service(root, "install").env("PATH", root)).contains("without systemd"));
    assert_eq!(fs::read_dir(root).unwrap().count(), 0);

    fs::create_dir_all(root.join("usr/lib/systemd/system")).unwrap();
    fs::write(root.join("usr/lib/systemd/system/peaclaw.service"), "").unwrap();
    assert!(fails(&mut service(root, "install")).contains("the package"));
    assert!(!root.join("etc").exists());
}
