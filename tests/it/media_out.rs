//! Files, reactions, polls and buttons that the model sends, and the tools that make files.

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::groups::in_topic;
use crate::media_in::{files_in, jpeg};
use crate::support::*;
use crate::tools::assert_has;

/// The result of one call, made in answer to `sender` in `chat`.
#[track_caller]
fn called(rig: &Rig, chat: i64, sender: i64, tool: &str, arguments: Value) -> String {
    let done = format!("done-{}.", rig.model.requests().len());
    rig.model.script([Reply::call(tool, arguments), Reply::text(&done)]);
    rig.telegram.say_in(chat, sender, "@sim_bot go");
    rig.expect(chat, &done);
    rig.model.last().results.concat()
}

#[track_caller]
fn message(rig: &Rig, arguments: Value) -> String {
    called(rig, OWNER, OWNER, "message", arguments)
}

fn uploads(rig: &Rig) -> Vec<Upload> {
    rig.telegram.sent().into_iter().filter_map(|sent| sent.file).collect()
}

fn upload(field: &str, name: &str, bytes: &[u8]) -> Upload {
    Upload { field: field.into(), name: name.into(), bytes: bytes.into() }
}

#[test]
fn media_lines_send_each_file_in_its_own_form() {
    let rig = Rig::new().started();
    rig.write("out/cat.jpg", jpeg("cat"));
    rig.write("a \"b\".txt", "notes");
    rig.write("hi.ogg", "OggS");
    let absolute = rig.workspace().join("a \"b\".txt");
    let lines =
        format!("Here.\nMEDIA:out/cat.jpg\nMEDIA: file://{}\n[[audio_as_voice]]\nMEDIA:hi.ogg", absolute.display());
    rig.model.script([Reply::text(lines)]);
    assert_eq!(rig.ask(OWNER, "hello").text, "Here.");
    rig.expect(OWNER, "hi.ogg");
    let (photo, notes) = (upload("photo", "cat.jpg", &jpeg("cat")), upload("document", "a _b_.txt", b"notes"));
    assert_eq!(uploads(&rig), [photo, notes, upload("voice", "hi.ogg", b"OggS")]);
}

#[test]
fn a_file_outlasts_faults_and_a_restart_or_its_reader_is_told_why_not() {
    let (rig, gate) = (Rig::new().started(), Gate::new());
    rig.write("tall.jpg", jpeg("a"));
    rig.write("empty", "");
    rig.write("huge", "");
    std::fs::File::options().write(true).open(rig.workspace().join("huge")).unwrap().set_len(51 << 20).unwrap();
    rig.telegram.fail("sendPhoto", Fault::hold(&gate));
    rig.telegram.fail("sendPhoto", Fault::api(400, "Bad Request: PHOTO_INVALID_DIMENSIONS"));
    rig.model.script([Reply::text("MEDIA:tall.jpg\nMEDIA:empty\nMEDIA:huge\nMEDIA:missing")]);
    rig.say(OWNER, "hello");
    gate.wait_reached();
    rig.restart();
    assert_has(&rig.expect(OWNER, "could not send missing").text, "No such file");
    assert_eq!(rig.telegram.showing(OWNER, "over 50 MB").len(), 2);
    assert_eq!(uploads(&rig), [upload("document", "tall.jpg", &jpeg("a"))]);
}

#[test]
fn f15_only_what_the_speaker_may_read_is_sent_and_to_their_topic() {
    let rig = Rig::new().started();
    rig.write("notes/agent_main_telegram_group_-4001/list.txt", "milk");
    let (private, settings) = (rig.workspace().join("USER.md"), rig.settings_path());
    let (private, settings) = (private.display(), settings.display());
    rig.model.script([Reply::text(format!("MEDIA:../../USER.md\nMEDIA:{private}\nMEDIA:USER.md\nMEDIA:list.txt"))]);
    rig.telegram.post(GROUP, OWNER, in_topic(55, json!({"text": "@sim_bot go"})));
    rig.expect(GROUP, "list.txt");
    assert!(rig.telegram.sent().iter().all(|sent| sent.thread == Some(55)));

    std::os::unix::fs::symlink(rig.settings_path(), rig.workspace().join("link")).unwrap();
    rig.model.script([Reply::text(format!("MEDIA:{settings}\nMEDIA:../store-v1.redb\nMEDIA:link"))]);
    rig.say(OWNER, "go");
    rig.expect(OWNER, "could not send link");
    reload(&rig, "[tools]\ndeny = 'read'");
    rig.model.script([Reply::text("MEDIA:USER.md")]);
    assert_has(&rig.ask(OWNER, "go").text, "tools.deny");
    assert_eq!(uploads(&rig), [upload("document", "list.txt", b"milk")]);
}

