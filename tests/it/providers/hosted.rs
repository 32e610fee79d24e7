//! The built-in providers at their real addresses, behind a proxy on loopback. Each refuses what its users report that
//! the real one refuses; none of this has been compared with the real services.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::support::{Api, Exchange, Reply, Request, Rig, Scheme, Server, pong};

pub const WORKSPACE: &str = "wrkspc_01Home";
pub const SPOKEN: &[u8] = b"OggS spoken";
pub const DRAWN: &[u8] = b"\x89PNG drawn";
/// Of Groq's free tier.
const TOKENS_A_MINUTE: u64 = 8000;

pub struct Service {
    pub name: &'static str,
    /// Without `https://`.
    base: &'static str,
    pub variable: &'static str,
    pub key: &'static str,
    /// From the public catalogues of December 2026.
    pub models: &'static str,
    /// How it answers a name that it does not have.
    unknown: (u16, &'static str),
}

const fn service(
    (name, base): (&'static str, &'static str),
    (variable, key): (&'static str, &'static str),
    models: &'static str,
    unknown: (u16, &'static str),
) -> Service {
    Service { name, base, variable, key, models, unknown }
}

const NO_ACCESS: (u16, &str) = (404, "The model `{}` does not exist or you do not have access to it.");

pub const SERVICES: [Service; 16] = [
    service(
        ("anthropic", "api.anthropic.com/v1"),
        ("ANTHROPIC_API_KEY", "sk-ant-api03-simulated"),
        "claude-opus-5-5 claude-sonnet-5-5 claude-sonnet-4-6 claude-haiku-5-5",
        (404, "model: {}"),
    ),
    service(
        ("openai", "api.openai.com/v1"),
        ("OPENAI_API_KEY", "sk-proj-simulated"),
        "gpt-6-astra gpt-6.2-sol gpt-5.4-mini gpt-6-luna gpt-transcribe text-embedding-3-small",
        NO_ACCESS,
    ),
    service(
        ("openrouter", "openrouter.ai/api/v1"),
        ("OPENROUTER_API_KEY", "sk-or-v1-simulated"),
        "openrouter/auto anthropic/claude-opus-5.5 anthropic/claude-sonnet-5.5",
        (400, "{} is not a valid model ID"),
    ),
    service(
        ("gemini", "generativelanguage.googleapis.com/v1beta/openai"),
        ("GEMINI_API_KEY", "AQ.simulated"),
        "gemini-pro-latest gemini-flash-latest",
        (404, "models/{} is not found for API version v1main"),
    ),
    service(
        ("deepseek", "api.deepseek.com/v1"),
        ("DEEPSEEK_API_KEY", "sk-0123456789abcdef0123456789abcdef"),
        "deepseek-v4-pro deepseek-flash",
        (400, "Model Not Exist"),
    ),
    service(
        ("groq", "api.groq.com/openai/v1"),
        ("GROQ_API_KEY", "gsk_simulated"),
        "whisper-large-v3-turbo openai/gpt-oss-120b openai/gpt-oss-20b",
        (400, "The model `{}` has been decommissioned and is no longer supported."),
    ),
    service(
        ("mistral", "api.mistral.ai/v1"),
        ("MISTRAL_API_KEY", "MistralSimulated0123456789abcdef"),
        "mistral-large-latest mistral-small-latest",
        (400, "Invalid model: {}"),
    ),
    service(
        ("xai", "api.x.ai/v1"),
        ("XAI_API_KEY", "xai-simulated"),
        "grok-4.3 grok-4.7",
        (400, "Model not found: {}"),
    ),
    service(
        ("moonshot", "api.moonshot.ai/v1"),
        ("MOONSHOT_API_KEY", "sk-MoonshotSimulated"),
        "kimi-k3 kimi-k2.6",
        (404, "Not found the model {} or Permission denied"),
    ),
    service(("cerebras", "api.cerebras.ai/v1"), ("CEREBRAS_API_KEY", "csk-simulated"), "gpt-oss-120b", NO_ACCESS),
    service(
        ("together", "api.together.ai/v1"),
        ("TOGETHER_API_KEY", "tgp_v1_simulated"),
        "zai-org/GLM-5.3 zai-org/GLM-5.3-Flash",
        (404, "Unable to access model {}."),
    ),
    service(
        ("zai", "api.z.ai/api/paas/v4"),
        ("ZAI_API_KEY", "0123456789abcdef.Simulated"),
        "glm-5.4 glm-5.3-flash",
        (400, "Unknown Model, please check the model code."),
    ),
    service(
        ("minimax", "api.minimax.io/v1"),
        ("MINIMAX_API_KEY", "sk-MiniMaxSimulated"),
        "MiniMax-M4 MiniMax-M3",
        (400, "invalid params, unknown model '{}'"),
    ),
    service(
        ("qwen", "dashscope-intl.aliyuncs.com/compatible-mode/v1"),
        ("DASHSCOPE_API_KEY", "sk-fedcba9876543210fedcba9876543210"),
        "qwen4-max qwen3.7-plus",
        NO_ACCESS,
    ),
    service(
        ("bedrock", "bedrock-mantle.us-east-1.api.aws/v1"),
        ("AWS_BEARER_TOKEN_BEDROCK", "ABSKSimulated"),
        "openai.gpt-oss-120b",
        (404, "The model '{}' does not exist"),
    ),
    service(
        ("azure", "home.openai.azure.com/openai/v1"),
        ("AZURE_OPENAI_API_KEY", "AzureSimulated0123456789"),
        "gpt-6-luna",
        (404, "The API deployment for this resource does not exist."),
    ),
];

impl Service {
    pub fn named(name: &str) -> &'static Self {
        SERVICES.iter().find(|service| service.name == name).unwrap()
    }

    fn at(host: &str) -> &'static Self {
        SERVICES.iter().find(|service| service.base.split('/').next() == Some(host)).unwrap()
    }
}

