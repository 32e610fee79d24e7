//! A turn as a caller on the port follows it.

use serde_json::Value;

use super::http::Refusal;
use crate::gateway::{Accepted, Declined, Event, Order, PortApi, Request, Speaker, Watcher};
use crate::tools::Rejection;
use crate::types::{SessionKey, Usage};

pub enum Step {
    /// To add to the text so far, which is never taken back.
    Text(String),
    Tool(String),
    /// A question for an owner, with how to answer it.
    Asked(String),
}

pub struct Run {
    gateway: PortApi,
    accepted: Accepted,
    /// Of the model's present reply.
    streamed: String,
    /// Whether any text has gone out.
    began: bool,
    answer: Option<String>,
    notes: Vec<String>,
    /// How many of them have gone out.
    notes_told: usize,
    failure: Option<String>,
    pub was_stopped: bool,
    pub rejection: Option<Rejection>,
}

impl Run {
    pub async fn start(gateway: &PortApi, session: &SessionKey, order: Order) -> Result<Self, Declined> {
        Ok(Self::of(gateway, gateway.submit(session, order).await?))
    }

    pub async fn start_for(gateway: &PortApi, speaker: &Speaker, order: Order) -> Result<Self, Declined> {
        speaker.submit(order).await.map(|(accepted, notes)| Self { notes, ..Self::of(gateway, accepted) })
    }

    pub fn of(gateway: &PortApi, accepted: Accepted) -> Self {
        let (streamed, began, answer, notes, notes_told, failure) = Default::default();
        Self {
            gateway: gateway.clone(),
            accepted,
            streamed,
            began,
            answer,
            notes,
            notes_told,
            failure,
            was_stopped: false,
            rejection: None,
        }
    }

    /// Cancel-safe. peaclaw's own notes come last.
    pub async fn next(&mut self) -> Option<Step> {
        while let Some(event) = self.accepted.events.recv().await {
            match event {
                Event::Text(piece) => return Some(self.add(&piece)),
                Event::Restart if self.streamed.is_empty() => {}
                Event::Restart => return Some(self.paragraph("[That broke off. Trying again.]")),
                Event::Tool(line) => {
                    self.streamed.clear();
                    return Some(Step::Tool(line));
                }
                Event::Answer(text) => {
                    let step = match text.trim_start().strip_prefix(self.streamed.trim_start()) {
                        _ if self.streamed.contains(text.trim()) => None,
                        Some(rest) => Some(self.add(rest)),
                        None => Some(self.paragraph(&text)),
                    };
                    self.answer = Some(text);
                    if step.is_some() {
                        return step;
                    }
                }
                Event::Note(note) if self.notes.contains(&note) => {}
                Event::Note(note) => self.notes.push(note),
                Event::Failed(why) => self.failure = Some(why),
                Event::Stopped => (self.failure, self.was_stopped) = (Some(Event::STOPPED.to_owned()), true),
                Event::Rejected(how) => self.rejection = Some(how),
                Event::Ask { id, text, always } => {
                    self.gateway.forward_question(&id);
                    let choices = if always { "once|always|deny" } else { "once|deny" };
                    return Some(Step::Asked(format!("{text}\n/approve {id} {choices}")));
                }
            }
        }
        let note = self.notes.get(self.notes_told)?.clone();
        self.notes_told += 1;
        Some(self.paragraph(&note))
    }

    /// The answer and the notes, without what was said between tool calls.
    pub async fn finish(&mut self) -> Result<String, Refusal> {
        while self.next().await.is_some() {}
        let said = self.answer.iter().chain(&self.notes).chain(&self.failure);
        let said = said.map(String::as_str).collect::<Vec<_>>().join("\n\n");
        if self.failure.is_some() { Err(Refusal::failed(said)) } else { Ok(said) }
    }

    /// Of every call that the turn made. Known once it has finished.
    pub fn usage(&self) -> Usage {
        self.accepted.spent.get()
    }

    fn add(&mut self, piece: &str) -> Step {
        let gap = if std::mem::replace(&mut self.began, true) && self.streamed.is_empty() { "\n\n" } else { "" };
        self.streamed += piece;
        Step::Text(format!("{gap}{piece}"))
    }

    fn paragraph(&mut self, text: &str) -> Step {
        self.streamed.clear();
        let step = self.add(text);
        self.streamed.clear();
        step
    }
}

/// What the terminal's command would print with `--json`.
pub async fn report(gateway: &PortApi, request: Request) -> Result<Value, Refusal> {
    Ok(serde_json::from_str(&report_as(gateway, request, true).await?).unwrap_or_default())
}

pub async fn report_as(gateway: &PortApi, request: Request, as_json: bool) -> Result<String, Refusal> {
    let (watcher, mut events) = Watcher::new();
    gateway.control(request, as_json, watcher);
    match events.recv().await {
        Some(Event::Answer(text)) => Ok(text),
        Some(Event::Failed(why)) => Err(Refusal::failed(why)),
        _ => Err(Refusal::failed("The gateway is stopping.")),
    }
}
