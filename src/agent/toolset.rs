//! Which tools' schemas are sent. Rare ones, and those that do not fit, are reached through one tool, so the list never
//! changes within an epoch, and a server that lets the model call only listed tools can still reach them all.

use serde_json::Value;

use crate::types::{ToolCall, ToolSpec, arguments, text};

const MORE: &str = "more_tools";
const MORE_PARAMETERS: &str =
    r#"{"type":"object","properties":{"name":{"type":"string"},"arguments":{"type":"object"}},"required":["name"]}"#;
/// Sent before any other, in this order.
const FIRST: [&str; 5] = ["exec", "read", "memory_search", "write", "edit"];
/// Most conversations never need these, and every request would pay for their schemas. A name that does not say what
/// the tool is for has a hint.
const RARE: &[(&str, &str)] = &[
    ("action", " (systemd, reboot)"),
    ("apply_patch", ""),
    ("forget", " (never by edit)"),
    ("gateway", " (action status: your cost, backups and commands; also your model, settings and keys)"),
    ("image_generate", ""),
    ("manual", " (query: how you work)"),
    ("memory_get", ""),
    ("pdf", ""),
    ("people", " (family, guests, sharing)"),
    ("session_status", ""),
    ("sessions_history", ""),
    ("sessions_list", ""),
    ("sessions_send", ""),
    ("skills", ""),
    ("subagents", ""),
    ("tts", " (voice note)"),
    ("undo", ""),
];
/// Holding back fewer saves less than `more_tools` costs.
const FEWEST_HELD: usize = 3;

/// The tools to send, within about `room` bytes. Those that a job's `task` names come first.
pub fn choose(mut offered: Vec<ToolSpec>, room: usize, task: &str) -> Vec<ToolSpec> {
    let is_rare = |tool: &ToolSpec| hint(tool).is_some() && !tool.is_named_in(task);
    let rare = offered.iter().filter(|tool| is_rare(tool)).count();
    if rare < FEWEST_HELD && offered.iter().map(ToolSpec::size).sum::<usize>() <= room {
        return offered;
    }
    let place = |tool: &ToolSpec| FIRST.iter().position(|name| tool.name == *name).unwrap_or(FIRST.len());
    offered.sort_by_key(|tool| (!tool.is_named_in(task), is_rare(tool), place(tool)));
    let size =
        |sent: usize| offered[..sent].iter().map(ToolSpec::size).sum::<usize>() + more(&offered[sent..], room).size();
    let sent = (1..=offered.len() - rare.max(1)).rfind(|sent| size(*sent) <= room).unwrap_or(0);
    let held_back = offered.split_off(sent);
    offered.push(more(&held_back, room));
    offered
}

fn hint(tool: &ToolSpec) -> Option<&'static str> {
    RARE.iter().find(|(name, _)| tool.name == *name).map(|(_, hint)| *hint)
}

fn more(held_back: &[ToolSpec], room: usize) -> ToolSpec {
    let names = text::line(&names(held_back), room / 5);
    let description = format!("Give a name to see how that tool is used, then add arguments to run it. Names: {names}");
    ToolSpec { name: MORE.to_owned(), description, parameters: MORE_PARAMETERS.to_owned() }
}

fn names(tools: &[ToolSpec]) -> String {
    tools.iter().map(|tool| format!("{}{}", tool.name, hint(tool).unwrap_or_default())).collect::<Vec<_>>().join(", ")
}

/// What a call comes to.
pub enum Meant {
    /// For the gate, which judges it as if it had been made directly.
    Run(ToolCall),
    /// The result of asking how a tool is used.
    Usage(String),
}

pub fn meant(call: &ToolCall, offered: impl FnOnce() -> Vec<ToolSpec>) -> Meant {
    if call.name != MORE {
        return Meant::Run(call.clone());
    }
    let (given, offered) = (serde_json::from_str::<Value>(&call.arguments).unwrap_or_default(), offered());
    let Some(tool) = offered.iter().find(|tool| given["name"] == tool.name) else {
        return Meant::Usage(format!("Give one of these names: {}.", names(&offered)));
    };
    let arguments = match &given["arguments"] {
        Value::Object(_) => given["arguments"].to_string(),
        // Small models often write the object as a string.
        Value::String(json) if !json.trim().is_empty() => arguments::mended(json).unwrap_or_else(|| json.clone()),
        _ => {
            return Meant::Usage(format!(
                "{}\nCall {MORE} again, with arguments: {}",
                tool.description, tool.parameters
            ));
        }
    };
    Meant::Run(ToolCall { name: tool.name.clone(), arguments, ..call.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_tools_keeps_to_the_room_and_the_first_ones_stay() {
        let tool = |name: String| ToolSpec { name, description: "d".repeat(100), parameters: "p".repeat(150) };
        for count in 0..200 {
            let offered: Vec<_> = (0..count).map(|n| format!("tool_{n}")).chain(["exec".into()]).map(tool).collect();
            for room in [1800, 10_000] {
                let sent = choose(offered.clone(), room, "");
                assert!(sent.iter().map(ToolSpec::size).sum::<usize>() <= room);
                assert!(sent == offered || (sent[0].name == "exec" && sent[sent.len() - 1].name == MORE));
            }
        }
    }
}
