use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;

use super::{device, get, listen, path, put};
use crate::support::{OWNER, Output, Rig, Scheme, Server, details, wait_until};

const MIB: usize = 1 << 20;

/// A device that runs version 1.9 from slot a, with the installer listening as it does under systemd.
fn flashed() -> Rig {
    flashed_as("rpi-arm64")
}

fn flashed_as(board: &str) -> Rig {
    let rig = device();
    put(&rig, "dev/card/disk", vec![0; 4 * MIB]);
    for partition in ["kernel-a", "kernel-b", "root-a", "root-b"] {
        put(&rig, &format!("dev/card/{partition}"), vec![b'.'; MIB]);
    }
    bundle(&rig, "builder", "rpi-arm64", "0", 1);
    let mut openssl = Command::new("openssl");
    let der =
        openssl.args(["pkey", "-pubout", "-outform", "DER", "-in"]).arg(rig.path("builder")).output().unwrap().stdout;
    let key: String = der[der.len() - 32..].iter().map(|byte| format!("{byte:02x}")).collect();
    put(&rig, "usr/lib/peaclaw/release.json", format!(r#"{{"board": "{board}", "version": "1.9", "key": "{key}"}}"#));
    boot(&rig, 'a');

    listen(&rig, "run/peaclaw-update.sock", rig.command(&["appliance", "install"]));
    rig
}

/// Does what U-Boot does on the way to `slot`.
fn boot(rig: &Rig, slot: char) {
    disk(rig).write_all_at(&[0; 512], 3 * MIB as u64).unwrap();
    put(rig, "proc/cmdline", format!("peaclaw.slot={slot} quiet\n"));
}

fn disk(rig: &Rig) -> File {
    File::options().read(true).write(true).open(path(rig, "dev/card/disk")).unwrap()
}

/// The variable in the sector at that many MiB.
fn record(rig: &Rig, mebibytes: usize) -> String {
    let mut bytes = [0; 6];
    disk(rig).read_exact_at(&mut bytes, (mebibytes * MIB + 4) as u64).unwrap();
    String::from_utf8_lossy(&bytes).replace('\0', "")
}

/// Made by the script that makes real ones.
fn bundle(rig: &Rig, key: &str, board: &str, version: &str, root_bytes: usize) -> Vec<u8> {
    let system = rig.path("system");
    fs::create_dir_all(&system).unwrap();
    fs::write(system.join("kernel.img"), "new kernel").unwrap();
    fs::write(system.join("root.img"), "r".repeat(root_bytes)).unwrap();
    fs::write(system.join("release.json"), format!(r#"{{"board": "{board}", "version": "{version}"}}"#)).unwrap();
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/image/bundle.sh"));
    script.arg(&system).arg(rig.path("bundle")).env("IMAGE_DIR", &system).env("IMAGE_KEY", rig.path(key));
    let output = script.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    fs::read(rig.path("bundle")).unwrap()
}

fn good(rig: &Rig) -> Vec<u8> {
    bundle(rig, "builder", "rpi-arm64", "1.10", 600_000)
}

fn update(rig: &Rig, bundle: &[u8]) -> Output {
    fs::write(rig.path("offered"), bundle).unwrap();
    rig.cli(&["update", "offered"])
}

fn untouched(rig: &Rig, slot: char) -> bool {
    ["kernel", "root"].iter().all(|part| get(rig, &format!("dev/card/{part}-{slot}")) == ".".repeat(MIB))
}

#[test]
fn a_good_bundle_goes_to_the_idle_slot_for_one_trial() {
    let rig = flashed();
    assert!(update(&rig, &good(&rig)).ok().contains("Version 1.10 is installed"));
    assert!(untouched(&rig, 'a') && get(&rig, "dev/card/kernel-b").starts_with("new kernel."));
    assert_eq!(get(&rig, "dev/card/root-b").matches('r').count(), 600_000);
    assert_eq!([1, 2, 3].map(|at| record(&rig, at)), ["", "", "try=b"]);

    // The idle slot is now the only one known to work.
    boot(&rig, 'b');
    assert!(update(&rig, &bundle(&rig, "builder", "rpi-arm64", "2", 1)).stderr.contains("still on trial"));
    assert!(untouched(&rig, 'a'));
}

#[test]
fn a_bundle_that_is_not_for_this_device_is_refused_before_any_write() {
    let rig = flashed();
    let mut relabelled = good(&rig);
    let version = relabelled.windows(4).position(|bytes| bytes == b"1.10").unwrap();
    relabelled[version] = b'2';
    for (bundle, reason) in [
        (bundle(&rig, "somebody-else", "rpi-arm64", "2", MIB), "signature"),
        (relabelled, "signature"),
        (bundle(&rig, "builder", "other-board", "2", 1), "for the board other-board"),
        (bundle(&rig, "builder", "rpi-arm64", "1.8.9", 1), "not newer than 1.9"),
        (bundle(&rig, "builder", "rpi-arm64", "1.9", 1), "not newer than 1.9"),
        (bundle(&rig, "builder", "rpi-arm64", "2", MIB + 1), "too large"),
        ("<html>".repeat(500).into_bytes(), "not a peaclaw bundle"),
        (Vec::new(), "not a peaclaw bundle"),
    ] {
        let refusal = update(&rig, &bundle);
        assert!(refusal.code == Some(1) && refusal.stderr.contains(reason), "{reason}: {refusal:?}");
        assert!(untouched(&rig, 'a') && untouched(&rig, 'b') && record(&rig, 3).is_empty(), "{reason}");
    }
}

#[test]
fn a_half_written_slot_is_never_tried() {
    let rig = flashed();
    let good = good(&rig);
    let flipped = |at: usize| [&good[..at], b"x", &good[at + 1..]].concat();
    let cuts = [1024, 1030, 1034, 300_000, good.len() - 1].map(|end| (good[..end].to_vec(), "cut short"));
    for (bundle, reason) in cuts.into_iter().chain([1024, good.len() - 1].map(|at| (flipped(at), "checksum"))) {
        // An earlier update is still waiting for its restart.
        update(&rig, &good).ok();
        assert!(update(&rig, &bundle).stderr.contains(reason), "{reason}");
        assert!(untouched(&rig, 'a') && record(&rig, 3).is_empty(), "{reason}");
    }
}

#[test]
fn a_kit_takes_only_a_whole_signed_package_and_one_at_a_time() {
    let rig = flashed_as("kit-arm64");
    put(&rig, "usr/lib/peaclaw/kit/try", "");
    put(&rig, "var/lib/peaclaw-system/kept.deb", "old package");
    let for_the_image = good(&rig);
    fs::write(rig.path("system/package.deb"), "new package").unwrap();
    let good = bundle(&rig, "builder", "kit-arm64", "2", 0);
    let cut = &good[..good.len() - 1];
    for (bundle, reason) in [
        (for_the_image, "for the board rpi-arm64"),
        (bundle(&rig, "somebody-else", "kit-arm64", "2", 0), "signature"),
        (bundle(&rig, "builder", "kit-arm64", "1.9", 0), "not newer"),
        (cut.to_vec(), "cut short"),
        ([cut, b"x"].concat(), "checksum"),
    ] {
        assert!(update(&rig, &bundle).stderr.contains(reason), "{reason}");
        assert_eq!(fs::read_dir(path(&rig, "var/lib/peaclaw-system")).unwrap().count(), 1, "{reason}");
    }
    assert!(update(&rig, &good).ok().contains("Version 2 is installed"));
    assert_eq!(get(&rig, "var/lib/peaclaw-system/next.deb"), "new package");
    assert!(update(&rig, &good).stderr.contains("still on trial"));
    assert!(untouched(&rig, 'b') && get(&rig, "var/lib/peaclaw-system/kept.deb") == "old package");
}

#[test]
fn off_the_image_it_says_how_to_update() {
    let rig = device();
    assert!(rig.cli(&["update"]).stderr.contains("update_url"));
    assert!(update(&rig, b"").stderr.contains("newer package"));
}

#[test]
fn an_update_from_the_chat_is_kept_once_it_works_and_the_owner_hears_once() {
    let rig = flashed().started();
    good(&rig);
    rig.say(OWNER, &format!("/update {}", rig.path("bundle").display()));
    rig.expect(OWNER, "Version 1.10 is installed");

    boot(&rig, 'b');
    rig.cli(&["appliance", "trial", "--seconds", "80"]).ok();
    assert_eq!([1, 2, 3].map(|at| record(&rig, at)), ["slot=b", "slot=b", ""]);
    for _ in 0..2 {
        rig.cli(&["appliance", "report"]).ok();
    }
    rig.expect(OWNER, "Updated to version 1.10.");
    rig.say(OWNER, "ping-after");
    rig.expect(OWNER, "pong-after");
    assert_eq!(rig.telegram.sent().iter().filter(|sent| sent.text.contains("Updated to")).count(), 1);
    assert!(get(&rig, "boot/peaclaw-status.txt").contains("The bot is connected"));

    // With one copy of the record torn, slot b is still known as the kept one.
    disk(&rig).write_all_at(b"torn", MIB as u64).unwrap();
    update(&rig, &bundle(&rig, "builder", "rpi-arm64", "2", 1)).ok();
    assert_eq!(record(&rig, 3), "try=a");
}

#[test]
fn a_version_that_hears_nothing_is_not_kept_and_the_old_one_says_why() {
    let rig = flashed();
    update(&rig, &good(&rig)).ok();
    boot(&rig, 'b');
    let trial = || rig.cli(&["appliance", "trial", "--seconds", "0"]);
    assert!(trial().stderr.contains("not running"));
    rig.telegram.server.go_down();
    rig.spawn();
    wait_until(|| trial().stderr.contains("has not heard"));
    assert_eq!([1, 2].map(|at| record(&rig, at)), ["", ""]);

    rig.terminate();
    rig.telegram.server.come_up();
    boot(&rig, 'a');
    rig.start();
    rig.cli(&["appliance", "report"]).ok();
    rig.expect(OWNER, "Version 1.10 failed its trial, so I went back to 1.9. The cause: it has not heard");
}

#[test]
fn the_address_in_the_settings_is_followed_and_a_wrong_one_explained() {
    let redirect = |to: String| [("Location".to_owned(), to)];
    let storage = Server::new(Scheme::Http, move |exchange| match exchange.path.as_str() {
        "/latest" => exchange.answer(302, &redirect("/gone".into()), ""),
        "/gone" => exchange.answer(404, &[], ""),
        _ => exchange.answer(302, &redirect("/round".into()), ""),
    });
    let latest = redirect(format!("{}/latest", storage.url));
    let server = Server::new(Scheme::Http, move |exchange| exchange.answer(302, &latest, ""));
    let rig = flashed().with(&format!("update.url = '{}/latest?a=b'", server.url)).started();
    rig.say(OWNER, "/update");
    let failure = rig.expect(OWNER, "not installed: I could not download it");
    assert!(details(&rig, &failure).contains("the server answered with status 404"));
    assert!(rig.cli(&["update", &storage.url]).stderr.contains("redirects without end"));
}
