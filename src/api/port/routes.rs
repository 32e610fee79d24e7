//! Which request goes where, and what it must show first.

use hyper::StatusCode;
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::guard::Realm;
use super::http::{self, Refusal, Response};
use super::openai::{self, Dialect};
use super::requests::Invocation;
use super::run::Run;
use super::{Port, Visit, assets, hooks, page, socket};
use crate::gateway::{Declined, Order};
use crate::tools::Rejection;
use crate::types::SessionKey;

/// Room for a file of 5 MB in base64.
pub const MESSAGE_BYTES: usize = 8 << 20;
const TOOL_BYTES: usize = 1 << 20;
const HOOK_BYTES: usize = 256 << 10;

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
            return Ok(readiness(port, visitor.and_then(|visitor| visit.admit(Realm::Owner, &visitor)).is_ok()));
        }
        _ => {}
    }
    let visitor = visitor?;
    if let Some(key) = http::header(&head.headers, "sec-websocket-key").filter(|_| method == "GET") {
        visit.upgrade.set(Some((upgrade, visitor)));
        return Ok(socket::accept(key));
    }
    if path.starts_with("/page/") {
        return Box::pin(page::respond(visit, visitor, &head, body)).await;
    }
    if let Some(asset) = (method == "GET").then(|| assets::find(path)).flatten() {
        return Ok(asset);
    }
    if let ("POST", Some(name)) = (method, path.strip_prefix("/hooks/")) {
        if head.uri.query().is_some_and(|query| query.contains("token=")) {
            return Err(Refusal::Invalid("An address ends up in logs. Send the token as Authorization: Bearer."));
        }
        visit.admit(Realm::Hooks, &visitor)?;
        return Ok(ok(&hooks::call(port, name, &http::read(body, HOOK_BYTES).await?)?));
    }
    visit.must_be_free(Realm::Owner, &visitor)?;
    let token = visitor.secret.as_ref().filter(|_| visitor.vouched);
    if let Some(speaker) = token.map(|it| port.gateway.speaker_by(it)).transpose().map_err(Declined::from)?.flatten() {
        visit.known.set(true);
        return match (method, path) {
            ("POST", "/v1/chat/completions") => {
                let request = serde_json::from_slice(&http::read(body, MESSAGE_BYTES).await?)?;
                openai::complete(port, Dialect::Chat, &head.headers, Some(speaker), request).await
            }
            ("GET", "/v1/models") => Ok(ok(&openai::speakers_models())),
            _ => Err(Refusal::Forbidden("A speaker's key is only for /v1/chat/completions and /v1/models.")),
        };
    }
    visit.admit(Realm::Owner, &visitor)?;
    match (method, path) {
        ("POST", "/v1/chat/completions" | "/v1/responses") => {
            let dialect = if path == "/v1/responses" { Dialect::Responses } else { Dialect::Chat };
            let request = serde_json::from_slice(&http::read(body, MESSAGE_BYTES).await?)?;
            openai::complete(port, dialect, &head.headers, None, request).await
        }
        ("POST", "/tools/invoke") => {
            let request = serde_json::from_slice(&http::read(body, TOOL_BYTES).await?)?;
            invoke(port, request).await
        }
        ("GET", _) if path.starts_with("/v1/models") => Ok(ok(&openai::models(port, path)?)),
        _ => Err(Refusal::NotFound("There is no such route, or not for that method.")),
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

async fn invoke(port: &Port, request: Invocation) -> Result<Response, Refusal> {
    let mut arguments = request.args.unwrap_or_default();
    arguments.extend(request.action.get().map(|action| ("action".to_owned(), action.into())));
    let order =
        Order::Call { tool: request.tool.required("tool")?.to_owned(), arguments: Value::from(arguments).to_string() };
    let session = SessionKey::new(request.session_key.get().unwrap_or("tools"));
    let mut run = Run::start(&port.gateway, &session, order).await?;
    let text = run.finish().await.map_err(|failure| {
        let status = match run.rejection {
            Some(Rejection::NoSuchTool) => StatusCode::NOT_FOUND,
            Some(Rejection::Refused) => StatusCode::FORBIDDEN,
            None => StatusCode::BAD_REQUEST,
        };
        Refusal::Failed { status, why: failure.to_string() }
    })?;
    Ok(ok(&json!({ "ok": true, "result": { "content": [{ "type": "text", "text": text }] } })))
}
