//! The gateway's posts as calls of the Bot API.

use std::time::Duration;

use serde_json::{Value, json};

use super::api::{Api, Failure};
use super::{GENERAL, GRACE};
use crate::channel::Post;
use crate::channel::markup;
use crate::net::Cancel;
use crate::types::{Act, Address, Button};

/// Generous, since giving up on a send can show a message twice.
const SEND_SILENCE: Duration = Duration::from_secs(30);

/// The call's result, as JSON.
pub fn send(api: &Api, to: &Address, post: &Post) -> Result<String, Failure> {
    let about = |message: &str| json!({"chat_id": id(&to.chat), "message_id": id(message)});
    // `close` leaves a send to finish, since cutting it short would make it doubtful.
    let silence = if post.act.amends() { GRACE } else { SEND_SILENCE };
    let call = |method: &str, params: &Value| api.call(method, params, silence, &Cancel::default());
    let mut params = destination(to);
    let outcome = match &post.act {
        Act::Say { reply_to, silent } => {
            // Telegram refuses the whole message over an id that is no number.
            if let Some(message) = reply_to.as_ref().filter(|id| id.parse::<i32>().is_ok_and(|id| id > 0)) {
                params["reply_parameters"] = json!({"message_id": id(message), "allow_sending_without_reply": true});
            }
            if *silent {
                params["disable_notification"] = true.into();
            }
            with_text(params, post, &|params| call("sendMessage", params))
        }
        Act::Edit(message) => with_text(about(message), post, &|params| call("editMessageText", params)),
        Act::Delete(message) => call("deleteMessage", &about(message)),
        Act::React { message, emoji } => {
            // Telegram's list has its hearts and the like without the selector that most writers add.
            let reaction = json!({"type": "emoji", "emoji": emoji.replace('\u{fe0f}', "")});
            params = about(message);
            params["reaction"] = if emoji.is_empty() { json!([]) } else { json!([reaction]) };
            call("setMessageReaction", &params)
        }
        Act::Poll { question, options, multiple } => {
            params["question"] = question.as_str().into();
            params["options"] = options.iter().map(|option| json!({"text": option})).collect();
            params["allows_multiple_answers"] = (*multiple).into();
            params["is_anonymous"] = false.into();
            call("sendPoll", &params)
        }
        Act::File { form, .. } => super::files::upload(api, &params, post.file.as_ref(), *form),
    };
    match outcome {
        // An earlier try, whose answer was lost, has done it.
        Err(failure) if failure.is(400, "not modified") || failure.is(400, "to delete not found") => Ok(String::new()),
        outcome => outcome,
    }
}

fn with_text(
    mut params: Value,
    post: &Post,
    call: &dyn Fn(&Value) -> Result<String, Failure>,
) -> Result<String, Failure> {
    // To make a preview Telegram fetches the link, so a fooled model could leak data in one with nobody clicking.
    params["link_preview_options"] = json!({"is_disabled": true});
    if !post.buttons.is_empty() {
        let button = |button: &Button| json!({"text": button.label, "callback_data": button.data});
        let rows: Value = post.buttons.chunks(3).map(|row| row.iter().map(button).collect::<Value>()).collect();
        params["reply_markup"] = json!({"inline_keyboard": rows});
    }
    let mut formatted = params.clone();
    formatted["text"] = post.text.as_str().into();
    formatted["parse_mode"] = "HTML".into();
    match call(&formatted) {
        Err(failure) if failure.is(400, "entit") || failure.is(400, "url") => {
            tracing::warn!("sending as plain text: {}", failure.explain());
            params["text"] = markup::plain(&post.text).into();
            call(&params)
        }
        outcome => outcome,
    }
}

pub fn destination(to: &Address) -> Value {
    let mut params = json!({"chat_id": id(&to.chat)});
    if let Some(thread) = to.thread.as_deref().filter(|thread| *thread != GENERAL) {
        params["message_thread_id"] = id(thread);
    }
    params
}

fn id(id: &str) -> Value {
    id.parse::<i64>().map_or_else(|_| Value::from(id), Value::from)
}