#[test]
fn the_model_sends_edits_and_deletes_its_own_messages_and_no_others() {
    let rig = Rig::new().started();
    let result = message(&rig, json!({"action": "send", "message": "**Step** 1"}));
    let id = rig.expect(OWNER, "Step 1").id;
    assert_has(&result, &format!("messageId {id}."));
    message(&rig, json!({"action": "edit", "messageId": id, "message": "Step 2"}));
    assert_eq!(rig.expect(OWNER, "Step 2").id, id);
    message(&rig, json!({"action": "delete", "message_id": format!("#{id}")}));
    assert!(rig.telegram.showing(OWNER, "Step").is_empty());

    for other in [1, rig.ask(OWNER, "/status").id] {
        assert_has(&message(&rig, json!({"action": "edit", "messageId": other, "message": "x"})), "Only your own");
        assert_has(&message(&rig, json!({"action": "delete", "messageId": other})), "Only your own");
    }
}

#[test]
fn the_model_reacts_polls_and_sends_files_and_hears_of_refusals() {
    let rig = Rig::new().started();
    message(&rig, json!({"action": "react", "emoji": "❤️"}));
    assert_eq!(rig.telegram.calls("setMessageReaction")[0].params["message_id"], 1);
    rig.telegram.fail("setMessageReaction", Fault::api(400, "Bad Request: REACTION_INVALID"));
    assert_has(&message(&rig, json!({"action": "react", "emoji": "x"})), "REACTION_INVALID");
    message(&rig, json!({"action": "poll", "pollQuestion": "Tea?", "pollOption": ["yes", "no"]}));
    assert_eq!(rig.telegram.calls("sendPoll")[0].params["options"], json!([{"text": "yes"}, {"text": "no"}]));
    rig.write("cat.jpg", jpeg("cat"));
    message(&rig, json!({"action": "send", "media": "cat.jpg", "forceDocument": true}));
    assert_eq!(uploads(&rig), [upload("document", "cat.jpg", &jpeg("cat"))]);
    for (wrong, remedy) in [
        (json!({"action": "poll", "message": "Tea?"}), "two or more"),
        (json!({"action": "send"}), "`message` is missing"),
        (json!({"action": "send", "message": "x", "target": "@someone"}), "CHANNEL:ID"),
        (json!({"action": "send", "message": "unsent", "media": "missing"}), "No such file"),
        (json!({"action": "pin"}), "send, react"),
        (json!({"message": "unsent", "dryRun": true}), "Nothing was done"),
        (json!({"message": "unsent", "targets": ["1002"]}), "`targets` is not supported"),
        (json!({"message": "unsent", "accountId": "work"}), "`accountId` is not supported"),
        (json!({"message": "unsent", "buffer": "aGk="}), "`buffer` is not supported"),
        (json!({"message": "unsent", "buttons": [[{"text": "a", "url": "https://a.example"}]]}), "put the link"),
        (json!({"media": "cat.jpg", "buttons": ["a"]}), "give `message` too"),
    ] {
        assert_has(&message(&rig, wrong), remedy);
    }
    assert!(rig.telegram.showing(OWNER, "could not").is_empty() && rig.telegram.showing(OWNER, "unsent").is_empty());
}

#[test]
fn a_button_of_the_models_is_words_for_it_and_never_a_command() {
    let rig = Rig::new().started();
    let buttons = json!([["Tea"], [{"text": "A cat", "callback_data": "/restart"}], "é".repeat(40)]);
    message(&rig, json!({"action": "send", "message": "Choose", "buttons": buttons}));
    let choice = rig.expect(OWNER, "Choose");
    for (label, words, index) in [("Tea", "Tea", 2), ("A cat", "/restart", 3)] {
        rig.telegram.press(&choice, label, OWNER);
        assert_has(&rig.model.request(index).said, &format!("[Pressed your button:] {words}"));
    }
    assert!(rig.telegram.showing(OWNER, "Restarting").is_empty());
}

#[test]
fn a_new_recipient_needs_an_approval_and_a_guest_has_none() {
    let rig = Rig::new().with("[telegram]\nallow_from = [1001, 1002]").started();
    let to = |target: &str, text: &str| json!({"action": "send", "target": target, "message": text});
    for (text, verdict) in [("denied", "Deny"), ("allowed", "Always")] {
        rig.model.script([Reply::call("message", to("-4001:topic:55", text)), Reply::text(format!("after-{text}"))]);
        let question = rig.ask(OWNER, "go");
        assert_has(&question.text, &format!("?\n{text}\nThat is a group"));
        assert_has(&details(&rig, &question), "telegram:-4001:topic:55");
        rig.telegram.press(&question, verdict, OWNER);
        rig.expect(OWNER, &format!("after-{text}"));
    }
    message(&rig, to("telegram:group:-4001:55", "remembered"));
    message(&rig, to("1002", "to the other owner"));
    let shown: Vec<_> = rig.telegram.showing(GROUP, "").into_iter().map(|sent| (sent.text, sent.thread)).collect();
    assert_eq!(shown, ["allowed", "remembered"].map(|text| (text.to_owned(), Some(55))));
    assert_has(&called(&rig, GROUP, OWNER, "message", to("1002", "from a guest")), "Refused by tools.guests");
    assert_eq!(rig.telegram.showing(1002, "").len(), 1);
    assert_has(&rig.ask(OWNER, "/approvals revoke telegram:-4001:topic:55").text, "Revoked");
}

