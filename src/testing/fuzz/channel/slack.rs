use super::{blocks, event};
use crate::channel::fuzz::written;
use crate::channel::json;
use crate::testing::fuzz::check::{Check, MARKDOWN, text};

pub const MARKUP: Check = Check { name: "slack-markup", run: markup, samples: MARKDOWN };
pub const EVENT: Check = Check {
    name: "slack-text",
    run: typed,
    samples: &[b"<@U1> <#C1|a> <!here> <https://b.org|b.org> <https://c.org|d> &lt;e&gt; &amp;lt;"],
};

/// Slack refuses an empty element, and reads mentions in the notification.
fn markup(bytes: &[u8]) -> Option<()> {
    written(blocks::MARKUP, bytes, |part| {
        assert!(!blocks::message(part, &[]).1.contains('<'));
        let blocks: Vec<blocks::Element> = json::read(&serde_json::from_str(part).unwrap());
        let texts = blocks.into_iter().flat_map(|block| block.elements).map(|element| element.text);
        texts.inspect(|text| assert!(!text.is_empty())).collect()
    })
}

/// What a person typed comes back from Slack's escapes.
fn typed(bytes: &[u8]) -> Option<()> {
    let text = text(bytes);
    assert!(event::typed(&text).len() <= 2 * text.len());
    assert_eq!(event::typed(&text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")), text);
    Some(())
}
