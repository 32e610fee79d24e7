//! OpenClaw's WebSocket protocol, versions 3 and 4: the greeting and the envelopes.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use hyper::StatusCode;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::events::{self, Told};
use super::guard::{Realm, Visitor};
use super::http::{self, Content, Refusal, Response};
use super::requests::{Frame, Params};
use super::routes::MESSAGE_BYTES;
use super::{GREETING_TIME, Port, Visit, chat, methods};
use crate::config::Auth;
use crate::net::websocket::{Stream, WebSocket, accept_key};
use crate::types::{UnixMs, redact, text};

const GREETING_BYTES: usize = 64 << 10;
const REQUESTS_AT_ONCE: usize = 32;
const TICK: Duration = Duration::from_secs(30);
const POLICY_VIOLATION: u16 = 1008;

/// The far end of a connection, as a request's task sees it.
#[derive(Clone)]
pub struct Client {
    pub port: Rc<Port>,
    pub wants_tools: bool,
    out: mpsc::Sender<Value>,
}

impl Client {
    pub async fn emit(&self, name: &str, payload: Value) {
        let _ = self.out.send(event(name, payload)).await;
    }

    pub async fn answer(&self, id: &str, outcome: Result<Value, Refusal>) {
        let _ = self.out.send(answer(id, outcome)).await;
    }
}

pub fn accept(key: &str) -> Response {
    let mut response = Response::new(Content::Whole(None));
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    http::set(&mut response, "connection", "Upgrade");
    http::set(&mut response, "upgrade", "websocket");
    http::set(&mut response, "sec-websocket-accept", &accept_key(key.as_bytes()));
    response
}

pub async fn attend(visit: &Visit, visitor: Visitor, stream: Box<dyn Stream>) -> io::Result<()> {
    let (mut socket, gateway) = (WebSocket::server(stream, GREETING_BYTES), &visit.port.gateway);
    send(&mut socket, &event("connect.challenge", json!({ "nonce": text::random_code(16), "ts": UnixMs::now() })))
        .await?;
    let mut first: Frame =
        serde_json::from_slice(&tokio::time::timeout(GREETING_TIME, socket.receive()).await??).unwrap_or_default();
    let params = Params::of(first.take_params()).unwrap_or_default();
    let id = first.id.get().unwrap_or("connect");
    match greet(visit, visitor, first.method.get(), &params) {
        Ok(hello) => send(&mut socket, &answer(id, Ok(hello))).await?,
        Err((why, details)) => {
            let mut refusal = answer(id, Err(why));
            refusal["error"]["details"] = details;
            send(&mut socket, &refusal).await?;
            return socket.close(POLICY_VIOLATION).await;
        }
    }
    socket.longest = MESSAGE_BYTES;
    let has = |capability| params.caps.iter().any(|given| given == capability);
    let (out, mut frames) = mpsc::channel(4);
    let client = Client { port: visit.port.clone(), wants_tools: has("tool-events"), out };
    let (mut requests, mut news, mut told) = (JoinSet::new(), gateway.news(), Told::new(gateway));
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    news.mark_changed();
    loop {
        let frames: Vec<Value> = tokio::select! {
            received = socket.receive() => {
                let Ok(received) = received else { return socket.close(1000).await };
                let request: Frame = serde_json::from_slice(&received).unwrap_or_default();
                let Some(id) = request.id.get().map(str::to_owned) else { return socket.close(POLICY_VIOLATION).await };
                if requests.len() < REQUESTS_AT_ONCE {
                    requests.spawn_local(serve(client.clone(), id, request));
                    continue;
                }
                vec![answer(&id, Err(Refusal::Invalid("Too many requests are open on this connection.")))]
            }
            Some(frame) = frames.recv() => vec![frame],
            Some(_) = requests.join_next() => continue,
            // A channel's health changes with no commit.
            _ = ticks.tick() => [vec![event("tick", json!({ "ts": UnixMs::now() }))], told.catch_up(gateway)].concat(),
            _ = news.changed() => told.catch_up(gateway),
        };
        for frame in &frames {
            send(&mut socket, frame).await?;
        }
    }
}

