//! Which readings fire a trigger.

use serde::{Deserialize, Serialize};

use super::trigger::{Source, Trigger};
use crate::store::{Kind, Record};
use crate::types::{UnixMs, text};

/// Of the topics under one wildcard. Beyond it, the oldest is forgotten.
const MOST_SUBJECTS: usize = 512;
/// Of those that wait for one run.
const MOST_SIGHTINGS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// Empty unless it is one of several under a wildcard.
    pub topic: String,
    /// Absent if the sensor is unavailable, or the message lacks the field.
    pub value: Option<String>,
    pub unit: String,
    /// By Home Assistant's clock, if it is from there.
    pub at: UnixMs,
    /// It is how things stood when we connected, and no news in itself.
    pub is_standing: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Nothing,
    /// It cannot be judged.
    Unusable,
    /// Nothing happens, but the lookout has changed and must be stored.
    Noted,
    /// The same, for a condition that was met before anybody looked.
    AlreadySo,
    Fires(Reading),
}

/// Stored under its job's key, and only when it changes: a reading on the same side as the last one costs no write.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lookout {
    pub trigger: Trigger,
    /// Names our queue at an MQTT broker.
    pub queue: String,
    /// The time of the last reading. Those before it need not be caught up on.
    pub cursor: Option<UnixMs>,
    /// Fingerprints of each topic that meets the condition or, with no condition, of each topic and its value.
    known: Vec<(u64, u64)>,
    /// What the next run reports, or the last one did. Oldest first.
    pub sightings: Vec<Reading>,
    /// How many earlier ones it stands for.
    pub earlier: u32,
    /// The readings that began a `hold`.
    #[serde(skip)]
    rising: Vec<Reading>,
    /// The last usable one.
    #[serde(skip)]
    pub last: Option<Reading>,
    /// Until its first connection ends, what it finds standing is where it starts from.
    #[serde(skip)]
    pub is_new: bool,
}

impl Record for Lookout {
    const KIND: Kind = Kind::Lookout;
}

impl Lookout {
    pub fn new(trigger: Trigger, queue: String) -> Self {
        let (known, sightings, rising) = Default::default();
        Self { trigger, queue, cursor: None, known, sightings, earlier: 0, rising, last: None, is_new: true }
    }

    /// Call `ripe` first, with the reading's time.
    pub fn hear(&mut self, reading: Reading) -> Verdict {
        self.cursor = Some(reading.at);
        let Trigger { condition, each, hold, .. } = &self.trigger;
        let judged = reading.value.as_ref().and_then(|value| match condition {
            Some(condition) => Some((condition.holds_for(value)?, 0)),
            None => Some((true, text::fingerprint(value))),
        });
        let Some((holds, value)) = judged else { return Verdict::Unusable };
        let is_first = self.last.replace(reading.clone()).is_none();
        let (topic, is_start) = (text::fingerprint(&reading.topic), self.is_new && reading.is_standing);
        if *each {
            return if holds && !reading.is_standing { Verdict::Fires(reading) } else { Verdict::Nothing };
        }
        if !holds {
            self.rising.retain(|it| it.topic != reading.topic);
            return if self.forget(topic) { Verdict::Noted } else { Verdict::Nothing };
        }
        if self.known.contains(&(topic, value)) {
            return Verdict::Nothing;
        }
        if !hold.is_zero() {
            if self.rising.len() < MOST_SUBJECTS && self.rising.iter().all(|it| it.topic != reading.topic) {
                self.rising.push(reading);
            }
            return Verdict::Nothing;
        }
        let verdict = match condition {
            None if is_start => Verdict::Noted,
            Some(_) if is_start && is_first => Verdict::AlreadySo,
            _ => Verdict::Fires(reading),
        };
        self.remember(topic, value);
        verdict
    }

    /// When the first condition that is being waited out will have lasted long enough.
    pub fn ripe_at(&self) -> Option<UnixMs> {
        self.rising.first().map(|it| it.at.plus(self.trigger.hold))
    }

    /// A reading that fires because its condition has lasted until `now`.
    pub fn ripe(&mut self, now: UnixMs) -> Option<Reading> {
        self.ripe_at().filter(|at| *at <= now)?;
        let reading = self.rising.remove(0);
        self.remember(text::fingerprint(&reading.topic), 0);
        Some(reading)
    }

