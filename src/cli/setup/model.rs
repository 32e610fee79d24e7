//! Choosing a model, and hearing it answer.

use super::{Setup, ask, ask_secret, nothing_written, put, quoted};
use crate::cli::{Failure, link, terminal};
use crate::config::{BUILT_IN, BuiltIn, DEFAULT_MODEL, Live, Provider, Secret, Settings, azure_base};
use crate::model::{self, Class, Failures, ListError, Listed, ModelError, Models, Request, Think};
use crate::net::Cancel;
use crate::types::{Audience, Message, ModelRef, ToolSpec};

/// The name given to a server of the owner's.
const OWN_SERVER: &str = "lan";
const MOST_LISTED: usize = 20;
const NONE_FOUND: &str = "no model was found. Set a key such as ANTHROPIC_API_KEY, start Ollama, llama.cpp or LM Studio, \
                          or give --model with --api-key or --base-url";
const WHERE_IS_THE_WORKSPACE: &str = "Anthropic needs the ID of this key's workspace. It starts with wrkspc_, and is \
                                      under Settings > Workspaces at platform.claude.com";

#[derive(Clone, Default)]
pub struct Choice {
    provider: String,
    name: Option<String>,
    base_url: Option<String>,
    api: Option<String>,
    keys: Vec<Secret>,
    workspace: Option<String>,
}

impl Choice {
    /// `provider/model`, a built-in provider, or a model on the server at `base_url`.
    fn named(words: &str, base_url: Option<String>) -> Self {
        let is_provider = base_url.is_none() || BuiltIn::named(words).is_some();
        let is_azure = base_url.as_deref().and_then(azure_base).is_some();
        // Servers have models such as `openai/gpt-oss-20b`, and must not get OpenAI's key for that.
        let is_own = |model: &ModelRef| {
            [OWN_SERVER, "ollama", "llamacpp", "lmstudio", "azure"].contains(&model.provider.as_str())
        };
        let (provider, name) = match ModelRef::parse(words).filter(|model| base_url.is_none() || is_own(model)) {
            Some(model) => (model.provider, Some(model.name)),
            None if is_provider => (words.to_lowercase(), None),
            None => (
                if is_azure { "azure" } else { OWN_SERVER }.into(),
                Some(words.to_owned()).filter(|name| !name.is_empty()),
            ),
        };
        Self { provider, name, base_url, ..Self::default() }
    }

    fn label(&self) -> String {
        self.name.as_ref().map_or_else(|| self.provider.clone(), |name| format!("{}/{name}", self.provider))
    }

    /// Keys and addresses from the environment are written out, since a service will not have that environment.
    pub fn to_toml(&self) -> String {
        let mut text = String::from("\n[agent]\n");
        put(&mut text, "model", self.name.as_ref().map(|_| self.label()).as_deref());
        let is_bare = self.provider.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        text += &format!("\n[providers.{}]\n", if is_bare { self.provider.clone() } else { quoted(&self.provider) });
        put(&mut text, "api", self.api.as_deref());
        put(&mut text, "base_url", self.base_url.as_deref());
        put(&mut text, "headers.anthropic-workspace-id", self.workspace.as_deref());
        let keys: Vec<String> = self.keys.iter().map(|key| quoted(key.expose())).collect();
        match keys.as_slice() {
            [] => text,
            [key] => format!("{text}api_key = {key}\n"),
            keys => format!("{text}api_key = [{}]\n", keys.join(", ")),
        }
    }
}

pub fn choose(setup: &Setup) -> Result<Option<Choice>, Failure> {
    let args = &setup.args;
    let mut given = (args.model.is_some() || args.base_url.is_some()).then(|| Choice {
        api: args.api.clone(),
        keys: args.api_key.as_deref().map(Secret::new).into_iter().collect(),
        ..Choice::named(args.model.as_deref().unwrap_or_default().trim(), args.base_url.clone())
    });
    if let (None, Some(key)) = (&given, &args.api_key) {
        given = Some(for_key(setup, Secret::new(key))?);
    }
    loop {
        let choice = match given.take() {
            Some(choice) => choice,
            None if !setup.asking => find(setup)?.next().ok_or_else(|| nothing_written(NONE_FOUND))?.0,
            None => match menu(setup)? {
                Some(choice) => choice,
                None => return Ok(None),
            },
        };
        match complete(setup, choice) {
            Ok(choice) => return Ok(Some(choice)),
            Err(Refusal::Stop(failure)) => return Err(failure),
            Err(refusal) => setup.complain(refusal.to_string())?,
        }
    }
}

