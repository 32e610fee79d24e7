//! Whether a request may go out unasked. Any part of it that the model wrote could carry a secret, so it goes freely
//! only to an allowed host. Elsewhere the model can only choose among addresses that it was given.

use crate::config::{HostRule, Privilege, WebAsk};
use crate::net::{Target, Url, is_public};
use crate::skills::Library;
use crate::tools::provenance::{Allowance, LIGHT, Source, Spelling, addresses};
use crate::tools::{Approval, Call, Failure, Wording};
use crate::types::Permit;

/// Reading changes nothing there, but they publish how often each page is read.
const COUNTING_HOSTS: [&str; 2] = ["*.wikipedia.org", "*.wiktionary.org"];
/// Nobody but their keepers sees what they are asked, and reading changes nothing there.
const REFERENCE_HOSTS: [&str; 5] = [
    "api.open-meteo.com",
    "geocoding-api.open-meteo.com",
    "developer.mozilla.org",
    "docs.python.org",
    "www.rfc-editor.org",
];
const USE_KNOWN: &str = " An address needs no approval if you copy it exactly, with no headers, from a person's message, \
    a web_search result or a fetched page.";
const IN_WORDS: &str = "I made up this address, and the site will see every word in it. Allow it if those words fit what you asked me for.";
const WITH_A_CODE: &str = "Careful: I made up this address, and it has a long number, a code or a mail address in it. \
    The site will see that, so press Deny unless you know what it is.";
const USE_FEWER: &str = " You have followed many links. Answer with what you have.";

/// What a request has of the model's, besides its address.
#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    Nothing,
    Headers,
    /// A body, a method that changes things, or typing.
    Data,
}

/// A request that has not set out yet.
pub struct Passage<'a> {
    pub approval: Option<Approval>,
    url: Url,
    load: Load,
    /// Absent if the model composed it.
    source: Option<Source>,
    allowance: Option<Allowance<'a>>,
}

impl<'a> Passage<'a> {
    /// `exact` is the whole request, and `data` what it sends, for an owner to read.
    pub fn to(call: &Call<'a>, url: &Url, load: Load, exact: &str, data: &str) -> Result<Self, Failure> {
        let source = if load == Load::Nothing { source_of(call, url) } else { None };
        let as_reference = reference_price(&url.target).filter(|_| load == Load::Nothing);
        let price = source.map(Source::price).into_iter().chain(as_reference).min();
        let allowance = price.map(|price| Allowance::after(call, price, Some(url)));
        Self { approval: None, url: url.clone(), load, source, allowance }.judged(call, exact, data)
    }

    /// A click or a key in the browser, on this page.
    pub fn on_page(call: &Call<'a>, url: &Url, exact: &str) -> Result<Self, Failure> {
        let allowance = Some(Allowance::after(call, Source::Search.price(), None));
        let passage =
            Self { approval: None, url: url.clone(), load: Load::Nothing, source: Some(Source::Echo), allowance };
        if call.settings.web.ask == WebAsk::Composed { passage.judged(call, exact, "") } else { Ok(passage) }
    }

    /// Where a server sends this request on to. That is its own choice, unless the model may have had a say in it.
    pub fn redirected(&self, call: &Call<'a>, url: &Url, load: Load, exact: &str) -> Result<Self, Failure> {
        let source = match self.is_others_text(call) {
            true => Source::Link,
            false if url.target.host == self.url.target.host => Source::Echo,
            false => return Self::to(call, url, load, exact, ""),
        };
        let next = Self { approval: None, url: url.clone(), load, source: Some(source), allowance: None };
        if url.target == self.url.target { Ok(next) } else { next.judged(call, exact, "") }
    }

    /// For a request that may be sent on where we cannot follow. An allowed host must not be a way to another.
    pub fn unless_it_leads_on(mut self, call: &Call, exact: &str) -> Self {
        let whole = self.url.to_string();
        let inner = percent_encoding::percent_decode_str(&whole).decode_utf8_lossy();
        let leads_on = inner.split_once("//").is_some_and(|(_, rest)| rest.contains("//"));
        if leads_on && self.source.is_none() && call.settings.web.ask != WebAsk::Off {
            let wording =
                Wording::new("May I open this address? I wrote it myself, and it has another inside.", &whole);
            self.approval = Some(Approval::new(call.permit(), "web.ask").showing(exact).worded(wording));
        }
        self
    }

