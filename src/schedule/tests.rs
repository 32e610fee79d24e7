use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::*;
use crate::types::{Address, Caller, ChannelId, Permit, Place, Rights, Sender, SessionKey, UnixMs};

const MINUTE: Duration = Duration::from_secs(60);

fn berlin() -> TimeZone {
    TimeZone::get("Europe/Berlin").unwrap()
}

fn at(local: &str) -> UnixMs {
    let Some((Schedule::At(at), "")) = phrase::when(local, UnixMs(0), &berlin()) else { panic!("{local}") };
    at
}

fn owner() -> Caller {
    let (session, address) = (SessionKey::new("telegram:direct:7"), Address::new(ChannelId::Telegram, "7"));
    let sender = Sender { id: "7".into(), name: String::new() };
    Caller { session, address, place: Place::Private, sender, rights: Rights::Owner }
}

pub fn reminder(schedule: Schedule) -> Job {
    Job::new(JobId::from_random(0), &owner(), schedule, Payload::Reminder { text: "tea".into(), nag: None })
}

/// Made on Friday 28 March 2025 at noon, two days before the clocks go forward.
fn made(job: Value) -> Result<Job, JobError> {
    Job::from_fields(JobId::from_random(0), &owner(), &JobFields::of(&job)?, at("2025-03-28 12:00"), &berlin())
}

fn daily(payload: Value) -> Job {
    made(json!({"schedule": {"expr": "0 9 * * *"}, "payload": payload})).unwrap()
}

fn run(job: &mut Job, now: UnixMs) -> Firing {
    let Some(Step::Run(firing)) = job.advance(now, &berlin()) else { panic!("nothing ran") };
    firing
}

#[test]
fn f26_times_are_local_and_delays_are_elapsed() {
    let now = at("2025-03-29 12:00");
    for (words, expected) in [
        ("20m tea", "Sat 2025-03-29 12:20"),
        ("in 24 hours tea", "Sun 2025-03-30 13:00"),
        ("tomorrow at 12:00 tea", "Sun 2025-03-30 12:00"),
        ("Tomorrow tea", "Sun 2025-03-30 09:00"),
        ("2:30 tea", "Sun 2025-03-30 03:30"),
        ("at 6 pm tea", "Sat 2025-03-29 18:00"),
        ("12am tea", "Sun 2025-03-30 00:00"),
        ("sat 11:00 tea", "Sat 2025-04-05 11:00"),
        ("on 2025-12-24 18:00 tea", "Wed 2025-12-24 18:00"),
        ("2025-07-01T10:00:00.000Z tea", "Tue 2025-07-01 12:00"),
        ("2025-07-01T10:00-03:30 tea", "Tue 2025-07-01 15:30"),
        ("every day 8:00 tea", "Sun 2025-03-30 08:00"),
        ("every weekday tea", "Mon 2025-03-31 09:00"),
        ("every day at 8 tea", "Sun 2025-03-30 08:00"),
        ("tomorrow at 7 tea", "Sun 2025-03-30 07:00"),
        ("tomorrow 18.30 tea", "Sun 2025-03-30 18:30"),
        ("at 6pm on friday tea", "Fri 2025-04-04 18:00"),
        ("6pm tomorrow tea", "Sun 2025-03-30 18:00"),
        ("18:30 every monday tea", "Mon 2025-03-31 18:30"),
        ("in 1 hour 30 minutes tea", "Sat 2025-03-29 13:30"),
        ("every 2h tea", "Sat 2025-03-29 14:00"),
    ] {
        let (schedule, rest) = phrase::when(words, now, &berlin()).expect(words);
        let first = schedule.after(now, &berlin()).next().unwrap();
        assert_eq!((first.display(&berlin()).as_str(), rest), (expected, "tea"), "{words}");
    }
    for words in ["tomorrow 25:00 x", "friday evening x", "2 days at 9:00 x", "6pm fri x", "every monday and friday x"]
    {
        assert_eq!(phrase::when(words, now, &berlin()), None, "{words}");
    }
    for words in ["", "tea", "9 tea", "25:00 tea", "13pm tea", "2025-02-30 tea", "every", "every é", "127pm", "-1:00"]
    {
        assert_eq!(phrase::when(words, now, &berlin()), None, "{words}");
    }
}

#[test]
fn f5_a_schedule_goes_on_when_the_clock_comes_back_from_a_false_future() {
    let mut job = daily(json!({"text": "tea"}));
    assert!(run(&mut job, at("2036-02-07 12:00")).late);
    run(&mut job, at("2036-02-08 09:00"));
    assert_eq!(job.wake_at(at("2025-03-28 12:05")), Some(at("2025-03-29 09:00")));
    assert!(!run(&mut job, at("2025-03-29 09:00")).late);
    assert_eq!(job.wake_at(at("2025-03-29 09:00")), Some(at("2025-03-30 09:00")));
}

