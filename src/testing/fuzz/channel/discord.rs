use super::{event, markdown};
use crate::channel::fuzz::{assert_small, messages, written};
use crate::channel::json;
use crate::testing::fuzz::check::{Check, MARKDOWN};

pub const MARKUP: Check = Check { name: "discord-markup", run: markup, samples: MARKDOWN };
pub const EVENT: Check = Check {
    name: "discord-event",
    run: |bytes| assert_small(&json::read::<event::Event>(&json::value(bytes).ok()?).message("1"), bytes),
    samples: &[
        br#"{"mentions":[{"id":"2","username":"<@3>"},{"id":"3","global_name":"<@2>"}],"content":"<@!1> a <@2>",
        "message_snapshots":[{"message":{"content":"b"}}],"sticker_items":[{"name":"c"}],"attachments":[{"url":"d"}]}"#,
    ],
};

/// Plain text mentions nobody, and code cannot end its block.
fn markup(bytes: &[u8]) -> Option<()> {
    let [_, plain, code] = messages(bytes).map(|message| markdown::MARKUP.parts(&message));
    assert!(plain.iter().all(|part| part.matches("<@").count() == part.matches("\\<@").count()));
    assert!(code.iter().all(|part| part.matches("```").count() == 2));
    written(markdown::MARKUP, bytes, str::to_owned)
}

#[test]
fn a_name_that_holds_a_mention_stays_a_name() {
    let users = [("<@2>".to_owned(), "<@3>".to_owned()), ("<@3>".to_owned(), "é".to_owned())];
    assert_eq!(crate::channel::mentions::with_names("ü<@2> <@3>", &users), "ü@<@3> @é");
}