    fn judged(mut self, call: &Call, exact: &str, data: &str) -> Result<Self, Failure> {
        let (web, to) = (&call.settings.web, &self.url.target);
        let names = |rule: &HostRule| rule.matches(&to.host, to.port);
        let (host, is_listed) = (&to.host, web.allow_hosts.iter().chain(&call.settings.exec.allow_hosts).any(names));
        let is_overdrawn = self.allowance.as_ref().is_some_and(Allowance::is_overdrawn);
        let (rule, why, advice) = match web.ask {
            WebAsk::Always => ("web.ask", "", ""),
            _ if is_listed => return Ok(Self { allowance: None, ..self }),
            WebAsk::OnMiss => ("web.ask", "", ""),
            _ if self.load == Load::Data => ("web.allow_hosts", "", ""),
            WebAsk::Off => return Ok(Self { allowance: None, ..self }),
            WebAsk::Composed if is_overdrawn => {
                ("web.ask", "I have followed many links, and which ones I choose can tell a site something.", USE_FEWER)
            }
            WebAsk::Composed if self.source.is_some() || self.allowance.is_some() => return Ok(self),
            WebAsk::Composed => {
                refuse_private(call, to)?;
                ("web.ask", if has_code(&format!("{} {data}", self.url)) { WITH_A_CODE } else { IN_WORDS }, USE_KNOWN)
            }
        };
        if !call.policy.grants(Privilege::Hosts) {
            let reason = format!("{to} needs an owner's approval, which a guest cannot ask for.{advice}");
            return Err(Failure::refused(rule, &reason));
        }
        let question = match self.load {
            Load::Data => format!("May I send this to {host}?"),
            _ => format!("May I open this page at {host}?"),
        };
        let wording = Wording {
            why: why.to_owned(),
            always: format!("\"Always\" lets me and my scripts send anything to {host}."),
            ..Wording::new(&question, format!("{}{}\n{data}", self.url, words_in(&self.url)).trim_end())
        };
        let approval = Approval::new(Permit::Host { host: host.clone(), port: to.port }, rule);
        let approval = approval.rememberable(web.ask != WebAsk::Always).showing(exact).worded(wording).advising(advice);
        self.approval = approval.unless_allowed(call);
        self.allowance.take_if(|_| self.approval.is_none());
        Ok(self)
    }

    /// Asks now, for a request that only turns up while its call runs.
    pub async fn obtain(&mut self, call: &Call<'_>) -> Result<(), Failure> {
        if let Some(approval) = self.approval.take() {
            approval.obtain(&**call.host).await?;
        }
        self.set_out(call);
        Ok(())
    }

    /// Call it once the request is approved, before it is sent.
    pub fn set_out(&mut self, call: &Call) {
        self.allowance.take().into_iter().for_each(Allowance::spend);
        if self.source.is_some() {
            return;
        }
        // Sending it again tells its host nothing new, and a long page is read in parts.
        call.provenance().learn(std::slice::from_ref(&self.url), Source::Echo);
        let may_be_kept = self.load != Load::Nothing || self.url.to_string().contains('?');
        if may_be_kept && reference_price(&self.url.target).is_none() {
            call.provenance().sent_to(&self.url.target.host);
        }
    }

    /// Takes the links from the answer.
    pub fn learn_from(&self, call: &Call, answer: &str) {
        let mut links = addresses(answer, Spelling::WithScheme);
        if self.is_others_text(call) {
            return call.provenance().learn(&links, Source::Link);
        }
        links.retain(|link| link.target == self.url.target);
        call.provenance().learn(&links, Source::Echo);
    }

    /// Whether the answer can hold nothing of the model's. An echo can be in any encoding, so none is searched for.
    fn is_others_text(&self, call: &Call) -> bool {
        self.source.is_some_and(|source| source != Source::Echo)
            && !call.provenance().was_sent_to(&self.url.target.host)
    }
}

/// A line with the words of an address that is hard to read.
fn words_in(url: &Url) -> String {
    let whole = url.to_string();
    let rest = whole.splitn(4, '/').nth(3).filter(|rest| rest.contains(['?', '%'])).unwrap_or_default();
    let decoded = percent_encoding::percent_decode_str(rest).decode_utf8_lossy();
    let words: Vec<_> =
        decoded.split(|c: char| c.is_whitespace() || "/?&=+".contains(c)).filter(|it| !it.is_empty()).collect();
    if words.is_empty() { String::new() } else { format!("\nThe words in it: {}", words.join(" ")) }
}

/// Whether a request has something in it that a reader cannot tell from a secret.
fn has_code(request: &str) -> bool {
    let decoded = percent_encoding::percent_decode_str(request).decode_utf8_lossy();
    let is_code = |word: &str| word.len() > 24 || word.bytes().filter(u8::is_ascii_digit).count() >= 6;
    decoded.contains('@') || decoded.split(|c: char| !c.is_ascii_alphanumeric()).any(is_code)
}

fn source_of(call: &Call, url: &Url) -> Option<Source> {
    let stands_in = |text: String| addresses(&text, Spelling::WithScheme).contains(url);
    let is_given = || {
        call.host.errand().is_direct
            || call.settings.texts().any(stands_in)
            || Library::load(call.settings).approved_texts().any(stands_in)
    };
    call.provenance().source_of(url).or_else(|| is_given().then_some(Source::Given))
}

/// What any address costs at a host that takes them all.
fn reference_price(to: &Target) -> Option<u32> {
    let is_among =
        |hosts: &[&str]| hosts.iter().copied().filter_map(HostRule::parse).any(|rule| rule.matches(&to.host, to.port));
    let price =
        is_among(&REFERENCE_HOSTS).then_some(LIGHT).or(is_among(&COUNTING_HOSTS).then_some(Source::Link.price()));
    price.filter(|_| matches!(to.port, 80 | 443))
}

/// It goes by the spelling alone, to spare an owner a question. Each connection is checked as well.
pub fn refuse_private(call: &Call, target: &Target) -> Result<(), Failure> {
    let listed = call.settings.web.allow_hosts.iter().any(|rule| rule.matches(&target.host, target.port));
    if target.looks_local() && !listed && !target.host.parse().is_ok_and(is_public) {
        let reason = format!("{target} is a private address. Only the owner's settings can open it.");
        return Err(Failure::refused("web.allow_hosts", &reason));
    }
    Ok(())
}
