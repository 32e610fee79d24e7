//! Skills in the chat: `/skills`, each skill's own command, and offers that wait for an owner.

use std::rc::Rc;

use serde_json::{Value, json};

use super::Gateway;
use super::approvals::{Verdict, button, visible};
use super::change::Change;
use super::commands::{self, Invocation, Reply, first_word};
use super::inbox::Input;
use crate::channel::Segment;
use crate::skills::install::{self, Candidate};
use crate::skills::{Library, Skill, hub};
use crate::types::{Caller, Rights};

const USAGE: &str =
    "Send /skills, or /skills with info NAME, check, search WORDS, install NAME, update NAME or remove NAME.";

pub fn manage(call: Invocation) -> Reply {
    let settings = call.gateway.agents.of(&call.caller.session)?.settings.get();
    let library = Library::load(&settings);
    let (verb, name) = first_word(call.arguments);
    // What needs the network is the tool's work, and waits in the lane.
    let arguments = match (verb.to_lowercase().as_str(), name) {
        ("" | "list", _) => return Ok(library.list()),
        ("check", _) => return Ok(library.check()),
        ("search", _) => json!({ "action": "search", "name": name }),
        (_, "") => return Err(USAGE.to_owned()),
        ("info", _) => return Ok(library.find(name)?.info()),
        ("remove", _) => return install::remove(&settings, name),
        ("install", _) if hub::is_name(name) => json!({ "action": "install", "name": name }),
        ("install", _) => json!({ "action": "install", "path": name }),
        ("update", _) => json!({ "action": "install", "name": library.registry_name(name)? }),
        _ => return Err(USAGE.to_owned()),
    };
    Ok(enqueue(call, tool_call("skills", &arguments)))
}

/// `/skill NAME INPUT`.
pub fn by_name(call: Invocation) -> Reply {
    let library = library(call.gateway, call.caller).ok_or("Skills are not available here.")?;
    let (name, arguments) = first_word(call.arguments);
    if name.is_empty() {
        return Ok(format!("Send /skill NAME, or one of these:{}", help(call.gateway, call.caller)));
    }
    match library.find(name)? {
        skill if skill.manifest.user_invocable => invoke(Invocation { arguments, ..call }, name, skill),
        skill => Err(format!("The skill {} has no command.", skill.manifest.name)),
    }
}

/// `None` if no skill has this command.
pub fn by_command(call: Invocation, command: &str) -> Option<Reply> {
    let library = library(call.gateway, call.caller)?;
    let (_, skill) = library.commands(&commands::names()).into_iter().find(|(name, _)| name == command)?;
    Some(invoke(call, command, skill))
}

/// A line for the command of each skill that is ready.
pub fn help(gateway: &Gateway, caller: &Caller) -> String {
    let Some(library) = library(gateway, caller) else { return String::new() };
    let ready = library.commands(&commands::names()).into_iter().filter(|(_, skill)| skill.obstacles.is_empty());
    ready
        .map(|(name, skill)| format!("\n/{name}: {}", crate::types::text::line(&skill.manifest.description, 60)))
        .collect()
}

fn library(gateway: &Gateway, caller: &Caller) -> Option<Library> {
    gateway.agents.of(&caller.session).ok()?.tools.skills(caller)
}

fn invoke(call: Invocation, command: &str, skill: &Skill) -> Reply {
    let (name, input) = (&skill.manifest.name, call.arguments);
    if !skill.obstacles.is_empty() {
        return Err(format!("The skill {name} is off: {}.", skill.obstacles.join("; ")));
    }
    let input = match &skill.manifest.command_tool {
        Some(tool) => tool_call(tool, &json!({ "command": input, "commandName": command, "skillName": name })),
        None => {
            Input::said(&format!("Use the skill {name}: read {} first.\n{input}", skill.location().display()), None)
        }
    };
    Ok(enqueue(call, input))
}

fn tool_call(tool: &str, arguments: &Value) -> Input {
    Input::Call { tool: tool.to_owned(), arguments: crate::types::redact::scrub_known(&arguments.to_string()) }
}

fn enqueue(call: Invocation, input: Input) -> String {
    call.gateway.enqueue(call.caller, input, call.change).unwrap_or_default()
}

/// What the owner reads. The summary comes last, beside the buttons.
pub fn offer_prompt(id: &str, candidate: &Candidate, caller: &Caller) -> Vec<Segment> {
    let mut prompt = Vec::new();
    for (path, text) in &candidate.files {
        prompt.extend([Segment::Plain(format!("Proposed {}:", visible(path))), Segment::Code(visible(text))]);
    }
    prompt.extend([Segment::Plain("Install this skill?".to_owned()), Segment::Code(visible(&candidate.summary))]);
    if caller.rights == Rights::Guest {
        prompt.push(Segment::Plain(format!("A guest asks for it, in {}.", caller.session)));
    }
    prompt.push(Segment::Plain(format!("/approve {id} once|deny")));
    prompt
}

impl Gateway {
    pub(super) fn send_offer(self: &Rc<Self>, id: &str, prompt: &[Segment], from: &Caller) {
        let buttons = [("Install", "once"), ("Discard", "deny")].map(|choice| button(id, choice));
        let mut change = Change::default();
        for to in self.approvers(from) {
            change.send(&to, prompt.to_vec(), buttons.to_vec());
        }
        self.commit_or_owe(change);
    }

    /// Only for an owner, and only by the whole id, since an offer can be days old. `None` if there is no such offer.
    pub(super) fn decide_offer(&self, id: &str, verdict: Verdict, by: &str) -> Option<Reply> {
        let reply = install::decide(&self.settings(), id, verdict != Verdict::Deny)?;
        let (Ok(subject) | Err(subject)) = &reply;
        let verdict = if verdict == Verdict::Deny { "deny" } else { "once" };
        tracing::info!(audit = "approval", id, verdict, by, subject, "skill decided");
        Some(reply)
    }
}
