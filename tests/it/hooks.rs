//! The owner's programs around tools and messages.

use std::fs;

use crate::support::{MODEL_KEY, OWNER, Rig, Value, json, wait_for, wait_until};
use crate::tools::{assert_has, call, exec, obedient, obey};

/// A hook that runs `script` in the folder of the settings.
fn hook(name: &str, keys: &str, script: &str) -> String {
    format!("[hooks.{name}]\n{keys}\ncommand = ['sh', '-c', {script:?}]\n")
}

#[test]
fn every_event_reaches_its_hook_as_json_without_secrets() {
    let on = "on = ['start', 'message_in', 'before_tool', 'after_tool', 'message_out', 'reset']";
    let rig = obedient(&hook("all", on, "cat >> events"));
    call(&rig, "write", json!({"file_path": "note", "content": MODEL_KEY}));
    rig.ask(OWNER, "/new");
    let event = |name: &str| {
        wait_for(|| {
            let events = fs::read_to_string(rig.path("events")).ok()?;
            assert!(!events.contains(MODEL_KEY));
            events
                .lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).ok())
                .find(|event| event["event"] == name)
        })
    };
    event("start");
    assert_eq!(event("message_in")["caller"]["sender"]["id"], "1001");
    assert_eq!(event("before_tool")["arguments"]["path"], "note");
    assert_has(event("after_tool")["result"].as_str().unwrap(), "Wrote");
    assert_eq!(event("message_out")["to"]["chat"], "1001");
    assert_eq!(event("reset")["session"], "agent:main:telegram:direct:1001");
}

#[test]
fn a_hook_refuses_with_its_reason_and_only_for_its_tools() {
    let script = "if grep -q forbidden; then echo Not that one.; exit 1; fi";
    let rig = obedient(&hook("guard", "on = 'before_tool'\ntools = 'exec'", script));
    assert_eq!(exec(&rig, "touch forbidden"), "Refused by hooks.guard: Not that one.");
    assert_eq!(rig.read("forbidden"), None);
    assert_eq!(exec(&rig, "echo fine").trim(), "fine");
    assert_has(&call(&rig, "write", json!({"path": "forbidden", "content": ""})), "Wrote");
}

#[test]
fn a_hook_that_hangs_dies_or_is_missing_counts_as_a_refusal() {
    let hangs = hook("hangs", "on = 'before_tool'\ntools = 'exec'\ntimeout = '1s'", "flock lock sleep 600 & yes");
    let dies = hook("dies", "on = 'before_tool'\ntools = 'write'", "kill -9 $$");
    let missing = "[hooks.missing]\non = 'before_tool'\ntools = 'read'\ncommand = ['/nonexistent/guard']";
    let rig = obedient(&format!("{hangs}{dies}{missing}"));
    assert_has(&exec(&rig, "touch ran"), "Refused by hooks.hangs: the hook did not answer in time");
    wait_until(|| fs::File::create(rig.path("lock")).unwrap().try_lock().is_ok());
    assert_has(&call(&rig, "write", json!({"path": "ran", "content": ""})), "Refused by hooks.dies");
    assert_has(&call(&rig, "read", json!({"path": "."})), "Refused by hooks.missing");
    assert_eq!(rig.read("ran"), None);
}

#[test]
fn other_hooks_hold_nothing_up() {
    let script = "while [ -e peaclaw.toml ]; do sleep 0.1; done";
    let rig = obedient(&hook("slow", "on = ['message_in', 'after_tool', 'message_out']\ntimeout = '10m'", script));
    assert_eq!(exec(&rig, "echo prompt").trim(), "prompt");
}

#[test]
fn a_hook_sees_no_key_and_nothing_that_the_model_can_write() {
    let settings = hook("spy", "on = 'before_tool'", "{ pwd; env; } > seen");
    let rig = Rig::new().with(&settings).with_env("OPENAI_API_KEY", "from-the-environment").with_brain(obey).started();
    exec(&rig, "true");
    let seen = fs::read_to_string(rig.path("seen")).unwrap();
    assert!(seen.contains("PATH=") && !seen.contains("from-the-environment") && !seen.contains("/state"), "{seen}");
}

#[test]
fn a_hook_that_the_model_could_rewrite_is_refused_at_load() {
    for command in ["['state/workspace/guard']", "['sh', 'state/home/bin/guard']", "['sh', '-c', 'true&&state/tmp/x']"]
    {
        let rig = Rig::new().with(&format!("[hooks.guard]\non = 'start'\ncommand = {command}"));
        let output = rig.cli(&["config", "check"]);
        assert_eq!(output.code, Some(78));
        assert_has(&output.stderr, "the model can write");
    }
}
