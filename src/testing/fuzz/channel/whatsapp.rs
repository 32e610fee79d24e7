use super::markup;
use super::update::Updates;
use crate::channel::fuzz::{heard, written};
use crate::channel::json;
use crate::testing::fuzz::check::{Check, MARKDOWN};

pub const MARKUP: Check = Check { name: "whatsapp-markup", run: marks, samples: MARKDOWN };
pub const EVENT: Check = Check {
    name: "whatsapp-event",
    run: event,
    samples: &[
        br#"{"next_offset":2,"entry":[{"changes":[{"value":{"contacts":[{"wa_id":"user:1","profile":{"name":"A"}}],
            "messages":[{"id":"a","from":"user:1","timestamp":"5","context":{"id":"b"},"text":{"body":"c"}}]}}]}]}"#,
        br#"{"entry":[{"changes":[{"value":{"messages":[{"id":"a","from":"user:1","document":{"id":"b","filename":"c"}}]}}]}]}"#,
        br#"{"entry":[{"changes":[{"value":{"messages":[{"id":"a","from":"user:1","reaction":{"message_id":"b","emoji":"c"}}]}}]}]}"#,
    ],
};

fn marks(bytes: &[u8]) -> Option<()> {
    written(markup::MARKUP, bytes, str::to_owned)
}

fn event(bytes: &[u8]) -> Option<()> {
    let updates: Updates = json::parse(bytes);
    let message = updates.messages().next()?;
    let name = updates.name_of(&message.from).unwrap_or_default();
    assert!(!name.contains(char::is_control), "{name:?}");
    heard(&message.inbound(&name, &|_| None), bytes)
}
