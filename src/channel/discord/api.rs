//! Discord's REST API, and what its refusals mean.

use std::sync::Mutex;
use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, json};

use super::event::User;
use super::limits::{Limits, Route};
use crate::channel::cache::Cache;
use crate::channel::http::{Answer, Call, DELETE, escaped, seconds};
use crate::channel::notes::Notes;
use crate::channel::reactions::Reactions;
use crate::channel::{CallError, Fault, json, locked};
use crate::config::channels::discord::Connection;
use crate::net::{Body, Cancel, Client, Method};
use crate::types::Address;

pub const WRONG_TOKEN: &str = "Discord rejects the token. Make a new one under Bot in the Developer Portal, and put it \
                               in discord.token";
/// Discord may block a client that names itself in any other form.
const AGENT: &[(&str, &str)] = &[("User-Agent", concat!("DiscordBot (peaclaw, ", env!("CARGO_PKG_VERSION"), ")"))];
const UNKNOWN_MESSAGE: u64 = 10008;

pub struct Api {
    pub settings: Connection,
    pub client: Client,
    pub closed: Cancel,
    /// The private channel of each person.
    pub rooms: Cache,
    pub reactions: Reactions,
    /// The parent of each channel that is a thread, and "" for the others.
    parents: Cache,
    /// For the roles that a message mentions, the one that is the bot's own, or "".
    roles: Cache,
    limits: Mutex<Limits>,
    pub notes: Notes,
}

/// A channel or a message.
#[derive(Default, Deserialize)]
pub struct Resource {
    pub id: String,
    #[serde(rename = "type")]
    kind: u64,
    parent_id: String,
}

#[derive(Default, Deserialize)]
struct Role {
    id: String,
    tags: RoleTags,
}

#[derive(Default, Deserialize)]
struct RoleTags {
    bot_id: String,
}

#[derive(Default, Deserialize)]
struct Refusal {
    code: u64,
    message: Option<String>,
    retry_after: Option<f64>,
    global: bool,
}

impl Api {
    pub fn new(settings: &Connection, client: Client) -> Self {
        let (closed, rooms, reactions, parents, roles, limits, notes) = Default::default();
        Self { settings: settings.clone(), client, closed, rooms, reactions, parents, roles, limits, notes }
    }

    pub fn me(&self) -> Result<User, CallError> {
        Ok(json::read(&self.get("users/@me")?))
    }

    pub fn get(&self, path: &str) -> Result<Value, CallError> {
        self.call(Method::Get, path, &Value::Null)
    }

    pub fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value, CallError> {
        self.request(method, path, body, None).map_err(CallError::repeatable)
    }

    pub fn upload(&self, path: &str, form: (Body, String)) -> Result<Value, CallError> {
        self.request(Method::Post, path, &Value::Null, Some(form)).map_err(CallError::repeatable)
    }

    /// It has three seconds, needs no token, and is under no global limit.
    pub fn answer_press(&self, press: &str, answer: &Value) -> Result<(), CallError> {
        let url = format!("{}/v10/interactions/{press}/callback", self.settings.api_root);
        let call = Call { headers: AGENT, ..Call::new(Method::Post, &url, "").json(answer) };
        Ok(Answer::read(call.send(&self.client, &self.closed)?).map(drop)?)
    }

    /// The id of the channel that stands for a chat, ready for a path.
    pub fn room(&self, to: &Address) -> Result<String, CallError> {
        let open = || {
            let room = self.call(Method::Post, "users/@me/channels", &json!({"recipient_id": to.chat}))?;
            Ok(json::read::<Resource>(&room).id)
        };
        Ok(escaped(&match (to.chat.strip_prefix('#'), &to.thread) {
            (None, _) => self.rooms.get_or_fetch(&to.chat, &open)?,
            (Some(channel), None) => channel.to_owned(),
            // A thread is a channel too, so without this check its id could name one that is not allowed.
            (Some(channel), Some(thread)) if self.parent(thread)? == channel => thread.clone(),
            _ => return Err(CallError::refused("That channel has no such thread.")),
        }))
    }

    pub fn parent(&self, channel: &str) -> Result<String, CallError> {
        self.parents.get_or_fetch(channel, &|| {
            let channel: Resource = json::read(&self.get(&format!("channels/{}", escaped(channel)))?);
            // Any other channel's parent is its category.
            let is_thread = (10..=12).contains(&channel.kind);
            Ok(if is_thread { channel.parent_id } else { String::new() })
        })
    }

    /// Discord gives a bot a role of the same name, and offers both to whoever types a mention.
    pub fn own_role(&self, me: &str, guild: &str, mentioned: &[String]) -> Result<String, CallError> {
        self.roles.get_or_fetch(&mentioned.join(" "), &|| {
            let roles: Vec<Role> = json::read(&self.get(&format!("guilds/{}/roles", escaped(guild)))?);
            let own = roles.into_iter().find(|role| role.tags.bot_id == me && mentioned.contains(&role.id));
            Ok(own.unwrap_or_default().id)
        })
    }

    fn request(
        &self,
        method: Method,
        path: &str,
        body: &Value,
        form: Option<(Body, String)>,
    ) -> Result<Value, CallError> {
        let route = Route::new(method, path);
        locked(&self.limits).admit(&route, Instant::now()).map_err(Fault::Wait)?;
        let url = format!("{}/v10/{path}", self.settings.api_root);
        let authorization = format!("Bot {}", self.settings.token.expose());
        let call = Call { headers: AGENT, ..Call::new(method, &url, &authorization) };
        let call = if let Some(form) = form { call.upload(form) } else { call.json(body) };
        // `close` leaves a send to finish.
        let cancel = if method == Method::Get { self.closed.clone() } else { Cancel::default() };
        let response = call.send(&self.client, &cancel)?;
        if let Some(bucket) = response.header("x-ratelimit-bucket") {
            locked(&self.limits).learn(&route, bucket);
        }
        if response.header("x-ratelimit-remaining") == Some("0") {
            let wait = response.header("x-ratelimit-reset-after").and_then(|wait| wait.parse().ok());
            locked(&self.limits).hold(Some(&route), Instant::now() + seconds(wait.unwrap_or(1.0)));
        }
        let answer = Answer::read(response)?;
        let Refusal { code, message, retry_after, global } = json::read(&answer.json);
        let why = match (answer.status, code, retry_after) {
            (204, ..) => return Ok(Value::Null),
            (200..300, ..) if answer.json.is_object() || answer.json.is_array() => return Ok(answer.json),
            // An earlier try, whose answer was lost, has done it.
            (_, UNKNOWN_MESSAGE, _) if method == DELETE => return Ok(Value::Null),
            (401, ..) => return Err(CallError::Login(WRONG_TOKEN.to_owned())),
            (429, _, Some(wait)) => {
                locked(&self.limits).hold((!global).then_some(&route), Instant::now() + seconds(wait));
                return Err(Fault::Wait(seconds(wait)).into());
            }
            (_, 50007 | 50278, _) => "they must share a server with the bot, and allow direct messages from it",
            (_, 50001 | 50013, _) => "the bot lacks a permission in that channel; give it to the bot's role",
            _ => message.as_deref().ok_or_else(|| answer.foreign("Discord", "discord.api_root"))?,
        };
        Err(answer.fault(&format!("Discord answered HTTP {}: {why}", answer.status)).into())
    }
}
