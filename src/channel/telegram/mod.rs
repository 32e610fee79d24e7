//! Telegram, by long polling, which works behind a home router, or by a webhook.

mod api;
mod content;
mod files;
pub(super) mod html;
mod message;
mod rich;
mod send;
mod tables;
pub(super) mod update;
mod webhook;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{http, json, locked};
use crate::channel::{Batch, Buttons, CallError, Channel, Content, Fault, Inbound, Post, Segment, Traits};
use crate::config::channels::telegram::Connection;
use crate::net::{self, Cancel};
use crate::types::{Address, ChannelId};
use api::{Api, Failure};
use update::Bot;

const BATCH: usize = 25;
/// How long a poll may outlast its time-out, and how long a call that we can do without may take.
const GRACE: Duration = Duration::from_secs(10);
/// Telegram remembers the last list that any program sent for this bot, so ours goes with every poll.
const UPDATE_KINDS: [&str; 5] = ["message", "edited_message", "message_reaction", "callback_query", "my_chat_member"];
/// A forum's General topic. Messages in it carry no thread id, and a send that names it is refused.
const GENERAL: &str = "1";

#[derive(Default, Deserialize)]
struct User {
    username: Option<String>,
}

#[derive(Default, Deserialize)]
struct Sent {
    message_id: Option<i64>,
}

pub struct Telegram {
    id: ChannelId,
    api: Api,
    poll_timeout: Duration,
    closed: Cancel,
    username: OnceLock<String>,
    /// Whether the next poll is a long one. After a start or a fault it is not, so that success is known at once.
    long_poll: Mutex<bool>,
    webhook: Option<webhook::Webhook>,
    commands: super::Menu,
    /// When to try registering the menu. Absent during a try, and once that is settled.
    menu: Arc<Mutex<Option<Instant>>>,
}

impl Telegram {
    pub fn new(id: ChannelId, settings: &Connection, client: net::Client, commands: super::Menu) -> Self {
        Self {
            id,
            api: Api::new(settings, client),
            poll_timeout: settings.poll_timeout,
            closed: Cancel::default(),
            username: OnceLock::new(),
            long_poll: Mutex::default(),
            webhook: settings.webhook.as_ref().map(webhook::Webhook::new),
            commands,
            menu: Arc::new(Mutex::new(Some(Instant::now()))),
        }
    }

    /// The bot's username, if the token works.
    pub fn name(&self) -> Result<String, Fault> {
        let me = self.api.call("getMe", &json!({}), GRACE, &self.closed);
        me.and_then(|me| json::parse::<User>(&me).username.ok_or(Failure::Foreign(200))).map_err(|it| it.in_receiving())
    }

    fn fault(&self, error: impl Into<CallError>) -> Fault {
        error.into().in_sending(&|| self.name().is_ok())
    }

    fn poll(&self, offset: Option<i64>, timeout: Duration) -> Result<Vec<u8>, Failure> {
        let params =
            json!({"offset": offset, "timeout": timeout.as_secs(), "limit": BATCH, "allowed_updates": UPDATE_KINDS});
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

    fn read(&self, updates: &[&str]) -> Vec<Inbound> {
        let learn = || self.learn_username();
        let bot = Bot::new(self.id, self.api.bot_id(), &learn);
        let mut messages: Vec<_> = updates.iter().filter_map(|update| update::read(update.as_bytes(), &bot)).collect();
        // Or our joining the new chat, which comes first, would be taken for an invitation to a strange group.
        messages.sort_by_key(|message| !matches!(message.content, Content::Moved(_)));
        messages
    }

    /// Only groups need the name, so it is asked for when a message there names a bot.
    fn learn_username(&self) -> Option<String> {
        if self.username.get().is_none() {
            match self.name() {
                Ok(name) => drop(self.username.set(name)),
                Err(why) => tracing::warn!("cannot learn the bot's name: {why}"),
            }
        }
        self.username.get().cloned()
    }

    /// On a thread of its own, so that it can never hold up a poll.
    fn register_menu(&self) {
        if locked(&self.menu).take_if(|due| *due <= Instant::now()).is_none() {
            return;
        }
        let (api, menu, closed) = (self.api.clone(), self.menu.clone(), self.closed.clone());
        let params = json!({"commands": menu_entries(&self.commands)});
        let register = move || {
            let Err(failure) = api.call("setMyCommands", &params, GRACE, &closed) else { return };
            let fault = CallError::from(failure).in_sending(&|| true);
            tracing::warn!("cannot set the command menu: {fault}");
            *locked(&menu) = match fault {
                Fault::Refused(_) => None,
                Fault::Wait(wait) => Some(Instant::now() + wait),
                _ => Some(Instant::now() + GRACE),
            };
        };
        if std::thread::Builder::new().spawn(register).is_err() {
            *locked(&self.menu) = Some(Instant::now());
        }
    }
}

fn menu_entries(menu: &super::Menu) -> Value {
    menu.iter().map(|(name, help)| json!({"command": name, "description": help})).collect()
}

impl Channel for Telegram {
    fn traits(&self) -> Traits {
        Traits { buttons: Buttons::Native, edits: true, slash: true, stored_cursor: false }
    }

