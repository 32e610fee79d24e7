//! The authorisation code grant: the link, the code's exchange, and the tokens' renewal and end.

use std::time::Duration;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use url::{Url, form_urlencoded};

use super::callback::REDIRECT;
use super::http::{self, Http};
use super::{Callback, SignInError};
use crate::config::Secret;
use crate::net::{Method, Response};
use crate::types::{UnixMs, text};

/// So that no request starts with a token that is about to end.
const MARGIN: Duration = Duration::from_secs(180);
/// The refusals after which a refresh token will never work. All but the first three are OpenAI's own.
const ENDED: [&str; 8] = [
    "invalid_grant",
    "invalid_client",
    "unauthorized_client",
    "invalid_refresh_token",
    "token_expired",
    "refresh_token_expired",
    "refresh_token_invalidated",
    "refresh_token_reused",
];

/// Who we are to one issuer, and where it takes our requests.
#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub proof: Proof,
    pub token_endpoint: Url,
    pub revocation_endpoint: Option<Url>,
    /// What the tokens are for, spelled as its server spells it.
    pub resource: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    None,
    SecretInHeader(String),
    SecretInForm(String),
}

/// A link that was sent.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub state: String,
    pub verifier: String,
    pub client: Client,
    pub scopes: Vec<String>,
    /// Who the callback must come from, if it says.
    pub issuer: Option<String>,
    /// Whether it must say.
    pub issuer_is_named: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    client: Client,
    pub asked: Vec<String>,
    /// `None` means all that were asked for.
    pub given: Option<String>,
    access: String,
    refresh: Option<String>,
    renew_at: Option<UnixMs>,
}

#[derive(Deserialize)]
struct Tokens {
    access_token: String,
    refresh_token: Option<String>,
    expires_in: Option<Seconds>,
    scope: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Seconds {
    Number(f64),
    Text(String),
}

impl Client {
    pub fn public(id: &str, token_endpoint: Url, resource: &str) -> Self {
        let (id, resource) = (id.to_owned(), resource.to_owned());
        Self { id, proof: Proof::None, token_endpoint, revocation_endpoint: None, resource }
    }

    fn post(&self, http: &Http, url: &Url, fields: &[(&str, &str)]) -> Result<Response, SignInError> {
        let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let (mut form, mut basic) = (form_urlencoded::Serializer::new(String::new()), None);
        form.extend_pairs(fields).append_pair("client_id", &self.id);
        match &self.proof {
            Proof::None => {}
            Proof::SecretInForm(secret) => drop(form.append_pair("client_secret", secret)),
            Proof::SecretInHeader(secret) => {
                let pair = BASE64_STANDARD.encode(format!("{}:{}", encoded(&self.id), encoded(secret)));
                basic = Some(format!("Basic {pair}"));
            }
        }
        let mut headers = vec![("content-type", "application/x-www-form-urlencoded")];
        headers.extend(basic.as_deref().map(|basic| ("authorization", basic)));
        http.send(Method::Post, url, &headers, form.finish().as_bytes())
    }

    fn obtain(self, http: &Http, fields: &[(&str, &str)], asked: Vec<String>) -> Result<Grant, SignInError> {
        let response = self.post(http, &self.token_endpoint, &[fields, &[("resource", &self.resource)]].concat())?;
        let Tokens { access_token: access, refresh_token: refresh, expires_in, scope: given } =
            http::read(&self.token_endpoint, response)?;
        let seconds = match expires_in {
            Some(Seconds::Number(seconds)) => Some(seconds),
            Some(Seconds::Text(seconds)) => seconds.parse().ok(),
            None => None,
        };
        let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let renew_at = life.map(|life| UnixMs::now().plus(life - MARGIN.min(life / 2)));
        Ok(Grant { client: self, asked, given, access, refresh: refresh.filter(|it| !it.is_empty()), renew_at })
    }
}

impl Attempt {
    pub fn new(client: Client, scopes: Vec<String>) -> Self {
        let (state, verifier) = (text::random_code(26), text::random_code(64));
        Self { state, verifier, client, scopes, issuer: None, issuer_is_named: false }
    }

