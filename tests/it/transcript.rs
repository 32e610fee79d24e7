//! What a chat's transcript holds, and what the model and people are shown of it.

use std::fs;

use crate::support::*;
use crate::tools::assert_has;

fn export(rig: &Rig) -> Vec<Value> {
    let lines = rig.cli(&["sessions", "export", &format!("telegram:direct:{OWNER}")]).ok();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each entry as `role: text`.
fn entries(rig: &Rig) -> Vec<String> {
    let shown = |line: &Value| format!("{}: {}", line["role"].as_str().unwrap(), line["text"].as_str().unwrap());
    export(rig).iter().map(shown).collect()
}

fn messages(request: &Request) -> &[Value] {
    request.body["messages"].as_array().unwrap()
}

#[test]
fn each_kind_of_entry_is_kept_in_its_order_with_no_prompt_wording() {
    let rig = Rig::new().started();
    rig.ask(OWNER, "ping-one");
    rig.write("USER.md", "Likes ferns.");
    rig.ask(OWNER, "ping-two");
    let answer = rig.ask(OWNER, "/queue followup").text;
    rig.ask(OWNER, "/btw ping-aside");
    rig.model.script([Reply::error(400, "no good"), Reply::text("never").held(&Gate::new())]);
    assert_has(&rig.ask(OWNER, "fail").text, "refused the request");
    let failure = "sim/sim refused the request: no good (HTTP 400).";
    rig.say(OWNER, "wait");
    wait_until(|| rig.model.last().said.contains("wait"));
    rig.ask(OWNER, "/stop");
    wait_until(|| entries(&rig).last().unwrap() == "stop: Stopped.");
    let expected = [
        "user: ping-one",
        "assistant: pong-one.",
        "context: [USER.md now reads:]\nLikes ferns.\n[End of USER.md]\n",
        "user: ping-two",
        "assistant: pong-two.",
        "command: /queue followup",
        &format!("notice: {answer}"),
        "user: fail",
        &format!("failure: {failure}"),
        "user: wait",
        "command: /stop",
        "stop: Stopped.",
    ];
    assert_eq!(entries(&rig), expected);
    assert_eq!(export(&rig)[0]["sender"]["id"], OWNER.to_string());
    let shown = rig.cli(&["sessions", "show", &format!("telegram:direct:{OWNER}")]).ok();
    assert!(shown.starts_with("user: ping-one\n") && !shown.contains("ferns"), "{shown}");

    rig.ask(OWNER, "ping-three");
    assert_has(&rig.model.last().said, "The user stopped your last turn");
    assert!(!rig.model.last().raw.contains("/queue"));
}

#[test]
fn requests_only_grow_through_events_in_a_turn_a_restart_and_a_change_of_zone() {
    let rig = Rig::new().started();
    let gate = Gate::new();
    rig.ask(OWNER, "ping-one");
    rig.model.script([Reply::exec("true").held(&gate), Reply::text("ran")]);
    rig.say(OWNER, "run it");
    wait_until(|| rig.model.requests().len() == 2);
    rig.ask(OWNER, "/remind 1s water the ferns");
    rig.expect(OWNER, "Reminder: water the ferns");
    gate.open();
    rig.expect(OWNER, "ran");
    rig.terminate();
    rig.configure("timezone = 'Asia/Tokyo'");
    rig.start();
    rig.ask(OWNER, "ping-two");
    assert_has(&rig.model.last().said, "A scheduled job sent: Reminder: water the ferns");
    rig.ask(OWNER, "ping-three");
    assert_eq!(rig.model.last().raw.matches("water the ferns").count(), 1);

    for pair in rig.model.requests().windows(2) {
        assert!(messages(&pair[1]).starts_with(messages(&pair[0])), "{}\n{}", pair[0].raw, pair[1].raw);
    }
    let roles: Vec<_> = export(&rig).iter().map(|line| line["role"].as_str().unwrap().to_owned()).collect();
    assert_eq!(roles[2..9], ["user", "command", "notice", "reminder", "assistant", "tool", "assistant"]);
}

#[test]
fn a_message_that_waited_at_the_service_has_the_time_at_which_it_was_sent() {
    let rig = Rig::new();
    rig.telegram.post(OWNER, OWNER, json!({"text": "ping-early", "date": 1_772_805_900}));
    rig.start();
    rig.expect(OWNER, "pong-early.");
    assert_has(&rig.model.last().said, "[Fri 2026-03-06 14:05] (it is now ");
    assert_eq!(export(&rig)[0]["sent_ms"], 1_772_805_900_000_i64);
    rig.ask(OWNER, "ping-now");
    assert!(!rig.model.last().said.contains("it is now"));
}

#[test]
fn no_key_reaches_the_transcript_even_if_it_was_refused() {
    let rig = Rig::new().started();
    rig.ask(OWNER, "ping-one");
    for line in [
        "/secret FERN_KEY frond-one-0001",
        "/secrt FERN_KEY frond-two-0002",
        "http://127.0.0.1:1455/auth/callback?code=frond-four&state=frond-five",
        "/config set no.such frond-three",
    ] {
        rig.ask(OWNER, line);
    }
    assert_eq!(entries(&rig)[2], "command: /config set no.such");
    rig.terminate();
    assert!(!String::from_utf8_lossy(&fs::read(rig.state_dir().join("store-v1.redb")).unwrap()).contains("frond-"));
}

#[test]
fn commands_make_way_for_later_ones_and_what_was_said_stays() {
    let rig = Rig::new().started();
    rig.cli(&["ask", "ping-one"]).ok();
    rig.cli_with_input(&["chat"], &"/whoami\n".repeat(510)).ok();
    let lines = rig.cli(&["sessions", "export"]).ok();
    assert_eq!(lines.lines().count(), 1002);
    assert_has(&lines, "ping-one");
}

#[test]
fn f53_a_stopped_request_is_marked_whatever_comes_before_the_next() {
    const MARK: &str = "The user stopped your last turn";
    let rig = Rig::new().started();
    let stop = || {
        let gate = Gate::new();
        rig.model.script([Reply::text("never").held(&gate)]);
        rig.say(OWNER, "delete all my photos");
        gate.wait_reached();
        assert_eq!(rig.ask(OWNER, "/stop").text, "Stopped.");
        wait_until(|| entries(&rig).last().unwrap() == "stop: Stopped.");
    };
    stop();
    for number in 0..5 {
        rig.say(OWNER, &format!("/remind 0s {} number {number}", "word ".repeat(600)));
        rig.expect(OWNER, "Reminder: word");
    }
    wait_until(|| rig.telegram.showing(OWNER, "Reminder: word").len() == 5);
    rig.terminate();
    rig.start();
    rig.ask(OWNER, "ping-one");
    assert_has(&rig.model.last().said, MARK);

    stop();
    assert_has(&rig.ask(OWNER, "/compact").text, "Summarised");
    assert_has(rig.model.last().said.rsplit("delete all my photos").next().unwrap(), MARK);

    rig.model.script([Reply::error(400, "no good")]);
    rig.ask(OWNER, "delete all my notes");
    rig.ask(OWNER, "/stop");
    rig.ask(OWNER, "ping-two");
    assert_has(&rig.model.last().said, MARK);
    rig.ask(OWNER, "/stop");
    rig.ask(OWNER, "ping-three");
    assert!(!rig.model.last().said.contains(MARK));
}

#[test]
fn f60_a_job_s_question_is_seen_with_its_answer_after_a_restart() {
    let rig = Rig::new().started();
    let answer_after_restart = |question: &str| {
        rig.expect(OWNER, question);
        wait_until(|| status(&rig)["unanswered"] == 0 && status(&rig)["unsent"] == 0);
        rig.terminate();
        rig.start();
        rig.ask(OWNER, "yes");
        assert_has(&rig.model.last().said, question);
    };
    let job = || rig.cli(&["cron", "add", "--at", "0s", "--message", "check"]).ok();
    rig.model.script([Reply::text(format!("{}\nDisk is 91% full. Clean up?", "A folder. ".repeat(350)))]);
    job();
    rig.expect(OWNER, "Clean up?");
    (0..4).for_each(|number| rig.say(OWNER, &format!("/remind 0s number {number}")));
    wait_until(|| rig.telegram.showing(OWNER, "Reminder: number").len() == 4);
    answer_after_restart("Disk is 91% full. Clean up?");

    let message = json!({"action": "send", "message": "Shall I order milk?"});
    let made = json!({"action": "add", "schedule": {"at": "1d"}, "payload": {"kind": "agentTurn", "message": "shop"}});
    rig.model.script([Reply::call("cron", made), Reply::text("made")]);
    rig.say(OWNER, "see to the milk");
    let scheduled = rig.expect(OWNER, "Scheduled: \"shop\"");
    rig.expect(OWNER, "made");
    rig.model.script([Reply::call("message", message), Reply::text("NO_REPLY")]);
    rig.telegram.press(&scheduled, "Try", OWNER);
    rig.expect(OWNER, "had nothing to say");
    answer_after_restart("Shall I order milk?");
}
