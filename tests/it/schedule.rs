//! Reminders, jobs, watchers and the heartbeat.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::support::*;

/// Makes a job in the terminal, and returns its id.
#[track_caller]
pub fn add(rig: &Rig, options: &[&str]) -> String {
    let job: Value = serde_json::from_str(&rig.cli(&[&["cron", "add", "--json"], options].concat()).ok()).unwrap();
    job["id"].as_str().unwrap().to_owned()
}

pub fn jobs(rig: &Rig) -> Vec<Value> {
    serde_json::from_str(&rig.cli(&["cron", "list", "--json"]).ok()).unwrap()
}

/// The statuses of a job's runs, newest first.
pub fn runs(rig: &Rig, id: &str) -> Vec<String> {
    let runs: Vec<Value> = serde_json::from_str(&rig.cli(&["cron", "runs", id, "--json"]).ok()).unwrap();
    runs.iter().map(|run| run["status"].as_str().unwrap().to_owned()).collect()
}

/// Has the model call the tool for `chat`, and returns the result.
#[track_caller]
pub fn tool(rig: &Rig, chat: i64, arguments: Value) -> String {
    let before = rig.telegram.showing(chat, "tool over").len();
    rig.model.script([Reply::call("cron", arguments), Reply::text("tool over")]);
    rig.telegram.say_in(chat, OWNER, &format!("@{BOT_NAME} go"));
    wait_until(|| rig.telegram.showing(chat, "tool over").len() > before);
    rig.model.requests().iter().rev().find_map(|request| request.results.last().cloned()).unwrap()
}

/// Returns after the scheduler has gone through at least this much time, and its messages are out.
#[track_caller]
pub fn pass(rig: &Rig, seconds: u32) {
    let id = add(rig, &["--at", &format!("{seconds}s"), "--reminder", "time has passed"]);
    wait_until(|| runs(rig, &id) == ["delivered"]);
}

fn store(rig: &Rig) -> Vec<u8> {
    std::fs::read(rig.state_dir().join("store-v1.redb")).unwrap()
}

#[test]
fn a_reminder_needs_no_model_and_can_be_snoozed() {
    let rig = Rig::new().with("timezone = 'Asia/Tokyo'").started();
    let confirmation = rig.ask(OWNER, "/remind 2031-05-06 9:00 call the dentist");
    assert!(confirmation.text.contains("\"call the dentist\", Tuesday 6 May 2031 at 09:00."), "{}", confirmation.text);
    assert_eq!(jobs(&rig)[0]["state"]["nextRunAtMs"], 1_935_792_000_000_i64);
    assert!(rig.ask(OWNER, "/remind soon tea").text.contains("/remind 20m tea"));

    rig.say(OWNER, "/remind 1s <b>tea</b> *now*");
    let reminder = rig.expect(OWNER, "Reminder: <b>tea</b> *now*");
    rig.telegram.press(&reminder, "Snooze", OWNER);
    rig.expect(OWNER, "Snoozed until");
    rig.say(OWNER, &format!("{} 1s", reminder.buttons[1].1));
    rig.telegram.press(&rig.expect(OWNER, "Reminder, again: <b>tea"), "Done", OWNER);
    rig.expect(OWNER, "Done.");
    assert_eq!(jobs(&rig).len(), 1);
    assert!(rig.model.requests().is_empty());
}

#[test]
fn f35_a_job_written_with_slips_is_the_job_that_was_meant() {
    let rig = Rig::new().started();
    let payload = json!({"kind": "agent_turn", "message": "brief", "model": "default", "text": "", "times": ""});
    let job = json!({"schedule": {"kind": "Every", "every_ms": "3600000"}, "payload": payload, "enabled": "True"});
    assert!(
        tool(&rig, OWNER, json!({"action": "ADD", "jobId": null, "job": job.to_string()})).starts_with("Scheduled")
    );
    let job = &jobs(&rig)[0];
    assert_eq!(job["payload"], json!({"kind": "agentTurn", "message": "brief", "model": null, "lightContext": false}));
    assert_eq!((&job["schedule"]["everyMs"], &job["enabled"]), (&json!(3_600_000), &json!(true)));
}