    /// A connection that worked has ended. A broker does not say when things happened, so a `hold` must start again.
    pub fn lose_touch(&mut self) {
        self.is_new = false;
        if matches!(self.trigger.source, Source::Topic(_)) {
            self.rising.clear();
        }
    }

    /// Keeps a reading that fired for the job's next run. `joins` says that others wait for that run already.
    pub fn sight(&mut self, reading: Reading, joins: bool) {
        if !joins {
            (self.sightings, self.earlier) = (Vec::new(), 0);
        } else if self.sightings.len() >= MOST_SIGHTINGS {
            self.sightings.remove(0);
            self.earlier = self.earlier.saturating_add(1);
        }
        self.sightings.push(reading);
    }

    /// Whether a reading that cannot be judged is a fault. A lamp that is unplugged, or a message about something
    /// else, is none.
    pub fn needs_every_reading(&self) -> bool {
        let Trigger { source, field, each, .. } = &self.trigger;
        match source {
            Source::Entity(_) => self.trigger.is_threshold() || field.is_some() && self.is_new && self.last.is_none(),
            Source::Topic(topic) => !each && !topic.contains(['+', '#']) && self.is_new && self.last.is_none(),
            Source::Event(_) => false,
        }
    }

    fn forget(&mut self, topic: u64) -> bool {
        self.known.iter().position(|(other, _)| *other == topic).map(|place| self.known.remove(place)).is_some()
    }

    fn remember(&mut self, topic: u64, value: u64) {
        if !self.forget(topic) && self.known.len() >= MOST_SUBJECTS {
            self.known.remove(0);
        }
        self.known.push((topic, value));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::trigger_fields::TriggerFields;
    use super::*;
    use crate::types::arguments;

    /// The minutes in which it fires. Each reading takes one, and one with a `*` before it stands at a connection.
    fn firings(trigger: Value, readings: &str) -> Vec<i64> {
        let trigger = arguments::read::<TriggerFields>(&trigger).unwrap().trigger().unwrap().unwrap();
        let (mut lookout, mut fired) = (Lookout::new(trigger, String::new()), Vec::new());
        for (word, minute) in readings.split(' ').zip(0..) {
            if word == "restart" {
                lookout = postcard::from_bytes(&postcard::to_stdvec(&lookout).unwrap()).unwrap();
                continue;
            }
            let (topic, value) =
                word.trim_start_matches('*').rsplit_once('=').unwrap_or(("", word.trim_start_matches('*')));
            let (at, is_standing) = (UnixMs(minute * 60_000), word.starts_with('*'));
            let reading =
                Reading { topic: topic.into(), value: Some(value.into()), at, is_standing, unit: String::new() };
            fired.extend(lookout.ripe(at).map(|_| minute));
            fired.extend(matches!(lookout.hear(reading), Verdict::Fires(_)).then_some(minute));
        }
        fired
    }

    #[test]
    fn only_news_fires() {
        for (trigger, readings, wanted) in [
            (json!({"entity": "a.b", "above": -10}), "*-18 -10 -9 -8 junk -7 -11 -9.5", &[2, 7][..]),
            (json!({"entity": "a.b", "above": -10}), "*-5 -4 restart *-4 -12 restart *-3", &[6]),
            (json!({"entity": "a.b", "above": 25, "below": 10}), "*15 26 20 9", &[1, 3]),
            (json!({"entity": "a.b", "above": 10, "below": 25}), "*5 26 20 9", &[2]),
            (json!({"entity": "a.b"}), "*on on off restart *off restart *on", &[2, 6]),
            (json!({"entity": "a.b", "is": "ON", "for": "2m"}), "*off on off on on on on off", &[5]),
            (json!({"topic": "a"}), "*ring ring ring restart *ring", &[1, 2]),
            (json!({"topic": "a", "is": 1}), "1.0 1 0 1", &[0, 3]),
            (json!({"topic": "a", "is": "up", "each": true}), "up down up up", &[0, 2, 3]),
            (json!({"topic": "+", "below": 10}), "a=9 b=50 a=8 b=5 a=90 b=4", &[0, 3]),
        ] {
            assert_eq!(firings(trigger.clone(), readings), wanted, "{trigger} {readings}");
        }
    }
}
