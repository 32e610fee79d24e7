//! Which chats share a conversation, and what becomes of old ones.

use std::fs;

use crate::support::*;

const CHAT: &str = "telegram:direct:1001";

fn export(rig: &Rig, key: &str) -> Vec<Value> {
    let lines = rig.cli(&["sessions", "export", key]).ok();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn store_bytes(rig: &Rig) -> u64 {
    fs::metadata(rig.state_dir().join("store-v1.redb")).unwrap().len()
}

/// A terminal conversation of 100 KB, which is then left behind.
fn fill(rig: &Rig, tag: &str) {
    rig.cli_with_input(&["ask"], &format!("{tag} {}", "words ".repeat(17_000))).ok();
    rig.cli(&["ask", "/new"]).ok();
}

fn roomy() -> Rig {
    Rig::new().with("[agent]\ncontext_tokens = 200000")
}

#[test]
fn f03_the_store_stays_bounded_and_keeps_every_live_window() {
    let rig = roomy().with("[session]\nmax_mb = 1").started();
    rig.ask(OWNER, "the oldest of all");
    (0..70).for_each(|round| fill(&rig, &format!("round-{round}.")));
    let kept = || export(&rig, "main").iter().map(|line| line["text"].to_string()).collect::<String>();
    wait_until(|| kept().len() < 1 << 20);
    assert!(kept().contains("round-69.") && kept().contains("round-65.") && !kept().contains("round-50."));
    assert_eq!(export(&rig, "main")[0]["role"], "user");
    assert!(store_bytes(&rig) < 6 << 20, "{}", store_bytes(&rig));
    rig.ask(OWNER, "and now");
    assert!(rig.model.last().raw.contains("the oldest of all"));
}

#[test]
fn old_messages_go_by_age_once_the_model_no_longer_sees_them() {
    let rig = Rig::new().started();
    for text in ["left behind", "/new", "still in sight"] {
        rig.ask(OWNER, text);
    }
    rig.terminate();
    rig.configure("[session]\nkeep_for = '1ms'");
    rig.start();
    assert_eq!(export(&rig, CHAT).len(), 5, "nothing is swept while idle");
    rig.ask(OWNER, "ping-a");
    wait_until(|| export(&rig, CHAT)[0]["number"] == 3);
    rig.ask(OWNER, "ping-b");
    assert!(rig.model.last().raw.contains("still in sight"));
}

#[test]
fn an_export_has_every_message_once_and_a_deletion_gives_the_room_back() {
    // Each round would bring back the one before.
    let rig = roomy().with("memory.recall = false").started();
    (0..40).for_each(|round| fill(&rig, &format!("round-{round}.")));
    rig.model.script([Reply::call("read", json!({"path": "SOUL.md"})), Reply::text("a\u{202e}\u{85}b")]);
    rig.cli(&["ask", "last words"]).ok();
    let lines = export(&rig, "main");
    assert!(lines.len() == 124 && lines.iter().enumerate().all(|(number, line)| line["number"] == number));
    assert_eq!(lines[121]["calls"][0]["id"], lines[122]["call_id"]);
    assert_eq!(lines[123]["text"], "a\u{202e}\u{85}b");

    let before = store_bytes(&rig);
    rig.cli(&["sessions", "delete", "main"]).ok();
    assert!(store_bytes(&rig) < before / 3, "{before} {}", store_bytes(&rig));
    for verb in ["export", "delete"] {
        assert!(rig.cli(&["sessions", verb, "main"]).stderr.contains("There is no conversation"));
    }
    rig.cli(&["ask", "again"]).ok();
    assert_eq!(rig.model.last().steps.len(), 1);
}

#[test]
fn deleted_text_leaves_the_search_and_its_index() {
    let rig = Rig::new();
    rig.cli(&["ask", "the quokka is called Bruno"]).ok();
    let indexes = || fs::read_dir(rig.state_dir().join("memory-index")).unwrap().count();
    assert!(rig.cli(&["memory", "search", "quokka"]).ok().contains("Bruno"));
    let before = indexes();
    rig.cli(&["sessions", "delete", "main"]).ok();
    assert_eq!(indexes(), before - 1);
    rig.cli(&["ask", "something else"]).ok();
    assert!(!rig.cli(&["memory", "search", "quokka"]).ok().contains("Bruno"));
}

#[test]
fn a_session_at_work_is_not_deleted() {
    let (rig, gate) = (Rig::new().started(), Gate::new());
    rig.ask(OWNER, "ping-a");
    rig.model.script([Reply::text("late").held(&gate)]);
    rig.say(OWNER, "slowly");
    gate.wait_reached();
    assert!(rig.cli(&["sessions", "delete", CHAT]).stderr.contains("at work"));
    gate.open();
    rig.expect(OWNER, "late");
    assert_eq!(export(&rig, CHAT).len(), 4);
}

#[test]
fn owners_share_what_the_scope_says_and_a_linked_guest_never_does() {
    for scope in ["main", "per-peer"] {
        let links = "identity_links.anna = ['telegram:1001', 'telegram:2002', 'terminal']";
        let rig = Rig::new().with(&format!("[session]\ndm_scope = '{scope}'\n{links}")).started();
        make_guest(&rig, STRANGER);
        rig.ask(STRANGER, "guest-talk");
        rig.cli(&["ask", "private-talk"]).ok();
        rig.ask(OWNER, "hello");
        assert!(rig.model.last().raw.contains("private-talk") && !rig.model.last().raw.contains("guest-talk"));
        rig.ask(STRANGER, "hello");
        assert!(rig.model.last().raw.contains("guest-talk") && !rig.model.last().raw.contains("private-talk"));
    }
}

#[test]
fn an_idle_reset_waits_for_no_notes_and_they_are_saved_once_the_model_can() {
    let rig = Rig::new().with_clerk(|_| Reply::error(400, "not today")).started();
    rig.ask(OWNER, "my locker is 4711");
    reload(&rig, "[session]\nreset_idle = '1ms'");
    rig.model.script([Reply::text("afresh")]);
    assert!(rig.ask(OWNER, "hello again").text.contains("new conversation"));
    rig.expect(OWNER, "afresh");
    wait_until(|| rig.log().contains("could not see to the notes"));
    assert!(rig.model.chores()[0].raw.contains("4711") && !rig.model.last().raw.contains("4711"));

    rig.model.set_clerk(|_| Reply::text("- The locker is 4711."));
    rig.say(OWNER, "/tidy");
    wait_until(|| crate::housekeeping::notes_in(&rig, "").contains("The locker is 4711."));
}

#[test]
fn a_daily_reset_comes_once_and_saves_notes() {
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    let rig = Rig::new();
    rig.cli(&["ask", "my locker is 4711"]).ok();
    let dawn = now() + 1;
    wait_until(|| now() >= dawn);
    rig.cli(&["ask", "later than dawn"]).ok();
    // A zone in which that second was four o'clock.
    let behind = (dawn - 4 * 3600) % 86_400;
    let zone = format!("<ZZZ>{}:{:02}:{:02}", behind / 3600, behind / 60 % 60, behind % 60);
    let rig = rig.with_env("TZ", &zone).with("[session]\nreset_at_hour = 4");
    rig.model.set_clerk(|_| Reply::text("- The locker is 4711."));
    rig.cli(&["ask", "good morning"]).ok();
    rig.cli(&["ask", "and again"]).ok();
    let raw = rig.model.last().raw;
    assert!(raw.contains("good morning") && !raw.contains("4711"));
    let note = fs::read_dir(rig.workspace().join("memory")).unwrap().next().unwrap().unwrap();
    assert!(fs::read_to_string(note.path()).unwrap().contains("The locker is 4711."));
}

#[test]
fn a_new_thread_can_begin_with_its_parents_conversation_and_then_goes_its_own_way() {
    let rig = Rig::new().started();
    let in_thread = |thread: i64, tag: &str| {
        let fields = json!({"text": format!("ping-{tag}"), "message_thread_id": thread, "is_topic_message": true});
        rig.telegram.post(OWNER, OWNER, fields);
        rig.expect(OWNER, &format!("pong-{tag}."));
        rig.model.last().raw
    };
    rig.ask(OWNER, "early-talk");
    assert!(!in_thread(5, "a").contains("early-talk"));
    reload(&rig, "[session]\nfork_threads = true");
    assert!(in_thread(6, "b").contains("early-talk"));
    rig.ask(OWNER, "later-talk");
    assert!(!rig.model.last().raw.contains("ping-b"));
    let raw = in_thread(6, "c");
    assert!(raw.matches("early-talk").count() == 1 && !raw.contains("later-talk"));
}

#[test]
fn a_former_owner_gets_another_session() {
    let rig = Rig::new().started();
    rig.ask(OWNER, "private-talk");
    reload(&rig, "[telegram]\nallow_from = [7]");
    rig.expect(OWNER, "no longer my owner");
    make_guest(&rig, OWNER);
    assert!(rig.ask(OWNER, "/whoami").text.ends_with("agent:main:telegram:direct:1001:guest"));
}
