//! The commands about what the model sees, and which model that is: `/compact`, `/context`, `/model` and `/think`.

use std::fmt::Write;

use super::Gateway;
use super::commands::{Invocation, Reply};
use super::inbox::Input;
use crate::agent::{Choice, Conversation};
use crate::config::Settings;
use crate::model::Think;
use crate::store::Key;
use crate::types::{Caller, ModelRef, redact, text};

/// They apply where the provider has a key, and `[agent.aliases]` does not take the name.
const STOCK_ALIASES: [(&str, &str); 5] = [
    ("opus", "anthropic/claude-opus-4-6"),
    ("sonnet", "anthropic/claude-sonnet-4-6"),
    ("haiku", "anthropic/claude-haiku-4-5"),
    ("gpt", "openai/gpt-5.1"),
    ("gpt-mini", "openai/gpt-5-mini"),
];
const NAME_BYTES: usize = 200;
const LEVELS: &str = "/think takes off, minimal, low, medium, high, xhigh, adaptive or default.";

pub fn compact(Invocation { gateway, caller, arguments, change }: Invocation) -> Reply {
    Ok(gateway.enqueue(caller, Input::Compact(redact::scrub_known(arguments)), change).unwrap_or_default())
}

pub fn context(Invocation { gateway, caller, .. }: Invocation) -> Reply {
    gateway.agents.of(&caller.session)?.explain(Conversation::load(&gateway.store, &caller.session)?, caller)
}

pub fn think(Invocation { gateway, caller, arguments, change }: Invocation) -> Reply {
    let choice = Choice::load(&gateway.store, &caller.session)?;
    if arguments.is_empty() {
        return Ok(format!("Thinking: {}. {LEVELS}", choice.think));
    }
    let think = Think::parse(arguments).ok_or(LEVELS)?;
    change.batch.put(&Key::name(caller.session.as_str()), &Choice { think, ..choice });
    Ok(format!("Thinking in this conversation: {think}."))
}

pub fn model(Invocation { gateway, caller, arguments, change }: Invocation) -> Reply {
    let agent = gateway.agents.of(&caller.session)?;
    let (settings, choice) = (agent.settings.get(), Choice::load(&gateway.store, &caller.session)?);
    let model = match arguments.to_lowercase().as_str() {
        "" | "list" | "status" => return Ok(list(&settings, agent.model_for(&choice, caller))),
        "default" | "reset" => None,
        _ => Some(resolve(&settings, arguments)?),
    };
    let reply = match &model {
        Some(model) => format!("This conversation now uses {model}. /model default goes back."),
        None => "This conversation now uses the model in the settings.".to_owned(),
    };
    change.batch.put(&Key::name(caller.session.as_str()), &Choice { model, ..choice });
    Ok(reply)
}

/// The line that `/status` gains where `/model` was used.
pub fn choice_here(gateway: &Gateway, caller: &Caller) -> String {
    let choice = Choice::load(&gateway.store, &caller.session).unwrap_or_default();
    let model = choice.model.as_ref().and_then(|_| gateway.agents.of(&caller.session).ok()?.model_for(&choice, caller));
    model.map(|model| format!("\nThis conversation uses {model}")).unwrap_or_default()
}

fn aliases(settings: &Settings) -> Vec<(&str, ModelRef)> {
    let mut aliases: Vec<_> =
        settings.agent.aliases.iter().map(|(name, model)| (name.as_str(), model.clone())).collect();
    let has_key = |model: &ModelRef| settings.providers.get(&model.provider).is_some_and(|it| !it.api_keys.is_empty());
    for (name, model) in STOCK_ALIASES {
        let free = aliases.iter().all(|(taken, _)| *taken != name);
        aliases.extend(ModelRef::parse(model).filter(|model| free && has_key(model)).map(|model| (name, model)));
    }
    aliases
}

/// Every model that has been named, once each, in the order in which `/model` numbers them.
pub fn known(settings: &Settings) -> Vec<ModelRef> {
    let named = settings.agent.model.iter().chain(&settings.agent.fallbacks).cloned();
    let mut models = Vec::new();
    for model in named.chain(aliases(settings).into_iter().map(|(_, model)| model)) {
        if !models.contains(&model) {
            models.push(model);
        }
    }
    models
}

fn list(settings: &Settings, current: Option<ModelRef>) -> String {
    let mut text = format!("Model: {}\n", current.map_or("none".to_owned(), |model| model.to_string()));
    let aliases = aliases(settings);
    for (number, model) in (1..).zip(known(settings)) {
        let _ = write!(text, "\n{number}. {model}");
        for (name, _) in aliases.iter().filter(|(_, aliased)| *aliased == model) {
            let _ = write!(text, " ({name})");
        }
    }
    text + "\n\n/model takes a number, an alias, any provider/model, or default."
}

/// For a model's choice, which unlike an owner's is limited to those that the settings name.
pub fn resolve_known(settings: &Settings, word: &str) -> Result<ModelRef, String> {
    let known = known(settings);
    resolve(settings, word).ok().filter(|model| known.contains(model)).ok_or_else(|| {
        let names: Vec<_> = known.iter().map(ToString::to_string).collect();
        format!("`model` must be one of {}.", names.join(", "))
    })
}

pub fn resolve(settings: &Settings, word: &str) -> Result<ModelRef, String> {
    let alias = aliases(settings).into_iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, model)| model);
    let listed = || {
        let mut known = (1..).zip(known(settings));
        known.find(|(number, model)| word.parse() == Ok(*number) || model.name == word).map(|(_, model)| model)
    };
    let written = || ModelRef::parse(word).filter(|_| word.len() <= NAME_BYTES && !word.contains(char::is_whitespace));
    let Some(model) = alias.or_else(listed).or_else(written) else {
        return Err(format!("I know no model \"{}\". Write provider/model, or see /model.", text::line(word, 64)));
    };
    if !settings.providers.contains_key(&model.provider) {
        return Err(format!("The settings have no [providers.{}].", model.provider));
    }
    Ok(model)
}
