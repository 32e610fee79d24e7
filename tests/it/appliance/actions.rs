//! Named actions and `/wifi`, with root's side listening as it does under systemd.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use super::{device, get, listen, path, put};
use crate::manage::command;
use crate::support::{GROUP, OWNER, Rig, STRANGER, json, wait_until};
use crate::tools::{Order, assert_has, call, obey};

const SOCKET: &str = "run/peaclaw-actions.sock";
const ACTIONS: &str = r#"
    [actions.greet]
    command = ["echo", "hello", "{who}"]
    values.who = ["ann", "*.service"]
    ask = false
    [actions.mend]
    help = "Mend it."
    command = ["sh", "-c", "echo mended; exit 3"]
"#;

/// Its `systemctl` only notes what it is asked.
fn with_runner() -> Rig {
    let rig = device().with(ACTIONS).with_brain(obey);
    put(&rig, "bin/systemctl", format!("#!/bin/sh\necho \"$@\" >> {}\n", path(&rig, "systemctl.log").display()));
    fs::set_permissions(path(&rig, "bin/systemctl"), Permissions::from_mode(0o755)).unwrap();
    let mut runner = rig.command(&["appliance", "actions"]);
    runner.env("PATH", format!("{}:/usr/bin:/bin", path(&rig, "bin").display()));
    listen(&rig, SOCKET, runner);
    rig.started()
}

fn ask_root(rig: &Rig, request: &str) -> String {
    let (mut socket, mut reply) = (UnixStream::connect(path(rig, SOCKET)).unwrap(), String::new());
    writeln!(socket, "{request}").unwrap();
    BufReader::new(socket).read_line(&mut reply).unwrap();
    reply
}

#[test]
fn an_action_runs_with_allowed_values_and_asks_if_it_says_so() {
    let rig = with_runner();
    assert_has(&call(&rig, "action", json!({})), "- mend: Mend it. (asks the owner)");
    assert_eq!(call(&rig, "action", json!({"name": "greet", "values": {"who": "a.service"}})), "hello a.service");
    assert_has(&call(&rig, "action", json!({"name": "greet", "values": {"who": "-e.service"}})), "must be one of");
    assert_has(&Order::place(&rig, GROUP, STRANGER, "action", json!({"name": "mend"})).result(), "Refused");

    let order = Order::by_owner(&rig, "action", json!({"name": "mend"}));
    assert_has(&order.prompt().text, "mend: sh -c echo mended; exit 3");
    let labels: Vec<_> = order.prompt().buttons.into_iter().map(|(label, _)| label).collect();
    assert_eq!(labels, ["Allow once", "Deny", "Details"], "it cannot be allowed for good");
    assert_has(&order.answer("once"), "exit status: 3\nmended");

    let direct = format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect({:?})'", path(&rig, SOCKET));
    assert_has(&call(&rig, "exec", json!({"command": direct})), "[exit code");
}

#[test]
fn a_watcher_runs_an_action() {
    let rig = with_runner();
    let payload = json!({"kind": "watcher", "command": "action greet who=ann"});
    call(&rig, "cron", json!({"action": "add", "job": {"schedule": {"at": "1s"}, "payload": payload}}));
    rig.expect(OWNER, "hello ann");
}

#[test]
fn roots_side_checks_for_itself_and_trusts_only_roots_files() {
    let rig = with_runner();
    let greet = |who| ask_root(&rig, &json!({"run": {"name": "greet", "values": [["who", who]]}}).to_string());
    assert_has(&greet("ann"), "hello ann");
    assert_has(&greet("bob"), "must be one of");
    assert_eq!(ask_root(&rig, "nonsense"), "");
    fs::set_permissions(rig.settings_path(), Permissions::from_mode(0o666)).unwrap();
    assert_has(&greet("ann"), "others than root can change");
}

#[test]
fn the_images_own_actions_load() {
    let rig = device().with_brain(obey);
    let shipped = concat!(env!("CARGO_MANIFEST_DIR"), "/image/root/usr/lib/peaclaw/actions.toml");
    fs::copy(shipped, rig.path("actions.toml")).unwrap();
    let rig = rig.started();
    assert_has(&call(&rig, "action", json!({})), "- reboot:");
    assert_has(&call(&rig, "action", json!({"name": "failed-units"})), "nothing here runs actions");
}

#[test]
fn a_network_from_the_chat_is_kept_only_once_the_owner_is_reached() {
    let rig = with_runner();
    put(&rig, "boot/peaclaw.txt", "wifi_name = Home\nwifi_password = first-password\n");
    rig.cli(&["appliance", "provision"]).ok();
    let (conf, cafe) = (|| get(&rig, "run/peaclaw-system/wifi.conf"), "ssid=4d792063616665\n");

    // The gateway's side goes away without a word, as it does when it hears nothing.
    assert_has(&ask_root(&rig, r#"{"try_wifi": {"name": "My cafe", "password": "second-password"}}"#), "Ok");
    wait_until(|| get(&rig, "systemctl.log").lines().count() == 2);
    assert!(!conf().contains(cafe));

    rig.say(OWNER, "/wifi “My cafe” short");
    rig.expect(OWNER, "8 to 63 characters");
    rig.say(OWNER, "/wifi “My cafe” second-password");
    rig.expect(OWNER, "Kept.");
    fs::remove_dir_all(path(&rig, "run/peaclaw-system")).unwrap();
    rig.cli(&["appliance", "provision"]).ok();
    assert!(conf().contains(cafe) && conf().contains("ssid=486f6d65\n"));
    assert_has(&command(&rig, OWNER, "/wifi"), "My cafe, Home");

    put(&rig, "boot/peaclaw.txt", "wifi_name = none\nwifi_password = none\n");
    rig.cli(&["appliance", "provision"]).ok();
    assert!(conf().contains(cafe), "after a move it is the only one");
    put(&rig, "boot/peaclaw.txt", "wifi_name = Home\n");
    let added = get(&rig, "var/lib/peaclaw-system/wifi.json");
    rig.cli(&["appliance", "provision"]).ok();

    // It may stay in range and lead nowhere, so the card can overrule it.
    for answers in ["wifi_name = Home\nwifi_password = first-password\n", "wifi_name = Next door\n"] {
        put(&rig, "var/lib/peaclaw-system/wifi.json", &added);
        put(&rig, "boot/peaclaw.txt", answers);
        rig.cli(&["appliance", "provision"]).ok();
        assert!(conf().contains("ssid=") && !conf().contains(cafe), "{answers}");
    }
}
