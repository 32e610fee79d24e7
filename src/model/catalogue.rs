//! What is known of models by name: limits, prices, abilities and retirement dates.

use jiff::civil::Date;

use super::dialect::Server;
use crate::{
    config::{ModelKind, Price, Settings},
    net::Reach,
    types::ModelRef,
};

/// Written by `just catalogue`, a line for each model and provider, sorted by name. It is read where it lies.
const TABLE: &str = include_str!("catalogue.tsv");
/// Enough for thinking and a long answer. Some providers count the whole allowance against a rate limit.
const LONG: u32 = 16_384;
const USUAL: u32 = 8_192;
/// Nobody runs their models at home, so a local server that has one only passes calls on.
const CLOSED_MAKERS: [&str; 4] = ["anthropic", "openai", "gemini", "xai"];

/// A line of the table. Every chat model there calls tools.
#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    /// As `plain_name` gives it.
    pub name: &'static str,
    provider: &'static str,
    pub kind: ModelKind,
    pub sees: bool,
    window: Option<u32>,
    output: Option<u32>,
    pub price: Option<Price>,
    pub retires: Option<Date>,
}

impl Row {
    fn parse(line: &'static str) -> Option<Self> {
        let mut columns = line.split('\t');
        let [name, provider, kind, abilities, window, output, prices, retires] =
            std::array::from_fn(|_| columns.next().unwrap_or_default());
        let kind = match kind {
            "chat" => ModelKind::Chat,
            "hear" => ModelKind::Transcription,
            "speak" => ModelKind::Speech,
            "draw" => ModelKind::Drawing,
            "embed" => ModelKind::Embedding,
            _ => return None,
        };
        let mut rates = prices.split(' ').filter_map(|rate| rate.parse().ok());
        let price = rates.next().and_then(|input| {
            let (output, cache_read) = (rates.next()?, rates.next()?);
            Some(Price { input, output, cache_read, cache_write: rates.next().unwrap_or(input) })
        });
        let (sees, window, output) = (abilities.contains('v'), window.parse().ok(), output.parse().ok());
        Some(Self { name, provider, kind, sees, window, output, price, retires: retires.parse().ok() })
    }

    /// The provider's own line, or else the maker's. Only its own can tell when it retires the model.
    pub fn of(model: &ModelRef) -> Option<Self> {
        let start = plain_name(model) + "\t";
        let rows = starting_with(&start).filter_map(Self::parse);
        let row = rows.min_by_key(|row| row.provider != model.provider)?;
        Some(Self { retires: row.retires.filter(|_| row.provider == model.provider), ..row })
    }

    fn is_closed(&self) -> bool {
        CLOSED_MAKERS.contains(&self.provider) && !self.name.starts_with("gemma")
    }

    /// For a name that is newer than the table: the newest model that differs from it only in its version.
    pub fn of_same_line(model: &ModelRef) -> Option<Self> {
        let name = Name::of(&plain_name(model));
        let rows = starting_with(name.words.first()?).filter_map(Self::parse);
        let rows = rows.map(|row| (Name::of(row.name), row)).filter(|(other, _)| other.is_line_of(&name));
        rows.max_by_key(|(other, row)| (row.provider == model.provider, other.version.clone())).map(|(_, row)| row)
    }
}

/// The lines with this start, found by halving.
fn starting_with(start: &str) -> impl Iterator<Item = &'static str> {
    let (mut before, mut after) = (0, TABLE.len());
    let line_after = |at: usize| TABLE.get(at..).and_then(|rest| rest.split_once('\n')).map_or("", |(_, rest)| rest);
    while before < after {
        let middle = before.midpoint(after);
        match line_after(middle) {
            rest if !rest.is_empty() && rest < start => before = middle + 1,
            _ => after = middle,
        }
    }
    line_after(before).lines().take_while(move |line| line.starts_with(start))
}

/// A plain name taken apart: `qwen3-8-27b-instruct` is of the line `qwen`, in version 3.8, with 27 billion weights.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Name {
    pub words: Vec<String>,
    pub version: Vec<u32>,
    pub billions: u32,
}

impl Name {
    pub fn of(plain: &str) -> Self {
        const IDLE_WORDS: [&str; 4] = ["latest", "preview", "instruct", "it"];
        let mut name = Self::default();
        for part in plain.split(|c: char| !c.is_ascii_alphanumeric()) {
            if let Some(billions) = part.strip_suffix('b').and_then(|digits| digits.parse().ok()) {
                name.billions = name.billions.max(billions);
                continue;
            }
            // A single letter is part of a version, as in `k3`, and a long number is a date.
            let words = part.split(|c: char| c.is_ascii_digit()).filter(|word| word.len() > 1);
            name.words.extend(words.filter(|word| !IDLE_WORDS.contains(word)).map(str::to_owned));
            let numbers = part.split(|c: char| !c.is_ascii_digit()).filter(|digits| digits.len() <= 2);
            name.version.extend(numbers.filter_map(|digits| digits.parse::<u32>().ok()));
        }
        name
    }

    pub fn is_line_of(&self, other: &Self) -> bool {
        self.words == other.words && self.billions == other.billions
    }
}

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

/// The line that gives a model's limits. For what runs at home, the server's settings decide.
fn limits(settings: &Settings, model: &ModelRef) -> Option<Row> {
    let is_hosted =
        settings.providers.get(&model.provider).is_some_and(|it| Reach::of_url(&it.base_url) == Reach::Internet);
    Row::of(model).or_else(|| Row::of_same_line(model)).filter(|row| is_hosted || row.is_closed())
}

