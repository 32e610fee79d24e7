//! Buttons for the models that exist, and the messages that wait for an owner to press one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::db::Tx;
use super::inbox::Input;
use super::message::ChatMessage;
use super::model_names::known;
use super::settings::{Author, SettingsError};
use super::state::State;
use crate::agent::{Agent, Choice};
use crate::config::{BuiltIn, ModelKind, Overlay, Revision, Settings, Verb, model_title};
use crate::model::{self, Alternative};
use crate::store::{Key, Kind, Record, StoreError};
use crate::types::{Caller, MAIN_AGENT, Message, ModelRef, Rights, SessionKey, UnixMs, text};

/// Someone is waiting, and the models that the settings name can be offered without a list.
const LIST_PATIENCE: Duration = Duration::from_secs(8);
const MOST_BUTTONS: usize = 12;
const MOST_QUESTIONS: usize = 16;
const MOST_WAITING: usize = 64;
/// Owners who are not waiting themselves are asked no more often than this.
const QUIET: Duration = Duration::from_secs(24 * 3600);
const GO_ON: &str =
    "The model was unavailable, and another has been chosen. Answer the messages above that have no answer yet.";

/// Which model is to replace one that is gone.
#[derive(Clone, Serialize, Deserialize)]
pub struct ModelQuestion {
    agent: String,
    gone: ModelRef,
    offered: Vec<ModelRef>,
    /// One for each session whose last message is unanswered.
    waiting: Vec<Caller>,
    asked: UnixMs,
}

impl Record for ModelQuestion {
    const KIND: Kind = Kind::ModelQuestion;
}

#[derive(Debug, thiserror::Error)]
pub enum ChoiceError {
    #[error("That question has been answered. /model shows which model I use, and the others.")]
    Closed,
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What the provider of `current` lists, and then what the settings have from others.
pub async fn others(agent: &Agent, current: &ModelRef) -> Vec<Alternative> {
    let listed = tokio::time::timeout(LIST_PATIENCE, agent.models.alternatives(current)).await;
    let (mut all, settings) = (listed.ok().and_then(Result::ok).unwrap_or_default(), agent.settings.get());
    let is_listed = !all.is_empty();
    for model in known(&settings).into_iter().chain(defaults_with_keys(&settings)) {
        let is_new = model != *current && all.iter().all(|one| one.model != model);
        if is_new && !(is_listed && model.provider == current.provider) {
            all.push(Alternative { model, is_dearer: false });
        }
    }
    all.truncate(MOST_BUTTONS);
    all
}

fn defaults_with_keys(settings: &Settings) -> impl Iterator<Item = ModelRef> {
    let has_key = |row: &&BuiltIn| settings.providers.get(row.name).is_some_and(|it| !it.api_keys.is_empty());
    BuiltIn::taking_keys().filter(has_key).filter_map(|row| row.default_model(ModelKind::Chat))
}

/// A model that is gone and those that could replace it, ready to be put to the owners.
pub struct Offer {
    caller: Caller,
    gone: ModelRef,
    others: Vec<Alternative>,
}

impl Offer {
    /// `None` if there is no other, or no press could replace `gone`, as when a job names it for itself.
    pub async fn new(state: &State, caller: &Caller, gone: ModelRef) -> Option<Self> {
        let agent = state.agents.of(&caller.session).ok()?;
        let is_chosen = state.db.choice(&caller.session).ok()?.model.as_ref() == Some(&gone);
        if !(is_chosen && caller.session.depth() == 0) && keys_naming(&agent.settings.get(), &gone).is_empty() {
            return None;
        }
        let others = others(&agent, &gone).await;
        (!others.is_empty()).then(|| Self { caller: caller.clone(), gone, others })
    }

    /// For a caller who has no buttons and cannot wait.
    pub fn as_lines(&self) -> String {
        let lines = self.others.iter().map(|one| format!("\n/model {}", one.model));
        format!("\nThese exist. Send one of these lines, and then your message again:{}", lines.collect::<String>())
    }

    /// If the caller `waits`, they are told why, and their message is answered after the press.
    pub fn put(&self, state: &State, tx: &mut Tx, waits: bool) {
        let (Self { caller, gone, others }, now) = (self, UnixMs::now());
        let (key, agent) = (ModelQuestion::key(caller.session.agent(), gone), caller.session.agent().to_owned());
        let mut open = state.db.all::<ModelQuestion>().unwrap_or_default();
        let earlier = open.iter().position(|(other, _)| *other == key).map(|at| open.remove(at).1);
        open.sort_by_key(|(_, question)| std::cmp::Reverse(question.asked));
        open.iter().skip(MOST_QUESTIONS).for_each(|(key, _)| tx.delete::<ModelQuestion>(key));

        let is_due = earlier.as_ref().is_none_or(|earlier| now.apart(earlier.asked) >= QUIET);
        let mut question = earlier.unwrap_or(ModelQuestion {
            agent,
            gone: gone.clone(),
            offered: Vec::new(),
            waiting: Vec::new(),
            asked: now,
        });
        let is_owners_own = waits && caller.rights == Rights::Owner;
        if is_owners_own || is_due {
            (question.offered, question.asked) = (others.iter().map(|one| one.model.clone()).collect(), now);
            let then =
                if is_owners_own { ", and I will answer your message with it" } else { ": I cannot answer without" };
            let words = format!(
                "I cannot find the model {}. It may have been retired. Choose another{then}.",
                model_title(gone, ModelKind::Chat)
            );
            let message = others.iter().fold(ChatMessage::from(words), |message, one| {
                message.button(one.label(gone), format!("/model pick {}", question.code(&one.model)))
            });
            match is_owners_own {
                true => state.outbox.say(tx, &caller.address, message),
                false => state.outbox.tell_owners(tx, message),
            }
        }
        if waits {
            question.waiting.retain(|other| other.session != caller.session);
            question.waiting.insert(0, caller.clone());
            question.waiting.truncate(MOST_WAITING);
        }
        if waits && !is_owners_own {
            let words =
                "The model that I think with is gone. I have asked my owner for another, and will answer you then.";
            state.outbox.say(tx, &caller.address, words);
        }
        tx.put(&key, &question);
    }
}

impl ModelQuestion {
    fn key(agent: &str, gone: &ModelRef) -> Key {
        Key::name(agent).and_name(&gone.to_string())
    }

