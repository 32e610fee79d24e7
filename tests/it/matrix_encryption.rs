//! An encrypted group on a small fake homeserver, whose people also do what no real app would. `just interop` has
//! Synapse and a real app.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use vodozemac::megolm::{self, GroupSession, InboundGroupSession, MegolmMessage, SessionKey};
use vodozemac::olm::{self, Account};
use vodozemac::{Curve25519PublicKey, Ed25519PublicKey, Ed25519Signature};

use crate::support::*;

const BOT: &str = "@pea:test";
const ANNA: &str = "@anna:test";
const BERT: &str = "@bert:test";
const ROOM: &str = "!room:test";
const OLM: &str = "m.olm.v1.curve25519-aes-sha2";
const MEGOLM: &str = "m.megolm.v1.aes-sha2";

#[derive(Default)]
struct Home {
    /// For the bot. A position is a count of these. Those without an id are for its device.
    events: Vec<Value>,
    /// The furthest position that the bot has given. What was for its device before that is gone.
    passed: usize,
    members: Vec<&'static str>,
    /// Each person's one device, and the one-time keys of it.
    devices: Value,
    one_time_keys: Value,
    identity: Value,
    letters: Vec<Value>,
    said: Vec<Value>,
}

impl Home {
    fn answer(&mut self, path: &str, body: &Value) -> Value {
        let (route, query) = path.split_once('?').unwrap_or((path, ""));
        match route.split('/').skip(4).collect::<Vec<_>>()[..] {
            ["account", "whoami"] => return json!({"user_id": BOT, "device_id": "D"}),
            ["joined_rooms"] => return json!({"joined_rooms": [ROOM]}),
            ["sync"] => return self.sync(query.split_once("since=").map(|(_, since)| since.parse().unwrap())),
            ["keys", "query"] => {
                return json!({"device_keys": self.devices, "self_signing_keys": {BOT: self.identity["self_signing_key"]}});
            }
            ["keys", "claim"] => return json!({"one_time_keys": self.one_time_keys}),
            ["keys", "upload"] => {
                for (field, all) in [("device_keys", &mut self.devices), ("one_time_keys", &mut self.one_time_keys)] {
                    if body[field].is_object() {
                        all[BOT]["D"] = body[field].clone();
                    }
                }
                let count = self.one_time_keys[BOT]["D"].as_object().map_or(0, |keys| keys.len());
                return json!({"one_time_key_counts": {"signed_curve25519": count}});
            }
            ["keys", "device_signing", "upload"] => self.identity = body.clone(),
            ["createRoom"] => return json!({"room_id": "!unused:test"}),
            ["sendToDevice", ..] => self.letters.push(body["messages"].clone()),
            ["rooms", _, "send", kind, _] => {
                assert_eq!(kind, "m%2Eroom%2Eencrypted");
                self.said.push(body.clone());
            }
            ["rooms", _, "event", id] => return self.events[id["%24".len()..].parse::<usize>().unwrap()].clone(),
            ["rooms", _, "state"] => {
                let member = |id| json!({"type": "m.room.member", "state_key": id, "content": {"membership": "join"}});
                return self.members.iter().map(member).collect();
            }
            _ => {}
        }
        json!({})
    }

    fn sync(&mut self, since: Option<usize>) -> Value {
        self.passed = self.passed.max(since.unwrap_or(0));
        let of = |from: usize, is_letter: bool| {
            Vec::from_iter(self.events[from..].iter().filter(|it| it["event_id"].is_null() == is_letter))
        };
        let rooms = json!({"join": {ROOM: {"timeline": {"events": of(since.unwrap_or(self.events.len()), false)}}}});
        json!({"next_batch": self.events.len().to_string(), "rooms": rooms, "to_device": {"events": of(self.passed, true)}})
    }
}

struct Person {
    id: &'static str,
    account: Account,
    session: olm::Session,
    key: GroupSession,
    /// The bot's keys that they were sent.
    given: Vec<InboundGroupSession>,
    home: Arc<Mutex<Home>>,
}

fn curve(key: &Value) -> Curve25519PublicKey {
    Curve25519PublicKey::from_base64(key.as_str().unwrap()).unwrap()
}

