//! Slack's Web API, and what its errors mean.

use std::io::Read;

use serde::Deserialize;
use serde_json::Value;

use crate::channel::cache::Cache;
use crate::channel::http::{self, Answer, Call, escaped};
use crate::channel::reactions::Reactions;
use crate::channel::{CallError, Fault, json};
use crate::config::Secret;
use crate::config::channels::slack::Connection;
use crate::net::{Cancel, Client, Method};
use crate::types::text;

pub type Arguments<'a> = [(&'a str, &'a str)];

pub struct Api {
    settings: Connection,
    pub client: Client,
    pub closed: Cancel,
    /// The private conversation of each person.
    pub rooms: Cache,
    pub names: Cache,
    pub reactions: Reactions,
}

#[derive(Default, Deserialize)]
pub struct Identity {
    pub user_id: String,
    pub user: String,
    pub team: String,
}

#[derive(Default, Deserialize)]
struct Opened {
    url: String,
}

#[derive(Default, Deserialize)]
struct Outcome {
    ok: bool,
    error: String,
    needed: String,
}

impl Api {
    pub fn new(settings: &Connection, client: Client) -> Self {
        let (rooms, names, reactions) = Default::default();
        Self { settings: settings.clone(), client, closed: Cancel::default(), rooms, names, reactions }
    }

    /// A call that people see. `close` leaves it to finish, since cutting it short would make it doubtful.
    pub fn act(&self, method: &str, arguments: &Arguments) -> Result<Value, CallError> {
        self.call(("bot_token", &self.settings.bot_token), method, arguments, &Cancel::default())
    }

    /// A call that nobody sees.
    pub fn ask(&self, method: &str, arguments: &Arguments) -> Result<Value, CallError> {
        self.call(("bot_token", &self.settings.bot_token), method, arguments, &self.closed)
            .map_err(CallError::repeatable)
    }

    pub fn me(&self) -> Result<Identity, CallError> {
        Ok(json::read(&self.ask("auth.test", &[])?))
    }

    /// Good for one connection.
    pub fn socket_url(&self) -> Result<String, CallError> {
        let opened = self.call(("app_token", &self.settings.app_token), "apps.connections.open", &[], &self.closed)?;
        Ok(json::read::<Opened>(&opened).url)
    }

    pub fn download(&self, url: &str, cancel: &Cancel) -> Result<Box<dyn Read>, Fault> {
        if !is_own(&self.settings.api_root, url) {
            return Err(Fault::Refused("it is not kept at Slack".to_owned()));
        }
        let authorization = format!("Bearer {}", self.settings.bot_token.expose());
        let response = Call::new(Method::Get, url, &authorization).send(&self.client, cancel)?;
        http::file(response, "Slack does not give it out; the app needs the scope files:read")
    }

    /// As a form, which every method takes. Empty arguments are left out.
    fn call(
        &self,
        (key, token): (&str, &Secret),
        method: &str,
        arguments: &Arguments,
        cancel: &Cancel,
    ) -> Result<Value, CallError> {
        let given = arguments.iter().filter(|(_, value)| !value.is_empty());
        let form = given.map(|(name, value)| format!("{name}={}", escaped(value))).collect::<Vec<_>>().join("&");
        let (url, authorization) =
            (format!("{}/{method}", self.settings.api_root), format!("Bearer {}", token.expose()));
        let body = Some((form.into_bytes().into(), "application/x-www-form-urlencoded".to_owned()));
        let call = Call { body, ..Call::new(Method::Post, &url, &authorization) };
        let answer = Answer::read(call.send(&self.client, cancel)?)?;
        let Outcome { ok, error, needed } = json::read(&answer.json);
        let said = |remedy: &str| text::line(&format!("Slack answered {method} with {error}. {remedy}"), 300);
        Err(match error.as_str() {
            "" if ok => return Ok(answer.json),
            // An earlier try, whose answer was lost, has done it.
            "already_reacted" | "no_reaction" => return Ok(Value::Null),
            "message_not_found" if method == "chat.delete" => return Ok(Value::Null),
            "" => answer.foreign("Slack's API", "slack.api_root"),
            _ if answer.status == 429 => answer.fault(&said("")).into(),
            "invalid_auth"
            | "not_authed"
            | "token_revoked"
            | "token_expired"
            | "account_inactive"
            | "not_allowed_token_type" => {
                CallError::Login(said(&format!("Copy slack.{key} anew from the app's settings")))
            }
            "ratelimited" | "rate_limited" | "service_unavailable" | "request_timeout" => {
                CallError::unavailable(&said(""))
            }
            // Slack says of these that the call may have had its effect.
            "internal_error" | "fatal_error" => Fault::Doubtful(said("")).into(),
            "missing_scope" => CallError::refused(&said(&format!("Add {needed} to the app, and reinstall it."))),
            "not_in_channel" | "channel_not_found" => CallError::refused(&said("Invite the bot to that channel.")),
            _ => CallError::refused(&said("")),
        })
    }
}

/// Whether the token may go there. A file that was only linked to has another service's address.
fn is_own(api_root: &str, url: &str) -> bool {
    let (scheme, rest) = api_root.split_once("://").unwrap_or_default();
    let host = rest.split('/').next().unwrap_or_default();
    ["", "files."].iter().any(|prefix| url.starts_with(&format!("{scheme}://{prefix}{host}/")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_goes_to_slacks_own_file_host_alone() {
        let is_own = |url| is_own("https://slack.com/api", url);
        assert!(is_own("https://files.slack.com/files-pri/T1-F1/a.png"));
        let others =
            ["http://files.slack.com/a", "https://files.slack.com.example.org/", "https://slack.com@a.example/"];
        assert_eq!(others.map(is_own), [false; 3]);
    }
}
