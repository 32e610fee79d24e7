//! A key for models that comes with no provider's name. It goes to the provider that its form names, or that an owner does.

use super::{Invocation, Outcome};
use crate::config::{BuiltIn, DEFAULT_MODEL, Overlay, PASTED_KEY, Revision, Secret, Settings, Verb};
use crate::gateway::message::ChatMessage;
use crate::types::text::{self, first_word};

const NOBODY: &str = "none";

/// `None` unless a key waits.
pub fn question(settings: &Settings) -> Option<ChatMessage> {
    let code = code(settings.unassigned_key.as_ref()?);
    let mut rows: Vec<_> = BuiltIn::taking_keys().collect();
    rows.sort_by_key(|row| row.has_key_prefix());
    let question = "Whose key have you given me? I cannot tell from its form, and I send it to nobody until you say.";
    let choices = rows.iter().map(|row| (row.title, row.name)).chain([("None of these", NOBODY)]);
    Some(
        choices
            .fold(question.into(), |message, (title, name)| message.button(title, format!("/model key {code} {name}"))),
    )
}

/// It ties a button to the key that it was about, and is too short to tell anything of that.
fn code(key: &Secret) -> String {
    format!("{:04x}", text::fingerprint(key.expose()) & 0xffff)
}

/// `/secret KEY`, or a key by itself.
pub fn take(call: &Invocation, key: &Secret) -> Outcome {
    let old = call.state.settings();
    if let Some(row) = BuiltIn::of_key(key.expose()) {
        return assign(call, Overlay::of(&old), row, key);
    }
    let new = call.state.editor.put_in_force(Overlay::of(&old).with_secret(&old, PASTED_KEY, key)?, call.author())?;
    let is_held = new.unassigned_key.as_ref() != Some(key);
    Ok(question(&new).filter(|_| !is_held).unwrap_or("I have that key already.".into()).into())
}

/// A press of one of the buttons of `question`.
pub fn answer(call: &Invocation, arguments: &str) -> Outcome {
    let (old, (given_code, name)) = (call.state.settings(), first_word(arguments));
    let key = old.unassigned_key.as_ref().filter(|key| code(key) == given_code);
    let key = key.ok_or("That key no longer waits for an answer. To give me one, send /secret and the key.")?;
    let overlay = Overlay::of(&old);
    let is_pasted = overlay.secret_names().any(|name| name == PASTED_KEY);
    let overlay = match is_pasted {
        true => overlay.without_secret(PASTED_KEY),
        false if name == NOBODY => overlay.revised(&old, &Revision::typed(Verb::Unset, "model_key", "")?),
        false => overlay,
    };
    if name == NOBODY {
        call.state.editor.put_in_force(overlay, call.author())?;
        return Ok("I will not use that key. For Azure or another server I need its address too: send \
                   /config set providers.NAME.base_url ADDRESS, and then /secret providers.NAME.api_key KEY."
            .into());
    }
    assign(call, overlay, BuiltIn::taking_keys().find(|row| row.name == name).ok_or("I know no such provider.")?, key)
}

fn assign(call: &Invocation, overlay: Overlay, row: &BuiltIn, key: &Secret) -> Outcome {
    let overlay = overlay.with_secret(&call.state.settings(), &format!("providers.{}.api_key", row.name), key)?;
    let (new, title) = (call.state.editor.put_in_force(overlay, call.author())?, row.title);
    Ok(match &new.agent.model {
        Some(usual) if usual.provider != row.name => {
            ChatMessage::from(format!("I have kept your {title} key. I still answer with {usual}."))
                .button(format!("Use {title}"), format!("/config set agent.model {}/{DEFAULT_MODEL}", row.name))
                .into()
        }
        _ => format!("I have kept your {title} key, and answer with it from now on. Say what you need.").into(),
    })
}