impl Person {
    fn new(id: &'static str, home: &Arc<Mutex<Home>>) -> Self {
        let (account, mut server) = (Account::new(), home.lock().unwrap());
        let both = json!({"curve25519:D": account.curve25519_key().to_base64(), "ed25519:D": account.ed25519_key().to_base64()});
        let mut keys = json!({"user_id": id, "device_id": "D", "keys": both});
        keys["signatures"] = json!({id: {"ed25519:D": account.sign(keys.to_string()).to_base64()}});
        server.devices[id]["D"] = keys;
        server.members.push(id);
        let all = server.one_time_keys[BOT]["D"].as_object_mut().unwrap();
        let once = all.remove(&all.keys().next().unwrap().clone()).unwrap();
        let theirs = curve(&server.devices[BOT]["D"]["keys"]["curve25519:D"]);
        let session = account.create_outbound_session(olm::SessionConfig::version_1(), theirs, curve(&once["key"]));
        let key = GroupSession::new(megolm::SessionConfig::version_1());
        Self { id, account, session: session.unwrap(), key, given: Vec::new(), home: home.clone() }
    }

    fn home(&self) -> MutexGuard<'_, Home> {
        self.home.lock().unwrap()
    }

    /// Their key as it is now, for the bot's device, in the name of `sender`.
    fn letter(&mut self, sender: &str) -> Value {
        let bot = self.home().devices[BOT]["D"]["keys"].clone();
        let content = json!({"algorithm": MEGOLM, "room_id": ROOM, "session_key": self.key.session_key().to_base64()});
        let payload = json!({
            "type": "m.room_key", "content": content, "sender": sender, "keys": {"ed25519": self.account.ed25519_key().to_base64()},
            "recipient": BOT, "recipient_keys": {"ed25519": bot["ed25519:D"]},
        });
        let ciphertext =
            json!({bot["curve25519:D"].as_str().unwrap(): self.session.encrypt(payload.to_string()).unwrap()});
        let key = self.account.curve25519_key().to_base64();
        json!({"sender": sender, "content": {"algorithm": OLM, "sender_key": key, "ciphertext": ciphertext}})
    }

    fn message(&mut self, text: &str) -> Value {
        let payload =
            json!({"type": "m.room.message", "room_id": ROOM, "content": {"msgtype": "m.text", "body": text}});
        let ciphertext = self.key.encrypt(payload.to_string()).to_base64();
        let content = json!({"algorithm": MEGOLM, "session_id": self.key.session_id(), "ciphertext": ciphertext});
        json!({"type": "m.room.encrypted", "sender": self.id, "content": content})
    }

    /// Returns when the bot has moved past it.
    fn post(&self, mut event: Value) {
        let position = self.home().events.len();
        if event["type"].is_string() {
            event["event_id"] = format!("${position}").into();
        }
        self.home().events.push(event);
        wait_until(|| self.home().passed > position);
    }

    fn say(&mut self, text: &str) {
        let message = self.message(text);
        self.post(message);
    }

    /// What they can read of the bot's messages.
    fn read(&mut self) -> Vec<String> {
        let home = self.home.lock().unwrap();
        for letter in &home.letters {
            let Some(theirs) = letter[self.id]["D"]["ciphertext"].as_object() else { continue };
            let message = serde_json::from_value(theirs.values().next().unwrap().clone()).unwrap();
            let Ok(payload) = self.session.decrypt(&message) else { continue };
            let key = serde_json::from_slice::<Value>(&payload).unwrap()["content"]["session_key"].clone();
            let key = SessionKey::from_base64(key.as_str().unwrap()).unwrap();
            self.given.push(InboundGroupSession::new(&key, megolm::SessionConfig::version_1()));
        }
        let read = home.said.iter().filter_map(|event| {
            let message = MegolmMessage::from_base64(event["ciphertext"].as_str().unwrap()).unwrap();
            let payload = self.given.iter_mut().find_map(|key| key.decrypt(&message).ok())?.plaintext;
            Some(serde_json::from_slice::<Value>(&payload).unwrap()["content"]["body"].as_str()?.to_owned())
        });
        read.collect()
    }

    #[track_caller]
    fn expect(&mut self, rig: &Rig, text: &str) {
        wait_until(|| self.read().iter().any(|it| it == text) && status(rig)["unsent"] == 0);
    }
}