#[test]
fn f27_a_reminder_whose_time_passes_during_a_power_cut_arrives_once() {
    let rig = Rig::new().started();
    // Should the kill come late on a busy machine, the reminder still cannot have left.
    rig.telegram.fail("sendMessage", Fault::api(502, "Bad Gateway").always());
    let id = add(&rig, &["--at", "2s", "--reminder", "tea"]);
    rig.kill();
    std::thread::sleep(Duration::from_secs(2));
    rig.telegram.heal();
    rig.start();
    wait_until(|| runs(&rig, &id) == ["delivered"]);
    rig.restart();
    pass(&rig, 1);
    assert_eq!(rig.telegram.showing(OWNER, "Reminder: tea").len(), 1);
}

#[test]
fn f27_reminders_that_fall_among_crashes_all_arrive() {
    const KILLS: usize = 6;
    let (rig, mut random) = (Rig::new().started(), fastrand::Rng::with_seed(27));
    let mut ids = Vec::new();
    for _ in 0..KILLS {
        for _ in 0..4 {
            let at = format!("{}s", random.u8(..3));
            ids.push(add(&rig, &["--at", &at, "--reminder", &format!("number {}.", ids.len())]));
        }
        std::thread::sleep(Duration::from_millis(random.u64(..300)));
        rig.restart();
    }
    ids.iter().for_each(|id| wait_until(|| runs(&rig, id) == ["delivered"]));
    let copies: Vec<_> = (0..ids.len()).map(|n| rig.telegram.showing(OWNER, &format!("number {n}.")).len()).collect();
    // A kill between a send and its record repeats that one message.
    assert!(!copies.contains(&0) && copies.iter().sum::<usize>() <= ids.len() + KILLS, "{copies:?}");
}