    /// A model's name can be longer than a button may carry.
    fn code(&self, offered: &ModelRef) -> String {
        format!("{:08x}", text::fingerprint(&format!("{} {} {offered}", self.agent, self.gone)) >> 32)
    }
}

/// What the button for `model` sends under `/model`. While `current` is in question, a press answers that question.
pub fn command_for(state: &State, agent: &str, current: &ModelRef, model: &ModelRef) -> String {
    match state.db.get::<ModelQuestion>(&ModelQuestion::key(agent, current)) {
        Ok(Some(question)) if question.offered.contains(model) => format!("/model pick {}", question.code(model)),
        _ => format!("/model {model}"),
    }
}

/// The keys of one agent's settings that lead to `gone`.
fn keys_naming(settings: &Settings, gone: &ModelRef) -> Vec<String> {
    let own = match settings.agent_id.as_str() {
        MAIN_AGENT => "agent.model".to_owned(),
        id => format!("agents.{id}.model"),
    };
    let places = [
        (own, &settings.agent.model),
        ("heartbeat.model".to_owned(), &settings.heartbeat.model),
        ("subagents.model".to_owned(), &settings.subagents.model),
    ];
    let is_gone = |named: &Option<ModelRef>| named.as_ref().is_some_and(|it| model::in_place_of(settings, it) == *gone);
    places.into_iter().filter(|(_, named)| is_gone(named)).map(|(key, _)| key).collect()
}

/// Puts the model behind a button wherever the gone one was named, and has what waited answered.
pub fn pick(state: &State, tx: &mut Tx, code: &str, by: Author) -> Result<ModelRef, ChoiceError> {
    let chosen = |(key, question): (Key, ModelQuestion)| {
        let model = question.offered.iter().find(|model| question.code(model) == code)?.clone();
        Some((key, question, model))
    };
    let (key, question, model) = state.db.all()?.into_iter().find_map(chosen).ok_or(ChoiceError::Closed)?;
    let old = state.settings();
    let keys = keys_naming(&old.of_agent(&question.agent), &question.gone);
    let mut choices = state.db.all::<Choice>()?;
    choices.retain(|(_, choice)| choice.model.as_ref() == Some(&question.gone));
    if keys.is_empty() && choices.is_empty() && question.waiting.is_empty() {
        return Err(ChoiceError::Closed);
    } else if !keys.is_empty() {
        let revisions = keys.iter().filter_map(|key| Revision::of_text(Verb::Set, key, &model.to_string()).ok());
        state.editor.put_in_force(revisions.fold(Overlay::of(&old), |overlay, it| overlay.revised(&old, &it)), by)?;
    }
    for (session, choice) in choices {
        tx.put(&session, &Choice { model: Some(model.clone()), ..choice });
    }
    question.waiting.iter().try_for_each(|caller| go_on(state, tx, caller))?;
    tx.delete::<ModelQuestion>(&key);
    Ok(model)
}

/// Takes a session off the list of those that wait for a press, and returns its caller if it was there.
pub fn stop_waiting(state: &State, tx: &mut Tx, session: &SessionKey) -> Result<Option<Caller>, StoreError> {
    let mut waiter = None;
    for (key, mut question) in state.db.all::<ModelQuestion>()? {
        if let Some(at) = question.waiting.iter().position(|caller| caller.session == *session) {
            waiter = Some(question.waiting.remove(at));
            tx.put(&key, &question);
        }
    }
    Ok(waiter)
}

/// After a change of the settings: has those answered who now have another model.
pub fn follow_settings(state: &State) -> Result<(), StoreError> {
    for (key, mut question) in state.db.all::<ModelQuestion>()? {
        let model_of = |caller: &Caller| {
            state.agents.of(&caller.session).ok()?.model_for(&state.db.choice(&caller.session).ok()?, caller)
        };
        let has_another = |caller: &mut Caller| model_of(caller).is_some_and(|model| model != question.gone);
        let freed: Vec<_> = question.waiting.extract_if(.., has_another).collect();
        if !freed.is_empty() {
            let mut tx = state.db.begin();
            freed.iter().try_for_each(|caller| go_on(state, &mut tx, caller))?;
            tx.put(&key, &question);
            tx.commit().ok();
        }
    }
    Ok(())
}

/// The conversation has the message already. It may have been answered or reset since.
pub fn go_on(state: &State, tx: &mut Tx, caller: &Caller) -> Result<(), StoreError> {
    let conversation = state.db.conversation(&caller.session)?;
    if conversation.messages().last().is_some_and(|last| !matches!(last, Message::Assistant(_))) {
        // A full lane has turns to come, and they see the message too.
        state.inbox.submit(tx, caller, Input::Notice(GO_ON.to_owned())).ok();
    }
    Ok(())
}

/// Tells the owners of each model that has taken over from a default, once.
pub fn report_takeovers(state: &State) {
    model::report_takeovers(&state.settings(), |takeover| {
        let mut tx = state.db.begin();
        state.outbox.say_to_all(&mut tx, &state.outbox.audience(None), takeover.to_string());
        tx.commit().is_ok()
    });
}
