//! The fake Telegram of `tests/sim/bot_api.py` on a loopback port, with faults on the way to it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::fault::{Effect, Fault};
use super::server::{Exchange, Scheme, Server};
use super::{Upload, read_form, wait};

pub const TOKEN: &str = "123456789:AAsimulatedTokenForLoopbackOnly_0001";
pub const BOT_ID: i64 = 123_456_789;
pub const BOT_NAME: &str = "sim_bot";

/// A message from the bot, as users see it.
#[derive(Clone, Debug, Deserialize)]
pub struct Sent {
    pub id: i64,
    pub chat: i64,
    pub thread: Option<i64>,
    pub text: String,
    /// The text as sent, with its markup.
    pub source: String,
    /// Each label with its data.
    pub buttons: Vec<(String, String)>,
    pub silent: bool,
    #[serde(skip)]
    pub file: Option<Upload>,
    json: Value,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub params: Value,
    pub at: Instant,
    pub connection: usize,
}

pub struct Telegram {
    pub server: Server,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    token: String,
    state: Mutex<State>,
    news: Condvar,
}

#[derive(Default)]
struct State {
    /// Started when it is first asked.
    program: Option<Program>,
    /// Counts what it was told, so that a poll knows when to look again.
    version: u64,
    /// A copy of its messages, by id.
    sent: BTreeMap<i64, Sent>,
    calls: Vec<Call>,
    refused: Vec<String>,
    faults: Vec<(String, Fault)>,
    /// What users have sent, by file id.
    files: BTreeMap<String, Vec<u8>>,
}

struct Program(Child, BufReader<ChildStdout>);

#[derive(Deserialize)]
struct ProgramAnswer {
    body: Value,
    changed: Vec<Sent>,
    deleted: Vec<i64>,
}

impl Telegram {
    pub fn new(scheme: Scheme) -> Self {
        Self::with_token(scheme, TOKEN)
    }

    pub fn with_token(scheme: Scheme, token: &str) -> Self {
        let shared = Arc::new(Shared { token: token.to_owned(), ..Shared::default() });
        let served = shared.clone();
        Self { server: Server::new(scheme, move |exchange| served.handle(exchange)), shared }
    }

    /// A private message from the user `chat`. Returns its id.
    pub fn say(&self, chat: i64, text: &str) -> i64 {
        self.say_in(chat, chat, text)
    }

    pub fn say_in(&self, chat: i64, sender: i64, text: &str) -> i64 {
        self.post(chat, sender, json!({"text": text}))
    }

    /// A message made of any `fields`, such as `voice` or `message_thread_id`.
    pub fn post(&self, chat: i64, sender: i64, fields: Value) -> i64 {
        self.tell(json!(["post", chat, sender, fields])).as_i64().unwrap()
    }

    /// Keeps a file for the bot to fetch, and gives what a message says of it.
    pub fn file(&self, bytes: &[u8]) -> Value {
        let file = self.tell(json!(["host", bytes.len()]));
        self.state().files.insert(file["file_id"].as_str().unwrap().to_owned(), bytes.to_vec());
        file
    }

    /// `sender` presses the first button whose label contains `label`.
    #[track_caller]
    pub fn press(&self, on: &Sent, label: &str, sender: i64) {
        let (_, data) = on.buttons.iter().find(|button| button.0.contains(label)).expect("no such button");
        self.tell(json!(["press", on.json, data, sender]));
    }

    /// Queues any update, and gives it its id.
    pub fn push(&self, update: Value) {
        self.tell(json!(["push", update]));
    }

    /// The first message in `chat` that shows `fragment`, once there is one.
    #[track_caller]
    pub fn expect(&self, chat: i64, fragment: &str) -> Sent {
        match wait::poll(|| self.showing(chat, fragment).into_iter().next()) {
            Some(sent) => sent,
            None => panic!("chat {chat} never showed {fragment:?}"),
        }
    }

    pub fn showing(&self, chat: i64, fragment: &str) -> Vec<Sent> {
        self.sent().into_iter().filter(|sent| sent.chat == chat && sent.text.contains(fragment)).collect()
    }

    /// The messages as they are now: edited, and without those that were deleted.
    pub fn sent(&self) -> Vec<Sent> {
        self.state().sent.values().cloned().collect()
    }

    /// Every request for `method`, whatever became of it.
    pub fn calls(&self, method: &str) -> Vec<Call> {
        self.state().calls.iter().filter(|call| call.method == method).cloned().collect()
    }

    /// How many updates the bot has yet to confirm.
    pub fn unconfirmed(&self) -> usize {
        self.state().ask(&json!(["unconfirmed_updates"]))["result"].as_u64().unwrap() as usize
    }

    /// The requests that were wrong. A [`Rig`](super::Rig) fails its test if any are left at the end.
    pub fn take_refused(&self) -> Vec<String> {
        std::mem::take(&mut self.state().refused)
    }

    pub fn fail(&self, method: &str, fault: Fault) {
        self.state().faults.push((method.to_owned(), fault));
    }

    /// Forgets all queued faults.
    pub fn heal(&self) {
        self.state().faults.clear();
    }

    pub fn set_webhook(&self, url: &str) {
        self.tell(json!(["set_webhook", url]));
    }

    /// After a quiet week, Telegram goes on from a random id.
    pub fn set_next_update(&self, id: i64) {
        self.tell(json!(["set_next_update", id]));
    }

