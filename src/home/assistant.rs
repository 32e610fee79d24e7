//! Home Assistant's WebSocket API: one entity's states, with those that were missed, or one type of event.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{Fault, Hear, News, Subscription, VALUE_BYTES};
use crate::config::Secret;
use crate::net::{Cancel, Client, Socket};
use crate::schedule::{Reading, Source, Trigger};
use crate::types::{UnixMs, text};

const ANSWER_TIME: Duration = Duration::from_secs(60);
/// How far back from an entity's last change its history is read.
const CATCH_UP: Duration = Duration::from_secs(48 * 3600);
/// So much history is asked for at once, which keeps a busy sensor's answer small.
const WINDOW: Duration = Duration::from_secs(3600);
/// Of the events that come while an answer is awaited.
const MOST_HELD_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "type")]
    kind: Kind,
    error: Option<Refusal>,
    result: Option<Box<RawValue>>,
    event: Option<Box<RawValue>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Kind {
    AuthRequired,
    AuthOk,
    AuthInvalid,
    Result,
    Event,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Refusal {
    code: String,
    message: String,
}

#[derive(Deserialize)]
struct Event {
    data: Value,
}

/// What `subscribe_entities` sends. The first has only what is there, as added.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Changes {
    #[serde(rename = "a")]
    added: BTreeMap<String, State>,
    #[serde(rename = "c")]
    changed: BTreeMap<String, Change>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Change {
    #[serde(rename = "+")]
    new: State,
    #[serde(rename = "-")]
    gone: Gone,
}

#[derive(Default, Deserialize)]
struct Gone {
    #[serde(rename = "a")]
    attributes: Vec<String>,
}

/// Times are in seconds, and where the two are the same, one is left out.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct State {
    #[serde(rename = "s")]
    state: Option<String>,
    #[serde(rename = "a")]
    attributes: Map<String, Value>,
    #[serde(rename = "lc")]
    changed: Option<f64>,
    #[serde(rename = "lu")]
    updated: Option<f64>,
}

impl Changes {
    pub(super) fn state_of(mut self, id: &str, before: Option<State>) -> Option<State> {
        let changed = before.zip(self.changed.remove(id)).map(|(old, change)| old.after(change));
        self.added.remove(id).or(changed)
    }
}

impl State {
    fn at(&self) -> UnixMs {
        self.updated.or(self.changed).map_or_else(UnixMs::now, |seconds| UnixMs((seconds * 1000.0) as i64))
    }

    fn after(mut self, Change { new, gone }: Change) -> Self {
        gone.attributes.iter().for_each(|name| drop(self.attributes.remove(name)));
        self.attributes.extend(new.attributes);
        Self { state: new.state.or(self.state), attributes: self.attributes, ..new }
    }

    pub(super) fn unit(&self) -> &str {
        self.attributes.get("unit_of_measurement").and_then(Value::as_str).unwrap_or_default()
    }

