//! `[providers.NAME]`: where models are served.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use ureq::http::{HeaderName, HeaderValue};

use super::built_in::{BUILT_IN, BuiltIn, CHATGPT, Location};
use super::error::near_miss;
use super::fields::Url;
use super::reader::{Field, File, Table, Value, ValueError};
use super::{Price, Secret, confined, prices};

/// The name under which a key from the chat waits for its provider.
pub const PASTED_KEY: &str = "PEACLAW_MODEL_KEY";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Api {
    /// Chat Completions.
    #[default]
    OpenAi,
    OpenAiResponses,
    Anthropic,
}

impl Field for Api {
    fn read(value: &Value) -> Result<Self, ValueError> {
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Provider {
    pub api: Api,
    /// With no trailing slash. Empty for Azure, until it is given.
    pub base_url: String,
    pub api_keys: Vec<Secret>,
    /// Sent with every request, in place of any of ours by the same name. The names are in lower case.
    pub headers: Vec<(String, Secret)>,
    /// Where the key usually is, for a provider that needs one.
    pub key_variable: Option<&'static str>,
    /// A subscription that is signed in to, and serves only its owner.
    pub is_plan: bool,
    pub context_tokens: Option<u32>,
    /// The longest wait for a model to write something.
    pub timeout: Option<Duration>,
    /// By the model's name.
    pub prices: Vec<(String, Price)>,
}

impl BuiltIn {
    fn provider(&self, file: &File) -> Provider {
        let first_of = |names: &[&str]| names.iter().find_map(|name| (file.variable)(name));
        let base_url = match self.location {
            Location::Fixed(url) => url.into(),
            Location::AzureResource => first_of(&["AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_BASE_URL"])
                .map(|url| azure_base(&url).unwrap_or_else(|| url.trim().trim_end_matches('/').to_owned()))
                .unwrap_or_default(),
            Location::BedrockRegion => {
                let is_region = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
                let region = first_of(&["AWS_REGION", "AWS_DEFAULT_REGION"]).filter(is_region);
                format!("https://bedrock-mantle.{}.api.aws/v1", region.as_deref().unwrap_or("us-east-1"))
            }
            Location::Local { host_variable, port } => local_url(first_of(&[host_variable]).as_deref(), port),
        };
        Provider {
            api: self.api,
            base_url,
            api_keys: self.key_variables.iter().find_map(|name| keys_in(name, file)).unwrap_or_default(),
            key_variable: self.key_variables.first().copied(),
            is_plan: self.name == CHATGPT,
            ..Provider::default()
        }
    }
}

/// Azure's portal shows a resource's address with any of several paths and queries. All are served under one.
pub fn azure_base(url: &str) -> Option<String> {
    let host = url.trim().strip_prefix("https://")?.split(['/', '?']).next()?;
    let domains = [".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"];
    domains.iter().any(|domain| host.ends_with(domain)).then(|| format!("https://{host}/openai/v1"))
}

/// An address as `Url` takes it, or as Azure shows it.
struct AzureUrl(String);

impl Field for AzureUrl {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.text().and_then(azure_base).map_or_else(|| Url::read(value).map(|Url(url)| url), Ok).map(Self)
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
    for built_in in BUILT_IN {
        providers.insert(built_in.name.to_owned(), built_in.provider(table.file));
    }
    for written in table.names() {
        let name = written.to_lowercase();
        let provider = table.section(written, |table| Provider::read(table, &name, providers.get(&name).cloned()));
        providers.insert(name, provider);
    }
    providers
}

/// From the chat, or else `model_key`. That goes straight to a provider which its form names and which has none.
pub(super) fn unassigned_key(root: &mut Table, providers: &mut BTreeMap<String, Provider>) -> Option<Secret> {
    let written: Option<Secret> = root.get("model_key");
    if let Some(row) = written.as_ref().and_then(|key| BuiltIn::of_key(key.expose()))
        && let Some(provider) =
            providers.get_mut(row.name).filter(|it| it.api_keys.is_empty() && row.is_at(&it.base_url))
    {
        provider.api_keys.extend(written.clone());
    }
    let keys = [root.file.secret_variable(PASTED_KEY).as_deref().map(Secret::new), written];
    let is_assigned = |key: &Secret| providers.values().any(|provider| provider.api_keys.contains(key));
    keys.into_iter().flatten().find(|key| !key.expose().is_empty() && !is_assigned(key))
}

impl Provider {
    fn read(table: &mut Table, name: &str, built_in: Option<Self>) -> Self {
        if built_in.is_none() && table.is_present() && !table.has("base_url") {
            let near = near_miss(name, &BuiltIn::names());
            let hint = near.map(|near| format!("; did you mean [providers.{near}]?")).unwrap_or_default();
            table.reject("base_url", &format!("a provider that is not built in needs this key{hint}"));
        }
        // A server of the owner's own may have been given the plan's name.
        let is_own = table.has("base_url") && (table.has("api_key") || table.has("api"));
        let mut provider = built_in.filter(|provider| !provider.is_plan || !is_own).unwrap_or_default();
        if let Some(key) = ["api_key", "api"].into_iter().find(|key| provider.is_plan && table.has(key)) {
            table.reject(key, "a plan is signed in to, with /signin chatgpt; a key goes under [providers.openai]");
        }
        provider.api = table.get("api").unwrap_or(provider.api);
        let url = match name {
            "azure" if provider.api != Api::Anthropic => table.get("base_url").map(|AzureUrl(url)| url),
            _ => table.get("base_url").map(|Url(url)| url),
        };
        if let Some(url) = url {
            provider.base_url = provider.api.base_of(&url).to_owned();
        }
        // No hosted provider is reached without TLS, so this is the owner's own server, which may need no key.
        if provider.base_url.starts_with("http:") {
            provider.key_variable = None;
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

    #[test]
    fn an_azure_resource_is_found_by_each_address_that_its_portal_shows() {
        for rest in ["", "/", "/openai/v1/", "/openai/deployments/mine/chat/completions?api-version=2025-01-01"] {
            let base = azure_base(&format!("https://home.openai.azure.com{rest}"));
            assert_eq!(base.as_deref(), Some("https://home.openai.azure.com/openai/v1"));
        }
        assert_eq!(azure_base("https://example.org/home.openai.azure.com"), None);
    }
}
