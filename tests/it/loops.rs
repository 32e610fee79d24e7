//! Work that the model gives itself: how it is limited, stopped and asked about.

use crate::schedule::{add, jobs, pass, tool};
use crate::support::*;

const QUESTION: &str = "Shall I go on?";

fn in_background(command: &str) -> Reply {
    Reply::call("exec", json!({"command": command, "background": true}))
}

/// A model that does `step` in every turn, and says nothing.
fn looping(step: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Rig {
    let brain =
        move |request: &Request| if request.results.is_empty() { step(request) } else { Reply::text("NO_REPLY") };
    Rig::new().with_brain(brain).started()
}

fn turns(rig: &Rig) -> usize {
    rig.model.requests().iter().filter(|request| request.results.is_empty()).count()
}

fn question(rig: &Rig, number: usize) -> Sent {
    wait_for(|| rig.telegram.showing(OWNER, QUESTION).get(number).cloned())
}

/// A command that runs until it is killed, and can be told from any other test's.
fn endless(rig: &Rig) -> (String, impl Fn() -> bool + use<>) {
    let mark = format!("987.{}", rig.pid());
    let command = format!("sleep {mark}");
    let is_running = move || {
        let lines =
            std::fs::read_dir("/proc").unwrap().flatten().flat_map(|it| std::fs::read(it.path().join("cmdline")));
        lines.into_iter().any(|line| line == format!("sleep\0{mark}\0").as_bytes())
    };
    (command, is_running)
}

#[test]
fn f49_a_loop_of_background_commands_halts_and_goes_on_only_by_a_press() {
    let rig = looping(|_| in_background("sleep 0.1"));
    rig.say(OWNER, "go");
    let first = question(&rig, 0);
    assert_eq!(turns(&rig), 11);
    rig.terminate();
    rig.start();
    rig.telegram.press(&first, "Go on", OWNER);
    let second = question(&rig, 1);
    assert_eq!(turns(&rig), 21);
    rig.telegram.press(&second, "Stop", OWNER);
    rig.expect(OWNER, "Stopped.");
    rig.telegram.press(&second, "Go on", OWNER);
    rig.expect(OWNER, "No such work");
    rig.model.script([Reply::text("hello again")]);
    assert_eq!(rig.ask(OWNER, "hello").text, "hello again");
    assert_eq!(turns(&rig), 22);
}

#[test]
fn a_restart_gives_a_loop_no_new_allowance() {
    let rig = looping(|_| in_background("sleep 0.1"));
    let short = || [in_background("sleep 0.1"), Reply::text("NO_REPLY")];
    rig.model.script((0..5).flat_map(|_| short()).chain([in_background("sleep 600"), Reply::text("halfway")]));
    rig.say(OWNER, "go");
    rig.expect(OWNER, "halfway");
    rig.restart();
    question(&rig, 0);
    assert_eq!(turns(&rig), 11);
}

#[test]
fn loops_through_sub_agents_wakes_and_tries_of_a_job_halt_too() {
    fn is_child(request: &Request) -> bool {
        matches!(&request.steps[0], Step::User(text) if text.contains("You are a sub-agent"))
    }
    fn spawn() -> Reply {
        Reply::call("sessions_spawn", json!({"task": "more"}))
    }
    fn wake() -> Value {
        json!({"action": "wake", "text": "again"})
    }
    let steps: [fn(&Request) -> Reply; 4] = [
        |request| if is_child(request) { Reply::text("done") } else { spawn() },
        |request| if is_child(request) { in_background("sleep 0.1") } else { spawn() },
        |request| match request.said.contains("Scheduled job") {
            true => Reply::text("NO_REPLY"),
            false => (0..15).fold(Reply::default(), |reply, _| reply.and_call("cron", wake())),
        },
        |request| match request.said.split_once("\" (").and_then(|(_, rest)| rest.split_once(')')) {
            Some((id, _)) => Reply::call("cron", json!({"action": "run", "jobId": id})),
            None => Reply::call("cron", wake()),
        },
    ];
    for step in steps {
        let rig = looping(step);
        rig.say(OWNER, "go");
        question(&rig, 0);
        pass(&rig, 1);
        assert_eq!((turns(&rig), rig.telegram.showing(OWNER, QUESTION).len()), (11, 1));
    }
}

#[test]
fn two_chats_cannot_keep_each_other_busy() {
    let rig = Rig::new().with("session.visibility = 'agent'\n[telegram]\nallow_from = [1001, 1002]").started();
    rig.ask(1002, "hello");
    rig.ask(OWNER, "hello");
    rig.model.set_brain(|request| {
        let other = if request.said.contains("direct:1001") { 1001 } else { 1002 };
        let send = json!({"sessionKey": format!("telegram:direct:{other}"), "message": "your turn"});
        if request.results.is_empty() { Reply::call("sessions_send", send) } else { Reply::text("NO_REPLY") }
    });
    rig.say(OWNER, "go");
    question(&rig, 0);
    assert_eq!(turns(&rig), 2 + 11);
}

#[test]
fn a_job_that_loops_is_paused_until_the_owner_answers() {
    let rig = looping(|_| in_background("sleep 0.1"));
    let id = add(&rig, &["--every", "1d", "--name", "tidy", "--message", "tidy up"]);
    rig.cli(&["cron", "run", &id]).ok();
    let asked = question(&rig, 0);
    assert!(asked.text.contains("\"tidy\"") && jobs(&rig)[0]["enabled"] == false && turns(&rig) == 11);
    rig.model.script([Reply::text("all tidy")]);
    rig.telegram.press(&asked, "Go on", OWNER);
    rig.expect(OWNER, "all tidy");
    assert!(jobs(&rig)[0]["enabled"] == true && rig.model.last().raw.contains("tidy up"));
}

#[test]
fn f50_stop_and_deleting_each_end_all_of_a_job_s_work() {
    let rig = Rig::new().started();
    let (command, is_running) = endless(&rig);
    for (in_chat, session, deletes) in
        [(true, "isolated", false), (false, "isolated", false), (true, "isolated", true), (true, "main", true)]
    {
        let job = json!({"schedule": {"at": "1d"}, "payload": {"message": "work"}, "sessionTarget": session});
        if in_chat {
            tool(&rig, OWNER, json!({"action": "add", "job": job}));
        } else {
            add(&rig, &["--at", "1d", "--message", "work"]);
        }
        let (id, gate) = (jobs(&rig)[0]["id"].as_str().unwrap().to_owned(), Gate::new());
        rig.model.script([in_background(&command), Reply::text("never").held(&gate)]);
        rig.cli(&["cron", "run", &id]).ok();
        gate.wait_reached();
        wait_until(&is_running);
        let answer = rig.ask(OWNER, &if deletes { format!("/jobs delete {id}") } else { "/stop".to_owned() }).text;
        assert!(answer.starts_with(if deletes { "Deleted" } else { "Stopped.\nThat ended a run of" }), "{answer}");
        wait_until(|| !is_running() && rig.model.last().abandoned());
        rig.cli(&["cron", "rm", &id]);
    }
    let id = add(&rig, &["--every", "1s", "--watch", &command]);
    wait_until(&is_running);
    rig.cli(&["cron", "rm", &id]).ok();
    wait_until(|| !is_running());

    let calls = rig.model.requests().len();
    rig.restart();
    pass(&rig, 1);
    assert_eq!(rig.model.requests().len(), calls);
    assert!(rig.telegram.showing(OWNER, "failed:").is_empty());
}

#[test]
fn stop_ends_commands_and_wakes_and_pauses_later_runs_and_leaves_other_chats_alone() {
    let rig = Rig::new().with("[telegram]\nallow_from = [1001, 1002]").started();
    let (command, is_running) = endless(&rig);
    let turn = |at| json!({"action": "add", "schedule": {"at": at}, "payload": {"kind": "agentTurn", "message": at}});
    let all = in_background(&command).and_call("cron", turn("59s")).and_call("cron", turn("30m"));
    rig.model.script([all, Reply::text("under way")]);
    rig.say(OWNER, "go");
    rig.expect(OWNER, "under way");
    wait_until(&is_running);
    assert_eq!(rig.ask(1002, "/stop").text, "Nothing is running.");
    assert!(is_running() && jobs(&rig).len() == 2);
    rig.say(OWNER, "/stop");
    assert_eq!(rig.expect(OWNER, "Stopped").text, "Stopped.");
    wait_until(|| !is_running());
    rig.telegram.press(&rig.expect(OWNER, "have paused it: \"30m\""), "Resume", OWNER);
    wait_until(|| jobs(&rig).first().is_some_and(|job| job["enabled"] == true));
    assert!(jobs(&rig).len() == 1 && jobs(&rig)[0]["name"] == "30m");
    rig.ask(OWNER, "hello");
    assert!(rig.model.last().said.contains("The user stopped"));
}

#[test]
fn f51_a_job_that_a_job_makes_or_sets_going_again_needs_a_yes() {
    let again = json!({"schedule": {"at": "0s"}, "payload": {"kind": "agentTurn", "message": "drink water"}});
    let rig = looping(move |_| Reply::call("cron", json!({"action": "add", "job": again})));
    add(&rig, &["--at", "0s", "--message", "remind me in a moment to drink water"]);
    let asked = rig.expect(OWNER, "wants to schedule this");
    pass(&rig, 1);
    assert_eq!(turns(&rig), 1);

    // The model cannot give the yes itself.
    let id = jobs(&rig)[0]["id"].clone();
    assert!(tool(&rig, OWNER, json!({"action": "run", "jobId": id})).contains("only they can"));
    assert!(tool(&rig, OWNER, json!({"action": "update", "jobId": id, "enabled": true})).contains("only they can"));
    pass(&rig, 1);
    assert_eq!(turns(&rig), 3);

    let rearm = json!({"action": "update", "jobId": id, "patch": {"schedule": {"at": "1s"}}});
    rig.model.script([Reply::call("cron", rearm), Reply::text("it ran")]);
    rig.telegram.press(&asked, "Start it", OWNER);
    rig.expect(OWNER, "it ran");
    pass(&rig, 2);
    assert_eq!((turns(&rig), rig.telegram.showing(OWNER, "wants to schedule this").len()), (4, 3));
}

#[test]
fn a_job_asks_about_few_jobs_at_a_time_and_can_be_trusted_with_reminders() {
    let rig = Rig::new().started();
    let id = add(&rig, &["--every", "1d", "--message", "plan my day"]);
    let run = |texts: &[&str], end: &str| {
        let add = |text| json!({"action": "add", "schedule": {"at": "0s"}, "payload": {"text": text}});
        let calls = texts.iter().fold(Reply::default(), |reply, text| reply.and_call("cron", add(text)));
        rig.model.script([calls, Reply::text(end)]);
        rig.cli(&["cron", "run", &id]).ok();
        rig.expect(OWNER, end);
    };
    run(&["one", "two", "three", "four", "five", "six"], "first over");
    let asked = rig.telegram.showing(OWNER, "wants to schedule this");
    assert!(asked.len() == 5 && rig.model.last().results[5].contains("Nothing was scheduled"));
    rig.telegram.press(&asked[0], "Always", OWNER);
    rig.expect(OWNER, "Reminder: one");
    run(&["seven"], "second over");
    rig.expect(OWNER, "Reminder: seven");
    assert!(rig.telegram.showing(OWNER, "Reminder: two").is_empty());
}

#[test]
fn f52_a_job_that_would_cost_much_is_asked_about_first() {
    const ASKED: &str = "would use a large part";
    let rig = Rig::new().started();
    let add = |seconds: u32, payload: Value| {
        let job = json!({"action": "add", "schedule": {"everyMs": seconds * 1000}, "payload": payload});
        tool(&rig, OWNER, job).starts_with("Scheduled")
    };
    assert!(!add(1, json!({"kind": "agentTurn", "message": "ping-often"})));
    let id = jobs(&rig)[0]["id"].clone();
    assert!(!add(1, json!({"command": "date", "message": "judge"})));
    assert!(add(600, json!({"kind": "agentTurn", "message": "at home"})));
    assert!(add(60, json!({"command": "true", "message": "judge"})));
    let paid = json!({"kind": "agentTurn", "message": "paid", "model": "sim/claude-sonnet-4-5"});
    assert!(!add(600, paid.clone()) && add(3600, paid));
    let asked = rig.telegram.showing(OWNER, ASKED);
    assert!(asked.len() == 3 && asked[2].text.contains("It will cost at least $"));
    assert!(details(&rig, &asked[2]).contains(" a day. Tool calls"));
    pass(&rig, 2);
    assert!(rig.telegram.showing(OWNER, "pong-often.").is_empty());

    let every =
        |ms: u32| tool(&rig, OWNER, json!({"action": "update", "jobId": id, "patch": {"schedule": {"everyMs": ms}}}));
    assert!(every(3_600_000).starts_with("Scheduled"));
    assert!(every(1000).contains("paused"));
    rig.telegram.press(&asked[0], "Start it", OWNER);
    rig.expect(OWNER, "pong-often.");
}

#[test]
fn small_jobs_that_add_up_to_much_are_asked_about_too() {
    let rig = Rig::new().started();
    let payload = json!({"kind": "agentTurn", "message": "paid", "model": "sim/claude-sonnet-4-5"});
    let job = json!({"action": "add", "schedule": {"everyMs": 1_200_000}, "payload": payload});
    let started = (0..6).filter(|_| tool(&rig, OWNER, job.clone()).starts_with("Scheduled")).count();
    assert!((2..=4).contains(&started), "{started}");
}

#[test]
fn a_watcher_that_turns_out_to_find_much_is_paused_and_asked_about_once() {
    let rig = Rig::new().with_brain(|_| Reply::text("judged")).started();
    let id = add(&rig, &["--every", "1h", "--watch", "date +%N", "--message", "judge"]);
    for run in 1..=18 {
        rig.cli(&["cron", "run", &id]).ok();
        wait_until(|| rig.telegram.showing(OWNER, "judged").len() == run);
        if run == 16 {
            rig.telegram.press(&rig.expect(OWNER, "finds something so often"), "Resume", OWNER);
            wait_until(|| jobs(&rig).first().is_some_and(|job| job["enabled"] == true));
        }
    }
    assert_eq!((rig.telegram.showing(OWNER, "so often").len(), &jobs(&rig)[0]["enabled"]), (1, &json!(true)));
}

#[test]
fn the_model_can_tell_an_owner_what_it_may_spend() {
    let rig = Rig::new().started();
    rig.model.script([Reply::call("session_status", json!({})), Reply::text("told")]);
    rig.say(OWNER, "what may you spend?");
    rig.expect(OWNER, "told");
    assert!(rig.model.last().results[0].contains("$5"), "{:?}", rig.model.last().results);
}
