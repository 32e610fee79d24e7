//! `[media]`: the models that see, hear, speak and draw, and how long files are kept.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use super::agent::check_provider;
use super::reader::Table;
use super::{Api, Provider};
use crate::types::ModelRef;

#[derive(Clone, Debug, PartialEq)]
pub struct Media {
    pub image_model: Option<ModelRef>,
    pub pdf_model: Option<ModelRef>,
    pub transcription_model: Option<ModelRef>,
    pub speech_model: Option<ModelRef>,
    pub voice: String,
    pub image_generation_model: Option<ModelRef>,
    /// Models whose servers drop a picture without a word. Those that refuse one are found out.
    pub blind: Vec<ModelRef>,
    pub keep_for: Duration,
    pub max_bytes: u64,
}

impl Media {
    pub(super) fn read(table: &mut Table, providers: &BTreeMap<String, Provider>) -> Self {
        let mut route = |key: &'static str, only_openai: bool| {
            let model: ModelRef = table.get(key)?;
            check_provider(table, key, &model, providers);
            if only_openai && providers.get(&model.provider).is_some_and(|provider| provider.api == Api::Anthropic) {
                table.reject(key, r#"this API cannot do that; name a provider with api = "openai""#);
            }
            Some(model)
        };
        let media = Self {
            image_model: route("image_model", false),
            pdf_model: route("pdf_model", false),
            transcription_model: route("transcription_model", true),
            speech_model: route("speech_model", true),
            image_generation_model: route("image_generation_model", true),
            voice: table.get("voice").unwrap_or_else(|| "alloy".to_owned()),
            blind: table.list("blind"),
            keep_for: table.get("keep_for").unwrap_or(Duration::from_secs(30 * 86_400)),
            max_bytes: u64::from(table.get("max_mb").map_or(500, NonZeroU32::get)) << 20,
        };
        if media.keep_for < Duration::from_secs(3600) {
            table.reject("keep_for", r#"expected "1h" or more, so that a file outlasts the turn that uses it"#);
        }
        media
    }
}
