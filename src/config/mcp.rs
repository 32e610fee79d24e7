//! `[mcp.NAME]`: servers that lend their tools.

use std::collections::BTreeMap;
use std::time::Duration;

use super::confined::values;
use super::fields::Url;
use super::reader::Table;
use super::{Confined, HostRule, Secret, agents};

const LONGEST_NAME: usize = 30;

#[derive(Clone, Debug, PartialEq)]
pub struct McpServer {
    pub transport: McpTransport,
    /// Tells the model what it is for.
    pub description: Option<String>,
    /// The tools whose schemas go into every request, if they are small enough. `*` stands for anything.
    pub offer: Vec<String>,
    pub timeout: Duration,
    pub idle: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum McpTransport {
    Stdio {
        program: Confined,
        env: Vec<(String, Secret)>,
        allow_hosts: Vec<HostRule>,
    },
    /// With no `sign_in`, its key is among the `headers`.
    Http {
        url: String,
        headers: Vec<(String, Secret)>,
        sign_in: Option<McpSignIn>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct McpSignIn {
    /// For an issuer that does not let clients register themselves.
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    /// Where its issuer may be, besides on its own host or a public one with TLS.
    pub allow_hosts: Vec<HostRule>,
}

pub(super) fn read(all: &mut Table) -> BTreeMap<String, McpServer> {
    let mut servers = BTreeMap::new();
    for name in all.names() {
        if !agents::is_name(name) || name.len() > LONGEST_NAME || name.contains("__") || name.ends_with('_') {
            all.reject(name, "a server's name has up to 30 small letters, digits, - and single _ between them");
        }
        servers.extend(all.section(name, McpServer::read).map(|server| (name.to_owned(), server)));
    }
    servers
}

impl McpServer {
    fn read(table: &mut Table) -> Option<Self> {
        if table.is_present() && table.has("command") == table.has("url") {
            table
                .reject("command", r#"a server needs either command = ["program", "argument"] or url = "https://...""#);
        }
        let transport = if table.has("url") { http(table) } else { Some(stdio(table)) };
        let offer = if table.has("offer") { table.list("offer") } else { vec!["*".to_owned()] };
        let timeout = table.get("timeout").unwrap_or(Duration::from_secs(60));
        let (description, idle) = (table.get("description"), table.get("idle").unwrap_or(Duration::from_secs(600)));
        Some(Self { transport: transport?, description, offer, timeout, idle })
    }
}

fn stdio(table: &mut Table) -> McpTransport {
    let env = table.section("env", values);
    McpTransport::Stdio { program: Confined::read(table, !env.is_empty()), env, allow_hosts: table.list("allow_hosts") }
}

fn http(table: &mut Table) -> Option<McpTransport> {
    let mut headers = table.section("headers", values);
    if let Some(token) = table.get::<Secret>("token") {
        headers.push(("authorization".to_owned(), Secret::unlisted(&format!("Bearer {}", token.expose()))));
    }
    let url: String = table.get("url")?;
    if url.split('?').next().and_then(Url::parse).is_none() {
        table.reject("url", r#"expected an address such as "https://example.com/mcp", with no user name"#);
    }
    let sign_in = McpSignIn {
        client_id: table.get("client_id"),
        client_secret: table.get("client_secret"),
        allow_hosts: table.list("allow_hosts"),
    };
    if table.has("client_secret") && !table.has("client_id") {
        table.reject("client_secret", "it needs the client_id that came with it");
    }
    let has_key = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    if let Some(idle) = ["client_id", "allow_hosts"].into_iter().find(|key| has_key && table.has(key)) {
        table.reject(idle, "this is for signing in, which a server with a token does not do; remove one of them");
    }
    Some(McpTransport::Http { url, headers, sign_in: (!has_key).then_some(sign_in) })
}