    /// `None` if the filter keeps it out.
    pub(super) fn reading(&self, trigger: &Trigger, unit: &str) -> Option<Reading> {
        let (state, attributes) = (self.state.as_deref()?, Value::from(self.attributes.clone()));
        let is_void = ["unavailable", "unknown"].contains(&state) && !trigger.names(state);
        let value = trigger.value(state, &attributes).filter(|_| trigger.field.is_some() || !is_void);
        let unit = if trigger.field.is_some() { "" } else { unit };
        trigger.passes(&attributes).then(|| Reading {
            value: value.map(|it| text::clip(&it, VALUE_BYTES)),
            unit: text::line(unit, 32),
            at: self.at(),
            ..Reading::default()
        })
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Fault> {
    serde_json::from_slice(json).map_err(|why| Fault::Broken(format!("it sent what I cannot read: {why}")))
}

struct Link {
    socket: Socket,
    calls: u64,
    held: VecDeque<Box<RawValue>>,
}

impl Link {
    fn open(client: &Client, url: &str, token: &Secret, cancel: &Cancel) -> Result<Self, Fault> {
        let socket = client.socket(&format!("{}/api/websocket", url.replacen("http", "ws", 1)), cancel)?;
        let mut link = Self { socket, calls: 0, held: VecDeque::new() };
        if link.answer()?.kind == Kind::AuthRequired {
            link.socket.send(&json!({"type": "auth", "access_token": token.expose()}).to_string())?;
        }
        match link.answer()?.kind {
            Kind::AuthOk => Ok(link),
            Kind::AuthInvalid => Err(Fault::LoginRefused("the access token is not valid".to_owned())),
            _ => Err(Fault::Broken("it does not answer as Home Assistant does".to_owned())),
        }
    }

    fn answer(&mut self) -> Result<Message, Fault> {
        parse(&self.socket.receive(ANSWER_TIME)?.ok_or_else(|| Fault::Broken("it does not answer".to_owned()))?)
    }

    /// The answer, which may be an error.
    fn call(&mut self, mut command: Value) -> Result<Message, Fault> {
        self.calls += 1;
        command["id"] = self.calls.into();
        self.socket.send(&command.to_string())?;
        while self.held.iter().map(|event| event.get().len()).sum::<usize>() < MOST_HELD_BYTES {
            match self.answer()? {
                answer if answer.kind == Kind::Result => return Ok(answer),
                other => self.held.extend(other.event),
            }
        }
        Err(Fault::Broken("it sends more than I can take".to_owned()))
    }

    fn subscribe(&mut self, command: Value) -> Result<(), Fault> {
        match self.call(command)?.error {
            None => Ok(()),
            Some(Refusal { code, message }) if code == "unauthorized" => {
                Err(Fault::Forbidden(format!("{message}: such events need an administrator's token")))
            }
            Some(Refusal { message, .. }) => Err(Fault::Forbidden(message)),
        }
    }

    fn event<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        loop {
            if let Some(event) = self.held.pop_front() {
                return parse(event.get().as_bytes());
            }
            if let Some(message) = self.socket.receive(WINDOW)? {
                self.held.extend(parse::<Message>(&message)?.event);
            }
        }
    }

    /// Hears the recorded states between `cursor` and the present one.
    fn catch_up(&mut self, id: &str, trigger: &Trigger, cursor: UnixMs, now: &State, hear: Hear) -> Result<(), Fault> {
        let stamp = |at: UnixMs| jiff::Timestamp::from_millisecond(at.0).map(|it| it.to_string()).unwrap_or_default();
        let (end, states_only) = (now.at(), !trigger.needs_data());
        let mut from = cursor.max(end.minus(CATCH_UP));
        while from < end {
            let to = from.plus(WINDOW).min(end);
            let answer = self.call(json!({
                "type": "history/history_during_period", "entity_ids": [id],
                "start_time": stamp(from), "end_time": stamp(to.plus(Duration::from_millis(1))),
                "include_start_time_state": false, "significant_changes_only": false,
                "minimal_response": states_only, "no_attributes": states_only,
            }))?;
            // Without its recorder, there is only the present.
            let Some(result) = answer.result else { break };
            let mut history: BTreeMap<String, Vec<State>> = parse(result.get().as_bytes())?;
            let missed = history.remove(id).into_iter().flatten().filter(|it| from < it.at() && it.at() < end);
            missed.filter_map(|it| it.reading(trigger, now.unit())).try_for_each(|it| hear(News::Reading(it)))?;
            from = to;
        }
        Ok(())
    }

    fn follow_entity(&mut self, id: &str, wanted: &Subscription, hear: Hear) -> Result<Infallible, Fault> {
        self.subscribe(json!({"type": "subscribe_entities", "entity_ids": [id]}))?;
        let (mut state, mut cursor, mut is_standing) = (None::<State>, wanted.cursor, true);
        loop {
            state = self.event::<Changes>()?.state_of(id, state);
            let Some(state) = &state else {
                hear(News::NoSuchEntity)?;
                continue;
            };
            // While Home Assistant starts, an entity comes some time after the connection.
            if let Some(cursor) = cursor.take() {
                self.catch_up(id, &wanted.trigger, cursor, state, hear)?;
            }
            if let Some(reading) = state.reading(&wanted.trigger, state.unit()) {
                hear(News::Reading(Reading { is_standing, ..reading }))?;
            }
            if std::mem::take(&mut is_standing) {
                hear(News::Listening)?;
            }
        }
    }

    fn follow_events(&mut self, kind: &str, trigger: &Trigger, hear: Hear) -> Result<Infallible, Fault> {
        self.subscribe(json!({"type": "subscribe_events", "event_type": kind}))?;
        hear(News::Listening)?;
        loop {
            let Event { data } = self.event()?;
            if trigger.passes(&data) {
                let value = trigger.value(&data.to_string(), &data).map(|it| text::clip(&it, VALUE_BYTES));
                hear(News::Reading(Reading { value, at: UnixMs::now(), ..Reading::default() }))?;
            }
        }
    }
}

pub(super) fn listen(
    client: &Client,
    url: &str,
    token: &Secret,
    wanted: &Subscription,
    cancel: &Cancel,
    hear: Hear,
) -> Result<Infallible, Fault> {
    let mut link = Link::open(client, url, token, cancel)?;
    match &wanted.trigger.source {
        Source::Entity(id) => link.follow_entity(id, wanted, hear),
        other => link.follow_events(other.name(), &wanted.trigger, hear),
    }
}
