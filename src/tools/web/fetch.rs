//! `web_fetch`: one request and its redirects, each hop checked like the first.

use std::fmt::Write;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use super::body::{Body, Kind};
use super::{Purpose, Span, SpanArguments, USER_AGENT, Url, Window, approval, page};
use crate::config::Privilege;
use crate::net::{Cancel, Client, Method, Request, Response};
use crate::tools::blocking::on_network;
use crate::tools::media::MediaFolder;
use crate::tools::policy::Verdict;
use crate::tools::{Approval, Call, Failure, Outcome, Plan, Tool, ToolRequest, untrusted};
use crate::types::arguments::{Inline, JsonText, Pairs, arguments, given};
use crate::types::text;

pub const TOOL: Tool =
    Tool::new::<Fetch>("web_fetch", "Read a web page as Markdown, download a file, or call an HTTP API.").for_guests();

arguments! {
    struct Fetch { url: String, span: Inline<SpanArguments> } rare {
        method: Option<String>,
        headers: Pairs,
        body | data | json: Option<JsonText>,
        extract_mode: Option<String>,
    }
}

const MOST_REDIRECTS: usize = 5;
const USUAL_CHARS: usize = 20_000;
/// Enough of an error page to say what went wrong.
const ERROR_CHARS: usize = 2_000;
/// These decide which site answers and where a request ends.
const OUR_HEADERS: [&str; 8] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade", "expect", "te", "accept-encoding"];

#[derive(Clone)]
struct Hop {
    url: Url,
    method: &'static str,
    /// Names are in lower case.
    headers: Vec<(String, String)>,
    body: String,
}

#[derive(Clone)]
struct View {
    span: Span,
    links: bool,
    /// For what is not text.
    media: Arc<MediaFolder>,
}

enum Reply {
    Moved { status: u16, to: String },
    Read(Outcome),
}

impl ToolRequest for Fetch {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let view = View {
            span: self.span.0.within(call.room, USUAL_CHARS),
            links: given(&self.extract_mode) != Some("text"),
            media: Arc::new(call.tools.media_folder(call.caller)?),
        };
        let hop = Hop::first(call, self)?;
        // An owner who is asked about the whole call sees the host in it.
        let approval = hop.approval(call)?.filter(|_| call.policy.verdict(&TOOL) == Verdict::Allow);
        Ok(Plan { approval, effects: hop.purpose() == Purpose::Sending, work: Box::pin(follow(call, hop, view)) })
    }
}

async fn follow(call: &Call<'_>, mut hop: Hop, view: View) -> Outcome {
    let web = &call.settings.web;
    let trusted = call.policy.grants(Privilege::Web);
    let client = call.tools.client.public_only(if trusted { web.allow_hosts.clone() } else { Vec::new() });
    let is_bound = |url: &str| trusted && Url::parse(url).is_some_and(|url| url.origin() == hop.url.origin());
    let mut credential = web.credentials.iter().find(|credential| is_bound(&credential.url)).map(|credential| {
        let token = credential.token.expose();
        match &credential.header {
            Some(name) => (name.to_ascii_lowercase(), token.to_owned()),
            None => ("authorization".to_owned(), format!("Bearer {token}")),
        }
    });
    for _ in 0..=MOST_REDIRECTS {
        let (client, mut sent, view, limit) = (client.clone(), hop.clone(), view.clone(), web.timeout);
        if let Some((name, value)) = credential.take() {
            sent.headers.retain(|(other, _)| *other != name);
            sent.headers.push((name, value));
        }
        let (status, to) = match on_network(limit, move |cancel| sent.send(&client, view, 2 * limit, cancel)).await? {
            Reply::Read(outcome) => return outcome,
            Reply::Moved { status, to } => (status, to),
        };
        let next = hop.redirected(status, &to)?;
        if next.url.target != hop.url.target
            && let Some(approval) = next.approval(call)?
        {
            approval.obtain(&**call.host).await?;
        }
        hop = next;
    }
    Err(format!("It redirects more than {MOST_REDIRECTS} times.").into())
}

impl Hop {
    fn first(call: &Call, request: Fetch) -> Result<Self, Failure> {
        let url = Url::given(&request.url)?;
        let body = request.body.map(|body| body.0).unwrap_or_default();
        let method = given(&request.method).unwrap_or(if body.is_empty() { "GET" } else { "POST" });
        let known = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
            .into_iter()
            .find(|name| name.eq_ignore_ascii_case(method));
        let method = known.ok_or("`method` must be GET, HEAD, POST, PUT, PATCH or DELETE.")?;
        if matches!(method, "GET" | "HEAD") && !body.is_empty() {
            return Err(format!("{method} takes no `body`.").into());
        }
        let mut headers = request.headers;
        headers.iter_mut().for_each(|(name, _)| name.make_ascii_lowercase());
        headers.retain(|(name, _)| !OUR_HEADERS.contains(&name.as_str()));
        let hop = Self { url, method, headers, body };
        if (hop.purpose() == Purpose::Sending || !hop.headers.is_empty()) && !call.policy.grants(Privilege::Web) {
            return Err(Failure::refused("tools.guests.grant", "a guest may only read pages. Give `url` alone."));
        }
        Ok(hop)
    }

