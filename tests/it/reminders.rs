//! Reminders that are answered in words, trial runs, and jobs that end themselves.

use crate::schedule::{add, jobs, pass, runs, tool};
use crate::support::*;
use crate::tools::assert_has;

/// Has the model call `cron` for a guest, and returns the result.
#[track_caller]
fn as_guest(rig: &Rig, arguments: Value) -> String {
    let before = rig.telegram.showing(STRANGER, "tool over").len();
    rig.model.script([Reply::call("cron", arguments), Reply::text("tool over")]);
    rig.say(STRANGER, "I took them");
    wait_until(|| rig.telegram.showing(STRANGER, "tool over").len() > before);
    rig.model.last().results.pop().unwrap()
}

#[test]
fn whoever_is_reminded_can_say_that_it_is_done_and_its_maker_sees_when() {
    let rig = Rig::new().started();
    make_guest(&rig, STRANGER);
    let private = add(&rig, &["--at", "0s", "--reminder", "private", "--repeat", "1h"]);
    let pills = add(&rig, &["--at", "0s", "--reminder", "pills", "--repeat", "1h", "--to", &STRANGER.to_string()]);
    rig.expect(STRANGER, "pills");
    rig.expect(OWNER, "private");
    assert_has(&tool(&rig, OWNER, json!({"action": "done"})), "Give the jobId");

    for action in ["done", "snooze", "runs"] {
        assert!(!as_guest(&rig, json!({"action": action, "jobId": private})).contains("private"));
    }
    assert_has(&rig.model.last().raw, &format!("(jobId {pills}) repeats until it is done"));
    let listed = as_guest(&rig, json!({"action": "list"}));
    assert!(listed.contains("Not marked as done. It is waiting") && !listed.contains("private"), "{listed}");
    as_guest(&rig, json!({"action": "remove", "jobId": pills}));
    assert_eq!(jobs(&rig).len(), 2);

    assert_has(&as_guest(&rig, json!({"action": "done"})), "It does not come again");
    rig.expect(STRANGER, "Marked as done: pills");
    assert_eq!(jobs(&rig).len(), 1);
    rig.restart();
    assert_has(&tool(&rig, OWNER, json!({"action": "list"})), "Last marked as done");
    assert_has(&tool(&rig, OWNER, json!({"action": "runs", "jobId": pills})), "was marked as done by");
}

#[test]
fn a_guest_has_their_own_reminder_snoozed_and_counted_and_the_model_hears_of_the_button() {
    let rig = Rig::new().started();
    make_guest(&rig, STRANGER);
    let job = |payload| json!({"action": "add", "job": {"schedule": {"at": "0s"}, "payload": payload}});
    assert_has(&as_guest(&rig, job(json!({"text": "drops", "times": 5}))), "`times` needs `repeat`");
    as_guest(&rig, job(json!({"text": "drops", "repeat": "1h", "times": 5})));
    let id = jobs(&rig)[0]["id"].as_str().unwrap().to_owned();
    wait_until(|| runs(&rig, &id) == ["delivered"]);
    as_guest(&rig, json!({"action": "update", "jobId": id, "job": {"payload": {"times": 2}}}));
    assert_has(&as_guest(&rig, json!({"action": "list"})), "comes 2 more times");

    for until in ["soon", "2001-01-01T09:00", "every day"] {
        assert_has(&as_guest(&rig, json!({"action": "snooze", "until": until})), "`until` must be");
    }
    as_guest(&rig, json!({"action": "snooze", "jobId": id, "until": "1s"}));
    rig.telegram.press(&rig.expect(STRANGER, "again: drops"), "Done", STRANGER);
    wait_until(|| jobs(&rig).is_empty());
    rig.say(STRANGER, "ping-a");
    rig.expect(STRANGER, "pong-a.");
    assert_has(&rig.model.last().said, "was marked as done at");
}

#[test]
fn a_snoozed_reminder_is_listed_as_that_and_a_result_says_what_was_seen_and_what_holds() {
    let rig = Rig::new().started();
    let id = add(&rig, &["--at", "0s", "--reminder", "vet"]);
    wait_until(|| runs(&rig, &id) == ["delivered"]);
    assert_has(&tool(&rig, OWNER, json!({"action": "snooze", "until": "1h"})), "already seen this");
    let listed = tool(&rig, OWNER, json!({"action": "list"}));
    assert!(listed.contains("snoozed until") && !listed.contains("waiting") && !listed.contains("seen"), "{listed}");

    let made =
        |payload| tool(&rig, OWNER, json!({"action": "add", "job": {"schedule": {"at": "9h"}, "payload": payload}}));
    assert_has(&made(json!({"text": "pills", "repeat": "10m"})), "stops after those repeats");
    assert_has(&made(json!({"command": "true"})), "exit code 0 or 1");
}

