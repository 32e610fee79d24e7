//! What the tests stand on: a fake Telegram, a fake model, and a [`Rig`] that runs the real binary between them.
//!
//! ```ignore
//! let rig = Rig::new().with("[agent]\nmax_rounds = 3").started();
//! rig.model.script([Reply::call("exec", json!({"command": "echo hi"})), Reply::text("done")]);
//! rig.say(OWNER, "hello");
//! rig.expect(OWNER, "done");
//! assert!(rig.model.last().results[0].contains("hi"));
//! ```

mod fault;
mod form;
mod issuer;
mod kernel;
mod model;
mod pty;
mod request;
mod rig;
mod server;
mod shell;
mod stream;
mod telegram;
mod wait;

pub use fault::Fault;
pub use form::{Upload, read_form};
pub use issuer::Issuer;
pub use kernel::{Kernel, again_as_ordinary_user, in_own_namespaces, installed, ip};
pub use model::{Model, Reply, pong};
pub use pty::Pty;
pub use request::{Api, Request, Step};
pub use rig::{GROUP, MODEL_KEY, OWNER, Output, Rig, STRANGER};
pub use serde_json::{Value, json};
pub use server::{Exchange, Scheme, Server, TEST_ROOT};
pub use telegram::{BOT_ID, BOT_NAME, Call, Sent, TOKEN, Telegram};
pub use wait::{Gate, wait_for, wait_until};

/// What `peaclaw status --json` prints.
#[track_caller]
pub fn status(rig: &Rig) -> Value {
    serde_json::from_str(&rig.cli(&["status", "--json"]).ok()).unwrap()
}

/// Changes the settings of a running gateway, and waits until it has taken them up.
#[track_caller]
pub fn reload(rig: &Rig, toml: &str) {
    let reloads = || rig.log().matches("reloaded the settings").count();
    let before = reloads();
    rig.configure(toml);
    wait_until(|| reloads() > before);
}

/// Makes `user` a guest.
#[track_caller]
pub fn make_guest(rig: &Rig, user: i64) {
    let text = rig.ask(user, "/start").text;
    let code = text.lines().find_map(|line| line.strip_prefix("Pairing code: ")).unwrap();
    rig.cli(&["pairing", "approve", "telegram", &code.to_lowercase()]).ok();
    rig.expect(user, "has let you in");
}

/// What its reader is shown on pressing a message's Details button.
#[track_caller]
pub fn details(rig: &Rig, on: &Sent) -> String {
    let newest = rig.telegram.sent().last().map_or(0, |sent| sent.id);
    rig.telegram.press(on, "Details", if on.chat > 0 { on.chat } else { OWNER });
    let is_it = |sent: &Sent| sent.chat == on.chat && sent.id > newest && sent.source.contains("<pre>");
    wait_for(|| rig.telegram.sent().into_iter().find(is_it)).text
}

/// A message's text, and then its details if it has any.
#[track_caller]
pub fn in_full(rig: &Rig, sent: &Sent) -> String {
    let has_details = sent.buttons.iter().any(|(label, _)| label == "Details");
    if has_details { format!("{}\n{}", sent.text, details(rig, sent)) } else { sent.text.clone() }
}

/// Says why a test cannot run here. It writes past the harness, which would hide the output of a test that passes.
pub fn skip(why: &str) {
    use std::io::Write;
    let line = format!("SKIPPED {}: {why}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}
