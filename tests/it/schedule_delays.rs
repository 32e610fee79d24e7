//! Jobs that are held up after they fire, and what jobs and conversations know of each other.

use std::time::Duration;

use crate::support::*;

#[test]
fn an_outage_makes_a_reminder_late_or_missed_and_holds_its_repeats() {
    let rig = Rig::new().started();
    rig.telegram.fail("sendMessage", Fault::api(502, "Bad Gateway").always());
    // A time may be up to a minute past when it is given, and a run is late after a minute.
    for options in [["tea", "--repeat", "1s"], ["bus", "--max-late", "10s"]] {
        let at = (jiff::Timestamp::now() - Duration::from_secs(55)).to_string();
        rig.cli(&[&["cron", "add", "--at", &at, "--reminder"], &options[..]].concat()).ok();
    }
    std::thread::sleep(Duration::from_secs(6));
    let listed: Value = serde_json::from_str(&rig.cli(&["cron", "list", "--json"]).ok()).unwrap();
    let runs = rig.cli(&["cron", "runs", listed[0]["id"].as_str().unwrap(), "--json"]).ok();
    assert_eq!(runs.matches("sending").count(), 1, "{runs}");
    rig.telegram.heal();
    assert!(rig.expect(OWNER, "Reminder: tea").text.contains("Late: this was due"));
    rig.expect(OWNER, "I missed the job \"bus\"");
    assert!(rig.telegram.showing(OWNER, "Reminder: bus").is_empty());
}

#[test]
fn main_s_heartbeat_has_few_tools_and_its_alert_rides_on_the_next_message() {
    let rig = Rig::new().with("[agents.other]\nbind = 'terminal'").started();
    rig.write("HEARTBEAT.md", "- check the disk");
    rig.model.script([Reply::text(format!("1. {}\n2. The disk is full", "Fine. ".repeat(100)))]);
    rig.cli(&["cron", "run", "heartbeat"]).ok();
    rig.expect(OWNER, "The disk is full");
    let tools = rig.model.last().schemas.len();
    rig.say(OWNER, "ping-a");
    rig.expect(OWNER, "pong-a.");
    assert!(rig.model.last().said.contains("2. The disk is full"));
    assert!(tools < 10 && rig.model.last().schemas.len() > 10);
}

#[test]
fn a_job_s_model_is_checked_and_may_be_an_alias() {
    let rig = Rig::new().with("[agent.aliases]\ncheap = 'sim/small'").started();
    let add = |model| rig.cli(&["cron", "add", "--json", "--at", "1h", "--message", "m", "--model", model]);
    assert!(add("cheap").ok().contains("sim/small"));
    assert!(add("nowhere/x").stderr.contains("no provider called nowhere"));
}

#[test]
fn an_owner_s_topic_and_job_find_that_owner_s_private_conversation() {
    let rig = Rig::new().with("[telegram]\nallow_from = [1001, 1002]").started();
    rig.say(OWNER, "My locker is 4417. ping-a");
    rig.expect(OWNER, "pong-a.");
    let search = || Reply::call("memory_search", json!({"query": "locker"}));
    for (chat, finds) in [(OWNER, true), (1002, false)] {
        rig.model.script([search(), Reply::text("topic over")]);
        rig.telegram.post(chat, chat, json!({"text": "go", "message_thread_id": 55, "is_topic_message": true}));
        rig.expect(chat, "topic over");
        assert_eq!(rig.model.last().results[0].contains("4417"), finds);

        let job = json!({"action": "add", "schedule": {"at": "1h"}, "payload": {"message": "m"}});
        rig.model.script([Reply::call("cron", job), Reply::text("made it"), search(), Reply::text("job over")]);
        rig.say(chat, "go");
        rig.expect(chat, "made it");
        rig.telegram.press(&rig.expect(chat, "Scheduled"), "Try", chat);
        rig.expect(chat, "job over");
        assert_eq!(rig.model.last().results[0].contains("4417"), finds);
    }
}
