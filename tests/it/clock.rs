//! A board with no clock battery. libfaketime moves the gateway's wall clock and leaves its monotonic one alone.

use std::fs;

use crate::support::*;

pub fn with_clock(rig: Rig, offset: &str) -> Rig {
    set_clock(&rig, offset);
    let file = rig.path("clock");
    rig.with_env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1")
        .with_env("FAKETIME_TIMESTAMP_FILE", file.to_str().unwrap())
        .with_env("FAKETIME_NO_CACHE", "1")
        .with_env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        .with_env("NO_FAKE_STAT", "1")
}

pub fn set_clock(rig: &Rig, offset: &str) {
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

#[test]
fn f5_f26_a_daily_job_runs_once_through_both_changes_of_the_clocks_and_a_start_in_the_past() {
    if !installed("faketime") {
        return;
    }
    let offset = |time: &str| {
        format!("{:+}", time.parse::<jiff::Timestamp>().unwrap().as_second() - jiff::Timestamp::now().as_second())
    };
    let rig = with_clock(Rig::new(), &offset("2025-03-29T12:00Z"));
    rig.cli(&["cron", "add", "--cron", "30 2 * * *", "--tz", "Europe/Berlin", "--reminder", "pills"]).ok();
    // When it starts, and how many reminders have come a moment later. Berlin's clocks change at 01:00Z.
    for (start, total) in [
        ("2025-03-30T00:59:59Z", 1),
        ("2020-01-01T00:00:00Z", 1),
        ("2025-03-30T01:29:59Z", 1),
        ("2025-10-25T12:00:00Z", 2),
        ("2025-10-26T00:29:59Z", 3),
        ("2025-10-26T01:29:59Z", 3),
    ] {
        set_clock(&rig, &offset(start));
        rig.start();
        rig.cli(&["cron", "add", "--at", "1s", "--reminder", start]).ok();
        rig.expect(OWNER, start);
        assert_eq!(rig.telegram.showing(OWNER, "pills").len(), total, "{start}");
        rig.terminate();
    }
    rig.expect(OWNER, "(Late: this was due today at 00:30. The 208 runs before it were missed.)");
}
