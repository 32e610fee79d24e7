//! A voice assistant's key.

use super::*;
use crate::tools::assert_has;

const CHAT: &str = "POST /v1/chat/completions";

/// The header that shows the key in this message.
fn bearer(given: &Sent) -> String {
    let key = given.text.split_whitespace().find(|word| word.len() == 32 && !word.contains('/'));
    format!("Authorization: Bearer {}", key.unwrap())
}

fn says(text: &str) -> String {
    json!({"model": "peaclaw", "user": "kitchen", "messages": [{"role": "user", "content": text}]}).to_string()
}

#[test]
fn a_speaker_is_family_and_never_an_owner_until_its_key_is_taken_back() {
    let open = Open::new("");
    let rig = &open.rig;
    rig.write("MEMORY.md", "The safe's code is 4711.\n");
    rig.write("family-notes/shopping.md", "oat milk\n");
    rig.ask(OWNER, "ping-private");
    rig.telegram.press(&rig.ask(OWNER, "/speaker"), "Family", OWNER);
    let key = &bearer(&rig.expect(OWNER, "can now talk to me as family"));

    let read = |path| Reply::call("read", json!({"path": path}));
    rig.model.script([read("family-notes/shopping.md"), read("MEMORY.md"), Reply::text("Oat milk.")]);
    let answer = open.request(CHAT, &[key, "x-openclaw-session-key: main"], &says("What do we need?"));
    assert_eq!(answer.json()["choices"][0]["message"]["content"], "Oat milk.");
    let request = rig.model.last();
    assert_has(&request.results[0], "oat milk");
    assert!(!request.raw.contains("4711") && !request.raw.contains("ping-private"));
    assert!(!request.tools.contains(&"exec".to_owned()));
    assert_eq!(open.status(&[key]), 200);
    for route in ["POST /tools/invoke", "POST /v1/responses"] {
        assert_eq!(open.request(route, &[key], r#"{"tool": "exec", "input": "hi"}"#).status, 403);
    }
    let cookie = format!("Cookie: peaclaw{}={}", open.held.port, &key[key.len() - 32..]);
    for (route, header) in [("POST /page/list", &cookie), ("POST /page/in", &cookie), ("POST /page/list", key)] {
        assert_eq!(open.request(route, &[header], "{}").status, 401, "{route}");
    }
    assert_has(&rig.ask(OWNER, "/page invite Home Assistant").text, "is a speaker");

    let job = json!({"action": "add", "job": {"schedule": {"at": "0s"}, "payload": {"text": "eggs"}}});
    rig.model.script([Reply::call("cron", job), Reply::text("Set.")]);
    assert_has(&open.request(CHAT, &[key], &says("Remind me")).body, "Goes to my owner's chat");
    assert_has(&rig.expect(OWNER, "Reminder: eggs").text, "From Home Assistant:");

    let second = &bearer(&rig.ask(OWNER, "/speaker guest"));
    assert_eq!(open.status(&[key]), 401);
    rig.model.script([read("family-notes/shopping.md"), Reply::text("No.")]);
    open.request(CHAT, &[second], &says("And now?"));
    assert!(!rig.model.last().results[0].contains("oat milk"));
    rig.ask(OWNER, "ping-again");
    assert!(!rig.model.last().raw.contains(&second[second.len() - 32..]));

    // However it becomes family, an owner can see what was set through it.
    rig.ask(OWNER, "/people family Home Assistant");
    let job = json!({"action": "add", "job": {"schedule": {"at": "1h"}, "payload": {"text": "the oven"}}});
    rig.model.script([Reply::call("cron", job), Reply::text("Set.")]);
    open.request(CHAT, &[second], &says("Remind me later"));
    assert_has(&rig.ask(OWNER, "/jobs").text, "oven");

    rig.telegram.press(&rig.ask(OWNER, "/devices"), "Sign out 1. Speaker", OWNER);
    rig.expect(OWNER, "is signed out");
    assert_eq!(open.status(&[second]), 401);
}

#[test]
fn a_speaker_that_is_removed_is_no_longer_among_the_devices() {
    let open = Open::new("");
    let rig = &open.rig;
    let hall = &bearer(&rig.ask(OWNER, "/speaker guest Hall"));
    let kitchen = &bearer(&rig.ask(OWNER, "/speaker family Kitchen"));
    assert_has(&rig.ask(OWNER, "/people remove Kitchen").text, "I have removed Kitchen");
    let listed = rig.ask(OWNER, "/devices").text;
    assert!(listed.contains("1. Speaker (Hall)") && !listed.contains("2. "), "{listed}");
    assert_eq!((open.status(&[kitchen]), open.status(&[hall])), (401, 200));
}
