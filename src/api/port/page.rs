//! What the page's script calls, under `/page/`. A device shows its cookie, and anyone else what the API asks for.

use std::io::{self, Read};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Buf, Bytes, Incoming};
use hyper::http::request::Parts;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};

use super::Visit;
use super::guard::{Realm, Visitor};
use super::http::{self, BODY_TIME, Content, Refusal, Response};
use crate::gateway::{Declined, Edit, Reader, Said};
use crate::host::task;
use crate::types::{Address, Format, Sink};

const CALL_BYTES: usize = 1 << 20;
const UPLOAD_BYTES: usize = 50 << 20;
/// A browser that hears nothing for longer than this knows that its link is down.
const LONGEST_WAIT: Duration = Duration::from_secs(8);
/// The most that browsers allow. Each visit renews it.
const COOKIE_SECS: u32 = 400 * 86_400;
const SIGNED_OUT: &str = "This device is not signed in.";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    id: String,
    text: String,
    name: String,
    names: Vec<String>,
    edits: Vec<Edit>,
    number: Option<u64>,
    mark: String,
    /// For `news`: any change ends the wait, and not just one in the conversation.
    eager: bool,
}

struct Asked<'a> {
    visit: &'a Visit,
    head: &'a Parts,
    visitor: Visitor,
}

pub async fn respond(visit: &Visit, visitor: Visitor, head: &Parts, body: Incoming) -> Result<Response, Refusal> {
    let (asked, verb) = (Asked { visit, head, visitor }, head.uri.path().trim_start_matches("/page/"));
    match (head.method.as_str(), verb) {
        ("GET", "file") => return asked.download().await,
        ("POST", "in") => return asked.sign_in(serde_json::from_slice(&http::read(body, 4096).await?)?),
        ("POST", _) => {}
        _ => return Err(Refusal::NotFound("There is no such route, or not for that method.")),
    }
    let reader = asked.reader()?;
    if verb == "upload" {
        let sink =
            reader.upload(&asked.query("id"), asked.query("place").parse().unwrap_or(0), &asked.query("name"))?;
        return save(body, sink).await.map(|()| http::json(StatusCode::OK, &Value::Null));
    }
    let call: Call = serde_json::from_slice(&http::read(body, CALL_BYTES).await?)?;
    let Call { id, text, name, names, number, .. } = &call;
    let done = |()| Value::Null;
    let answer = match verb {
        "news" => asked.news(&call).await?,
        "say" | "press" if id.is_empty() => return Err(Refusal::Missing("id")),
        "say" | "press" => done(reader.say(Said { id, text, is_press: verb == "press", files: names })?),
        "read" => {
            reader.mark_read(names);
            Value::Null
        }
        "earlier" => json!(reader.earlier(number.unwrap_or(0))?),
        "list" => json!(reader.conversations(text).await?),
        "delete" => done(reader.delete()?),
        "look" => reader.look(text)?,
        "usage" => reader.usage(30)?,
        "settings" => reader.settings()?,
        "revise" => done(reader.revise(&call.edits)?),
        "folder" => reader.folder(name).await?.into(),
        "write" => done(reader.write(name, text)?),
        "out" => {
            reader.sign_out();
            Value::Null
        }
        _ => return Err(Refusal::NotFound("There is no such route, or not for that method.")),
    };
    Ok(http::json(StatusCode::OK, &answer))
}

