//! The loop and its lanes: the prompt, the limits, the window, `/new` and `/stop`.

use crate::support::*;

/// The request without the cache markers, which move to its end each time.
fn prefix(request: &Request) -> (Value, String, Vec<Step>) {
    (request.body["tools"].clone(), request.system.clone(), request.steps.clone())
}

#[test]
fn a_telegram_message_is_answered_by_a_confined_command() {
    for (scheme, api) in [(Scheme::Http, Api::OpenAi), (Scheme::Https, Api::Anthropic)] {
        let rig = Rig::over(scheme).with_api(api).started();
        assert_eq!(rig.ask(OWNER, "run-a").text, "pong-a.");
    }
}

#[test]
fn f24_each_request_begins_with_the_last_through_edits_and_restarts() {
    for api in [Api::OpenAi, Api::Anthropic] {
        let rig = Rig::new().with_api(api).started();
        rig.ask(OWNER, "run-a");
        rig.write("MEMORY.md", "The cat is called Pickle.");
        rig.ask(OWNER, "ping-b");
        assert!(rig.model.last().said.contains("Pickle"));
        rig.terminate();
        rig.start();
        rig.ask(OWNER, "ping-c");
        assert!(!rig.model.last().said.contains("Pickle"));
        for pair in rig.model.requests().windows(2) {
            let (earlier, later) = (prefix(&pair[0]), prefix(&pair[1]));
            assert_eq!((earlier.0, earlier.1), (later.0, later.1));
            assert!(later.2.starts_with(&earlier.2));
        }
        rig.ask(OWNER, "/new");
        rig.ask(OWNER, "ping-d");
        let fresh = rig.model.last();
        assert!(fresh.system.contains("Pickle") && fresh.steps.len() == 1);
        assert!(details(&rig, &rig.ask(OWNER, "/status")).contains("from cache"));
    }
}

#[test]
fn a_new_workspace_gets_starter_files_once() {
    let rig = Rig::new().started();
    rig.ask(OWNER, "hello");
    for name in ["AGENTS.md", "SOUL.md", "TOOLS.md", "IDENTITY.md", "USER.md", "BOOTSTRAP.md"] {
        assert!(rig.model.last().system.contains(rig.read(name).unwrap().trim()), "{name}");
    }
    std::fs::remove_file(rig.workspace().join("BOOTSTRAP.md")).unwrap();
    rig.terminate();
    rig.start();
    rig.ask(OWNER, "hello");
    assert!(rig.read("BOOTSTRAP.md").is_none() && rig.model.last().said.contains("BOOTSTRAP.md is now gone"));
}

#[test]
fn a_prompt_file_that_links_out_of_the_workspace_is_not_read() {
    let rig = Rig::new().started();
    std::fs::write(rig.path("outside"), "kept outside").unwrap();
    std::os::unix::fs::symlink(rig.path("outside"), rig.workspace().join("MEMORY.md")).unwrap();
    rig.ask(OWNER, "hello");
    assert!(!rig.model.last().raw.contains("kept outside"));
}

#[test]
fn no_reply_says_nothing_and_is_stripped_after_text() {
    let rig = Rig::new().started();
    rig.model.script([Reply::text("NO_REPLY"), Reply::text("Noted.\nNO_REPLY")]);
    rig.say(OWNER, "first");
    rig.model.request(0);
    assert_eq!(rig.ask(OWNER, "second").text, "Noted.");
    assert_eq!(rig.telegram.sent().len(), 1);
    rig.model.script([Reply::text("NO_REPLY")]);
    assert_eq!(rig.cli(&["ask", "third"]).ok().trim(), "");
}

#[test]
fn messages_that_arrive_during_a_turn_are_collected_into_the_next() {
    let rig = Rig::new().with("[session]\nqueue = 'collect'").started();
    let gate = Gate::new();
    rig.model.script([Reply::text("slow").held(&gate)]);
    rig.say(OWNER, "first");
    gate.wait_reached();
    for text in ["ping-b", "ping-c", "/new", "ping-d"] {
        rig.say(OWNER, text);
    }
    wait_until(|| rig.telegram.unconfirmed() == 0);
    gate.open();
    rig.expect(OWNER, "pong-d.");
    let said: Vec<_> = rig.telegram.sent().into_iter().map(|sent| sent.text).collect();
    assert_eq!(said, ["slow", "pong-b. pong-c.", "New conversation started.", "pong-d."]);
}

#[test]
fn four_lanes_run_at_once_and_the_fifth_waits() {
    let gate = Gate::new();
    let held = gate.clone();
    let rig = Rig::new().with("[telegram]\nallow_from = [1, 2, 3, 4, 5]");
    let rig = rig.with_brain(move |request| pong(request).held(&held)).started();
    (1..=5).for_each(|chat| rig.say(chat, &format!("ping-{chat}")));
    rig.model.request(3);
    assert!(details(&rig, &rig.ask(1, "/status")).contains("4 running, 5 unanswered"));
    gate.open();
    (1..=5).for_each(|chat| drop(rig.expect(chat, &format!("pong-{chat}."))));
}

