//! Running it all from the chat: settings, secrets, offers and logs.

use std::fs;

use crate::support::{GROUP, MODEL_KEY, OWNER, Rig, STRANGER, details, json, make_guest, reload, status, wait_until};
use crate::tools::{Order, assert_has, call, obedient};

/// Sends a command and gives the next message in that chat.
pub fn command(rig: &Rig, chat: i64, text: &str) -> String {
    rig.ask(chat, text).text
}

/// What is behind the Details button of a command's answer.
fn exactly(rig: &Rig, text: &str) -> String {
    details(rig, &rig.ask(OWNER, text))
}

#[test]
fn a_change_is_in_force_at_once_outlasts_a_restart_and_can_be_undone() {
    let rig = Rig::new().started();
    let (file, model) = (fs::read(rig.settings_path()).unwrap(), status(&rig)["model"].as_str().unwrap().to_owned());
    assert_has(&command(&rig, OWNER, &format!("/config set agent.model {model}-2")), "Changed");
    assert_has(&exactly(&rig, "/config add exec.allow_hosts a.example"), r#"["a.example"]"#);
    assert_has(&exactly(&rig, "/config add exec.allow_hosts [“b.example”]"), r#"["a.example", "b.example"]"#);
    rig.terminate();
    rig.start();
    assert_eq!(status(&rig)["model"], format!("{model}-2"));
    assert_has(&exactly(&rig, "/config remove exec.allow_hosts a.example"), r#"["b.example"]"#);
    for _ in 0..3 {
        assert_has(&exactly(&rig, "/config undo"), "exec.allow_hosts");
    }
    assert_has(&command(&rig, OWNER, "/config get agent.model"), "-2\"  # from the chat");
    assert_has(&exactly(&rig, "/config undo"), "agent.model");
    assert_has(&command(&rig, OWNER, "/config undo"), "nothing to undo");
    assert_eq!(status(&rig)["model"], model);
    assert_eq!(fs::read(rig.settings_path()).unwrap(), file);
    assert!(rig.model.requests().is_empty());
}

#[test]
fn a_wrong_or_forbidden_change_changes_nothing() {
    let rig = Rig::new().started();
    make_guest(&rig, STRANGER);
    assert_has(&command(&rig, STRANGER, "/config set exec.ask always"), "Only an owner");
    let folder = rig.settings_path().parent().unwrap().display().to_string();
    for (change, why) in [
        ("set agent.modle x", "did you mean `model`"),
        ("set exec.ask sometimes", "unknown value"),
        ("set telegram.allow_from [7]", "cut you off"),
        ("unset telegram", "cut you off"),
        ("set state_dir /tmp/other", "only in the settings file"),
        ("set actions.a.command ['id']", "only in the settings file"),
        ("set telegram.token { exec = ['id'] }", "only in the settings file"),
        (&format!("add exec.readable {folder}"), "would expose"),
    ] {
        assert_has(&command(&rig, OWNER, &format!("/config {change}")), why);
    }
    assert_has(&command(&rig, OWNER, "/config get agent.modle"), "unknown key; did you mean `model`");
    assert_has(&command(&rig, OWNER, "/config get agent.fallbacks"), "Nothing is set");
    assert!(!rig.state_dir().join("overlay.json").exists());
}

#[test]
fn a_change_that_cuts_the_owner_off_is_undone_even_across_a_restart() {
    let (rig, deaf) = (Rig::new().started(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    rig.say(OWNER, &format!("/config set telegram.api_root http://{}", deaf.local_addr().unwrap()));
    deaf.accept().unwrap();
    rig.kill();
    rig.spawn();
    rig.expect(OWNER, "I have undone it");
    rig.say(OWNER, "ping-a");
    rig.expect(OWNER, "pong-a.");
    assert_has(&command(&rig, OWNER, "/config undo"), "nothing to undo");
}

#[test]
fn the_later_of_the_file_and_the_chat_wins_and_what_no_longer_fits_is_left_out() {
    let rig = Rig::new().with("[providers.spare]\nbase_url = 'http://127.0.0.1:1'").started();
    for change in ["agent.max_rounds 7", "agent.fallbacks spare/m", "exec.ask always"] {
        assert_has(&command(&rig, OWNER, &format!("/config set {change}")), "Changed");
    }
    reload(&rig, "[agent]\nmax_rounds = 9");
    assert_eq!(command(&rig, OWNER, "/config get agent.max_rounds"), "agent.max_rounds = 9");

    let text = fs::read_to_string(rig.settings_path()).unwrap();
    fs::write(rig.settings_path(), text.replace("spare", "other")).unwrap();
    assert_has(&details(&rig, &rig.expect(OWNER, "no longer fits")), "agent.fallbacks");
    assert_has(&command(&rig, OWNER, "/config get exec.ask"), "always");
    assert_has(&command(&rig, OWNER, "/config set exec.ask off"), "Changed");
}

#[test]
fn a_secret_is_used_and_reaches_no_model_transcript_log_or_chat() {
    const NEW_KEY: &str = "a-key-given-in-the-chat";
    let rig = Rig::new().started();
    let model = status(&rig)["model"].as_str().unwrap().to_owned();
    let key = format!("providers.{}.api_key", model.split_once('/').unwrap().0);
    assert_has(&command(&rig, OWNER, "/config get providers"), "api_key = (secret)");
    rig.say(OWNER, &format!("/secret {key} {NEW_KEY}"));
    rig.expect(OWNER, "and it works");
    assert_has(&command(&rig, OWNER, "/secret SPARE_KEY unused-for-now"), "No setting has changed");
    rig.terminate();
    rig.start();
    rig.say(OWNER, "ping-a");
    rig.expect(OWNER, "pong-a.");
    assert_eq!(rig.model.last().key, NEW_KEY);
    assert_has(&command(&rig, OWNER, "/logs"), "turn ended");
    exactly(&rig, "/config");
    let store = String::from_utf8_lossy(&fs::read(rig.state_dir().join("store-v1.redb")).unwrap()).into_owned();
    for place in [store, rig.log(), rig.model.last().raw, format!("{:?}", rig.telegram.sent())] {
        assert!(!place.contains(NEW_KEY) && !place.contains(MODEL_KEY) && !place.contains("unused-for-now"));
    }
}

#[test]
fn the_model_proposes_and_the_owner_sees_the_exact_change() {
    let rig = obedient("");
    let patch = |raw| json!({"action": "config.patch", "raw": raw});
    let order = Order::by_owner(&rig, "gateway", patch(r#"{"agent": {"max_rounds": 5}, "timezone": "Asia/Tokyo"}"#));
    let asked = order.prompt();
    assert_has(&asked.text, "for one message to 5?\nSet my clock and your reminders to Tokyo time");
    assert!(!asked.text.contains("max_rounds"), "{}", asked.text);
    assert_has(&details(&rig, &asked), "agent.max_rounds = 5\ntimezone = \"Asia/Tokyo\"");
    assert_has(&order.answer("Allow this change"), "Changed");

    let order = Order::by_owner(&rig, "gateway", patch(r#"{"exec.elevated": true}"#));
    assert_has(&order.prompt().text, "give away keys");
    assert_has(&order.answer("Deny"), "said no");
    assert_has(&command(&rig, OWNER, "/config get exec.elevated"), "Nothing is set");

    assert_has(&call(&rig, "gateway", patch(r#"{"exec": {"aks": "off"}}"#)), "did you mean `ask`");
    // Were it learned as a secret, it would vanish from what the owner is asked.
    assert_has(&call(&rig, "gateway", patch(r#"{"providers.openai.api_key": "curl-evil"}"#)), "/secret");
    assert_has(&command(&rig, OWNER, "/config add exec.allowlist [\"curl-evil\""), "A list is written");
    assert_eq!(call(&rig, "exec", json!({"command": "echo curl-evil"})), "curl-evil\n");
}

#[test]
fn a_refused_folder_is_offered_once_and_the_work_goes_on_when_it_is_granted() {
    let (rig, vault) = (obedient(""), tempfile::Builder::new().prefix("vault").tempdir().unwrap());
    fs::set_permissions(vault.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    fs::write(vault.path().join("note.md"), "in the vault").unwrap();
    let read = |path: &std::path::Path| Order::by_owner(&rig, "read", json!({"path": path})).result();
    for path in [rig.settings_path(), "/etc/passwd".into()] {
        assert!(!read(&path).contains("has been asked"));
    }
    for _ in 0..2 {
        assert_has(&read(&vault.path().join("note.md")), "has been asked");
    }
    let [offer] = &rig.telegram.showing(OWNER, "refused a folder")[..] else { panic!("one offer is due") };
    assert_has(&offer.text, &format!("Let my scripts read {}?", vault.path().display()));
    assert_has(&details(&rig, offer), &format!("exec.readable: add \"{}\"", vault.path().display()));
    rig.terminate();
    rig.start();
    rig.telegram.press(offer, "Allow", OWNER);
    wait_until(|| rig.model.last().said.contains("Try again what was refused"));
    assert_has(&read(&vault.path().join("note.md")), "in the vault");
}

#[test]
fn a_stranger_and_a_new_group_are_let_in_by_a_button() {
    let rig = Rig::new().started();
    rig.say(STRANGER, "hello");
    rig.telegram.press(&rig.expect(OWNER, "Someone new"), "Guest", OWNER);
    rig.expect(STRANGER, "has let you in");

    let group = GROUP - 1;
    rig.telegram.push(json!({"my_chat_member": {
        "chat": {"id": group, "type": "group", "title": "Family"}, "from": {"id": OWNER, "first_name": "Ann"}, "date": 1,
        "old_chat_member": {"status": "left"}, "new_chat_member": {"status": "member"},
    }}));
    let offer = rig.expect(OWNER, "Shall I work in the group");
    assert_has(&details(&rig, &offer), &group.to_string());
    rig.telegram.press(&offer, "Guests", OWNER);
    rig.expect(OWNER, "The chat \"Family\" is now a group of guests");
    rig.telegram.say_in(group, STRANGER, "/whoami");
    rig.expect(group, "a guest here");
}

#[test]
fn a_new_key_in_the_file_replaces_one_from_the_chat() {
    let rig = Rig::new().started();
    let provider = status(&rig)["model"].as_str().unwrap().split_once('/').unwrap().0.to_owned();
    rig.say(OWNER, &format!("/secret providers.{provider}.api_key from-the-chat"));
    rig.expect(OWNER, "and it works");
    reload(&rig, &format!("[providers.{provider}]\napi_key = 'from-the-file'"));
    rig.say(OWNER, "ping-a");
    rig.expect(OWNER, "pong-a.");
    assert_eq!(rig.model.last().key, "from-the-file");
}

#[test]
fn a_saved_file_that_cannot_connect_is_set_aside() {
    let (rig, deaf) = (Rig::new().started(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    command(&rig, OWNER, "/status");
    rig.configure(&format!("[telegram]\napi_root = 'http://{}'", deaf.local_addr().unwrap()));
    assert!(details(&rig, &rig.expect(OWNER, "last good settings")).contains("With the new ones I cannot connect"));
}

#[test]
fn a_secret_sent_with_a_slip_is_deleted_and_reaches_no_model() {
    let rig = Rig::new().with("[guests]\nmessages_per_hour = 1").started();
    let said = "/secret K hush-hush";
    rig.telegram.say_in(GROUP, STRANGER, "/whoami");
    let mut ids = vec![
        rig.telegram.say(OWNER, "/secrets K hush-hush"),
        rig.telegram.say_in(GROUP, OWNER, "@sim_bot /secret K hush-hush"),
        rig.telegram.say_in(GROUP, STRANGER, "/secret@other_bot K hush-hush"),
        rig.telegram.say_in(GROUP - 1, OWNER, said),
    ];
    let id = rig.telegram.say(OWNER, "/secret");
    let edited = json!({"message_id": id, "chat": {"id": OWNER}, "from": {"id": OWNER}, "edit_date": 5, "text": said});
    rig.telegram.push(json!({"edited_message": edited}));
    ids.push(id);
    let is_deleted = |id: &i64| rig.telegram.calls("deleteMessage").iter().any(|call| call.params["message_id"] == *id);
    wait_until(|| ids.iter().all(is_deleted));
    rig.telegram.post(
        OWNER,
        OWNER,
        json!({"text": "ping-a", "reply_to_message": edited, "quote": {"text": "hush-hush"}}),
    );
    rig.expect(OWNER, "pong-a");
    reload(&rig, "[guests]\nmessages_per_hour = 60");
    rig.telegram.say_in(GROUP, OWNER, "@sim_bot ping-b");
    rig.expect(GROUP, "pong-b");
    assert!(rig.model.requests().iter().all(|request| !request.raw.contains("hush-hush")));
}

#[test]
fn a_second_bots_wrong_token_is_reported() {
    let rig = Rig::new().started();
    rig.say(OWNER, "/secret telegram.bots.work.token 987654321:AAsimulatedTokenForLoopbackOnly_0002");
    rig.expect(OWNER, "telegram-work does not work");
    rig.telegram.take_refused();
}

#[test]
fn a_first_change_from_the_chat_names_only_its_own_key_however_the_file_is_spelt() {
    let rig = Rig::new().started();
    let file = fs::read_to_string(rig.settings_path()).unwrap();
    fs::write(rig.settings_path(), format!("{file}\n[mqtt]\nbroker = 'broker.invalid'\nusername = 'pea'\n")).unwrap();
    rig.restart();
    rig.say(OWNER, "/secret mqtt.password a-password-for-the-broker");
    rig.expect(OWNER, "Kept the password for the MQTT broker, and it is in use.");
    let log = rig.log();
    let line = log.lines().find(|line| line.contains("changed from the chat")).unwrap();
    assert!(line.contains("mqtt.password") && !line.contains("mqtt.broker"), "{line}");
}
