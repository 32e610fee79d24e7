//! A Telegram Bot API that refuses what the real one refuses. Negative chat ids are supergroups.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

use super::fault::{Effect, Fault};
use super::server::{Exchange, Scheme, Server};
use super::{Upload, html, read_form, wait};

pub const TOKEN: &str = "123456789:AAsimulatedTokenForLoopbackOnly_0001";
pub const BOT_ID: i64 = 123_456_789;
pub const BOT_NAME: &str = "sim_bot";

/// A message from the bot, as users see it.
#[derive(Clone, Debug)]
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
    pub file: Option<Upload>,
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
    updates: Vec<Value>,
    next_update: i64,
    last_id: i64,
    sent: Vec<Sent>,
    /// The ids of users' messages.
    posted: Vec<i64>,
    calls: Vec<Call>,
    refused: Vec<String>,
    faults: Vec<(String, Fault)>,
    migrated: BTreeMap<i64, i64>,
    webhook: String,
    /// What users have sent, by file id.
    files: BTreeMap<String, Vec<u8>>,
    /// Counts polls, since a newer one ends the one that waits.
    poller: u64,
}

enum Refusal {
    /// The request was wrong, which fails the test.
    Invalid(String),
    Conflict(&'static str),
    Migrated(i64),
}

impl Telegram {
    pub fn new(scheme: Scheme) -> Self {
        Self::with_token(scheme, TOKEN)
    }

    pub fn with_token(scheme: Scheme, token: &str) -> Self {
        let shared = Arc::new(Shared { token: token.to_owned(), ..Shared::default() });
        let served = shared.clone();
        let telegram = Self { server: Server::new(scheme, move |exchange| served.handle(exchange)), shared };
        telegram.set_next_update(700_000);
        telegram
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
        let id = self.state().new_id();
        self.state().posted.push(id);
        let mut message = message(id, chat, user(sender));
        if let Some(marks) = fields["text"].as_str().map(entities).filter(|marks| !marks.is_empty()) {
            message["entities"] = marks.into();
        }
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.push(json!({"message": message}));
        id
    }

    /// Keeps a file for the bot to fetch, and gives what a message says of it.
    pub fn file(&self, bytes: &[u8]) -> Value {
        let mut state = self.state();
        let id = format!("file{}", state.new_id());
        state.files.insert(id.clone(), bytes.to_vec());
        json!({"file_id": id, "file_size": bytes.len(), "width": 800, "height": 600})
    }

    /// `sender` presses the first button whose label contains `label`.
    #[track_caller]
    pub fn press(&self, on: &Sent, label: &str, sender: i64) {
        let (_, data) = on.buttons.iter().find(|button| button.0.contains(label)).expect("no such button");
        let id = self.state().new_id().to_string();
        let query =
            json!({"id": id, "from": user(sender), "message": on.to_json(), "chat_instance": "1", "data": data});
        self.push(json!({"callback_query": query}));
    }

    /// Queues any update, and gives it its id.
    pub fn push(&self, mut update: Value) {
        let mut state = self.state();
        update["update_id"] = state.next_update.into();
        state.next_update += 1;
        state.updates.push(update);
        self.shared.news.notify_all();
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
        self.state().sent.clone()
    }

    /// Every request for `method`, whatever became of it.
    pub fn calls(&self, method: &str) -> Vec<Call> {
        self.state().calls.iter().filter(|call| call.method == method).cloned().collect()
    }

    /// How many updates the bot has yet to confirm.
    pub fn unconfirmed(&self) -> usize {
        self.state().updates.len()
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
        self.state().webhook = url.to_owned();
    }

    /// After a quiet week, Telegram goes on from a random id.
    pub fn set_next_update(&self, id: i64) {
        self.state().next_update = id;
    }

    /// Makes sends to `old` fail, naming `new`.
    pub fn migrate(&self, old: i64, new: i64) {
        self.state().migrated.insert(old, new);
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
            return exchange.answer_json(401, &failure(401, "Unauthorized"));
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
        let outcome = match upload {
            Some(upload) => self.state().upload(&method, &params, upload),
            None if method == "getUpdates" => self.poll(&params, exchange),
            None => self.state().call(&method, &params),
        };
        let (status, body) = match outcome {
            Ok(result) => (200, json!({"ok": true, "result": result})),
            Err(Refusal::Conflict(description)) => (409, failure(409, description)),
            Err(Refusal::Invalid(description)) => {
                self.state().refused.push(format!("{method}: {description}: {params}"));
                (400, failure(400, &description))
            }
            Err(Refusal::Migrated(chat)) => {
                let mut body = failure(400, "Bad Request: group chat was upgraded to a supergroup chat");
                body["parameters"] = json!({"migrate_to_chat_id": chat});
                (400, body)
            }
        };
        match &effect {
            Some(Effect::AcceptThenHold(gate)) if !gate.pass(|| exchange.client_gone()) => {}
            Some(Effect::AcceptThenDrop) => {}
            _ => exchange.answer_json(status, &body),
        }
    }

