//! Asking a model: four wire APIs behind one call that retries, rotates keys and falls back by itself.

mod anthropic;
mod call;
mod catalogue;
mod chat;
mod dialect;
mod draft;
mod failure;
#[cfg(any(test, fuzzing))]
#[path = "../testing/fuzz/model.rs"]
pub mod fuzz;
mod history;
mod listing;
mod markup;
mod media;
mod meter;
mod nearest;
mod ollama;
mod policy;
mod responses;
mod schema;
mod sse;
mod subscription;
mod succession;
mod task;
#[cfg(test)]
mod tests;
mod think;
mod usage;
mod vision;

use std::{
    cell::RefCell,
    hash::{DefaultHasher, Hash, Hasher},
    rc::Rc,
    time::Instant,
};

use call::{Call, Preview};
use dialect::{Dialect, Dialects, Wire};
use failure::Failure;
pub use failure::{Class, Failures};
pub use listing::{ListError, Listed, list};
pub use meter::{Charge, Meter, STAND_IN, Unmetered};
pub use nearest::{Alternative, alternatives};
use policy::{Cooldowns, Plan, Route, Step};
pub use subscription::USAGE_PAGE;
use subscription::may_serve;
use succession::Search;
pub use succession::{forget_takeover, in_place_of, report_takeovers};
pub use task::{KeyTrial, Task, TaskError};
pub use think::Think;

use crate::{
    config::{Live, ModelKind, Provider, Secret, Settings},
    net,
    types::{Assistant, Audience, Message, ModelRef, ToolSpec},
};

/// English runs at four bytes a token, code and other scripts at less.
pub const BYTES_PER_TOKEN: usize = 3;

pub struct Request<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
    /// Signed thinking before this index was voided by an edit of what precedes it.
    pub fresh_from: usize,
    /// The same for requests that share a prefix. Only a hash of it is sent.
    pub cache_key: &'a str,
    pub think: Think,
    pub audience: Audience,
}

impl Request<'_> {
    /// In bytes, roughly.
    pub fn size(&self) -> usize {
        let tools: usize = self.tools.iter().map(ToolSpec::size).sum();
        self.system.len() + tools + self.messages.iter().map(Message::size).sum::<usize>()
    }
}

pub enum Progress<'a> {
    Text(&'a str),
    /// The text so far is void.
    Restart,
}

#[derive(Debug)]
pub struct Reply {
    /// It has no text and no call only after tool results, or with `Stop::Refusal` or `Stop::CallAsText`.
    pub message: Assistant,
    pub stop: Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Done,
    Length,
    Refusal,
    /// The model wrote a tool call into its text. It has been taken out, and is not run.
    CallAsText,
}

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("The conversation is too long for the model. /new starts a fresh one.")]
    Overflow {
        /// The one asked for, or a fallback.
        model: ModelRef,
        window: Option<u32>,
    },
    #[error(transparent)]
    Failed(Failures),
}

pub struct Models {
    settings: Live,
    client: net::Client,
    cooldowns: RefCell<Cooldowns>,
    dialects: RefCell<Dialects>,
    /// The last that were looked up, since a turn asks many times.
    limits: RefCell<Option<(Rc<Settings>, ModelRef, Limits)>>,
}

/// In tokens.
#[derive(Clone, Copy)]
struct Limits {
    /// The window by the server's own word, which the others were made from.
    told: Option<u32>,
    window: u32,
    output: u32,
}

impl Models {
    pub fn new(settings: Live, client: net::Client) -> Self {
        Self {
            settings,
            client,
            cooldowns: RefCell::default(),
            dialects: RefCell::default(),
            limits: RefCell::default(),
        }
    }

    /// In tokens.
    pub fn window(&self, model: &ModelRef) -> u32 {
        self.limits(model).window
    }

    /// The part of the window that is kept for the answer.
    pub fn output_limit(&self, model: &ModelRef) -> u32 {
        self.limits(model).output
    }

    fn limits(&self, model: &ModelRef) -> Limits {
        let settings = self.settings.get();
        let told = self.dialects.borrow().window(&settings, model);
        if let Some((then, of, limits)) = &*self.limits.borrow()
            && Rc::ptr_eq(then, &settings)
            && (of, limits.told) == (model, told)
        {
            return *limits;
        }
        let window = catalogue::window(&settings, model, told);
        let limits = Limits { told, window, output: catalogue::output_limit(&settings, model, window) };
        self.limits.replace(Some((settings, model.clone(), limits)));
        limits
    }

