//! Calling the homeserver as our user. It knows a message again by its transaction id, so every call can be repeated.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::event::Event;
use crate::channel::http::{Answer, Call, escaped, seconds};
use crate::channel::{CallError, Fault, json, locked};
use crate::config::Secret;
use crate::config::channels::matrix::{Connection, Login};
use crate::net::{Body, Cancel, Client, Method, NetError, Response};
use crate::types::text;

/// Longer than a sync is held.
const SILENCE: Duration = Duration::from_secs(55);
/// JSON takes many times its size once it is read.
const LONGEST_ANSWER: usize = 512 << 10;

pub struct Api {
    pub settings: Connection,
    pub client: Client,
    pub closed: Cancel,
    /// The same at each start, since keys and transaction ids belong to a device.
    device: Mutex<String>,
    is_new_login: AtomicBool,
    /// From logging in with a password.
    token: Mutex<Option<Secret>>,
    user: Mutex<Option<String>>,
}

/// The fields of the short answers, each of which has one or two.
#[derive(Default, Deserialize)]
pub struct Reply {
    user_id: Option<String>,
    access_token: Option<String>,
    pub device_id: Option<String>,
    pub room_id: Option<String>,
    pub event_id: Option<String>,
    pub content_uri: Option<String>,
    pub displayname: String,
    pub joined_rooms: Vec<String>,
    #[serde(rename = "m.upload.size")]
    pub upload_size: Option<u64>,
}

#[derive(Default, Deserialize)]
struct Refusal {
    errcode: String,
    error: String,
    retry_after_ms: Option<f64>,
}

/// The ways in which the account's holder can confirm a call.
#[derive(Default, Deserialize)]
struct Challenge {
    session: String,
    flows: Vec<Value>,
    params: BTreeMap<String, Stage>,
}

#[derive(Default, Deserialize)]
struct Stage {
    url: String,
}

pub enum Confirmation {
    Given,
    /// After a visit to this address, the same call succeeds.
    OnPage(String),
    /// It takes a password, which we do not have.
    Lacking,
}

impl Api {
    pub fn new(settings: &Connection, client: Client, device: String) -> Self {
        let (closed, is_new_login, token, user) = Default::default();
        Self { settings: settings.clone(), client, closed, device: Mutex::new(device), is_new_login, token, user }
    }

    pub fn has_password(&self) -> bool {
        matches!(self.settings.login, Login::Password { .. })
    }

    /// From the next call on, if we log in by password.
    pub fn log_in_as(&self, device: &str) {
        let mut token = locked(&self.token);
        if std::mem::replace(&mut *locked(&self.device), device.to_owned()) != device {
            *token = None;
        }
    }

    /// Whether we have logged in since this was last asked. A device that was signed out has lost its keys.
    pub fn take_new_login(&self) -> bool {
        self.is_new_login.swap(false, Relaxed)
    }

    pub fn user(&self) -> Result<String, CallError> {
        let known = locked(&self.user).clone();
        let user = known.map_or_else(|| self.whoami(), Ok)?;
        Ok(locked(&self.user).insert(user).clone())
    }

    pub fn whoami(&self) -> Result<String, CallError> {
        self.ask(&["account", "whoami"])?.user_id.ok_or_else(foreign)
    }

    pub fn ask(&self, path: &[&str]) -> Result<Reply, CallError> {
        Ok(json::read(&self.get(&client_path(path))?))
    }

    /// Null if the answer is too long to read.
    pub fn get(&self, path: &str) -> Result<Value, CallError> {
        read(self.open(Method::Get, path, None, &self.closed)?)
    }

    pub fn call(&self, method: Method, path: &[&str], body: &Value) -> Result<Reply, CallError> {
        let body = Call::new(method, "", "").json(body).body;
        Ok(json::read(&read(self.open(method, &client_path(path), body, &self.closed)?)?))
    }

    /// Null if the answer is too long to read.
    pub fn post(&self, path: &[&str], body: &Value) -> Result<Value, CallError> {
        read(self.open(
            Method::Post,
            &client_path(path),
            Call::new(Method::Post, "", "").json(body).body,
            &self.closed,
        )?)
    }

    /// Nothing, if there is too much of it to read.
    pub fn state(&self, room: &str) -> Result<Option<Vec<Event>>, CallError> {
        Ok(json::read(&self.get(&client_path(&["rooms", room, "state"]))?))
    }

