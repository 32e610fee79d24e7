//! The providers that need only a key, as rows of data. `just catalogue` fails if a model named here is about to retire.

use super::Api;
use crate::types::ModelRef;

/// In the place of a model's name, it stands for the provider's default.
pub const DEFAULT_MODEL: &str = "default";

/// The provider that is a ChatGPT plan, and has a sign-in in place of a key.
pub const CHATGPT: &str = "chatgpt";

/// What a model is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelKind {
    Chat,
    Transcription,
    Speech,
    Drawing,
    Embedding,
}

pub struct BuiltIn {
    pub name: &'static str,
    /// As its customers know it.
    pub title: &'static str,
    pub(super) api: Api,
    pub(super) location: Location,
    pub(super) key_variables: &'static [&'static str],
    /// Where its customers make a key, if that is one page.
    pub key_page: &'static str,
    /// How its keys begin, if nobody else's do.
    key_prefixes: &'static [&'static str],
    pub defaults: &'static [(ModelKind, &'static str)],
    /// Names that an earlier `peaclaw setup` or manual put into people's settings. Nobody chose them.
    pub(super) former_defaults: &'static [&'static str],
    /// Short names for `/model`.
    pub aliases: &'static [(&'static str, &'static str)],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Location {
    Fixed(&'static str),
    /// Each Azure account has its own address.
    AzureResource,
    BedrockRegion,
    Local {
        host_variable: &'static str,
        port: u16,
    },
}

const HOSTED: BuiltIn = BuiltIn {
    name: "",
    title: "",
    api: Api::OpenAi,
    location: Location::Fixed(""),
    key_variables: &[],
    key_page: "",
    key_prefixes: &[],
    defaults: &[],
    former_defaults: &[],
    aliases: &[],
};

const fn local(name: &'static str, title: &'static str, host_variable: &'static str, port: u16) -> BuiltIn {
    BuiltIn { name, title, location: Location::Local { host_variable, port }, ..HOSTED }
}