#[test]
fn f25_a_turn_ends_at_the_round_limit_or_when_it_repeats_itself() {
    let rig =
        Rig::new().with_brain(|request| Reply::call("read", json!({"path": format!("{}", request.results.len())})));
    rig.start();
    assert!(rig.ask(OWNER, "go").text.contains("limit of 25 rounds"));
    assert_eq!(rig.model.requests().len(), 25);

    rig.model.set_brain(|_| Reply::call("read", json!({"path": "missing"})));
    assert!(details(&rig, &rig.ask(OWNER, "again")).contains("kept repeating the same read call"));
    assert_eq!(rig.model.requests().len(), 30);
    assert!(rig.model.last().results.last().unwrap().contains("Try something else"));
}

#[test]
fn no_result_takes_more_than_three_tenths_of_the_window() {
    let rig = Rig::new().with("[agent]\ncontext_tokens = 8000").started();
    rig.model.script([Reply::exec("seq 100000"), Reply::text("done")]);
    rig.ask(OWNER, "go");
    let result = &rig.model.last().results[0];
    assert!((2000..=8000 * 4 * 3 / 10).contains(&result.len()) && result.contains("100000"), "{}", result.len());
}

#[test]
fn f18_a_long_history_is_cut_at_whole_exchanges_whether_or_not_the_window_is_known() {
    for (api, settings) in [(Api::OpenAi, "[agent]\ncontext_tokens = 5000"), (Api::Anthropic, "")] {
        let rig = Rig::new().with_api(api).with(settings).started();
        rig.model.set_window(5000);
        for turn in 0..25 {
            assert_eq!(rig.ask(OWNER, &format!("run-t{turn} {}", "word ".repeat(200))).text, format!("pong-t{turn}."));
        }
        assert!(rig.model.requests().iter().all(|request| matches!(request.steps[0], Step::User(_))));
        assert!(!rig.model.last().raw.contains("run-t0 "));
        let overflows = rig.model.requests().iter().filter(|request| request.tokens() > 5000).count();
        assert_eq!(overflows, usize::from(settings.is_empty()));
        assert!(rig.cli(&["sessions", "show", "telegram:direct:1001", "--last", "999"]).ok().contains("run-t0 "));
    }
}

#[test]
fn f17_stop_cancels_the_request_and_status_does_not_queue() {
    let rig = Rig::new().started();
    let gate = Gate::new();
    rig.model.script([Reply::text("never seen").held(&gate)]);
    rig.say(OWNER, "think for ever");
    gate.wait_reached();
    assert!(details(&rig, &rig.ask(OWNER, "/status")).contains("1 running"));
    assert_eq!(rig.ask(OWNER, "/stop").text, "Stopped.");
    wait_until(|| rig.model.request(0).abandoned());
    rig.restart();
    rig.say(OWNER, "ping-a");
    rig.expect(OWNER, "pong-a.");
    assert_eq!(rig.model.requests().len(), 2);
}

#[test]
fn f17_f18_stop_ends_the_command_and_the_conversation_goes_on() {
    let rig = Rig::new().with_api(Api::Anthropic).started();
    rig.model.script([Reply::exec("exec 9>held; flock 9; echo > ready; setsid sleep 600 & sleep 600")]);
    rig.say(OWNER, "work");
    wait_until(|| rig.read("ready").is_some());
    let held = std::fs::File::open(rig.workspace().join("held")).unwrap();
    assert!(held.try_lock().is_err());
    assert_eq!(rig.ask(OWNER, "/stop").text, "Stopped.");
    wait_until(|| held.try_lock().is_ok());
    assert_eq!(rig.ask(OWNER, "ping-a").text, "pong-a.");
    assert!(rig.model.last().raw.contains("stopped by the user"));
}

#[test]
fn commands_need_no_model_and_a_path_is_no_command() {
    let rig = Rig::new().started();
    for (command, reply) in [
        ("/start", "Hello"),
        ("/help", "/jobs"),
        ("/commands", "/whoami"),
        ("/WhoAmI", "agent:main:telegram:direct:1001"),
        ("/stop", "Nothing is running"),
        ("/nonsense", "There is no /nonsense"),
    ] {
        assert!(rig.ask(OWNER, command).text.contains(reply), "{command}");
    }
    assert!(rig.model.requests().is_empty());
    assert_eq!(rig.ask(OWNER, "/etc/hosts ping-a").text, "pong-a.");
    rig.say(OWNER, "/new ping-b");
    rig.expect(OWNER, "pong-b.");
    assert_eq!(rig.model.last().steps.len(), 1);
}

