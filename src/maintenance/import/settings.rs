//! The settings that are neither about models nor about Telegram, and the list of what remains.

use serde_json::{Value, json};

use super::config::{choice, entries, items, leftovers, take, word};
use super::draft::Draft;
use super::{Home, ImportError, read_json, rows};
use crate::config::key;
use crate::types::MAIN_AGENT;

/// Theirs and ours, for values that need no change.
const SAME: [(&str, &str); 8] = [
    ("agents.defaults.userTimezone", "timezone"),
    ("agents.defaults.contextTokens", "agent.context_tokens"),
    ("agents.defaults.heartbeat.every", "heartbeat.every"),
    ("agents.defaults.subagents.maxSpawnDepth", "subagents.max_depth"),
    ("agents.defaults.subagents.maxChildrenPerAgent", "subagents.max_children"),
    ("messages.queue.mode", "session.queue"),
    ("session.reset.atHour", "session.reset_at_hour"),
    ("tools.profile", "tools.profile"),
];
const EXEC_RULES: [&str; 8] = ["deny", "allowlist", "full", "off", "on-miss", "always", "ask", "auto"];
/// OpenClaw's own bookkeeping.
const MEANINGLESS: [&str; 4] = ["meta", "wizard", "$schema", "plugins.entries.telegram"];

pub fn translate(home: &mut Home, draft: &mut Draft) -> Result<(), ImportError> {
    for (theirs, ours) in SAME {
        draft.set(ours, home.config.take(theirs));
    }
    let hours = home.config.take("agents.defaults.heartbeat.activeHours");
    let hours = word(&hours["start"]).zip(word(&hours["end"])).map(|(start, end)| format!("{start}-{end}"));
    draft.set("heartbeat.active_hours", json!(hours));
    search(home, draft);
    sessions(home, draft);
    tools(home, draft)?;
    bindings(home, draft);
    extensions(home, draft);

    MEANINGLESS.iter().for_each(|name| drop(home.config.take(name)));
    for (name, _) in entries(home.config.take("channels")) {
        draft.report.leave(format!("The channel {name}."));
    }
    leftovers("", &home.config.json, 3, draft.report);
    home.agents
        .iter()
        .for_each(|agent| leftovers(&format!("agents.{}", agent.theirs), &agent.settings, 2, draft.report));
    Ok(())
}

/// An engine and its key are valid only together. With none named, OpenClaw takes the first that has a key.
fn search(home: &mut Home, draft: &mut Draft) {
    let named = choice(&home.config.take("tools.web.search.provider")).filter(|name| !name.is_empty());
    for engine in named.iter().map(String::as_str).chain(["brave", "tavily"]) {
        if !["brave", "tavily", "searxng", "duckduckgo"].contains(&engine) {
            draft.report.leave(format!("Searching with {engine}: peaclaw does not have that engine."));
            continue;
        }
        let mut setting = |name: &str, variable: &str| {
            let mut places =
                vec![format!("plugins.entries.{engine}.config.webSearch"), format!("tools.web.search.{engine}")];
            places.extend((engine == "brave").then(|| "tools.web.search".to_owned()));
            let stated = places.iter().map(|place| word(&home.config.take(&format!("{place}.{name}"))));
            let stated = stated.fold(None, Option::or);
            stated.or_else(|| home.config.variable(&format!("{}_{variable}", engine.to_uppercase())))
        };
        let (key, url) = (setting("apiKey", "API_KEY"), setting("baseUrl", "BASE_URL"));
        if key.is_some() || named.as_deref() == Some(engine) {
            let entries = [("provider", json!(engine)), ("api_key", json!(key)), ("base_url", json!(url))];
            return draft.set_all(&entries.map(|(name, value)| (format!("web.search.{name}"), value)));
        }
    }
}

fn sessions(home: &mut Home, draft: &mut Draft) {
    // OpenClaw's default differs from ours, and decides in which conversation an owner goes on.
    let scope = choice(&home.config.take("session.dmScope")).unwrap_or("main".to_owned());
    draft.set("session.dm_scope", json!(scope.replace("per-account-", "per-")));
    let idle = word(&home.config.take("session.reset.idleMinutes"));
    draft.set("session.reset_idle", json!(idle.map(|minutes| format!("{minutes}m"))));
    for (name, accounts) in entries(home.config.take("session.identityLinks")) {
        draft.list(&format!("session.identity_links.{}", key(&name.to_lowercase())), items(accounts));
    }
}

