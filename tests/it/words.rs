//! What peaclaw itself says is plain, and the exact thing is behind Details.

use crate::schedule::{add, jobs, runs, tool};
use crate::support::*;
use crate::tools::assert_has;

#[test]
fn details_outlast_a_restart_and_stay_in_their_chat() {
    let rig = Rig::new().started();
    rig.configure("[agent]\nmax_roundz = 3");
    let notice = rig.expect(OWNER, "My settings file has a mistake");
    assert!(!notice.text.contains("max_roundz"), "{}", notice.text);
    wait_until(|| status(&rig)["unsent"] == 0);
    rig.restart();
    assert!(details(&rig, &notice).contains("max_roundz"));
    assert!(rig.ask(OWNER, "/details").text.contains("max_roundz"));
    rig.telegram.say_in(GROUP, OWNER, &notice.buttons[0].1);
    rig.expect(GROUP, "I no longer have those details.");
}

/// What in a message is for programs: an id, a settings key, JSON, a cron expression, our folder or a traceback.
fn jargon(rig: &Rig, sent: &Sent) -> Vec<String> {
    let labels = sent.buttons.iter().map(|(label, _)| label.as_str());
    let text = [sent.text.as_str()].into_iter().chain(labels).collect::<Vec<_>>().join("\n");
    let state = rig.state_dir().display().to_string();
    let marks =
        ["{\"", "\":", "[\"", "* *", "telegram:", "agent:", "Traceback", "under [", "/approve ID", state.as_str()];
    // A list may end a quoted name with a colon.
    let marks = marks.into_iter().filter(|mark| text.replace("\":\n", "").contains(mark));
    let codes: Vec<_> = sent.buttons.iter().flat_map(|(_, data)| data.split(' ').skip(1)).collect();
    let is_jargon = |word: &&str| {
        let is_id = word.len() >= 6 && codes.contains(word) && word.contains(|c: char| c.is_ascii_digit());
        let is_key = word.contains('_') && !word.starts_with('/');
        is_id
            || is_key
            || [OWNER, STRANGER, GROUP].iter().any(|id| word.contains(&id.abs().to_string()) && word.len() < 6)
    };
    let words = text.split(|c: char| c.is_whitespace() || "(),:\"".contains(c)).map(|word| word.trim_end_matches('.'));
    marks.chain(words.filter(is_jargon)).map(str::to_owned).collect()
}

