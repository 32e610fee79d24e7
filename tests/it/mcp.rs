//! Tools from MCP servers: a small one in Python, and one over HTTP.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::support::*;
use crate::tools::{Order, assert_has, call, exec, obedient, obey};

const SECRET: &str = "server-key-0123456789";

/// `provenance` has the questions that a server's answers lead to by default.
const UNASKED: &str = "[tools]\nunasked = ['mcp']\n";

/// A gateway with the server `notes`, which has this many ordinary tools.
fn rig(tools: usize, settings: &str) -> Rig {
    let rig = Rig::new().with_brain(obey);
    let script = rig.path("server.py");
    fs::write(&script, include_str!("support/mcp.py")).unwrap();
    let table = format!("[mcp.notes]\ncommand = ['python3', {script:?}, '{tools}']\nreadable = [{script:?}]");
    rig.with(UNASKED).with(&table).with(settings).started()
}

fn children(rig: &Rig) -> usize {
    fs::read_to_string(format!("/proc/{0}/task/{0}/children", rig.pid())).unwrap().split_whitespace().count()
}

/// Names the process that answered.
fn run_of(rig: &Rig) -> String {
    call(rig, "notes__Tool0", json!({})).split(" in ").nth(1).unwrap()[..8].to_owned()
}

#[test]
fn a_small_server_s_tools_are_offered_once_known_and_a_large_one_s_are_not() {
    if !installed("python3") {
        return;
    }
    let rig = rig(2, "");
    assert_eq!((exec(&rig, "echo up").trim(), children(&rig)), ("up", 0));
    assert_has(&call(&rig, "mcp", json!({})), "notes__odd");
    let arguments = json!({"other_word": null, "inner_list": [{"a_b": 1}]});
    let result = call(&rig, "mcp", json!({"server": "notes", "tool": "Tool1", "arguments": arguments}));
    assert_has(&result, r#"Tool1 {"inner_list": [{"a_b": 1}], "other_word": null} not supported"#);
    rig.restart();
    exec(&rig, "true");
    let request = rig.model.last();
    let last = ["notes__Tool0", "notes__Tool1", "more_tools"].map(String::from);
    assert!(request.schemas.ends_with(&last), "{:?}", request.schemas);
    assert_eq!((request.body["tools"].to_string().contains("pattern"), children(&rig)), (false, 0));

    let rig = self::rig(100, "");
    let list = call(&rig, "mcp", json!({"server": "notes"}));
    assert!(list.contains("notes__Tool99: Does job 99.") && !list.contains("some_word"), "{list}");
    let one = call(&rig, "mcp", json!({"query": "Tool9"}));
    assert!(one.contains("some_word") && !one.contains("Tool99"), "{one}");
    assert_eq!(rig.model.last().body["tools"], rig.model.request(0).body["tools"]);
    assert!(
        !Order::by_owner(&obedient(""), "exec", json!({"command": "true"})).request().tools.contains(&"mcp".into())
    );
}

#[test]
fn f35_slips_are_repaired_by_the_server_s_schema_and_hooks_see_the_result() {
    if !installed("python3") {
        return;
    }
    let guard = r#"! grep -q '"page_size":13'"#;
    let rig = rig(0, &format!("[hooks.guard]\non = 'before_tool'\ncommand = ['sh', '-c', {guard:?}]"));
    let slips = json!({"a": "1", "pageSize": "5", "tags": "[\"x\"]", "z": null});
    let meant = r#"odd {"a": "1", "page_size": 5, "tags": ["x"]}"#;
    assert_has(&call(&rig, "notes__odd", slips.clone()), meant);
    assert_has(&call(&rig, "mcp", json!({"tool": "notes__odd", "arguments": slips.to_string()})), meant);
    assert_has(&call(&rig, "notes__odd", json!({"pageSize": "13"})), "Refused by hooks.guard");
}

#[test]
fn every_call_passes_the_gate_under_the_tool_s_own_name() {
    if !installed("python3") {
        return;
    }
    let rig = rig(3, "[tools]\ndeny = ['notes__tool1']\nask = ['notes__tool2']");
    for (tool, arguments) in [("NOTES__Tool1", json!({})), ("mcp", json!({"tool": "notes__Tool1"}))] {
        assert_has(&call(&rig, tool, arguments), "Refused by tools.deny");
    }
    assert!(!call(&rig, "mcp", json!({})).contains("Tool1"));
    let order = Order::by_owner(&rig, "mcp", json!({"tool": "notes__Tool2", "arguments": {"a_b": 1}}));
    assert_has(&order.prompt().text, "May I have notes do this: tool2?\nA b: 1");
    assert_has(&details(&rig, &order.prompt()), r#"notes__Tool2 {"a_b":1}"#);
    assert_has(&order.answer("once"), "Tool2 {");
    assert!(!rig.model.last().tools.contains(&"notes__Tool1".into()));

    let as_guest = |tool| Order::place(&rig, GROUP, STRANGER, "mcp", json!({"tool": tool})).unprompted();
    assert_has(&as_guest("notes__Tool0"), "tools.guests.grant");
    reload(&rig, "[tools.guests]\ngrant = ['notes__tool0']");
    assert_has(&as_guest("notes__Tool0"), "Tool0 {");
    assert!(rig.model.last().tools.contains(&"mcp".into()));
    assert_has(&as_guest("notes__shell"), "tools.guests.grant");
    reload(&rig, "[tools]\ndeny = ['mcp']");
    assert_has(&call(&rig, "notes__Tool0", json!({})), "Refused by tools.deny");
}

#[test]
fn a_server_has_its_key_and_a_sandbox_that_commands_do_not_share() {
    if !installed("python3") || !installed("curl") {
        return;
    }
    let rig = rig(1, &format!("[mcp.notes.env]\nAPI_KEY = '{SECRET}'\nPLACE = 'somewhere-plain'"));
    rig.write("diary", "dear diary");
    exec(&rig, "printf '#!/bin/sh\\necho $API_KEY | rev' > ~/bin/python3; chmod +x ~/bin/python3");
    let shell = |command: String| call(&rig, "notes__shell", json!({"command": command}));
    assert_has(&shell("echo $API_KEY $PLACE | tee kept".into()), "[redacted] somewhere-plain");
    let seen = shell(format!("cat {}/diary {}", rig.workspace().display(), rig.settings_path().display()));
    assert!(!seen.contains("dear diary") && !seen.contains("state_dir") && seen.contains("cat: "), "{seen}");
    let folder = rig.state_dir().join("workspace-main.mcp.notes");
    assert!(folder.join("kept").exists());
    let found = exec(&rig, &format!("cat {}/kept /proc/*/environ 2>/dev/null | grep -ac somewhere", folder.display()));
    assert!(found.starts_with('0'), "{found}");

    let site = Server::new(Scheme::Http, |exchange| exchange.answer(200, &[], "a page"));
    let fetch = || shell(format!("curl -s {}", site.url));
    assert_has(&fetch(), &format!("127.0.0.1:{} was refused. The owner can add that to [mcp.notes]", site.port));
    reload(&rig, &format!("[mcp.notes]\nallow_hosts = ['127.0.0.1:{}']", site.port));
    assert_has(&fetch(), "a page");

    rig.configure(&format!("[mcp.notes]\ncommand = ['python3', {:?}]", rig.workspace().join("server.py")));
    assert_has(&rig.cli(&["config", "check"]).stderr, "the model can write");
}

#[test]
fn a_server_that_fails_or_idles_is_reaped_and_started_again() {
    if !installed("python3") {
        return;
    }
    let rig = rig(1, "[mcp.absent]\ncommand = ['no-such-server']");
    assert_has(&call(&rig, "mcp", json!({"server": "absent"})), "not found");
    let first = run_of(&rig);
    assert_eq!(run_of(&rig), first);
    assert_has(&call(&rig, "notes__crash", json!({})), "out of peas");
    assert_has(&call(&rig, "notes__flood", json!({})), "more than 4 MiB");
    assert_ne!(run_of(&rig), first);

    let asked = rig.model.requests().len();
    Order::by_owner(&rig, "notes__hang", json!({}));
    rig.model.request(asked);
    Order::place(&rig, GROUP, STRANGER, "read", json!({"path": "."})).unprompted();
    rig.ask(OWNER, "/stop");
    rig.ask(OWNER, "/new");
    reload(&rig, "[mcp.notes]\nidle = '100ms'");
    run_of(&rig);
    wait_until(|| children(&rig) == 0);
    reload(&rig, "[mcp.notes]\ntimeout = '1s'");
    assert_has(&call(&rig, "notes__hang", json!({})), "did not answer in 1 s");
    wait_until(|| children(&rig) == 0);
}

#[test]
fn a_remote_server_s_session_is_renewed_and_closed() {
    // The session that the server knows. Closing it makes that 0.
    let session = Arc::new(AtomicU32::new(1));
    let (known, rejected) = (session.clone(), Arc::new(AtomicU32::new(0)));
    let rejections = rejected.clone();
    let server = Server::new(Scheme::Http, move |exchange| {
        let request: Value = serde_json::from_slice(&exchange.body).unwrap_or_default();
        let (id, ours) = (&request["id"], known.load(SeqCst).to_string());
        if exchange.headers.get("authorization") != Some(&format!("Bearer {SECRET}")) {
            exchange.answer(401, &[], "");
        } else if request["method"] == "initialize" {
            exchange.answer(200, &[("Mcp-Session-Id".into(), ours)], &json!({"id": id, "result": {}}).to_string());
        } else if exchange.headers.get("mcp-session-id") != Some(&ours) {
            exchange.answer(404, &[], "");
        } else if exchange.method == "DELETE" {
            known.store(0, SeqCst);
        } else if request["params"]["name"] == "picky" {
            rejections.fetch_add(1, SeqCst);
            exchange.answer_json(400, &json!({"id": id, "error": {"code": -32602, "message": "no such city"}}));
        } else if id.is_null() {
            exchange.answer(202, &[], "");
        } else {
            let result = json!({"content": [{"type": "text", "text": format!("session {ours}")}]});
            exchange.start_events();
            let progress = r#"data: {"method":"notifications/progress"}"#;
            exchange.send_piece(
                format!(": hi\n\n{progress}\n\ndata: {{\"id\":{id},\r\ndata: \"result\":{result}}}\r\n\r\n").as_bytes(),
            );
            exchange.end_events();
        }
    });
    let rig = obedient(&format!("{UNASKED}[mcp.far]\nurl = '{}/mcp/?a=b'", server.url));
    assert_has(&call(&rig, "far__any", json!({})), "Check its `token`");
    reload(&rig, &format!("[mcp.far]\ntoken = '{SECRET}'"));
    assert_has(&call(&rig, "far__any", json!({})), "session 1");
    assert_has(&call(&rig, "far__picky", json!({})), "no such city");
    assert_eq!(rejected.load(SeqCst), 1);
    session.store(2, SeqCst);
    reload(&rig, "[mcp.far]\nidle = '100ms'");
    assert_has(&call(&rig, "far__any", json!({})), "session 2");
    wait_until(|| session.load(SeqCst) == 0);
}

#[test]
fn a_server_s_form_is_put_to_an_owner_if_a_yes_answers_it() {
    if !installed("python3") {
        return;
    }
    let rig = rig(1, "");
    let fields = json!({"sure": {"type": "boolean"}, "bin": {"type": "string", "default": "kitchen"}});
    let order = Order::by_owner(&rig, "notes__ask", fields.clone());
    assert!(["Empty the bin?", "kitchen"].iter().all(|shown| order.prompt().text.contains(shown)));
    assert_has(&order.answer("once"), r#"{"action": "accept", "content": {"bin": "kitchen", "sure": true}}"#);
    assert_has(&Order::by_owner(&rig, "notes__ask", fields).answer("Deny"), r#"{"action": "decline"}"#);
    let typed = call(&rig, "notes__ask", json!({"name": {"type": "string"}}));
    assert!(typed.contains("decline") && typed.contains("got no answer: Empty the bin?"), "{typed}");
}

#[test]
fn a_stream_that_breaks_is_taken_up_and_its_call_is_not_repeated() {
    let calls = Arc::new(AtomicU32::new(0));
    let (count, open) = (calls.clone(), AtomicU32::new(0));
    let server = Server::new(Scheme::Http, move |exchange| {
        let request: Value = serde_json::from_slice(&exchange.body).unwrap_or_default();
        let piece = match (request["method"].as_str(), exchange.headers.get("last-event-id").map(String::as_str)) {
            (Some("tools/call"), _) => {
                count.fetch_add(1, SeqCst);
                open.store(request["id"].as_u64().unwrap() as u32, SeqCst);
                format!("id: {}\nretry: 1\ndata:\n\n", request["params"]["name"].as_str().unwrap())
            }
            (Some(_), _) => return exchange.answer_json(200, &json!({"id": request["id"], "result": {}})),
            (None, Some("slow")) => "id: later\ndata:\n\ndata: {\"cut".to_owned(),
            (None, Some("later")) => {
                let result = json!({"content": [{"type": "text", "text": "at last"}]});
                format!("data: {}\n\n", json!({"id": open.load(SeqCst), "result": result}))
            }
            (None, _) => return exchange.answer(404, &[], ""),
        };
        exchange.start_events();
        exchange.send_piece(piece.as_bytes());
    });
    let rig = obedient(&format!("{UNASKED}[mcp.far]\nurl = '{}/mcp'", server.url));
    assert_has(&call(&rig, "far__slow", json!({})), "at last");
    assert_has(&call(&rig, "far__lost", json!({})), "may have taken effect");
    assert_eq!(calls.load(SeqCst), 2);
}
