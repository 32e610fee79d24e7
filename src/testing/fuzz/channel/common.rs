use super::markup::{self, is_visible};
use super::telegram;
use crate::channel::Segment;
use crate::testing::fuzz::check::{Check, MARKDOWN, text};
use crate::types::ChannelId;

pub use shared::*;

#[path = "../../telegram_html.rs"]
pub(super) mod telegram_rules;

const UPDATES: &[&[u8]] = &[
    br#"{"update_id":1,"message":{"message_id":5,"chat":{"id":-4,"is_forum":true},"from":{"id":7,"first_name":"A"},"text":"/new@our_bot b c",
        "entities":[{"type":"bot_command","offset":0,"length":12},{"type":"text_link","offset":13,"length":1,"url":"d"}],
        "reply_to_message":{"message_id":4,"chat":{"id":-4},"from":{"id":42},"text":"e"}}}"#,
    br#"{"update_id":2,"message":{"message_id":5,"chat":{"id":7},"from":{"id":7},"photo":[{"file_id":"a","width":9,"height":9}]}}"#,
    br#"{"update_id":4,"message":{"message_id":5,"chat":{"id":7},"rich_message":{"blocks":[{"type":"table","cells":[[{"text":["a"]}]]},
        {"type":"list","items":[{"label":"1.","blocks":[{"type":"photo","photo":[{"file_id":"b"}],"caption":{"text":"c"}}]}]}]}}}"#,
    br#"{"update_id":3,"callback_query":{"id":"a","from":{"id":7},"message":{"message_id":5,"chat":{"id":7}},"data":"b"}}"#,
];

pub const CHECKS: &[Check] = &[
    Check { name: "splitter", run: splitter, samples: MARKDOWN },
    Check { name: "telegram-markup", run: telegram_markup, samples: MARKDOWN },
    Check { name: "telegram-update", run: telegram_update, samples: UPDATES },
    super::bridge::fuzz::MARKUP,
    super::bridge::fuzz::EVENT,
    super::signal::fuzz::MARKUP,
    super::signal::fuzz::EVENT,
    super::discord::fuzz::MARKUP,
    super::discord::fuzz::EVENT,
    super::feishu::fuzz::MARKUP,
    super::feishu::fuzz::EVENT,
    super::feishu::fuzz::FRAME,
    super::irc::fuzz::MARKUP,
    super::irc::fuzz::EVENT,
    super::matrix::fuzz::MARKUP,
    super::matrix::fuzz::EVENT,
    super::matrix::fuzz::DEVICE,
    super::matrix::fuzz::FILE,
    super::slack::fuzz::MARKUP,
    super::slack::fuzz::EVENT,
    super::whatsapp::fuzz::MARKUP,
    super::whatsapp::fuzz::EVENT,
];

fn visible(text: &str) -> String {
    text.chars().filter(|c| is_visible(*c)).collect()
}

/// The input as each kind of segment.
pub fn messages(bytes: &[u8]) -> [[Segment; 1]; 3] {
    [Segment::Markdown, Segment::Plain, Segment::Code].map(|kind| [kind(text(bytes).into_owned())])
}

fn splitter(bytes: &[u8]) -> Option<()> {
    let (document, longest) = (markup::render(&messages(bytes)[0], 40), 4 + bytes.len() % 60);
    let text = &document.text;
    assert!(text.len() <= 60 * bytes.len(), "{} bytes became {}", bytes.len(), text.len());
    let stretches = markup::stretches(&document, &|start| text.floor_char_boundary(start + longest));
    let parts: Vec<&str> = stretches.into_iter().map(|stretch| &text[stretch]).collect();
    assert!(parts.iter().all(|part| part.len() <= longest && part.contains(is_visible)));
    assert_eq!(visible(&parts.concat()), visible(text));
    Some(())
}

fn telegram_markup(bytes: &[u8]) -> Option<()> {
    for message in messages(bytes) {
        let mut shown = String::new();
        for part in telegram::html::parts(&message) {
            let (html, _) = telegram::html::forms(&part);
            telegram_rules::shown(&markup::plain(html), false).unwrap();
            shown += &telegram_rules::shown(html, true).unwrap();
        }
        assert_eq!(visible(&shown), visible(&markup::render(&message, 2048).text));
    }
    Some(())
}

/// A sender's name is put before their words for the model, so it must not be able to start a line.
fn telegram_update(bytes: &[u8]) -> Option<()> {
    let name = || Some("our_bot".to_owned());
    let message = telegram::update::read(bytes, &telegram::update::Bot::new(ChannelId::Telegram, 42, &name))?;
    assert!(!message.sender.name.contains(char::is_control), "{message:?}");
    Some(())
}

/// For the checks of the further channels, each of which uses some.
mod shared {
    use super::{Segment, markup, messages, visible};
    use crate::channel::{Content, Inbound};
    use crate::types::Place;

    /// Every part fits, at a limit small enough to be met. `shown` checks a part, and gives its text.
    pub fn written(real: markup::Markup, bytes: &[u8], shown: fn(&str) -> String) -> Option<()> {
        let small = markup::Markup { limit: 500, ..real };
        for message in messages(bytes) {
            let parts = small.parts(&message);
            assert!(parts.iter().all(|part| (small.size)(part) <= small.limit), "{parts:?}");
            assert_shown(&message, small.limit / 4, &parts.iter().map(|part| shown(part)).collect::<String>());
        }
        Some(())
    }

    /// Nothing is lost or out of order, though marks and addresses may be added.
    pub fn assert_shown(message: &[Segment], longest_link: usize, shown: &str) {
        let mut rest = shown.chars();
        let lost = visible(&markup::render(message, longest_link).text).chars().find(|c| !rest.any(|it| it == *c));
        assert_eq!(lost, None, "{shown:?}");
    }

    /// A private chat goes by its person's id, on which their rights depend.
    pub fn heard(message: &Inbound, event: &[u8]) -> Option<()> {
        assert!(message.place == Place::Group || message.address.chat == message.sender.id, "{message:?}");
        assert_small(&message.content, event)
    }

    pub fn assert_small(content: &Content, event: &[u8]) -> Option<()> {
        assert!(!matches!(content, Content::Text { text, .. } if text.len() > 70 * event.len()));
        Some(())
    }
}
