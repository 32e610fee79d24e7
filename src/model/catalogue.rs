//! What is known of models by name: their limits and prices.

use super::dialect::Server;
use crate::{
    config::{Price, Settings},
    net::Reach,
    types::ModelRef,
};

/// Enough for thinking and a long answer. Some providers count the whole allowance against a rate limit.
const LONG: u32 = 16_384;
const USUAL: u32 = 8_192;

/// The start of a name, the window, and the longest answer we ask for. The first match wins. Families that people also
/// run at home are left out, since there the server's settings decide.
const LIMITS: &[(&str, u32, u32)] = &[
    ("claude-3-haiku", 200_000, 4_096),
    ("claude-3-5", 200_000, USUAL),
    ("claude-", 200_000, LONG),
    ("gpt-5", 272_000, LONG),
    ("gpt-4-1", 1_000_000, LONG),
    ("gpt-4o", 128_000, LONG),
    ("gpt-4-turbo", 128_000, 4_096),
    ("o1", 200_000, LONG),
    ("o3", 200_000, LONG),
    ("o4", 200_000, LONG),
    ("gemini-2-0", 1_000_000, USUAL),
    ("gemini-", 1_000_000, LONG),
    ("grok-4", 256_000, LONG),
    ("kimi-k2-5", 256_000, LONG),
];

/// US dollars for a million tokens of input, output, cache read and cache write, at list price.
const PRICES: &[(&[&str], [f64; 4])] = &[
    (&["claude-opus-4-5", "claude-opus-4-6"], [5.0, 25.0, 0.5, 6.25]),
    (&["claude-opus-4", "claude-opus-4-1"], [15.0, 75.0, 1.5, 18.75]),
    (&["claude-sonnet-4", "claude-sonnet-4-5", "claude-sonnet-4-6"], [3.0, 15.0, 0.3, 3.75]),
    (&["claude-haiku-4-5"], [1.0, 5.0, 0.1, 1.25]),
    (&["gpt-5", "gpt-5-1"], [1.25, 10.0, 0.125, 1.25]),
    (&["gpt-5-mini"], [0.25, 2.0, 0.025, 0.25]),
    (&["gpt-5-nano"], [0.05, 0.4, 0.005, 0.05]),
    (&["gpt-4-1"], [2.0, 8.0, 0.5, 2.0]),
    (&["gpt-4-1-mini"], [0.4, 1.6, 0.1, 0.4]),
    (&["gpt-4-1-nano"], [0.1, 0.4, 0.025, 0.1]),
    (&["gpt-4o"], [2.5, 10.0, 1.25, 2.5]),
    (&["gpt-4o-mini"], [0.15, 0.6, 0.075, 0.15]),
];

/// A name without its maker and date, however its version is written: `anthropic/claude-sonnet-4.5` and
/// `claude-sonnet-4-5-20250929` are both `claude-sonnet-4-5`.
pub(super) fn plain_name(model: &ModelRef) -> String {
    let mut name = model.name.rsplit('/').next().unwrap_or_default().to_ascii_lowercase().replace('.', "-");
    let is_date = |rest: &str| {
        rest.bytes().filter(u8::is_ascii_digit).count() == 8 && rest.bytes().all(|b| b == b'-' || b.is_ascii_digit())
    };
    if let Some(date) = name.find("-20").filter(|at| is_date(&name[*at..])) {
        name.truncate(date);
    }
    name
}

fn limits(model: &ModelRef) -> Option<(u32, u32)> {
    let name = plain_name(model);
    LIMITS.iter().find(|(start, ..)| name.starts_with(start)).map(|(_, window, output)| (*window, *output))
}

/// Ollama passes such a model on to its makers' service.
fn is_ollama_cloud(model: &ModelRef) -> bool {
    model.name.ends_with("cloud")
}

