//! The client for ClawHub, the registry of skills. Every call blocks.

use std::fmt;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bundle::{Bundle, MAX_BYTES};
use super::install::{Candidate, Origin};
use super::{SkillError, archive};
use crate::config::Settings;
use crate::net::{Cancel, Client, Method, NetError, Request, Response, Url};
use crate::types::text;

const SILENCE: Duration = Duration::from_secs(30);
const JSON_BYTES: usize = 1 << 20;
const RESULTS: usize = 10;
const REDIRECTS: usize = 3;

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error("A skill's name in the registry is like weather or @publisher/weather.")]
    NotAName,
    #[error("The registry has no such skill or version.")]
    NotFound,
    #[error("Several publishers have a skill of that name. Give the whole name of one:\n{}", describe(.0))]
    Ambiguous(Vec<Listing>),
    #[error("The registry has found malware in {0}, so I will not install it.")]
    Malware(SkillName),
    #[error("{0} has no published version.")]
    Unpublished(SkillName),
    #[error("{name} is kept on GitHub, and not in the registry. Download its folder, and install that: {url}")]
    OnGitHub { name: SkillName, url: String },
    #[error("The registry has had too many requests. Try again in a minute.")]
    TooManyRequests,
    #[error("The registry wants a valid token. To give me one, send /secret skills.token and the token.")]
    NeedsToken,
    #[error("The registry refused, with status {status}, so nothing has changed. Try again in a while. {said}")]
    Refused { status: u16, said: String },
    #[error("The registry's answer makes no sense. Try again later, or ask me to check its address.")]
    Unreadable,
    #[error("The registry redirects in circles, or to an unsafe address.")]
    BadRedirect,
    #[error(
        "I could not reach the registry, where skills come from, so nothing has changed. Check that I am online, and try again in a while. The cause: {0}."
    )]
    Network(#[from] NetError),
}

/// `slug` or `@publisher/slug`. A slug is unique only among one publisher's skills.
#[derive(Clone, Debug, PartialEq)]
pub struct SkillName {
    publisher: Option<String>,
    slug: String,
}

impl SkillName {
    /// It may also be the address of the skill's page.
    fn parse(name: &str) -> Option<Self> {
        let name = name.trim();
        let page = name.strip_prefix("https://clawhub.ai/").and_then(|path| path.split(['?', '#']).next());
        match page.or(name.strip_prefix('@')).map(|both| both.trim_end_matches('/').split_once('/')) {
            Some(both) => {
                both.and_then(|(publisher, slug)| Self::new(Some(publisher), slug.trim_start_matches("skills/")))
            }
            None => Self::new(None, name),
        }
    }

    fn new(publisher: Option<&str>, slug: &str) -> Option<Self> {
        let is_word = |word: &str, signs: &[u8]| {
            word.len() <= 100
                && word.starts_with(|first: char| first.is_ascii_alphanumeric())
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || signs.contains(&byte))
        };
        (is_word(slug, b"-_") && publisher.is_none_or(|publisher| is_word(publisher, b"-_.")))
            .then(|| Self { publisher: publisher.map(str::to_lowercase), slug: slug.to_lowercase() })
    }

    fn query(&self) -> String {
        self.publisher.as_ref().map(|publisher| format!("ownerHandle={publisher}")).unwrap_or_default()
    }
}

/// Whether this is a name in the registry, and not a path.
pub fn is_name(name: &str) -> bool {
    SkillName::parse(name).is_some()
}

impl fmt::Display for SkillName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.publisher.iter().try_for_each(|publisher| write!(f, "@{publisher}/"))?;
        f.write_str(&self.slug)
    }
}

/// A skill in the registry, as it is shown.
#[derive(Clone, Debug, Serialize)]
pub struct Listing {
    /// What to install it by.
    pub name: String,
    slug: String,
    version: String,
    summary: String,
    downloads: Option<u64>,
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.name, self.version).trim_end())?;
        self.downloads.iter().try_for_each(|count| write!(f, ", {count} downloads"))?;
        if self.summary.is_empty() { Ok(()) } else { write!(f, "\n  {}", self.summary) }
    }
}

pub fn describe(listings: &[Listing]) -> String {
    let lines: Vec<_> = listings.iter().map(Listing::to_string).collect();
    if lines.is_empty() { "Nothing found.".to_owned() } else { lines.join("\n") }
}