#[derive(Default)]
struct State {
    /// In place of a service's usual models: their entries in its list.
    models: BTreeMap<&'static str, Vec<Value>>,
    wants_workspace: bool,
    hides_lists: bool,
    /// The provider and the path of each request.
    seen: Vec<(&'static str, String)>,
}

pub struct Hosted {
    _proxy: Server,
    state: Arc<Mutex<State>>,
}

impl Hosted {
    /// A rig with no model and no key. All that it would send to the internet comes here.
    pub fn with_rig() -> (Self, Rig) {
        let (rig, state) = (Rig::new().without("agent").without("providers"), Arc::<Mutex<State>>::default());
        let shared = state.clone();
        let proxy =
            rig.model.front(Scheme::ProxyToProviders, move |exchange| admit(&mut shared.lock().unwrap(), exchange));
        let certificate = rig.path("providers.pem");
        std::fs::write(&certificate, include_str!("../support/tls/providers.pem")).unwrap();
        let rig = rig.with_env("HTTPS_PROXY", &proxy.url).with_env("SSL_CERT_FILE", certificate.to_str().unwrap());
        (Self { _proxy: proxy, state }, rig.with_brain(answer))
    }

    /// From now on the provider has these models and no others.
    pub fn offer(&self, provider: &'static str, names: &str) {
        self.offer_entries(provider, entries(names));
    }

    pub fn offer_entries(&self, provider: &'static str, entries: Vec<Value>) {
        self.state.lock().unwrap().models.insert(provider, entries);
    }

    /// As for a key that is linked to a person.
    pub fn want_workspace(&self) {
        self.state.lock().unwrap().wants_workspace = true;
    }

    /// As for a key that may only call models.
    pub fn hide_lists(&self) {
        self.state.lock().unwrap().hides_lists = true;
    }

