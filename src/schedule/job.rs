//! A job as it is stored.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{JobError, JobId, Prompt, Schedule};
use crate::store::{self, Key, Kind, Record};
use crate::types::{Address, Caller, Permit, SessionKey, UnixMs, text};

impl JobId {
    pub const HEARTBEAT: Self = Self(0);
    pub const BOOT: Self = Self(1);

    /// Six hexadecimal digits. The first is a letter, so that no model takes it for a number.
    pub fn from_random(random: u32) -> Self {
        Self(0xa0_0000 + random % 0x60_0000)
    }

    pub fn parse(word: &str) -> Result<Self, JobError> {
        match word.trim() {
            "heartbeat" => Ok(Self::HEARTBEAT),
            "boot" => Ok(Self::BOOT),
            digits => u32::from_str_radix(digits, 16).map(Self).map_err(|_| JobError::NotAnId(text::line(word, 32))),
        }
    }

    /// Only as an id is written, so that a name such as "feed" is none.
    pub fn as_shown(word: &str) -> Option<Self> {
        Self::parse(word).ok().filter(|id| id.to_string().eq_ignore_ascii_case(word.trim()))
    }

    pub fn is_built_in(self) -> bool {
        self <= Self::BOOT
    }

    pub fn key(self) -> Key {
        Key::number(self.0.into())
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::HEARTBEAT => f.write_str("heartbeat"),
            Self::BOOT => f.write_str("boot"),
            Self(number) => write!(f, "{number:06x}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub name: String,
    /// The job has these rights for as long as its maker has them.
    pub maker: Caller,
    pub enabled: bool,
    pub schedule: Schedule,
    pub payload: Payload,
    pub session: Session,
    /// Where it reports. Absent for every owner.
    pub to: Option<Address>,
    /// Whether a turn's answer is sent. Failures always are.
    pub announce: bool,
    /// A run later than this is reported as missed.
    pub max_late: Option<Duration>,
    /// Whether it stays after its last run.
    pub keep: bool,
    pub state: State,
    /// Whether it ends with the first run that has something to say.
    pub once: bool,
}

impl Record for Job {
    const KIND: Kind = Kind::Job;

    fn upgrade(_: u8, body: &[u8]) -> Option<Self> {
        store::decode_body(&Self::lengthened(body))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Payload {
    Reminder {
        text: String,
        nag: Option<Nag>,
    },
    SystemEvent(String),
    AgentTurn(Prompt),
    /// With `wake`, a finding goes to the model and not to the chat.
    Watcher {
        command: String,
        changes_only: bool,
        wake: Option<Prompt>,
    },
}

/// How a reminder repeats until "Done" is pressed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Nag {
    pub every: Duration,
    pub times: u32,
    /// Who is told if it never is.
    pub tell: Option<Address>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Session {
    /// The conversation in which the job was made.
    Main,
    /// Empty at each run.
    Isolated,
    Named(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The first slot that has been neither run nor reported. A clock that is set back does not move it.
    pub next: Option<UnixMs>,
    /// Someone asked for a run now.
    pub requested: bool,
    pub again: Option<Again>,
    pub leap: Option<Leap>,
    /// In a row.
    pub failures: u32,
    pub failed_at: UnixMs,
    pub failure_told_at: UnixMs,
    /// The fingerprint of a watcher's last output.
    pub seen: Option<u64>,
    /// That output reached nobody, so it is still news.
    pub lost: bool,
    /// The last day's heartbeat alerts.
    pub alerts: Vec<Alert>,
    /// What an owner has allowed this job alone.
    pub permits: Vec<Permit>,
    /// What its last run had to do without.
    pub wanted: Vec<Wanted>,
    /// Oldest first.
    pub runs: Vec<Run>,
    /// Oldest first, and at most one of a kind for each run.
    pub marks: Vec<Mark>,
}

/// What else is known of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub run: u32,
    pub kind: MarkKind,
    pub at: UnixMs,
    /// The name of whoever answered a reminder.
    pub by: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum MarkKind {
    /// Someone asked for it, outside the schedule.
    Trial,
    Done,
    Snoozed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    pub permit: Permit,
    /// False for what an owner must see each time, which no job can have.
    pub grantable: bool,
}

/// A run outside the schedule: a reminder that was snoozed or is not done, or a turn that failed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Again {
    pub at: UnixMs,
    pub left: u32,
    /// The run that is being repeated.
    pub of: u32,
}

/// A long stretch that the clock passed over at once, perhaps by mistake.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leap {
    pub from: UnixMs,
    pub to: UnixMs,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub at: UnixMs,
    pub fingerprint: u64,
    pub start: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub number: u32,
    pub due: UnixMs,
    pub at: UnixMs,
    pub status: Status,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Status {
    Running,
    /// It is in the outbox.
    Sending,
    Delivered,
    /// It had nothing to say.
    Quiet,
    Missed,
    Failed(String),
}

impl Status {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Sending => "sending",
            Self::Delivered => "delivered",
            Self::Quiet => "quiet",
            Self::Missed => "missed",
            Self::Failed(_) => "failed",
        }
    }
}

impl Payload {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Reminder { .. } => "reminder",
            Self::SystemEvent(_) => "systemEvent",
            Self::AgentTurn(_) => "agentTurn",
            Self::Watcher { .. } => "watcher",
        }
    }