    fn purpose(&self) -> Purpose {
        if matches!(self.method, "GET" | "HEAD") { Purpose::Reading } else { Purpose::Sending }
    }

    fn approval(&self, call: &Call) -> Result<Option<Approval>, Failure> {
        let headers: String = self.headers.iter().map(|(name, value)| format!("\n{name}: {value}")).collect();
        let shown = format!("{} {}{headers}\n\n{}", self.method, self.url, self.body);
        approval(call, &self.url.target, self.purpose(), shown.trim_end())
    }

    /// Neither the model's headers nor its body go to a site that the model did not name.
    fn redirected(&self, status: u16, to: &str) -> Result<Self, Failure> {
        let url = self.url.join(to).ok_or("It redirects to something that is not a web address.")?;
        let same_site = url.origin() == self.url.origin();
        let headers = if same_site { self.headers.clone() } else { Vec::new() };
        match self.purpose() {
            Purpose::Sending if status < 307 => Ok(Self { url, method: "GET", headers, body: String::new() }),
            Purpose::Sending if !same_site => {
                Err(format!("The server wants the request sent to {} instead. It was not.", url.origin()).into())
            }
            _ => Ok(Self { url, headers, ..self.clone() }),
        }
    }

    fn send(&self, client: &Client, view: View, silence: Duration, cancel: &Cancel) -> Result<Reply, Failure> {
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&self.body).is_ok();
        let usual = [
            ("user-agent", USER_AGENT),
            ("accept", "text/markdown, text/html;q=0.9, */*;q=0.8"),
            ("accept-encoding", "gzip"),
            ("content-type", if is_json { "application/json" } else { "text/plain; charset=utf-8" }),
        ];
        let mut headers: Vec<_> = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        for (name, value) in usual {
            if headers.iter().all(|(given, _)| *given != name) && (name != "content-type" || !self.body.is_empty()) {
                headers.push((name, value));
            }
        }
        let (method, url) = (Method::Named(self.method), self.url.to_string());
        let request = Request { method, url: &url, headers: &headers, body: self.body.as_bytes(), silence };
        let response = client.send(&request, cancel).map_err(|error| {
            if error.is_private() {
                return Failure::refused(
                    "web.allow_hosts",
                    &format!("{error}. Only the owner's settings can open it."),
                );
            }
            let doubt = error.maybe_sent() && self.purpose() == Purpose::Sending;
            format!("The request failed: {error}.{}", if doubt { " It may have taken effect." } else { "" }).into()
        })?;
        Ok(match (response.status, response.header("location")) {
            (status @ (301..=303 | 307 | 308), Some(to)) => Reply::Moved { status, to: to.to_owned() },
            _ => Reply::Read(self.report(response, view)),
        })
    }

    fn report(&self, response: Response, mut view: View) -> Outcome {
        let status = response.status;
        if status >= 400 {
            view.span.chars = view.span.chars.min(ERROR_CHARS);
        }
        let about = ["content-type", "content-length"]
            .map(|name| Some(format!("{name}: {}\n", text::line(response.header(name)?, 100))));
        let media_type = response.header("content-type").unwrap_or_default().to_owned();
        let mut body = Body::open(response).map_err(|error| format!("HTTP {status}, but then {error}."))?;
        let mut window = Window::new(view.span);
        // The last address is the server's choice, and so it is marked as untrusted too.
        let mut content = format!("URL: {}\n", text::line(&self.url.to_string(), 300));
        match body.kind {
            _ if self.method == "HEAD" => content.extend(about.into_iter().flatten()),
            Kind::Binary => content.extend(about.into_iter().flatten()),
            Kind::Html => {
                let title;
                (title, window) = page::convert(&mut body, self.url.clone(), view.links, window);
                content.extend((!title.is_empty()).then(|| format!("Title: {title}\n")));
            }
            Kind::Text => {
                let mut piece = [0; 4096];
                while let Ok(length @ 1..) = body.read(&mut piece)
                    && !window.is_full()
                {
                    window.push(&String::from_utf8_lossy(&piece[..length]));
                }
            }
        }
        let (text, next) = window.finish();
        let mut result = format!("HTTP {status}\n{}", untrusted::wrap(&format!("{content}\n{text}"), usize::MAX));
        let note = match (next, body.cut_short.take(), body.kind) {
            _ if self.method == "HEAD" || status >= 400 => None,
            (_, _, Kind::Binary) => {
                let saved = view.media.receive(self.url.file_name(), &media_type, body.unbounded());
                Some(format!("This is not text. {}", saved.unwrap_or_else(|why| why.to_string())))
            }
            (Some(_), ..) if self.purpose() == Purpose::Sending => Some("The rest is left out.".to_owned()),
            (Some(next), ..) => Some(format!("There is more. To go on, use offset={next}.")),
            (_, Some(why), _) => Some(format!("Cut short: {why}.")),
            _ if text.is_empty() && view.span.offset > 0 => Some("There is nothing at this offset.".to_owned()),
            (_, _, Kind::Html) if text.is_empty() => Some("The page has no text. It may need a browser.".to_owned()),
            _ => None,
        };
        if let Some(note) = note {
            write!(result, "\n[{note}]").ok();
        }
        if status >= 400 { Err(result.into()) } else { Ok(result) }
    }
}
