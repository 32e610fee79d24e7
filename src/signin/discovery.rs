//! Finding out how an MCP server wants its sign-in, and registering for it.

use serde::{Deserialize, Serialize};
use url::Url;

use super::SignInError;
use super::account::Account;
use super::callback::REDIRECT;
use super::http::{self, Http};
use super::oauth::{Attempt, Client, Proof};
use crate::config::McpSignIn;
use crate::net::Response;

const OFFLINE: &str = "offline_access";
const IN_HEADER: &str = "client_secret_basic";
const IN_FORM: &str = "client_secret_post";
/// A longer link would not fit in one chat message.
const LONGEST_LINK: usize = 3000;

/// What a server's refusal says of the sign-in that it wants.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Challenge {
    pub(super) scopes: Vec<String>,
    metadata: Option<Url>,
    /// The token is good, but allows too little.
    pub(super) is_about_scope: bool,
}

impl Challenge {
    /// `None` if this is no refusal that a sign-in could mend.
    pub fn of(response: &Response) -> Option<Self> {
        let challenge = Self::parse(response.header("www-authenticate").unwrap_or_default());
        (response.status == 401 || response.status == 403 && challenge.is_about_scope).then_some(challenge)
    }

    pub(super) fn parse(header: &str) -> Self {
        let mut all = http_auth::ChallengeParser::new(header).map_while(Result::ok);
        let bearer = all.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
        let field = |name| {
            let (_, value) = bearer.as_ref()?.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
            Some(value.to_unescaped())
        };
        Self {
            scopes: field("scope").unwrap_or_default().split_whitespace().map(str::to_owned).collect(),
            metadata: field("resource_metadata").and_then(|url| Url::parse(&url).ok()),
            is_about_scope: field("error").is_some_and(|error| error == "insufficient_scope"),
        }
    }
}

