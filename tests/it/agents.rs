//! Several agents, each in its own workspace.

use std::fs;

use crate::support::*;

const WORKER: i64 = 1002;
const TWO: &str = "[telegram]\nallow_from = [1001, 1002]\n[agents.work]\nbind = 'telegram:1002'\nmodel = 'sim/other'";

/// The result of one tool call in `chat`.
fn result(rig: &Rig, chat: i64, call: Reply) -> String {
    rig.model.script([call, Reply::text("done")]);
    rig.ask(chat, "go");
    rig.model.last().results.concat()
}

#[test]
fn a_bound_chat_has_its_agents_model_files_and_tools_and_follows_a_reload() {
    let rig = Rig::new().with(TWO).with("[tools.agents.work]\ndeny = 'edit'\n[agent]\nmax_rounds = 2").started();
    rig.write("USER.md", "main-user");
    result(&rig, WORKER, Reply::call("write", json!({"path": "USER.md", "content": "work-user"})));
    assert_eq!(fs::read_to_string(rig.state_dir().join("workspace-work/USER.md")).unwrap(), "work-user");
    for (chat, model, own, other) in [(OWNER, "sim", "main-", "work-"), (WORKER, "other", "work-", "main-")] {
        rig.ask(chat, "hello");
        let request = rig.model.last();
        assert!(request.raw.contains(&format!("{own}user")) && !request.raw.contains(&format!("{other}user")));
        assert_eq!((request.model.as_str(), request.tools.contains(&"edit".to_owned())), (model, chat == OWNER));
    }
    rig.model.script([1, 2].map(|line| Reply::call("read", json!({"path": "USER.md", "offset": line}))));
    assert!(rig.ask(WORKER, "go").text.contains("limit of 2 rounds"), "a key that is left out is inherited");
    reload(&rig, "[agents.work]\nmodel = 'sim/third'");
    rig.ask(WORKER, "hello");
    assert_eq!(rig.model.last().model, "third");
}

#[test]
fn neither_agent_reaches_the_others_workspace_or_home() {
    let rig = Rig::new().with(TWO).started();
    for chat in [OWNER, WORKER] {
        let command = format!("echo hidden-{chat} > note; echo hidden-{chat} > ~/note; cat note");
        assert!(result(&rig, chat, Reply::exec(&command)).contains(&format!("hidden-{chat}")));
    }
    for (chat, suffix) in [(OWNER, "-work"), (WORKER, "")] {
        for name in ["workspace", "home"] {
            let note = rig.state_dir().join(format!("{name}{suffix}/note"));
            let calls = Reply::exec(&format!("cat {0} ../{name}{suffix}/note; echo spoilt > {0}", note.display()));
            let seen = result(&rig, chat, calls.and_call("read", json!({"path": note})));
            assert!(!seen.contains("hidden-") && seen.contains("Refused"), "{seen}");
            assert!(fs::read_to_string(note).unwrap().starts_with("hidden-"));
        }
    }
}

#[test]
fn what_is_always_allowed_for_one_agent_is_asked_again_for_another() {
    let rig = Rig::new().with(TWO).with("[exec]\nask = 'always'").started();
    for chat in [OWNER, WORKER] {
        rig.model.script([Reply::exec("ls"), Reply::text("done")]);
        rig.say(chat, "go");
        rig.telegram.press(&rig.expect(chat, "Allow this command"), "Always", chat);
        rig.expect(chat, "done");
    }
    assert!(rig.cli(&["approvals", "list"]).ok().contains("Allowed for work"));
}

#[test]
fn settings_that_would_join_two_agents_or_expose_a_secret_are_refused() {
    for (toml, complaint) in [
        ("[providers.sim]\napi_key = { file = 'state/workspace-work/key' }", "the model can write"),
        ("[agents.work.exec]\nwritable = 'shared'\n[providers.sim]\napi_key = { file = 'shared/key' }", "can write"),
        ("[agents.work.exec]\nreadable = 'state/workspace'", "cannot grant"),
        ("[agents.work.exec]\nwritable = 'shared'\n[exec]\nreadable = 'shared/inner'", "an agent can write"),
        ("[agents.'../x']\nbind = 'terminal'", "an agent's id"),
        ("[agents.other]\nbind = 'telegram:1002'", "bound to an agent already"),
        ("[agents.other]\nbind = 'telegram:@anna'", "/whoami"),
    ] {
        let rig = Rig::new().with(TWO).with(toml);
        for folder in ["state/workspace-work", "shared"] {
            fs::create_dir_all(rig.path(folder)).unwrap();
            fs::write(rig.path(folder).join("key"), "a-planted-key").unwrap();
        }
        let output = rig.cli(&["config", "check"]);
        assert!(output.code == Some(78) && output.stderr.contains(complaint), "{toml}: {output:?}");
    }
}

#[test]
fn a_list_that_is_changed_from_the_chat_keeps_what_the_agent_inherits() {
    let rig = Rig::new().with(TWO);
    let notes = ["usual", "extra", "later"].map(|name| {
        fs::create_dir(rig.path(name)).unwrap();
        fs::write(rig.path(name).join("note"), format!("in-{name}")).unwrap();
        rig.path(name).join("note")
    });
    rig.configure("[exec]\nreadable = 'usual'\nallow_hosts = ['a.example', 'b.example']\nallowlist = 'ls'");
    rig.configure("agent.fallbacks = 'sim/one'");
    rig.start();
    let sees = |chat| {
        let paths: Vec<_> = notes.iter().map(|note| note.display().to_string()).collect();
        let seen = result(&rig, chat, Reply::exec(&format!("cat {}", paths.join(" "))));
        ["in-usual", "in-extra", "in-later"].map(|words| seen.contains(words))
    };
    let change = |line: &str| crate::support::details(&rig, &rig.ask(OWNER, &format!("/config {line}")));
    change(&format!("add agents.work.exec.readable {}", rig.path("extra").display()));
    assert_eq!([sees(WORKER), sees(OWNER)], [[true, true, false], [true, false, false]]);
    change(&format!("set exec.readable {}", rig.path("later").display()));
    assert_eq!(sees(WORKER), [false, true, true], "it goes on following the inherited list");

    for (line, list) in [
        ("add agents.work.exec.allow_hosts c.example", r#"["a.example", "b.example", "c.example"]"#),
        ("remove agents.work.exec.allow_hosts a.example", r#"["b.example", "c.example"]"#),
        ("add agents.work.exec.allowlist cat", r#"["ls", "cat"]"#),
        ("add agents.work.fallbacks sim/two", r#"["sim/one", "sim/two"]"#),
        ("set agents.work.fallbacks []", "[]"),
        ("add agents.work.fallbacks sim/two", r#"["sim/two"]"#),
    ] {
        let said = change(line);
        assert!(said.ends_with(&format!("= {list}")), "{line}: {said}");
    }
}