async fn serve(client: Client, id: String, mut request: Frame) {
    let params = request.take_params();
    match request.method.get().unwrap_or_default() {
        method @ ("chat.send" | "agent") => match Params::of(params) {
            Ok(params) => chat::send(&client, &id, method == "agent", params).await,
            Err(why) => client.answer(&id, Err(why)).await,
        },
        method => client.answer(&id, methods::call(&client.port.gateway, method, params).await).await,
    }
}

/// The answer to the first request, or a refusal and its details. A device key is not looked at: the token counts.
fn greet(
    visit: &Visit,
    mut visitor: Visitor,
    method: Option<&str>,
    params: &Params,
) -> Result<Value, (Refusal, Value)> {
    if method != Some("connect") || params.role.get().is_some_and(|role| role != "operator") {
        return Err((Refusal::Invalid("The first request must be connect, with the role operator."), json!({})));
    }
    let protocol = [4, 3].into_iter().find(|version| (params.min_protocol..=params.max_protocol).contains(version));
    let mismatch = Refusal::Invalid("protocol mismatch: peaclaw speaks 3 and 4");
    let protocol = protocol.ok_or((mismatch, json!({ "expectedProtocol": 4 })))?;
    let by_password = matches!(visit.port.settings.auth, Auth::Password(_));
    if let Some((token, password)) = params.auth.as_ref().map(|auth| (auth.token.get(), auth.password.get())) {
        let given = if by_password { password.or(token) } else { token.or(password) };
        visitor.secret = visitor.secret.or(given.map(str::to_owned));
    }
    if let Err(refusal) = visit.admit(Realm::Owner, &visitor) {
        let code = match visitor.secret {
            _ if matches!(refusal, Refusal::LockedOut) => "AUTH_RATE_LIMITED",
            None => "AUTH_TOKEN_MISSING",
            Some(_) if by_password => "AUTH_PASSWORD_MISMATCH",
            Some(_) => "AUTH_TOKEN_MISMATCH",
        };
        return Err((refusal, json!({ "code": code })));
    }
    let gateway = &visit.port.gateway;
    let snapshot = json!({
        "presence": [], "health": methods::health(gateway), "uptimeMs": gateway.uptime_ms(),
        "stateVersion": { "presence": 0, "health": 0 },
    });
    let hello = json!({
        "type": "hello-ok",
        "protocol": protocol,
        "server": { "version": env!("CARGO_PKG_VERSION"), "connId": text::random_code(8) },
        "features": { "methods": methods::NAMES.split(' ').collect::<Value>(), "events": events::NAMES.split(' ').collect::<Value>() },
        "snapshot": snapshot,
        "policy": { "maxPayload": MESSAGE_BYTES, "maxBufferedBytes": MESSAGE_BYTES, "tickIntervalMs": TICK.as_secs() * 1000 },
        "auth": { "role": "operator", "scopes": ["operator.admin"] },
    });
    Ok(hello)
}

async fn send(socket: &mut WebSocket, frame: &Value) -> io::Result<()> {
    socket.send(&redact::scrub_known(&frame.to_string()));
    socket.flush().await
}

pub fn event(name: &str, payload: Value) -> Value {
    json!({ "type": "event", "event": name, "payload": payload })
}

/// Clients drop an envelope that has a null or any further key.
fn answer(id: &str, outcome: Result<Value, Refusal>) -> Value {
    let mut frame = json!({ "type": "res", "id": id, "ok": outcome.is_ok() });
    match outcome {
        Ok(payload) => frame["payload"] = payload,
        Err(why) => frame["error"] = json!({ "code": "INVALID_REQUEST", "message": why.to_string() }),
    }
    frame
}