    pub fn seen(&self) -> Vec<(&'static str, String)> {
        self.state.lock().unwrap().seen.clone()
    }
}

fn entries(names: &str) -> Vec<Value> {
    names.split(' ').map(|name| json!({"id": name})).collect()
}

/// Answers, or leaves the request to the fake model.
fn admit(state: &mut State, exchange: &mut Exchange) -> bool {
    let service = Service::at(&exchange.headers["host"]);
    state.seen.push((service.name, exchange.path.clone()));
    match front_answer(state, service, exchange) {
        Some((_, Value::Null)) => exchange.answer_bytes(200, &[], SPOKEN),
        Some((status, body)) => exchange.answer_json(status, &body),
        None => return true,
    }
    false
}

/// Null stands for raw sound.
fn front_answer(state: &State, service: &Service, exchange: &mut Exchange) -> Option<(u16, Value)> {
    let error = |status, message: &str| Some((status, json!({"error": {"message": message}})));
    let header = |name: &str| exchange.headers.get(name).map(String::as_str);
    let models = state.models.get(service.name).cloned().unwrap_or_else(|| entries(service.models));
    if service.name == "azure" && exchange.path == "/openai/deployments?api-version=2023-03-15-preview" {
        return if header("api-key") == Some(service.key) {
            Some((200, json!({"data": models})))
        } else {
            error(401, "")
        };
    }
    let is_googles_own = exchange.path == "/v1beta/interactions";
    let key = header(match service.name {
        "anthropic" => "x-api-key",
        _ if is_googles_own => "x-goog-api-key",
        _ => "authorization",
    });
    if key.map(|key| key.trim_start_matches("Bearer ")) != Some(service.key) {
        return error(401, "Incorrect API key provided");
    }
    if state.wants_workspace && header("anthropic-workspace-id") != Some(WORKSPACE) {
        return error(400, "anthropic-workspace-id is required when authenticating with an identity-linked API key");
    }
    let url = format!("{}{}", exchange.headers["host"], exchange.path);
    let route = url.strip_prefix(service.base).unwrap_or_default().split('?').next().unwrap_or_default();
    let body = String::from_utf8_lossy(&exchange.body);
    let in_form = || Some(body.split_once("name=\"model\"\r\n\r\n")?.1.lines().next()?.to_owned());
    let in_json = || Some(serde_json::from_str::<Value>(&body).ok()?["model"].as_str()?.to_owned());
    let model = in_json().or_else(in_form).unwrap_or_default();
    let (route, spoken) = (if is_googles_own { "/interactions" } else { route }, STANDARD.encode(SPOKEN));
    let step = |part: Value| Some((200, json!({"status": "completed", "steps": [{"content": [part]}]})));
    match (service.name, route) {
        (_, "/models") if state.hides_lists => error(403, "Missing scopes: api.model.read"),
        ("together", "/models") => Some((200, models.into())),
        ("azure", "/models") => Some((200, json!({"data": entries("gpt-6-luna gpt-9-luna")}))),
        (_, "/models") => Some((200, json!({"data": models}))),
        (_, "") => error(404, "no such route"),
        (name, "/responses") if !["openai", "azure", "xai"].contains(&name) => error(404, "no such route"),
        _ if models.iter().all(|entry| entry["id"] != model) => {
            error(service.unknown.0, &service.unknown.1.replace("{}", &model))
        }
        ("gemini" | "xai", "/audio/transcriptions") | ("openrouter", "/images/generations") => {
            error(404, "no such route")
        }
        (_, "/audio/transcriptions" | "/stt") => Some((200, json!({"text": "ping-heard"}))),
        (_, "/interactions") if body.contains(r#""T2dnUw==""#) => step(json!({"type": "text", "text": "ping-heard"})),
        (_, "/interactions") => step(json!({"type": "audio", "mime_type": "audio/ogg", "data": spoken})),
        ("mistral", "/audio/speech") if body.contains("voice_id") => Some((200, json!({"audio_data": spoken}))),
        ("openrouter", "/audio/speech") if body.contains(r#""mp3""#) => Some((200, Value::Null)),
        ("openai", "/chat/completions") if body.contains("modalities") => Some((
            200,
            json!({"choices": [{"message": {"audio": {"id": "a", "data": spoken, "transcript": "Hello"}}}]}),
        )),
        (_, "/images" | "/images/generations") => Some((200, json!({"data": [{"b64_json": STANDARD.encode(DRAWN)}]}))),
        _ => {
            exchange.path = format!("/v1{route}");
            None
        }
    }
}

fn answer(request: &Request) -> Reply {
    let (service, body) = (Service::at(&request.headers["host"]).name, &request.body);
    let messages = body["messages"].as_array().into_iter().flatten();
    let said: Vec<_> = messages.filter(|message| message["role"] == "assistant").collect();
    let first_calls = || said.iter().filter_map(|message| message["tool_calls"].get(0));
    let cap = ["max_tokens", "max_completion_tokens"].iter().find_map(|field| body[field].as_u64());
    let wanted = request.tokens() as u64 + cap.unwrap_or(0);
    match service {
        "openai" | "azure"
            if request.api == Api::OpenAi && !request.tools.is_empty() && body["reasoning_effort"] != "none" =>
        {
            Reply::error(400, "Function tools with reasoning_effort are not supported in /v1/chat/completions.")
        }
        "deepseek" | "moonshot" if said.iter().any(|message| !message["reasoning_content"].is_string()) => {
            Reply::error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
        }
        "gemini" if first_calls().any(|call| !call["extra_content"]["google"]["thought_signature"].is_string()) => {
            Reply::error(400, "Function call is missing a thought_signature in functionCall parts.")
        }
        "mistral" if !body["stream_options"].is_null() => {
            Reply::error(422, "stream_options: Extra inputs are not permitted")
        }
        "groq" if wanted > TOKENS_A_MINUTE => Reply::error(
            413,
            &format!(
                "Request too large for model on tokens per minute (TPM): Limit {TOKENS_A_MINUTE}, Requested {wanted}"
            ),
        ),
        "openrouter" if request.model == "openrouter/auto" => routed(request),
        _ => pong(request),
    }
}

/// Each turn goes to another model, which cannot open what the one before sealed.
fn routed(request: &Request) -> Reply {
    if request.raw.contains("sealed-by-another") {
        return Reply::error(404, "Encrypted reasoning was produced under a different model.");
    }
    let detail = json!({"type": "reasoning.encrypted", "data": "sealed-by-another", "format": "openai-responses-v1"});
    let chunk = json!({"choices": [{"index": 0, "delta": {"reasoning_details": [detail]}}]});
    pong(request).after_event(&chunk)
}
