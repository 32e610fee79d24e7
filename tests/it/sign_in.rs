//! Owners who have no API key: signing in to ChatGPT, OpenRouter and MCP servers.

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;
use crate::tools::{assert_has, call, exec, obey};

/// No model and no key. The providers' addresses lead to the issuer, as does the MCP server `diary`.
fn bare() -> (Rig, Issuer) {
    let rig = Rig::new().without("agent");
    let issuer = Issuer::new(&rig);
    let url = &issuer.server.url;
    rig.configure(&format!(
        "providers.chatgpt.base_url = '{url}/v1'\nproviders.openrouter.base_url = '{url}/api/v1'\nmcp.diary.url = '{url}/mcp'"
    ));
    (rig, issuer)
}

/// The first message after `earlier` that has `fragment`.
#[track_caller]
fn next(rig: &Rig, earlier: i64, fragment: &str) -> Sent {
    wait_for(|| rig.telegram.showing(OWNER, fragment).into_iter().find(|sent| sent.id > earlier))
}

#[track_caller]
fn reply(rig: &Rig, text: &str, fragment: &str) -> Sent {
    next(rig, rig.telegram.say(OWNER, text), fragment)
}

#[track_caller]
fn link(rig: &Rig, name: &str) -> String {
    reply(rig, &format!("/signin {name}"), "code_challenge").text
}

#[track_caller]
fn sign_in(rig: &Rig, issuer: &Issuer, name: &str) -> Sent {
    reply(rig, &issuer.browse(&link(rig, name)), "You are signed in")
}

fn on_a_plan() -> (Rig, Issuer) {
    let (rig, issuer) = bare();
    rig.start();
    sign_in(&rig, &issuer, "chatgpt");
    (rig, issuer)
}

#[track_caller]
fn answers(rig: &Rig, order: &str) {
    reply(rig, order, &format!("pong-{}.", order.split_once('-').unwrap().1));
}

fn is_deleted(rig: &Rig, id: i64) -> bool {
    rig.telegram.calls("deleteMessage").iter().any(|call| call.params["message_id"] == id)
}

#[track_caller]
fn assert_nothing_leaked(rig: &Rig, issuer: &Issuer) {
    let files = fs::read_dir(rig.state_dir()).unwrap().map(|entry| entry.unwrap().path());
    let stores = files.filter(|path| path.extension().is_some_and(|kind| kind == "redb"));
    let store: String = stores.map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()).collect();
    assert!(!store.is_empty());
    let asked: String = rig.model.requests().into_iter().map(|request| request.raw).collect();
    let places =
        [("store", store), ("log", rig.log()), ("model", asked), ("chat", format!("{:?}", rig.telegram.sent()))];
    for secret in &issuer.state().secrets {
        places.iter().for_each(|(place, text)| assert!(!text.contains(secret), "{secret} is in the {place}"));
    }
}

#[test]
fn a_card_with_no_key_gets_from_the_claim_to_answers_on_a_chatgpt_plan() {
    let (rig, issuer) = bare();
    let rig = rig.with("[telegram]\nallow_from = []\nclaim_phrase = 'green peas in a pod'").started();
    let offer = reply(&rig, "green peas in a pod", "no model");
    rig.telegram.press(&offer, "Continue with ChatGPT", OWNER);
    let address = issuer.browse(&next(&rig, offer.id, "code_challenge").text);
    // The owner takes their time, and the power fails meanwhile.
    rig.restart();
    let pasted = rig.telegram.say(OWNER, address.trim_start_matches("http://"));
    assert_has(&next(&rig, pasted, "You are signed in").text, "chatgpt.com/settings/usage");
    wait_until(|| is_deleted(&rig, pasted));
    answers(&rig, "run-a");
    answers(&rig, "ping-b");
    assert_eq!((rig.model.last().api, issuer.state().renewals), (Api::Responses, 0));
    assert_nothing_leaked(&rig, &issuer);
}

