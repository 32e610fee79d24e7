//! `/config` and `/secret`.

use super::{Invocation, Outcome, model_key};
use crate::config::channels::Service;
use crate::config::{BuiltIn, Overlay, Revision, Secret, Settings, Verb};
use crate::gateway::inbox::Input;
use crate::gateway::message::ChatMessage;
use crate::gateway::settings::SettingsError;
use crate::gateway::setup::{self, questions};
use crate::skills::{Library, mail};
use crate::types::text::first_word;

const NEW_PASSPHRASE: &str =
    "Backups are locked with your new passphrase from now on. Those made before still open only with the old one.";
const CONFIG_USAGE: &str = "Send /config get KEY, set KEY VALUE, unset KEY, add KEY VALUE, remove KEY VALUE or undo. \
                            A key looks like agent.model.";
const JUST_ASK: &str = "To change something, tell me what you want, such as \"use Claude\" or \"spend less\".";
const SECRET_USAGE: &str = "To give me a key for a model, send /secret and the key. For anything else, tell me what to \
                            connect, such as your mail, and I will show you what to send. I delete such a message, and \
                            the AI never reads it.";
const SECRET_NAMES: &str = "/secret NAME VALUE keeps any secret. NAME is a provider, a skill, whatsapp, a variable such \
                            as OPENAI_API_KEY, or a key such as web.search.api_key.";
const KEY_CAME_FIRST: &str = "I have not kept that, and the AI has not read it. Send it again with what it is for before \
                              the key, and nothing after it, as in /secret openai KEY.";
/// Only the model can call what the keys in these tables are for.
const TRIED_BY_THE_MODEL: [&str; 3] = ["skills.entries.", "web.", "mcp."];

pub fn config(mut call: Invocation) -> Outcome {
    let (word, rest) = first_word(call.arguments);
    // People also write KEY=VALUE and KEY = VALUE.
    let (key, value) = rest.split_at(rest.find(|c: char| c.is_whitespace() || c == '=').unwrap_or(rest.len()));
    let value = value.trim().trim_start_matches('=').trim();
    let verb = match word.to_lowercase().as_str() {
        "" => return overview(&call),
        "get" | "show" => return show(&call.state.settings(), key),
        "undo" => return undo(call, key),
        "voice" => return Ok(questions::ways_to_hear(&call.state.settings()).into()),
        "allow" => return take_suggestion(call, key),
        "deny" => return refuse_suggestion(call, key),
        "unset" if !key.is_empty() => Verb::Unset,
        "set" if !value.is_empty() => Verb::Set,
        "add" if !value.is_empty() => Verb::Add,
        "remove" if !value.is_empty() => Verb::Remove,
        _ => return Ok(ChatMessage::from(JUST_ASK).details(CONFIG_USAGE).into()),
    };
    let reply = revise(&mut call, &Revision::typed(verb, key, value)?)?;
    crate::gateway::people::answer_listed_groups(call.state, call.tx)?;
    Ok(reply)
}

fn overview(Invocation { state, .. }: &Invocation) -> Outcome {
    let settings = state.settings();
    let words = settings.in_words(&|id| setup::name_of(state, id));
    Ok(ChatMessage::from(format!("{words}\n\n{JUST_ASK}")).details(&settings.show("")?).details(CONFIG_USAGE).into())
}

fn show(settings: &Settings, key: &str) -> Outcome {
    let shown = settings.show(key)?;
    if !shown.is_empty() {
        return Ok(shown.into());
    }
    // The reader knows the near misses, so it is asked what it would say to this key.
    let objections = Revision::typed(Verb::Set, key, "0").and_then(|probe| Overlay::rehearse(settings, &probe)).err();
    if let Some(unknown) = objections.and_then(|error| error.unknown_key()) {
        return Err(unknown.into());
    }
    let described = settings.described().into_iter().filter(|setting| !key.is_empty() && setting.key.starts_with(key));
    let lines: String = described.map(|setting| format!("\n{setting}")).collect();
    Ok(format!("Nothing is set there, so any default applies.{lines}").into())
}

fn revise(call: &mut Invocation, revision: &Revision) -> Outcome {
    let (state, caller, by) = (call.state, call.caller, call.author());
    // At a terminal the key may be about to come some other way.
    if let Some(provider) = revision.lacking_key(&state.settings()).filter(|_| !caller.address.channel.is_console()) {
        Overlay::rehearse(&state.settings(), revision).map_err(SettingsError::Invalid)?;
        return Ok(setup::await_key(state, call.tx, caller, &provider, Some(revision), false).into());
    }
    let outcome = setup::change(state, call.tx, &caller.session, revision, by)?;
    setup::tell_model(call.tx, &caller.session, &outcome);
    Ok(outcome.into())
}

/// A button has the `mark` of the change that it is under.
fn undo(call: Invocation, mark: &str) -> Outcome {
    let old = call.state.settings();
    if !mark.is_empty() && mark != Overlay::of(&old).mark() {
        return Err(format!("That is no longer my latest change, so I have left it. {JUST_ASK}").into());
    }
    let keys = old.changed_keys(&*call.state.editor.undo(call.author())?);
    let outcome = match titles(&keys) {
        titles if titles.is_empty() => ChatMessage::from("Undone."),
        titles => ChatMessage::from(format!("Undone: {titles}.")),
    };
    setup::tell_model(call.tx, &call.caller.session, &outcome);
    Ok(outcome.details(&keys.join("\n")).into())
}

