//! The gateway's posts as calls of the Bot API.

use std::time::Duration;

use serde_json::{Value, json};

use super::api::{Api, Failure};
use super::{GENERAL, GRACE, html};
use crate::channel::{Post, json, markup};
use crate::net::Cancel;
use crate::types::{Act, Address, Button};

/// Generous, since giving up on a send can show a message twice.
const SEND_SILENCE: Duration = Duration::from_secs(30);

/// A call's result, as JSON.
type Outcome = Result<Vec<u8>, Failure>;

pub fn send(api: &Api, to: &Address, post: &Post) -> Outcome {
    let place = match &post.act {
        Act::Edit(message) | Act::Delete(message) | Act::React { message, .. } => {
            json!({"chat_id": id(&to.chat), "message_id": id(message)})
        }
        _ => destination(to),
    };
    let silence = if post.act.amends() { GRACE } else { SEND_SILENCE };
    // `close` leaves a send to finish, since cutting it short would make it doubtful.
    let call = |method: &str, params: &Value| {
        match api.call(method, &json::object(&[&place, params]), silence, &Cancel::default()) {
            // An earlier try, whose answer was lost, has done it.
            Err(failure) if failure.is(400, "not modified") || failure.is(400, "to delete not found") => Ok(Vec::new()),
            outcome => outcome,
        }
    };
    match &post.act {
        Act::Say { reply_to, silent } => {
            // Telegram refuses the whole message over an id that is no number.
            let reply = reply_to.as_ref().and_then(|id| id.parse::<i32>().ok()).filter(|id| *id > 0);
            let reply = reply.map(|id| json!({"message_id": id, "allow_sending_without_reply": true}));
            let options = json!({"reply_parameters": reply, "disable_notification": silent.then_some(true)});
            write(post, ["sendRichMessage", "sendMessage"], &|method, text| {
                call(method, &json::object(&[&options, text]))
            })
        }
        Act::Edit(_) => write(post, ["editMessageText"; 2], &call),
        Act::Delete(_) => call("deleteMessage", &Value::Null),
        Act::React { emoji, .. } => {
            // Telegram's list has its hearts and the like without the selector that most writers add.
            let reaction =
                json::non_empty(emoji).map(|it| json!({"type": "emoji", "emoji": it.replace('\u{fe0f}', "")}));
            call("setMessageReaction", &json!({"reaction": reaction.as_slice()}))
        }
        Act::Poll { question, options, multiple } => {
            let options: Value = options.iter().map(|option| json!({"text": option})).collect();
            let poll = json!({
                "question": question, "options": options, "allows_multiple_answers": multiple, "is_anonymous": false,
            });
            call("sendPoll", &poll)
        }
        Act::File { form, .. } => super::files::upload(api, &place, post.file.as_ref(), *form),
    }
}

/// In the best form that the server takes: a rich message, HTML, or plain text.
fn write(post: &Post, [rich_method, method]: [&str; 2], call: &dyn Fn(&str, &Value) -> Outcome) -> Outcome {
    let button = |button: &Button| json!({"text": button.label, "callback_data": button.data});
    // A phone shows about 42 letters across, and cuts a label that does not fit its share.
    let widest = post.buttons.iter().map(|button| button.label.chars().count()).fold(1, usize::max);
    let rows: Vec<Value> =
        post.buttons.chunks((42 / widest).clamp(1, 3)).map(|row| row.iter().map(button).collect()).collect();
    let buttons = (!rows.is_empty()).then(|| json!({"inline_keyboard": rows}));
    let (html, rich) = html::forms(&post.text);
    match rich.map(|rich| call(rich_method, &json!({"rich_message": rich, "reply_markup": buttons}))) {
        None => {}
        Some(Err(Failure::Api { status, .. } | Failure::Foreign(status))) if matches!(status, 400..429 | 501) => {
            tracing::info!(status, "sending a table as text, since the server refused a rich message");
        }
        Some(outcome) => return outcome,
    }
    // To make a preview Telegram fetches the link, so a fooled model could leak data in one with nobody clicking.
    let send = |text: &str, mode: Option<&str>| {
        let params = json!({
            "text": text, "parse_mode": mode, "link_preview_options": {"is_disabled": true}, "reply_markup": buttons,
        });
        call(method, &params)
    };
    match send(html, Some("HTML")) {
        Err(failure) if failure.is(400, "entit") || failure.is(400, "url") => {
            tracing::warn!("sending as plain text: {}", failure.in_receiving());
            send(&markup::plain(html), None)
        }
        outcome => outcome,
    }
}

pub fn destination(to: &Address) -> Value {
    let thread = to.thread.as_deref().filter(|thread| *thread != GENERAL).map(id);
    json::object(&[&json!({"chat_id": id(&to.chat), "message_thread_id": thread})])
}

fn id(id: &str) -> Value {
    id.parse::<i64>().map_or_else(|_| Value::from(id), Value::from)
}