#[test]
fn f5_a_long_outage_and_then_a_stale_clock_repeat_nothing() {
    let mut job = daily(json!({"text": "tea"}));
    assert_eq!(run(&mut job, at("2025-04-28 12:00")).skipped, 30);
    assert_eq!(job.advance(at("2025-03-28 12:05"), &berlin()), None);
    assert_eq!(job.advance(at("2025-04-28 12:10"), &berlin()), None);
    assert_eq!(job.wake_at(at("2025-04-28 12:10")), Some(at("2025-04-29 09:00")));
}

#[test]
fn failures_back_off_are_retried_if_harmless_and_are_seldom_told() {
    let mut job = made(json!({"schedule": {"everyMs": 10_000}, "payload": {"message": "m"}})).unwrap();
    let (mut now, mut pauses, mut told) = (at("2025-03-28 12:01"), Vec::new(), Vec::new());
    for attempt in 1..=12 {
        let receipt = run(&mut job, now).receipt;
        told.extend(job.fail(receipt, "down", true, now).then_some(attempt));
        pauses.push(job.wake_at(now).unwrap().since(now).as_secs());
        now = job.wake_at(now).unwrap();
    }
    assert_eq!((&pauses[..6], &told[..]), (&[30, 60, 300, 900, 3600, 3600][..], &[1, 4, 11][..]));

    for (harmless, next) in [(true, "2025-03-29 09:00:30"), (false, "2025-03-30 09:00")] {
        let (mut job, now) = (daily(json!({"message": "m"})), at("2025-03-29 09:00"));
        let receipt = run(&mut job, now).receipt;
        job.fail(receipt, "down", harmless, now);
        assert_eq!(job.wake_at(now), Some(at(next)));
    }
}

#[test]
fn yesterday_s_button_does_not_end_today_s_reminder_and_history_is_bounded() {
    let mut job = daily(json!({"text": "pills", "repeat": "10m"}));
    let mut previous = 0;
    for day in 1..=30 {
        let now = at(&format!("2025-04-{day:02} 9:00"));
        let first = run(&mut job, now).receipt.run;
        assert!(!job.done(previous));
        previous = run(&mut job, now.plus(10 * MINUTE)).receipt.run;
        assert!(job.done(first));
        assert_eq!(job.advance(now.plus(60 * MINUTE), &berlin()), None);
    }
    assert_eq!(job.state.runs.len(), 20);
}

#[test]
fn a_patch_changes_what_it_names_and_a_new_task_loses_its_permits() {
    let mut job = daily(json!({"command": "curl a", "message": "judge", "on": "output"}));
    job.state.permits.push(Permit::Host { host: "a".into(), port: 443 });
    let mut patch = |patch: Value| {
        job.patch(&JobFields::of(&patch).unwrap(), at("2025-03-28 12:00"), &berlin()).unwrap();
        job.clone()
    };
    let moved = patch(json!({"schedule": {"tz": "Asia/Tokyo"}}));
    assert_eq!((moved.state.next, moved.state.permits.len()), (Some(at("2025-03-29 01:00")), 1));
    let changed = patch(json!({"payload": "{\"command\": \"curl b\"}"}));
    let wake = Some(Prompt { message: "judge".into(), ..Prompt::default() });
    assert_eq!(changed.payload, Payload::Watcher { command: "curl b".into(), changes_only: false, wake });
    assert_eq!((changed.name.as_str(), changed.state.permits.len()), ("curl b", 0));
    assert!(patch(json!({"payload": {"text": "tea"}})).payload.is_reminder());
    let reworded = patch(json!({"payload": {"message": "coffee"}})).payload;
    assert_eq!(reworded, Payload::Reminder { text: "coffee".into(), nag: None });
    assert_eq!(patch(json!({"payload": {"kind": "agentTurn", "message": "brief"}})).payload.kind(), "agentTurn");
    for idle in [json!({"time": "9:00"}), json!({"payload": {"words": "x"}, "delivery": {}})] {
        assert!(job.patch(&JobFields::of(&idle).unwrap(), at("2025-03-28 12:00"), &berlin()).is_err());
    }
}