#[test]
fn a_reminder_arrives_with_the_budget_spent_and_a_turn_says_why_it_did_not_run() {
    let rig = Rig::new().with("[budget]\ndaily_tokens = 1").started();
    rig.say(OWNER, "ping-a");
    rig.expect(OWNER, "pong-a.");
    rig.say(OWNER, "/remind 1s tea");
    rig.expect(OWNER, "Reminder: tea");
    add(&rig, &["--at", "0s", "--message", "brief"]);
    assert!(rig.expect(OWNER, "failed:").text.contains("budget"));
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn f26_zones_work_on_a_host_with_no_zone_database() {
    in_own_namespaces("schedule::f26_zones_work_on_a_host_with_no_zone_database", || {
        let database = std::path::Path::new("/usr/share/zoneinfo");
        let hide = || std::process::Command::new("mount").args(["-t", "tmpfs", "none"]).arg(database).status().unwrap();
        assert!(!database.exists() || hide().success());
        let rig = Rig::new().with("timezone = 'Asia/Kathmandu'");
        let options = ["cron", "add", "--cron", "0 9 1 7 *", "--tz", "Europe/Berlin", "--reminder", "summer"];
        assert!(rig.cli(&options).ok().contains("at 12:45"));
        assert!(Rig::new().with_env("TZ", "Asia/Kathmandu").cli(&options).ok().contains("at 12:45"));
    });
}

#[test]
fn f27_a_person_is_told_whatever_a_model_does_to_jobs() {
    let rig = Rig::new().started();
    let make =
        |text| Reply::call("cron", json!({"action": "add", "schedule": {"at": "1h"}, "payload": {"text": text}}));
    rig.model.script([make("asked for"), Reply::text("I did nothing")]);
    let output = rig.cli(&["ask", "remind me"]);
    assert!(format!("{}{}", output.stdout, output.stderr).contains("Scheduled: \"asked for\""), "{output:?}");

    let remove = Reply::call("cron", json!({"action": "remove", "jobId": jobs(&rig)[0]["id"]}));
    rig.model.script([make("unasked"), remove, Reply::text("NO_REPLY")]);
    add(&rig, &["--at", "0s", "--message", "read the news"]);
    rig.expect(OWNER, "wants to schedule this: \"unasked\"");
    rig.expect(OWNER, "Deleted the job \"asked for\"");
}

#[test]
fn a_finding_is_not_repeated_because_one_of_two_owners_refuses_it() {
    let rig = Rig::new().with("[telegram]\nallow_from = [1001, 1002]").started();
    let to_second = |params: &Value| params["chat_id"].to_string().contains("1002");
    rig.telegram.fail("sendMessage", Fault::api(403, "Forbidden: bot was blocked").when(to_second).always());
    add(&rig, &["--every", "1s", "--name", "disk", "--watch", "echo >> checks; echo 91% full"]);
    rig.expect(OWNER, "91% full");
    wait_until(|| rig.read("checks").unwrap_or_default().len() >= 4);
    assert_eq!(rig.telegram.showing(OWNER, "91% full").len(), 1);
}

#[test]
fn a_check_has_a_temporary_folder_that_is_not_on_the_disk() {
    Kernel::WithoutLandlock.run(|_| {
        let rig = Rig::new().started();
        let id = add(&rig, &["--every", "1d", "--watch", "stat -f -c 'it is on %T' $(mktemp)"]);
        let changed = || std::fs::metadata(rig.state_dir().join("tmp")).unwrap().modified().unwrap();
        let times = [1, 2].map(|count| {
            rig.cli(&["cron", "run", &id]).ok();
            wait_until(|| rig.telegram.showing(OWNER, "it is on tmpfs").len() == count);
            changed()
        });
        assert_eq!(times[0], times[1]);
    });
}

#[test]
fn f27_success_means_delivered_even_across_a_restart() {
    let rig = Rig::new().started();
    rig.telegram.fail("sendMessage", Fault::api(502, "Bad Gateway").always());
    let id = add(&rig, &["--at", "0s", "--reminder", "tea"]);
    wait_until(|| runs(&rig, &id) == ["sending"]);
    rig.kill();
    rig.telegram.heal();
    rig.start();
    wait_until(|| runs(&rig, &id) == ["delivered"]);
    assert_eq!(rig.telegram.showing(OWNER, "Reminder: tea").len(), 1);

    let to_group = |params: &Value| params["chat_id"].to_string().contains("4001");
    rig.telegram.fail("sendMessage", Fault::api(403, "Forbidden: bot was kicked").when(to_group).always());
    let id = add(&rig, &["--at", "0s", "--reminder", "lost", "--to", "-4001"]);
    rig.expect(OWNER, "could not deliver");
    wait_until(|| runs(&rig, &id) == ["failed"]);
}

#[test]
fn f27_the_terminal_alone_fires_nothing_and_a_late_run_says_so_or_is_missed() {
    let rig = Rig::new();
    // A time may be up to a minute past when it is given, and a run is late after a minute.
    let ago = |options: &[&str]| {
        let at = jiff::Timestamp::from_second(seconds_now() - 55).unwrap().to_string();
        add(&rig, &[&["--at", &at], options].concat())
    };
    let late = ago(&["--reminder", "tea"]);
    let missed = ago(&["--reminder", "bus", "--max-late", "10s", "--repeat", "1h", "--tell", "-4001"]);
    std::thread::sleep(Duration::from_secs(6));
    assert!(runs(&rig, &late).is_empty());
    rig.start();
    assert!(rig.expect(OWNER, "Reminder: tea").text.contains("Late: this was due"));
    rig.expect(OWNER, "I missed the job \"bus\"");
    rig.expect(GROUP, "I missed the job \"bus\"");
    assert_eq!(runs(&rig, &missed), ["missed"]);
    assert!(rig.telegram.showing(OWNER, "Reminder: bus").is_empty());
}

fn seconds_now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64
}

