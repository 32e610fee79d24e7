//! Calling the Bot API, and what its failures mean. A URL holds the token, so no URL leaves this file.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::channel::http::{Answer, Call, FILE_SILENCE, seconds};
use crate::channel::{CallError, Fault};
use crate::config::Secret;
use crate::config::channels::telegram::Connection;
use crate::net::{Body, Cancel, Client, Method, NetError, Response};
use crate::types::{redact, text};

/// Telegram itself cuts a batch of updates at about 4 MiB, so no real answer is refused.
const LONGEST_ANSWER: usize = 5 << 20;

#[derive(Clone)]
pub struct Api {
    client: Client,
    root: String,
    token: Secret,
}

pub enum Failure {
    Net(NetError),
    /// An answer with this status that is not the Bot API's, as from a proxy.
    Foreign(u16),
    /// Telegram would refuse it, so it was not sent.
    Unfit(&'static str),
    Api {
        status: u16,
        description: String,
        parameters: Parameters,
    },
}

#[derive(Deserialize)]
struct Envelope<'a> {
    ok: bool,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    description: Option<String>,
    parameters: Option<Parameters>,
}

#[derive(Default, Deserialize)]
pub struct Parameters {
    retry_after: Option<f64>,
    migrate_to_chat_id: Option<i64>,
}

impl Api {
    pub fn new(settings: &Connection, client: Client) -> Self {
        Self { client, root: settings.api_root.clone(), token: settings.token.clone() }
    }

    /// The public part of the token.
    pub fn bot_id(&self) -> i64 {
        self.token.expose().split_once(':').and_then(|(id, _)| id.parse().ok()).unwrap_or(0)
    }

    /// The call's result, as JSON.
    pub fn call(&self, method: &str, params: &Value, silence: Duration, cancel: &Cancel) -> Result<Vec<u8>, Failure> {
        self.result(Call { silence, ..Call::new(Method::Post, &self.url(method), "").json(params) }, cancel)
    }

    pub fn upload(&self, method: &str, form: (Body, String)) -> Result<Vec<u8>, Failure> {
        self.result(Call::new(Method::Post, &self.url(method), "").upload(form), &Cancel::default())
    }

    /// The file at a path that `getFile` gave.
    pub fn download(&self, path: &str, cancel: &Cancel) -> Result<Response, NetError> {
        let url = format!("{}/file/bot{}/{path}", self.root, self.token.expose());
        Call { silence: FILE_SILENCE, ..Call::new(Method::Get, &url, "") }.send(&self.client, cancel)
    }

    fn url(&self, method: &str) -> String {
        format!("{}/bot{}/{method}", self.root, self.token.expose())
    }

    fn result(&self, call: Call, cancel: &Cancel) -> Result<Vec<u8>, Failure> {
        let response = call.send(&self.client, cancel).map_err(Failure::Net)?;
        let status = response.status;
        let bytes = response.bytes(LONGEST_ANSWER).inspect_err(|_| self.client.forget_connections());
        let bytes = bytes.map_err(|error| if status < 300 { Failure::Net(error) } else { Failure::Foreign(status) })?;
        match serde_json::from_str(&String::from_utf8_lossy(&bytes)) {
            Ok(Envelope { ok: true, result: Some(result), .. }) => Ok(result.get().into()),
            Ok(Envelope { ok: false, description, parameters, .. }) => {
                // A proxy can quote the URL, with the colon encoded.
                let secret = self.token.expose().rsplit(':').next().unwrap_or_default();
                let description = redact::scrub(&description.unwrap_or_default()).replace(secret, "[token]");
                let description = text::line(&description, 200);
                Err(Failure::Api { status, description, parameters: parameters.unwrap_or_default() })
            }
            _ => Err(Failure::Foreign(status)),
        }
    }
}

impl Failure {
    /// Whether Telegram answered with this status and these words, in either case.
    pub fn is(&self, code: u16, fragment: &str) -> bool {
        matches!(self, Self::Api { status, description, .. }
            if *status == code && description.to_ascii_lowercase().contains(fragment))
    }

    /// For a poll, which is always safe to repeat and never worth giving up.
    pub fn in_receiving(self) -> Fault {
        match CallError::from(self) {
            CallError::Fault(wait @ Fault::Wait(_)) => wait,
            error => Fault::Unavailable(error.to_string()),
        }
    }
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        let is_webhook = failure.is(409, "webhook");
        let (status, description, parameters) = match failure {
            Failure::Net(error) => return error.into(),
            Failure::Foreign(status) => {
                return Answer::of_status(status).foreign("Telegram's Bot API", "telegram.api_root");
            }
            Failure::Unfit(why) => return Self::refused(why),
            Failure::Api { status, description, parameters } => (status, description, parameters),
        };
        // A message can go out once the owner has mended any of these.
        Self::unavailable(match (status, parameters.migrate_to_chat_id, parameters.retry_after) {
            (_, Some(chat), _) => return Fault::Moved(chat.to_string()).into(),
            (429, _, Some(wait)) => return Fault::Wait(seconds(wait.max(1.0))).into(),
            (401, ..) => "Telegram rejects the bot token; get the current one from @BotFather and set telegram.token",
            (404, ..) => "Telegram knows no such bot; check telegram.token and telegram.api_root",
            _ if is_webhook => "another program set a webhook for this bot; stop it, or give peaclaw a bot of its own",
            (409, ..) => {
                "a second copy, or another program, is polling with this bot token; stop it, or give each a bot of its own"
            }
            _ => return Answer::of_status(status).fault(&format!("Telegram answered {status}: {description}")).into(),
        })
    }
}
