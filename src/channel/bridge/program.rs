//! Running a bridge's program. A poll starts it, so the gateway's back-off is the pause between its runs.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::lines::{Kind, Line, Rejection};
use super::{OUTGOING, Order, Reply};
use crate::channel::Facilities;
use crate::channel::backlog::Backlog;
use crate::channel::notes::Notes;
use crate::channel::{Batch, Fault, json};
use crate::config::Settings;
use crate::config::channels::bridge::Connection;
use crate::sandbox::{Command, Egress};
use crate::tools::pipe::{Framing, Pipe};
use crate::types::{ChannelId, LocalFuture, Sender, text};
use crate::workspace::Workspace;

const LINES: Framing = Framing { plumbing: ">&4 4>&-", delimiter: b'\n', longest: 1 << 20, is_logged: true };
/// Between pings, and between answers to a poll that has no news.
const TICK: Duration = Duration::from_secs(50);
const SHORT_RUN: Duration = Duration::from_secs(60);
const LONGEST_PROBATION_SECS: u64 = 20;
/// A mark in the backlog is a code of this length and the message's id, which alone may come twice.
const CODE: usize = 8;

pub struct Supervisor {
    channel: ChannelId,
    connection: Connection,
    facilities: Facilities,
    orders: UnboundedReceiver<Order>,
    is_closed: bool,
    backlog: Backlog,
    poll: Option<Reply<Batch>>,
    /// Why it cannot send now.
    trouble: Option<String>,
    /// Whether the gateway should hear how it fares.
    has_news: bool,
    /// Oldest first.
    waiting: Vec<Request>,
    requests: u64,
    notes: Arc<Notes>,
}

struct Request {
    number: u64,
    sent: Instant,
    /// A ping has none.
    reply: Option<Reply<Option<String>>>,
}

impl Supervisor {
    pub fn new(
        channel: ChannelId,
        connection: Connection,
        facilities: Facilities,
        orders: UnboundedReceiver<Order>,
        notes: Arc<Notes>,
    ) -> Self {
        Self {
            channel,
            connection,
            facilities,
            orders,
            is_closed: false,
            backlog: Backlog::default(),
            poll: None,
            trouble: Some("its program has not started yet".to_owned()),
            has_news: false,
            waiting: Vec::new(),
            requests: 0,
            notes,
        }
    }

    pub fn settings(&self) -> Settings {
        let Connection { program, allow_hosts, .. } = &self.connection;
        self.facilities.settings.get().of_program(&self.channel.to_string().replace('-', "."), program, allow_hosts)
    }

    pub async fn run(mut self) {
        if let Ok(outgoing) =
            Workspace::existing(&self.settings().workspace_dir()).and_then(|it| it.subfolder(OUTGOING))
        {
            outgoing.list("", 100).iter().flatten().for_each(|left_over| drop(outgoing.remove(left_over)));
        }
        let mut short_runs = 0_u64;
        while !self.is_closed {
            // What it offered before it ended is stored first, and then the gateway hears why it ended.
            self.answer_poll();
            if self.poll.is_none() {
                let order = self.orders.recv().await;
                self.obey(order, None);
                continue;
            }
            let started = Instant::now();
            let why = self.attend(short_runs.saturating_sub(1).min(LONGEST_PROBATION_SECS)).await;
            short_runs = if started.elapsed() < SHORT_RUN { short_runs + 1 } else { 0 };
            let why = format!("its program failed: {}", text::line(&why, 1200));
            for reply in self.waiting.drain(..).filter_map(|request| request.reply) {
                reply.send(Err(Fault::Doubtful(why.clone()))).ok();
            }
            (self.trouble, self.has_news) = (Some(why), true);
        }
    }

    /// One run, and why it ended. On probation it does not count as well, so that one which keeps ending just after it
    /// is ready meets a growing pause.
    async fn attend(&mut self, probation_secs: u64) -> String {
        let env = self.connection.env.iter().map(|(name, value)| (name.clone(), value.expose().to_owned())).collect();
        let command = Command { env, egress: Some(Rc::new(Closed(self.channel))), ..Command::default() };
        let words = &self.connection.program.command;
        let mut pipe = match Pipe::start(&self.facilities.sandbox, self.settings(), words, &LINES, command).await {
            Ok(pipe) => pipe,
            Err(why) => return why.to_string(),
        };
        self.trouble = Some("its program has not said that it is ready. Does it flush its output?".to_owned());
        let (timeout, mut on_probation) = (self.connection.timeout, probation_secs > 0);
        let period = TICK.min(timeout);
        let mut tick = Instant::now() + if on_probation { Duration::from_secs(probation_secs) } else { period };
        // A send that is under way when the channel closes may still end well.
        while !self.is_closed || self.waiting.iter().any(|request| request.reply.is_some()) {
            tokio::select! {
                order = self.orders.recv(), if !self.is_closed => self.obey(order, Some(&mut pipe)),
                line = pipe.receive(), if !self.backlog.is_full() => match line {
                    Ok(line) => self.hear(&json::parse(&line), &mut pipe),
                    Err(why) => return why.to_string(),
                },
                () = sleep_until(tick) => {
                    (tick, on_probation, self.has_news) = (Instant::now() + period, false, true);
                    match self.waiting.first() {
                        None => self.ask(json!({ "type": "ping" }), None, &mut pipe),
                        Some(oldest) if oldest.sent.elapsed() < timeout => {}
                        Some(_) => return format!("it left a request unanswered for {} s. {}", timeout.as_secs(), pipe.noise()),
                    }
                }
            }
            if !on_probation {
                self.answer_poll();
            }
        }
        String::new()
    }