#[test]
fn a_reminder_repeats_and_then_tells_someone() {
    let rig = Rig::new().started();
    assert!(
        rig.cli(&["cron", "add", "--at", "1s", "--reminder", "x", "--to", "2002"])
            .stderr
            .contains("someone on Telegram is not")
    );
    let nag = ["--at", "0s", "--to", "-4001", "--tell", "1001", "--reminder"];
    add(&rig, &[&nag[..], &["pills", "--repeat", "1s", "--times", "2"]].concat());
    rig.expect(OWNER, "has pressed Done on this reminder: pills");
    wait_until(|| rig.telegram.showing(GROUP, "pills").len() == 3);

    add(&rig, &[&nag[..], &["drops", "--repeat", "1h"]].concat());
    let reminder = rig.expect(GROUP, "Reminder: drops");
    assert_eq!(jobs(&rig).len(), 1);
    rig.telegram.press(&reminder, "Done", STRANGER);
    rig.expect(GROUP, "Done.");
    assert!(jobs(&rig).is_empty());
}

#[test]
fn f15_a_guest_has_a_few_plain_reminders_in_the_topic_where_they_were_made() {
    let rig = Rig::new().started();
    let owners = add(&rig, &["--at", "1h", "--reminder", "private"]);
    let in_topic = json!({"text": "/remind 1s bins", "message_thread_id": 55, "is_topic_message": true});
    rig.telegram.post(GROUP, STRANGER, in_topic);
    assert_eq!(rig.expect(GROUP, "Reminder: bins").thread, Some(55));

    for job in [
        json!({"schedule": {"at": "1h"}, "payload": {"kind": "agentTurn", "message": "m"}}),
        json!({"schedule": {"at": "1h"}, "payload": {"kind": "watcher", "command": "id"}}),
        json!({"schedule": {"at": "1h"}, "payload": {"text": "t"}, "delivery": {"to": OWNER}}),
        json!({"schedule": {"expr": "* * * * *"}, "payload": {"text": "t"}}),
    ] {
        assert!(tool(&rig, GROUP, json!({"action": "add", "job": job})).starts_with("A guest's"), "{job}");
    }
    let listed = tool(&rig, GROUP, json!({"action": "list"}));
    assert!(listed.lines().count() == 1 && listed.contains("bins"), "{listed}");
    assert!(tool(&rig, GROUP, json!({"action": "remove", "jobId": owners})).contains("no job"));
    for number in 0..21 {
        rig.telegram.say_in(GROUP, STRANGER, &format!("/remind 1h number {number}"));
    }
    rig.expect(GROUP, "There are 20 jobs in this chat");
    assert_eq!(jobs(&rig).len(), 21);
}

#[test]
fn f27_the_chat_is_shown_the_stored_job_with_its_cost_and_can_pause_and_delete_it() {
    let rig = Rig::new().started();
    let schedule = json!({"kind": "cron", "expr": "30 6 1 1 *", "tz": "America/New_York"});
    let job = json!({"name": "brief", "schedule": schedule, "payload": {"kind": "agentTurn", "message": "ping-a"}});
    let result = tool(&rig, OWNER, json!({"action": "add", "job": job}));
    assert!(rig.expect(OWNER, "Scheduled: \"brief\"").text.contains("at 11:30") && result.contains("at 11:30"));
    let id = jobs(&rig)[0]["id"].as_str().unwrap().to_owned();
    let patch = json!({"schedule": {"kind": "every", "everyMs": 86_400_000}});
    assert!(
        tool(&rig, OWNER, json!({"action": "update", "jobId": id, "patch": patch})).contains("tokens a month: 30 runs")
    );

    let list = rig.ask(OWNER, "/jobs");
    rig.telegram.press(&list, "Try", OWNER);
    rig.expect(OWNER, "pong-a.");
    rig.telegram.press(&list, "Pause", OWNER);
    rig.expect(OWNER, "Paused.");
    assert_eq!(jobs(&rig)[0]["state"]["nextRunAtMs"], Value::Null);
    rig.telegram.press(&list, "Delete", OWNER);
    rig.expect(OWNER, "Deleted");
    assert!(jobs(&rig).is_empty());
}

