//! What the model can find out about peaclaw.

use crate::support::{MODEL_KEY, STRANGER, json, make_guest};
use crate::tools::{Order, assert_has, call, obedient};

#[test]
fn the_manual_is_searched_and_read() {
    let rig = obedient("");
    for (query, page) in [
        ("how do I restore you from a backup?", "[maintenance]"),
        ("voice notes", "[media]"),
        ("change wifi network", "[managing]"),
        ("daily budget", "[spend]"),
    ] {
        assert_has(&call(&rig, "manual", json!({"query": query})), page);
    }
    let read = |page: &str| call(&rig, "manual", json!({"page": page}));
    assert_has(&read("docs/channels/slack.md"), "# Slack");
    let section = read("managing.md#named-actions");
    assert!(section.contains("## Named actions") && !section.contains("## Wi-Fi"), "{section}");
    let contents = call(&rig, "manual", json!({"query": "zzzz é"}));
    assert!(contents.contains("telegram, tools") && !contents.contains("architecture"), "{contents}");
}

#[test]
fn an_owners_model_reads_the_settings_less_secrets_and_a_guests_only_the_manual() {
    let rig = obedient("agent.max_rounds = 7");
    let get = |path: &str| call(&rig, "gateway", json!({"action": "config.get", "path": path}));
    assert_has(&get("agent"), "agent.max_rounds = 7 [number; default 25]: the most steps");
    assert_has(&get("voice notes"), "media.transcription_model");
    let set = get("");
    assert!(set.contains("providers.sim.api_key is set") && !set.contains("backup.keep"), "{set}");
    assert!(!set.contains(MODEL_KEY) && !set.contains("redacted"), "{set}");

    make_guest(&rig, STRANGER);
    let as_guest = |tool, arguments| Order::place(&rig, STRANGER, STRANGER, tool, arguments).unprompted();
    assert_has(&as_guest("manual", json!({"query": "reminders"})), "[schedules]");
    assert_has(&as_guest("gateway", json!({"action": "config.get"})), "not allowed");
}
