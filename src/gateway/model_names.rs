//! The names by which people and models choose a model: an alias, a number in the list, a provider, or `provider/model`.

use crate::config::{BUILT_IN, BuiltIn, DEFAULT_MODEL, ModelKind, Settings};
use crate::model::in_place_of;
use crate::types::{ModelRef, text};

const NAME_BYTES: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum ModelNameError {
    #[error("I know no model \"{0}\". /model shows those that I have.")]
    Unknown(String),
    #[error("I know no provider called {0}. /model shows the models that I have.")]
    NoProvider(String),
    #[error("I have no key for {0}, so nothing is changed. To give me one, send /secret {0} and the key.")]
    NoKey(String),
    #[error("`model` must be one of {}.", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))]
    NotListed(Vec<ModelRef>),
}

pub fn aliases(settings: &Settings) -> Vec<(&str, ModelRef)> {
    let mut aliases: Vec<_> =
        settings.agent.aliases.iter().map(|(name, model)| (name.as_str(), model.clone())).collect();
    let has_key = |model: &ModelRef| settings.providers.get(&model.provider).is_some_and(|it| !it.api_keys.is_empty());
    for (name, model) in
        BUILT_IN.iter().flat_map(|row| row.aliases.iter().map(|(alias, name)| (*alias, row.model(name))))
    {
        if has_key(&model) && aliases.iter().all(|(taken, _)| *taken != name) {
            aliases.push((name, model));
        }
    }
    aliases
}

/// Every model that has been named, once each, in the order in which `/model` numbers them.
pub fn known(settings: &Settings) -> Vec<ModelRef> {
    let named = settings.agent.model.iter().chain(&settings.agent.fallbacks).map(|model| in_place_of(settings, model));
    let mut models = Vec::new();
    for model in named.chain(aliases(settings).into_iter().map(|(_, model)| model)) {
        if !models.contains(&model) {
            models.push(model);
        }
    }
    models
}

/// For a model's choice, which unlike an owner's is limited to those that the settings name.
pub fn resolve_known(settings: &Settings, word: &str) -> Result<ModelRef, ModelNameError> {
    let known = known(settings);
    resolve(settings, word).ok().filter(|model| known.contains(model)).ok_or(ModelNameError::NotListed(known))
}

pub fn resolve(settings: &Settings, word: &str) -> Result<ModelRef, ModelNameError> {
    let alias = aliases(settings).into_iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, model)| model);
    let listed = || {
        let mut known = (1..).zip(known(settings));
        known.find(|(number, model)| word.parse() == Ok(*number) || model.name == word).map(|(_, model)| model)
    };
    let written = || ModelRef::parse(word).filter(|_| word.len() <= NAME_BYTES && !word.contains(char::is_whitespace));
    let provider = word.strip_suffix(DEFAULT_MODEL).and_then(|rest| rest.strip_suffix('/')).unwrap_or(word);
    let default =
        || Some(in_place_of(settings, &BuiltIn::named(&provider.to_lowercase())?.default_model(ModelKind::Chat)?));
    let Some(model) = alias.or_else(listed).or_else(default).or_else(written) else {
        return Err(ModelNameError::Unknown(text::line(word, 64)));
    };
    match settings.providers.get(&model.provider) {
        None => Err(ModelNameError::NoProvider(model.provider)),
        Some(it) if it.key_variable.is_some() && it.api_keys.is_empty() => Err(ModelNameError::NoKey(model.provider)),
        Some(_) => Ok(model),
    }
}
