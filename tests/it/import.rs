//! `peaclaw import`, on homes written here. `just interop takeover` has the real OpenClaw write them.

use std::fs;
use std::process::Command;

use crate::support::*;
use crate::tools::assert_has;

fn put(rig: &Rig, name: &str, text: impl ToString) {
    let path = rig.path("claw").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text.to_string()).unwrap();
}

fn shell(rig: &Rig, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(rig.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn listing(rig: &Rig, names: &str) -> String {
    shell(rig, &format!("find {names} -type f -exec cksum {{}} + | sort"))
}

/// A rig with nothing set but its state directory, and a home with the files that both layouts have.
fn home() -> Rig {
    let rig = Rig::new().without("agent").without("providers").without("telegram");
    let settings = r#"// mine
        { models: { $include: ['./models.json5'] },
          agents: { defaults: { model: { primary: 'fast', fallbacks: ['venice/glm'] }, models: { 'lan/sim': { alias: 'fast' } },
                                workspace: '/home/ann/.openclaw/workspace', userTimezone: 'Europe/Berlin' },
                    list: [{ id: 'work' }, { id: 'Ada', default: true }] },
          bindings: [{ agentId: 'work', match: { channel: 'telegram', peer: { kind: 'group', id: '-4001' } } }],
          tools: { deny: ['apply_patch', 'group:nothing'], exec: { security: 'allowlist' } },
          canvasHost: { enabled: true }, talk: { apiKey: '${NOT_SET}' },
          channels: { whatsapp: { allowFrom: ['+1'] },
                      telegram: { botToken: '${BOT}', apiRoot: 'ROOT', allowFrom: ['tg:1001'], groups: { '-4001': {} }, } } }"#;
    put(&rig, "openclaw.json", settings.replace("ROOT", &rig.telegram.server.url));
    let url = &rig.model.server.url;
    put(&rig, "models.json5", format!("{{providers: {{lan: {{baseUrl: '{url}/v1', api: 'openai-completions'}}}}}}"));
    put(&rig, ".env", format!("# keys\nexport BOT=\"{TOKEN}\"\n"));
    put(&rig, "workspace/SOUL.md", "Speak like a sailor.");
    put(&rig, "workspace/memory/2026-01-01.md", "The boat is called Petrel.");
    put(&rig, "workspace-work/SOUL.md", "Be brief.");
    put(&rig, "skills/tides/SKILL.md", "---\nname: tides\ndescription: Tide tables\n---\nLook.");
    put(&rig, "extensions/x/index.js", "");
    rig
}

fn profiles() -> Value {
    json!({"profiles": {
        "lan:default": {"type": "api_key", "provider": "lan", "key": MODEL_KEY},
        "anthropic:me": {"type": "oauth", "provider": "anthropic", "access": "a-login-token"},
    }})
}

fn jobs() -> [Value; 3] {
    let job = |id: &str, schedule: Value| {
        let delivery = json!({"mode": "announce", "channel": "telegram", "to": "telegram:1001"});
        let payload = json!({"kind": "agentTurn", "message": "Sum up"});
        json!({"id": id, "name": id, "schedule": schedule, "payload": payload, "delivery": delivery})
    };
    let next_year = 1971 + std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 31_500_000;
    [
        job("daily", json!({"kind": "cron", "expr": "0 7 * * *", "tz": "Asia/Tokyo"})),
        job("once", json!({"kind": "at", "at": format!("{next_year}-06-01T09:00:00.000Z")})),
        job("past", json!({"kind": "at", "at": "2020-01-01T09:00:00"})),
    ]
}

fn events() -> Vec<Value> {
    let said = |id: &str, parent: Value, role: &str, content: Value| {
        let message =
            json!({"role": role, "content": content, "timestamp": 1_770_000_000_000_i64, "toolCallId": "c|1"});
        json!({"type": "message", "id": id, "parentId": parent, "message": message})
    };
    let text = |text: &str| json!([{"type": "text", "text": text}]);
    let call = json!([{"type": "toolCall", "id": "c|1", "name": "exec", "arguments": {"command": "env"}}]);
    vec![
        json!({"type": "session", "version": 3, "id": "s1"}),
        said("a", json!(null), "user", json!("long ago")),
        said("b", json!("a"), "assistant", text("indeed")),
        said("c", json!("b"), "user", json!("what is set?")),
        said("x", json!("c"), "assistant", text("a dead branch")),
        said("d", json!("c"), "assistant", call),
        said("e", json!("d"), "toolResult", text(&format!("BOT={TOKEN}"))),
        json!({"type": "compaction", "id": "f", "parentId": "e", "summary": "We spoke of herons.", "firstKeptEntryId": "c"}),
        said("g", json!("f"), "assistant", text("One variable.")),
    ]
}

fn takes_over(rig: &Rig) {
    let before = listing(rig, "claw peaclaw.toml");
    assert_has(&rig.cli(&["import", "claw", "--dry-run"]).ok(), "The job daily.");
    assert!(listing(rig, "claw peaclaw.toml") == before && !rig.state_dir().exists());
    // Leaves the starter files, which must make way.
    rig.cli(&["status"]).ok();

    let before = listing(rig, "claw");
    let report = rig.cli(&["import", "claw"]).ok();
    let left = report.split_once("Not carried over").unwrap().1;
    for what in
        ["whatsapp", "canvasHost", "NOT_SET", "anthropic:me", "venice/glm", "group:nothing", "job past", "extensions"]
    {
        assert_has(left, what);
    }
    assert!(!report.contains(TOKEN) && !report.contains(MODEL_KEY));
    let settings = fs::read_to_string(rig.settings_path()).unwrap();
    ["deny = [\"apply_patch\"]", "ask = \"on-miss\"", "Europe/Berlin"]
        .iter()
        .for_each(|line| assert_has(&settings, line));
    assert_eq!(rig.read("memory/2026-01-01.md").as_deref(), Some("The boat is called Petrel."));
    assert_eq!(rig.read("BOOTSTRAP.md"), None);

    rig.write("memory/2026-01-01.md", "Sold it.");
    let again: Value = serde_json::from_str(&rig.cli(&["import", "claw", "--json"]).ok()).unwrap();
    assert_eq!(again["carried"], json!([]));
    assert_eq!(rig.read("memory/2026-01-01.md").as_deref(), Some("Sold it."));
    assert_eq!(listing(rig, "claw"), before);
    let jobs = rig.cli(&["cron", "list"]).ok();
    assert_eq!([jobs.matches("daily").count(), jobs.matches("\"once\"").count()], [1, 1], "{jobs}");

    rig.start();
    assert_has(&rig.cli(&["import", "claw"]).stderr, "already running");
    assert_has(&rig.ask(OWNER, "ping-on").text, "pong-on");
    let request = rig.model.last();
    for seen in ["We spoke of herons.", "what is set?", "BOT=[redacted]", "One variable.", "sailor", "Tide tables"] {
        assert_has(&request.raw, seen);
    }
    assert!(!request.raw.contains("long ago") && !request.raw.contains("dead branch"));
    assert_eq!(request.key, MODEL_KEY);
    assert_has(&rig.ask(STRANGER, "/whoami").text, "a guest");
    rig.telegram.say_in(GROUP, OWNER, "/whoami");
    rig.expect(GROUP, "agent:work:");
}

#[test]
fn a_home_of_json_files_is_taken_over() {
    let rig = home();
    put(&rig, "agents/ada/agent/auth-profiles.json", profiles());
    put(&rig, "cron/jobs.json", json!({"version": 1, "jobs": jobs()}));
    put(&rig, "credentials/telegram-default-allowFrom.json", json!({"allowFrom": ["2002", "*"]}));
    let index = json!({"agent:ada:main": {"sessionId": "s1", "sessionFile": "/elsewhere/s1.jsonl"}});
    put(&rig, "agents/ada/sessions/sessions.json", index);
    let lines: String = events().iter().map(|event| format!("{event}\n")).collect();
    put(&rig, "agents/ada/sessions/s1.jsonl", lines + "{\"type\":\"mess");
    takes_over(&rig);
}

#[test]
fn a_home_of_databases_is_taken_over() {
    if ["sqlite3", "zstd"].iter().any(|name| Command::new(name).arg("--version").output().is_err()) {
        return skip("sqlite3 or zstd is not installed");
    }
    let rig = home();
    let mut shared = "PRAGMA journal_mode = WAL; CREATE TABLE cron_jobs(job_id, declaration_key, job_json);
        CREATE TABLE channel_pairing_allow_entries(channel_key, account_id, entry);
        INSERT INTO channel_pairing_allow_entries VALUES ('telegram', 'default', '2002');"
        .to_owned();
    shared.extend(jobs().map(|job| format!("INSERT INTO cron_jobs VALUES ('{}', NULL, '{job:#}');", job["id"])));
    let mut own = format!(
        "CREATE TABLE auth_profile_store(store_json); INSERT INTO auth_profile_store VALUES ('{}');
        CREATE TABLE session_nodes(session_key, current_session_id); INSERT INTO session_nodes VALUES ('agent:ada:main', 's1');
        CREATE TABLE transcript_events(session_id, seq, event_json, event_zstd);",
        profiles()
    );
    for (number, event) in events().iter().enumerate() {
        let columns =
            if event["id"] == "g" { "NULL, readfile('g.zst')".to_owned() } else { format!("'{event}', NULL") };
        own += &format!("INSERT INTO transcript_events VALUES ('s1', {number}, {columns});");
    }
    fs::write(rig.path("g"), events().last().unwrap().to_string()).unwrap();
    fs::write(rig.path("shared.sql"), shared).unwrap();
    fs::write(rig.path("own.sql"), own).unwrap();
    shell(&rig, "zstd -q g; mkdir -p claw/state claw/agents/ada/agent; sqlite3 claw/state/openclaw.sqlite <shared.sql");
    shell(&rig, "sqlite3 claw/agents/ada/agent/openclaw-agent.sqlite <own.sql");
    takes_over(&rig);
}

#[test]
fn a_home_reads_the_same_however_it_was_saved_or_typed() {
    for (security, ask) in [(" AllowList ", "on-miss"), ("allowlist.", "always")] {
        let rig = home();
        let settings = fs::read_to_string(rig.path("claw/openclaw.json")).unwrap();
        let typed = settings.replace("'allowlist'", &format!("'{security}'")).replace("'tg:1001'", "1001.0");
        put(&rig, "openclaw.json", format!("\u{feff}{}", typed.replace('\n', "\r\n")));
        put(&rig, "agents/ada/sessions/sessions.json", json!({"agent:ada:main": {"sessionId": "s1"}}));
        let lines: String = events()[1..3].iter().map(|event| format!("{event}\r\n \r\n")).collect();
        put(&rig, "agents/ada/sessions/s1.jsonl", format!("\u{feff}{lines}"));
        let report = rig.cli(&["import", "claw"]).ok();
        assert!(report.contains("of 2 messages") && !report.contains("Damaged"), "{report}");
        assert_eq!(report.contains("every command asks first"), ask == "always");
        let settings = fs::read_to_string(rig.settings_path()).unwrap();
        assert_has(&settings, &format!("ask = \"{ask}\""));
        assert_has(&settings, "allow_from = [\"1001\"]");
    }
}

#[test]
fn a_search_key_is_kept_wherever_it_stands() {
    let plugin =
        |name| format!("plugins: {{entries: {{{name}: {{config: {{webSearch: {{apiKey: 'search-key-1'}}}}}}}}}}");
    for (theirs, variables, engine) in [
        ("tools: {web: {search: {apiKey: 'search-key-1'}}}".to_owned(), "", "brave"),
        ("tools: {web: {search: {provider: 'Brave', apiKey: 'search-key-1'}}}".to_owned(), "", "brave"),
        (plugin("brave"), "", "brave"),
        (plugin("tavily"), "", "tavily"),
        ("tools: {web: {search: {provider: 'gemini'}}}".to_owned(), "BRAVE_API_KEY=search-key-1", "brave"),
    ] {
        let rig = home();
        put(&rig, "openclaw.json", format!("{{{theirs}}}"));
        put(&rig, ".env", variables);
        rig.cli(&["import", "claw"]).ok();
        let settings = fs::read_to_string(rig.settings_path()).unwrap();
        assert_has(&settings, &format!("provider = \"{engine}\""));
        assert_has(&settings, "api_key = \"search-key-1\"");
    }
}

#[test]
fn owners_and_groups_wait_for_a_bots_token() {
    let rig = home();
    put(&rig, ".env", "");
    let report = rig.cli(&["import", "claw"]).ok();
    assert_has(&report, "The owners, who may do everything: 1001");
    assert!(report.contains("The bot's token") && !report.contains("none is named"), "{report}");
    assert_has(&fs::read_to_string(rig.settings_path()).unwrap(), "-4001");
    put(&rig, ".env", format!("BOT={TOKEN}"));
    put(&rig, "openclaw.json", "{channels: {telegram: {botToken: '${BOT}'}}}");
    rig.cli(&["import", "claw"]).ok();
    rig.start();
    rig.ask(OWNER, "hello");
    assert!(rig.model.last().tools.contains(&"exec".to_owned()));
}

#[test]
fn a_home_that_cannot_be_read_changes_nothing() {
    let rig = home();
    for (text, why) in [
        ("{\nmodels: oops }", "line 2"),
        ("{$include: './openclaw.json'}", "includes itself"),
        ("{meta: [1 2]}", "line 1"),
        (&"[".repeat(100_000), "line 1"),
        (&format!("{{$include: [{}]}}", "'./models.json5',".repeat(200)), "limit of 200"),
    ] {
        put(&rig, "openclaw.json", text);
        assert_has(&rig.cli(&["import", "claw"]).stderr, why);
    }
    fs::File::create(rig.path("claw/openclaw.json")).unwrap().set_len((64 << 20) + 1).unwrap();
    assert_has(&rig.cli(&["import", "claw"]).stderr, "over 64 MiB");
    assert_has(&rig.cli(&["import", "home"]).stderr, "no readable openclaw.json");
    assert!(!rig.state_dir().exists());
}