fn tools(home: &mut Home, draft: &mut Draft) -> Result<(), ImportError> {
    let stored = rows::<Value>(&home.database, "SELECT json(raw_json) FROM exec_approvals_config")?.pop();
    let approvals = stored.map_or_else(|| read_json(&home.folder.join("exec-approvals.json")), Ok)?;
    let own = home.agents.first().map_or(&Value::Null, |agent| &approvals["agents"][&agent.theirs]);
    let mut rules = Vec::new();
    for name in ["security", "ask", "mode"] {
        let stated = home.config.take(&format!("tools.exec.{name}"));
        rules.extend([&stated, &own[name], &approvals["defaults"][name]].into_iter().filter_map(choice));
    }
    // A slip of the pen must not take a restriction away.
    for rule in rules.iter_mut().filter(|rule| !EXEC_RULES.contains(&rule.as_str())) {
        let rule = std::mem::replace(rule, "always".to_owned());
        draft.report.leave(format!("The rule \"{rule}\" for commands: it is not known, so every command asks first."));
    }
    // The strictest of them holds.
    let says = |words: &[&str]| rules.iter().any(|rule| words.contains(&rule.as_str()));
    let ask = if says(&["always"]) { Some("always") } else { says(&["allowlist", "ask", "auto"]).then_some("on-miss") };
    draft.set("exec.ask", json!(ask));
    draft
        .list("exec.allowlist", items(own["allowlist"].clone()).iter().map(|entry| entry["pattern"].clone()).collect());

    let mut denied = items(home.config.take("tools.deny"));
    denied.extend(says(&["deny"]).then(|| json!("exec")));
    draft.list("tools.deny", denied);
    draft.list("tools.allow", items(home.config.take("tools.allow")));
    draft.list("tools.also_allow", items(home.config.take("tools.alsoAllow")));
    Ok(())
}

fn bindings(home: &mut Home, draft: &mut Draft) {
    let mut bound = Vec::new();
    for binding in items(home.config.take("bindings")) {
        let (rule, agent) = (&binding["match"], home.our_agent(binding["agentId"].as_str()));
        let channel = match rule["accountId"].as_str() {
            None | Some("*") => home.accounts.first(),
            Some(account) => home.accounts.iter().find(|(name, _)| name.eq_ignore_ascii_case(account)),
        };
        match (channel.filter(|_| rule["channel"] == "telegram"), word(&rule["peer"]["id"])) {
            (Some((_, channel)), Some(peer)) => bound.push((agent, format!("{channel}:{peer}"))),
            (Some((_, channel)), None) => bound.push((agent, channel.to_string())),
            (None, _) => draft.report.leave(format!("The binding of {agent} to {}.", rule["channel"])),
        }
    }
    for agent in home.agents.iter().filter(|agent| agent.ours != MAIN_AGENT || home.agents.len() > 1) {
        let peers = bound.iter().filter(|(id, _)| *id == agent.ours).map(|(_, peer)| json!(peer));
        draft.list(&format!("agents.{}.bind", agent.ours), peers.collect());
    }
}

fn extensions(home: &mut Home, draft: &mut Draft) {
    let copy_tables = |draft: &mut Draft, table: &str, from: &mut Value, names: &[&str]| {
        for name in names {
            for (inner, value) in entries(take(from, name)) {
                draft.set(&format!("{table}.{name}.{}", key(&inner)), value);
            }
        }
    };
    let skills = home.config.json.pointer_mut("/skills/entries").and_then(Value::as_object_mut);
    for (name, skill) in skills.into_iter().flatten() {
        let table = format!("skills.entries.{}", key(name));
        draft.set(&format!("{table}.enabled"), take(skill, "enabled"));
        draft.set(&format!("{table}.api_key"), take(skill, "apiKey"));
        copy_tables(draft, &table, skill, &["env"]);
    }
    let servers = home.config.json.pointer_mut("/mcp/servers").and_then(Value::as_object_mut);
    for (name, server) in servers.into_iter().flatten().filter(|(_, server)| server["enabled"] != false) {
        let table = format!("mcp.{}", key(name));
        let command = [items(take(server, "command")), items(take(server, "args"))].concat();
        if !command.is_empty() {
            draft.report.leave(format!("The access of the MCP server {name}: give it readable and allow_hosts."));
            draft.set(&format!("{table}.command"), command.into());
        }
        draft.set(&format!("{table}.url"), take(server, "url"));
        copy_tables(draft, &table, server, &["env", "headers"]);
    }
}