#[test]
fn f31_a_known_secret_reaches_no_chat_model_or_store() {
    let rig = Rig::new().started();
    rig.model.script([Reply::text(format!("It is {MODEL_KEY}."))]);
    assert!(!rig.ask(OWNER, &format!("my token is {TOKEN}")).text.contains(MODEL_KEY));
    assert!(!rig.model.last().raw.contains(TOKEN));
    rig.model.script([Reply::text(format!("A long start, so that it is split: {MODEL_KEY}."))]);
    assert!(!rig.cli(&["ask", "again"]).ok().contains(MODEL_KEY));
    rig.terminate();
    let stored = String::from_utf8_lossy(&std::fs::read(rig.state_dir().join("store-v1.redb")).unwrap()).into_owned();
    assert!(stored.contains("my token is") && !stored.contains(TOKEN) && !stored.contains(MODEL_KEY));
}

#[test]
fn f54_all_that_is_said_beside_a_call_arrives_however_the_turn_ends() {
    let rig = Rig::new().started();
    let beside = |text: &str| Reply::text(text).and_call("write", json!({"path": "a", "content": text}));
    let long = format!("Now {}and here they are:", "the steps, ".repeat(150));
    for said in ["2*3*4 is 24, says __init__.py", "24", &long] {
        for (last, end) in [(&["Saved."][..], "\n\nSaved."), (&["", ""], ""), (&["NO_REPLY"], "")] {
            rig.model.script([beside(said)].into_iter().chain(last.iter().copied().map(Reply::text)));
            assert_eq!(crate::manage::command(&rig, OWNER, "how much?"), format!("{said}{end}"));
        }
    }
    rig.model.script([beside("Said before a failure."), Reply::error(400, "no good")]);
    assert_eq!(rig.ask(OWNER, "again").text, "Said before a failure.");
    assert!(details(&rig, &rig.expect(OWNER, "refused the request")).contains("no good"));

    let gate = Gate::new();
    for mode in ["steer", "interrupt"] {
        rig.ask(OWNER, &format!("/queue {mode}"));
        let waits = format!("touch in-{mode}; until [ -e {mode} ]; do sleep 0.1; done");
        rig.model.script([Reply::text(format!("Said before a {mode}.")).and_call("exec", json!({"command": waits}))]);
        rig.say(OWNER, "again");
        wait_until(|| rig.read(&format!("in-{mode}")).is_some());
        rig.say(OWNER, &format!("ping-{mode}"));
        wait_until(|| rig.telegram.unconfirmed() == 0);
        rig.write(mode, "");
        rig.expect(OWNER, &format!("Said before a {mode}."));
        rig.expect(OWNER, &format!("pong-{mode}."));
    }

    rig.model.script([Reply::text("Said before a stop.").and_call("exec", json!({"command": "touch on; sleep 600"}))]);
    rig.say(OWNER, "again");
    wait_until(|| rig.read("on").is_some());
    rig.say(OWNER, "/stop");
    rig.expect(OWNER, "Said before a stop.");

    // A job's words arrive too, unless it is a checklist's and its verdict is that all is well.
    let all_well = Reply::text("HEARTBEAT_OK").held(&gate);
    rig.model.script([beside("Checking the disk."), all_well]);
    rig.write("BOOT.md", "- check the disk");
    wait_until(|| status(&rig)["unsent"] == 0);
    rig.restart();
    gate.wait_reached();
    gate.open();
    for (last, arrives) in [("NO_REPLY", ""), ("HEARTBEAT_OK", ""), ("It is full. HEARTBEAT_OK", "\n\nIt is full.")] {
        let said = format!("Your brief, in {} bytes.", last.len());
        rig.model.script([beside(&said), Reply::text(last)]);
        rig.cli(&["cron", "add", "--at", "0s", "--message", "brief"]).ok();
        assert_eq!(rig.expect(OWNER, &said).text, format!("{said}{arrives}"));
    }
    assert!(rig.telegram.showing(OWNER, "Checking the disk.").is_empty());
}

#[test]
fn checking_again_after_each_new_piece_of_work_is_no_loop() {
    let rig = Rig::new().started();
    let step = |n| [Reply::call("write", json!({"path": format!("m{n}"), "content": "x"})), Reply::exec("true")];
    rig.model.script((0..7).flat_map(step).chain([Reply::text("all seven")]));
    rig.say(OWNER, "work");
    rig.expect(OWNER, "all seven");
    assert!(!rig.model.last().raw.contains("Try something else"));
}

#[test]
fn collected_messages_that_each_fit_a_small_window_are_all_answered() {
    let (rig, gate) = (Rig::new().with("[agent]\ncontext_tokens = 4096").started(), Gate::new());
    rig.model.script([Reply::text("first").held(&gate)]);
    rig.say(OWNER, "wait");
    gate.wait_reached();
    for tag in ["a", "b", "c"] {
        rig.say(OWNER, &format!("{} ping-{tag}", "word ".repeat(700)));
    }
    wait_until(|| rig.telegram.unconfirmed() == 0);
    gate.open();
    for tag in ["a", "b", "c"] {
        rig.expect(OWNER, &format!("pong-{tag}."));
    }
}