/// The answer to a search, and the one that says that a slug is ambiguous.
#[derive(Deserialize)]
struct Entries {
    #[serde(alias = "matches")]
    results: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    source: Option<String>,
    slug: Option<String>,
    owner_handle: Option<String>,
    publisher: Option<Publisher>,
    owner: Option<Publisher>,
    version: Option<String>,
    summary: Option<String>,
    downloads: Option<f64>,
}

#[derive(Deserialize)]
struct Publisher {
    handle: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Detail {
    skill: Option<About>,
    latest_version: Option<Version>,
    owner: Option<Publisher>,
    moderation: Option<Moderation>,
}

#[derive(Deserialize)]
struct About {
    slug: String,
}

#[derive(Deserialize)]
struct Version {
    version: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Moderation {
    is_suspicious: bool,
    is_malware_blocked: bool,
}

/// Where the files are of a skill that names no latest version.
#[derive(Deserialize)]
struct Resolution {
    archive: Option<Version>,
    github: Option<GitHubFolder>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GitHubFolder {
    source_url: String,
}

impl Entries {
    /// The search also lists another site's skills, which the registry does not hold.
    fn listings(self) -> Vec<Listing> {
        let line = |text: Option<String>| text::line(&text.unwrap_or_default(), 200);
        let listing = |entry: Entry| {
            let publisher = entry.publisher.and_then(|it| it.handle).or(entry.owner_handle);
            let name = SkillName::new(publisher.or_else(|| entry.owner?.handle).as_deref(), &entry.slug?)?;
            let (version, summary, downloads) = (line(entry.version), line(entry.summary), entry.downloads);
            Some(Listing {
                name: name.to_string(),
                slug: name.slug,
                version,
                summary,
                downloads: downloads.map(|it| it as u64),
            })
        };
        let held = self.results.into_iter().filter(|entry| entry.source.as_deref().is_none_or(|it| it == "clawhub"));
        held.filter_map(listing).collect()
    }
}

pub struct ClawHub<'a> {
    pub settings: &'a Settings,
    pub cancel: &'a Cancel,
}

impl ClawHub<'_> {
    pub fn search(&self, query: &str) -> Result<Vec<Listing>, RegistryError> {
        let query = if query.trim().is_empty() { "*" } else { text::head(query.trim(), 200) };
        let path = format!("search?q={}&limit={RESULTS}", encode(query));
        Ok(decode::<Entries>(accepted(self.get(&path)?)?)?.listings().into_iter().take(RESULTS).collect())
    }

    /// Downloads a skill and reviews it: its latest version, unless one is given. `None` if just that is installed.
    pub fn candidate(&self, name: &str, version: Option<&str>) -> Result<Option<Candidate>, SkillError> {
        let asked = SkillName::parse(name).or_else(|| SkillName::parse(&format!("@{name}")));
        let (name, latest, moderation) = self.look_up(asked.ok_or(RegistryError::NotAName)?)?;
        if moderation.is_malware_blocked {
            return Err(RegistryError::Malware(name).into());
        }
        let version = version.map(str::to_owned).or(latest).map_or_else(|| self.resolve(&name), Ok)?;
        let version = text::line(&version, 200);
        let query = [format!("slug={}", name.slug), name.query(), format!("version={}", encode(&version))];
        let query: Vec<_> = query.into_iter().filter(|pair| !pair.is_empty()).collect();
        let zip = accepted(self.get(&format!("download?{}", query.join("&")))?)?.bytes(MAX_BYTES);
        let bundle = archive::unpack(&zip.map_err(RegistryError::from)?).and_then(Bundle::narrowed);
        let bundle = bundle.map_err(|cause| SkillError::Disk { attempt: format!("unpack {name}"), cause })?;
        // With its publisher, so that an update never comes from someone else.
        let origin = Origin::Registry { name: name.to_string(), version };
        let candidate = Candidate::review(self.settings, bundle, origin, &name.slug)?;
        Ok(candidate.map(|candidate| if moderation.is_suspicious { candidate.flagged() } else { candidate }))
    }

