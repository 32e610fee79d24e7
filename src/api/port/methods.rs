//! The WebSocket methods that have one answer. Parameters that peaclaw has no use for are ignored.

use serde_json::{Map, Value, json};

use super::http::Refusal;
use super::requests::{self, Params};
use super::run::{Run, report, report_as};
use super::socket::Client;
use crate::gateway::{Declined, Order, PortApi, Request, Scopes, Verdict, menu};
use crate::skills::Library;
use crate::types::{MAIN_AGENT, ModelRef, SessionKey, UnixMs, text};

const METHODS: [(Scopes, &str); 4] = [
    (
        Scopes::READ,
        "health status chat.history agents.list models.list commands.list sessions.list sessions.describe \
         sessions.subscribe cron.list cron.status cron.runs question.list skills.status peaclaw.status peaclaw.usage",
    ),
    (Scopes::WRITE, "chat.send chat.abort agent sessions.create wake"),
    (Scopes::APPROVALS, "exec.approval.list exec.approval.resolve plugin.approval.list"),
    (Scopes::ADMIN, "sessions.patch sessions.reset sessions.delete cron.add cron.update cron.remove cron.run"),
];

pub fn within(scopes: Scopes) -> Vec<&'static str> {
    METHODS.iter().filter(|(needed, _)| scopes.covers(*needed)).flat_map(|(_, names)| names.split(' ')).collect()
}

pub fn permit(method: &str, scopes: Scopes) -> Result<(), Refusal> {
    let found = METHODS.iter().find(|(_, names)| text::has_word(names, method));
    let (needed, _) = found.ok_or_else(|| Refusal::UnknownMethod(text::line(method, 64)))?;
    Ok(scopes.require(*needed).map_err(Declined::from)?)
}

/// For a method that `permit` has passed.
pub async fn call(client: &Client, method: &str, raw: Map<String, Value>) -> Result<Value, Refusal> {
    let gateway = &client.port.gateway;
    if method == "wake" || method.starts_with("cron.") {
        return cron(client, method.trim_start_matches("cron."), raw).await;
    }
    let params: Params = requests::read(raw.clone())?;
    let (key, settings) = (params.session(), gateway.settings());
    let session_row = |key: &SessionKey| gateway.session_row(key).map_err(Refusal::failed);
    let limit = params.limit.map_or(200, |limit| limit.clamp(1, 1000) as usize);
    let entry = || {
        let row = session_row(&key)?;
        Ok(json!({ "ok": true, "key": key, "entry": row, "resolved": row }))
    };
    let is_hidden = |key: &SessionKey| client.is_app && gateway.is_private(key);
    match method {
        "chat.history" if is_hidden(&key) => Err(Refusal::Forbidden("That conversation is a family member's own.")),
        "health" => Ok(health(gateway)),
        "status" => {
            let mut status = report(gateway, Request::Status).await?;
            status["runtimeVersion"] = status["version"].clone();
            status["channelSummary"] = report_as(gateway, Request::Status, false).await?.lines().collect();
            Ok(status)
        }
        "peaclaw.status" => Ok(report_as(gateway, Request::Status, false).await?.into()),
        "peaclaw.usage" => report(gateway, Request::Usage(Some(30))).await,
        "skills.status" => Ok(Library::load(&settings).to_json()),
        "chat.history" => {
            let mut history = session_row(&key)?;
            (history["sessionKey"], history["messages"]) =
                (key.as_str().into(), gateway.history(&key, limit).map_err(Refusal::failed)?.into());
            Ok(history)
        }
        "chat.abort" => {
            Ok(json!({ "ok": true, "aborted": gateway.abort(&key), "runIds": Vec::from_iter(params.run_id.get()) }))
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
            let (agent, search) = (params.agent_id.get(), params.search.get().unwrap_or_default().to_lowercase());
            let wanted = |key: &SessionKey| {
                agent.is_none_or(|id| key.agent() == id) && key.as_str().contains(&search) && !is_hidden(key)
            };
            let (rows, defaults) =
                (gateway.session_rows(&wanted, limit).map_err(Refusal::failed)?, session_row(&key.and("defaults"))?);
            Ok(json!({ "ts": UnixMs::now(), "count": rows.len(), "defaults": defaults, "sessions": rows }))
        }
        "sessions.describe" => Ok(json!({ "session": session_row(&key)? })),
        // A session exists from its first message on.
        "sessions.create" => entry(),
        "sessions.patch" => {
            for (field, value) in raw.iter().filter(|(field, _)| !["key", "agentId"].contains(&field.as_str())) {
                gateway.adjust(&key, field, value.as_str()).map_err(Refusal::failed)?;
            }
            entry()
        }
        "sessions.reset" => {
            Run::start(gateway, &key, Order::Typed("/new".to_owned(), Vec::new())).await?.finish().await?;
            entry()
        }
        "sessions.delete" if params.key.get().is_none() => Err(Refusal::Missing("key")),
        "sessions.delete" => Ok(done(report(gateway, Request::DeleteSession(key.to_string())).await?)),
        "sessions.subscribe" => Ok(json!({ "subscribed": false })),
        "exec.approval.list" => Ok(gateway.questions().into()),
        "exec.approval.resolve" => {
            let answer = params.id.get().zip(params.decision.get().and_then(Verdict::parse));
            let (id, verdict) =
                answer.ok_or(Refusal::Invalid("Give an `id`, and a `decision`: allow-once, allow-always or deny."))?;
            client.scopes.require(gateway.scope_to_answer(id)).map_err(Declined::from)?;
            Ok(done(report(gateway, Request::Approve(id.to_owned(), verdict)).await?))
        }
        // OpenClaw's terminal asks for these at each start, and peaclaw never has any.
        "plugin.approval.list" => Ok(json!([])),
        "question.list" => Ok(json!({ "questions": [] })),
        _ => Err(Refusal::UnknownMethod(text::line(method, 64))),
    }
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

async fn cron(client: &Client, action: &str, mut arguments: Map<String, Value>) -> Result<Value, Refusal> {
    let mode = arguments.get("mode").cloned().unwrap_or_default();
    arguments.extend([("action".to_owned(), action.into()), ("runMode".to_owned(), mode.clone())]);
    let request = if client.is_app { Request::AppsCron } else { Request::Cron };
    let mut answer = report(&client.port.gateway, request(arguments.into())).await?;
    let page = |name: &str, list: Value| json!({ "total": list.as_array().map_or(0, Vec::len), "offset": 0, "hasMore": false, name: list });
    match action {
        "list" => return Ok(page("jobs", answer)),
        "runs" => return Ok(page("entries", answer)),
        "status" => (answer["enabled"], answer["nextWakeAtMs"]) = (true.into(), answer["nextRunAtMs"].clone()),
        "remove" => answer["removed"] = true.into(),
        "run" => answer["enqueued"] = (mode != "due").into(),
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
