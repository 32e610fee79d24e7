//! `[agent]`: which model answers, and its limits.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use super::error::suggest;
use super::reader::{Field, Table, Value};
use super::{BUILT_IN, Provider};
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
    fn read(value: &Value) -> Result<Self, String> {
        value.choice(&[("auto", Self::Auto), ("small", Self::Small), ("full", Self::Full)])
    }
}

impl Agent {
    pub(super) fn read(table: &mut Table, providers: &BTreeMap<String, Provider>) -> Self {
        let agent = Self {
            model: table.get("model").or_else(|| default_model(providers)),
            fallbacks: table.list("fallbacks"),
            context_tokens: table.get("context_tokens").map(NonZeroU32::get),
            max_output_tokens: table.get("max_output_tokens").map(NonZeroU32::get),
            max_rounds: table.get("max_rounds").map_or(25, NonZeroU32::get),
            prompt: table.get("prompt").unwrap_or(Prompt::Auto),
            aliases: table.section("aliases", |table| read_aliases(table, providers)),
        };
        if let Some(model) = &agent.model {
            check_provider(table, "model", model, providers);
        }
        for model in &agent.fallbacks {
            check_provider(table, "fallbacks", model, providers);
        }
        if agent.max_output_tokens.zip(agent.context_tokens).is_some_and(|(output, window)| output >= window) {
            table.reject("max_output_tokens", "it must be less than context_tokens, which also holds the question");
        }
        agent
    }
}

fn read_aliases(table: &mut Table, providers: &BTreeMap<String, Provider>) -> Vec<(String, ModelRef)> {
    let mut aliases = Vec::new();
    for name in table.names() {
        let Some(model) = table.get(name) else { continue };
        check_provider(table, name, &model, providers);
        aliases.push((name.to_owned(), model));
    }
    aliases
}

/// That of the first built-in provider with a key.
fn default_model(providers: &BTreeMap<String, Provider>) -> Option<ModelRef> {
    let has_key = |name| providers.get(name).is_some_and(|provider| !provider.api_keys.is_empty());
    BUILT_IN.iter().filter(|built_in| has_key(built_in.name)).find_map(|built_in| built_in.default_model())
}

pub(super) fn check_provider(table: &Table, key: &str, model: &ModelRef, providers: &BTreeMap<String, Provider>) {
    let name = &model.provider;
    match providers.get(name) {
        None => {
            let names: Vec<&str> = providers.keys().map(String::as_str).collect();
            table.reject(key, &format!("there is no [providers.{name}]; {}", suggest(name, &names)));
        }
        Some(Provider { api_keys, key_variable: Some(variable), .. }) if api_keys.is_empty() => {
            table.warn(key, &format!("{name} has no key; set {variable}, or api_key under [providers.{name}]"));
        }
        Some(_) => {}
    }
}
