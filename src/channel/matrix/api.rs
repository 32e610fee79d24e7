//! Calling the homeserver as our user.

use std::io::Read;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};

use crate::channel::Fault;
use crate::channel::locked;
use crate::channel::rest::{Answer, Call, escaped, seconds};
use crate::config::Secret;
use crate::config::channels::matrix::{Connection, Login};
use crate::net::{Body, Cancel, Client, Method, Response};

pub const PUT: Method = Method::Named("PUT");
/// Longer than a sync is held.
const SILENCE: Duration = Duration::from_secs(55);
/// JSON takes many times its size once it is read.
const LONGEST_ANSWER: usize = 512 << 10;

pub struct Api {
    pub settings: Connection,
    pub client: Client,
    pub closed: Cancel,
    /// Always the same, since transaction ids are told apart by device.
    device: &'static str,
    /// From logging in with a password.
    token: Mutex<Option<Secret>>,
    user: Mutex<Option<String>>,
}

impl Api {
    pub fn new(settings: &Connection, client: Client, device: &'static str) -> Self {
        let (token, user) = Default::default();
        Self { settings: settings.clone(), client, closed: Cancel::default(), device, token, user }
    }

    pub fn user(&self) -> Result<String, Fault> {
        if let Some(user) = locked(&self.user).clone() {
            return Ok(user);
        }
        let user = self.get(&["account", "whoami"], "")?["user_id"].as_str().ok_or_else(foreign)?.to_owned();
        Ok(locked(&self.user).insert(user).clone())
    }

    /// Null if the answer is too long to read.
    pub fn get(&self, path: &[&str], query: &str) -> Result<Value, Fault> {
        read(self.open(Method::Get, &(client_path(path) + query), &|| None, &self.closed)?)
    }

    pub fn call(&self, method: Method, path: &[&str], body: &Value) -> Result<Value, Fault> {
        let body = || Some((body.to_string().into_bytes().into(), "application/json".to_owned()));
        read(self.open(method, &client_path(path), &body, &self.closed)?)
    }

    /// `path` is what follows `/_matrix/`. Gives a success or a redirect.
    pub fn open(
        &self,
        method: Method,
        path: &str,
        body: &dyn Fn() -> Option<(Body, String)>,
        cancel: &Cancel,
    ) -> Result<Response, Fault> {
        let authorization = format!("Bearer {}", self.token()?.expose());
        let url = format!("{}/_matrix/{path}", self.settings.homeserver);
        let response = self.send(Call { body: body(), ..Call::new(method, &url, &authorization) }, cancel)?;
        if response.status == 401 {
            *locked(&self.token) = None;
        }
        if response.status < 400 { Ok(response) } else { Err(fault(&Answer::read(response).map_err(repeatable)?)) }
    }

    fn send(&self, call: Call, cancel: &Cancel) -> Result<Response, Fault> {
        Call { silence: SILENCE, ..call }.send(&self.client, cancel).map_err(repeatable)
    }

    fn token(&self) -> Result<Secret, Fault> {
        let mut token = locked(&self.token);
        let (user, password) = match (&self.settings.login, &*token) {
            (Login::Token(token), _) | (_, Some(token)) => return Ok(token.clone()),
            (Login::Password { user, password }, None) => (user, password.expose()),
        };
        let identifier = json!({"type": "m.id.user", "user": user});
        let body = json!({"type": "m.login.password", "identifier": identifier, "password": password, "device_id": self.device});
        let url = format!("{}/_matrix/client/v3/login", self.settings.homeserver);
        let response = self.send(Call::new(Method::Post, &url, "").json(&body), &self.closed)?;
        let answer = Answer::read(response).map_err(repeatable)?;
        match (answer.json["access_token"].as_str(), fault(&answer)) {
            (Some(new), _) => Ok(token.insert(Secret::new(new)).clone()),
            // No refusal, since what waits can go out once the password is mended.
            (None, Fault::Refused(why)) => Err(Fault::Unavailable(format!("{LOGIN_FAILED}: {why}"))),
            (None, fault) => Err(fault),
        }
    }
}

pub const LOGIN_FAILED: &str = "I cannot log in; check matrix.user and matrix.password";

fn client_path(steps: &[&str]) -> String {
    // A dot is escaped with the rest, so that no id can climb out of its step.
    steps.iter().fold("client/v3".to_owned(), |path, step| path + "/" + &escaped(step))
}

/// Null if it is too long.
pub fn read(response: Response) -> Result<Value, Fault> {
    let mut bytes = Vec::new();
    let read = response.take(LONGEST_ANSWER as u64).read_to_end(&mut bytes);
    match read.map_err(|error| Fault::Unavailable(error.to_string()))? {
        LONGEST_ANSWER => Ok(Value::Null),
        _ => serde_json::from_slice(&bytes).map_err(|_| foreign()),
    }
}

fn fault(answer: &Answer) -> Fault {
    let (code, error) = (text(&answer.json["errcode"]), text(&answer.json["error"]));
    match (code, answer.json["retry_after_ms"].as_f64()) {
        ("M_LIMIT_EXCEEDED", Some(wait)) => Fault::Wait(seconds(wait / 1000.0)),
        ("M_UNKNOWN_TOKEN", _) => {
            Fault::Unavailable("the homeserver does not know my access token; renew matrix.access_token".to_owned())
        }
        ("", _) if answer.status < 500 && ![413, 429].contains(&answer.status) => foreign(),
        _ => repeatable(answer.fault(&format!("The homeserver says: {error} (HTTP {} {code})", answer.status))),
    }
}

/// The homeserver knows a message again by its transaction id.
fn repeatable(fault: Fault) -> Fault {
    if let Fault::Doubtful(why) = fault { Fault::Unavailable(why) } else { fault }
}

pub fn foreign() -> Fault {
    Fault::Unavailable("that is not a homeserver's answer; check matrix.homeserver".to_owned())
}

/// A refusal becomes null, for what may well not be there.
pub fn optional(outcome: Result<Value, Fault>) -> Result<Value, Fault> {
    if matches!(outcome, Err(Fault::Refused(_))) { Ok(Value::Null) } else { outcome }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
