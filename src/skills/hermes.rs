//! The gates of a skill that was written for Hermes Agent.

use serde_json::Value;

use super::manifest::{Gates, list};
use crate::config::Settings;

/// The only ones that Hermes hides a skill for: its task board, and its own container.
const ENVIRONMENTS: [&str; 3] = ["kanban", "docker", "s6"];
/// How the names of its tools and toolsets begin, where peaclaw always has their like.
const ALWAYS_HERE: &str = "terminal process file read_file write_file patch search web vision skill memory \
    session_search cronjob delegat code_execution execute_code messaging send_message clarify todo";

/// `key` gives a key of the front matter, and `own` is `metadata.hermes`.
pub fn add_gates(gates: &mut Gates, key: &dyn Fn(&str) -> Value, own: &Value) {
    let prerequisites = key("prerequisites");
    if gates.os.is_empty() {
        gates.os = list(&key("platforms"));
    }
    let needed = [key("required_environment_variables"), key("setup")["collect_secrets"].clone()];
    let entries = needed.iter().flat_map(|entries| entries.as_array().map_or(std::slice::from_ref(entries), |all| all));
    let name = |entry: &Value| match entry {
        Value::Object(_) if entry["optional"].as_str().is_some_and(|it| !it.eq_ignore_ascii_case("false")) => {
            Value::Null
        }
        Value::Object(fields) => fields.get("name").or(fields.get("env_var")).cloned().unwrap_or_default(),
        other => other.clone(),
    };
    // Many name them twice, or for OpenClaw too.
    add(&mut gates.env, &entries.map(name).collect());
    add(&mut gates.env, &prerequisites["env_vars"]);
    add(&mut gates.bins, &prerequisites["commands"]);
    for kind in ["tools", "toolsets"] {
        add(&mut gates.hermes, &own[format!("requires_{kind}")]);
        add(&mut gates.fallback_for, &own[format!("fallback_for_{kind}")]);
    }
    gates.hermes.extend(list(&key("requires_apps")).iter().map(|app| format!("app {app}")));
    let environments = list(&key("environments"));
    if !environments.is_empty() && environments.iter().all(|name| ENVIRONMENTS.contains(&&*name.to_lowercase())) {
        gates.hermes.push(format!("environment {}", environments.join(" or ")));
    }
}

fn add(names: &mut Vec<String>, more: &Value) {
    for name in list(more) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
}

/// Whether peaclaw, as it is set up, can do what that tool or toolset does.
pub fn has_like(name: &str, settings: &Settings) -> bool {
    match name {
        "tts" | "text_to_speech" => settings.media.speech_model.is_some(),
        "image_gen" | "image_generate" => settings.media.image_generation_model.is_some(),
        _ if name.starts_with("browser") => settings.browser.is_some(),
        _ => ALWAYS_HERE.split(' ').any(|start| name.starts_with(start)),
    }
}
