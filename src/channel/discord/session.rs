//! The connection to Discord's gateway. A session outlives it by some minutes, and resuming one replays what was missed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, WRONG_TOKEN};
use super::event::{self, EventName};
use crate::channel::http::seconds;
use crate::channel::push::{EventSource, Pushed};
use crate::channel::{CallError, Fault, json};
use crate::net::{NetError, Socket};
use crate::types::text;

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HELLO: u64 = 10;

/// Messages and reactions, in servers and in private, and the messages' content.
const INTENTS: u32 = 1 << 9 | 1 << 10 | 1 << 12 | 1 << 13 | 1 << 15;
const LOGIN_TIME: Duration = Duration::from_secs(30);
const BETWEEN_IDENTIFIES: Duration = Duration::from_secs(5);
/// Discord resets the token of a bot that uses up its logins for the day.
const SPARE_IDENTIFIES: u64 = 10;
const FORGOTTEN: &str = "Discord has ended the session, so what was said while I was away is lost";
const NO_INTENT: &str = "Discord withholds messages. Turn on Message Content Intent under Bot in the Developer Portal";

#[derive(Default, Deserialize)]
struct Frame {
    op: Option<u64>,
    #[serde(rename = "t")]
    name: EventName,
    #[serde(rename = "s")]
    number: Option<u64>,
    #[serde(rename = "d")]
    data: Value,
}

#[derive(Default, Deserialize)]
struct Hello {
    heartbeat_interval: f64,
}

#[derive(Default, Deserialize)]
struct Ready {
    session_id: String,
    resume_gateway_url: String,
}

#[derive(Default, Deserialize)]
struct Server {
    url: String,
    session_start_limit: Logins,
}

#[derive(Default, Deserialize)]
struct Logins {
    remaining: Option<u64>,
}

pub struct Listener {
    api: Arc<Api>,
    /// The bot's id, once it is known.
    me: String,
    session: Option<Session>,
    line: Option<Line>,
    identified: Option<Instant>,
}

struct Session {
    id: String,
    /// That of the last event.
    number: u64,
    url: String,
}

struct Line {
    socket: Socket,
    /// Between heartbeats.
    interval: Duration,
    due: Instant,
    /// Whether nothing has come since the last heartbeat.
    is_silent: bool,
    /// Absent once the login is through.
    login_by: Option<Instant>,
}

impl Line {
    fn send(&mut self, op: u64, data: Value) -> Result<(), NetError> {
        self.socket.send(&json!({"op": op, "d": data}).to_string())
    }
}

