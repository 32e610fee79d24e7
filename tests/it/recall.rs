//! What rides on a message unasked, whose conversations are found, and questions about dates or several facts.

use std::fs;

use crate::memory::{index_files, paths, search, tool, turn};
use crate::support::*;

const SAM: i64 = 1002;

fn two_owners() -> Rig {
    Rig::new().with(&format!("telegram.allow_from = [{OWNER}, {SAM}]"))
}

fn recalled(rig: &Rig, chat: i64, text: &str) -> String {
    turn(rig, chat, text, []);
    rig.model.last().recalled
}

fn in_group(rig: &Rig, sender: i64, text: &str) {
    let done = format!("turn {} done", rig.model.requests().len());
    rig.model.script([Reply::text(&done)]);
    rig.telegram.say_in(GROUP, sender, &format!("@{BOT_NAME} {text}"));
    rig.expect(GROUP, &done);
}

fn get(rig: &Rig, chat: i64, path: &str) -> String {
    tool(rig, chat, "memory_get", json!({"path": path}))
}

#[test]
fn a_strong_passage_rides_on_the_message_once_with_its_date_and_source() {
    let rig = Rig::new().started();
    rig.write("MEMORY.md", "The boiler was fitted by Hartley.");
    rig.write("memory/2025-03-04.md", "The boiler code is 9911.");
    turn(&rig, OWNER, "My locker number is 4417, and my pets are two geese. Thanks, that was great!", []);
    assert_eq!(recalled(&rig, OWNER, "Which locker is mine?"), "", "it is in the window");
    rig.ask(OWNER, "/new");
    for small_talk in ["Thanks, that was great!", "Geese!", "Do you have pets?", "What is the capital of Peru?"] {
        assert_eq!(recalled(&rig, OWNER, small_talk), "", "{small_talk}");
    }

    let calls = rig.model.requests().len();
    let found = recalled(&rig, OWNER, "What's my locker number?");
    assert!(found.contains("in this chat, conversation/0)\nUser: My locker number is 4417"), "{found}");
    assert_eq!(rig.model.requests().len(), calls + 1);
    assert_eq!(recalled(&rig, OWNER, "What is the locker number?"), "");
    // `MEMORY.md` is in the prompt.
    let found = recalled(&rig, OWNER, "And the boiler?");
    assert_eq!(found, "(Tue 2025-03-04, memory/2025-03-04.md)\nThe boiler code is 9911.\n");
    assert!(!rig.state_dir().join("memory-index").exists(), "so little is not worth a write");

    // The request only grows at its end, and the copy is not the person's words.
    let before = rig.model.last().body["messages"].as_array().unwrap().clone();
    assert!(rig.terminate().success());
    rig.start();
    turn(&rig, OWNER, "ok", []);
    assert!(rig.model.last().body["messages"].as_array().unwrap().starts_with(&before));
    let shown = rig.cli(&["sessions", "export", &format!("telegram:direct:{OWNER}")]).ok();
    let copies: Vec<Value> = shown.lines().filter(|it| it.contains("9911")).flat_map(serde_json::from_str).collect();
    assert!(copies.len() == 1 && copies[0]["role"] == "context", "{copies:?}");
    rig.ask(OWNER, "/compact");
    assert!(!rig.model.last().raw.contains("9911"));
    assert_eq!(search(&rig, OWNER, "boiler code").matches("9911").count(), 1);
}

