//! Messages that arrive during a turn.

use crate::support::*;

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
    assert!(rig.ask(OWNER, "/queue default").text.contains("collect"));
    during_a_turn(&rig, Reply::text("pong-a."), &["ping-d", "ping-e"]).open();
    assert_eq!(pongs(&rig)[4..], ["pong-d. pong-e."]);
}

#[test]
fn steer_joins_the_turn_after_its_tool_call_and_only_once_through_a_crash() {
    for api in [Api::OpenAi, Api::Anthropic] {
        let rig = Rig::new().with_api(api).with("[session]\nqueue = 'steer'").started();
        let first = during_a_turn(&rig, Reply::exec("echo 1 >> tally"), &["ping-b"]);
        let last = Gate::new();
        rig.model.script([Reply::exec("echo 2 >> tally"), Reply::text("lost").held(&last)]);
        first.open();
        last.wait_reached();
        assert!(matches!(rig.model.request(1).steps.last(), Some(Step::User(text)) if text.contains("ping-b")));
        rig.restart();
        assert_eq!(pongs(&rig), ["pong-a. pong-b."]);
        assert_eq!(rig.read("tally").unwrap(), "1\n2\n");
    }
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
