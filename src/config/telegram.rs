//! `[telegram]`: the bots and their owners.

use std::time::Duration;

use super::Secret;
use super::fields::{Id, Url};
use super::reader::Table;
use crate::types::{BotName, ChannelId};

const SHORTEST_CLAIM_PHRASE: usize = 16;
/// Telegram holds a poll no longer than this.
const LONGEST_POLL: Duration = Duration::from_secs(50);

#[derive(Clone, Debug, PartialEq)]
pub struct Telegram {
    /// The bot of the table itself, and then those of `[telegram.bots.NAME]`.
    pub bots: Vec<Bot>,
    /// The owners, of every bot.
    pub allow_from: Vec<String>,
    /// Whoever sends this first becomes an owner.
    pub claim_phrase: Option<Secret>,
    /// Whether an answer is shown while it is written.
    pub preview: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bot {
    pub channel: ChannelId,
    pub groups: Vec<String>,
    pub connection: Connection,
}

/// What cannot change without connecting again.
#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub token: Secret,
    /// With no trailing slash.
    pub api_root: String,
    /// How long Telegram may hold a poll. Less helps behind a router that forgets quiet connections.
    pub poll_timeout: Duration,
    #[cfg(feature = "webhook")]
    pub webhook: Option<Webhook>,
}

#[cfg(feature = "webhook")]
#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    pub url: String,
    pub listen: std::net::SocketAddr,
    /// Without one, a new one is made at each start.
    pub secret: Option<Secret>,
}

impl Telegram {
    pub const TOKEN_VARIABLE: &str = "TELEGRAM_BOT_TOKEN";

    pub(super) fn read(table: &mut Table) -> Option<Self> {
        if !table.is_present() {
            return None;
        }
        let allow_from = ids(table, "allow_from", 1, "a user's id is above zero; a group's goes in groups");
        let claim_phrase: Option<Secret> = table.get("claim_phrase");
        let poll_timeout = table.get("poll_timeout").unwrap_or(LONGEST_POLL);
        let preview = table.get("preview").unwrap_or(true);

        if !(Duration::from_secs(1)..=LONGEST_POLL).contains(&poll_timeout) {
            table.reject("poll_timeout", r#"expected a time from "1s" to "50s""#);
        }
        if claim_phrase.as_ref().is_some_and(|phrase| phrase.expose().chars().count() < SHORTEST_CLAIM_PHRASE) {
            table.reject("claim_phrase", "a stranger could guess this; use 16 characters or more");
        }
        if allow_from.is_empty() && claim_phrase.is_none() {
            table.warn("allow_from", "no owner is named; add your id here, or set claim_phrase");
        }

        let mut bots = Vec::new();
        let mut add = |table: &mut Table, channel| {
            let bot = Bot::read(table, channel, bots.first(), poll_timeout);
            bot.iter().for_each(|bot| bot.check_against(&bots, table));
            bots.extend(bot);
        };
        add(table, ChannelId::Telegram);
        table.section("bots", |all| {
            for name in all.names() {
                match BotName::new(name) {
                    Some(bot) => all.section(name, |table| add(table, ChannelId::TelegramBot(bot))),
                    None => all.reject(name, "a bot's name has up to 15 small letters, digits and _"),
                }
            }
        });
        (!bots.is_empty()).then_some(Self { bots, allow_from, claim_phrase, preview })
    }
}

impl Bot {
    /// The dotted key of the list of a bot's groups.
    pub fn groups_key(channel: ChannelId) -> String {
        channel.to_string().replacen('-', ".bots.", 1) + ".groups"
    }

    pub fn connects_like(&self, other: &Self) -> bool {
        (self.channel, &self.connection) == (other.channel, &other.connection)
    }

    fn read(table: &mut Table, channel: ChannelId, first: Option<&Self>, poll_timeout: Duration) -> Option<Self> {
        let file = table.file;
        let variable = || file.secret_variable(Telegram::TOKEN_VARIABLE).filter(|_| channel == ChannelId::Telegram);
        let token = table.get("token").or_else(|| Some(Secret::new(&variable()?)));
        let usual_root = first.map_or("https://api.telegram.org", |first| &first.connection.api_root);
        let api_root = table.get("api_root").map_or_else(|| usual_root.to_owned(), |Url(url)| url);
        let groups = ids(table, "groups", -1, "a group's id starts with a minus sign");
        #[cfg(feature = "webhook")]
        let webhook = table.section("webhook", Webhook::read);
        #[cfg(not(feature = "webhook"))]
        table.ignore("webhook");
        match &token {
            None if !table.has("token") => table.reject("token", "this key is needed; @BotFather gives you a token"),
            // It becomes part of every URL.
            Some(token) if !token.expose().bytes().all(|b| b.is_ascii_alphanumeric() || b":_-".contains(&b)) => {
                table.reject("token", "expected digits, a colon and letters, as @BotFather sent them");
            }
            _ => {}
        }
        let connection = Connection {
            token: token?,
            api_root,
            poll_timeout,
            #[cfg(feature = "webhook")]
            webhook,
        };
        Some(Self { channel, groups, connection })
    }

    fn check_against(&self, others: &[Self], table: &Table) {
        for Self { connection: other, .. } in others {
            if other.token == self.connection.token {
                table.reject("token", "another bot here has this token; each needs its own");
            }
            #[cfg(feature = "webhook")]
            if other.webhook.iter().zip(&self.connection.webhook).any(|(other, ours)| other.listen == ours.listen) {
                table.reject("webhook", "another bot here listens on this port; set listen");
            }
        }
    }
}

#[cfg(feature = "webhook")]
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

fn ids(table: &mut Table, key: &'static str, sign: i64, wrong_sign: &str) -> Vec<String> {
    let ids: Vec<Id> = table.list(key);
    if ids.iter().any(|Id(id)| id.signum() != sign) {
        table.reject(key, wrong_sign);
    }
    ids.iter().map(|Id(id)| id.to_string()).collect()
}
