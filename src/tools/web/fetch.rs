//! `web_fetch`: one request and its redirects, each hop checked like the first.

use std::fmt::Write;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use super::body::{Body, Kind};
use super::{Load, Passage, Span, SpanArguments, USER_AGENT, Url, Window, page};
use crate::config::{Credential, Privilege};
use crate::net::{Cancel, Client, Method, Reach, Request, Response};
use crate::tools::blocking::on_network;
use crate::tools::media::{DocumentError, MediaFolder};
use crate::tools::provenance::outside;
use crate::tools::{Approval, Call, Failure, Lines, Outcome, Plan, Tool, ToolRequest, Wording, untrusted};
use crate::types::arguments::{Inline, JsonText, Pairs, arguments, given};
use crate::types::text;

pub const TOOL: Tool = Tool::new::<Fetch>("web_fetch", "Read a page, download a file or call an API. Copy url from a message, search or page; one you compose needs approval.").for_guests();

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
    Moved {
        status: u16,
        to: String,
    },
    Read(Outcome),
    /// What was not text, with the lines about it and its path in the workspace.
    Saved {
        status: u16,
        about: String,
        path: String,
    },
}

impl ToolRequest for Fetch {
    fn plan<'a>(self, call: &'a Call<'a>) -> Result<Plan<'a>, Failure> {
        let view = View {
            span: self.span.0.within(call.room, USUAL_CHARS),
            links: given(&self.extract_mode) != Some("text"),
            media: Arc::new(call.tools.media_folder(call.caller)?),
        };
        let hop = Hop::first(call, self)?;
        let mut passage = Passage::to(call, &hop.url, hop.load(), &hop.exact(), &hop.data())?;
        let for_host = passage.approval.take().filter(|_| call.policy.is_free(call.name));
        let approval = hop.use_of_credential(call).or(for_host);
        Ok(Plan { approval, effects: hop.sends(), work: Box::pin(follow(call, hop, passage, view)) })
    }
}

async fn follow<'a>(call: &Call<'a>, mut hop: Hop, mut passage: Passage<'a>, view: View) -> Outcome {
    let web = &call.settings.web;
    let trusted = call.policy.grants(Privilege::Web);
    let client = call.tools.client.public_only(if trusted { web.allow_hosts.clone() } else { Vec::new() });
    passage.set_out(call);
    let mut credential = hop.credential(call).map(|credential| {
        let token = credential.token.expose();
        match &credential.header {
            Some(name) => (name.to_ascii_lowercase(), token.to_owned()),
            None => ("authorization".to_owned(), format!("Bearer {token}")),
        }
    });
    for _ in 0..=MOST_REDIRECTS {
        let (client, mut sent, shown, limit) = (client.clone(), hop.clone(), view.clone(), web.timeout);
        if let Some((name, value)) = credential.take() {
            sent.headers.retain(|(other, _)| *other != name);
            sent.headers.push((name, value));
        }
        let outcome = match on_network(limit, move |cancel| sent.send(&client, shown, 2 * limit, cancel)).await? {
            Reply::Moved { status, to } => {
                hop = hop.redirected(status, &to)?;
                passage = passage.redirected(call, &hop.url, hop.load(), &hop.exact())?;
                passage.obtain(call).await?;
                continue;
            }
            Reply::Read(outcome) => outcome,
            Reply::Saved { status, about, path } => {
                Ok(format!("HTTP {status}\n{}", saved(call, &view, about, &path).await))
            }
        };
        if !hop.is_for_own_device(call) {
            call.provenance().add_strangers_text();
        }
        outcome.iter().for_each(|page| passage.learn_from(call, page));
        return outcome;
    }
    Err(format!("It redirects more than {MOST_REDIRECTS} times.").into())
}

