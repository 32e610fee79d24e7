//! Getting onto the network and staying there. `just interop radio` has simulated radios under a real kernel.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use super::{device, get, path, put, stand_in, with_stand_ins};
use crate::support::{Fault, OWNER, Rig, status, wait_until};
use crate::tools::assert_has;

const STATUS: &str = "boot/peaclaw-status.txt";

fn report(rig: &Rig) -> String {
    assert!(
        with_stand_ins(rig, &mut rig.command(&["appliance", "report", "--seconds", "0"])).status().unwrap().success()
    );
    get(rig, STATUS)
}

fn run_script(rig: &Rig, name: &str) {
    let script = format!("{}/image/root/usr/lib/peaclaw/{name}", env!("CARGO_MANIFEST_DIR"));
    let output = with_stand_ins(rig, &mut Command::new(script)).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

fn provision(rig: &Rig, answers: &str) -> String {
    put(rig, "boot/peaclaw.txt", answers);
    rig.cli(&["appliance", "provision"]).ok();
    get(rig, "run/peaclaw-system/wifi.conf")
}

#[test]
fn a_name_is_tried_with_its_accents_both_ways_but_never_too_long() {
    let rig = device();
    let composed = provision(&rig, "wifi_name = Caf\u{e9}\nwifi_password = password");
    assert!(composed.contains("ssid=436166c3a9\n") && composed.contains("ssid=43616665cc81\n"));
    assert_has(&composed, "key_mgmt=SAE\nsae_password=70617373776f7264\nieee80211w=2\npriority=0");
    assert_eq!(provision(&rig, "wifi_name = Cafe\u{301}"), composed);
    let long = provision(&rig, &format!("wifi_name = {}", "e\u{301}".repeat(16)));
    assert!(long.contains(&format!("ssid={}\n", "c3a9".repeat(16))) && !long.contains("65cc81"), "{long}");
}

#[test]
fn missing_firmware_is_named_and_the_owners_copy_is_offered_to_the_kernel() {
    let rig = device();
    provision(&rig, "wifi_name = Home");
    put(&rig, "proc/net/route", "Iface\tDestination\n");
    let log = "brcmfmac: brcmf_fw_alloc_request: using brcm/brcmfmac43430b0-sdio for chip BCM43430/2\n\
               brcmfmac mmc1:0001:1: firmware: failed to load brcm/brcmfmac43430b0-sdio.bin (-2)";
    stand_in(&rig, "dmesg", &format!("echo '{log}'"));
    let status = report(&rig);
    assert!(
        status.contains("Get brcmfmac43436-sdio.bin, brcmfmac43436-sdio.txt") && !status.contains("cable"),
        "{status}"
    );
    stand_in(&rig, "dmesg", "echo failed to load brcm/brcmfmac43455-sdio.raspberrypi,4-model-b.bin");
    put(&rig, "sys/class/net/eth0/type", "1");
    assert_has(&report(&rig), "did not start. Switch the power off and on. Or plug in a cable.");

    // Windows hides the ending, so people add it again.
    for name in
        ["brcmfmac43436-sdio.bin", "brcmfmac43436-sdio.txt.txt", "brcmfmac43436s-sdio.txt", "brcmfmac43455-sdio.bin"]
    {
        put(&rig, &format!("boot/{name}"), name);
    }
    put(&rig, "sys/module/firmware_class/parameters/path", "");
    put(&rig, "proc/device-tree/compatible", "raspberrypi,model-zero-2-w\0brcm,bcm2837\0");
    run_script(&rig, "firmware");
    let folder = get(&rig, "sys/module/firmware_class/parameters/path");
    let load = |name: &str| fs::read_to_string(format!("{folder}/brcm/brcmfmac{name}")).unwrap();
    assert_eq!(load("43430b0-sdio.bin"), "brcmfmac43436-sdio.bin");
    assert_eq!(load("43430b0-sdio.txt"), "brcmfmac43436-sdio.txt.txt");
    assert_eq!(load("43430-sdio.raspberrypi,model-zero-2-w.txt"), "brcmfmac43436s-sdio.txt");
    assert_eq!(load("43455-sdio.bin"), "brcmfmac43455-sdio.bin");
}

#[test]
fn the_status_file_gives_the_address_and_tells_of_a_token_that_has_died_since() {
    let rig = device().started();
    provision(&rig, "hostname = kitchen\nssh_key = ssh-ed25519 AAAAC3 a@b");
    stand_in(&rig, "hostname", "echo fd00::5 192.168.1.5");
    rig.ask(OWNER, "/status");
    assert_has(&report(&rig), "The bot is connected");
    assert_has(&get(&rig, STATUS), "It has the address 192.168.1.5, and answers to kitchen.local.");

    rig.telegram.fail("getUpdates", Fault::api(401, "Unauthorized").always());
    rig.say(OWNER, "/status");
    wait_until(|| status(&rig)["channels"][0]["problem"].is_string());
    let status = report(&rig);
    assert!(status.contains("rejects the bot token") && status.contains("type a new one over (saved)"), "{status}");
    assert!(!status.contains("is connected"));
}

/// What the watch does, and in which minute. Each stretch is some minutes in one state:
/// `up`, `stuck` (joined, and nothing arrives), `router-off` (other networks are heard), `deaf`, or `cable`.
fn watch(stretches: &[(usize, &str)]) -> Vec<String> {
    let rig = device();
    put(
        &rig,
        "story",
        stretches.iter().map(|(minutes, state)| format!("{state}\n").repeat(*minutes)).collect::<String>(),
    );
    put(&rig, "now", "0 deaf\n");
    put(&rig, "sys/class/net/wlan0/statistics/rx_packets", "0\n");
    fs::create_dir_all(path(&rig, "sys/class/net/wlan0/device/driver")).unwrap();
    symlink("../module/brcmfmac", path(&rig, "sys/class/net/wlan0/device/driver/module")).unwrap();
    let now = "read -r minute state <now";
    let tick = r#"minute=$((minute + 1)); state=$(sed -n "${minute}p" story); echo "$minute $state" >now
        [ "$state" != up ] || echo $minute >sys/class/net/wlan0/statistics/rx_packets; [ -n "$state" ]"#;
    stand_in(&rig, "sleep", &format!("{now}; {tick}"));
    let routes = r#"case "$state $*" in
        up*route* | stuck*route*) echo default via 192.168.1.1 dev wlan0 ;;
        cable*route*) echo default via 192.168.1.1 dev eth0 ;; esac"#;
    stand_in(&rig, "ip", &format!("{now}; {routes}"));
    stand_in(&rig, "iw", &format!("{now}; [ $state != router-off ] || echo 'BSS 02:00:00:00:00:01(on wlan0)'"));
    stand_in(&rig, "systemd-run", &format!(r#"{now}; for last; do :; done; echo "$minute reload $last" >>done"#));
    stand_in(&rig, "systemctl", &format!(r#"{now}; echo "$minute $*" >>done"#));
    run_script(&rig, "radio-watch");
    get(&rig, "done").lines().map(str::to_owned).collect()
}

#[test]
fn a_dead_link_is_reloaded_then_restarted_and_neither_repeats() {
    assert_eq!(watch(&[(2, "up"), (40, "stuck")]), ["17 reload brcmfmac", "32 reboot"]);
    assert_eq!(watch(&[(2, "up"), (50, "router-off"), (20, "deaf")]), ["17 reload brcmfmac", "67 reboot"]);
    assert_eq!(
        watch(&[(1, "up"), (16, "deaf"), (1, "up"), (16, "deaf")]),
        ["16 reload brcmfmac", "33 reload brcmfmac"]
    );
    // The first is the start after such a restart.
    for quiet in [&[(40, "deaf")][..], &[(1, "up"), (14, "deaf"), (1, "up"), (14, "deaf")], &[(1, "up"), (35, "cable")]]
    {
        assert!(watch(quiet).is_empty(), "{quiet:?}");
    }
}
