//! Asking a provider which models it has.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::call::{Endpoint, JSON};
use super::failure::{Class, Failure};
use crate::config::{Api, Provider, Secret, azure_base};
use crate::host::task;
use crate::net::{self, Body, Cancel, Method};

const PATIENCE: Duration = Duration::from_secs(15);
const LARGEST_LIST: usize = 4 * 1024 * 1024;
pub(super) const LONGEST_NAME: usize = 200;

/// A model, with whatever its server says of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listed {
    pub name: String,
    pub(super) window: Option<u32>,
    /// US dollars for a million tokens in and a million out.
    pub(super) price: Option<f64>,
    pub(super) lacks_tools: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("it lists no models; check base_url")]
    NoList,
    #[error("{detail}")]
    Failed { class: Class, detail: String },
}

impl From<Failure> for ListError {
    fn from(Failure { class, detail, .. }: Failure) -> Self {
        if class == Class::NotFound { Self::NoList } else { Self::Failed { class, detail } }
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    /// A ChatGPT plan's name for `data`.
    #[serde(borrow)]
    models: Option<Vec<&'a RawValue>>,
    /// Null on an Ollama with no models.
    #[serde(borrow)]
    data: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    context_length: Option<u32>,
    context_window: Option<u32>,
    max_context_length: Option<u32>,
    max_input_tokens: Option<u32>,
    max_model_len: Option<u32>,
    pricing: Option<Pricing>,
    supported_parameters: Option<Vec<String>>,
}

/// OpenRouter's is for one token, and Together's for a million.
#[derive(Deserialize)]
struct Pricing {
    prompt: Option<String>,
    completion: Option<String>,
    input: Option<f64>,
    output: Option<f64>,
}

impl Listed {
    fn read(entry: &RawValue) -> Option<Self> {
        #[derive(Deserialize)]
        struct Named {
            id: Option<String>,
            slug: Option<Box<RawValue>>,
            visibility: Option<Box<RawValue>>,
        }
        let Named { id, slug, visibility } = serde_json::from_str(entry.get()).ok()?;
        // A ChatGPT plan has slugs, some of them not meant to be chosen.
        let slug = slug.filter(|_| visibility.is_some_and(|it| it.get() == r#""list""#));
        let id = id.or_else(|| serde_json::from_str(slug?.get()).ok())?;
        // Gemini lists `models/NAME`.
        let name = id.trim_start_matches("models/").to_owned();
        if !(1..=LONGEST_NAME).contains(&name.len()) || name.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return None;
        }
        // Facts in a form that we do not know must not cost us the name.
        let facts: Facts = serde_json::from_str(entry.get()).unwrap_or_default();
        let windows = [facts.context_length, facts.context_window, facts.max_context_length, facts.max_input_tokens];
        let price = facts.pricing.and_then(|pricing| {
            let per_million = |rate: Option<String>| Some(rate?.parse::<f64>().ok()? * 1e6);
            Some(pricing.input.or(per_million(pricing.prompt))? + pricing.output.or(per_million(pricing.completion))?)
        });
        Some(Self {
            name,
            window: windows.into_iter().chain([facts.max_model_len]).flatten().filter(|window| *window >= 256).min(),
            // A router's price is given as zero or less, since it varies.
            price: price.filter(|price| *price > 0.0),
            lacks_tools: facts.supported_parameters.is_some_and(|all| all.iter().all(|one| one != "tools")),
        })
    }
}

/// It blocks.
pub fn list(client: &net::Client, provider: &Provider, cancel: &Cancel) -> Result<Vec<Listed>, ListError> {
    let key = provider.api_keys.first();
    let endpoint = match (provider.api, azure_base(&provider.base_url)) {
        (Api::Anthropic, _) => Endpoint::new(provider, key.map(Secret::expose), "/v1/models?limit=1000", JSON),
        // Its models are all that could be deployed. Only deployments can be called.
        (_, Some(base)) => {
            let mut azure = Provider { base_url: base.trim_end_matches("/v1").to_owned(), ..provider.clone() };
            azure.headers.extend(key.map(|key| ("api-key".to_owned(), key.clone())));
            Endpoint::new(&azure, None, "/deployments?api-version=2023-03-15-preview", JSON)
        }
        _ => Endpoint::new(provider, key.map(Secret::expose), "/models", JSON),
    };
    let response = endpoint.send(client, Method::Get, &Body::default(), PATIENCE, cancel)?;
    read(&String::from_utf8_lossy(&response.bytes(LARGEST_LIST).map_err(Failure::from)?))
}

/// Dropping the future closes its connection.
pub(super) async fn fetch(client: &net::Client, provider: &Provider) -> Result<Vec<Listed>, ListError> {
    let (client, provider, cancel) = (client.clone(), provider.clone(), Cancel::default());
    let _guard = cancel.on_drop();
    let listed = task::blocking(move || list(&client, &provider, &cancel)).await;
    listed.map_err(|error| Failure::new(Class::Outage, &error.to_string()))?
}

pub(super) fn read(body: &str) -> Result<Vec<Listed>, ListError> {
    // Together's list has no envelope.
    let entries = match body.trim_start().starts_with('[') {
        true => serde_json::from_str(body),
        false => serde_json::from_str(body).map(|page: Page| page.data.or(page.models).unwrap_or_default()),
    };
    Ok(entries.map_err(|_| ListError::NoList)?.into_iter().filter_map(Listed::read).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_servers_list_is_read_with_what_it_says() {
        for (body, window, price) in [
            (r#"{"data":[{"id":"models/m"}]}"#, None, None),
            (r#"{"models":[{"slug":"n","visibility":"hide"},{"slug":"m","visibility":"list"}]}"#, None, None),
            (
                r#"{"data":[{"id":"m","context_length":9000,"pricing":{"prompt":"0.5","completion":"1"}}]}"#,
                Some(9000),
                Some(1.5e6),
            ),
            (r#"{"data":[{"id":"m","pricing":{"prompt":"-1","completion":"-1"}}]}"#, None, None),
            (r#"[{"id":"m","context_length":0,"pricing":{"input":1,"output":2.5}}]"#, None, Some(3.5)),
            (r#"{"data":[{"id":"m","max_input_tokens":200000}]}"#, Some(200_000), None),
            (r#"{"data":[7,{"id":"two\nlines"},{"id":"m","context_window":"large"}]}"#, None, None),
        ] {
            assert_eq!(read(body).unwrap(), [Listed { name: "m".into(), window, price, lacks_tools: false }], "{body}");
        }
        assert_eq!(read(r#"{"data":null}"#).unwrap(), []);
        assert!(matches!(read("<html>"), Err(ListError::NoList)));
    }
}