    pub fn words(&self) -> &str {
        match self {
            Self::Reminder { text, .. } | Self::SystemEvent(text) => text,
            Self::AgentTurn(prompt) => &prompt.message,
            Self::Watcher { command, .. } => command,
        }
    }

    pub fn nag(&self) -> Option<&Nag> {
        match self {
            Self::Reminder { nag, .. } => nag.as_ref(),
            _ => None,
        }
    }

    pub fn is_reminder(&self) -> bool {
        matches!(self, Self::Reminder { .. })
    }

    pub fn calls_model(&self) -> bool {
        !matches!(self, Self::Reminder { .. } | Self::Watcher { wake: None, .. })
    }

    pub fn is_watcher(&self) -> bool {
        matches!(self, Self::Watcher { .. })
    }
}

impl Job {
    /// A job that reports where it was made, and has no slot until it is planned.
    pub fn new(id: JobId, maker: &Caller, schedule: Schedule, payload: Payload) -> Self {
        Self {
            id,
            name: text::line(payload.words(), 60),
            maker: maker.clone(),
            enabled: true,
            schedule,
            session: if matches!(payload, Payload::SystemEvent(_)) { Session::Main } else { Session::Isolated },
            payload,
            to: Some(maker.address.clone()).filter(|address| !address.channel.is_console()),
            announce: true,
            max_late: None,
            keep: false,
            state: State::default(),
            once: false,
        }
    }

    /// A record that ends in a job of an earlier build, with the fields that it lacks: no marks, and not `once`.
    pub fn lengthened(body: &[u8]) -> Vec<u8> {
        [body, &[0, 0]].concat()
    }

    /// On whose behalf it runs. Its session is one of the maker's own agent, and never one that others speak in.
    pub fn caller(&self) -> Caller {
        let agent = self.maker.session.agent();
        let session = match &self.session {
            Session::Main => self.maker.session.clone(),
            Session::Isolated => SessionKey::of(agent, &format!("cron:{}", self.id)),
            Session::Named(name) => SessionKey::of(agent, &format!("cron:session:{name}")),
        };
        Caller { session, ..self.maker.clone() }
    }

    /// Whether it runs only when it has found something, which comes from outside.
    pub fn waits_for_news(&self) -> bool {
        self.payload.is_watcher() || self.schedule.trigger().is_some()
    }

    /// Every chat that it speaks in by name.
    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.to.iter().chain(self.payload.nag().and_then(|nag| nag.tell.as_ref()))
    }
}
