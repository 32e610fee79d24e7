//! Which of a provider's models are most like a given one. It goes by prices where they are known, and else by the
//! words in a name, so that it can judge models that came out after this build.

use std::cmp::Reverse;

use jiff::civil::Date;

use super::catalogue::{Name, Row, plain_name};
use super::listing::Listed;
use crate::config::{BuiltIn, ModelKind, model_title};
use crate::types::{ModelRef, text};

/// Prices within one line of models drift. Beyond this, the name has passed to another kind of model.
const DRIFT: f64 = 3.0;
const OF_KIND: [(ModelKind, &str); 4] = [
    (ModelKind::Transcription, "transcribe whisper asr"),
    (ModelKind::Speech, "tts speech"),
    (ModelKind::Drawing, "image imagen dall"),
    (ModelKind::Embedding, "embed embedding embeddings embeddinggemma"),
];
/// These need another kind of request, or come on other terms.
const SPECIAL: &str = "audio realtime live diarize moderation guard safeguard rerank reranker ocr search research video \
                       veo sora lyria computer robotics batch free";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Size {
    Tiny,
    Small,
    Unsaid,
    Large,
}

const SIZES: [(Size, &str); 3] = [
    (Size::Large, "pro opus max ultra large highspeed fast priority"),
    (Size::Tiny, "nano lite tiny micro"),
    (Size::Small, "mini flash haiku luna small air"),
];

/// How a model compares with the one that it would replace. The best comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    SameLine,
    SameLineAtMore,
    NoDearer,
    /// By its name alone.
    NoLarger,
    /// Only an owner may choose it.
    MayBeDearer,
}

struct Profile {
    name: Name,
    row: Option<Row>,
    price: Option<f64>,
    /// The price, or else that of the newest model of its line.
    likely_price: Option<f64>,
}

impl Profile {
    fn of(model: &ModelRef, listed_price: Option<f64>) -> Self {
        let sum = |row: Row| row.price.map(|price| price.input + price.output);
        let row = Row::of(model);
        let price = listed_price.or_else(|| sum(row?));
        let likely_price = price.or_else(|| sum(Row::of_same_line(model)?));
        Self { name: Name::of(&plain_name(model)), row, price, likely_price }
    }

    fn has(&self, words: &str) -> bool {
        words.split(' ').any(|word| self.name.words.iter().any(|own| own == word))
    }

    fn kind(&self) -> ModelKind {
        let by_name = OF_KIND.iter().find(|(_, words)| self.has(words)).map(|(kind, _)| *kind);
        by_name.or(self.row.map(|row| row.kind)).unwrap_or(ModelKind::Chat)
    }

    fn size(&self) -> Size {
        SIZES.iter().find(|(_, words)| self.has(words)).map_or(Size::Unsaid, |(size, _)| *size)
    }

    fn likeness(&self, old: &Self, kind: ModelKind) -> Likeness {
        let costs_over = |times: f64| self.price.zip(old.likely_price).is_some_and(|(new, old)| new > old * times);
        let has_fewer_weights =
            self.name.words == old.name.words && (1..old.name.billions).contains(&self.name.billions);
        // The name of a flagship may be a word that we have never seen, so a chat model must say that it is small.
        let largest = if kind == ModelKind::Chat { old.size().min(Size::Small) } else { old.size() };
        match self.name.is_line_of(&old.name) {
            _ if costs_over(DRIFT) => Likeness::MayBeDearer,
            true if costs_over(1.0) => Likeness::SameLineAtMore,
            true => Likeness::SameLine,
            _ if self.likely_price.zip(old.likely_price).is_some_and(|(new, old)| new <= old) => Likeness::NoDearer,
            _ if has_fewer_weights || self.size() <= largest => Likeness::NoLarger,
            _ => Likeness::MayBeDearer,
        }
    }
}