fn titles(keys: &[String]) -> String {
    keys.iter().filter_map(|key| Some(Settings::description(key)?.title)).collect::<Vec<_>>().join("; ")
}

fn refuse_suggestion(call: Invocation, id: &str) -> Outcome {
    call.state.approvals.refuse_suggestion(call.tx, id)?;
    let outcome = ChatMessage::from("Denied. My settings stay as they are.");
    setup::tell_model(call.tx, &call.caller.session, &outcome);
    Ok(outcome.into())
}

fn take_suggestion(mut call: Invocation, id: &str) -> Outcome {
    let suggestion = call.state.approvals.take_suggestion(call.tx, id)?;
    let reply = revise(&mut call, &suggestion.revision)?;
    if let Some(caller) = &suggestion.wanted_by {
        let news = format!("The owner changed the settings ({}). Try again what was refused.", suggestion.revision);
        call.state.inbox.submit(call.tx, caller, Input::Notice(news)).ok();
    }
    Ok(reply)
}

/// Names are made of words, and keys have a long run of letters and digits.
fn holds_key(name: &str) -> bool {
    let is_random = |run: &str| run.len() >= 16 && run.contains(|c: char| c.is_ascii_digit());
    BuiltIn::key_in(name).is_some() || name.split(['.', '_', '-']).any(is_random)
}

pub fn secret(call: Invocation) -> Outcome {
    if model_key::is_key(call.arguments) {
        return model_key::take(call);
    }
    let (state, old, (name, value)) = (call.state, call.state.settings(), first_word(call.arguments));
    let (name, value) = name.split_once('=').unwrap_or((name, value.trim_start_matches("= ")));
    let is_name = name.len() <= 100 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    let (overlay, lower) = (Overlay::of(&old), &name.to_lowercase());
    let is_skill = !name.contains('.') && Library::load(&old).takes_key(lower);
    if value.is_empty() || !is_name {
        let kept = overlay.secret_names().collect::<Vec<_>>().join("\n");
        return Ok(match old.providers.get(lower) {
            Some(provider) if !provider.is_plan => questions::for_key(state, lower),
            _ if is_skill => questions::for_skill(lower, ""),
            _ => questions::for_chat_app(lower)
                .unwrap_or(ChatMessage::from(SECRET_USAGE).details(SECRET_NAMES).details(&kept)),
        }
        .into());
    }
    // A name is shown, logged and told to the model.
    if holds_key(name) {
        return Err(KEY_CAME_FIRST.into());
    }
    if let Some(provider) = model_key::provider_of(&old, name) {
        return model_key::take_named(call, name, provider, Secret::new(value));
    }
    let name = match Service::connected_by_a_key(lower) {
        _ if is_skill => format!("skills.entries.{lower}.api_key"),
        Some((_, key)) => key,
        None => name.to_owned(),
    };
    let value = if name != format!("skills.entries.{}.api_key", mail::MAIL) {
        value.to_owned()
    } else if let Some(account) = mail::account(value)? {
        account
    } else {
        return Ok(questions::for_skill(mail::MAIL, first_word(value).0).into());
    };
    let new = state.editor.put_in_force(overlay.with_secret(&old, &name, &Secret::new(&value))?, call.author())?;
    let mut keys = old.changed_keys(&new);
    // The same one is given again when it did not work at first.
    keys.extend((keys.is_empty() && name.contains('.')).then(|| name.clone()));
    keys.extend((keys.is_empty() && old.web.search != new.web.search).then(|| "web.search.api_key".to_owned()));
    if keys.is_empty() && old.providers == new.providers && old.connects_like(&new) {
        let words = ChatMessage::from(format!("Kept {name}. No setting has changed by it."));
        return Ok(words.details(&format!("A setting uses it as {{ env = \"{name}\" }}.")).into());
    }
    let what = Some(titles(&keys)).filter(|titles| !titles.is_empty()).unwrap_or(name);
    // What a skill takes may be a password or an address.
    let kept = match lower.as_str() {
        mail::MAIL if is_skill => "your mail password".to_owned(),
        _ if is_skill => format!("what you gave me for {lower}"),
        _ => what.clone(),
    };
    let is_to_try = keys.iter().any(|key| TRIED_BY_THE_MODEL.iter().any(|table| key.starts_with(table)));
    if !is_to_try || new.agent.model.is_none() || call.caller.address.channel.is_console() {
        let outcome = match old.backup.passphrase.is_some() && old.backup.passphrase != new.backup.passphrase {
            true => ChatMessage::from(NEW_PASSPHRASE).button("Make one now", "/backup"),
            false => ChatMessage::from(format!("Kept {kept}, and it is in use.")),
        };
        setup::tell_model(call.tx, &call.caller.session, &outcome);
        return Ok(outcome.into());
    }
    let news = format!(
        "The owner has just given {what}. Try it now, with a call that changes nothing, and tell them in plain words \
         whether it works. If it does, go on with what was waiting for it."
    );
    state.inbox.submit(call.tx, call.caller, Input::Notice(news))?;
    Ok(format!("Kept {kept}. I am trying it now.").into())
}
