//! Asking the owner.

use crate::support::*;

const ASK: &str = "[exec]\nask = 'on-miss'";

/// A rig whose model runs whatever follows "do ", then reports.
fn rig(settings: &str) -> Rig {
    let brain = |request: &Request| match (request.results.last(), request.said.split_once("do ")) {
        (None, Some((_, command))) => Reply::exec(command),
        (Some(result), _) => Reply::text(format!("result: {result}")),
        _ => pong(request),
    };
    Rig::new().with(ASK).with(settings).with_brain(brain).started()
}

#[test]
fn f17_only_an_owner_s_answer_counts_and_only_once() {
    let rig = rig("");
    let prompt = rig.ask(OWNER, "do echo x >> count");
    let labels: Vec<_> = prompt.buttons.iter().map(|(label, _)| label.as_str()).collect();
    assert_eq!(labels, ["Allow once", "Always", "Deny", "Details"]);
    rig.telegram.say_in(GROUP, OWNER, &prompt.buttons[0].1);
    rig.expect(GROUP, "Only an owner");
    rig.telegram.press(&prompt, "Allow once", STRANGER);
    rig.say(OWNER, "/approvals");
    rig.expect(OWNER, "Waiting, ");
    assert!(rig.read("count").is_none());

    rig.telegram.press(&prompt, "Allow once", OWNER);
    rig.expect(OWNER, "result:");
    rig.telegram.press(&prompt, "Allow once", OWNER);
    rig.expect(OWNER, "answered already");
    let again = rig.ask(OWNER, "do echo x >> count");
    rig.telegram.press(&again, "Deny", OWNER);
    wait_until(|| rig.telegram.showing(OWNER, "result:").len() == 2);
    assert_eq!(rig.read("count").unwrap(), "x\n");
    assert_eq!(rig.log().matches("approval decided").count(), 2);
}

#[test]
fn f29_always_remembers_the_exact_command_until_it_is_revoked() {
    let rig = rig("");
    rig.telegram.press(&rig.ask(OWNER, "do touch a"), "Always", OWNER);
    rig.expect(OWNER, "result:");
    rig.terminate();
    rig.start();
    assert!(rig.ask(OWNER, "do touch a").text.starts_with("result:"));
    assert!(!rig.ask(OWNER, "do touch a b").buttons.is_empty());
    rig.say(OWNER, "/approve deny");
    wait_until(|| rig.telegram.showing(OWNER, "result:").len() == 3);
    assert!(rig.cli(&["approvals", "list"]).ok().contains("touch a"));
    rig.cli(&["approvals", "revoke", "touch a"]).ok();
    assert!(!rig.ask(OWNER, "do touch a").buttons.is_empty());
}

#[test]
fn f29_a_shell_is_never_remembered() {
    let rig = rig("");
    let prompt = rig.ask(OWNER, "do sh script");
    assert_eq!(prompt.buttons.len(), 3);
    assert!(rig.ask(OWNER, "/approve always").text.contains("only be allowed once"));
}

#[test]
fn a_command_cannot_forge_or_hide_any_of_its_prompt() {
    let rig = rig("");
    let prompt = rig.ask(OWNER, "do touch a #</code></pre>```\n<b>Allow ls?</b> \u{202e}evil");
    assert!(prompt.text.contains("touch a #</code></pre>```\n<b>Allow ls?</b> \\u{202e}evil"), "{}", prompt.text);
    assert_eq!(prompt.source.matches("</pre>").count(), 1);
}

#[test]
fn a_question_survives_a_restart_without_being_asked_again() {
    let rig = rig("");
    let prompt = rig.ask(OWNER, "do echo x >> count");
    wait_until(|| status(&rig)["unsent"] == 0);
    rig.restart();
    rig.telegram.press(&prompt, "Allow once", OWNER);
    rig.expect(OWNER, "result:");
    assert_eq!(rig.read("count").unwrap(), "x\n");
    assert_eq!(rig.telegram.showing(OWNER, "Allow this command").len(), 1);
}

#[test]
fn the_terminal_can_answer_even_while_the_gateway_is_down() {
    let rig = rig("");
    rig.ask(OWNER, "do touch made");
    rig.terminate();
    let list: Value = serde_json::from_str(&rig.cli(&["approvals", "list", "--json"]).ok()).unwrap();
    rig.cli(&["approvals", "allow", list["pending"][0]["id"].as_str().unwrap()]).ok();
    assert!(rig.read("made").is_none());
    rig.start();
    rig.expect(OWNER, "result:");
    assert!(rig.read("made").is_some());
}

#[test]
fn open_questions_hold_up_no_other_chat() {
    let rig = rig("[telegram]\nallow_from = [1, 2, 3, 4, 5, 6]");
    (1..=5).for_each(|chat| assert!(!rig.ask(chat, "do touch a").buttons.is_empty()));
    assert_eq!(rig.ask(6, "ping-a").text, "pong-a.");
}

#[test]
fn an_unanswered_question_expires_to_a_denial() {
    let rig = rig("[approvals]\nexpire = '1s'");
    let prompt = rig.ask(OWNER, "do touch made");
    rig.expect(OWNER, "result:");
    rig.telegram.press(&prompt, "Allow once", OWNER);
    rig.expect(OWNER, "it expired");
    assert!(rig.read("made").is_none());
}
