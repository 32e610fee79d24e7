//! `[providers.NAME]`: where models are served, and the well-known ones that need only a key.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use ureq::http::{HeaderName, HeaderValue};

use super::error::near_miss;
use super::fields::Url;
use super::reader::{Field, File, Table, Value};
use super::{Price, Secret, confined, prices};
use crate::types::ModelRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// Chat Completions.
    OpenAi,
    OpenAiResponses,
    Anthropic,
}

impl Field for Api {
    fn read(value: &Value) -> Result<Self, String> {
        // The longer names are OpenClaw's.
        value.choice(&[
            ("openai", Self::OpenAi),
            ("openai-responses", Self::OpenAiResponses),
            ("anthropic", Self::Anthropic),
            ("openai-completions", Self::OpenAi),
            ("anthropic-messages", Self::Anthropic),
        ])
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Provider {
    pub api: Api,
    /// With no trailing slash.
    pub base_url: String,
    pub api_keys: Vec<Secret>,
    /// Sent with every request, in place of any of ours by the same name. The names are in lower case.
    pub headers: Vec<(String, Secret)>,
    /// Where the key usually is, for a provider that needs one.
    pub key_variable: Option<&'static str>,
    pub context_tokens: Option<u32>,
    /// The longest wait for a model to write something.
    pub timeout: Option<Duration>,
    /// By the model's name.
    pub prices: Vec<(String, Price)>,
}

pub struct BuiltIn {
    pub name: &'static str,
    place: Place,
}

enum Place {
    Hosted { url: &'static str, key_variables: &'static [&'static str], model: &'static str },
    Local { host_variable: &'static str, port: u16 },
}

const fn hosted(name: &'static str, url: &'static str, keys: &'static [&'static str], model: &'static str) -> BuiltIn {
    BuiltIn { name, place: Place::Hosted { url, key_variables: keys, model } }
}

/// In order of preference, when several have a key and no model is named.
pub static BUILT_IN: [BuiltIn; 11] = [
    hosted("anthropic", "https://api.anthropic.com", &["ANTHROPIC_API_KEY"], "claude-sonnet-4-6"),
    hosted("openai", "https://api.openai.com/v1", &["OPENAI_API_KEY"], "gpt-5-mini"),
    hosted("openrouter", "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"], "openrouter/auto"),
    hosted(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        "gemini-flash-latest",
    ),
    hosted("deepseek", "https://api.deepseek.com/v1", &["DEEPSEEK_API_KEY"], "deepseek-chat"),
    hosted("groq", "https://api.groq.com/openai/v1", &["GROQ_API_KEY"], "openai/gpt-oss-120b"),
    hosted("mistral", "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"], "mistral-large-latest"),
    hosted("xai", "https://api.x.ai/v1", &["XAI_API_KEY"], "grok-4"),
    hosted("moonshot", "https://api.moonshot.ai/v1", &["MOONSHOT_API_KEY"], "kimi-k2.5"),
    BuiltIn { name: "ollama", place: Place::Local { host_variable: "OLLAMA_HOST", port: 11434 } },
    BuiltIn { name: "llamacpp", place: Place::Local { host_variable: "LLAMACPP_HOST", port: 8080 } },
];

impl BuiltIn {
    /// A local server has none: it serves what its owner loaded.
    pub fn default_model(&self) -> Option<ModelRef> {
        let Place::Hosted { model, .. } = self.place else { return None };
        Some(ModelRef { provider: self.name.into(), name: model.into() })
    }

