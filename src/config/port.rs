//! `[gateway]`: the one TCP port, and `[webhooks.NAME]`: where jobs may post.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use super::reader::{Field, Table, Value, ValueError};
use super::{Agents, Secret};
use crate::types::MAIN_AGENT;

const USUAL: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 18789);
const SHORT_SECRET: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub listen: SocketAddr,
    pub auth: Auth,
    /// Only these are believed about whom they forward for.
    pub trusted_proxies: Vec<IpAddr>,
    /// The names by which it may be called, besides addresses, `localhost` and `.local` names.
    pub hosts: Vec<String>,
    /// The pages that may call it, besides its own.
    pub origins: Vec<String>,
    pub tls: Option<Identity>,
    /// Without it there are no webhooks.
    pub hook_token: Option<Secret>,
    pub mappings: BTreeMap<String, Mapping>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Auth {
    Token(Secret),
    Password(Secret),
    /// A proxy has checked the user, and names them in `header`. With a `token`, it must show that too.
    Proxy {
        header: String,
        users: Vec<String>,
        token: Option<Secret>,
    },
    None,
}

#[derive(Clone, Copy)]
enum Mode {
    Token,
    Password,
    Proxy,
    None,
}

/// PEM files.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub cert: std::path::PathBuf,
    pub key: std::path::PathBuf,
}

/// What a call of `/hooks/NAME` does.
#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    /// With `{{a.b[0]}}` for parts of the payload.
    pub message: String,
    pub agent: String,
    pub to: Option<String>,
    pub deliver: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OutgoingWebhook {
    /// Many services put their key in it.
    pub url: Secret,
    pub token: Option<Secret>,
}

impl Field for Mode {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let (token, password) = (("token", Self::Token), ("password", Self::Password));
        value.choice(&[token, password, ("trusted-proxy", Self::Proxy), ("none", Self::None)])
    }
}

impl Field for IpAddr {
    fn read(value: &Value) -> Result<Self, ValueError> {
        value.text_as(|text| text.parse().ok(), r#"an address, such as "192.168.1.2""#)
    }
}

impl Field for SocketAddr {
    fn read(value: &Value) -> Result<Self, ValueError> {
        let expected = r#"an address and a port, such as "127.0.0.1:18789""#;
        value.text_as(|text| text.parse().ok(), expected)
    }
}

impl Port {
    /// As `listen`, for every device on the machine's own network.
    pub const AT_HOME: &str = "0.0.0.0:18789";

    pub(super) fn read(table: &mut Table, agents: &Agents) -> Option<Self> {
        if !table.is_present() {
            return None;
        }
        let (listen, trusted_proxies) = (table.get("listen").unwrap_or(USUAL), table.list("trusted_proxies"));
        let auth = Auth::read(table, listen, &trusted_proxies);
        let (hook_token, mappings) = table.section("hooks", |hooks| read_hooks(hooks, agents));
        if hook_token.is_some() && auth.as_ref().and_then(Auth::secret) == hook_token.as_ref() {
            table.reject("hooks", "the hooks need a token of their own, or whoever calls one is an owner");
        }
        let (hosts, origins) = (table.list("hosts"), table.list("origins"));
        Some(Self {
            listen,
            trusted_proxies,
            hosts,
            origins,
            tls: table.section("tls", Identity::read),
            hook_token,
            mappings,
            auth: auth?,
        })
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// Where a browser finds the page, with no slash at the end.
    pub fn address(&self) -> String {
        let is_named = |origin: &&String| self.hosts.iter().any(|host| origin.ends_with(&format!("//{host}")));
        if let Some(origin) = self.origins.iter().find(is_named) {
            return origin.clone();
        }
        // Connecting a datagram socket sends nothing. It shows which of our addresses the network sees.
        let outward = || {
            let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
            socket.connect((Ipv4Addr::new(192, 0, 2, 1), 9)).and_then(|()| socket.local_addr()).ok()
        };
        let mut at = self.listen;
        if at.ip().is_unspecified() {
            at.set_ip(outward().unwrap_or(USUAL).ip());
        }
        match self.hosts.first() {
            Some(host) if self.is_encrypted() => format!("https://{host}:{}", at.port()),
            _ => format!("http{}://{at}", if self.is_encrypted() { "s" } else { "" }),
        }
    }
}

impl Auth {
    pub fn secret(&self) -> Option<&Secret> {
        match self {
            Self::Token(secret) | Self::Password(secret) => Some(secret),
            Self::Proxy { token, .. } => token.as_ref(),
            Self::None => None,
        }
    }

