//! `/model` and `/think`.

use std::fmt::Write;

use super::{Invocation, Outcome};
use crate::agent::Choice;
use crate::config::Settings;
use crate::gateway::db::session_key;
use crate::gateway::model_names::{aliases, known, resolve};
use crate::model::Think;
use crate::types::ModelRef;

const LEVELS: &str = "/think takes off, minimal, low, medium, high, xhigh, adaptive or default.";

pub fn think(Invocation { state, tx, caller, arguments, .. }: Invocation) -> Outcome {
    let choice = state.db.choice(&caller.session)?;
    if arguments.is_empty() {
        return Ok(format!("Thinking: {}. {LEVELS}", choice.think).into());
    }
    let think = Think::parse(arguments).ok_or(LEVELS)?;
    tx.put(&session_key(&caller.session), &Choice { think, ..choice });
    Ok(format!("Thinking in this conversation: {think}.").into())
}

pub fn model(Invocation { state, tx, caller, arguments, .. }: Invocation) -> Outcome {
    let agent = state.agents.of(&caller.session)?;
    let (settings, choice) = (agent.settings.get(), state.db.choice(&caller.session)?);
    let model = match arguments.to_lowercase().as_str() {
        "" | "list" | "status" => return Ok(list(&settings, agent.model_for(&choice, caller)).into()),
        "default" | "reset" => None,
        _ => Some(resolve(&settings, arguments)?),
    };
    let reply = match &model {
        Some(model) => format!("This conversation now uses {model}. /model default goes back."),
        None => "This conversation now uses the model in the settings.".to_owned(),
    };
    tx.put(&session_key(&caller.session), &Choice { model, ..choice });
    Ok(reply.into())
}

fn list(settings: &Settings, current: Option<ModelRef>) -> String {
    let mut text = format!("Model: {}\n", current.map_or("none".to_owned(), |model| model.to_string()));
    let aliases = aliases(settings);
    for (number, model) in (1..).zip(known(settings)) {
        let _ = write!(text, "\n{number}. {model}");
        for (name, _) in aliases.iter().filter(|(_, aliased)| *aliased == model) {
            let _ = write!(text, " ({name})");
        }
    }
    text + "\n\n/model takes a number, an alias, any provider/model, or default."
}
