//! Killed at each stage of a turn, the gateway answers once and repeats no side effect. And the store's bad days.

use std::fs;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};

use crate::support::*;

/// Runs `command` once, then says what came of it.
fn runs(command: &'static str) -> impl Fn(&Request) -> Reply {
    move |request| match request.results.last() {
        _ if !request.said.contains("work") => pong(request),
        None => Reply::exec(command),
        Some(result) => Reply::text(format!("finished: {result}")),
    }
}

/// A later message is answered only after everything before it, so nothing more can come.
fn assert_answered_once(rig: &Rig, answer: &str) {
    rig.expect(OWNER, answer);
    rig.say(OWNER, "ping-last");
    rig.expect(OWNER, "pong-last.");
    assert_eq!(rig.telegram.showing(OWNER, answer).len(), 1);
}

#[test]
fn f11_killed_after_storing_and_before_confirming() {
    let rig = Rig::new().with_brain(runs("echo x >> count"));
    let model = Gate::new();
    rig.model.script([Reply::text("never seen").held(&model)]);
    rig.telegram.fail("getUpdates", Fault::hang().when(|poll| poll["offset"].is_i64()).always());
    let id = rig.telegram.say(OWNER, "work");
    rig.start();
    model.wait_reached();
    rig.kill();
    assert_eq!(rig.telegram.unconfirmed(), 1);
    rig.telegram.heal();
    rig.start();
    assert_answered_once(&rig, "finished");
    assert_eq!(rig.read("count").unwrap(), "x\n");
    assert_eq!(rig.model.last().raw.matches(&format!("#{id} work")).count(), 1);
}

#[test]
fn a_burst_is_stored_whole_before_it_is_confirmed() {
    let (rig, model) = (Rig::new(), Gate::new());
    rig.model.script([Reply::text("never seen").held(&model)]);
    for tag in ["a", "b", "c"] {
        rig.say(OWNER, &format!("ping-{tag}"));
    }
    rig.start();
    model.wait_reached();
    wait_until(|| rig.telegram.unconfirmed() == 0);
    rig.kill();
    rig.start();
    assert_answered_once(&rig, "pong-c.");
    assert_eq!(rig.telegram.showing(OWNER, "pong-b.").len(), 1);
}

#[test]
fn f11_killed_while_the_model_is_streaming() {
    let rig = Rig::new().with_brain(runs("echo x >> count")).started();
    let gate = Gate::new();
    rig.model.script([Reply::exec("echo x >> count").held_midway(&gate)]);
    rig.say(OWNER, "work");
    gate.wait_reached();
    wait_until(|| rig.telegram.unconfirmed() == 0);
    rig.restart();
    assert_answered_once(&rig, "finished");
    assert_eq!(rig.read("count").unwrap(), "x\n");
}

#[test]
fn f11_f18_killed_or_stopped_while_the_command_runs() {
    for (api, gently) in [(Api::OpenAi, false), (Api::Anthropic, true)] {
        let rig = Rig::new().with_api(api).with_brain(runs("echo x >> count; sleep 600")).started();
        rig.say(OWNER, "work");
        wait_until(|| rig.read("count").is_some_and(|count| !count.is_empty()));
        if gently {
            assert!(rig.terminate().success());
        }
        rig.restart();
        assert_answered_once(&rig, "finished: interrupted, outcome unknown");
        assert_eq!(rig.read("count").unwrap(), "x\n");
        assert_eq!(rig.telegram.showing(OWNER, "after a crash").len(), usize::from(!gently));
    }
}

#[test]
fn f11_killed_after_the_command_its_result_is_kept() {
    let rig = Rig::new().with_brain(runs("echo again >> count")).started();
    let gate = Gate::new();
    rig.model.script([Reply::exec("echo x >> count; echo the-result"), Reply::text("never seen").held(&gate)]);
    rig.say(OWNER, "work");
    gate.wait_reached();
    rig.restart();
    assert_answered_once(&rig, "finished: the-result");
    assert_eq!(rig.read("count").unwrap(), "x\n");
}