#[track_caller]
fn assert_all_plain(rig: &Rig, since: i64) {
    let sent = rig.telegram.sent().into_iter().filter(|sent| sent.id > since);
    let faults: Vec<_> =
        sent.map(|sent| (jargon(rig, &sent), sent.text)).filter(|(found, _)| !found.is_empty()).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn every_command_answers_in_plain_words() {
    // The last two act on the machine, and the others are asked for the exact thing.
    const LEFT_OUT: [&str; 8] = ["/whoami", "/pairing", "/logs", "/details", "/config", "/secret", "/restart", "/wifi"];
    let rig = Rig::new().started();
    make_guest(&rig, STRANGER);
    add(&rig, &["--cron", "0 19 * * 2", "--reminder", "Bins", "--to", "2002"]);
    add(&rig, &["--every", "1d", "--message", "Write my brief", "--to", "-4001"]);
    rig.cli(&["approvals", "allow", "shop.example"]).ok();
    let since = rig.ask(OWNER, "ping-a").id;
    let help = rig.ask(OWNER, "/help");
    assert_eq!(help.text.lines().filter(|line| line.starts_with('/')).count(), 8, "{}", help.text);
    assert!(!rig.ask(STRANGER, "/help").text.contains("/usage"));
    rig.telegram.press(&help, "All commands", OWNER);
    let all = rig.expect(OWNER, "Every day").text;
    let commands: Vec<_> =
        all.lines().filter_map(|line| line.split(':').next().filter(|it| it.starts_with('/'))).collect();
    assert!(commands.len() > 40, "{all}");
    for command in commands.iter().filter(|command| !LEFT_OUT.contains(command)) {
        rig.ask(OWNER, command);
    }
    rig.expect(OWNER, "I have checked myself");
    for line in ["/jobs show bins", "/jobs runs bins", "/jobs pause brief", "/jobs delete bins", "/jobs restore bins"] {
        assert!(!rig.ask(OWNER, line).text.contains("no job"), "{line}");
    }
    assert_all_plain(&rig, since);
    rig.say(OWNER, "/whoami");
    let exact = rig.expect(OWNER, "Session: ");
    assert!(!jargon(&rig, &exact).is_empty());
}

#[test]
fn approvals_and_failures_are_in_plain_words() {
    let rig = Rig::new().with("exec.ask = 'on-miss'\ntools.ask = ['write']").started();
    make_guest(&rig, STRANGER);
    let weekly = json!({"schedule": {"expr": "0 19 * * 2"}, "payload": {"text": "Bins"}, "delivery": {"to": "2002"}});
    let forged = json!({"path": "a.txt", "content": "one\nPath: b.txt"});
    let mut questions = Vec::new();
    for (tool, arguments, words) in [
        ("exec", json!({"command": "touch made"}), "change my files.\ntouch made"),
        ("write", forged, "one\n    Path: b.txt"),
        ("web_fetch", json!({"url": "https://shop.example/find?q=red%20shoes"}), "in it: find q red shoes\nI made up"),
        ("web_fetch", json!({"url": "https://shop.example/?q=463820"}), "Careful"),
        ("message", json!({"target": "telegram:2002", "text": "I am late"}), "?\nI am late\nThat is a guest."),
        ("message", json!({"target": "7007", "message": "Hi", "media": "a.txt"}), "Media: a.txt"),
        ("message", json!({"target": "7007", "message": "Hi"}), "I do not know that chat"),
        ("cron", json!({"action": "add", "job": weekly}), "Reminder: Bins\nWhen: every Tuesday at 19:00"),
    ] {
        let over = format!("over {}.", questions.len());
        rig.model.script([Reply::call(tool, arguments), Reply::text(over.clone())]);
        let question = rig.ask(OWNER, "go");
        assert_has(&question.text, words);
        assert_has(&details(&rig, &question), if tool == "exec" { "touch made" } else { ":" });
        rig.telegram.press(&question, "Deny", OWNER);
        rig.expect(OWNER, &over);
        questions.push(question);
    }
    for question in &questions {
        assert_eq!(jargon(&rig, question), [""; 0], "{}", question.text);
    }

    reload(&rig, "exec.ask = 'off'");
    let since = rig.ask(OWNER, "ping-b").id;
    rig.model.script([Reply::status(400, r#"{"trace_id": "f00d"}"#)]);
    let refused = rig.ask(OWNER, "hello");
    add(&rig, &["--at", "0s", "--name", "Price", "--watch", "echo Traceback >&2; exit 3"]);
    let failed = rig.expect(OWNER, "The job \"Price\" failed");
    assert_all_plain(&rig, since);
    assert_has(&details(&rig, &refused), "trace_id");
    assert_has(&details(&rig, &failed), "Traceback");
}

#[test]
fn a_failure_that_may_pass_can_be_tried_again_with_a_press() {
    let rig = Rig::new().started();
    rig.model.script([Reply::error(429, "insufficient_quota"), Reply::text("Here it is.")]);
    rig.telegram.press(&rig.ask(OWNER, "a poem, please"), "Try again", OWNER);
    rig.expect(OWNER, "Here it is.");
    assert_has(&rig.model.last().raw, "a poem, please");
}

#[test]
fn any_schedule_is_said_in_words() {
    let rig = Rig::new().with("timezone = 'Europe/Berlin'").started();
    let said = |options: &[&str]| rig.cli(&[&["cron", "add", "--disable", "--reminder", "x"], options].concat()).ok();
    for (expression, words) in [
        ("0 19 * * 2", "every Tuesday at 19:00"),
        ("30 6 * * MON-FRI", "every weekday at 06:30"),
        ("0 8,20 * * *", "every day at 08:00 and 20:00"),
        ("0 10 * * 6,7", "every Saturday and Sunday at 10:00"),
        ("* * * * *", "every minute"),
        ("@hourly", "every hour"),
        ("15 * * * *", "every hour at 15 minutes past"),
        ("0 */2 * * *", "every 2 hours"),
        ("0 8-20/3 * * *", "every 3 hours from 08:00 to 20:00"),
        ("*/15 9-17 * * 1-5", "every 15 minutes from 09:00 to 17:45, every weekday"),
        ("5,20 * * * *", "every hour at 5 and 20 minutes past"),
        ("*/10 * * * * *", "every 10 seconds"),
        ("0 9 1,15 * *", "on the 1st and the 15th of every month at 09:00"),
        ("0 9 22 3,9 *", "on the 22nd of March and September at 09:00"),
        ("0 9 */2 * *", "on every 2nd day from the 1st to the 31st of every month at 09:00"),
        ("0 9 L * *", "on the last day of every month at 09:00"),
        ("0 9 15W * *", "on the weekday nearest the 15th of every month at 09:00"),
        ("0 9 * * 1#2", "on the 2nd Monday of every month at 09:00"),
        ("0 9 * * 5L", "on the last Friday of every month at 09:00"),
        ("0 9 13 * 5", "on the 13th of every month and every Friday at 09:00"),
        ("0 9 * 12 *", "every day in December at 09:00"),
    ] {
        assert_has(&said(&["--cron", expression]), &format!("\"x\", {words}."));
    }
    assert_has(&said(&["--cron", "0 9 * * *", "--tz", "America/New_York"]), "every day at 09:00 (New York time).");
    assert_has(&said(&["--every", "90m"]), "every 1 hour and 30 minutes.");
    assert_has(&said(&["--at", "tomorrow 9:00"]), "\"x\", tomorrow at 09:00.");
}

#[test]
fn two_dozen_jobs_are_listed_and_found_by_name() {
    let rig = Rig::new().started();
    for number in 1..=23 {
        rig.ask(OWNER, &format!("/remind {number}d feed fish {number}"));
    }
    rig.telegram.say_in(GROUP, STRANGER, "/remind 30d feed");
    rig.expect(GROUP, "Scheduled");
    let first = rig.ask(OWNER, "/jobs");
    assert_eq!((first.buttons.len(), first.buttons[0].0.as_str()), (13, "1. feed fish 1"));
    rig.telegram.press(&first, "12 more", OWNER);
    let second = rig.expect(OWNER, "24. \"feed\"");
    assert!(second.text.contains("Set by ") && second.text.contains("Goes to "), "{}", second.text);
    assert_has(&rig.ask(OWNER, "/jobs delete fish").text, "Several jobs");
    assert_has(&rig.ask(OWNER, "/jobs delete Feed").text, "Deleted the job \"feed\"");
    rig.telegram.say_in(GROUP, STRANGER, "/jobs delete fish 7");
    rig.expect(GROUP, "no job");
    assert_has(&rig.cli(&["cron", "rm", "fish 7"]).ok(), "feed fish 7");
    assert_eq!(jobs(&rig).len(), 22);
    assert_all_plain(&rig, 0);
}

#[test]
fn a_plain_stop_ends_a_turn_and_is_otherwise_a_message() {
    let (rig, gate) = (Rig::new().started(), Gate::new());
    rig.model.script([Reply::text("never").held(&gate), Reply::text("Stop what?")]);
    rig.say(OWNER, "a long story");
    gate.wait_reached();
    assert_eq!(rig.ask(OWNER, "Stop!").text, "Stopped.");
    wait_until(|| status(&rig)["turns_running"] == 0);
    assert_eq!(rig.ask(OWNER, "stop").text, "Stop what?");
}

#[test]
fn an_owner_s_menu_follows_the_skills_and_nobody_else_sees_them() {
    let rig = Rig::new().started();
    let menus = |chat: Value| {
        let calls = rig.telegram.calls("setMyCommands").into_iter();
        let calls = calls.filter(|call| call.params["scope"]["chat_id"] == chat);
        calls.map(|call| call.params["commands"].to_string()).collect::<Vec<_>>()
    };
    rig.ask(OWNER, "/start");
    assert_has(&wait_for(|| menus(json!(OWNER)).pop()), "\"backup\"");
    rig.write("skills/tides/SKILL.md", "---\nname: tide-table\ndescription: Tides\n---\nLook.\n");
    rig.ask(OWNER, "ping-a");
    assert_has(&wait_for(|| menus(json!(OWNER)).get(1).cloned()), "tide_table");
    let everyones = menus(Value::Null).concat();
    assert!(everyones.contains("\"remind\"") && !everyones.contains("tide") && !everyones.contains("\"backup\""));
}

#[test]
fn a_job_s_card_keeps_the_model_s_words_to_itself_behind_details() {
    let rig = Rig::new().started();
    let task = json!({"kind": "agentTurn", "message": "Use web_fetch on the news"});
    tool(
        &rig,
        OWNER,
        json!({"action": "add", "job": {"name": "News", "schedule": {"expr": "0 7 * * *"}, "payload": task}}),
    );
    let card = rig.expect(OWNER, "Scheduled: \"News\"");
    let patch = json!({"payload": {"message": "Use web_search instead"}});
    tool(&rig, OWNER, json!({"action": "update", "jobId": jobs(&rig)[0]["id"], "patch": patch}));
    let changed = rig.expect(OWNER, "What it does has changed.");
    rig.telegram.press(&card, "Try now", OWNER);
    rig.expect(OWNER, "I will try \"News\" now.");
    assert_eq!([jargon(&rig, &card), jargon(&rig, &changed)].concat(), [""; 0]);
    assert_has(&details(&rig, &card), "web_fetch");
    assert_has(&details(&rig, &changed), "Before, it said:\nUse web_fetch");
}

#[test]
fn a_watcher_asks_about_its_site_once_on_its_card_and_does_not_fail_meanwhile() {
    if !installed("curl") {
        return;
    }
    let (rig, site) = (Rig::new().started(), Model::new(Scheme::Http));
    let command = format!("curl -sf --noproxy '' -o /dev/null '{}/v1/models' && echo in stock", site.server.url);
    let watcher = json!({"kind": "watcher", "command": command});
    tool(
        &rig,
        OWNER,
        json!({"action": "add", "job": {"name": "Shoes", "schedule": {"everyMs": 1000}, "payload": watcher}}),
    );
    let card = rig.expect(OWNER, "Scheduled: \"Shoes\"");
    assert_has(&card.text, "needs your yes for this:\nReach 127.0.0.1");
    let id = jobs(&rig)[0]["id"].as_str().unwrap().to_owned();
    wait_until(|| runs(&rig, &id) == ["failed"]);
    std::thread::sleep(std::time::Duration::from_millis(2200));
    assert_eq!((runs(&rig, &id).len(), site.server.connections()), (1, 0));
    assert_eq!(rig.telegram.showing(OWNER, "Shoes").len(), 1);
    rig.telegram.press(&card, "Allow for this job", OWNER);
    rig.expect(OWNER, "I am checking now.");
    assert_has(&rig.expect(OWNER, "From the watcher").text, "in stock");
}

#[test]
fn status_does_not_contradict_itself() {
    let (rig, gate) = (Rig::new().started(), Gate::new());
    rig.model.script([Reply::text("late").held(&gate)]);
    rig.say(OWNER, "a long story");
    gate.wait_reached();
    let said = rig.ask(OWNER, "/status");
    assert!(said.text.contains("1 request being answered") && !said.text.contains("sandbox"), "{}", said.text);
    let exact = details(&rig, &said);
    status(&rig)["sandbox"]["gaps"]
        .as_array()
        .unwrap()
        .iter()
        .for_each(|gap| assert_has(&exact, gap.as_str().unwrap()));
}

#[test]
fn a_name_keeps_its_vowel_signs_and_someone_with_none_is_spoken_of_sensibly() {
    let rig = Rig::new().started();
    for (id, name, answer) in [
        (3, "कुसुम", "कुसुम is now family."),
        (4, "สมศักดิ์", "สมศักดิ์ is now family."),
        (5, "\u{200b}\u{941}", "That person is now family. They give no name"),
    ] {
        rig.telegram.post(id, id, json!({"text": "/start", "from": {"id": id, "is_bot": false, "first_name": name}}));
        let offer = rig.expect(id, "Pairing code").text;
        rig.say(OWNER, &format!("/pairing family {}", offer.rsplit(' ').next().unwrap()));
        rig.expect(OWNER, answer);
    }
    rig.say(OWNER, "/people guest कसम");
    rig.expect(OWNER, "I know nobody called कसम");
}
