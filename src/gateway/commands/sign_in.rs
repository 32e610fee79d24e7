//! `/signin` and `/signout`, and the ways to get a model.

use std::error::Error;

use super::{Invocation, Outcome, Reply, model_key};
use crate::config::{DEFAULT_MODEL, Revision, Verb};
use crate::gateway::message::ChatMessage;
use crate::gateway::settings::Author;
use crate::gateway::setup::{self, questions::with_sign_in};
use crate::gateway::state::State;
use crate::model::USAGE_PAGE;
use crate::signin::{self, Callback, Kind, Service};
use crate::types::{Address, Caller, Rights};

pub const ADDRESS_NOT_TAKEN: &str = "That address is for signing in, so I have not kept it and the AI has not read it. \
    Delete it if it is still there. An owner sends it to me in private.";

type Answer = Result<ChatMessage, Box<dyn Error>>;

/// `None` unless this is an owner who has no model. A key that waits for its provider's name is the shortest way.
pub fn ways_to_a_model(state: &State, caller: &Caller) -> Option<ChatMessage> {
    let (agent, choice) = (state.agents.of(&caller.session).ok()?, state.db.choice(&caller.session).ok()?);
    let ways = "I have no model to think with yet. Choose a way to give me one:\n\n\
                ChatGPT uses your Plus or Pro plan, and answers only you.\n\
                OpenRouter is paid by use, and answers your family and guests too.\n\
                An API key is what you may have from OpenAI, Anthropic, Google or another provider.";
    (caller.rights == Rights::Owner && agent.model_for(&choice, caller).is_none()).then(|| {
        let providers = Service::all(&state.settings(), &state.client).into_iter().filter(|it| it.is_provider());
        let ways = providers.fold(ways.into(), with_sign_in).button("I have an API key", "/secret");
        model_key::question(&state.settings()).unwrap_or(ways)
    })
}

pub fn signin(mut call: Invocation) -> Outcome {
    if call.caller.address.channel.is_console() {
        return Err("In a terminal, run `peaclaw signin`.".into());
    }
    let words = call.arguments.to_owned();
    let is_address = Callback::find(&words).is_some();
    call.answer_later_in(None, async move |state, to| sign_in(state, to, &words).await);
    Ok(if is_address { format!("I am checking that address. {}", model_key::IF_NO_NEWS).into() } else { Reply::Later })
}

pub fn signout(mut call: Invocation) -> Outcome {
    if call.caller.address.channel.is_console() {
        return Err("In a terminal, run `peaclaw signout`.".into());
    }
    let name = call.arguments.to_owned();
    call.answer_later(async move |state, _| sign_out(state, &name).await);
    Ok(Reply::Later)
}

/// `words` are a service's name, the address that its sign-in ended on, or nothing.
pub async fn sign_in(state: &State, owner: &Address, words: &str) -> Answer {
    let (settings, client) = (state.settings(), &state.client);
    let failed = |service: &Service, why| format!("I could not sign in to {}. {why}", service.title());
    if let Some(callback) = Callback::find(words) {
        let service = Service::awaiting(&settings, client, &callback)?;
        let outcome = service.finish(callback).await.map_err(|why| failed(&service, why))?;
        return put_to_use(state, owner, &service, outcome);
    } else if words.is_empty() {
        let all = Service::all(&settings, client);
        let lines =
            all.iter().map(|it| format!("\n/signin {}{}", it.name, if it.has_tokens() { " (signed in)" } else { "" }));
        let list = format!("What shall I sign in to?{}", lines.collect::<String>());
        return Ok(all.into_iter().fold(list.into(), with_sign_in));
    }
    let service = find(state, words)?;
    let link = service.begin().await.map_err(|why| failed(&service, why))?;
    let (title, host) = (service.title(), link.host_str().unwrap_or_default());
    Ok(format!(
        "1. Open this link to {host}, and sign in to {title}:\n{link}\n\n\
         2. Your browser will end on a page that does not load. That is as it should be.\n\n\
         3. Copy that page's whole address, and paste it here. No model will see it."
    )
    .into())
}

/// A provider's default becomes the model only where there was none.
fn put_to_use(state: &State, owner: &Address, service: &Service, outcome: signin::Outcome) -> Answer {
    let (old, name) = (state.settings(), &service.name);
    tracing::info!(audit = "sign-in", service = name, "signed in");
    let mut news = format!("You are signed in to {}.", service.title());
    let (model, author) = (format!("{name}/{DEFAULT_MODEL}"), Author { at: owner, message: None });
    match outcome {
        signin::Outcome::ApiKey(key) => {
            state.editor.put_in_force(model_key::with_key(&old, name, &key)?, author)?;
        }
        signin::Outcome::Tokens if service.kind == Kind::ChatGpt => {
            news += &format!(" Answers from it count against your ChatGPT plan, which you manage at {USAGE_PAGE}");
            if old.agent.model.is_none() {
                state.editor.revise(&Revision::typed(Verb::Set, "agent.model", &model)?, author)?;
            }
        }
        signin::Outcome::Tokens => return Ok(format!("{news} Ask me again for what you wanted of it.").into()),
    }
    let mut tx = state.db.begin();
    let message = setup::put_to_use(state, &mut tx, name, owner, news)?;
    tx.commit_or_defer();
    Ok(message)
}

pub async fn sign_out(state: &State, name: &str) -> Answer {
    let service = find(state, name)?;
    if service.kind == Kind::OpenRouter {
        return Err(
            "OpenRouter gave me an ordinary key. To end it, delete it at https://openrouter.ai/settings/keys".into()
        );
    } else if !service.has_tokens() {
        service.sign_out().await?;
        return Ok(format!("I am not signed in to {}.", service.title()).into());
    }
    tracing::info!(audit = "sign-in", service = service.name, "signed out");
    let doubt = " It has not confirmed that, so remove peaclaw in your account's settings there too.";
    let doubt = if service.sign_out().await? { "" } else { doubt };
    Ok(format!("I have signed out of {}.{doubt}", service.title()).into())
}

/// What was typed is not repeated, since it may be part of a pasted address.
fn find(state: &State, name: &str) -> Result<Service, Box<dyn Error>> {
    let mut all = Service::all(&state.settings(), &state.client);
    let names: Vec<_> = all.iter().map(|service| service.name.as_str()).collect();
    let unknown = format!("Name one of these after the command: {}.", names.join(", "));
    let found = all.iter().position(|service| service.name.eq_ignore_ascii_case(name.trim())).ok_or(unknown)?;
    Ok(all.swap_remove(found))
}
