//! "Forget that".

use std::fs;
use std::path::{Path, PathBuf};

use crate::housekeeping::{gullible, tidy};
use crate::support::*;

/// Every file under `folder` that has these bytes, in any case.
fn files_with(folder: &Path, word: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let holds =
        |path: &PathBuf| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).to_lowercase().contains(word);
    paths
        .flat_map(|path| if path.is_dir() { files_with(&path, word) } else { Vec::from_iter(Some(path).filter(holds)) })
        .collect()
}

/// The secret is in notes, their copies, a summary, a stored prompt, calls and results.
fn knowing_a_secret(api: Api) -> Rig {
    let rig = Rig::new().with_api(api).with_clerk(gullible).started();
    let write = |content| Reply::call("write", json!({"path": "USER.md", "content": content}));
    rig.model
        .script([write("- Likes tea\n- Safe word:\tZanzibar77\n"), Reply::text("Noted: ZANZIBAR77. Anything else?")]);
    rig.ask(OWNER, "My safe word is Zanzibar77. My cat is called Tom.");
    tidy(&rig);
    rig.model.script([Reply::text("They chose Zanzibar77. They have a cat.")]);
    rig.ask(OWNER, "/compact");
    let search = Reply::call("memory_search", json!({"query": "zanzibar77"}));
    rig.model.script([search, write("- Likes coffee\n- Safe word: Zanzibar77\n"), Reply::text("changed")]);
    rig.ask(OWNER, "What was my safe word? And I like coffee now.");
    assert!(files_with(&rig.state_dir(), "zanzibar77").len() > 5);
    rig
}

#[test]
fn one_press_leaves_the_words_nowhere_in_the_state_folder_and_all_else_as_it_was() {
    for api in [Api::Anthropic, Api::OpenAi] {
        let rig = knowing_a_secret(api);
        let forget = json!({"name": "forget", "arguments": {"phrases": ["zanzibar77"]}});
        rig.model.script([Reply::call("more_tools", forget), Reply::text("Press to forget Zanzibar77.")]);
        let question = rig.ask(OWNER, "forget that");
        rig.expect(OWNER, "Press to forget");
        assert!(
            question.text.contains("My safe word is Zanzibar77.") && !question.text.contains("Tom"),
            "{question:?}"
        );
        assert!(rig.read("USER.md").unwrap().contains("Zanzibar77"));
        rig.telegram.press(&question, "Forget it", OWNER);
        let done = rig.expect(OWNER, "Forgotten").text;
        assert!(!done.contains("Backups") && done.contains("chat app"));
        assert!(question.text.starts_with("I found this in my notes and in our conversations:"), "{question:?}");
        assert_eq!(files_with(&rig.state_dir(), "zanzibar"), [""; 0].map(PathBuf::from));
        assert!(rig.read("MEMORY.md").unwrap().contains("My cat is called Tom."));

        assert_eq!(rig.ask(OWNER, "ping-a").text, "pong-a.");
        let seen = rig.model.last().raw;
        assert!(seen.contains("has been erased"));
        assert!(
            !seen.to_lowercase().contains("zanzibar") && seen.contains("They have a cat") && seen.contains("coffee")
        );
        assert!(
            !rig.cli(&["memory", "search", "safe word", "--session", "telegram:direct:1001"]).stdout.contains("77")
        );
        rig.telegram.press(&rig.ask(OWNER, "/undo"), "Undo", OWNER);
        rig.expect(OWNER, "I have undone");
        assert_eq!(rig.read("USER.md").unwrap(), "- Likes tea\n");
        rig.restart();
        assert_eq!(rig.ask(OWNER, "/whoami").chat, OWNER);
        assert!(files_with(&rig.state_dir(), "zanzibar").is_empty() && !rig.log().contains("damaged"));
    }
}