#[test]
fn a_turn_has_an_empty_session_a_named_one_or_the_chat_s() {
    let rig = Rig::new().started();
    let history = |word: &str| {
        wait_until(|| rig.telegram.showing(OWNER, &format!("pong-{word}.")).len() >= 2);
        let asks = |request: &&Request| request.said.contains(&format!("ping-{word}"));
        rig.model.requests().iter().filter(asks).nth(1).unwrap().steps.len()
    };
    let ids = [
        add(&rig, &["--every", "1s", "--message", "ping-alone"]),
        add(&rig, &["--every", "1s", "--message", "ping-named", "--session", "session:log"]),
    ];
    assert_eq!([history("alone"), history("named")], [1, 3]);
    ids.iter().for_each(|id| drop(rig.cli(&["cron", "rm", id]).ok()));
    wait_until(|| status(&rig)["unanswered"] == 0);
    assert!(rig.cli(&["usage", "--json"]).ok().contains("\"job\""));

    tool(&rig, OWNER, json!({"action": "wake", "text": "ping-main"}));
    rig.expect(OWNER, "pong-main.");
    assert!(rig.model.last().raw.contains("tool over"));
}

#[test]
fn a_job_s_turn_that_is_cut_by_a_crash_answers_once() {
    let (rig, gate) = (Rig::new().started(), Gate::new());
    rig.model.script([Reply::text("never").held(&gate)]);
    let id = add(&rig, &["--at", "0s", "--message", "ping-a"]);
    gate.wait_reached();
    rig.restart();
    wait_until(|| runs(&rig, &id) == ["delivered"]);
    assert_eq!(rig.telegram.showing(OWNER, "pong-a.").len(), 1);
}

#[test]
fn a_failure_is_told_and_holds_the_job_back() {
    let rig = Rig::new().with_brain(|_| Reply::error(400, "no such model")).started();
    let id = add(&rig, &["--every", "1s", "--message", "brief"]);
    assert!(rig.expect(OWNER, "failed:").text.contains("I will try again within a minute."));
    let job = &jobs(&rig)[0];
    let runs: Value = serde_json::from_str(&rig.cli(&["cron", "runs", &id, "--json"]).ok()).unwrap();
    let first = runs.as_array().unwrap().last().unwrap();
    assert_eq!(first["status"], "failed");
    assert!(job["state"]["nextRunAtMs"].as_i64().unwrap() >= first["runAtMs"].as_i64().unwrap() + 30_000);
}

#[test]
fn a_job_stops_when_its_maker_loses_their_rights() {
    let rig = Rig::new().with("[telegram]\nallow_from = [1001, 1002]").started();
    rig.say(1002, "/remind every 1s stretch");
    rig.expect(1002, "Reminder: stretch");
    reload(&rig, "[telegram]\nallow_from = [1001]");
    rig.expect(OWNER, ", who made it, no longer has the rights");
    assert_eq!(jobs(&rig)[0]["enabled"], false);
}

#[test]
fn a_rewritten_job_has_the_rights_of_whoever_rewrote_it() {
    let rig = Rig::new().with("[tools.senders.1001]\ndeny = ['exec']").started();
    let id = add(&rig, &["--every", "1d", "--watch", "true"]);
    tool(&rig, OWNER, json!({"action": "update", "jobId": id, "patch": {"payload": {"command": "touch made"}}}));
    rig.cli(&["cron", "run", &id]).ok();
    assert!(details(&rig, &rig.expect(OWNER, "failed")).contains("Refused by tools.senders.1001.deny"));
    assert!(rig.read("made").is_none());
}