    fn poll(&self, params: &Value, exchange: &Exchange) -> Result<Value, Refusal> {
        let mut state = self.state();
        if !state.webhook.is_empty() {
            return Err(Refusal::Conflict(
                "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first",
            ));
        }
        let offset = params["offset"].as_i64().unwrap_or(0);
        if offset < 0 {
            return Err(Refusal::Invalid("a negative offset destroys waiting updates".into()));
        }
        // An offset further ahead confirms nothing.
        if offset <= state.next_update + 10 {
            state.updates.retain(|update| update["update_id"].as_i64() >= Some(offset));
        }
        state.poller += 1;
        let mine = state.poller;
        let end = Instant::now() + Duration::from_secs(params["timeout"].as_u64().unwrap_or(0).min(50));
        while state.updates.is_empty() && Instant::now() < end && !exchange.client_gone() {
            state = self.news.wait_timeout(state, 5 * wait::STEP).unwrap().0;
            if !state.webhook.is_empty() {
                return Err(Refusal::Conflict("Conflict: terminated by setWebhook request"));
            }
            if state.poller != mine {
                return Err(Refusal::Conflict(
                    "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running",
                ));
            }
        }
        let limit = params["limit"].as_u64().unwrap_or(100).clamp(1, 100);
        Ok(state.updates.iter().take(limit as usize).cloned().collect())
    }
}

impl State {
    fn new_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    fn call(&mut self, method: &str, params: &Value) -> Result<Value, Refusal> {
        match method {
            "getMe" => return Ok(user(BOT_ID)),
            "sendMessage" => return self.send(params),
            "editMessageText" => {
                let (at, new) = (self.find(params)?, self.compose(params)?);
                let old = &mut self.sent[at];
                require((&old.source, &old.buttons) != (&new.source, &new.buttons), "message is not modified")?;
                (old.text, old.source, old.buttons) = (new.text, new.source, new.buttons);
                return Ok(old.to_json());
            }
            "deleteMessage" if self.posted.iter().any(|id| params["message_id"] == *id) => {}
            "deleteMessage" => drop(self.sent.remove(self.find(params)?)),
            "setMessageReaction" => {
                let known = |one: &Value| ["👍", "❤", "👀"].iter().any(|emoji| one["emoji"] == *emoji);
                require(params["reaction"].as_array().is_some_and(|all| all.iter().all(known)), "REACTION_INVALID")?;
            }
            "sendPoll" => {
                let valid = |all: &Vec<Value>| all.len() > 1 && all.iter().all(|option| option["text"].is_string());
                require(params["options"].as_array().is_some_and(valid), "poll must have at least 2 option")?;
                return self.send(&with_text(params, &params["question"]));
            }
            "getFile" => {
                let id = params["file_id"].as_str().filter(|id| self.files.contains_key(*id));
                require(id.is_some(), "invalid file_id")?;
                return Ok(json!({"file_path": format!("files/{}", id.unwrap())}));
            }
            "setWebhook" => {
                self.webhook = params["url"].as_str().unwrap_or_default().to_owned();
                require(self.webhook.starts_with("https://"), "bad webhook: An HTTPS URL must be provided")?;
            }
            "getWebhookInfo" => return Ok(json!({"url": self.webhook, "pending_update_count": 0})),
            "sendChatAction" => drop(self.destination(params)?),
            "answerCallbackQuery" => require(params["callback_query_id"].is_string(), "query ID is invalid")?,
            "setMyCommands" => {
                let valid = |commands: &Vec<Value>| commands.len() <= 100 && commands.iter().all(valid_command);
                require(params["commands"].as_array().is_some_and(valid), "BOT_COMMAND_INVALID")?;
            }
            "deleteWebhook" => {
                self.webhook.clear();
                if params["drop_pending_updates"] == true {
                    self.updates.clear();
                }
            }
            _ => require(false, "method not found")?,
        }
        Ok(true.into())
    }

    fn destination(&self, params: &Value) -> Result<i64, Refusal> {
        let id = &params["chat_id"];
        let chat = id.as_i64().or_else(|| id.as_str()?.parse().ok()).unwrap_or(0);
        require(chat != 0, "chat not found")?;
        self.migrated.get(&chat).map_or(Ok(chat), |new| Err(Refusal::Migrated(*new)))
    }

