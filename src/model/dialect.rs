//! How one server wants its requests. We start from what is known of it, and learn the rest from its refusals.

use super::{
    Think,
    call::Call,
    failure::{Class, Failure},
    history, ollama,
};
use crate::{
    config::{Api, Provider, Settings},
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
        let name = if provider.is_plan { "openai" } else { name };
        KNOWN.iter().find(|known| known.0 == name).or_else(by_address).map_or(Self::Other, |known| known.2)
    }
}

/// The API that is spoken. The settings name one, and a server may turn out to need another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wire {
    Chat,
    Responses,
    Anthropic,
    Ollama,
}

/// A part of a request that can be left out if a server refuses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extra {
    StreamOptions,
    CacheHints,
    // The rest are of Responses alone.
    OutputCap,
    EncryptedReasoning,
    Summary,
    Phase,
}

/// With the words of a refusal that is about it.
const EXTRAS: [(Extra, &[&str]); 6] = [
    (Extra::StreamOptions, &["stream_options", "include_usage"]),
    (Extra::CacheHints, &["cache_control", "prompt_cache_key"]),
    (Extra::OutputCap, &["max_output_tokens"]),
    (Extra::EncryptedReasoning, &["encrypted content is not supported", "reasoning.encrypted_content", "'include"]),
    (Extra::Summary, &["reasoning.summary", "reasoning summaries"]),
    (Extra::Phase, &["phase"]),
];

const OF_SEALED: [&str; 6] =
    ["signature", "cannot be modified", "encrypted", "decrypt", "different model", "type 'reasoning'"];
const OF_LEVELS: [&str; 5] = ["effort", "think", "reasoning", "output_config", "chat_template_kwargs"];
const OF_CAPS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
const TOO_MANY: [&str; 5] = ["too large", "at most", "less than or equal", "valid range", "maximum allowed"];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Dialect {
    pub server: Server,
    pub wire: Wire,
    /// The server has not yet answered on this wire, and may have only Chat Completions.
    wire_is_guess: bool,
    has_only_chat: bool,
    /// The output cap is `max_completion_tokens`, not `max_tokens`.
    pub new_cap_field: bool,
    cap_field_is_sure: bool,
    pub output_cap: u32,
    pub left_out: Vec<Extra>,
    /// It takes back the reasoning that it wrote.
    pub echo_reasoning: bool,
    /// The assistant's messages need `reasoning_content`, even those of another model.
    pub needs_reasoning: bool,
    /// Calls need a thought signature, even those that another model made.
    pub needs_signature: bool,
    /// The user may speak only after the assistant.
    pub alternate: bool,
    /// Tool schemas may hold only the commonest keywords.
    pub plain_schemas: bool,
    /// The key goes in `x-goog-api-key`.
    pub google_key: bool,
    /// It takes tools only with thinking turned off.
    pub tools_bar_thinking: bool,
    /// For one answer, because thinking left no room for it.
    pub skip_thinking: bool,
    pub refused_levels: Vec<Think>,
    /// Fingerprints of sealed reasoning that it refused. Each voids what came before it too.
    pub refused_signatures: Vec<u64>,
    pub vision: super::vision::Vision,
    /// As the server last named it.
    pub window: Option<u32>,
}

impl Dialect {
    pub fn new(model: &ModelRef, provider: &Provider) -> Self {
        let (server, url) = (Server::of(&model.provider, provider), &provider.base_url);
        // Ollama's hosted models have their full window, and refuse what does not fit.
        let is_own_ollama = server == Server::Ollama && !model.name.ends_with("cloud") && !url.contains("//ollama.com");
        let wire = match provider.api {
            Api::OpenAi if is_own_ollama => Wire::Ollama,
            Api::OpenAi => Wire::Chat,
            Api::OpenAiResponses => Wire::Responses,
            Api::Anthropic => Wire::Anthropic,
        };
        let only_named_openai = server == Server::OpenAi && !url.contains("api.openai.com") && !provider.is_plan;
        Self {
            server,
            wire,
            wire_is_guess: wire == Wire::Ollama || (wire == Wire::Responses && only_named_openai),
            has_only_chat: false,
            new_cap_field: server == Server::OpenAi,
            cap_field_is_sure: false,
            output_cap: u32::MAX,
            left_out: if server == Server::Mistral { vec![Extra::StreamOptions] } else { Vec::new() },
            echo_reasoning: true,
            needs_reasoning: matches!(server, Server::DeepSeek | Server::Moonshot),
            needs_signature: server == Server::Gemini,
            alternate: server == Server::Mistral,
            plain_schemas: server == Server::Gemini,
            google_key: false,
            tools_bar_thinking: false,
            skip_thinking: false,
            refused_levels: Vec::new(),
            refused_signatures: Vec::new(),
            vision: Default::default(),
            window: None,
        }
    }

    pub fn takes(&self, extra: Extra) -> bool {
        !self.left_out.contains(&extra)
    }

    pub fn with_vision(self, vision: super::vision::Vision) -> Self {
        Self { vision, ..self }
    }

    /// What to remember once the server has answered this.
    pub fn proven(self) -> Self {
        Self { wire_is_guess: false, skip_thinking: false, ..self }
    }

