//! A key for models that comes with no provider's name. It goes to the provider that its form names, or that an owner does.

use super::{Invocation, Outcome, sign_in};
use crate::config::{Api, BuiltIn, ChangeError, DEFAULT_MODEL, Overlay, PASTED_KEY, Revision, Secret, Settings, Verb};
use crate::gateway::message::ChatMessage;
use crate::gateway::state::State;
use crate::types::text::{self, first_word};
use crate::types::{Caller, Rights};

const NOBODY: &str = "none";

/// `None` unless a key waits.
pub fn question(settings: &Settings) -> Option<ChatMessage> {
    let code = code(settings.unassigned_key.as_ref()?);
    let mut rows: Vec<_> = BuiltIn::taking_keys().collect();
    rows.sort_by_key(|row| row.has_key_prefix());
    let question =
        "Whose key have you given me? Press the company on whose site you made it. Until then I send it to nobody.";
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

/// Whether the one word after `/secret` is a key, and not a name whose value is missing.
pub fn is_key(word: &str) -> bool {
    let has = |test: fn(&u8) -> bool| word.bytes().any(|byte| test(&byte));
    let is_random = word.len() >= 20 && has(u8::is_ascii_digit) && has(u8::is_ascii_lowercase);
    let could_be_name = word.contains('=') || word.len() <= 100 && word.matches('.').count() > 1;
    word.bytes().all(|byte| byte.is_ascii_graphic()) && (BuiltIn::of_key(word).is_some() || is_random && !could_be_name)
}

fn is_workspace_id(word: &str) -> bool {
    word.strip_prefix("wrkspc_").is_some_and(|id| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

/// Whether an owner's message is a key with no command. Where there is no model yet, any random word is one.
pub fn is_given(state: &State, caller: &Caller, text: &str) -> bool {
    let is_first = || is_key(text) && !text.contains('/') && sign_in::ways_to_a_model(state, caller).is_some();
    caller.rights == Rights::Owner
        && !text.starts_with(['/', '!'])
        && (BuiltIn::key_in(text).is_some() || is_workspace_id(text) || is_first())
}

/// `/secret KEY`, or a message that `is_given`.
pub fn take(call: Invocation) -> Outcome {
    if is_workspace_id(call.arguments) {
        return take_workspace_id(&call);
    }
    let (old, key) = (call.state.settings(), &Secret::new(BuiltIn::key_in(call.arguments).unwrap_or(call.arguments)));
    // With words around it, it may be for something else, and must not displace a key that works.
    let has_room = |row: &&BuiltIn| old.providers.get(row.name).is_some_and(|it| it.api_keys.is_empty());
    if let Some(row) = BuiltIn::of_key(key.expose()).filter(|row| key.expose() == call.arguments || has_room(row)) {
        return assign(&call, Overlay::of(&old), row, key);
    }
    // Sending it again is the way back from a wrong press.
    let overlay = Overlay::of(&old).with_secret(&old, PASTED_KEY, key)?.with_only_holder(PASTED_KEY);
    let new = call.state.editor.put_in_force(overlay, call.author())?;
    let is_held = new.unassigned_key.as_ref() != Some(key);
    Ok(question(&new).filter(|_| !is_held).unwrap_or("I have that key already.".into()).into())
}

fn take_workspace_id(call: &Invocation) -> Outcome {
    let settings = call.state.settings();
    let is_anthropic = |name: &&str| settings.providers.get(*name).is_some_and(|it| it.api == Api::Anthropic);
    let provider = settings.agent.model.as_ref().map(|model| model.provider.as_str()).filter(is_anthropic);
    let key = format!("providers.{}.headers.anthropic-workspace-id", provider.unwrap_or("anthropic"));
    call.state.editor.revise(&Revision::of_text(Verb::Set, &key, call.arguments)?, call.author())?;
    Ok("I will name that workspace to Anthropic from now on. Say what you need.".into())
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

/// Gives a provider a key. The model stays, even if nobody chose it and this provider would come first.
pub fn with_key(old: &Settings, overlay: Overlay, provider: &str, key: &Secret) -> Result<Overlay, ChangeError> {
    let keyed = |overlay: Overlay| overlay.with_secret(old, &format!("providers.{provider}.api_key"), key);
    match &old.agent.model {
        Some(usual) if keyed(overlay.clone())?.settle(old)?.agent.model.as_ref() != Some(usual) => {
            let pin = Revision::of_text(Verb::Set, "agent.model", &format!("{}/{DEFAULT_MODEL}", usual.provider))?;
            keyed(overlay.revised(old, &pin))
        }
        _ => keyed(overlay),
    }
}

fn assign(call: &Invocation, overlay: Overlay, row: &BuiltIn, key: &Secret) -> Outcome {
    let (old, BuiltIn { name, title, .. }) = (call.state.settings(), row);
    if let Some(url) = old.providers.get(*name).map(|it| &it.base_url).filter(|url| !row.is_at(url)) {
        return Err(format!(
            "I have not used that key: my settings would send it to {url}, which is not {title}. \
             If that is where it belongs, send /secret providers.{name}.api_key and the key."
        )
        .into());
    }
    let new = call.state.editor.put_in_force(with_key(&old, overlay, name, key)?, call.author())?;
    Ok(match &new.agent.model {
        Some(usual) if usual.provider != row.name => {
            ChatMessage::from(format!("I have kept your {title} key. I still answer with {usual}."))
                .button(format!("Use {title}"), format!("/config set agent.model {}/{DEFAULT_MODEL}", row.name))
                .into()
        }
        _ => format!("I have kept your {title} key, and answer with it from now on. Say what you need.").into(),
    })
}
