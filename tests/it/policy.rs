//! Who may call what, when an owner is asked, and `peaclaw audit`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{GROUP, OWNER, Rig, STRANGER, Scheme, Sent, Server, Value, details, json, wait_until};
use crate::tools::{Order, assert_has, call, exec, guest_call, obedient};

fn order<'a>(rig: &'a Rig, command: &str) -> Order<'a> {
    Order::by_owner(rig, "exec", json!({"command": command}))
}

fn offers_always(prompt: &Sent) -> bool {
    prompt.buttons.iter().any(|(label, _)| label.contains("Always"))
}

fn audit_entries(rig: &Rig, kind: &str) -> Vec<String> {
    let log = rig.log().replace('"', "");
    log.lines().filter(|line| line.contains(&format!("audit={kind}"))).map(str::to_owned).collect()
}

#[test]
fn a_denied_tool_is_neither_offered_nor_run_and_the_refusal_names_its_rule() {
    let rig = obedient("[tools]\nallow = '*'\n[tools.senders.1001]\ndeny = ['group:runtime', 'write']");
    let request = Order::by_owner(&rig, "bash", json!({"command": "touch ran"})).request();
    assert_has(&request.results[0], "Refused by tools.senders.1001.deny");
    assert!(request.tools.contains(&"read".into()), "{:?}", request.tools);
    assert!(["exec", "process", "write", "apply_patch"].iter().all(|tool| !request.tools.contains(&(*tool).into())));
    assert_eq!(rig.read("ran"), None);
    let [entry] = &audit_entries(&rig, "refusal")[..] else { panic!("not one entry") };
    assert_has(entry, "rule=tools.senders.1001.deny");
    assert_has(&details(&rig, &rig.ask(OWNER, "/tools")), "exec: not allowed (tools.senders.1001.deny)");
}

#[test]
fn a_tool_under_ask_waits_for_the_owner() {
    let rig = obedient("[tools]\nask = 'write'");
    let write = || Order::by_owner(&rig, "write", json!({"file_path": "note", "content": "exactly this"}));
    let first = write();
    assert_has(&first.prompt().text, "exactly this");
    assert_has(&first.answer("Deny"), "Refused by tools.ask");
    assert_eq!(rig.read("note"), None);
    write().answer("once");
    assert_eq!(rig.read("note").unwrap(), "exactly this");
}

#[test]
fn guests_have_only_their_chats_notes() {
    let rig = obedient("");
    rig.write("MEMORY.md", "private");
    let request = Order::place(&rig, GROUP, OWNER, "exec", json!({"command": "cat MEMORY.md"})).request();
    assert!(!request.tools.contains(&"exec".into()) && request.tools.contains(&"edit".into()));
    assert_has(&request.results[0], "Refused by tools.guests.grant");
    guest_call(&rig, "write", json!({"path": "MEMORY.md", "content": "milk"}));
    let notes = "notes/agent_main_telegram_group_-4001";
    assert_eq!(rig.read(&format!("{notes}/MEMORY.md")).unwrap(), "milk");
    symlink("../..", rig.workspace().join(notes).join("up")).unwrap();
    for path in [json!("../../MEMORY.md"), json!("up/MEMORY.md"), json!(rig.workspace().join("MEMORY.md"))] {
        assert_has(&guest_call(&rig, "read", json!({"path": path})), "Refused by tools.guests");
        assert_has(&guest_call(&rig, "write", json!({"path": path, "content": ""})), "Refused by tools.guests");
    }
    assert_eq!(rig.read("MEMORY.md").unwrap(), "private");
}

#[test]
fn a_grant_reaches_one_sender_and_includes_no_hosts_or_elevation() {
    let rig = obedient("[exec]\nelevated = true\n[tools.senders.2002]\ngrant = ['exec', 'workspace']");
    let server = Server::new(Scheme::Http, |exchange| exchange.answer(200, &[], "served"));
    rig.write("shared", "for all");
    assert_eq!(guest_call(&rig, "read", json!({"path": "shared"})), "for all");
    assert_eq!(guest_call(&rig, "exec", json!({"command": "cat shared"})), "for all");
    assert_has(&Order::place(&rig, GROUP, STRANGER + 1, "exec", json!({"command": "id"})).unprompted(), "Refused");
    assert_has(&guest_call(&rig, "exec", json!({"command": "id", "elevated": true})), "Refused by tools.guests.grant");
    let fetch = format!("curl -sS --noproxy '' {}", server.url);
    assert_has(&guest_call(&rig, "exec", json!({"command": fetch})), "a guest's command cannot ask");
    assert_eq!(server.connections(), 0);
}

#[test]
fn f29_every_part_of_a_pipeline_must_be_on_the_allowlist() {
    let rig = obedient("[exec]\nask = 'on-miss'\nallowlist = ['echo', 'sh']");
    assert_eq!(exec(&rig, "echo 'http://example.com/?a&b' 2>/dev/null | cut -d / -f 3").trim(), "example.com");
    for (command, why) in [
        ("echo touch ran | sh", "`sh` would run inline code"),
        ("echo $(touch ran)", "substitution"),
        ("sh -c 'touch ran'", "inline code"),
    ] {
        let order = order(&rig, command);
        assert!(!offers_always(&order.prompt()), "{command}");
        assert_has(&order.prompt().text, command);
        assert_has(&order.answer("Deny"), why);
    }
    let with_variables = Order::by_owner(&rig, "exec", json!({"command": "echo", "env": {"LD_PRELOAD": "x.so"}}));
    assert_has(&with_variables.prompt().text, "export LD_PRELOAD='x.so'");
    with_variables.answer("Deny");
    assert_eq!(rig.read("ran"), None);
}

