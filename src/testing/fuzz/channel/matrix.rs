pub use super::encryption::fuzz::{DEVICE, FILE};
use super::{event, send};
use crate::channel::fuzz::{heard, written};
use crate::channel::{json, markup};
use crate::testing::fuzz::check::{Check, MARKDOWN};
use crate::types::Place;

pub const MARKUP: Check =
    Check { name: "matrix-markup", run: |bytes| written(send::MARKUP, bytes, markup::plain), samples: MARKDOWN };
pub const EVENT: Check = Check {
    name: "matrix-event",
    run: read,
    samples: &[
        br#"{"event_id":"$a","sender":"@b:c","content":{"msgtype":"m.text","body":"> d\n\nPea: e","m.mentions":{"user_ids":["@pea:c"]},
            "m.relates_to":{"rel_type":"m.thread","event_id":"$f","m.in_reply_to":{"event_id":"$g"}}}}"#,
        br#"{"event_id":"$a","sender":"@b:c","content":{"m.relates_to":{"rel_type":"m.replace"},"m.new_content":{"msgtype":"m.file","body":"@pea d"}}}"#,
    ],
};

fn read(bytes: &[u8]) -> Option<()> {
    let (event, me): (event::Event, _) =
        (json::parse(bytes), event::Me { id: "@pea:c".into(), display_name: "Pea".into() });
    heard(&event::read(&event, &event, (Place::Group, "!room:c"), &me)?, bytes)
}