#[test]
fn f11_killed_between_two_calls_only_the_unstarted_one_runs() {
    let rig = Rig::new().with_brain(runs("false")).started();
    let second = json!({"command": "echo b >> count; echo second"});
    rig.model.script([Reply::exec("echo a >> count; sleep 600").and_call("exec", second)]);
    rig.say(OWNER, "work");
    wait_until(|| rig.read("count").is_some_and(|count| !count.is_empty()));
    rig.restart();
    assert_answered_once(&rig, "finished: second");
    assert_eq!(rig.read("count").unwrap(), "a\nb\n");
}

#[test]
fn f11_killed_before_the_answer_is_sent_the_model_is_not_asked_again() {
    let rig = Rig::new().started();
    let gate = Gate::new();
    rig.telegram.fail("sendMessage", Fault::hold(&gate));
    rig.say(OWNER, "ping-a");
    gate.wait_reached();
    rig.restart();
    assert_answered_once(&rig, "pong-a.");
    assert_eq!(rig.model.requests().len(), 2);
}

#[test]
fn f11_killed_in_a_long_answer_it_goes_on_with_the_next_part() {
    let rig = Rig::new().started();
    let gate = Gate::new();
    rig.model.script([Reply::text(format!("first {}\n\nsecond {}", "a ".repeat(1500), "b ".repeat(1500)))]);
    rig.telegram.fail("sendMessage", Fault::hold(&gate).when(|send| send["text"].to_string().contains("second")));
    rig.say(OWNER, "hello");
    gate.wait_reached();
    rig.restart();
    assert_answered_once(&rig, "second");
    assert_eq!(rig.telegram.showing(OWNER, "first").len(), 1);
}

#[test]
fn a_turn_that_keeps_crashing_is_dropped_and_the_owner_hears_of_the_crashes_once() {
    let rig = Rig::new().started();
    let gate = Gate::new();
    rig.model.script([(); 3].map(|()| Reply::text("never seen").held(&gate)));
    rig.say(OWNER, "the poison");
    for attempt in 0..3 {
        rig.model.request(attempt);
        wait_until(|| status(&rig)["unsent"] == 0);
        rig.restart();
    }
    assert_answered_once(&rig, "crashed three times while working on \"the poison\"");
    assert_eq!(rig.model.requests().len(), 4);
    assert_eq!(rig.telegram.showing(OWNER, "after a crash").len(), 1);
}

#[test]
fn a_store_of_a_newer_format_is_refused_untouched() {
    let rig = Rig::new();
    fs::create_dir(rig.state_dir()).unwrap();
    fs::write(rig.state_dir().join("store-v2.redb"), "from the future").unwrap();
    let output = rig.cli(&["run"]);
    assert!(output.code == Some(1) && output.stderr.contains("newer peaclaw"), "{output:?}");
    assert_eq!(fs::read_to_string(rig.state_dir().join("store-v2.redb")).unwrap(), "from the future");
    assert!(!rig.state_dir().join("store-v1.redb").exists());
}

#[test]
fn f04_a_damaged_store_is_set_aside_and_the_owner_is_told() {
    let damages: [fn(&mut Vec<u8>); 4] =
        [|file| file[4096..].fill(0), |file| file.fill(0x5a), |file| file.truncate(5000), Vec::clear];
    let rig = Rig::new().started();
    for (done, damage) in damages.into_iter().enumerate() {
        rig.ask(OWNER, "ping-before");
        rig.terminate();
        let mut bytes = fs::read(rig.state_dir().join("store-v1.redb")).unwrap();
        damage(&mut bytes);
        fs::write(rig.state_dir().join("store-v1.redb"), &bytes).unwrap();
        rig.start();
        wait_for(|| rig.telegram.showing(OWNER, "was damaged").into_iter().nth(done));
        let aside = crate::damage::set_aside(&rig).pop().unwrap();
        assert_eq!(crate::damage::set_aside(&rig).len(), 3.min(done + 1));
        assert!(fs::read(aside).unwrap().iter().skip(4096).eq(bytes.iter().skip(4096)));
    }
    assert_eq!(rig.ask(OWNER, "ping-after").text, "pong-after.");
}

