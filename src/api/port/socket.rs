//! OpenClaw's WebSocket protocol, versions 3 and 4: an operator's connection, and the envelopes.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use hyper::StatusCode;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Interval, MissedTickBehavior};

use super::events::Told;
use super::guard::Visitor;
use super::handshake::{Admitted, Connect, TurnedAway};
use super::http::{self, Content, Refusal, Response};
use super::requests::{self, Frame};
use super::routes::MESSAGE_BYTES;
use super::{GREETING_TIME, Port, Visit, chat, methods, node};
use crate::gateway::{Device, Scopes};
use crate::net::websocket::{Stream, WebSocket, accept_key};
use crate::types::{LocalFuture, UnixMs, redact, text};

const GREETING_BYTES: usize = 64 << 10;
const REQUESTS_AT_ONCE: usize = 32;
pub const TICK: Duration = Duration::from_secs(30);
pub const POLICY_VIOLATION: u16 = 1008;

/// The far end of a connection, as a request's task sees it.
pub struct Client {
    pub port: Rc<Port>,
    /// `None` if it could not be known again.
    pub id: Option<String>,
    pub scopes: Scopes,
    /// It came by its key, and not by the port's token.
    pub is_app: bool,
    pub wants_tools: bool,
    out: mpsc::Sender<Out>,
    pings: Cell<u64>,
    /// The last ping that it has answered.
    pongs: watch::Sender<u64>,
}

enum Out {
    Frame(Value),
    Ping(Receipt),
}

/// Stands for all that was sent before it. The protocol confirms no event, so a ping does that.
#[derive(Clone, Copy)]
pub struct Receipt(u64);

impl Client {
    pub async fn emit(&self, name: &str, payload: Value) {
        let _ = self.out.send(Out::Frame(event(name, payload))).await;
    }

    pub async fn answer(&self, id: &str, outcome: Result<Value, Refusal>) {
        let _ = self.out.send(Out::Frame(answer(id, outcome))).await;
    }

    pub async fn ask_for_receipt(&self) -> Receipt {
        // Its place comes before its number, so that the numbers go out in order.
        let place = self.out.reserve().await;
        let receipt = Receipt(self.pings.replace(self.pings.get() + 1) + 1);
        place.into_iter().for_each(|place| place.send(Out::Ping(receipt)));
        receipt
    }

    pub fn has_given(&self, receipt: Receipt) -> bool {
        *self.pongs.borrow() >= receipt.0
    }