    /// A skill's whole name, its latest version, and what the registry thinks of it.
    fn look_up(&self, asked: SkillName) -> Result<(SkillName, Option<String>, Moderation), RegistryError> {
        let response = self.get(&format!("skills/{}?{}", asked.slug, asked.query()))?;
        if response.status == 409 {
            return Err(RegistryError::Ambiguous(self.described(&asked, decode::<Entries>(response)?.listings())));
        }
        let detail: Detail = decode(accepted(response)?)?;
        let (skill, publisher) = (detail.skill.ok_or(RegistryError::NotFound)?, detail.owner.and_then(|it| it.handle));
        // The slug differs if the skill has been renamed.
        let name = SkillName::new(publisher.as_deref(), &skill.slug).ok_or(RegistryError::Unreadable)?;
        if asked.publisher.is_some() && asked.publisher != name.publisher {
            return Err(RegistryError::NotFound);
        }
        Ok((name, detail.latest_version.map(|it| it.version), detail.moderation.unwrap_or_default()))
    }

    /// Names alone are little to choose by, so this adds what a search says of each, and puts the most used first.
    fn described(&self, asked: &SkillName, mut matches: Vec<Listing>) -> Vec<Listing> {
        let found = self.search(&asked.slug).unwrap_or_default();
        for listing in &mut matches {
            *listing = found.iter().find(|found| found.name == listing.name).unwrap_or(listing).clone();
        }
        matches.sort_by_key(|listing| std::cmp::Reverse(listing.downloads));
        matches.truncate(RESULTS);
        matches
    }

    fn resolve(&self, name: &SkillName) -> Result<String, RegistryError> {
        match decode(self.get(&format!("skills/{}/install?{}", name.slug, name.query()))?) {
            Ok(Resolution { archive: Some(archive), .. }) => Ok(archive.version),
            Ok(Resolution { github: Some(folder), .. }) => {
                Err(RegistryError::OnGitHub { name: name.clone(), url: text::line(&folder.source_url, 300) })
            }
            _ => Err(RegistryError::Unpublished(name.clone())),
        }
    }

    /// Follows redirects. The token goes only to the registry itself.
    fn get(&self, path: &str) -> Result<Response, RegistryError> {
        let (skills, client) = (&self.settings.skills, Client::new());
        let bearer = skills.token.as_ref().map(|token| format!("Bearer {}", token.expose()));
        let first = format!("{}/api/v1/{}", skills.registry, path.trim_end_matches('?'));
        let mut url = Url::parse(&first).ok_or(RegistryError::Unreadable)?;
        let site = url.origin();
        for _ in 0..=REDIRECTS {
            let token = bearer.as_deref().filter(|_| url.origin() == site).map(|bearer| ("authorization", bearer));
            let (headers, address) = (token.as_slice(), url.to_string());
            let request = Request { method: Method::Get, url: &address, headers, body: &[], silence: SILENCE };
            let response = client.send(&request, self.cancel)?;
            let (301..=308, Some(location)) = (response.status, response.header("location")) else {
                return Ok(response);
            };
            let is_safe = |next: &Url| next.origin() == site || next.origin().starts_with("https://");
            url = url.join(location).filter(is_safe).ok_or(RegistryError::BadRedirect)?;
        }
        Err(RegistryError::BadRedirect)
    }
}

fn encode(value: &str) -> impl fmt::Display {
    utf8_percent_encode(value, NON_ALPHANUMERIC)
}

fn accepted(response: Response) -> Result<Response, RegistryError> {
    Err(match response.status {
        200 => return Ok(response),
        401 => RegistryError::NeedsToken,
        404 => RegistryError::NotFound,
        429 => RegistryError::TooManyRequests,
        // It says in plain text why a skill is withheld, such as while it is being scanned.
        status => {
            let is_plain = response.header("content-type").is_some_and(|kind| kind.starts_with("text/plain"));
            let said = response.bytes(JSON_BYTES).ok().filter(|_| is_plain).unwrap_or_default();
            RegistryError::Refused { status, said: text::line(&String::from_utf8_lossy(&said), 200) }
        }
    })
}

fn decode<T: DeserializeOwned>(response: Response) -> Result<T, RegistryError> {
    serde_json::from_slice(&response.bytes(JSON_BYTES)?).map_err(|_| RegistryError::Unreadable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_as_people_give_it_and_a_path_is_none() {
        for given in [
            "@Ann.b/Tides",
            " @ann.b/tides/",
            "https://clawhub.ai/ann.b/skills/tides?tab=1",
            "https://clawhub.ai/ann.b/tides",
        ] {
            assert_eq!(SkillName::parse(given).unwrap().to_string(), "@ann.b/tides");
        }
        for given in ["", "skills/tides", "tides.zip", "./tides", "@ann", "@/tides", "@ann/../x", "@a&b=c/tides", "-x"]
        {
            assert_eq!(SkillName::parse(given), None, "{given}");
        }
    }
}
