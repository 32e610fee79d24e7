//! Letting people in, their names, and changing what they are.

use super::*;

#[test]
fn a_newcomer_is_asked_about_by_name_and_what_they_said_is_answered_after_a_restart() {
    let rig = Rig::new().started();
    let note = ask(&rig, ANNA, "ping-first").text;
    assert!(!note.contains("peaclaw") && !note.contains("1002"), "{note}");
    let question = rig.expect(SAM, "Someone new");
    assert!(question.text.contains("Anna") && !question.text.contains("1002"), "{}", question.text);
    assert_has(&details(&rig, &question), "1002");
    wait_until(|| status(&rig)["unsent"] == 0);

    let store = || std::fs::read(rig.state_dir().join("store-v1.redb")).unwrap();
    let before = store();
    for text in ["ping-second", "/secret KEY a-secret-value-0001", "ping-third", "ping-fourth"] {
        write(&rig, ANNA, ANNA, text);
    }
    wait_until(|| rig.telegram.unconfirmed() == 0);
    assert!(before == store(), "a stranger has caused a write");
    rig.terminate();
    rig.start();
    assert!(rig.model.requests().is_empty());

    press(&rig, &question, "Family", "Anna is now family.");
    for answer in ["pong-first", "pong-second", "pong-third"] {
        rig.expect(ANNA, answer);
    }
    let raw = request(&rig, ANNA, ANNA).raw;
    assert!(!raw.contains("ping-fourth") && !raw.contains("a-secret-value"), "{raw}");
    assert_has(&rig.cli(&["pairing", "list"]).ok(), "family   telegram 1002");
}

#[test]
fn the_message_that_made_the_bot_ask_about_a_group_is_answered_once_it_is_allowed() {
    let rig = Rig::new().started();
    write(&rig, HOME, BOB, "ping-early");
    write(&rig, HOME, SAM, "ping-sam");
    let question = rig.expect(SAM, "Shall I work in the group");
    assert!(question.text.contains("Home") && !question.text.contains("500"), "{}", question.text);
    assert!(!rig.expect(HOME, "not work in this group yet").text.contains("500"));
    write(&rig, HOME, ANNA, "ping-anna");
    wait_until(|| rig.telegram.unconfirmed() == 0);
    rig.terminate();
    rig.start();
    press(&rig, &question, "Family", "The chat \"Home\" is now a family group.");
    rig.expect(HOME, "pong-sam");
    rig.expect(HOME, "pong-anna");
    assert!(!rig.model.last().raw.contains("ping-early"));

    press(&rig, &question, "Keep out", "I have removed Home");
    let again = after(&rig, write(&rig, HOME, SAM, "ping-again"), SAM, "Shall I work");
    press(&rig, &again, "Keep out", "stay out");
    press(&rig, &again, "Family", "no longer have");
}

#[test]
fn the_model_is_told_who_speaks_and_who_else_there_is_and_its_requests_only_grow() {
    let rig = household("");
    let first = request(&rig, SAM, SAM);
    for line in ["talking with Sam.", "- Anna: family", "- Home: a family group", "- Bob: a guest"] {
        assert_has(&first.system, line);
    }
    let called = json!({"action": "rename", "name": "anna", "called": "my partner"});
    assert_has(&call(&rig, SAM, "people", called), "Anna, and as \"my partner\"");
    let later = request(&rig, SAM, SAM);
    assert!(later.system == first.system && later.steps.starts_with(&first.steps));
    assert_has(&later.said, "Anna: family, whom an owner calls \"my partner\"");

    let annas = request(&rig, ANNA, ANNA);
    assert_has(&annas.system, "talking with Anna.");
    assert_has(&annas.system, "- Sam: an owner");
    assert!(!annas.raw.contains("Bob") && !annas.raw.contains("my partner") && !annas.tools.contains(&"people".into()));
    let bobs = request(&rig, BOB, BOB).raw;
    assert!(bobs.contains("talking with Bob.") && !bobs.contains("Anna") && !bobs.contains("Sam"), "{bobs}");

    admit(&rig, 1003, 1003, "Guest");
    assert_has(&ask(&rig, SAM, "/people").text, "Anna 2 is a guest.");
    assert_has(&ask(&rig, SAM, "/people name Anna 2 = anna").text, "called anna already");
    assert_has(&ask(&rig, SAM, "/people name Anna 2 = Aunt Anna").text, "Aunt Anna");
}

#[test]
fn a_role_changes_by_button_or_by_asking_with_a_press_and_is_gone_at_once() {
    let rig = household("");
    rig.write("family-notes/wifi.md", "the word is herons");
    let make = |name: &str, role: &str| {
        Turn::begin(&rig, (SAM, SAM), "go", "people", json!({"action": "role", "name": name, "role": role}))
    };
    assert_has(&make("Bob", "family").allowed("Make Bob family?"), "Bob is now family.");
    assert_has(&request(&rig, BOB, BOB).system, "the word is herons");
    assert_has(&make("Sam", "guest").result(), "Nothing to change");
    assert_has(&call(&rig, ANNA, "people", json!({"action": "list"})), "Refused");
    assert_has(&ask(&rig, ANNA, "/people").text, "Only an owner");

    rig.terminate();
    rig.start();
    let list = ask(&rig, SAM, "/people");
    assert_has(&list.text, "Bob is family.");
    assert!(!list.text.contains("telegram") && !list.text.contains("-500"), "{}", list.text);
    let bob = press(&rig, &list, "Bob", "Bob is family.");
    press(&rig, &bob, "Make a guest", "Bob is now a guest.");
    assert!(!request(&rig, BOB, BOB).raw.contains("herons"));
    assert!(!call(&rig, BOB, "read", json!({"path": "family-notes/wifi.md"})).contains("herons"));

    assert_has(&make("Anna", "removed").allowed("Remove Anna?"), "I have removed Anna");
    assert_has(&ask(&rig, ANNA, "hello").text, "I do not know you");
}

