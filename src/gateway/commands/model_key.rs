//! A key for models. It goes to the provider that its form names, or that an owner does, and is tried before it is kept.

use std::error::Error;

use super::{Invocation, Outcome, sign_in};
use crate::config::{Api, BuiltIn, ChangeError, DEFAULT_MODEL, Live, ModelKind, Overlay, PASTED_KEY, Revision};
use crate::config::{Secret, Settings, Verb};
use crate::gateway::db::Tx;
use crate::gateway::message::ChatMessage;
use crate::gateway::settings::{Author, SettingsError};
use crate::gateway::setup;
use crate::gateway::state::State;
use crate::gateway::turn::BudgetMeter;
use crate::model::{KeyTrial, Models};
use crate::types::text::{self, first_word};
use crate::types::transcript::{ChatEvent, Item};
use crate::types::{Caller, Rights};

const NOBODY: &str = "none";
const AGAIN: &str = "again";
/// A secret that is being tried is not stored, so after a power cut this is all that is left of it.
pub const IF_NO_NEWS: &str = "If you have heard nothing in five minutes, please send it once more.";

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
        return take_workspace_id(call);
    }
    let (old, key) = (call.state.settings(), &Secret::new(BuiltIn::key_in(call.arguments).unwrap_or(call.arguments)));
    // With words around it, it may be for something else, and must not displace a key that works.
    let has_room = |row: &&BuiltIn| old.providers.get(row.name).is_some_and(|it| it.api_keys.is_empty());
    if let Some(row) = BuiltIn::of_key(key.expose()).filter(|row| key.expose() == call.arguments || has_room(row)) {
        return assign(call, row, key.clone());
    }
    // Sending it again is the way back from a wrong press.
    let overlay = Overlay::of(&old).with_secret(&old, PASTED_KEY, key)?.with_only_holder(PASTED_KEY);
    let new = call.state.editor.put_in_force(overlay, call.author())?;
    let is_held = new.unassigned_key.as_ref() != Some(key);
    Ok(question(&new).filter(|_| !is_held).unwrap_or("I have that key already.".into()).into())
}

/// The provider whose key a secret of this name is: by its own name, its dotted key or its usual variable.
pub fn provider_of(settings: &Settings, name: &str) -> Option<String> {
    let own = name.strip_prefix("providers.").and_then(|rest| rest.strip_suffix(".api_key")).unwrap_or(name);
    let mut providers = settings.providers.iter().filter(|(_, provider)| !provider.is_plan);
    let found = providers.find(|(known, it)| known.eq_ignore_ascii_case(own) || it.key_variable == Some(name));
    found.map(|(known, _)| known.clone())
}

/// `/secret NAME KEY`, where `provider_of` knows the name.
pub fn take_named(call: Invocation, name: &str, provider: String, key: Secret) -> Outcome {
    let is_variable = !name.contains('.') && !name.eq_ignore_ascii_case(&provider);
    let (name, whose) = (name.to_owned(), provider.clone());
    let overlay = move |old: &Settings| match is_variable {
        true => Overlay::of(old).with_secret(old, &name, &key),
        false => with_key(old, &whose, &key),
    };
    try_and_keep(call, NewKey { provider, overlay: Some(Box::new(overlay)) })
}

fn take_workspace_id(call: Invocation) -> Outcome {
    let settings = call.state.settings();
    let is_anthropic = |name: &&str| settings.providers.get(*name).is_some_and(|it| it.api == Api::Anthropic);
    let provider = settings.agent.model.as_ref().map(|model| model.provider.as_str()).filter(is_anthropic);
    let provider = provider.unwrap_or("anthropic").to_owned();
    let key = format!("providers.{provider}.headers.anthropic-workspace-id");
    let revision = Revision::of_text(Verb::Set, &key, call.arguments)?;
    let overlay: OverlayWithKey = Box::new(move |old| Ok(Overlay::of(old).revised(old, &revision)));
    try_and_keep(call, NewKey { provider, overlay: Some(overlay) })
}

