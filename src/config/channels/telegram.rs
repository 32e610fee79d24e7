//! `[telegram]`: the bots and their owners.

use std::time::Duration;

use super::{Account, Service, without};
use crate::config::fields::Url;
use crate::config::reader::Table;
use crate::config::{Secret, Settings};
use crate::types::{ChannelId, ShortName};

pub const TOKEN_VARIABLE: &str = "TELEGRAM_BOT_TOKEN";
/// Telegram holds a poll no longer than this.
const LONGEST_POLL: Duration = Duration::from_secs(50);

pub(super) const SERVICE: Service = Service {
    name: "telegram",
    groups: "groups",
    only_user: None,
    person: |id| number(id, 1, "a user's id is above zero; a group's goes in groups"),
    group: |id| number(id, -1, "a group's id starts with a minus sign"),
    read: |table| Connection::read(table, None).map(super::Connection::Telegram),
    guide: "",
    questions: &[],
};

#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub token: Secret,
    /// With no trailing slash.
    pub api_root: String,
    /// How long Telegram may hold a poll. Less helps behind a router that forgets quiet connections.
    pub poll_timeout: Duration,
    pub webhook: Option<Webhook>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    pub url: String,
    pub listen: std::net::SocketAddr,
    /// Without one, a new one is made at each start.
    pub secret: Option<Secret>,
}

/// The bot of the table itself, and then those of `[telegram.bots.NAME]`, which have its owners.
pub(super) fn read(table: &mut Table) -> Vec<Account> {
    let mut bots = Vec::from_iter(SERVICE.account(table, ChannelId::Telegram));
    table.section("bots", |all| {
        for name in all.names() {
            let Some(channel) = ShortName::new(name).map(ChannelId::TelegramBot) else {
                all.reject(name, "a bot's name has up to 15 small letters, digits and _");
                continue;
            };
            let bot = all.section(name, |table| further_bot(table, channel, &bots));
            bots.extend(bot);
        }
    });
    bots
}

fn further_bot(table: &mut Table, channel: ChannelId, others: &[Account]) -> Option<Account> {
    let groups = SERVICE.ids(table, "groups", SERVICE.group);
    let connection = Connection::read(table, others.first().and_then(Account::bot))?;
    others.iter().filter_map(Account::bot).for_each(|other| connection.check_against(other, table));
    Some(Account { channel, groups, connection: super::Connection::Telegram(connection), ..others.first()?.clone() })
}

impl Account {
    /// Its connection, if it is a Telegram bot.
    pub fn bot(&self) -> Option<&Connection> {
        match &self.connection {
            super::Connection::Telegram(connection) => Some(connection),
            _ => None,
        }
    }
}

impl Settings {
    pub fn bots(&self) -> impl Iterator<Item = &Connection> {
        self.channels.iter().filter_map(Account::bot)
    }

    pub fn has_new_webhook(&self, old: &Self) -> bool {
        let is_known = |hook| old.bots().any(|bot| bot.webhook.as_ref() == Some(hook));
        !self.bots().filter_map(|bot| bot.webhook.as_ref()).all(is_known)
    }
}

impl Connection {
    fn read(table: &mut Table, first: Option<&Self>) -> Option<Self> {
        let file = table.file;
        let variable = || file.secret_variable(TOKEN_VARIABLE).filter(|_| first.is_none());
        let token = table.get("token").or_else(|| Some(Secret::new(&variable()?)));
        let usual_root = first.map_or("https://api.telegram.org", |first| &first.api_root);
        let api_root = table.get("api_root").map_or_else(|| usual_root.to_owned(), |Url(url)| url);
        let poll_timeout = table.get("poll_timeout").or(first.map(|first| first.poll_timeout)).unwrap_or(LONGEST_POLL);
        if !(Duration::from_secs(1)..=LONGEST_POLL).contains(&poll_timeout) {
            table.reject("poll_timeout", r#"expected a time from "1s" to "50s""#);
        }
        let webhook = table.section("webhook", Webhook::read);
        // `peaclaw import` sets it, so that a home whose token cannot be read keeps its owners and groups.
        let may_wait = first.is_none() && table.get("waits_for_token") == Some(true);
        match &token {
            None if may_wait => table.warn("token", "Telegram is off until this is set; @BotFather gives you a token"),
            None if !table.has("token") => table.reject("token", "this key is needed; @BotFather gives you a token"),
            // It becomes part of every URL.
            Some(token) if !token.expose().bytes().all(|b| b.is_ascii_alphanumeric() || b":_-".contains(&b)) => {
                table.reject("token", "expected digits, a colon and letters, as @BotFather sent them");
            }
            _ => {}
        }
        Some(Self { token: token?, api_root, poll_timeout, webhook })
    }

    fn check_against(&self, other: &Self, table: &Table) {
        if other.token == self.token {
            table.reject("token", "another bot here has this token; each needs its own");
        }
        if other.webhook.iter().zip(&self.webhook).any(|(other, ours)| other.listen == ours.listen) {
            table.reject("webhook", "another bot here listens on this port; set listen");
        }
    }
}

impl Webhook {
    fn read(table: &mut Table) -> Option<Self> {
        let (url, secret): (Option<Url>, Option<Secret>) = (table.get("url"), table.get("secret"));
        let listen = table.get("listen").unwrap_or_else(|| "127.0.0.1:8787".to_owned()).parse().ok();
        if table.is_present() && !url.as_ref().is_some_and(|Url(url)| url.starts_with("https://")) {
            table.reject("url", r#"expected the public address that Telegram should call, beginning with "https://""#);
        }
        if listen.is_none() {
            table.reject("listen", r#"expected an address and a port, such as "127.0.0.1:8787""#);
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        let is_good = |secret: &str| (16..=256).contains(&secret.len()) && secret.bytes().all(is_plain);
        if !secret.as_ref().map(Secret::expose).is_none_or(is_good) {
            table.reject("secret", "expected 16 to 256 letters, digits, _ and -; or leave it out, and one is made");
        }
        Some(Self { url: url?.0, listen: listen?, secret })
    }
}

fn number(id: &str, sign: i64, wrong_sign: &'static str) -> Result<String, &'static str> {
    let expected = "expected a numeric id, which the bot's /whoami shows; a username can change hands";
    let id: i64 = without(id, &["tg"]).parse().map_err(|_| expected)?;
    if id.signum() == sign { Ok(id.to_string()) } else { Err(wrong_sign) }
}
