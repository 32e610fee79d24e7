//! Setting up from the chat: a change and its outcome in plain words, the questions for what is missing, and what waits
//! for their answers.

mod awaited;
pub mod questions;

use std::error::Error;

pub use awaited::{Need, follow_settings, hold};

use super::db::{Tx, session_key};
use super::inbox::Input;
use super::message::ChatMessage;
use super::settings::{Author, SettingsError};
use super::state::State;
use crate::agent::Choice;
use crate::config::{BuiltIn, DEFAULT_MODEL, ModelKind, Overlay, Revision, Settings, channels, model_title};
use crate::types::transcript::ChatEvent;
use crate::types::{Address, Caller, SessionKey};

/// The name of the person or group that the settings mean by `id`.
pub fn name_of(state: &State, id: &str) -> Option<String> {
    Some(state.access.name_of_chat(&channels::address(id, state.settings().first_channel())?))
}

/// Makes the change, and says what holds now.
pub fn change(
    state: &State,
    tx: &mut Tx,
    session: &SessionKey,
    revision: &Revision,
    by: Author,
) -> Result<ChatMessage, SettingsError> {
    let outcome = revision.explain(&state.settings(), &|id| name_of(state, id)).outcome;
    let new = state.editor.revise(revision, by)?;
    // A model that was chosen for this conversation would hide the change.
    if revision.keys().any(|key| key == "agent.model")
        && let Ok(choice @ Choice { model: Some(_), .. }) = state.db.choice(session)
    {
        tx.put(&session_key(session), &Choice { model: None, ..choice });
    }
    let exact = revision.keys().map(|key| match new.show(key) {
        Ok(shown) if !shown.is_empty() => shown.replace(Settings::FROM_THE_CHAT, ""),
        _ => format!("{key} has its default"),
    });
    let warnings = new.warnings.iter().filter(|warning| revision.keys().any(|key| warning.contains(key)));
    let message = warnings.fold(ChatMessage::from(format!("Changed. {outcome}")), ChatMessage::plain);
    let undo = format!("/config undo {}", Overlay::of(&new).mark());
    Ok(message.button("Undo", undo).details(&exact.collect::<Vec<_>>().join("\n")))
}

/// Asks for the key without which a change would do no good. The change is made when the key works.
pub fn await_key(
    state: &State,
    tx: &mut Tx,
    caller: &Caller,
    provider: &str,
    revision: Option<&Revision>,
    is_for_model: bool,
) -> ChatMessage {
    let then = is_for_model.then(|| go_on(&format!("The owner has given a key for {provider}, and it works.")));
    awaited::hold_change(state, tx, provider, caller, revision, then);
    let question = questions::for_key(state, provider);
    let Some(revision) = revision else { return question };
    let change = revision.explain(&state.settings(), &|id| name_of(state, id));
    let words = format!("Once the key works, I will make this change. {}\n{}", change.outcome, change.risk);
    question.plain(words.trim_end()).details(&revision.to_string())
}

/// For a provider whose key or sign-in has just been found to work. It makes the change that waited, or offers one.
pub fn put_to_use(
    state: &State,
    tx: &mut Tx,
    provider: &str,
    owner: &Address,
    news: String,
) -> Result<ChatMessage, Box<dyn Error>> {
    if let Some((caller, Some(revision))) = awaited::release_change(state, tx, provider)? {
        let message = change(state, tx, &caller.session, &revision, Author { at: owner, message: None })?;
        tell_model(tx, &caller.session, &message);
        return Ok(ChatMessage::from(news).and(message));
    }
    let settings = state.settings();
    let Some(usual) = settings.agent.model.as_ref().filter(|usual| usual.provider != provider) else {
        return Ok(format!("{news}\n\nI think with it from now on.").into());
    };
    let mut message =
        ChatMessage::from(format!("{news}\n\nI still think with {}.", model_title(usual, ModelKind::Chat)));
    if let Some(row) = BuiltIn::named(provider).filter(|row| !row.defaults.is_empty()) {
        message =
            message.button(format!("Use {}", row.title), format!("/config set agent.model {provider}/{DEFAULT_MODEL}"));
        if settings.media.transcription_model.is_none() && row.default_model(ModelKind::Transcription).is_some() {
            message = message.button("Use it for voice notes", questions::hear_with(row));
        }
    }
    Ok(message)
}

/// A command's answer is between the owner and peaclaw. This is for one that changes what the model has to know.
pub fn tell_model(tx: &mut Tx, session: &SessionKey, answer: &ChatMessage) {
    tx.record(session, ChatEvent::ForModel(format!("The owner acted, and was told: {}", answer.text())));
}

/// A turn in which the model takes up what it had to leave.
pub fn go_on(news: &str) -> Input {
    Input::Notice(format!("{news} Do what was waiting for that. If nothing was, answer NO_REPLY."))
}
