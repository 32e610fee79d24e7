//! The requests of a sign-in. Addresses that an MCP server names are its word only, and are held to public HTTPS.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use super::SignInError;
use crate::config::HostRule;
use crate::net::{self, Cancel, Method, Reach, Request, Response};
use crate::types::{redact, text};

const SILENCE: Duration = Duration::from_secs(20);
const LONGEST_ANSWER: usize = 256 * 1024;
const MOST_REDIRECTS: usize = 3;

pub struct Http {
    client: net::Client,
    /// The hosts that may be private or lack TLS. `None` where every address comes from the settings.
    exceptions: Option<Vec<HostRule>>,
    cancel: Cancel,
}

/// OAuth's form of an error, and OpenAI's and OpenRouter's.
#[derive(Deserialize)]
#[serde(untagged)]
enum Refusal {
    Flat { error: String, error_description: Option<String> },
    Nested { error: Detail },
}

#[derive(Deserialize)]
struct Detail {
    #[serde(default)]
    code: serde_json::Value,
    message: Option<String>,
}

impl Http {
    pub fn trusting(client: &net::Client, cancel: Cancel) -> Self {
        Self { client: client.clone(), exceptions: None, cancel }
    }

    /// The server's own host is no less safe than the server.
    pub fn distrusting(
        client: &net::Client,
        server: &str,
        allowed: &[HostRule],
        cancel: Cancel,
    ) -> Result<Self, SignInError> {
        let server = Url::parse(server)?;
        let (host, port) = (server.host_str().unwrap_or_default(), server.port_or_known_default().unwrap_or_default());
        // A public name is its owner's to point anywhere, so its other ports could be those of a device at home.
        let own = if Reach::of_url(server.as_str()) == Reach::Internet { &format!("{host}:{port}") } else { host };
        let exceptions: Vec<_> = HostRule::parse(own).into_iter().chain(allowed.iter().cloned()).collect();
        Ok(Self { client: client.public_only(exceptions.clone()), exceptions: Some(exceptions), cancel })
    }

    /// Goes by how the address is written, which is all there is for one that the owner's browser will open.
    pub fn check(&self, url: &Url) -> Result<(), SignInError> {
        let Some(exceptions) = &self.exceptions else { return Ok(()) };
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let is_excepted = exceptions.iter().any(|rule| rule.matches(host, port));
        let is_safe = match url.scheme() {
            "https" => is_excepted || Reach::of_url(url.as_str()) == Reach::Internet,
            scheme => is_excepted && scheme == "http",
        };
        if is_safe && url.username().is_empty() && url.password().is_none() { Ok(()) } else { Err(unsafe_address(url)) }
    }

    /// The first of these documents that exists.
    pub fn first<T: DeserializeOwned>(&self, places: Vec<Url>) -> Result<Option<T>, SignInError> {
        for mut url in places {
            for _ in 0..=MOST_REDIRECTS {
                let response = self.send(Method::Get, &url, &[], b"")?;
                match (response.status, response.header("location")) {
                    (300..400, Some(next)) => url = url.join(next)?,
                    (429 | 500.., _) => return read(&url, response).map(Some),
                    // Some sites answer every path with their front page.
                    _ => match read(&url, response) {
                        Ok(document) => return Ok(Some(document)),
                        Err(_) => break,
                    },
                }
            }
        }
        Ok(None)
    }

    pub fn post_json(&self, url: &Url, body: &impl Serialize) -> Result<Response, SignInError> {
        let body = serde_json::to_vec(body).unwrap_or_default();
        self.send(Method::Post, url, &[("content-type", "application/json")], &body)
    }

    pub fn send(
        &self,
        method: Method,
        url: &Url,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Response, SignInError> {
        self.check(url)?;
        let headers = &[headers, &[("accept", "application/json")]].concat();
        let request = Request { method, url: url.as_str(), headers, body, silence: SILENCE };
        let sent = self.client.send(&request, &self.cancel);
        sent.map_err(|error| if error.is_private() { unsafe_address(url) } else { error.into() })
    }
}

/// Some services refuse with the status 200.
pub fn read<T: DeserializeOwned>(url: &Url, response: Response) -> Result<T, SignInError> {
    let (host, status) = (url.host_str().unwrap_or_default().to_owned(), response.status);
    let body = response.bytes(LONGEST_ANSWER)?;
    let (code, reason) = match serde_json::from_slice(&body) {
        Ok(Refusal::Flat { error, error_description }) => (error, error_description),
        Ok(Refusal::Nested { error }) => (error.code.as_str().unwrap_or_default().to_owned(), error.message),
        Err(_) if status < 300 => return serde_json::from_slice(&body).map_err(|_| SignInError::Unreadable(host)),
        Err(_) => (String::new(), Some(format!("HTTP {status}"))),
    };
    Err(SignInError::Refused { host, status, reason: quote(reason.as_ref().unwrap_or(&code)), code })
}

/// A server's words, fit to be part of a sentence.
pub fn quote(words: &str) -> String {
    text::line(redact::scrub(words).trim_end_matches('.'), 200)
}

fn unsafe_address(url: &Url) -> SignInError {
    SignInError::UnsafeAddress(quote(&format!("{}://{}", url.scheme(), url.authority())))
}