/// In order of preference, when several have a key and no model is named.
pub static BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: "anthropic",
        title: "Anthropic",
        api: Api::Anthropic,
        location: Location::Fixed("https://api.anthropic.com"),
        key_variables: &["ANTHROPIC_API_KEY"],
        key_page: "https://platform.claude.com/settings/keys",
        key_prefixes: &["sk-ant-"],
        defaults: &[(ModelKind::Chat, "claude-sonnet-5-5")],
        former_defaults: &["claude-sonnet-4-6"],
        aliases: &[("opus", "claude-opus-5-5"), ("sonnet", "claude-sonnet-5-5"), ("haiku", "claude-haiku-5-5")],
    },
    BuiltIn {
        name: "openai",
        title: "OpenAI",
        api: Api::OpenAiResponses,
        location: Location::Fixed("https://api.openai.com/v1"),
        key_variables: &["OPENAI_API_KEY"],
        key_page: "https://platform.openai.com/api-keys",
        key_prefixes: &["sk-proj-", "sk-svcacct-"],
        defaults: &[
            (ModelKind::Chat, "gpt-6-luna"),
            (ModelKind::Transcription, "gpt-transcribe"),
            (ModelKind::Speech, "gpt-audio-1.5"),
            (ModelKind::Drawing, "gpt-image-2.6-flare"),
            (ModelKind::Embedding, "text-embedding-3-small"),
        ],
        former_defaults: &["gpt-5-mini", "whisper-1"],
        aliases: &[("gpt", "gpt-6.2-sol"), ("gpt-mini", "gpt-6-luna")],
    },
    BuiltIn {
        name: "openrouter",
        title: "OpenRouter",
        location: Location::Fixed("https://openrouter.ai/api/v1"),
        key_variables: &["OPENROUTER_API_KEY"],
        key_page: "https://openrouter.ai/settings/keys",
        key_prefixes: &["sk-or-"],
        defaults: &[
            (ModelKind::Chat, "anthropic/claude-sonnet-5.5"),
            (ModelKind::Transcription, "openai/whisper-large-v3"),
            (ModelKind::Speech, "mistralai/voxtral-mini-tts-2603"),
            (ModelKind::Drawing, "openai/gpt-image-2.6-flare"),
        ],
        former_defaults: &["openrouter/auto"],
        ..HOSTED
    },
    BuiltIn {
        name: "gemini",
        title: "Google Gemini",
        location: Location::Fixed("https://generativelanguage.googleapis.com/v1beta/openai"),
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        key_page: "https://aistudio.google.com/apikey",
        key_prefixes: &["AQ.", "AIza"],
        defaults: &[
            (ModelKind::Chat, "gemini-flash-latest"),
            (ModelKind::Transcription, "gemini-3.5-transcribe"),
            (ModelKind::Speech, "gemini-3.8-flash-tts"),
            (ModelKind::Drawing, "gemini-3.1-flash-image"),
        ],
        former_defaults: &["gemini-flash-latest"],
        ..HOSTED
    },
    BuiltIn {
        name: "deepseek",
        title: "DeepSeek",
        location: Location::Fixed("https://api.deepseek.com/v1"),
        key_variables: &["DEEPSEEK_API_KEY"],
        key_page: "https://platform.deepseek.com/api_keys",
        defaults: &[(ModelKind::Chat, "deepseek-flash")],
        former_defaults: &["deepseek-chat"],
        ..HOSTED
    },
    BuiltIn {
        name: "groq",
        title: "Groq",
        location: Location::Fixed("https://api.groq.com/openai/v1"),
        key_variables: &["GROQ_API_KEY"],
        key_page: "https://console.groq.com/keys",
        key_prefixes: &["gsk_"],
        defaults: &[(ModelKind::Chat, "openai/gpt-oss-120b"), (ModelKind::Transcription, "whisper-large-v3-turbo")],
        former_defaults: &["openai/gpt-oss-120b"],
        ..HOSTED
    },
    BuiltIn {
        name: "mistral",
        title: "Mistral",
        location: Location::Fixed("https://api.mistral.ai/v1"),
        key_variables: &["MISTRAL_API_KEY"],
        key_page: "https://console.mistral.ai",
        defaults: &[
            (ModelKind::Chat, "mistral-large-latest"),
            (ModelKind::Transcription, "voxtral-mini-transcribe-latest"),
            (ModelKind::Speech, "voxtral-mini-tts-latest"),
            (ModelKind::Embedding, "mistral-embed"),
        ],
        former_defaults: &["mistral-large-latest"],
        ..HOSTED
    },
    BuiltIn {
        name: "xai",
        title: "xAI",
        location: Location::Fixed("https://api.x.ai/v1"),
        key_variables: &["XAI_API_KEY"],
        key_page: "https://console.x.ai",
        key_prefixes: &["xai-"],
        defaults: &[
            (ModelKind::Chat, "grok-4.7"),
            (ModelKind::Transcription, "grok-voice-transcribe-2.0"),
            (ModelKind::Drawing, "grok-imagine-image"),
        ],
        former_defaults: &["grok-4"],
        ..HOSTED
    },
    BuiltIn {
        name: "moonshot",
        title: "Moonshot Kimi",
        location: Location::Fixed("https://api.moonshot.ai/v1"),
        key_variables: &["MOONSHOT_API_KEY"],
        defaults: &[(ModelKind::Chat, "kimi-k2.6")],
        former_defaults: &["kimi-k2.5"],
        ..HOSTED
    },
    BuiltIn {
        name: "cerebras",
        title: "Cerebras",
        location: Location::Fixed("https://api.cerebras.ai/v1"),
        key_variables: &["CEREBRAS_API_KEY"],
        key_prefixes: &["csk-"],
        defaults: &[(ModelKind::Chat, "gpt-oss-120b")],
        ..HOSTED
    },
    BuiltIn {
        name: "together",
        title: "Together",
        location: Location::Fixed("https://api.together.ai/v1"),
        key_variables: &["TOGETHER_API_KEY"],
        key_prefixes: &["tgp_v1_"],
        defaults: &[(ModelKind::Chat, "zai-org/GLM-5.3-Flash"), (ModelKind::Transcription, "openai/whisper-large-v3")],
        ..HOSTED
    },
    BuiltIn {
        name: "zai",
        title: "Z.AI",
        location: Location::Fixed("https://api.z.ai/api/paas/v4"),
        key_variables: &["ZAI_API_KEY"],
        defaults: &[(ModelKind::Chat, "glm-5.3-flash")],
        ..HOSTED
    },
    BuiltIn {
        name: "minimax",
        title: "MiniMax",
        location: Location::Fixed("https://api.minimax.io/v1"),
        key_variables: &["MINIMAX_API_KEY"],
        defaults: &[(ModelKind::Chat, "MiniMax-M3")],
        ..HOSTED
    },
    BuiltIn {
        name: "qwen",
        title: "Alibaba Qwen",
        location: Location::Fixed("https://dashscope-intl.aliyuncs.com/compatible-mode/v1"),
        key_variables: &["DASHSCOPE_API_KEY", "QWEN_API_KEY"],
        defaults: &[(ModelKind::Chat, "qwen3.7-plus")],
        ..HOSTED
    },
    BuiltIn {
        name: "bedrock",
        title: "Amazon Bedrock",
        location: Location::BedrockRegion,
        key_variables: &["AWS_BEARER_TOKEN_BEDROCK"],
        key_prefixes: &["ABSK", "bedrock-api-key-"],
        defaults: &[(ModelKind::Chat, "openai.gpt-oss-120b")],
        ..HOSTED
    },
    BuiltIn {
        name: "azure",
        title: "Azure",
        api: Api::OpenAiResponses,
        location: Location::AzureResource,
        key_variables: &["AZURE_OPENAI_API_KEY"],
        defaults: &[(ModelKind::Chat, "gpt-6-luna")],
        ..HOSTED
    },
    BuiltIn {
        name: CHATGPT,
        title: "ChatGPT",
        api: Api::OpenAiResponses,
        location: Location::Fixed("https://api.openai.com/v1"),
        defaults: &[(ModelKind::Chat, "gpt-6.2-sol")],
        ..HOSTED
    },
    local("ollama", "Ollama", "OLLAMA_HOST", 11434),
    local("llamacpp", "llama.cpp", "LLAMACPP_HOST", 8080),
    local("lmstudio", "LM Studio", "LMSTUDIO_HOST", 1234),
];

