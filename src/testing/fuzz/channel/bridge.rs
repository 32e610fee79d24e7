use super::lines;
use crate::channel::fuzz::{heard, written};
use crate::channel::json;
use crate::channel::markup::{self, Document, Markup};
use crate::testing::fuzz::check::{Check, MARKDOWN};
use crate::types::{ChannelId, Sender};

pub const MARKUP: Check = Check {
    name: "bridge-markup",
    run: |bytes| {
        let size = |html: &str| markup::plain(html).chars().count();
        written(Markup { limit: 0, size, write: Document::html }, bytes, markup::plain)
    },
    samples: MARKDOWN,
};
pub const EVENT: Check = Check {
    name: "bridge-line",
    run: line,
    samples: &[
        br#"{"id":"1","sender":"a","name":"A","text":"b","quoted":"c","files":[{"path":"d","type":"image/png"}]}"#,
        br#"{"id":"2","sender":"a","proven":true,"group":"b","thread":"c","addressed":true}"#,
    ],
};

/// Only the program's word makes a sender proven.
fn line(bytes: &[u8]) -> Option<()> {
    let line: lines::Line = json::parse(bytes);
    let message = line.inbound(ChannelId::Telegram).ok()?;
    assert_eq!(message.sender.id.starts_with(Sender::UNPROVEN), !line.proven);
    heard(&message, bytes)
}
