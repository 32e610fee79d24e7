//! Discord's REST API, and what its refusals mean.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::limits::{Limits, Route};
use crate::channel::Fault;
use crate::channel::app::{Memo, Trouble, at, items};
use crate::channel::locked;
use crate::channel::rest::{Answer, Call, escaped, seconds};
use crate::config::channels::discord::Connection;
use crate::net::{Body, Cancel, Client, Method};
use crate::types::Address;

pub const WRONG_TOKEN: &str = "Discord rejects the token. Make a new one under Bot in the Developer Portal, and put it \
                               in discord.token";
/// Discord may block a client that names itself in any other form.
const AGENT: &[(&str, &str)] = &[("User-Agent", concat!("DiscordBot (peaclaw, ", env!("CARGO_PKG_VERSION"), ")"))];
const UPLOAD_SILENCE: Duration = Duration::from_secs(120);
const UNKNOWN_MESSAGE: u64 = 10008;

pub struct Api {
    pub settings: Connection,
    pub client: Client,
    pub closed: Cancel,
    /// The private channel of each person.
    pub rooms: Memo,
    pub reactions: Memo,
    /// The parent of each channel that is a thread, and "" for the others.
    parents: Memo,
    /// For the roles that a message mentions, the one that is the bot's own, or "".
    roles: Memo,
    limits: Mutex<Limits>,
    /// What the owners have yet to be told.
    pub note: Mutex<Option<String>>,
}

impl Api {
    pub fn new(settings: &Connection, client: Client) -> Self {
        let (rooms, reactions, parents, roles, limits, note) = Default::default();
        Self {
            settings: settings.clone(),
            client,
            closed: Cancel::default(),
            rooms,
            reactions,
            parents,
            roles,
            limits,
            note,
        }
    }

    pub fn get(&self, path: &str) -> Result<Value, Trouble> {
        self.call(Method::Get, path, &Value::Null)
    }

    pub fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value, Trouble> {
        self.request(method, path, body, None).map_err(Trouble::repeatable)
    }

    pub fn upload(&self, path: &str, form: (Body, String)) -> Result<Value, Trouble> {
        self.request(Method::Post, path, &Value::Null, Some(form)).map_err(Trouble::repeatable)
    }

    /// It has three seconds, needs no token, and is under no global limit.
    pub fn answer_press(&self, press: &str, answer: &Value) -> Result<(), Fault> {
        let url = format!("{}/v10/interactions/{press}/callback", self.settings.api_root);
        let call = Call { headers: AGENT, ..Call::new(Method::Post, &url, "").json(answer) };
        Answer::read(call.send(&self.client, &self.closed)?).map(drop)
    }

    /// The id of the channel that stands for a chat, ready for a path.
    pub fn room(&self, to: &Address) -> Result<String, Trouble> {
        let open = || {
            let room = self.call(Method::Post, "users/@me/channels", &json!({"recipient_id": to.chat}))?;
            Ok(at(&room, "/id").to_owned())
        };
        Ok(escaped(&match (to.chat.strip_prefix('#'), &to.thread) {
            (None, _) => self.rooms.or_ask(&to.chat, &open)?,
            (Some(channel), None) => channel.to_owned(),
            // A thread is a channel too, so without this check its id could name one that is not allowed.
            (Some(channel), Some(thread)) if self.parent(thread)? == channel => thread.clone(),
            _ => return Err(Trouble::refused("That channel has no such thread.")),
        }))
    }

    pub fn parent(&self, channel: &str) -> Result<String, Trouble> {
        self.parents.or_ask(channel, &|| {
            let channel = self.get(&format!("channels/{}", escaped(channel)))?;
            // Any other channel's parent is its category.
            let is_thread = matches!(channel["type"].as_u64(), Some(10..=12));
            Ok(if is_thread { at(&channel, "/parent_id") } else { "" }.to_owned())
        })
    }

    /// Discord gives a bot a role of the same name, and offers both to whoever types a mention.
    pub fn own_role(&self, me: &str, guild: &str, mentioned: &Value) -> Result<String, Trouble> {
        self.roles.or_ask(&mentioned.to_string(), &|| {
            let roles = self.get(&format!("guilds/{}/roles", escaped(guild)))?;
            let is_own = |role: &&Value| role["tags"]["bot_id"] == me && items(mentioned).contains(&role["id"]);
            Ok(items(&roles).iter().find(is_own).map_or("", |role| at(role, "/id")).to_owned())
        })
    }

    fn request(
        &self,
        method: Method,
        path: &str,
        body: &Value,
        form: Option<(Body, String)>,
    ) -> Result<Value, Trouble> {
        let route = Route::new(method, path);
        locked(&self.limits).admit(&route, Instant::now()).map_err(Fault::Wait)?;
        let url = format!("{}/v10/{path}", self.settings.api_root);
        let authorization = format!("Bot {}", self.settings.token.expose());
        let mut call = Call { headers: AGENT, ..Call::new(method, &url, &authorization) };
        if form.is_some() {
            (call.body, call.silence) = (form, UPLOAD_SILENCE);
        } else if !body.is_null() {
            call = call.json(body);
        }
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
        let why = match (answer.status, answer.json["code"].as_u64(), answer.json["retry_after"].as_f64()) {
            (204, ..) => return Ok(Value::Null),
            (200..300, ..) if answer.json.is_object() || answer.json.is_array() => return Ok(answer.json),
            // An earlier try, whose answer was lost, has done it.
            (_, Some(UNKNOWN_MESSAGE), _) if method == Method::Named("DELETE") => return Ok(Value::Null),
            (401, ..) => return Err(Trouble::Login(WRONG_TOKEN.to_owned())),
            (429, _, Some(wait)) => {
                let route = (answer.json["global"] != true).then_some(&route);
                locked(&self.limits).hold(route, Instant::now() + seconds(wait));
                return Err(Fault::Wait(seconds(wait)).into());
            }
            (_, Some(50007 | 50278), _) => "they must share a server with the bot, and allow direct messages from it",
            (_, Some(50001 | 50013), _) => "the bot lacks a permission in that channel; give it to the bot's role",
            (.., None) if answer.json.is_null() => "check discord.api_root",
            _ => at(&answer.json, "/message"),
        };
        Err(answer.fault(&format!("Discord answered HTTP {}: {why}", answer.status)).into())
    }
}