    /// Adds PKCE's part to a link.
    pub fn challenge(&self, mut link: Url) -> Url {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, self.verifier.as_bytes()));
        link.query_pairs_mut().append_pair("code_challenge", &challenge).append_pair("code_challenge_method", "S256");
        link
    }

    pub fn link(&self, mut endpoint: Url) -> Url {
        let scope = Some(self.scopes.join(" ")).filter(|scope| !scope.is_empty());
        endpoint
            .query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &self.client.id)
            .append_pair("redirect_uri", REDIRECT)
            .append_pair("resource", &self.client.resource)
            .append_pair("state", &self.state)
            .extend_pairs(scope.map(|scope| ("scope", scope)));
        self.challenge(endpoint)
    }

    /// The issuer is checked first, and letter by letter: another's code must go nowhere, and its words to nobody.
    pub fn code<'a>(&self, callback: &'a Callback) -> Result<&'a str, SignInError> {
        match (&self.issuer, &callback.issuer) {
            (Some(ours), Some(theirs)) if ours != theirs => return Err(SignInError::WrongIssuer),
            (_, None) if self.issuer_is_named => return Err(SignInError::WrongIssuer),
            _ => {}
        }
        if let Some(error) = &callback.error {
            return Err(SignInError::Denied(http::quote(callback.error_description.as_ref().unwrap_or(error))));
        }
        callback.code.as_deref().ok_or(SignInError::CutShort)
    }

    pub fn redeem(&self, http: &Http, client: Client, callback: &Callback) -> Result<Grant, SignInError> {
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", self.code(callback)?),
            ("code_verifier", &self.verifier),
            ("redirect_uri", REDIRECT),
        ];
        client.obtain(http, &fields, self.scopes.clone())
    }
}

impl Grant {
    pub fn access(&self) -> Secret {
        Secret::new(&self.access)
    }

    pub fn tokens(&self) -> impl Iterator<Item = &str> {
        self.refresh.iter().chain([&self.access]).map(String::as_str)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let secret = match &self.client.proof {
            Proof::None => None,
            Proof::SecretInHeader(secret) | Proof::SecretInForm(secret) => Some(secret),
        };
        self.tokens().chain(secret.map(String::as_str))
    }

    /// Our clock may be wrong, so a token that cannot be renewed is used until the server refuses it.
    pub fn is_fresh(&self, refused: Option<&Secret>, now: UnixMs) -> bool {
        let is_due = self.refresh.is_some() && self.renew_at.is_some_and(|due| due <= now);
        !is_due && refused != Some(&self.access())
    }

    /// `None` if the sign-in has ended.
    pub fn renew(&self, http: &Http) -> Result<Option<Self>, SignInError> {
        let Some(refresh) = &self.refresh else { return Ok(None) };
        let fields = [("grant_type", "refresh_token"), ("refresh_token", refresh)];
        match self.client.clone().obtain(http, &fields, self.asked.clone()) {
            Ok(renewed) => Ok(Some(Self { refresh: renewed.refresh.or(self.refresh.clone()), ..renewed })),
            Err(SignInError::Refused { status: ..500, code, .. }) if ENDED.contains(&code.as_str()) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub fn revoke(&self, http: &Http) -> bool {
        let fields = match &self.refresh {
            Some(refresh) => [("token", refresh.as_str()), ("token_type_hint", "refresh_token")],
            None => [("token", self.access.as_str()), ("token_type_hint", "access_token")],
        };
        let confirms = |url| self.client.post(http, url, &fields).is_ok_and(|response| response.status == 200);
        self.client.revocation_endpoint.as_ref().is_some_and(confirms)
    }
}
