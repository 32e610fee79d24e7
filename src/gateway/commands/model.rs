//! `/model` and `/think`.

use std::fmt::Write;

use super::{Invocation, Outcome, Reply, model_key};
use crate::agent::Choice;
use crate::config::{ModelKind, Settings, model_title};
use crate::gateway::db::session_key;
use crate::gateway::message::ChatMessage;
use crate::gateway::model_choice;
use crate::gateway::model_names::{aliases, known, resolve};
use crate::gateway::setup::questions::with_sign_in;
use crate::model::{Think, forget_takeover, in_place_of};
use crate::signin::Service;
use crate::types::ModelRef;
use crate::types::text::first_word;

/// What a button can carry.
const BUTTON_BYTES: usize = 64;
const BACK: &str = "Back to the usual one";
const HERE: &str = "Press another to use it in this conversation.";
const OTHERWISE: &str = "To change it everywhere, or to another company's, tell me, as in \"use Claude\".";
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

pub fn model(mut call: Invocation) -> Outcome {
    let Invocation { state, caller, arguments, .. } = call;
    let agent = state.agents.of(&caller.session)?;
    let (settings, choice) = (agent.settings.get(), state.db.choice(&caller.session)?);
    let (word, rest) = first_word(arguments);
    let model = match (word.to_lowercase().as_str(), rest) {
        ("" | "list" | "status", "") => {
            let current = agent.model_for(&choice, caller);
            let words =
                current.as_ref().map_or("I have no model yet.".to_owned(), |it| format!("I think with {}.", title(it)));
            let list = ChatMessage::from(words).details(&list(&settings, current.as_ref()));
            let Some(current) = current.filter(|_| caller.address.channel.is_chat()) else { return Ok(list.into()) };
            call.answer_later(async move |state, _| {
                let others = model_choice::others(&agent, &current).await;
                let list =
                    list.plain(if others.is_empty() { OTHERWISE.to_owned() } else { format!("{HERE} {OTHERWISE}") });
                let command = |model| model_choice::command_for(state, &settings.agent_id, &current, model);
                let buttons = others.iter().map(|one| (one.label(&current), command(&one.model)));
                let back = choice.model.map(|_| (BACK.to_owned(), "/model default".to_owned()));
                let buttons = buttons.filter(|(_, command)| command.len() <= BUTTON_BYTES).chain(back);
                Ok(buttons.fold(list, |list, (label, command)| list.button(label, command)))
            });
            return Ok(Reply::Later);
        }
        ("key", rest) if !rest.is_empty() => return model_key::answer(call, rest),
        ("pick", code) if !code.is_empty() => {
            let by = call.author();
            return Ok(format!("I now use {}.", title(&model_choice::pick(state, call.tx, code, by)?)).into());
        }
        ("default" | "reset", "") => None,
        _ => Some(resolve(&settings, arguments)?),
    };
    let reply = match &model {
        Some(model) => {
            if let Some(plan) = Service::provider(&settings, &state.client, &model.provider)
                .filter(|it| settings.is_plan(model) && !it.has_tokens())
            {
                return Ok(with_sign_in("I am not signed in there, so nothing is changed.".into(), plan).into());
            }
            forget_takeover(&settings, model);
            ChatMessage::from(format!("This conversation now uses {}.", title(model))).button(BACK, "/model default")
        }
        None => {
            let usual =
                settings.agent.model.as_ref().map(|usual| format!(", {}", title(&in_place_of(&settings, usual))));
            format!("This conversation now uses my usual model{}.", usual.unwrap_or_default()).into()
        }
    };
    call.tx.put(&session_key(&caller.session), &Choice { model, ..choice });
    if let Some(waiter) = model_choice::stop_waiting(state, call.tx, &caller.session)? {
        model_choice::go_on(state, call.tx, &waiter)?;
    }
    Ok(reply.into())
}

fn title(model: &ModelRef) -> String {
    model_title(model, ModelKind::Chat)
}

fn list(settings: &Settings, current: Option<&ModelRef>) -> String {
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
