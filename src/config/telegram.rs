//! `[telegram]`: the bot and its owners.

use std::time::Duration;

use super::Secret;
use super::fields::{Id, Url};
use super::reader::Table;

const SHORTEST_CLAIM_PHRASE: usize = 16;
/// Telegram holds a poll no longer than this.
const LONGEST_POLL: Duration = Duration::from_secs(50);

#[derive(Clone, Debug, PartialEq)]
pub struct Telegram {
    pub token: Secret,
    /// With no trailing slash.
    pub api_root: String,
    /// The owners.
    pub allow_from: Vec<String>,
    pub groups: Vec<String>,
    /// Whoever sends this first becomes an owner.
    pub claim_phrase: Option<Secret>,
    /// How long Telegram may hold a poll. Less helps behind a router that forgets quiet connections.
    pub poll_timeout: Duration,
}

impl Telegram {
    pub const TOKEN_VARIABLE: &str = "TELEGRAM_BOT_TOKEN";

    pub(super) fn read(table: &mut Table) -> Option<Self> {
        if !table.is_present() {
            return None;
        }
        let token =
            table.get("token").or_else(|| Some(Secret::new(&table.file.secret_variable(Self::TOKEN_VARIABLE)?)));
        let api_root = table.get("api_root").map_or_else(|| "https://api.telegram.org".into(), |Url(url)| url);
        let allow_from = ids(table, "allow_from", 1, "a user's id is above zero; a group's goes in groups");
        let groups = ids(table, "groups", -1, "a group's id starts with a minus sign");
        let claim_phrase: Option<Secret> = table.get("claim_phrase");
        let poll_timeout = table.get("poll_timeout").unwrap_or(LONGEST_POLL);

        if !(Duration::from_secs(1)..=LONGEST_POLL).contains(&poll_timeout) {
            table.reject("poll_timeout", r#"expected a time from "1s" to "50s""#);
        }
        if claim_phrase.as_ref().is_some_and(|phrase| phrase.expose().chars().count() < SHORTEST_CLAIM_PHRASE) {
            table.reject("claim_phrase", "a stranger could guess this; use 16 characters or more");
        }
        if allow_from.is_empty() && claim_phrase.is_none() {
            table.warn("allow_from", "no owner is named; add your id here, or set claim_phrase");
        }
        match &token {
            None if !table.has("token") => table.reject("token", "this key is needed; @BotFather gives you a token"),
            // It becomes part of every URL.
            Some(token) if !token.expose().bytes().all(|b| b.is_ascii_alphanumeric() || b":_-".contains(&b)) => {
                table.reject("token", "expected digits, a colon and letters, as @BotFather sent them");
            }
            _ => {}
        }
        Some(Self { token: token?, api_root, allow_from, groups, claim_phrase, poll_timeout })
    }
}

fn ids(table: &mut Table, key: &'static str, sign: i64, wrong_sign: &str) -> Vec<String> {
    let ids: Vec<Id> = table.list(key);
    if ids.iter().any(|Id(id)| id.signum() != sign) {
        table.reject(key, wrong_sign);
    }
    ids.iter().map(|Id(id)| id.to_string()).collect()
}
