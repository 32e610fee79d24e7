//! What is particular to ChatGPT's sign-in and to OpenRouter's. Their addresses follow from the provider's `base_url`.

use serde::{Deserialize, Serialize};
use url::Url;

use super::account::Account;
use super::callback::REDIRECT;
use super::http::{self, Http};
use super::oauth::{Attempt, Client, Grant};
use super::{Callback, SignInError};
use crate::config::Secret;
use crate::types::text;

/// No program's id: it asks ChatGPT to issue one, which comes back with the code.
const NEW_CLIENT: &str = "dynamic_agent_client";
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
const SCOPES: [&str; 6] = ["openid", "profile", "email", "offline_access", "resource.invoke", PLAN_SCOPE];

pub fn begin_chatgpt(base_url: &str, account: &mut Account) -> Result<(Attempt, Url), SignInError> {
    let accounts = Url::parse(&base_url.replacen("://api.", "://auth.", 1))?.join("/api/accounts/")?;
    let client = Client {
        revocation_endpoint: Some(accounts.join("oauth/revoke")?),
        ..Client::public(NEW_CLIENT, accounts.join("oauth/token")?, base_url)
    };
    let attempt = Attempt::new(client, SCOPES.map(str::to_owned).into());
    let mut link = attempt.link(accounts.join("authorize")?);
    // The nonce is for the ID token, which says who the owner is. peaclaw has no use for that, and drops it.
    link.query_pairs_mut()
        .append_pair("nonce", &text::random_code(26))
        .append_pair("agent_name_hint", "peaclaw")
        .append_pair("ext_agent_host_id", account.host_id.get_or_insert_with(random_urn));
    Ok((attempt, link))
}

pub fn finish_chatgpt(http: &Http, attempt: &Attempt, callback: &Callback) -> Result<Grant, SignInError> {
    attempt.code(callback)?;
    let client = Client { id: callback.client_id.clone().ok_or(SignInError::CutShort)?, ..attempt.client.clone() };
    match attempt.redeem(http, client, callback) {
        Ok(Grant { given: Some(given), .. }) if !text::has_word(&given, PLAN_SCOPE) => Err(SignInError::PlanNotShared),
        // A free account gets no more of an explanation than an old code does.
        Err(SignInError::Refused { code, .. }) if code == "invalid_grant" => Err(SignInError::NoPlan),
        outcome => outcome,
    }
}

/// A UUID of version 4.
fn random_urn() -> String {
    let random = |_| getrandom::u32().unwrap_or_default();
    let [a, b, c, d] = [(); 4].map(random);
    let (version, variant) = (b & 0x0fff | 0x4000, c >> 16 & 0x3fff | 0x8000);
    format!("urn:uuid:{a:08x}-{:04x}-{version:04x}-{variant:04x}-{:04x}{d:08x}", b >> 16, c & 0xffff)
}

pub fn begin_openrouter(base_url: &str) -> Result<(Attempt, Url), SignInError> {
    let keys = Url::parse(&format!("{base_url}/auth/keys"))?;
    let mut page = keys.join("/auth")?;
    let attempt = Attempt::new(Client::public("", keys, base_url), Vec::new());
    page.query_pairs_mut().append_pair("callback_url", &format!("{REDIRECT}/{}", attempt.state));
    let link = attempt.challenge(page);
    Ok((attempt, link))
}

pub fn finish_openrouter(http: &Http, attempt: &Attempt, callback: &Callback) -> Result<Secret, SignInError> {
    #[derive(Serialize)]
    struct Exchange<'a> {
        code: &'a str,
        code_verifier: &'a str,
        code_challenge_method: &'a str,
    }
    #[derive(Deserialize)]
    struct Issued {
        key: String,
    }
    let (url, code) = (&attempt.client.token_endpoint, attempt.code(callback)?);
    let exchange = Exchange { code, code_verifier: &attempt.verifier, code_challenge_method: "S256" };
    let Issued { key } = http::read(url, http.post_json(url, &exchange)?)?;
    Ok(Secret::new(&key))
}
