//! What waits in the inbox, and why.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::channel::Extras;
use crate::gateway::approvals::Asked;
use crate::gateway::budget::Category;
use crate::gateway::db::RowId;
use crate::store::{self, Kind, Record};
use crate::types::job::{JobId, Prompt, Receipt};
use crate::types::transcript::Form;
use crate::types::{Address, Caller, ChannelId, Rights, SessionKey, UnixMs, redact};

/// What set a turn going. Whatever the turn starts inherits it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    /// A person's message, or a program's call.
    Message {
        session: SessionKey,
        row: RowId,
    },
    Run(Receipt),
}

impl Cause {
    /// Where the message was sent.
    pub fn session(&self) -> Option<&SessionKey> {
        if let Self::Message { session, .. } = self { Some(session) } else { None }
    }

    pub fn is_run_of(&self, job: JobId) -> bool {
        matches!(self, Self::Run(run) if run.job == job)
    }

    /// For work that was stored before causes were.
    pub fn unknown_message(session: &SessionKey) -> Self {
        Self::Message { session: session.clone(), row: RowId(0) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub caller: Caller,
    pub at: UnixMs,
    pub input: Input,
    pub crashes: u8,
    pub cause: Cause,
    pub sent: Sent,
}

/// When and how its sender sent it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sent {
    /// By the service's clock, if the service says.
    pub at: Option<UnixMs>,
    pub form: Form,
}

impl Sent {
    /// How long it took to reach us, if that is more than two clocks differ by.
    pub fn delay(self, arrived: UnixMs) -> Duration {
        self.at.map(|at| arrived.since(at)).filter(|delay| delay.as_secs() > 60).unwrap_or_default()
    }
}

impl Record for Row {
    const KIND: Kind = Kind::Inbox;

    fn upgrade(_: u8, body: &[u8]) -> Option<Self> {
        let (caller, at, input, crashes): (Caller, _, Input, _) = store::decode_body(body)?;
        let cause = input.job().map_or_else(|| Cause::unknown_message(&caller.session), |job| Cause::Run(job.receipt));
        Some(Self { caller: with_own_channel(caller), at, input, crashes, cause, sent: Sent::default() })
    }
}

/// In records without a cause, a webhook's call has the terminal's address.
pub fn with_own_channel(mut caller: Caller) -> Caller {
    let Address { channel, chat, .. } = &mut caller.address;
    if let Some(name) = chat.strip_prefix("hook:").filter(|_| *channel == ChannelId::Terminal) {
        (*channel, *chat) = (ChannelId::Hook, name.to_owned());
    }
    caller
}

impl Row {
    pub fn new(caller: &Caller, input: Input, cause: Cause) -> Self {
        Self { caller: caller.clone(), at: UnixMs::now(), input, crashes: 0, cause, sent: Sent::default() }
    }

    /// A later turn of the same work, for the end of a background command.
    pub fn sequel(&self, news: String) -> Self {
        let input = match self.input.job() {
            Some(job) => {
                let prompt = Prompt { message: news, ..job.prompt.clone() };
                Input::Job(Box::new(JobTurn { prompt, late: None, requested: false, continues: true, ..job.clone() }))
            }
            None => Input::Notice(news),
        };
        Self::new(&self.caller, input, self.cause.clone())
    }

    /// Whether earlier work led to it, where a message or a due job is a cause of its own.
    pub fn is_follow_up(&self, id: RowId) -> bool {
        match &self.input {
            Input::Notice(_) => !matches!(self.cause, Cause::Message { row, .. } if row == id),
            Input::Job(job) => job.continues || self.cause != Cause::Run(job.receipt),
            _ => false,
        }
    }

    /// Whether a person has said it to us, and is waiting. A program that calls a tool can wait its turn.
    pub fn wants_answer(&self) -> bool {
        let by_program = matches!(self.input, Input::Call { .. }) && self.caller.address.channel == ChannelId::Api;
        !matches!(self.input, Input::Notice(_) | Input::Job(_)) && self.sent.form != Form::Overheard && !by_program
    }

    /// Whatever a guest sets going comes out of the guests' allowance.
    pub fn category(&self) -> Category {
        match (&self.cause, self.input.job()) {
            _ if self.caller.rights == Rights::Guest => Category::Guest,
            _ if self.caller.session.depth() > 0 => Category::Subagent,
            (_, Some(job)) => job.category,
            (Cause::Run(_), None) => Category::Job,
            (Cause::Message { .. }, None) => Category::Owner,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    Said {
        text: String,
        quoted: Option<String>,
        extras: Extras,
    },
    /// News from peaclaw itself, such as the end of a background command.
    Notice(String),
    /// `/new`. It is a row so that it keeps its place among messages.
    Reset,
    /// The terminal's `!command`.
    Shell(String),
    /// `/memory`, with its arguments.
    Memory(String),
    /// `/compact`, with its instructions.
    Compact(String),
    /// A scheduled job. It has a turn to itself.
    Job(Box<JobTurn>),
    /// A command that a tool answers, without the model.
    Call {
        tool: String,
        arguments: String,
    },
    /// `/btw`, which waits in a lane beside the session that it is about.
    Aside {
        about: SessionKey,
        question: String,
    },
    /// `/undo`, with its arguments.
    Undo(String),
    /// `/forget`, with its arguments.
    Forget(String),
}

impl Input {
    pub fn said(text: &str) -> Self {
        Self::with_extras(text, None, Extras::default())
    }

    pub fn with_extras(text: &str, quoted: Option<&str>, extras: Extras) -> Self {
        Self::Said { text: redact::scrub_known(text), quoted: quoted.map(redact::scrub_known), extras }
    }

    pub fn call(tool: &str, arguments: &str) -> Self {
        Self::Call { tool: tool.to_owned(), arguments: redact::scrub_known(arguments) }
    }

    pub fn extras(&self) -> Option<&Extras> {
        if let Self::Said { extras, .. } = self { Some(extras) } else { None }
    }

    /// The words, if it can share a turn with others.
    pub fn words(&self) -> Option<&str> {
        if let Self::Said { text, .. } | Self::Notice(text) = self { Some(text) } else { None }
    }

    pub fn job(&self) -> Option<&JobTurn> {
        if let Self::Job(turn) = self { Some(turn) } else { None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobTurn {
    pub receipt: Receipt,
    pub prompt: Prompt,
    pub isolated: bool,
    pub category: Category,
    /// What to add to the answer if the run is late.
    pub late: Option<String>,
    /// Someone is waiting to see what it does.
    pub requested: bool,
    /// It carries on an earlier turn of the same run.
    pub continues: bool,
}

/// Stored, under the session's key, from a turn's first side effect or approval until its end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Journal {
    /// The inbox rows that are in the transcript already.
    pub rows: Vec<RowId>,
    /// The transcript number of the result that a started call will have.
    pub started: Option<u64>,
    pub asked: Option<Asked>,
}

impl Record for Journal {
    const KIND: Kind = Kind::Turn;
}

/// A session is promised word of a background command's end. This row is that word, should the gateway die first.
#[derive(Serialize, Deserialize)]
pub struct LostCommand(pub Row);

impl Record for LostCommand {
    const KIND: Kind = Kind::Background;

    fn upgrade(version: u8, body: &[u8]) -> Option<Self> {
        Row::upgrade(version, body).map(Self)
    }
}