/// After any but `Stop`, another choice may work.
#[derive(thiserror::Error, Debug)]
enum Refusal {
    #[error("that provider is not built in ({}), so its URL is needed", BuiltIn::names().join(", "))]
    NotBuiltIn,
    #[error("that is not a provider's name")]
    BadName,
    #[error("set {0}, or give --api-key")]
    NoKey(&'static str),
    #[error("give your resource's address with --base-url")]
    NoAddress,
    #[error("{WHERE_IS_THE_WORKSPACE}. Give it with --workspace-id")]
    NoWorkspace,
    #[error("the server has no model; with Ollama, `ollama pull` one")]
    NoModels,
    #[error("the model's window is too small for even a greeting")]
    TinyWindow,
    #[error("{0}")]
    Settings(Failure),
    #[error(transparent)]
    List(#[from] ListError),
    #[error(transparent)]
    Model(Failures),
    #[error("{}", .0.message)]
    Stop(Failure),
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::Stop(failure)
    }
}

/// Providers with a key in the environment, then local servers that answer, each with how it was found.
fn find(setup: &Setup) -> Result<impl Iterator<Item = (Choice, String)>, Failure> {
    let providers = setup.parse("")?.providers;
    Ok(BUILT_IN.iter().filter_map(move |built_in| {
        let provider = providers.get(built_in.name)?;
        let how = match provider.key_variable {
            _ if provider.base_url.is_empty() || provider.is_plan => None,
            Some(_) => provider.api_keys.first().map(|_| "its key is in the environment".to_owned()),
            None => list(setup, provider).ok().map(|_| format!("running at {}", provider.base_url)),
        };
        Some((Choice::named(built_in.name, None), how?))
    }))
}

fn menu(setup: &Setup) -> Result<Option<Choice>, Failure> {
    let found: Vec<_> = find(setup)?.collect();
    terminal::say("\nWhich model should answer?")?;
    for (choice, how) in &found {
        terminal::say(&format!("  Found {}: {how}", choice.provider))?;
    }
    terminal::say(&format!(
        "  Type a provider ({}),\n  provider/model, `key` to paste a key, the URL of a server of your own, or `skip`.",
        BuiltIn::names().join(", ")
    ))?;
    let default = found.first().map_or("skip", |(choice, _)| &choice.provider);
    let answer = ask(&format!("Model [{default}]: "))?;
    Ok(match if answer.is_empty() { default } else { &answer } {
        "skip" => None,
        "key" => Some(for_key(setup, Secret::new(&ask_secret("Your key (not shown): ")?))?),
        key if BuiltIn::of_key(key).is_some() || key.starts_with("sk-") => Some(for_key(setup, Secret::new(key))?),
        url if url.contains("://") => {
            let key = ask_secret("Its key, if it needs one (not shown): ")?;
            let keys = (!key.is_empty()).then(|| Secret::new(&key)).into_iter().collect();
            Some(Choice { keys, ..Choice::named("", Some(url.to_owned())) })
        }
        words => Some(Choice::named(words, None)),
    })
}

/// A key goes to no provider on a guess.
fn for_key(setup: &Setup, key: Secret) -> Result<Choice, Failure> {
    let provider = match BuiltIn::of_key(key.expose()) {
        Some(row) => row.name,
        None if !setup.asking => {
            return Err(Failure::usage("say whose key it is, with --model"));
        }
        None => {
            let rows: Vec<_> = BuiltIn::taking_keys().chain(BuiltIn::named("azure")).collect();
            terminal::say("I cannot tell whose key that is.")?;
            show_numbered(rows.iter().map(|row| row.title))?;
            loop {
                let answer = ask("Whose is it? ")?;
                let is_named =
                    |row: &&&BuiltIn| [row.name, row.title].iter().any(|it| it.eq_ignore_ascii_case(&answer));
                if let Some(row) = numbered(&rows, &answer).or_else(|| rows.iter().find(is_named)) {
                    break row.name;
                }
            }
        }
    };
    Ok(Choice { keys: vec![key], ..Choice::named(provider, None) })
}

fn show_numbered<'a>(items: impl Iterator<Item = &'a str>) -> Result<(), Failure> {
    (1..).zip(items).try_for_each(|(number, item)| terminal::say(&format!("  {number}. {item}")))
}

fn numbered<'a, T>(items: &'a [T], answer: &str) -> Option<&'a T> {
    items.get(answer.parse::<usize>().ok()?.checked_sub(1)?)
}

fn list(setup: &Setup, provider: &Provider) -> Result<Vec<Listed>, ListError> {
    model::list(&setup.client, provider, &Cancel::default())
}

