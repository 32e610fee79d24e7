//! The WebSocket methods that have one answer. Parameters that peaclaw has no use for are ignored.

use std::error::Error;

use serde_json::{Value, json};

use super::http::{items, word};
use super::run::{Run, report, report_as};
use crate::gateway::{Order, PortApi, Request, Verdict, Via, menu};
use crate::skills::Library;
use crate::types::{MAIN_AGENT, ModelRef, SessionKey, UnixMs, text};

pub const NAMES: &str = "health status chat.send chat.history chat.abort agent agents.list models.list commands.list \
    sessions.list sessions.describe sessions.create sessions.patch sessions.reset sessions.delete sessions.subscribe \
    cron.list cron.status cron.add cron.update cron.remove cron.run cron.runs wake exec.approval.list \
    exec.approval.resolve plugin.approval.list question.list skills.status peaclaw.status peaclaw.usage peaclaw.read";

pub async fn call(gateway: &PortApi, method: &str, params: &Value) -> Result<Value, Box<dyn Error>> {
    let (key, settings) = (session(params), gateway.settings());
    let limit = params["limit"].as_u64().map_or(200, |limit| limit.clamp(1, 1000) as usize);
    let entry = || {
        let row = gateway.session_row(&key)?;
        Ok(json!({ "ok": true, "key": key, "entry": row, "resolved": row }))
    };
    match method {
        "health" => Ok(health(gateway)),
        "status" => {
            let mut status = report(gateway, Request::Status).await?;
            status["runtimeVersion"] = status["version"].clone();
            status["channelSummary"] = report_as(gateway, Request::Status, false).await?.lines().collect();
            Ok(status)
        }
        "peaclaw.status" => Ok(report_as(gateway, Request::Status, false).await?.into()),
        "peaclaw.usage" => Ok(report(gateway, Request::Usage(Some(30))).await?),
        "peaclaw.read" => {
            gateway.mark_read(&items(&params["ids"]).iter().filter_map(Value::as_str).collect::<Vec<_>>());
            Ok(json!({ "ok": true }))
        }
        "skills.status" => Ok(Library::load(&settings).to_json()),
        "chat.history" => {
            let mut history = gateway.session_row(&key)?;
            (history["sessionKey"], history["messages"]) = (key.as_str().into(), gateway.history(&key, limit)?.into());
            Ok(history)
        }
        "chat.abort" => {
            Ok(json!({ "ok": true, "aborted": gateway.abort(&key), "runIds": Vec::from_iter(word(params, "runId")) }))
        }
        "agents.list" => {
            let agents: Value =
                [MAIN_AGENT].into_iter().chain(settings.agents.others()).map(|id| json!({ "id": id })).collect();
            Ok(json!({ "defaultId": MAIN_AGENT, "mainKey": "main", "scope": "per-sender", "agents": agents }))
        }
        "models.list" => {
            let shape = |ModelRef { provider, name }| json!({ "id": name, "name": name, "provider": provider });
            Ok(json!({ "models": gateway.known_models().into_iter().map(shape).collect::<Value>() }))
        }
        "commands.list" => {
            let commands = menu().into_iter().map(|(name, help)| json!({ "name": name, "description": help }));
            Ok(json!({ "commands": commands.collect::<Value>() }))
        }
        "sessions.list" => {
            let (agent, search) = (word(params, "agentId"), word(params, "search").unwrap_or_default().to_lowercase());
            let wanted = |key: &SessionKey| agent.is_none_or(|id| key.agent() == id) && key.as_str().contains(&search);
            let (rows, defaults) = (gateway.session_rows(&wanted, limit)?, gateway.session_row(&key.and("defaults"))?);
            Ok(json!({ "ts": UnixMs::now(), "count": rows.len(), "defaults": defaults, "sessions": rows }))
        }
        "sessions.describe" => Ok(json!({ "session": gateway.session_row(&key)? })),
        // A session exists from its first message on.
        "sessions.create" => entry(),
        "sessions.patch" => {
            let fields = params.as_object().into_iter().flatten();
            for (field, value) in fields.filter(|(field, _)| !["key", "agentId"].contains(&field.as_str())) {
                gateway.adjust(&key, field, value.as_str())?;
            }
            entry()
        }
        "sessions.reset" => {
            Run::start(gateway, Via::Api, &key, Order::Typed("/new".to_owned(), Vec::new())).await?.finish().await?;
            entry()
        }
        "sessions.delete" if word(params, "key").is_none() => Err("`key` is missing.".into()),
        "sessions.delete" => Ok(done(report(gateway, Request::DeleteSession(key.to_string())).await?)),
        "sessions.subscribe" => Ok(json!({ "subscribed": false })),
        "exec.approval.list" => Ok(gateway.questions().into()),
        "exec.approval.resolve" => {
            let answer = word(params, "id").zip(word(params, "decision").and_then(Verdict::parse));
            let (id, verdict) = answer.ok_or("Give an `id`, and a `decision`: allow-once, allow-always or deny.")?;
            Ok(done(report(gateway, Request::Approve(id.to_owned(), verdict)).await?))
        }
        // OpenClaw's terminal asks for these at each start, and peaclaw never has any.
        "plugin.approval.list" => Ok(json!([])),
        "question.list" => Ok(json!({ "questions": [] })),
        "wake" | "cron.list" | "cron.status" | "cron.add" | "cron.update" | "cron.remove" | "cron.run"
        | "cron.runs" => Ok(cron(gateway, method.trim_start_matches("cron."), params).await?),
        _ => Err(format!("unknown method: {}", text::line(method, 64)).into()),
    }
}

pub fn session(params: &Value) -> SessionKey {
    let key = word(params, "sessionKey").or(word(params, "key")).unwrap_or("main");
    SessionKey::typed(word(params, "agentId").unwrap_or(MAIN_AGENT), key)
}

pub fn health(gateway: &PortApi) -> Value {
    let (failing, mut channels, mut order) = (gateway.failing(), json!({}), Vec::new());
    for name in gateway.settings().channels.iter().map(|account| account.channel.to_string()) {
        channels[&name] =
            json!({ "accountId": "default", "configured": true, "probe": { "ok": !failing.contains(&name) } });
        order.push(name);
    }
    json!({
        "ok": true, "ts": UnixMs::now(), "failing": failing, "channels": channels, "channelOrder": order,
        "defaultAgentId": MAIN_AGENT,
    })
}

async fn cron(gateway: &PortApi, action: &str, params: &Value) -> Result<Value, String> {
    let mut arguments = Value::Object(params.as_object().cloned().unwrap_or_default());
    (arguments["action"], arguments["runMode"]) = (action.into(), params["mode"].clone());
    let mut answer = report(gateway, Request::Cron(arguments)).await?;
    let page =
        |name: &str, list: Value| json!({ "total": items(&list).len(), "offset": 0, "hasMore": false, name: list });
    match action {
        "list" => return Ok(page("jobs", answer)),
        "runs" => return Ok(page("entries", answer)),
        "status" => (answer["enabled"], answer["nextWakeAtMs"]) = (true.into(), answer["nextRunAtMs"].clone()),
        "remove" => answer["removed"] = true.into(),
        "run" => answer["enqueued"] = (params["mode"] != "due").into(),
        _ => {}
    }
    Ok(done(answer))
}

fn done(mut answer: Value) -> Value {
    if let Some(fields) = answer.as_object_mut() {
        fields.insert("ok".to_owned(), true.into());
    }
    answer
}
