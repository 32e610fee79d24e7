//! Feishu's open API, the tenant token that it wants, and what its codes mean.

use std::sync::Mutex;
use std::time::Instant;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::channel::cache::Cache;
use crate::channel::http::{Answer, Call, DELETE, escaped, seconds};
use crate::channel::reactions::Reactions;
use crate::channel::{CallError, Fault, json, locked};
use crate::config::channels::feishu::Connection;
use crate::net::{Body, Cancel, Client, Method, Response};
use crate::types::{redact, text};

const RECALLED: i64 = 230_011;

pub struct Api {
    settings: Connection,
    pub client: Client,
    pub closed: Cancel,
    /// The chat of each message, as the gateway spells it.
    pub chats: Cache,
    pub names: Cache,
    /// The id of our reaction to each message.
    pub reactions: Reactions,
    /// The `Authorization` header, and when to renew it.
    token: Mutex<Option<(String, Instant)>>,
}

#[derive(Default, Deserialize)]
pub struct Reply {
    code: Option<i64>,
    msg: String,
    pub data: Value,
    bot: Bot,
    tenant_access_token: String,
    expire: f64,
}

impl Reply {
    pub fn data<T: DeserializeOwned + Default>(&self) -> T {
        json::read(&self.data)
    }
}

#[derive(Default, Deserialize)]
pub struct Bot {
    pub open_id: String,
    pub app_name: String,
}

#[derive(Default, Deserialize)]
struct Found {
    items: Vec<Stored>,
}

/// A message as the API gives it, which is not how an event does.
#[derive(Default, Deserialize)]
pub struct Stored {
    pub chat_id: String,
    pub sender: StoredSender,
    pub msg_type: String,
    pub body: StoredBody,
}

#[derive(Default, Deserialize)]
pub struct StoredSender {
    pub id: String,
}

#[derive(Default, Deserialize)]
pub struct StoredBody {
    pub content: String,
}

impl Api {
    pub fn new(settings: &Connection, client: Client) -> Self {
        let (chats, names, reactions, token) = Default::default();
        Self { settings: settings.clone(), client, closed: Cancel::default(), chats, names, reactions, token }
    }

    pub fn me(&self) -> Result<Bot, CallError> {
        Ok(self.get("bot/v3/info")?.bot)
    }

    pub fn get(&self, path: &str) -> Result<Reply, CallError> {
        self.call(Method::Get, path, &Value::Null)
    }

    pub fn call(&self, method: Method, path: &str, body: &Value) -> Result<Reply, CallError> {
        let (url, token) = (self.url(path), self.token()?);
        self.finish(Call::new(method, &url, &token).json(body))
    }

    pub fn upload(&self, path: &str, form: (Body, String)) -> Result<Reply, CallError> {
        let (url, token) = (self.url(path), self.token()?);
        self.finish(Call::new(Method::Post, &url, &token).upload(form))
    }

    pub fn download(&self, path: &str, cancel: &Cancel) -> Result<Response, CallError> {
        let response = Call::new(Method::Get, &self.url(path), &self.token()?).send(&self.client, cancel)?;
        match response.status {
            200 => Ok(response),
            _ => self.read(response, Method::Get).and_then(|_| Err(CallError::refused("Feishu does not give it out"))),
        }
    }

    pub fn message(&self, id: &str) -> Result<Stored, CallError> {
        let found = self.get(&format!("im/v1/messages/{}", escaped(id)))?;
        Ok(found.data::<Found>().items.into_iter().next().unwrap_or_default())
    }

    /// The address of a long connection, and how to keep it.
    pub fn endpoint(&self) -> Result<Reply, CallError> {
        let Connection { app_id, app_secret, domain } = &self.settings;
        let login = json!({"AppID": app_id, "AppSecret": app_secret.expose()});
        self.log_in(&format!("{domain}/callback/ws/endpoint"), &login)
    }

    fn url(&self, path: &str) -> String {
        format!("{}/open-apis/{path}", self.settings.domain)
    }

    /// Renewed when it is next needed, so that nothing ticks.
    fn token(&self) -> Result<String, CallError> {
        if let Some((token, _)) = locked(&self.token).clone().filter(|(_, until)| *until > Instant::now()) {
            return Ok(token);
        }
        let login = json!({"app_id": self.settings.app_id, "app_secret": self.settings.app_secret.expose()});
        let granted = self.log_in(&self.url("auth/v3/tenant_access_token/internal"), &login)?;
        let token = format!("Bearer {}", granted.tenant_access_token);
        let life = seconds(granted.expire * 0.75);
        *locked(&self.token) = Some((token.clone(), Instant::now() + life));
        Ok(token)
    }

    fn log_in(&self, url: &str, login: &Value) -> Result<Reply, CallError> {
        self.finish(Call::new(Method::Post, url, "").json(login)).map_err(|error| match error {
            CallError::Fault(Fault::Refused(why)) => {
                CallError::Login(format!("{why}. Check app_id, app_secret and domain under [feishu]"))
            }
            other => other,
        })
    }

    /// A message has its `uuid`, so every call can be repeated unseen, and `close` may cut any short.
    fn finish(&self, call: Call) -> Result<Reply, CallError> {
        let method = call.method;
        let response = call.send(&self.client, &self.closed).map_err(CallError::from);
        response.and_then(|response| self.read(response, method)).map_err(CallError::repeatable)
    }

    fn read(&self, response: Response, method: Method) -> Result<Reply, CallError> {
        let reset = response.header("x-ogw-ratelimit-reset").and_then(|wait| wait.parse().ok());
        let answer = Answer::read(response)?;
        let reply: Reply = json::read(&answer.json);
        let code = reply.code.ok_or_else(|| answer.foreign("Feishu's API", "feishu.domain"))?;
        let why = text::line(&redact::scrub(&format!("Feishu answered {code}: {}", reply.msg)), 300);
        Err(match code {
            0 => return Ok(reply),
            // An earlier try, whose answer was lost, has done it.
            RECALLED if method == DELETE => return Ok(reply),
            // The token has ended before its time.
            99_991_661 | 99_991_663..=99_991_668 => {
                *locked(&self.token) = None;
                CallError::unavailable(&why)
            }
            // The limits of the app, of a chat and of the tenant.
            99_991_400 | 230_020 | 11_232 => Fault::Wait(seconds(reset.unwrap_or(1.0))).into(),
            // It is busy.
            1 | 1_000_040_343 => CallError::unavailable(&why),
            230_002 => CallError::refused("The bot is not in that Feishu group. Add it there."),
            230_013 => CallError::refused("The Feishu app is not available to that person. Widen its availability."),
            _ if answer.status == 200 => CallError::refused(&why),
            _ => answer.fault(&why).into(),
        })
    }
}