    /// Makes sends to `old` fail, naming `new`.
    pub fn migrate(&self, old: i64, new: i64) {
        self.tell(json!(["migrate", old, new]));
    }

    fn tell(&self, order: Value) -> Value {
        let mut body = self.shared.change(&mut self.state(), &order);
        assert_eq!(body["ok"], true, "{body}");
        body["result"].take()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state()
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn handle(&self, exchange: &mut Exchange) {
        let file = exchange.path.strip_prefix(&format!("/file/bot{}/files/", self.token)).map(str::to_owned);
        let method = exchange.path.strip_prefix(&format!("/bot{}/", self.token));
        let Some(method) = method.or(file.as_ref().map(|_| "download")).map(str::to_owned) else {
            return exchange.answer_json(401, &json!({"ok": false, "error_code": 401, "description": "Unauthorized"}));
        };
        let is_json = exchange.headers.get("content-type").is_some_and(|kind| kind.starts_with("application/json"));
        let (form, upload) = read_form(exchange).unzip();
        let params = serde_json::from_slice(&exchange.body).ok().filter(|_| is_json).or(form).unwrap_or(json!({}));
        let effect = {
            let mut state = self.state();
            let connection = exchange.connection;
            state.calls.push(Call { method: method.clone(), params: params.clone(), at: Instant::now(), connection });
            state.faults.iter_mut().filter(|fault| fault.0 == method).find_map(|fault| fault.1.strike(&params))
        };
        match &effect {
            Some(Effect::Answer { status, body }) => return exchange.answer(*status, &[], body),
            Some(Effect::Hold(gate)) if !gate.pass(|| exchange.client_gone()) => return,
            Some(Effect::Drop) => return,
            _ => {}
        }
        if let Some(file) = file {
            let bytes = self.state().files[&file].clone();
            return exchange.answer_bytes(200, &[], &bytes);
        }
        let body = match upload {
            Some(upload) => {
                let order = json!(["upload", method, params, upload.field, upload.name, upload.bytes.len()]);
                let mut state = self.state();
                let body = state.ask(&order);
                if let Some(id) = body["result"]["message_id"].as_i64() {
                    state.sent.get_mut(&id).unwrap().file = Some(upload);
                }
                body
            }
            None if method == "getUpdates" => self.poll(&params, exchange),
            None => self.change(&mut self.state(), &json!(["call", method, params])),
        };
        let status = body["error_code"].as_u64().unwrap_or(200) as u16;
        // A conflict, or a chat that has moved, is no fault of the request.
        if ![200, 409].contains(&status) && body["parameters"].is_null() {
            self.state().refused.push(format!("{method}: {}: {params}", body["description"]));
        }
        match &effect {
            Some(Effect::AcceptThenHold(gate)) if !gate.pass(|| exchange.client_gone()) => {}
            Some(Effect::AcceptThenDrop) => {}
            _ => exchange.answer_json(status, &body),
        }
    }

    fn poll(&self, params: &Value, exchange: &Exchange) -> Value {
        let mut state = self.state();
        let begun = self.change(&mut state, &json!(["begin_poll", params]));
        if begun["ok"] == false {
            return begun;
        }
        let end = Instant::now() + Duration::from_secs(params["timeout"].as_u64().unwrap_or(0).min(50));
        loop {
            let (body, seen) = (state.ask(&json!(["poll", begun["result"], params])), state.version);
            while state.version == seen {
                if body["result"] != json!([]) || Instant::now() >= end || exchange.client_gone() {
                    return body;
                }
                state = self.news.wait_timeout(state, 5 * wait::STEP).unwrap().0;
            }
        }
    }

    /// Wakes the poll that waits.
    fn change(&self, state: &mut State, order: &Value) -> Value {
        state.version += 1;
        self.news.notify_all();
        state.ask(order)
    }
}

impl State {
    /// Calls a method of `BotApi`, and gives its outcome in the Bot API's own form.
    fn ask(&mut self, order: &Value) -> Value {
        let Program(child, answers) = self.program.get_or_insert_with(Program::start);
        child.stdin.as_mut().unwrap().write_all(format!("{order}\n").as_bytes()).unwrap();
        let line = answers.lines().next().expect("the fake Telegram has ended").unwrap();
        let ProgramAnswer { body, changed, deleted } = serde_json::from_str(&line).unwrap();
        self.sent.retain(|id, _| !deleted.contains(id));
        self.sent.extend(changed.into_iter().map(|sent| (sent.id, sent)));
        body
    }
}

impl Program {
    /// From its text, since tests that run as another user may not be able to read the checkout.
    fn start() -> Self {
        // `python3` may be a version manager's script, which takes longer than Python does.
        static PYTHON: LazyLock<String> = LazyLock::new(|| {
            let found = Command::new("python3").args(["-c", "import sys; print(end=sys.executable)"]).output();
            String::from_utf8(found.expect("these tests need Python 3.11").stdout).unwrap()
        });
        let mut python = Command::new(&*PYTHON);
        python.args(["-I", "-S", "-X", "utf8", "-c", include_str!("../../sim/bot_api.py")]);
        let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self(child, answers)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Sent {
    /// As it appears in a press, or in the `reply_to_message` of a reply.
    pub fn to_json(&self) -> Value {
        self.json.clone()
    }
}
