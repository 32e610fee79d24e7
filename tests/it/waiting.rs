//! Nobody waits for work that is not theirs. What is held here is never let go, so any wait fails its test.

use std::fs;

use crate::support::*;

const PARTNER: i64 = 1002;
const ASKING: &str = "exec.ask = 'on-miss'\ntelegram.allow_from = [1001, 1002]";

fn add_job(rig: &Rig, chat: i64, payload: Value) {
    let job = json!({"name": "job", "schedule": {"at": "1s"}, "payload": payload});
    let before = rig.telegram.showing(chat, "added").len();
    rig.say(chat, &format!("|cron {}", json!({"action": "add", "job": job})));
    wait_until(|| rig.telegram.showing(chat, "added").len() > before);
}

/// Calls the tool after a `|`, runs what follows "do ", and holds whatever says "slow".
fn rig(settings: &str, gate: &Gate) -> Rig {
    let gate = gate.clone();
    let brain = move |request: &Request| match (request.said.split_once('|'), request.said.split_once("do touch")) {
        _ if matches!(request.steps.last(), Some(Step::Result { .. })) => Reply::text("added"),
        (Some((_, call)), _) => {
            call.split_once(' ').map(|(tool, json)| Reply::call(tool, json.parse().unwrap())).unwrap()
        }
        (_, Some((_, file))) => Reply::exec(&format!("touch{file}")),
        _ if request.said.contains("slow") => Reply::text("late").held(&gate),
        _ => pong(request),
    };
    Rig::new().with(settings).with_brain(brain).started()
}

fn wait_for_slow_calls(rig: &Rig, count: usize) {
    let is_slow = |request: &&Request| request.said.contains("slow") && !request.said.contains('|');
    wait_until(|| rig.model.requests().iter().filter(is_slow).count() == count);
}

#[test]
fn f43_sub_agents_and_jobs_keep_no_owner_and_no_guest_waiting() {
    let rig = rig("", &Gate::new());
    for number in 1..=3 {
        rig.say(OWNER, &format!("|sessions_spawn {}", json!({"task": format!("slow {number}")})));
        wait_until(|| rig.telegram.showing(OWNER, "added").len() == number);
    }
    (0..3).for_each(|_| add_job(&rig, OWNER, json!({"kind": "agentTurn", "message": "slow"})));
    wait_for_slow_calls(&rig, 6);
    rig.say(OWNER, "ping-owner");
    rig.expect(OWNER, "pong-owner.");
    rig.telegram.say_in(GROUP, STRANGER, &format!("@{BOT_NAME} ping-guest"));
    rig.expect(GROUP, "pong-guest.");
}

#[test]
fn f43_a_message_does_not_wait_for_a_slot_behind_a_report_in_its_own_lane() {
    let rig = rig("telegram.allow_from = [1001, 1002, 1003]", &Gate::new());
    for chat in [1002, 1003] {
        rig.say(chat, &format!("|sessions_spawn {}", json!({"task": "ping-child", "label": "slow"})));
    }
    wait_for_slow_calls(&rig, 2);
    rig.say(OWNER, &format!("|sessions_spawn {}", json!({"task": "ping-child"})));
    wait_until(|| rig.log().matches("turn ended").count() == 6);
    assert!(rig.cli(&["status"]).ok().contains("2 running, 3 unanswered"));
    rig.say(OWNER, "ping-owner");
    rig.expect(OWNER, "pong-owner.");
}

#[test]
fn f44_words_also_withdraw_a_running_command_s_question_about_a_host() {
    let rig = Rig::new().started();
    rig.model.script([Reply::exec("curl -s https://shop.invalid/"), Reply::text("Left alone.")]);
    if installed("curl") {
        assert!(rig.ask(OWNER, "fetch it").text.contains("shop.invalid"));
        assert!(rig.ask(OWNER, "no, leave that").text.contains("withdrawn my question"));
        rig.expect(OWNER, "Left alone.");
    }
}

#[test]
fn f44_a_question_is_not_asked_while_someone_else_s_message_waits_behind_it() {
    let (rig, gate) = (rig("tools.senders.2002.ask = ['web_fetch']", &Gate::new()), Gate::new());
    rig.model
        .script([Reply::call("web_fetch", json!({"url": "https://page.invalid/"})).held(&gate), Reply::text("Hello.")]);
    rig.telegram.say_in(GROUP, STRANGER, &format!("@{BOT_NAME} read it"));
    gate.wait_reached();
    rig.telegram.say_in(GROUP, OWNER, &format!("@{BOT_NAME} hello"));
    wait_until(|| rig.telegram.unconfirmed() == 0);
    gate.open();
    rig.expect(GROUP, "Hello.");
    assert!(rig.telegram.showing(OWNER, "Allow").is_empty());
}

#[test]
fn f44_words_withdraw_an_open_question_and_never_approve_it() {
    let rig = rig(ASKING, &Gate::new());
    for (words, tag) in [("no, leave that", "a"), ("yes", "b"), ("Allow once", "c")] {
        let question = rig.ask(OWNER, "do touch made");
        rig.model.script([Reply::text(format!("pong-{tag}."))]);
        assert!(rig.ask(OWNER, words).text.contains("withdrawn my question"));
        rig.expect(OWNER, &format!("pong-{tag}."));
        assert!(rig.model.last().raw.contains("Words never approve"));
        assert!(rig.ask(OWNER, &question.buttons[0].1).text.contains("No such question is open"));
    }
    assert!(rig.read("made").is_none());
}