#[test]
fn recall_keeps_to_its_allowance_and_can_be_turned_off() {
    let rig = Rig::new().started();
    for day in 1..=28 {
        let filler = format!("Line {day} about other matters.\n").repeat(30);
        rig.write(&format!("memory/2025-02-{day:02}.md"), format!("{filler}The quince jam of batch {day} set well.\n"));
    }
    rig.write("memory/parts.md", (0..2000).map(|number| format!("p{number} ")).collect::<String>());
    let found = recalled(&rig, OWNER, "Did the quince jam set?");
    assert!((2000..=3500).contains(&found.len()) && found.starts_with("(Fri 2025-02-28"), "{found}");
    assert!(found.contains("…\nThe quince jam of batch 28 set well."), "{found}");

    // That much was written, and the next turns write no more.
    let before = index_files(&rig);
    assert!(!before.is_empty());
    rig.write("memory/new.md", "The marmalade burnt.");
    assert!(recalled(&rig, OWNER, "What about the marmalade?").contains("burnt"));
    assert_eq!(index_files(&rig), before);

    for (off, on) in
        [("memory.recall = false", "memory.recall = true"), ("tools.deny = ['memory_search']", "tools.deny = []")]
    {
        reload(&rig, off);
        rig.ask(OWNER, "/new");
        assert_eq!(recalled(&rig, OWNER, "What about the marmalade?"), "", "{off}");
        reload(&rig, on);
    }
}

#[test]
fn a_person_finds_the_groups_they_wrote_in_and_a_group_finds_nothing_private() {
    let rig = two_owners().started();
    rig.write("memory/secret.md", "The ferry tickets are a surprise.");
    turn(&rig, OWNER, "The ferry cost a fortune.", []);
    rig.telegram.say_in(GROUP, SAM, "The ferry leaves at nine.");
    in_group(&rig, STRANGER, "When does the ferry leave, and what did the tickets cost?");
    assert_eq!(rig.model.last().recalled, "");

    // Sam wrote there, if not to the bot. The owner has not.
    let page = format!("conversation/telegram:group:{GROUP}/0");
    let found = recalled(&rig, SAM, "When does the ferry leave?");
    assert!(found.contains("leaves at nine") && found.contains(&page) && !found.contains("fortune"), "{found}");
    assert!(!search(&rig, OWNER, "ferry leaves").contains("nine"));
    assert!(get(&rig, OWNER, &page).starts_with("Cannot read"));
    assert!(!get(&rig, OWNER, "conversation").contains("group"));
    assert!(get(&rig, OWNER, &format!("conversation/telegram:direct:{SAM}/0")).starts_with("Cannot read"));

    for number in 0..16 {
        in_group(&rig, OWNER, &format!("Item {number}"));
    }
    let last = page.replace("/0", "/1");
    assert!(get(&rig, OWNER, "conversation").contains(&last));
    assert!(get(&rig, OWNER, &last).ends_with(&format!("[Earlier: {page}]")));
    let first = get(&rig, OWNER, &page);
    assert!(first.contains("leaves at nine") && first.ends_with(&format!("[Later: {last}]")), "{first}");
    let found = search(&rig, GROUP, "ferry");
    assert!(found.contains("nine") && !found.contains("fortune") && !found.contains("surprise"), "{found}");
}

#[test]
fn a_group_is_found_only_up_to_when_someone_may_have_left_it() {
    let rig = Rig::new().started();
    make_guest(&rig, STRANGER);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    for (days_ago, sender, place) in
        [(40, OWNER, "weir"), (40, STRANGER, "weir"), (38, SAM, "abbey"), (0, SAM, "quarry")]
    {
        let (text, done) = (format!("@{BOT_NAME} The picnic is at the {place}."), format!("{days_ago} {sender} done"));
        rig.model.script([Reply::text(&done)]);
        rig.telegram.post(GROUP, sender, json!({"text": text, "date": now - days_ago * 86_400}));
        rig.expect(GROUP, &done);
    }
    for (chat, seen) in [(STRANGER, [true, false, false]), (OWNER, [true, true, false])] {
        for found in [search(&rig, chat, "picnic"), get(&rig, chat, &format!("conversation/telegram:group:{GROUP}/0"))]
        {
            assert_eq!(["weir", "abbey", "quarry"].map(|place| found.contains(place)), seen, "{found}");
        }
    }
}