#[test]
fn a_repeating_reminder_that_is_snoozed_a_second_time_is_listed_as_snoozed() {
    let rig = Rig::new().started();
    let id = add(&rig, &["--at", "0s", "--reminder", "vet", "--repeat", "1h"]);
    wait_until(|| runs(&rig, &id) == ["delivered"]);
    rig.say(OWNER, &format!("/jobs snooze {id} 1s"));
    wait_until(|| runs(&rig, &id) == ["delivered", "delivered"]);
    assert_has(&tool(&rig, OWNER, json!({"action": "list"})), "It is waiting");
    tool(&rig, OWNER, json!({"action": "snooze", "until": "2h"}));
    assert_has(&tool(&rig, OWNER, json!({"action": "list"})), "It is snoozed until");
}

#[test]
fn a_paused_jobs_card_names_money_or_nothing() {
    for (prices, is_priced) in [("input = 1, output = 1", true), ("input = 0, output = 0", false)] {
        let rig = Rig::new().with(&format!("[providers.sim.prices]\nsim = {{ {prices} }}")).started();
        let id = add(&rig, &["--every", "24h", "--message", "brief"]);
        rig.ask(OWNER, &format!("/jobs pause {id}"));
        let card = rig.ask(OWNER, &format!("/jobs show {id}")).text;
        assert_eq!(card.contains("While paused it costs nothing"), is_priced, "{card}");
        assert!(!card.contains("my model") && card.contains("month") == is_priced, "{card}");
    }
}

#[test]
fn a_trial_is_known_as_one_and_its_done_does_not_count() {
    let rig = Rig::new().started();
    let id = add(&rig, &["--every", "9h", "--reminder", "pills", "--repeat", "1s"]);
    assert_has(&tool(&rig, OWNER, json!({"action": "done", "jobId": id})), "has not come yet");
    assert_has(&tool(&rig, OWNER, json!({"action": "run", "jobId": id})), "only a trial");
    wait_until(|| runs(&rig, &id) == ["delivered"]);
    rig.expect(OWNER, "It is not due now");
    let result = tool(&rig, OWNER, json!({"action": "done", "jobId": id}));
    assert!(result.contains("only had a trial run") && result.contains("Not marked as done"), "{result}");
    assert_has(&rig.model.last().raw, "That was only a trial run");
    assert!(jobs(&rig)[0]["state"]["lastDoneAtMs"].is_null());
}

#[test]
fn a_watcher_ends_with_its_finding_and_can_be_told_to_go_on() {
    let rig = Rig::new().started();
    let job = json!({"once": true, "schedule": {"everyMs": 1000}, "payload": {"command": "grep -s sale page || true"}});
    tool(&rig, OWNER, json!({"action": "add", "job": job}));
    let id = jobs(&rig)[0]["id"].clone();
    for once in [false, true] {
        tool(&rig, OWNER, json!({"action": "update", "jobId": id, "job": {"payload": {"once": once}}}));
        assert_eq!(jobs(&rig)[0]["once"], once);
    }
    rig.write("page", "sale one");
    let finding = rig.expect(OWNER, "sale one");
    assert!(jobs(&rig).is_empty());
    rig.write("page", "sale two");
    pass(&rig, 2);
    assert!(rig.telegram.showing(OWNER, "sale two").is_empty());
    rig.telegram.press(&finding, "Keep watching", OWNER);
    rig.expect(OWNER, "sale two");
}

#[test]
fn a_job_that_the_model_judges_ends_when_it_speaks_or_removes_itself() {
    let rig = Rig::new().started();
    rig.model.script([Reply::text("NO_REPLY"), Reply::text("They are on sale.")]);
    add(&rig, &["--every", "1s", "--message", "look", "--once"]);
    rig.expect(OWNER, "They are on sale.");
    assert!(jobs(&rig).is_empty() && rig.model.request(0).said.contains("Your first answer ends the job"));

    let id = add(&rig, &["--every", "9h", "--watch", "echo here", "--message", "has it come?"]);
    rig.model.script([Reply::call("cron", json!({"action": "remove", "jobId": id})), Reply::text("It has come.")]);
    rig.cli(&["cron", "run", &id]).ok();
    rig.expect(OWNER, "It has come.");
    assert!(jobs(&rig).is_empty() && rig.model.last().said.contains(&id));
}