#[test]
fn f44_jobs_behind_one_persons_question_stall_nobody_elses() {
    let rig = rig(ASKING, &Gate::new());
    let wake =
        json!({"name": "wake", "schedule": {"at": "1h"}, "payload": {"kind": "systemEvent", "text": "ping-own"}});
    for count in 1..=3 {
        rig.say(OWNER, &format!("|cron {}", json!({"action": "add", "job": wake})));
        wait_until(|| rig.telegram.showing(OWNER, "added").len() == count);
    }
    rig.say(OWNER, "do touch made");
    let question = rig.expect(OWNER, "Allow this command");
    rig.telegram.showing(OWNER, "Scheduled").iter().for_each(|job| rig.telegram.press(job, "Try", OWNER));
    wait_until(|| rig.cli(&["status"]).ok().contains("4 unanswered"));
    add_job(&rig, PARTNER, json!({"kind": "agentTurn", "message": "ping-partner"}));
    rig.expect(PARTNER, "pong-partner.");
    rig.telegram.press(&question, "Deny", OWNER);
    wait_until(|| rig.telegram.showing(OWNER, "pong-own.").len() == 3);
}

#[test]
fn f45_sends_that_hang_in_many_chats_delay_no_other_chat() {
    let others: Vec<i64> = (3001..3041).collect();
    let rig = Rig::new().with(&format!("telegram.allow_from = {:?}", [&[OWNER], &others[..]].concat())).started();
    rig.telegram.fail("sendMessage", Fault::hang().always().when(|params| !params.to_string().contains("1001")));
    others.iter().for_each(|chat| rig.say(*chat, "/start"));
    wait_until(|| rig.telegram.calls("sendMessage").len() == others.len());
    rig.say(OWNER, "ping-a");
    rig.expect(OWNER, "pong-a.");
    assert!(!rig.log().contains("cannot send yet"), "a hanging send had to end first");
}

#[test]
fn f46_an_upload_that_never_gets_through_is_told_and_the_chat_goes_on() {
    for status in [413, 502] {
        let rig = Rig::new().started();
        rig.write("big.bin", [0, 1, 2]);
        rig.telegram.fail("sendDocument", Fault::raw(status, "<html><h1>nginx</h1></html>").always());
        rig.model.script([Reply::text("MEDIA:big.bin")]);
        rig.say(OWNER, "send it");
        rig.expect(OWNER, "I could not send big.bin");
        assert_eq!(rig.ask(OWNER, "ping-a").text, "pong-a.");
    }
}

#[test]
fn f46_stop_ends_an_upload_that_is_being_tried_again() {
    let rig = Rig::new().started();
    rig.write("big.bin", [0, 1, 2]);
    rig.telegram.fail("sendDocument", Fault::api(503, "Service Unavailable").always());
    rig.model.script([Reply::text("MEDIA:big.bin")]);
    rig.say(OWNER, "send it");
    wait_until(|| !rig.telegram.calls("sendDocument").is_empty());
    assert_eq!(rig.ask(OWNER, "/stop").text, "Stopped.");
}

fn long_answer(bytes: usize) -> Reply {
    Reply::text(format!("{}The end.", "Peas grow in pods, and pods grow on vines.\n\n".repeat(bytes / 44)))
}

#[test]
fn f48_a_long_answer_costs_writes_in_proportion() {
    let written = |bytes| {
        let rig = Rig::new().with("telegram.preview = false\nagent.context_tokens = 1000000").started();
        let so_far = || {
            let counts = fs::read_to_string(format!("/proc/{}/io", rig.pid())).ok()?;
            counts.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse::<u64>().ok())
        };
        let before = so_far()?;
        rig.model.script([long_answer(bytes)]);
        rig.say(OWNER, "go");
        rig.expect(OWNER, "The end.");
        Some(so_far()? - before)
    };
    let Some((short, long)) = written(60_000).zip(written(600_000)) else {
        return skip("this kernel does not show what a process writes");
    };
    assert!(long < 12 * short, "{long} bytes against {short}");
}

#[test]
fn f48_stop_ends_a_long_answer_for_good() {
    let (rig, gate) = (Rig::new().with("telegram.preview = false").started(), Gate::new());
    rig.model.script([long_answer(60_000)]);
    rig.telegram.fail("sendMessage", Fault::hold(&gate));
    rig.say(OWNER, "go");
    gate.wait_reached();
    rig.say(OWNER, "/stop");
    wait_until(|| rig.telegram.unconfirmed() == 0);
    gate.open();
    rig.expect(OWNER, "Stopped.");
    rig.terminate();
    rig.start();
    assert_eq!(rig.ask(OWNER, "ping-a").text, "pong-a.");
    assert_eq!(rig.telegram.showing(OWNER, "Peas grow").len(), 1);
}