/// A press of one of the buttons of `question`, or of the one that has a kept key tried again.
pub fn answer(call: Invocation, arguments: &str) -> Outcome {
    let (old, (given_code, name)) = (call.state.settings(), first_word(arguments));
    if given_code == AGAIN {
        let provider = old.providers.get(name).filter(|it| !it.api_keys.is_empty());
        provider.ok_or("I no longer have that key. To give me one, send /secret and the key.")?;
        return try_and_keep(call, NewKey { provider: name.to_owned(), overlay: None });
    }
    let key = old.unassigned_key.as_ref().filter(|key| code(key) == given_code);
    let key = key.ok_or("That key no longer waits for an answer. To give me one, send /secret and the key.")?;
    if name != NOBODY {
        let row = BuiltIn::taking_keys().find(|row| row.name == name).ok_or("I know no such provider.")?;
        return assign(call, row, key.clone());
    }
    let overlay = Overlay::of(&old);
    let is_pasted = overlay.secret_names().any(|name| name == PASTED_KEY);
    let overlay = match is_pasted {
        true => overlay.without_secret(PASTED_KEY),
        false => overlay.revised(&old, &Revision::typed(Verb::Unset, "model_key", "")?),
    };
    call.state.editor.put_in_force(overlay, call.author())?;
    let words = "I will not use that key. For Azure or another server I need its address too. Details shows how.";
    let lines = "/config set providers.NAME.base_url ADDRESS\n/secret NAME KEY";
    Ok(ChatMessage::from(words).details(lines).into())
}

/// Gives a provider a key. The model stays, even if nobody chose it and this provider would come first.
pub fn with_key(old: &Settings, provider: &str, key: &Secret) -> Result<Overlay, ChangeError> {
    let was_waiting = old.unassigned_key.as_ref() == Some(key);
    let overlay = if was_waiting { Overlay::of(old).without_secret(PASTED_KEY) } else { Overlay::of(old) };
    let dotted = format!("providers.{}.api_key", crate::config::key(provider));
    let keyed = |overlay: Overlay| overlay.with_secret(old, &dotted, key);
    match &old.agent.model {
        Some(usual) if keyed(overlay.clone())?.settle(old)?.agent.model.as_ref() != Some(usual) => {
            let pin = Revision::of_text(Verb::Set, "agent.model", &format!("{}/{DEFAULT_MODEL}", usual.provider))?;
            keyed(overlay.revised(old, &pin))
        }
        _ => keyed(overlay),
    }
}

fn assign(call: Invocation, row: &BuiltIn, key: Secret) -> Outcome {
    let (old, BuiltIn { name, title, .. }) = (call.state.settings(), row);
    if let Some(url) = old.providers.get(*name).map(|it| &it.base_url).filter(|url| !row.is_at(url)) {
        return Err(format!(
            "I have not used that key: my settings would send it to {url}, which is not {title}. \
             If that is where it belongs, send /secret {name} and the key."
        )
        .into());
    }
    take_named(call, name, (*name).to_owned(), key)
}

/// It is asked again after the trial, since the settings can change meanwhile.
type OverlayWithKey = Box<dyn Fn(&Settings) -> Result<Overlay, ChangeError>>;

struct NewKey {
    provider: String,
    /// `None` if the key is in the settings already.
    overlay: Option<OverlayWithKey>,
}