    /// A dialect that avoids what `failure` complains of, if there is one that has not been tried. Nothing is ever
    /// undone, so repeating this ends.
    pub fn amended(&self, failure: &Failure, call: &Call) -> Option<Self> {
        let says = |words: &[&str]| failure.says(words);
        let refused = |words: &[&str]| failure.class == Class::Refused && says(words);
        let names_model = says(&["model"]) && !says(&["responses", "/api/chat"]);
        let no_route = !names_model && (failure.class == Class::NotFound || matches!(failure.status, Some(405 | 501)));
        // A server that takes any path for Chat Completions misses `messages`, and a gateway forbids unknown paths.
        let may_lack_responses = self.wire == Wire::Responses
            && (matches!(failure.status, Some(300..=399 | 403))
                || failure.class == Class::Refused
                || says(&["messages", "responses"]));
        let may_be_sealed = matches!(failure.class, Class::Refused | Class::NotFound) && !says(&["model_not_found"]);
        let capped = match failure.class {
            // These servers count the output cap as if it were all used.
            Class::Overflow(window) if says(&["per min", "in the completion"]) || says(&OF_CAPS) => window,
            _ => None,
        };
        let is_local = matches!(self.server, Server::Ollama | Server::LlamaCpp | Server::LmStudio);
        let only_chat = |next: &mut Self| {
            (next.wire, next.wire_is_guess, next.has_only_chat, next.window) = (Wire::Chat, false, true, None);
        };
        let unseal = |next: &mut Self| {
            if let Some(last) = history::last_sealed(call).filter(|last| !next.refused_signatures.contains(last)) {
                next.refused_signatures.truncate(MOST_REMEMBERED);
                next.refused_signatures.insert(0, last);
            }
        };
        let amendments: [(bool, Amendment); 18] = [
            (self.wire_is_guess && no_route, &only_chat),
            // llama.cpp answers 500 when the model's chat template objects.
            (says(&["must alternate", "after role"]), &|next| next.alternate = true),
            (refused(&["signature"]) && says(&["missing"]), &|next| next.needs_signature = true),
            (says(&OF_SEALED), &unseal),
            (refused(&["/v1/responses"]) && self.wire == Wire::Chat && !self.has_only_chat, &|next| {
                (next.wire, next.wire_is_guess) = (Wire::Responses, true);
            }),
            (refused(&["reasoning_effort"]) && says(&["tools"]), &|next| next.tools_bar_thinking = true),
            (refused(&["must be passed back", "reasoning_content is missing"]), &|next| next.needs_reasoning = true),
            (capped.is_some_and(|window| call.output_limit > window / 4), &|next| {
                (next.window, next.output_cap) = (capped, capped.map_or(next.output_cap, |window| window / 4));
            }),
            (refused(&OF_CAPS) && says(&TOO_MANY) && call.output_limit > SAFE_OUTPUT, &|next| {
                next.output_cap = SAFE_OUTPUT
            }),
            (failure.class == Class::Refused, &|next| {
                let named = EXTRAS.iter().find(|(extra, words)| self.sends(*extra) && says(words));
                next.left_out.extend(named.map(|(extra, _)| *extra));
            }),
            (refused(&["max_completion_tokens"]) && !says(&TOO_MANY) && !self.cap_field_is_sure, &|next| {
                (next.new_cap_field, next.cap_field_is_sure) = (!self.new_cap_field, true);
            }),
            (refused(&["function_declarations", "additionalproperties", "$schema"]), &|next| next.plain_schemas = true),
            (refused(&["reasoning"]) && says(&["messages"]), &|next| next.echo_reasoning = false),
            (refused(&OF_LEVELS) && call.think() != Think::Default, &|next| next.refused_levels.push(call.think())),
            (self.server == Server::Gemini && says(&["authentication credential", "x-goog-api-key"]), &|next| {
                next.google_key = true;
            }),
            (self.wire == Wire::Ollama && says(&["more system memory"]), &|next| {
                next.window = Some(ollama::SMALLEST_WINDOW)
            }),
            (failure.class == Class::OnlyThought && is_local, &|next| next.skip_thinking = true),
            // Whatever the words, these two are worth a try.
            (may_be_sealed || may_lack_responses, &|next| match self.wire_is_guess && may_lack_responses {
                true => only_chat(next),
                false if may_be_sealed => unseal(next),
                false => {}
            }),
        ];
        amendments.into_iter().filter(|(applies, _)| *applies).find_map(|(_, amend)| {
            let mut next = self.clone();
            amend(&mut next);
            (next != *self).then_some(next)
        })
    }

    fn sends(&self, extra: Extra) -> bool {
        self.takes(extra) && (self.wire == Wire::Responses || matches!(extra, Extra::StreamOptions | Extra::CacheHints))
    }
}

type Amendment<'a> = &'a dyn Fn(&mut Dialect);

/// Dialects by model and address, for as long as the process lives.
#[derive(Default)]
pub(super) struct Dialects(Vec<(ModelRef, (Api, String), Dialect)>);

impl Dialects {
    pub fn dialect(&self, model: &ModelRef, provider: &Provider) -> Dialect {
        let learnt = self
            .0
            .iter()
            .find(|lesson| lesson.0 == *model && lesson.1.0 == provider.api && lesson.1.1 == provider.base_url);
        learnt.map_or_else(|| Dialect::new(model, provider), |lesson| lesson.2.clone())
    }

    pub fn learn(&mut self, model: &ModelRef, provider: &Provider, dialect: Dialect) {
        self.0.retain(|lesson| lesson.0 != *model);
        self.0.truncate(MOST_REMEMBERED);
        self.0.insert(0, (model.clone(), (provider.api, provider.base_url.clone()), dialect));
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
