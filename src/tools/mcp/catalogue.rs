//! What a server offers: shown on request, and for a small server kept and put into every request.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::wire::Listed;
use crate::config::{McpServer, McpTransport, Settings, glob};
use crate::store::{Batch, Key, Kind, Record, Store};
use crate::tools::untrusted;
use crate::types::{ToolSpec, redact, text};

/// What all servers together may add to every request.
const MOST_OFFERED: usize = 6 * 1024;
/// A longer list is shown without its schemas.
const MOST_IN_FULL: usize = 8 * 1024;
const LONGEST_NAME: usize = 64;

/// Stored under the server's name, so that a restart neither starts the server nor changes a session's tools.
#[derive(PartialEq, Serialize, Deserialize)]
struct Offered {
    source: u64,
    tools: Vec<ToolSpec>,
}

impl Record for Offered {
    const KIND: Kind = Kind::McpTools;
}

pub fn read(server: &str, list: &[Listed]) -> Vec<ToolSpec> {
    let spec = |tool: &Listed| ToolSpec {
        name: format!("{server}__{}", tool.name),
        description: redact::scrub_known(tool.description.as_deref().unwrap_or_default()),
        parameters: redact::scrub_known(&tool.input_schema.to_string()),
    };
    list.iter().map(spec).collect()
}

/// The tools that best match the words of `query`, in as much detail as there is room for.
pub fn show(mut tools: Vec<ToolSpec>, query: &str, room: usize) -> String {
    let query = query.to_lowercase();
    let score = |tool: &ToolSpec| {
        let (name, about) = (tool.name.to_lowercase(), tool.description.to_lowercase());
        let is_named = |word: &str| name == word || name.split_once("__").is_some_and(|(_, own)| own == word);
        let worth = |word| if is_named(word) { 100 } else { usize::from(name.contains(word) || about.contains(word)) };
        query.split_whitespace().map(worth).sum::<usize>()
    };
    let best = tools.iter().map(score).max().unwrap_or(0);
    tools.retain(|tool| score(tool) == best);
    let list = |line: &dyn Fn(&ToolSpec) -> String| tools.iter().map(line).collect::<String>();
    let full = list(&|tool| format!("{}: {}\n{}\n\n", tool.name, tool.description, tool.parameters));
    if tools.is_empty() {
        return "It has no tools that are allowed here.".to_owned();
    } else if tools.len() == 1 || full.len() <= MOST_IN_FULL.min(room) {
        return untrusted::wrap(&full, room);
    }
    let brief = list(&|tool| format!("{}: {}\n", tool.name, text::line(&tool.description, 80)));
    let brief = if brief.len() <= room { brief } else { list(&|tool| format!("{}\n", tool.name)) };
    format!("{}\n[For a tool's parameters, give its name as `query`.]", untrusted::wrap(&brief, room))
}

pub fn remember(store: &Store, name: &str, server: &McpServer, list: &[Listed]) {
    let wanted = |tool: &ToolSpec| server.offer.iter().any(|pattern| glob(&format!("{name}__{pattern}"), &tool.name));
    let mut tools: Vec<ToolSpec> = Vec::new();
    for tool in read(name, list).into_iter().filter(wanted).filter_map(portable) {
        if tools.iter().all(|earlier| earlier.name != tool.name) {
            tools.push(tool);
        }
    }
    if size(&tools) > MOST_OFFERED {
        tools.clear();
    }
    let (key, offered) = (Key::name(name), Offered { source: source(server), tools });
    if store.get::<Offered>(&key).ok().flatten().as_ref() != Some(&offered) {
        let mut batch = Batch::default();
        batch.put(&key, &offered);
        // Without it the tools are still there, through `mcp`.
        store.commit(&batch).ok();
    }
}

pub fn offered(settings: &Settings, store: &Store) -> Vec<ToolSpec> {
    let mut all = Vec::new();
    for (name, server) in &settings.mcp {
        let known =
            store.get::<Offered>(&Key::name(name)).ok().flatten().filter(|known| known.source == source(server));
        let tools = known.map(|known| known.tools).unwrap_or_default();
        if size(&all) + size(&tools) <= MOST_OFFERED {
            all.extend(tools);
        }
    }
    all
}

fn size(tools: &[ToolSpec]) -> usize {
    tools.iter().map(|tool| tool.name.len() + tool.description.len() + tool.parameters.len()).sum()
}

fn source(server: &McpServer) -> u64 {
    let place = match &server.transport {
        McpTransport::Stdio { program, .. } => program.command.join(" "),
        McpTransport::Http { url, .. } => url.clone(),
    };
    text::fingerprint(&format!("{place} {}", server.offer.join(" ")))
}

/// A provider refuses the whole request over one name or schema that it dislikes, and that would end every chat.
fn portable(tool: ToolSpec) -> Option<ToolSpec> {
    let schema = plain(&serde_json::from_str(&tool.parameters).ok()?).filter(|schema| schema["type"] == "object")?;
    is_word(&tool.name).then(|| ToolSpec { parameters: schema.to_string(), ..tool })
}

fn is_word(name: &str) -> bool {
    (1..=LONGEST_NAME).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
}

/// The part of JSON Schema that every provider takes. `None` if the rest is needed to make sense of it.
fn plain(schema: &Value) -> Option<Value> {
    let kind = schema["type"].as_str()?;
    let mut kept = json!({"type": kind});
    match kind {
        "object" => {
            let mut properties = Map::new();
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                properties.insert(name.clone(), plain(property).filter(|_| is_word(name))?);
            }
            let is_required =
                |name: &&String| schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            kept["required"] = properties.keys().filter(is_required).cloned().collect();
            kept["properties"] = properties.into();
        }
        "array" => kept["items"] = plain(&schema["items"])?,
        "string"
            if schema["enum"].as_array().is_some_and(|all| !all.is_empty() && all.iter().all(Value::is_string)) =>
        {
            kept["enum"] = schema["enum"].clone();
        }
        "string" | "number" | "integer" | "boolean" => {}
        _ => return None,
    }
    if schema["description"].is_string() {
        kept["description"] = schema["description"].clone();
    }
    Some(kept)
}