#[test]
fn what_is_forgotten_goes_from_the_chats_that_it_was_recalled_into() {
    let rig = two_owners().started();
    in_group(&rig, SAM, "Hello");
    in_group(&rig, OWNER, "The gate code is Zanzibar77.");
    assert!(recalled(&rig, SAM, "What is the gate code?").contains("Zanzibar77"));
    let forget = Reply::call("forget", json!({"phrases": ["zanzibar77"]}));
    rig.model.script([forget, Reply::text("Press it.")]);
    let question = rig.ask(OWNER, "forget that");
    rig.expect(OWNER, "Press it.");
    rig.telegram.press(&question, "Forget it", OWNER);
    rig.expect(OWNER, "Forgotten");
    turn(&rig, SAM, "What is the gate code?", []);
    assert!(!rig.model.last().raw.contains("Zanzibar77"));
}

#[test]
fn what_was_done_and_said_is_found_from_the_same_persons_other_chats() {
    let rig = Rig::new().started();
    turn(&rig, OWNER, "Do it", [Reply::exec("echo descale the kettle")]);
    rig.model.script([Reply::text("Noted.")]);
    rig.cli(&["ask", "The shed key is under the gnome."]).ok();
    assert!(recalled(&rig, OWNER, "Where is the shed key?").contains("gnome"));
    assert!(rig.cli(&["memory", "search", "kettle"]).ok().contains("Called exec: echo descale the kettle"));

    let job = json!({"action": "add", "schedule": {"at": "1h"}, "payload": {"message": "Check the tides"}});
    turn(&rig, OWNER, "Later", [Reply::call("cron", job)]);
    rig.model.script([Reply::text("High water is at six.")]);
    rig.telegram.press(&rig.expect(OWNER, "Scheduled"), "Try", OWNER);
    rig.expect(OWNER, "High water");
    let found = search(&rig, OWNER, "high water");
    assert!(found.contains("in a scheduled job") && found.contains("Scheduled: "), "{found}");

    // With a second owner the terminal is nobody's, until the settings say whose.
    reload(&rig, &format!("telegram.allow_from = [{OWNER}, {SAM}]"));
    assert!(paths(&rig, "kettle").is_empty());
    reload(&rig, &format!("session.identity_links.anna = ['terminal', 'telegram:{OWNER}']"));
    assert_eq!(paths(&rig, "kettle"), [format!("conversation/telegram:direct:{OWNER}/0")]);
    assert!(search(&rig, SAM, "kettle gnome water").starts_with("Nothing found"));
}

#[test]
fn a_conversation_that_owners_share_finds_none_of_theirs() {
    let rig = two_owners().with("session.dm_scope = 'main'").started();
    in_group(&rig, OWNER, "The present for Sam is a kayak.");
    assert!(search(&rig, OWNER, "kayak").starts_with("Nothing found"));
}