/// The other models of this kind, the nearest first.
fn ranked<'a>(
    old: &ModelRef,
    kind: ModelKind,
    listed: &'a [Listed],
    today: Date,
) -> Vec<(&'a Listed, Profile, Likeness)> {
    let before = Profile::of(old, None);
    let default = BuiltIn::named(&old.provider).and_then(|row| row.default_model(kind));
    let is_special = |profile: &Profile| SPECIAL.split(' ').any(|word| profile.has(word) && !before.has(word));
    let mut all = Vec::new();
    for one in listed.iter().filter(|one| one.name != old.name && (kind != ModelKind::Chat || !one.lacks_tools)) {
        let profile = Profile::of(&ModelRef { provider: old.provider.clone(), name: one.name.clone() }, one.price);
        if profile.kind() == kind && !is_special(&profile) {
            let likeness = profile.likeness(&before, kind);
            all.push((one, profile, likeness));
        }
    }
    all.sort_by_cached_key(|(one, profile, likeness)| {
        let Profile { name, row, .. } = profile;
        let is_retiring =
            row.and_then(|row| row.retires).is_some_and(|day| day.duration_since(today).as_hours() < 90 * 24);
        let loses_sight = before.row.is_some_and(|row| row.sees) && row.is_some_and(|row| !row.sees);
        let cents = profile.likely_price.map(|price| (price * 100.0) as i64);
        let distance = match likeness {
            Likeness::SameLine => 0,
            Likeness::NoDearer => -cents.unwrap_or(0),
            _ => cents.unwrap_or(i64::MAX),
        };
        let is_same_maker = name.words.first() == before.name.words.first();
        let drawbacks = [
            *likeness == Likeness::MayBeDearer,
            default.as_ref().is_none_or(|default| default.name != one.name),
            !is_same_maker,
            is_retiring,
            loses_sight,
            // A further word makes a variant, such as one for doctors.
            name.words.len() > before.name.words.len().max(2),
        ];
        let generation = name.version.first().copied().filter(|_| is_same_maker);
        (drawbacks, *likeness, Reverse(generation), distance, Reverse(name.version.clone()), one.name.len())
    });
    all
}

/// Those that may take over from `gone` with nobody asked, the nearest first.
pub(super) fn successors(gone: &ModelRef, kind: ModelKind, listed: &[Listed], today: Date) -> Vec<Listed> {
    let ranked = ranked(gone, kind, listed, today).into_iter();
    ranked.filter(|(.., likeness)| *likeness != Likeness::MayBeDearer).map(|(one, ..)| one.clone()).collect()
}

/// As far as prices are known.
pub(super) fn costs_more(new: &Listed, old: &ModelRef) -> bool {
    let new = Profile::of(&ModelRef { provider: old.provider.clone(), name: new.name.clone() }, new.price);
    new.likely_price.zip(Profile::of(old, None).likely_price).is_some_and(|(new, old)| new > old)
}

/// A model to put before an owner.
#[derive(Debug, PartialEq)]
pub struct Alternative {
    pub model: ModelRef,
    pub is_dearer: bool,
}

impl Alternative {
    /// For a button among those for replacing `current`.
    pub fn label(&self, current: &ModelRef) -> String {
        let title = model_title(&self.model, ModelKind::Chat);
        let short = title.rsplit_once(" (").filter(|_| self.model.provider == current.provider);
        text::line(short.map_or(&title, |(name, _)| name), 60) + if self.is_dearer { " (costs more)" } else { "" }
    }
}

/// The best chat model of each line, the nearest to `current` first.
pub fn alternatives(current: &ModelRef, listed: &[Listed], today: Date) -> Vec<Alternative> {
    let (mut lines, mut all) = (Vec::new(), Vec::new());
    for (one, profile, _) in ranked(current, ModelKind::Chat, listed, today) {
        // Of a short list, such as a server at home has, nothing is held back.
        if listed.len() <= FEW || !lines.iter().any(|line| profile.name.is_line_of(line)) {
            let is_dearer = costs_more(one, current);
            all.push(Alternative {
                model: ModelRef { provider: current.provider.clone(), name: one.name.clone() },
                is_dearer,
            });
            lines.push(profile.name);
        }
    }
    all.truncate(FEW);
    all
}

/// As many buttons as a phone shows at once.
const FEW: usize = 8;

