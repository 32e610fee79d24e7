use std::time::Duration;

use mqtt_proto::v3::{Header, Publish};

use super::assistant::Changes;
use super::{VALUE_BYTES, mqtt};
use crate::schedule::{Lookout, Reading, Source, Trigger};
use crate::testing::fuzz::check::Check;

pub const CHECKS: &[Check] = &[
    Check {
        name: "mqtt-message",
        run: published,
        samples: &[b"\x33\x00\x03a/b\x00\x07{\"c\":{\"d\":[-1.5]},\"e\":\"on\"}", b"\x30\x00\x01a 21.5\n"],
    },
    Check {
        name: "home-assistant",
        run: states,
        samples: &[br#"{"a":{"a.b":{"s":"-18","a":{"c":{"d":1},"e":"on","unit_of_measurement":"C"},"lc":1.5}}}
            {"c":{"a.b":{"+":{"s":"unknown","a":{"f":null},"lu":1743159600.25},"-":{"a":["c"]}}}}"#],
    },
];

/// One takes the whole message, and one looks inside it.
fn triggers() -> [Trigger; 2] {
    [(None, Vec::new()), (Some("c.d".into()), vec![("e".into(), "on".into())])].map(|(field, filter)| {
        let (source, hold, cooldown) = (Source::Topic("a/+".into()), Duration::from_secs(60), Duration::ZERO);
        Trigger { source, label: None, field, filter, condition: None, each: false, hold, cooldown }
    })
}

/// A reading is stored and shown, so it is small, and only its value can start a line.
fn heard(trigger: Trigger, reading: Reading) {
    let Reading { topic, value, unit, at, .. } = reading.clone();
    assert!(topic.len() + unit.len() < 250 && !(topic + &unit).contains(char::is_control));
    assert!(value.is_none_or(|value| value.len() <= VALUE_BYTES));
    let mut lookout = Lookout::new(trigger, String::new());
    lookout.hear(reading);
    lookout.ripe(at);
}

/// The input is a packet without its length, which would make nearly every change of it a short read.
fn published(bytes: &[u8]) -> Option<()> {
    let (first, body) = bytes.split_first()?;
    let header = Header { remaining_len: body.len() as u32, ..Header::decode(&[*first, 0]).ok()? };
    let message = Publish::decode(body, &mut 0, header).ok()?;
    for trigger in triggers() {
        mqtt::reading(&trigger, &message).into_iter().for_each(|reading| heard(trigger.clone(), reading));
    }
    Some(())
}

/// The input is an entity as it is first sent, and then one change.
fn states(bytes: &[u8]) -> Option<()> {
    let mut state = None;
    for event in bytes.splitn(2, |byte| *byte == b'\n') {
        let now = serde_json::from_slice::<Changes>(event).ok()?.state_of("a.b", state)?;
        for trigger in triggers() {
            now.reading(&trigger, now.unit()).into_iter().for_each(|reading| heard(trigger.clone(), reading));
        }
        state = Some(now);
    }
    Some(())
}
