//! The platform's calls, and what its refusals mean.

use std::io::Read;
use std::sync::Mutex;
use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, json};

use super::limits::{Counter, Limits};
use super::update::Updates;
use crate::channel::http::{self, Answer, Call};
use crate::channel::{CallError, Fault, json, locked};
use crate::config::channels::whatsapp::Connection;
use crate::net::{Body, Cancel, Client, Method};
use crate::types::OpenFile;

const WRONG_KEY: &str = "WhatsApp rejects the key. It changes when WhatsApp is installed anew. Copy it again from the \
                         agent's Chat info, and put it in whatsapp.api_key";
const SECOND_LISTENER: &str = "another program is listening with the same key. Stop it, or make an agent for each";
const PRODUCT: &str = "whatsapp";
/// A wrong key, but also an unknown file or a text that is too long.
const INVALID: u64 = 100;
const NOT_THE_CREATOR: u64 = 131_005;
const NOT_ACCEPTED: u64 = 131_016;
const POLL_REPLACED: u64 = 1_752_041;

pub struct Api {
    settings: Connection,
    client: Client,
    pub closed: Cancel,
    limits: Mutex<Limits>,
}

#[derive(Default, Deserialize)]
struct Failure {
    error: Refusal,
}

#[derive(Default, Deserialize)]
struct Refusal {
    code: u64,
    message: Option<String>,
    error_data: ErrorData,
}

#[derive(Default, Deserialize)]
struct ErrorData {
    details: String,
}

/// A message, a file or a contact.
#[derive(Default, Deserialize)]
struct Resource {
    id: String,
    url: String,
    wa_id: String,
}

#[derive(Default, Deserialize)]
struct SendResult {
    messages: Vec<Resource>,
    contacts: Vec<Resource>,
}

pub struct Sent {
    pub message: String,
    /// Whom it was routed to.
    pub reader: String,
}

impl Api {
    pub fn new(settings: &Connection, client: Client) -> Self {
        let limits = Mutex::new(Limits::new(settings.rate_window));
        Self { settings: settings.clone(), client, closed: Cancel::default(), limits }
    }

    pub fn key(&self) -> &str {
        self.settings.api_key.expose()
    }

    /// Waits for its turn, and then for `seconds` at most. `None` if nothing came.
    pub fn updates(&self, offset: i64, most: usize, seconds: u32) -> Result<Option<Updates>, CallError> {
        let (url, key) = (self.url(&format!("updates?offset={offset}&limit={most}&timeout={seconds}")), self.bearer());
        while let Err(wait) = self.admit(Counter::Polls) {
            std::thread::sleep(wait);
        }
        let call = Call::new(Method::Get, &url, &key);
        let call = Call { silence: call.silence + http::seconds(seconds.into()), ..call };
        let answer = Answer::read(call.send(&self.client, &self.closed)?)?;
        if answer.status == 204 {
            return Ok(None);
        }
        Ok(Some(json::read(&self.outcome(answer, &|| Err(wrong_key()))?)))
    }

    /// Tries the key with a receipt that names no message, which is refused in another way if the key is good.
    pub fn probe(&self) -> Result<(), CallError> {
        let (url, key) = (self.url("statuses"), self.bearer());
        let call = Call::new(Method::Post, &url, &key).json(&json!({"messaging_product": PRODUCT, "status": "read"}));
        let answer = self.exchange(Counter::Statuses, call).map_err(CallError::repeatable)?;
        match self.outcome(answer, &|| Err(wrong_key())) {
            Err(error) if !error.is_refusal() => Err(error.repeatable()),
            _ => Ok(()),
        }
    }

    pub fn show_typing(&self, message: &str) -> Result<(), CallError> {
        let receipt = json!({"status": "read", "message_id": message, "typing_indicator": {"type": "text"}});
        match self.post(Counter::Statuses, "statuses", &receipt) {
            Err(CallError::Fault(Fault::Away(why))) => Err(CallError::refused(&why)),
            shown => shown.map(drop).map_err(CallError::repeatable),
        }
    }

