//! The long connection. Feishu sends an event again until it has a receipt, so that waits until the message is stored.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;

use super::api::Api;
use super::event;
use super::frame::{self, Fragments, Frame};
use crate::channel::http::seconds;
use crate::channel::push::{EventSource, Pushed};
use crate::channel::{CallError, json};
use crate::net::Socket;

const USUAL_INTERVAL: Duration = Duration::from_secs(120);

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Endpoint {
    #[serde(rename = "URL")]
    url: String,
    client_config: ClientConfig,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ClientConfig {
    ping_interval: f64,
}

pub struct Listener {
    api: Arc<Api>,
    /// The bot's open id, once it is known.
    me: String,
    line: Option<Line>,
}

struct Line {
    socket: Socket,
    service: i32,
    /// Between pings.
    interval: Duration,
    pinged: Option<Instant>,
    fragments: Fragments,
}

impl Listener {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, me: String::new(), line: None }
    }

    fn connect(&mut self) -> Result<Line, CallError> {
        if self.me.is_empty() {
            self.me = self.api.me()?.open_id;
        }
        let Endpoint { url, client_config } = self.api.endpoint()?.data();
        let service = url.split(['?', '&']).find_map(|pair| pair.strip_prefix("service_id=")?.parse().ok());
        Ok(Line {
            socket: self.api.client.socket(&url, &self.api.closed)?,
            service: service.unwrap_or_default(),
            interval: interval(client_config).unwrap_or(USUAL_INTERVAL),
            pinged: None,
            fragments: Fragments::default(),
        })
    }

    fn step(&self, line: &mut Line, wait: Duration) -> Result<Pushed, CallError> {
        let Some(left) = line.pinged.and_then(|at| line.interval.checked_sub(at.elapsed())) else {
            line.socket.send_binary(&frame::ping(line.service))?;
            line.pinged = Some(Instant::now());
            return Ok(Pushed::Noise);
        };
        let Some(bytes) = line.socket.receive(wait.min(left))? else { return Ok(Pushed::Nothing) };
        let frame =
            Frame::read(&bytes).ok_or_else(|| CallError::unavailable("Feishu sent a frame that I cannot read"))?;
        let Some(payload) = line.fragments.add(&frame) else { return Ok(Pushed::Noise) };
        match frame.header("type") {
            "pong" => line.interval = interval(json::parse(&payload)).unwrap_or(line.interval),
            "event" | "card" => match event::read(&self.api, &self.me, &json::parse(&payload)) {
                Some(message) => {
                    return Ok(Pushed::Message(BASE64_STANDARD.encode(frame.receipt()), Box::new(message)));
                }
                None => line.socket.send_binary(&frame.receipt())?,
            },
            _ => {}
        }
        Ok(Pushed::Noise)
    }
}

impl EventSource for Listener {
    fn next(&mut self, _: Option<&str>, wait: Duration) -> Result<Pushed, CallError> {
        let (heard, line) = match self.line.take() {
            Some(mut line) => (self.step(&mut line, wait)?, line),
            None => (Pushed::Alive(None), self.connect()?),
        };
        self.line = Some(line);
        Ok(heard)
    }

    /// A mark is the receipt itself.
    fn confirm(&mut self, mark: &str) {
        self.line.take_if(|line| line.socket.send_binary(&BASE64_STANDARD.decode(mark).unwrap_or_default()).is_err());
    }
}

fn interval(ClientConfig { ping_interval }: ClientConfig) -> Option<Duration> {
    (ping_interval >= 1.0).then(|| seconds(ping_interval))
}