impl Asked<'_> {
    fn query(&self, name: &str) -> String {
        let mut pairs = url::form_urlencoded::parse(self.head.uri.query().unwrap_or_default().as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned()).unwrap_or_default()
    }

    /// A browser sends a host's cookies to all its ports.
    fn cookie_name(&self) -> String {
        format!("peaclaw{}=", self.visit.port.settings.listen.port())
    }

    fn token(&self) -> Option<&str> {
        let name = self.cookie_name();
        http::header(&self.head.headers, "cookie")?.split(';').find_map(|cookie| cookie.trim().strip_prefix(&name))
    }

    fn reader(&self) -> Result<Reader, Refusal> {
        let gateway = &self.visit.port.gateway;
        let token = self.token().filter(|_| self.visitor.vouched);
        let reader = match token.map(|token| gateway.reader_by(token)).transpose().map_err(Declined::from)?.flatten() {
            Some(reader) => Some(reader),
            None => {
                self.visit.admit(Realm::Owner, &self.visitor).map_err(|_| Refusal::Unauthorized(SIGNED_OUT))?;
                gateway.owner_at_page().map_err(Declined::from)?
            }
        };
        self.visit.known.set(true);
        Ok(reader.ok_or(Refusal::Unauthorized(SIGNED_OUT))?.enter(&self.query("in"))?)
    }

    /// With a code from `/page`, or the port's token or password. With neither, it renews the cookie.
    fn sign_in(mut self, Call { text, name, .. }: Call) -> Result<Response, Refusal> {
        let gateway = &self.visit.port.gateway;
        let token = if text.is_empty() {
            self.reader()?;
            self.token().unwrap_or_default().to_owned()
        } else {
            self.visit.must_be_free(Realm::Owner, &self.visitor)?;
            let invited = self.visitor.vouched.then(|| gateway.redeem(&text)).flatten();
            self.visitor.secret = self.visitor.secret.take().or(Some(text));
            if invited.is_none() {
                let wrong =
                    "That is neither the password nor a fresh code. A code or a link works once, for 15 minutes.";
                self.visit.admit(Realm::Owner, &self.visitor).map_err(|_| Refusal::Unauthorized(wrong))?;
            }
            self.reader_by_cookie().inspect(Reader::sign_out);
            gateway.add_device(invited.unwrap_or_else(Address::page_owner), &name).map_err(Declined::from)?
        };
        let is_encrypted = http::header(&self.head.headers, "origin").is_some_and(|it| it.starts_with("https:"));
        let secure = if is_encrypted { "; Secure" } else { "" };
        let cookie = format!("{}{token}; Max-Age={COOKIE_SECS}; HttpOnly; SameSite=Strict{secure}", self.cookie_name());
        let mut response = http::json(StatusCode::OK, &Value::Null);
        http::set(&mut response, "set-cookie", &cookie);
        Ok(response)
    }

    fn reader_by_cookie(&self) -> Option<Reader> {
        self.visit.port.gateway.reader_by(self.token()?).ok()?
    }

    /// Waits until there is any. The reader is found anew each time, since they may have been signed out.
    async fn news(&self, call: &Call) -> Result<Value, Refusal> {
        let (mut news, until, mut is_due) = (self.visit.port.gateway.news(), Instant::now() + LONGEST_WAIT, false);
        loop {
            let feed = self.reader()?.feed(call.number, &call.mark)?;
            if is_due || feed.mark != call.mark {
                return Ok(json!(feed));
            }
            is_due = timeout_at(until, news.changed()).await.is_err() || call.eager;
        }
    }

    /// Only what a browser cannot run is shown. All else is a download.
    async fn download(&self) -> Result<Response, Refusal> {
        let path = self.query("path");
        let file = self.reader()?.file(&path).await.map_err(|_| Refusal::NotFound("That file is no longer there."))?;
        let is_drawing = file.format == Format::Other && path.to_lowercase().ends_with(".svg");
        let kind = if is_drawing { "image/svg+xml" } else { file.format.mime() };
        let mut response = http::response(StatusCode::OK, kind, Content::File(file.reader(), file.size));
        let name = percent_encoding::utf8_percent_encode(&file.name, percent_encoding::NON_ALPHANUMERIC);
        let way = if file.format.is_picture() { "inline" } else { "attachment" };
        http::set(&mut response, "content-disposition", &format!("{way}; filename*=UTF-8''{name}"));
        http::set(&mut response, "content-security-policy", "default-src 'none'; style-src 'unsafe-inline'; sandbox");
        Ok(response)
    }
}

/// Passes a body to the disk as it comes. One that breaks off leaves no file.
async fn save(mut body: Incoming, sink: Sink) -> Result<(), Refusal> {
    let (pieces, waiting) = mpsc::channel(2);
    let saving = task::blocking(move || sink(&mut Upload { waiting, piece: Bytes::new() }));
    let mut bytes = 0;
    while let Some(frame) = timeout(BODY_TIME, body.frame()).await.map_err(|_| Refusal::TooSlow)? {
        let piece = frame.map_err(|_| Refusal::TooSlow)?.into_data().unwrap_or_default();
        bytes += piece.len();
        if bytes > UPLOAD_BYTES {
            return Err(Refusal::TooLarge(UPLOAD_BYTES));
        } else if pieces.send(Some(piece)).await.is_err() {
            break;
        }
    }
    pieces.send(None).await.ok();
    let failed = |why| Refusal::Failed { status: StatusCode::BAD_REQUEST, why: format!("I could not save it: {why}.") };
    saving.await.flatten().map(drop).map_err(failed)
}

/// `None` marks the end.
struct Upload {
    waiting: mpsc::Receiver<Option<Bytes>>,
    piece: Bytes,
}

impl Read for Upload {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            let Some(piece) = self.waiting.blocking_recv().ok_or(io::ErrorKind::UnexpectedEof)? else { return Ok(0) };
            self.piece = piece;
        }
        (&mut self.piece).reader().read(buffer)
    }
}