    /// For a call that the homeserver may want confirmed, which it says with a 401 that does not end the login.
    pub fn post_confirmed(&self, path: &[&str], body: &Value) -> Result<Confirmation, CallError> {
        let authorization = format!("Bearer {}", self.token()?.expose());
        let url = format!("{}/_matrix/{}", self.settings.homeserver, client_path(path));
        let attempt = |auth: Value| -> Result<Option<Challenge>, CallError> {
            let body = json::object(&[body, &json!({"auth": auth})]);
            let response = self.send(Call::new(Method::Post, &url, &authorization).json(&body), &self.closed)?;
            if response.status != 401 {
                return read(response).map(|_| None);
            }
            let challenge: Challenge = json::read(&Answer::read(response)?.json);
            if challenge.flows.is_empty() { Err(foreign()) } else { Ok(Some(challenge)) }
        };
        let Some(Challenge { session, params, .. }) = attempt(Value::Null)? else { return Ok(Confirmation::Given) };
        let page = params.values().map(|stage| &stage.url).find(|url| url.starts_with("https://"));
        match (page, &self.settings.login) {
            (Some(page), _) => Ok(Confirmation::OnPage(text::line(page, 300))),
            (None, Login::Token(_)) => Ok(Confirmation::Lacking),
            (None, Login::Password { user, password }) => {
                match attempt(json::object(&[&by_password(user, password), &json!({"session": session})]))? {
                    None => Ok(Confirmation::Given),
                    Some(_) => Err(CallError::refused("the homeserver wants more than my password")),
                }
            }
        }
    }

    /// `path` is what follows `/_matrix/`. Any status is `Ok`.
    pub fn open(
        &self,
        method: Method,
        path: &str,
        body: Option<(Body, String)>,
        cancel: &Cancel,
    ) -> Result<Response, CallError> {
        let authorization = format!("Bearer {}", self.token()?.expose());
        let url = format!("{}/_matrix/{path}", self.settings.homeserver);
        let response = self.send(Call { body, ..Call::new(method, &url, &authorization) }, cancel)?;
        if response.status == 401 {
            *locked(&self.token) = None;
        }
        Ok(response)
    }

    fn send(&self, call: Call, cancel: &Cancel) -> Result<Response, CallError> {
        Call { silence: SILENCE, ..call }.send(&self.client, cancel).map_err(repeatable)
    }

    fn token(&self) -> Result<Secret, CallError> {
        let mut token = locked(&self.token);
        let (user, password) = match (&self.settings.login, &*token) {
            (Login::Token(token), _) | (_, Some(token)) => return Ok(token.clone()),
            (Login::Password { user, password }, None) => (user, password),
        };
        let body = json::object(&[&by_password(user, password), &json!({"device_id": *locked(&self.device)})]);
        let url = format!("{}/_matrix/client/v3/login", self.settings.homeserver);
        let answer = match read(self.send(Call::new(Method::Post, &url, "").json(&body), &self.closed)?) {
            Err(why) if why.is_refusal() => {
                return Err(CallError::Login(format!("I cannot log in; check matrix.user and matrix.password: {why}")));
            }
            answer => json::read::<Reply>(&answer?),
        };
        self.is_new_login.store(true, Relaxed);
        Ok(token.insert(Secret::new(&answer.access_token.ok_or_else(foreign)?)).clone())
    }
}

fn by_password(user: &str, password: &Secret) -> Value {
    let identifier = json!({"type": "m.id.user", "user": user});
    json!({"type": "m.login.password", "identifier": identifier, "password": password.expose()})
}

pub fn client_path(steps: &[&str]) -> String {
    // A dot is escaped with the rest, so that no id can climb out of its step.
    steps.iter().fold("client/v3".to_owned(), |path, step| path + "/" + &escaped(step))
}

/// Null if it is too long, or nested too deeply, as anyone in a room can make an event.
pub fn read(response: Response) -> Result<Value, CallError> {
    if response.status >= 300 {
        return Err(refusal(response));
    }
    let mut bytes = Vec::new();
    let read = response.take(LONGEST_ANSWER as u64).read_to_end(&mut bytes);
    let is_too_deep = || serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).is_ok();
    match read.map_err(|error| Fault::Unavailable(error.to_string()))? {
        LONGEST_ANSWER => Ok(Value::Null),
        _ => json::value(&bytes).or_else(|_| if is_too_deep() { Ok(Value::Null) } else { Err(foreign()) }),
    }
}

pub fn refusal(response: Response) -> CallError {
    let answer = match Answer::read(response) {
        Ok(answer) => answer,
        Err(error) => return repeatable(error),
    };
    let Refusal { errcode, error, retry_after_ms } = json::read(&answer.json);
    let error = match (errcode.as_str(), retry_after_ms) {
        ("M_LIMIT_EXCEEDED", Some(wait)) => Fault::Wait(seconds(wait / 1000.0)).into(),
        ("M_UNKNOWN_TOKEN", _) => {
            CallError::unavailable("the homeserver does not know my access token; renew matrix.access_token")
        }
        ("", _) => answer.foreign("a homeserver", "matrix.homeserver"),
        _ => answer.fault(&format!("The homeserver says: {error} (HTTP {} {errcode})", answer.status)).into(),
    };
    error.repeatable()
}

fn repeatable(error: NetError) -> CallError {
    CallError::from(error).repeatable()
}

pub fn foreign() -> CallError {
    CallError::unavailable("that is not a homeserver's answer; check matrix.homeserver")
}

/// A refusal becomes an empty answer, for what may well not be there.
pub fn optional<T: Default>(outcome: Result<T, CallError>) -> Result<T, CallError> {
    outcome.or_else(|error| if error.is_refusal() { Ok(T::default()) } else { Err(error) })
}
