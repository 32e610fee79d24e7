//! Providers, their keys, and each agent's models.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::config::{entries, is_variable, items, leftovers, take, word};
use super::draft::Draft;
use super::{Home, ImportError, read_json, rows};
use crate::config::{BUILT_IN, key};
use crate::types::MAIN_AGENT;

/// By provider.
type Keys = BTreeMap<String, Vec<Value>>;

pub fn translate(home: &mut Home, draft: &mut Draft) -> Result<(), ImportError> {
    let mut keys = stored_keys(home, draft)?;
    home.config.take("models.mode");
    for (name, mut provider) in entries(home.config.take("models.providers")) {
        let name = provider_name(&name);
        let given = word(&take(&mut provider, "apiKey"));
        let given = given.and_then(|text| if is_variable(&text) { home.config.variable(&text) } else { Some(text) });
        add_key(&mut keys, &name, given);
        if !describe(&name, provider, draft) {
            // Or it would go to the built-in address, which its owner had replaced.
            keys.remove(&name);
        }
    }
    for (name, mut keys) in keys {
        let value = if keys.len() == 1 { keys.swap_remove(0) } else { keys.into() };
        draft.set(&format!("providers.{}.api_key", key(&name)), value);
    }

    let mut aliases = BTreeMap::new();
    let known = home.config.json.pointer_mut("/agents/defaults/models").and_then(Value::as_object_mut);
    for (model, about) in known.into_iter().flatten() {
        aliases.extend(word(&take(about, "alias")).map(|alias| (alias, model_name(model))));
    }
    for (alias, model) in &aliases {
        draft.set(&format!("agent.aliases.{}", key(alias)), json!(model));
    }
    let resolve = |name: &Value| json!(word(name).map(|name| aliases.get(&name).cloned().unwrap_or(model_name(&name))));
    let primary = |choice: &Value| resolve(choice.get("primary").unwrap_or(choice));
    let usual = home.config.take("agents.defaults.model");
    for agent in &mut home.agents {
        let table = if agent.ours == MAIN_AGENT { "agent".to_owned() } else { format!("agents.{}", agent.ours) };
        if agent.ours != MAIN_AGENT {
            draft.set(&table, json!({}));
        }
        let own = take(&mut agent.settings, "model");
        let choice = if own.is_null() { &usual } else { &own };
        draft.set(&format!("{table}.model"), primary(choice));
        draft.list(&format!("{table}.fallbacks"), items(choice["fallbacks"].clone()).iter().map(resolve).collect());
    }
    for (theirs, ours) in [
        ("imageModel", "media.image_model"),
        ("imageGenerationModel", "media.image_generation_model"),
        ("heartbeat.model", "heartbeat.model"),
    ] {
        draft.set(ours, primary(&home.config.take(&format!("agents.defaults.{theirs}"))));
    }
    Ok(())
}

/// Says whether peaclaw can speak to it.
fn describe(name: &str, mut provider: Value, draft: &mut Draft) -> bool {
    let table = format!("providers.{}", key(name));
    let mut url = word(&take(&mut provider, "baseUrl"));
    let api = match word(&take(&mut provider, "api")).as_deref() {
        None => None,
        Some("anthropic-messages") => Some("anthropic"),
        Some("openai-completions") => Some("openai"),
        Some("openai-responses") => Some("openai-responses"),
        Some("ollama") => {
            url = url.map(|url| format!("{}/v1", url.trim_end_matches('/').trim_end_matches("/v1")));
            Some("openai")
        }
        Some("google-generative-ai") if url.iter().all(|url| url.contains(".googleapis.com")) => return true,
        Some(other) => {
            draft.report.leave(format!("The provider {name}: peaclaw does not speak {other}."));
            return false;
        }
    };
    draft.set_all(&[(format!("{table}.base_url"), json!(url)), (format!("{table}.api"), json!(api))]);
    if url.is_some() && !draft.has(&format!("{table}.base_url")) {
        return false;
    }
    let models = items(take(&mut provider, "models"));
    let window = models.iter().filter_map(|model| model["contextWindow"].as_u64()).min();
    draft.set(&format!("{table}.context_tokens"), json!(window));
    for model in models.iter().filter(|model| model["cost"]["output"].as_f64().is_some_and(|cost| cost > 0.0)) {
        let prices = format!("{table}.prices.{}", key(model["id"].as_str().unwrap_or_default()));
        let rates =
            [("input", "input"), ("output", "output"), ("cacheRead", "cache_read"), ("cacheWrite", "cache_write")];
        draft.set_all(&rates.map(|(theirs, ours)| (format!("{prices}.{ours}"), model["cost"][theirs].clone())));
    }
    leftovers(&format!("models.providers.{name}"), &provider, 1, draft.report);
    true
}

fn stored_keys(home: &mut Home, draft: &mut Draft) -> Result<Keys, ImportError> {
    let shared = "SELECT json(value_json) FROM config_machine_state WHERE state_key = 'authProfiles.store'";
    let (mut stores, mut keys) = (rows::<Value>(&home.database, shared)?, Keys::new());
    for agent in &home.agents {
        stores.extend(rows::<Value>(&agent.database, "SELECT json(store_json) FROM auth_profile_store")?);
        stores.push(read_json(&home.folder.join("agents").join(&agent.theirs).join("agent/auth-profiles.json"))?);
    }
    home.config.take("auth.profiles");
    for (id, mut profile) in stores.iter_mut().flat_map(|store| entries(take(store, "profiles"))) {
        if profile["type"] != "api_key" {
            draft.report.leave(format!("The login {id}: peaclaw takes API keys, and no subscription."));
            continue;
        }
        let mut reference = take(&mut profile, "keyRef");
        home.config.resolve(&mut reference, &|_| None, draft.report);
        let provider = provider_name(profile["provider"].as_str().unwrap_or_default());
        add_key(&mut keys, &provider, word(&reference).or_else(|| word(&profile["key"])));
    }
    for (variable, value) in &home.config.variables {
        let provider = variable.strip_suffix("_API_KEY").map(provider_name);
        if let Some(provider) = provider.filter(|name| BUILT_IN.iter().any(|built_in| built_in.name == name)) {
            add_key(&mut keys, &provider, Some(value.clone()).filter(|value| !value.is_empty()));
        }
    }
    Ok(keys)
}

fn add_key(keys: &mut Keys, provider: &str, key: Option<String>) {
    if let Some(key) = key.map(Value::from) {
        let known = keys.entry(provider.to_owned()).or_default();
        known.extend((!known.contains(&key)).then_some(key));
    }
}

fn provider_name(theirs: &str) -> String {
    if theirs.eq_ignore_ascii_case("google") { "gemini".to_owned() } else { theirs.to_lowercase() }
}

pub fn model_name(theirs: &str) -> String {
    // `@provider:name` pins a credential.
    let model = theirs.rsplit_once('@').filter(|(_, pin)| pin.contains(':')).map_or(theirs, |(model, _)| model);
    model.split_once('/').map_or(model.to_owned(), |(provider, name)| format!("{}/{name}", provider_name(provider)))
}