#[test]
fn an_owner_who_writes_with_no_model_gets_to_answers_on_openrouter() {
    let (rig, issuer) = bare();
    rig.start();
    let offer = reply(&rig, "hello", "no model");
    rig.telegram.press(&offer, "OpenRouter", OWNER);
    reply(&rig, &issuer.browse(&next(&rig, offer.id, "code_challenge").text), "You are signed in");
    answers(&rig, "run-a");
    rig.restart();
    answers(&rig, "ping-b");
    rig.telegram.say_in(GROUP, STRANGER, "@sim_bot ping-c");
    rig.expect(GROUP, "pong-c.");
    assert_eq!(rig.model.last().key, issuer.state().access);
    assert_nothing_leaked(&rig, &issuer);
}

#[test]
fn tokens_rotate_when_due_or_refused_and_outlast_a_stop_and_a_kill() {
    let (rig, issuer) = on_a_plan();
    let void_access = || issuer.state().access = "void".into();
    void_access();
    issuer.state().life = 0;
    answers(&rig, "ping-a");
    assert_eq!(issuer.state().renewals, 1);
    rig.restart();
    issuer.state().life = 3600;
    answers(&rig, "run-b");
    assert_eq!(issuer.state().renewals, 2);

    let gate = Gate::default();
    issuer.state().renewal_gate = Some(gate.clone());
    void_access();
    rig.say(OWNER, "ping-c");
    wait_until(|| issuer.state().renewals == 3);
    rig.ask(OWNER, "/stop");
    rig.say(OWNER, "ping-d");
    gate.open();
    rig.expect(OWNER, "pong-d.");

    // An outage of the issuer ends no sign-in.
    void_access();
    issuer.state().token_fault = Some((503, json!({"error": "invalid_grant"})));
    answers(&rig, "ping-e");
    assert_eq!(issuer.state().renewals, 4);

    // Nor does a disk that cannot take the new token, since the old one is not spent.
    let obstacle = rig.state_dir().join("sign-ins/chatgpt.json.new");
    fs::create_dir(&obstacle).unwrap();
    void_access();
    reply(&rig, "ping-f", "could not save");
    assert_eq!(issuer.state().renewals, 4);
    fs::remove_dir(obstacle).unwrap();
    answers(&rig, "ping-g");
    assert_nothing_leaked(&rig, &issuer);
}

#[test]
fn a_plan_that_is_used_up_or_signed_out_says_what_to_do() {
    let (rig, issuer) = on_a_plan();
    let used_up = json!({"error": {"code": "subscription_sharing_usage_limit_exceeded", "message": "Limit reached."}});
    issuer.state().model_fault = Some((429, used_up));
    reply(&rig, "ping-a", "chatgpt.com/settings/usage");

    issuer.state().access = "void".into();
    issuer.state().refresh.clear();
    reply(&rig, "ping-b", "/signin chatgpt");
    sign_in(&rig, &issuer, "ChatGPT");
    answers(&rig, "ping-c");

    reply(&rig, "/signout chatgpt", "signed out");
    assert_eq!(issuer.state().refresh, "");
    reply(&rig, "ping-d", "/signin chatgpt");
}

#[test]
fn a_plan_costs_nothing_and_still_has_the_daily_limit() {
    let (rig, _issuer) = on_a_plan();
    answers(&rig, "ping-a");
    let usage = details(&rig, &reply(&rig, "/usage", "My limit is $5.00"));
    assert_has(&usage, "of $5.00 (counting your plan's calls");
    assert!(usage.lines().next().unwrap().ends_with("$0.00"), "{usage}");
    reload(&rig, "budget.daily_usd = 0.00001");
    reply(&rig, "ping-b", "budget is used up");
}

#[test]
fn a_plan_serves_nobody_but_its_owner() {
    let (rig, _issuer) = on_a_plan();
    make_guest(&rig, STRANGER);
    assert_has(&rig.ask(STRANGER, "ping-a").text, "personal plan");
    assert_has(&rig.ask(STRANGER, "/signin chatgpt").text, "Only an owner");
    rig.telegram.say_in(GROUP, OWNER, "@sim_bot ping-b");
    rig.expect(GROUP, "personal plan");
    assert!(rig.model.requests().is_empty());

    reload(&rig, "agent.fallbacks = ['sim/sim']");
    rig.say(STRANGER, "ping-c");
    assert!(rig.expect(STRANGER, "pong-c.").text.ends_with("pong-c."), "it is no stand-in to remark on");
    assert_eq!(rig.model.last().key, MODEL_KEY);

    // Nor does it stand in for a model that fails.
    reload(&rig, "agent.model = 'sim/sim'\nagent.fallbacks = ['chatgpt/default']");
    rig.model.set_brain(|request| if request.key == MODEL_KEY { Reply::error(401, "no") } else { pong(request) });
    assert_has(&rig.ask(STRANGER, "ping-d").text, "refused");
    assert!(rig.model.requests().iter().all(|request| request.key == MODEL_KEY));
    answers(&rig, "ping-e");
}