impl Listed {
    pub fn can_chat(&self) -> bool {
        let model = ModelRef { provider: String::new(), name: self.name.clone() };
        Profile::of(&model, None).kind() == ModelKind::Chat
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::tests::model;

    const TODAY: Date = Date::constant(2026, 12, 31);

    fn listed(names: &str) -> Vec<Listed> {
        names.split(' ').map(|name| Listed { name: name.into(), ..Listed::default() }).collect()
    }

    fn successor(gone: &str, kind: ModelKind, listed: &[Listed]) -> Option<String> {
        successors(&model(gone), kind, listed, TODAY).into_iter().next().map(|one| one.name)
    }

    #[test]
    fn a_successor_is_the_nearest_that_is_no_dearer_in_kind_even_if_its_name_is_new() {
        for (gone, names, expected) in [
            ("openai/gpt-5-mini", "gpt-6-astra gpt-5.4-mini gpt-6-luna gpt-4o-mini whisper-1", Some("gpt-6-luna")),
            ("openai/gpt-5-mini", "gpt-5.5-pro gpt-4o-mini gpt-5.4-mini gpt-6-sol", Some("gpt-5.4-mini")),
            (
                "openai/gpt-6-luna",
                "gpt-9-astra gpt-8-luna gpt-9-luna-legal gpt-9-luna gpt-9-luna-audio",
                Some("gpt-9-luna"),
            ),
            ("openai/gpt-6-luna", "gpt-9 gpt-9-pro gpt-9-mini-tts gpt-9-mini", Some("gpt-9-mini")),
            ("openai/gpt-6-luna", "gpt-9 gpt-9-nova gpt-9-sol gpt-9-mini-pro text-embedding-9-small", None),
            (
                "anthropic/claude-sonnet-5-5",
                "claude-opus-8 claude-haiku-8 claude-sonnet-8-20290101",
                Some("claude-sonnet-8-20290101"),
            ),
            ("anthropic/claude-sonnet-5-5", "claude-opus-8 claude-fable-8 claude-haiku-8", Some("claude-haiku-8")),
            ("anthropic/claude-sonnet-5-5", "claude-opus-8 claude-epic-8", None),
            ("openai/gpt-6-luna", "gpt-6-luna-healthcare gpt-5.6-luna", Some("gpt-5.6-luna")),
            ("anthropic/claude-sonnet-5-5", "claude-haiku-5-5 claude-sonnet-5", Some("claude-sonnet-5")),
            ("anthropic/claude-sonnet-5-5", "claude-haiku-4-5 claude-haiku-5-5", Some("claude-haiku-5-5")),
            ("deepseek/deepseek-chat", "deepseek-v4-pro deepseek-flash", Some("deepseek-flash")),
            ("moonshot/kimi-k2.5", "kimi-k3 kimi-k3.1-pro kimi-k2.6", Some("kimi-k2.6")),
            ("moonshot/kimi-k2.5", "kimi-k3 kimi-k3.1-pro", None),
            ("xai/grok-4", "grok-4.3 grok-4.7 grok-imagine-image", Some("grok-4.7")),
            ("gemini/gemini-flash-latest", "gemini-9-pro gemini-9-flash-image gemini-9-flash", Some("gemini-9-flash")),
            (
                "groq/openai/gpt-oss-120b",
                "openai/gpt-oss-900b whisper-large-v9 openai/gpt-oss-2-30b",
                Some("openai/gpt-oss-2-30b"),
            ),
            ("qwen/qwen3.7-plus", "qwen9-max qwen9-flash qwen9-plus", Some("qwen9-plus")),
        ] {
            assert_eq!(successor(gone, ModelKind::Chat, &listed(names)).as_deref(), expected, "{gone}: {names}");
        }
        let hearing = listed("gpt-9-luna gpt-live-transcribe gpt-transcribe-4");
        assert_eq!(
            successor("openai/whisper-1", ModelKind::Transcription, &hearing).as_deref(),
            Some("gpt-transcribe-4")
        );
    }

    #[test]
    fn what_the_server_says_of_a_price_or_of_tools_beats_the_name() {
        let mut all =
            listed("anthropic/claude-sonnet-9 anthropic/claude-sonnet-8 anthropic/claude-ode-9 other/cheap-mini");
        (all[0].price, all[1].lacks_tools, all[2].price) = (Some(90.0), true, Some(11.0));
        let found = successor("openrouter/anthropic/claude-sonnet-5.5", ModelKind::Chat, &all);
        assert_eq!(found.as_deref(), Some("anthropic/claude-ode-9"));
    }

    #[test]
    fn an_owner_is_shown_one_model_of_each_line_and_told_which_cost_more() {
        let all = listed(
            "gpt-5.6-sol gpt-6-sol gpt-6.2-sol gpt-6-astra gpt-6.3-astra gpt-5.6-luna gpt-6-luna tts-1 whisper-1",
        );
        let shown = alternatives(&model("openai/gpt-5"), &all, TODAY);
        let shown: Vec<_> = shown.iter().map(|one| (one.model.name.as_str(), one.is_dearer)).collect();
        assert_eq!(shown, [("gpt-6-luna", false), ("gpt-6.2-sol", true), ("gpt-6.3-astra", true)]);
    }
}
