//! `web_search`, through the engine in the settings.

use std::fmt::Write;
use std::ops::ControlFlow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::html::{self, Token};
use super::{USER_AGENT, Url};
use crate::config::{Engine, Search};
use crate::net::{Cancel, Client, Method, Request};
use crate::tools::blocking::on_network;
use crate::tools::{Call, Failure, Plan, Source, Tool, ToolRequest, untrusted};
use crate::types::arguments::{arguments, choices, given};
use crate::types::text;

pub const TOOL: Tool = Tool::new::<WebSearch>("web_search", "Search the web.").for_guests();

choices! {
    enum Freshness { Day = "day" | "pd", Week = "week" | "pw", Month = "month" | "pm", Year = "year" | "py" }
}

arguments! {
    struct WebSearch { query | q: String, count | max_results: Option<u64>, freshness: Option<Freshness> } rare {
        country: Option<String>,
        language | search_lang: Option<String>,
    }
}

const LONGEST_QUERY: usize = 1000;
const LONGEST_ANSWER: usize = 512 * 1024;

struct Query {
    words: String,
    count: usize,
    freshness: Option<&'static str>,
    /// Two letters each.
    country: Option<String>,
    language: Option<String>,
}

#[derive(Serialize)]
struct TavilyQuery<'a> {
    max_results: usize,
    query: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_range: Option<&'a str>,
}

/// Brave puts its results under `web`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    results: Option<Vec<Found>>,
    web: Option<Box<Answer>>,
}

#[derive(Deserialize)]
struct Found {
    title: Option<String>,
    url: Option<String>,
    /// Brave's name for `content`.
    description: Option<String>,
    content: Option<String>,
}

#[derive(Default)]
pub(super) struct Hit {
    pub title: String,
    url: String,
    pub snippet: String,
}

impl ToolRequest for WebSearch {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let period = |freshness| match freshness {
            Freshness::Day => "day",
            Freshness::Week => "week",
            Freshness::Month => "month",
            Freshness::Year => "year",
        };
        let query = Query {
            words: self.query.trim().to_owned(),
            count: self.count.filter(|count| *count > 0).unwrap_or(5).min(10) as usize,
            freshness: self.freshness.map(period),
            country: given(&self.country).map(str::to_lowercase),
            language: given(&self.language).map(str::to_lowercase),
        };
        if query.words.is_empty() || query.words.len() > LONGEST_QUERY {
            return Err("`query` must have some words, and at most 1000 bytes.".into());
        }
        let (client, search, limit) =
            (call.tools.client.clone(), call.settings.web.search.clone(), call.settings.web.timeout);
        Ok(Plan::look(async move {
            let words = query.words.to_lowercase();
            let hits = on_network(limit, move |cancel| query.run(&client, &search, 2 * limit, cancel)).await?;
            let said = call.host.persons_words().to_lowercase();
            let found = hits.iter().filter_map(|hit| Url::parse(&hit.url)).filter(|url| !echoes(url, &words, &said));
            call.provenance().learn(&found.collect::<Vec<_>>(), Source::Search);
            let mut list = String::new();
            for (number, Hit { title, url, snippet }) in (1..).zip(&hits) {
                let (title, url, snippet) = (text::line(title, 200), text::line(url, 1000), text::line(snippet, 600));
                write!(list, "{number}. {title}\n{url}\n{snippet}\n\n").ok();
            }
            let room = call.room.saturating_sub(untrusted::OVERHEAD);
            Ok(if hits.is_empty() { "Nothing found.".to_owned() } else { untrusted::wrap(&list, room) })
        }))
    }
}

/// Whether an engine may have made this address from the search, and not found it in its index. A plain word is often
/// in the path of a page about it, and what the person `said` is not the model's.
fn echoes(url: &Url, search: &str, said: &str) -> bool {
    let decoded =
        |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().to_lowercase().replace('+', " ");
    let (address, search) = (decoded(&url.to_string()), decoded(search));
    let query = address.split_once('?').map_or("", |(_, query)| query);
    let is_echoed = |term: &str| {
        // As "e-bikes" and "iphone17" are.
        let is_word =
            term.chars().all(|c| c.is_alphanumeric() || c == '-') && term.matches(char::is_numeric).count() < 3;
        let is_plain = term.len() < 5 || term.chars().count() < 15 && is_word;
        term.len() > 2 && !said.contains(term) && (if is_plain { query } else { &address }).contains(term)
    };
    search.split_whitespace().chain([search.as_str()]).any(is_echoed)
}

impl Query {
    fn run(&self, client: &Client, search: &Search, silence: Duration, cancel: &Cancel) -> Result<Vec<Hit>, Failure> {
        let (path, body) = self.request(search.engine);
        let (url, key) = (format!("{}{path}", search.url), search.key.expose());
        let bearer = format!("Bearer {key}");
        let headers = match search.engine {
            Engine::Brave => [("x-subscription-token", key), ("accept", "application/json")],
            Engine::Tavily => [("authorization", bearer.as_str()), ("content-type", "application/json")],
            Engine::Searxng => [("user-agent", USER_AGENT), ("accept", "application/json")],
            Engine::DuckDuckGo => [("user-agent", USER_AGENT), ("accept", "text/html")],
        };
        let method = if body.is_empty() { Method::Get } else { Method::Post };
        let failed = |error| format!("The search failed: {error}.");
        let request = Request { method, url: &url, headers: &headers, body: body.as_bytes(), silence };
        let response = client.send(&request, cancel).map_err(failed)?;
        if response.status != 200 {
            return Err(refusal(search.engine, response.status).into());
        }
        let answer = response.bytes(LONGEST_ANSWER).map_err(failed)?;
        let mut hits = match search.engine {
            Engine::Brave => from_json(&answer, plain)?,
            Engine::Tavily | Engine::Searxng => from_json(&answer, str::to_owned)?,
            Engine::DuckDuckGo => from_page(&String::from_utf8_lossy(&answer))?,
        };
        hits.truncate(self.count);
        Ok(hits)
    }

