//! `/config` and `/secret`.

use super::{Invocation, Outcome, model_key};
use crate::config::{Overlay, Revision, Secret, Settings, Verb};
use crate::gateway::inbox::Input;
use crate::types::text::first_word;

const CONFIG_USAGE: &str = "Send /config get KEY, set KEY VALUE, unset KEY, add KEY VALUE, remove KEY VALUE or undo. \
                            A key looks like agent.model.";
const SECRET_USAGE: &str = "To give me a key for a model, send /secret and the key. \
                            For any other, send /secret NAME VALUE. NAME is a variable such as OPENAI_API_KEY, or a key such as \
                            providers.openai.api_key. I delete the message, and no model sees it.";

pub fn config(call: Invocation) -> Outcome {
    let (word, rest) = first_word(call.arguments);
    // People also write KEY=VALUE and KEY = VALUE.
    let (key, value) = rest.split_at(rest.find(|c: char| c.is_whitespace() || c == '=').unwrap_or(rest.len()));
    let value = value.trim().trim_start_matches('=').trim();
    let verb = match word.to_lowercase().as_str() {
        "" | "get" | "show" => return show(&call.state.settings(), key),
        "undo" => return undo(&call),
        "allow" => return take_suggestion(call, key),
        "deny" => return Ok(call.state.approvals.refuse_suggestion(call.tx, key).map(|()| "Denied.")?.into()),
        "unset" if !key.is_empty() => Verb::Unset,
        "set" if !value.is_empty() => Verb::Set,
        "add" if !value.is_empty() => Verb::Add,
        "remove" if !value.is_empty() => Verb::Remove,
        _ => return Err(CONFIG_USAGE.into()),
    };
    revise(&call, &Revision::typed(verb, key, value)?)
}

fn show(settings: &Settings, key: &str) -> Outcome {
    let shown = settings.show(key)?;
    if !shown.is_empty() {
        return Ok(shown.into());
    }
    // Only the reader knows the keys, so it is asked what it would say to this one.
    let objections = Revision::typed(Verb::Set, key, "0").and_then(|probe| Overlay::rehearse(settings, &probe)).err();
    match objections.and_then(|error| error.unknown_key()) {
        Some(unknown) => Err(unknown.into()),
        None => Ok(format!("Nothing is set there, so any default applies.\n{CONFIG_USAGE}").into()),
    }
}

fn revise(call: &Invocation, revision: &Revision) -> Outcome {
    let new = call.state.editor.revise(revision, call.author())?;
    let shown = revision.keys().map(|key| match new.show(key) {
        Ok(shown) if !shown.is_empty() => shown.replace(Settings::FROM_THE_CHAT, ""),
        _ => format!("{key} has its default"),
    });
    let warnings = new.warnings.iter().filter(|warning| revision.keys().any(|key| warning.contains(key)));
    let lines: Vec<_> = shown.chain(warnings.cloned()).collect();
    Ok(format!("Changed. /config undo takes it back.\n{}", lines.join("\n")).into())
}

fn undo(call: &Invocation) -> Outcome {
    let (old, new) = (call.state.settings(), call.state.editor.undo(call.author())?);
    Ok(match old.changed_keys(&new).join(", ") {
        keys if keys.is_empty() => "Undone.".into(),
        keys => format!("Undone: {keys}.").into(),
    })
}

fn take_suggestion(call: Invocation, id: &str) -> Outcome {
    let suggestion = call.state.approvals.take_suggestion(call.tx, id)?;
    let reply = revise(&call, &suggestion.revision)?;
    if let Some(caller) = &suggestion.wanted_by {
        let news = format!("The owner changed the settings ({}). Try again what was refused.", suggestion.revision);
        call.state.inbox.submit(call.tx, caller, Input::Notice(news)).ok();
    }
    Ok(reply)
}

pub fn secret(call: Invocation) -> Outcome {
    if model_key::is_key(call.arguments) {
        return model_key::take(call);
    }
    let (old, (name, value)) = (call.state.settings(), first_word(call.arguments));
    let (name, value) = name.split_once('=').unwrap_or((name, value.trim_start_matches("= ")));
    let overlay = Overlay::of(&old);
    let is_name = name.len() <= 100 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if value.is_empty() || !is_name {
        let names = overlay.secret_names().collect::<Vec<_>>().join(", ");
        return Err(if names.is_empty() {
            SECRET_USAGE.into()
        } else {
            format!("{SECRET_USAGE}\nKept: {names}").into()
        });
    }
    let new = call.state.editor.put_in_force(overlay.with_secret(&old, name, &Secret::new(value))?, call.author())?;
    if old.changed_keys(&new).is_empty() && old.providers == new.providers && old.connects_like(&new) {
        return Ok(format!("Kept {name}. No setting has changed by it: one uses it as {{ env = \"{name}\" }}.").into());
    }
    Ok(format!("Kept {name}, and it is in use.").into())
}