#[test]
fn family_have_limits_of_their_own_and_use_up_none_of_the_guests() {
    let rig = household("guests = {messages_per_hour = 1, daily_tokens = 10}\nfamily.messages_per_hour = 4");
    for _ in 0..2 {
        request(&rig, ANNA, ANNA);
    }
    request(&rig, BOB, BOB);
    assert_has(&ask(&rig, BOB, "hello").text, "more than 1 messages");
    request(&rig, ANNA, ANNA);
    assert_has(&ask(&rig, SAM, "/people").text, "Anna is family. Today: ");
    reload(&rig, "family.daily_tokens = 10");
    assert_has(&ask(&rig, ANNA, "hello").text, "allowance for this chat is used up");
    assert_has(&ask(&rig, ANNA, "hello").text, "more than 4 messages");
    request(&rig, HOME, ANNA);
}

#[test]
fn a_grant_that_would_do_nothing_is_refused_with_the_reason() {
    let rig = Rig::new().with("[tools]\ndeny = ['browser']\nguests.grant = ['read']").started();
    for (table, grant, why) in [
        ("senders.\"telegram:1002\"", "message", "only family reach other chats"),
        ("guests", "group:memory", "every guest has that already"),
        ("guests", "nodes", "only an owner"),
        ("guests", "canvas", "no such tool"),
        ("guests", "browser", "tools.deny takes browser away"),
        ("guests", "hosts", "\"exec\" is not granted"),
        ("guests", "skills", "needs \"workspace\""),
        ("guests", "post__send", "no such MCP server"),
        ("groups.-9", "exec", "do not work in that group"),
    ] {
        assert_has(&ask(&rig, SAM, &format!("/config set tools.{table}.grant [\"{grant}\"]")).text, why);
    }
    let patch = json!({"action": "config.patch", "raw": r#"{"tools.senders.1002.grant": ["cron"]}"#});
    assert_has(&call(&rig, SAM, "gateway", patch), "has no effect");
    assert!(!rig.state_dir().join("overlay.json").exists());
    let check = rig.cli(&["config", "check"]);
    assert_has(&(check.stdout + &check.stderr), "granting \"read\" has no effect");
    ask(&rig, SAM, "/config add tools.guests.grant exec");
    assert!(request(&rig, GROUP, BOB).tools.contains(&"exec".into()));
}

#[test]
fn the_family_comes_back_from_a_backup() {
    let rig = household("");
    ask(&rig, SAM, "/people call Anna = my partner");
    call(&rig, ANNA, "write", json!({"path": "family-notes/list.md", "content": "lentils"}));
    rig.cli(&["backup", "create", "--output", "backup.tar.gz"]).ok();
    rig.terminate();
    std::fs::remove_dir_all(rig.state_dir()).unwrap();
    rig.cli(&["backup", "restore", "backup.tar.gz", "--force"]).ok();
    rig.start();
    assert_has(&request(&rig, HOME, ANNA).system, "> lentils");
    after(&rig, write(&rig, ANNA, ANNA, "/whoami"), ANNA, "family here");
    after(&rig, write(&rig, SAM, SAM, "/people"), SAM, "Anna (my partner) is family.");
}

#[test]
fn a_given_name_is_used_in_the_group_on_reminders_and_for_spend() {
    let rig = household("");
    Turn::begin(
        &rig,
        (SAM, SAM),
        "Call Anna Nan",
        "people",
        json!({"action": "rename", "name": "Anna", "newName": "Nan"}),
    )
    .result();
    assert_has(&request(&rig, HOME, ANNA).said, "Nan (1002):");
    after(&rig, write(&rig, ANNA, ANNA, "/remind 1s tea"), ANNA, "Reminder: tea");
    assert_has(&call(&rig, ANNA, "cron", json!({"action": "done"})), "by Nan");
    let status = call(&rig, SAM, "gateway", json!({"action": "status"}));
    assert!(status.contains("Today, Nan (") && !status.contains("\nguest:"), "{status}");
}

#[test]
fn an_owners_first_words_in_a_new_group_raise_the_question_once_and_only_in_private() {
    let rig = Rig::new().with("telegram.groups = []").started();
    let questions = || {
        ask(&rig, SAM, "/whoami");
        rig.telegram.showing(SAM, "Shall I work in the group")
    };
    rig.telegram.say_in(HOME, BOB, "hello");
    assert!(questions().is_empty());
    rig.telegram.say_in(HOME, SAM, "hello");
    rig.telegram.say_in(HOME, SAM, "anyone there?");
    press(&rig, &rig.expect(SAM, "where you just wrote"), "Keep out", "I stay out");
    rig.restart();
    rig.telegram.say_in(HOME, SAM, "hello again");
    assert_eq!((questions().len(), rig.telegram.showing(HOME, "").len()), (1, 0));
}
