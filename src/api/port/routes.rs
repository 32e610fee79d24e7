//! Which request goes where, and what it must show first.

use hyper::StatusCode;
use hyper::body::{Bytes, Incoming};
use serde_json::{Value, json};

use super::guard::Door;
use super::http::{self, Content, Refusal, Response, word};
use super::openai::{self, Dialect};
use super::run::Run;
use super::{Port, Visit, hooks, socket};
use crate::gateway::{Order, Via};
use crate::types::SessionKey;

/// Room for a file of 5 MB in base64.
pub const MESSAGE_BYTES: usize = 8 << 20;
const TOOL_BYTES: usize = 1 << 20;
const HOOK_BYTES: usize = 256 << 10;
const PAGE: [(&str, &str, &str); 4] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/page.js", "text/javascript; charset=utf-8", include_str!("page/page.js")),
    ("/page.css", "text/css; charset=utf-8", include_str!("page/page.css")),
    ("/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
];

pub async fn respond(visit: &Visit, request: hyper::Request<Incoming>) -> Response {
    route(visit, request).await.unwrap_or_else(Refusal::into_response)
}

async fn route(visit: &Visit, mut request: hyper::Request<Incoming>) -> Result<Response, Refusal> {
    let upgrade = hyper::upgrade::on(&mut request);
    let (head, body) = request.into_parts();
    let (port, path, visitor) = (&*visit.port, head.uri.path(), visit.visitor(&head.headers));
    let method = if head.method == "HEAD" { "GET" } else { head.method.as_str() };
    match (method, path) {
        ("GET", "/healthz" | "/health") => return Ok(ok(&json!({ "ok": true, "status": "live" }))),
        ("GET", "/readyz" | "/ready") => {
            return Ok(readiness(port, visitor.and_then(|visitor| visit.admit(Door::Owner, &visitor)).is_ok()));
        }
        _ => {}
    }
    let visitor = visitor?;
    if let Some(key) = http::header(&head.headers, "sec-websocket-key").filter(|_| method == "GET") {
        visit.upgrade.set(Some((upgrade, visitor)));
        return Ok(socket::accept(key));
    }
    if let Some((_, kind, text)) = PAGE.into_iter().find(|(name, ..)| method == "GET" && *name == path) {
        return Ok(http::response(StatusCode::OK, kind, Content::Whole(Some(Bytes::from_static(text.as_bytes())))));
    }
    if let ("POST", Some(name)) = (method, path.strip_prefix("/hooks/")) {
        if head.uri.query().is_some_and(|query| query.contains("token=")) {
            return Err(Refusal::invalid("An address ends up in logs. Send the token as Authorization: Bearer."));
        }
        visit.admit(Door::Hooks, &visitor)?;
        return Ok(ok(&hooks::call(port, name, &http::read(body, HOOK_BYTES).await?)?));
    }
    visit.admit(Door::Owner, &visitor)?;
    match (method, path) {
        ("POST", "/v1/chat/completions" | "/v1/responses") => {
            let dialect = if path == "/v1/responses" { Dialect::Responses } else { Dialect::Chat };
            let request = http::object(&http::read(body, MESSAGE_BYTES).await?)?;
            openai::complete(port, dialect, &head.headers, request).await
        }
        ("POST", "/tools/invoke") => {
            let request = http::object(&http::read(body, TOOL_BYTES).await?)?;
            invoke(port, request).await
        }
        ("GET", _) if path.starts_with("/v1/models") => Ok(ok(&openai::models(port, path)?)),
        _ => Err(Refusal::new(StatusCode::NOT_FOUND, "There is no such route, or not for that method.")),
    }
}

fn ok(value: &Value) -> Response {
    http::json(StatusCode::OK, value)
}

/// Only an owner learns what is wrong.
fn readiness(port: &Port, is_owner: bool) -> Response {
    let failing = port.gateway.failing();
    let status = if failing.is_empty() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let mut answer = json!({ "ready": failing.is_empty() });
    if is_owner {
        (answer["failing"], answer["uptimeMs"]) = (failing.into(), port.gateway.uptime_ms().into());
    }
    http::json(status, &answer)
}

async fn invoke(port: &Port, mut request: Value) -> Result<Response, Refusal> {
    let mut arguments = match request["args"].take() {
        Value::Null => json!({}),
        arguments @ Value::Object(_) => arguments,
        _ => return Err(Refusal::invalid("`args` must be an object.")),
    };
    if let Some(action) = word(&request, "action") {
        arguments["action"] = action.into();
    }
    let tool = word(&request, "tool").ok_or_else(|| Refusal::invalid("`tool` is missing."))?.to_owned();
    let session = SessionKey::new(word(&request, "sessionKey").unwrap_or("tools"));
    let mut run =
        Run::start(&port.gateway, Via::Api, &session, Order::Call { tool, arguments: arguments.to_string() }).await?;
    match run.finish().await {
        Ok(text) => Ok(ok(&json!({ "ok": true, "result": { "content": [{ "type": "text", "text": text }] } }))),
        Err(why) if why.starts_with("There is no tool") => Err(Refusal::new(StatusCode::NOT_FOUND, &why)),
        Err(why) if why.starts_with("Refused by") => Err(Refusal::new(StatusCode::FORBIDDEN, &why)),
        Err(why) => Err(Refusal::invalid(&why)),
    }
}