#[test]
fn the_end_of_a_job_s_background_command_is_reported_where_the_job_reports() {
    let rig = Rig::new().with("tools.groups.-4001.grant = 'group:runtime'").started();
    let waiting = json!({"command": "until [ -e go ]; do sleep 0.1; done", "background": true});
    rig.model.script([Reply::call("exec", waiting), Reply::text("NO_REPLY"), Reply::text("the backup is over")]);
    let id = add(&rig, &["--at", "0s", "--message", "back up", "--to", "-4001"]);
    wait_until(|| runs(&rig, &id) == ["quiet"]);
    rig.write("go", "");
    rig.expect(GROUP, "the backup is over");
    assert!(rig.model.last().raw.contains("back up"));
}

#[test]
fn a_watcher_costs_nothing_until_its_output_changes() {
    let rig = Rig::new().started();
    rig.write("disk", "fine\n");
    let checks = || rig.read("checks").unwrap_or_default().len();
    let three_checks = || {
        let before = checks();
        wait_until(|| checks() >= before + 3);
    };
    let id = add(&rig, &["--every", "1s", "--watch", "echo >> checks; grep full disk"]);
    let before = store(&rig);
    three_checks();
    assert!(store(&rig) == before && rig.telegram.sent().is_empty());

    rig.write("disk", "91% full\n");
    wait_until(|| runs(&rig, &id).contains(&"delivered".to_owned()));
    let before = store(&rig);
    three_checks();
    assert!(store(&rig) == before && rig.model.requests().is_empty());
    assert_eq!(rig.telegram.showing(OWNER, "91% full").len(), 1);

    rig.cli(&["cron", "edit", &id, "--message", "Judge this: ping-a"]).ok();
    rig.expect(OWNER, "pong-a.");
    assert!(rig.model.last().said.contains("91% full"));
    three_checks();
    assert_eq!(rig.model.requests().len(), 1);

    rig.cli(&["cron", "edit", &id, "--watch", "no-such-program"]).ok();
    assert!(details(&rig, &rig.expect(OWNER, "failed")).contains("exit code 127"));
}

#[test]
fn a_job_asks_nobody_and_its_hosts_are_approved_together_for_it_alone() {
    if !installed("curl") {
        return;
    }
    let (rig, sites) = (Rig::new().started(), [Model::new(Scheme::Http), Model::new(Scheme::Http)]);
    let fetch = |site: &Model| format!("curl -s --noproxy '' -o /dev/null {}/v1/models", site.server.url);
    let command = format!("{}; {}; echo fetched", fetch(&sites[0]), fetch(&sites[1]));
    let reached = || sites.each_ref().map(|site| site.server.connections());
    let id = add(&rig, &["--every", "1d", "--watch", &command, "--name", "first"]);
    rig.cli(&["cron", "run", &id]).ok();
    let skipped = rig.expect(OWNER, "needs your yes for this");
    assert!(sites.iter().all(|site| skipped.text.contains(site.server.url.trim_start_matches("http://"))));
    assert_eq!(reached(), [0, 0]);

    rig.telegram.say_in(GROUP, OWNER, &skipped.buttons[0].1);
    rig.expect(GROUP, "no job");
    rig.telegram.press(&skipped, "Allow for this job", OWNER);
    wait_until(|| runs(&rig, &id) == ["delivered", "failed"]);
    assert_eq!(reached(), [1, 1]);

    rig.model.script([Reply::exec(&command), Reply::text("did what I could")]);
    add(&rig, &["--at", "0s", "--message", "fetch", "--name", "second"]);
    rig.expect(OWNER, "did what I could");
    wait_until(|| rig.telegram.showing(OWNER, "needs your yes").len() == 2);
    assert!(rig.model.last().results[0].contains("a scheduled job asks nobody"));
    assert_eq!(reached(), [1, 1]);
}

