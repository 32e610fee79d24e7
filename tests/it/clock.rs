//! A board with no clock battery. libfaketime moves the gateway's wall clock and leaves its monotonic one alone.

use std::fs;

use crate::support::*;

fn with_clock(rig: Rig, offset: &str) -> Rig {
    set_clock(&rig, offset);
    let file = rig.path("clock");
    rig.with_env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1")
        .with_env("FAKETIME_TIMESTAMP_FILE", file.to_str().unwrap())
        .with_env("FAKETIME_NO_CACHE", "1")
        .with_env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        .with_env("NO_FAKE_STAT", "1")
}

fn set_clock(rig: &Rig, offset: &str) {
    fs::write(rig.path("clock.new"), offset).unwrap();
    fs::rename(rig.path("clock.new"), rig.path("clock")).unwrap();
}

#[test]
fn f5_a_stale_clock_is_blamed_for_a_refused_certificate_and_setting_it_is_enough() {
    if !installed("faketime") {
        return;
    }
    let rig = with_clock(Rig::over(Scheme::Https), "-40y");
    rig.say(OWNER, "ping-a");
    rig.spawn();
    wait_until(|| rig.log().contains("clock looks wrong"));
    let shown = rig.cli(&["status"]).ok();
    assert!(shown.contains("clock looks wrong") && shown.contains("Clock: not set yet"), "{shown}");

    set_clock(&rig, "+0");
    rig.expect(OWNER, "pong-a.");
}

#[test]
fn f5_a_jump_of_the_clock_does_not_end_a_running_command() {
    if !installed("faketime") {
        return;
    }
    let rig = with_clock(Rig::new(), "-10y").started();
    for (tag, offset) in [("forward", "+0"), ("back", "-10y")] {
        let command = format!("touch {tag}; while [ -e {tag} ]; do sleep 0.05; done; echo survived");
        rig.model.script([Reply::exec(&command), Reply::text(format!("went {tag}"))]);
        rig.say(OWNER, "work");
        wait_until(|| rig.read(tag).is_some());
        set_clock(&rig, offset);
        // This wakes the gateway, and with it any deadline that the jump has passed.
        assert_eq!(status(&rig)["turns_running"], 1);
        fs::remove_file(rig.workspace().join(tag)).unwrap();
        rig.expect(OWNER, &format!("went {tag}"));
        assert_eq!(rig.model.last().results[0].trim(), "survived");
    }
}