#[test]
fn speaking_drawing_and_looking_are_offered_once_they_have_a_model() {
    let studio = Server::new(Scheme::Http, |exchange| {
        let asked: Value = serde_json::from_slice(&exchange.body).unwrap();
        match (exchange.path.as_str(), asked["model"].as_str().unwrap(), asked["prompt"].as_str()) {
            ("/audio/speech", "mouth", _) => {
                exchange.answer(200, &[], &format!("OggS{}{}", asked["voice"], asked["input"]))
            }
            ("/images/generations", "brush", Some("a cat")) => {
                exchange.answer_json(200, &json!({"data": [{"b64_json": STANDARD.encode(jpeg("drawn"))}]}));
            }
            _ => exchange.answer_json(400, &json!({"error": {"message": "rejected by the safety system"}})),
        }
    });
    let rig = Rig::new()
        .with(&format!("[providers.studio]\nbase_url = '{}'\n[agent]\nprompt = 'full'", studio.url))
        .started();
    assert_has(&called(&rig, OWNER, OWNER, "tts", json!({"text": "hi"})), "No model is set up");
    let offered = || ["tts", "image", "image_generate"].map(|tool| rig.model.last().tools.contains(&tool.to_owned()));
    assert_eq!(offered(), [false; 3]);

    reload(
        &rig,
        "[media]\nspeech_model = 'studio/mouth'\nimage_generation_model = 'studio/brush'\nimage_model = 'sim/eyes'",
    );
    called(&rig, OWNER, OWNER, "tts", json!({"text": "hi"}));
    assert_eq!(offered(), [true; 3]);
    let saved = called(&rig, OWNER, OWNER, "image_generate", json!({"prompt": "a cat"}));
    let made: Vec<_> = uploads(&rig).into_iter().map(|file| (file.field, file.bytes)).collect();
    assert_eq!(made, [("voice".into(), br#"OggS"alloy""hi""#.to_vec()), ("photo".into(), jpeg("drawn"))]);
    assert_has(&called(&rig, OWNER, OWNER, "image_generate", json!({"prompt": "no"})), "safety system");
    for more in [json!({"prompt": "a cat", "count": 2}), json!({"prompt": "a cat", "images": ["a.png"]})] {
        assert_has(&called(&rig, OWNER, OWNER, "image_generate", more), "not supported");
    }
    let usage = details(&rig, &rig.ask(OWNER, "/usage"));
    assert_has(&usage, "studio/brush: 2 calls, 0 in (0% from cache), 4000 out");
    assert_has(&usage, "studio/mouth: 1 call");
    assert_has(&called(&rig, GROUP, OWNER, "tts", json!({"text": "hi"})), "Refused");

    let (path, asked) = (saved.split(' ').nth(2).unwrap().trim_end_matches('.'), rig.model.requests().len());
    rig.model.script([Reply::call("image", json!({"image": path, "prompt": "Which animal?"})), Reply::text("feline")]);
    rig.ask(OWNER, "look");
    let look = rig.model.request(asked + 1);
    assert_eq!(
        (look.model.as_str(), look.said.trim(), &files_in(&look)[0].1),
        ("eyes", "Which animal?", &jpeg("drawn"))
    );
    assert_eq!(rig.model.last().results, ["feline"]);
    let outside = json!({"image": rig.workspace().join(path)});
    assert_has(&called(&rig, GROUP, OWNER, "image", outside), "not in this chat's notes");
}

#[test]
fn f15_a_job_keeps_its_topic_can_send_files_and_needs_leave_for_another_chat() {
    let rig = Rig::new().started();
    rig.write("chart.jpg", jpeg("chart"));
    let job = json!({"schedule": {"kind": "at", "at": "1s"}, "payload": {"kind": "reminder", "text": "tea"}});
    rig.model.script([Reply::call("cron", json!({"action": "add", "job": job}))]);
    rig.telegram.post(GROUP, OWNER, in_topic(55, json!({"text": "@sim_bot go"})));
    assert_eq!(["ok", "Reminder: tea"].map(|text| rig.expect(GROUP, text).thread), [Some(55); 2]);

    rig.model.set_brain(|request| Reply::text(if request.said.contains("draw-it") { "MEDIA:chart.jpg" } else { "ok" }));
    let job = json!({"schedule": {"kind": "at", "at": "1s"}, "payload": {"kind": "agentTurn", "message": "draw-it"}});
    rig.model.script([Reply::call("cron", json!({"action": "add", "job": job}))]);
    rig.say(OWNER, "go");
    assert_eq!(rig.expect(OWNER, "chart.jpg").file, Some(upload("photo", "chart.jpg", &jpeg("chart"))));

    let job = json!({"schedule": {"at": "0s"}, "payload": {"text": "diary"}, "delivery": {"to": GROUP}});
    rig.model.script([Reply::call("cron", json!({"action": "add", "job": job})), Reply::text("as you wish")]);
    rig.say(OWNER, "go");
    rig.telegram.press(&rig.expect(OWNER, "May I send this to"), "Deny", OWNER);
    rig.expect(OWNER, "as you wish");
    assert_has(&rig.model.last().results[0], "the owner said no");
}