    fn find(&self, params: &Value) -> Result<usize, Refusal> {
        let at = self.sent.iter().position(|sent| params["chat_id"] == sent.chat && params["message_id"] == sent.id);
        at.ok_or_else(|| Refusal::Invalid("Bad Request: message not found".into()))
    }

    /// A file shows as its name.
    fn upload(&mut self, method: &str, params: &Value, upload: Upload) -> Result<Value, Refusal> {
        require(method.to_lowercase() == format!("send{}", upload.field), "there is no file in the request")?;
        require(!upload.bytes.is_empty(), "file must be non-empty")?;
        let message = self.send(&with_text(params, &upload.name.as_str().into()))?;
        self.sent.last_mut().unwrap().file = Some(upload);
        Ok(message)
    }

    fn send(&mut self, params: &Value) -> Result<Value, Refusal> {
        let sent = self.compose(params)?;
        self.sent.push(sent.clone());
        Ok(sent.to_json())
    }

    fn compose(&mut self, params: &Value) -> Result<Sent, Refusal> {
        let chat = self.destination(params)?;
        let thread = params.get("message_thread_id").map(|id| id.as_i64().unwrap_or(0));
        require(thread.is_none_or(|id| id > 1), "message thread not found")?;
        require(params.get("parse_mode").is_none_or(|mode| mode == "HTML"), "unsupported parse_mode")?;
        let source = params["text"].as_str().unwrap_or_default().to_owned();
        let text = html::shown(&source, params["parse_mode"] == "HTML").map_err(Refusal::Invalid)?;
        let rows = params["reply_markup"]["inline_keyboard"].as_array().into_iter().flatten();
        let field = |button: &Value, name: &str| button[name].as_str().unwrap_or_default().to_owned();
        let buttons: Vec<_> = rows
            .flat_map(|row| row.as_array().unwrap())
            .map(|button| (field(button, "text"), field(button, "callback_data")))
            .collect();
        let valid = |(label, data): &(String, String)| !label.is_empty() && (1..=64).contains(&data.len());
        require(buttons.iter().all(valid), "BUTTON_DATA_INVALID")?;
        let silent = params["disable_notification"] == true;
        Ok(Sent { id: self.new_id(), chat, thread, text, source, buttons, silent, file: None })
    }
}

impl Sent {
    /// As it appears in a press, or in the `reply_to_message` of a reply.
    pub fn to_json(&self) -> Value {
        let mut message = message(self.id, self.chat, user(BOT_ID));
        message["text"] = self.text.as_str().into();
        if let Some(thread) = self.thread {
            message["message_thread_id"] = thread.into();
            message["is_topic_message"] = true.into();
        }
        message
    }
}

fn with_text(params: &Value, text: &Value) -> Value {
    let mut params = params.clone();
    params["text"] = text.clone();
    params
}

fn require(condition: bool, otherwise: &str) -> Result<(), Refusal> {
    if condition { Ok(()) } else { Err(Refusal::Invalid(format!("Bad Request: {otherwise}"))) }
}

fn failure(status: u16, description: &str) -> Value {
    json!({"ok": false, "error_code": status, "description": description})
}

fn valid_command(command: &Value) -> bool {
    let [name, help] = ["command", "description"].map(|field| command[field].as_str().unwrap_or_default());
    (1..=32).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && (3..=256).contains(&help.chars().count())
}

fn user(id: i64) -> Value {
    let username = if id == BOT_ID { BOT_NAME.to_owned() } else { format!("user{id}") };
    json!({"id": id, "is_bot": id == BOT_ID, "first_name": format!("User{id}"), "username": username})
}

fn message(id: i64, chat: i64, from: Value) -> Value {
    let chat = json!({"id": chat, "type": if chat > 0 { "private" } else { "supergroup" }});
    json!({"message_id": id, "date": SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs(), "chat": chat, "from": from})
}

/// The commands and mentions that Telegram would mark in `text`.
fn entities(text: &str) -> Vec<Value> {
    let mut offset = 0;
    let mut marks = Vec::new();
    for word in text.split_inclusive(char::is_whitespace) {
        if let Some(rest) = word.strip_prefix(['/', '@']) {
            let length =
                1 + rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"_@".contains(byte)).count();
            let kind = if word.starts_with('/') { "bot_command" } else { "mention" };
            marks.push(json!({"type": kind, "offset": offset, "length": length}));
        }
        offset += word.encode_utf16().count();
    }
    marks
}