impl Listener {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, me: String::new(), session: None, line: None, identified: None }
    }

    /// Begins a cursor, so that a session is never offered to another server or for another bot.
    fn account(&self) -> String {
        text::fingerprint(&format!("{} {}", self.api.settings.api_root, self.me)).to_string()
    }

    fn cursor(&self) -> Option<String> {
        self.session.as_ref().map(|Session { id, number, url }| format!("{} {id} {number} {url}", self.account()))
    }

    fn stored(&self, cursor: &str) -> Option<Session> {
        let mut words = cursor.split(' ');
        words.next().filter(|account| *account == self.account())?;
        Some(Session { id: words.next()?.into(), number: words.next()?.parse().ok()?, url: words.next()?.into() })
    }

    fn connect(&mut self, cursor: Option<&str>) -> Result<Line, CallError> {
        if self.me.is_empty() {
            self.me = self.api.me()?.id;
            self.session = cursor.and_then(|cursor| self.stored(cursor));
        }
        let open = |url: &str| {
            self.api.client.socket(&format!("{}/?v=10&encoding=json", url.trim_end_matches('/')), &self.api.closed)
        };
        // The session's own server may be gone. The usual one then says whether the session is too.
        let socket = match self.session.as_ref().and_then(|session| open(&session.url).ok()) {
            Some(socket) => socket,
            None => open(&self.usual_server()?)?,
        };
        let due = Instant::now() + LOGIN_TIME;
        Ok(Line { socket, interval: LOGIN_TIME, due, is_silent: true, login_by: Some(due) })
    }

    fn usual_server(&self) -> Result<String, CallError> {
        let since = self.identified.filter(|_| self.session.is_none()).map(|at| at.elapsed());
        if let Some(wait) = since.and_then(|since| BETWEEN_IDENTIFIES.checked_sub(since)) {
            return Err(Fault::Wait(wait).into());
        }
        let Server { url, session_start_limit: Logins { remaining: left } } = json::read(&self.api.get("gateway/bot")?);
        if self.session.is_none() && left.is_some_and(|left| left <= SPARE_IDENTIFIES) {
            let why = "Discord allows this bot few more logins today, so I wait. Is another program using its token?";
            return Err(CallError::Login(why.to_owned()));
        }
        Ok(url)
    }

    fn step(&mut self, line: &mut Line, wait: Duration) -> Result<Pushed, CallError> {
        let until_due = line.due.saturating_duration_since(Instant::now());
        let frame = line.socket.receive(wait.min(until_due)).map_err(|error| self.closed(error))?;
        let frame: Option<Frame> = frame.map(|frame| json::parse(&frame));
        let (now, op) = (Instant::now(), frame.as_ref().and_then(|frame| frame.op));
        line.is_silent &= frame.is_none();
        if line.is_silent && now >= line.due || line.login_by.is_some_and(|limit| now > limit) {
            return Err(CallError::unavailable("Discord's gateway has stopped answering"));
        }
        if now >= line.due || op == Some(HEARTBEAT) {
            line.send(HEARTBEAT, self.session.as_ref().map(|session| session.number).into())?;
            (line.due, line.is_silent) = (now + line.interval, true);
        }
        let Some(frame) = frame else { return Ok(Pushed::Nothing) };
        match op {
            Some(DISPATCH) => {
                line.login_by = None;
                return self.dispatched(&frame);
            }
            Some(HELLO) => self.log_in(line, json::read(&frame.data))?,
            Some(INVALID_SESSION) if frame.data != true => return Err(self.forget()),
            // This is routine, and no outage.
            Some(RECONNECT) if line.login_by.is_none() => *line = self.connect(None)?,
            Some(INVALID_SESSION | RECONNECT) => {
                return Err(CallError::unavailable("Discord asks for a new connection"));
            }
            _ => {}
        }
        Ok(Pushed::Noise)
    }

    fn log_in(&mut self, line: &mut Line, hello: Hello) -> Result<(), NetError> {
        line.interval = seconds(hello.heartbeat_interval.max(1000.0) / 1000.0);
        let jitter = getrandom::u32().unwrap_or_default() % 1000;
        line.due = Instant::now() + line.interval * jitter / 1000;
        let token = self.api.settings.token.expose();
        if let Some(session) = &self.session {
            return line.send(RESUME, json!({"token": token, "session_id": session.id, "seq": session.number}));
        }
        self.identified = Some(Instant::now());
        let properties = json!({"os": "linux", "browser": "peaclaw", "device": "peaclaw"});
        line.send(IDENTIFY, json!({"token": token, "intents": INTENTS, "properties": properties}))
    }

    /// An event that cannot be read yet is not counted, so resuming brings it again.
    fn dispatched(&mut self, frame: &Frame) -> Result<Pushed, CallError> {
        if frame.name == EventName::Ready {
            let Ready { session_id: id, resume_gateway_url: url } = json::read(&frame.data);
            self.session = Some(Session { id, number: 0, url });
        }
        let message = event::read(&self.api, &self.me, frame.name, json::read(&frame.data))?;
        if let Some((session, number)) = self.session.as_mut().zip(frame.number) {
            session.number = number;
        }
        Ok(match (self.cursor(), message) {
            (Some(mark), Some(message)) => Pushed::Message(mark, Box::new(message)),
            (cursor, _) => Pushed::Alive(cursor),
        })
    }

    fn closed(&mut self, error: NetError) -> CallError {
        CallError::Login(match error.close_code() {
            Some(4004) => WRONG_TOKEN.to_owned(),
            Some(4014) => NO_INTENT.to_owned(),
            Some(4010 | 4011) => "The bot is in more Discord servers than one connection may serve".to_owned(),
            Some(4012 | 4013) => "Discord no longer takes this version of its protocol. Update peaclaw".to_owned(),
            Some(4003 | 4007 | 4009) => return self.forget(),
            Some(4008) => return Fault::Wait(Duration::from_secs(60)).into(),
            _ => return error.into(),
        })
    }

    fn forget(&mut self) -> CallError {
        if self.session.take().is_none() {
            return CallError::unavailable("Discord turned the login away");
        }
        self.api.notes.add(format!("{FORGOTTEN}. Please repeat anything there that got no answer."));
        CallError::unavailable(FORGOTTEN)
    }
}

/// Discord takes no acknowledgement: the stored cursor is all that marks our place.
impl EventSource for Listener {
    fn next(&mut self, cursor: Option<&str>, wait: Duration) -> Result<Pushed, CallError> {
        let mut line = self.line.take().map_or_else(|| self.connect(cursor), Ok)?;
        let heard = self.step(&mut line, wait)?;
        self.line = Some(line);
        Ok(heard)
    }
}