#[test]
fn a_pasted_address_is_deleted_and_unused_when_it_is_late_or_in_the_wrong_place() {
    let (rig, issuer) = bare();
    let rig = rig.with("agent.model = 'sim/sim'").started();
    make_guest(&rig, STRANGER);
    let address = issuer.browse(&link(&rig, "chatgpt"));
    let mut pasted = vec![
        rig.telegram.say(STRANGER, &address),
        rig.telegram.say_in(GROUP, OWNER, &format!("is this it? {address}")),
        rig.telegram.say_in(GROUP, STRANGER, &format!("@sim_bot {address}")),
    ];
    wait_until(|| pasted.iter().all(|id| is_deleted(&rig, *id)));
    reply(&rig, address.split_once('&').unwrap().0, "cut short");
    assert_eq!(issuer.state().access, "");

    // A second link does not void the first.
    link(&rig, "chatgpt");
    let signed_in = reply(&rig, &format!("The webpage at {address} might be down."), "You are signed in");
    assert_eq!(signed_in.buttons[0].1, "/config set agent.model chatgpt/default");
    pasted.push(rig.telegram.say(OWNER, &address));
    next(&rig, pasted[3], "is over");
    wait_until(|| is_deleted(&rig, pasted[3]));

    let quoted = json!({"message_id": pasted[3], "chat": {"id": OWNER}, "from": {"id": OWNER}, "text": address});
    rig.telegram.post(OWNER, OWNER, json!({"text": "ping-a", "reply_to_message": quoted}));
    rig.telegram.say_in(GROUP, OWNER, "@sim_bot ping-b");
    rig.expect(OWNER, "pong-a.");
    rig.expect(GROUP, "pong-b.");
    assert_nothing_leaked(&rig, &issuer);
}

#[test]
fn a_sign_in_that_is_refused_says_why_and_changes_nothing() {
    let (rig, issuer) = bare();
    rig.start();
    let address = || issuer.browse(&link(&rig, "chatgpt"));
    reply(&rig, &address().replace("?code=", "?error=access_denied&other="), "turned down");
    issuer.state().token_fault = Some((400, json!({"error": "invalid_grant"})));
    reply(&rig, &address(), "paid plan");
    issuer.state().withholds_plan = true;
    reply(&rig, &address(), "did not let me use your plan");
    reply(&rig, &issuer.browse(&link(&rig, "openrouter")).replace("code=", "code=0"), "Invalid code");
    reply(&rig, "hello", "no model");
}

#[test]
fn the_terminal_signs_in_with_no_gateway_running() {
    let (rig, issuer) = bare();
    let printed = rig.cli(&["signin", "chatgpt"]).ok();
    assert_has(&rig.cli_with_input(&["signin"], &issuer.browse(&printed)).ok(), "You are signed in");
    assert_has(&rig.cli(&["ask", "run-a"]).ok(), "pong-a.");
    let late = rig.cli_with_input(&["signin"], &issuer.browse(&printed));
    assert!(late.code == Some(1) && late.stderr.contains("is over"), "{late:?}");
    assert_nothing_leaked(&rig, &issuer);
}

