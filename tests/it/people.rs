//! Strangers, guests and owners.

use crate::support::*;

const PHRASE: &str = "seven green herons wading";

fn code(sent: &Sent) -> String {
    sent.text.lines().find_map(|line| line.strip_prefix("Pairing code: ")).unwrap().to_owned()
}

#[test]
fn a_stranger_gets_one_code_costs_no_tokens_and_only_three_may_wait() {
    let rig = Rig::new().started();
    let first = code(&rig.ask(STRANGER, "ping-a"));
    rig.expect(STRANGER, "You need do nothing.");
    assert!(first.len() == 8 && first.chars().all(|c| "ABCDEFGHJKLMNPQRSTUVWXYZ23456789".contains(c)));
    for user in [STRANGER, 3, 4, 5] {
        rig.say(user, "/status");
    }
    rig.ask(OWNER, "/whoami");
    wait_until(|| status(&rig)["unsent"] == 0);
    assert_eq!([STRANGER, 3, 4, 5].map(|user| rig.telegram.showing(user, "").len()), [1, 1, 1, 0]);
    assert!(rig.model.requests().is_empty());
    assert!(rig.cli(&["pairing", "list"]).ok().contains(&first));
    assert_eq!(rig.cli(&["pairing", "approve", "telegram", "WRONG234"]).code, Some(1));
}

#[test]
fn pairing_works_while_the_gateway_is_down_and_can_be_revoked() {
    let rig = Rig::new().started();
    let first = code(&rig.ask(STRANGER, "/start"));
    rig.terminate();
    rig.cli(&["pairing", "approve", "telegram", &first]).ok();
    rig.start();
    rig.expect(STRANGER, "has let you in");
    assert_eq!(rig.ask(STRANGER, "ping-a").text, "pong-a.");
    rig.cli(&["pairing", "revoke", "telegram", "2002"]).ok();
    assert_ne!(code(&rig.ask(STRANGER, "ping-b")), first);
}

#[test]
fn a_guest_has_no_shell_no_private_files_and_no_owner_commands() {
    let rig = Rig::new().started();
    rig.write("USER.md", "private-user");
    rig.write("MEMORY.md", "private-memory");
    rig.ask(OWNER, "private-talk");
    assert!(rig.model.last().system.contains("private-memory"));
    make_guest(&rig, STRANGER);
    for (chat, sender) in [(STRANGER, STRANGER), (GROUP, OWNER)] {
        let reads = Reply::exec("touch made").and_call("read", json!({"path": "../../MEMORY.md"}));
        rig.model.script([reads, Reply::text("tried")]);
        rig.telegram.post(chat, sender, json!({"text": format!("@{BOT_NAME} go"), "entities": [mention()]}));
        rig.expect(chat, "tried");
        let request = rig.model.last();
        assert!(!request.raw.contains("private-") && !request.tools.contains(&"exec".to_owned()), "{}", request.raw);
        assert!(rig.read("made").is_none());
    }
    assert!(rig.ask(STRANGER, "/restart").text.contains("Only an owner"));
    assert!(!rig.ask(STRANGER, "/status").text.contains("Sandbox"));
}

fn mention() -> Value {
    json!({"type": "mention", "offset": 0, "length": BOT_NAME.len() + 1})
}

#[test]
fn guests_are_limited_in_messages_and_in_tokens() {
    let rig = Rig::new().with("[guests]\nmessages_per_hour = 2\ndaily_tokens = 10").started();
    make_guest(&rig, STRANGER);
    assert_eq!(rig.ask(STRANGER, "ping-a").text, "pong-a.");
    rig.terminate();
    rig.start();
    for reply in ["today's allowance", "today's allowance", "more than 2 messages"] {
        assert!(rig.ask(STRANGER, "ping-b").text.contains(reply));
    }
    assert_eq!(rig.ask(OWNER, "ping-c").text, "pong-c.");
    assert_eq!(rig.model.requests().len(), 2);
}

#[test]
fn an_owner_who_becomes_a_guest_loses_the_conversation_held_as_an_owner() {
    let rig = Rig::new().started();
    make_guest(&rig, STRANGER);
    reload(&rig, "[telegram]\nallow_from = [1001, 2002]");
    rig.ask(STRANGER, "private-talk");
    assert!(rig.model.last().tools.contains(&"exec".to_owned()));
    reload(&rig, "[telegram]\nallow_from = [1001]");
    rig.expect(STRANGER, "no longer my owner");
    rig.ask(STRANGER, "hello");
    assert!(!rig.model.last().raw.contains("private-talk"));
}

#[test]
fn the_claim_phrase_makes_one_owner_who_outlasts_the_store() {
    let rig = Rig::new().with(&format!("[telegram]\nallow_from = []\nclaim_phrase = '{PHRASE}'")).started();
    assert!(rig.ask(7, "/start").text.contains("claim phrase"));
    assert!(rig.ask(7, "Seven green  herons wading ").text.contains("You are my owner"));
    assert!(rig.ask(8, PHRASE).text.contains("Pairing code"));
    rig.terminate();
    std::fs::remove_file(rig.state_dir().join("store-v1.redb")).unwrap();
    rig.start();
    assert!(rig.ask(7, "/whoami").text.contains("an owner"));
    assert!(rig.ask(9, &format!("/start {PHRASE}")).text.contains("Pairing code"));
}

#[test]
fn five_wrong_claims_close_the_door_for_the_hour() {
    let rig = Rig::new().with(&format!("[telegram]\nclaim_phrase = '{PHRASE}'")).started();
    (0..5).for_each(|attempt| rig.say(7, &format!("a long enough guess {attempt}")));
    rig.expect(7, "no more tries");
    for (user, text) in [(7, PHRASE), (7, PHRASE), (8, "another long wrong guess")] {
        rig.say(user, text);
    }
    rig.expect(8, "again in an hour");
    wait_until(|| status(&rig)["unsent"] == 0);
    assert_eq!(rig.telegram.showing(7, "again in an hour").len(), 1);
    assert!(!rig.cli(&["pairing", "list"]).ok().contains("owner"));
}

#[test]
fn a_guest_has_five_tries_a_phone_may_respell_the_phrase_and_the_last_owner_stays() {
    let rig = Rig::new().with("[telegram]\nallow_from = []\nclaim_phrase = 'wait... herons--wading'").started();
    make_guest(&rig, STRANGER);
    for attempt in ["a", "b", "c", "d", "e"] {
        rig.say(STRANGER, &format!("a long enough guess ping-{attempt}"));
        rig.expect(STRANGER, &format!("pong-{attempt}"));
    }
    assert!(!rig.ask(STRANGER, "wait... herons--wading").text.contains("my owner"));
    assert!(rig.ask(7, "Wait… herons—wading").text.contains("You are my owner"));
    assert!(rig.ask(7, "/pairing revoke 7").text.contains("only owner"));
    assert!(rig.ask(7, "/whoami").text.contains("an owner"));
}
