//! Feishu's open API, the tenant token that it wants, and what its codes mean.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::channel::Fault;
use crate::channel::app::{Memo, Trouble, at};
use crate::channel::locked;
use crate::channel::rest::{Answer, Call, escaped, seconds};
use crate::config::channels::feishu::Connection;
use crate::net::{Body, Cancel, Client, Method, Response};
use crate::types::{redact, text};

const UPLOAD_SILENCE: Duration = Duration::from_secs(120);
const RECALLED: i64 = 230_011;

pub struct Api {
    settings: Connection,
    pub client: Client,
    pub closed: Cancel,
    /// The chat of each message, as the gateway spells it.
    pub chats: Memo,
    pub names: Memo,
    /// The id of our reaction to each message.
    pub reactions: Memo,
    /// The `Authorization` header, and when to renew it.
    token: Mutex<Option<(String, Instant)>>,
}

impl Api {
    pub fn new(settings: &Connection, client: Client) -> Self {
        let (chats, names, reactions, token) = Default::default();
        Self { settings: settings.clone(), client, closed: Cancel::default(), chats, names, reactions, token }
    }

    pub fn get(&self, path: &str) -> Result<Value, Trouble> {
        self.call(Method::Get, path, &Value::Null)
    }

    pub fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value, Trouble> {
        let (url, token) = (self.url(path), self.token()?);
        let call = Call::new(method, &url, &token);
        self.finish(if body.is_null() { call } else { call.json(body) })
    }

    pub fn upload(&self, path: &str, form: (Body, String)) -> Result<Value, Trouble> {
        let (url, token) = (self.url(path), self.token()?);
        self.finish(Call { body: Some(form), silence: UPLOAD_SILENCE, ..Call::new(Method::Post, &url, &token) })
    }

    pub fn download(&self, path: &str, cancel: &Cancel) -> Result<Response, Trouble> {
        let response = Call::new(Method::Get, &self.url(path), &self.token()?).send(&self.client, cancel)?;
        match response.status {
            200 => Ok(response),
            _ => self.read(response, Method::Get).and_then(|_| Err(Trouble::refused("Feishu does not give it out"))),
        }
    }

    pub fn message(&self, id: &str) -> Result<Value, Trouble> {
        let found = self.get(&format!("im/v1/messages/{}", escaped(id)))?;
        Ok(found["data"]["items"][0].clone())
    }

    /// The address of a long connection, and how to keep it.
    pub fn endpoint(&self) -> Result<Value, Trouble> {
        let Connection { app_id, app_secret, domain } = &self.settings;
        let login = json!({"AppID": app_id, "AppSecret": app_secret.expose()});
        self.log_in(&format!("{domain}/callback/ws/endpoint"), &login)
    }

    fn url(&self, path: &str) -> String {
        format!("{}/open-apis/{path}", self.settings.domain)
    }

    /// Renewed when it is next needed, so that nothing ticks.
    fn token(&self) -> Result<String, Trouble> {
        if let Some((token, _)) = locked(&self.token).clone().filter(|(_, until)| *until > Instant::now()) {
            return Ok(token);
        }
        let login = json!({"app_id": self.settings.app_id, "app_secret": self.settings.app_secret.expose()});
        let granted = self.log_in(&self.url("auth/v3/tenant_access_token/internal"), &login)?;
        let token = format!("Bearer {}", at(&granted, "/tenant_access_token"));
        let life = seconds(granted["expire"].as_f64().unwrap_or_default() * 0.75);
        *locked(&self.token) = Some((token.clone(), Instant::now() + life));
        Ok(token)
    }

    fn log_in(&self, url: &str, login: &Value) -> Result<Value, Trouble> {
        self.finish(Call::new(Method::Post, url, "").json(login)).map_err(|trouble| match trouble {
            Trouble::Other(Fault::Refused(why)) => {
                Trouble::Login(format!("{why}. Check app_id, app_secret and domain under [feishu]"))
            }
            other => other,
        })
    }

    /// A message has its `uuid`, so every call can be repeated unseen, and `close` may cut any short.
    fn finish(&self, call: Call) -> Result<Value, Trouble> {
        let method = call.method;
        let response = call.send(&self.client, &self.closed).map_err(Trouble::from);
        response.and_then(|response| self.read(response, method)).map_err(Trouble::repeatable)
    }

    fn read(&self, response: Response, method: Method) -> Result<Value, Trouble> {
        let reset = response.header("x-ogw-ratelimit-reset").and_then(|wait| wait.parse().ok());
        let answer = Answer::read(response)?;
        let Some(code) = answer.json["code"].as_i64() else {
            return Err(answer.fault(&format!("Feishu's API did not answer (HTTP {})", answer.status)).into());
        };
        let why = text::line(&redact::scrub(&format!("Feishu answered {code}: {}", at(&answer.json, "/msg"))), 300);
        Err(match code {
            0 => return Ok(answer.json),
            // An earlier try, whose answer was lost, has done it.
            RECALLED if method == Method::Named("DELETE") => return Ok(Value::Null),
            // The token has ended before its time.
            99_991_661 | 99_991_663..=99_991_668 => {
                *locked(&self.token) = None;
                Trouble::passing(&why)
            }
            // The limits of the app, of a chat and of the tenant.
            99_991_400 | 230_020 | 11_232 => Fault::Wait(seconds(reset.unwrap_or(1.0))).into(),
            // It is busy.
            1 | 1_000_040_343 => Trouble::passing(&why),
            230_002 => Trouble::refused("The bot is not in that Feishu group. Add it there."),
            230_013 => Trouble::refused("The Feishu app is not available to that person. Widen its availability."),
            _ if answer.status == 200 => Trouble::refused(&why),
            _ => answer.fault(&why).into(),
        })
    }
}
