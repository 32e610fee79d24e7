//! Messages that arrive during a turn.

use crate::media_in::{files_in, jpeg};
use crate::support::*;
use crate::tools::assert_has;

/// Starts a turn whose first reply is held, and has `more` accepted meanwhile.
fn during_a_turn(rig: &Rig, first: Reply, more: &[&str]) -> Gate {
    let gate = Gate::new();
    rig.model.script([first.held(&gate)]);
    rig.say(OWNER, "ping-a");
    gate.wait_reached();
    more.iter().for_each(|text| rig.say(OWNER, text));
    wait_until(|| rig.telegram.unconfirmed() == 0);
    gate
}

fn pongs(rig: &Rig) -> Vec<String> {
    wait_until(|| ["unanswered", "unsent"].iter().all(|key| status(rig)[key] == 0));
    rig.telegram.showing(OWNER, "pong-").into_iter().map(|sent| sent.text).collect()
}

#[test]
fn followup_gives_each_a_turn_and_the_command_outlasts_a_restart() {
    let rig = Rig::new().started();
    assert!(rig.ask(OWNER, "/queue sideways").text.contains("takes collect"));
    rig.ask(OWNER, "/queue followup");
    rig.terminate();
    rig.start();
    during_a_turn(&rig, Reply::text("pong-a."), &["ping-b", "ping-c"]).open();
    assert_eq!(pongs(&rig), ["pong-a.", "pong-b.", "pong-c."]);
    assert!(rig.ask(OWNER, "/queue default").text.contains("steer"));
    assert!(rig.ask(OWNER, "/queue collect").text.contains("collect"));
    during_a_turn(&rig, Reply::text("pong-a."), &["ping-d", "ping-e"]).open();
    assert_eq!(pongs(&rig)[4..], ["pong-d. pong-e."]);
}

/// Starts a turn whose first command runs until the file `go` is there, and has `more` accepted meanwhile.
fn during_a_command(rig: &Rig, then: impl Fn(Reply) -> Reply, more: &[&str]) {
    rig.model.script([then(Reply::exec("echo 1 >> tally; until [ -e go ]; do sleep 0.1; done"))]);
    rig.say(OWNER, "ping-a");
    wait_until(|| rig.read("tally").is_some());
    more.iter().for_each(|text| rig.say(OWNER, text));
    wait_until(|| rig.telegram.unconfirmed() == 0);
}

#[test]
fn a_correction_ends_the_answer_that_is_being_written_and_its_preview() {
    for api in [Api::OpenAi, Api::Anthropic] {
        let (rig, gate) = (Rig::new().with_api(api).with("[telegram]\npreview = true").started(), Gate::new());
        rig.model
            .script([Reply::text("A weekend in Hamburg. ".repeat(40)).held_midway(&gate), Reply::text("Dresden!")]);
        rig.say(OWNER, "Plan a weekend in Hamburg");
        rig.expect(OWNER, "A weekend in Hamburg");
        rig.say(OWNER, "Actually make it Dresden");
        wait_until(|| rig.telegram.sent().iter().map(|sent| &sent.text).eq(["Dresden!"]));
        wait_until(|| rig.model.request(0).abandoned());
        let second = rig.model.request(1);
        assert!(
            matches!(&second.steps[..], [Step::User(said)] if said.contains("Hamburg") && said.ends_with("Dresden"))
        );
        assert_has(&rig.cli(&["usage"]).ok(), "2 calls");

        wait_until(|| status(&rig)["unsent"] == 0);
        rig.terminate();
        rig.start();
        rig.ask(OWNER, "thanks");
        assert_eq!(rig.model.last().steps[0], second.steps[0]);
    }
}

#[test]
fn a_correction_that_a_kill_cuts_off_still_gets_one_answer() {
    let (rig, gate) = (Rig::new().started(), Gate::new());
    rig.model.script([Reply::text("pong-stale.").held(&gate), Reply::text("pong-lost.").held(&gate)]);
    rig.say(OWNER, "ping-a");
    rig.model.request(0);
    rig.say(OWNER, "ping-b");
    rig.model.request(1);
    rig.restart();
    assert_eq!(pongs(&rig), ["pong-a. pong-b."]);
}

#[test]
fn a_correction_joins_after_the_running_call_and_only_once_through_a_crash() {
    for api in [Api::OpenAi, Api::Anthropic] {
        let (rig, last) = (Rig::new().with_api(api).started(), Gate::new());
        during_a_command(&rig, |reply| reply.and_call("exec", json!({"command": "echo stale >> tally"})), &["ping-b"]);
        rig.model.script([Reply::exec("echo 2 >> tally"), Reply::text("lost").held(&last)]);
        rig.write("go", "");
        last.wait_reached();
        assert!(matches!(rig.model.request(1).steps.last(), Some(Step::User(text)) if text.contains("ping-b")));
        assert_has(&rig.model.request(1).results[1], "Not run");
        rig.restart();
        assert_eq!(pongs(&rig), ["pong-a. pong-b."]);
        assert_eq!(rig.read("tally").unwrap(), "1\n2\n");
    }
}