    fn provider(&self, file: &File) -> Provider {
        let (base_url, key_variables) = match self.place {
            Place::Hosted { url, key_variables, .. } => (url.into(), key_variables),
            Place::Local { host_variable, port } => {
                (local_url((file.variable)(host_variable).as_deref(), port), &[][..])
            }
        };
        Provider {
            api: match self.name {
                "anthropic" => Api::Anthropic,
                "openai" => Api::OpenAiResponses,
                _ => Api::OpenAi,
            },
            base_url,
            api_keys: key_variables.iter().find_map(|name| keys_in(name, file)).unwrap_or_default(),
            headers: Vec::new(),
            key_variable: key_variables.first().copied(),
            context_tokens: None,
            timeout: None,
            prices: Vec::new(),
        }
    }
}

/// From `NAME` and from the list in `NAMES`.
fn keys_in(name: &str, file: &File) -> Option<Vec<Secret>> {
    let lists = [file.secret_variable(name), file.secret_variable(&format!("{name}S"))];
    let mut keys = Vec::new();
    for key in lists.iter().flatten().flat_map(|list| list.split([',', ';', ' ', '\n'])).map(Secret::new) {
        if !key.expose().is_empty() && !keys.contains(&key) {
            keys.push(key);
        }
    }
    (!keys.is_empty()).then_some(keys)
}

/// Takes the forms of `OLLAMA_HOST`: `host`, `:port`, `host:port` or a URL.
fn local_url(address: Option<&str>, port: u16) -> String {
    let address = address.unwrap_or_default().trim().trim_end_matches('/').trim_end_matches("/v1");
    if address.contains("://") {
        return format!("{address}/v1");
    }
    let with_port = address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = with_port.unwrap_or((address, port));
    // The same variable tells the server where to listen.
    let host = if ["", "0.0.0.0", "[::]"].contains(&host) { "127.0.0.1" } else { host };
    format!("http://{host}:{port}/v1")
}

pub(super) fn read(table: &mut Table) -> BTreeMap<String, Provider> {
    let mut providers = BTreeMap::new();
    for built_in in &BUILT_IN {
        providers.insert(built_in.name.to_owned(), built_in.provider(table.file));
    }
    for written in table.names() {
        let name = written.to_lowercase();
        let provider = table.section(written, |table| Provider::read(table, &name, providers.get(&name).cloned()));
        providers.insert(name, provider);
    }
    providers
}

impl Provider {
    fn read(table: &mut Table, name: &str, built_in: Option<Self>) -> Self {
        if built_in.is_none() && table.is_present() && !table.has("base_url") {
            let near = near_miss(name, &BUILT_IN.each_ref().map(|built_in| built_in.name));
            let hint = near.map(|near| format!("; did you mean [providers.{near}]?")).unwrap_or_default();
            table.reject("base_url", &format!("a provider that is not built in needs this key{hint}"));
        }
        let mut provider = built_in.unwrap_or(Self {
            api: Api::OpenAi,
            base_url: String::new(),
            api_keys: Vec::new(),
            headers: Vec::new(),
            key_variable: None,
            context_tokens: None,
            timeout: None,
            prices: Vec::new(),
        });
        provider.api = table.get("api").unwrap_or(provider.api);
        if let Some(Url(url)) = table.get("base_url") {
            provider.base_url = provider.api.base_of(&url).to_owned();
        }
        let keys: Vec<Secret> = table.list("api_key");
        if !keys.iter().all(Secret::is_one_word) {
            table.reject("api_key", "the key holds a space or an unusual character; copy it again");
        }
        if table.has("api_key") {
            provider.api_keys = keys;
        }
        provider.headers = table.section("headers", headers);
        provider.context_tokens = table.get("context_tokens").map(NonZeroU32::get);
        provider.timeout = table.get("timeout");
        if provider.timeout.is_some_and(|timeout| timeout < Duration::from_secs(1)) {
            table.reject("timeout", "expected one second or more");
        }
        provider.prices = table.section("prices", prices::read);
        provider
    }
}

fn headers(table: &mut Table) -> Vec<(String, Secret)> {
    let mut headers = confined::values(table);
    for (name, value) in &mut headers {
        if HeaderName::try_from(name.as_str()).is_err() {
            table.reject(name, "a header's name has only letters, digits and hyphens");
        } else if !value.expose().is_ascii() || HeaderValue::try_from(value.expose()).is_err() {
            table.reject(name, "a header's value is one line of plain ASCII; copy it again");
        }
        name.make_ascii_lowercase();
    }
    headers
}

impl Api {
    /// Providers' guides show the whole endpoint, and people paste that.
    fn base_of(self, url: &str) -> &str {
        match self {
            Self::OpenAi | Self::OpenAiResponses => {
                url.trim_end_matches("/chat/completions").trim_end_matches("/responses")
            }
            Self::Anthropic => url.trim_end_matches("/v1/messages").trim_end_matches("/v1"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_server_is_found_by_each_form_of_its_variable() {
        for (address, url) in [
            (None, "http://127.0.0.1:11434/v1"),
            (Some("0.0.0.0"), "http://127.0.0.1:11434/v1"),
            (Some(":9"), "http://127.0.0.1:9/v1"),
            (Some("nas.lan:9"), "http://nas.lan:9/v1"),
            (Some("[::1]"), "http://[::1]:11434/v1"),
            (Some("https://nas.lan/v1/"), "https://nas.lan/v1"),
        ] {
            assert_eq!(local_url(address, 11434), url);
        }
    }
}