/// RFC 9728.
#[derive(Deserialize)]
struct ProtectedResource {
    resource: String,
    authorization_servers: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

/// RFC 8414.
#[derive(Deserialize)]
struct Issuer {
    issuer: String,
    authorization_endpoint: Url,
    token_endpoint: Url,
    #[serde(flatten)]
    extras: Extras,
}

#[derive(Default, Deserialize)]
struct Extras {
    /// These two are text, so that an empty one costs nothing else.
    registration_endpoint: Option<String>,
    revocation_endpoint: Option<String>,
    scopes_supported: Option<Vec<String>>,
    code_challenge_methods_supported: Option<Vec<String>>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
    authorization_response_iss_parameter_supported: Option<bool>,
}

/// RFC 7591.
#[derive(Serialize)]
struct Registration<'a> {
    client_name: &'a str,
    application_type: &'a str,
    redirect_uris: [&'a str; 1],
    grant_types: [&'a str; 2],
    response_types: [&'a str; 1],
    token_endpoint_auth_method: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    scope: &'a str,
}

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

pub(super) fn begin(
    http: &Http,
    server: &str,
    settings: &McpSignIn,
    account: &mut Account,
) -> Result<(Attempt, Url), SignInError> {
    let url = Url::parse(server)?;
    let challenge = account.challenge.clone().map_or_else(|| provoke(http, &url), Ok)?;
    let places = challenge.metadata.map_or_else(|| resource_places(&url), |place| vec![place]);
    let described: Option<ProtectedResource> = http.first(places)?;
    if let Some(other) = described.as_ref().filter(|described| !covers(&described.resource, &url)) {
        return Err(SignInError::WrongResource(http::quote(&other.resource)));
    }
    let named = described.as_ref().and_then(|described| described.authorization_servers.as_ref()?.first());
    let issuer = Issuer::find(http, named.map(String::as_str), &url)?;

    let (resource, all_scopes) = described.map_or((server.to_owned(), None), |it| (it.resource, it.scopes_supported));
    let mut scopes = if challenge.scopes.is_empty() { all_scopes.unwrap_or_default() } else { challenge.scopes };
    // What an earlier sign-in allowed must not be lost by asking for more.
    scopes.extend(account.grant.iter().flat_map(|grant| grant.asked.clone()));
    scopes.retain(|scope| scope != OFFLINE);
    // Alone, it would take the place of the issuer's default scopes.
    if !scopes.is_empty() && lists(&issuer.extras.scopes_supported, OFFLINE) == Some(true) {
        scopes.push(OFFLINE.to_owned());
    }
    scopes.sort();
    scopes.dedup();

    let (id, proof) = match (&settings.client_id, &settings.client_secret) {
        (None, _) => issuer.register(http, &scopes.join(" "))?,
        (Some(id), None) => (id.clone(), Proof::None),
        (Some(_), Some(_)) if *account.secret_issuer.get_or_insert(issuer.issuer.clone()) != issuer.issuer => {
            return Err(SignInError::IssuerChanged(http::quote(&issuer.issuer)));
        }
        (Some(id), Some(secret)) => (id.clone(), proof(issuer.way_to_prove(), Some(secret.expose().to_owned()))),
    };
    let Issuer { issuer, authorization_endpoint, token_endpoint, extras } = issuer;
    let revocation_endpoint = extras.revocation_endpoint.and_then(|url| url.parse().ok());
    let client = Client { id, proof, token_endpoint, revocation_endpoint, resource };
    let issuer_is_named = extras.authorization_response_iss_parameter_supported == Some(true);
    let attempt = Attempt { issuer: Some(issuer), issuer_is_named, ..Attempt::new(client, scopes) };
    match attempt.link(authorization_endpoint) {
        link if link.as_str().len() > LONGEST_LINK => Err(url::ParseError::Overflow.into()),
        link => Ok((attempt, link)),
    }
}

/// Asks for the tools with no token, to hear what the server says.
fn provoke(http: &Http, server: &Url) -> Result<Challenge, SignInError> {
    let request = serde_json::json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    Ok(Challenge::of(&http.post_json(server, &request)?).unwrap_or_default())
}

/// A server must not obtain a token that is good at another.
fn covers(resource: &str, server: &Url) -> bool {
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    Url::parse(resource).is_ok_and(|it| it.origin() == server.origin() && folder(server).starts_with(&folder(&it)))
}

fn resource_places(server: &Url) -> Vec<Url> {
    let known = "/.well-known/oauth-protected-resource";
    places(server, &[format!("{known}{}", server.path().trim_end_matches('/')), known.to_owned()])
}

fn places(site: &Url, paths: &[String]) -> Vec<Url> {
    let mut places: Vec<_> = paths.iter().filter_map(|path| site.join(path).ok()).collect();
    places.dedup();
    places
}

/// `None` if there is no list.
fn lists(list: &Option<Vec<String>>, item: &str) -> Option<bool> {
    list.as_ref().map(|list| list.iter().any(|listed| listed == item))
}

fn proof(method: &str, secret: Option<String>) -> Proof {
    match (method, secret) {
        (IN_HEADER, Some(secret)) => Proof::SecretInHeader(secret),
        (IN_FORM, Some(secret)) => Proof::SecretInForm(secret),
        _ => Proof::None,
    }
}

impl Issuer {
    /// A server that names no issuer is its own, as in the protocol of 2025-03-26.
    fn find(http: &Http, named: Option<&str>, server: &Url) -> Result<Self, SignInError> {
        let name = named.map_or_else(|| server.origin().ascii_serialization(), str::to_owned);
        let site = Url::parse(&name)?;
        let path = site.path().trim_end_matches('/');
        let paths = [
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("/.well-known/openid-configuration{path}"),
            format!("{path}/.well-known/openid-configuration"),
        ];
        let found = match http.first::<Self>(places(&site, &paths))? {
            Some(found) => found,
            None if named.is_some() => return Err(SignInError::Unreadable(http::quote(&name))),
            None => Self {
                issuer: name.clone(),
                authorization_endpoint: site.join("/authorize")?,
                token_endpoint: site.join("/token")?,
                extras: Extras { registration_endpoint: Some(site.join("/register")?.into()), ..Extras::default() },
            },
        };
        if found.issuer.trim_end_matches('/') != name.trim_end_matches('/') {
            return Err(SignInError::WrongMetadata(http::quote(&found.issuer)));
        } else if lists(&found.extras.code_challenge_methods_supported, "S256") == Some(false) {
            return Err(SignInError::NoPkce);
        }
        http.check(&found.authorization_endpoint)?;
        http.check(&found.token_endpoint).map(|()| found)
    }

    /// How it takes a client's secret.
    fn way_to_prove(&self) -> &'static str {
        let takes = |method| lists(&self.extras.token_endpoint_auth_methods_supported, method);
        if takes(IN_HEADER) == Some(false) && takes(IN_FORM) == Some(true) { IN_FORM } else { IN_HEADER }
    }

    /// Anew for each sign-in: an issuer that has forgotten a client says so only to the browser.
    fn register(&self, http: &Http, scope: &str) -> Result<(String, Proof), SignInError> {
        let url = self.extras.registration_endpoint.as_ref().and_then(|url| url.parse().ok());
        let url = &url.ok_or(SignInError::NeedsClientId)?;
        let needs_secret = lists(&self.extras.token_endpoint_auth_methods_supported, "none") == Some(false);
        let method = if needs_secret { self.way_to_prove() } else { "none" };
        let registration = Registration {
            client_name: "peaclaw",
            application_type: "native",
            redirect_uris: [REDIRECT],
            grant_types: ["authorization_code", "refresh_token"],
            response_types: ["code"],
            token_endpoint_auth_method: method,
            scope,
        };
        let response = http.post_json(url, &registration)?;
        if matches!(response.status, 404 | 405) {
            return Err(SignInError::NotOffered);
        }
        let Registered { client_id, client_secret, token_endpoint_auth_method: given } = http::read(url, response)?;
        Ok((client_id, proof(given.as_deref().unwrap_or(method), client_secret)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_covers_only_what_is_at_or_under_it() {
        let server = Url::parse("https://a.example/v1/mcp?key=1").unwrap();
        for resource in ["https://a.example", "https://A.example:443/v1/", "https://a.example/v1/mcp"] {
            assert!(covers(resource, &server), "{resource}");
        }
        for resource in ["http://a.example", "https://b.example/v1/mcp", "https://a.example/v1/m", "a.example", ""] {
            assert!(!covers(resource, &server), "{resource}");
        }
    }

    #[test]
    fn a_challenge_is_found_among_others() {
        let header =
            r#"Basic realm="a, b", bearer Scope="x y", error=insufficient_scope, resource_metadata="https://a/m""#;
        let (scopes, metadata) = (vec!["x".to_owned(), "y".to_owned()], Url::parse("https://a/m").ok());
        assert_eq!(Challenge::parse(header), Challenge { scopes, metadata, is_about_scope: true });
    }
}