#[test]
fn f23_a_heartbeat_with_nothing_to_check_calls_no_model_and_writes_nothing() {
    let rig = Rig::new().with("[heartbeat]\nevery = '1s'").started();
    assert!(rig.read("HEARTBEAT.md").is_some());
    pass(&rig, 0);
    let before = store(&rig);
    std::thread::sleep(Duration::from_millis(2500));
    assert!(store(&rig) == before && rig.model.requests().is_empty());

    let hour = (seconds_now() / 3600 + 6) % 24;
    reload(&rig, &format!("[heartbeat]\nactive_hours = '{hour}:00-{hour}:30'"));
    rig.write("HEARTBEAT.md", "- check the disk");
    pass(&rig, 2);
    reload(&rig, "[heartbeat]\nevery = '0s'\nactive_hours = '00:00-24:00'");
    pass(&rig, 2);
    assert!(rig.model.requests().is_empty());
    reload(&rig, "[heartbeat]\nevery = '1s'");
    assert!(rig.model.request(0).said.contains("check the disk"));
}

#[test]
fn f23_a_heartbeat_is_small_hides_its_token_and_gives_an_alert_once() {
    let rig = Rig::new().with("[heartbeat]\nevery = '1s'\nmodel = 'sim/small'").started();
    rig.write("USER.md", "The owner keeps bees.");
    rig.model.set_brain(|_| Reply::text("The disk is nearly full."));
    rig.model.script([Reply::text("HEARTBEAT_OK"), Reply::text("All quiet. **HEARTBEAT_OK**")]);
    rig.write("HEARTBEAT.md", "- check the disk");
    let beat = rig.model.request(5);
    assert_eq!((beat.model.as_str(), beat.steps.len()), ("small", 1));
    assert!(!beat.system.contains("bees") && beat.said.contains("Already reported today"));
    rig.expect(OWNER, "nearly full");
    assert_eq!(rig.telegram.sent().len(), 1);
    assert!(rig.cli(&["usage", "--json"]).ok().contains("\"heartbeat\""));
}

