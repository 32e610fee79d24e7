//! Choosing a model, and hearing it answer.

use super::{Setup, ask, ask_secret, nothing_written, put, quoted};
use crate::cli::{Failure, link, terminal};
use crate::config::{BUILT_IN, Live, Secret, Settings};
use crate::model::{self, ModelError, Models, Request, Think};
use crate::types::{Message, ModelRef, ToolSpec};

/// The name given to a server of the owner's.
const OWN_SERVER: &str = "lan";
const MOST_LISTED: usize = 20;
const NONE_FOUND: &str = "no model was found. Set a key such as ANTHROPIC_API_KEY, start Ollama or llama.cpp, or give \
                          --model with --api-key or --base-url";

#[derive(Clone, Default)]
pub struct Choice {
    provider: String,
    name: Option<String>,
    base_url: Option<String>,
    api: Option<String>,
    keys: Vec<Secret>,
}

impl Choice {
    /// `provider/model`, a built-in provider, or a model on the server at `base_url`.
    fn named(words: &str, base_url: Option<String>) -> Self {
        let is_provider = base_url.is_none() || BUILT_IN.iter().any(|built_in| built_in.name == words);
        // Servers have models such as `openai/gpt-oss-20b`, and must not get OpenAI's key for that.
        let is_own = |model: &ModelRef| [OWN_SERVER, "ollama", "llamacpp"].contains(&model.provider.as_str());
        let (provider, name) = match ModelRef::parse(words).filter(|model| base_url.is_none() || is_own(model)) {
            Some(model) => (model.provider, Some(model.name)),
            None if is_provider => (words.to_lowercase(), None),
            None => (OWN_SERVER.into(), Some(words.to_owned()).filter(|name| !name.is_empty())),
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
    if given.is_none() && args.api_key.is_some() {
        return Err(Failure { code: Failure::USAGE, message: "say whose key it is, with --model".into() });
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
            Err(Refusal::Unusable(why)) => setup.complain(why)?,
            Err(Refusal::Stop(failure)) => return Err(failure),
        }
    }
}

enum Refusal {
    /// Another choice may work.
    Unusable(String),
    Stop(Failure),
}

impl From<String> for Refusal {
    fn from(why: String) -> Self {
        Self::Unusable(why)
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::Stop(failure)
    }
}

/// Providers with a key in the environment, then local servers that answer, each with how it was found.
fn find(setup: &Setup) -> Result<impl Iterator<Item = (Choice, String)>, String> {
    let providers = setup.parse("")?.providers;
    Ok(BUILT_IN.iter().filter_map(move |built_in| {
        let provider = providers.get(built_in.name)?;
        let how = match provider.key_variable {
            Some(_) => provider.api_keys.first().map(|_| "its key is in the environment".to_owned()),
            None => model::list(&setup.client, provider).ok().map(|_| format!("running at {}", provider.base_url)),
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
        "  Type a provider ({}),\n  provider/model, the URL of a server of your own, or `skip`.",
        BUILT_IN.each_ref().map(|built_in| built_in.name).join(", ")
    ))?;
    let default = found.first().map_or("skip", |(choice, _)| &choice.provider);
    let answer = ask(&format!("Model [{default}]: "))?;
    Ok(match if answer.is_empty() { default } else { &answer } {
        "skip" => None,
        url if url.contains("://") => {
            let key = ask_secret("Its key, if it needs one (not shown): ")?;
            let keys = (!key.is_empty()).then(|| Secret::new(&key)).into_iter().collect();
            Some(Choice { keys, ..Choice::named("", Some(url.to_owned())) })
        }
        words => Some(Choice::named(words, None)),
    })
}

/// Fills in the key and the model's name, and tries the result.
fn complete(setup: &Setup, mut choice: Choice) -> Result<Choice, Refusal> {
    let built_in = BUILT_IN.iter().find(|built_in| built_in.name == choice.provider);
    if built_in.is_none() && choice.base_url.is_none() {
        let names = BUILT_IN.each_ref().map(|built_in| built_in.name).join(", ");
        return Err(format!("that provider is not built in ({names}), so its URL is needed").into());
    }
    let provider = setup.parse(&choice.to_toml())?.providers.remove(&choice.provider);
    let provider = provider.ok_or_else(|| "that is not a provider's name".to_owned())?;
    choice.keys.clone_from(&provider.api_keys);
    match provider.key_variable {
        None => choice.base_url = Some(provider.base_url.clone()),
        Some(_) if !choice.keys.is_empty() => {}
        Some(variable) if !setup.asking => return Err(format!("set {variable}, or give --api-key").into()),
        Some(_) => choice.keys.push(Secret::new(&ask_secret(&format!("Your {} key (not shown): ", choice.provider))?)),
    }
    if choice.name.is_none() {
        choice.name = Some(match built_in.and_then(|built_in| built_in.default_model()) {
            Some(model) => model.name,
            None => pick(setup, model::list(&setup.client, &provider)?)?,
        });
    }
    let settings = setup.parse(&choice.to_toml())?;
    if !setup.args.no_check {
        terminal::say(&format!("Trying {}...", choice.label()))?;
        try_out(setup, settings)?;
        terminal::say("It answers.")?;
    }
    Ok(choice)
}

fn pick(setup: &Setup, mut names: Vec<String>) -> Result<String, Refusal> {
    // Ollama lists embedding models with the rest.
    names.retain(|name| !name.to_lowercase().contains("embed"));
    let first = names.first().ok_or_else(|| "the server has no model; with Ollama, `ollama pull` one".to_owned())?;
    if !setup.asking || names.len() == 1 {
        return Ok(first.clone());
    }
    for name in names.iter().take(MOST_LISTED) {
        terminal::say(&format!("  {name}"))?;
    }
    let answer = ask(&format!("Which one [{first}]: "))?;
    Ok(if answer.is_empty() { first.clone() } else { answer })
}

fn try_out(setup: &Setup, settings: Settings) -> Result<(), String> {
    let model = settings.agent.model.clone().ok_or("no model was named")?;
    // Some servers refuse tools for some models, which is better found out now.
    let parameters = r#"{"type":"object","properties":{"seconds":{"type":"number"}}}"#.into();
    let request = Request {
        system: "This is a test of the connection.",
        tools: &[ToolSpec { name: "wait".into(), description: "Waits.".into(), parameters }],
        messages: &[Message::User("Reply with the word OK.".into())],
        fresh_from: 0,
        cache_key: "setup",
        think: Think::default(),
    };
    link::block_on(async {
        match Models::new(Live::new(settings), setup.client.clone()).complete(&model, &request, &|_| {}).await {
            Ok(_) => Ok(()),
            Err(ModelError::Failed(why)) => Err(why.to_string()),
            Err(ModelError::Overflow { .. }) => Err("the model's window is too small for even a greeting".into()),
        }
    })
}
