//! Signing in by OAuth with PKCE, on a device that has no browser. The owner opens a link elsewhere, and pastes back
//! the loopback address that their browser then fails to load. Nothing listens there.

mod account;
mod callback;
mod discovery;
mod error;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/signin.rs"]
pub mod fuzz;
mod http;
mod oauth;
mod providers;

use std::path::PathBuf;
use std::time::Duration;

pub use account::FOLDER;
use account::{Account, Locked};
pub use callback::Callback;
pub use discovery::Challenge;
pub use error::SignInError;
use http::Http;
use oauth::Attempt;

use crate::config::{CHATGPT, McpSignIn, McpTransport, Secret, Settings};
use crate::host::task;
use crate::net::{self, Cancel};
use crate::types::UnixMs;

const OPENROUTER: &str = "openrouter";
/// For all the requests of one step, against a server that answers drop by drop.
const PATIENCE: Duration = Duration::from_secs(60);
/// A button that is pressed twice makes two links, and the owner may open either.
const MOST_ATTEMPTS: usize = 4;

/// Something that an owner can sign in to.
#[derive(Clone)]
pub struct Service {
    /// What follows `/signin`.
    pub name: String,
    pub kind: Kind,
    /// Where its tokens go. They are void once the settings name another address.
    url: String,
    file: PathBuf,
    client: net::Client,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    ChatGpt,
    OpenRouter,
    Mcp(McpSignIn),
}

pub enum Outcome {
    /// They are stored, and `Service::token` gives them out.
    Tokens,
    /// An ordinary API key, which belongs with the settings' other secrets.
    ApiKey(Secret),
}

impl Service {
    pub fn all(settings: &Settings, client: &net::Client) -> Vec<Self> {
        let providers = [CHATGPT, OPENROUTER].into_iter().filter_map(|name| Self::provider(settings, client, name));
        providers.chain(settings.mcp.keys().filter_map(|name| Self::mcp(settings, client, name))).collect()
    }

    pub fn provider(settings: &Settings, client: &net::Client, name: &str) -> Option<Self> {
        let provider = settings.providers.get(name)?;
        let kind = if provider.is_plan { Kind::ChatGpt } else { (name == OPENROUTER).then_some(Kind::OpenRouter)? };
        let (url, file) = (provider.base_url.clone(), account::path(&settings.state_dir, name));
        Some(Self { name: name.to_owned(), kind, url, file, client: client.clone() })
    }

    /// `None` for a program, and for a server whose token is in the settings.
    pub fn mcp(settings: &Settings, client: &net::Client, name: &str) -> Option<Self> {
        let McpTransport::Http { url, sign_in: Some(sign_in), .. } = &settings.mcp.get(name)?.transport else {
            return None;
        };
        let in_full = format!("mcp.{name}");
        Some(Self {
            file: account::path(&settings.state_dir, &in_full),
            name: if [CHATGPT, OPENROUTER].contains(&name) { in_full } else { name.to_owned() },
            kind: Kind::Mcp(sign_in.clone()),
            url: url.clone(),
            client: client.clone(),
        })
    }

    /// The one whose link led to this address.
    pub fn awaiting(settings: &Settings, client: &net::Client, callback: &Callback) -> Result<Self, SignInError> {
        let state = callback.state.as_ref().ok_or(SignInError::CutShort)?;
        let awaits = |service: &Self| service.read().attempts.iter().any(|attempt| attempt.state == *state);
        Self::all(settings, client).into_iter().find(awaits).ok_or(SignInError::NotAwaited)
    }

    pub fn title(&self) -> &str {
        match self.kind {
            Kind::ChatGpt => "ChatGPT",
            Kind::OpenRouter => "OpenRouter",
            Kind::Mcp(_) => &self.name,
        }
    }

    pub fn is_provider(&self) -> bool {
        !matches!(self.kind, Kind::Mcp(_))
    }

    pub fn has_tokens(&self) -> bool {
        self.read().grant.is_some()
    }

    /// The link for the owner to open. An earlier sign-in stays in force meanwhile.
    pub async fn begin(&self) -> Result<url::Url, SignInError> {
        self.change(|service, account, http| {
            let (attempt, link) = match &service.kind {
                Kind::ChatGpt => providers::begin_chatgpt(&service.url, account)?,
                Kind::OpenRouter => providers::begin_openrouter(&service.url)?,
                Kind::Mcp(settings) => discovery::begin(http, &service.url, settings, account)?,
            };
            account.attempts.insert(0, attempt);
            account.attempts.truncate(MOST_ATTEMPTS);
            account.save().map(|()| link)
        })
        .await
    }

