//! The long connection. Feishu sends an event again until it has a receipt, so that waits until the message is stored.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::api::Api;
use super::event;
use super::frame::{self, Fragments, Frame};
use crate::channel::app::{Heard, Source, Trouble, at};
use crate::channel::rest::seconds;
use crate::net::Socket;

const USUAL_INTERVAL: Duration = Duration::from_secs(120);

pub struct Listener {
    api: Arc<Api>,
    /// The bot's open id, once it is known.
    me: String,
    line: Option<Line>,
}

struct Line {
    socket: Socket,
    service: u64,
    /// Between pings.
    interval: Duration,
    pinged: Option<Instant>,
    fragments: Fragments,
}

impl Listener {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, me: String::new(), line: None }
    }

    fn connect(&mut self) -> Result<Line, Trouble> {
        if self.me.is_empty() {
            self.me = at(&self.api.get("bot/v3/info")?, "/bot/open_id").to_owned();
        }
        let endpoint = self.api.endpoint()?;
        let url = at(&endpoint, "/data/URL");
        let service = url.split(['?', '&']).find_map(|pair| pair.strip_prefix("service_id=")?.parse().ok());
        Ok(Line {
            socket: self.api.client.socket(url, &self.api.closed)?,
            service: service.unwrap_or_default(),
            interval: interval(&endpoint["data"]["ClientConfig"]).unwrap_or(USUAL_INTERVAL),
            pinged: None,
            fragments: Fragments::default(),
        })
    }

    fn step(&self, line: &mut Line, wait: Duration) -> Result<Heard, Trouble> {
        let Some(left) = line.pinged.and_then(|at| line.interval.checked_sub(at.elapsed())) else {
            line.socket.send_binary(&frame::ping(line.service))?;
            line.pinged = Some(Instant::now());
            return Ok(Heard::Noise);
        };
        let Some(bytes) = line.socket.receive(wait.min(left))? else { return Ok(Heard::Nothing) };
        let frame = Frame::read(&bytes).ok_or_else(|| Trouble::passing("Feishu sent a frame that I cannot read"))?;
        let Some(payload) = line.fragments.add(&frame) else { return Ok(Heard::Noise) };
        let payload: Value = serde_json::from_slice(&payload).unwrap_or_default();
        match frame.header("type") {
            "pong" => line.interval = interval(&payload).unwrap_or(line.interval),
            "event" | "card" => match event::read(&self.api, &self.me, &payload) {
                Some(message) => return Ok(Heard::Message(BASE64_STANDARD.encode(frame.receipt()), Box::new(message))),
                None => line.socket.send_binary(&frame.receipt())?,
            },
            _ => {}
        }
        Ok(Heard::Noise)
    }
}

impl Source for Listener {
    fn hear(&mut self, _: Option<&str>, wait: Duration) -> Result<Heard, Trouble> {
        let (heard, line) = match self.line.take() {
            Some(mut line) => (self.step(&mut line, wait)?, line),
            None => (Heard::Alive(None), self.connect()?),
        };
        self.line = Some(line);
        Ok(heard)
    }

    /// A mark is the receipt itself.
    fn confirm(&mut self, mark: &str) {
        self.line.take_if(|line| line.socket.send_binary(&BASE64_STANDARD.decode(mark).unwrap_or_default()).is_err());
    }
}

fn interval(config: &Value) -> Option<Duration> {
    config["PingInterval"].as_f64().filter(|interval| *interval >= 1.0).map(seconds)
}
