//! Telegram, by long polling, which works behind a home router.

mod api;
mod document;
mod markdown;
mod split;
mod update;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::config;
use crate::gateway::channel::{Batch, Button, Channel, Fault, MenuEntry, Segment};
use crate::net::{self, Cancel};
use crate::types::{Address, ChannelId};
use api::{Api, Failure};
use update::{Albums, Bot};

const BATCH: usize = 25;
/// How long a poll may outlast its time-out, and how long a call that we can do without may take.
const GRACE: Duration = Duration::from_secs(10);
/// Generous, since giving up on a send can show a message twice.
const SEND_SILENCE: Duration = Duration::from_secs(30);
const SHORTEST_IDLE_POLL: Duration = Duration::from_secs(1);
/// A forum's General topic. Messages in it carry no thread id, and a send that names it is refused.
const GENERAL: &str = "1";

pub struct Telegram {
    api: Api,
    poll_timeout: Duration,
    closed: Cancel,
    username: OnceLock<String>,
    polling: Mutex<Polling>,
    menu: Arc<Mutex<Menu>>,
}

#[derive(Default)]
struct Polling {
    /// Whether the next poll is a long one. After a start or a fault it is not, so that success is known at once.
    long: bool,
    albums: Albums,
}

struct Menu {
    entries: Vec<MenuEntry>,
    /// When to try registering it. Absent during a try, and once that is settled.
    due: Option<Instant>,
}

/// The bot's username, if the token works.
pub fn check(settings: &config::Telegram, client: &net::Client) -> Result<String, String> {
    username(&Api::new(settings, client.clone()), &Cancel::default()).map_err(|failure| failure.explain())
}

fn username(api: &Api, cancel: &Cancel) -> Result<String, Failure> {
    #[derive(Deserialize)]
    struct Me {
        username: String,
    }
    let me = api.call("getMe", &json!({}), GRACE, cancel)?;
    serde_json::from_str(&me).map(|Me { username }| username).map_err(|_| Failure::Foreign(200))
}

impl Telegram {
    pub fn new(settings: &config::Telegram, client: net::Client, menu: Vec<MenuEntry>) -> Self {
        Self {
            api: Api::new(settings, client),
            poll_timeout: settings.poll_timeout,
            closed: Cancel::default(),
            username: OnceLock::new(),
            polling: Mutex::default(),
            menu: Arc::new(Mutex::new(Menu { entries: menu, due: Some(Instant::now()) })),
        }
    }

    fn poll(&self, offset: Option<i64>, timeout: Duration) -> Result<String, Failure> {
        // Telegram remembers the last `allowed_updates` that any program sent for this bot.
        let kinds = ["message", "callback_query"];
        let mut params = json!({"timeout": timeout.as_secs(), "limit": BATCH, "allowed_updates": kinds});
        if let Some(offset) = offset {
            params["offset"] = offset.into();
        }
        let poll = || self.api.call("getUpdates", &params, timeout + GRACE, &self.closed);
        match poll() {
            Err(failure) if failure.is(409, "webhook is active") => {
                tracing::warn!("removing this bot's webhook, which blocks polling");
                self.api.call("deleteWebhook", &json!({"drop_pending_updates": false}), GRACE, &self.closed)?;
                poll()
            }
            outcome => outcome,
        }
    }

    /// Only groups need the name, so it is asked for when a message there names a bot.
    fn learn_username(&self) -> Option<String> {
        if self.username.get().is_none() {
            match username(&self.api, &self.closed) {
                Ok(name) => drop(self.username.set(name)),
                Err(failure) => tracing::warn!("cannot learn the bot's name: {}", failure.explain()),
            }
        }
        self.username.get().cloned()
    }

    /// On a thread of its own, so that it can never hold up a poll.
    fn register_menu(&self) {
        if locked(&self.menu).due.take_if(|due| *due <= Instant::now()).is_none() {
            return;
        }
        let (api, menu, closed) = (self.api.clone(), self.menu.clone(), self.closed.clone());
        let register = move || {
            let command = |entry: &MenuEntry| json!({"command": entry.name, "description": entry.help});
            let params = json!({"commands": locked(&menu).entries.iter().map(command).collect::<Value>()});
            let Err(failure) = api.call("setMyCommands", &params, GRACE, &closed) else { return };
            tracing::warn!("cannot set the command menu: {}", failure.explain());
            locked(&menu).due = match failure.in_sending() {
                Fault::Refused(_) => None,
                Fault::Wait(wait) => Some(Instant::now() + wait),
                _ => Some(Instant::now() + GRACE),
            };
        };
        if std::thread::Builder::new().spawn(register).is_err() {
            locked(&self.menu).due = Some(Instant::now());
        }
    }
}

