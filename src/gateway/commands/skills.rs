//! `/skills`, and each skill's own command.

use std::rc::Rc;

use serde_json::json;

use super::{Invocation, Outcome, Reply, help, names};
use crate::channel::Menu;
use crate::config::Settings;
use crate::gateway::inbox::{Input, Sent};
use crate::gateway::message::ChatMessage;
use crate::gateway::state::State;
use crate::skills::{Library, Skill, SkillError, hub, install};
use crate::types::Caller;
use crate::types::text::first_word;
use crate::types::transcript::Form;

const USAGE: &str =
    "Send /skills, or /skills with info NAME, check, search WORDS, install NAME, update NAME or remove NAME.";
const TO_ADD: &str = "To find more, send /skills search and a few words.";

pub fn manage(mut call: Invocation) -> Outcome {
    let settings = call.state.agents.of(&call.caller.session)?.settings.get();
    let library = Library::load(&settings);
    let (verb, name) = first_word(call.arguments);
    // What needs the network is the tool's work, and waits in the lane.
    let arguments = match (verb.to_lowercase().as_str(), name) {
        ("" | "list", _) => {
            return Ok(ChatMessage::from(library.overview()).plain(TO_ADD).details(&library.list()).into());
        }
        ("check", _) => return Ok(ChatMessage::from(library.readiness()).details(&library.check()).into()),
        ("search", _) => json!({ "action": "search", "name": name }),
        (_, "") => return Err(USAGE.into()),
        ("info", _) => {
            let skill = library.find(name)?;
            return Ok(ChatMessage::from(skill.overview()).details(&skill.info()).into());
        }
        ("remove", _) => return remove(&settings, name),
        ("install", _) if hub::is_name(name) => json!({ "action": "install", "name": name }),
        ("install", _) => json!({ "action": "install", "path": name }),
        ("update", _) => json!({ "action": "install", "name": library.registry_name(name)? }),
        _ => return Err(USAGE.into()),
    };
    call.queue(Input::call("skills", &arguments.to_string()))
}

/// `/skill NAME INPUT`.
pub fn by_name(call: Invocation) -> Outcome {
    let library = library(call.state, call.caller).ok_or("Skills are not available here.")?;
    let (name, arguments) = first_word(call.arguments);
    if name.is_empty() {
        let lines: Vec<_> = menu(call.state, call.caller).iter().map(help::line).collect();
        return Ok(format!("Send /skill NAME, or one of these:\n{}", lines.join("\n")).into());
    }
    match library.find(name)? {
        skill if skill.manifest.user_invocable => invoke(Invocation { arguments, ..call }, name, skill),
        skill => Err(format!("The skill {} has no command.", skill.manifest.name).into()),
    }
}

/// `None` if no skill has this command.
pub fn by_command(state: &State, caller: &Caller, command: &str) -> Option<impl Fn(Invocation) -> Outcome> {
    let library = library(state, caller)?;
    let place = library.commands(&names()).iter().position(|(name, _)| name == command)?;
    Some(move |call: Invocation| invoke(call, command, library.commands(&names())[place].1))
}

/// The command of each skill that is ready.
pub fn menu(state: &State, caller: &Caller) -> Menu {
    let Some(library) = library(state, caller) else { return Menu::new() };
    let ready = library.commands(&names()).into_iter().filter(|(_, skill)| skill.obstacles.is_empty());
    ready.map(|(name, skill)| (name, skill.summary())).collect()
}

fn remove(settings: &Settings, name: &str) -> Outcome {
    let (name, exact) = match install::remove(settings, name) {
        Err(ref why @ SkillError::NotInstalled { ref name, .. }) => (name.clone(), why.to_string()),
        removed => return Ok(removed?.into()),
    };
    let words = format!("{name} was not installed, so I cannot remove it. You can ask me to turn it off.");
    Ok(ChatMessage::from(words).details(&exact).into())
}

fn invoke(mut call: Invocation, command: &str, skill: &Skill) -> Outcome {
    let (name, input) = (&skill.manifest.name, call.arguments);
    if !skill.obstacles.is_empty() {
        let words = format!("The skill {name} is off, since it lacks something. You can ask me to set it up.");
        return Ok(ChatMessage::from(words).details(&skill.obstacles.join("\n")).into());
    }
    if let Some(tool) = &skill.manifest.command_tool {
        let arguments = json!({ "command": input, "commandName": command, "skillName": name });
        return call.queue(Input::call(tool, &arguments.to_string()));
    }
    let order = Input::said(&format!("Use the skill {name}: read {} first.\n{input}", skill.location().display()));
    Ok(Reply::Queued(call.state.inbox.submit_as(
        call.tx,
        call.caller,
        order,
        Sent { at: None, form: Form::Composed },
    )?))
}

fn library(state: &State, caller: &Caller) -> Option<Rc<Library>> {
    state.agents.of(&caller.session).ok()?.tools.skills(caller)
}
