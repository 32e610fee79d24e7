//! How one server wants its requests. We start from what is known of it, and learn the rest from its refusals.

use super::{
    Think,
    call::Call,
    failure::{Class, Failure},
    history,
};
use crate::{
    config::{Provider, Settings},
    types::ModelRef,
};

/// What every model can write.
const SAFE_OUTPUT: u32 = 4_096;
const MOST_REMEMBERED: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Server {
    OpenAi,
    OpenRouter,
    Gemini,
    DeepSeek,
    Moonshot,
    Mistral,
    Ollama,
    LlamaCpp,
    LmStudio,
    Other,
}

impl Server {
    /// By the provider's name or else by its address.
    pub fn of(name: &str, provider: &Provider) -> Self {
        const KNOWN: [(&str, &str, Server); 9] = [
            ("openai", "//api.openai.com", Server::OpenAi),
            ("openrouter", "//openrouter.ai", Server::OpenRouter),
            ("gemini", "//generativelanguage.googleapis.com", Server::Gemini),
            ("deepseek", "//api.deepseek.com", Server::DeepSeek),
            ("moonshot", "//api.moonshot.", Server::Moonshot),
            ("mistral", "//api.mistral.ai", Server::Mistral),
            ("ollama", ":11434/", Server::Ollama),
            ("llamacpp", ":8080/", Server::LlamaCpp),
            ("lmstudio", ":1234/", Server::LmStudio),
        ];
        let by_address = || KNOWN.iter().find(|known| provider.base_url.contains(known.1));
        KNOWN.iter().find(|known| known.0 == name).or_else(by_address).map_or(Self::Other, |known| known.2)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Dialect {
    pub server: Server,
    /// The output cap is `max_completion_tokens`, not `max_tokens`.
    pub new_cap_field: bool,
    pub output_cap: u32,
    pub stream_options: bool,
    pub cache_hints: bool,
    /// It takes back the reasoning that it wrote.
    pub echo_reasoning: bool,
    /// Calls need `reasoning_content` beside them, even those that another model made.
    pub needs_reasoning: bool,
    /// Calls need a thought signature, even those that another model made.
    pub needs_signature: bool,
    /// The user may speak only after the assistant.
    pub alternate: bool,
    /// Tool schemas may hold only the commonest keywords.
    pub plain_schemas: bool,
    pub refused_levels: Vec<Think>,
    /// Fingerprints of signatures that it refused. Each voids those before it too.
    pub refused_signatures: Vec<u64>,
    pub eyes: super::sight::Eyes,
    /// The window that it named when it last refused a request as too long.
    window: Option<u32>,
    cap_field_is_sure: bool,
}

impl Dialect {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            new_cap_field: server == Server::OpenAi,
            output_cap: u32::MAX,
            stream_options: server != Server::Mistral,
            cache_hints: true,
            echo_reasoning: true,
            needs_reasoning: matches!(server, Server::DeepSeek | Server::Moonshot),
            needs_signature: server == Server::Gemini,
            alternate: server == Server::Mistral,
            plain_schemas: server == Server::Gemini,
            refused_levels: Vec::new(),
            refused_signatures: Vec::new(),
            eyes: Default::default(),
            window: None,
            cap_field_is_sure: false,
        }
    }

    pub fn with_eyes(self, eyes: super::sight::Eyes) -> Self {
        Self { eyes, ..self }
    }

    /// A dialect that avoids what `failure` complains of, if there is one that has not been tried.
    pub fn amended(&self, failure: &Failure, call: &Call) -> Option<Self> {
        // llama.cpp answers 500 when the model's chat template objects.
        let out_of_turn = failure.says(&["must alternate", "after role"]);
        if failure.class != Class::Refused && !out_of_turn {
            return None;
        }
        let mut next = self.clone();
        let level_words = ["effort", "think", "reasoning", "output_config", "chat_template_kwargs"];
        let too_many = ["too large", "at most", "less than or equal", "valid range", "maximum allowed"];
        if out_of_turn {
            next.alternate = true;
        } else if failure.says(&["signature"]) && failure.says(&["missing"]) && !self.needs_signature {
            next.needs_signature = true;
        } else if failure.says(&["signature", "cannot be modified"]) {
            let last = history::last_signature(call.request.messages)?;
            if !next.refused_signatures.contains(&last) {
                next.refused_signatures.truncate(MOST_REMEMBERED);
                next.refused_signatures.insert(0, last);
            }
        } else if failure.says(&["must be passed back", "reasoning_content is missing"]) {
            next.needs_reasoning = true;
        } else if failure.says(&["stream_options", "include_usage"]) {
            next.stream_options = false;
        } else if failure.says(&["cache_control", "prompt_cache_key"]) {
            next.cache_hints = false;
        } else if failure.says(&["max_tokens", "max_completion_tokens"]) && failure.says(&too_many) {
            next.output_cap = if call.output_limit > SAFE_OUTPUT { SAFE_OUTPUT } else { return None };
        } else if failure.says(&["max_completion_tokens"]) && !self.cap_field_is_sure {
            next.new_cap_field = !self.new_cap_field;
            next.cap_field_is_sure = true;
        } else if failure.says(&["function_declarations", "additionalproperties", "$schema"]) {
            next.plain_schemas = true;
        } else if failure.says(&["reasoning"]) && failure.says(&["messages"]) && self.echo_reasoning {
            next.echo_reasoning = false;
        } else if failure.says(&level_words) && call.think() != Think::Default {
            next.refused_levels.push(call.think());
        }
        (next != *self).then_some(next)
    }
}

/// Dialects by model and address, for as long as the process lives.
#[derive(Default)]
pub(super) struct Dialects(Vec<(ModelRef, String, Dialect)>);

impl Dialects {
    pub fn dialect(&self, model: &ModelRef, provider: &Provider) -> Dialect {
        let learnt = self.0.iter().find(|lesson| lesson.0 == *model && lesson.1 == provider.base_url);
        learnt.map_or_else(|| Dialect::new(Server::of(&model.provider, provider)), |lesson| lesson.2.clone())
    }

    pub fn learn(&mut self, model: &ModelRef, provider: &Provider, dialect: Dialect) {
        self.0.retain(|lesson| lesson.0 != *model);
        self.0.truncate(MOST_REMEMBERED);
        self.0.insert(0, (model.clone(), provider.base_url.clone(), dialect));
    }

    pub fn window(&self, settings: &Settings, model: &ModelRef) -> Option<u32> {
        self.dialect(model, settings.providers.get(&model.provider)?).window
    }

    pub fn learn_window(&mut self, settings: &Settings, model: &ModelRef, window: Option<u32>) {
        if let Some(provider) = settings.providers.get(&model.provider).filter(|_| window.is_some()) {
            self.learn(model, provider, Dialect { window, ..self.dialect(model, provider) });
        }
    }
}