    pub async fn finish(&self, callback: Callback) -> Result<Outcome, SignInError> {
        self.change(move |service, account, http| {
            let is_ours = |attempt: &&Attempt| callback.state.as_ref() == Some(&attempt.state);
            let attempt = account.attempts.iter().find(is_ours).ok_or(SignInError::NotAwaited)?;
            let (outcome, grant) = match service.kind {
                Kind::ChatGpt => (Outcome::Tokens, Some(providers::finish_chatgpt(http, attempt, &callback)?)),
                Kind::OpenRouter => (Outcome::ApiKey(providers::finish_openrouter(http, attempt, &callback)?), None),
                Kind::Mcp(_) => (Outcome::Tokens, Some(attempt.redeem(http, attempt.client.clone(), &callback)?)),
            };
            account.attempts.clear();
            account.replace_grant(grant).map(|()| outcome)
        })
        .await
    }

    /// An access token, renewed if it is due or is the one that was `refused`. `None` if the owner must sign in.
    pub async fn token(&self, refused: Option<Secret>) -> Result<Option<Secret>, SignInError> {
        let Some(grant) = self.read().grant else { return Ok(None) };
        if grant.is_fresh(refused.as_ref(), UnixMs::now()) {
            return Ok(Some(grant.access()));
        }
        self.change(move |service, account, http| {
            // A refresh token works once, and another call may have used it while this one waited for the lock.
            let Some(grant) = account.grant.clone() else { return Ok(None) };
            if grant.is_fresh(refused.as_ref(), UnixMs::now()) {
                return Ok(Some(grant.access()));
            }
            // A disk that cannot take the new token must show that before the old one is spent.
            let renewed = match account.save().and_then(|()| grant.renew(http)) {
                Ok(renewed) => renewed,
                Err(error) if refused == Some(grant.access()) => return Err(error),
                Err(error) => {
                    tracing::warn!(service = service.name, "a token that is due was not renewed: {error}");
                    return Ok(Some(grant.access()));
                }
            };
            account.replace_grant(renewed)?;
            Ok(account.grant.as_ref().map(oauth::Grant::access))
        })
        .await
    }

    /// Keeps what an MCP server asked for, for the next sign-in. Says whether one could help.
    pub async fn note(&self, challenge: Challenge) -> Result<bool, SignInError> {
        self.change(move |_, account, _| {
            let was_asked = |grant: &oauth::Grant| challenge.scopes.iter().all(|scope| grant.asked.contains(scope));
            let helps = !challenge.is_about_scope || !account.grant.as_ref().is_some_and(was_asked);
            if account.challenge.as_ref() != Some(&challenge) {
                account.challenge = Some(challenge);
                account.save()?;
            }
            Ok(helps)
        })
        .await
    }

    /// Forgets the tokens. Says whether the service has confirmed that they are void.
    pub async fn sign_out(&self) -> Result<bool, SignInError> {
        self.change(|_, account, http| {
            let grant = account.grant.clone();
            (account.attempts, account.challenge, account.secret_issuer) = Default::default();
            account.replace_grant(None)?;
            Ok(grant.is_some_and(|grant| grant.revoke(http)))
        })
        .await
    }

    fn read(&self) -> Account {
        Account::read(&self.file, &self.url)
    }

    /// `work` runs to its end even if this future is dropped, so that `/stop` cannot lose a token that was rotated.
    async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self, &mut Locked, &Http) -> Result<T, SignInError> + Send + 'static,
    ) -> Result<T, SignInError> {
        let (service, cancel) = (self.clone(), Cancel::default());
        let http = match &self.kind {
            Kind::Mcp(settings) => Http::distrusting(&self.client, &self.url, &settings.allow_hosts, cancel.clone())?,
            Kind::ChatGpt | Kind::OpenRouter => Http::trusting(&self.client, cancel.clone()),
        };
        let deadline = task::spawn(async move {
            tokio::time::sleep(PATIENCE).await;
            cancel.cancel();
        });
        let done = task::blocking(move || work(&service, &mut Locked::open(&service.file, &service.url)?, &http)).await;
        deadline.abort();
        done?
    }
}