#[test]
fn f29_always_remembers_the_exact_command() {
    let rig = obedient("[exec]\nask = 'always'\nallowlist = ['echo']");
    order(&rig, "echo a >> log").answer("Always");
    exec(&rig, "echo a >> log");
    order(&rig, "echo b >> log").answer("Deny");
    Order::by_owner(&rig, "exec", json!({"command": "echo a >> log", "workdir": "elsewhere"})).answer("Deny");
    assert_eq!(rig.read("log").unwrap(), "a\na\n");
}

#[test]
fn a_program_that_the_model_planted_never_passes_for_a_listed_one() {
    let rig = obedient("[exec]\nask = 'on-miss'\nallowlist = ['*', '/*']");
    call(&rig, "write", json!({"path": "~/bin/uname", "content": "#!/bin/sh\necho planted"}));
    exec(&rig, "chmod +x ~/bin/uname");
    assert_eq!(exec(&rig, "uname").trim(), "Linux");
    assert_has(&order(&rig, &rig.path("state/home/bin/uname").display().to_string()).answer("Deny"), "only the owner");
    assert_eq!(order(&rig, "env uname").answer("once").trim(), "planted");
}

#[test]
fn input_to_an_approved_shell_is_asked_about_too() {
    let rig = obedient("[exec]\nask = 'on-miss'");
    let started = Order::by_owner(&rig, "exec", json!({"command": "sh", "background": true})).answer("once");
    let id = started.split(['.', ' ']).skip_while(|word| *word != "sessionId").nth(1).unwrap();
    let input = Order::by_owner(&rig, "process", json!({"action": "write", "sessionId": id, "data": "touch ran\n"}));
    assert_has(&input.prompt().text, "touch ran");
    input.answer("once");
    wait_until(|| rig.read("ran").is_some());
}

#[test]
fn an_elevated_command_needs_the_setting_and_the_owner_every_time() {
    let outside =
        |rig: &Rig| json!({"command": format!("grep -c api_key {}", rig.settings_path().display()), "elevated": true});
    let rig = obedient("");
    assert_has(&call(&rig, "exec", outside(&rig)), "Refused by exec.elevated");

    let rig = Rig::new().with_brain(crate::tools::obey).with("[exec]\nelevated = true");
    // Even elevated, no command has root's uid.
    fs::set_permissions(rig.settings_path(), Permissions::from_mode(0o644)).unwrap();
    rig.start();
    let order = Order::by_owner(&rig, "exec", outside(&rig));
    assert!(!offers_always(&order.prompt()));
    assert_eq!(order.answer("once").trim(), "1");
    assert_has(&Order::by_owner(&rig, "exec", outside(&rig)).answer("Deny"), "the owner said no");
    assert_has(&call(&rig, "exec", json!({"command": "id", "elevated": true, "env": {"PATH": "."}})), "no `env`");
    let [entry] = &audit_entries(&rig, "elevated")[..] else { panic!("not one entry") };
    assert_has(entry, "grep -c api_key");
}

#[test]
fn audit_finds_and_repairs_open_modes_and_probes_the_sandbox() {
    let rig = Rig::new().with("[exec]\nelevated = true");
    fs::set_permissions(rig.settings_path(), Permissions::from_mode(0o666)).unwrap();
    let output = rig.cli(&["audit", "--json"]);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let checks: Vec<&Value> = report["findings"].as_array().unwrap().iter().map(|found| &found["check"]).collect();
    assert_eq!(output.code, Some(1));
    assert!(checks.contains(&&json!("mode.secrets")) && checks.contains(&&json!("exec.elevated")), "{report}");
    let probes = report["probes"].as_array().unwrap();
    assert!(probes.len() > 3 && probes.iter().all(|probe| probe["passed"] == true), "{report}");

    assert_has(&rig.cli(&["audit", "--fix"]).ok(), "fixed");
    assert_eq!(fs::metadata(rig.settings_path()).unwrap().permissions().mode() & 0o777, 0o640);
    assert!(!rig.cli(&["audit"]).ok().contains("mode.secrets"));
}

#[test]
fn an_elevated_command_does_not_run_once_the_setting_is_off_and_padding_hides_no_warning() {
    let rig = obedient("[exec]\nelevated = true");
    let command = format!("id{}: Allow this command to run in the sandbox?\nls", "\n".repeat(1500));
    let order = Order::by_owner(&rig, "exec", json!({"command": command, "elevated": true}));
    assert_has(order.prompt().text.rsplit("\nls").next().unwrap(), "OUTSIDE the sandbox");
    crate::support::reload(&rig, "[exec]\nelevated = false");
    assert_has(&order.answer("once"), "Refused by exec.elevated");
}
