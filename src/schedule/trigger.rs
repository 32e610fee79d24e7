//! What a job waits for when that is not a time: a state in Home Assistant, an event there, or an MQTT message.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::types::text;
use crate::types::words::span;

const WORDS_BYTES: usize = 400;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    pub source: Source,
    /// What people call it, such as "the freezer".
    pub label: Option<String>,
    /// An attribute, or a dotted path into JSON. Without one, the state or the whole message is the value.
    pub field: Option<String>,
    /// Fields, and the values that they must have.
    pub filter: Vec<(String, String)>,
    pub condition: Option<Condition>,
    /// Whether every message that meets the condition counts, and not only the first after one that did not.
    pub each: bool,
    /// How long the condition must last.
    pub hold: Duration,
    /// The least time between two runs.
    pub cooldown: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Entity(String),
    /// A type of Home Assistant's events.
    Event(String),
    /// It may have MQTT's wildcards.
    Topic(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    Above(f64),
    Below(f64),
    Between(f64, f64),
    Outside(f64, f64),
    Is(String),
}

pub fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

impl Source {
    pub fn name(&self) -> &str {
        let (Self::Entity(name) | Self::Event(name) | Self::Topic(name)) = self;
        name
    }
}

impl Condition {
    /// `None` if it needs a number, and `value` is none.
    pub fn holds_for(&self, value: &str) -> Option<bool> {
        Some(match *self {
            Self::Is(ref wanted) => is_same(wanted, value),
            Self::Above(limit) => number(value)? > limit,
            Self::Below(limit) => number(value)? < limit,
            Self::Between(low, high) => number(value).map(|it| low < it && it < high)?,
            Self::Outside(low, high) => number(value).map(|it| it < low || high < it)?,
        })
    }

    fn in_words(&self) -> String {
        match self {
            Self::Above(limit) => format!("above {limit}"),
            Self::Below(limit) => format!("below {limit}"),
            Self::Between(low, high) => format!("between {low} and {high}"),
            Self::Outside(low, high) => format!("below {low} or above {high}"),
            Self::Is(wanted) => wanted.clone(),
        }
    }
}

fn is_same(wanted: &str, value: &str) -> bool {
    wanted.eq_ignore_ascii_case(value.trim()) || number(wanted).is_some_and(|it| Some(it) == number(value))
}

fn spaced(name: &str) -> String {
    name.replace(['_', '.'], " ")
}

fn field_of(data: &Value, path: &str) -> Option<String> {
    match data.get(path).or_else(|| data.pointer(&format!("/{}", path.replace('.', "/"))))? {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

impl Trigger {
    pub fn is_threshold(&self) -> bool {
        !matches!(self.condition, None | Some(Condition::Is(_)))
    }

    /// Whether this is the very text that it waits for.
    pub fn names(&self, value: &str) -> bool {
        matches!(&self.condition, Some(Condition::Is(wanted)) if is_same(wanted, value))
    }

    /// Whether it looks inside a message, or at an entity's attributes.
    pub fn needs_data(&self) -> bool {
        self.field.is_some() || !self.filter.is_empty()
    }

    pub fn passes(&self, data: &Value) -> bool {
        self.filter.iter().all(|(path, wanted)| field_of(data, path).is_some_and(|value| is_same(wanted, &value)))
    }

    pub fn value(&self, whole: &str, data: &Value) -> Option<String> {
        self.field.as_ref().map_or_else(|| Some(whole.to_owned()), |path| field_of(data, path))
    }

    /// Such as "the freezer".
    pub fn subject(&self) -> String {
        let thing = match &self.source {
            Source::Entity(id) => spaced(id.split_once('.').map_or(id.as_str(), |(_, name)| name)),
            Source::Event(kind) => spaced(kind),
            Source::Topic(topic) => topic.clone(),
        };
        let part = self.field.as_ref().map(|field| format!("the {} of ", spaced(field)));
        self.label.clone().unwrap_or(part.unwrap_or_default() + &thing)
    }

    /// Such as "when the freezer goes above -10".
    pub fn in_words(&self) -> String {
        let what = match &self.condition {
            None if !self.each => "changes".to_owned(),
            None if matches!(self.source, Source::Event(_)) => "happens".to_owned(),
            None => "sends a message".to_owned(),
            Some(it) if self.each => format!("is {}", it.in_words()),
            Some(it) if !self.hold.is_zero() => format!("has been {} for {}", it.in_words(), span(self.hold)),
            Some(Condition::Is(wanted)) => format!("changes to {wanted}"),
            Some(it) => format!("goes {}", it.in_words()),
        };
        let mut words = format!("{} {} {what}", if self.each { "each time" } else { "when" }, self.subject());
        for (place, (path, wanted)) in self.filter.iter().enumerate() {
            words += &format!("{} its {} is {wanted}", if place == 0 { ", if" } else { " and" }, spaced(path));
        }
        text::line(&words, WORDS_BYTES)
    }
}
