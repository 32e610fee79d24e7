//! OpenClaw's WebSocket protocol. `just interop clients` has its own clients speak it.

use super::*;

pub struct Client {
    stream: TcpStream,
    /// Frames that came while another was waited for.
    passed: Vec<Value>,
    pub nonce: String,
}

impl Client {
    pub fn new(open: &Open) -> Self {
        let mut stream = open.connect();
        let request = "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
                       Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";
        stream.write_all(request.as_bytes()).unwrap();
        let (mut client, mut head) = (Self { stream, passed: Vec::new(), nonce: String::new() }, Vec::new());
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(client.bytes(1));
        }
        assert!(String::from_utf8(head).unwrap().contains("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="), "as in RFC 6455");
        client.nonce = client.event("connect.challenge", |_| true)["nonce"].as_str().unwrap().to_owned();
        client
    }

    pub fn signed_in(open: &Open) -> Self {
        let mut client = Self::new(open);
        assert_eq!(client.connect(3, KEY)["payload"]["protocol"], 3);
        client
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.write(0x81, &json!({"type": "req", "id": method, "method": method, "params": params}).to_string());
        self.frame(|frame| frame["id"] == method)
    }

    fn connect(&mut self, protocol: u32, token: &str) -> Value {
        self.call("connect", json!({"minProtocol": protocol, "maxProtocol": protocol, "auth": {"token": token}}))
    }

    pub fn event(&mut self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        self.frame(|frame| frame["event"] == name && wanted(&frame["payload"]))["payload"].take()
    }

    pub fn say(&mut self, message: &str) {
        let sent = self.call("chat.send", json!({"sessionKey": "main", "message": message, "idempotencyKey": message}));
        assert_eq!(sent["payload"]["status"], "started", "{sent}");
    }

    pub fn ending(&mut self) -> Value {
        self.event("chat", |chat| chat["state"] != "delta")
    }

    /// Answers the next ping, which no other method does, and waits until that has been read.
    pub fn confirm(&mut self) {
        let ping = self.frame(Value::is_number);
        self.write(0x8a, &ping.to_string());
        self.call("health", json!({}));
    }

    pub fn has_passed(&self, event: &str) -> bool {
        self.passed.iter().any(|frame| frame["event"] == event)
    }

    pub fn leave(mut self) {
        self.stream.shutdown(std::net::Shutdown::Write).unwrap();
        self.wait_closed();
    }

    pub fn wait_closed(&mut self) {
        self.stream.read_to_end(&mut Vec::new()).expect("the connection is closed");
    }

    fn write(&mut self, kind: u8, text: &str) {
        let length = match text.len() {
            short @ ..126 => vec![0x80 | short as u8],
            medium @ ..65536 => [&[0xfe][..], &(medium as u16).to_be_bytes()].concat(),
            long => [&[0xff][..], &(long as u64).to_be_bytes()].concat(),
        };
        let masked: Vec<u8> = text.bytes().map(|byte| byte ^ 7).collect();
        self.stream.write_all(&[&[kind][..], &length, &[7; 4], &masked].concat()).unwrap();
    }

    fn frame(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        while !self.passed.iter().any(&wanted) {
            let length = match self.bytes(2)[1] {
                126 => u16::from_be_bytes(self.bytes(2).try_into().unwrap()),
                length => length.into(),
            };
            let frame = serde_json::from_slice(&self.bytes(length.into())).unwrap();
            self.passed.push(frame);
        }
        self.passed.remove(self.passed.iter().position(wanted).unwrap())
    }

    fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.stream.read_exact(&mut bytes).unwrap();
        bytes
    }
}

#[test]
fn only_a_connect_with_the_token_opens_it_and_a_new_token_closes_it() {
    let open = Open::new("");
    assert_eq!(Client::new(&open).call("chat.history", json!({}))["ok"], false);
    assert_eq!(Client::new(&open).connect(2, KEY)["error"]["details"]["expectedProtocol"], 4);
    let mut wrong = Client::new(&open);
    assert_eq!(wrong.connect(4, "wrong")["error"]["details"]["code"], "AUTH_TOKEN_MISMATCH");
    assert_eq!(wrong.bytes(4), [0x88, 2, 3, 0xf0]);
    assert_eq!(open.request("GET /", &["Sec-WebSocket-Key: a", "Origin: https://other.example"], "").status, 403);

    let mut client = Client::new(&open);
    let hello = client.connect(4, KEY);
    for method in hello["payload"]["features"]["methods"].as_array().unwrap() {
        let answer = client.call(method.as_str().unwrap(), json!([7]));
        assert!(!answer.to_string().contains("unknown method"), "{answer}");
    }
    assert_eq!(client.call("node.list", json!({}))["error"]["message"], "unknown method: node.list");
    reload(&open.rig, "[gateway]\ntoken = 'quite-another-token'");
    client.wait_closed();
}