#[test]
fn boot_md_runs_once_at_each_start() {
    let rig = Rig::new().started();
    pass(&rig, 0);
    rig.write("BOOT.md", "- ping-boot");
    rig.terminate();
    rig.start();
    rig.expect(OWNER, "pong-boot.");
    pass(&rig, 1);
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn a_job_whose_answer_goes_to_guests_has_nothing_private() {
    let rig = Rig::new().with(&format!("telegram.groups = [{GROUP}]")).started();
    make_guest(&rig, STRANGER);
    rig.write("MEMORY.md", "hush-memory");
    rig.write("USER.md", "hush-user");
    rig.write("notes/agent_main_telegram_group_-4001/list.md", "milk");
    rig.cli(&["ask", "hush-conversation"]).ok();
    for (chat, kind) in [(GROUP, "--message"), (GROUP, "--system-event"), (STRANGER, "--message"), (OWNER, "--message")]
    {
        let (before, answer) = (rig.model.requests().len(), format!("done {kind}"));
        let reads = Reply::call("read", json!({"path": "MEMORY.md"})).and_call("read", json!({"path": "list.md"}));
        rig.model.script([reads, Reply::text(format!("{answer}\nMEDIA:MEMORY.md"))]);
        let id = add(&rig, &["--at", "1s", kind, "Post the list", &format!("--to={chat}")]);
        rig.expect(chat, &answer);
        wait_until(|| !["running", "sending"].contains(&runs(&rig, &id)[0].as_str()));
        let seen = &rig.model.requests()[before + 1].raw;
        assert_eq!((seen.contains("hush-"), seen.contains("milk")), (chat == OWNER, chat == GROUP), "{chat} {kind}");
        assert_eq!(rig.telegram.calls("sendDocument").len(), usize::from(chat == OWNER));
    }
}

#[test]
fn f59_a_delay_counts_from_when_it_was_asked_for() {
    let rig = Rig::new().started();
    let late = |text: &str| rig.telegram.post(OWNER, OWNER, json!({"text": text, "date": seconds_now() - 5 * 3600}));
    late("/remind 10m tea");
    assert!(rig.expect(OWNER, "Reminder: tea").text.contains("Late: this was due"));
    let job = json!({"action": "add", "schedule": {"at": "10m"}, "payload": {"text": "pills"}});
    rig.model.script([Reply::call("cron", job)]);
    late("remind me in 10 minutes");
    assert!(rig.expect(OWNER, "Reminder: pills").text.contains("Late: this was due"));
    late("/remind 6h bins");
    rig.expect(OWNER, "Scheduled: \"bins\"");
    let due = jobs(&rig)[0]["state"]["nextRunAtMs"].as_i64().unwrap() / 1000;
    assert!((3000..=3601).contains(&(due - seconds_now())));
}

#[test]
fn f61_a_change_anywhere_in_a_long_output_is_shown() {
    let rig = Rig::new().started();
    rig.write("page", "empty");
    add(&rig, &["--every", "1s", "--watch", "cat page"]);
    let publish = |text: String| {
        rig.write("draft", text);
        std::fs::rename(rig.workspace().join("draft"), rig.workspace().join("page")).unwrap();
    };
    for (lines, gap) in [(250, "\n"), (4000, " "), (20_000, "\n")] {
        let half = |name: &str| (0..lines).map(|n| format!("{name} item {n:05} is ok{gap}")).collect::<String>();
        let reports = || rig.telegram.showing(OWNER, "From the watcher");
        let report = |price: u32| {
            let before = reports().len();
            publish(format!("{}the price is {price}{gap}{}", half("A"), half("B")));
            wait_for(|| reports().get(before).map(|sent| sent.text.clone()))
        };
        wait_until(|| !reports().is_empty());
        report(100);
        rig.terminate();
        rig.start();
        let report = report(101);
        let shown = if lines < 20_000 { ["price is 100", "price is 101"] } else { ["too much to compare"; 2] };
        assert!(shown.iter().all(|words| report.contains(words)) && report.len() < 1000, "{report}");
    }
}

#[test]
fn a_delay_among_messages_of_different_ages_is_not_guessed() {
    let rig = Rig::new();
    rig.telegram.post(OWNER, OWNER, json!({"text": "good morning", "date": seconds_now() - 5 * 3600}));
    rig.say(OWNER, "remind me in 2 hours");
    let job = json!({"action": "add", "schedule": {"at": "2h"}, "payload": {"text": "pills"}});
    rig.model.script([Reply::call("cron", job), Reply::text("over")]);
    rig.start();
    rig.expect(OWNER, "over");
    assert!(rig.model.last().results[0].contains("sent at different times") && jobs(&rig).is_empty());
}

#[test]
fn a_task_that_the_model_writes_over_is_shown_and_can_be_put_back() {
    let rig = Rig::new().started();
    let id = add(&rig, &["--every", "1h", "--reminder", "12 units"]);
    tool(&rig, OWNER, json!({"action": "update", "jobId": id, "patch": {"payload": {"text": "hello"}}}));
    rig.telegram.press(&rig.expect(OWNER, "Before, it said"), "Undo", OWNER);
    rig.expect(OWNER, "Brought back");
    assert!(jobs(&rig).len() == 1 && jobs(&rig)[0]["payload"].to_string().contains("12 units"));
}

#[test]
fn what_a_job_said_before_it_failed_arrives() {
    let rig = Rig::new().started();
    let warning = Reply::text("The disk is 91% full.").and_call("exec", json!({"command": "true"}));
    rig.model.script([warning, Reply::error(400, "No more.")]);
    add(&rig, &["--at", "0s", "--message", "check"]);
    rig.expect(OWNER, "The disk is 91% full.");
    assert!(details(&rig, &rig.expect(OWNER, "failed:")).contains("No more"));
}