/// Tries the key under settings of its own, so that a wrong one never displaces one that works.
fn try_and_keep(mut call: Invocation, new: NewKey) -> Outcome {
    let (old, caller, by) = (call.state.settings(), call.caller.clone(), call.author());
    let overlay = new.overlay.as_ref().map_or_else(|| Ok(Overlay::of(&old)), |with_key| with_key(&old));
    let candidate = overlay.and_then(|it| it.settle(&old)).map_err(SettingsError::Invalid)?;
    // Not one of our own aliases, which may be the provider's dearest model and one that nobody asked for.
    let agent = &candidate.agent;
    let mut named = agent.model.iter().chain(&agent.fallbacks).chain(agent.aliases.iter().map(|(_, model)| model));
    let named = named.find(|model| model.provider == new.provider).cloned();
    let model = named.or_else(|| BuiltIn::named(&new.provider)?.default_model(ModelKind::Chat));
    // A terminal's user is gone before any later answer.
    let Some(model) = model.filter(|_| !caller.address.channel.is_console()) else {
        return Ok(new.keep(call.state, call.tx, &caller, by, None)?.into());
    };
    let trying = format!("I am checking your {} key, and will tell you whether it works. {IF_NO_NEWS}", new.title());
    call.answer_later(async move |state, at| {
        let models = Models::new(Live::new(candidate), state.client.clone());
        let trial = models.try_key(&model, &BudgetMeter::of_terminal(state)).await;
        let mut tx = state.db.begin();
        let outcome = new.keep(state, &mut tx, &caller, Author { at, message: None }, Some(trial))?;
        tx.commit_or_defer();
        Ok(outcome)
    });
    Ok(trying.into())
}

impl NewKey {
    fn title(&self) -> &str {
        BuiltIn::named(&self.provider).map_or(&self.provider, |row| row.title)
    }

    fn hindered(&self, old: &Settings, new: &Settings, why: &str) -> ChatMessage {
        let words = format!(
            "I have kept your {} key, but cannot use it yet. {why}\n\nYou need not send it again. Press Check again \
             later, and if it works then, I will finish what you wanted it for.",
            self.title()
        );
        let message = ChatMessage::from(words).button("Check again", format!("/model key {AGAIN} {}", self.provider));
        match old.providers == new.providers {
            true => message,
            false => message.button("Take the key back", format!("/config undo {}", Overlay::of(new).mark())),
        }
    }

    fn keep(
        &self,
        state: &State,
        tx: &mut Tx,
        caller: &Caller,
        by: Author,
        trial: Option<KeyTrial>,
    ) -> Result<ChatMessage, Box<dyn Error>> {
        let (old, title) = (state.settings(), self.title());
        if let Some(KeyTrial::Refused(why)) = &trial {
            let fate = if self.overlay.is_some() { "I have not kept it" } else { "I cannot use it" };
            let words = format!("{title} does not accept that key, so {fate}.");
            let again = format!("Copy it again, all of it, and send /secret {} and the key.", self.provider);
            let message = ChatMessage::from(words).and(question(&old).unwrap_or(again.into()));
            setup::tell_model(tx, &caller.session, &message);
            return Ok(message.details(why));
        }
        if let Some(with_key) = &self.overlay {
            state.editor.put_in_force(with_key(&old)?, by)?;
        }
        let news = match trial {
            Some(KeyTrial::Hindered { why, exact }) => {
                let message = self.hindered(&old, &state.settings(), &why);
                let note = format!(
                    "The owner gave a key, and its check failed. Nothing that waited for it was done. Say so before \
                     you set up anything that needs it. If they give up on it, tell them that it stays stored. They \
                     were told: {}",
                    message.with_labels()
                );
                tx.record(&caller.session, ChatEvent::ForModel(note));
                return Ok(message.details(&exact));
            }
            Some(_) => format!("I have kept your {title} key, and it works."),
            None => format!("I have kept your {title} key."),
        };
        setup::tell_model(tx, &caller.session, &news.as_str().into());
        let has_failed =
            matches!(state.db.last_of_a_turn(&caller.session), Ok(Some(Item::Event(ChatEvent::Failed(_)))));
        let was_its_model = old.agent.model.as_ref().is_some_and(|model| model.provider == self.provider);
        if has_failed && was_its_model && caller.address.channel.is_chat() && !state.inbox.is_busy(&caller.session) {
            state.inbox.submit(
                tx,
                caller,
                setup::go_on("The model's key works now, and the last message has no answer."),
            )?;
        }
        setup::put_to_use(state, tx, &self.provider, by.at, news)
    }
}