#[test]
fn words_from_before_a_correction_outlast_a_crash() {
    let (rig, last) = (Rig::new().started(), Gate::new());
    let waits = json!({"command": "touch begun; until [ -e go ]; do sleep 0.1; done"});
    let first = Reply::text("pong-first.").and_call("exec", waits);
    rig.model.script([first, Reply::exec("true"), Reply::text("lost").held(&last)]);
    rig.say(OWNER, "work");
    wait_until(|| rig.read("begun").is_some());
    rig.say(OWNER, "ping-b");
    wait_until(|| rig.telegram.unconfirmed() == 0);
    rig.write("go", "");
    last.wait_reached();
    rig.restart();
    assert_eq!(pongs(&rig), ["pong-first.\n\npong-b."]);
}

#[test]
fn a_stream_of_messages_does_not_put_the_answer_off() {
    let gate = Gate::new();
    let held = gate.clone();
    let rig = Rig::new().with_brain(move |request| pong(request).held(&held)).started();
    for (place, text) in ["ping-a", "ping-b", "ping-c", "ping-d"].into_iter().enumerate() {
        rig.say(OWNER, text);
        rig.model.request(place);
    }
    rig.say(OWNER, "ping-e");
    rig.say(OWNER, "ping-f");
    wait_until(|| rig.telegram.unconfirmed() == 0);
    gate.open();
    assert_eq!(pongs(&rig), ["pong-a. pong-b. pong-c. pong-d.", "pong-e. pong-f."]);
}

#[test]
fn an_album_joins_whole_and_so_do_words_after_it() {
    let gate = Gate::new();
    let held = gate.clone();
    let rig = Rig::new().with_brain(move |request| pong(request).held(&held)).started();
    rig.say(OWNER, "ping-a");
    rig.model.request(0);
    for tag in ["one", "two"] {
        rig.telegram.post(OWNER, OWNER, json!({"photo": [rig.telegram.file(&jpeg(tag))], "media_group_id": "7"}));
    }
    assert_eq!(files_in(&rig.model.request(1)).len(), 2);
    rig.say(OWNER, "ping-b");
    assert_eq!(files_in(&rig.model.request(2)).len(), 2);
    gate.open();
    assert_eq!(pongs(&rig), ["pong-a. pong-b."]);
}

#[test]
fn interrupt_ends_the_request_or_the_command_and_loses_no_message() {
    let rig = Rig::new().with("[session]\nqueue = 'interrupt'").started();
    during_a_turn(&rig, Reply::text("pong-stale."), &["ping-b"]);
    assert_eq!(pongs(&rig), ["pong-a. pong-b."]);
    wait_until(|| rig.model.request(0).abandoned());

    rig.model.script([Reply::exec("touch begun; sleep 600")]);
    rig.say(OWNER, "ping-c");
    wait_until(|| rig.read("begun").is_some());
    assert_eq!(rig.ask(OWNER, "ping-d").text, "pong-c. pong-d.");
    assert!(rig.model.last().results[0].contains("interrupted by a newer message"));
    assert_eq!(pongs(&rig).len(), 2);
    rig.restart();
    assert_eq!(pongs(&rig).len(), 2);
}

#[test]
fn btw_is_answered_during_a_turn_with_no_tool_and_no_trace() {
    let rig = Rig::new().started();
    rig.ask(OWNER, "earlier-talk");
    let gate = during_a_turn(&rig, Reply::text("pong-a."), &[]);
    rig.model.script([Reply::text("by-the-side")]);
    assert_eq!(rig.ask(OWNER, "/btw on-the-side").text, "by-the-side");
    let request = rig.model.last();
    assert!(["earlier-talk", "ping-a", "on-the-side"].iter().all(|said| request.raw.contains(said)));
    rig.model.script([Reply::exec("touch made")]);
    assert!(rig.ask(OWNER, "/btw do it").text.contains("needs tools"));
    gate.open();
    rig.expect(OWNER, "pong-a.");
    rig.ask(OWNER, "hello");
    assert!(!rig.model.last().raw.contains("-side") && rig.read("made").is_none());
    assert_eq!(rig.cli(&["sessions", "list"]).ok().lines().count(), 1);
}

#[test]
fn nobody_steers_or_interrupts_another_persons_turn() {
    for mode in ["steer", "interrupt"] {
        let rig = Rig::new().with(&format!("[session]\nqueue = '{mode}'")).started();
        let say = |sender, text: &str| {
            let mention = json!([{"type": "mention", "offset": 0, "length": BOT_NAME.len() + 1}]);
            rig.telegram.post(GROUP, sender, json!({"text": format!("@{BOT_NAME} {text}"), "entities": mention}));
        };
        let gate = Gate::new();
        rig.model.script([Reply::call("read", json!({"path": "."})).held(&gate)]);
        say(OWNER, "ping-a");
        gate.wait_reached();
        say(STRANGER, "ping-b");
        wait_until(|| rig.telegram.unconfirmed() == 0);
        gate.open();
        assert_eq!(rig.expect(GROUP, "pong-b.").text, "pong-b.");
        assert_eq!(rig.expect(GROUP, "pong-a.").text, "pong-a.");
    }
}