/// `told` is what the server said when it last refused a request as too long.
pub(super) fn window(settings: &Settings, model: &ModelRef, told: Option<u32>) -> u32 {
    let provider = settings.providers.get(&model.provider);
    let set = [settings.agent.context_tokens, provider.and_then(|provider| provider.context_tokens)];
    let usual = match provider.filter(|provider| Reach::of_url(&provider.base_url) != Reach::Internet) {
        // Ollama's default. Beyond it, it cuts the prompt and says nothing.
        Some(provider) if Server::of(&model.provider, provider) == Server::Ollama && !is_ollama_cloud(model) => 4_096,
        Some(_) => 32_768,
        None => 128_000,
    };
    set.into_iter().flatten().min().or(told).or(limits(model).map(|limits| limits.0)).unwrap_or(usual)
}

pub(super) fn output_limit(settings: &Settings, model: &ModelRef, window: u32) -> u32 {
    let usual = limits(model).map_or(USUAL, |limits| limits.1).min(window / 4);
    settings.agent.max_output_tokens.filter(|set| *set < window).unwrap_or(usual).max(1)
}

/// `None` means unknown, never free.
pub fn price(settings: &Settings, model: &ModelRef) -> Option<Price> {
    let provider = settings.providers.get(&model.provider)?;
    if let Some((_, price)) = provider.prices.iter().find(|(name, _)| *name == model.name) {
        return Some(*price);
    }
    let name = plain_name(model);
    let [input, output, cache_read, cache_write] = match Reach::of_url(&provider.base_url) {
        Reach::Internet => PRICES.iter().find(|(names, _)| names.contains(&name.as_str()))?.1,
        Reach::Loopback | Reach::Home if is_ollama_cloud(model) => return None,
        Reach::Loopback | Reach::Home => [0.0; 4],
    };
    Some(Price { input, output, cache_read, cache_write })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::tests::{model, settings},
        types::Usage,
    };

    #[test]
    fn settings_beat_the_server_which_beats_the_name() {
        let plain = settings("[providers.lan]\nbase_url = 'http://desktop:11434/v1'");
        for (name, tokens) in [
            ("openrouter/anthropic/claude-sonnet-4.5", 200_000),
            ("groq/new-model", 128_000),
            ("llamacpp/any", 32_768),
            ("ollama/qwen3", 4_096),
            ("lan/qwen3", 4_096),
        ] {
            assert_eq!(window(&plain, &model(name), None), tokens, "{name}");
        }
        assert_eq!(window(&plain, &model("openai/gpt-5"), Some(9_000)), 9_000);
        let set = settings("[agent]\ncontext_tokens = 50000\n[providers.ollama]\ncontext_tokens = 16000");
        assert_eq!(window(&set, &model("openai/gpt-5"), Some(9_000)), 50_000);
        assert_eq!(window(&set, &model("ollama/qwen3"), None), 16_000);
    }

    #[test]
    fn the_answer_always_leaves_room_for_the_question() {
        let (plain, set, any) = (settings(""), settings("[agent]\nmax_output_tokens = 30000"), model("openai/gpt-5"));
        assert_eq!([4_096, 272_000].map(|window| output_limit(&plain, &any, window)), [1_024, 16_384]);
        assert_eq!([4_096, 272_000].map(|window| output_limit(&set, &any, window)), [1_024, 30_000]);
    }

    #[test]
    fn a_price_is_set_listed_free_or_unknown() {
        let settings = settings("[providers.ollama.prices]\n'paid.1' = { input = 2, output = 0.5 }");
        let usage = Usage { input: 1_000_000, output: 2_000_000, cache_read: 10_000_000, cache_write: 0 };
        let cents = |name| price(&settings, &model(name)).map(|price| (price.cost(&usage) * 100.0).round() as u32);
        assert_eq!(cents("anthropic/claude-sonnet-4-5-20250929"), Some(3_600));
        assert_eq!(cents("openrouter/anthropic/claude-sonnet-4.5"), Some(3_600));
        assert_eq!(cents("ollama/paid.1"), Some(2_300));
        assert_eq!(cents("ollama/qwen3"), Some(0));
        for unknown in ["openai/gpt-5-pro", "anthropic/claude-opus-4-9", "ollama/big:cloud", "nobody/gpt-5"] {
            assert_eq!(cents(unknown), None, "{unknown}");
        }
    }
}