    /// The path, and the body if there is one.
    fn request(&self, engine: Engine) -> (String, String) {
        let Self { words, count, freshness, country, language } = self;
        let get = |path: &str, options: &[(&str, Option<String>)]| {
            let mut query = url::form_urlencoded::Serializer::new(String::new());
            query.append_pair("q", words);
            query.extend_pairs(options.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
            (format!("{path}{}", query.finish()), String::new())
        };
        let initial = freshness.map(|period| period[..1].to_owned());
        match engine {
            Engine::Brave => get(
                "/res/v1/web/search?",
                &[
                    ("count", Some(count.to_string())),
                    ("freshness", initial.map(|initial| format!("p{initial}"))),
                    ("country", country.as_deref().map(str::to_uppercase)),
                    ("search_lang", language.clone()),
                ],
            ),
            Engine::Tavily => {
                let body = TavilyQuery { query: words, max_results: *count, time_range: *freshness };
                ("/search".to_owned(), serde_json::to_string(&body).unwrap_or_default())
            }
            Engine::Searxng => get(
                "/search?format=json&",
                &[("time_range", freshness.map(str::to_owned)), ("language", language.clone())],
            ),
            Engine::DuckDuckGo => {
                let region =
                    country.as_ref().zip(language.as_ref()).map(|(country, language)| format!("{country}-{language}"));
                get("/html/?", &[("df", initial), ("kl", region)])
            }
        }
    }
}

fn refusal(engine: Engine, status: u16) -> String {
    let remedy = match (engine, status) {
        (_, 500..) => "Try again later.",
        (Engine::DuckDuckGo, _) => "DuckDuckGo takes us for a robot. The owner can set another engine in [web.search].",
        (Engine::Searxng, 403) => "The owner must add json to `search.formats` in SearXNG's settings.",
        (_, 402 | 429 | 432 | 433) => "Its rate or its allowance is used up.",
        _ => "The owner should check the key and the address in [web.search].",
    };
    format!("The search engine answered HTTP {status}. {remedy}")
}

fn from_json(answer: &[u8], clean: fn(&str) -> String) -> Result<Vec<Hit>, Failure> {
    let answer: Answer = serde_json::from_slice(answer).map_err(|_| "The search engine did not answer in JSON.")?;
    let clean = |text: Option<String>| clean(&text.unwrap_or_default());
    let hit =
        |it: Found| Some(Hit { url: it.url?, title: clean(it.title), snippet: clean(it.content.or(it.description)) });
    Ok(answer.web.map_or(answer.results, |web| web.results).into_iter().flatten().filter_map(hit).collect())
}

fn plain(html: &str) -> String {
    let mut plain = String::new();
    html::tokenize(&mut html.as_bytes(), &mut |token| {
        if let Token::Text(text) = token {
            plain += &text;
        }
        ControlFlow::Continue(())
    });
    plain
}

/// DuckDuckGo has no search API, so this reads its page for browsers without scripts.
pub(super) fn from_page(page: &str) -> Result<Vec<Hit>, Failure> {
    let mut hits: Vec<Hit> = Vec::new();
    // The element whose text is being gathered, and whether that is the title.
    let mut gathering: Option<(String, bool)> = None;
    let mut is_challenge = false;
    html::tokenize(&mut page.as_bytes(), &mut |token| {
        match (token, &gathering, hits.last_mut()) {
            (Token::Start(tag), ..) if tag.classes().any(|class| class.starts_with("anomaly-modal")) => {
                is_challenge = true;
            }
            (Token::Start(tag), ..) if tag.classes().any(|class| class == "result__a") => {
                let link = tag.get("href").unwrap_or_default();
                let inner = Url::parse("https://duckduckgo.com/").and_then(|base| base.join(link)?.parameter("uddg"));
                hits.push(Hit { url: inner.unwrap_or_else(|| link.to_owned()), ..Hit::default() });
                gathering = Some((tag.name, true));
            }
            (Token::Start(tag), ..) if tag.classes().any(|class| class == "result__snippet") => {
                gathering = Some((tag.name, false))
            }
            (Token::Text(text), Some((_, true)), Some(hit)) => hit.title += &text,
            (Token::Text(text), Some((_, false)), Some(hit)) => hit.snippet += &text,
            (Token::End(name), Some((open, _)), _) if name == *open => gathering = None,
            _ => {}
        }
        ControlFlow::Continue(())
    });
    if is_challenge {
        return Err(refusal(Engine::DuckDuckGo, 200).into());
    }
    // Advertisements lead through this script.
    hits.retain(|hit| !hit.url.contains("duckduckgo.com/y.js"));
    Ok(hits)
}