#[test]
fn a_job_that_cannot_run_is_refused_with_the_reason() {
    for (schedule, reason) in [
        (json!({"at": "2025-03-28T11:00"}), "has passed. It is Fri 2025-03-28 12:00 now"),
        (json!({"at": "2099-01-01T00:00"}), "ten years"),
        (json!({"atMs": u64::MAX}), "ten years"),
        (json!({"at": "soon"}), "such as 20m"),
        (json!({"at": "every 0s"}), "a second"),
        (json!({"everyMs": 0}), "one second"),
        (json!({"expr": "0 0 30 2 *"}), "ten years"),
        (json!({"expr": "daily é"}), "not a cron expression"),
        (json!({"expr": "0 9 * * *", "tz": "Mars/Olympus"}), "no time zone"),
        (json!({"kind": "cron", "at": "5m"}), "`cron` with `expr`"),
    ] {
        let error = made(json!({"schedule": schedule, "payload": {"text": "t"}})).unwrap_err().to_string();
        assert!(error.contains(reason), "{schedule}: {error}");
    }
}

#[test]
fn a_month_s_runs_are_counted() {
    let runs = |expression| {
        Schedule::cron(expression, None, &berlin()).unwrap().runs_a_month(at("2025-05-01 0:00"), &berlin())
    };
    assert_eq!(["30 6 * * *", "0 0 1 1 *", "* * * * *"].map(runs), [30, 0, 43_200]);
}

#[test]
fn f23_a_checklist_needs_a_task_and_the_token_is_never_shown() {
    for empty in ["", "# Title\n\n- [ ]\n* \n", "<!-- - look\n at it -->\n", "```markdown\n# Keep it empty\n```"] {
        assert!(!checklist::has_tasks(empty), "{empty}");
    }
    assert!(checklist::has_tasks("# Title\n<!-- x --> - [ ] disk") && checklist::has_tasks("#general is read"));
    for quiet in
        ["HEARTBEAT_OK", "**HEARTBEAT_OK**!", "All fine. <b>HEARTBEAT_OK</b>.\n", "a: HEARTBEAT_OK\nb: HEARTBEAT_OK"]
    {
        assert_eq!(checklist::alert(quiet), None, "{quiet}");
    }
    for mixed in ["1. Backup: HEARTBEAT_OK\n2. Disk: 97% full", "Disk: 97% full\nHEARTBEAT_OK"] {
        assert!(checklist::alert(mixed).is_some_and(|shown| shown.contains("97%") && !shown.contains("_OK")));
    }
    let long = "The disk is full. ".repeat(20);
    assert_eq!(checklist::alert(&format!("{long}HEARTBEAT_OK")).as_deref(), Some(long.trim()));
    assert_eq!(checklist::alert("Not HEARTBEAT_OK: disk full").as_deref(), Some("Not : disk full"));
}

#[test]
fn an_alert_is_news_again_after_a_day() {
    let (mut job, now) = (daily(json!({"message": "m"})), at("2025-04-01 9:00"));
    let news = [("a", 0), ("b", 30), ("a", 1439), ("a", 1440)]
        .map(|(alert, minutes)| job.note_alert(alert, now.plus(minutes * MINUTE)));
    assert_eq!(news, [true, true, false, true]);
}

#[test]
fn repeats_wait_for_delivery_and_count_from_it() {
    let (mut job, now) = (daily(json!({"text": "pills", "repeat": "10m"})), at("2025-03-29 9:00"));
    let receipt = run(&mut job, now).receipt;
    job.mark(receipt, Status::Sending);
    assert_eq!(job.advance(now.plus(60 * MINUTE), &berlin()), None);
    job.delivered(receipt, now.plus(60 * MINUTE));
    assert_eq!(job.wake_at(now.plus(60 * MINUTE)), Some(now.plus(70 * MINUTE)));
}

#[test]
fn a_snooze_outlasts_the_next_slot() {
    let mut job = daily(json!({"text": "tea"}));
    let first = run(&mut job, at("2025-03-29 9:00")).receipt.run;
    job.snooze(first, at("2025-03-30 11:00"));
    run(&mut job, at("2025-03-30 9:00"));
    assert_eq!(run(&mut job, at("2025-03-30 11:00")).cause, Cause::Again);
}

#[test]
fn a_turn_that_began_on_time_can_still_become_late_or_missed() {
    let (mut job, now) = (daily(json!({"message": "m"})), at("2025-03-29 9:00"));
    job.max_late = Some(30 * MINUTE);
    let receipt = run(&mut job, now).receipt;
    let times = job.deadlines(receipt).unwrap();
    assert_eq!((times.late, times.missed), (Some(now.plus(10 * MINUTE)), Some(now.plus(30 * MINUTE))));
}

#[test]
fn a_chat_without_a_channel_is_on_its_makers_and_me_is_the_makers_own() {
    let here = Address::new(ChannelId::parse("telegram-work").unwrap(), "7");
    let job = json!({"delivery": {"to": "-4"}, "payload": {"tell": "me"}});
    assert_eq!(JobFields::of(&job).unwrap().recipients(&here), Ok(vec![Address::new(here.channel, "-4"), here]));
}