impl Channel for Telegram {
    fn id(&self) -> ChannelId {
        ChannelId::Telegram
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        // Each bot numbers its own updates, and another bot's offset could discard some of ours.
        let prefix = format!("{}:", self.api.bot_id());
        let offset = cursor.and_then(|cursor| cursor.strip_prefix(&prefix)?.parse().ok());
        let mut polling = locked(&self.polling);
        let timeout = if std::mem::take(&mut polling.long) { self.poll_timeout } else { Duration::ZERO };
        let start = Instant::now();
        let result = self.poll(offset, timeout).map_err(|failure| {
            // A short poll succeeds even beside a rival, so only a long one can show that the rival has gone.
            polling.long = failure.is(409, "other getupdates");
            failure.in_receiving()
        })?;
        let updates: Vec<&RawValue> =
            serde_json::from_str(&result).map_err(|_| Failure::Foreign(200).in_receiving())?;
        polling.long = true;
        self.register_menu();

        // Ids can start again lower, so the last one counts, whatever came before.
        let next = updates.iter().rev().find_map(|update| update::id(update)?.checked_add(1));
        if !timeout.is_zero() && next.is_none_or(|next| Some(next) == offset) {
            // A proxy that answers every poll at once must not make us spin.
            std::thread::sleep(SHORTEST_IDLE_POLL.saturating_sub(start.elapsed()));
        }
        let learn = || self.learn_username();
        let bot = Bot::new(self.api.bot_id(), &learn);
        let messages = updates.iter().filter_map(|update| update::read(update, &bot, &mut polling.albums)).collect();
        Ok(Batch { messages, cursor: next.map(|next| format!("{prefix}{next}")) })
    }

    fn close(&self) {
        self.closed.cancel();
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        split::parts(&markdown::render(message))
    }

    fn send(&self, to: &Address, part: &str, buttons: &[Button]) -> Result<(), Fault> {
        let mut params = destination(to);
        // To make a preview Telegram fetches the link, so a fooled model could leak data in one with nobody clicking.
        params["link_preview_options"] = json!({"is_disabled": true});
        if !buttons.is_empty() {
            let button = |button: &Button| json!({"text": button.label, "callback_data": button.data});
            let rows: Value = buttons.chunks(3).map(|row| row.iter().map(button).collect::<Value>()).collect();
            params["reply_markup"] = json!({"inline_keyboard": rows});
        }
        // `close` leaves a send to finish, since cutting it short would make it doubtful.
        let send = |params: &Value| self.api.call("sendMessage", params, SEND_SILENCE, &Cancel::default());
        let mut formatted = params.clone();
        formatted["text"] = part.into();
        formatted["parse_mode"] = "HTML".into();
        let outcome = match send(&formatted) {
            Err(failure) if failure.is(400, "entit") || failure.is(400, "url") => {
                tracing::warn!("sending as plain text: {}", failure.explain());
                params["text"] = document::plain(part).into();
                send(&params)
            }
            outcome => outcome,
        };
        outcome.map(drop).map_err(|failure| failure.in_sending())
    }

    fn typing(&self, to: &Address) -> Result<(), Fault> {
        let mut params = destination(to);
        params["action"] = "typing".into();
        self.api.call("sendChatAction", &params, GRACE, &self.closed).map(drop).map_err(|failure| failure.in_sending())
    }

    fn acknowledge(&self, press: &str) {
        let params = json!({"callback_query_id": press});
        if let Err(failure) = self.api.call("answerCallbackQuery", &params, GRACE, &self.closed) {
            tracing::debug!("cannot acknowledge a press: {}", failure.explain());
        }
    }
}

fn destination(to: &Address) -> Value {
    let id = |id: &str| id.parse::<i64>().map_or_else(|_| Value::from(id), Value::from);
    let mut params = json!({"chat_id": id(&to.chat)});
    if let Some(thread) = to.thread.as_deref().filter(|thread| *thread != GENERAL) {
        params["message_thread_id"] = id(thread);
    }
    params
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
