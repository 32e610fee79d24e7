//! `[agent]`: which model answers, and its limits.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use super::error::suggest;
use super::reader::{Field, Table, Value, ValueError};
use super::{Api, BUILT_IN, BuiltIn, DEFAULT_MODEL, ModelKind, Provider, Settings};
use crate::types::ModelRef;

#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub model: Option<ModelRef>,
    pub fallbacks: Vec<ModelRef>,
    pub context_tokens: Option<u32>,
    pub max_output_tokens: Option<u32>,
    pub max_rounds: u32,
    pub prompt: Prompt,
    /// Short names for `/model`.
    pub aliases: Vec<(String, ModelRef)>,
}

/// How much of the files and the tools' schemas goes into a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prompt {
    Auto,
    Small,
    Full,
}

impl Field for Prompt {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.choice(&[("auto", Self::Auto), ("small", Self::Small), ("full", Self::Full)])
    }
}

impl Agent {
    pub(super) fn read(table: &mut Table, providers: &BTreeMap<String, Provider>) -> Self {
        let (model, fallbacks) = (table.get("model").or_else(|| first_with_key(providers)), table.list("fallbacks"));
        let chat = |key, model| resolve(table, key, model, ModelKind::Chat, providers);
        let agent = Self {
            model: model.map(|model| chat("model", model)),
            fallbacks: fallbacks.into_iter().map(|model| chat("fallbacks", model)).collect(),
            context_tokens: table.get("context_tokens").map(NonZeroU32::get),
            max_output_tokens: table.get("max_output_tokens").map(NonZeroU32::get),
            max_rounds: table.get("max_rounds").map_or(25, NonZeroU32::get),
            prompt: table.get("prompt").unwrap_or(Prompt::Auto),
            aliases: table.section("aliases", |table| read_aliases(table, providers)),
        };
        if agent.max_output_tokens.zip(agent.context_tokens).is_some_and(|(output, window)| output >= window) {
            table.reject("max_output_tokens", "it must be less than context_tokens, which also holds the question");
        }
        agent
    }
}

fn read_aliases(table: &mut Table, providers: &BTreeMap<String, Provider>) -> Vec<(String, ModelRef)> {
    let names = table.names();
    let alias = |name| Some((str::to_owned(name), read_model(table, name, ModelKind::Chat, providers)?));
    names.into_iter().filter_map(alias).collect()
}

impl Settings {
    /// The model that the providers' keys would give, if none were named.
    pub fn model_of_a_key(&self) -> Option<ModelRef> {
        BuiltIn::named(&first_with_key(&self.providers)?.provider)?.default_model(ModelKind::Chat)
    }
}

/// The default of the first built-in provider that can be called.
fn first_with_key(providers: &BTreeMap<String, Provider>) -> Option<ModelRef> {
    let is_ready = |name| providers.get(name).is_some_and(|it| !it.api_keys.is_empty() && !it.base_url.is_empty());
    BUILT_IN.iter().find(|row| !row.defaults.is_empty() && is_ready(row.name)).map(|row| row.model(DEFAULT_MODEL))
}

pub(super) fn read_model<'a>(
    table: &mut Table<'a>,
    key: &'a str,
    kind: ModelKind,
    providers: &BTreeMap<String, Provider>,
) -> Option<ModelRef> {
    let model = table.get(key)?;
    Some(resolve(table, key, model, kind, providers))
}

/// Checks the model's provider, puts a name in the place of `default`, and notes a model that nobody chose.
pub(super) fn resolve(
    table: &Table,
    key: &str,
    model: ModelRef,
    kind: ModelKind,
    providers: &BTreeMap<String, Provider>,
) -> ModelRef {
    let name = &model.provider;
    match providers.get(name) {
        None => {
            let names: Vec<&str> = providers.keys().map(String::as_str).collect();
            table.reject(key, &format!("there is no [providers.{name}]; {}", suggest(name, &names)));
        }
        Some(provider) if provider.base_url.is_empty() && provider.key_variable.is_some() => {
            table.reject(key, &format!("{name} needs your resource's address, as base_url under [providers.{name}]"));
        }
        Some(provider) if provider.api == Api::Anthropic && kind != ModelKind::Chat => {
            let lack = if kind == ModelKind::Embedding { "has no embeddings" } else { "cannot do that" };
            table.reject(key, &format!(r#"this API {lack}; name a provider with api = "openai""#));
        }
        Some(provider) if provider.is_plan && kind != ModelKind::Chat => {
            table.reject(key, "a ChatGPT plan can only chat; name a provider that has a key");
        }
        Some(Provider { api_keys, key_variable: Some(variable), .. }) if api_keys.is_empty() => {
            table.warn(key, &format!("{name} has no key; set {variable}, or api_key under [providers.{name}]"));
        }
        Some(_) => {}
    }
    let Some(row) = BuiltIn::named(name).filter(|row| !row.defaults.is_empty()) else { return model };
    let default = match row.default_model(kind) {
        _ if row.former_defaults.contains(&model.name.as_str()) => model,
        _ if model.name != DEFAULT_MODEL => return model,
        Some(default) => default,
        None => {
            table.reject(key, &format!("{name} has no default for this; name a model"));
            return model;
        }
    };
    table.file.note_default(&default);
    default
}