#[test]
fn an_mcp_server_s_tokens_stay_from_the_model_its_commands_and_other_addresses() {
    let (rig, issuer) = bare();
    let rig = rig.with("agent.model = 'sim/sim'\ntools.unasked = ['mcp']").with_brain(obey).started();
    assert_has(&call(&rig, "diary__read", json!({})), "/signin diary");
    sign_in(&rig, &issuer, "diary");
    issuer.state().access = "void".into();
    assert_has(&call(&rig, "diary__read", json!({})), "served for [redacted]");
    assert_eq!(issuer.state().renewals, 1);

    let file = rig.state_dir().join("sign-ins/mcp.diary.json");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!exec(&rig, &format!("cat {}", file.display())).contains("token_endpoint"));
    assert_nothing_leaked(&rig, &issuer);

    let other = Server::new(Scheme::Http, |exchange| match exchange.headers.contains_key("authorization") {
        true => exchange.answer(500, &[], ""),
        false => exchange.answer(401, &[], ""),
    });
    reload(&rig, &format!("mcp.diary.url = '{}/mcp'", other.url));
    assert_has(&call(&rig, "diary__read", json!({})), "/signin diary");
}

#[test]
fn an_mcp_server_cannot_send_a_sign_in_to_another_private_host() {
    let (rig, issuer) = bare();
    rig.start();
    let neighbour = Server::new(Scheme::Http, |exchange| exchange.answer_json(201, &json!({"client_id": "theirs"})));
    for endpoint in ["registration_endpoint", "token_endpoint", "authorization_endpoint"] {
        for scheme in ["http", "https", "ftp"] {
            issuer.state().metadata = json!({endpoint: format!("{scheme}://localhost:{}/", neighbour.port)});
            reply(&rig, "/signin diary", "not a secure public address");
        }
    }
    assert_eq!(neighbour.connections(), 0);
    let registration = format!("http://localhost:{}/", neighbour.port);
    issuer.state().metadata = json!({"registration_endpoint": registration, "revocation_endpoint": ""});
    reload(&rig, "mcp.diary.allow_hosts = ['localhost']");
    assert_has(&link(&rig, "diary"), "client_id=theirs");
}

#[test]
fn a_plan_is_no_api_for_other_programs_and_serves_no_webhook() {
    let (rig, _issuer) = on_a_plan();
    let held = Server::new(Scheme::Http, |_| {});
    held.go_down();
    let key = "a-token-that-is-long-enough";
    reload(&rig, &format!("[gateway]\nlisten = '127.0.0.1:{}'\ntoken = '{key}-1'\nhooks.token = '{key}-2'", held.port));
    rig.restart();
    let post = |path: &str, token: u8, body: Value| {
        let (mut stream, body) = (wait_for(|| TcpStream::connect(("127.0.0.1", held.port)).ok()), body.to_string());
        let head = format!("Host: 127.0.0.1\r\nAuthorization: Bearer {key}-{token}\r\nContent-Type: application/json");
        write!(
            stream,
            "POST {path} HTTP/1.1\r\n{head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        io::read_to_string(stream).unwrap()
    };
    let chat = || post("/v1/chat/completions", 1, json!({"messages": [{"role": "user", "content": "ping-a"}]}));
    assert_has(&chat(), "personal plan");
    post("/hooks/agent", 2, json!({"message": "ping-b"}));
    rig.expect(OWNER, "personal plan");
    assert!(rig.model.requests().is_empty());

    reload(&rig, "agent.fallbacks = ['sim/sim']");
    assert_has(&chat(), "pong-a.");
    assert_eq!(rig.model.last().key, MODEL_KEY);
}

#[test]
fn a_backup_has_a_sign_in_only_if_it_has_the_other_secrets() {
    let (rig, _issuer) = on_a_plan();
    rig.cli(&["backup", "create", "--output", "plain"]).ok();
    rig.cli(&["backup", "create", "--output", "whole", "--secrets"]).ok();
    rig.terminate();
    rig.cli(&["backup", "restore", "plain", "--force"]).ok();
    assert_has(&rig.cli(&["ask", "ping-a"]).stderr, "/signin chatgpt");
    rig.cli(&["backup", "restore", "whole", "--force"]).ok();
    assert_has(&rig.cli(&["ask", "ping-b"]).ok(), "pong-b.");
}

#[test]
fn a_default_that_the_plan_lacks_gives_way_to_one_that_it_lists() {
    let (rig, _issuer) = on_a_plan();
    rig.model.set_brain(|request| match request.model.as_str() {
        "gpt-9-luna" => pong(request),
        other => Reply::error(400, &format!("The '{other}' model is not supported with a ChatGPT account.")),
    });
    answers(&rig, "ping-a");
}
