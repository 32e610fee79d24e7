//! OpenClaw's apps. `just interop devices` has its own node host and client library do the same.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use ring::digest::{SHA256, digest};
use ring::signature::{Ed25519KeyPair, KeyPair};

use super::socket::Client;
use super::*;
use crate::tools::{Order, assert_has, call, obey};

const ALL_SCOPES: [&str; 1] = ["operator.admin"];
const COMMANDS: [&str; 6] = ["system.notify", "camera.snap", "location.get", "sms.send", "system.run", "obey me"];

struct Phone<'a> {
    open: &'a Open,
    key: Ed25519KeyPair,
}

impl<'a> Phone<'a> {
    fn new(open: &'a Open, seed: u8) -> Self {
        Self { open, key: Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap() }
    }

    fn paired(open: &'a Open, seed: u8, button: &str) -> Self {
        let phone = Self::new(open, seed);
        assert_eq!(phone.refusal("node", json!({"bootstrapToken": setup_code(open)})), "PAIRING_REQUIRED");
        phone.answer(button);
        phone
    }

    fn id(&self) -> String {
        digest(&SHA256, self.key.public_key().as_ref()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Presses a button under the newest question about it, and gives the reply.
    fn answer(&self, button: &str) -> String {
        let (telegram, id) = (&self.open.rig.telegram, self.id());
        let is_its = |sent: &Sent| sent.buttons.iter().any(|(_, data)| data.ends_with(&id[..12]));
        let question = wait_for(|| telegram.sent().pop().filter(is_its));
        telegram.press(&question, button, OWNER);
        wait_for(|| telegram.sent().pop().filter(|sent| sent.id > question.id)).text
    }

    fn request(&self, role: &str, scopes: &[&str], auth: Value, nonce: &str) -> Value {
        let token = auth["token"].as_str().or(auth["bootstrapToken"].as_str()).unwrap_or_default();
        let signed =
            format!("v3|{}|openclaw-android|ui|{role}|{}|7|{token}|{nonce}|android|", self.id(), scopes.join(","));
        json!({
            "minProtocol": 4, "maxProtocol": 4, "role": role, "scopes": scopes, "auth": auth, "commands": COMMANDS,
            "client": {"id": "openclaw-android", "mode": "ui", "platform": "Android", "displayName": "Pixel\n<b>"},
            "device": {
                "id": self.id(), "nonce": nonce, "signedAt": 7,
                "publicKey": BASE64_URL_SAFE_NO_PAD.encode(self.key.public_key()),
                "signature": BASE64_URL_SAFE_NO_PAD.encode(self.key.sign(signed.as_bytes())),
            },
        })
    }

    fn connect(&self, role: &str, scopes: &[&str], auth: Value) -> (Client, Value) {
        let mut client = Client::new(self.open);
        let request = self.request(role, scopes, auth, &client.nonce);
        let answer = client.call("connect", request);
        (client, answer)
    }

    fn refusal(&self, role: &str, auth: Value) -> Value {
        let scopes: &[&str] = if role == "node" { &[] } else { &ALL_SCOPES };
        self.connect(role, scopes, auth).1["error"]["details"]["code"].take()
    }

    #[track_caller]
    fn come_as(&self, role: &str, scopes: &[&str]) -> Client {
        let (client, hello) = self.connect(role, scopes, kept_token());
        assert_eq!(hello["ok"], true, "{hello}");
        client
    }
}

fn kept_token() -> Value {
    json!({"token": "paired-by-device-key"})
}

fn setup_code(open: &Open) -> String {
    let message = open.rig.ask(OWNER, "/devices add").text;
    let code = BASE64_URL_SAFE_NO_PAD.decode(message.split_whitespace().last().unwrap()).expect(&message);
    let code: Value = serde_json::from_slice(&code).unwrap();
    assert_eq!(code["url"], format!("ws://127.0.0.1:{}", open.held.port));
    code["bootstrapToken"].as_str().unwrap().to_owned()
}

/// Answers the next call with `outcome`, and gives its command and parameters.
fn serve(node: &mut Client, mut outcome: Value) -> (Value, Value) {
    let mut asked = node.event("node.invoke.request", |_| true);
    outcome["id"] = asked["id"].take();
    assert_eq!(node.call("node.invoke.result", outcome)["ok"], true);
    (asked["command"].take(), serde_json::from_str(asked["paramsJSON"].as_str().unwrap()).unwrap())
}

fn gives(payload: Value) -> Value {
    json!({"ok": true, "payloadJSON": payload.to_string()})
}

#[test]
fn a_setup_code_lets_one_key_ask_and_only_a_button_lets_it_in() {
    let open = Open::new("");
    let (rig, phone, other) = (&open.rig, Phone::new(&open, 1), Phone::new(&open, 2));
    make_guest(rig, STRANGER);
    assert_has(&rig.ask(STRANGER, "/devices add").text, "Only an owner");
    assert_eq!(phone.refusal("node", json!({})), "AUTH_TOKEN_MISSING");
    let code = setup_code(&open);
    assert_eq!(open.request("POST /page/in", &[], &json!({"text": code}).to_string()).status, 401);
    let auth = json!({"bootstrapToken": code});
    let signed_for_another = phone.request("node", &[], auth.clone(), "an earlier nonce");
    let answer = Client::new(&open).call("connect", signed_for_another);
    assert_eq!(answer["error"]["details"]["code"], "DEVICE_AUTH_SIGNATURE_INVALID");

    for _ in 0..2 {
        assert_eq!(phone.connect("node", &[], auth.clone()).1["error"]["details"]["pauseReconnect"], false);
    }
    assert_eq!(other.refusal("node", auth.clone()), "AUTH_BOOTSTRAP_TOKEN_INVALID");
    assert_eq!(phone.refusal("operator", kept_token()), "PAIRING_REQUIRED");
    assert_has(&phone.answer("Allow"), "Pixel b is paired");
    assert_eq!(rig.telegram.showing(OWNER, "asks to be paired").len(), 1);
    let hello = phone.connect("node", &[], auth).1;
    let handed = &hello["payload"]["auth"]["deviceTokens"][0];
    assert_eq!(handed["scopes"], json!(["operator.approvals", "operator.write", "operator.read"]), "{hello}");
    assert_eq!(handed["deviceToken"], kept_token()["token"]);
    assert_eq!(other.refusal("operator", kept_token()), "AUTH_DEVICE_TOKEN_MISMATCH");
    assert_eq!(open.status(&["Authorization: Bearer paired-by-device-key"]), 401);

    // The port's token lets a node ask too.
    assert_eq!(other.refusal("node", json!({"token": KEY})), "PAIRING_REQUIRED");
    assert_has(&other.answer("Deny"), "stays out");
    assert_eq!(other.connect("node", &[], json!({"token": KEY})).1["error"]["details"]["pauseReconnect"], true);

    rig.restart();
    open.wait_opened(2);
    let (mut node, mut chat) = (phone.come_as("node", &[]), phone.come_as("operator", &ALL_SCOPES));
    assert_eq!(node.call("chat.send", json!({"message": "ping-a"}))["ok"], false);
    assert_eq!(rig.cli(&["nodes"]).ok(), "Pixel b: connected\n");
    assert_has(&rig.ask(STRANGER, "/devices").text, "No device");
    rig.telegram.press(&rig.ask(OWNER, "/devices"), "Unpair 1. Pixel b", OWNER);
    node.wait_closed();
    chat.wait_closed();
    assert_eq!(phone.refusal("node", kept_token()), "AUTH_DEVICE_TOKEN_MISMATCH");
    assert_has(&rig.cli(&["nodes"]).ok(), "No node");
    assert!(rig.model.requests().is_empty());
}

#[test]
fn an_app_that_came_by_the_ports_token_is_unpaired_with_it() {
    let open = Open::new("");
    let (rig, phone) = (&open.rig, Phone::new(&open, 1));
    assert_eq!(phone.refusal("node", json!({"token": KEY})), "PAIRING_REQUIRED");
    phone.answer("Allow");
    let is_offered = |ping| {
        rig.ask(OWNER, ping);
        rig.model.last().tools.contains(&"nodes".to_owned())
    };
    assert!(is_offered("ping-a"));
    reload(rig, "[gateway]\ntoken = 'another-token-for-the-port'");
    assert_has(&rig.cli(&["nodes"]).ok(), "No node");
    assert!(!is_offered("ping-b"));

    open.wait_opened(2);
    Phone::paired(&open, 2, "Allow");
    reload(rig, "[gateway]\ntoken = 'a-third-token-for-the-port'");
    assert_has(&rig.cli(&["nodes"]).ok(), "Pixel b: not connected");
}

#[test]
fn an_app_has_the_scopes_that_it_was_given_and_asks_for() {
    let open = Open::new("[exec]\nask = 'always'");
    let phone = Phone::paired(&open, 1, "Allow");
    let (mut everyday, mut reader) =
        (phone.come_as("operator", &ALL_SCOPES), phone.come_as("operator", &["operator.read"]));
    let lacks = |answer: Value, scope| assert_has(&answer.to_string(), &format!("missing scope: operator.{scope}"));
    assert_eq!(reader.call("chat.history", json!({}))["ok"], true);
    lacks(reader.call("chat.send", json!({"message": "ping-a"})), "write");
    lacks(reader.call("exec.approval.list", json!({})), "approvals");
    lacks(everyday.call("cron.add", json!({})), "admin");
    for message in ["/config set guests.messages_per_hour 7", "/Devices: add", "/approve always"] {
        lacks(everyday.call("chat.send", json!({"message": message})), "admin");
    }

    let change = json!({"action": "config.patch", "raw": {"exec": {"ask": "off"}}});
    let promotion = json!({"action": "role", "name": format!("User{STRANGER}"), "role": "family"});
    make_guest(&open.rig, STRANGER);
    for (tool, call, may_answer) in
        [("exec", json!({"command": "echo peas"}), true), ("gateway", change, false), ("people", promotion, false)]
    {
        open.rig.model.script([Reply::call(tool, call)]);
        everyday.say(&format!("use {tool}"));
        let id = everyday.event("exec.approval.requested", |_| true)["id"].take();
        let answer = everyday.call("exec.approval.resolve", json!({"id": id, "decision": "allow-once"}));
        assert_eq!(answer["ok"], may_answer, "{answer}");
        if !may_answer {
            everyday.call("chat.abort", json!({}));
        }
        everyday.ending();
    }
    reader.call("health", json!({}));
    assert!(!reader.has_passed("exec.approval.requested"));

    Phone::paired(&open, 1, "Allow with full control");
    everyday.wait_closed();
    assert_eq!(phone.come_as("operator", &ALL_SCOPES).call("sessions.reset", json!({"key": "main"}))["ok"], true);
    Phone::paired(&open, 2, "Allow");
    assert_has(&open.rig.cli(&["nodes", "revoke", "pixel b 2"]).ok(), "Revoked");
    let listed = open.rig.ask(OWNER, "/devices").text;
    assert!(listed.contains("1. Pixel b, an app with full control") && !listed.contains("Pixel b 2"), "{listed}");
}

#[test]
fn an_owner_s_app_does_not_show_a_family_member_s_conversation_or_reminders() {
    let open = Open::new("");
    let (rig, phone) = (&open.rig, Phone::paired(&open, 1, "Allow with full control"));
    let mut app = phone.come_as("operator", &ALL_SCOPES);
    make_guest(rig, STRANGER);
    rig.ask(STRANGER, "ping-a");
    let history = json!({"sessionKey": format!("agent:main:telegram:direct:{STRANGER}")});
    assert_has(&app.call("chat.history", history.clone()).to_string(), "ping-a");
    assert_eq!(app.call("sessions.list", json!({"search": STRANGER.to_string()}))["payload"]["count"], 1);
    rig.ask(STRANGER, "/remind 1h the surprise");
    assert_has(&app.call("cron.list", json!({})).to_string(), "the surprise");
    rig.ask(OWNER, &format!("/people family User{STRANGER}"));
    assert_eq!(app.call("cron.list", json!({}))["payload"]["total"], 0);
    rig.model.script([Reply::call("cron", json!({"action": "list"})), Reply::text("None.")]);
    app.say("list the jobs");
    app.ending();
    assert_has(&rig.model.last().results[0], "There are no jobs");
    assert_has(&rig.cli(&["cron", "list"]).ok(), "the surprise");
    assert_has(&app.call("chat.history", history).to_string(), "a family member's own");
    assert_eq!(app.call("sessions.list", json!({"search": STRANGER.to_string()}))["payload"]["count"], 0);
}

#[test]
fn what_is_private_on_a_device_asks_and_its_answer_is_a_stranger_s() {
    let open = Open::new("");
    let (rig, phone) = (&open.rig, Phone::paired(&open, 1, "Allow"));
    rig.model.set_brain(obey);
    let order = |arguments| Order::by_owner(rig, "nodes", arguments);
    assert_has(&call(rig, "nodes", json!({"action": "location_get"})), "is not connected");
    let mut node = phone.come_as("node", &[]);
    let status = order(json!({"action": "status"}));
    assert_has(&status.result(), "offers notify, camera_snap, location_get, invoke sms.send\n");
    assert_eq!(status.request().raw.matches(r#""node":{"#).count(), 1, "exec has no use for it");
    for (arguments, why) in [
        (json!({"action": "invoke", "invokeCommand": "system.run"}), "No app runs programs"),
        (json!({"action": "invoke", "invokeCommand": "camera.snap"}), "use the action camera_snap"),
        (json!({"action": "camera_snap", "facing": "up"}), "front, back, both"),
        (json!({"action": "camera_clip", "duration": "2h"}), "from 1 to 60000"),
        (json!({"action": "notifications_list"}), "does not offer that"),
        (json!({"action": "approve"}), "Only an owner pairs"),
    ] {
        assert_has(&call(rig, "nodes", arguments), why);
    }
    assert_has(&call(rig, "exec", json!({"command": "true", "node": "Pixel b"})), "paired node (none)");
    let notice = order(json!({"action": "notify", "body": "Tea"}));
    assert_eq!(serve(&mut node, json!({"ok": true})), (json!("system.notify"), json!({"title": "", "body": "Tea"})));
    assert_has(&notice.unprompted(), "has taken the notification");

    assert_has(&order(json!({"action": "location_get"})).answer("Deny"), "the owner said no");
    for is_first in [true, false] {
        let finding = order(json!({"action": "location_get", "node": "pixel b", "desiredAccuracy": "coarse"}));
        if is_first {
            assert_has(&finding.prompt().text, "May I look up the location on Pixel b?");
            rig.telegram.press(&finding.prompt(), "Always", OWNER);
        }
        let (_, params) = serve(&mut node, gives(json!({"lat": 48.2, "next": "http://127.0.0.1:9/"})));
        assert_eq!(params["desiredAccuracy"], "coarse");
        assert!(finding.result().starts_with("<<<EXTERNAL_UNTRUSTED") && finding.result().contains("48.2"));
    }

    let (photo, jpeg) =
        (order(json!({"action": "camera_snap", "facing": "both"})), b"\xff\xd8\xff\xe0 peas".repeat(9000));
    rig.telegram.press(&photo.prompt(), "Allow once", OWNER);
    let (_, params) = serve(&mut node, gives(json!({"format": "jpg", "base64": BASE64_STANDARD.encode(&jpeg)})));
    assert_eq!(params["facing"], "front");
    serve(&mut node, json!({"ok": false, "error": {"code": "CAMERA_DISABLED"}}));
    let result = photo.result();
    let path = result.lines().next().unwrap().strip_prefix("Saved as ").expect(&result);
    assert_eq!(std::fs::read(rig.workspace().join(path)).unwrap(), jpeg);
    assert!(result.contains("CAMERA_DISABLED") && result.len() < 1000, "{result}");

    let text = order(json!({"action": "invoke", "invokeCommand": "sms.send", "invokeParamsJson": {"message": "Hi"}}));
    let prompt = text.prompt();
    assert!(prompt.text.contains("Message: Hi") && prompt.buttons.iter().all(|(label, _)| label != "Always"));
    rig.telegram.press(&prompt, "Allow once", OWNER);
    node.event("node.invoke.request", |_| true);
    drop(node);
    assert_has(&text.result(), "outcome unknown");

    make_guest(rig, STRANGER);
    let by_guest = Order::place(rig, STRANGER, STRANGER, "nodes", json!({"action": "location_get"}));
    assert_has(&by_guest.result(), "not allowed here");
}

#[test]
fn a_client_that_comes_back_gets_the_ending_that_it_missed() {
    let open = Open::new("");
    let (rig, phone, other) = (&open.rig, Phone::paired(&open, 1, "Allow"), Phone::paired(&open, 2, "Allow"));
    let come = || phone.come_as("operator", &ALL_SCOPES);
    let begin = |run: &str| {
        let (mut client, gate) = (come(), Gate::new());
        rig.model.script([Reply::text(format!("{run} is done")).held(&gate)]);
        client.say(run);
        gate.wait_reached();
        (client, gate)
    };
    let expect = |mut client: Client, run: &str, text: &str| {
        let ending = client.ending();
        assert_eq!((&ending["runId"], &ending["sessionKey"]), (&json!(run), &json!("agent:main:main")));
        assert_eq!(ending["message"]["content"][0]["text"], text);
        client.confirm();
    };
    let has_nothing_for = |mut client: Client| {
        client.call("health", json!({}));
        !client.has_passed("chat")
    };

    // It is away when the turn ends, and the gateway restarts before it is back.
    let (client, gate) = begin("one");
    client.leave();
    gate.open();
    wait_until(|| status(rig)["unanswered"] == 0);
    rig.restart();
    open.wait_opened(2);
    assert!(has_nothing_for(other.come_as("operator", &ALL_SCOPES)));
    expect(come(), "one", "one is done");

    // It is back before the end, and its old connection still looks alive.
    let (_old, gate) = begin("two");
    let client = come();
    gate.open();
    expect(client, "two", "two is done");

    // The ending was written to a connection that then died.
    let (mut client, gate) = begin("three");
    gate.open();
    client.ending();
    client.leave();
    expect(come(), "three", "three is done");

    // The gateway dies in mid-turn.
    let _held = begin("ping-a");
    rig.kill();
    rig.start();
    open.wait_opened(3);
    expect(come(), "ping-a", "pong-a.");
    assert!(has_nothing_for(come()));
}
