//! Listening to the home: Home Assistant's WebSocket API, and an MQTT broker. Every call blocks.

mod assistant;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/home.rs"]
pub mod fuzz;
pub mod mqtt;

use crate::config::{Mqtt, Secret, Settings};
use crate::net::{Cancel, Client, NetError};
use crate::schedule::{Reading, Source, Trigger};
use crate::types::UnixMs;

/// The skill whose key is Home Assistant's address and token.
const SKILL: &str = "home-assistant";
/// Of a reading's value.
const VALUE_BYTES: usize = 2000;

#[derive(Clone, PartialEq)]
pub enum Account {
    Assistant { url: String, token: Secret },
    Broker(Mqtt),
}

pub struct Subscription {
    pub account: Account,
    pub trigger: Trigger,
    /// Names our queue at a broker.
    pub queue: String,
    /// An entity's states after this are heard first.
    pub cursor: Option<UnixMs>,
}

pub enum News {
    /// From here on, nothing is missed.
    Listening,
    Reading(Reading),
    NoSuchEntity,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Net(#[from] NetError),
    /// It may pass.
    #[error("{0}")]
    Broken(String),
    #[error("{0}")]
    LoginRefused(String),
    #[error("{0}")]
    Forbidden(String),
}

/// Returns once the news is stored.
pub type Hear<'a> = &'a mut dyn FnMut(News) -> Result<(), Fault>;

impl Account {
    pub fn of(settings: &Settings, source: &Source) -> Option<Self> {
        if let Source::Topic(_) = source {
            return settings.mqtt.clone().map(Self::Broker);
        }
        let key = settings.skills.entries.get(SKILL).filter(|entry| entry.enabled)?.api_key.as_ref()?;
        let (url, token) = key.expose().split_once(char::is_whitespace)?;
        Some(Self::Assistant { url: url.trim_end_matches('/').to_owned(), token: Secret::new(token) })
    }
}

/// As a person is told it.
pub fn service_of(source: &Source) -> &'static str {
    if let Source::Topic(_) = source { "the MQTT broker" } else { "Home Assistant" }
}

/// Ends only with its connection.
pub fn listen(client: &Client, wanted: &Subscription, cancel: &Cancel, hear: Hear) -> Fault {
    let Err(fault) = match &wanted.account {
        Account::Assistant { url, token } => assistant::listen(client, url, token, wanted, cancel, hear),
        Account::Broker(broker) => mqtt::listen(client, broker, wanted, cancel, hear),
    };
    fault
}