/// Ollama passes such a model on to its makers' service.
fn is_ollama_cloud(model: &ModelRef) -> bool {
    model.name.ends_with("cloud")
}

/// `told` is what the server said, in its list or when it last refused a request as too long.
pub(super) fn window(settings: &Settings, model: &ModelRef, told: Option<u32>) -> u32 {
    let provider = settings.providers.get(&model.provider);
    let set = [settings.agent.context_tokens, provider.and_then(|provider| provider.context_tokens)];
    let usual = match provider.filter(|provider| Reach::of_url(&provider.base_url) != Reach::Internet) {
        // Ollama's default. Beyond it, it cuts the prompt and says nothing.
        Some(provider) if Server::of(&model.provider, provider) == Server::Ollama && !is_ollama_cloud(model) => 4_096,
        Some(_) => 32_768,
        None => 128_000,
    };
    set.into_iter().flatten().min().or(told).or_else(|| limits(settings, model)?.window).unwrap_or(usual)
}

pub(super) fn output_limit(settings: &Settings, model: &ModelRef, window: u32) -> u32 {
    let usual = limits(settings, model).and_then(|row| row.output).unwrap_or(USUAL).min(LONG).min(window / 4);
    settings.agent.max_output_tokens.filter(|set| *set < window).unwrap_or(usual).max(1)
}

/// `None` means unknown, never free.
pub fn price(settings: &Settings, model: &ModelRef) -> Option<Price> {
    let provider = settings.providers.get(&model.provider)?;
    if let Some((_, price)) = provider.prices.iter().find(|(name, _)| *name == model.name) {
        return Some(*price);
    }
    match Reach::of_url(&provider.base_url) {
        _ if provider.is_plan => Some(Price::default()),
        Reach::Internet => Row::of(model)?.price,
        Reach::Loopback | Reach::Home if is_ollama_cloud(model) => None,
        Reach::Loopback | Reach::Home => {
            let is_passed_on = |row: &Row| row.kind == ModelKind::Chat && row.is_closed();
            match Row::of(model).or_else(|| Row::of_same_line(model)).filter(is_passed_on) {
                Some(_) => Row::of(model)?.price,
                None => Some(Price::default()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        config::BUILT_IN,
        model::tests::{model, settings},
        types::Usage,
    };

    #[test]
    fn every_line_is_read_and_found_by_its_name() {
        assert!(TABLE.is_ascii() && TABLE.len() < 48 * 1024);
        for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
            let row = Row::parse(line).expect(line);
            let found = Row::of(&model(&format!("{}/{}", row.provider, row.name))).expect(line);
            assert_eq!((found.name, found.provider), (row.name, row.provider));
        }
        assert!(["a/#", "a/!", "a/zzz", "a/é", "a/gpt", "a//"].iter().all(|name| Row::of(&model(name)).is_none()));
    }

    /// What is wrong with having `model` as a default on the day that the table was written.
    fn flaw(model: &ModelRef, kind: ModelKind) -> Option<String> {
        let written: Date = TABLE.lines().next().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
        let has_rows = TABLE.contains(&format!("\t{}\t", model.provider));
        // The catalogues have a model that speaks through Chat Completions as one for chat.
        let kind = if model.name.starts_with("gpt-audio") { ModelKind::Chat } else { kind };
        match Row::of(model).filter(|row| row.kind == kind && (row.provider == model.provider || !has_rows)) {
            None => Some(format!("{model} is not in the catalogues")),
            Some(row) => {
                let retires = Row::of(&ModelRef { provider: row.provider.into(), ..model.clone() })?.retires?;
                (retires <= written + jiff::Span::new().days(90)).then(|| format!("{model} retires on {retires}"))
            }
        }
    }

    #[test]
    fn no_default_is_within_90_days_of_retirement() {
        let flaws = BUILT_IN.iter().flat_map(|row| {
            let aliases = row.aliases.iter().map(|(_, name)| (ModelKind::Chat, *name));
            row.defaults.iter().copied().chain(aliases).filter_map(|(kind, name)| flaw(&row.model(name), kind))
        });
        assert_eq!(flaws.collect::<Vec<_>>(), [""; 0], "name other models in src/config/built_in.rs");
        for (name, kind) in [
            ("openai/gpt-5-mini", ModelKind::Chat),
            ("openrouter/openai/gpt-5-mini", ModelKind::Chat),
            ("xai/grok-4", ModelKind::Chat),
            ("openai/whisper-1", ModelKind::Transcription),
            ("openai/tts-1", ModelKind::Speech),
            ("openai/gpt-image-2", ModelKind::Drawing),
        ] {
            assert!(flaw(&model(name), kind).is_some(), "{name}");
        }
    }

    #[test]
    fn settings_beat_the_server_which_beats_the_name() {
        let plain = settings("[providers.lan]\nbase_url = 'http://desktop:11434/v1'");
        for (name, tokens) in [
            ("openrouter/anthropic/claude-sonnet-4.5", 200_000),
            ("anthropic/claude-sonnet-19", 1_000_000),
            ("llamacpp/gpt-oss-120b", 32_768),
            ("llamacpp/gemma-3-27b-it", 32_768),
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
        assert_eq!(cents("llamacpp/gpt-oss-120b"), Some(0));
        assert_eq!(cents("llamacpp/claude-sonnet-4-5"), Some(3_600));
        for unknown in ["openai/gpt-5-unheard-of", "anthropic/claude-opus-4-9", "ollama/big:cloud", "nobody/gpt-5"] {
            assert_eq!(cents(unknown), None, "{unknown}");
        }
    }
}