/// "OpenAI" in base64, which its older keys have in the middle.
const OPENAI_MARK: &str = "T3BlbkFJ";
/// In bytes.
const WORDS_AROUND_A_KEY: usize = 120;

impl BuiltIn {
    pub fn named(name: &str) -> Option<&'static Self> {
        BUILT_IN.iter().find(|row| row.name == name)
    }

    pub fn names() -> Vec<&'static str> {
        BUILT_IN.iter().map(|row| row.name).collect()
    }

    /// Whose key it is, if its form leaves no doubt. Several providers' keys begin with a plain `sk-`.
    pub fn of_key(key: &str) -> Option<&'static Self> {
        let by_prefix = BUILT_IN.iter().find(|row| row.key_prefixes.iter().any(|prefix| key.starts_with(prefix)));
        by_prefix.or_else(|| Self::named("openai").filter(|_| key.starts_with("sk-") && key.contains(OPENAI_MARK)))
    }

    /// The key for models that a message gives, alone or with a few words. A longer text is about something else.
    pub fn key_in(message: &str) -> Option<&str> {
        let words = message.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.+/=".contains(c));
        let values = words.map(|word| word.trim_end_matches('.')).map(|word| match word.split_once('=') {
            Some((_, value)) if value.contains(char::is_alphanumeric) => value,
            _ => word,
        });
        let mut random = values.filter(|word| word.len() >= 30 && word.contains(|c: char| c.is_ascii_digit()));
        let key = random.find(|word| word.starts_with("sk-") || Self::of_key(word).is_some())?;
        (message.len() - key.len() <= WORDS_AROUND_A_KEY && !message.contains("://")).then_some(key)
    }

    /// Whether `base_url` is the provider's own, and not another server that the settings put under its name.
    pub fn is_at(&self, base_url: &str) -> bool {
        match self.location {
            Location::Fixed(url) => url == base_url,
            Location::BedrockRegion => base_url.ends_with(".api.aws/v1"),
            Location::AzureResource | Location::Local { .. } => false,
        }
    }

    /// Those for which a key is all that it takes.
    pub fn taking_keys() -> impl Iterator<Item = &'static Self> {
        BUILT_IN.iter().filter(|row| !row.key_variables.is_empty() && row.location != Location::AzureResource)
    }

    pub fn has_key_prefix(&self) -> bool {
        !self.key_prefixes.is_empty()
    }

    pub fn has_fixed_address(&self) -> bool {
        matches!(self.location, Location::Fixed(_))
    }

    /// A local server has none: it serves what its owner loaded.
    pub fn default_model(&self, kind: ModelKind) -> Option<ModelRef> {
        self.defaults.iter().find(|(of, _)| *of == kind).map(|(_, name)| self.model(name))
    }

    pub fn model(&self, name: &str) -> ModelRef {
        ModelRef { provider: self.name.into(), name: name.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_known_by_its_form_or_not_at_all() {
        for (key, provider) in [
            ("sk-ant-api03-x", Some("anthropic")),
            ("sk-proj-x", Some("openai")),
            ("sk-abcT3BlbkFJdef", Some("openai")),
            ("sk-or-v1-x", Some("openrouter")),
            ("AQ.Ab8x", Some("gemini")),
            ("ABSKQmVk", Some("bedrock")),
            ("sk-0123456789abcdef0123456789abcdef", None),
            ("", None),
        ] {
            assert_eq!(BuiltIn::of_key(key).map(|row| row.name), provider, "{key}");
        }
    }

    #[test]
    fn a_key_is_found_among_a_few_words() {
        for key in ["sk-0123456789abcdef0123456789abcdef", "ABSK0123456789+abcdef/0123456789ab=="] {
            for message in [
                "{}",
                "here is my key: {}.",
                "export MY_API_KEY=\"{}\"",
                "KEY={}",
                "“{}”
thanks",
            ] {
                assert_eq!(BuiltIn::key_in(&message.replace("{}", key)), Some(key), "{message}");
            }
        }
        for other in [
            "sk-1",
            "sk-learn-is-a-library-for-machine-learning",
            "AQ. 0123456789 0123456789 0123456789",
            "https://maps.example/?key=AIza0123456789abcdef0123456789abcdef",
        ] {
            assert_eq!(BuiltIn::key_in(other), None, "{other}");
        }
    }
}
