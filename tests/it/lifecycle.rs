//! Life as a service: the lock, systemd's protocol, reloading, and terminal commands with or without a gateway.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::*;

struct Systemd(UnixDatagram);

impl Systemd {
    fn listening_to(rig: Rig) -> (Rig, Self) {
        let path = rig.path("notify");
        let socket = UnixDatagram::bind(&path).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        (rig.with_env("NOTIFY_SOCKET", path.to_str().unwrap()), Self(socket))
    }

    fn expect(&self, wanted: &str) -> String {
        loop {
            let mut buffer = [0; 2048];
            let length = self.0.recv(&mut buffer).expect(wanted);
            let message = String::from_utf8_lossy(&buffer[..length]).into_owned();
            if message.contains(wanted) {
                return message;
            }
        }
    }
}

#[test]
fn f10_a_second_copy_exits_naming_the_first() {
    let rig = Rig::new().started();
    let second = rig.cli(&["run"]);
    assert!(second.code == Some(1) && second.stderr.contains(&rig.pid().to_string()), "{second:?}");
    assert_eq!(rig.ask(OWNER, "ping-a").text, "pong-a.");
}

#[test]
fn systemd_hears_ready_without_a_network_then_status_reload_and_stopping() {
    let (rig, systemd) = Systemd::listening_to(Rig::new());
    rig.telegram.server.go_down();
    rig.spawn();
    systemd.expect("READY=1");
    rig.telegram.server.come_up();
    assert!(systemd.expect("telegram: listening").contains("model sim/sim"));
    rig.signal(Signal::SIGHUP);
    assert!(systemd.expect("RELOADING=1").contains("MONOTONIC_USEC="));
    systemd.expect("READY=1");
    rig.signal(Signal::SIGTERM);
    systemd.expect("STOPPING=1");
    assert!(rig.wait_exit().success());
}

#[test]
fn the_watchdog_is_fed() {
    let (rig, systemd) = Systemd::listening_to(Rig::new().with_env("WATCHDOG_USEC", "300000"));
    rig.start();
    (0..3).for_each(|_| drop(systemd.expect("WATCHDOG=1")));
}

#[test]
fn saving_the_settings_applies_them_without_dropping_a_turn() {
    let rig = Rig::new().started();
    let gate = Gate::new();
    rig.model.script([Reply::text("slow").held(&gate)]);
    rig.say(OWNER, "first");
    gate.wait_reached();
    rig.configure("[agent]\nmodel = 'sim/other'");
    wait_until(|| rig.log().contains("agent.model"));
    gate.open();
    rig.expect(OWNER, "slow");
    rig.ask(OWNER, "second");
    assert_eq!(rig.model.requests().iter().map(|request| &request.model).collect::<Vec<_>>(), ["sim", "other"]);
}

#[test]
fn a_new_telegram_address_is_taken_up_at_once() {
    let (rig, other) = (Rig::new().started(), Telegram::new(Scheme::Http));
    reload(&rig, &format!("[telegram]\napi_root = '{}'", other.server.url));
    other.say(OWNER, "ping-a");
    other.expect(OWNER, "pong-a.");
}

#[test]
fn f32_a_bad_file_leaves_the_last_good_settings_in_force_running_and_at_start() {
    let rig = Rig::new().started();
    rig.ask(OWNER, "ping-a");
    let good = fs::read_to_string(rig.settings_path()).unwrap();
    fs::write(rig.settings_path(), good.replace("allow_from", "alow_from")).unwrap();
    assert!(details(&rig, &rig.expect(OWNER, "last good settings")).contains("allow_from"));
    assert_eq!(rig.ask(OWNER, "ping-b").text, "pong-b.");

    rig.terminate();
    let broken = format!("{good}\n[agent\n");
    fs::write(rig.settings_path(), &broken).unwrap();
    rig.start();
    wait_until(|| rig.telegram.showing(OWNER, "last good settings").len() == 2);
    assert_eq!(rig.ask(OWNER, "ping-c").text, "pong-c.");
    assert!(status(&rig)["settings_problem"].is_string());
    assert_eq!(fs::read_to_string(rig.settings_path()).unwrap(), broken);

    fs::write(rig.settings_path(), good).unwrap();
    wait_until(|| status(&rig)["settings_problem"].is_null());
}