    fn check(&self) -> Result<String, Fault> {
        Ok(format!("The token is that of @{}.", self.name()?))
    }

    fn receive(&self, cursor: Option<&str>) -> Result<Batch, Fault> {
        if let Some(webhook) = &self.webhook {
            let (update, cursor) = webhook.next(&self.api, cursor, self.poll_timeout, &self.closed)?.unzip();
            self.register_menu();
            return Ok(Batch { messages: self.read(update.as_deref().as_slice()), cursor });
        }
        // Each bot numbers its own updates, and another bot's offset could discard some of ours.
        let prefix = format!("{}:", self.api.bot_id());
        let offset = cursor.and_then(|cursor| cursor.strip_prefix(&prefix)?.parse().ok());
        let mut long = locked(&self.long_poll);
        let timeout = if std::mem::take(&mut *long) { self.poll_timeout } else { Duration::ZERO };
        let start = Instant::now();
        let result = self.poll(offset, timeout).map_err(|failure| {
            // A short poll succeeds even beside a rival, so only a long one can show that the rival has gone.
            *long = failure.is(409, "other getupdates");
            failure.in_receiving()
        })?;
        let updates: Vec<&RawValue> =
            serde_json::from_slice(&result).map_err(|_| Failure::Foreign(200).in_receiving())?;
        *long = true;
        self.register_menu();

        // Ids can start again lower, so the last one counts, whatever came before.
        let next = updates.iter().rev().find_map(|update| update::id(update)?.checked_add(1));
        if !timeout.is_zero() && next.is_none_or(|next| Some(next) == offset) {
            http::pace_idle_poll(start);
        }
        let updates: Vec<&str> = updates.into_iter().map(RawValue::get).collect();
        Ok(Batch { messages: self.read(&updates), cursor: next.map(|next| format!("{prefix}{next}")) })
    }

    fn close(&self) {
        self.closed.cancel();
        self.webhook.iter().for_each(webhook::Webhook::close);
    }

    fn split(&self, message: &[Segment]) -> Vec<String> {
        html::parts(message)
    }

    fn send(&self, to: &Address, post: &Post) -> Result<Option<String>, Fault> {
        let result = send::send(&self.api, to, post).map_err(|failure| self.fault(failure))?;
        Ok(json::parse::<Sent>(&result).message_id.map(|id| id.to_string()))
    }

    fn download(&self, handle: &str, cancel: &Cancel) -> Result<Box<dyn std::io::Read>, Fault> {
        files::download(&self.api, handle, cancel).map_err(|error| self.fault(error.repeatable()))
    }

    fn typing(&self, to: &Address) -> Result<(), Fault> {
        let params = json::object(&[&send::destination(to), &json!({"action": "typing"})]);
        self.api.call("sendChatAction", &params, GRACE, &self.closed).map(drop).map_err(|failure| self.fault(failure))
    }

    fn set_menu(&self, chat: &Address, menu: &super::Menu) -> Result<(), Fault> {
        let scope = json::object(&[&send::destination(chat), &json!({"type": "chat"})]);
        let params = json!({"commands": menu_entries(menu), "scope": scope});
        self.api.call("setMyCommands", &params, GRACE, &self.closed).map(drop).map_err(|failure| self.fault(failure))
    }

    fn acknowledge(&self, press: &str) {
        let params = json!({"callback_query_id": press});
        if let Err(failure) = self.api.call("answerCallbackQuery", &params, GRACE, &self.closed) {
            tracing::debug!("cannot acknowledge a press: {}", CallError::from(failure));
        }
    }
}
