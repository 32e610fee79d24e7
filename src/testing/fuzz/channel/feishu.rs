use std::collections::BTreeMap;

use super::frame::{Fragments, Frame};
use super::{event, post};
use crate::channel::fuzz::{assert_small, written};
use crate::channel::json;
use crate::testing::fuzz::check::{Check, MARKDOWN};

pub const MARKUP: Check = Check { name: "feishu-markup", run: markup, samples: MARKDOWN };
pub const EVENT: Check = Check {
    name: "feishu-event",
    run: |bytes| assert_small(&event::content(&json::read(&json::value(bytes).ok()?), &Default::default(), "me"), bytes),
    samples: &[
        br#"{"mentions":[{"key":"@_1","id":{"open_id":"me"}},{"key":"@_2","name":"@_1"}],"message_type":"text","content":"{\"text\":\"@_1 a @_2\"}"}"#,
        br#"{"message_type":"post","content":"{\"title\":\"a\",\"content\":[[{\"tag\":\"a\",\"href\":\"b\"},{\"tag\":\"img\",\"image_key\":\"c\"}]]}"}"#,
    ],
};
pub const FRAME: Check = Check {
    name: "feishu-frame",
    run: frame,
    samples: &[b"\x08\x81\x01\x20\x01\x2a\x08\x0a\x03sum\x12\x012\x2a\x08\x0a\x03seq\x12\x010\x42\x02{}"],
};

fn markup(bytes: &[u8]) -> Option<()> {
    written(post::MARKUP, bytes, |part| {
        let post: BTreeMap<String, event::Element> = json::read(&serde_json::from_str(part).unwrap());
        let elements = post["zh_cn"].content.iter().flatten();
        let mentions = |element: &event::Element| element.tag != "code_block" && element.text.contains("<at");
        elements.inspect(|element| assert!(!mentions(element))).map(|element| element.text.as_str()).collect()
    })
}

/// A receipt names its frame, and one fragment is never taken for several.
fn frame(bytes: &[u8]) -> Option<()> {
    let (frame, mut fragments) = (Frame::read(bytes)?, Fragments::default());
    let receipt = frame.receipt();
    assert_eq!(Frame::read(&receipt).unwrap().header("seq"), frame.header("seq"));
    assert!([fragments.add(&frame), fragments.add(&frame)].iter().flatten().all(|whole| *whole == frame.payload));
    Some(())
}