    fn read(table: &mut Table, listen: SocketAddr, proxies: &[IpAddr]) -> Option<Self> {
        let (token, password) = (secret(table, "token"), secret(table, "password"));
        let header = table.get("user_header").unwrap_or_else(|| "x-forwarded-user".to_owned());
        let users: Vec<String> = table.list("users");
        let implied = if table.has("password") { Mode::Password } else { Mode::Token };
        let (key, problem) = match (table.get("auth").unwrap_or(implied), token, password) {
            (_, Some(_), Some(_)) if !table.has("auth") => ("auth", r#"with both set, choose "token" or "password""#),
            (Mode::Token, Some(token), _) => return Some(Self::Token(token)),
            (Mode::Token, None, _) => ("token", "this key is needed: a long random text, which callers must show"),
            (Mode::Password, _, Some(password)) => return Some(Self::Password(password)),
            (Mode::Password, _, None) => ("password", "this key is needed"),
            (Mode::Proxy, ..) if proxies.is_empty() => ("trusted_proxies", "name the proxy's address"),
            (Mode::Proxy, ..) if users.is_empty() => ("users", "name the users whom the proxy may let in as owners"),
            (Mode::Proxy, None, _) if proxies.iter().any(|proxy| proxy.to_canonical().is_loopback()) => {
                ("token", "any program here could pass for a proxy on loopback, so set a token for the proxy to send")
            }
            (Mode::Proxy, token, _) => return Some(Self::Proxy { header, users, token }),
            (Mode::None, ..) if listen.ip().is_loopback() => return Some(Self::None),
            (Mode::None, ..) => ("auth", r#""none" needs a loopback address in listen"#),
        };
        table.reject(key, problem);
        None
    }
}

impl Identity {
    fn read(table: &mut Table) -> Option<Self> {
        let (cert, key): (_, Option<std::path::PathBuf>) = (table.get("cert"), table.get("key"));
        if table.is_present() && !(table.has("cert") && table.has("key")) {
            table.reject("key", "cert and key are both needed, each the path of a PEM file");
        }
        if let Some(Err(why)) = key.as_ref().map(|key| table.file.keep_private(key)) {
            table.reject("key", &why);
        }
        Some(Self { cert: cert?, key: key? })
    }
}

fn secret(table: &mut Table, key: &'static str) -> Option<Secret> {
    let secret: Secret = table.get(key)?;
    match secret.expose().len() {
        0 => table.reject(key, "this cannot be empty"),
        1..SHORT_SECRET => table.warn(key, "this could be guessed; use 16 characters or more"),
        _ => {}
    }
    Some(secret)
}

fn read_hooks(table: &mut Table, agents: &Agents) -> (Option<Secret>, BTreeMap<String, Mapping>) {
    if table.is_present() && !table.has("token") {
        table.reject("token", "this key is needed: a long random text, other than the gateway's token");
    }
    let mut mappings = BTreeMap::new();
    for name in table.names().into_iter().filter(|name| *name != "token") {
        if ["wake", "agent"].contains(&name) || !super::agents::is_name(name) {
            table.reject(name, "a hook's name has small letters, digits, - and _, and is neither wake nor agent");
        }
        table.section(name, |table| {
            let agent: String = table.get("agent").unwrap_or_else(|| MAIN_AGENT.to_owned());
            if !agents.has(&agent) {
                table.reject("agent", "there is no such agent under [agents]");
            }
            let (message, deliver) = (table.get("message").unwrap_or_default(), table.get("deliver").unwrap_or(true));
            mappings.insert(name.to_owned(), Mapping { message, agent, to: table.get("to"), deliver });
        });
    }
    (secret(table, "token"), mappings)
}

pub(super) fn read_webhooks(table: &mut Table) -> BTreeMap<String, OutgoingWebhook> {
    let mut webhooks = BTreeMap::new();
    for name in table.names() {
        table.section(name, |table| {
            let is_url = |url: &Secret| {
                url.is_one_word() && ["http://", "https://"].iter().any(|it| url.expose().starts_with(it))
            };
            match (table.get("url").filter(is_url), table.get("token")) {
                (Some(url), token) => drop(webhooks.insert(name.to_owned(), OutgoingWebhook { url, token })),
                (None, _) => table.reject("url", r#"expected an address beginning with "https://" or "http://""#),
            }
        });
    }
    webhooks
}