#[test]
fn an_imported_group_is_found_by_those_who_wrote_in_it() {
    let rig = two_owners();
    let sessions = rig.path("openclaw/agents/main/sessions");
    fs::create_dir_all(&sessions).unwrap();
    let line = |role, content| json!({"type": "message", "message": {"role": role, "content": content}});
    let said = format!("```json\n{{\n  \"sender_id\": \"{SAM}\"\n}}\n```\nThe canoe is red.");
    fs::write(sessions.join("a.jsonl"), format!("{}\n{}\n", line("user", &*said), line("assistant", "Yes."))).unwrap();
    let index = json!({format!("agent:main:telegram:group:{GROUP}"): {"sessionId": "a"}});
    fs::write(sessions.join("sessions.json"), index.to_string()).unwrap();
    fs::write(rig.path("openclaw/openclaw.json"), r#"{"session": {"dmScope": "per-channel-peer"}}"#).unwrap();
    rig.cli(&["import", rig.path("openclaw").to_str().unwrap()]).ok();
    let finds = |owner| rig.cli(&["memory", "search", "canoe", "--session", &format!("telegram:direct:{owner}")]).ok();
    assert!(finds(SAM).contains("is red") && !finds(OWNER).contains("is red"));
}

#[test]
fn dates_and_events_narrow_a_search_and_the_newer_fact_leads() {
    let rig = Rig::new();
    for (day, note) in [
        ("2024-04-10", "We had dinner at the Lantern, and it was a long and noisy evening."),
        ("2024-07-01", "We are moving in September."),
        ("2024-09-09", "Dinner at the Anchor with all the neighbours, who brought us a cake."),
        ("2024-09-14", "We moved today, and everything is still in boxes."),
        ("2024-12-01", "Dinner at Luigi's. It is the first since we moved."),
        ("2025-01-05", "I park on level 2."),
        ("2025-02-01", "From now on I park in the yard behind the bakery."),
    ] {
        rig.write(&format!("memory/{day}.md"), note);
    }
    for (question, day) in [
        ("Where was the dinner?", "2024-12-01"),
        ("Where was the dinner in the spring of 2024?", "2024-04-10"),
        ("Where did we have dinner the week before we moved?", "2024-09-09"),
        ("What did we do on 1 July 2024?", "2024-07-01"),
        ("Where do I park?", "2025-02-01"),
        ("Where did I park before February 2025?", "2025-01-05"),
    ] {
        assert_eq!(paths(&rig, question)[0], format!("memory/{day}.md"), "{question}");
    }
}

#[test]
fn a_question_that_needs_two_passages_gets_both() {
    let rig = Rig::new();
    rig.write("memory/dentist.md", "My dentist is Dr Okafor.");
    rig.write("memory/b.md", "Okafor has a new phone, and from now on it is 555 0134 on weekdays.");
    rig.write("memory/c.md", "The passports are in the blue box, at the back of the top shelf in the hall.");
    for number in 0..9 {
        rig.write(&format!("memory/p{number}.md"), format!("A phone: {number}"));
        rig.write(&format!("memory/i{number}.md"), format!("Car insurance renewal {number}"));
    }
    for (question, second) in [
        ("What is my dentist's phone?", "memory/b.md"),
        ("When is the car insurance renewal, and where are the passports?", "memory/c.md"),
    ] {
        assert!(paths(&rig, question).iter().any(|path| path == second), "{question}");
    }
}

#[test]
fn among_many_notes_each_way_of_changing_one_is_recalled_at_once() {
    let rig = Rig::new().started();
    for number in 0..600 {
        rig.write(&format!("memory/old/{number}.md"), format!("Entry {number} is about other matters."));
    }
    let memory = rig.workspace().join("memory");
    fs::create_dir(memory.join("empty")).unwrap();
    type Change<'a> = &'a dyn Fn(&str);
    let changes: [(&str, Change); 6] = [
        ("boiler", &|note| fs::write(memory.join("old/7.md"), note).unwrap()),
        ("padlock", &|note| fs::write(memory.join("empty/new.md"), note).unwrap()),
        ("gate", &|note| {
            rig.write("drafts/gate.md", note);
            fs::rename(rig.workspace().join("drafts"), memory.join("moved")).unwrap();
        }),
        ("safe", &|note| fs::write(memory.join("moved/gate.md"), note).unwrap()),
        ("shed", &|note| {
            rig.write("vault/linked.md", note);
            std::os::unix::fs::symlink("vault/linked.md", rig.workspace().join("MEMORY.md")).unwrap();
        }),
        ("cellar", &|note| fs::write(rig.workspace().join("vault/linked.md"), note).unwrap()),
    ];
    search(&rig, OWNER, "matters");
    let manifests = || {
        let indexes = fs::read_dir(rig.state_dir().join("memory-index")).unwrap();
        indexes.map(|index| fs::read(index.unwrap().path().join("manifest")).ok()).collect::<Vec<_>>()
    };
    for (thing, change) in changes {
        // The second goes by the watch alone.
        for _ in 0..2 {
            assert_eq!(recalled(&rig, OWNER, "What is the capital of Peru?"), "");
        }
        let before = manifests();
        change(&format!("The {thing} opens with 9911."));
        recalled(&rig, OWNER, &format!("What opens my {thing}?"));
        assert!(rig.model.last().raw.contains(&format!("{thing} opens with")), "{thing}");
        assert!(manifests() != before, "until the index is written, each recall lists every note");
    }
}