/// Fills in what the choice lacks, and tries the result.
fn complete(setup: &Setup, mut choice: Choice) -> Result<Choice, Refusal> {
    let built_in = BuiltIn::named(&choice.provider);
    if built_in.is_none() && choice.base_url.is_none() {
        return Err(Refusal::NotBuiltIn);
    }
    let parse = |choice: &Choice| setup.parse(&choice.to_toml()).map_err(Refusal::Settings);
    let provider_of = |choice: &Choice| {
        let unnamed = Choice { name: None, ..choice.clone() };
        parse(&unnamed)?.providers.remove(&choice.provider).ok_or(Refusal::BadName)
    };
    choice.workspace.clone_from(&setup.args.workspace_id);
    let provider = provider_of(&choice)?;
    choice.keys.clone_from(&provider.api_keys);
    match provider.base_url.as_str() {
        "" if !setup.asking => return Err(Refusal::NoAddress),
        "" => choice.base_url = Some(ask("Its address, such as https://NAME.openai.azure.com: ")?),
        url if built_in.is_none_or(|row| !row.has_fixed_address()) => choice.base_url = Some(url.to_owned()),
        _ => {}
    }
    match provider.key_variable.filter(|_| choice.keys.is_empty()) {
        None => {}
        Some(variable) if !setup.asking => return Err(Refusal::NoKey(variable)),
        Some(_) => choice.keys.push(Secret::new(&ask_secret(&format!("Your {} key (not shown): ", choice.provider))?)),
    }
    if choice.name.is_none() && built_in.is_some_and(|row| !row.defaults.is_empty()) {
        choice.name = Some(DEFAULT_MODEL.to_owned());
    } else if choice.name.is_none() {
        let listed = list(setup, &provider)?.into_iter().filter(Listed::can_chat);
        choice.name = Some(pick(setup, listed.map(|one| one.name).collect())?);
    }
    loop {
        let settings = parse(&choice)?;
        let Some(model) = settings.agent.model.clone().filter(|_| !setup.args.no_check) else { return Ok(choice) };
        terminal::say(&format!("Trying {model}..."))?;
        let failures = match try_out(setup, settings, &model)? {
            Ok(by) => {
                terminal::say(&if by == model {
                    "It answers.".to_owned()
                } else {
                    format!("It is gone, and {by} answers.")
                })?;
                return Ok(choice);
            }
            Err(ModelError::Overflow { .. }) => return Err(Refusal::TinyWindow),
            Err(ModelError::Failed(failures)) => failures,
        };
        match failures.class_of(&model) {
            Some(Class::NoWorkspace) if !setup.asking => return Err(Refusal::NoWorkspace),
            Some(Class::NoWorkspace) => {
                choice.workspace = Some(ask(&format!("{WHERE_IS_THE_WORKSPACE}.\nWorkspace ID: "))?)
            }
            Some(Class::NotFound) if setup.asking => {
                let listed = list(setup, &provider_of(&choice)?).unwrap_or_default();
                let others = model::alternatives(
                    &model,
                    &listed,
                    jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date(),
                );
                if others.is_empty() {
                    return Err(Refusal::Model(failures));
                }
                terminal::say(&format!("{model} was not found. These exist:"))?;
                choice.name = Some(ask_which(others.into_iter().map(|one| one.model.name).collect())?);
            }
            _ => return Err(Refusal::Model(failures)),
        }
    }
}

fn pick(setup: &Setup, names: Vec<String>) -> Result<String, Refusal> {
    if setup.asking && names.len() > 1 { ask_which(names) } else { names.into_iter().next().ok_or(Refusal::NoModels) }
}

fn ask_which(names: Vec<String>) -> Result<String, Refusal> {
    let first = names.first().ok_or(Refusal::NoModels)?;
    show_numbered(names.iter().take(MOST_LISTED).map(String::as_str))?;
    let answer = ask(&format!("Which one [{first}]: "))?;
    Ok(numbered(&names, &answer).unwrap_or(if answer.is_empty() { first } else { &answer }).clone())
}

/// Returns the model that answered.
fn try_out(setup: &Setup, settings: Settings, model: &ModelRef) -> Result<Result<ModelRef, ModelError>, Failure> {
    // Some servers refuse tools for some models, which is better found out now.
    let parameters = r#"{"type":"object","properties":{"seconds":{"type":"number"}}}"#.into();
    let request = Request {
        system: "This is a test of the connection.",
        tools: &[ToolSpec { name: "wait".into(), description: "Waits.".into(), parameters }],
        messages: &[Message::User("Reply with the word OK.".into())],
        fresh_from: 0,
        cache_key: "setup",
        think: Think::default(),
        audience: Audience::Owner,
    };
    let models = Models::new(Live::new(settings), setup.client.clone());
    let answer = link::block_on(models.complete(model, &request, &crate::model::Unmetered, &|_| {}))?;
    Ok(answer.map(|reply| reply.message.model))
}
