//! What a server says that a call took and cost, in the words of OpenAI's two APIs and of their imitators.

use serde::{Deserialize, de::IgnoredAny};

use super::draft::Draft;
use crate::types::Usage;

/// Any field may be absent or null, and some gateways give both APIs' names.
#[derive(Deserialize)]
pub(super) struct Counts {
    prompt_tokens: Option<u64>,
    input_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    output_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<CacheCounts>,
    input_tokens_details: Option<CacheCounts>,
    /// DeepSeek's name.
    prompt_cache_hit_tokens: Option<u64>,
    cost: Option<Cost>,
    /// OpenRouter used the owner's key for another provider, who bills them too. `cost` is then only its own fee.
    is_byok: Option<bool>,
    cost_details: Option<CostDetails>,
}

#[derive(Default, Deserialize)]
struct CacheCounts {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct CostDetails {
    upstream_inference_cost: Option<Cost>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Cost {
    Dollars(f64),
    Itemised { total_cost: f64 },
    Unknown(IgnoredAny),
}

impl Cost {
    pub fn dollars(self) -> Option<f64> {
        let (Self::Dollars(dollars) | Self::Itemised { total_cost: dollars }) = self else { return None };
        (dollars >= 0.0).then_some(dollars)
    }
}

impl Counts {
    pub fn enter(self, draft: &mut Draft) {
        let prompt = self.prompt_tokens.or(self.input_tokens).unwrap_or(0);
        let details = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let cache_read = details.cached_tokens.or(self.prompt_cache_hit_tokens).unwrap_or(0).min(prompt);
        let cache_write = details.cache_write_tokens.unwrap_or(0).min(prompt - cache_read);
        // Gemini counts thinking in the total alone, and bills it as output.
        let beyond_prompt = self.total_tokens.unwrap_or(0).saturating_sub(prompt);
        let output = self.completion_tokens.or(self.output_tokens).unwrap_or(0).max(beyond_prompt);
        draft.usage = Usage { input: prompt - cache_read - cache_write, output, cache_read, cache_write };
        let upstream = match self.is_byok {
            Some(true) => self.cost_details.and_then(|details| details.upstream_inference_cost?.dollars()),
            _ => Some(0.0),
        };
        draft.cost = self.cost.and_then(|cost| Some(cost.dollars()? + upstream?)).or(draft.cost);
    }
}
