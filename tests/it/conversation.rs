//! Previews, edits, reactions, reply tags, `/verbose` and `/reasoning`.

use std::time::Duration;

use crate::support::*;
use crate::tools::assert_has;

fn previewing() -> Rig {
    Rig::new().with("[telegram]\npreview = true").started()
}

/// The fake model streams its first half before it is held.
fn story() -> String {
    format!("Once **upon** a time. {}The end.", "And so on. ".repeat(20))
}

#[track_caller]
fn only_the_answer_remains(rig: &Rig) {
    let answer = rig.expect(OWNER, "The end.");
    wait_until(|| rig.telegram.sent().iter().all(|sent| !sent.silent));
    let with_story = rig.telegram.showing(OWNER, "Once upon");
    assert!(with_story.len() == 1 && with_story[0].id == answer.id && !answer.text.contains('…'), "{with_story:?}");
}

#[test]
fn f14_a_preview_shows_tools_and_then_text_and_leaves_one_answer() {
    let (rig, thinking, writing) = (previewing(), Gate::new(), Gate::new());
    let read = Reply::call("read", json!({"path": "SOUL.md"}));
    rig.model
        .script([read, Reply::text(format!("[[reply_to_current]]{}", story())).held(&thinking).held_midway(&writing)]);
    rig.say(OWNER, "hello");
    let progress = rig.expect(OWNER, "⚙ Reading a file");
    assert!(progress.silent && !progress.text.contains("SOUL"));
    thinking.open();
    let preview = rig.expect(OWNER, "Once upon");
    assert!(preview.id == progress.id && preview.source.starts_with("Once <b>upon</b>"), "{preview:?}");
    assert_eq!(rig.telegram.calls("editMessageText")[0].params["link_preview_options"]["is_disabled"], true);
    writing.open();
    only_the_answer_remains(&rig);
    assert_eq!(rig.telegram.sent().len(), 1);
}

#[test]
fn f14_a_429_on_a_preview_is_obeyed_by_the_answer_too() {
    let (rig, thinking, writing) = (previewing(), Gate::new(), Gate::new());
    rig.telegram.fail("editMessageText", Fault::retry_after(3));
    rig.model.script([
        Reply::call("read", json!({"path": "."})),
        Reply::text(story()).held(&thinking).held_midway(&writing),
    ]);
    rig.say(OWNER, "hello");
    rig.expect(OWNER, "⚙ Reading a file");
    thinking.open();
    wait_until(|| rig.log().contains("waiting as telegram asks"));
    writing.open();
    only_the_answer_remains(&rig);
    let (edits, sends) = (rig.telegram.calls("editMessageText"), rig.telegram.calls("sendMessage"));
    assert_eq!(sends.len(), 2);
    assert!(edits[1..].iter().chain(&sends[1..]).all(|call| call.at - edits[0].at >= Duration::from_secs(3)));
}

#[test]
fn f14_no_fault_of_a_preview_costs_the_answer() {
    for fault in [Fault::api(400, "Bad Request: message is not modified"), Fault::drop(), Fault::hang()] {
        let (rig, thinking, writing) = (previewing(), Gate::new(), Gate::new());
        rig.telegram.fail("editMessageText", fault.always());
        rig.telegram.fail("deleteMessage", Fault::drop());
        rig.model.script([
            Reply::call("read", json!({"path": "."})),
            Reply::text(story()).held(&thinking).held_midway(&writing),
        ]);
        rig.say(OWNER, "hello");
        rig.expect(OWNER, "⚙ Reading a file");
        thinking.open();
        wait_until(|| !rig.telegram.calls("editMessageText").is_empty());
        writing.open();
        only_the_answer_remains(&rig);
    }
}

#[test]
fn a_preview_goes_with_its_turn_whether_stopped_or_restarted() {
    let rig = previewing();
    rig.model.script([Reply::text(story()).held_midway(&Gate::new())]);
    rig.say(OWNER, "hello");
    rig.expect(OWNER, "Once upon");
    rig.say(OWNER, "/stop");
    wait_until(|| rig.telegram.showing(OWNER, "Once upon").is_empty());

    rig.model.script([Reply::text(story()).held_midway(&Gate::new()), Reply::text(story())]);
    rig.say(OWNER, "again");
    rig.expect(OWNER, "Once upon");
    // Its commit shows that the preview's id has been dealt with.
    rig.ask(OWNER, "/status");
    rig.terminate();
    rig.start();
    only_the_answer_remains(&rig);
}

