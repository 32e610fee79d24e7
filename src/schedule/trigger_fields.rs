//! A trigger as it is given, among a schedule's fields.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::JobError;
use super::fields::{Text, filled, length, parsed};
use super::trigger::{Condition, Source, Trigger, number};
use crate::types::arguments::{self, ArgumentError, Pairs, arguments};
use crate::types::text;

/// A reading near its limit crosses it again and again.
const THRESHOLD_COOLDOWN: Duration = Duration::from_secs(900);
const COOLDOWN: Duration = Duration::from_secs(60);
const FILTER_BYTES: usize = 2000;

arguments! {
    #[derive(Clone)]
    pub(super) struct TriggerFields {} rare {
        entity | entity_id: Option<Text>,
        event | event_type: Option<Text>,
        topic: Option<Text>,
        label: Option<Text>,
        field | attribute: Option<Text>,
        filter | event_data: Option<Pairs>,
        above: Option<Text>,
        below: Option<Text>,
        is | equals | to | state: Option<Text>,
        each: Option<bool>,
        hold | for: Option<Text>,
        cooldown: Option<Text>,
    }
}

impl TriggerFields {
    fn source(&self) -> Result<Option<Source>, JobError> {
        let is_word = |it: &str| !it.is_empty() && it.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        let entity = parsed("entity", &self.entity, "one entity's id, such as sensor.freezer", |id| {
            let is_id = id.split_once('.').is_some_and(|(domain, name)| is_word(domain) && is_word(name));
            is_id.then(|| Source::Entity(id.to_ascii_lowercase()))
        })?;
        let event =
            parsed("event", &self.event, "one type of event, such as zha_event. For a state, give `entity`", |kind| {
                (!["*", "state_changed"].contains(&kind)).then(|| Source::Event(kind.to_owned()))
            })?;
        let topic = parsed("topic", &self.topic, "an MQTT topic, with + or a last # only as whole levels", |topic| {
            mqtt_proto::TopicFilter::try_from(topic).ok().map(|_| Source::Topic(topic.to_owned()))
        })?;
        let mut given = [entity, event, topic].into_iter().flatten();
        let first = given.next();
        given.next().map_or(Ok(first), |_| Err(JobError::Trigger("Give only one of `entity`, `event` and `topic`.")))
    }

    fn condition(&self) -> Result<Option<Condition>, JobError> {
        let limit = |name, field| parsed(name, field, "a number, with no unit", number);
        Ok(match (limit("above", &self.above)?, limit("below", &self.below)?, filled(&self.is)) {
            (None, None, wanted) => wanted.map(|it| Condition::Is(text::line(it, 200))),
            (.., Some(_)) => return Err(JobError::Trigger("`is` does not go with `above` or `below`.")),
            (Some(limit), None, _) => Some(Condition::Above(limit)),
            (None, Some(limit), _) => Some(Condition::Below(limit)),
            (Some(above), Some(below), _) if above < below => Some(Condition::Between(above, below)),
            (Some(above), Some(below), _) => Some(Condition::Outside(below, above)),
        })
    }

    /// `None` if they name nothing to listen to.
    pub fn trigger(&self) -> Result<Option<Trigger>, JobError> {
        let Some(source) = self.source()? else { return Ok(None) };
        let (condition, field) = (self.condition()?, filled(&self.field).map(str::to_owned));
        let each = match source {
            Source::Entity(_) => false,
            Source::Event(_) => true,
            Source::Topic(_) => self.each.unwrap_or(condition.is_none() && field.is_none()),
        };
        let (hold, filter) = (length("for", &self.hold)?, self.filter.clone().unwrap_or_default());
        if hold.is_some() && (each || condition.is_none()) {
            return Err(JobError::Trigger("`for` needs `above`, `below` or `is`, and goes with no `event` or `each`."));
        }
        if filter.iter().map(|(path, wanted)| path.len() + wanted.len() + 1).sum::<usize>() > FILTER_BYTES {
            return Err(ArgumentError::wrong("filter", "a few short fields").into());
        }
        let (label, hold) = (filled(&self.label).map(|it| text::line(it, 60)), hold.unwrap_or_default());
        let mut trigger = Trigger { source, label, field, filter, condition, each, hold, cooldown: COOLDOWN };
        let usual = if trigger.is_threshold() { THRESHOLD_COOLDOWN } else { COOLDOWN };
        trigger.cooldown = length("cooldown", &self.cooldown)?.unwrap_or(usual);
        Ok(Some(trigger))
    }

    /// These fields over those of `old`, unless they name something else to listen to.
    pub fn over(self, old: &Trigger) -> Result<Self, JobError> {
        if self.source()?.is_some_and(|source| source != old.source) {
            return Ok(self);
        }
        let old: Self = arguments::read(&old.to_json())?;
        let (has_limit, has_text) = (filled(&self.above).or(filled(&self.below)).is_some(), filled(&self.is).is_some());
        // "Each message" was only the default for having no condition.
        let had_condition = old.condition()?.is_some();
        Ok(Self {
            label: self.label.or(old.label),
            field: self.field.or(old.field),
            filter: self.filter.or(old.filter),
            above: self.above.or(old.above.filter(|_| !has_text)),
            below: self.below.or(old.below.filter(|_| !has_text)),
            is: self.is.or(old.is.filter(|_| !has_limit)),
            each: self.each.or(old.each.filter(|_| had_condition || !(has_limit || has_text))),
            hold: self.hold.or(old.hold),
            cooldown: self.cooldown.or(old.cooldown),
            ..old
        })
    }
}

impl Trigger {
    /// In the shape that it is given in.
    pub fn to_json(&self) -> Value {
        let (above, below, is) = match &self.condition {
            Some(Condition::Above(limit)) => (Some(limit), None, None),
            Some(Condition::Below(limit)) => (None, Some(limit), None),
            Some(Condition::Between(above, below) | Condition::Outside(below, above)) => {
                (Some(above), Some(below), None)
            }
            Some(Condition::Is(wanted)) => (None, None, Some(wanted)),
            None => (None, None, None),
        };
        let filter: Map<_, _> = self.filter.iter().map(|(path, it)| (path.clone(), Value::from(it.as_str()))).collect();
        let millis = |length: Duration| Some(length.as_millis() as u64).filter(|it| *it > 0);
        let mut fields = json!({
            "kind": "event", "label": self.label, "field": self.field, "filter": Some(filter).filter(|it| !it.is_empty()),
            "above": above, "below": below, "is": is, "each": self.each,
            "for": millis(self.hold), "cooldown": millis(self.cooldown),
        });
        let key = match self.source {
            Source::Entity(_) => "entity",
            Source::Event(_) => "event",
            Source::Topic(_) => "topic",
        };
        fields[key] = self.source.name().into();
        fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        fields
    }
}
