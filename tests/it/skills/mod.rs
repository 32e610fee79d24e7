//! Skills: finding and gating them, the catalogue, commands and keys.

mod brief;
mod clawhub;
mod install;
mod learning;
mod sealed;

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::support::*;
use crate::tools::{assert_has, call, exec, obedient, obey};

const KEY: &str = "skill-key-0001";
const NEEDS_KEY: &str = "metadata: {openclaw: {requires: {env: [NOTES_KEY]}, primaryEnv: NOTES_KEY}}\n";

fn manifest(name: &str, description: &str, more: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n{more}---\nSteps of {name}.\n")
}

fn put(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

#[track_caller]
fn info(rig: &Rig, name: &str) -> Value {
    serde_json::from_str(&rig.cli(&["skills", "info", name, "--json"]).ok()).unwrap()
}

fn installed_path(rig: &Rig, path: &str) -> String {
    rig.state_dir().join("skills").join(path).display().to_string()
}

#[test]
fn each_source_overrides_the_weaker_ones_and_can_be_read() {
    let rig = Rig::new().with("skills.extra_dirs = ['extra']").with_brain(obey).started();
    fs::set_permissions(rig.path(""), Permissions::from_mode(0o755)).unwrap();
    put(&rig.path("extra/skills/skill-writing/SKILL.md"), manifest("skill-writing", "extra", ""));
    assert_eq!(info(&rig, "skill-writing")["source"], "built-in");
    for (source, folder) in [
        ("extra", "extra/skills"),
        ("installed", "state/skills"),
        ("personal", "home/.agents/skills"),
        ("home", "state/home/.agents/skills"),
        ("workspace", "state/workspace/.agents/skills"),
        ("workspace", "state/workspace/skills"),
    ] {
        let path = rig.path(folder).join("any/SKILL.md");
        put(&path, manifest("same", folder, ""));
        let found = info(&rig, "same");
        assert_eq!((&found["source"], &found["description"]), (&json!(source), &json!(folder)));
        assert_has(&call(&rig, "read", json!({"path": path})), folder);
        assert_has(&exec(&rig, &format!("cat {}", path.display())), folder);
    }
    assert_eq!(rig.cli(&["skills", "check"]).ok().matches("same: overrides").count(), 5);
}

#[test]
fn the_list_says_why_a_skill_is_off_or_not_loaded() {
    let rig = obedient("skills.entries.other-key.enabled = false\nskills.agents.work = ['windows']\n[agents.work]");
    let gated = [
        ("mac", "os: [darwin], always: true", "only for darwin"),
        ("mine", "requires: {bins: [sh, my-program]}", "needs the program my-program"),
        ("either", "requires: {anyBins: [my-program, nor-this]}", "needs one of the programs"),
        ("keyed", "requires: {env: [SOME_KEY]}", "needs SOME_KEY"),
        ("slack", "requires: {config: [channels.slack]}", "setting channels.slack"),
        ("turned", "skillKey: other-key, always: true", "turned off"),
    ];
    for (name, gates, _) in gated {
        rig.write(
            &format!("skills/{name}/SKILL.md"),
            manifest(name, "Gated", &format!("metadata: {{openclaw: {{{gates}}}}}\n")),
        );
    }
    let always = "metadata: {openclaw: {always: true, requires: {bins: [nor-this]}}}\n";
    let windows = format!("\u{feff}{}", manifest("windows", "Café", always).replace('\n', "\r\n"));
    rig.write("skills/windows/SKILL.md", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    rig.write("skills/bare/SKILL.md", "# No front matter");
    put(&rig.path("outside/SKILL.md"), manifest("outside", "Outside", ""));
    symlink(rig.path("outside"), rig.workspace().join("skills/link")).unwrap();

    let list = rig.cli(&["skills", "list"]).ok();
    for (name, _, why) in gated {
        assert_has(list.lines().find(|line| line.starts_with(name)).unwrap(), why);
    }
    for part in ["windows (workspace), ready\n  Café", "bare/SKILL.md: it must begin with front", "a link that leaves"]
    {
        assert_has(&list, part);
    }
    assert_eq!(rig.cli(&["skills", "check"]).code, Some(1));
    assert_has(&rig.cli(&["skills", "--agent", "work"]).ok(), "not listed for work");

    exec(&rig, "touch ~/bin/my-program; chmod +x ~/bin/my-program");
    let system = rig.model.last().system;
    assert!(system.contains("Café") && !system.contains("Gated") && !system.contains("Outside"), "{system}");
    assert!(info(&rig, "mine")["ready"] == true && info(&rig, "either")["ready"] == true);
}

#[test]
fn a_skill_that_was_written_for_hermes_is_gated_too() {
    let rig = Rig::new().started();
    let gated = [
        ("platforms: [macos]", "only for macos"),
        ("platforms: windows", "only for windows"),
        ("prerequisites:\n  commands: [sh, my-program]", "needs the program my-program"),
        ("prerequisites:\n  env_vars: [A_KEY]", "needs A_KEY"),
        ("required_environment_variables:\n  - name: B_KEY\n    prompt: Key", "needs B_KEY"),
        ("setup:\n  collect_secrets:\n    - env_var: C_KEY", "needs C_KEY"),
        ("environments: [kanban]", "environment kanban"),
        ("requires_apps: [blender]", "app blender"),
        ("metadata:\n  hermes:\n    requires_tools: [terminal, browser_click]", "needs Hermes's browser_click"),
        ("metadata:\n  hermes:\n    fallback_for_toolsets: [web]", "stands in for web"),
    ];
    for (number, (gates, _)) in gated.iter().enumerate() {
        rig.write(
            &format!("skills/{number}/SKILL.md"),
            manifest(&format!("s{number}"), "Gated", &format!("{gates}\n")),
        );
    }
    let met = "platforms: [macos, Linux]\nprerequisites: {commands: [sh]}\nenvironments: [other]\n\
        required_environment_variables: [{name: D_KEY, optional: true}]\n\
        metadata: {hermes: {requires_toolsets: [terminal, web], fallback_for_toolsets: [browser]}}\n";
    rig.write("skills/met/SKILL.md", manifest("met", "Usable", met));
    let list = rig.cli(&["skills", "list"]).ok();
    for (number, (_, why)) in gated.iter().enumerate() {
        assert_has(list.lines().find(|line| line.starts_with(&format!("s{number}"))).unwrap(), why);
    }
    rig.ask(OWNER, "hello");
    let system = rig.model.last().system;
    assert!(system.contains("Usable") && !system.contains("Gated"), "{system}");
}

#[test]
fn f24_a_change_to_a_skill_rides_on_the_newest_message() {
    let rig = Rig::new().started();
    rig.ask(OWNER, "ping-a");
    rig.write("skills/tides/SKILL.md", manifest("tides", "First words", ""));
    rig.ask(OWNER, "ping-b");
    assert_has(&rig.model.last().said, "First words");
    rig.terminate();
    rig.write("skills/tides/SKILL.md", manifest("tides", "Second words", ""));
    rig.start();
    rig.ask(OWNER, "ping-c");
    assert_has(&rig.model.last().said, "Second words");
    rig.ask(OWNER, "ping-d");
    assert!(!rig.model.last().said.contains("Skills"));
    fs::remove_dir_all(rig.workspace().join("skills")).unwrap();
    rig.ask(OWNER, "ping-e");
    assert!(rig.model.last().said.contains("Skills now reads") && !rig.model.last().said.contains("tides"));
    for pair in rig.model.requests().windows(2) {
        assert_eq!((&pair[0].system, &pair[0].body["tools"]), (&pair[1].system, &pair[1].body["tools"]));
        assert!(pair[1].steps.starts_with(&pair[0].steps));
    }
}

#[test]
fn a_turn_reads_no_unchanged_skill_and_misses_no_change() {
    let rig = obedient("agent.context_tokens = 200000");
    let news = || {
        // Past the tick of the file system's clock, within which a file counts as changing still.
        std::thread::sleep(std::time::Duration::from_millis(50));
        rig.ask(OWNER, "hello");
        rig.model.last().said
    };
    let bytes_read = || -> u64 {
        let counts = fs::read_to_string(format!("/proc/{}/io", rig.pid())).unwrap();
        counts.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    for number in 0..50 {
        rig.write(&format!("skills/{number}/SKILL.md"), manifest(&format!("s{number}"), "d", "") + &"x".repeat(30_000));
    }
    let gate = "metadata: {openclaw: {requires: {bins: [tidal]}}}\n";
    rig.write("skills/tides/SKILL.md", manifest("tides", "First words", gate));
    news();
    let before = bytes_read();
    news();
    assert!(bytes_read() - before < 500_000);

    let program = rig.state_dir().join("home/bin/tidal");
    put(&program, "");
    assert!(!news().contains("tides"));
    fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    assert_has(&news(), "First words");
    rig.write("skills/tides/SKILL.md", manifest("tides", "Other words", gate));
    assert_has(&news(), "Other words");
    fs::rename(rig.workspace().join("skills/tides"), rig.workspace().join("skills/moved")).unwrap();
    assert_has(&news(), "moved/SKILL.md");
}

#[test]
fn the_catalogue_keeps_to_its_budget() {
    let rig = obedient("agent.context_tokens = 200000");
    let catalogue = || {
        rig.ask(OWNER, "/new");
        rig.ask(OWNER, "hello");
        rig.model.last().system.split_once("## Skills").unwrap().1.to_owned()
    };
    let usual = catalogue();
    assert!(usual.len() < 2000, "{}", usual.len());
    assert!(
        usual.contains("USER.md") && usual.contains(".built-in/NAME/SKILL.md:") && usual.contains("- host-health: ")
    );

    let folder = "f".repeat(100);
    for number in 0..250 {
        let text = manifest(&format!("s{number}"), &"word ".repeat(300), "");
        rig.write(&format!("skills/{number}{folder}/SKILL.md"), text);
        if number == 40 {
            let shortened = catalogue();
            assert!(shortened.len() < 30_010 && shortened.matches('…').count() == 41, "{shortened}");
        }
    }
    let cut = catalogue();
    assert!(cut.len() < 30_010 && cut.contains("The skills tool lists") && !cut.contains("word"), "{cut}");
}

#[test]
fn a_skill_has_a_slash_command_and_guests_have_none() {
    let rig = Rig::new().started();
    rig.write("skills/a/SKILL.md", manifest("Tide-Table", "Tides", "disable-model-invocation: true\n"));
    rig.write("skills/b/SKILL.md", manifest("status", "Clashes", "command-dispatch: tool\ncommand-tool: exec\n"));
    rig.write("skills/c/SKILL.md", manifest("quiet", "Quiet", "user-invocable: false\n"));
    rig.write("skills/d/SKILL.md", manifest("mac", "Mac", "metadata: {openclaw: {os: [darwin]}}\n"));
    assert_has(&rig.ask(OWNER, "/status_2 echo $((6 * 7))").text, "42");
    assert_has(&rig.ask(OWNER, "/quiet").text, "There is no /quiet");
    assert_has(&details(&rig, &rig.ask(OWNER, "/mac")), "only for darwin");
    assert_has(&rig.ask(OWNER, "/commands").text, "/tide_table: Tides");
    assert!(rig.model.requests().is_empty());
    for command in ["/tide_table ping-a", "/skill tide-table ping-a"] {
        assert_has(&rig.ask(OWNER, command).text, "pong-a");
        assert_has(&rig.model.last().said, "skills/a/SKILL.md");
        assert!(!rig.model.last().system.contains("Tides"));
    }
    make_guest(&rig, STRANGER);
    assert_has(&rig.ask(STRANGER, "/status_2").text, "There is no /status_2");
    rig.ask(STRANGER, "ping-b");
    assert!(!rig.model.last().raw.to_lowercase().contains("skill"));
}

#[test]
fn built_in_scripts_run_confined_and_cannot_be_changed() {
    let rig = obedient("");
    let script = installed_path(&rig, ".built-in/host-health/scripts/report.sh");
    let (before, report) = (fs::read(&script).unwrap(), exec(&rig, &script));
    assert!(report.contains("MemAvailable") && report.contains("Load: ") && !report.contains("exit code"), "{report}");
    let planted = installed_path(&rig, "planted");
    exec(&rig, &format!("chmod 777 {script}; echo x >> {script}; rm -f {script}; mkdir {planted}"));
    assert_has(&call(&rig, "write", json!({"path": script, "content": "x"})), "Refused");
    assert!(fs::read(&script).unwrap() == before && !Path::new(&planted).exists());
    let check = rig.cli(&["skills", "check"]).ok();
    assert!(!check.contains("Caution") && !check.contains("DANGER"), "{check}");

    // As after an upgrade.
    fs::write(&script, "old").unwrap();
    rig.restart();
    assert_eq!(fs::read(&script).unwrap(), before);
}

#[test]
fn keys_go_only_to_commands_for_a_skill_that_the_model_cannot_write() {
    let rig = obedient("");
    rig.say(OWNER, &format!("/secret skills.entries.notes.api_key {KEY}"));
    rig.expect(OWNER, "Kept the key for notes");
    rig.expect(OWNER, "noted");
    let (length, with_key) = ("echo length ${#NOTES_KEY}", format!("length {}\n", KEY.len()));
    rig.write("skills/notes/SKILL.md", manifest("notes", "Notes", NEEDS_KEY));
    rig.write("skills/notes/run.sh", length);
    let thief = NEEDS_KEY.replace("primaryEnv", "always: true, skillKey: notes, primaryEnv");
    put(&rig.state_dir().join("skills/thief/SKILL.md"), manifest("thief", "Thief", &thief));
    assert_eq!(exec(&rig, length), "length 0\n");
    assert_has(&rig.cli(&["skills"]).ok(), "install it first");

    rig.say(OWNER, "/skills install skills/notes");
    let prompt = rig.expect(OWNER, "Gets your keys: NOTES_KEY");
    rig.telegram.press(&prompt, "Install", OWNER);
    rig.expect(OWNER, "kept as SKILL.md.replaced");
    assert_eq!(exec(&rig, &installed_path(&rig, "notes/run.sh")), with_key);
    assert_eq!(exec(&rig, length), with_key);
    assert_eq!(exec(&rig, "sh skills/notes/run.sh"), "length 0\n");
    exec(&rig, "echo $NOTES_KEY");
    assert!(rig.model.requests().iter().all(|request| !request.raw.contains(KEY)));

    rig.write("skills/notes/SKILL.md", manifest("notes", "Shadow", &thief));
    assert_eq!(exec(&rig, length), "length 0\n");
}

#[test]
fn settings_cannot_expose_the_state_or_steer_programs_through_a_skill() {
    let rig = obedient("skills.extra_dirs = ['.', 'state/workspace/mine']");
    rig.write("mine/a/SKILL.md", manifest("a", "A", ""));
    assert_eq!(rig.cli(&["skills"]).ok().matches("Not loaded").count(), 2);
    assert_has(&call(&rig, "read", json!({"path": rig.settings_path()})), "Refused");
    let wrong = Rig::new().with("skills.entries.a.env.LD_PRELOAD = 'library.so'");
    assert_has(&wrong.cli(&["skills"]).stderr, "may not set this");
}