    fn obey(&mut self, order: Option<Order>, pipe: Option<&mut Pipe>) {
        match (order, pipe) {
            (Some(Order::Poll(cursor, reply)), pipe) => {
                let stored = self.backlog.confirm(cursor.as_deref());
                if let Some(pipe) = pipe {
                    stored.iter().for_each(|mark| pipe.send(&json!({"type": "ack", "id": mark[CODE..]}).to_string()));
                }
                self.poll = Some(reply);
            }
            (Some(Order::Request(request, reply)), Some(pipe)) if self.trouble.is_none() => {
                self.ask(request, Some(reply), pipe);
            }
            (Some(Order::Request(_, reply)), _) => {
                reply.send(Err(Fault::Unavailable(self.trouble.clone().unwrap_or_default()))).ok();
            }
            (Some(Order::Close) | None, _) => {
                (self.is_closed, self.poll) = (true, None);
                self.orders.close();
            }
        }
    }

    fn ask(&mut self, request: Value, reply: Option<Reply<Option<String>>>, pipe: &mut Pipe) {
        self.requests += 1;
        pipe.send(&json::object(&[&request, &json!({"request": self.requests})]).to_string());
        self.waiting.push(Request { number: self.requests, sent: Instant::now(), reply });
    }

    fn hear(&mut self, line: &Line, pipe: &mut Pipe) {
        match line.kind {
            Kind::Ready => (self.trouble, self.has_news) = (None, true),
            Kind::Down => (self.trouble, self.has_news) = (Some(line.why()), true),
            Kind::Note if pipe.may_log() => {
                self.notes.add(line.why());
                self.has_news = true;
            }
            Kind::Note => {}
            Kind::Result => {
                let answered = self.waiting.extract_if(.., |request| line.request == request.number).next();
                if let Some(reply) = answered.and_then(|request| request.reply) {
                    reply.send(line.outcome()).ok();
                }
            }
            Kind::Message => {
                // It is acknowledged all the same, or one bad message would hold up all later ones.
                if let Err(why) = self.take(line) {
                    self.complain(&format!("left out a message, since {why}"), pipe);
                    pipe.send(&json!({"type": "ack", "id": line.id, "error": why.to_string()}).to_string());
                }
            }
            Kind::Other => self.complain("its program wrote a line that is no JSON with a known type", pipe),
        }
    }

    fn complain(&self, words: &str, pipe: &mut Pipe) {
        if pipe.may_log() {
            tracing::warn!(channel = %self.channel, "{words}");
        }
    }

    fn take(&mut self, line: &Line) -> Result<(), Rejection> {
        let message = line.inbound(self.channel)?;
        let (settings, sender) =
            (self.facilities.settings.get(), message.sender.id.trim_start_matches(Sender::UNPROVEN));
        let is_listed = settings.account(self.channel).is_some_and(|it| it.owners.iter().any(|id| id == sender));
        if line.listed_only && !is_listed {
            return Err(Rejection::NotListed(sender.to_owned()));
        }
        self.backlog.push(text::random_code(CODE) + &message.id, message);
        Ok(())
    }

    fn answer_poll(&mut self) {
        let Some(poll) = self.poll.take_if(|_| self.has_news || !self.backlog.is_empty()) else { return };
        let trouble = self.trouble.clone().filter(|_| self.backlog.is_empty());
        self.has_news &= !self.backlog.is_empty();
        poll.send(trouble.map_or_else(|| Ok(self.backlog.batch()), |why| Err(Fault::Unavailable(why)))).ok();
    }
}

/// Nobody is asked about a host that the bridge's table lacks.
struct Closed(ChannelId);

impl Egress for Closed {
    fn allow(&self, host: &str, port: u16) -> LocalFuture<'_, bool> {
        tracing::warn!(channel = %self.0, "its program wanted {host}:{port}, which is not in its allow_hosts");
        Box::pin(async { false })
    }

    fn setting(&self) -> &'static str {
        "the bridge's allow_hosts"
    }
}