    pub async fn gives(&self, receipt: Receipt) {
        let mut pongs = self.pongs.subscribe();
        while !self.has_given(receipt) && pongs.changed().await.is_ok() {}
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
    let nonce = text::random_code(24);
    send(&mut socket, &event("connect.challenge", json!({ "nonce": nonce, "ts": UnixMs::now() }))).await?;
    let mut first: Frame =
        serde_json::from_slice(&tokio::time::timeout(GREETING_TIME, socket.receive()).await??).unwrap_or_default();
    let connect: Result<Connect, _> = match first.method.get() {
        Some("connect") => requests::read(first.take_params()),
        _ => Err(Refusal::Invalid("The first request must be connect.")),
    };
    let id = first.id.get().unwrap_or("connect");
    let greeted = connect.map_err(TurnedAway::from).and_then(|it| Ok((it.admit(visit, visitor, &nonce)?, it)));
    let (admitted, connect) = match greeted {
        Ok(greeted) => greeted,
        Err(TurnedAway { why, details }) => {
            let mut refusal = answer(id, Err(why));
            refusal["error"]["details"] = details;
            send(&mut socket, &refusal).await?;
            return socket.close(POLICY_VIOLATION).await;
        }
    };
    // It goes out with the next read, by when a node can be called.
    socket.send(&answer(id, Ok(connect.hello(gateway, &admitted))).to_string());
    socket.longest = MESSAGE_BYTES;
    let id = connect.client_id(&admitted);
    let (device, scopes) = match admitted {
        Admitted::Node(device) => return node::attend(gateway, socket, device, &connect.commands).await,
        Admitted::App(device, scopes) => (Some(device), scopes),
        Admitted::Owner => (None, Scopes::ADMIN),
    };
    let ((out, frames), wants_tools) = (mpsc::channel(4), connect.caps.iter().any(|given| given == "tool-events"));
    let (port, pings, pongs) = (visit.port.clone(), Cell::new(0), watch::Sender::new(0));
    let client = Client { port, id, scopes, is_app: device.is_some(), wants_tools, out, pings, pongs };
    operate(Rc::new(client), device, socket, frames).await
}

async fn operate(
    client: Rc<Client>,
    device: Option<Device>,
    mut socket: WebSocket,
    mut out: mpsc::Receiver<Out>,
) -> io::Result<()> {
    let gateway = &client.port.gateway;
    let (mut news, mut told, mut ticks) = (gateway.news(), Told::new(gateway, client.scopes), ticks());
    let mut requests = JoinSet::new();
    for work in chat::catch_up(&client) {
        requests.spawn_local(work);
    }
    news.mark_changed();
    loop {
        let frames: Vec<Value> = tokio::select! {
            biased;
            _ = news.changed() => match device.as_ref().is_some_and(|device| gateway.has_changed(device, false)) {
                true => return socket.close(POLICY_VIOLATION).await,
                false => told.catch_up(gateway),
            },
            Some(out) = out.recv() => match out {
                Out::Frame(frame) => vec![frame],
                Out::Ping(Receipt(number)) => {
                    socket.ping(&number.to_string());
                    socket.flush().await?;
                    continue;
                }
            },
            Some(_) = requests.join_next() => continue,
            // A channel's health changes with no commit.
            _ = ticks.tick() => [vec![tick()], told.catch_up(gateway)].concat(),
            received = socket.receive() => {
                let Ok(received) = received else { return socket.close(1000).await };
                if let Some(number) = str::from_utf8(&received).ok().and_then(|pong| pong.parse().ok()) {
                    client.pongs.send_replace(number);
                    continue;
                }
                let request: Frame = serde_json::from_slice(&received).unwrap_or_default();
                let Some(id) = request.id.get().map(str::to_owned) else { return socket.close(POLICY_VIOLATION).await };
                if requests.len() < REQUESTS_AT_ONCE {
                    requests.spawn_local::<LocalFuture<()>>(Box::pin(serve(client.clone(), id, request)));
                    continue;
                }
                vec![answer(&id, Err(Refusal::Invalid("Too many requests are open on this connection.")))]
            }
        };
        for frame in &frames {
            send(&mut socket, frame).await?;
        }
    }
}

async fn serve(client: Rc<Client>, id: String, mut request: Frame) {
    let params = request.take_params();
    let method = request.method.get().unwrap_or_default();
    match (methods::permit(method, client.scopes), method) {
        (Err(why), _) => client.answer(&id, Err(why)).await,
        (_, "chat.send" | "agent") => chat::send(&client, &id, method == "agent", params).await,
        _ => client.answer(&id, methods::call(&client, method, params).await).await,
    }
}

pub fn ticks() -> Interval {
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

pub fn tick() -> Value {
    event("tick", json!({ "ts": UnixMs::now() }))
}

pub async fn send(socket: &mut WebSocket, frame: &Value) -> io::Result<()> {
    socket.send(&redact::scrub_known(&frame.to_string()));
    socket.flush().await
}

pub fn event(name: &str, payload: Value) -> Value {
    json!({ "type": "event", "event": name, "payload": payload })
}

/// Clients drop an envelope that has a null or any further key.
pub fn answer(id: &str, outcome: Result<Value, Refusal>) -> Value {
    let mut frame = json!({ "type": "res", "id": id, "ok": outcome.is_ok() });
    match outcome {
        Ok(payload) => frame["payload"] = payload,
        Err(why) => {
            let code = if matches!(why, Refusal::NotPaired(_)) { "NOT_PAIRED" } else { "INVALID_REQUEST" };
            frame["error"] = json!({ "code": code, "message": why.to_string() });
        }
    }
    frame
}
