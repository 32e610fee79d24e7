//! A household: Sam owns the assistant, Anna is family, Bob is a guest, and Home is the family's group.

mod messages;
mod notes;
mod roles;
mod sharing;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::support::*;
use crate::tools::assert_has;

const SAM: i64 = OWNER;
const ANNA: i64 = 1002;
const BOB: i64 = STRANGER;
const HOME: i64 = -500;
const ANNAS_FOLDER: &str = "notes/agent_main_telegram_direct_1002";

fn write(rig: &Rig, chat: i64, sender: i64, text: &str) -> i64 {
    let name = [(SAM, "Sam"), (ANNA, "Anna"), (BOB, "Bob")].iter().find(|it| it.0 == sender).map_or("Anna", |it| it.1);
    let mut fields = json!({"text": text, "from": {"id": sender, "is_bot": false, "first_name": name}});
    if chat == HOME {
        fields["chat"] = json!({"id": HOME, "type": "group", "title": "Home"});
    }
    if chat < 0 && !text.starts_with('/') {
        fields["text"] = format!("@{BOT_NAME} {text}").into();
    }
    rig.telegram.post(chat, sender, fields)
}

/// The first message in `chat` after `id` that shows `fragment`.
#[track_caller]
fn after(rig: &Rig, id: i64, chat: i64, fragment: &str) -> Sent {
    wait_for(|| rig.telegram.showing(chat, fragment).into_iter().find(|sent| sent.id > id))
}

#[track_caller]
fn ask(rig: &Rig, chat: i64, text: &str) -> Sent {
    after(rig, write(rig, chat, chat, text), chat, "")
}

/// Sam presses a button, and is answered with `fragment`.
#[track_caller]
fn press(rig: &Rig, on: &Sent, label: &str, fragment: &str) -> Sent {
    let newest = rig.telegram.sent().last().map_or(0, |sent| sent.id);
    rig.telegram.press(on, label, SAM);
    after(rig, newest, SAM, fragment)
}

fn admit(rig: &Rig, chat: i64, sender: i64, button: &str) {
    let question = after(rig, write(rig, chat, sender, "/start"), SAM, "Shall I");
    press(rig, &question, button, " is now ");
    rig.expect(chat, if chat < 0 { "Mention me" } else { "has let you in" });
}

fn household(settings: &str) -> Rig {
    let rig = Rig::new().with("telegram.groups = []").with(settings).started();
    ask(&rig, SAM, "/start");
    admit(&rig, ANNA, ANNA, "Family");
    admit(&rig, BOB, BOB, "Guest");
    admit(&rig, HOME, SAM, "Family");
    rig
}

/// A turn in which the model makes one call.
struct Turn<'a> {
    rig: &'a Rig,
    chat: i64,
    message: i64,
    last_words: String,
}

impl<'a> Turn<'a> {
    fn begin(rig: &'a Rig, (chat, sender): (i64, i64), said: &str, tool: &str, arguments: Value) -> Self {
        static TURNS: AtomicU32 = AtomicU32::new(0);
        let last_words = format!("end of turn {}.", TURNS.fetch_add(1, Relaxed));
        rig.model.script([Reply::call(tool, arguments), Reply::text(&last_words)]);
        Self { rig, chat, message: write(rig, chat, sender, said), last_words }
    }

    /// Sam is asked this, and presses the first button, which allows it once.
    #[track_caller]
    fn allowed(self, question: &str) -> String {
        let prompt = after(self.rig, self.message, SAM, question);
        self.rig.telegram.press(&prompt, &prompt.buttons[0].0, SAM);
        self.result()
    }

    #[track_caller]
    fn result(self) -> String {
        self.rig.expect(self.chat, &self.last_words);
        self.rig.model.last().results.pop().unwrap()
    }
}

/// The result of a call that nobody is asked about, in a private chat.
#[track_caller]
fn call(rig: &Rig, who: i64, tool: &str, arguments: Value) -> String {
    Turn::begin(rig, (who, who), "go", tool, arguments).result()
}

#[track_caller]
fn call_at_home(rig: &Rig, who: i64, tool: &str, arguments: Value) -> String {
    Turn::begin(rig, (HOME, who), "go", tool, arguments).result()
}

/// The request that a plain message leads to.
#[track_caller]
fn request(rig: &Rig, chat: i64, sender: i64) -> Request {
    after(rig, write(rig, chat, sender, "ping-plain"), chat, "pong-plain");
    rig.model.last()
}
