use super::{envelope, styles};
use crate::channel::fuzz::{heard, written};
use crate::channel::json;
use crate::config::channels::signal::Connection;
use crate::testing::fuzz::check::{Check, MARKDOWN};

pub const MARKUP: Check = Check { name: "signal-markup", run: markup, samples: MARKDOWN };
pub const EVENT: Check = Check {
    name: "signal-event",
    run: event,
    samples: &[
        br#"{"envelope":{"sourceUuid":"a","dataMessage":{"timestamp":5,"message":"\ufffc b \ufffc","groupInfo":{"groupId":"c"},
            "mentions":[{"start":0,"number":"+1"},{"start":4,"name":"d"}],"quote":{"text":"e"},"attachments":[{"id":"f"}]}}}"#,
        br#"{"envelope":{"sourceNumber":"+2","dataMessage":{"timestamp":5,"reaction":{"emoji":"a","targetAuthorUuid":"b","targetSentTimestamp":4}}}}"#,
    ],
};

/// Every style lies within its text.
fn markup(bytes: &[u8]) -> Option<()> {
    written(styles::MARKUP, bytes, |part| {
        let (text, styles) = styles::parse(part);
        let units = text.encode_utf16().count();
        for style in styles {
            let end: usize = style.split(':').take(2).map(|n| n.parse::<usize>().unwrap()).sum();
            assert!(end <= units, "{part:?}");
        }
        text.to_owned()
    })
}

fn event(bytes: &[u8]) -> Option<()> {
    let connection = Connection { account: "+1".into(), url: String::new(), numbers: vec!["+2".into()] };
    heard(&envelope::inbound(&json::parse(bytes), &connection)?, bytes)
}
