//! Sub-agents, and the other session tools.

use crate::support::*;

fn spawn(task: &str) -> Reply {
    Reply::call("sessions_spawn", json!({"task": task, "label": task}))
}

fn is_child(request: &Request) -> bool {
    matches!(&request.steps[0], Step::User(text) if text.contains("You are a sub-agent"))
}

/// A chat that runs "TOOL ARGUMENTS" after each `|`, repeats the results, and relays reports.
fn rig_with(child: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Rig {
    Rig::new().with_brain(move |request| {
        if is_child(request) {
            child(request)
        } else if !request.results.is_empty() {
            Reply::text(format!("Results:\n```\n{}\n```", request.results.join("\n")))
        } else if request.said.contains('|') {
            let calls = request.said.split('|').skip(1).map(|call| call.split_once(' ').unwrap());
            calls.fold(Reply::default(), |reply, (tool, json)| reply.and_call(tool, json.parse().unwrap()))
        } else {
            Reply::text(format!("Heard:\n```\n{}\n```", request.said))
        }
    })
}

fn call_in(rig: &Rig, chat: i64, tool: &str, arguments: Value) -> String {
    let before = rig.telegram.showing(chat, "Results:").len();
    rig.say(chat, &format!("|{tool} {arguments}"));
    wait_for(|| rig.telegram.showing(chat, "Results:").get(before).map(|sent| sent.text.clone()))
}

fn call(rig: &Rig, tool: &str, arguments: Value) -> String {
    call_in(rig, OWNER, tool, arguments)
}

fn start(rig: &Rig, task: &str) -> String {
    call(rig, "sessions_spawn", json!({"task": task, "label": task}))
}

fn key(text: &str) -> &str {
    text.split([' ', '.']).find(|word| word.starts_with("agent:")).unwrap()
}

fn settle(rig: &Rig) {
    wait_until(|| ["unanswered", "unsent"].iter().all(|key| status(rig)[key] == 0));
}

fn held_children(gate: &Gate) -> Rig {
    let gate = gate.clone();
    rig_with(move |request| pong(request).held(&gate))
}

#[test]
fn children_work_side_by_side_within_their_limits_and_leave_a_lane_for_the_chat() {
    let gate = Gate::new();
    let rig = held_children(&gate).with("[subagents]\nmax_children = 4\nmax_per_hour = 4").started();
    (0..4).for_each(|child| assert!(start(&rig, &format!("ping-{child}")).contains("Started")));
    wait_until(|| rig.model.requests().iter().filter(|request| is_child(request)).count() == 3);
    assert!(start(&rig, "ping-4").contains("subagents.max_children"));
    assert_eq!(rig.ask(OWNER, "/subagents").text.lines().count(), 4);
    gate.open();
    settle(&rig);
    for child in 0..4 {
        let shown = rig.telegram.showing(OWNER, &format!("pong-{child}."));
        assert!(shown.len() == 1 && shown[0].text.starts_with("Heard:"));
    }
    assert!(rig.cli(&["usage"]).ok().contains("subagent: 4 calls"));
    assert!(start(&rig, "ping-5").contains("subagents.max_per_hour"));
}

#[test]
fn a_result_comes_once_across_a_crash_and_the_childs_side_effect_is_not_repeated() {
    let gate = Gate::new();
    let held = gate.clone();
    let rig = rig_with(move |request| match request.results.len() {
        0 => Reply::exec("echo x >> tally"),
        _ => Reply::text("the-finding").held(&held),
    });
    rig.start();
    start(&rig, "count");
    gate.wait_reached();
    rig.restart();
    gate.open();
    rig.expect(OWNER, "the-finding");
    settle(&rig);
    rig.restart();
    settle(&rig);
    assert_eq!((rig.telegram.showing(OWNER, "Your sub-agent").len(), rig.read("tally").unwrap()), (1, "x\n".into()));
}

#[test]
fn a_child_waits_for_its_own_children_and_depth_is_limited() {
    let gate = Gate::new();
    let held = gate.clone();
    let rig = rig_with(move |request| match request.results.first() {
        _ if request.said.contains("Your sub-agent") => Reply::text(format!("middle says {}", request.said)),
        None => spawn("deeper"),
        Some(result) if result.contains("max_depth") => Reply::text("the-bottom").held(&held),
        Some(_) => Reply::text("waiting"),
    });
    let rig = rig.with("[subagents]\nmax_depth = 2").started();
    start(&rig, "dig");
    gate.wait_reached();
    wait_until(|| status(&rig)["unanswered"] == 1);
    gate.open();
    assert!(rig.expect(OWNER, "the-bottom").text.contains("middle says"));
    assert!(rig.telegram.showing(OWNER, "waiting").is_empty());
}

#[test]
fn a_child_reports_after_its_background_command_or_says_that_a_crash_took_it() {
    let rig = rig_with(|request| match request.results.len() {
        _ if request.said.contains("killed by a crash") => Reply::text("it-was-lost"),
        _ if request.said.contains("all-done") && !request.said.contains("sub-agent") => Reply::text("the-finding"),
        0 => Reply::call(
            "exec",
            json!({"command": "until rm go; do sleep 0.1; done 2>&-; echo all-done", "background": true}),
        ),
        _ => Reply::text("waiting"),
    });
    rig.start();
    start(&rig, "first");
    settle(&rig);
    rig.write("go", "");
    rig.expect(OWNER, "the-finding");
    start(&rig, "second");
    settle(&rig);
    rig.restart();
    assert!(rig.expect(OWNER, "(second) has finished").text.contains("it-was-lost"));
}

#[test]
fn stop_kill_and_the_time_limit_end_children() {
    let gate = Gate::new();
    let rig = held_children(&gate).started();
    call(&rig, "sessions_spawn", json!({"task": "ping-a", "runTimeoutSeconds": 1}));
    rig.expect(OWNER, "time limit of 1 s");
    start(&rig, "ping-b");
    start(&rig, "ping-c");
    assert!(call(&rig, "subagents", json!({"action": "kill", "target": "ping-b"})).contains("Stopped"));
    let running = call(&rig, "subagents", json!({"action": "list"}));
    assert!(running.contains("ping-c") && !running.contains("ping-b"));
    assert_eq!(rig.ask(OWNER, "/stop").text, "Stopped.");
    wait_until(|| rig.model.requests().iter().filter(|request| is_child(request)).all(Request::abandoned));
    gate.open();
    rig.restart();
    settle(&rig);
    assert_eq!(rig.telegram.showing(OWNER, "Your sub-agent").len(), 1);
}

#[test]
fn a_child_has_its_makers_rights_and_its_question_reaches_the_owner() {
    let rig = rig_with(|request| match request.results.first() {
        None => Reply::exec("echo ran-it"),
        Some(result) => Reply::text(result.clone()),
    });
    let rig = rig.with("[exec]\nask = 'always'\n[tools.guests]\ngrant = 'sessions_spawn'").started();
    rig.write("USER.md", "private-user");
    make_guest(&rig, STRANGER);
    call_in(&rig, STRANGER, "sessions_spawn", json!({"task": "run it"}));
    rig.expect(STRANGER, "Refused by tools.guests.grant");
    assert!(rig.model.requests().iter().all(|request| !request.raw.contains("private-user")));

    assert!(call(&rig, "sessions_spawn", json!({"task": "x", "agentId": "work"})).contains("Refused"));
    assert!(call(&rig, "sessions_spawn", json!({"task": "x", "model": "sim/dear"})).contains("must be one of"));
    start(&rig, "run it");
    rig.telegram.press(&rig.expect(OWNER, "A sub-agent is asking"), "once", OWNER);
    assert!(rig.expect(OWNER, "has finished").text.contains("ran-it"));
}

#[test]
fn a_finished_child_can_be_read_woken_and_deleted_with_its_maker() {
    let rig = rig_with(pong).with("[subagents]\nmodel = 'sim/cheap'").started();
    let started = start(&rig, "ping-a");
    rig.expect(OWNER, "pong-a.");
    assert!(rig.model.requests().iter().all(|request| is_child(request) == (request.model == "cheap")));
    assert!(call(&rig, "sessions_list", json!({})).contains(key(&started)));
    assert!(call(&rig, "sessions_history", json!({"sessionKey": key(&started)})).contains("assistant: pong-a."));
    call(&rig, "sessions_send", json!({"sessionKey": key(&started), "message": "ping-b"}));
    rig.expect(OWNER, "pong-b.");
    assert!(call(&rig, "session_status", json!({})).contains("Model: sim/sim"));
    rig.cli(&["sessions", "delete", "telegram:direct:1001"]).ok();
    assert!(rig.cli(&["sessions", "list"]).ok().contains("no conversations"));
}

#[test]
fn other_chats_are_out_of_sight_unless_the_settings_open_them_to_owners() {
    let rig =
        rig_with(pong).with("[agents.work]\nbind = 'terminal'\n[tools.guests]\ngrant = 'group:sessions'").started();
    make_guest(&rig, STRANGER);
    rig.ask(STRANGER, "guest-talk");
    rig.cli(&["ask", "work-talk"]).ok();
    let read = |chat, key: &str| call_in(&rig, chat, "sessions_history", json!({"sessionKey": key}));
    assert!(read(OWNER, "telegram:direct:2002").contains("no session"));
    reload(&rig, "[session]\nvisibility = 'agent'");
    assert!(read(OWNER, "telegram:direct:2002").contains("guest-talk"));
    assert!(read(OWNER, "agent:work:main").contains("no session"));
    assert!(read(STRANGER, "telegram:direct:1001").contains("no session"));
    call(&rig, "sessions_send", json!({"sessionKey": "telegram:direct:2002", "message": "dinner-time"}));
    rig.expect(STRANGER, "dinner-time");
    let heard = rig.model.requests().into_iter().find(|request| request.said.contains("A message from")).unwrap();
    assert!(heard.system.contains("a guest"));
}

#[test]
fn a_running_child_is_steered_and_reports_once() {
    let gate = Gate::new();
    let held = gate.clone();
    let rig = rig_with(move |request| match request.results.len() {
        0 => Reply::call("read", json!({"path": "."})).held(&held),
        _ => pong(request),
    });
    rig.start();
    start(&rig, "ping-a");
    gate.wait_reached();
    assert!(
        call(&rig, "subagents", json!({"action": "steer", "target": "ping-a", "message": "ping-b"})).contains("Sent")
    );
    gate.open();
    rig.expect(OWNER, "pong-a. pong-b.");
    settle(&rig);
    assert_eq!(rig.telegram.showing(OWNER, "Your sub-agent").len(), 1);
}

#[test]
fn a_childs_failure_is_reported_and_a_skip_is_not() {
    let rig = rig_with(|request| match request.said.contains("quietly") {
        true => Reply::text("ANNOUNCE_SKIP"),
        false => Reply::error(400, "not today"),
    });
    rig.start();
    start(&rig, "quietly");
    start(&rig, "doomed");
    assert!(rig.expect(OWNER, "(doomed) has failed").text.contains("not today"));
    settle(&rig);
    assert_eq!(rig.telegram.showing(OWNER, "Your sub-agent").len(), 1);
    assert_eq!(rig.ask(OWNER, "/subagents").text, "No sub-agent is running.");
}

#[test]
fn a_scheduled_job_starts_no_child() {
    let rig = rig_with(pong).started();
    rig.model.script([spawn("ping-a")]);
    rig.cli(&["cron", "add", "--at", "0s", "--message", "delegate"]).ok();
    let result = wait_for(|| rig.model.requests().iter().find_map(|request| request.results.first().cloned()));
    assert!(result.contains("A scheduled job cannot"), "{result}");
}
