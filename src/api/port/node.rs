//! The node role of OpenClaw's protocol: carrying the model's calls to a paired app. It can ask for nothing itself.

use std::io;

use serde::Deserialize;
use serde_json::{Value, json};

use super::http::Refusal;
use super::requests::{self, Frame, Word};
use super::socket::{POLICY_VIOLATION, answer, event, send, tick, ticks};
use crate::gateway::{Device, PortApi};
use crate::net::websocket::WebSocket;
use crate::tools::nodes::{Line, Order};
use crate::types::text;

pub const METHODS: &str = "node.invoke.result node.invoke.progress node.event skills.bins";
pub const EVENTS: &str = "tick node.invoke.request node.invoke.cancel";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
    id: Word,
    ok: bool,
    #[serde(rename = "payloadJSON")]
    payload_json: Option<String>,
    payload: Option<Value>,
    error: Option<Value>,
}

pub async fn attend(gateway: &PortApi, mut socket: WebSocket, device: Device, commands: &[String]) -> io::Result<()> {
    tracing::info!(node = device.name, "a node connected");
    let (mut line, mut news, mut ticks) = (gateway.line_to(&device, commands), gateway.news(), ticks());
    news.mark_changed();
    loop {
        let frame = tokio::select! {
            biased;
            _ = news.changed() => match gateway.has_changed(&device, true) {
                true => return socket.close(POLICY_VIOLATION).await,
                false => continue,
            },
            order = line.next() => match order {
                Some(Order::Call(call)) => event("node.invoke.request", json!({
                    "id": call.id.to_string(), "nodeId": device.id, "command": call.name, "paramsJSON": call.arguments,
                    "timeoutMs": call.patience.as_millis() as u64, "idempotencyKey": text::random_code(16),
                })),
                Some(Order::Stop(id)) => event("node.invoke.cancel", json!({ "invokeId": id.to_string(), "nodeId": device.id })),
                None => return socket.close(1000).await,
            },
            _ = ticks.tick() => tick(),
            received = socket.receive() => {
                let mut request: Frame = serde_json::from_slice(&received?).unwrap_or_default();
                let Some(id) = request.id.get().map(str::to_owned) else { return socket.close(POLICY_VIOLATION).await };
                answer(&id, serve(&mut line, &mut request))
            }
        };
        send(&mut socket, &frame).await?;
    }
}

fn serve(line: &mut Line, request: &mut Frame) -> Result<Value, Refusal> {
    let params = request.take_params();
    match request.method.get().unwrap_or_default() {
        "node.invoke.result" => {
            let Outcome { id, ok, payload_json, payload, error } = requests::read(params)?;
            let id = id.get().and_then(|id| id.parse().ok()).ok_or(Refusal::Missing("id"))?;
            let said =
                payload_json.filter(|_| ok).or_else(|| if ok { payload } else { error }.map(|it| it.to_string()));
            line.finish(id, (!ok, said.unwrap_or_default()));
            Ok(json!({ "ok": true }))
        }
        // OpenClaw would start a turn for some of these.
        "node.event" | "node.invoke.progress" => Ok(json!({ "ok": true, "handled": false })),
        "skills.bins" => Ok(json!({ "bins": [] })),
        method => Err(Refusal::UnknownMethod(text::line(method, 64))),
    }
}