#[test]
fn f32_a_bad_file_with_no_good_one_before_it_exits_78() {
    assert_eq!(Rig::new().with("[agent]\nmodle = 'a/b'").cli(&["run"]).code, Some(78));
}

#[test]
fn restart_drains_first_and_happens_once() {
    let rig = Rig::new().started();
    let gate = Gate::new();
    rig.model.script([Reply::text("slow").held(&gate)]);
    rig.say(OWNER, "first");
    gate.wait_reached();
    rig.ask(OWNER, "/restart");
    rig.say(OWNER, "ping-a");
    gate.open();
    rig.expect(OWNER, "pong-a.");
    assert_eq!(rig.telegram.sent().len(), 3);
    assert_eq!((rig.model.requests().len(), rig.log().matches("started;").count()), (2, 2));
}

#[test]
fn under_systemd_restart_is_an_exit_code() {
    let (rig, _systemd) = Systemd::listening_to(Rig::new());
    rig.start();
    rig.ask(OWNER, "/restart");
    assert_eq!(rig.wait_exit().code(), Some(75));
}

#[test]
fn terminal_commands_work_with_and_without_a_gateway() {
    let rig = Rig::new();
    for running in [false, true] {
        if running {
            rig.start();
        }
        assert_eq!(rig.cli(&["ask", "run-a"]).ok(), "pong-a.\n");
        assert_eq!(rig.cli(&["ask", "!echo confined"]).ok().trim(), "confined");
        assert_eq!(status(&rig)["running"], running);
        assert!(rig.cli(&["sessions", "list"]).ok().contains("agent:main:main"));
        assert!(rig.cli(&["sessions", "show", "main"]).ok().contains("assistant: pong-a."));
        assert_eq!(rig.telegram.calls("getUpdates").is_empty(), !running);
    }
    assert!(rig.telegram.sent().is_empty());
}

#[test]
fn several_terminal_commands_at_once_all_get_their_answers() {
    let rig = Rig::new();
    let asking = |tag| rig.command(&["ask", &format!("ping-{tag}")]).stdout(std::process::Stdio::piped()).spawn();
    let children: Vec<_> = (0..6).map(|tag| asking(tag).unwrap()).collect();
    for (tag, child) in children.into_iter().enumerate() {
        let output = child.wait_with_output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(&format!("pong-{tag}.")), "{output:?}");
    }
}

#[test]
fn a_terminal_command_leaves_a_chat_s_waiting_turn_to_the_service() {
    let rig = Rig::new().started();
    let gate = Gate::new();
    rig.model.script([Reply::text("never seen").held(&gate)]);
    rig.say(OWNER, "ping-chat");
    gate.wait_reached();
    rig.terminate();
    rig.cli(&["ask", "ping-terminal"]).ok();
    assert_eq!(rig.model.requests().len(), 2);
    rig.start();
    rig.expect(OWNER, "pong-chat.");
}

#[test]
fn an_answer_that_no_terminal_waited_for_is_shown_to_the_next() {
    let rig = Rig::new().started();
    let gate = Gate::new();
    rig.model.script([Reply::text("never seen").held(&gate)]);
    let mut asking = rig.command(&["ask", "ping-a"]).stderr(std::process::Stdio::null()).spawn().unwrap();
    gate.wait_reached();
    rig.restart();
    assert_eq!(asking.wait().unwrap().code(), Some(1));
    wait_until(|| status(&rig)["unanswered"] == 0);
    let next = rig.cli(&["ask", "ping-b"]);
    assert!(next.stderr.contains("Earlier: pong-a.") && next.stdout == "pong-b.\n", "{next:?}");
}

#[test]
fn a_state_folder_too_deep_for_a_socket_address_works() {
    let rig = Rig::new();
    let deep = rig.path(&"deep/".repeat(30));
    let rig = rig.with(&format!("state_dir = '{}'", deep.display()));
    assert_eq!(rig.cli(&["ask", "ping-a"]).ok(), "pong-a.\n");
}