#[test]
fn f04_a_full_disk_is_reported_status_still_answers_and_work_resumes_with_room() {
    let rig = Rig::new();
    let Some(state) = on_a_small_disk(&rig) else { return };
    rig.start();
    rig.ask(OWNER, "ping-a");
    let fill = |name: &str| assert!(fs::write(state.join(name), vec![1; 21 << 20]).is_err());
    let long = |tag: &str| format!("ping-{tag} {}", "x ".repeat(2000));

    fill("filler");
    for turn in 0..10 {
        rig.say(OWNER, &long(&format!("reserve{turn}")));
        rig.expect(OWNER, &format!("pong-reserve{turn}."));
    }
    assert!(!state.join("reserve").exists());

    fill("filler2");
    let mut said = 0;
    while rig.telegram.showing(OWNER, "the disk is full").is_empty() {
        said += 1;
        rig.say(OWNER, &long(&format!("full{said}")));
        let seen = |text: &str| !rig.telegram.showing(OWNER, text).is_empty();
        wait_until(|| seen(&format!("pong-full{said}.")) || seen("the disk is full"));
    }
    rig.say(OWNER, &long("waiting"));
    rig.say(OWNER, "/status");
    rig.expect(OWNER, "Nothing can be saved, because the disk is full");
    assert!(rig.telegram.unconfirmed() >= 2);

    fs::remove_file(state.join("filler")).unwrap();
    assert_answered_once(&rig, "pong-waiting.");
    for once in
        [&format!("pong-full{said}."), "Nothing can be saved, because the disk is full", "I cannot save anything"]
    {
        assert_eq!(rig.telegram.showing(OWNER, once).len(), 1, "{once}");
    }
    rig.kill();
    umount2(&state, MntFlags::MNT_DETACH).unwrap();
}

#[test]
fn f03_polls_and_ignored_messages_write_nothing() {
    let rig = Rig::new().started();
    rig.ask(OWNER, "ping-a");
    wait_until(|| status(&rig)["unsent"] == 0);
    let files = || {
        let entries = fs::read_dir(rig.state_dir()).unwrap().flatten();
        let files = entries.filter(|entry| entry.path().is_file());
        files.map(|file| (file.path(), fs::read(file.path()).unwrap())).collect::<std::collections::BTreeMap<_, _>>()
    };
    let before = files();
    for _ in 0..5 {
        rig.telegram.say_in(GROUP, STRANGER, "chatter that is not for the bot");
        wait_until(|| rig.telegram.unconfirmed() == 0);
    }
    assert!(files() == before);
    rig.ask(OWNER, "ping-b");
    assert!(files() != before);
}

fn on_a_small_disk(rig: &Rig) -> Option<std::path::PathBuf> {
    on_a_disk_of(rig, 20)
}

pub fn on_a_disk_of(rig: &Rig, megabytes: u32) -> Option<std::path::PathBuf> {
    let options = format!("size={megabytes}m,mode=700");
    let state = rig.state_dir();
    fs::create_dir(&state).unwrap();
    // The namespace is this thread's own, and the gateway inherits it.
    let mounted = unshare(CloneFlags::CLONE_NEWNS)
        .and_then(|()| mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>))
        .and_then(|()| mount(Some("tmpfs"), &state, Some("tmpfs"), MsFlags::empty(), Some(options.as_str())));
    mounted.map(|()| state).map_err(|error| skip(&format!("a small disk to fill cannot be mounted: {error}"))).ok()
}

#[test]
fn f47_an_owner_who_has_blocked_the_bot_is_mentioned_once_even_on_a_full_disk() {
    let rig = Rig::new().with("telegram.allow_from = [1001, 1002]");
    let Some(state) = on_a_small_disk(&rig) else { return };
    let blocked = Fault::api(403, "Forbidden: bot was blocked by the user");
    rig.telegram.fail("sendMessage", blocked.always().when(|params| params["chat_id"].to_string().contains("1002")));
    rig.start();
    rig.ask(OWNER, "ping-a");
    fs::remove_file(state.join("reserve")).unwrap();
    assert!(fs::write(state.join("filler"), vec![1; 21 << 20]).is_err());
    let seen = |text: &str| rig.telegram.showing(OWNER, text).len();
    for said in 0.. {
        rig.say(OWNER, &format!("ping-{said} {}", "x ".repeat(2000)));
        wait_until(|| seen(&format!("pong-{said}.")) + seen("I cannot save anything") > 0);
        if seen("I cannot save anything") > 0 {
            break;
        }
    }
    rig.expect(OWNER, "could not deliver");
    for count in 1..=3 {
        rig.say(OWNER, "/whoami");
        wait_until(|| seen("You are 1001") == count);
    }
    assert_eq!(seen("could not deliver"), 1);
}