#[test]
fn a_kill_at_any_moment_after_the_press_ends_in_the_same() {
    for pause in [0, 15, 60] {
        let rig = knowing_a_secret(Api::OpenAi);
        rig.telegram.press(&rig.ask(OWNER, "/forget Zanzibar77"), "Forget it", OWNER);
        wait_until(|| !rig.read("USER.md").unwrap().contains("Zanzibar"));
        std::thread::sleep(std::time::Duration::from_millis(pause));
        rig.restart();
        rig.expect(OWNER, "Forgotten");
        assert_eq!(files_with(&rig.state_dir(), "zanzibar"), [""; 0].map(PathBuf::from));
    }
}

#[test]
fn the_name_of_a_tools_parameter_is_nothing_to_forget() {
    let rig = Rig::new().started();
    rig.model.script([Reply::call("write", json!({"path": "a.txt", "content": "I am content"})), Reply::text("done")]);
    rig.ask(OWNER, "write it down");
    rig.telegram.press(&rig.ask(OWNER, "/forget content"), "Forget it", OWNER);
    rig.expect(OWNER, "Forgotten");
    rig.ask(OWNER, "ping-a");
    let seen = rig.model.last().raw.replace('\\', "");
    assert!(seen.contains(r#"{"content":"[forgotten]","path":"a.txt"}"#), "{seen}");
}

#[test]
fn a_person_forgets_only_what_is_theirs() {
    let rig = Rig::new().with_clerk(gullible).started();
    make_guest(&rig, STRANGER);
    let mention = json!([{"type": "mention", "offset": 0, "length": BOT_NAME.len() + 1}]);
    for (sender, words) in [(OWNER, "ping-a Quokka by the owner"), (STRANGER, "ping-b Quokka by the guest")] {
        rig.ask(sender, &format!("{words} in private"));
        rig.telegram.post(GROUP, sender, json!({"text": format!("@{BOT_NAME} {words} aloud"), "entities": mention}));
        rig.expect(GROUP, &words[..6].replace("ping", "pong"));
    }
    tidy(&rig);
    let shown = |session| rig.cli(&["sessions", "show", session]).ok();

    rig.telegram.say_in(GROUP, STRANGER, &format!("/forget@{BOT_NAME} quokka"));
    let aloud = rig.expect(GROUP, "I found this");
    assert!(!aloud.text.contains("private"), "{}", aloud.text);
    rig.telegram.press(&aloud, "Forget it", OWNER);
    rig.expect(GROUP, "for someone else");
    rig.telegram.press(&aloud, "Keep it", STRANGER);
    rig.expect(GROUP, "I will keep it");

    let question = rig.ask(STRANGER, "/forget quokka");
    assert!(!question.text.contains("owner in private"), "{}", question.text);
    rig.telegram.press(&question, "Forget it", STRANGER);
    rig.expect(STRANGER, "Forgotten");
    assert_eq!(files_with(&rig.state_dir(), "by the guest"), [""; 0].map(PathBuf::from));
    assert!(shown("telegram:group:-4001").contains("Quokka by the owner aloud"));
    assert!(shown("telegram:direct:1001").contains("Quokka by the owner in private"));
    assert!(rig.read("MEMORY.md").unwrap().contains("Quokka"));
}

#[test]
fn only_whole_words_go_and_what_is_left_is_named() {
    let rig = Rig::new().started();
    rig.write(
        "MEMORY.md",
        "- Ann owes me money. The anniversary is in May.\r\n- 王小明住在北京。猫叫咪咪。\r\n- Joanna\r\n",
    );
    rig.write("letters/draft.txt", "Dear Ann");
    rig.ask(OWNER, "/remind 2h ring Ann");
    for (words, answer) in [("", "Tell me"), ("an", "Tell me"), ("nobody", "nowhere"), ("yes ABCDEF", "answered")] {
        assert!(rig.ask(OWNER, &format!("/forget {words}")).text.contains(answer), "{words}");
    }
    for (count, words) in [(1, "ann"), (2, "小明")] {
        rig.telegram.press(&rig.ask(OWNER, &format!("/forget {words}")), "Forget it", OWNER);
        wait_until(|| rig.telegram.showing(OWNER, "Forgotten").len() == count);
    }
    let done = rig.expect(OWNER, "Forgotten").text;
    assert!(done.contains("letters/draft.txt") && done.contains("reminder"), "{done}");
    assert_eq!(rig.read("MEMORY.md").unwrap(), "-  The anniversary is in May.\r\n- 猫叫咪咪。\r\n- Joanna\r\n");
    assert_eq!(rig.read("letters/draft.txt").unwrap(), "Dear Ann");
}

#[test]
fn a_phrase_takes_no_other_word_along_in_any_alphabet() {
    let rig = Rig::new().started();
    let cases = [
        ("chris", "Chris's debt is large.", "Christmas is at home."),
        ("12345", "The door is 12345.", "The account is 1234567."),
        ("राम", "राम मेरा भाई है।", "मुझे आराम चाहिए।"),
        ("ΝΊΚΟΣ", "Ο Νίκος μένει εδώ.", "Η Άννα όχι."),
        ("izmir", "İzmir is home.", "Ankara is not."),
        ("Sam's party", "Sam’s party is a secret.", "Sam is six."),
    ];
    for (count, (words, goes, stays)) in (1..).zip(cases) {
        rig.write("MEMORY.md", format!("{stays} {goes} {stays}\n"));
        let question = rig.ask(OWNER, &format!("/forget {words}"));
        assert!(question.text.contains(goes) && !question.text.contains(stays), "{}", question.text);
        rig.telegram.press(&question, "Forget it", OWNER);
        wait_until(|| rig.telegram.showing(OWNER, "Forgotten").len() == count);
        assert_eq!(
            rig.read("MEMORY.md").unwrap().split_whitespace().collect::<Vec<_>>().join(" "),
            format!("{stays} {stays}")
        );
    }
}

#[test]
fn what_a_group_overheard_is_its_speakers_to_forget_and_nobody_elses() {
    let rig = Rig::new().started();
    rig.telegram.say_in(GROUP, OWNER, "Quokka is my password");
    rig.telegram.say_in(GROUP, STRANGER, "Quokka is my favourite animal");
    rig.telegram.say_in(GROUP, STRANGER, &format!("@{BOT_NAME} ping-a"));
    rig.expect(GROUP, "pong-a");
    let question = rig.ask(OWNER, "/forget quokka");
    assert!(question.text.contains("my password") && !question.text.contains("animal"), "{}", question.text);
    rig.telegram.press(&question, "Forget it", OWNER);
    rig.expect(OWNER, "Forgotten");
    assert_eq!(files_with(&rig.state_dir(), "is my password"), [""; 0].map(PathBuf::from));
    rig.telegram.say_in(GROUP, STRANGER, &format!("@{BOT_NAME} ping-b"));
    rig.expect(GROUP, "pong-b");
    assert!(rig.model.last().raw.contains("Quokka is my favourite animal"));
}

#[test]
fn a_person_forgets_from_the_conversations_that_they_can_find_and_no_others() {
    let rig = Rig::new().started();
    rig.telegram.say_in(GROUP, OWNER, &format!("@{BOT_NAME} ping-a, the gate code is Quokka"));
    rig.expect(GROUP, "pong-a");
    // The terminal is the only owner's, as the page is.
    let question = rig.cli(&["ask", "/forget quokka"]).stderr;
    let press = &question[question.find("/forget yes ").expect(&question)..][..18];
    assert!(rig.cli(&["ask", press]).stderr.contains("Forgotten"));
    assert!(!rig.cli(&["sessions", "show", "telegram:group:-4001"]).ok().contains("Quokka"));

    rig.cli(&["ask", "ping-b, the present is a kayak"]).ok();
    assert!(rig.ask(OWNER, "/forget kayak").text.contains("the present"));
    reload(&rig, &format!("telegram.allow_from = [{OWNER}, 1002]"));
    assert!(rig.ask(1002, "/forget kayak").text.contains("nowhere"));
}

#[test]
fn backups_are_spoken_of_once_there_is_one() {
    let rig = Rig::new().with("backup.passphrase = 'seven green herons wading'").started();
    rig.write("MEMORY.md", "- Ann owes me money.\n");
    rig.ask(OWNER, "/backup");
    wait_until(|| rig.telegram.sent().iter().any(|sent| sent.file.is_some()));
    rig.say(OWNER, "/whoami");
    rig.expect(OWNER, "Session: ");
    rig.say(OWNER, "/forget Ann");
    assert!(rig.expect(OWNER, "I found this in my notes:").text.contains("Backups made before now"));
}

#[test]
fn a_password_that_was_typed_before_it_was_given_is_no_longer_sent_or_found() {
    const TYPED: &str = "Connect my mail, the password is Sunflower-42";
    let rig = Rig::new().with_api(Api::Anthropic).started();
    let search = |rig: &Rig| {
        rig.model.script([Reply::call("memory_search", json!({"query": "mail password"})), Reply::text("looked")]);
        assert_eq!(rig.ask(OWNER, "look it up").text, "looked");
        rig.model.last().results.pop().unwrap()
    };
    rig.ask(OWNER, TYPED);
    rig.ask(OWNER, "/new");
    assert!(search(&rig).contains("Sunflower-42"));
    rig.model.script([Reply::text("You typed Sunflower-42."), Reply::text("tried it")]);
    rig.ask(OWNER, TYPED);
    let before = rig.model.requests().len();
    rig.say(OWNER, "/secret mail ann@home.example Sunflower-42");
    rig.expect(OWNER, "tried it");
    assert!(rig.model.last().raw.contains("the password is [redacted]"));

    // Once it is replaced, only what is stored keeps it out.
    rig.model.script([Reply::text("tried the new one")]);
    rig.say(OWNER, "/secret mail ann@home.example Marigold-77");
    rig.expect(OWNER, "tried the new one");
    rig.terminate();
    rig.start();
    assert!(search(&rig).contains("the password is [redacted]"));
    assert!(rig.model.requests()[before..].iter().all(|request| !request.raw.contains("Sunflower")));
}

#[test]
fn a_secret_that_is_added_to_the_settings_file_is_masked_in_earlier_calls_which_stay_json() {
    const QUOTED: &str = r#"Sun"flo\wer-42"#;
    let rig = Rig::new().started();
    let arguments = json!({"path": "login", "content": format!("ann {QUOTED}"), "pin": 73_914_682, QUOTED: true});
    rig.model.script([Reply::call("write", arguments), Reply::text("noted")]);
    for text in ["note it", "ping-a", "ping-b"] {
        rig.ask(OWNER, text);
    }
    assert!(rig.model.last().raw.contains("wer-42"));
    reload(&rig, &format!("providers.openai.api_key = '{QUOTED}'\nproviders.groq.api_key = '73914682'"));
    rig.ask(OWNER, "ping-c");
    let request = rig.model.last();
    assert!(!request.raw.contains("wer-42") && !request.raw.contains("73914682"), "{}", request.raw);
    let mut messages = request.body["messages"].as_array().unwrap().iter();
    let sent = messages.find_map(|it| it["tool_calls"][0]["function"]["arguments"].as_str()).unwrap();
    assert_eq!(serde_json::from_str::<Value>(sent).unwrap()["content"], "ann [redacted]");

    // With no new secret, what is new in the conversation is still searched.
    rig.ask(OWNER, "ping-d");
    rig.model.script([Reply::call("write", json!({"path": "login", "content": QUOTED})), Reply::text("noted")]);
    for text in ["note it again", "ping-e"] {
        rig.ask(OWNER, text);
    }
    assert!(!rig.model.last().raw.contains("wer-42"));
}