    /// Lets `window` give the server's own figure before the first request is made to fit it.
    pub async fn prepare(&self, model: &ModelRef) {
        // The request will meet the same failure, and tell it.
        self.ask_window(model).await.ok();
    }

    /// Fails only if the server cannot be reached.
    async fn ask_window(&self, model: &ModelRef) -> Result<(), Failure> {
        let settings = self.settings.get();
        let Some(provider) = settings.providers.get(&model.provider) else { return Ok(()) };
        let Dialect { wire, window, .. } = self.dialects.borrow().dialect(model, provider);
        if wire == Wire::Ollama && window.is_none() && provider.context_tokens.is_none() {
            match ollama::window(&self.client, provider, &model.name).await {
                Ok(window) => self.dialects.borrow_mut().learn_window(&settings, model, Some(window)),
                Err(failure) if failure.status.is_none() => return Err(failure),
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Dropping the future closes its connection.
    pub async fn complete(
        &self,
        model: &ModelRef,
        request: &Request<'_>,
        meter: &dyn Meter,
        progress: &dyn Fn(Progress),
    ) -> Result<Reply, ModelError> {
        let model = &self.in_place_of(model);
        self.complete_by(routes(&self.settings.get(), model, request.audience), model, request, meter, progress).await
    }

    async fn complete_by(
        &self,
        routes: Vec<Route>,
        model: &ModelRef,
        request: &Request<'_>,
        meter: &dyn Meter,
        progress: &dyn Fn(Progress),
    ) -> Result<Reply, ModelError> {
        let settings = self.settings.get();
        let mut plan = Plan::new(routes, &self.cooldowns.borrow(), Instant::now());
        let mut preview = Preview::new(progress);
        let mut search = Search::new(ModelKind::Chat);
        loop {
            let route = match plan.next(Instant::now()) {
                Step::Try(route) => route,
                Step::Wait(until) => {
                    tokio::time::sleep_until(until.into()).await;
                    continue;
                }
                Step::GiveUp(failures) => return Err(ModelError::Failed(failures)),
            };
            let started = Instant::now();
            let asked = self.ask_window(&route.model).await;
            // The request was made to fit another model, and some servers cut a long prompt without a word.
            let window = self.window(&route.model);
            if route.model != *model && request.size() / BYTES_PER_TOKEN > window as usize {
                return Err(ModelError::Overflow { model: route.model, window: Some(window) });
            }
            let outcome = match asked {
                Ok(()) if !meter.allows(&route.model) => {
                    Err(Failure::new(Class::Unusable, "today's budget is used up"))
                }
                Ok(()) => self.authorised_attempt(&settings, &route, request, meter, &mut preview).await,
                Err(unreachable) => Err(unreachable),
            };
            let mut failure = match outcome {
                Ok(reply) => {
                    self.cooldowns.borrow_mut().clear(&route);
                    search.answered(&settings, &route.model);
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            tracing::warn!(model = %route.model, class = ?failure.class, "model call failed: {}", failure.detail);
            if let Class::Overflow(window) = failure.class {
                self.dialects.borrow_mut().learn_window(&settings, &route.model, window);
                return Err(ModelError::Overflow { model: route.model, window });
            }
            if self.learn_of_vision(&route.model, &failure, request) {
                // New files are the point of their message, so the asker gets to find another way.
                if route.model == *model && matches!(request.messages.last(), Some(Message::Attached(_))) {
                    return Err(ModelError::Failed(Failures::one(model, failure)));
                }
                continue;
            }
            match search.after(self, &route.model, &mut failure).await {
                Some(successor) => plan.replace(&route.model, &successor),
                None => plan.failed(&route, failure, started, Instant::now(), &mut self.cooldowns.borrow_mut()),
            }
        }
    }

    /// One route's answer. A plan's token that is refused is renewed, once.
    async fn authorised_attempt(
        &self,
        settings: &Settings,
        route: &Route,
        request: &Request<'_>,
        meter: &dyn Meter,
        preview: &mut Preview<'_>,
    ) -> Result<Reply, Failure> {
        if !may_serve(settings, &route.model, request.audience) {
            return Err(Failure::new(Class::OwnerOnly, "a plan serves only its owner"));
        }
        let mut refused = None;
        loop {
            let mut provider = self.signed_in(settings, &route.model, refused.clone()).await?;
            match self.attempt(settings, route, &provider, request, meter, preview).await {
                Err(Failure { status: Some(401), .. }) if provider.is_plan && refused.is_none() => {
                    refused = provider.api_keys.pop();
                }
                Err(failure) if provider.is_plan && failure.class == Class::Key => {
                    let class = if failure.status == Some(401) { Class::SignedOut } else { Class::Refused };
                    return Err(Failure::new(class, &failure.detail));
                }
                outcome => return outcome,
            }
        }
    }

    /// A request that the server refuses for its form is reworded and sent again.
    async fn attempt(
        &self,
        settings: &Settings,
        route: &Route,
        provider: &Provider,
        request: &Request<'_>,
        meter: &dyn Meter,
        preview: &mut Preview<'_>,
    ) -> Result<Reply, Failure> {
        let (model, name) = (&route.model, &route.model.provider);
        let key =
            provider.api_keys.iter().map(Secret::expose).find(|key| provider.is_plan || fingerprint(key) == route.key);
        let in_header =
            provider.headers.iter().any(|(name, _)| name.ends_with("authorization") || name.ends_with("key"));
        if let (None, false, Some(variable), net::Reach::Internet) =
            (key, in_header, provider.key_variable, net::Reach::of_url(&provider.base_url))
        {
            let remedy = format!("I have no key for it, here or in {variable}. Send /secret {name} and the key");
            return Err(Failure::new(Class::NoKey, &remedy));
        }
        let known = self.dialects.borrow().dialect(model, provider);
        let mut dialect = known.clone().with_vision(self.vision(model));
        // A window under [agent] was chosen with the usual model in mind, and may be too much for a fallback's machine.
        let is_usual = settings.agent.model.as_ref() == Some(model);
        let is_set = provider.context_tokens.is_some() || (is_usual && settings.agent.context_tokens.is_some());
        loop {
            let window = if is_set { self.window(model) } else { dialect.window.unwrap_or(ollama::LEAST_WINDOW) };
            let output_limit = match dialect.wire {
                // Ollama stops at the end of the window, so thinking may have all that the prompt leaves.
                Wire::Ollama => settings.agent.max_output_tokens.unwrap_or(window),
                _ => self.output_limit(model),
            };
            let output_limit = output_limit.min(dialect.output_cap);
            let call = Call { model, provider, key, dialect: &dialect, request, window, output_limit };
            let failure = match call.run(&self.client, meter, preview).await {
                Ok(reply) => {
                    // Only a wording that worked is kept, so a wrong guess at a refusal's cause does no lasting harm.
                    let proven = dialect.proven().with_vision(known.vision.clone());
                    if proven != known {
                        self.dialects.borrow_mut().learn(model, provider, proven);
                    }
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            preview.show(String::new());
            let Some(amended) = dialect.amended(&failure, &call) else { return Err(failure) };
            tracing::info!(%model, "rewording a refused request: {}", failure.detail);
            dialect = amended;
        }
    }
}

/// Every key of the model asked for, then of the fallbacks, then of the usual model.
fn routes(settings: &Settings, asked: &ModelRef, audience: Audience) -> Vec<Route> {
    let agent = &settings.agent;
    let mut routes: Vec<Route> = Vec::new();
    // An owner who set no fallbacks wants no other model to answer, or to see the conversation.
    let usual = agent.model.iter().filter(|_| !agent.fallbacks.is_empty());
    let others = agent.fallbacks.iter().chain(usual).filter(|model| may_serve(settings, model, audience));
    for model in [asked].into_iter().chain(others) {
        let keys = settings.providers.get(&model.provider).map(|provider| provider.api_keys.as_slice());
        let keys = keys.unwrap_or_default();
        for key in keys.iter().map(Secret::expose).chain(keys.is_empty().then_some("")) {
            let route = Route { model: in_place_of(settings, model), key: fingerprint(key) };
            if !routes.contains(&route) {
                routes.push(route);
            }
        }
    }
    routes
}

/// Stands for a text that should not be kept or shown. It is the same after a restart.
fn fingerprint(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}
