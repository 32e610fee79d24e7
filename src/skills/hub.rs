//! ClawHub's protocol. Every call blocks.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::Value;

use super::archive;
use super::bundle::{Bundle, MAX_BYTES};
use super::install::Origin;
use crate::config::Settings;
use crate::net::{Cancel, Client, Method, Request};
use crate::types::text;

const SILENCE: Duration = Duration::from_secs(30);
const JSON_BYTES: usize = 1 << 20;
const RESULTS: usize = 10;
const REDIRECTS: usize = 3;

pub struct Hub<'a> {
    pub settings: &'a Settings,
    pub cancel: &'a Cancel,
}

#[derive(Serialize)]
pub struct Hit {
    slug: String,
    version: String,
    summary: String,
}

pub fn describe(hits: &[Hit]) -> String {
    let lines: Vec<_> = hits.iter().map(|hit| format!("{} {}\n  {}", hit.slug, hit.version, hit.summary)).collect();
    if lines.is_empty() { "Nothing found.".to_owned() } else { lines.join("\n") }
}

/// Whether this is `slug` or `@owner/slug`, and not a path.
pub fn is_name(name: &str) -> bool {
    parts(name).is_some()
}

fn parts(name: &str) -> Option<(Option<&str>, &str)> {
    let owned = name.strip_prefix('@').and_then(|name| name.split_once('/'));
    let (owner, slug) = owned.map_or((None, name), |(owner, slug)| (Some(owner), slug));
    let plain = slug.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (plain && (1..=100).contains(&slug.len()) && slug.trim_matches('-') == slug).then_some((owner, slug))
}

impl Hub<'_> {
    pub fn search(&self, query: &str) -> Result<Vec<Hit>, String> {
        let query = if query.trim().is_empty() { "*" } else { text::head(query.trim(), 200) };
        let answer =
            self.json(&format!("search?q={}&limit={RESULTS}", utf8_percent_encode(query, NON_ALPHANUMERIC)))?;
        let hit = |hit: &Value| Hit {
            slug: line(&hit["slug"]),
            version: line(&hit["version"]),
            summary: line(&hit["summary"]),
        };
        Ok(answer["results"].as_array().into_iter().flatten().take(RESULTS).map(hit).collect())
    }

    /// The latest version, unless one is given.
    pub fn download(&self, name: &str, version: Option<&str>) -> Result<(Bundle, Origin), String> {
        let (owner, slug) = parts(name).ok_or("A name in the registry has letters, digits and hyphens.")?;
        let detail = self.json(&format!("skills/{slug}"))?;
        let publisher = line(&detail["owner"]["handle"]);
        if detail["skill"].is_null() || owner.is_some_and(|owner| !owner.eq_ignore_ascii_case(&publisher)) {
            return Err(format!("The registry has no skill called {}.", text::line(name, 200)));
        }
        let version = version.map_or_else(|| line(&detail["latestVersion"]["version"]), str::to_owned);
        if version.is_empty() {
            return Err(format!("{slug} has no published version."));
        }
        let encoded = utf8_percent_encode(&version, NON_ALPHANUMERIC);
        let zip = self.get(&format!("download?slug={slug}&version={encoded}"), MAX_BYTES)?;
        let bundle = archive::unpack(&zip).and_then(Bundle::narrowed);
        let bundle = bundle.map_err(|error| format!("Cannot unpack {slug}: {error}."))?;
        // With its publisher, so that an update fails if the name changes hands.
        let name = if publisher.is_empty() { slug.to_owned() } else { format!("@{publisher}/{slug}") };
        Ok((bundle, Origin::Registry { name, version }))
    }

    fn json(&self, path: &str) -> Result<Value, String> {
        serde_json::from_slice(&self.get(path, JSON_BYTES)?)
            .map_err(|_| "The registry's answer is not JSON. Check `registry` under [skills].".to_owned())
    }

    fn get(&self, path: &str, cap: usize) -> Result<Vec<u8>, String> {
        let (skills, client) = (&self.settings.skills, Client::new());
        let failed = |error| format!("Cannot get an answer from the registry: {error}");
        let bearer = skills.token.as_ref().map(|token| format!("Bearer {}", token.expose()));
        let site = skills.registry.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        let is_ours = |url: &str| url.strip_prefix(&site).is_some_and(|rest| rest.starts_with('/'));
        let mut url = format!("{}/api/v1/{path}", skills.registry);
        for _ in 0..=REDIRECTS {
            let token = bearer.as_deref().filter(|_| is_ours(&url)).map(|bearer| ("authorization", bearer));
            let request =
                Request { method: Method::Get, url: &url, headers: token.as_slice(), body: &[], silence: SILENCE };
            let response = client.send(&request, self.cancel).map_err(failed)?;
            url = match (response.status, response.header("location")) {
                (200, _) => return response.bytes(cap).map_err(failed),
                (301..=308, Some(next)) if next.starts_with('/') => format!("{site}{next}"),
                (301..=308, Some(next)) if next.starts_with("https://") || is_ours(next) => next.to_owned(),
                (404, _) => return Err("The registry has no such skill or version.".to_owned()),
                (429, _) => return Err("The registry has had too many requests. Try again in a minute.".to_owned()),
                (401, _) => return Err("The registry wants a valid `token` under [skills].".to_owned()),
                (status, _) => return Err(format!("The registry refused, with status {status}.")),
            };
        }
        Err("The registry redirects in circles.".to_owned())
    }
}

fn line(value: &Value) -> String {
    text::line(value.as_str().unwrap_or_default(), 200)
}
