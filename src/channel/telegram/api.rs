//! Calling the Bot API, and what its failures mean. A URL holds the token, so no URL leaves this file.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::channel::Fault;
use crate::config::Secret;
use crate::config::channels::telegram::Connection;
use crate::net::{self, Cancel, NetError};
use crate::types::{redact, text};

/// Telegram itself cuts a batch of updates at about 4 MiB, so no real answer is refused.
const LONGEST_ANSWER: usize = 5 << 20;
const LONGEST_WAIT: u64 = 3600;

#[derive(Clone)]
pub struct Api {
    client: net::Client,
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
    retry_after: Option<u64>,
    migrate_to_chat_id: Option<i64>,
}

impl Api {
    pub fn new(settings: &Connection, client: net::Client) -> Self {
        Self { client, root: settings.api_root.clone(), token: settings.token.clone() }
    }

    /// The public part of the token.
    pub fn bot_id(&self) -> i64 {
        self.token.expose().split_once(':').and_then(|(id, _)| id.parse().ok()).unwrap_or(0)
    }

    /// The call's result, as JSON.
    pub fn call(&self, method: &str, params: &Value, silence: Duration, cancel: &Cancel) -> Result<String, Failure> {
        let (url, body) = (self.url(method), params.to_string());
        let headers = &[("Content-Type", "application/json")];
        let request = net::Request { method: net::Method::Post, url: &url, headers, body: body.as_bytes(), silence };
        self.result(self.client.send(&request, cancel))
    }

    /// The file at a path that `getFile` gave.
    pub fn download(&self, path: &str, silence: Duration, cancel: &Cancel) -> Result<net::Response, Failure> {
        let url = format!("{}/file/bot{}/{path}", self.root, self.token.expose());
        let request = net::Request { method: net::Method::Get, url: &url, headers: &[], body: &[], silence };
        let response = self.client.send(&request, cancel).map_err(Failure::Net)?;
        if response.status == 200 { Ok(response) } else { Err(Failure::Foreign(response.status)) }
    }

    /// A call whose body is a form, of this content type.
    pub fn upload(
        &self,
        method: &str,
        (form, kind): (net::Body, String),
        silence: Duration,
    ) -> Result<String, Failure> {
        let (url, headers) = (self.url(method), &[("Content-Type", kind.as_str())]);
        let request = net::Request { method: net::Method::Post, url: &url, headers, body: &[], silence };
        self.result(self.client.send_body(&request, &form, &Cancel::default()))
    }

    fn url(&self, method: &str) -> String {
        format!("{}/bot{}/{method}", self.root, self.token.expose())
    }

    fn result(&self, response: Result<net::Response, NetError>) -> Result<String, Failure> {
        let answer = response.and_then(|it| Ok((it.status, it.bytes(LONGEST_ANSWER)?)));
        // What killed this connection, such as a restarted router, has killed the idle ones too.
        let (status, bytes) = answer.inspect_err(|_| self.client.forget_connections()).map_err(Failure::Net)?;
        match serde_json::from_str(&String::from_utf8_lossy(&bytes)) {
            Ok(Envelope { ok: true, result: Some(result), .. }) => Ok(result.get().to_owned()),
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

    /// The cause, and the remedy where the owner has one.
    pub fn explain(&self) -> String {
        match self {
            Self::Net(error) => error.to_string(),
            Self::Foreign(status) => format!(
                "the answer (HTTP {status}) did not come from Telegram's Bot API; if this lasts, check \
                 telegram.api_root and any proxy"
            ),
            Self::Unfit(why) => (*why).to_owned(),
            Self::Api { status: 401, .. } => {
                "Telegram rejects the bot token; get the current one from @BotFather and set telegram.token".into()
            }
            Self::Api { status: 404, .. } => {
                "Telegram knows no such bot; check telegram.token and telegram.api_root".into()
            }
            _ if self.is(409, "webhook") => {
                "another program set a webhook for this bot; stop it, or give peaclaw a bot of its own".into()
            }
            Self::Api { status: 409, .. } => {
                "a second copy, or another program, is polling with this bot token; stop it, or give each a bot of \
                 its own"
                    .into()
            }
            Self::Api { status, description, .. } => format!("Telegram answered {status}: {description}"),
        }
    }

    /// For a poll, which is always safe to repeat and never worth giving up.
    pub fn in_receiving(&self) -> Fault {
        self.wait().map_or_else(|| Fault::Unavailable(self.explain()), Fault::Wait)
    }

    pub fn in_sending(&self) -> Fault {
        match self {
            Self::Api { parameters: Parameters { migrate_to_chat_id: Some(chat), .. }, .. } => {
                Fault::Moved(chat.to_string())
            }
            Self::Api { status: 400 | 403 | 413, .. } => Fault::Refused(self.explain()),
            Self::Unfit(_) => Fault::Refused(self.explain()),
            Self::Net(error) if error.maybe_sent() => Fault::Doubtful(self.explain()),
            // With 504, a front server stopped waiting for one that may have gone on.
            Self::Foreign(200 | 504) | Self::Api { status: 504, .. } => Fault::Doubtful(self.explain()),
            // A dead token is here too: the message can go out once the owner has replaced it.
            _ => self.in_receiving(),
        }
    }

    fn wait(&self) -> Option<Duration> {
        let Self::Api { status: 429, parameters, .. } = self else { return None };
        Some(Duration::from_secs(parameters.retry_after?.clamp(1, LONGEST_WAIT)))
    }
}
