//! `[web]`: the private hosts that web tools reach, the credentials bound to them, and the search engine.

use std::time::Duration;

use super::fields::Url;
use super::reader::{Field, Table, Value, ValueError};
use super::{HostRule, Secret};

#[derive(Clone, Debug, PartialEq)]
pub struct Web {
    /// With the host of each credential.
    pub allow_hosts: Vec<HostRule>,
    pub ask: WebAsk,
    pub timeout: Duration,
    pub credentials: Vec<Credential>,
    pub search: Search,
}

/// Which reading needs an owner's approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WebAsk {
    Off,
    /// An address that the model wrote, at an unlisted host.
    Composed,
    /// Any unlisted host.
    OnMiss,
    Always,
}

impl Field for WebAsk {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let (composed, on_miss) = (("composed", Self::Composed), ("on-miss", Self::OnMiss));
        value.choice(&[("off", Self::Off), composed, on_miss, ("always", Self::Always)])
    }
}

/// A header for one scheme, host and port.
#[derive(Clone, Debug, PartialEq)]
pub struct Credential {
    pub name: String,
    pub url: String,
    /// Without one, it is a bearer token.
    pub header: Option<String>,
    pub token: Secret,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub engine: Engine,
    pub url: String,
    pub key: Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Brave,
    Tavily,
    Searxng,
    DuckDuckGo,
}

impl Web {
    pub(super) fn read(table: &mut Table) -> Self {
        let mut allow_hosts = table.list("allow_hosts");
        let credentials = table.section("credentials", |all| {
            let names = all.names().into_iter();
            names
                .filter_map(|name| all.section(name, |table| Credential::read(table, name, &mut allow_hosts)))
                .collect()
        });
        let timeout = table.get("timeout").unwrap_or(Duration::from_secs(30));
        if timeout.is_zero() {
            table.reject("timeout", "no page could load in no time");
        }
        let (ask, search) = (table.get("ask").unwrap_or(WebAsk::Composed), table.section("search", Search::read));
        Self { allow_hosts, ask, timeout, credentials, search }
    }
}

impl Credential {
    fn read(table: &mut Table, name: &str, hosts: &mut Vec<HostRule>) -> Option<Self> {
        if table.is_present() && !table.has("url") {
            table.reject("url", r#"a credential needs this key, such as url = "http://homeassistant.local:8123""#);
        } else if !table.has("token") {
            // No error, since from the chat the two keys come one after the other.
            table.warn("token", &format!("unused until it has one: /secret web.credentials.{name}.token VALUE"));
        }
        let (url, header, token) = (table.get("url"), table.get("header"), table.get("token"));
        let Url(url) = url?;
        let parts = url::Url::parse(&url).ok()?;
        if parts.path() != "/" {
            table.reject("url", "a credential goes to every path of its host; leave the path out");
        }
        let token = token?;
        hosts.extend(HostRule::parse(&format!("{}:{}", parts.host_str()?, parts.port_or_known_default()?)));
        Some(Self { name: name.to_owned(), url, header, token })
    }
}

impl Field for Engine {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let (brave, tavily) = (("brave", Self::Brave), ("tavily", Self::Tavily));
        value.choice(&[brave, tavily, ("searxng", Self::Searxng), ("duckduckgo", Self::DuckDuckGo)])
    }
}

impl Engine {
    /// Its usual address, and the variable that holds its key if it needs one.
    fn defaults(self) -> (Option<&'static str>, Option<&'static str>) {
        match self {
            Self::Brave => (Some("https://api.search.brave.com"), Some("BRAVE_API_KEY")),
            Self::Tavily => (Some("https://api.tavily.com"), Some("TAVILY_API_KEY")),
            Self::Searxng => (None, None),
            Self::DuckDuckGo => (Some("https://html.duckduckgo.com"), None),
        }
    }
}

impl Search {
    fn read(table: &mut Table) -> Self {
        let file = table.file;
        let usual_key = |engine: Engine| Some(Secret::new(&file.secret_variable(engine.defaults().1?)?));
        if !table.has("provider") && (table.has("api_key") || table.has("base_url")) {
            table.reject("provider", r#"say which engine this is for: "brave", "tavily" or "searxng""#);
        }
        let keyed = || [Engine::Brave, Engine::Tavily].into_iter().find(|engine| usual_key(*engine).is_some());
        let engine = table.get("provider").or_else(keyed).unwrap_or(Engine::DuckDuckGo);
        let (usual_url, key_variable) = engine.defaults();
        let url = table.get("base_url").map(|Url(url)| url).or(usual_url.map(str::to_owned));
        if url.is_none() && !table.has("base_url") {
            table.reject("base_url", "SearXNG needs the address of your server");
        }
        let key = table.get("api_key").or_else(|| usual_key(engine));
        if let Some(name) = key_variable.filter(|_| key.is_none() && !table.has("api_key")) {
            table.reject("api_key", &format!("this engine needs a key, here or in {name}"));
        }
        Self { engine, url: url.unwrap_or_default(), key: key.unwrap_or_default() }
    }
}