/// A document is shown from its start. Its rest is read from the disk, and not fetched again.
async fn saved(call: &Call<'_>, view: &View, mut content: String, path: &str) -> String {
    let lines = Lines::from_start(view.span.bytes.min(view.span.chars).saturating_sub(content.len()).max(500));
    let text = match call.tools.open_saved(path) {
        Ok(file) => call.tools.read_document(None, file, lines).await,
        Err(_) => Err(DocumentError::NotADocument),
    };
    let note = match text {
        Ok(text) => {
            content += &format!("\n{text}");
            "For more of this document, use `read` or `pdf` on its file.".to_owned()
        }
        Err(DocumentError::NotADocument) => "This is not text.".to_owned(),
        Err(why) => format!("This document was not read. {why}"),
    };
    format!("{}\n[{note} Saved as {}]", untrusted::wrap(&content, usize::MAX), view.media.as_seen(path))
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
        if hop.load() != Load::Nothing && !call.policy.grants(Privilege::Web) {
            return Err(Failure::refused("tools.guests.grant", "a guest may only read pages. Give `url` alone."));
        }
        Ok(hop)
    }

    fn sends(&self) -> bool {
        !matches!(self.method, "GET" | "HEAD")
    }

    fn load(&self) -> Load {
        match self.headers[..] {
            _ if self.sends() => Load::Data,
            [] => Load::Nothing,
            _ => Load::Headers,
        }
    }

    /// What goes with the address.
    fn data(&self) -> String {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        let deed = if self.method == "DELETE" { "This deletes what is at that address.\n" } else { "" };
        format!("{deed}{headers}\n{}", self.body).trim_end().to_owned()
    }

    fn exact(&self) -> String {
        format!("{} {}\n{}", self.method, self.url, self.data()).trim_end().to_owned()
    }

    fn credential<'a>(&self, call: &Call<'a>) -> Option<&'a Credential> {
        let is_bound = |it: &&Credential| Url::parse(&it.url).is_some_and(|url| url.origin() == self.url.origin());
        call.settings.web.credentials.iter().find(is_bound).filter(|_| call.policy.grants(Privilege::Web))
    }

    /// Only the settings open such an address. Without a token, a program on this machine is just a site.
    fn is_for_own_device(&self, call: &Call) -> bool {
        match Reach::of_url(&self.url.origin()) {
            Reach::Home => true,
            Reach::Loopback => self.credential(call).is_some(),
            Reach::Internet => false,
        }
    }

    /// "Always" holds for one path, so that a yes for the lights is none for the locks.
    fn use_of_credential(&self, call: &Call) -> Option<Approval> {
        let (name, address) = (&self.credential(call)?.name, self.url.to_string());
        let (path, query) = address.split_once('?').unwrap_or((&address, ""));
        // Many small devices are switched by a GET.
        if !self.sends() && (query.is_empty() || !self.is_for_own_device(call)) {
            return None;
        }
        let shown = format!("{address}\n{}", self.data());
        let wording = Wording::new(&format!("May I send this to {name}, with your key for it?"), shown.trim_end());
        outside::approval(call, &format!("{} {path}", self.method), wording, &|_| false)
    }

    /// Neither the model's headers nor its body go to a site that the model did not name.
    fn redirected(&self, status: u16, to: &str) -> Result<Self, Failure> {
        let url = self.url.join(to).ok_or("It redirects to something that is not a web address.")?;
        let same_site = url.origin() == self.url.origin();
        let headers = if same_site { self.headers.clone() } else { Vec::new() };
        match self.sends() {
            true if status < 307 => Ok(Self { url, method: "GET", headers, body: String::new() }),
            true if !same_site => {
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
            let doubt = error.maybe_sent() && self.sends();
            format!("The request failed: {error}.{}", if doubt { " It may have taken effect." } else { "" }).into()
        })?;
        Ok(match (response.status, response.header("location")) {
            (status @ (301..=303 | 307 | 308), Some(to)) => Reply::Moved { status, to: to.to_owned() },
            _ => self.report(response, view).unwrap_or_else(|why| Reply::Read(Err(why))),
        })
    }

    fn report(&self, response: Response, mut view: View) -> Result<Reply, Failure> {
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
            Kind::Binary => {
                content.extend(about.into_iter().flatten());
                if status < 400 {
                    let path = view.media.receive(self.url.file_name(), &media_type, body.unbounded());
                    let path = path.map_err(|why| format!("HTTP {status}. This is not text. {why}"))?;
                    return Ok(Reply::Saved { status, about: content, path });
                }
            }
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
            (Some(_), ..) if self.sends() => Some("The rest is left out.".to_owned()),
            (Some(next), ..) => Some(format!("There is more. To go on, use offset={next}.")),
            (_, Some(why), _) => Some(format!("Cut short: {why}.")),
            _ if text.is_empty() && view.span.offset > 0 => Some("There is nothing at this offset.".to_owned()),
            (_, _, Kind::Html) if text.is_empty() => Some("The page has no text. It may need a browser.".to_owned()),
            _ => None,
        };
        if let Some(note) = note {
            write!(result, "\n[{note}]").ok();
        }
        Ok(Reply::Read(if status >= 400 { Err(result.into()) } else { Ok(result) }))
    }
}