    /// `Fault::Away` if `to` is not the creator's id, or no longer.
    pub fn send(&self, to: &str, kind: &str, content: &Value, quoting: Option<&str>) -> Result<Sent, CallError> {
        let context = quoting.map(|id| json!({ "message_id": id }));
        let body = json!({"to": to, "type": kind, kind: content, "context": context});
        let SendResult { mut messages, mut contacts } = json::read(&self.post(Counter::Messages, "messages", &body)?);
        Ok(Sent { message: messages.pop().unwrap_or_default().id, reader: contacts.pop().unwrap_or_default().wa_id })
    }

    /// Gives the id by which a message names the file.
    pub fn upload(&self, file: &OpenFile, media_type: &str) -> Result<String, CallError> {
        let (url, key) = (self.url("media"), self.bearer());
        let fields = [("messaging_product", PRODUCT.to_owned()), ("type", media_type.to_owned())];
        let call = Call::new(Method::Post, &url, &key).upload(Body::form_as(&fields, "file", file, media_type));
        Ok(json::read::<Resource>(&self.request(Counter::Uploads, call).map_err(CallError::repeatable)?).id)
    }

    pub fn download(&self, file: &str, cancel: &Cancel) -> Result<Box<dyn Read>, CallError> {
        let (url, key) = (self.url(&format!("media/{}", http::escaped(file))), self.bearer());
        let Resource { url, .. } = json::read(&self.request(Counter::Lookups, Call::new(Method::Get, &url, &key))?);
        // The file's host wants the key too.
        if !url.starts_with("https://") && !url.starts_with(&self.url("")) {
            return Err(CallError::refused("WhatsApp gave no safe address for it"));
        }
        let response = Call::new(Method::Get, &url, &key).send(&self.client, cancel)?;
        Ok(http::file(response, "WhatsApp no longer has it")?)
    }

    fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.settings.api_root)
    }

    fn bearer(&self) -> String {
        format!("Bearer {}", self.key())
    }

    fn admit(&self, counter: Counter) -> Result<(), std::time::Duration> {
        locked(&self.limits).admit(counter, Instant::now())
    }

    fn post(&self, counter: Counter, path: &str, fields: &Value) -> Result<Value, CallError> {
        let body = json::object(&[&json!({ "messaging_product": PRODUCT }), fields]);
        self.request(counter, Call::new(Method::Post, &self.url(path), &self.bearer()).json(&body))
    }

    fn request(&self, counter: Counter, call: Call) -> Result<Value, CallError> {
        self.outcome(self.exchange(counter, call)?, &|| self.probe())
    }

    /// `close` leaves it to finish.
    fn exchange(&self, counter: Counter, call: Call) -> Result<Answer, CallError> {
        self.admit(counter).map_err(Fault::Wait)?;
        Ok(Answer::read(call.send(&self.client, &Cancel::default())?)?)
    }

    /// `check_key` settles a refusal that could be of the key or of the request.
    fn outcome(&self, answer: Answer, check_key: &dyn Fn() -> Result<(), CallError>) -> Result<Value, CallError> {
        let Refusal { code, message, error_data } = json::read::<Failure>(&answer.json).error;
        let why = format!("WhatsApp says: {} {}", message.as_deref().unwrap_or_default(), error_data.details);
        let fault = answer.fault(&why);
        Err(match (answer.status, code) {
            (200..300, _) if answer.json.is_object() => return Ok(answer.json),
            (429, _) if matches!(fault, Fault::Wait(_)) => fault.into(),
            (429, _) => Fault::Wait(locked(&self.limits).pause_when_refused()).into(),
            _ if message.is_none() => answer.foreign("WhatsApp", "whatsapp.api_root"),
            (401, _) => wrong_key(),
            (_, INVALID) => check_key().err().unwrap_or(fault.into()),
            (_, POLL_REPLACED) => CallError::Login(SECOND_LISTENER.to_owned()),
            (_, NOT_THE_CREATOR) => {
                Fault::Away("WhatsApp no longer knows my owner by the id that I have".into()).into()
            }
            (_, NOT_ACCEPTED) => CallError::unavailable(&fault.to_string()),
            // It may have sent the message before it failed.
            (500.., _) => Fault::Doubtful(fault.to_string()).into(),
            _ => fault.into(),
        })
    }
}

fn wrong_key() -> CallError {
    CallError::Login(WRONG_KEY.to_owned())
}
