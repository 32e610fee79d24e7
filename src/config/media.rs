//! `[media]`: the models that see, hear, speak and draw, and how long files are kept.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use super::agent::read_model;
use super::reader::Table;
use super::{ModelKind, Provider};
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
    /// With neither, files go only when the disk is short of room.
    pub keep_for: Option<Duration>,
    pub max_bytes: Option<u64>,
}

impl Media {
    pub(super) fn read(table: &mut Table, providers: &BTreeMap<String, Provider>) -> Self {
        let media = Self {
            image_model: read_model(table, "image_model", ModelKind::Chat, providers),
            pdf_model: read_model(table, "pdf_model", ModelKind::Chat, providers),
            transcription_model: read_model(table, "transcription_model", ModelKind::Transcription, providers),
            speech_model: read_model(table, "speech_model", ModelKind::Speech, providers),
            image_generation_model: read_model(table, "image_generation_model", ModelKind::Drawing, providers),
            voice: table.get("voice").unwrap_or_else(|| "alloy".to_owned()),
            blind: table.list("blind"),
            keep_for: table.get("keep_for"),
            max_bytes: table.get("max_mb").map(|mb: NonZeroU32| u64::from(mb.get()) << 20),
        };
        if media.keep_for.is_some_and(|time| time < Duration::from_secs(3600)) {
            table.reject("keep_for", r#"expected "1h" or more, so that a file outlasts the turn that uses it"#);
        }
        media
    }
}
