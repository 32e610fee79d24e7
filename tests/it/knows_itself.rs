//! What the model can find out about peaclaw, and put before an owner.

use crate::support::{MODEL_KEY, OWNER, Rig, STRANGER, json, make_guest, wait_until};
use crate::tools::{Order, assert_has, call, obedient, obey};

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

#[test]
fn the_model_learns_spend_backups_and_commands_and_offers_a_button_whose_outcome_it_hears() {
    let rig = obedient("");
    let gateway = |action: &str, path: &str| call(&rig, "gateway", json!({"action": action, "path": path}));
    let before = gateway("status", "");
    for part in ["Today: 1 call", "## Backups\nOff.", "Hearing voice notes: off", "\n/backup: "] {
        assert_has(&before, part);
    }
    let page = before.split("the manual's page ").nth(1).unwrap().split(".\n").next().unwrap();
    assert_has(&call(&rig, "manual", json!({"page": page})), "backup_passphrase");

    assert_has(&gateway("offer", "/signin openrouter"), " [Sign in to OpenRouter]");
    assert_has(&gateway("offer", "/signin nobody"), "No service of that name");
    assert_has(&gateway("offer", "/backup"), "[Turn on backups]");
    rig.telegram.press(&rig.expect(OWNER, "Backups are off"), "Turn on backups", OWNER);
    rig.expect(OWNER, "That file is my backup");
    let after = Order::by_owner(&rig, "gateway", json!({"action": "status"})).request();
    assert!(after.said.contains("That file is my backup") && after.results[0].contains("On: every 7days"), "{after:?}");
    gateway("offer", "backup");
    assert_eq!(rig.expect(OWNER, "the same as sending").buttons[0].1, "/backup");

    for line in ["/config set exec.elevated true", "/approve always", "/update https://a.example/b", "/nothing", ""] {
        assert_has(&gateway("offer", line), "a command that `status` lists");
    }
}

#[test]
fn a_new_owner_settles_the_time_zone_with_one_press_and_the_model_goes_on() {
    let rig = Rig::new().with_env("TZ", "").with_brain(obey).started();
    assert!(rig.ask(OWNER, "/start").buttons.iter().any(|(label, _)| label.ends_with(" London")));
    call(&rig, "gateway", json!({"action": "ask_for", "path": "timezone"}));
    assert_has(&rig.model.last().system, "Not set, so times are UTC");
    rig.telegram.press(&rig.telegram.showing(OWNER, "What time is it")[1], "Tokyo", OWNER);
    let changed = rig.expect(OWNER, "Changed. The time zone: Tokyo time");
    rig.expect(OWNER, "noted");
    assert_has(&rig.model.last().said, "[Time zone now reads:]\nAsia/Tokyo");
    assert!(rig.ask(OWNER, "/start").buttons.is_empty());

    assert_has(&rig.ask(OWNER, "/config").text, "The time zone: Tokyo time");
    let later = rig.ask(OWNER, "/config set backup.every 2d");
    rig.telegram.press(&changed, "Undo", OWNER);
    rig.expect(OWNER, "no longer my latest change");
    rig.telegram.press(&later, "Undo", OWNER);
    rig.expect(OWNER, "Undone: the time between backups.");
}

#[test]
fn mail_takes_an_address_and_a_password_and_is_then_tried() {
    let rig = obedient("");
    call(&rig, "gateway", json!({"action": "ask_for", "path": "mail Ann@GMail.com"}));
    assert_has(&rig.expect(OWNER, "/secret mail Ann@GMail.com PASSWORD").text, "myaccount.google.com/apppasswords");
    assert_has(&rig.ask(OWNER, "/secret mail ann@hotmail.co.uk words").text, "Microsoft lets no program");
    assert_has(&rig.ask(OWNER, "/secret mail only-a-password").text, "/secret mail YOUR-ADDRESS PASSWORD");
    for (count, (given, kept)) in [
        ("ann@gmail.com abcd efgh ijkl mnop", "ann@gmail.com imap.gmail.com smtp.gmail.com abcd efgh ijkl mnop"),
        ("ann@home.example p.w", "ann@home.example imap.home.example smtp.home.example p.w"),
        ("ann a.example:1993 b.example pw", "ann a.example:1993 b.example pw"),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(
            rig.ask(OWNER, &format!("/secret mail {given}")).text,
            "Kept your mail password. I am trying it now."
        );
        wait_until(|| rig.telegram.showing(OWNER, "noted").len() > count);
        assert_has(&rig.model.last().said, "has just given the key for mail. Try it now");
        assert_has(&std::fs::read_to_string(rig.state_dir().join("overlay.json")).unwrap(), &format!("\"{kept}\""));
    }
    assert!(rig.model.requests().iter().all(|request| !request.raw.contains("efgh")));
}

#[test]
fn a_key_in_an_address_or_in_place_of_a_name_is_not_repeated() {
    const KEY: &str = "k7Qm2xV9pL4tR8wZ3nB6";
    let rig = obedient("");
    for given in [format!("{KEY} openai"), format!("{KEY}=="), format!("ghp_{KEY} for github")] {
        let answer = rig.ask(OWNER, &format!("/secret {given}")).text;
        assert!(answer.starts_with("I have not kept that") && !answer.contains(KEY), "{answer}");
    }
    for (name, url) in [("a", format!("s/{KEY}/mcp")), ("b", format!("mcp?key={KEY}"))] {
        assert_has(&rig.ask(OWNER, &format!("/config set mcp.{name}.url http://127.0.0.1:9/{url}")).text, "Changed.");
    }
    let read = call(&rig, "gateway", json!({"action": "config.get", "path": "mcp.a.url"}));
    assert_has(&read, "mcp.a.url = http://127.0.0.1:9/s/… [address]");
    assert!(rig.model.requests().iter().all(|request| !request.raw.contains(KEY)));
}

#[test]
fn no_other_change_rides_on_the_giving_of_a_key() {
    let raw = json!({"agent.model": "anthropic/default", "budget.daily_usd": "unlimited"});
    let refusal = call(&obedient(""), "gateway", json!({"action": "config.patch", "raw": raw}));
    assert_has(&refusal, "propose the model alone");
}