#[test]
fn edits_quotes_and_reactions_reach_the_model() {
    let rig = Rig::new().started();
    let answer = rig.ask(OWNER, "ping-a");
    // A chat's messages go out in order, so after this the gateway has heard the answer's id.
    rig.ask(OWNER, "/whoami");
    let (chat, user) = (json!({"id": OWNER}), json!({"id": OWNER, "first_name": "Ann"}));
    let thumb = json!([{"type": "emoji", "emoji": "👍"}]);
    rig.telegram.push(
        json!({"message_reaction": {"chat": chat, "user": user, "message_id": answer.id, "new_reaction": thumb}}),
    );
    let edit = |fields: Value| {
        let mut message = json!({"chat": chat, "from": user, "message_id": 1, "edit_date": 5});
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        rig.telegram.push(json!({"edited_message": message}));
    };
    edit(json!({"location": {"latitude": 1, "longitude": 2, "live_period": 900}}));
    edit(json!({"text": "/model ping-never"}));
    rig.expect(OWNER, "edited commands");
    edit(json!({"text": "ping-b"}));
    rig.expect(OWNER, "pong-b");
    let said = rig.model.last().said;
    // By the name that they are known by, not the one that their profile has now.
    assert_has(&said, &format!("User1001 (1001) reacted with 👍 to your message #{}: pong-a.", answer.id));
    assert_has(&said, "#1 [Edited to read:]\nping-b");
    assert!(rig.model.requests().len() == 2 && rig.model.last().raw.contains("ping-a"));

    let place = json!({"latitude": 52.5, "longitude": 13.4});
    rig.telegram.post(OWNER, OWNER, json!({"location": place, "reply_to_message": answer.to_json()}));
    let said = rig.model.request(2).said;
    assert_has(&said, "(in reply to: you: pong-a.) [Location: latitude 52.5, longitude 13.4]");
    assert!(!said.contains("reacted"));
}

#[test]
fn reply_tags_thread_the_first_part_and_are_never_shown() {
    let rig = Rig::new().started();
    let long = format!("[[reply_to_current]] {}done", "word ".repeat(1000));
    rig.model.script([Reply::text(long), Reply::text("[[reply_to: 1]]that one"), Reply::text("[[reply_to:x]]none")]);
    let asked = rig.telegram.say(OWNER, "hello");
    rig.expect(OWNER, "done");
    assert_eq!([rig.ask(OWNER, "which?").text, rig.ask(OWNER, "and?").text], ["that one", "none"]);
    let replied: Vec<_> = rig
        .telegram
        .calls("sendMessage")
        .iter()
        .map(|call| call.params["reply_parameters"]["message_id"].as_i64())
        .collect();
    assert_eq!(replied, [Some(asked), None, Some(1), None]);
}

#[test]
fn verbose_and_reasoning_show_the_work_and_outlast_a_restart() {
    let rig = Rig::new().started();
    let turn = |answer: &str| {
        let delta = json!({"reasoning_content": "hmm", "content": answer});
        let chunk = json!({"choices": [{"delta": delta, "finish_reason": "stop"}]});
        let before = rig.telegram.sent().len();
        rig.model.script([
            Reply::call("read", json!({"path": "fact"})),
            Reply::raw([format!("data: {chunk}\n\ndata: [DONE]\n\n")]),
        ]);
        rig.say(OWNER, "hello");
        rig.expect(OWNER, answer);
        rig.telegram.sent()[before..]
            .iter()
            .map(|sent| sent.text.clone())
            .filter(|text| !text.contains("crash"))
            .collect::<Vec<_>>()
    };
    rig.write("fact", "blue");
    assert_eq!(turn("first"), ["first"]);
    assert_has(&rig.ask(OWNER, "/verbose loud").text, "takes off or on or full");
    assert_has(&rig.ask(OWNER, "/verbose on").text, "verbose is on");
    assert_eq!(turn("second"), [r#"⚙ read {"path":"fact"}"#, "second"]);
    rig.ask(OWNER, "/v full");
    rig.ask(OWNER, "/reasoning on");
    rig.terminate();
    rig.start();
    assert_eq!(turn("third"), ["Reasoning:\nhmm", "⚙ read {\"path\":\"fact\"}\n→ blue", "third"]);
}

#[test]
fn a_message_with_a_secret_is_deleted() {
    let rig = Rig::new().started();
    rig.ask(OWNER, "/secret");
    let id = rig.telegram.say(OWNER, "/secret SOME_KEY a-long-and-secret-value");
    rig.expect(OWNER, "Kept SOME_KEY");
    let deleted: Vec<_> = rig.telegram.calls("deleteMessage").into_iter().map(|call| call.params).collect();
    assert_eq!(deleted, [json!({"chat_id": OWNER, "message_id": id})]);
}