#[test]
fn a_conversation_streams_once_and_can_be_read_stopped_and_reset() {
    let (open, gate) = (Open::new(""), Gate::new());
    let mut client = Client::signed_in(&open);
    client.say("ping-a");
    assert_eq!(client.ending()["message"]["content"][0]["text"], "pong-a.");
    assert_eq!(
        client.call("chat.send", json!({"message": "ping-a", "idempotencyKey": "ping-a"}))["payload"]["status"],
        "ok"
    );
    let history = client.call("chat.history", json!({"sessionKey": "main"}));
    let texts = history["payload"]["messages"].as_array().unwrap().iter().map(|it| it["content"][0]["text"].clone());
    assert_eq!(texts.collect::<Value>(), json!(["ping-a", "pong-a."]));

    open.rig.model.script([Reply::text("half of a rather long answer, and then the rest of it").held_midway(&gate)]);
    client.say("go on");
    let delta = client.event("chat", |chat| chat["runId"] == "go on");
    assert!(delta["deltaText"].as_str().unwrap().starts_with("h"), "{delta}");
    assert_eq!(client.call("chat.abort", json!({"sessionKey": "main"}))["payload"]["aborted"], true);
    assert_eq!(client.ending()["state"], "aborted");
    client.say("/queue followup");
    client.ending();
    let history = client.call("chat.history", json!({"sessionKey": "main"}));
    let kinds = history["payload"]["messages"].as_array().unwrap().iter().map(|it| it["kind"].clone());
    assert_eq!(kinds.skip(2).collect::<Value>(), json!(["user", "stop", "command", "notice"]));

    let patched = client.call("sessions.patch", json!({"key": "main", "thinkingLevel": "high"}));
    assert_eq!(patched["payload"]["entry"]["thinkingLevel"], "high");
    assert_eq!(client.call("sessions.patch", json!({"key": "main", "model": "nowhere/x"}))["ok"], false);
    assert_eq!(client.call("sessions.list", json!({}))["payload"]["sessions"][0]["key"], "agent:main:main");
    client.call("sessions.reset", json!({"key": "main"}));
    assert_eq!(client.call("chat.history", json!({}))["payload"]["messages"], json!([]));
    assert_eq!(client.call("chat.send", json!({"sessionKey": "telegram:group:-4001", "message": "hi"}))["ok"], false);
}

#[test]
fn a_job_s_life_is_told_to_every_connection() {
    let (open, gate) = (Open::new(""), Gate::new());
    let (mut client, mut other) = (Client::signed_in(&open), Client::signed_in(&open));
    open.rig.model.script([Reply::text("done").held(&gate)]);
    let job = json!({"schedule": {"everyMs": 3_600_000}, "payload": {"message": "look"}});
    let id = client.call("cron.add", job)["payload"]["id"].take();
    let mut told = |action: &str| assert_eq!(other.event("cron", |job| job["jobId"] == id)["action"], action);
    told("added");
    client.call("cron.update", json!({"id": id, "patch": {"name": "Look"}}));
    told("updated");
    client.call("cron.run", json!({"id": id}));
    told("started");
    gate.open();
    told("finished");
    assert_eq!(client.call("cron.runs", json!({"id": id}))["payload"]["entries"][0]["status"], "delivered");
    client.call("cron.remove", json!({"id": id}));
    told("removed");
}

#[test]
fn a_question_is_answered_from_another_connection_and_a_file_arrives() {
    let open = Open::new("[exec]\nask = 'always'");
    let mut client = Client::signed_in(&open);
    open.rig.model.script([Reply::exec("cat media/inbound/a-*.txt")]);
    client.call(
        "chat.send",
        json!({"message": "ping-a", "attachments": [{"fileName": "../a.txt", "content": "cGVhcw=="}]}),
    );
    let id = client.event("exec.approval.requested", |_| true)["id"].take();
    let resolved = Client::signed_in(&open).call("exec.approval.resolve", json!({"id": id, "decision": "allow-once"}));
    assert_eq!(resolved["ok"], true);
    client.event("exec.approval.resolved", |gone| gone["id"] == id);
    assert_eq!(client.ending()["state"], "final");
    let last = open.rig.model.last();
    assert!(last.said.contains("[Attached: media/inbound/a-") && last.results[0].contains("peas"), "{last:?}");
}

#[test]
fn a_secret_with_a_file_reaches_no_model() {
    let open = Open::new("");
    let mut client = Client::signed_in(&open);
    for message in ["/secret SOME_KEY hush-hush-hush", "/secret", "/secert SOME_KEY hush-hush-hush"] {
        let file = json!([{"fileName": "key.txt", "content": "cGVhcw=="}]);
        client.call("chat.send", json!({"message": message, "attachments": file}));
        assert_eq!(client.ending()["state"], "final");
    }
    let asked = json!({"model": "peaclaw", "messages": [{"role": "user", "content": "/secret OTHER hush-hush"}]});
    assert!(open.post("/v1/chat/completions", asked).body.contains("the AI has not read it"));
    for caption in ["/secret OTHER_KEY hush-hush-hush", "/secret"] {
        let file = open.rig.telegram.file(b"hush");
        open.rig.telegram.post(OWNER, OWNER, json!({"document": file, "caption": caption}));
    }
    let usage = open.rig.expect(OWNER, "To give me a key");
    assert!(crate::support::details(&open.rig, &usage).contains("OTHER_KEY\nSOME_KEY"));
    wait_until(|| open.rig.telegram.calls("deleteMessage").len() == 2);
    assert!(open.rig.model.requests().is_empty() && !open.rig.workspace().join("media").exists());
}