fn assert_signed(object: &Value, signer: &Value) {
    let (name, key) = signer["keys"].as_object().unwrap().iter().next().unwrap();
    let mut covered = object.clone();
    let signatures = covered.as_object_mut().unwrap().remove("signatures").unwrap();
    let signature = Ed25519Signature::from_base64(signatures[BOT][name].as_str().unwrap()).unwrap();
    let key = Ed25519PublicKey::from_base64(key.as_str().unwrap()).unwrap();
    key.verify(covered.to_string().as_bytes(), &signature).unwrap();
}

#[test]
fn keys_outlast_a_kill_and_open_only_what_their_giver_says() {
    let home = Arc::new(Mutex::new(Home { members: vec![BOT], ..Home::default() }));
    let served = home.clone();
    let server = Server::new(Scheme::Http, move |exchange| {
        let position = |home: &Home| format!("since={}", home.events.len());
        for _ in 0..100 {
            if exchange.path.ends_with(&position(&served.lock().unwrap())) {
                served.lock().unwrap().answer(&exchange.path, &Value::Null);
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        let body = serde_json::from_slice(&exchange.body).unwrap_or_default();
        let answer = served.lock().unwrap().answer(&exchange.path, &body);
        exchange.answer_json(200, &answer);
    });
    let table = format!("homeserver = '{}'\naccess_token = 'a-simulated-access-token'", server.url);
    let rig = Rig::new().with(&format!("[matrix]\n{table}\nallow_from = '{ANNA}'\ngroups = '{ROOM}'")).started();
    let identity = wait_for(|| Some(home.lock().unwrap().identity.clone()).filter(Value::is_object));
    assert_signed(&identity["self_signing_key"], &identity["master_key"]);
    assert_signed(&home.lock().unwrap().devices[BOT]["D"], &identity["self_signing_key"]);
    wait_until(|| rig.log().matches("listening").count() >= 2);
    let (mut anna, mut bert) = (Person::new(ANNA, &home), Person::new(BERT, &home));

    // The homeserver forgets a key once the bot has moved past it.
    let letter = anna.letter(ANNA);
    anna.post(letter);
    rig.kill();
    rig.start();
    let first = anna.message("pea: ping-first");
    anna.post(first.clone());
    anna.expect(&rig, "pong-first.");

    // Bert's message waits for its key through a kill.
    let late = bert.letter(BERT);
    bert.say("pea: ping-late");
    anna.say("pea: ping-overtaking");
    anna.expect(&rig, "pong-overtaking.");
    rig.kill();
    rig.start();
    bert.post(late);
    bert.expect(&rig, "pong-late.");

    // An old message as a new event, Bert's in Anna's name, and the same after his key has come in her name.
    anna.post(first);
    let in_her_name = bert.letter(ANNA);
    bert.post(in_her_name);
    let mut forged = bert.message("pea: ping-forged");
    forged["sender"] = ANNA.into();
    bert.post(forged);
    home.lock().unwrap().members.retain(|member| *member != BERT);
    anna.say("pea: ping-last");
    anna.expect(&rig, "pong-last.");
    let answers = anna.read();
    assert_eq!(answers.concat().matches("pong-first").count(), 1, "{answers:?}");
    assert!(!answers.concat().contains("forged"), "{answers:?}");
    assert_eq!(bert.read(), ["pong-late."], "he was not yet reachable, and then he had left");

    // Neither chatter nor a sync that brings nothing is written.
    let written = || std::fs::metadata(rig.state_dir().join("store-v1.redb")).unwrap().modified().unwrap();
    let before = written();
    anna.say("chatter");
    anna.post(json!({}));
    assert_eq!(written(), before);

    // More for its device than it can read.
    bert.post(json!({"content": "x".repeat(600_000)}));
    anna.say("pea: ping-flooded");
    anna.expect(&rig, "pong-flooded.");

    // The keys are in the store, and not in a backup.
    let has_keys = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains("fallback_made");
    let backup = rig.path("backup.tar.gz");
    rig.cli(&["backup", "create", "--output", backup.to_str().unwrap()]).ok();
    let mut unpacked = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(std::fs::File::open(backup).unwrap()), &mut unpacked).unwrap();
    assert!(has_keys(&std::fs::read(rig.state_dir().join("store-v1.redb")).unwrap()) && !has_keys(&unpacked));
}
